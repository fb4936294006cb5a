# shellcheck shell=sh disable=SC2034,SC2154
# Reading and publishing on a shared file system that caches. A record is lines of "key value" and then "end".
#
# Reads: _m_run _m_jobs _m_id _m_unit _m_writer _m_now _m_newline _m_redirects
# Sets:  _m_lines _m_state _m_cause _m_holder _m_outside

# _m_record_look_again DIRECTORY opens it, so that NFS forgets which names it did not have.
_m_record_look_again() { { true <"$1"; } 2>/dev/null; }

# _m_record_publish NAME LINE... makes a record appear whole, by a hard link from a draft beside it. It fails if the
# record exists, or cannot be written.
_m_record_publish() {
	_m_record_path=$_m_run/$1
	_m_record_draft=${_m_record_path%/*}/.${1##*/}.$_m_writer
	shift
	# Unlike a shell, cat reports a failed close, which is where NFS says that the disk is full. And over NFS, a link
	# that worked can report failure.
	# shellcheck disable=SC3013
	{
		printf '%s\n' "$@" end | cat >"$_m_record_draft" &&
			{ ln "$_m_record_draft" "$_m_record_path" || [ "$_m_record_draft" -ef "$_m_record_path" ]; }
	} 2>/dev/null
	set -- "$?"
	rm -f "$_m_record_draft"
	return "$1"
}

# _m_record_take NAME creates an empty file, and fails if that exists. With ":", the failure would end the shell.
_m_record_take() {
	set -C
	{ true >"$_m_run/$1"; } 2>/dev/null
	set -- "$?"
	set +C
	return "$1"
}

# _m_record_ensure NAME LINE... succeeds once the record exists, whoever wrote it. A full disk still takes empty files,
# so there the record is one, and its short lines go into the name of another.
_m_record_ensure() {
	if _m_record_publish "$@" || [ -e "$_m_run/$1" ]; then return 0; fi
	_m_record_take "$1" || return 1
	shift
	_m_record_name_lines "$@"
}

_m_record_name_lines() {
	_m_record_text=$(printf '%s\n' "$@" | grep -v -e '^message' -e '^cut ' -e '^$' | tr '\n' '~')
	{ true >"$_m_record_path~${_m_record_text}end"; } 2>/dev/null
}

# _m_record_put NAME LINES is for records that must cost no process. A reader may find it empty, and tries again. It
# fails if the record exists, or not even an empty file can be made.
_m_record_put() {
	_m_record_path=''
	set -C
	{ { _m_record_path=$_m_run/$1 && printf '%s\nend\n' "$2"; } >"$_m_run/$1"; } 2>/dev/null
	set +C
	[ -n "$_m_record_path" ] || return 1
	[ -s "$_m_record_path" ] || _m_record_name_lines "$2"
}

# _m_record_read PATH sets _m_lines, and the fields that the script needs. It fails if the record is missing or cut short.
_m_record_read() {
	_m_state='' _m_cause='' _m_holder='' _m_outside='' _m_lines=''
	[ -e "$1" ] || return 1
	while IFS= read -r _m_record_line; do
		_m_record_add_line || return 0
	done <"$1"
	[ -z "$_m_lines" ] || return 1
	set -- "$1" "$1"~*~end
	[ -e "$2" ] || return 1
	_m_record_text=${2#"$1"?}
	while _m_record_line=${_m_record_text%%~*} _m_record_text=${_m_record_text#*~} && _m_record_add_line; do :; done
}

# _m_record_add_line fails at the record's end.
_m_record_add_line() {
	case $_m_record_line in
	end) return 1 ;;
	'state '*) _m_state=${_m_record_line#* } ;;
	'cause '*) _m_cause=${_m_record_line#* } ;;
	'native '*) _m_holder=${_m_record_line#* } ;;
	outside) _m_outside=1 ;;
	esac
	_m_lines=$_m_lines$_m_record_line$_m_newline
}

# _m_record_announce EVENT tells each client that watches many jobs that this one is worth a look. An inbox's name
# starts with the time at which it lapses.
_m_record_announce() {
	_m_record_look_again "$_m_jobs"
	for _m_record_inbox in "$_m_jobs"/.inbox/[1-9]*-*; do
		_m_record_text=${_m_record_inbox##*/}
		if [ "${_m_record_text%%-*}" -gt "$((_m_now / 1000))" ]; then true >"$_m_record_inbox/$_m_id.$_m_unit.$1"; fi
	done 2>/dev/null
}

# _m_record_send_output NUMBER OUT ERR sends what a running unit or task has written to the file server. NFS keeps that
# on the node for half a minute, unless something there asks for the file's size.
_m_record_send_output() {
	if [ -n "$_m_redirects" ] && [ "${_m_record_named-}" != "$1" ]; then
		_m_record_stdout='' _m_record_stderr=''
		{
			IFS= read -r _m_record_stdout <"$_m_run/$1.stdout"
			IFS= read -r _m_record_stderr <"$_m_run/$1.stderr"
		} 2>/dev/null
		# The command leaves both paths as it starts, so one more look gets the second.
		if [ -n "$_m_record_stdout$_m_record_stderr" ]; then
			_m_record_named=${_m_record_seen-} _m_record_seen=$1
		fi
	fi
	for _m_record_path in "$2" "$3" "${_m_record_stdout-}" "${_m_record_stderr-}"; do
		[ -s "$_m_record_path" ]
	done
}

# shellcheck shell=sh disable=SC2034,SC2154
# Records: lines of "key value" and then "end". Each is created once, whole, by a hard link.

_m_newline='
'

# _m_publish NAME LINE... fails if the record exists, or cannot be written.
_m_publish() {
	_m_name=$_m_run/$1
	_m_draft=$_m_run/.${1##*/}.$_m_writer
	shift
	# Over NFS, a link that worked can report failure.
	# shellcheck disable=SC3013
	{ printf '%s\n' "$@" end >"$_m_draft" && { ln "$_m_draft" "$_m_name" || [ "$_m_draft" -ef "$_m_name" ]; }; } 2>/dev/null
	set -- "$?"
	rm -f "$_m_draft"
	return "$1"
}

# _m_read NAME sets _m_state, _m_cause, _m_holder and _m_outside, and _m_lines to all the lines. It fails if the record
# is missing or cut short.
_m_read() {
	_m_state='' _m_cause='' _m_holder='' _m_outside='' _m_lines=''
	[ -e "$_m_run/$1" ] || return 1
	while IFS= read -r _m_line; do
		case $_m_line in
		end) return 0 ;;
		'state '*) _m_state=${_m_line#* } ;;
		'cause '*) _m_cause=${_m_line#* } ;;
		'native '*) _m_holder=${_m_line#* } ;;
		outside) _m_outside=1 ;;
		esac
		_m_lines=$_m_lines$_m_line$_m_newline
	done <"$_m_run/$1"
	return 1
}

# _m_look_again DIRECTORY opens it, so that a network file system forgets which names it did not have.
_m_look_again() { set -- "$1"/*.none; }

# _m_not_started sets _m_lines to a verdict that quotes the end of the fault file.
_m_not_started() {
	_m_lines="state failed${_m_newline}cause not-started$_m_newline$(tail -c 2000 "$MUSTER_FAULT_FILE" | sed 's/^/message /')"
}

# shellcheck shell=sh disable=SC2154,SC2030,SC2031
# A job's inputs and outputs, on its node. A list is a function that calls _m_files_of, and then _m_files_in for each
# input and _m_files_out for each output.
#
# Reads:  _m_files_work, the directory in which outputs are kept; _m_files_dir, the job's own Dir, or empty for a fresh
#         one; _m_files_many, which is set for a pack; _m_fault and _m_launch_utility.
# Offers: _m_files_reserve, _m_files_make_reserved, _m_files_link, _m_files_enter and _m_files_keep, which sets
#         _m_missing.

_m_files_reserved='' _m_files_newline='
'

# _m_files_link LIST comes before the command, once for all its ranks. It may run again for a later turn.
_m_files_link() {
	_m_files_step='link' _m_files_first=''
	"$1"
}

# _m_files_reserve LIST adds a task's fresh directory to those that _m_files_make_reserved makes, all with one program.
_m_files_reserve() {
	_m_files_step='reserve'
	[ -n "$_m_files_dir" ] || "$1"
}

# A directory that cannot be made now is tried again as its task begins.
_m_files_make_reserved() {
	# shellcheck disable=SC2086 # numbers
	[ -z "$_m_files_reserved" ] || (cd "$_m_files_work" && exec mkdir $_m_files_reserved) 2>/dev/null
	_m_files_reserved=''
}

# _m_files_enter LIST goes to the fresh directory, if there is one. Another node may just have made it.
_m_files_enter() {
	[ -z "$_m_files_dir" ] || return 0
	_m_files_step='locate'
	[ -n "${_m_files_kept-}" ] || "$1"
	command cd "$_m_files_kept" 2>/dev/null || { true <"$_m_files_work" && command cd "$_m_files_kept"; } ||
		_m_fault "cannot enter the job's directory $_m_files_kept"
}

# _m_files_keep LIST comes after the command. It sets _m_missing to what is wrong with the first output that is not kept.
_m_files_keep() {
	_m_files_step='keep' _m_missing=''
	"$1"
}

# _m_files_of NUMBER
_m_files_of() {
	_m_files_kept=$_m_files_work/$1
	_m_files_base=${_m_files_dir:-$_m_files_kept}
	if [ "$_m_files_step" = reserve ]; then
		_m_files_reserved="$_m_files_reserved $1"
	elif [ "$_m_files_step" = link ] && [ ! -d "$_m_files_kept" ]; then
		_m_files_first=1
		_m_launch_utility mkdir "$_m_files_kept" 2>/dev/null || _m_fault "cannot make the job's directory $_m_files_kept"
	fi
}

# _m_files_exists PATH makes NFS look again, at each directory on the way, before it believes an absence.
_m_files_exists() {
	[ ! -e "$1" ] || return 0
	_m_files_above='' _m_files_below=${1#/}
	while [ "$_m_files_below" != "${_m_files_below#*/}" ]; do
		_m_files_above=$_m_files_above/${_m_files_below%%/*} _m_files_below=${_m_files_below#*/}
		{ true <"$_m_files_above"; } 2>/dev/null
	done
	[ -e "$1" ]
}

# _m_files_in PATH TARGET OPTIONAL
_m_files_in() {
	[ "$_m_files_step" = link ] || return 0
	if ! _m_files_exists "$2"; then
		[ -n "$3" ] || _m_fault "the input $1 is missing on this node: $2"
		return 0
	fi
	_m_files_link_at=$_m_files_base/$1
	if [ -L "$_m_files_link_at" ] && [ ! -e "$_m_files_link_at" ]; then
		# A job that has been forgotten has left this in a Dir.
		case $(_m_launch_utility readlink "$_m_files_link_at") in "${_m_files_work%/*/*/*}"/*) _m_launch_utility rm -f "$_m_files_link_at" ;; esac
	fi
	# shellcheck disable=SC3013
	if [ ! -e "$_m_files_link_at" ]; then
		[ -d "${_m_files_link_at%/*}" ] || _m_launch_utility mkdir -p "${_m_files_link_at%/*}"
		_m_launch_utility ln -sn "$2" "$_m_files_link_at" 2>/dev/null || [ "$2" -ef "$_m_files_link_at" ] ||
			_m_fault "cannot link the input $1 in $_m_files_base"
	elif [ ! "$2" -ef "$_m_files_link_at" ] && ! _m_launch_utility diff -qr "$2" "$_m_files_link_at" >/dev/null 2>&1; then
		_m_fault "the input $1 would replace another file in $_m_files_base: remove that, or leave Dir empty"
	fi
}

# _m_files_out PATH TAG OPTIONAL
_m_files_out() {
	_m_files_at=$_m_files_base/$1 _m_files_sums=$_m_files_kept.$2
	case $_m_files_step in
	link) if [ -n "$_m_files_first" ] && [ -n "$_m_files_dir" ] && [ -e "$_m_files_at" ]; then _m_files_mark_old "$1"; fi ;;
	keep)
		if ! _m_files_exists "$_m_files_at"; then
			[ -n "$3" ] || _m_files_lack "$1" 'is missing'
		elif [ -n "$_m_files_dir" ] && [ -e "$_m_files_sums.old" ] && ! _m_files_is_new; then
			[ -n "$3" ] || _m_files_lack "$1" 'is only what was there before'
		elif ! _m_files_copy "$_m_files_kept/$1" || ! _m_files_sum "$_m_files_kept/$1"; then
			_m_launch_utility rm -f "$_m_files_sums"
			_m_files_lack "$1" 'could not be kept: is it unreadable, or is the disk full?'
		fi 2>/dev/null
		;;
	esac
}

_m_files_lack() { _m_missing=${_m_missing:-"the output ${1%%"$_m_files_newline"*} $2"}; }

# _m_files_mark_old PATH leaves a file by whose time the old is told from the new, and lets the clock move past it.
_m_files_mark_old() {
	true >"$_m_files_sums.old"
	# shellcheck disable=SC3013
	until [ "$_m_files_sums.later" -nt "$_m_files_sums.old" ]; do
		_m_launch_utility sleep 0.02 2>/dev/null || _m_launch_utility sleep 1
		echo >"$_m_files_sums.later" || _m_fault "cannot write in $_m_files_work"
	done
}

_m_files_is_new() { [ -n "$(_m_launch_utility find -H "$_m_files_at" -cnewer "$_m_files_sums.old" | _m_launch_utility head -c 1)" ]; }

# _m_files_copy PATH leaves an output of a fresh directory where it is, unless it is a link.
_m_files_copy() {
	if [ -z "$_m_files_dir" ] && [ ! -L "$1" ]; then return 0; fi
	(
		PATH=/usr/bin:/bin:$PATH
		draft=$_m_files_sums.draft
		trap 'chmod -R u+w "$draft"; rm -rf "$draft"' EXIT
		cp -RHp "$_m_files_at" "$draft" && chmod -R u+w "$draft" && mkdir -p "${1%/*}" || exit
		if [ -d "$draft" ] && [ -e "$_m_files_sums.old" ]; then
			# shellcheck disable=SC2016
			cd "$_m_files_at" && find . ! -type d ! -cnewer "$_m_files_sums.old" -exec sh -c 'cd "$0" && rm -f "$@"' "$draft" {} + || exit
		fi
		rm -rf "$1" && mv "$draft" "$1"
	)
}

# _m_files_sum PATH has only the size of a file that would take long to read, and of all where there is no sha256sum.
_m_files_sum() {
	if [ -n "$_m_files_many" ] && [ -f "$1" ] && _m_launch_utility sha256sum <"$1" >"$_m_files_sums"; then return 0; fi
	_m_files_large=+262144k
	_m_launch_utility -v sha256sum >/dev/null || _m_files_large=+0
	# BusyBox's find never runs an "-exec +" that stands within brackets.
	{
		_m_launch_utility find "$1" -type f \( -size "$_m_files_large" -o -size 0 \) -exec wc -c {} + &&
			_m_launch_utility find "$1" -type f ! -size "$_m_files_large" -size +0 -exec sha256sum {} +
	} >"$_m_files_sums"
}

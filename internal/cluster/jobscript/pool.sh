# shellcheck shell=sh disable=SC2034,SC2154
# An allocation of a pool. It starts a shell for each stint that a client hands it, and decides only when to leave.
#
# Reads: _m_run _m_cannot_record _m_deadline _m_idle _m_latest _m_library _m_newline _m_now _m_shell _m_umask _m_unit


# _m_pool_main UNIT DEADLINE LATEST UMASK
_m_pool_main() {
	_m_command_take_context "$@"
	umask 077
	_m_pool_stopping='' _m_pool_closed='' _m_pool_next=0 _m_pool_stints='' _m_pool_result=0 _m_pool_unsent=''
	trap _m_pool_stopping=USR2 TERM USR2
	_m_process_find_unmute
	_m_pack_borrow_path
	_m_clock_start
	_m_pool_active=$_m_now
	_m_pool_journal=$_m_run/stints
	command exec 7>>"$_m_pool_journal" || exit "$_m_cannot_record"
	_m_pool_note S -1
	while [ -n "$_m_pool_stints" ] || [ -z "$_m_pool_stopping$_m_pool_closed" ]; do
		[ -n "$_m_pool_stopping$_m_pool_closed" ] || _m_pool_take_handouts
		# A client answers the end of a stint at once, and nobody should wait for an allocation that has nothing to do.
		_m_pool_pause=$(((_m_now - _m_pool_active) / 20)) _m_pool_most=100
		[ -z "$_m_pool_stints" ] || _m_pool_most=500
		_m_clock_nap "$((_m_pool_pause < 15 ? 15 : _m_pool_pause > _m_pool_most ? _m_pool_most : _m_pool_pause))"
		_m_clock_read
		# shellcheck disable=SC2086 # one word for each stint, NUMBER:PROCESS
		set -- $_m_pool_stints
		_m_pool_stints=''
		for _m_pool_stint; do _m_pool_check "${_m_pool_stint%:*}" "${_m_pool_stint#*:}"; done
		[ -z "$_m_pool_unsent" ] || _m_pool_send
		if [ -z "$_m_pool_stints" ] && [ "$((_m_now - _m_pool_active))" -ge "$_m_idle" ]; then _m_pool_closed=1; fi
	done
	exit "$_m_pool_result"
}

# _m_pool_note VERB STINT adds a line to the journal, with the time that is left. It fails on a full disk.
_m_pool_note() {
	_m_pool_unsent="${_m_pool_unsent-}$_m_newline$1 $2 $((_m_deadline - _m_now)) .$_m_newline"
	_m_pool_send
}

# Asking for the size makes NFS send what has been written.
_m_pool_send() { printf %s "$_m_pool_unsent" >&7 2>/dev/null && _m_pool_unsent='' && [ -s "$_m_pool_journal" ]; }

_m_pool_take_handouts() {
	_m_record_look_again "$_m_run/claims"
	while [ -e "$_m_run/claims/handout.$_m_pool_next" ]; do
		while read -r _m_pool_verb _m_pool_rest; do
			case $_m_pool_verb in
			Q) _m_pool_closed=1 ;;
			S)
				# shellcheck disable=SC2086 # numbers and IDs
				_m_process_start_in_group "$_m_shell" "$_m_library" stint "$_m_run" "$_m_unit" "$_m_deadline" "$_m_latest" "$_m_umask" $_m_pool_rest </dev/null
				_m_pool_stints="$_m_pool_stints ${_m_pool_rest%% *}:$!"
				;;
			esac
		done <"$_m_run/claims/handout.$_m_pool_next"
		_m_pool_next=$((_m_pool_next + 1)) _m_pool_active=$_m_now
	done
	# The shell remembers each child until it has waited for all.
	[ -n "$_m_pool_stints" ] || wait
}

# _m_pool_check NUMBER PROCESS speaks for a stint that has ended without saying so.
_m_pool_check() {
	if kill -0 "$2" 2>/dev/null; then
		_m_pool_stints="$_m_pool_stints $1:$2"
		# Of two signals that come at once, bash may lose one.
		[ -z "$_m_pool_stopping" ] || kill -USR2 "$2" 2>/dev/null
		return 0
	fi
	_m_pool_active=$_m_now
	wait "$2" 2>/dev/null
	_m_pool_code=$?
	[ "$_m_pool_code" = 0 ] || echo "muster: stint $1 has ended with code $_m_pool_code" >&2
	case $_m_pool_code in
	0) return 0 ;;
	"$_m_cannot_record") _m_pool_closed=1 _m_pool_result=$_m_cannot_record ;;
	# The scheduler signals one process after another, so this shell's turn may be yet to come.
	*) [ -n "$_m_pool_stopping" ] || _m_clock_nap 2000 ;;
	esac
	[ -z "$_m_pool_stopping" ] || return 0
	{ read -r _m_pool_rest <"$_m_run/claims/child.$1" && kill -KILL "-$_m_pool_rest"; } 2>/dev/null
	_m_pool_note K "$1"
}

# shellcheck shell=sh disable=SC2034,SC2154
# An allocation of a pack: its slots, and the ticker that wakes them.
#
# Reads: _m_library _m_run _m_shell _m_unit _m_deadline _m_latest _m_umask _m_slots _m_work_left
# Sets:  _m_path

# The job's PATH may have none of the programs that this script needs.
_m_pack_borrow_path() {
	_m_path=${PATH-}
	PATH=/usr/bin:/bin:$_m_path
}

# _m_pack_main UNIT DEADLINE LATEST UMASK exits with 0 if a slot has seen that every task has begun.
_m_pack_main() {
	_m_command_take_context "$@"
	umask 077
	_m_pack_stopping=''
	trap _m_pack_stopping=USR2 TERM USR2
	_m_process_find_unmute
	_m_pack_slot=-1 _m_pack_pids='' _m_pack_slots=''
	while [ "$((_m_pack_slot += 1))" -lt "$_m_slots" ] && [ -z "$_m_pack_stopping" ]; do
		_m_process_start_in_group "$_m_shell" "$_m_library" slot "$_m_run" "$_m_unit" "$_m_deadline" "$_m_latest" "$_m_umask" "$_m_pack_slot"
		_m_pack_pids="$_m_pack_pids $!" _m_pack_slots="$_m_pack_slots $_m_pack_slot:$!"
	done
	_m_pack_borrow_path
	_m_pack_tick &
	_m_pack_ticker=$!
	_m_pack_result=$_m_work_left
	for _m_pack_pid in $_m_pack_pids; do
		while wait "$_m_pack_pid"; _m_pack_code=$?; kill -0 "$_m_pack_pid" 2>/dev/null; do :; done
		case $_m_pack_code.$_m_pack_result in
		0."$_m_work_left") _m_pack_result=0 ;;
		0.* | "$_m_work_left".*) ;;
		*) _m_pack_result=$_m_pack_code ;;
		esac
	done
	kill -ALRM "$_m_pack_ticker"
	wait "$_m_pack_ticker"
	exit "$_m_pack_result"
}

# _m_pack_tick wakes each slot whose task has run for a whole tick: with VTALRM if there may be mail for it, and else
# with ALRM, for its clock. A slot between quick tasks is left alone, since it looks for itself. Of two signals that
# come at once, bash may lose one, so once the allocation is stopping the slots get only the signal that said so.
_m_pack_tick() {
	trap 'kill -KILL "$!" 2>/dev/null; exit' ALRM
	trap _m_pack_stopping=TERM TERM
	trap '_m_pack_stopping=${_m_pack_stopping:-USR2}' USR2
	_m_pack_stamp=$_m_run/$_m_unit.tick
	while [ -n "$_m_pack_slots" ]; do
		# NFS 4.2 does not change the time of an empty file that is truncated, so a byte is written. Asking for the size
		# sends it, and the time is then the file server's, as a journal's is.
		{ echo 1<>"$_m_pack_stamp" && [ -s "$_m_pack_stamp" ]; } 2>/dev/null || rm -f "$_m_pack_stamp"
		for _m_pack_part in 1 2 3 4 5; do
			_m_clock_nap 200
			[ -z "$_m_pack_stopping" ] || break
			[ "$_m_pack_part" = 5 ] || for _m_pack_slot in $_m_pack_slots; do _m_pack_nudge "${_m_pack_slot%:*}" "${_m_pack_slot#*:}"; done
		done
		_m_pack_mail=''
		for _m_pack_letter in "$_m_run"/mail/cancel* "$_m_run"/mail/signal.*; do
			if [ -e "$_m_pack_letter" ]; then _m_pack_mail=1 && break; fi
		done
		_m_record_look_again "$_m_run/claims"
		# shellcheck disable=SC2086 # one word per slot, NUMBER:PROCESS
		set -- $_m_pack_slots
		_m_pack_slots=''
		for _m_pack_slot; do _m_pack_tick_slot "${_m_pack_slot%:*}" "${_m_pack_slot#*:}"; done
	done
}

# _m_pack_nudge NUMBER PROCESS has a slot measure a task that may be gone before a whole tick has passed. It asks
# nothing of the file server, and leaves alone a slot that only naps.
_m_pack_nudge() {
	_m_pack_child='' _m_pack_was='' _m_pack_age=0 _m_pack_name=sleep
	read -r _m_pack_child <"/proc/$2/task/$2/children"
	eval "_m_pack_was=\${_m_pack_child_$1-} _m_pack_age=\${_m_pack_age_$1-0} _m_pack_child_$1=\$_m_pack_child"
	[ "$_m_pack_child" = "$_m_pack_was" ] || _m_pack_age=-1
	eval "_m_pack_age_$1=$((_m_pack_age += 1))"
	if [ "$_m_pack_age" = 0 ] || [ "$_m_pack_age" -gt 12 ] || [ -z "$_m_pack_child" ]; then return 0; fi
	read -r _m_pack_name <"/proc/${_m_pack_child%% *}/comm"
	if [ "$_m_pack_name" != sleep ] && [ -e "$_m_run/$_m_unit.$1.journal" ]; then kill -ALRM "$2"; fi
} 2>/dev/null

# _m_pack_tick_slot NUMBER PROCESS
_m_pack_tick_slot() {
	_m_pack_hold=$_m_run/claims/hold.$_m_unit.$1 _m_pack_journal=$_m_run/$_m_unit.$1.journal
	if ! kill -0 "$2" 2>/dev/null; then
		if [ -s "$_m_pack_hold" ]; then true >"$_m_pack_hold"; fi
		return 0
	fi
	_m_pack_slots="$_m_pack_slots $1:$2"
	# A slot that has no journal may not have set its traps yet.
	# shellcheck disable=SC3013
	if [ ! -e "$_m_pack_journal" ] || { [ -e "$_m_pack_stamp" ] && [ "$_m_pack_journal" -nt "$_m_pack_stamp" ]; }; then
		return 0
	elif [ -n "$_m_pack_stopping" ]; then
		kill "-$_m_pack_stopping" "$2" 2>/dev/null
	elif [ -n "$_m_pack_mail" ] || { [ -s "$_m_pack_hold" ] && [ -e "$_m_run/claims/idle" ]; }; then
		kill -VTALRM "$2" 2>/dev/null
	else
		kill -ALRM "$2" 2>/dev/null
	fi
}

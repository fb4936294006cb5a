# shellcheck shell=sh disable=SC2034,SC2154
# An allocation of a pack: its slots, and the ticker that looks after them.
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

# _m_pack_read_mail is how the watcher asks the file server for all the slots at once. Its pattern opens the mail's
# directory, so that NFS then shows them the other letters too.
_m_pack_read_mail() {
	set -- "$_m_run"/mail/signal.*
	if [ -e "$1" ] && [ ! -e "$_m_run/$_m_unit.signaled" ]; then true >"$_m_run/$_m_unit.signaled"; fi
}

_m_pack_tick() {
	trap 'kill -KILL "$!" 2>/dev/null; exit' ALRM
	trap _m_pack_stopping=TERM TERM
	trap '_m_pack_stopping=${_m_pack_stopping:-USR2}' USR2
	while [ -n "$_m_pack_slots" ]; do
		_m_clock_nap 1000
		# shellcheck disable=SC2086 # one word per slot, NUMBER:PROCESS
		set -- $_m_pack_slots
		_m_pack_slots=''
		for _m_pack_slot; do _m_pack_tick_slot "${_m_pack_slot%:*}" "${_m_pack_slot#*:}"; done
	done
}

# _m_pack_tick_slot NUMBER PROCESS repeats a signal to stop, since of two that come at once bash may lose one.
_m_pack_tick_slot() {
	_m_pack_hold=$_m_run/claims/hold.$_m_unit.$1
	if ! kill -0 "$2" 2>/dev/null; then
		if [ -s "$_m_pack_hold" ]; then true >"$_m_pack_hold"; fi
		return 0
	fi
	_m_pack_slots="$_m_pack_slots $1:$2"
	# A slot that has no journal may not have set its traps yet.
	if [ -n "$_m_pack_stopping" ] && [ -e "$_m_run/$_m_unit.$1.journal" ]; then kill "-$_m_pack_stopping" "$2" 2>/dev/null; fi
}

# shellcheck shell=sh disable=SC2034,SC2154
# An allocation of a pack: its slots, and the ticker that wakes them.

# The exit code of a slot or allocation that leaves tasks for others.
_m_work_left=3

# The job's PATH may have none of the programs that this script needs.
_m_borrow_path() {
	_m_path=${PATH-}
	PATH=/usr/bin:/bin:$_m_path
}

# _m_pack_main UNIT DEADLINE UMASK exits with 0 if a slot has seen that every task has begun.
_m_pack_main() {
	_m_take_context "$@" ''
	umask 077
	_m_stopping=
	trap _m_stopping=1 TERM USR2
	_m_slot=-1 _m_pids=
	while [ "$((_m_slot += 1))" -lt "$_m_slots" ] && [ -z "$_m_stopping" ]; do
		"$_m_shell" "$_m_run/run.sh" slot "$_m_run" "$_m_unit" "$_m_deadline" "$_m_umask" "$_m_slot" &
		_m_pids="$_m_pids $!"
	done
	_m_borrow_path
	_m_tick_slots &
	_m_ticker=$!
	_m_result=$_m_work_left
	for _m_child in $_m_pids; do
		while wait "$_m_child"; _m_code=$?; kill -0 "$_m_child" 2>/dev/null; do :; done
		case $_m_code.$_m_result in
		0."$_m_work_left") _m_result=0 ;;
		0.* | "$_m_work_left".*) ;;
		*) _m_result=$_m_code ;;
		esac
	done
	kill -ALRM "$_m_ticker"
	wait "$_m_ticker"
	exit "$_m_result"
}

# _m_tick_slots wakes a slot whose task has run for a whole tick, if there may be something for it to do. A slot
# between quick tasks is left alone: it looks for itself.
_m_tick_slots() {
	trap 'kill -KILL "$!" 2>/dev/null; exit' ALRM
	trap _m_stopping=1 TERM USR2
	_m_stamp=$_m_run/$_m_unit.tick _m_ticks=0 _m_states=
	_m_slot=-1
	for _m_child in $_m_pids; do _m_states="$_m_states $((_m_slot += 1)):$_m_child:0"; done
	while true >"$_m_stamp"; do
		_m_nap 1000
		_m_ticks=$((_m_ticks + 1))
		_m_mail=$_m_stopping
		for _m_name in "$_m_run"/mail/cancel* "$_m_run"/mail/signal.*; do
			[ ! -e "$_m_name" ] || { _m_mail=1 && break; }
		done
		_m_look_again "$_m_run/claims"
		# shellcheck disable=SC2086 # one word per slot
		set -- $_m_states
		_m_states=
		for _m_state; do _m_tick_slot; done
		[ -n "$_m_states" ] || exit
	done
}

# A slot's state is its number, its process, and the tick at which its journal last grew.
_m_tick_slot() {
	_m_slot=${_m_state%%:*} _m_since=${_m_state##*:} _m_child=${_m_state#*:}
	_m_child=${_m_child%:*} _m_hold=$_m_run/claims/hold.$_m_unit.$_m_slot
	if ! kill -0 "$_m_child" 2>/dev/null; then
		[ ! -s "$_m_hold" ] || true >"$_m_hold"
		return 0
	fi
	# shellcheck disable=SC3013
	if [ "$_m_run/$_m_unit.$_m_slot.journal" -nt "$_m_stamp" ]; then
		_m_since=$_m_ticks
	elif [ ! -e "$_m_run/$_m_unit.$_m_slot.journal" ]; then
		: # its traps may not be set yet
	elif [ -n "$_m_mail" ] || { [ -s "$_m_hold" ] && [ -e "$_m_run/claims/idle" ]; } ||
		{ [ "$_m_task_walltime" -gt 0 ] && [ "$(((_m_ticks - _m_since) * 2000 + 4000))" -ge "$_m_task_walltime" ]; }; then
		kill -ALRM "$_m_child" 2>/dev/null
	fi
	_m_states="$_m_states $_m_slot:$_m_child:$_m_since"
}

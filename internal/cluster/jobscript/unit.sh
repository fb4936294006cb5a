# shellcheck shell=sh disable=SC2034,SC2154
# One unit of a job, as the scheduler starts it: a plain job, an array element, a turn, or an allocation of a pack.
# It exits with 0 only if its command succeeded, so that the scheduler's word can stand in for a lost verdict.

_m_nothing_to_do=113
_m_cannot_record=114

# _m_unit_main FIRST ARRAY
_m_unit_main() {
	_m_umask=$(umask)
	umask 077
	_m_start_clock
	_m_began=$_m_now
	_m_identify
	_m_unit=$1 _m_log=$_m_run/$1.log
	[ -z "$2" ] || _m_unit=$(($1 + _m_element)) _m_log=$_m_log.$_m_element
	_m_writer=$_m_native.$$ _m_rank='' _m_leads=1 _m_deadline=0
	[ "$_m_walltime" = 0 ] || _m_deadline=$((_m_began + _m_walltime))
	_m_direct=1
	[ "$_m_kind" != pack ] && [ -z "$_m_each_rank" ] || _m_direct=

	[ ! -e "$_m_run/$_m_unit.claim" ] || exit "$_m_nothing_to_do"
	if [ "$_m_kind" = resume ] && [ "$_m_unit" -gt 0 ]; then
		_m_await_turn || exit "$_m_nothing_to_do"
	elif ! _m_await_parents; then
		_m_decline 'state failed' 'cause upstream' "message job $_m_parent did not succeed"
	fi
	_m_look_again "$_m_run/mail"
	! _m_canceled || _m_decline 'state canceled'

	_m_set_traps
	_m_claim
	_m_count_ooms
	_m_ooms_before=$_m_ooms
	_m_stream=$_m_unit
	[ "$_m_kind" != resume ] || _m_stream=0
	_m_supervise command "$_m_stream.out" "$_m_stream.err"
	_m_conclude
	_m_withdraw_spares
	exit "$_m_code"
}

# _m_decline LINE... ends a unit that must not run, with a claim that is its verdict too.
_m_decline() {
	_m_clock
	_m_publish "$_m_unit.claim" "time $_m_now" "$@"
	exit "$_m_nothing_to_do"
}

_m_claim() {
	_m_nodes=$(_m_hosts)
	_m_clock
	# shellcheck disable=SC2086,SC2116 # this puts the names on one line
	if ! _m_publish "$_m_unit.claim" "time $_m_now" "native $_m_native" "nodes $(echo $_m_nodes)"; then
		[ ! -e "$_m_run/$_m_unit.claim" ] || exit "$_m_nothing_to_do"
		echo "muster: cannot write in $_m_run" >&2
		exit "$_m_cannot_record"
	fi
	for _m_name in $_m_nodes; do
		_m_count=0
		while [ "$((_m_count += 1))" -le "$_m_ranks" ]; do echo "$_m_name"; done
	done >"$_m_run/$_m_unit.hosts"
}

# _m_conclude records the verdict or, where only the scheduler knows the cause, just the exit code.
_m_conclude() {
	MUSTER_FAULT_FILE=$_m_run/$_m_unit.fault
	_m_count_ooms
	_m_look_again "$_m_run/mail"
	if _m_read "mail/stop.$_m_unit"; then
		# A failed rank has left its code there, which comes last and so counts.
		_m_lines="exit $_m_code$_m_newline$_m_lines"
		[ "$_m_code" != 0 ] || _m_code=143
	elif [ -s "$MUSTER_FAULT_FILE" ]; then
		_m_not_started
		_m_state=failed
	else
		_m_judge_exit
	fi
	_m_name=verdict
	[ -n "$_m_state" ] || _m_name='exit'
	_m_publish "$_m_unit.$_m_name" "$_m_lines" "time $_m_ended"
}

# _m_judge_exit sets _m_state and _m_lines for a command that ended by itself.
_m_judge_exit() {
	_m_state=failed _m_lines="exit $_m_code"
	if [ -n "$_m_term" ]; then
		_m_state='' _m_lines="$_m_lines${_m_newline}outside" _m_code=143
	elif [ "$_m_code" = 0 ]; then
		_m_state=succeeded _m_lines="$_m_lines${_m_newline}state succeeded"
	elif [ "$_m_kind" = resume ] && _m_asks_for_turn; then
		_m_lines="$_m_lines${_m_newline}state failed${_m_newline}cause timed-out${_m_newline}message it asked for another turn"
	elif [ "$_m_kind" = pack ] && [ "$_m_code" = "$_m_work_left" ]; then
		_m_lines="state failed${_m_newline}cause timed-out${_m_newline}message no allocation had time left for it"
	elif [ "$_m_code" = 137 ] || [ "$_m_ooms" != "$_m_ooms_before" ]; then
		_m_state=
	else
		_m_lines="$_m_lines${_m_newline}state failed${_m_newline}cause exited"
	fi
}

_m_asks_for_turn() {
	[ "$_m_code" = 75 ] || {
		[ "$_m_warn" -gt 0 ] && [ "$_m_ended" -ge "$((_m_deadline - _m_warn))" ] &&
			[ "$_m_code" -gt 128 ] && [ "$(kill -l "$_m_code" 2>/dev/null)" = USR1 ]
	}
}

# Later turns and allocations are queued up front. A client would withdraw them too, but none need be alive.
_m_withdraw_spares() {
	[ "$_m_units" -gt 1 ] && _m_read "$_m_unit.verdict" || return 0
	case $_m_kind.$_m_state.$_m_cause in
	resume.failed.timed-out) return 0 ;;
	resume.* | pack.succeeded.) ;;
	*) return 0 ;;
	esac
	set -- "$_m_run"/mail/needed-by.*
	[ -z "$_m_keep_spares" ] || [ ! -e "$1" ] || return 0
	_m_withdraw "$_m_tag"
}

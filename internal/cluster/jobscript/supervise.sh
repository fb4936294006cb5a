# shellcheck shell=sh disable=SC2034,SC2154
# Running one child to its end, for a unit or for a rank, and judging how it ended.
#
# Whoever first has a reason to stop a unit publishes mail/stop.UNIT, which every watcher of the unit obeys, on any
# node. That record holds the verdict to be, if it is known, and "outside" if the scheduler is doing the stopping.
#
# Reads: _m_library _m_run _m_shell _m_kind _m_unit _m_rank _m_umask _m_deadline _m_latest _m_began _m_log _m_leads
#        _m_direct _m_wrapped _m_warns_with_term _m_granted _m_now _m_limit_now _m_used_now _m_kills _m_kills_are_ours
#        _m_newline _m_work_left _m_missing _m_shared
# Sets:  _m_term _m_cont _m_woken _m_child _m_code _m_ended _m_state _m_lines

# _m_supervise_stop UNIT LINE...
_m_supervise_stop() {
	_m_clock_read
	_m_supervise_letter=mail/stop.$1
	shift
	_m_record_ensure "$_m_supervise_letter" "time $_m_now" "$@"
}

# _m_supervise_stop_at_limit UNIT
_m_supervise_stop_at_limit() {
	_m_supervise_stop "$1" outside 'state failed' 'cause timed-out' 'message the scheduler ended it at its time limit'
}

_m_supervise_is_canceled() {
	[ -e "$_m_run/mail/cancel" ] || { [ "$_m_kind" = array ] && [ -e "$_m_run/mail/cancel.$_m_unit" ]; }
}

# Traps are set before the claim is taken, so that no signal falls between the two.
_m_supervise_set_traps() {
	_m_term='' _m_cont='' _m_woken='' _m_child='' _m_supervise_noted=''
	trap '_m_term=1 _m_woken=1' TERM
	trap '_m_cont=1 _m_woken=1' CONT
	for _m_supervise_name in HUP INT QUIT USR1 USR2; do
		# shellcheck disable=SC2064
		trap "_m_woken=1; _m_supervise_pass_on $_m_supervise_name" "$_m_supervise_name"
	done
}

# What the scheduler sends to the job's shell alone, as a warning, is meant for the command.
_m_supervise_pass_on() {
	if [ -z "$_m_child" ] || [ -z "$_m_direct" ]; then
		return 0
	elif [ -n "$_m_wrapped" ]; then
		_m_process_signal "$1"
	else
		kill "-$1" "$_m_child" 2>/dev/null
	fi
}

# _m_supervise_run OUT ERR runs the command, and sets _m_code. _m_direct says that the child is the command itself;
# otherwise the child has watchers of its own further down.
_m_supervise_run() {
	_m_memory_start
	_m_supervise_kills=$_m_kills
	_m_process_prepare
	_m_clock_read
	_m_usage_start
	_m_process_spawn "$_m_shell" "$_m_library" command "$_m_run" "$_m_unit" "$_m_deadline" "$_m_latest" "$_m_umask" "$_m_rank" "$1" "$2"
	_m_watch_run "$1" "$2" </dev/null >/dev/null &
	_m_supervise_watcher=$!
	_m_process_reap _m_supervise_note_term
	_m_clock_read
	_m_ended=$_m_now _m_child=''
	_m_usage_count_ended
	kill -ALRM "$_m_supervise_watcher" 2>/dev/null
	wait "$_m_supervise_watcher" 2>/dev/null
	[ -z "$_m_direct" ] || _m_usage_finish
	_m_process_await_term
	_m_supervise_note_term
	_m_memory_count
}

# A time-out, a cancel and a preemption look alike from here. What is known is written at once, as SIGKILL may follow.
_m_supervise_note_term() {
	if [ -z "$_m_term" ] || [ -n "$_m_supervise_noted" ] || _m_supervise_is_warning || [ -z "$_m_leads" ]; then return 0; fi
	_m_supervise_noted=1
	_m_record_look_again "$_m_run/mail"
	if _m_supervise_is_canceled; then
		_m_supervise_stop "$_m_unit" outside 'state canceled'
	elif _m_sched_timed_out "$_m_log" own || _m_supervise_is_past_limit; then
		_m_supervise_stop_at_limit "$_m_unit"
	else
		_m_supervise_stop "$_m_unit" outside
	fi
}

# _m_supervise_is_warning succeeds, and forgets the signal, if a SIGTERM is the warning that the job asked for. A rank
# leaves that judgement to the unit, and its command has had the signal from the scheduler.
_m_supervise_is_warning() {
	[ -n "$_m_warns_with_term" ] || return 1
	set -- "$_m_cont"
	_m_term='' _m_cont=''
	[ -n "$_m_leads" ] || return 0
	if _m_sched_is_ending "$_m_log" "$1"; then
		_m_term=1
		return 1
	fi
	_m_supervise_pass_on TERM
	return 0
}

# The wall clock only raises the suspicion, since the job may have been suspended or given more time.
_m_supervise_is_past_limit() {
	_m_clock_read
	_m_supervise_used=$((_m_now - _m_began))
	if [ "$_m_granted" = 0 ] || [ "$_m_supervise_used" -lt "$((_m_granted - 1000))" ]; then return 1; fi
	_m_clock_ask_scheduler || return 0
	if [ "$_m_used_now" -ge 0 ]; then _m_supervise_used=$_m_used_now; fi
	[ "$_m_supervise_used" -ge "$((_m_limit_now - 1000))" ]
}

# _m_supervise_judge FAULT sets _m_state and _m_lines for a command that nothing of muster's has stopped. The state is
# empty where only the scheduler knows the cause. _m_code stays 0 only for a success.
_m_supervise_judge() {
	_m_state=failed _m_lines="exit $_m_code"
	if [ -n "$_m_term" ]; then
		_m_state='' _m_lines="$_m_lines${_m_newline}outside" _m_code=143
	elif [ -s "$1" ] || { [ "$_m_code" = 127 ] && [ -e "$1" ]; }; then
		# On a full disk, the fault file is there and empty.
		_m_lines="exit -1$_m_newline$(tail -c 2000 "$1" | sed 's/^/message /')" _m_code=127
		_m_supervise_fail not-started
	elif [ "$_m_kills" != "$_m_supervise_kills" ] && [ -n "$_m_kills_are_ours" ] && [ -z "$_m_shared" ]; then
		_m_supervise_fail out-of-memory 'the kernel killed one of its processes for lack of memory'
		[ "$_m_code" != 0 ] || _m_code=137
	elif [ "$_m_code" = 0 ] && [ -n "$_m_missing" ]; then
		_m_supervise_fail missing-output "$_m_missing"
		_m_code=1
	elif [ "$_m_code" = 0 ]; then
		_m_state=succeeded _m_lines="$_m_lines${_m_newline}state succeeded"
	elif [ "$_m_kind" = resume ] && _m_supervise_asks_for_turn; then
		_m_supervise_fail timed-out 'it asked for another turn'
	elif [ "$_m_kind" = pack ] && [ "$_m_code" = "$_m_work_left" ]; then
		_m_lines='exit -1'
		_m_supervise_fail timed-out 'no allocation had time left for it'
	elif [ -n "$_m_leads" ] && { [ "$_m_code" = 137 ] || [ "$_m_kills" != "$_m_supervise_kills" ]; }; then
		_m_state=
	else
		_m_supervise_fail exited
	fi
}

# _m_supervise_fail CAUSE [MESSAGE]
_m_supervise_fail() {
	_m_lines="$_m_lines${_m_newline}state failed${_m_newline}cause $1${2:+${_m_newline}message $2}"
}

_m_supervise_asks_for_turn() {
	[ "$_m_code" = 75 ] || {
		[ "$_m_code" -gt 128 ] && [ "$(kill -l "$_m_code" 2>/dev/null)" = USR1 ] &&
			[ -e "$_m_run/mail/signal.$_m_unit.warning.USR1" ]
	}
}

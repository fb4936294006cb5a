# shellcheck shell=sh disable=SC2034,SC2154
# Running one child to its end, with a watcher beside it that keeps the time and reads the mail.
#
# Whoever first has a reason to stop a unit publishes mail/stop.UNIT, which every watcher of the unit obeys, on any
# node. It holds the verdict to be, if that is known, and "outside" if the scheduler is doing the stopping.

# _m_stop_unit UNIT LINE...
_m_stop_unit() {
	_m_clock
	_m_letter=mail/stop.$1
	shift
	_m_publish "$_m_letter" "time $_m_now" "$@"
}

_m_stop() { _m_stop_unit "$_m_unit" "$@"; }

# _m_stop_at_limit UNIT
_m_stop_at_limit() { _m_stop_unit "$1" outside 'state failed' 'cause timed-out' 'message the scheduler ended it at its time limit'; }

_m_canceled() { [ -e "$_m_run/mail/cancel" ] || { [ "$_m_kind" = array ] && [ -e "$_m_run/mail/cancel.$_m_unit" ]; }; }

# Traps are set before the claim is taken, so that no signal falls between the two.
_m_set_traps() {
	_m_term='' _m_cont='' _m_woken='' _m_child='' _m_noted=''
	trap '_m_term=1 _m_woken=1' TERM
	trap '_m_cont=1 _m_woken=1' CONT
	for _m_name in HUP INT QUIT USR1 USR2; do
		# shellcheck disable=SC2064
		trap "_m_woken=1; _m_pass_on $_m_name" "$_m_name"
	done
}

# What the scheduler sends to the job's shell alone, as a warning, is meant for the command.
_m_pass_on() {
	[ -n "$_m_child" ] && [ -n "$_m_direct" ] || return 0
	if [ -n "$_m_wrapped" ]; then _m_signal "$1"; else kill "-$1" "$_m_child" 2>/dev/null; fi
}

# Time-out, cancel and preemption look alike from here. This is written at once, as SIGKILL may follow.
_m_note_term() {
	[ -n "$_m_term" ] && [ -z "$_m_noted" ] && [ -n "$_m_leads" ] || return 0
	_m_noted=1
	_m_clock
	_m_look_again "$_m_run/mail"
	if _m_canceled; then
		_m_stop outside 'state canceled'
	elif { [ "$_m_deadline" -gt 0 ] && [ "$_m_now" -ge "$((_m_deadline - 1000))" ]; } || _m_timed_out "$_m_log"; then
		_m_stop_at_limit "$_m_unit"
	else
		_m_stop outside
	fi
}

# _m_supervise MODE OUT ERR runs this script in that mode, and sets _m_code. _m_direct says that the child is the
# command itself; otherwise it has watchers of its own further down.
_m_supervise() {
	_m_choose_grouping
	_m_spawn "$_m_shell" "$_m_run/run.sh" "$1" "$_m_run" "$_m_unit" "$_m_deadline" "$_m_umask" "$_m_rank" "$2" "$3"
	_m_watch </dev/null >/dev/null &
	_m_watcher=$!
	_m_reap _m_note_term
	_m_clock
	_m_ended=$_m_now
	kill -ALRM "$_m_watcher" 2>/dev/null
	wait "$_m_watcher" 2>/dev/null
	_m_await_term
	_m_note_term
	_m_child=
}

_m_watch() {
	_m_writer=$_m_writer.watcher
	_m_term='' _m_told='' _m_warned='' _m_delivered='' _m_kill_at=0
	trap '[ "$!" = "$_m_child" ] || kill -KILL "$!" 2>/dev/null; exit' ALRM
	trap _m_term=1 TERM
	trap : HUP INT QUIT USR1 USR2
	while _m_clock && _m_watch_once; do
		_m_pause=$_m_tick
		for _m_due in "$_m_kill_at" "$_m_deadline" "$((_m_deadline - _m_warn))"; do
			_m_due=$((_m_due - _m_now))
			[ "$_m_due" -le 0 ] || [ "$_m_due" -ge "$_m_pause" ] || _m_pause=$_m_due
		done
		_m_nap "$_m_pause"
	done
}

_m_deliver() { [ -z "$_m_direct" ] || _m_signal "$1"; }

_m_watch_once() {
	_m_read_mail "$_m_unit" _m_deliver
	if [ "$_m_warn" -gt 0 ] && [ -z "$_m_warned" ] && [ "$_m_now" -ge "$((_m_deadline - _m_warn))" ]; then
		_m_warned=1
		_m_deliver USR1
	fi
	if ! kill -0 "$$" 2>/dev/null; then
		# The job's shell was killed outright. Its command must not go on unseen.
		_m_signal 0 || return 1
		[ "$_m_kill_at" -gt 0 ] || _m_begin_stop
	elif [ "$_m_kill_at" -gt 0 ]; then
		:
	elif _m_canceled; then
		_m_begin_stop 'state canceled'
	elif [ -n "$_m_own_clock" ] && [ "$_m_now" -ge "$_m_deadline" ]; then
		_m_begin_stop 'state failed' 'cause timed-out' 'message it reached its walltime'
	elif [ -z "$_m_told" ] && _m_read "mail/stop.$_m_unit"; then
		_m_tell
		[ -n "$_m_outside" ] || _m_start_grace
	fi
	if [ "$_m_kill_at" -gt 0 ] && [ "$_m_now" -ge "$_m_kill_at" ]; then
		_m_signal KILL
		return 1
	fi
}

_m_begin_stop() {
	_m_stop "$@"
	_m_tell
	_m_start_grace
}

_m_start_grace() {
	_m_kill_at=$((_m_now + _m_grace))
	[ -n "$_m_direct" ] || _m_kill_at=$((_m_kill_at + 2 * _m_tick + 3000))
}

# _m_tell asks the child to end, once. A TERM that reached this watcher has reached the child's whole session.
_m_tell() {
	[ -z "$_m_told" ] || return 0
	_m_told=1
	[ -z "$_m_term" ] || [ -z "$_m_job_control" ] || return 0
	if [ -n "$_m_direct" ]; then
		_m_signal TERM
		_m_signal CONT
	elif [ "$_m_kind" = pack ]; then
		_m_signal USR2
	fi
}

# shellcheck shell=sh disable=SC2034,SC2154
# Reading outcomes from the records. The scheduler's dependencies give order only: it forgets how jobs ended.
#
# A job asks its parent's own script, as "run.sh outcome", so each release reads only the records that it wrote.
# The answers are exit codes, and are fixed.
_m_succeeded=0
_m_failed=1
_m_running=2
_m_unknown=3

# _m_unit_outcome UNIT sets _m_state and _m_cause too.
_m_unit_outcome() {
	if _m_read "$1.verdict" || _m_read "$1.second-verdict"; then
		[ "$_m_state" != succeeded ] || return "$_m_succeeded"
		return "$_m_failed"
	fi
	_m_read "$1.claim" || return "$_m_unknown"
	[ -z "$_m_state" ] || return "$_m_failed"
	set -- "$1" "$_m_holder"
	! _m_read "$1.exit" || return "$_m_failed"
	! _m_alive "$2" || return "$_m_running"
	_m_read "mail/stop.$1" || return "$_m_unknown"
	return "$_m_failed"
}

_m_outcome_main() {
	_m_look_again "$_m_run"
	_m_look_again "$_m_run/mail"
	_m_unit=-1 _m_answer=$_m_succeeded _m_claimed=
	while [ "$((_m_unit += 1))" -lt "$_m_units" ]; do
		[ "$_m_kind" != pack ] || [ -e "$_m_run/$_m_unit.claim" ] || continue
		_m_claimed=1
		_m_unit_outcome "$_m_unit"
		set -- "$?"
		[ "$1" != "$_m_running" ] || exit "$1"
		[ "$_m_kind" != resume ] || [ "$_m_cause" = timed-out ] || exit "$1"
		[ "$1" -le "$_m_answer" ] || _m_answer=$1
	done
	[ "$_m_kind" = pack ] || exit "$_m_answer"
	# A pack can succeed though an allocation did not.
	[ "$(cat "$_m_run"/*.journal 2>/dev/null | grep -c '^E [0-9]* [0-9]* 0 exited ')" != "$_m_tasks" ] || exit "$_m_succeeded"
	[ -n "$_m_claimed" ] && [ "$_m_answer" != "$_m_unknown" ] || exit "$_m_unknown"
	exit "$_m_failed"
}

# _m_await COMMAND... repeats a question about an outcome until that is known, or has had its time to show.
_m_await() {
	_m_waited=0 _m_pause=250
	while :; do
		"$@"
		_m_answer=$?
		case $_m_answer in
		"$_m_succeeded" | "$_m_failed") return "$_m_answer" ;;
		"$_m_running") _m_waited=0 ;;
		*) [ "$_m_waited" -lt "$_m_record_grace" ] || return "$_m_failed" ;;
		esac
		_m_look_again "$_m_run"
		[ ! -e "$_m_run/$_m_unit.claim" ] || exit "$_m_nothing_to_do"
		_m_nap "$_m_pause"
		_m_waited=$((_m_waited + _m_pause))
		[ "$_m_pause" -ge 16000 ] || _m_pause=$((_m_pause * 2))
	done
}

# _m_await_parent ID DIRECTORY ANY sets _m_parent.
_m_await_parent() {
	_m_parent=$1
	_m_await _m_ask_parent "$2" || [ -n "$3" ]
}

# A shell that cannot read its script exits with 2, which would mean running.
_m_ask_parent() {
	[ -r "$1/run.sh" ] || return "$_m_unknown"
	"$_m_shell" "$1/run.sh" outcome "$1"
}

# _m_await_turn succeeds if the turn before this one ran out of time.
_m_await_turn() {
	_m_look_again "$_m_run"
	[ -e "$_m_run/$((_m_unit - 1)).claim" ] || return 1
	_m_await _m_unit_outcome "$((_m_unit - 1))"
	# A turn that was killed before it could write has only the scheduler's word.
	if [ -z "$_m_state" ] && _m_timed_out "$_m_run/$((_m_unit - 1)).log"; then
		_m_stop_at_limit "$((_m_unit - 1))"
		_m_cause=timed-out
	fi
	[ "$_m_cause" = timed-out ]
}

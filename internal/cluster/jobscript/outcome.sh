# shellcheck shell=sh disable=SC2034,SC2154
# Reading how a parent, or the turn before, has ended. The scheduler's dependencies give order only, since it forgets
# outcomes. Formats 1 and 2 have these records in common.
#
# Reads: _m_run _m_jobs _m_nonce _m_unit _m_log _m_record_grace _m_state _m_holder _m_sched_state _m_lines _m_newline
# Sets:  _m_parent _m_cause

# The answers, as exit codes. Of several, the highest counts.
_m_outcome_succeeded=0 _m_outcome_failed=1 _m_outcome_running=2 _m_outcome_unknown=3

# _m_outcome_of_unit DIRECTORY UNIT sets _m_state and _m_cause too.
_m_outcome_of_unit() {
	if _m_record_read "$1/$2.second-verdict" || _m_record_read "$1/$2.verdict"; then
		[ "$_m_state" = succeeded ] || return "$_m_outcome_failed"
		return "$_m_outcome_succeeded"
	fi
	_m_record_read "$1/$2.claim" || return "$_m_outcome_unknown"
	[ -z "$_m_state" ] || return "$_m_outcome_failed"
	set -- "$1" "$2" "$_m_holder"
	if _m_record_read "$1/$2.exit"; then return "$_m_outcome_failed"; fi
	# A unit that could not write its verdict has still exited with 0 only if it succeeded.
	_m_sched_ask_state "$3" "${1##*/}"
	case $_m_sched_state in
	running) return "$_m_outcome_running" ;;
	succeeded) return "$_m_outcome_succeeded" ;;
	esac
	_m_record_look_again "$1/mail"
	if _m_record_read "$1/mail/stop.$2"; then return "$_m_outcome_failed"; fi
	return "$_m_outcome_unknown"
}

# _m_outcome_of_job DIRECTORY KIND UNITS TASKS
_m_outcome_of_job() {
	if [ ! -d "$1" ]; then
		_m_record_look_again "$_m_jobs"
		_m_record_look_again "${1%/*}"
	fi
	_m_record_look_again "$1"
	_m_outcome_unit=-1 _m_outcome_worst=$_m_outcome_succeeded _m_outcome_claimed=''
	while [ "$((_m_outcome_unit += 1))" -lt "$3" ]; do
		if [ "$2" = pack ] && [ ! -e "$1/$_m_outcome_unit.claim" ]; then continue; fi
		_m_outcome_claimed=1
		_m_outcome_of_unit "$1" "$_m_outcome_unit"
		_m_outcome_answer=$?
		if [ "$_m_outcome_answer" = "$_m_outcome_running" ] || { [ "$2" = resume ] && [ "$_m_cause" != timed-out ]; }; then
			return "$_m_outcome_answer"
		fi
		if [ "$_m_outcome_answer" -gt "$_m_outcome_worst" ]; then _m_outcome_worst=$_m_outcome_answer; fi
	done
	[ "$2" = pack ] || return "$_m_outcome_worst"
	# A pack can succeed though an allocation did not.
	if [ "$(_m_outcome_count_successes "$1")" = "$4" ]; then return "$_m_outcome_succeeded"; fi
	if [ -z "$_m_outcome_claimed" ] || [ "$_m_outcome_worst" = "$_m_outcome_unknown" ]; then return "$_m_outcome_unknown"; fi
	return "$_m_outcome_failed"
}

# _m_outcome_count_successes DIRECTORY counts a pack's tasks. It takes only as much of a journal as its allocation's
# verdict does, since a node that was given up for dead may have gone on writing.
_m_outcome_count_successes() {
	for _m_outcome_journal in "$1"/*.journal; do
		_m_outcome_slot=${_m_outcome_journal##*/}
		_m_outcome_slot=${_m_outcome_slot%.*}
		_m_record_read "$1/${_m_outcome_slot%.*}.verdict"
		_m_outcome_cut=${_m_lines#*"${_m_newline}cut ${_m_outcome_slot#*.} "}
		if [ "$_m_outcome_cut" = "$_m_lines" ]; then
			cat "$_m_outcome_journal"
		else
			head -c "${_m_outcome_cut%%"$_m_newline"*}" "$_m_outcome_journal"
		fi
		echo
	done 2>/dev/null | sed -n 's/^E \([0-9]*\) [0-9]* 0 exited .*/\1/p' | sort -u | grep -c .
}

# _m_outcome_await COMMAND... repeats a question about an outcome until that is known, or has had its time to show.
_m_outcome_await() {
	_m_outcome_waited=0 _m_outcome_pause=250
	while :; do
		"$@"
		case $? in
		"$_m_outcome_succeeded") return 0 ;;
		"$_m_outcome_failed") return 1 ;;
		"$_m_outcome_running") _m_outcome_waited=0 ;;
		*) [ "$_m_outcome_waited" -lt "$_m_record_grace" ] || return 1 ;;
		esac
		_m_clock_nap "$_m_outcome_pause"
		_m_record_look_again "$_m_run"
		_m_unit_leave_if_claimed
		_m_outcome_waited=$((_m_outcome_waited + _m_outcome_pause))
		if [ "$_m_outcome_pause" -lt 16000 ]; then _m_outcome_pause=$((_m_outcome_pause * 2)); fi
	done
}

# _m_outcome_await_parent ID NONCE KIND UNITS TASKS ANY succeeds if this job may run after that one. It sets _m_parent.
_m_outcome_await_parent() {
	_m_parent=$1
	_m_outcome_await _m_outcome_of_job "$_m_jobs/$1/$2" "$3" "$4" "$5" || [ -n "$6" ]
}

# _m_outcome_await_turn succeeds if the turn before this one ran out of time.
_m_outcome_await_turn() {
	set -- "$((_m_unit - 1))"
	_m_record_look_again "$_m_run"
	[ -e "$_m_run/$1.claim" ] || return 1
	_m_outcome_await _m_outcome_of_unit "$_m_run" "$1"
	# A turn that was killed before it could write has only the scheduler's word.
	if [ -z "$_m_state" ] && _m_sched_timed_out "${_m_log%/*}/$_m_nonce.$1.log"; then
		_m_supervise_stop_at_limit "$1"
		_m_cause=timed-out
	fi
	[ "$_m_cause" = timed-out ]
}

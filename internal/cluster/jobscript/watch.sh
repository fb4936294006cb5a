# shellcheck shell=sh disable=SC2034,SC2154
# The watcher: a subshell beside a running child, which reads the mail. The unit's own watcher also keeps the time.
#
# Reads: _m_run _m_kind _m_unit _m_child _m_leads _m_direct _m_job_control _m_setup _m_own_clock _m_granted _m_grace
#        _m_warn _m_tick _m_now _m_limit_now _m_outside _m_warns_with_term _m_shared
# Sets:  _m_writer _m_term _m_deadline _m_latest _m_delivered

# A round that takes this much longer than its nap was suspended, which the scheduler does not count either.
_m_watch_least_gap=3000

# _m_watch_run OUT ERR
_m_watch_run() {
	trap '[ "$!" = "$_m_child" ] || kill -KILL "$!" 2>/dev/null; _m_usage_save; exit' ALRM
	# Of two signals that come at once, bash may lose one. The job's shell also hears CONT, so it is told again.
	trap '_m_term=1; [ -n "$_m_warns_with_term" ] || kill -TERM "$$" 2>/dev/null' TERM
	trap : HUP INT QUIT USR1 USR2
	_m_writer=$_m_writer.watcher _m_term=''
	_m_watch_told='' _m_watch_warned='' _m_watch_paused='' _m_watch_kill_at=0 _m_watch_added=0 _m_watch_granted=$_m_granted
	_m_watch_in_setup=''
	if [ -n "$_m_setup" ] && [ "$_m_kind" != pack ]; then _m_watch_in_setup=1 _m_deadline=$_m_latest; fi
	_m_clock_read
	while _m_watch_began=$_m_now && _m_watch_once; do
		_m_watch_pause=$_m_tick
		for _m_watch_due in "$_m_watch_kill_at" "$_m_deadline" "$((_m_deadline - _m_warn))"; do
			_m_watch_due=$((_m_watch_due - _m_now))
			if [ "$_m_watch_due" -gt 0 ] && [ "$_m_watch_due" -lt "$_m_watch_pause" ]; then _m_watch_pause=$_m_watch_due; fi
		done
		if [ -n "$_m_direct" ]; then _m_usage_nap "$_m_watch_pause"; else _m_clock_nap "$_m_watch_pause"; fi
		_m_record_send_output "$_m_watch_number" "${1:+$_m_run/$1}" "${2:+$_m_run/$2}"
		_m_clock_read
		_m_watch_discount "$((_m_now - _m_watch_began))"
	done
	_m_usage_save
	# The job's shell takes the time of its ended children for the command's, so this one stays until it is dismissed.
	_m_clock_read
	_m_watch_due=$((_m_now + 5000))
	while kill -0 "$$" 2>/dev/null && [ "$_m_now" -lt "$_m_watch_due" ]; do
		_m_clock_nap "$((_m_watch_due - _m_now))"
		_m_clock_read
	done
}

# _m_watch_discount TOOK keeps the part of a round in which the command could not run from counting as its walltime.
_m_watch_discount() {
	if [ "$(($1 - _m_watch_pause))" -gt "$_m_watch_least_gap" ]; then
		_m_watch_add_time "$(($1 - _m_watch_pause))"
	elif [ -n "$_m_watch_paused" ]; then
		# The scheduler's clock goes on while a STOP signal holds the command.
		_m_deadline=$((_m_deadline + $1 < _m_latest ? _m_deadline + $1 : _m_latest))
	fi
}

_m_watch_add_time() {
	_m_deadline=$((_m_deadline + $1)) _m_latest=$((_m_latest + $1)) _m_watch_added=$((_m_watch_added + $1))
}

# _m_watch_is_due BEFORE succeeds if the deadline is that near, even after any time that an administrator has added.
_m_watch_is_due() {
	if [ -z "$_m_leads" ] || [ "$_m_now" -lt "$((_m_deadline - $1))" ]; then return 1; fi
	if _m_clock_ask_scheduler && [ "$_m_limit_now" -gt "$_m_watch_granted" ]; then
		_m_watch_add_time "$((_m_limit_now - _m_watch_granted))"
		_m_watch_granted=$_m_limit_now
	fi
	_m_clock_read
	_m_watch_began=$_m_now
	[ "$_m_now" -ge "$((_m_deadline - $1))" ]
}

_m_watch_deliver() {
	case $1 in
	STOP) _m_watch_paused=1 ;;
	CONT) _m_watch_paused='' ;;
	esac
	if [ -n "$_m_direct" ]; then _m_process_signal "$1"; fi
}

# _m_watch_once fails when there is nothing more to watch.
_m_watch_once() {
	_m_watch_number=0
	if [ "$_m_kind" = array ]; then _m_watch_number=$_m_unit; fi
	if [ "$_m_kind" = pack ]; then _m_pack_read_mail; else _m_process_read_mail "$_m_unit" _m_watch_deliver; fi
	if [ -n "$_m_watch_in_setup" ] && [ -s "$_m_run/$_m_unit.deadline" ] && read -r _m_watch_due <"$_m_run/$_m_unit.deadline"; then
		_m_watch_in_setup='' _m_deadline=$((_m_watch_due + _m_watch_added))
	fi
	if [ "$_m_warn" -gt 0 ] && [ -z "$_m_watch_warned$_m_watch_in_setup" ] && _m_watch_is_due "$_m_warn"; then
		_m_watch_warn
	fi
	if [ -n "$_m_leads" ] && _m_turn_is_superseded; then
		_m_watch_kill_at=$_m_now
	elif ! kill -0 "$$" 2>/dev/null; then
		# The job's shell was killed outright. Its command must not go on unseen.
		_m_process_signal 0 || return 1
		if [ "$_m_watch_kill_at" = 0 ]; then _m_watch_stop; fi
	elif ! kill -0 "$_m_child" 2>/dev/null; then
		# The job's shell waits for this one, and bash now and then loses the signal that says so.
		return 1
	else
		# A client that misses the unit in the queue has left this, and learns from its removal that the unit lives.
		if [ -n "$_m_leads" ] && [ -e "$_m_run/mail/missing.$_m_unit" ]; then rm -f "$_m_run/mail/missing.$_m_unit"; fi
		if [ "$_m_watch_kill_at" = 0 ]; then _m_watch_look_for_stop; fi
	fi
	if [ "$_m_watch_kill_at" -gt 0 ] && [ "$_m_now" -ge "$_m_watch_kill_at" ]; then
		_m_process_signal KILL
		return 1
	fi
}

# The letter warns the ranks on every node, and shows later that a death by USR1 asked for another turn.
_m_watch_warn() {
	_m_watch_warned=1 _m_delivered="$_m_delivered signal.$_m_unit.warning.USR1"
	_m_record_take "mail/signal.$_m_unit.warning.USR1"
	_m_watch_deliver USR1
}

_m_watch_look_for_stop() {
	if _m_supervise_is_canceled; then
		_m_watch_stop 'state canceled'
	elif [ -n "$_m_own_clock" ] && _m_watch_is_due 0; then
		if [ -n "$_m_watch_in_setup" ]; then
			_m_watch_stop 'state failed' 'cause not-started' 'exit -1' 'message Site.Setup used up all of its time'
		else
			_m_watch_stop 'state failed' 'cause timed-out' 'message it reached its walltime'
		fi
	elif [ -z "$_m_watch_told" ] && _m_record_read "$_m_run/mail/stop.$_m_unit"; then
		_m_watch_tell
		if [ -z "$_m_outside" ]; then _m_watch_start_grace; fi
	fi
}

# _m_watch_stop LINE...
_m_watch_stop() {
	_m_supervise_stop "$_m_unit" "$@"
	_m_watch_tell
	_m_watch_start_grace
}

_m_watch_start_grace() {
	_m_watch_kill_at=$((_m_now + _m_grace))
	if [ -z "$_m_direct" ]; then _m_watch_kill_at=$((_m_watch_kill_at + 2 * _m_tick + 3000)); fi
}

# _m_watch_tell asks the child to end, once. A TERM that reached this watcher has reached the child's whole session.
_m_watch_tell() {
	[ -z "$_m_watch_told" ] || return 0
	_m_watch_told=1
	if [ -n "$_m_term" ] && [ -n "$_m_job_control" ] && [ -z "$_m_warns_with_term" ]; then
		return 0
	elif [ -n "$_m_direct" ]; then
		_m_process_signal TERM
		_m_process_signal CONT
	elif [ -n "$_m_shared" ]; then
		_m_process_signal USR2
	fi
}

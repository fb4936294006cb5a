# shellcheck shell=sh disable=SC2034,SC2154
# Running one task after another in one shell, with no process beside each: a slot of a pack, or a stint of a pool.
# After each, _m_runner_why is the word of a journal for how it has ended, and _m_runner_message starts with a space.
#
# Reads: _m_grace _m_job_control _m_kills _m_kills_are_ours _m_now _m_slots _m_task_walltime _m_unit
# Sets:  _m_term _m_child _m_code _m_cont _m_deadline _m_run _m_unsure _m_wakes_for_any _m_woken

# Its bell wakes the shell every second. A much longer silence was a suspension.
_m_runner_least_gap=5000
# A process that the kernel has killed for memory can take this long to go.
_m_runner_dying=3000

# _m_runner_start FUNCTION. The function is called now and then while a task runs, and may set _m_runner_wish to a
# reason for stopping it.
_m_runner_start() {
	_m_runner_tend=$1 _m_runner_home=$_m_run _m_runner_unit=$_m_unit _m_runner_count=0
	_m_term='' _m_cont='' _m_woken='' _m_runner_stopping='' _m_runner_bell='' _m_runner_rang=1 _m_runner_rang_at=0 _m_runner_begun=0
	trap '_m_term=1 _m_runner_stopping=1 _m_woken=1' TERM
	trap '_m_runner_stopping=1 _m_woken=1' USR2
	trap '_m_cont=1 _m_woken=1' CONT
	trap '_m_runner_rang=1 _m_woken=1' ALRM
	trap _m_woken=1 INT QUIT
	_m_pack_borrow_path
	_m_clock_start
	_m_process_prepare
	case ${BASH_VERSION-} in '' | [1-3].* | 4.[0-2].*) ;; *) _m_wakes_for_any=1 ;; esac
	_m_memory_start
}

# _m_runner_share_gpus PLACE,... narrows each list of the allocation's devices to those places, which count from 0.
_m_runner_share_gpus() {
	for _m_runner_name in CUDA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES GPU_DEVICE_ORDINAL ZE_AFFINITY_MASK; do
		_m_runner_listed=''
		eval "_m_runner_listed=\${$_m_runner_name-}"
		if [ -z "$_m_runner_listed" ] && [ "$_m_runner_name" != CUDA_VISIBLE_DEVICES ]; then continue; fi
		# A scheduler that lists no devices has given the first ones.
		_m_runner_place=0 _m_runner_devices=,${1%,} _m_runner_rest=${_m_runner_listed:+$_m_runner_listed,}
		[ -z "$_m_runner_rest" ] || _m_runner_devices=''
		while [ -n "$_m_runner_rest" ]; do
			case ,$1 in *,"$_m_runner_place",*) _m_runner_devices=$_m_runner_devices,${_m_runner_rest%%,*} ;; esac
			_m_runner_place=$((_m_runner_place + 1)) _m_runner_rest=${_m_runner_rest#*,}
		done
		export "$_m_runner_name=${_m_runner_devices#,}"
	done
}

# _m_runner_run FUNCTION runs it as a task, with the output in descriptors 5 and 6.
_m_runner_run() {
	_m_runner_deadline=$((_m_task_walltime > 0 ? _m_now + _m_task_walltime : _m_deadline)) _m_runner_seen=$_m_now _m_runner_began=$_m_now
	_m_runner_why=exited _m_runner_message='' _m_runner_paused='' _m_runner_kill_at=0 _m_runner_kills=$_m_kills _m_runner_killed_at=0
	_m_runner_count=$((_m_runner_count + 1)) _m_runner_begun=$((_m_runner_begun + 1))
	[ -z "$_m_job_control" ] || set -m
	"$1" </dev/null >&5 2>&6 5>&- 6>&- 7>&- &
	_m_child=$!
	[ -z "$_m_job_control" ] || set +m
	if [ -n "$_m_wakes_for_any" ]; then kill -0 "$_m_runner_bell" 2>/dev/null; else [ -z "$_m_runner_rang" ]; fi || _m_woken=1
	_m_process_reap _m_runner_attend
	_m_runner_keep_time
	# Calls are dear in bash, and a plain success needs none.
	[ "$_m_code$_m_cont$_m_term.$_m_kills" = "0.$_m_runner_kills" ] || _m_runner_judge
}

# Until a shell has waited for all its children it remembers each, and every fork takes longer.
_m_runner_forget_children() {
	kill -KILL "$_m_runner_bell"
	wait
	_m_runner_rang=1 _m_runner_count=0 _m_runner_bell=''
} 2>/dev/null

# _m_runner_wind_bell sees to it that a child will wake this shell: soon, if the task is young and may be gone in a second.
# A signal could make bash lose a task's exit code, so there the bell only ends.
_m_runner_wind_bell() {
	if [ -n "$_m_wakes_for_any" ]; then ! kill -0 "$_m_runner_bell" 2>/dev/null; else [ -n "$_m_runner_rang" ]; fi || return 0
	set -- 1
	if [ "$((_m_now - _m_runner_began))" -lt 2000 ] && [ "$((_m_runner_begun - _m_runner_rang_at))" -lt 8 ]; then set -- 0.2; fi
	_m_runner_rang='' _m_runner_rang_at=$_m_runner_begun
	if [ -n "$_m_wakes_for_any" ] && [ "$1" = 1 ]; then
		sleep 1 &
	else
		# A ring that comes just before the wait begins wakes nobody, so the bell rings on until it is replaced.
		[ -n "$_m_wakes_for_any" ] || kill -KILL "$_m_runner_bell"
		{ sleep "$1" || sleep 1; while [ -z "$_m_wakes_for_any" ] && kill -ALRM "$$"; do sleep 1; done; } &
	fi </dev/null >/dev/null 2>&1 5>&- 6>&- 7>&-
	_m_runner_bell=$!
}

# _m_runner_keep_time moves the deadlines by the time for which the task could not run, and notes new kills for memory.
_m_runner_keep_time() {
	_m_clock_read
	_m_runner_gap=$((_m_now - _m_runner_seen)) _m_runner_seen=$_m_now
	if [ "$_m_runner_gap" -gt "$_m_runner_least_gap" ]; then
		_m_runner_deadline=$((_m_runner_deadline + _m_runner_gap)) _m_deadline=$((_m_deadline > 0 ? _m_deadline + _m_runner_gap - 1000 : 0))
	elif [ -n "$_m_runner_paused" ]; then
		_m_runner_deadline=$((_m_runner_deadline + _m_runner_gap))
	fi
	if [ -n "$_m_kills_are_ours" ]; then
		set -- "$_m_kills"
		_m_memory_count
		[ "$_m_kills" = "$1" ] || _m_runner_killed_at=$_m_now
	fi
}

_m_runner_deliver() {
	case $1 in
	STOP) _m_runner_paused=1 ;;
	CONT) _m_runner_paused='' ;;
	esac
	_m_process_signal "$1"
}

_m_runner_attend() {
	_m_runner_keep_time
	_m_runner_wind_bell
	[ -n "$_m_runner_stopping" ] || [ "$((_m_now - _m_runner_began))" -ge 100 ] || return 0
	_m_runner_wish=''
	"$_m_runner_tend"
	if [ "$_m_runner_kill_at" -gt 0 ]; then
		if [ "$_m_now" -ge "$_m_runner_kill_at" ]; then _m_process_signal KILL; fi
		return 0
	elif [ -n "$_m_runner_stopping" ]; then
		_m_runner_why=interrupted
	elif [ -n "$_m_runner_wish" ]; then
		_m_runner_why=$_m_runner_wish
	elif [ "$_m_task_walltime" -gt 0 ] && [ "$_m_runner_seen" -ge "$_m_runner_deadline" ]; then
		# The present time may be past a suspension for which the deadline has yet to be moved.
		_m_runner_why=timed-out
	else
		return 0
	fi
	_m_runner_kill_at=$((_m_now + _m_grace))
	if [ -z "$_m_term" ] || [ -z "$_m_job_control" ]; then _m_process_signal TERM && _m_process_signal CONT; fi
}

_m_runner_judge() {
	_m_process_await_term
	_m_clock_read
	set -- "$_m_unsure"
	_m_unsure=''
	if [ "$_m_runner_why" != exited ]; then
		return 0
	elif [ -n "$_m_term" ] || { [ -n "$1" ] && [ -n "$_m_runner_stopping" ]; }; then
		_m_runner_why=interrupted
	elif [ -n "$1" ]; then
		_m_runner_why=lost _m_code=-1 _m_runner_message=' it ended just as a signal came, and bash has lost its exit code'
	elif [ "$_m_code" != 0 ] && [ -e "$MUSTER_FAULT_FILE" ]; then
		_m_runner_why=not-started _m_code=-1
		while IFS= read -r _m_runner_line || [ -n "$_m_runner_line" ]; do
			_m_runner_message="$_m_runner_message $_m_runner_line"
		done <"$MUSTER_FAULT_FILE"
		rm -f "$MUSTER_FAULT_FILE"
	elif [ "$_m_kills" = "$_m_runner_kills" ]; then
		return 0
	elif _m_runner_was_killed; then
		_m_runner_why=out-of-memory _m_runner_message=' the kernel killed one of its processes for lack of memory'
	else
		_m_runner_message=' while it ran, the kernel killed a process of its allocation for lack of memory'
	fi
}

# The tasks of an allocation share one count of kills. So a kill is a task's own if the task ran alone, or if the task
# died of SIGKILL just as the count rose, and was the first to fail after that.
_m_runner_was_killed() {
	[ "$_m_slots" != 1 ] || return 0
	if [ "$_m_code" = 0 ] || [ "$((_m_runner_seen - _m_runner_killed_at))" -gt "$_m_runner_dying" ]; then return 1; fi
	while [ "$((_m_runner_kills += 1))" -le "$_m_kills" ]; do
		if (_m_run=$_m_runner_home && _m_record_take "claims/kill.$_m_runner_unit.$_m_runner_kills"); then
			[ "$_m_code" = 137 ]
			return
		fi
	done
	return 1
}

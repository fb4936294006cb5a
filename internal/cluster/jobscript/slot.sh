# shellcheck shell=sh disable=SC2034,SC2154
# One slot of an allocation: it runs tasks one after another, and alone writes its journal, which is descriptor 7.
#
# Reads: _m_run _m_unit _m_umask _m_slots _m_gpus _m_task_walltime _m_grace _m_path _m_task _m_now _m_result _m_out
#        _m_err _m_wrote _m_kills _m_kills_are_ours _m_job_control _m_newline _m_cannot_record _m_cpu _m_peak
#        _m_list _m_missing
# Sets:  _m_mine _m_number _m_next _m_end _m_deadline _m_child _m_code _m_term _m_cont _m_woken _m_wakes_for_any _m_unsure

# Its bell wakes a slot every second. A much longer silence was a suspension.
_m_slot_least_gap=5000
# A process that the kernel has killed for memory can take this long to go.
_m_slot_dying=3000

# _m_slot_main UNIT DEADLINE LATEST UMASK SLOT
_m_slot_main() {
	_m_command_take_context "$1" "$2" "$3" "$4"
	_m_term='' _m_cont='' _m_woken='' _m_slot_stopping='' _m_slot_bell='' _m_slot_rang=1 _m_slot_rang_at=0 _m_slot_begun=0
	trap '_m_term=1 _m_slot_stopping=1 _m_woken=1' TERM
	trap '_m_slot_stopping=1 _m_woken=1' USR2
	trap '_m_cont=1 _m_woken=1' CONT
	trap '_m_slot_rang=1 _m_woken=1' ALRM
	trap _m_woken=1 INT QUIT
	_m_mine=$_m_run/$1.$5 _m_slot_first=1 _m_slot_unsent=''
	MUSTER_FAULT_FILE=$_m_mine.fault
	_m_pack_borrow_path
	_m_clock_start
	_m_clock_persist _m_slot_open_journal || exit "$_m_cannot_record"
	_m_process_prepare
	case ${BASH_VERSION-} in '' | [1-3].* | 4.[0-2].*) ;; *) _m_wakes_for_any=1 ;; esac
	_m_memory_start
	_m_claims_start "$5"
	_m_output_start
	_m_slot_share_gpus "$5"
	_m_slot_count=0

	while _m_claims_find_work; do
		_m_memory_count
		while [ "$_m_next" -lt "$_m_end" ] && _m_slot_may_begin; do _m_slot_run_task; done
		_m_slot_note ''
		_m_claims_give_back
		if [ "$_m_slot_count" -gt 32 ]; then _m_slot_forget_children; fi
	done
	_m_slot_forget_children
	_m_output_finish
	_m_claims_finish
	exit "$_m_result"
}

# Until a shell has waited for all its children it remembers each, and every fork takes longer.
_m_slot_forget_children() {
	kill -KILL "$_m_slot_bell"
	wait
	_m_slot_rang=1 _m_slot_count=0
} 2>/dev/null

# _m_slot_wind_bell sees to it that a child will wake this shell: soon, if the task is young and may be gone in a second.
# A signal could make bash lose a task's exit code, so there the bell only ends.
_m_slot_wind_bell() {
	if [ -n "$_m_wakes_for_any" ]; then ! kill -0 "$_m_slot_bell" 2>/dev/null; else [ -n "$_m_slot_rang" ]; fi || return 0
	set -- 1
	if [ "$((_m_now - _m_slot_began))" -lt 2000 ] && [ "$((_m_slot_begun - _m_slot_rang_at))" -lt 8 ]; then set -- 0.2; fi
	_m_slot_rang='' _m_slot_rang_at=$_m_slot_begun
	if [ -n "$_m_wakes_for_any" ] && [ "$1" = 1 ]; then
		sleep 1 &
	else
		{ sleep "$1" || sleep 1; [ -n "$_m_wakes_for_any" ] || kill -ALRM "$$"; } &
	fi </dev/null >/dev/null 2>&1 5>&- 6>&- 7>&-
	_m_slot_bell=$!
}

_m_slot_open_journal() { command exec 7>>"$_m_mine.journal"; }

# _m_slot_note LINE writes a line, which may be empty, after the end of the last task if that is unsent. No task runs
# without its record. The redirection closes a copy of the descriptor, which sends the lines over a network file system.
# The processor time of the slot's children comes first, and a task's is the difference from its beginning to its end.
_m_slot_note() {
	set -- "$_m_slot_unsent${1:+$1$_m_newline}"
	# A write that failed may have left half a line, so the next one starts afresh.
	{ times && printf %s "$1"; } >&7 2>/dev/null || _m_clock_persist _m_slot_write "$_m_newline$1" || exit "$_m_cannot_record"
	_m_slot_unsent=''
}

_m_slot_write() { printf %s "$1" >&7 2>/dev/null; }

# _m_slot_share_gpus SLOT narrows each list of the allocation's devices to this slot's.
_m_slot_share_gpus() {
	[ "$_m_gpus" -gt 0 ] || return 0
	for _m_slot_name in CUDA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES GPU_DEVICE_ORDINAL ZE_AFFINITY_MASK; do
		_m_slot_listed=''
		eval "_m_slot_listed=\${$_m_slot_name-}"
		if [ -z "$_m_slot_listed" ] && [ "$_m_slot_name" != CUDA_VISIBLE_DEVICES ]; then continue; fi
		_m_slot_place=0 _m_slot_devices='' _m_slot_rest=$_m_slot_listed,
		while [ "$_m_slot_place" -lt "$((($1 + 1) * _m_gpus))" ]; do
			# A scheduler that lists no devices has given the first ones.
			_m_slot_device=$_m_slot_place
			if [ -n "$_m_slot_listed" ]; then _m_slot_device=${_m_slot_rest%%,*} _m_slot_rest=${_m_slot_rest#*,}; fi
			if [ "$_m_slot_place" -ge "$(($1 * _m_gpus))" ]; then _m_slot_devices=$_m_slot_devices,$_m_slot_device; fi
			_m_slot_place=$((_m_slot_place + 1))
		done
		export "$_m_slot_name=${_m_slot_devices#,}"
	done
}

# A slot begins no task that might not finish, but for its first: an allocation may be just one task long.
_m_slot_may_begin() {
	[ -z "$_m_slot_stopping" ] &&
		{ [ -n "$_m_slot_first" ] || [ "$_m_deadline" = 0 ] || [ "$((_m_now + _m_task_walltime))" -le "$_m_deadline" ]; }
}

_m_slot_run_task() {
	if [ "$_m_wrote" != 0 ] && ! _m_output_open; then
		_m_slot_note ''
		_m_clock_persist _m_output_open || { _m_claims_give_back; exit "$_m_cannot_record"; }
	fi
	_m_number=$_m_next _m_next=$((_m_next + 1)) _m_slot_first='' _m_slot_count=$((_m_slot_count + 1)) _m_slot_begun=$((_m_slot_begun + 1))
	_m_command_load_task
	# The journal comes before the look at the markers, and a client does the reverse, so one sees the other.
	_m_slot_note "B $_m_number $_m_now $_m_out $_m_err"
	[ "$_m_next" -lt "$_m_end" ] || _m_claims_drop_hold
	if [ -e "$_m_run/claims/fence.$_m_unit.$_m_number" ]; then
		# A client has given this allocation up for dead, and has given back its tasks.
		_m_slot_note "X $_m_number"
		_m_end=0 _m_slot_stopping=1
		return 0
	elif [ -e "$_m_run/mail/cancel.$_m_number" ]; then
		_m_slot_note "E $_m_number $_m_now -1 canceled 0"
		return 0
	fi

	_m_slot_deadline=$((_m_task_walltime > 0 ? _m_now + _m_task_walltime : _m_deadline)) _m_slot_seen=$_m_now _m_slot_began=$_m_now
	_m_slot_why=exited _m_slot_message='' _m_slot_paused='' _m_slot_kill_at=0 _m_slot_kills=$_m_kills _m_slot_killed_at=0 _m_slot_used=''
	[ -z "$_m_job_control" ] || set -m
	_m_slot_be_task </dev/null >&5 2>&6 5>&- 6>&- 7>&- &
	_m_child=$!
	[ -z "$_m_job_control" ] || set +m
	if [ -n "$_m_wakes_for_any" ]; then kill -0 "$_m_slot_bell" 2>/dev/null; else [ -z "$_m_slot_rang" ]; fi || _m_woken=1
	_m_process_reap _m_slot_attend
	_m_slot_keep_time
	# Calls are dear in bash, and a plain success needs none.
	[ "$_m_code$_m_cont$_m_term.$_m_kills" = "0.$_m_slot_kills" ] || _m_slot_judge
	[ -z "$_m_list" ] || _m_slot_keep_outputs

	_m_slot_full=''
	_m_output_keep || _m_slot_full=1
	# This line goes out with the next one, which saves a network file system a write.
	_m_slot_unsent="$_m_slot_unsent${_m_slot_used}E $_m_number $_m_now $_m_code $_m_slot_why $_m_wrote$_m_slot_message$_m_newline"
	if [ -n "$_m_slot_full" ] && [ -z "$_m_slot_stopping" ]; then
		_m_slot_note ''
		_m_output_archive
		_m_clock_read
	fi
}

_m_slot_keep_outputs() {
	_m_files_keep "$_m_list"
	if [ "$_m_code$_m_slot_why" != 0exited ] || [ -z "$_m_missing" ]; then
		return 0
	elif [ -n "$_m_term" ]; then
		_m_slot_why=interrupted
	else
		_m_slot_why=missing-output _m_slot_message=" $_m_missing"
	fi
}

_m_slot_be_task() {
	PATH=$_m_path
	umask "$_m_umask"
	[ "$_m_slot_deadline" = 0 ] || export MUSTER_DEADLINE="$((_m_slot_deadline / 1000))"
	"$_m_task"
}

# _m_slot_keep_time moves the deadlines by the time for which the task could not run, and notes new kills for memory.
_m_slot_keep_time() {
	_m_clock_read
	_m_slot_gap=$((_m_now - _m_slot_seen)) _m_slot_seen=$_m_now
	if [ "$_m_slot_gap" -gt "$_m_slot_least_gap" ]; then
		_m_slot_deadline=$((_m_slot_deadline + _m_slot_gap)) _m_deadline=$((_m_deadline > 0 ? _m_deadline + _m_slot_gap - 1000 : 0))
	elif [ -n "$_m_slot_paused" ]; then
		_m_slot_deadline=$((_m_slot_deadline + _m_slot_gap))
	fi
	if [ -n "$_m_kills_are_ours" ]; then
		set -- "$_m_kills"
		_m_memory_count
		[ "$_m_kills" = "$1" ] || _m_slot_killed_at=$_m_now
	fi
}

_m_slot_deliver() {
	case $1 in
	STOP) _m_slot_paused=1 ;;
	CONT) _m_slot_paused='' ;;
	esac
	_m_process_signal "$1"
}

_m_slot_measure() {
	[ -n "$_m_slot_used" ] || _m_usage_reset
	_m_usage_sample || return 0
	_m_slot_used="U $_m_number $_m_cpu $_m_peak$_m_newline"
	if _m_usage_is_news; then _m_slot_write "$_m_newline$_m_slot_used" || _m_slot_unsent=$_m_newline; fi
}

_m_slot_attend() {
	_m_slot_keep_time
	_m_slot_wind_bell
	[ -n "$_m_slot_stopping" ] || [ "$((_m_now - _m_slot_began))" -ge 100 ] || return 0
	_m_slot_measure
	_m_record_send_output "$_m_number" "$_m_mine.$_m_out.out" "$_m_mine.$_m_err.err"
	_m_slot_canceled=''
	# The ticker has made NFS look again, so these cost the file server nothing.
	if [ -n "$_m_slot_stopping" ] || { [ "$_m_next" -lt "$_m_end" ] && [ -e "$_m_run/claims/idle" ]; }; then _m_claims_give_back; fi
	if [ -e "$_m_run/$_m_unit.signaled" ]; then _m_process_read_mail "$_m_number" _m_slot_deliver; fi
	if [ -e "$_m_run/mail/cancel.$_m_number" ]; then _m_slot_canceled=1; fi
	if [ "$_m_slot_kill_at" -gt 0 ]; then
		if [ "$_m_now" -ge "$_m_slot_kill_at" ]; then _m_process_signal KILL; fi
		return 0
	elif [ -n "$_m_slot_stopping" ]; then
		_m_slot_why=interrupted
	elif [ -n "$_m_slot_canceled" ]; then
		_m_slot_why=canceled
	elif [ "$_m_task_walltime" -gt 0 ] && [ "$_m_now" -ge "$_m_slot_deadline" ]; then
		_m_slot_why=timed-out
	else
		return 0
	fi
	_m_slot_kill_at=$((_m_now + _m_grace))
	if [ -z "$_m_term" ] || [ -z "$_m_job_control" ]; then _m_process_signal TERM && _m_process_signal CONT; fi
}

_m_slot_judge() {
	_m_process_await_term
	_m_clock_read
	set -- "$_m_unsure"
	_m_unsure=''
	if [ "$_m_slot_why" != exited ]; then
		return 0
	elif [ -n "$_m_term" ] || { [ -n "$1" ] && [ -n "$_m_slot_stopping" ]; }; then
		_m_slot_why=interrupted
	elif [ -n "$1" ]; then
		_m_slot_why=lost _m_code=-1 _m_slot_message=' it ended just as a signal came, and bash has lost its exit code'
	elif [ "$_m_code" != 0 ] && [ -e "$MUSTER_FAULT_FILE" ]; then
		_m_slot_why=not-started _m_code=-1
		while IFS= read -r _m_slot_line || [ -n "$_m_slot_line" ]; do
			_m_slot_message="$_m_slot_message $_m_slot_line"
		done <"$MUSTER_FAULT_FILE"
		rm -f "$MUSTER_FAULT_FILE"
	elif [ "$_m_kills" = "$_m_slot_kills" ]; then
		return 0
	elif _m_slot_was_killed; then
		_m_slot_why=out-of-memory _m_slot_message=' the kernel killed one of its processes for lack of memory'
	else
		_m_slot_message=' while it ran, the kernel killed a process of its allocation for lack of memory'
	fi
}

# The slots of an allocation share one count of kills. So a kill is a task's own if the task ran alone, or if the task
# died of SIGKILL just as the count rose, and was the first to fail after that.
_m_slot_was_killed() {
	[ "$_m_slots" -gt 1 ] || return 0
	if [ "$_m_code" = 0 ] || [ "$((_m_slot_seen - _m_slot_killed_at))" -gt "$_m_slot_dying" ]; then return 1; fi
	while [ "$((_m_slot_kills += 1))" -le "$_m_kills" ]; do
		if _m_record_take "claims/kill.$_m_unit.$_m_slot_kills"; then
			[ "$_m_code" = 137 ]
			return
		fi
	done
	return 1
}

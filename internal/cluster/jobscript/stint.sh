# shellcheck shell=sh disable=SC2034,SC2154
# A stint of a pool: units of any jobs, one after another on one share of the allocation. Each leaves the records that
# it would as a job of the scheduler's. A unit that is passed over stays unclaimed, and is handed out again.
#
# Reads: _m_cannot_record _m_cpu _m_granted _m_id _m_jobs _m_kills_are_ours _m_kind _m_list _m_megabytes _m_newline
#        _m_nonce _m_now _m_path _m_peak _m_redirects _m_runner_count _m_runner_stopping _m_setup _m_usable
#        _m_usage_time _m_work_left _m_child
# Sets:  _m_cause _m_code _m_command_loaded _m_deadline _m_delivered _m_files_kept _m_latest _m_lines _m_missing
#        _m_nodes _m_number _m_pool_journal _m_record_named _m_record_seen _m_record_stderr _m_record_stdout _m_run
#        _m_runner_deadline _m_runner_kill_at _m_runner_message _m_runner_why _m_runner_wish _m_state _m_task
#        _m_task_walltime _m_unit _m_usage_file

# A stint begins no unit after this long, so none waits behind one that proves slow.
_m_stint_patience=2000

# _m_stint_main UNIT DEADLINE LATEST UMASK NUMBER CORES GPUS MEMORY DISK PLACES ID/NONCE/UNIT...
_m_stint_main() {
	_m_command_take_context "$1" "$2" "$3" "$4"
	_m_runner_start _m_stint_tend
	_m_stint_number=$5 _m_stint_memory=$8 _m_stint_until=$((_m_now + _m_stint_patience)) _m_stint_litter='' _m_stint_result=0
	_m_pool_journal=$_m_run/stints _m_stint_adjustment='' _m_stint_child=$_m_id/$_m_nonce/claims/child.$5
	export MUSTER_HOSTFILE="$_m_run/$_m_unit.hosts"
	_m_stint_describe_holder
	_m_stint_narrow "$6" "${10}"
	_m_usage_reset
	_m_usage_count_ended
	shift 10
	_m_stint_more=$#
	for _m_stint_name; do
		_m_stint_more=$((_m_stint_more - 1))
		_m_stint_run_unit
		if [ -n "$_m_runner_stopping" ] || [ "$_m_stint_result" != 0 ] || [ "$_m_now" -ge "$_m_stint_until" ]; then break; fi
	done
	if [ -n "$_m_runner_stopping" ]; then _m_stint_result=$_m_work_left; fi
	if [ "$_m_stint_result" = 0 ]; then _m_pool_note E "$_m_stint_number" || _m_stint_result=$_m_work_left; fi
	_m_runner_forget_children
	# shellcheck disable=SC2086 # IDs and plain names
	if [ -n "$_m_stint_litter" ] && cd "$_m_jobs"; then rm -f $_m_stint_litter; fi
	exit "$_m_stint_result"
}

# _m_stint_describe_holder takes what each claim says of the place from the allocation's own.
_m_stint_describe_holder() {
	_m_stint_holder="holder $_m_id $_m_nonce $_m_stint_number" _m_nodes=''
	while IFS= read -r _m_stint_line; do
		case $_m_stint_line in 'time '* | end) ;; *) _m_stint_holder=$_m_stint_holder$_m_newline$_m_stint_line ;; esac
	done <"$_m_run/$_m_unit.claim"
}

# _m_stint_narrow CORES PLACES makes what a job can see of the allocation describe its share.
_m_stint_narrow() {
	_m_runner_share_gpus "$2"
	for _m_stint_line in SLURM_CPUS_PER_TASK SLURM_CPUS_ON_NODE NCPUS OMP_NUM_THREADS PBS_NUM_PPN; do
		if eval "[ -n \"\${$_m_stint_line-}\" ]"; then export "$_m_stint_line=$1"; fi
	done
	# With this, the kernel's choice of a process to kill for memory falls on the one that most exceeds its share.
	if [ "$_m_megabytes" -gt 0 ] && [ -n "$_m_kills_are_ours" ]; then
		_m_stint_adjustment=$((1000 - _m_stint_memory * 1000 / (_m_megabytes * 1048576)))
	fi
}

# _m_stint_load fails if the job has been forgotten, or has ended and been tidied.
_m_stint_load() {
	_m_unit=${_m_stint_name##*/} _m_stint_job=${_m_stint_name%/*}
	_m_run=$_m_jobs/$_m_stint_job
	[ "$_m_stint_job" != "${_m_stint_loaded-}" ] || return 0
	_m_stint_loaded='' _m_command_loaded='' _m_record_named='' _m_record_seen='' _m_record_stdout='' _m_record_stderr=''
	[ -r "$_m_run/launch.sh" ] || _m_files_exists "$_m_run/launch.sh" || return 1
	_m_job_reset
	# A file that is cut short must not leave the last job's command in place.
	# shellcheck disable=SC2317
	_m_job_start() { _m_fault 'its records in StateDir are damaged'; }
	# shellcheck disable=SC1091
	command . "$_m_run/launch.sh" 2>/dev/null && _m_stint_loaded=$_m_stint_job
}

_m_stint_run_unit() {
	_m_stint_load || return 0
	[ "$((_m_now + _m_granted))" -le "$_m_deadline" ] || return 0
	if ! _m_record_put "$_m_unit.claim" "time $_m_now$_m_newline$_m_stint_holder"; then
		_m_files_exists "$_m_run/$_m_unit.claim" || ! _m_files_exists "$_m_run/launch.sh" || _m_stint_result=$_m_cannot_record
		return 0
	fi
	_m_number=$_m_unit _m_task=_m_job_start _m_stint_tended='' _m_stint_in_setup=$_m_setup _m_delivered='' _m_missing='' _m_files_kept=''
	_m_task_walltime=$_m_usable _m_stint_out=$_m_run/$_m_unit.out _m_stint_err=$_m_run/$_m_unit.err
	MUSTER_FAULT_FILE=$_m_run/$_m_unit.fault _m_usage_file=$_m_run/$_m_unit.usage _m_stint_spent=$_m_usage_time
	[ "$_m_kind" != array ] || _m_command_load_task
	_m_usage_reset
	if { command exec 5>>"$_m_stint_out" 6>>"$_m_stint_err"; } 2>/dev/null; then
		_m_runner_run _m_stint_be_unit
		exec 5>&- 6>&-
	else
		_m_runner_why=not-started _m_code=-1 _m_runner_message=' cannot write the output in StateDir'
	fi
	_m_usage_count_ended
	_m_usage_raise "$((_m_usage_time - _m_stint_spent))" 0
	[ -z "$_m_list" ] || { _m_files_keep "$_m_list" && _m_clock_read; _m_usage_count_ended; }
	_m_stint_conclude
	if [ "$_m_runner_count" -gt 32 ]; then _m_runner_forget_children; fi
}

_m_stint_be_unit() {
	PATH=$_m_path _m_deadline=$_m_runner_deadline _m_latest=$_m_runner_deadline
	export MUSTER_FAULT_FILE MUSTER_DEADLINE="$((_m_deadline / 1000))"
	[ -z "$_m_stint_adjustment" ] || { echo "$_m_stint_adjustment" >/proc/self/oom_score_adj; } 2>/dev/null
	_m_command_enter
	"$_m_task"
}

_m_stint_tend() {
	if [ -z "$_m_stint_tended" ]; then
		_m_record_announce begun
		# If this shell is killed, the allocation must end the command before its share goes to another.
		{ echo "$_m_child" >"$_m_jobs/$_m_stint_child"; } 2>/dev/null
		_m_stint_litter="$_m_stint_litter $_m_stint_child"
	fi
	_m_stint_tended=1
	if [ "$_m_stint_more" -gt 0 ] && [ "$_m_now" -ge "$_m_stint_until" ]; then _m_pool_note D "$_m_stint_number" && _m_stint_more=0; fi
	if [ -n "$_m_stint_in_setup" ] && [ -s "$_m_run/$_m_unit.deadline" ] && read -r _m_stint_line <"$_m_run/$_m_unit.deadline"; then
		_m_stint_in_setup='' _m_runner_deadline=$_m_stint_line
	fi
	_m_record_send_output "$_m_number" "$_m_stint_out" "$_m_stint_err"
	_m_process_read_mail "$_m_unit" _m_runner_deliver
	if _m_supervise_is_canceled; then _m_runner_wish=canceled; fi
	_m_usage_sample || return 0
	if _m_usage_is_news; then _m_usage_save; fi
	if [ "$_m_stint_memory" -gt 0 ] && [ "$_m_runner_why" = exited ] && _m_usage_exceeds "$_m_stint_memory"; then
		_m_runner_why=out-of-memory _m_runner_message=' it outgrew its share of the memory of its allocation' _m_runner_kill_at=$_m_now
	fi
}

# _m_stint_conclude records the verdict or, where only the allocation's end can tell the cause, just the exit code.
_m_stint_conclude() {
	_m_stint_record=verdict _m_state=failed _m_cause=$_m_runner_why
	case $_m_runner_why.$_m_code in
	interrupted.*) _m_stint_record='exit' _m_state='' _m_cause='' ;;
	canceled.*) _m_state=canceled _m_cause='' ;;
	timed-out.*) _m_runner_message=' it reached its walltime' ;;
	esac
	case $_m_cause.${_m_setup:+setup} in
	exited.setup | timed-out.setup)
		if [ -s "$MUSTER_FAULT_FILE" ]; then _m_cause=not-started _m_code=-1 _m_runner_message=" $(tail -c 2000 "$MUSTER_FAULT_FILE" | tr '\n' ' ')"; fi
		;;
	esac
	case $_m_cause.$_m_code.$_m_missing in
	exited.0.) _m_state=succeeded _m_cause='' ;;
	exited.0.*) _m_cause=missing-output _m_runner_message=" $_m_missing" ;;
	esac
	_m_lines="time $_m_now${_m_newline}exit $_m_code${_m_state:+${_m_newline}state $_m_state}${_m_cause:+${_m_newline}cause $_m_cause}"
	_m_lines=$_m_lines${_m_runner_message:+${_m_newline}message$_m_runner_message}
	[ "$_m_peak" -lt 0 ] || _m_lines="$_m_lines${_m_newline}cpu $_m_cpu${_m_newline}peak $_m_peak"
	_m_stint_sort_output out "$_m_stint_out"
	_m_stint_sort_output err "$_m_stint_err"
	if ! _m_record_put "$_m_unit.$_m_stint_record" "$_m_lines"; then
		_m_clock_persist _m_stint_try_again || _m_stint_result=$_m_cannot_record
	fi
	[ -z "$_m_stint_tended" ] || _m_record_announce ended
	[ -z "$_m_stint_tended$_m_setup" ] || _m_stint_litter="$_m_stint_litter $_m_stint_name.usage $_m_stint_name.deadline"
	if [ "$_m_kind.$_m_stint_record.$_m_stint_result" = plain.verdict.0 ]; then
		_m_stint_litter="$_m_stint_litter $_m_stint_job/launch.sh $_m_stint_job/script"
	fi
}

_m_stint_try_again() {
	! _m_files_exists "$_m_run/launch.sh" || [ -e "$_m_run/$_m_unit.$_m_stint_record" ] || _m_record_put "$_m_unit.$_m_stint_record" "$_m_lines"
}

# _m_stint_sort_output STREAM PATH
_m_stint_sort_output() {
	if [ -s "$2" ] || { [ -n "$_m_redirects" ] && [ -e "$_m_run/$_m_unit.std$1" ]; }; then _m_lines="$_m_lines${_m_newline}output $1"; fi
	[ -s "$2" ] || _m_stint_litter="$_m_stint_litter $_m_stint_name.$1"
}

# shellcheck shell=sh disable=SC2034,SC2154
# One slot of an allocation: it runs tasks one after another, and alone writes its journal and its output.
#
# A task writes to files of its own, so that one which truncates /dev/stdout harms no other. These form a small ring
# that is used again and again, and are moved to the slot's archive whenever the ring is full.

_m_ring_size=8

# The journal is opened for each line, which is what sends the line over NFS. No task runs without its record.
_m_note() { printf '%s\n' "$1" >>"$_m_mine.journal" || exit "$_m_cannot_record"; }

# _m_slot_main UNIT DEADLINE UMASK SLOT
_m_slot_main() {
	_m_take_context "$1" "$2" "$3" ''
	_m_term='' _m_cont='' _m_woken='' _m_stopping=''
	trap '_m_term=1 _m_stopping=1 _m_woken=1' TERM
	trap '_m_stopping=1 _m_woken=1' USR2
	trap '_m_cont=1 _m_woken=1' CONT
	trap _m_woken=1 ALRM
	_m_slot=$4 _m_mine=$_m_run/$1.$4 _m_hold=$_m_run/claims/hold.$1.$4
	_m_next=0 _m_limit=0 _m_chunk_at=0 _m_spent='' _m_ring=0 _m_kept='' _m_first=1 _m_delivered=''
	MUSTER_FAULT_FILE=$_m_mine.fault
	# shellcheck disable=SC1091
	. "$_m_run/launch.sh"
	_m_borrow_path
	_m_start_clock
	_m_choose_grouping
	_m_via=$_m_setsid
	_m_count_ooms
	_m_share_gpus

	while _m_find_work; do
		while [ "$_m_next" -lt "$_m_limit" ] && _m_may_begin; do _m_run_task; done
		_m_give_back
		wait # until then bash remembers every task, and each fork takes longer
	done
	_m_archive
	rm -f "$_m_mine".*.out "$_m_mine".*.err "$_m_hold"
	exit "$_m_result"
}

# _m_share_gpus narrows each list of the allocation's devices to this slot's.
_m_share_gpus() {
	[ "$_m_gpus" -gt 0 ] || return 0
	for _m_name in CUDA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES GPU_DEVICE_ORDINAL ZE_AFFINITY_MASK; do
		eval "_m_rest=\${$_m_name-}"
		[ -n "$_m_rest" ] || [ "$_m_name" = CUDA_VISIBLE_DEVICES ] || continue
		_m_count=0 _m_devices='' _m_listed=$_m_rest
		_m_rest=$_m_rest,
		while [ "$_m_count" -lt "$(((_m_slot + 1) * _m_gpus))" ]; do
			# A scheduler that lists no devices has given the first ones.
			_m_device=$_m_count
			[ -z "$_m_listed" ] || _m_device=${_m_rest%%,*} _m_rest=${_m_rest#*,}
			[ "$_m_count" -lt "$((_m_slot * _m_gpus))" ] || _m_devices=$_m_devices,$_m_device
			_m_count=$((_m_count + 1))
		done
		export "$_m_name=${_m_devices#,}"
	done
}

# A slot begins no task that might not finish, but for its first: an allocation may be just one task long.
_m_may_begin() {
	[ -z "$_m_stopping" ] && { [ -n "$_m_first" ] || [ "$_m_deadline" = 0 ] || [ "$((_m_now + _m_task_walltime))" -le "$_m_deadline" ]; }
}

_m_run_task() {
	_m_number=$_m_next _m_next=$((_m_next + 1)) _m_first='' _m_why=exited _m_message=''
	_m_load_task
	# The journal comes before the look at the markers, and a client does the reverse, so one sees the other.
	_m_note "B $_m_number $_m_now $_m_ring"
	[ "$_m_next" -lt "$_m_limit" ] || _m_drop_hold
	if [ -e "$_m_run/claims/fence.$_m_unit.$_m_number" ]; then
		# A client has given this allocation up for dead, and has given back its tasks.
		_m_note "X $_m_number"
		_m_limit=0 _m_stopping=1
		return 0
	elif [ -e "$_m_run/mail/cancel.$_m_number" ]; then
		_m_note "E $_m_number $_m_now -1 canceled 0"
		return 0
	fi

	_m_task_deadline=$((_m_task_walltime > 0 ? _m_now + _m_task_walltime : _m_deadline)) _m_kill_at=0
	[ -z "$_m_job_control" ] || set -m
	_m_be_task </dev/null >"$_m_mine.$_m_ring.out" 2>"$_m_mine.$_m_ring.err" &
	_m_child=$!
	[ -z "$_m_job_control" ] || set +m
	_m_reap _m_attend_task
	# Calls are dear in bash, and a plain success needs none.
	[ "$_m_code$_m_cont$_m_term" = 0 ] || _m_judge_task
	_m_clock

	_m_output=0
	if [ -s "$_m_mine.$_m_ring.out" ] || [ -s "$_m_mine.$_m_ring.err" ]; then
		_m_output=1 _m_kept="$_m_kept $_m_unit.$_m_slot.$_m_ring.out $_m_unit.$_m_slot.$_m_ring.err" _m_ring=$((_m_ring + 1))
	fi
	_m_note "E $_m_number $_m_now $_m_code $_m_why $_m_output$_m_message"
	[ "$_m_ring" -lt "$_m_ring_size" ] || [ -n "$_m_stopping" ] || _m_archive
}

_m_be_task() {
	PATH=$_m_path
	umask "$_m_umask"
	[ "$_m_task_deadline" = 0 ] || export MUSTER_DEADLINE="$((_m_task_deadline / 1000))"
	"$_m_task"
}

_m_attend_task() {
	_m_clock
	if [ -n "$_m_stopping" ] || [ -e "$_m_run/claims/idle" ]; then _m_give_back; fi
	_m_read_mail "$_m_number" _m_signal
	if [ "$_m_kill_at" -gt 0 ]; then
		[ "$_m_now" -lt "$_m_kill_at" ] || _m_signal KILL
		return 0
	elif [ -n "$_m_stopping" ]; then
		_m_why=interrupted
	elif [ -e "$_m_run/mail/cancel.$_m_number" ]; then
		_m_why=canceled
	elif [ "$_m_task_walltime" -gt 0 ] && [ "$_m_now" -ge "$_m_task_deadline" ]; then
		_m_why=timed-out
	else
		return 0
	fi
	_m_kill_at=$((_m_now + _m_grace))
	if [ -z "$_m_term" ] || [ -z "$_m_job_control" ]; then _m_signal TERM && _m_signal CONT; fi
}

_m_judge_task() {
	_m_await_term
	if [ "$_m_why" = exited ] && [ -n "$_m_term" ]; then
		_m_why=interrupted
	elif [ "$_m_code" != 0 ] && [ -s "$MUSTER_FAULT_FILE" ]; then
		_m_why=not-started _m_code=-1
		while IFS= read -r _m_line || [ -n "$_m_line" ]; do _m_message="$_m_message $_m_line"; done <"$MUSTER_FAULT_FILE"
		true >"$MUSTER_FAULT_FILE"
	elif [ "$_m_why" = exited ] && [ "$_m_code" = 137 ]; then
		_m_ooms_before=$_m_ooms
		_m_count_ooms
		[ "$_m_ooms" = "$_m_ooms_before" ] || _m_why=out-of-memory
	fi
}

# _m_archive appends the ring to the archive. The sizes that wc adds to the journal say where each output now lies.
# If that fails, the ring is left as it is, and can still be read.
_m_archive() {
	[ -n "$_m_kept" ] || return 0
	# shellcheck disable=SC2086 # the names are numbers and dots
	if ! (cd "$_m_run" && cat $_m_kept >>"$_m_mine.archive" && exec wc -c $_m_kept >>"$_m_mine.journal"); then
		_m_give_back
		exit "$_m_cannot_record"
	fi
	_m_kept='' _m_ring=0
	_m_clock
}

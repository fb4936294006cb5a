# shellcheck shell=sh disable=SC2034,SC2154
# One slot of an allocation: it runs tasks one after another, and alone writes its journal, which is descriptor 7.
#
# Reads: _m_run _m_unit _m_umask _m_gpus _m_task_walltime _m_path _m_task _m_now _m_result _m_out _m_err _m_wrote
#        _m_newline _m_cannot_record _m_cpu _m_peak _m_list _m_missing _m_code _m_deadline _m_runner_count
#        _m_runner_began _m_runner_deadline _m_term
# Sets:  _m_mine _m_number _m_next _m_end _m_runner_message _m_runner_stopping _m_runner_why _m_runner_wish

# _m_slot_main UNIT DEADLINE LATEST UMASK SLOT
_m_slot_main() {
	_m_command_take_context "$1" "$2" "$3" "$4"
	_m_runner_start _m_slot_tend
	_m_mine=$_m_run/$1.$5 _m_slot_first=1 _m_slot_unsent=''
	MUSTER_FAULT_FILE=$_m_mine.fault
	_m_clock_persist _m_slot_open_journal || exit "$_m_cannot_record"
	_m_claims_start "$5"
	_m_output_start
	_m_slot_place=$(($5 * _m_gpus)) _m_slot_places=''
	while [ "$_m_slot_place" -lt "$((($5 + 1) * _m_gpus))" ]; do
		_m_slot_places=$_m_slot_places$_m_slot_place, _m_slot_place=$((_m_slot_place + 1))
	done
	[ "$_m_gpus" = 0 ] || _m_runner_share_gpus "$_m_slot_places"

	while _m_claims_find_work; do
		_m_memory_count
		[ -z "$_m_list" ] || _m_slot_make_directories
		while [ "$_m_next" -lt "$_m_end" ] && _m_slot_may_begin; do _m_slot_run_task; done
		_m_slot_note ''
		[ "$_m_next" -ge "$_m_end" ] || _m_claims_give_back
		if [ "$_m_runner_count" -gt 32 ]; then _m_runner_forget_children; fi
	done
	_m_claims_finish
	_m_runner_forget_children
	_m_output_finish
	exit "$_m_result"
}

_m_slot_make_directories() {
	_m_number=$_m_next
	while [ "$_m_number" -lt "$_m_end" ]; do
		_m_command_load_task
		_m_files_reserve "$_m_list"
		_m_number=$((_m_number + 1))
	done
	_m_files_make_reserved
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

# A slot begins no task that might not finish, but for its first: an allocation may be just one task long.
_m_slot_may_begin() {
	[ -z "$_m_runner_stopping" ] &&
		{ [ -n "$_m_slot_first" ] || [ "$_m_deadline" = 0 ] || [ "$((_m_now + _m_task_walltime))" -le "$_m_deadline" ]; }
}

_m_slot_run_task() {
	if [ "$_m_wrote" != 0 ] && ! _m_output_open; then
		_m_slot_note ''
		_m_clock_persist _m_output_open || { _m_claims_give_back; exit "$_m_cannot_record"; }
	fi
	_m_number=$_m_next _m_next=$((_m_next + 1)) _m_slot_first=''
	_m_command_load_task
	# The journal comes before the look at the mail, and a client does the reverse, so one sees the other.
	_m_slot_note "B $_m_number $_m_now $_m_out $_m_err"
	if [ -e "$_m_run/mail/alert.$_m_number" ] && _m_slot_pass_over; then return 0; fi

	_m_slot_used=''
	_m_runner_run _m_slot_be_task
	[ -z "$_m_list" ] || _m_slot_keep_outputs

	_m_slot_full=''
	_m_output_keep || _m_slot_full=1
	# This line goes out with the next one, which saves a network file system a write.
	_m_slot_unsent="$_m_slot_unsent${_m_slot_used}E $_m_number $_m_now $_m_code $_m_runner_why $_m_wrote$_m_runner_message$_m_newline"
	if [ -n "$_m_slot_full" ] && [ -z "$_m_runner_stopping" ]; then
		_m_slot_note ''
		_m_output_archive
		_m_clock_read
	fi
}

# _m_slot_pass_over fails if the task is to run after all. A client leaves an alert before either of these files, so that
# a task with neither costs the file server one question.
_m_slot_pass_over() {
	if [ -e "$_m_run/claims/fence.$_m_unit.$_m_number" ]; then
		# A client has given this allocation up for dead, and has given back its tasks.
		_m_slot_note "X $_m_number"
		_m_end=0 _m_runner_stopping=1
	else
		[ -e "$_m_run/mail/cancel.$_m_number" ] && _m_slot_note "E $_m_number $_m_now -1 canceled 0"
	fi
}

_m_slot_keep_outputs() {
	_m_files_keep "$_m_list"
	if [ "$_m_code$_m_runner_why" != 0exited ] || [ -z "$_m_missing" ]; then
		return 0
	elif [ -n "$_m_term" ]; then
		_m_runner_why=interrupted
	else
		_m_runner_why=missing-output _m_runner_message=" $_m_missing"
	fi
}

_m_slot_be_task() {
	PATH=$_m_path
	umask "$_m_umask"
	[ "$_m_runner_deadline" = 0 ] || export MUSTER_DEADLINE="$((_m_runner_deadline / 1000))"
	"$_m_task"
}

_m_slot_measure() {
	[ -n "$_m_slot_used" ] || _m_usage_reset
	_m_usage_sample || return 0
	_m_slot_used="U $_m_number $_m_cpu $_m_peak$_m_newline"
	if _m_usage_is_news; then _m_slot_write "$_m_newline$_m_slot_used" || _m_slot_unsent=$_m_newline; fi
}

_m_slot_tend() {
	_m_slot_measure
	_m_record_send_output "$_m_number" "$_m_mine/$_m_out.out" "$_m_mine/$_m_err.err"
	# A hold is kept from one chunk to the next, unless the last task is slow.
	[ "$_m_next" -lt "$_m_end" ] || [ "$((_m_now - _m_runner_began))" -lt 1000 ] || _m_claims_drop_hold
	# The watcher has made NFS look again, so these cost the file server nothing.
	if [ -n "$_m_runner_stopping" ] || [ -e "$_m_run/mail/idle" ]; then _m_claims_give_back; fi
	if [ -e "$_m_run/$_m_unit.signaled" ]; then _m_process_read_mail "$_m_number" _m_runner_deliver; fi
	if [ -e "$_m_run/mail/alert.$_m_number" ] && [ -e "$_m_run/mail/cancel.$_m_number" ]; then _m_runner_wish=canceled; fi
}

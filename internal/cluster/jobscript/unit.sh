# shellcheck shell=sh disable=SC2034,SC2154
# One unit of a job, as the scheduler starts it: a plain job, an array element, a turn, or an allocation.
# The unit exits with 0 only if its command succeeded, so that the scheduler's word can stand in for a lost verdict.
#
# Reads: _m_run _m_nonce _m_kind _m_units _m_ranks _m_each_rank _m_walltime _m_usable _m_keep_spares _m_own_files _m_now
#        _m_ended _m_state _m_cause _m_parent _m_sched_id _m_sched_queue _m_sched_element _m_newline _m_nothing_to_do
#        _m_cannot_record _m_asks_for_gpu _m_list _m_shared
# Sets:  _m_unit _m_rank _m_umask _m_began _m_deadline _m_latest _m_log _m_writer _m_leads _m_direct _m_term _m_code
#        _m_lines _m_nodes _m_number

# _m_unit_main FIRST ARRAY LOG
_m_unit_main() {
	_m_umask=$(umask)
	umask 077
	_m_clock_start
	_m_sched_identify
	_m_began=$_m_now _m_unit=$1 _m_log=$3 _m_writer=$_m_sched_id.$$ _m_rank='' _m_leads=1 _m_direct=1 _m_term=''
	if [ -n "$2" ]; then _m_log=$3.$_m_sched_element && _m_job_find_unit; fi
	if [ -n "$_m_shared" ] || [ "$_m_each_rank" -gt 0 ]; then _m_direct=''; fi

	_m_turn_is_further || _m_unit_leave_if_claimed
	if [ "$_m_kind" = resume ] && [ "$_m_unit" -gt 0 ]; then
		_m_outcome_await_turn || exit "$_m_nothing_to_do"
	elif ! _m_job_await_parents; then
		_m_unit_decline "$_m_nothing_to_do" 'state failed' 'cause upstream' "message job $_m_parent did not succeed"
	fi
	_m_record_look_again "$_m_run/mail"
	if _m_supervise_is_canceled; then _m_unit_decline "$_m_nothing_to_do" 'state canceled'; fi

	_m_supervise_set_traps
	if _m_turn_is_further; then _m_turn_begin; else _m_unit_claim; fi
	_m_unit_set_deadline
	_m_unit_output=$_m_unit
	if [ "$_m_kind" = resume ]; then _m_unit_output=0; fi
	if [ -n "$_m_own_files" ]; then
		_m_unit_point_to_files
		_m_supervise_run '' ''
	else
		_m_supervise_run "$_m_unit_output.out" "$_m_unit_output.err"
	fi
	_m_turn_is_last || exit "$_m_nothing_to_do"
	[ -z "$_m_list" ] || _m_unit_keep_outputs
	_m_unit_conclude
	exit "$_m_code"
}

# _m_unit_is_among FIRST LAST STEP counts the indices up to this element's into _m_unit, and succeeds if it is one.
_m_unit_is_among() {
	if [ "$_m_sched_element" -gt "$2" ]; then
		_m_unit=$((_m_unit + ($2 - $1) / $3 + 1))
		return 1
	fi
	_m_unit=$((_m_unit + (_m_sched_element - $1) / $3))
}

# _m_unit_point_to_files leaves the paths of the files that the scheduler has opened, and reads its words there.
_m_unit_point_to_files() {
	for _m_unit_stream in 1.stdout 2.stderr; do
		_m_log=$(readlink "/proc/$$/fd/${_m_unit_stream%.*}")
		if [ -f "$_m_log" ]; then printf '%s\n' "$_m_log" | cat >"$_m_run/$_m_unit.${_m_unit_stream#*.}"; fi
	done
}

_m_unit_leave_if_claimed() {
	if [ -e "$_m_run/$_m_unit.claim" ]; then exit "$_m_nothing_to_do"; fi
}

# _m_unit_decline EXIT LINE... ends a unit that must not run, with a claim that is its verdict too.
_m_unit_decline() {
	_m_code=$1
	shift
	_m_clock_read
	_m_record_ensure "$_m_unit.claim" "time $_m_now" "$@" && _m_record_announce ended
	exit "$_m_code"
}

_m_unit_claim() {
	_m_nodes=$(_m_sched_hosts) _m_unit_deaf='' _m_unit_gpu=''
	if [ -n "$_m_asks_for_gpu" ]; then _m_unit_gpu="gpu $(_m_sched_name_gpus 2>/dev/null)"; fi
	if [ -n "$_m_shared" ] || [ -z "${BASH_VERSION-}" ]; then _m_process_hears || _m_unit_deaf=deaf; fi
	if ! _m_clock_persist _m_unit_try_claim; then
		echo "muster: cannot write in $_m_run" >&2
		_m_unit_decline "$_m_cannot_record" 'state failed' 'cause not-started' 'unwritable'
	fi
	_m_record_announce begun
	_m_clock_persist _m_unit_write_hosts
}

_m_unit_try_claim() {
	_m_clock_read
	# shellcheck disable=SC2086,SC2116 # this puts the names on one line
	_m_record_publish "$_m_unit.claim" "time $_m_now" "native $_m_sched_id" "queue $_m_sched_queue" "nodes $(echo $_m_nodes)" \
		$_m_unit_deaf ${_m_unit_gpu:+"$_m_unit_gpu"} && return 0
	_m_unit_leave_if_claimed
	return 1
}

_m_unit_write_hosts() {
	for _m_unit_node in ${_m_nodes:-$(_m_sched_hosts)}; do
		_m_unit_count=0
		while [ "$((_m_unit_count += 1))" -le "$_m_ranks" ]; do echo "$_m_unit_node" || return 1; done
	done >"$_m_run/$_m_unit.hosts"
} 2>/dev/null

# The walltime starts now, after the wait for parents. The scheduler's limit has been running since the unit began.
_m_unit_set_deadline() {
	_m_deadline=0 _m_latest=0
	[ "$_m_walltime" -gt 0 ] || return 0
	_m_clock_read
	_m_latest=$((_m_began + _m_usable))
	_m_deadline=$((_m_now + _m_walltime < _m_latest ? _m_now + _m_walltime : _m_latest))
}

# A turn that asks for another has not made its outputs yet.
_m_unit_keep_outputs() {
	case $_m_kind in
	pack) return 0 ;;
	array) _m_number=$_m_unit && _m_command_load_task ;;
	resume) if [ "$_m_code" = 75 ] && [ "$((_m_unit + 1))" -lt "$_m_units" ]; then return 0; fi ;;
	esac
	_m_files_keep "$_m_list"
	_m_supervise_note_term
}

# _m_unit_conclude records the verdict or, where only the scheduler knows the cause, just the exit code.
_m_unit_conclude() {
	_m_record_look_again "$_m_run/mail"
	if _m_record_read "$_m_run/mail/stop.$_m_unit"; then
		# A failed rank has left its code there, which comes last and so counts.
		_m_lines="exit $_m_code$_m_newline$_m_lines"
		[ "$_m_code" != 0 ] || _m_code=143
	else
		_m_supervise_judge "$_m_run/$_m_unit.fault"
	fi
	[ "$_m_each_rank" = 0 ] || { _m_record_look_again "$_m_run" && _m_usage_gather; }
	_m_unit_record=verdict
	[ -n "$_m_state" ] || _m_unit_record='exit'
	_m_clock_persist _m_record_ensure "$_m_unit.$_m_unit_record" "$_m_lines" "time $_m_ended" "$(_m_unit_describe_output)" || return
	_m_record_announce ended
	if _m_record_read "$_m_run/$_m_unit.verdict"; then
		_m_unit_delete_spares
		_m_unit_tidy
	fi
}

# _m_unit_describe_output prints what was used, and the lines by which a client tells purged files from files that
# never were.
_m_unit_describe_output() {
	if [ "$_m_kind" = pack ]; then
		cd "$_m_run" && wc -c "$_m_unit".*.journal 2>/dev/null | sed -n 's/^ *\([0-9]*\) [0-9]*\.\([0-9]*\)\.journal$/cut \2 \1/p'
		return
	fi
	_m_usage_describe
	for _m_unit_stream in out err; do
		if [ -s "$_m_run/$_m_unit_output.$_m_unit_stream" ] || [ -e "$_m_run/$_m_unit_output.std$_m_unit_stream" ]; then
			echo "output $_m_unit_stream"
		fi
	done
}

# Later turns and allocations are queued up front. A client would delete them too, but none need be alive.
_m_unit_delete_spares() {
	[ "$_m_units" -gt 1 ] || return 0
	case $_m_kind.$_m_state.$_m_cause in
	resume.failed.timed-out) return 0 ;;
	resume.*) ;;
	pack.succeeded.) _m_record_take claims/spares || return 0 ;;
	*) return 0 ;;
	esac
	set -- "$_m_run"/mail/needed-by.*
	if [ -z "$_m_keep_spares" ] || [ ! -e "$1" ]; then _m_sched_delete_waiting "$_m_nonce"; fi
}

# _m_unit_tidy removes what nobody will read again. Turns share their output files, so those stay even if empty.
_m_unit_tidy() {
	set -- "$_m_run/$_m_unit.hosts" "$_m_run/$_m_unit.deadline" "$_m_run/$_m_unit.signaled" "$_m_run/$_m_unit.usage"
	[ -s "$_m_log" ] || [ -n "$_m_own_files" ] || set -- "$@" "$_m_log"
	for _m_unit_stream in out err; do
		if [ "$_m_kind" != resume ] && [ ! -s "$_m_run/$_m_unit.$_m_unit_stream" ]; then
			set -- "$@" "$_m_run/$_m_unit.$_m_unit_stream"
		fi
	done
	if [ "$_m_each_rank" -gt 0 ]; then set -- "$@" "$_m_run/$_m_unit".rank.*.done "$_m_run/$_m_unit".rank.*.usage; fi
	if [ "$_m_kind" = plain ]; then set -- "$@" "$_m_run/0.job" "$_m_run/script" "$_m_run/launch.sh"; fi
	rm -f "$@"
}

# shellcheck shell=sh disable=SC2154
# Measures what a task uses, for supervise.sh, whose names it shares and which comes after this text. The service
# measures nothing, but it makes an event of a line of JSON, and usage.go reads that.

# _m_vm_measure starts the sampling, unless the task has a control group of its own that knows its peak.
_m_vm_measure() {
	_m_vm_peak=0 _m_vm_ticks=0 _m_vm_group='' _m_vm_reaped=0
	_m_vm_stat /proc/$$/stat
	_m_vm_preparing=$_m_vm_reaped
	if $_m_vm_container && [ -r /sys/fs/cgroup/memory.events ]; then _m_vm_group=/sys/fs/cgroup; fi
	if [ -n "$_m_vm_group" ] && [ -r "$_m_vm_group/memory.peak" ]; then return; fi
	# A sample reads all of /proc, so they grow rarer, to one in 10 seconds.
	# shellcheck disable=SC2016
	$_m_vm_setsid /bin/sh -c 'n=10
		while { sleep $((n / 10)) || sleep 1; } && echo sample >"$1"; do n=$((n + (n < 100))); done' sampler "$_m_vm_events" >/dev/null 2>&1 9<&- &
	_m_vm_timers="$_m_vm_timers $!"
}

# _m_vm_stat FILE sets _m_vm_session, _m_vm_own and _m_vm_reaped from a process's stat. The last two are clock ticks.
_m_vm_stat() {
	read -r _m_stat_line <"$1" || return
	# The name in brackets is the job's to choose, and may hold a newline. What follows it is a letter and numbers.
	case ${_m_stat_line##*) } in [!A-Za-z]* | ?*[!0-9\ -]*) return 1 ;; esac
	# shellcheck disable=SC2086
	set -- ${_m_stat_line##*) }
	[ $# -ge 22 ] && _m_vm_session=$4 _m_vm_own=$((${12} + ${13})) _m_vm_reaped=$((${14} + ${15}))
}

# _m_vm_sample adds up the processes in the copies' sessions. The kernel's own mark for each covers the time between.
_m_vm_sample() {
	_m_sample_held=0 _m_sample_ticks=0
	for _m_sample_dir in /proc/[0-9]*; do
		_m_vm_stat "$_m_sample_dir/stat" || continue
		case $_m_vm_pids in *" $_m_vm_session "*) ;; *) continue ;; esac
		_m_sample_ticks=$((_m_sample_ticks + _m_vm_own + _m_vm_reaped))
		while read -r _m_sample_name _m_sample_size _; do
			case $_m_sample_name in
			VmHWM:) _m_vm_peak=$((_m_sample_size > _m_vm_peak ? _m_sample_size : _m_vm_peak)) ;;
			VmRSS:)
				_m_sample_held=$((_m_sample_held + _m_sample_size))
				break
				;;
			esac
		done <"$_m_sample_dir/status"
	done 2>/dev/null
	_m_vm_peak=$((_m_sample_held > _m_vm_peak ? _m_sample_held : _m_vm_peak))
	_m_vm_ticks=$((_m_sample_ticks > _m_vm_ticks ? _m_sample_ticks : _m_vm_ticks))
}

# _m_vm_usage prints the event. The mark before it ends a line that the command may have left open.
_m_vm_usage() {
	[ "$_m_vm_ran" != ' ' ] || return 0
	# Once they are reaped, the reporters' time, and so that of all that they waited for, is this shell's children's.
	# shellcheck disable=SC2086
	wait $_m_vm_reporters 2>/dev/null
	_m_usage_ticks=0
	if _m_vm_stat /proc/$$/stat; then _m_usage_ticks=$((_m_vm_reaped - _m_vm_preparing)); fi
	_m_usage_ms=$(((_m_usage_ticks > _m_vm_ticks ? _m_usage_ticks : _m_vm_ticks) * 10))
	if [ -n "$_m_vm_group" ]; then
		while read -r _m_usage_name _m_usage_count; do
			if [ "$_m_usage_name" = usage_usec ]; then _m_usage_ms=$((_m_usage_count / 1000)); fi
		done <"$_m_vm_group/cpu.stat"
		if read -r _m_usage_count <"$_m_vm_group/memory.peak"; then _m_vm_peak=$((_m_usage_count / 1024)); fi
	fi 2>/dev/null
	printf '[muster-usage]\n{"batch/custom/event":"muster-usage turn=%d cpu_ms=%d peak_kib=%d"}\n' \
		"$_m_vm_turn" "$_m_usage_ms" "$_m_vm_peak"
}

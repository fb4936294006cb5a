# shellcheck shell=sh disable=SC2154
# Measures what a task uses, for supervise.sh, whose names it shares and which comes after this text. The service
# measures nothing, but it makes an event of a line of JSON, and usage.go reads that.

# _m_vm_measure starts the sampling, unless the task has a control group of its own that knows its peak.
_m_vm_measure() {
	_m_vm_peak=0 _m_vm_ticks=0 _m_vm_waited=0 _m_vm_group=''
	if $_m_vm_container && [ -r /sys/fs/cgroup/memory.events ]; then _m_vm_group=/sys/fs/cgroup; fi
	if [ -n "$_m_vm_group" ] && [ -r "$_m_vm_group/memory.peak" ]; then return; fi
	_m_vm_sample repeat &
	_m_vm_timers="$_m_vm_timers $!"
}

# _m_vm_sample MODE becomes sample.sh. A kernel that does not list children leaves the memory unknown.
_m_vm_sample() {
	# shellcheck disable=SC2086
	exec $_m_vm_setsid /bin/sh -c "$_m_vm_sampler" sample "$_m_vm_events" "$1" $_m_vm_reporters >/dev/null 2>&1 9<&-
}

# _m_vm_sampled KIB TICKS keeps the largest of each.
_m_vm_sampled() {
	_m_vm_peak=$(($1 > _m_vm_peak ? $1 : _m_vm_peak)) _m_vm_ticks=$(($2 > _m_vm_ticks ? $2 : _m_vm_ticks))
}

# _m_vm_used reports the clock ticks of all that this shell has waited for.
_m_vm_used() {
	read -r _m_used_line </proc/self/stat || return
	# shellcheck disable=SC2086
	set -- ${_m_used_line##*) }
	echo "used $((${14} + ${15}))"
}

# _m_vm_usage prints the event. The mark before it ends a line that the command may have left open.
_m_vm_usage() {
	[ "$_m_vm_ran" != ' ' ] || return 0
	_m_usage_ms=$(((_m_vm_waited > _m_vm_ticks ? _m_vm_waited : _m_vm_ticks) * 10))
	if [ -n "$_m_vm_group" ]; then
		while read -r _m_usage_name _m_usage_count; do
			if [ "$_m_usage_name" = usage_usec ]; then _m_usage_ms=$((_m_usage_count / 1000)); fi
		done <"$_m_vm_group/cpu.stat"
		if read -r _m_usage_count <"$_m_vm_group/memory.peak"; then _m_vm_peak=$((_m_usage_count / 1024)); fi
	fi 2>/dev/null
	printf '[muster-usage]\n{"batch/custom/event":"muster-usage turn=%d cpu_ms=%d peak_kib=%d"}\n' \
		"$_m_vm_turn" "$_m_usage_ms" "$_m_vm_peak"
}

# shellcheck shell=sh disable=SC2034
# How many processes the kernel has killed for memory in this shell's control group.
#
# Sets: _m_kills _m_kills_are_ours _m_kills_file

# _m_memory_start counts for the first time. It sets _m_kills_are_ours if the group holds no other job's processes.
_m_memory_start() {
	_m_kills_file='' _m_kills=0 _m_kills_are_ours=''
	_m_memory_find
	_m_memory_count
}

_m_memory_find() {
	[ -r /proc/self/cgroup ] || return 0
	while IFS=: read -r _m_memory_value _m_memory_key _m_memory_group; do
		case $_m_memory_key in
		'') _m_memory_value=/sys/fs/cgroup$_m_memory_group/memory.events ;;
		*memory*) _m_memory_value=/sys/fs/cgroup/memory$_m_memory_group/memory.oom_control ;;
		*) continue ;;
		esac
		[ -r "$_m_memory_value" ] || continue
		_m_kills_file=$_m_memory_value
		if _m_sched_confines "$_m_memory_group"; then _m_kills_are_ours=1; fi
	done </proc/self/cgroup
}

_m_memory_count() {
	[ -n "$_m_kills_file" ] || return 0
	while read -r _m_memory_key _m_memory_value; do
		if [ "$_m_memory_key" = oom_kill ]; then
			_m_kills=$_m_memory_value
			break
		fi
	done <"$_m_kills_file"
}

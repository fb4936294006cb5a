# shellcheck shell=sh disable=SC2034,SC2154
# What a running child uses, as /proc or the job's control group tells it. No program is started for that.
#
# Reads: _m_run _m_unit _m_rank _m_ranks _m_each_rank _m_leads _m_wrapped _m_requeues _m_child _m_now _m_term
#        _m_kills_are_ours _m_kills_file _m_nodes _m_newline
# Sets:  _m_cpu _m_peak

# _m_cpu is in milliseconds and _m_peak in bytes. A peak of -1 says that the work is done where it cannot be seen.
_m_usage_reset() {
	_m_cpu=0 _m_peak=0 _m_usage_began=$_m_now _m_usage_due=$_m_now _m_usage_saved=$_m_now _m_usage_base=0 _m_usage_group=''
}

# _m_usage_start comes before the child of a unit or rank. Turns that share a unit go on from the last one's figures.
_m_usage_start() {
	_m_usage_reset
	_m_usage_file=$_m_run/$_m_unit${_m_rank:+.rank.$_m_rank}.usage _m_usage_due=$((_m_now + 100)) _m_usage_cache=0
	if [ -n "$_m_requeues" ]; then _m_usage_load "$_m_usage_file"; fi
	if [ -n "$_m_kills_are_ours" ] && [ -z "$_m_rank$_m_wrapped" ]; then _m_usage_find_group; fi
	_m_usage_count_ended
	_m_usage_base=$_m_cpu _m_usage_before=$_m_usage_time
}

# The job's group has the steps that a script starts, too. In version 1 of control groups, each controller has a tree.
_m_usage_find_group() {
	_m_usage_group=${_m_kills_file%/*}
	_m_usage_group=${_m_usage_group%%/step_*}
	_m_usage_clock=/sys/fs/cgroup/cpuacct${_m_usage_group#/sys/fs/cgroup/memory}/cpuacct.usage
	[ -r "$_m_usage_clock" ] || _m_usage_clock=$_m_usage_group/cpu.stat
	if [ ! -r "$_m_usage_clock" ] || [ ! -r "$_m_usage_group/memory.stat" ]; then _m_usage_group=''; fi
}

# _m_usage_count_ended sets _m_usage_time to that of the group, or else of the processes that this shell has waited for.
_m_usage_count_ended() {
	_m_usage_time=0 _m_usage_key=0 _m_usage_value=''
	if [ -n "$_m_usage_group" ]; then
		read -r _m_usage_key _m_usage_value <"$_m_usage_clock"
		_m_usage_time=$((${_m_usage_value:-$_m_usage_key / 1000} / 1000))
	elif read -r _m_usage_value <"/proc/$$/stat"; then
		# shellcheck disable=SC2086 # numbers
		set -- ${_m_usage_value##*) }
		_m_usage_time=$(((${14} + ${15}) * 10))
	fi
} 2>/dev/null

# _m_usage_raise TIME SIZE
_m_usage_raise() {
	_m_cpu=$((_m_usage_base + $1 > _m_cpu ? _m_usage_base + $1 : _m_cpu)) _m_peak=$((_m_peak >= 0 && $2 > _m_peak ? $2 : _m_peak))
}

# _m_usage_measure_group leaves out the cache of files, which fills whatever memory a job has to spare.
_m_usage_measure_group() {
	_m_usage_count_ended
	_m_usage_held=0 _m_usage_files=0
	while read -r _m_usage_key _m_usage_value; do
		case $_m_usage_key in
		anon | total_rss) _m_usage_held=$((_m_usage_held + _m_usage_value)) ;;
		file | total_cache | slab_reclaimable) _m_usage_files=$((_m_usage_files + _m_usage_value)) ;;
		shmem | total_shmem) _m_usage_shared=$_m_usage_value ;;
		esac
	done <"$_m_usage_group/memory.stat"
	_m_usage_files=$((_m_usage_files - ${_m_usage_shared:-0}))
	_m_usage_cache=$((_m_usage_files > _m_usage_cache ? _m_usage_files : _m_usage_cache))
	_m_usage_raise "$((_m_usage_time - _m_usage_before))" "$((_m_usage_held + ${_m_usage_shared:-0}))"
}

# _m_usage_measure_tree reads each parent before its children, so that none which ends meanwhile counts twice.
_m_usage_measure_tree() {
	_m_usage_ticks=0 _m_usage_held=0 _m_usage_pids=''
	set -- "$_m_child"
	while [ "$#" -gt 0 ]; do
		if read -r _m_usage_value <"/proc/$1/stat"; then
			case $_m_usage_value in *' (srun) '* | *' (pbsdsh) '* | *' (docker) '* | *' (podman) '*) _m_peak=-1 ;; esac
			# shellcheck disable=SC2086 # numbers
			_m_usage_add_process "$1" ${_m_usage_value##*) }
			for _m_usage_key in "/proc/$1/task/"*/children; do
				_m_usage_value=''
				read -r _m_usage_value <"$_m_usage_key"
				# shellcheck disable=SC2086
				set -- "$@" $_m_usage_value
			done
		fi
		shift
	done
	# Forked processes share pages, which only the slower measure counts once.
	if [ "$((_m_usage_held * 1024))" -gt "$_m_peak" ] && [ "$_m_peak" -ge 0 ]; then _m_usage_share_out none; else _m_usage_held=0; fi
	_m_usage_raise "$((_m_usage_ticks * 10))" "$((_m_usage_held * 1024))"
} 2>/dev/null

# _m_usage_add_process PID FIELD... takes the fields of /proc/PID/stat from the third on.
_m_usage_add_process() {
	_m_usage_ticks=$((_m_usage_ticks + ${13} + ${14} + ${15} + ${16})) _m_usage_pids="$_m_usage_pids $1"
	_m_usage_take_file "/proc/$1/status"
	_m_usage_find VmHWM
	_m_usage_raise 0 "$((_m_usage_value * 1024))"
	_m_usage_find VmRSS
	_m_usage_held=$((_m_usage_held + _m_usage_value))
}

# _m_usage_take_file PATH sets _m_usage_text. Bash must not read by lines: it seeks back after each, which fails once
# the process has gone, and it then gives the rest of this file to whoever reads next.
_m_usage_take_file() {
	_m_usage_text=''
	if [ -n "${BASH_VERSION-}" ]; then
		# shellcheck disable=SC3045
		IFS='' read -r -d '' _m_usage_text
	else
		while read -r _m_usage_value; do
			_m_usage_text=$_m_usage_text$_m_newline$_m_usage_value
			case $_m_usage_value in VmRSS:* | Shared_*) break ;; esac
		done
	fi <"$1"
}

# _m_usage_find KEY sets _m_usage_value to the kilobytes that the text gives for it, or to 0.
_m_usage_find() {
	_m_usage_value=${_m_usage_text%%"$_m_newline$1:"*}
	_m_usage_value=${_m_usage_text#"$_m_usage_value"}
	# shellcheck disable=SC2086 # a key and a number
	set -- ${_m_usage_value%% kB*}
	_m_usage_value=${2:-0}
}

# _m_usage_share_out KEY sets _m_usage_held to the kilobytes of the processes last measured, less those of that kind.
_m_usage_share_out() {
	[ -e "/proc/$$/smaps_rollup" ] || return 0
	_m_usage_held=0
	for _m_usage_pid in $_m_usage_pids; do
		_m_usage_take_file "/proc/$_m_usage_pid/smaps_rollup"
		_m_usage_find Pss
		_m_usage_held=$((_m_usage_held + _m_usage_value))
		_m_usage_find "$1"
		_m_usage_held=$((_m_usage_held - _m_usage_value))
	done
}

# _m_usage_exceeds BYTES follows a sample. It leaves out the pages of files, which the kernel can take back.
_m_usage_exceeds() {
	[ "$_m_peak" -gt "$1" ] || return 1
	_m_usage_share_out Pss_File 2>/dev/null
	[ "$((_m_usage_held * 1024))" -gt "$1" ]
}

# _m_usage_sample measures if that is due, and then succeeds. Samples are frequent only while the child is young, and
# later take no more than a fiftieth of the time.
_m_usage_sample() {
	[ "$_m_now" -ge "$_m_usage_due" ] || return 1
	_m_usage_at=$_m_now
	if [ -n "$_m_usage_group" ]; then _m_usage_measure_group; else _m_usage_measure_tree; fi
	_m_clock_read
	_m_usage_pause=$(((_m_now - _m_usage_began) / 8))
	_m_usage_pause=$((_m_usage_pause < 100 ? 100 : _m_usage_pause > 5000 ? 5000 : _m_usage_pause))
	# On a busy node a sample takes long, and that must not leave a young child with only its first.
	_m_usage_at=$(((_m_now - _m_usage_at) * 50)) _m_usage_key=$(((_m_now - _m_usage_began) / 4))
	_m_usage_at=$((_m_usage_at < _m_usage_key ? _m_usage_at : _m_usage_key))
	_m_usage_due=$((_m_now + (_m_usage_at < _m_usage_pause ? _m_usage_pause : _m_usage_at < 30000 ? _m_usage_at : 30000)))
}

# _m_usage_is_news succeeds when it is time to tell clients: after two seconds, and then more and more seldom.
_m_usage_is_news() {
	_m_usage_pause=$(((_m_now - _m_usage_began) / 4))
	[ "$((_m_now - _m_usage_saved))" -ge "$((_m_usage_pause < 2000 ? 2000 : _m_usage_pause > 60000 ? 60000 : _m_usage_pause))" ] &&
		_m_usage_saved=$_m_now
}

# _m_usage_nap MILLISECONDS is the watcher's nap, in which it takes the samples that fall due.
_m_usage_nap() {
	set -- "$((_m_now + $1))" "$_m_term"
	while [ "$_m_usage_due" -lt "$1" ] && [ "$_m_now" -lt "$1" ] && [ "$_m_term" = "$2" ]; do
		[ "$_m_usage_due" -le "$_m_now" ] || _m_clock_nap "$((_m_usage_due - _m_now))"
		_m_clock_read
		if _m_usage_sample && [ -n "$_m_leads" ] && _m_usage_is_news; then _m_usage_save; fi
	done
	if [ "$_m_now" -lt "$1" ] && [ "$_m_term" = "$2" ]; then _m_clock_nap "$(($1 - _m_now))"; fi
}

# _m_usage_describe prints the lines of a record. The time of a command that has several nodes would be only a part.
_m_usage_describe() {
	case $_m_each_rank.${_m_nodes-} in 0.*"$_m_newline"*) ;; *) [ "$_m_peak" -lt 0 ] || echo "cpu $_m_cpu" ;; esac
	echo "peak $_m_peak"
}

_m_usage_save() {
	[ "$_m_cpu.$_m_peak" = 0.0 ] || { _m_usage_describe && echo end; } >"$_m_usage_file"
} 2>/dev/null

# _m_usage_load PATH sets the figures that the file has.
_m_usage_load() {
	while read -r _m_usage_key _m_usage_value; do
		case $_m_usage_key in
		cpu) _m_cpu=${_m_usage_value:-0} ;;
		peak) _m_peak=${_m_usage_value:-0} ;;
		esac
	done <"$1"
} 2>/dev/null

# _m_usage_finish adds to the watcher's samples what is known once the child has ended, with _m_usage_count_ended.
_m_usage_finish() {
	_m_usage_load "$_m_usage_file"
	_m_usage_raise "$((_m_usage_time - _m_usage_before))" 0
	if [ -n "$_m_usage_group" ]; then
		_m_usage_measure_group
		# The kernel's own peak misses nothing. It counts the cache, though, so it serves only where the job was too short
		# for a sample or the cache is small.
		_m_usage_value=0
		{ read -r _m_usage_value <"$_m_usage_group/memory.peak" || read -r _m_usage_value <"$_m_usage_group/memory.max_usage_in_bytes"; } 2>/dev/null
		if [ ! -e "$_m_usage_file" ] || [ "$((_m_usage_cache * 4))" -lt "$_m_usage_value" ]; then
			_m_usage_raise 0 "$((_m_usage_value - _m_usage_cache))"
		fi
	fi
	if [ -n "$_m_rank$_m_requeues" ]; then _m_usage_save; fi
}

# _m_usage_gather adds up the ranks, which fill one node after another.
_m_usage_gather() {
	_m_usage_rank=-1 _m_usage_time=0 _m_usage_most=0
	while [ "$((_m_usage_rank += 1))" -lt "$_m_each_rank" ]; do
		[ "$((_m_usage_rank % _m_ranks))" != 0 ] || _m_usage_held=0
		_m_cpu=0 _m_peak=0
		_m_usage_load "$_m_run/$_m_unit.rank.$_m_usage_rank.usage"
		[ "$_m_peak" -ge 0 ] || return 0
		_m_usage_time=$((_m_usage_time + _m_cpu)) _m_usage_held=$((_m_usage_held + _m_peak))
		_m_usage_most=$((_m_usage_held > _m_usage_most ? _m_usage_held : _m_usage_most))
	done
	_m_cpu=$_m_usage_time _m_peak=$_m_usage_most
}

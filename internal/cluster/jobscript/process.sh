# shellcheck shell=sh disable=SC2034,SC2154
# One child at a time, in a process group of its own.

# Job control makes a group without leaving the session, by which PBS knows a job's processes. A shell that has none
# without a terminal falls back on setsid.
_m_choose_grouping() {
	_m_job_control='' _m_setsid=''
	if [ -n "${BASH_VERSION-}" ]; then _m_job_control=1; else _m_setsid=$(command -v setsid); fi
}

# _m_spawn PROGRAM... sets _m_child.
_m_spawn() {
	if [ -n "$_m_job_control" ]; then
		set -m
		"$@" </dev/null &
		set +m
	else
		# Without job control, a background command is deaf to INT and QUIT.
		! env --default-signal=INT true 2>/dev/null || set -- env --default-signal=INT,QUIT "$@"
		${_m_setsid:+"$_m_setsid"} "$@" </dev/null &
	fi
	_m_child=$!
}

# _m_signal NAME. The child may not have made its group yet.
_m_signal() { kill "-$1" "-$_m_child" 2>/dev/null || kill "-$1" "$_m_child" 2>/dev/null; }

# _m_reap HANDLER waits for the child, sets _m_code, and kills what is left of the group. Traps only set flags and
# _m_woken; the handler acts on them.
_m_reap() {
	while :; do
		[ -z "$_m_woken" ] || { _m_woken='' && "$1"; }
		wait "$_m_child" 2>/dev/null
		_m_code=$?
		if [ "$_m_code" -le 128 ] || [ -z "$_m_woken" ]; then break; fi
		if ! kill -0 "$_m_child" 2>/dev/null; then
			# That was the signal's status or the child's. A shell that has given out the child's may have forgotten it.
			wait "$_m_child" 2>/dev/null
			set -- "$?"
			[ "$1" = 127 ] || _m_code=$1
			break
		fi
	done
	kill -KILL "-$_m_child" 2>/dev/null
}

# _m_await_term gives a scheduler that is stopping the job time to reach this shell. It signals one process after
# another, CONT and then TERM, so the child can be gone first, even with exit code 0, and on a busy node long before.
_m_await_term() {
	_m_naps=0
	[ "$_m_code" != 143 ] || _m_naps=2
	[ -z "$_m_cont" ] || _m_naps=20
	while [ -z "$_m_term" ] && [ "$((_m_naps -= 1))" -ge 0 ]; do _m_nap 500; done
	_m_cont=
}

# _m_count_ooms sets _m_ooms to the number of processes that the kernel has killed for memory in this control group.
_m_count_ooms() {
	_m_ooms=0
	[ -r /proc/self/cgroup ] || return 0
	while IFS=: read -r _m_rest _m_key _m_name; do
		case $_m_key in
		'') _m_name=/sys/fs/cgroup$_m_name/memory.events ;;
		*memory*) _m_name=/sys/fs/cgroup/memory$_m_name/memory.oom_control ;;
		*) continue ;;
		esac
		[ ! -r "$_m_name" ] || while read -r _m_key _m_rest; do
			[ "$_m_key" != oom_kill ] || _m_ooms=$((_m_ooms + _m_rest))
		done <"$_m_name"
	done </proc/self/cgroup
}

# _m_read_mail NUMBER FUNCTION calls the function with the name of each signal that is new for that unit or task.
_m_read_mail() {
	for _m_letter in "$_m_run/mail/signal.$1".*; do
		[ -e "$_m_letter" ] || continue
		_m_letter=${_m_letter##*/}
		case " $_m_delivered " in *" $_m_letter "*) continue ;; esac
		_m_delivered="$_m_delivered $_m_letter"
		"$2" "${_m_letter##*.}"
	done
}

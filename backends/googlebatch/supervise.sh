# shellcheck shell=sh disable=SC2154
# Runs one task of a Batch job, on the VM or inside its container. It starts each copy of the command in a session of
# its own, keeps the time, and says what happened through the exit code, which is all that the service reports. The
# codes are those of exitcode.go.
#
# Reads:  the command as "$@", the service's BATCH_ variables, and what draft.supervisor puts before this text:
#           _m_vm_script    text whose file is the command's last argument, or empty
#           _m_vm_start     start.sh, which becomes the command
#           _m_vm_mounts    a function that calls _m_vm_bind for each mount
#           _m_vm_sampler   sample.sh
#           _m_vm_work      where the WorkBucket is mounted, or empty
#           the functions of usage.sh and, with a WorkBucket, of bucket.sh
#           _m_vm_nodes _m_vm_ranks                                      numbers
#           _m_vm_walltime _m_vm_warn _m_vm_grace _m_vm_setup_limit      seconds; 0 means none
#           _m_vm_each_rank _m_vm_tasks _m_vm_resume _m_vm_container     true or false
#           _m_vm_bash      true if bash should run start.sh, where there is one
#           _m_vm_alone     true if no other task shares the VM
# Sets:   USER, HOME and the MUSTER_ variables that are known only on the VM. Its own state starts with _m_vm_, and a
#         function's temporaries with that function's name.
#
# Everything that happens is a line in one pipe, which this shell reads on descriptor 9. Only the copies' reporters hold
# the pipe open, so its end means that nobody is left to report. Others write through /proc, which a job that cleans
# /tmp cannot remove.

_m_vm_not_started() {
	printf 'muster: %s\n' "$1" >&2
	exit 170
}

# A VM's tasks mount each volume once between them, because a shared mount doubles each time it is bound over itself.
# shellcheck disable=SC2317,SC3013,SC2094
_m_vm_bind() {
	{
		flock 8
		[ "$1" -ef "$2" ] || { mkdir -p "$2" && mount --bind "$1" "$2"; }
	} 8<"${1%/*}" || _m_vm_not_started "cannot mount a volume at $2"
}

_m_vm_prepare() {
	for _m_prepare_parent in "${TMPDIR:-/tmp}" /tmp /var/tmp /dev/shm; do
		_m_vm_tmp=$(mktemp -d "$_m_prepare_parent/muster.XXXXXX" 2>/dev/null) && break
	done
	[ -n "$_m_vm_tmp" ] || _m_vm_not_started "cannot create a temporary directory"
	trap 'rm -rf "$_m_vm_tmp"' EXIT
	{ mkfifo "$_m_vm_tmp/events" && printf %s "$_m_vm_start" >"$_m_vm_tmp/start" && printf %s "$_m_vm_script" >"$_m_vm_tmp/script"; } ||
		_m_vm_not_started "cannot write to $_m_vm_tmp"
	_m_vm_turn=${BATCH_TASK_RETRY_ATTEMPT:-0}
	[ -z "$_m_vm_work" ] || _m_vm_open_work
	_m_vm_mounts

	_m_vm_shell=/bin/sh _m_vm_unignore=''
	if $_m_vm_bash; then _m_vm_shell=$(command -v bash) || _m_vm_shell=/bin/sh; fi
	_m_vm_setsid=$(command -v setsid)
	# What dash or BusyBox starts in the background ignores INT and QUIT, and neither shell can undo that.
	if env --default-signal /bin/sh -c : 2>/dev/null; then _m_vm_unignore='env --default-signal'; fi

	[ -n "${USER-}" ] || USER=$(id -un 2>/dev/null)
	[ -n "${HOME-}" ] || HOME=~root
	export USER HOME
	if $_m_vm_tasks; then export MUSTER_TASK="${MUSTER_TASK:-$BATCH_TASK_INDEX}"; fi
	if $_m_vm_resume; then export MUSTER_RESUME="$_m_vm_turn"; fi
}

# _m_vm_hosts writes the host file and sets _m_vm_node. The service need not list its hosts in the order of its tasks.
_m_vm_hosts() {
	export MUSTER_HOSTFILE="$_m_vm_tmp/hosts"
	_m_hosts_self=$(uname -n) _m_hosts_count=0 _m_vm_node=0
	if [ "$_m_vm_nodes" = 1 ]; then
		_m_hosts_list=$_m_vm_tmp/self
		printf '%s\n' "$_m_hosts_self" >"$_m_hosts_list"
	else
		_m_hosts_list=${BATCH_HOSTS_FILE:-/etc/cloudbatch-taskgroup-hosts} _m_vm_node=$BATCH_TASK_INDEX
	fi
	while read -r _m_hosts_name _ || [ -n "$_m_hosts_name" ]; do
		[ -n "$_m_hosts_name" ] || continue
		if [ "${_m_hosts_name%%.*}" = "${_m_hosts_self%%.*}" ]; then _m_vm_node=$_m_hosts_count; fi
		_m_hosts_count=$((_m_hosts_count + 1)) _m_hosts_rank=0
		while [ $((_m_hosts_rank += 1)) -le "$_m_vm_ranks" ]; do printf '%s\n' "$_m_hosts_name"; done
	done <"$_m_hosts_list" >"$MUSTER_HOSTFILE"
	[ "$_m_hosts_count" = "$_m_vm_nodes" ] || _m_vm_not_started "$_m_hosts_list names $_m_hosts_count hosts, not $_m_vm_nodes"
}

# _m_vm_memory sets _m_vm_kills to the kernel's count of kills for memory, and _m_vm_own_kills to whether that count is
# of this task alone. Only a container has a control group of its own.
_m_vm_memory() {
	_m_vm_kills=0 _m_vm_own_kills=$_m_vm_alone _m_memory_file=/proc/vmstat
	if $_m_vm_container && [ -r /sys/fs/cgroup/memory.events ]; then
		_m_vm_own_kills=true _m_memory_file=/sys/fs/cgroup/memory.events
	fi
	[ -r "$_m_memory_file" ] || return 0
	while read -r _m_memory_name _m_memory_count; do
		if [ "$_m_memory_name" = oom_kill ]; then _m_vm_kills=$_m_memory_count; fi
	done <"$_m_memory_file"
}

# _m_vm_after SECONDS EVENT starts a timer, which outlasts a job that kills every sleep.
_m_vm_after() {
	# shellcheck disable=SC2016
	$_m_vm_setsid /bin/sh -c 'left=$1 end=$(($(date +%s) + $1 + 1))
		while [ "$left" -gt 0 ] && ! sleep "$left"; do left=$((end - $(date +%s))); done
		echo "$2" >"$3"' timer "$1" "$2" "$_m_vm_events" >/dev/null 2>&1 9<&- &
	_m_vm_timers="$_m_vm_timers $!"
}

_m_vm_children() {
	for _m_children_file in /proc/[0-9]*/stat; do
		read -r _m_children_line <"$_m_children_file" || continue
		case ${_m_children_line##*) } in ?" $1 "*) echo "${_m_children_line%% *}" ;; esac
	done
}

# _m_vm_signal NAME PID... reaches each process's group. Where it leads none, as in an image without setsid, the signal
# goes to the process and its descendants.
_m_vm_signal() {
	while [ $# -gt 1 ]; do
		if kill "-$1" "-$2"; then
			_m_signal_children=''
		else
			_m_signal_children=$(_m_vm_children "$2")
			kill "-$1" "$2"
		fi
		_m_signal_name=$1
		shift 2
		# shellcheck disable=SC2086
		set -- "$_m_signal_name" "$@" $_m_signal_children
	done 2>/dev/null
}

# _m_vm_report NUMBER COMMAND... runs one copy, and reports its start and its end. It runs in the background.
_m_vm_report() {
	if $_m_vm_each_rank; then export MUSTER_RANK="$((_m_vm_node * _m_vm_ranks + $1))"; fi
	export MUSTER_FAULT_FILE="$_m_vm_tmp/fault$1"
	shift
	# The command would inherit signals that were ignored, so until it has started they are only caught.
	trap : HUP INT QUIT TERM USR1 USR2
	{
		trap - INT QUIT
		# shellcheck disable=SC2086
		exec $_m_vm_unignore $_m_vm_setsid "$_m_vm_shell" "$_m_vm_tmp/start" "$_m_vm_events" "$_m_vm_walltime" "$@"
	} </dev/null 6>&- 7>&- 8>&- &
	trap '' HUP INT QUIT TERM USR1 USR2
	echo "started $!" >&8
	wait $! 2>/dev/null
	_m_report_code=$?
	kill -KILL "-$!" 2>/dev/null
	# The command is this shell's only child, so its children's time has none of the supervisor's in it.
	_m_vm_used >&8
	echo "ended $! $_m_report_code $MUSTER_FAULT_FILE" >&8
}

# _m_vm_stop REASON asks every copy to end. The first reason stands.
# shellcheck disable=SC2086
_m_vm_stop() {
	[ -z "$_m_vm_reason" ] || return 0
	_m_vm_reason=$1
	# A shell that is told to end does not wait for its children, whose time would be lost.
	[ -n "$_m_vm_group" ] || (_m_vm_sample once)
	_m_vm_signal TERM $_m_vm_pids
	_m_vm_signal CONT $_m_vm_pids
	_m_vm_after "$_m_vm_grace" kill
}

# _m_vm_running PID notes that a copy is past Site.Setup. The walltime begins when the last one is.
_m_vm_running() {
	_m_vm_ran="$_m_vm_ran$1 " _m_vm_unready=$((_m_vm_unready - 1))
	if [ "$_m_vm_unready" = 0 ] && [ "$_m_vm_walltime" != 0 ]; then
		_m_vm_after "$_m_vm_walltime" deadline
		if [ "$_m_vm_warn" != 0 ]; then _m_vm_after $((_m_vm_walltime - _m_vm_warn)) warning; fi
	fi
}

# _m_vm_ended PID CODE FAULT_FILE judges one copy. A code counts only if the copy said that it was running, and the
# fault file then counts only with the code of a failed exec.
_m_vm_ended() {
	_m_vm_live=$((_m_vm_live - 1)) _m_vm_pids="${_m_vm_pids%% "$1" *} ${_m_vm_pids#* "$1" }" _m_ended_result=$2
	case $_m_vm_ran in
	*" $1 "*) if [ "$2" = 127 ] && [ -s "$3" ]; then _m_ended_result=fault; fi ;;
	*) _m_ended_result=fault ;;
	esac
	if [ "$_m_ended_result" = fault ]; then
		if [ -s "$3" ]; then cat "$3"; else echo "muster: the job's shell ended with code $2 before the command started"; fi >&2
	fi
	if [ "$_m_vm_result" = 0 ]; then _m_vm_result=$_m_ended_result; fi
	if [ "$_m_ended_result" != 0 ] && [ "$_m_vm_live" != 0 ]; then _m_vm_stop failure; fi
}

# shellcheck disable=SC2086
_m_vm_watch() {
	while [ "$_m_vm_live" -gt 0 ]; do
		if ! read -r _m_watch_event _m_watch_pid _m_watch_code _m_watch_file <&9; then
			if $_m_vm_interrupted; then
				_m_vm_interrupted=false
				continue
			fi
			echo "muster: the process that watched the command was killed, so the command is killed too" >&2
			_m_vm_signal KILL $_m_vm_pids $_m_vm_ran
			_m_vm_result=137
			break
		fi
		case $_m_watch_event in
		started)
			_m_vm_pids="$_m_vm_pids$_m_watch_pid "
			if [ -n "$_m_vm_reason" ]; then _m_vm_signal TERM "$_m_watch_pid"; fi
			;;
		sampled) _m_vm_sampled "$_m_watch_pid" "$_m_watch_code" ;;
		used) _m_vm_waited=$((_m_vm_waited + _m_watch_pid)) ;;
		running) _m_vm_running "$_m_watch_pid" ;;
		ended) _m_vm_ended "$_m_watch_pid" "$_m_watch_code" "$_m_watch_file" ;;
		warning)
			_m_vm_warned=true
			_m_vm_signal USR1 $_m_vm_pids
			;;
		setup)
			if [ "$_m_vm_unready" != 0 ]; then
				echo "muster: Site.Setup has not ended after $_m_vm_setup_limit seconds" >&2
				_m_vm_stop setup
			fi
			;;
		deadline | signal) _m_vm_stop "$_m_watch_event" ;;
		kill) _m_vm_signal KILL $_m_vm_pids ;;
		esac
	done
	# A timer may start its session between the two tries of one kill, so each is named twice.
	_m_vm_signal KILL $_m_vm_timers $_m_vm_timers
}

_m_vm_exit() {
	case $_m_vm_reason.$_m_vm_result in
	deadline.*) exit 171 ;;
	# A command that was told to stop has not finished its work, whatever it says.
	signal.0 | signal.75 | signal.fault) exit 143 ;;
	setup.* | *.fault) exit 170 ;;
	esac
	_m_exit_kills=$_m_vm_kills
	_m_vm_memory
	if [ "$_m_vm_kills" != "$_m_exit_kills" ]; then
		echo "muster: the kernel killed a process for lack of memory, and the command exited with $_m_vm_result" >&2
		if $_m_vm_own_kills || [ "$_m_vm_result" = 137 ]; then exit 172; fi
		echo "muster: that process may have been another task's on this VM" >&2
	fi
	case $_m_vm_result in
	138) if $_m_vm_warned; then exit 171; fi ;;
	# From a container, these are how Docker says that it could not start one.
	12[567]) if $_m_vm_container; then exit $((_m_vm_result - 125 + 173)); fi ;;
	17[0-6])
		echo "muster: the command exited with $_m_vm_result" >&2
		exit 176
		;;
	esac
	exit "$_m_vm_result"
}

_m_vm_pids=' ' _m_vm_ran=' ' _m_vm_timers='' _m_vm_reporters='' _m_vm_reason='' _m_vm_result=0 _m_vm_warned=false _m_vm_interrupted=false
_m_vm_prepare
_m_vm_hosts
if ! $_m_vm_each_rank; then
	[ "$_m_vm_node" = 0 ] || exit 0
	_m_vm_ranks=1
fi
if [ -n "$_m_vm_script" ]; then set -- "$@" "$_m_vm_tmp/script"; fi
[ -z "$_m_vm_work" ] || _m_vm_files_in
_m_vm_memory

# shellcheck disable=SC2094
exec 8<>"$_m_vm_tmp/events" 9<"$_m_vm_tmp/events"
rm "$_m_vm_tmp/events"
_m_vm_events=/proc/$$/fd/9 _m_vm_live=0 _m_vm_unready=$_m_vm_ranks
[ -p "$_m_vm_events" ] || _m_vm_not_started "/proc is not mounted"
trap '_m_vm_interrupted=true; echo signal >"$_m_vm_events"' HUP INT TERM
while [ "$_m_vm_live" -lt "$_m_vm_ranks" ]; do
	_m_vm_report "$_m_vm_live" "$@" 9<&- &
	_m_vm_live=$((_m_vm_live + 1)) _m_vm_reporters="$_m_vm_reporters $!"
done
exec 8>&-
if [ "$_m_vm_setup_limit" != 0 ]; then _m_vm_after "$_m_vm_setup_limit" setup; fi
_m_vm_measure
_m_vm_watch
if [ -n "$_m_vm_work" ]; then
	_m_vm_usage >&7
	_m_vm_end_work
fi
_m_vm_usage
_m_vm_exit

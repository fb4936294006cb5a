# shellcheck shell=sh disable=SC2154,SC2034
# What supervise.sh does besides for a job that has a WorkBucket. It shares that script's names, and comes before it.
#
# Reads:  _m_vm_work, where the job's part of the bucket is mounted; _m_vm_list, how many tasks share a list of files,
#         or 0 if the job has no files.
# Writes: log.TASK.STREAM.TURN.N, the pieces of each stream. gcsfuse shows a file only once it is closed.
#
# Descriptors 6 and 7 keep the streams that lead to Cloud Logging.

# _m_vm_collect STREAM runs in the background. The command writes to a pipe, since "> /dev/stderr" would empty a file.
# The files have no names, so that a job which cleans /tmp cannot remove them.
# shellcheck disable=SC2094
_m_vm_collect() {
	_m_collect_left=-1 _m_collect_count=0 _m_collect_idle=0 _m_collect_file=$_m_vm_tmp/$1
	trap '' HUP INT TERM
	trap '_m_collect_left=0' USR1
	trap '[ "$_m_collect_left" = 0 ] || _m_collect_left=2' USR2
	read -r _m_collect_self _ </proc/self/stat
	_m_collect_piece=/proc/$_m_collect_self/fd/5
	exec 3>"$_m_collect_file.all" 4<"$_m_collect_file.all" 5>"$_m_collect_file.piece" 8<"$_m_collect_file"
	rm "$_m_collect_file.all" "$_m_collect_file.piece"
	{
		# With the disk full, the rest goes to Cloud Logging.
		cat <&8 >&3 || cat <&8
		kill -USR1 "$_m_collect_self"
	} 2>/dev/null 6>&- 7>&- &
	exec 8<&-
	while [ "$_m_collect_left" != 0 ]; do
		sleep 1 >/dev/null 2>&1 6>&- 7>&- &
		wait $! || kill -KILL $! 2>/dev/null
		_m_collect_left=$((_m_collect_left - (_m_collect_left > 0))) _m_collect_idle=$((_m_collect_idle + 1))
		# The pause grows to a minute, so that a long job makes few objects.
		if [ "$_m_collect_idle" -gt $((_m_collect_count < 590 ? _m_collect_count / 10 : 59)) ]; then _m_vm_ship "$1"; fi
	done
	trap '' USR1 USR2
	# The first may only repeat a piece that failed. What the bucket does not take is left to Cloud Logging.
	_m_vm_ship "$1"
	_m_vm_ship "$1" || cat "$_m_collect_piece" - <&4
}

_m_vm_ship() {
	[ -s "$_m_collect_piece" ] || cat <&4 >"$_m_collect_piece"
	[ -s "$_m_collect_piece" ] || return 0
	_m_collect_idle=0
	cp "$_m_collect_piece" "$_m_vm_work/log.$BATCH_TASK_INDEX.$1.$((100 + _m_vm_turn)).$((1000000 + _m_collect_count))" || return
	_m_collect_count=$((_m_collect_count + 1))
	true >"$_m_collect_piece"
}

_m_vm_open_work() {
	_m_vm_scratch=''
	[ -r /proc/self/stat ] || _m_vm_not_started "/proc is not mounted"
	for _m_open_program in cp mkfifo; do
		command -v "$_m_open_program" >/dev/null || _m_vm_not_started "with a WorkBucket, the image needs $_m_open_program"
	done
	true >"$_m_vm_work/log.$BATCH_TASK_INDEX.begun" || _m_vm_not_started "cannot write to WorkBucket: may the job's service account?"
	mkfifo "$_m_vm_tmp/out" "$_m_vm_tmp/err" || _m_vm_not_started "cannot write to $_m_vm_tmp"
	exec 6>&2 7>&1
	_m_vm_collect out &
	_m_vm_collectors=$!
	_m_vm_collect err >&2 &
	_m_vm_collectors="$_m_vm_collectors $!"
	exec >"$_m_vm_tmp/out" 2>"$_m_vm_tmp/err"
	trap _m_vm_close_work EXIT
}

# _m_vm_close_work gives up on a stream that a process which has left the job holds open.
# shellcheck disable=SC2086
_m_vm_close_work() {
	trap '' HUP INT TERM
	kill -USR2 $_m_vm_collectors 2>/dev/null
	exec >&7 2>&6
	wait $_m_vm_collectors
	cd / || return
	if [ -n "$_m_vm_scratch" ]; then chmod -R u+rwX "$_m_vm_scratch" 2>/dev/null; fi
	rm -rf "$_m_vm_tmp" "$_m_vm_scratch" 2>/dev/null
}

_m_vm_files_in() {
	[ "$_m_vm_list" != 0 ] || return 0
	_m_in_list=$_m_vm_work/files.$((BATCH_TASK_INDEX / _m_vm_list))
	[ -r "$_m_in_list" ] || _m_vm_not_started "the job's list of files is not in WorkBucket"
	# shellcheck disable=SC1090
	. "$_m_in_list"
	_m_stage_in
}

# _m_vm_end_work stands in for _m_vm_exit, which gives it the code.
_m_vm_end_work() {
	trap '' HUP INT TERM
	(_m_vm_exit)
	_m_end_code=$?
	if [ "$_m_vm_list" != 0 ]; then
		if [ "$_m_end_code" = 177 ]; then
			echo 'muster: the command exited with 177' >&2
			_m_end_code=176
		fi
		_m_stage_out "$_m_end_code"
		if [ "$_m_end_code" = 0 ] && [ -n "$_m_missing" ]; then _m_end_code=177; fi
	fi
	exit "$_m_end_code"
}

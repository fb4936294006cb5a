# shellcheck shell=sh disable=SC2034,SC2154
# One child at a time, in a process group of its own.
#
# Reads: _m_run _m_now _m_term
# Sets:  _m_job_control _m_via _m_unmute _m_child _m_code _m_woken _m_cont _m_delivered _m_wakes_for_any _m_unsure

# Job control makes a group without leaving the session, by which PBS knows a job's processes. Only bash has it without
# a terminal. Other shells need setsid, and env to undo their making a background command deaf to INT and QUIT.
_m_process_prepare() {
	_m_job_control='' _m_via='' _m_delivered='' _m_wakes_for_any='' _m_unsure=''
	if [ -n "${BASH_VERSION-}" ]; then
		_m_job_control=1
	else
		_m_process_find_unmute
		_m_via="$_m_unmute $(command -v setsid)"
	fi
}

_m_process_find_unmute() {
	_m_unmute="$(PATH=/usr/bin:/bin:${PATH-} command -v env) --default-signal=INT,QUIT"
	$_m_unmute /bin/sh -c : 2>/dev/null || _m_unmute=
}

# _m_process_start_in_group PROGRAM... starts a program in this shell's own group, able to hear INT and QUIT if it can be.
_m_process_start_in_group() {
	# shellcheck disable=SC2086 # a program and its option
	(trap - INT QUIT && exec $_m_unmute "$@") &
}

# _m_process_hears succeeds if a program that is started in that way does hear INT.
_m_process_hears() {
	_m_process_find_unmute
	_m_process_start_in_group /bin/sh -c 'trap "exit 0" INT; kill -INT $$; exit 1'
	wait "$!"
}

# _m_process_spawn PROGRAM... sets _m_child.
_m_process_spawn() {
	if [ -n "$_m_job_control" ]; then set -m; fi
	$_m_via "$@" </dev/null &
	_m_child=$!
	if [ -n "$_m_job_control" ]; then set +m; fi
}

# _m_process_signal NAME signals the child's group, or the child alone if that has yet to make its group.
_m_process_signal() { kill "-$1" "-$_m_child" 2>/dev/null || kill "-$1" "$_m_child" 2>/dev/null; }

# _m_process_reap HANDLER waits for the child, sets _m_code, and kills what is left of the group. Traps only set flags
# and _m_woken; the handler acts on them. With _m_wakes_for_any, so does the end of any other child.
_m_process_reap() {
	while :; do
		if [ -n "$_m_woken" ]; then
			_m_woken=''
			_m_process_date_cont
			"$1"
		fi
		if [ -n "$_m_wakes_for_any" ]; then
			# shellcheck disable=SC3045
			wait -n 2>/dev/null
			_m_code=$?
		else
			wait "$_m_child" 2>/dev/null
			_m_code=$?
			[ "$_m_code" -gt 128 ] || break
		fi
		if ! kill -0 "$_m_child" 2>/dev/null; then
			_m_process_collect
			break
		fi
		_m_woken=1
	done
	kill -KILL "-$_m_child" 2>/dev/null
}

# _m_process_collect follows a wait whose status may have been a signal's or another child's. If a signal comes just as
# the child ends, bash can lose the child's, and would wait for it for ever. That sets _m_unsure.
_m_process_collect() {
	# shellcheck disable=SC3045
	if [ "$_m_code" -gt 128 ] && [ -n "$_m_job_control" ] && jobs -pr | grep -qx "$_m_child"; then
		_m_unsure=1
		# shellcheck disable=SC3044
		disown "$_m_child" 2>/dev/null
		return 0
	fi
	wait "$_m_child" 2>/dev/null
	# A shell that has given out the child's status may have forgotten it.
	set -- "$?"
	[ "$1" = 127 ] || _m_code=$1
}

# The trap for CONT sets _m_cont to 1, and this replaces that by the time.
_m_process_date_cont() {
	if [ "$_m_cont" = 1 ]; then
		_m_clock_read
		_m_cont=$_m_now
	fi
}

# _m_process_await_term gives a scheduler that is stopping the job time to reach this shell. The scheduler signals one
# process after another, CONT and then TERM, so the child can be gone first, even with exit code 0, and on a busy node
# long before. A CONT that is ten seconds old was only the end of a suspension.
_m_process_await_term() {
	_m_process_naps=0
	if [ "$_m_code" = 143 ]; then _m_process_naps=2; fi
	if [ -n "$_m_cont" ]; then
		_m_process_date_cont
		_m_clock_read
		if [ "$((_m_now - _m_cont))" -lt 9000 ]; then _m_process_naps=$(((_m_cont + 10000 - _m_now) / 500)); fi
	fi
	while [ -z "$_m_term" ] && [ "$((_m_process_naps -= 1))" -ge 0 ]; do _m_clock_nap 500; done
	_m_cont=
}

# _m_process_read_mail NUMBER FUNCTION calls the function with the name of each signal that is new for that unit or task.
# Its pattern also opens the mail's directory, so that NFS then shows the other letters too.
_m_process_read_mail() {
	for _m_process_letter in "$_m_run/mail/signal.$1".*; do
		[ -e "$_m_process_letter" ] || continue
		_m_process_letter=${_m_process_letter##*/}
		case " $_m_delivered " in *" $_m_process_letter "*) continue ;; esac
		_m_delivered="$_m_delivered $_m_process_letter"
		"$2" "${_m_process_letter##*.}"
	done
}

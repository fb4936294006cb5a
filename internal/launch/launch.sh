# shellcheck shell=sh disable=SC2154
# What stands between a job's shell and its command. These functions are the same for every job.
#
# Reads:  _m_dir, _m_setup, _m_export_passed and _m_export_own, which Process.Definitions defines; _m_via, if the caller
#         sets it; MUSTER_FAULT_FILE, which the caller exports.
# Offers: _m_enter, _m_enter_dir, _m_exec, _m_fault.
# Sets:   the job's variables, and names that start with _m_launch_, none of them exported.
#
# Once the process has ended, with whatever code, the fault file is non-empty exactly if the command never started, and
# says why. Without Site.Setup, a command that starts never touches that file.

# _m_fault MESSAGE ends this shell, and records that the command never started.
_m_fault() {
	trap - EXIT
	printf '%s\n' "$1" >>"$MUSTER_FAULT_FILE"
	exit 127
}

_m_enter_dir() {
	if [ -n "$_m_dir" ] && [ "$_m_dir" != "$PWD" ]; then
		command cd "$_m_dir" 2>/dev/null || _m_fault "cannot enter the working directory $_m_dir"
	fi
}

# _m_enter sets up the variables and the directory, and runs Site.Setup. It returns only if Setup ran to its end. Call
# it as a command of its own: within an if, && or ||, a shell ignores the lines of Setup that fail.
_m_enter() {
	_m_export_passed
	_m_export_own
	_m_enter_dir
	[ -n "$_m_setup" ] || return 0

	# Setup can end this shell in ways that no trap sees, so the fault is written first and removed afterwards.
	_m_launch_file=$MUSTER_FAULT_FILE _m_launch_helper=${!-}
	_m_launch_notice='Site.Setup did not run to its end, so the command never started: no line may fail, exit or exec'
	printf '%s\n' "$_m_launch_notice" >>"$_m_launch_file" || _m_fault "cannot write $_m_launch_file"
	trap _m_launch_ended EXIT
	{
		_m_launch_run_setup
		{
			set +aefuvxC -- "$?"
			# Bash would restore these three traps when a function that had cleared them returned.
			# shellcheck disable=SC3041,SC3047
			if [ -n "${BASH_VERSION-}" ]; then set +tET && trap - DEBUG ERR RETURN; fi
		} >/dev/null 2>&1
		[ "$1" = 0 ] || exit "$1"
		_m_launch_restore
	} </dev/null >>"$_m_launch_file" 2>&1
	# shellcheck disable=SC2094
	_m_launch_pass_on <"$_m_launch_file" >&2
}

_m_launch_ended() {
	echo "Site.Setup ended with exit code $?" >>"$_m_launch_file"
	exit 127
}

# _m_launch_define NAME BODY passes on a function that the submitter's bash has exported. Only bash can hold one.
_m_launch_define() {
	# shellcheck disable=SC2163,SC3045
	if [ -n "${BASH_VERSION-}" ] && command eval "function $1 $2" 2>/dev/null; then export -f "$1"; fi
}

# Sites define module in a login shell's profile, which a job's shell has not read. Some profiles do nothing in a job, so
# the variables by which they know one are hidden meanwhile.
_m_launch_find_module() {
	_m_launch_slurm=${SLURM_NODELIST-} _m_launch_pbs=${PBS_NODEFILE-}
	unset SLURM_NODELIST PBS_NODEFILE
	for _m_launch_profile in "${BASH_ENV-}" /etc/profile.d/*[Ll]mod*.sh /etc/profile.d/*[Mm]odule*.sh; do
		# shellcheck disable=SC1090
		if [ -r "$_m_launch_profile" ] && ! command -v module >/dev/null 2>&1; then . "$_m_launch_profile"; fi
	done
	[ -z "$_m_launch_slurm" ] || export SLURM_NODELIST="$_m_launch_slurm"
	[ -z "$_m_launch_pbs" ] || export PBS_NODEFILE="$_m_launch_pbs"
}

_m_launch_run_setup() {
	_m_launch_find_module
	set -e
	# The last line keeps a final "test && command" from counting as a failure.
	eval "$_m_setup

:"
}

# _m_launch_restore undoes what Setup may not change: the job's own variables and directory, and how signals act.
_m_launch_restore() {
	trap - HUP INT QUIT TERM USR1 USR2 ALRM CONT CHLD
	export MUSTER_FAULT_FILE="$_m_launch_file"
	unset IFS
	unalias -a
	case $(trap) in
	*_m_launch_ended*) ;;
	*EXIT*) echo 'muster: the EXIT trap of Site.Setup will not run, since the command takes the place of its shell' ;;
	esac
	trap - EXIT
	_m_export_own || _m_fault 'Site.Setup has made a variable of the job read-only'
	_m_enter_dir
}

# _m_launch_pass_on copies what Setup has printed, and removes the fault file. Emptying it would not do, since a process
# that Setup left in the background still writes to it.
_m_launch_pass_on() {
	while IFS= read -r _m_launch_line || [ -n "$_m_launch_line" ]; do
		[ "$_m_launch_line" = "$_m_launch_notice" ] || printf '%s\n' "$_m_launch_line"
	done
	_m_launch_utility rm -f "$_m_launch_file" || true >"$_m_launch_file"
	if [ "${!-}" != "$_m_launch_helper" ] && kill -0 "$!" 2>/dev/null; then
		# The outer subshell keeps the copier from being a child that the command might wait for.
		(_m_launch_follow "$!" <&8 8<&- &) 8<&0
	fi
}

# _m_launch_follow PID copies what is printed later, for as long as that process lives.
_m_launch_follow() {
	trap '' HUP USR1 USR2
	while kill -0 "$1" 2>/dev/null && _m_launch_utility sleep 1; do _m_launch_utility cat; done
}

# _m_launch_utility PROGRAM... finds a standard program whatever the job's PATH is.
_m_launch_utility() { PATH=/usr/bin:/bin:${PATH-} command "$@"; }

# _m_exec COMMAND... becomes the command, through the program and arguments in _m_via, split at spaces, if that is set.
_m_exec() {
	case $1 in
	-*) _m_fault "$1: a program's name cannot start with a dash; give its path" ;;
	*/*)
		[ -e "$1" ] || _m_fault "$1: no such file"
		if [ -d "$1" ] || [ ! -x "$1" ]; then _m_fault "$1: not an executable file"; fi
		;;
	*) command -v "$1" >/dev/null || _m_fault "$1: command not found in PATH" ;;
	esac
	_m_launch_failure="$1: cannot be run; is its interpreter or loader missing?"
	# shellcheck disable=SC2086
	set -- ${_m_via-} "$@"
	# After a failed exec, bash goes on if asked to, and other shells run the trap.
	if [ -n "${BASH_VERSION-}" ]; then
		# shellcheck disable=SC3044
		shopt -s execfail
	fi
	trap '_m_fault "$_m_launch_failure"' EXIT
	# shellcheck disable=SC2093
	exec "$@"
	_m_fault "$_m_launch_failure"
}

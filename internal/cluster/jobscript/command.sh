# shellcheck shell=sh disable=SC2034,SC2119,SC2120,SC2154
# The child of a unit or of a rank, up to the point where it becomes the user's command.

# _m_take_context UNIT DEADLINE UMASK RANK
_m_take_context() { _m_unit=$1 _m_deadline=$2 _m_umask=$3 _m_rank=$4; }

# _m_command_main UNIT DEADLINE UMASK RANK OUT ERR. Without OUT and ERR, the output goes where it goes already.
_m_command_main() {
	_m_take_context "$@"
	export MUSTER_FAULT_FILE="$_m_run/$_m_unit${_m_rank:+.rank.$_m_rank}.fault" MUSTER_HOSTFILE="$_m_run/$_m_unit.hosts"
	# shellcheck disable=SC1091
	. "$_m_run/launch.sh"
	if [ -n "$5" ]; then
		{ true >>"$_m_run/$5" && true >>"$_m_run/$6"; } || _m_fault "cannot write the output in StateDir"
		exec >>"$_m_run/$5" 2>>"$_m_run/$6"
	fi
	[ "$_m_deadline" = 0 ] || export MUSTER_DEADLINE="$((_m_deadline / 1000))"
	[ "$_m_kind" != resume ] || export MUSTER_RESUME="$_m_unit"
	if [ -n "$_m_rank" ]; then export MUSTER_RANK="$_m_rank"; else _m_check_hosts; fi

	if [ -n "$_m_each_rank" ] && [ -z "$_m_rank" ]; then
		_m_path=$PATH
		_m_export_own
		_m_enter_dir
		_m_start() { _m_lead_ranks; }
	else
		umask "$_m_umask"
		_m_enter
	fi
	_m_number=0
	case $_m_kind in
	pack) exec "$_m_shell" "$_m_run/run.sh" pack "$_m_run" "$_m_unit" "$_m_deadline" "$_m_umask" ;;
	array) _m_number=$_m_unit && _m_load_task && "$_m_task" ;;
	*) _m_start ;;
	esac
}

# With a short host file, a program would quietly run on fewer nodes than it was given.
_m_check_hosts() {
	_m_count=0
	while read -r _m_name; do _m_count=$((_m_count + 1)); done <"$MUSTER_HOSTFILE"
	[ "$_m_count" -ge "$_m_host_lines" ] ||
		_m_fault "MUSTER_HOSTFILE has $_m_count of its $_m_host_lines lines: the first node needs scontrol on Slurm, and awk and PBS_NODEFILE on PBS"
}

# _m_load_task sets _m_task to a function that sets the variables of task _m_number, and gives its arguments to
# _m_start, which launch.sh defines.
_m_load_task() {
	_m_task=_m_task_$((_m_number % _m_segment))
	[ "$((_m_number / _m_segment))" != "${_m_loaded-}" ] || return 0
	_m_loaded=$((_m_number / _m_segment))
	# shellcheck disable=SC1090
	. "$_m_run/tasks/$_m_loaded.sh"
}

# _m_redirect sends the output to the files that the job names, if it names any.
_m_redirect() {
	[ -z "$_m_rank" ] || return 0
	_m_name_outputs
	[ -z "$_m_stdout" ] || { _m_open stdout "$_m_stdout" && exec >>"$_m_stdout"; }
	[ -z "$_m_stderr" ] || { _m_open stderr "$_m_stderr" && exec 2>>"$_m_stderr"; }
}

# _m_open STREAM PATH prepares the file, and leaves its path for Logs.
_m_open() {
	[ "$2" != /dev/null ] || return 0
	if [ -n "$_m_append" ] || [ "${MUSTER_RESUME-0}" != 0 ]; then true >>"$2"; else true >"$2"; fi ||
		_m_fault "cannot write the job's $1 to $2"
	case $2 in /*) ;; *) set -- "$1" "$PWD/$2" ;; esac
	[ -e "$_m_run/$_m_number.$1" ] || printf '%s\n' "$2" >"$_m_run/$_m_number.$1"
}

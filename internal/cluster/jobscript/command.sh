# shellcheck shell=sh disable=SC2034,SC2154
# The child of a unit or of a rank, up to the point where it becomes the user's command.
#
# Reads: _m_library _m_run _m_shell _m_kind _m_setup _m_each_rank _m_host_lines _m_tasks_per_file _m_walltime _m_append
#        _m_loose_shape _m_redirects _m_stdout _m_stderr _m_now
# Sets:  _m_unit _m_deadline _m_latest _m_umask _m_rank _m_number _m_task _m_path _m_list

# _m_command_take_context UNIT DEADLINE LATEST UMASK RANK takes what each mode is told by the one that starts it.
_m_command_take_context() { _m_unit=$1 _m_deadline=$2 _m_latest=$3 _m_umask=$4 _m_rank=${5-}; }

# _m_command_main UNIT DEADLINE LATEST UMASK RANK OUT ERR. Without OUT and ERR, the output goes where it goes already.
_m_command_main() {
	_m_command_take_context "$@"
	export MUSTER_FAULT_FILE="$_m_run/$_m_unit${_m_rank:+.rank.$_m_rank}.fault" MUSTER_HOSTFILE="$_m_run/$_m_unit.hosts"
	if [ -n "$6" ]; then
		command exec >>"$_m_run/$6" 2>>"$_m_run/$7" || _m_fault "cannot write the output in StateDir"
	fi
	_m_command_export_deadline
	if [ "$_m_kind" = resume ]; then export MUSTER_RESUME="$_m_unit"; fi
	if [ -n "$_m_rank" ]; then export MUSTER_RANK="$_m_rank"; else _m_command_check_hosts; fi

	if [ "$_m_each_rank" -gt 0 ] && [ -z "$_m_rank" ]; then
		_m_path=$PATH
		_m_export_own
		_m_enter_dir
		# shellcheck disable=SC2317
		_m_job_start() { _m_ranks_lead; }
	else
		_m_command_enter
	fi
	_m_number=0
	case $_m_kind in
	pack | pool) exec "$_m_shell" "$_m_library" "$_m_kind" "$_m_run" "$_m_unit" "$_m_deadline" "$_m_latest" "$_m_umask" ;;
	array) _m_number=$_m_unit && _m_command_load_task && "$_m_task" ;;
	*) _m_job_start ;;
	esac
}

_m_command_export_deadline() {
	if [ "$_m_deadline" -gt 0 ]; then export MUSTER_DEADLINE="$((_m_deadline / 1000))"; fi
}

# _m_command_enter runs Site.Setup. The walltime starts after that, and the unit's watcher is told when it will end.
_m_command_enter() {
	umask "$_m_umask"
	if [ -z "$_m_setup" ] || [ "$_m_deadline" = 0 ]; then
		_m_enter
		return
	fi
	_m_clock_start
	_m_enter
	_m_clock_read
	_m_deadline=$((_m_now + _m_walltime < _m_latest ? _m_now + _m_walltime : _m_latest))
	_m_command_export_deadline
	if [ "${_m_rank:-0}" = 0 ]; then
		echo "$_m_deadline" >"$_m_run/$_m_unit.deadline" || _m_fault "cannot write in StateDir"
	fi
}

# With a short host file, a program would quietly run on fewer nodes than it was given.
_m_command_check_hosts() {
	_m_command_count=0
	while read -r _m_command_host; do _m_command_count=$((_m_command_count + 1)); done <"$MUSTER_HOSTFILE"
	if [ -n "$_m_loose_shape" ]; then export MUSTER_NODES="$_m_command_count"; fi
	[ "$_m_command_count" -ge "$_m_host_lines" ] ||
		_m_fault "MUSTER_HOSTFILE has $_m_command_count of its $_m_host_lines lines: the first node needs scontrol on Slurm, and awk and PBS_NODEFILE on PBS"
}

# _m_command_load_task sets _m_task to a function that sets the variables of task _m_number, and gives its arguments to
# _m_job_start.
_m_command_load_task() {
	_m_task=_m_job_task_$((_m_number % _m_tasks_per_file)) _m_list=${_m_list:+_m_job_files_$((_m_number % _m_tasks_per_file))}
	[ "$((_m_number / _m_tasks_per_file))" != "${_m_command_loaded-}" ] || return 0
	_m_command_loaded=$((_m_number / _m_tasks_per_file))
	# shellcheck disable=SC1090
	. "$_m_run/tasks/$_m_command_loaded.sh"
}

# _m_command_stage gives the command its inputs and its directory. A rank finds them ready.
_m_command_stage() {
	[ -n "$_m_list" ] || return 0
	[ -n "$_m_rank" ] || _m_files_link "$_m_list"
	_m_files_enter "$_m_list"
}

# _m_command_redirect sends the output to the files that the job names.
_m_command_redirect() {
	if [ -z "$_m_redirects" ] || [ -n "$_m_rank" ]; then return 0; fi
	_m_job_name_outputs
	if [ -n "$_m_stdout" ]; then _m_command_open stdout "$_m_stdout" && exec >>"$_m_stdout"; fi
	if [ -n "$_m_stderr" ]; then _m_command_open stderr "$_m_stderr" && exec 2>>"$_m_stderr"; fi
}

# _m_command_open STREAM PATH prepares the file, and leaves its path for Logs.
_m_command_open() {
	[ "$2" != /dev/null ] || return 0
	if [ -n "$_m_append" ] || [ "${MUSTER_RESUME-0}" != 0 ]; then true >>"$2"; else true >"$2"; fi ||
		_m_fault "cannot write the job's $1 to $2"
	case $2 in /*) ;; *) set -- "$1" "$PWD/$2" ;; esac
	[ -e "$_m_run/$_m_number.$1" ] || printf '%s\n' "$2" >"$_m_run/$_m_number.$1"
	return 0
}

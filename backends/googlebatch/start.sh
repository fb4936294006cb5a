# shellcheck shell=sh disable=SC2154
# Becomes one copy of the command. Usage: start.sh EVENTS WALLTIME COMMAND...
#
# Reads:  the functions of package launch, which come before this text; _m_start_env, shell that restores the variables
#         which came in the service's own field; _m_start_drivers, the directory of the GPU's driver, or empty;
#         MUSTER_BATCH_ENV and MUSTER_BATCH_TASK, which it removes.
# Sets:   the job's variables, MUSTER_DEADLINE, and names that start with _m_start_, none of them exported.
# Writes: "running PID" to EVENTS, without which supervise.sh believes no exit code.

_m_start_events=$1 _m_start_walltime=$2 _m_start_date=$(command -v date) _m_start_nl='
'
shift 2
_m_start_quoted=${MUSTER_BATCH_ENV-} _m_start_task=${MUSTER_BATCH_TASK-}
unset MUSTER_BATCH_ENV MUSTER_BATCH_TASK MUSTER_BATCH_RECORD MUSTER_BATCH_SUMMARY

# _m_start_paths adds what only some images name: the container system mounts the driver, and sets no variable for it.
_m_start_paths() {
	if [ -n "$_m_start_drivers" ] && [ -d "$_m_start_drivers/lib64" ]; then
		case :${LD_LIBRARY_PATH-}: in
		*:"$_m_start_drivers/lib64":*) ;;
		*) export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$_m_start_drivers/lib64" ;;
		esac
		case :${PATH-}: in
		*:"$_m_start_drivers/bin":*) ;;
		*) export PATH="${PATH:+$PATH:}$_m_start_drivers/bin" ;;
		esac
	fi
}

_m_start_deadline() {
	if [ "$_m_start_walltime" != 0 ] && _m_start_now=$("$_m_start_date" +%s 2>/dev/null); then
		export MUSTER_DEADLINE="$((_m_start_now + _m_start_walltime))"
	fi
}

# Within a function, the task's arguments are not added to the command yet.
_m_start_variables() { eval "$_m_start_env$_m_start_nl$_m_start_quoted$_m_start_nl$_m_start_task"; }

_m_start_deadline
_m_start_variables
_m_start_paths
_m_enter
# Each part is one export, which fails if Setup has made one of its variables read-only.
for _m_start_part in "$_m_start_env" "$_m_start_quoted" "$_m_start_task"; do
	command eval "$_m_start_part" || _m_fault 'Site.Setup has made a variable of the job read-only'
done
_m_start_paths
_m_start_deadline
echo "running $$" >"$_m_start_events" || _m_fault 'Site.Setup has cut the job off from its supervisor'
_m_exec "$@"

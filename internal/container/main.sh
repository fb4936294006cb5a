# shellcheck shell=sh disable=SC2034,SC2154
# Runs its arguments in a container. The lines before this one say which, and how. No name here is exported, and all
# start with _m_.

# What enter.sh says on the runtime's standard error once nothing is left that could keep the command from starting.
_m_started='muster: started'
_m_newline='
'

_m_fault() {
	printf '%s\n' "$1" >>"$MUSTER_FAULT_FILE"
	exit 127
}

# _m_carry NAME... adds those of these variables that are set to the ones for the container, unless the job has its own.
_m_carry() {
	for _m_name; do
		eval "[ -n \"\${$_m_name+set}\" ] && [ -z \"\${MUSTER_VAR_$_m_name+set}\" ]" || continue
		eval "export MUSTER_VAR_$_m_name=\"\$$_m_name\""
		MUSTER_ENV_NAMES="$MUSTER_ENV_NAMES $_m_name"
	done
}

# _m_carried prints the names of the variables that enter.sh needs.
_m_carried() {
	echo MUSTER_ENTER MUSTER_ENV_NAMES
	for _m_name in $MUSTER_ENV_NAMES; do echo "MUSTER_VAR_$_m_name"; done
}

# _m_mount_hosts sets _m_hosts to the option that mounts the host file.
_m_mount_hosts() {
	_m_rest=$MUSTER_HOSTFILE _m_hosts='type=bind,"source='
	while [ "$_m_rest" != "${_m_rest#*\"}" ]; do
		_m_hosts=$_m_hosts${_m_rest%%\"*}\"\" _m_rest=${_m_rest#*\"}
	done
	_m_hosts=$_m_hosts$_m_rest'",destination=/.muster/hosts,readonly'
	MUSTER_HOSTFILE=/.muster/hosts
}

# _m_make_temp sets _m_temp to a private directory on this node, which is removed on exit.
_m_make_temp() {
	_m_temp=$(mktemp -d "${TMPDIR:-/tmp}/muster-container.XXXXXX" 2>&1) || _m_fault "$_m_temp"
	trap 'rm -rf "$_m_temp" 2>/dev/null || { chmod -R u+rwx "$_m_temp" && rm -rf "$_m_temp"; }' EXIT
	trap 'exit 143' TERM
}

for _m_runtime in $_m_runtimes ''; do
	[ -n "$_m_runtime" ] || _m_fault "no container runtime for this image is in PATH: looked for $_m_runtimes"
	! command -v "$_m_runtime" >/dev/null || break
done
[ "$MUSTER_GPUS" = 0 ] || [ -n "${CUDA_VISIBLE_DEVICES-}" ] ||
	_m_fault "the scheduler has not said which GPUs are this job's: CUDA_VISIBLE_DEVICES is empty"

_m_mount_hosts
_m_mounts="$_m_mounts ${MUSTER_TASK_MOUNTS-}"
_m_carry MUSTER_JOB_ID MUSTER_NODES MUSTER_PPN MUSTER_GPUS MUSTER_HOSTFILE MUSTER_TASK MUSTER_RANK MUSTER_DEADLINE MUSTER_RESUME
case $_m_runtime in
apptainer) _m_apptainer APPTAINERENV_ "$@" ;;
singularity) _m_apptainer SINGULARITYENV_ "$@" ;;
*) _m_engine "$@" ;;
esac

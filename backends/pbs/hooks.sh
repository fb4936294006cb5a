# shellcheck shell=sh disable=SC2034,SC2154
# What the job script needs to know of PBS. cluster.Rendering says what each hook does.
#
# Reads: _m_host_lines _m_ranks _m_sched_wide
# Sets:  _m_sched_id _m_sched_queue _m_sched_element _m_sched_rank _m_sched_limit _m_sched_used _m_sched_state _m_granted

# A node's profile may not know where the commands are, but the submitter's PATH did.
_m_sched_path=$PATH:${PBS_O_PATH:-/usr/bin}
_m_sched_job=${PBS_JOBID-}

_m_sched_identify() {
	_m_sched_id=${_m_sched_job%%.*} _m_sched_queue=${PBS_QUEUE-}
	_m_sched_element=0
	case $_m_sched_id in *\[*\])
		_m_sched_element=${_m_sched_id#*\[}
		_m_sched_element=${_m_sched_element%\]}
		;;
	esac
	# Torque tells a job its limit, even one that the site chose.
	[ "$_m_granted" != 0 ] || _m_granted=$((${PBS_WALLTIME:-0} * 1000))
}

# The node file has the same number of lines for each node: one per core on Torque, and per rank on PBS Pro.
_m_sched_hosts() {
	if [ -r "${PBS_NODEFILE-}" ]; then
		awk -v nodes="$((_m_host_lines / _m_ranks))" '
			{ host[NR] = $1 }
			END { for (i = 0; i < nodes; i++) print host[1 + int(i * NR / nodes)] }' "$PBS_NODEFILE"
	else
		uname -n
	fi
}

_m_sched_name_gpus() { :; }

_m_sched_which_rank() {
	_m_sched_rank=$_m_sched_given_rank
	unset _m_sched_given_rank
}

_m_sched_confines() {
	case $1 in *pbs*/"${_m_sched_job%%[!0-9]*}"[!0-9]* | *torque*/"${_m_sched_job%%[!0-9]*}"[!0-9]*) return 0 ;; esac
	return 1
}

# PBS writes no log that the script could read, and sends no warnings.
_m_sched_timed_out() { return 1; }
_m_sched_is_ending() { return 0; }

# _m_sched_show ARGUMENT... sets _m_sched_answer to the long form of qstat, with wrapped lines joined.
_m_sched_show() {
	_m_sched_answer=$(PATH=$_m_sched_path LC_ALL=C qstat -f "$@" 2>&1 | awk '/^\t/ { printf "%s", substr($0, 2); next } { printf "\n%s", $0 }')
}

_m_sched_ask_time() {
	_m_sched_show "$1"
	_m_sched_limit=${_m_sched_answer#*Resource_List.walltime = } _m_sched_used=''
	[ "$_m_sched_limit" != "$_m_sched_answer" ] || return 1
	_m_sched_limit=${_m_sched_limit%%[!0-9:]*}
}

# A success counts only with the nonce beside it, since the number may be another job's by now.
_m_sched_ask_state() {
	_m_sched_show "$1"
	case $_m_sched_answer in *'Job has finished'*) _m_sched_show -x "$1" ;; esac
	case $_m_sched_answer in
	*'job_state = '[CFX]* | *'Unknown Job Id'* | *'Job has finished'*) _m_sched_state=ended ;;
	*) _m_sched_state=running ;;
	esac
	case $_m_sched_answer in *"$2"*) ;; *) return 0 ;; esac
	case $_m_sched_state.$_m_sched_answer in ended.*[Ee]'xit_status = 0'*) _m_sched_state=succeeded ;; esac
}

# The newest go first, since deleting a job lets the one behind it start.
_m_sched_delete_waiting() (
	PATH=$_m_sched_path
	qstat -f "$_m_sched_wide" -t -u "$(id -un)" | awk -v mark="-$1-" '
		/^Job Id: / { id = $3; ours = 0 }
		$1 == "Job_Name" { ours = index($3, mark) > 0 }
		$1 == "job_state" && ours && $3 ~ /^[QHW]$/ { spare[n++] = id }
		END { while (n > 0) print spare[--n] }' | xargs qdel
)

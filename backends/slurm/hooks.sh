# shellcheck shell=sh disable=SC2034
# What the job script needs to know of Slurm. cluster.Rendering says what each hook does.
#
# Sets: _m_sched_turn _m_sched_id _m_sched_queue _m_sched_element _m_sched_rank _m_sched_limit _m_sched_used _m_sched_state

_m_sched_identify() {
	_m_sched_element=${SLURM_ARRAY_TASK_ID:-0}
	_m_sched_id=$SLURM_JOB_ID _m_sched_queue=${SLURM_JOB_PARTITION-} _m_sched_turn=${SLURM_RESTART_COUNT:-0}
	[ -z "${SLURM_ARRAY_JOB_ID-}" ] || _m_sched_id=${SLURM_ARRAY_JOB_ID}_$_m_sched_element
	_m_sched_unset_variables
}

_m_sched_hosts() {
	printf '%s\n' "$SLURMD_NODENAME"
	[ "${SLURM_JOB_NUM_NODES:-1}" -gt 1 ] || return 0
	# A site's wrapper may print more than names.
	scontrol show hostnames "$SLURM_JOB_NODELIST" | grep -x '[[:alnum:]_][[:alnum:]._-]*' | grep -Fxv -e "$SLURMD_NODENAME"
}

_m_sched_name_gpus() { scontrol show node "$SLURMD_NODENAME" | sed -n -E 's/^ *(Gres|ActiveFeatures)=//p' | tr ',:\n' '   '; }

_m_sched_which_rank() { _m_sched_rank=$SLURM_PROCID; }

_m_sched_confines() {
	case $1 in */step_*) return 0 ;; esac
	return 1
}

_m_sched_timed_out() { grep -qs "\*\*\* JOB ${2:+$SLURM_JOB_ID }.*DUE TO TIME LIMIT" "$1"; }

# A requeue sends SIGTERM to all of the job's processes, and so it can end the very question.
_m_sched_was_requeued() {
	for _m_sched_answer in first second third; do
		_m_sched_answer=$(squeue --all --noheader --states=all --jobs="$_m_sched_id" --Format='RestartCnt:|' 2>/dev/null)
		[ -z "$_m_sched_answer" ] || break
	done
	_m_sched_answer=${_m_sched_answer%%|*}
	[ "${_m_sched_answer:-0}" -gt "$_m_sched_turn" ] 2>/dev/null
}

# _m_sched_show ID FORMAT sets _m_sched_answer.
_m_sched_show() { _m_sched_answer=$(squeue --all --noheader --states=all --jobs="$1" --format="$2" 2>&1); }

# Slurm logs even a warning as a cancel. It sends CONT before the TERM that ends a job, and not before a warning.
_m_sched_is_ending() {
	grep -qs "\*\*\* JOB $SLURM_JOB_ID .* DUE TO [^J]" "$1" && return 0
	_m_sched_show "$_m_sched_id" 'state=%T' || { [ -n "$2" ] && return 0; } || return 1
	case $_m_sched_answer in *state=RUNNING*) return 1 ;; esac
}

_m_sched_ask_time() {
	_m_sched_show "$1" 'limit=%l used=%M ' || return 1
	_m_sched_limit=${_m_sched_answer##*limit=} _m_sched_used=${_m_sched_answer##*used=}
	_m_sched_limit=${_m_sched_limit%% *} _m_sched_used=${_m_sched_used%% *}
}

# A success counts only with the nonce beside it, since the number may be another job's by now.
_m_sched_ask_state() {
	_m_sched_state=running
	if ! _m_sched_show "$1" 'state=%T %o %j'; then
		case $_m_sched_answer in *'Invalid job id'*) ;; *) return 0 ;; esac
	fi
	case $_m_sched_answer in
	*state=RUNNING* | *state=COMPLETING* | *state=SUSPENDED* | *state=STOPPED* | *state=SIGNALING* | *state=RESIZING*) return 0 ;;
	*state=*) ;;
	*) _m_sched_answer=state=$(sacct --noheader --parsable2 --allocations --jobs="$1" --format=State,SubmitLine 2>/dev/null) ;;
	esac
	case $_m_sched_answer in
	*state=COMPLETED*"$2"*) _m_sched_state=succeeded ;;
	*) _m_sched_state=ended ;;
	esac
}

_m_sched_delete_waiting() {
	_m_sched_answer=$(squeue --me --all --noheader --states=PENDING --format='%F %o' | sed -n "s|^\([0-9][0-9]*\) .*/$1/[0-9]*\.job.*|\1|p")
	# shellcheck disable=SC2086 # a list of numbers
	[ -z "$_m_sched_answer" ] || scancel --quiet --state=PENDING $_m_sched_answer
}

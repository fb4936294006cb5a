# shellcheck shell=sh disable=SC2034,SC2154
# One copy of the command per rank. Launchers differ in what they pass on, so each rank looks after itself, and says
# through the records how it ended.
#
# Reads: _m_library _m_run _m_shell _m_unit _m_deadline _m_latest _m_umask _m_path _m_each_rank _m_relays_output
#        _m_record_grace _m_tick _m_term _m_state _m_lines _m_sched_rank _m_newline
# Sets:  _m_rank _m_writer _m_leads _m_direct _m_code

_m_ranks_lead() {
	umask "$_m_umask"
	_m_command_stage
	_m_command_redirect
	PATH=$_m_path
	trap : TERM HUP INT USR1 USR2
	set -- "$_m_shell" "$_m_library" ranks "$_m_run" "$_m_unit" "$_m_deadline" "$_m_latest" "$_m_umask"
	if [ -n "$_m_relays_output" ]; then _m_job_launch "$@"; else _m_ranks_launch_and_relay "$@"; fi
	_m_code=$?
	_m_ranks_rank=-1 _m_ranks_waited=0
	_m_record_look_again "$_m_run"
	while [ "$((_m_ranks_rank += 1))" -lt "$_m_each_rank" ]; do
		while [ "$_m_code" = 0 ] && [ ! -e "$_m_run/$_m_unit.rank.$_m_ranks_rank.done" ]; do _m_ranks_wait_for_record; done
	done
	if [ -z "$_m_relays_output" ]; then
		_m_ranks_relay
		rm -f "$_m_run/$_m_unit".rank.*.out "$_m_run/$_m_unit".rank.*.err
	fi
	exit "$_m_code"
}

_m_ranks_wait_for_record() {
	_m_record_look_again "$_m_run/mail"
	if [ -e "$_m_run/mail/stop.$_m_unit" ]; then
		_m_code=1
	elif [ "$((_m_ranks_waited += 1000))" -gt "$_m_record_grace" ]; then
		echo "muster: rank $_m_ranks_rank left no record of its end" >&2
		_m_code=1
	else
		sleep 1
		_m_record_look_again "$_m_run"
	fi
}

# Torque's pbsdsh at times waits for ever, for a rank that has ended or that it has never started.
_m_ranks_launch_and_relay() {
	_m_job_launch "$@" &
	_m_ranks_launcher=$! _m_ranks_lingered=0 _m_ranks_patience=$((_m_record_grace * 3 + 60000))
	while kill -0 "$_m_ranks_launcher" 2>/dev/null; do
		_m_ranks_relay
		if _m_ranks_all_have 'done' && [ "$((_m_ranks_lingered += 1))" -gt 2 ]; then return 0; fi
		if [ "$_m_ranks_patience" -gt 0 ] && [ "$((_m_ranks_patience -= _m_tick))" -le 0 ] && ! _m_ranks_all_have out; then
			echo "muster: the launcher has not started rank $_m_ranks_rank" >&2
			return 1
		fi
		_m_clock_nap "$_m_tick"
	done
	wait "$_m_ranks_launcher"
}

# _m_ranks_all_have SUFFIX fails at the first rank that has no such file.
_m_ranks_all_have() {
	_m_ranks_rank=-1
	while [ "$((_m_ranks_rank += 1))" -lt "$_m_each_rank" ]; do
		[ -e "$_m_run/$_m_unit.rank.$_m_ranks_rank.$1" ] || return 1
	done
}

# _m_ranks_relay copies what is new in the ranks' files to this shell's own output.
_m_ranks_relay() {
	# shellcheck disable=SC2046 # pairs of a size and a name, UNIT.rank.RANK.STREAM
	set -- $(cd "$_m_run" && wc -c "$_m_unit".rank.*.out "$_m_unit".rank.*.err 2>/dev/null)
	while [ "$#" -ge 2 ]; do
		case $2 in *.rank.*)
			_m_ranks_key=${2#*.rank.} _m_ranks_from=0
			_m_ranks_key=_m_ranks_relayed_${_m_ranks_key%.*}_${_m_ranks_key#*.}
			eval "_m_ranks_from=\${$_m_ranks_key-0} $_m_ranks_key=\$1"
			[ "$1" -le "$_m_ranks_from" ] || case $2 in
			*.out) _m_ranks_copy "$2" "$_m_ranks_from" "$1" ;;
			*) _m_ranks_copy "$2" "$_m_ranks_from" "$1" >&2 ;;
			esac
			;;
		esac
		shift 2
	done
}

# _m_ranks_copy NAME FROM TO
_m_ranks_copy() { tail -c "+$(($2 + 1))" "$_m_run/$1" 2>/dev/null | head -c "$(($3 - $2))"; }

# _m_ranks_main UNIT DEADLINE LATEST UMASK is one rank. It exits with 0 once it has made its record, or a launcher would
# kill the other ranks with no grace.
_m_ranks_main() {
	_m_command_take_context "$@"
	umask 077
	_m_clock_start
	_m_sched_which_rank
	_m_rank=$_m_sched_rank _m_writer=rank.$_m_sched_rank.$$ _m_leads='' _m_direct=1
	_m_ranks_mine=$_m_unit.rank.$_m_rank
	_m_supervise_set_traps
	if [ -n "$_m_relays_output" ]; then _m_supervise_run '' ''; else _m_supervise_run "$_m_ranks_mine.out" "$_m_ranks_mine.err"; fi
	[ -z "$_m_term" ] || exit 143
	_m_supervise_judge "$_m_run/$_m_ranks_mine.fault"
	case $_m_state.$_m_lines in
	succeeded.*) ;;
	*"${_m_newline}cause not-started"*) _m_clock_persist _m_supervise_stop "$_m_unit" "$_m_lines" ;;
	*) _m_clock_persist _m_supervise_stop "$_m_unit" "$_m_lines" "message rank $_m_rank ended with exit code $_m_code" ;;
	esac || exit 1
	_m_clock_persist _m_record_take "$_m_ranks_mine.done"
}

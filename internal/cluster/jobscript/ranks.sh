# shellcheck shell=sh disable=SC2034,SC2154
# One copy of the command per rank. Launchers differ in what they pass on, so each rank looks after itself, and says
# through the records how it ended.

_m_lead_ranks() {
	umask "$_m_umask"
	_m_redirect
	PATH=$_m_path
	trap : TERM HUP INT USR1 USR2
	set -- "$_m_shell" "$_m_run/run.sh" rank "$_m_run" "$_m_unit" "$_m_deadline" "$_m_umask"
	if [ -n "$_m_relays_output" ]; then _m_launch "$@"; else _m_launch_and_relay "$@"; fi
	_m_code=$?
	_m_rank=-1 _m_waited=0
	_m_look_again "$_m_run"
	while [ "$((_m_rank += 1))" -lt "$_m_each_rank" ]; do
		_m_name=$_m_run/$_m_unit.rank.$_m_rank
		while [ "$_m_code" = 0 ] && [ ! -e "$_m_name.done" ]; do
			if [ "$((_m_waited += 1000))" -gt "$_m_record_grace" ]; then
				echo "muster: rank $_m_rank left no record of its end" >&2
				_m_code=1
			fi
			_m_look_again "$_m_run/mail"
			[ ! -e "$_m_run/mail/stop.$_m_unit" ] || _m_code=1
			[ "$_m_code" != 0 ] || { sleep 1 && _m_look_again "$_m_run"; }
		done
	done
	[ -n "$_m_relays_output" ] || { _m_relay && rm -f "$_m_run/$_m_unit".rank.*.out "$_m_run/$_m_unit".rank.*.err; }
	exit "$_m_code"
}

_m_launch_and_relay() {
	_m_launch "$@" &
	_m_launcher=$!
	while kill -0 "$_m_launcher" 2>/dev/null; do
		_m_relay
		_m_nap "$_m_tick"
	done
	wait "$_m_launcher"
}

# _m_relay copies what is new in the ranks' files to this shell's own output.
_m_relay() {
	# shellcheck disable=SC2046 # pairs of a size and a name, UNIT.rank.RANK.STREAM
	set -- $(cd "$_m_run" && wc -c "$_m_unit".rank.*.out "$_m_unit".rank.*.err 2>/dev/null)
	while [ "$#" -ge 2 ]; do
		case $2 in *.rank.*)
			_m_key=${2#*.rank.}
			_m_key=_m_relayed_${_m_key%.*}_${_m_key#*.}
			eval "_m_from=\${$_m_key-0} $_m_key=\$1"
			[ "$1" -le "$_m_from" ] || case $2 in
			*.out) _m_copy "$2" "$_m_from" "$1" ;;
			*) _m_copy "$2" "$_m_from" "$1" >&2 ;;
			esac
			;;
		esac
		shift 2
	done
}

# _m_copy NAME FROM TO
_m_copy() { tail -c "+$(($2 + 1))" "$_m_run/$1" 2>/dev/null | head -c "$(($3 - $2))"; }

# _m_rank_main UNIT DEADLINE UMASK exits with 0 once it has made its record, or a launcher would kill the other ranks
# with no grace.
_m_rank_main() {
	_m_take_context "$@" ''
	umask 077
	_m_start_clock
	_m_which_rank
	_m_writer=rank.$_m_rank.$$ _m_leads='' _m_direct=1
	_m_set_traps
	if [ -n "$_m_relays_output" ]; then
		_m_supervise command '' ''
	else
		_m_supervise command "$_m_unit.rank.$_m_rank.out" "$_m_unit.rank.$_m_rank.err"
	fi
	MUSTER_FAULT_FILE=$_m_run/$_m_unit.rank.$_m_rank.fault
	if [ -n "$_m_term" ]; then
		exit 143
	elif [ -s "$MUSTER_FAULT_FILE" ]; then
		_m_not_started
		_m_stop "$_m_lines" 'exit -1'
	elif [ "$_m_code" != 0 ]; then
		_m_ooms=0 _m_ooms_before=0
		_m_judge_exit
		_m_stop "$_m_lines" "message rank $_m_rank ended with exit code $_m_code"
	fi
	true >"$_m_run/$_m_unit.rank.$_m_rank.done"
}

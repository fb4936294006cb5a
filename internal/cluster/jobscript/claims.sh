# shellcheck shell=sh disable=SC2034,SC2154
# How the slots of all allocations share out the tasks, with no fork, lock or shared append.
#
# A slot claims a chunk by creating claims/chunk.N, and then holds its tasks alone. Tasks that it will not get to soon
# are given back as claims/free.FROM.TO, and from there are claimed one by one. claims/hold.UNIT.SLOT is not empty while
# a slot holds tasks that it has not begun, and keeps idle slots from leaving.
#
# Reads: _m_run _m_unit _m_tasks _m_chunk _m_record_grace _m_work_left _m_cannot_record
# Sets:  _m_next _m_end _m_result

# _m_claims_start SLOT
_m_claims_start() {
	_m_next=0 _m_end=0 _m_claims_hold=$_m_run/claims/hold.$_m_unit.$1 _m_claims_chunk=0 _m_claims_spent=''
}

_m_claims_finish() { rm -f "$_m_claims_hold"; }

# _m_claims_take NAME fails if another slot has it. A slot that cannot tell ends, since it must not pass a task by.
_m_claims_take() {
	_m_claims_taken=''
	_m_clock_persist _m_claims_try "$1" || exit "$_m_cannot_record"
	[ -n "$_m_claims_taken" ]
}

_m_claims_try() {
	if _m_record_take "claims/$1"; then
		_m_claims_taken=1
	else
		_m_record_look_again "$_m_run/claims"
		[ -e "$_m_run/claims/$1" ]
	fi
}

# _m_claims_hold_tasks FROM TO
_m_claims_hold_tasks() {
	_m_next=$1 _m_end=$2
	_m_slot_note "H $1 $2"
}

_m_claims_drop_hold() {
	if [ -s "$_m_claims_hold" ]; then true >"$_m_claims_hold"; fi
}

_m_claims_give_back() {
	if [ "$_m_next" -lt "$_m_end" ] && true >"$_m_run/claims/free.$_m_next.$_m_end"; then _m_claims_hold_tasks 0 0; fi
	_m_claims_drop_hold
}

_m_claims_take_chunk() {
	while [ "$((_m_claims_chunk * _m_chunk))" -lt "$_m_tasks" ]; do
		_m_claims_from=$((_m_claims_chunk * _m_chunk)) _m_claims_chunk=$((_m_claims_chunk + 1))
		if [ -e "$_m_run/claims/chunk.$_m_claims_from" ]; then continue; fi
		[ -s "$_m_claims_hold" ] || echo held >"$_m_claims_hold"
		_m_claims_take "chunk.$_m_claims_from" || continue
		_m_claims_hold_tasks "$_m_claims_from" "$((_m_claims_from + _m_chunk < _m_tasks ? _m_claims_from + _m_chunk : _m_tasks))"
		return 0
	done
	_m_claims_drop_hold
	return 1
}

_m_claims_take_free_task() {
	for _m_claims_range in "$_m_run"/claims/free.*; do
		[ -e "$_m_claims_range" ] || continue
		_m_claims_range=${_m_claims_range##*/free.}
		case " $_m_claims_spent " in *" $_m_claims_range "*) continue ;; esac
		_m_claims_from=${_m_claims_range%.*}
		while [ "$_m_claims_from" -lt "${_m_claims_range#*.}" ]; do
			if [ ! -e "$_m_run/claims/task.$_m_claims_from" ] && _m_claims_take "task.$_m_claims_from"; then
				_m_claims_hold_tasks "$_m_claims_from" "$((_m_claims_from + 1))"
				return 0
			fi
			_m_claims_from=$((_m_claims_from + 1))
		done
		_m_claims_spent="$_m_claims_spent $_m_claims_range"
	done
	return 1
}

# The size of a hold that another node writes may be cached, so the file is read.
_m_claims_are_held() {
	for _m_claims_other in "$_m_run"/claims/hold.*; do
		{ read -r _m_claims_word <"$_m_claims_other"; } 2>/dev/null || continue
		_m_claims_other=${_m_claims_other##*/hold.}
		[ -e "$_m_run/${_m_claims_other%.*}.verdict" ] || return 0
	done
	return 1
}

# _m_claims_find_work succeeds once this slot holds a task. Otherwise the slot is to end, with _m_result.
_m_claims_find_work() {
	_m_result=$_m_work_left _m_claims_idle=0
	while _m_slot_may_begin && [ ! -e "$_m_run/$_m_unit.verdict" ]; do
		if [ "$_m_claims_idle" = 0 ] && _m_claims_take_chunk; then return 0; fi
		# Holds are looked at first, since one is dropped only after its tasks are given back.
		_m_claims_held=''
		if _m_claims_are_held; then _m_claims_held=1; fi
		if _m_claims_take_free_task; then return 0; fi
		if [ -z "$_m_claims_held" ]; then
			_m_result=0
			return 1
		fi
		# The tasks of an allocation that was killed outright are given back by a client, if one is alive.
		[ "$_m_claims_idle" -lt "$((_m_record_grace + 60000))" ] || return 1
		[ -e "$_m_run/claims/idle" ] || true >"$_m_run/claims/idle"
		_m_claims_pause=$((_m_claims_idle < 1000 ? 250 : 1000))
		_m_clock_nap "$_m_claims_pause"
		_m_claims_idle=$((_m_claims_idle + _m_claims_pause))
		_m_record_look_again "$_m_run"
		_m_clock_read
	done
	return 1
}

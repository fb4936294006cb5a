# shellcheck shell=sh disable=SC2034,SC2154
# How the slots of all allocations share out the tasks, with no fork, lock or shared append.
#
# A slot claims a chunk by creating claims/chunk.N, and then holds its tasks alone. Tasks that it will not get to soon
# are given back as claims/free.FROM.TO, and from there are claimed one by one. claims/hold.UNIT.SLOT is not empty while
# a slot holds tasks that it has not begun, and keeps idle slots from leaving.

# _m_take NAME. Not ":", on which a failed redirection would end the shell.
_m_take() {
	[ ! -e "$_m_run/claims/$1" ] || return 1
	set -C
	{ true >"$_m_run/claims/$1"; } 2>/dev/null
	set -- "$?"
	set +C
	return "$1"
}

# _m_hold_tasks FROM TO
_m_hold_tasks() {
	_m_next=$1 _m_limit=$2
	_m_note "H $1 $2"
}

_m_drop_hold() { [ ! -s "$_m_hold" ] || true >"$_m_hold"; }

_m_give_back() {
	if [ "$_m_next" -lt "$_m_limit" ]; then
		true >"$_m_run/claims/free.$_m_next.$_m_limit"
		_m_hold_tasks 0 0
	fi
	_m_drop_hold
}

_m_take_chunk() {
	while [ "$((_m_chunk_at * _m_chunk))" -lt "$_m_tasks" ]; do
		_m_from=$((_m_chunk_at * _m_chunk)) _m_chunk_at=$((_m_chunk_at + 1))
		[ ! -e "$_m_run/claims/chunk.$_m_from" ] || continue
		[ -s "$_m_hold" ] || echo held >"$_m_hold"
		_m_take "chunk.$_m_from" || continue
		_m_hold_tasks "$_m_from" "$((_m_from + _m_chunk < _m_tasks ? _m_from + _m_chunk : _m_tasks))"
		return 0
	done
	_m_drop_hold
	return 1
}

_m_take_free_task() {
	for _m_range in "$_m_run"/claims/free.*; do
		[ -e "$_m_range" ] || continue
		_m_range=${_m_range##*/free.}
		case " $_m_spent " in *" $_m_range "*) continue ;; esac
		_m_from=${_m_range%.*}
		while [ "$_m_from" -lt "${_m_range#*.}" ]; do
			! _m_take "task.$_m_from" || { _m_hold_tasks "$_m_from" "$((_m_from + 1))" && return 0; }
			_m_from=$((_m_from + 1))
		done
		_m_spent="$_m_spent $_m_range"
	done
	return 1
}

_m_others_hold() {
	for _m_name in "$_m_run"/claims/hold.*; do
		[ -s "$_m_name" ] || continue
		_m_name=${_m_name##*/hold.}
		[ -e "$_m_run/${_m_name%.*}.verdict" ] || return 0
	done
	return 1
}

# _m_find_work succeeds once this slot holds a task. Otherwise the slot is to end, with _m_result.
_m_find_work() {
	_m_result=$_m_work_left _m_idle=0
	while _m_may_begin && [ ! -e "$_m_run/$_m_unit.verdict" ]; do
		[ "$_m_idle" != 0 ] || ! _m_take_chunk || return 0
		# Holds are looked at first: one is dropped only after its tasks are given back.
		_m_others_hold
		_m_alone=$?
		! _m_take_free_task || return 0
		[ "$_m_alone" = 0 ] || { _m_result=0 && return 1; }
		# The tasks of an allocation that was killed outright are given back by a client, if one is alive.
		[ "$_m_idle" -lt "$((_m_record_grace + 60000))" ] || return 1
		[ -e "$_m_run/claims/idle" ] || true >"$_m_run/claims/idle"
		_m_pause=$((_m_idle < 1000 ? 250 : 1000))
		_m_nap "$_m_pause"
		_m_idle=$((_m_idle + _m_pause))
		_m_clock
	done
	return 1
}

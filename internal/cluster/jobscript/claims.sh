# shellcheck shell=sh disable=SC2034,SC2154
# How the slots of all allocations share out the tasks, with no fork, lock or shared append.
#
# A slot claims a chunk by creating claims/chunk.N, and then holds its tasks alone. Tasks that it will not get to soon
# are given back as claims/free.FROM.TO, and from there are claimed one by one. claims/hold.UNIT.SLOT is not empty while
# a slot may hold tasks that it has not begun, and keeps idle slots from leaving. They ask for those tasks with mail/idle.
#
# Reads: _m_run _m_unit _m_tasks _m_chunks _m_chunk_count _m_record_grace _m_work_left _m_cannot_record
# Sets:  _m_next _m_end _m_result

# _m_claims_start SLOT
_m_claims_start() {
	_m_next=0 _m_end=0 _m_claims_hold=$_m_run/claims/hold.$_m_unit.$1 _m_claims_holding='' _m_claims_spent=''
	_m_claims_chunk=0 _m_claims_gone=0 _m_claims_other=''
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
	if [ -n "$_m_claims_holding" ] && true >"$_m_claims_hold"; then _m_claims_holding=''; fi
}

_m_claims_give_back() {
	if [ "$_m_next" -lt "$_m_end" ] && true >"$_m_run/claims/free.$_m_next.$_m_end"; then _m_claims_hold_tasks 0 0; fi
	_m_claims_drop_hold
}

# _m_claims_pass KIND COUNT moves on by that many claims if the last of them is taken.
_m_claims_pass() {
	set -- "$1" "$((_m_claims_at + $2))"
	[ "$2" -le "$_m_claims_limit" ] && [ -e "$_m_run/claims/$1.$(($2 - 1))" ] && _m_claims_at=$2
}

# _m_claims_seek KIND FROM TO GUESS sets _m_claims_at to the first of those claims that looks free, and fails if none does.
# They are taken in order, so it can halve its way there from a guess at how many have gone. If each slot looked at them
# all, a wide pack would ask the file server more about claims than about tasks.
_m_claims_seek() {
	_m_claims_at=$2 _m_claims_limit=$3 _m_claims_span=$(($4 < $3 - $2 ? $4 + 1 : $3 - $2))
	while [ "$_m_claims_span" -gt 0 ] && _m_claims_pass "$1" "$_m_claims_span"; do _m_claims_span=$((_m_claims_span * 2)); done
	while [ "$_m_claims_span" -gt 1 ]; do
		if _m_claims_pass "$1" "$((_m_claims_span / 2))"; then _m_claims_span=$((_m_claims_span + 1)); fi
		_m_claims_span=$((_m_claims_span / 2))
	done
	[ "$_m_claims_at" -lt "$3" ]
}

_m_claims_take_chunk() {
	while _m_claims_seek chunk "$_m_claims_chunk" "$_m_chunk_count" "$_m_claims_gone"; do
		_m_claims_gone=$((_m_claims_at - _m_claims_chunk)) _m_claims_chunk=$((_m_claims_at + 1))
		if [ -z "$_m_claims_holding" ] && echo held >"$_m_claims_hold"; then _m_claims_holding=1; fi
		_m_claims_take "chunk.$_m_claims_at" || continue
		_m_claims_hold_chunk "$_m_claims_at"
		return 0
	done
	_m_claims_chunk=$_m_chunk_count
	_m_claims_drop_hold
	return 1
}

# _m_claims_hold_chunk NUMBER finds its tasks among _m_chunks, whose words are COUNT:SIZE.
_m_claims_hold_chunk() {
	_m_claims_from=0
	for _m_claims_word in $_m_chunks; do
		set -- "$1" "${_m_claims_word%:*}" "${_m_claims_word#*:}"
		[ "$1" -ge "$2" ] || break
		_m_claims_from=$((_m_claims_from + $2 * $3))
		set -- "$(($1 - $2))"
	done
	_m_claims_from=$((_m_claims_from + $1 * $3))
	_m_claims_hold_tasks "$_m_claims_from" "$((_m_claims_from + $3 < _m_tasks ? _m_claims_from + $3 : _m_tasks))"
}

_m_claims_take_free_task() {
	for _m_claims_range in "$_m_run"/claims/free.*; do
		_m_claims_range=${_m_claims_range##*/free.}
		# With no such file, the pattern stays as it is.
		case " * $_m_claims_spent " in *" $_m_claims_range "*) continue ;; esac
		_m_claims_from=${_m_claims_range%.*}
		while _m_claims_seek task "$_m_claims_from" "${_m_claims_range#*.}" "$_m_tasks"; do
			_m_claims_from=$((_m_claims_at + 1))
			_m_claims_take "task.$_m_claims_at" || continue
			_m_claims_hold_tasks "$_m_claims_at" "$_m_claims_from"
			return 0
		done
		_m_claims_spent="$_m_claims_spent $_m_claims_range"
	done
	return 1
}

# The size of a hold that another node writes may be cached, so the file is read. The last one found is likely to last.
_m_claims_are_held() {
	for _m_claims_other in "$_m_claims_other" "$_m_run"/claims/hold.*; do
		{ read -r _m_claims_word <"$_m_claims_other"; } 2>/dev/null || continue
		_m_claims_word=${_m_claims_other##*/hold.}
		[ -e "$_m_run/${_m_claims_word%.*}.verdict" ] || return 0
	done
	return 1
}

# _m_claims_find_work succeeds once this slot holds a task. Otherwise the slot is to end, with _m_result.
_m_claims_find_work() {
	_m_result=$_m_work_left _m_claims_idle=0
	while _m_slot_may_begin && [ ! -e "$_m_run/$_m_unit.verdict" ]; do
		if [ "$_m_claims_idle" = 0 ] && _m_claims_take_chunk; then return 0; fi
		if _m_claims_take_free_task; then return 0; fi
		if ! _m_claims_are_held; then
			# A hold is dropped only after its tasks are given back, so one more look finds them all.
			if _m_claims_take_free_task; then return 0; fi
			_m_result=0
			return 1
		fi
		# The tasks of an allocation that was killed outright are given back by a client, if one is alive.
		[ "$_m_claims_idle" -lt "$((_m_record_grace + 60000))" ] || return 1
		[ -e "$_m_run/mail/idle" ] || true >"$_m_run/mail/idle"
		_m_claims_pause=$((_m_claims_idle < 750 ? _m_claims_idle + 250 : 1000))
		_m_clock_nap "$_m_claims_pause"
		_m_claims_idle=$((_m_claims_idle + _m_claims_pause))
		_m_record_look_again "$_m_run"
		_m_clock_read
	done
	return 1
}

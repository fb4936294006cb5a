# shellcheck shell=sh disable=SC2034,SC2154
# A parsed script that the scheduler may requeue. Its claim stays, and each further start is a turn, with a letter.
#
# Reads: _m_run _m_unit _m_requeues _m_tick _m_state _m_holder _m_sched_id _m_sched_turn _m_nothing_to_do
# Sets:  _m_nodes

# _m_turn_is_further succeeds if this very job has begun the unit, and has left it without an outcome.
_m_turn_is_further() {
	if [ -z "$_m_requeues" ] || [ "$_m_sched_turn" = 0 ]; then return 1; fi
	_m_record_look_again "$_m_run"
	_m_record_read "$_m_run/$_m_unit.claim" && [ -z "$_m_state" ] && [ "$_m_holder" = "$_m_sched_id" ] && [ ! -e "$_m_run/$_m_unit.verdict" ]
}

_m_turn_begin() {
	rm -f "$_m_run/mail/stop.$_m_unit" "$_m_run/mail/signal.$_m_unit".* "$_m_run/$_m_unit.exit" "$_m_run/$_m_unit.deadline"
	_m_record_take "mail/turn.$_m_unit.$_m_sched_turn" || exit "$_m_nothing_to_do"
	_m_record_announce begun
	# A node that the scheduler has given up may still be running the turn before, until it reads that letter.
	if [ -e "$_m_run/$_m_unit.hosts" ]; then _m_clock_nap "$((3 * _m_tick))"; fi
	_m_nodes=$(_m_sched_hosts)
	_m_clock_persist _m_unit_write_hosts
}

# _m_turn_is_superseded succeeds once a later turn has begun.
_m_turn_is_superseded() {
	[ -n "$_m_requeues" ] || return 1
	for _m_turn_letter in "$_m_run/mail/turn.$_m_unit".*; do
		if [ -e "$_m_turn_letter" ] && [ "${_m_turn_letter##*.}" -gt "$_m_sched_turn" ]; then return 0; fi
	done
	return 1
}

# _m_turn_is_last succeeds unless the scheduler will start the unit again. A script may exit as soon as it has asked for that.
_m_turn_is_last() {
	[ -n "$_m_requeues" ] || return 0
	if _m_turn_is_superseded; then return 1; fi
	_m_sched_was_requeued || return 0
	rm -f "$_m_run/$_m_unit.hosts"
	return 1
}

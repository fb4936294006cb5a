# shellcheck shell=sh disable=SC2034,SC2154
# What the library knows of a job. The job's launch.sh sets those values that differ from these, and defines
# _m_job_start and, where they are needed, _m_job_name_outputs, _m_job_launch, _m_job_find_unit and _m_job_await_parents.
# Times are milliseconds, and a flag is 1 or empty.
#
# Reads: _m_sched_element
# Sets:  _m_id _m_nonce _m_kind _m_shell _m_units _m_tasks _m_tasks_per_file _m_ranks _m_host_lines _m_each_rank
#        _m_slots _m_chunks _m_gpus _m_walltime _m_usable _m_granted _m_task_walltime _m_grace _m_warn _m_record_grace
#        _m_tick _m_own_clock _m_wrapped _m_append _m_redirects _m_keep_spares _m_relays_output _m_warns_with_term
#        _m_list _m_missing _m_asks_for_gpu _m_own_files _m_requeues _m_loose_shape _m_setup _m_nothing_to_do
#        _m_cannot_record _m_work_left _m_newline _m_idle _m_megabytes _m_shared _m_chunk_count

_m_job_reset() {
	_m_id='' _m_nonce='' _m_kind='' _m_shell='' _m_setup=''
	_m_list='' # the function that lists the files of the job, or of the task in hand; empty if there are none
	_m_missing=''
	_m_units=0 _m_tasks=0 _m_tasks_per_file=0 _m_slots=0 _m_chunks='' _m_chunk_count=0
	_m_gpus=0      # for each task of a pack
	_m_ranks=0     # on each node
	_m_each_rank=0 # how many copies the launcher starts
	_m_host_lines=0
	_m_megabytes=0 # of a pool's allocation

	_m_walltime=0 # how long the command may run
	_m_usable=0   # how long after the unit's start the command must be told to stop, at the latest
	_m_granted=0  # the scheduler's limit
	_m_task_walltime=0 _m_grace=0 _m_warn=0 _m_record_grace=0 _m_tick=0 _m_idle=0

	_m_own_clock=''       # the script stops the command at its deadline, where otherwise the scheduler would
	_m_wrapped=''         # the command only starts the real one, and passes no signal on
	_m_warns_with_term='' # the job has asked the scheduler for SIGTERM as a warning
	_m_own_files=''       # the scheduler has opened the user's output files
	_m_requeues=''        # each start by the scheduler is a further turn
	_m_asks_for_gpu=''    # only the node can tell which model the job has got
	_m_loose_shape=''     # the job may have more nodes than it is sure of
	_m_shared=''          # the unit is an allocation, which tasks or jobs share
	_m_append='' _m_redirects='' _m_keep_spares='' _m_relays_output=''
}
_m_job_reset

_m_job_await_parents() { :; }
_m_job_find_unit() { _m_unit_is_among 0 "$_m_sched_element" 1; }

_m_nothing_to_do=@NOTHING_TO_DO@
_m_cannot_record=@CANNOT_RECORD@
_m_work_left=3 # the exit code of a slot or allocation that leaves tasks for others
_m_newline='
'

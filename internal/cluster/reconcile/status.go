package reconcile

import (
	"cmp"
	"fmt"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/jobscript"
	"github.com/muster/muster/internal/cluster/record"
)

// A change of message makes the poller ask the scheduler sooner, which is what a job with the second one waits for.
const (
	awaitingRecord = "it has left the queue, and its record has yet to show in StateDir"
	awaitingCause  = "it is ending, and the scheduler has yet to say why"
	awaitingRoom   = "the rest of it is queued as there is room, by whoever asks about it"
)

// report returns the status of a job or task. One that is final rests on records alone, so every process agrees.
func (d *decider) report(id executor.ID) executor.Report {
	j, n, err := d.Jobs.Find(id)
	if err != nil {
		return executor.Report{Err: err}
	}
	var s executor.Status
	switch {
	case n >= 0 && j.Pack != nil:
		s = d.packedStatus(j, n)
	case n >= 0:
		s = d.unitStatus(j, n)
	case j.Tasks > 0:
		s = d.tasksStatus(j)
	default:
		s = d.turnsStatus(j)
	}
	if err = d.troubles[j]; !j.Pooled() {
		err = cmp.Or(d.Queue.Err, err)
	}
	if err != nil && !s.State.Done() {
		return executor.Report{Err: err}
	}
	s.ID, s.Key, s.Name, s.Labels = id, j.Key, j.Name, j.Labels
	if j.Deferred && !s.State.Done() && s.Message == "" && len(j.Unsent()) > 0 {
		s.Message = awaitingRoom
	}
	s.Queue, s.Resources, s.Submitted = j.QueueName(), j.Resources, j.Submitted
	return executor.Report{Status: s}
}

func (d *decider) tasksStatus(j *record.Job) executor.Status {
	var s executor.Status
	if counts := j.Tally.Counts(); counts.Pending > 0 && counts.Running == 0 {
		s = d.waiting(j)
	}
	j.Tally.Apply(&s, j.Cancel != nil)
	j.AddRunning(&s)
	for _, u := range j.Open() {
		if unexplained(u) {
			s.Message = "part of " + awaitingCause
		}
	}
	if len(j.Unconfirmed()) > 0 {
		s.Message = "a Submit was cut short: submit the job again, with its Key, to queue the rest"
		if s.State == executor.Pending {
			s.Cause = executor.Unconfirmed
		}
	}
	s.NativeIDs = nil
	if j.Pack != nil {
		s.NativeIDs, s.Nodes = j.Pack.Places()
	}
	if s.NativeIDs == nil {
		for _, receipt := range j.Receipts {
			if receipt.Whole() {
				s.NativeIDs = append(s.NativeIDs, receipt.Native)
			}
		}
	}
	return s
}

func (d *decider) packedStatus(j *record.Job, n int) executor.Status {
	s := j.Pack.Recorded(n)
	switch {
	case s.State != executor.Pending:
		return s
	case j.Pack.Running():
		return queued()
	}
	return d.waiting(j)
}

func queued() executor.Status {
	return executor.Status{State: executor.Pending, Cause: executor.Queued, ExitCode: -1}
}

// waiting says why the next of a job's tasks has not begun.
func (d *decider) waiting(j *record.Job) executor.Status {
	for n, u := range j.Open() {
		if !u.Begun() {
			s := d.unitStatus(j, n)
			return executor.Status{State: s.State, Cause: s.Cause, Message: s.Message, Blocked: s.Blocked, ExpectedStart: s.ExpectedStart, ExitCode: -1}
		}
	}
	return queued()
}

// turnsStatus returns the status of a job without tasks, which is that of its present turn.
func (d *decider) turnsStatus(j *record.Job) executor.Status {
	turn := j.Turn()
	s := d.unitStatus(j, turn)
	if j.Kind != jobscript.Resume {
		return s
	}
	var earlier []string
	for n := range turn {
		before := j.Recorded(n)
		earlier, s.GPUType = append(earlier, before.NativeIDs...), cmp.Or(s.GPUType, before.GPUType)
		s.CPUTime, s.PeakMemory = s.CPUTime+before.CPUTime, max(s.PeakMemory, before.PeakMemory)
	}
	s.NativeIDs, s.Started = append(earlier, s.NativeIDs...), j.Recorded(0).Started
	if s.Resumes = turn; turn > 0 && !j.Units[turn].Begun() {
		s.Resumes--
	}
	if s.Cause == executor.TimedOut && turn == len(j.Units)-1 {
		s.Message = fmt.Sprintf("all %d turns are used: %s", len(j.Units), s.Message)
	}
	return s
}

// unexplained reports whether a unit has been ended by something that only the scheduler can name.
func unexplained(u *record.Unit) bool { return u.Exit != nil || (u.Stop != nil && u.Stop.Outside) }

// unitStatus adds to the records what the scheduler says.
func (d *decider) unitStatus(j *record.Job, n int) executor.Status {
	s := j.Recorded(n)
	if s.State.Done() {
		return s
	}
	if j.Pooled() {
		return d.pooledStatus(j, n)
	}
	submission := j.SubmissionOf(n)
	row, listed := d.Queue.rowOf(j, n)
	if listed && s.NativeIDs == nil {
		s.NativeIDs = []string{row.ID}
	}
	between := j.Requeues && listed && row.Phase == Waiting && row.Restarted
	if s.State == executor.Pending || between {
		s.State, s.Cause = executor.Pending, executor.Queued
	}
	switch u, failed := &j.Units[n], d.failedParent(j); {
	case failed != "":
		s.Cause, s.Message = executor.Upstream, upstreamMessage(failed)
	case u.Missing != nil && (!listed || !row.Alive()):
		s.Message = awaitingRecord
	case unexplained(u) && !between:
		s.Message = awaitingCause
	case s.State == executor.Running:
		if listed && row.Phase == Running {
			s.Message = row.Message
		}
	case listed && row.Phase == Waiting && row.Cause == executor.Upstream && j.Submissions[submission].Behind > 0 && len(j.Awaited()) == 0:
		// It waits for an earlier submission of the same job.
	case listed && row.Phase == Waiting:
		s.Cause, s.Message, s.Blocked = cmp.Or(row.Cause, executor.Queued), row.Message, row.Blocked
		// Slurm keeps showing an estimate that a hold has made void.
		if s.Cause != executor.Held && s.Cause != executor.Upstream && !s.Blocked {
			s.ExpectedStart = row.ExpectedStart
		}
	case listed:
	case j.Acceptance(submission) == nil && j.Deferred:
		if s.Cause, s.Message = executor.Quota, awaitingRoom; len(j.Awaited()) > 0 {
			s.Cause = executor.Upstream
		}
	case j.Acceptance(submission) == nil:
		s.Cause = executor.Unconfirmed
	case len(j.Awaited()) > 0:
		s.Cause = executor.Upstream
	}
	return s
}

package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/jobscript"
)

const awaitingRecord = "it has left the queue, and its record has yet to show in StateDir"

// report returns the status of a job or task. One that is final rests on records alone, so every process agrees.
func (s *selection) report(id executor.ID, v *view) executor.Report {
	j, n, err := s.find(id)
	if err != nil {
		return executor.Report{Err: err}
	}
	var status executor.Status
	switch {
	case n >= 0 && j.pack != nil:
		status = j.pack.status(n, v)
	case n >= 0:
		status = j.unitStatus(n, v)
	default:
		status = j.status(v)
	}
	if err := cmp.Or(v.err, j.trouble); err != nil && !status.State.Done() {
		return executor.Report{Err: err}
	}
	status.ID, status.Key, status.Name, status.Labels = id, j.Key, j.Name, j.Labels
	status.Queue, status.Resources, status.Submitted = j.Queue, j.Resources, j.submitted()
	return executor.Report{Status: status}
}

func (j *job) submitted() time.Time { return time.UnixMilli(j.Submitted) }

// status returns what changes about a job.
func (j *job) status(v *view) executor.Status {
	if j.Tasks == 0 {
		return j.turnsStatus(v)
	}
	var s executor.Status
	if counts := j.tally.Counts(); counts.Pending > 0 && counts.Running == 0 {
		s = j.waiting(v)
	}
	j.tally.Apply(&s, j.cancel != nil)
	if len(j.unconfirmed()) > 0 {
		s.Message = "a Submit was cut short: submit the job again, with its Key, to queue the rest"
		if s.State == executor.Pending {
			s.Cause = executor.Unconfirmed
		}
	}
	s.NativeIDs = nil
	if j.pack != nil {
		s.NativeIDs, s.Nodes = j.pack.places()
	}
	if s.NativeIDs == nil {
		for _, receipt := range j.receipts {
			if receipt.whole() {
				s.NativeIDs = append(s.NativeIDs, receipt.native)
			}
		}
	}
	return s
}

// waiting says why the next of a job's tasks has not begun.
func (j *job) waiting(v *view) executor.Status {
	for n, u := range j.open() {
		if !u.begun() {
			s := j.unitStatus(n, v)
			return executor.Status{State: s.State, Cause: s.Cause, Message: s.Message, ExitCode: -1}
		}
	}
	return executor.Status{State: executor.Pending, Cause: executor.Queued, ExitCode: -1}
}

// turnsStatus returns the status of a job without tasks, which is that of its present turn.
func (j *job) turnsStatus(v *view) executor.Status {
	turn := j.turn()
	s := j.unitStatus(turn, v)
	if j.Kind != jobscript.Resume {
		return s
	}
	var earlier []string
	for n := range turn {
		earlier = append(earlier, j.recorded(n).NativeIDs...)
	}
	s.NativeIDs, s.Started = append(earlier, s.NativeIDs...), j.recorded(0).Started
	if s.Resumes = turn; turn > 0 && !j.units[turn].begun() {
		s.Resumes--
	}
	if s.Cause == executor.TimedOut && turn == len(j.units)-1 {
		s.Message = fmt.Sprintf("all %d turns are used: %s", len(j.units), s.Message)
	}
	return s
}

// recorded returns a unit's status as far as its records go.
func (j *job) recorded(n int) executor.Status {
	u, p := &j.units[n], j.partOf(n)
	s := executor.Status{State: executor.Pending, ExitCode: -1}
	var native string
	if receipt := j.receipts[p]; receipt != nil && j.Parts[p].Elements == 1 {
		native = receipt.native
	}
	if u.begun() {
		s.State, s.Started, s.Nodes = executor.Running, latest(u.claim.time, j.submitted()), u.claim.nodes
		if u.claim.whole() && !sameNative(native, u.claim.native) {
			native = u.claim.native
		}
	}
	if native != "" {
		s.NativeIDs = []string{native}
	}
	if end := u.outcome(); end != nil {
		s.State, s.Cause, s.Message, s.ExitCode, s.PeakMemory = end.state, end.cause, end.message, end.exitCode, end.peak
		s.Ended = latest(end.time, s.Started, j.submitted())
		if cancel := j.cancelOf(n); s.State == executor.Canceled && cancel != nil {
			s.Message = cancel.message
		}
	}
	return s
}

// unitStatus adds what the scheduler says.
func (j *job) unitStatus(n int, v *view) executor.Status {
	s := j.recorded(n)
	if s.State.Done() {
		return s
	}
	p := j.partOf(n)
	row, listed := v.rowOf(j, n)
	if listed && s.NativeIDs == nil {
		s.NativeIDs = []string{row.ID}
	}
	if s.State == executor.Pending {
		s.Cause = executor.Queued
	}
	switch u := &j.units[n]; {
	case u.missing != nil && (!listed || !row.alive()):
		s.Message = awaitingRecord
	case s.State == executor.Running:
		if listed && row.Phase == Running {
			s.Message = row.Message
		}
	case listed && row.Phase == Waiting && row.Cause == executor.Upstream && j.Parts[p].Behind > 0 && len(j.awaited()) == 0:
		// It waits for an earlier part of the same job.
	case listed && row.Phase == Waiting:
		s.Cause, s.Message = cmp.Or(row.Cause, executor.Queued), row.Message
	case listed:
	case j.acceptance(p) == nil:
		s.Cause = executor.Unconfirmed
	case len(j.awaited()) > 0:
		s.Cause = executor.Upstream
	}
	return s
}

// latest keeps times in order, which come from the clocks of several machines.
func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// Package tally derives the status of a job from those of its tasks, the same way for every backend.
package tally

import (
	"fmt"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

// Tally follows a job's tasks. Each change costs the same however many tasks there are. It may be copied.
type Tally struct {
	counts         executor.Counts
	started, ended time.Time
	failure        failure

	cpuTime time.Duration // of those that have ended
	peak    resources.Bytes
	gpuType string
	mixed   bool // they have had GPUs of several models
}

// failure is how the failed task with the lowest index failed.
type failure struct {
	index    int
	cause    executor.Cause
	message  string
	exitCode int
}

// New returns a tally of that many tasks, all Pending.
func New(tasks int) Tally { return Tally{counts: executor.Counts{Pending: tasks}} }

// Move records that the task with that index has gone from a state that is not final to the given status.
func (t *Tally) Move(index int, from executor.State, to executor.Status) {
	*t.count(from)--
	*t.count(to.State)++
	if !to.Started.IsZero() && (t.started.IsZero() || to.Started.Before(t.started)) {
		t.started = to.Started
	}
	if to.Ended.After(t.ended) {
		t.ended = to.Ended
	}
	if t.peak = max(t.peak, to.PeakMemory); to.State.Done() {
		t.cpuTime += to.CPUTime
	}
	if to.GPUType != "" {
		t.gpuType, t.mixed = to.GPUType, t.mixed || (t.gpuType != "" && t.gpuType != to.GPUType)
	}
	if to.State == executor.Failed && (t.counts.Failed == 1 || index < t.failure.index) {
		t.failure = failure{index, to.Cause, to.Message, to.ExitCode}
	}
}

func (t *Tally) count(s executor.State) *int {
	switch s {
	case executor.Running:
		return &t.counts.Running
	case executor.Succeeded:
		return &t.counts.Succeeded
	case executor.Failed:
		return &t.counts.Failed
	case executor.Canceled:
		return &t.counts.Canceled
	default:
		return &t.counts.Pending
	}
}

// Counts returns how many tasks are in each state.
func (t *Tally) Counts() executor.Counts { return t.counts }

// Apply sets a job's State, Cause, Message, ExitCode, Started, Ended, Tasks and what its tasks have used. Canceled says
// that the job as a whole was canceled. A job that has not begun stays Pending with the Cause and Message that it came
// with, or Queued.
func (t *Tally) Apply(job *executor.Status, canceled bool) {
	c := t.counts
	job.Tasks, job.Started, job.Ended, job.ExitCode = c, t.started, time.Time{}, -1
	if job.CPUTime, job.PeakMemory, job.GPUType = t.cpuTime, t.peak, t.gpuType; t.mixed {
		job.GPUType = ""
	}
	if c.Pending > 0 && c.Running+c.Succeeded == 0 && t.started.IsZero() {
		job.State = executor.Pending
		if job.Cause == "" {
			job.Cause = executor.Queued
		}
		return
	}
	job.Cause, job.Message, job.Blocked, job.ExpectedStart = "", "", false, time.Time{}
	if c.Pending+c.Running > 0 {
		job.State = executor.Running
		return
	}
	job.Ended = t.ended
	total := c.Succeeded + c.Failed + c.Canceled
	switch {
	case c.Succeeded == total:
		job.State, job.ExitCode = executor.Succeeded, 0
	case c.Canceled > 0 && (canceled || c.Failed == 0):
		job.State = executor.Canceled
		job.Message = fmt.Sprintf("%d of %d tasks were canceled", c.Canceled, total)
	default:
		f := t.failure
		job.State, job.Cause, job.ExitCode = executor.Failed, f.cause, f.exitCode
		job.Message = fmt.Sprintf("%d of %d tasks failed; the first is task %d", c.Failed, total, f.index)
		if f.message != "" {
			job.Message += ": " + f.message
		}
	}
}

// AddRunning adds to a job's status what one of its tasks that is still running has used so far.
func AddRunning(job *executor.Status, cpuTime time.Duration, peak resources.Bytes) {
	job.CPUTime, job.PeakMemory = job.CPUTime+cpuTime, max(job.PeakMemory, peak)
}

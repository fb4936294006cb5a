package executortest

import (
	"cmp"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/gpuname"
	"github.com/muster/muster/internal/hostlist"
)

// terminated is the exit code of a command that SIGTERM ended.
const terminated = 128 + 15

// run is a task, or all of a job that has none, acting out one Outcome in each turn.
type run struct {
	job            *job
	task           int
	outcome        Outcome
	status         executor.Status
	stdout, stderr string
	made           map[string][]byte // its outputs, by Path

	endTurn func()        // how the present turn ends
	endsAt  time.Time     // when it does, unless it is stopped
	left    time.Duration // of the turn, while it is stopped
	stopped bool
	starts  int // counts the turns and continuations, so that the end that an earlier one queued is ignored
}

func (r *run) move(state executor.State, cause executor.Cause, message string) {
	from := r.status.State
	r.status.State, r.status.Cause, r.status.Message = state, cause, message
	r.status.Blocked = state == executor.Pending && r.outcome.Blocked
	if r.status.ExpectedStart = (time.Time{}); state == executor.Pending && r.outcome.ExpectedWait > 0 {
		r.status.ExpectedStart = r.job.scheduler.now.Add(r.outcome.ExpectedWait)
	}
	if ended := r.job.scheduler.ended; ended != nil && state.Done() {
		ended(r.job.submitted, r.task, r.status)
	}
	r.job.moved(r, from)
}

// later does something after d, unless the run has ended by then.
func (r *run) later(d time.Duration, do func()) {
	r.job.scheduler.after(d, func() {
		if !r.status.State.Done() {
			do()
		}
	})
}

// queue begins a turn.
func (r *run) queue() {
	o := r.job.scheduler.decide(r.job.submitted, r.task)
	r.outcome = o
	r.move(executor.Pending, cmp.Or(o.WaitCause, executor.Queued), o.Message)
	r.later(o.Wait, func() {
		switch o.Cause {
		case executor.Quota, executor.Capacity, executor.Upstream, executor.NotStarted:
			r.print()
			r.conclude(o.Cause, o.ExitCode, o.Message)
		default:
			r.job.waiting = append(r.job.waiting, r)
			r.job.fillSlots()
		}
	})
}

func (r *run) print() {
	r.stdout += r.outcome.Stdout
	r.stderr += r.outcome.Stderr
}

func (r *run) start() {
	o := r.outcome
	if r.status.Started.IsZero() {
		r.status.Started = r.job.scheduler.now
	} else {
		r.status.Resumes++
	}
	r.print()
	r.status.Nodes, _ = hostlist.Expand(o.Nodes)
	r.status.GPUType = cmp.Or(o.GPUType, gpuname.Split(r.status.Resources.GPU.Type)[0])
	r.move(executor.Running, "", "")
	r.left, r.endTurn = o.Run, func() { r.conclude(o.Cause, o.ExitCode, o.Message) }
	if limit := cmp.Or(r.status.Resources.Walltime, r.job.checked.Pack.Walltime); limit > 0 && o.Run > limit {
		r.left, r.endTurn = limit, func() { r.conclude(executor.TimedOut, terminated, "") }
	}
	r.proceed()
}

// proceed lets the rest of the turn go by.
func (r *run) proceed() {
	r.starts++
	r.stopped, r.endsAt = false, r.job.scheduler.now.Add(r.left)
	start := r.starts
	r.later(r.left, func() {
		if start == r.starts && !r.stopped {
			r.status.CPUTime, r.status.PeakMemory = r.status.CPUTime+r.outcome.CPUTime, max(r.status.PeakMemory, r.outcome.PeakMemory)
			r.endTurn()
		}
	})
}

// fatalSignals have the same numbers on every system.
var fatalSignals = map[string]int{"HUP": 1, "INT": 2, "QUIT": 3, "KILL": 9, "TERM": 15}

func (r *run) signal(name string) {
	switch number, fatal := fatalSignals[name]; {
	case r.status.State != executor.Running:
	case fatal:
		r.end(executor.Failed, executor.Exited, 128+number, "")
	case name == "STOP" && !r.stopped:
		r.stopped, r.left = true, r.endsAt.Sub(r.job.scheduler.now)
	case name == "CONT" && r.stopped:
		r.proceed()
	}
}

// conclude ends a turn.
func (r *run) conclude(cause executor.Cause, code int, message string) {
	if cause == "" && code != 0 {
		cause = executor.Exited
	}
	resume := r.job.checked.Resume
	if cause == executor.Exited && code == executor.ExitResume && resume != (executor.Resume{}) {
		cause = executor.TimedOut
	}
	switch missing := r.makeOutputs(); {
	case cause == executor.MissingOutput:
		r.end(executor.Failed, cause, 0, message)
	case cause == "" && missing != "":
		r.end(executor.Failed, executor.MissingOutput, 0, "the output "+missing+" is missing")
	case cause == executor.TimedOut && r.status.Resumes < resume.Times:
		r.queue()
	case cause == "" && r.outcome.WaitCause != "":
		r.end(executor.Succeeded, "", 0, "")
	case cause == "":
		r.end(executor.Succeeded, "", 0, message)
	case cause == executor.Exited:
		r.end(executor.Failed, cause, cmp.Or(code, 1), message)
	default:
		r.end(executor.Failed, cause, cmp.Or(code, -1), message)
	}
}

func (r *run) cancel(message string) {
	code := -1
	if r.status.State == executor.Running {
		code = terminated
	}
	r.end(executor.Canceled, "", code, message)
}

// end makes the run final, unless it is already.
func (r *run) end(state executor.State, cause executor.Cause, code int, message string) {
	if !r.status.State.Done() {
		r.status.ExitCode, r.status.Ended = code, r.job.scheduler.now
		r.move(state, cause, message)
	}
}

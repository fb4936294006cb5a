package reconcile

import (
	"cmp"
	"fmt"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/jobscript"
	"github.com/muster/muster/internal/cluster/record"
)

// evidence is what is known about a unit that has ended without a verdict.
type evidence struct {
	job    *record.Job
	number int
	unit   *record.Unit
	now    time.Time

	row     Row   // from the queue or the accounts. If neither has one, it is empty but for an ExitCode of -1
	fromLog Row   // from the scheduler's log
	outage  error // the accounts could not be asked
}

// certainOutcome returns the verdict that no late record could contradict, or nil.
func (e evidence) certainOutcome() *record.Record {
	u, row := e.unit, e.row
	ranOut := u.Begun() && row.Cause == executor.NotStarted // the scheduler is wrong: it did start
	stopped := u.Stop.Whole() && u.Stop.Outside
	switch {
	case u.Stop.Final():
		verdict := e.verdict(u.Stop.State, u.Stop.Cause, u.Stop.Message)
		if u.Stop.ExitCode >= 0 {
			verdict.ExitCode = u.Stop.ExitCode
		}
		return verdict
	case e.job.CancelOf(e.number) != nil && (row.Canceled || e.fromLog.Canceled || stopped || u.Claim == nil):
		return e.verdict(executor.Canceled, "", "")
	case row.Phase == Ended && row.Cause != "" && !ranOut:
		return e.verdict(executor.Failed, row.Cause, row.Message)
	case e.fromLog.Cause != "":
		return e.verdict(executor.Failed, e.fromLog.Cause, e.fromLog.Message)
	case row.Restarted && u.Begun() && !e.job.Requeues && (row.Phase == Waiting || row.ExitCode == jobscript.ExitNothingToDo):
		const message = "the scheduler requeued it, and a job runs only once"
		if stopped {
			return e.verdict(executor.Failed, executor.Preempted, message)
		}
		return e.verdict(executor.Failed, executor.NodeFailure, message)
	case row.Canceled:
		return e.verdict(executor.Canceled, "", row.Message)
	case u.Claim == nil && row.ExitCode == jobscript.ExitCannotRecord:
		return e.verdict(executor.Failed, executor.NotStarted, e.job.CannotRecord())
	case e.outage != nil:
		return nil
	case e.fromLog.Canceled:
		return e.verdict(executor.Canceled, "", e.fromLog.Message)
	case u.Exit.Whole() && u.Exit.Outside:
		verdict := e.verdict(executor.Failed, executor.Exited, "it was sent SIGTERM, and the scheduler does not say why")
		verdict.ExitCode = cmp.Or(verdict.ExitCode, record.Terminated)
		return verdict
	case u.Exit.Whole():
		return e.verdict(executor.Failed, executor.Exited, "")
	case row.Signaled && u.Begun() && u.Verdict == nil && row.ExitCode == 128+9:
		return e.verdict(executor.Failed, executor.Exited, "the job's script was killed")
	}
	return nil
}

// presumedOutcome returns the verdict once the unit's own has had its time to show.
func (e evidence) presumedOutcome() *record.Record {
	code, begun := e.row.ExitCode, e.unit.Begun()
	const byScheduler = "the job left no record; this is the scheduler's exit code"
	switch {
	case begun && code == 0:
		// The script exits with 0 only if its command did.
		return e.verdict(executor.Succeeded, "", byScheduler)
	case e.job.CancelOf(e.number) != nil:
		return e.verdict(executor.Canceled, "", "")
	case begun && code == executor.ExitResume && e.job.Kind == jobscript.Resume:
		return e.verdict(executor.Failed, executor.TimedOut, "it asked for another turn")
	case begun && code > 0 && code != jobscript.ExitNothingToDo:
		return e.verdict(executor.Failed, executor.Exited, byScheduler)
	case code > 0 && code != jobscript.ExitNothingToDo:
		return e.verdict(executor.Failed, executor.NotStarted, fmt.Sprintf("the job's script ended with exit code %d before it began the command", code))
	case begun:
		return e.verdict(executor.Failed, executor.Lost, "it began, and has left the queue with no record of its end")
	}
	return e.verdict(executor.Failed, executor.Lost, "it has left the queue without having begun")
}

// mayBeNodeFault reports whether the unit has ended as one does whose node could not start it. A scheduler that may not
// requeue such a job cancels it, or says that its script has exited with 1.
func (e evidence) mayBeNodeFault() bool {
	row := e.row
	return row.Nodes != "" && e.unit.Claim == nil && e.job.CancelOf(e.number) == nil && (row.Canceled || (row.Cause == "" && row.ExitCode == 1))
}

// verdict adds the best exit code and time that the evidence has.
func (e evidence) verdict(state executor.State, cause executor.Cause, message string) *record.Record {
	r := record.Verdict(e.now, state, cause, message)
	r.CPU, r.Peak = e.unit.Used()
	r.CPU, r.Peak = max(r.CPU, e.row.CPUTime), max(r.Peak, e.row.PeakMemory)
	if e.row.Phase == Ended && !e.row.Ended.IsZero() {
		r.Time = e.row.Ended
	}
	switch {
	case e.unit.Exit.Whole():
		r.ExitCode, r.Time = e.unit.Exit.ExitCode, e.unit.Exit.Time
	case e.unit.Begun() && e.row.Phase == Ended && e.row.ExitCode != jobscript.ExitNothingToDo:
		r.ExitCode = e.row.ExitCode
	}
	return r
}

package cluster

import (
	"cmp"
	"fmt"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/jobscript"
)

// terminated is the exit code after SIGTERM.
const terminated = 128 + 15

// inquest is the evidence about a unit that has ended without a verdict.
type inquest struct {
	job    *job
	number int
	unit   *unit

	row      Row   // from the queue or the accounts. If neither has one, it is empty but for an ExitCode of -1
	farewell Row   // from the scheduler's log
	outage   error // the accounts could not be asked
}

// evident returns the verdict that no late record could contradict, or nil.
func (c *inquest) evident() *record {
	u, row := c.unit, c.row
	ranOut := u.begun() && row.Cause == executor.NotStarted // the scheduler is wrong: it did start
	var stopped bool
	if u.stop.whole() {
		stopped = u.stop.outside
	}
	switch {
	case u.stop.final():
		verdict := c.verdict(u.stop.state, u.stop.cause, u.stop.message)
		if u.stop.exitCode >= 0 {
			verdict.exitCode = u.stop.exitCode
		}
		return verdict
	case c.job.cancelOf(c.number) != nil && (row.Canceled || c.farewell.Canceled || stopped || u.claim == nil):
		return c.verdict(executor.Canceled, "", "")
	case row.Phase == Ended && row.Cause != "" && !ranOut:
		return c.verdict(executor.Failed, row.Cause, row.Message)
	case c.farewell.Cause != "":
		return c.verdict(executor.Failed, c.farewell.Cause, c.farewell.Message)
	case row.Restarted && u.begun() && (row.Phase == Waiting || row.ExitCode == jobscript.ExitNothingToDo):
		const message = "the scheduler requeued it, and a job runs only once"
		if stopped {
			return c.verdict(executor.Failed, executor.Preempted, message)
		}
		return c.verdict(executor.Failed, executor.NodeFailure, message)
	case row.Canceled:
		return c.verdict(executor.Canceled, "", row.Message)
	case u.claim == nil && row.ExitCode == jobscript.ExitCannotRecord:
		return c.verdict(executor.Failed, executor.NotStarted, "the node cannot read or write StateDir: "+c.job.dir)
	case c.outage != nil:
		return nil
	case c.farewell.Canceled:
		return c.verdict(executor.Canceled, "", c.farewell.Message)
	case u.exit.whole() && u.exit.outside:
		verdict := c.verdict(executor.Failed, executor.Exited, "it was sent SIGTERM, and the scheduler does not say why")
		verdict.exitCode = cmp.Or(verdict.exitCode, terminated)
		return verdict
	case u.exit.whole():
		return c.verdict(executor.Failed, executor.Exited, "")
	case row.Signaled && u.begun() && u.verdict == nil && row.ExitCode == 128+9:
		return c.verdict(executor.Failed, executor.Exited, "the job's script was killed")
	}
	return nil
}

// presumed returns the verdict once the unit's own has had its time to show.
func (c *inquest) presumed() *record {
	code, begun := c.row.ExitCode, c.unit.begun()
	const byScheduler = "the job left no record; this is the scheduler's exit code"
	switch {
	case begun && code == 0:
		// The script exits with 0 only if its command did.
		return c.verdict(executor.Succeeded, "", byScheduler)
	case c.job.cancelOf(c.number) != nil:
		return c.verdict(executor.Canceled, "", "")
	case begun && code == executor.ExitResume && c.job.Kind == jobscript.Resume:
		return c.verdict(executor.Failed, executor.TimedOut, "it asked for another turn")
	case begun && code > 0 && code != jobscript.ExitNothingToDo:
		return c.verdict(executor.Failed, executor.Exited, byScheduler)
	case code > 0 && code != jobscript.ExitNothingToDo:
		return c.verdict(executor.Failed, executor.NotStarted, fmt.Sprintf("the job's script ended with exit code %d before it began the command", code))
	case begun:
		return c.verdict(executor.Failed, executor.Lost, "it began, and has left the queue with no record of its end")
	}
	return c.verdict(executor.Failed, executor.Lost, "it has left the queue without having begun")
}

// verdict adds the best exit code and time that the evidence has.
func (c *inquest) verdict(state executor.State, cause executor.Cause, message string) *record {
	r := ending(state, cause, message)
	r.peak = c.row.PeakMemory
	if c.row.Phase == Ended && !c.row.Ended.IsZero() {
		r.time = c.row.Ended
	}
	switch {
	case c.unit.exit.whole():
		r.exitCode, r.time = c.unit.exit.exitCode, c.unit.exit.time
	case c.unit.begun() && c.row.Phase == Ended && c.row.ExitCode != jobscript.ExitNothingToDo:
		r.exitCode = c.row.ExitCode
	}
	return r
}

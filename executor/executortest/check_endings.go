package executortest

import (
	"time"

	"github.com/muster/muster/executor"
)

// endingChecks cover the ways in which a process ends, or never starts. Most of their jobs have a child in the
// background, which must not outlive them.
var endingChecks = append([]check{
	{name: "Resume/TimeOut", run: checkResumeAfterTimeOut, uses: []feature{useResume}},
	{name: "Resume/Warning", run: checkResumeWarning, uses: []feature{useResume}},
	{name: "Resume/DiesOfWarning", run: checkResumeDiesOfWarning, uses: []feature{useResume}},
	{name: "TimeOutWithExitZero", run: checkTimeOutWithExitZero},
	{name: "TimeOutIgnored", run: checkTimeOutIgnored, uses: []feature{useGrace}},
	{name: "CancelWithExitZero", run: checkCancelWithExitZero},
	{name: "CancelIgnored", run: checkCancelIgnored, uses: []feature{useGrace}},
	{name: "Grace", run: checkGrace, uses: []feature{useGrace}},
	{name: "SignalCaught", run: checkSignalCaught, uses: []feature{useSignal}},
	{name: "SignalKill", run: checkSignalKill, uses: []feature{useSignal}},
	{name: "OwnSignal", run: checkOwnSignal},
	{name: "Orphans", run: checkOrphans},
	{name: "NotStarted", run: checkNotStarted},
}, bothLayouts(
	taskCheck{name: "Endings", run: checkTaskEndings},
	taskCheck{name: "Signal", run: checkTaskSignal, uses: []feature{useSignal}},
)...)

func (c *checkContext) catching(signal, code string) executor.Job {
	return c.scripted("trap", map[string]string{"CATCH": signal, "CODE": code})
}

func checkTimeOutWithExitZero(c *checkContext) {
	job := c.catching("TERM", "0")
	job.Resources.Walltime = shortWalltime
	c.ends(c.submit(job), executor.Failed, executor.TimedOut)
	c.noProcesses()
}

func checkTimeOutIgnored(c *checkContext) {
	job := c.scripted("stubborn", nil)
	job.Resources.Walltime, job.Grace = shortWalltime, time.Second
	c.ends(c.submit(job), executor.Failed, executor.TimedOut)
	c.noProcesses()
}

func checkCancelWithExitZero(c *checkContext) {
	id := c.submit(c.catching("TERM", "0"))
	c.ready(id)
	c.cancel(id)
	c.ends(id, executor.Canceled, "")
	c.noProcesses()
}

func checkCancelIgnored(c *checkContext) {
	job := c.scripted("stubborn", nil)
	job.Grace = time.Second
	id := c.submit(job)
	c.ready(id)
	c.cancel(id)
	c.ends(id, executor.Canceled, "")
	c.noProcesses()
}

// checkGrace would also run out of time if a job that has exited were held for the rest of its grace.
func checkGrace(c *checkContext) {
	job := c.scripted("slow_exit", nil)
	job.Grace = 3 * time.Minute
	job.Resources.Walltime = 10 * time.Minute
	id := c.submit(job)
	c.ready(id)
	c.cancel(id)
	c.ends(id, executor.Canceled, "")
	equal(c, "output once the job is Canceled", c.stdout(id), "ready\nsaved\n")
}

func checkSignalCaught(c *checkContext) {
	// A shell starts a background command with INT ignored, which a job script must undo.
	for _, signal := range []string{"USR1", "INT"} {
		id := c.submit(c.catching(signal, "7"))
		c.ready(id)
		c.accepted(c.ex.Signal(c.ctx, signal, id), "Signal")
		c.exits(id, 7)
		equal(c, "output", c.stdout(id), "ready\ncaught\n")
	}
}

func checkSignalKill(c *checkContext) {
	id := c.submit(c.scripted("stubborn", nil))
	c.ready(id)
	c.accepted(c.ex.Signal(c.ctx, "KILL", id), "Signal")
	c.exits(id, 128+9)
	c.noProcesses()
}

func checkTaskSignal(c *checkContext, pack executor.Pack) {
	job := c.catching("USR1", "7")
	job.Tasks, job.Pack = make([]executor.Task, 2), pack
	id := c.submit(job)
	for i := range job.Tasks {
		c.ready(id.Task(i))
		c.accepted(c.ex.Signal(c.ctx, "USR1", id.Task(i)), "Signal to a task")
		c.exits(id.Task(i), 7)
	}
}

func checkOwnSignal(c *checkContext) {
	c.exits(c.submit(c.shell(`kill -TERM $$; sleep 60`)), 128+15)
}

// checkOrphans has a child that still holds the job's output open.
func checkOrphans(c *checkContext) {
	equal(c, "output", c.output(c.shell(`sleep 3600 & echo done`)), "done\n")
	c.noProcesses()
}

func checkTaskEndings(c *checkContext, pack executor.Pack) {
	job := c.job(executor.Job{Command: []string{"sh", "-c"}, Pack: pack})
	for _, line := range []string{`sleep 3600 &`, `kill -TERM $$; sleep 60`, `cat; cd /; exit 2`, `echo undisturbed`} {
		job.Tasks = append(job.Tasks, executor.Task{Args: []string{line}})
	}
	id := c.submit(job)
	c.tasksEnd(id, executor.Counts{Succeeded: 2, Failed: 2})
	c.exits(id.Task(1), 128+15)
	c.exits(id.Task(2), 2)
	equal(c, "output of the last task", c.stdout(id.Task(3)), "undisturbed\n")
	c.noProcesses()
}

func checkNotStarted(c *checkContext) {
	noDir := c.shell("true")
	noDir.Dir = "/no/such/directory"
	ids := map[string]executor.ID{
		"no-such-command":  c.submit(c.job(executor.Job{Command: []string{"no-such-command"}})),
		"/no/such/command": c.submit(c.job(executor.Job{Command: []string{"/no/such/command"}})),
		"/etc/passwd":      c.submit(c.job(executor.Job{Command: []string{"/etc/passwd"}})),
		noDir.Dir:          c.submit(noDir),
	}
	for culprit, id := range ids {
		s := c.ends(id, executor.Failed, executor.NotStarted)
		c.contains("Message and standard error", s.Message+c.logs(id, executor.LogOptions{Stderr: true}), culprit)
	}
}

// resumesOnce runs turns.sh, which needs a second turn, and returns its output.
func (c *checkContext) resumesOnce(onWarning string, walltime, warn time.Duration) string {
	c.Helper()
	job := c.scripted("turns", map[string]string{"ON_WARNING": onWarning})
	job.Resources.Walltime, job.Resume = walltime, executor.Resume{Times: 2, Warn: warn}
	id := c.submit(job)
	equal(c, "Resumes", c.succeeds(id).Resumes, 1)
	return c.stdout(id)
}

func checkResumeAfterTimeOut(c *checkContext) {
	equal(c, "output", c.resumesOnce("", shortWalltime, 0), "turn 0\nturn 1\n")
}

// The deadline is far off, so only the warning can end the first turn in time.
const warnedWalltime = 5 * time.Minute

func checkResumeWarning(c *checkContext) {
	equal(c, "output", c.resumesOnce("exit", warnedWalltime, warnedWalltime-shortWalltime), "turn 0\nwarned\nturn 1\n")
}

func checkResumeDiesOfWarning(c *checkContext) {
	equal(c, "output", c.resumesOnce("", warnedWalltime, warnedWalltime-shortWalltime), "turn 0\nturn 1\n")
}

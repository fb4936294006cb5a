package executortest

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

// supervisionChecks hold whatever stands between a scheduler and a command to the contract in docs/supervision.md.
var supervisionChecks = append([]check{
	{name: "Supervision/SignalReachesChildren", run: checkSignalReachesChildren, uses: []feature{useSignal}},
	{name: "Supervision/WarningReachesChildren", run: checkWarningReachesChildren, uses: []feature{useResume}},
	{name: "Supervision/DefaultGrace", run: checkDefaultGrace},
	{name: "Supervision/PackWalltime", run: checkPackWalltime, uses: []feature{useTasks}},
	{name: "Supervision/SetupEndsEarly", run: checkSetupEndsEarly, uses: []feature{useSetup}},
	{name: "Supervision/SetupLeavesThings", run: checkSetupLeavesThings, uses: []feature{useSetup}},
	{name: "Supervision/SetupIsNoWalltime", run: checkSetupIsNoWalltime, uses: []feature{useSetup}},
}, bothLayouts(
	taskCheck{name: "Interrupt", run: checkTaskInterrupt, uses: []feature{useSignal}},
)...)

// withCatchingChild is a command that outlives USR1, and ends well only once its child has had that signal.
func (c *checkContext) withCatchingChild() executor.Job {
	return c.shell(`trap : USR1; sh -c 'trap "echo caught; exit 0" USR1; echo ready; while :; do sleep 1; done' 2>/dev/null`)
}

func checkSignalReachesChildren(c *checkContext) {
	id := c.submit(c.withCatchingChild())
	c.ready(id)
	c.accepted(c.ex.Signal(c.ctx, "USR1", id), "Signal")
	c.succeeds(id)
}

func checkWarningReachesChildren(c *checkContext) {
	job := c.withCatchingChild()
	job.Resources.Walltime, job.Resume = 5*time.Minute, executor.Resume{Times: 1, Warn: 5*time.Minute - 15*time.Second}
	equal(c, "output", c.output(job), "ready\ncaught\n")
}

// checkDefaultGrace allows for a site whose own grace is a few seconds.
func checkDefaultGrace(c *checkContext) {
	id := c.submit(c.shell(`trap 'sleep 1; echo saved; exit 1' TERM; echo ready; while :; do sleep 1 & wait; done`))
	c.ready(id)
	c.cancel(id)
	c.ends(id, executor.Canceled, "")
	equal(c, "output", c.stdout(id), "ready\nsaved\n")
}

func checkPackWalltime(c *checkContext) {
	job := c.shell(`sleep 600`)
	job.Resources.Walltime = 0
	job.Tasks, job.Pack = make([]executor.Task, 1), executor.Pack{Walltime: shortWalltime}
	c.ends(c.submit(job).Task(0), executor.Failed, executor.TimedOut)
}

func checkSetupEndsEarly(c *checkContext) {
	for i, setup := range []string{"exec sh", "exit 0", "trap true EXIT; exit 0", "trap true EXIT; false"} {
		at := c.at(executor.Site{Namespace: fmt.Sprint(c.site.Namespace, "-setup", i), Setup: setup})
		id := at.submit(at.acting(act{out: "ran"}))
		at.ends(id, executor.Failed, executor.NotStarted)
		equal(at, "output after "+setup, at.stdout(id), "")
	}
}

func checkSetupLeavesThings(c *checkContext) {
	const secret = "s3cr3t-v4lue"
	c = c.withSetup("(sleep 1; echo listening) &\ntrap 'exit 9' EXIT\nset -x")
	job := c.shell(`sleep 2`)
	job.Env = map[string]string{"TOKEN": secret}
	id := c.submit(job)
	s := c.succeeds(id)
	if said := s.Message + c.stdout(id) + c.logs(id, executor.LogOptions{Stderr: true}); strings.Contains(said, secret) {
		c.Errorf("the trace that Setup turned on shows a value of Env: %q", said)
	}
}

func checkSetupIsNoWalltime(c *checkContext) {
	const walltime = 8 * time.Second
	c = c.withSetup("sleep 6")
	job := c.shell(`sleep 3`)
	job.Resources.Walltime = walltime
	c.succeeds(c.submit(job))
}

// checkTaskInterrupt accepts a refusal, since some shells cannot start a background command that hears these.
func checkTaskInterrupt(c *checkContext, pack executor.Pack) {
	job := c.shell(`trap 'exit 7' INT QUIT; echo ready; while :; do sleep 1; done`)
	job.Tasks, job.Pack = make([]executor.Task, 2), pack
	id := c.submit(job)
	for i, signal := range []string{"INT", "QUIT"} {
		c.ready(id.Task(i))
		err := c.ex.Signal(c.ctx, signal, id.Task(i))
		if errors.Is(err, resources.ErrUnsupported) {
			return
		}
		c.ok(err, "Signal to a task")
		c.exits(id.Task(i), 7)
	}
}

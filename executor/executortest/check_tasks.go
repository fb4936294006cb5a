package executortest

import (
	"errors"
	"fmt"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

var taskChecks = bothLayouts(
	taskCheck{name: "Walltime", run: checkTaskWalltime},
	taskCheck{name: "Outcomes", run: checkTaskOutcomes},
	taskCheck{name: "Only", run: checkOnly},
	taskCheck{name: "CancelOne", run: checkCancelOneTask},
	taskCheck{name: "CancelWaiting", run: checkCancelWaitingTask, uses: []feature{useAfter}},
	taskCheck{name: "CancelAll", run: checkCancelAllTasks},
	taskCheck{name: "CancelReason", run: checkTaskCancelReason},
)

// taskCheck is a check that must hold with and without a Pack.
type taskCheck struct {
	name string
	uses []feature
	run  func(*checkContext, executor.Pack)
}

func bothLayouts(taskChecks ...taskCheck) []check {
	var checks []check
	for _, tc := range taskChecks {
		uses := append([]feature{useTasks}, tc.uses...)
		checks = append(checks,
			check{"Tasks/" + tc.name, uses, func(c *checkContext) { tc.run(c, executor.Pack{}) }},
			check{"Pack/" + tc.name, uses, func(c *checkContext) { tc.run(c, executor.Pack{Allocations: 1, Slots: 2}) }})
	}
	return checks
}

// tasksEnd waits for the job to be final, checking all the way that its counts add up.
func (c *checkContext) tasksEnd(id executor.ID, want executor.Counts) {
	c.Helper()
	total := func(n executor.Counts) int { return n.Pending + n.Running + n.Succeeded + n.Failed + n.Canceled }
	s := c.await(id, "final", func(s executor.Status) bool {
		equal(c, fmt.Sprintf("the sum of %+v", s.Tasks), total(s.Tasks), total(want))
		return s.State.Done()
	})
	equal(c, "Tasks", s.Tasks, want)
}

func checkTaskOutcomes(c *checkContext, pack executor.Pack) {
	acts := []act{{out: "zero"}, {out: "one", err: "oops", exit: 3}, {}, {out: "three", exit: 4}, {out: "four\nlines"}}
	job := c.actingTasks(acts...)
	job.Key, job.Pack = "tasks", pack
	if pack.Slots > 0 {
		job.Pack.Allocations = 2
	}
	id := c.submit(job)
	equal(c, "ID of a second Submit", c.submit(job), id)
	c.tasksEnd(id, executor.Counts{Succeeded: 3, Failed: 2})
	c.exits(id, 3)

	other := c.reopened()
	tasks := other.list(executor.Filter{TasksOf: id})
	equal(c, "number of tasks listed", len(tasks), len(acts))
	for i, s := range tasks {
		equal(c, "task ID", s.ID, id.Task(i))
		equal(c, "task ExitCode", s.ExitCode, acts[i].exit)
		c.inOrder("a task's Started and Ended", s.Started, s.Ended)
		equal(c, "task output", other.stdout(s.ID), asLine(acts[i].out))
	}
	c.exits(id.Task(3), 4)
	equal(c, "task's standard error", c.logs(id.Task(1), executor.LogOptions{Stderr: true}), "oops\n")
	equal(c, "task output from an offset", c.logs(id.Task(4), executor.LogOptions{Offset: 5}), "lines\n")
	equal(c, "end of task output", c.logs(id.Task(0), executor.LogOptions{Offset: -3}), "ro\n")

	failed := c.list(executor.Filter{TasksOf: id, States: []executor.State{executor.Failed}})
	equal(c, "failed tasks listed", idsOf(failed), []executor.ID{id.Task(1), id.Task(3)})
	equal(c, "jobs listed", idsOf(c.list(executor.Filter{})), []executor.ID{id})
	_, err := c.ex.Status(c.ctx, id.Task(len(acts)))
	c.fails("Status of a task past the last", err, executor.ErrNotFound)
}

func asLine(text string) string {
	if text == "" {
		return ""
	}
	return text + "\n"
}

func checkOnly(c *checkContext, pack executor.Pack) {
	job := c.actingTasks(act{exit: 1}, act{out: "one"}, act{exit: 1}, act{out: "three"})
	job.Only, job.Pack = []int{3, 1}, pack
	id := c.submit(job)
	c.tasksEnd(id, executor.Counts{Succeeded: 2})
	c.succeeds(id)
	equal(c, "tasks listed", idsOf(c.list(executor.Filter{TasksOf: id})), []executor.ID{id.Task(1), id.Task(3)})
	equal(c, "output of task 3", c.stdout(id.Task(3)), "three\n")
	_, err := c.ex.Status(c.ctx, id.Task(0))
	c.fails("Status of a task that was left out", err, executor.ErrNotFound)
}

func checkTaskWalltime(c *checkContext, pack executor.Pack) {
	job := c.actingTasks(holding, act{}, act{})
	job.Pack, job.Resources.Walltime = pack, shortWalltime
	id := c.submit(job)
	c.tasksEnd(id, executor.Counts{Succeeded: 2, Failed: 1})
	c.ends(id.Task(0), executor.Failed, executor.TimedOut)
	c.ends(id, executor.Failed, executor.TimedOut)
}

// cancelTask cancels a task that is in that state, or skips the check if the backend may refuse to.
func (c *checkContext) cancelTask(id executor.ID, state executor.State) {
	c.Helper()
	err := c.ex.Cancel(c.ctx, id)
	if c.suite.NoTaskCancel && errors.Is(err, resources.ErrUnsupported) {
		equal(c, "State after a refused Cancel", c.status(id).State, state)
		c.Skipf("refused: %v", err)
	}
	c.ok(err, "Cancel of a task")
}

func checkCancelWaitingTask(c *checkContext, pack executor.Pack) {
	gate := c.submit(c.acting(holding))
	job := c.actingTasks(act{}, act{out: "ran"}, act{})
	job.Pack = pack
	id := c.submitAfter(job, anyOutcome(gate))
	c.cancelTask(id.Task(1), executor.Pending)
	c.cancel(gate)
	c.tasksEnd(id, executor.Counts{Succeeded: 2, Canceled: 1})
	equal(c, "Started of the canceled task is zero", c.ends(id.Task(1), executor.Canceled, "").Started.IsZero(), true)
	equal(c, "its output", c.stdout(id.Task(1)), "")
}

func checkCancelOneTask(c *checkContext, pack executor.Pack) {
	job := c.actingTasks(holding, holding, act{})
	job.Pack = pack
	id := c.submit(job)
	for i := range 2 {
		// The second is seen running after the first has gone, so it was not disturbed.
		c.ready(id.Task(i))
		c.cancelTask(id.Task(i), executor.Running)
		c.ends(id.Task(i), executor.Canceled, "")
	}
	c.tasksEnd(id, executor.Counts{Succeeded: 1, Canceled: 2})
	c.ends(id, executor.Canceled, "")
}

func checkCancelAllTasks(c *checkContext, pack executor.Pack) {
	job := c.actingTasks(holding, holding, holding)
	job.Pack = pack
	id := c.submit(job)
	c.await(id, "running a task", func(s executor.Status) bool { return s.Tasks.Running > 0 })
	c.cancel(id)
	c.tasksEnd(id, executor.Counts{Canceled: 3})
	c.ends(id, executor.Canceled, "")
	for _, s := range c.list(executor.Filter{TasksOf: id}) {
		equal(c, "task State", s.State, executor.Canceled)
	}
	c.ok(c.ex.Forget(c.ctx, id), "Forget")
	_, err := c.ex.Status(c.ctx, id.Task(0))
	c.fails("Status of a forgotten job's task", err, executor.ErrNotFound)
}

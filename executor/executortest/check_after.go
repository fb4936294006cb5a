package executortest

import (
	"github.com/muster/muster/executor"
)

var afterChecks = []check{
	{name: "After/Failure", run: checkAfterFailure, uses: []feature{useAfter}},
	{name: "After/Cancel", run: checkAfterCancel, uses: []feature{useAfter}},
	{name: "After/Ended", run: checkAfterEnded, uses: []feature{useAfter}},
	{name: "After/Unknown", run: checkAfterUnknown, uses: []feature{useAfter}},
	{name: "After/SubmittedTwice", run: checkAfterSubmittedTwice, uses: []feature{useAfter}},
	{name: "After/Tasks", run: checkAfterTasks, uses: []feature{useAfter, useTasks}},
	{name: "After/Resume", run: checkAfterResume, uses: []feature{useAfter, useResume}},
	{name: "After/ResumeFails", run: checkAfterResumeFails, uses: []feature{useAfter, useResume}},
}

func (c *checkContext) submitAfter(job executor.Job, after ...executor.Dependency) executor.ID {
	c.Helper()
	job.After = after
	return c.submit(job)
}

func (c *checkContext) child(after ...executor.Dependency) executor.ID {
	c.Helper()
	return c.submitAfter(c.acting(act{out: "ran"}), after...)
}

func success(id executor.ID) executor.Dependency { return executor.Dependency{ID: id} }

func anyOutcome(id executor.ID) executor.Dependency {
	return executor.Dependency{ID: id, AnyOutcome: true}
}

func (c *checkContext) failsUpstream(id executor.ID) {
	c.Helper()
	s := c.ends(id, executor.Failed, executor.Upstream)
	equal(c, "ExitCode of a job that never ran", s.ExitCode, -1)
	equal(c, "its output", c.stdout(id), "")
}

func checkAfterFailure(c *checkContext) {
	good, bad := c.submit(c.acting(act{})), c.submit(c.acting(act{exit: 1}))
	child := c.child(success(good), success(bad))
	grandchild := c.child(success(child))
	cleanup := c.child(success(good), anyOutcome(grandchild))
	c.failsUpstream(child)
	c.failsUpstream(grandchild)
	c.succeeds(cleanup)
}

func checkAfterCancel(c *checkContext) {
	parent := c.submit(c.acting(holding))
	strict, lenient, withdrawn := c.child(success(parent)), c.child(anyOutcome(parent)), c.child(anyOutcome(parent))
	c.ready(parent)
	for _, id := range []executor.ID{strict, lenient} {
		c.await(id, "waiting for its parent", func(s executor.Status) bool {
			return s.State == executor.Pending && s.Cause == executor.Upstream
		})
	}
	equal(c, "output before the start", c.stdout(lenient), "")

	c.cancel(withdrawn)
	s := c.ends(withdrawn, executor.Canceled, "")
	equal(c, "ExitCode of a job canceled before its start", s.ExitCode, -1)
	equal(c, "its Started is zero", s.Started.IsZero(), true)

	c.cancel(parent)
	c.failsUpstream(strict)
	c.succeeds(lenient)
	c.unchanged(s)
	equal(c, "output of the canceled child", c.stdout(withdrawn), "")
}

func checkAfterEnded(c *checkContext) {
	good, bad := c.submit(c.acting(act{})), c.submit(c.acting(act{exit: 1}))
	c.succeeds(good)
	c.exits(bad, 1)

	other := c.reopened()
	other.failsUpstream(other.child(success(bad)))
	live := other.submitAfter(c.acting(holding), success(good), anyOutcome(bad))
	c.failsFor(good, "Forget of a job that a live one depends on", other.ex.Forget(c.ctx, good), executor.ErrWrongState)
	other.ready(live)
	other.cancel(live)
	other.ends(live, executor.Canceled, "")
	c.ok(other.ex.Forget(c.ctx, good), "Forget once the dependent job has ended")
}

// checkAfterSubmittedTwice would have a child follow a duplicate of its parent, which does nothing and ends well.
func checkAfterSubmittedTwice(c *checkContext) {
	job := c.acting(holding)
	parent := c.raceCopies(job)
	child := c.child(success(parent))
	c.ready(parent)
	c.raceCopies(job)
	late := c.child(success(parent))
	c.cancel(parent)
	c.failsUpstream(child)
	c.failsUpstream(late)
}

func checkAfterUnknown(c *checkContext) {
	c.child(success(c.submit(c.acting(act{}))))
	job := c.acting(act{})
	job.Key, job.After = "orphan", []executor.Dependency{success(executor.IDFor("never submitted"))}
	_, err := c.ex.Submit(c.ctx, job)
	if err == nil {
		c.Fatal("Submit accepted a dependency on no job")
	}
	c.contains("the refusal", err.Error(), "After")
	_, err = c.ex.Status(c.ctx, executor.IDFor(job.Key))
	c.fails("Status of the refused job", err, executor.ErrNotFound)
}

func checkAfterTasks(c *checkContext) {
	packed := c.actingTasks(act{}, act{}, act{})
	packed.Pack = executor.Pack{Allocations: 2, Slots: 1}
	good, bad := c.submit(packed), c.submit(c.actingTasks(act{}, act{exit: 1}))
	released := c.submitAfter(c.actingTasks(act{}, act{}), success(good))
	doomed := c.submitAfter(c.actingTasks(act{}, act{}), success(bad))
	packed.Pack.Allocations = 1
	c.tasksEnd(c.submitAfter(packed, success(doomed)), executor.Counts{Failed: 3})

	c.tasksEnd(doomed, executor.Counts{Failed: 2})
	c.ends(doomed, executor.Failed, executor.Upstream)
	c.failsUpstream(doomed.Task(1))
	c.inOrder("the parent's end and the child's start", c.succeeds(good).Ended, c.succeeds(released).Started)
}

func checkAfterResume(c *checkContext) {
	job := c.acting(act{turns: 1})
	job.Resume.Times = 2
	parent := c.submit(job)
	c.succeeds(c.child(success(parent)))
	equal(c, "the parent's Resumes", c.succeeds(parent).Resumes, 1)
}

// checkAfterResumeFails has a parent that fails with a turn to spare, and a child that has turns of its own.
func checkAfterResumeFails(c *checkContext) {
	parent := c.submitResuming(act{turns: 1, exit: 3}, 2)
	job := c.acting(act{out: "ran"})
	job.Resume.Times = 1
	c.failsUpstream(c.submitAfter(job, success(parent)))
	equal(c, "the parent's Resumes", c.exits(parent, 3).Resumes, 1)
}

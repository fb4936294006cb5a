package executortest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

// jobChecks follow one plain job from Plan to Forget.
var jobChecks = []check{
	{name: "Walltime", run: checkWalltime},
	{name: "ExitCodes", run: checkExitCodes},
	{name: "Plan", run: checkPlan},
	{name: "Refusals", run: checkRefusals},
	{name: "Cancel", run: checkCancel},
	{name: "CancelAtOnce", run: checkCancelAtOnce},
	{name: "Run", run: checkRun},
	{name: "Signal", run: checkSignal, uses: []feature{useSignal}},
	{name: "Forget", run: checkForget},
	{name: "UnknownIDs", run: checkUnknownIDs},
	{name: "Close", run: checkClose},
}

// shortWalltime leaves a job time to start on a loaded machine.
const shortWalltime = 4 * time.Second

func checkSuccess(c *checkContext) {
	job := c.acting(act{out: "to stdout", err: "to stderr"})
	job.Key, job.Name, job.Labels = "first", "the first job", map[string]string{"stage": "one"}
	job.Resources.Walltime = 0
	id := c.submit(job)

	s := c.succeeds(id)
	equal(c, "ID", s.ID, id)
	equal(c, "Key", s.Key, job.Key)
	equal(c, "Name", s.Name, job.Name)
	equal(c, "Labels", s.Labels, job.Labels)
	equal(c, "Tasks", s.Tasks, executor.Counts{})
	equal(c, "Resumes", s.Resumes, 0)
	c.ok(s.Err(), "Status.Err")
	if r := s.Resources; r.Nodes != 1 || r.PPN < 1 || r.Memory < job.Resources.Memory {
		c.Fatalf("Resources is %+v, want at least what was asked for, with the defaults filled in", r)
	}
	c.inOrder("Submitted and Started", s.Submitted, s.Started)
	c.inOrder("Started and Ended", s.Started, s.Ended)
	equal(c, "standard output", c.stdout(id), "to stdout\n")
	equal(c, "standard error", c.logs(id, executor.LogOptions{Stderr: true}), "to stderr\n")

	c.cancel(id)
	c.unchanged(s)
}

func checkExitCodes(c *checkContext) {
	// All but the first also have a meaning to muster, a shell or ssh, which the command did not intend.
	codes := []int{1, executor.ExitResume, 127, 255}
	var ids []executor.ID
	for _, code := range codes {
		ids = append(ids, c.submit(c.acting(act{exit: code})))
	}
	statuses, err := executor.Wait(c.ctx, c.ex, ids...)
	c.ok(err, "Wait")
	equal(c, "the order of Wait's statuses", idsOf(statuses), ids)
	for i, code := range codes {
		equal(c, "Wait's ExitCode", statuses[i].ExitCode, code)
		if _, ok := errors.AsType[*executor.JobError](c.exits(ids[i], code).Err()); !ok {
			c.Fatal("Status.Err is no *JobError")
		}
	}
}

func checkPlan(c *checkContext) {
	job := c.acting(act{})
	job.Key = "planned"
	job.Env["TOKEN"] = "a-secret-value"
	plan, err := c.ex.Plan(c.ctx, job)
	c.ok(err, "Plan")
	if plan.Backend == "" {
		c.Fatal("Plan.Backend is empty")
	}
	if r := plan.Resources; r.Memory < job.Resources.Memory || r.Walltime < job.Resources.Walltime {
		c.Fatalf("Plan.Resources is %+v, less than was asked for", r)
	}
	if c.suite.PlanShowsEnv {
		plan.Native = ""
	}
	if strings.Contains(fmt.Sprint(plan), job.Env["TOKEN"]) {
		c.Fatalf("the Plan shows a value of Env: %+v", plan)
	}
	_, err = c.ex.Status(c.ctx, executor.IDFor(job.Key))
	c.fails("Status of a job that was only planned", err, executor.ErrNotFound)
}

func checkRefusals(c *checkContext) {
	spoil := map[string]func(*executor.Job){
		"Command":  func(j *executor.Job) { j.Script = "" },
		"Memory":   func(j *executor.Job) { j.Resources.Memory = 4 },
		"Walltime": func(j *executor.Job) { j.Resources.Walltime = 3600 },
		"Env":      func(j *executor.Job) { j.Env["NOT A NAME"] = "x" },
	}
	for field, change := range spoil {
		job := c.acting(act{})
		job.Key = "refused"
		change(&job)
		_, err := c.ex.Plan(c.ctx, job)
		c.fails("Plan with a bad "+field, err, resources.ErrInvalid, field)
		_, err = c.ex.Submit(c.ctx, job)
		c.fails("Submit with a bad "+field, err, resources.ErrInvalid, field)
	}
	equal(c, "jobs listed after refusals", idsOf(c.list(executor.Filter{})), nil)

	job := c.acting(act{})
	job.Key = "refused"
	c.succeeds(c.submit(job))
}

func checkWalltime(c *checkContext) {
	job := c.acting(holding)
	job.Resources.Walltime = shortWalltime
	id := c.submit(job)
	s := c.ends(id, executor.Failed, executor.TimedOut)
	if ran := s.Ended.Sub(s.Started); ran < shortWalltime-clockSlack {
		c.Fatalf("stopped after %v of its %v", ran, shortWalltime)
	}
	equal(c, "output", c.stdout(id), "ready\n")
}

func checkCancel(c *checkContext) {
	id := c.submit(c.acting(holding))
	c.ready(id)
	if c.status(id).Started.IsZero() {
		c.Fatal("a running job has no Started")
	}
	c.cancel(id)
	c.cancel(id, id)
	s := c.ends(id, executor.Canceled, "")
	if s.Err() == nil {
		c.Fatal("Status.Err is nil for a canceled job")
	}
	equal(c, "output", c.stdout(id), "ready\n")
	c.cancel(id)
	c.unchanged(s)
}

// checkCancelAtOnce races Cancel with the start, and with whatever the job's script does first.
func checkCancelAtOnce(c *checkContext) {
	var ids []executor.ID
	for range 3 {
		ids = append(ids, c.submit(c.acting(holding)))
		c.cancel(ids[len(ids)-1])
	}
	for _, id := range ids {
		c.ends(id, executor.Canceled, "")
	}
}

// checkRun checks that the end of a context cancels a job under Run, and under nothing else.
func checkRun(c *checkContext) {
	job := c.acting(holding)
	job.Key = "run"
	ctx, stop := context.WithCancel(c.ctx)
	id, err := c.ex.Submit(ctx, job)
	stop()
	c.ok(err, "Submit")
	_, err = executor.Wait(ctx, c.ex, id)
	c.fails("Wait with an ended context", err, context.Canceled)
	c.ready(id)

	ctx, stop = context.WithCancel(c.ctx)
	defer stop()
	_, err = executor.Run(ctx, afterSubmit{c.ex, stop}, job)
	c.fails("Run with a context that ends", err, context.Canceled)
	c.ends(id, executor.Canceled, "")
}

// afterSubmit calls then when a Submit has returned.
type afterSubmit struct {
	executor.Executor
	then func()
}

func (a afterSubmit) Submit(ctx context.Context, job executor.Job) (executor.ID, error) {
	defer a.then()
	return a.Executor.Submit(ctx, job)
}

func checkSignal(c *checkContext) {
	id := c.submit(c.acting(holding))
	c.ready(id)
	c.accepted(c.ex.Signal(c.ctx, "CONT", id), "Signal")
	c.fails("Signal with no such name", c.ex.Signal(c.ctx, "NOSUCH", id), resources.ErrInvalid)
	c.ok(c.ex.Signal(c.ctx, "TERM", id), "Signal")
	c.exits(id, 128+15)
	c.failsFor(id, "Signal to an ended job", c.ex.Signal(c.ctx, "TERM", id), executor.ErrWrongState)
}

func checkForget(c *checkContext) {
	job := c.acting(holding)
	job.Key = "reused"
	id := c.submit(job)
	c.failsFor(id, "Forget of a new job", c.ex.Forget(c.ctx, id), executor.ErrWrongState)
	c.ready(id)
	c.failsFor(id, "Forget of a running job", c.ex.Forget(c.ctx, id), executor.ErrWrongState)
	c.cancel(id)
	c.ends(id, executor.Canceled, "")

	other := c.reopened()
	other.ends(id, executor.Canceled, "")
	c.ok(c.ex.Forget(c.ctx, id), "Forget")
	c.ok(c.ex.Forget(c.ctx, id), "a second Forget")
	_, err := c.ex.Status(c.ctx, id)
	c.fails("Status of a forgotten job", err, executor.ErrNotFound)
	_, err = c.read(id, executor.LogOptions{})
	c.fails("Logs of a forgotten job", err, executor.ErrNotFound)
	equal(c, "jobs listed", idsOf(c.list(executor.Filter{})), nil)

	// The key is free, and nothing of the old job clings to the new one, even where the old one was seen.
	job = c.acting(act{out: "second"})
	job.Key = "reused"
	equal(c, "the key's ID", c.submit(job), id)
	c.succeeds(id)
	equal(c, "output", c.stdout(id), "second\n")
	other.succeeds(id)
}

func checkUnknownIDs(c *checkContext) {
	known := c.submit(c.acting(act{}))
	c.succeeds(known)
	for _, id := range []executor.ID{executor.IDFor("never submitted"), known.Task(0), "", "../..", "*", "1"} {
		statuses, err := c.ex.Status(c.ctx, id, known)
		c.failsFor(id, "Status", err, executor.ErrNotFound)
		equal(c, "number of statuses", len(statuses), 2)
		equal(c, "State of an unknown ID", statuses[0].State, "")
		equal(c, "State of the known ID beside it", statuses[1].State, executor.Succeeded)
	}

	id := executor.IDFor("never submitted")
	statuses, err := executor.Wait(c.ctx, c.ex, id, known)
	c.failsFor(id, "Wait", err, executor.ErrNotFound)
	equal(c, "State of the known ID beside it", statuses[1].State, executor.Succeeded)
	_, err = c.read(id, executor.LogOptions{})
	c.fails("Logs", err, executor.ErrNotFound)
	c.failsFor(id, "Cancel", c.ex.Cancel(c.ctx, id, known), executor.ErrNotFound)
	c.ok(c.ex.Forget(c.ctx, id), "Forget")
}

func checkClose(c *checkContext) {
	id := c.submit(c.acting(holding))
	other := c.reopened()
	var last error
	for _, last = range other.ex.Watch(c.ctx, id) {
		c.ok(other.ex.Close(), "Close")
	}
	c.fails("a Watch in progress", last, executor.ErrClosed)
	_, err := other.ex.Submit(c.ctx, c.acting(act{}))
	c.fails("Submit", err, executor.ErrClosed)
	_, err = other.ex.Status(c.ctx, id)
	c.fails("Status", err, executor.ErrClosed)
	c.fails("Cancel", other.ex.Cancel(c.ctx, id), executor.ErrClosed)

	// The job was not that executor's.
	c.ready(id)
}

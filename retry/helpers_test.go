package retry_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/executor/executortest"
	"github.com/muster/muster/resources"
	"github.com/muster/muster/retry"
)

type outcome = executortest.Outcome

const (
	forEver  = 1000 * time.Hour
	patience = 2 * time.Minute // with a real scheduler, on a loaded machine
)

var (
	success   = outcome{Run: time.Minute}
	preempted = outcome{Run: time.Minute, Cause: executor.Preempted}
	buggy     = outcome{Run: time.Minute, ExitCode: 1}
	stuck     = outcome{Wait: forEver, WaitCause: executor.Quota, Message: "no GPUs left"}
)

func bubble(t *testing.T, name string, test func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// inTurn gives the outcomes one after another, and the last from then on.
func inTurn(outcomes ...outcome) func(executor.Job, int) outcome {
	return func(executor.Job, int) outcome {
		next := outcomes[0]
		if len(outcomes) > 1 {
			outcomes = outcomes[1:]
		}
		return next
	}
}

// byTask gives each task its own outcomes in turn.
func byTask(outcomes ...[]outcome) func(executor.Job, int) outcome {
	var turns []func(executor.Job, int) outcome
	for _, own := range outcomes {
		turns = append(turns, inTurn(own...))
	}
	return func(job executor.Job, task int) outcome { return turns[task](job, task) }
}

func fake(t *testing.T, outcomes ...outcome) *executortest.Fake {
	return fakeWith(t, inTurn(outcomes...))
}

func fakeWith(t *testing.T, decide func(executor.Job, int) outcome) *executortest.Fake {
	return executortest.New(t, executortest.Options{Outcome: decide})
}

// limited is a fake whose one queue has these limits.
func limited(t *testing.T, memory resources.Bytes, walltime time.Duration, decide func(executor.Job, int) outcome) *executortest.Fake {
	return executortest.New(t, executortest.Options{Outcome: decide, Site: executor.Site{Inventory: &resources.Inventory{
		Queues: []resources.Queue{{
			Name: "all", Default: true, MaxWalltime: walltime,
			Nodes: []resources.NodeType{{Name: "n", Count: 4, Cores: 8, Memory: memory}},
		}},
	}}})
}

func plainJob() executor.Job {
	return executor.Job{Command: []string{"work"}, Resources: resources.Request{Memory: 4 * resources.GiB, Walltime: 2 * time.Hour}}
}

func keyedJob() executor.Job {
	job := plainJob()
	job.Key = "the work"
	return job
}

func withTasks(job executor.Job, n int) executor.Job {
	job.Tasks = make([]executor.Task, n)
	return job
}

// story is a result in brief: the executor, the tasks if only some, and the end of each attempt.
func story(r retry.Result) string {
	var parts []string
	for _, a := range r.Attempts {
		only, end := "", string(a.Status.State)
		if a.Job.Only != nil {
			only = fmt.Sprint(a.Job.Only)
		}
		if a.Status.State == executor.Failed {
			end = string(a.Status.Cause)
		}
		parts = append(parts, fmt.Sprintf("%d%s:%s", a.Executor, only, end))
	}
	return strings.Join(parts, " ")
}

func mustRun(t *testing.T, job executor.Job, p retry.Policy, on ...executor.Executor) retry.Result {
	t.Helper()
	r, err := retry.Run(t.Context(), job, p, on...)
	require.NoError(t, err, story(r))
	require.Equal(t, executor.Succeeded, r.Status.State)
	return r
}

func mustFail(t *testing.T, job executor.Job, p retry.Policy, on ...executor.Executor) retry.Result {
	t.Helper()
	r, err := retry.Run(t.Context(), job, p, on...)
	var jobErr *executor.JobError
	require.ErrorAs(t, err, &jobErr, story(r))
	require.Equal(t, r.Status, jobErr.Status)
	return r
}

// runFor is a program that stops after d and leaves its job as it is.
func runFor(t *testing.T, d time.Duration, job executor.Job, p retry.Policy, on ...executor.Executor) retry.Result {
	t.Helper()
	ctx, stop := context.WithTimeout(t.Context(), d)
	defer stop()
	p.Detach = true
	r, err := retry.Run(ctx, job, p, on...)
	require.ErrorIs(t, err, context.DeadlineExceeded, story(r))
	return r
}

func cancelAt(t *testing.T, d time.Duration, ex executor.Executor, id executor.ID) {
	time.AfterFunc(d, func() {
		if err := ex.Cancel(t.Context(), id); err != nil {
			t.Error(err)
		}
	})
}

func statusOf(t *testing.T, ex executor.Executor, id executor.ID) executor.Status {
	t.Helper()
	statuses, err := ex.Status(t.Context(), id)
	require.NoError(t, err)
	return statuses[0]
}

// wordless is a backend that, like Google Batch, keeps no word of why a job was canceled.
type wordless struct{ executor.Executor }

func (w wordless) Plan(ctx context.Context, job executor.Job) (executor.Plan, error) {
	plan, err := w.Executor.Plan(ctx, job)
	plan.KeepsCancelReason = false
	return plan, err
}

func (w wordless) Cancel(ctx context.Context, ids ...executor.ID) error {
	return w.Executor.Cancel(valueless{ctx}, ids...)
}

type valueless struct{ context.Context }

func (valueless) Value(any) any { return nil }

// backendKind makes a fake into one of the kinds of backend that a withdrawal can meet.
type backendKind func(executor.Executor) executor.Executor

func onEachKind(t *testing.T, name string, test func(*testing.T, backendKind)) {
	t.Helper()
	bubble(t, name, func(t *testing.T) { test(t, func(ex executor.Executor) executor.Executor { return ex }) })
	bubble(t, name+", wordless", func(t *testing.T) {
		test(t, func(ex executor.Executor) executor.Executor { return wordless{ex} })
	})
}

// hooked lets a test step in at Submit or Cancel.
type hooked struct {
	executor.Executor
	submit func(context.Context, executor.Job) (executor.ID, error)
	cancel func(context.Context, ...executor.ID) error
}

func (h hooked) Submit(ctx context.Context, job executor.Job) (executor.ID, error) {
	if h.submit != nil {
		return h.submit(ctx, job)
	}
	return h.Executor.Submit(ctx, job)
}

func (h hooked) Cancel(ctx context.Context, ids ...executor.ID) error {
	if h.cancel != nil {
		return h.cancel(ctx, ids...)
	}
	return h.Executor.Cancel(ctx, ids...)
}

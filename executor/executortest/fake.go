// Package executortest helps to test programs that run jobs, and backends.
//
// A program's tests give it a [Fake], which runs nothing and needs no cluster. A backend's tests call [Conformance].
// The package imports no test library but the standard one.
package executortest

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

// Fake is an executor that runs nothing: [Options.Outcome] says what becomes of each job. It sits behind the real
// core, so it validates like any backend, and it keeps keys, tasks, dependencies, turns and logs as they do. It has
// every capability and no limit of size, so it refuses nothing that any backend would run unless it is given an
// inventory or [Options.Like].
//
// It follows the clock of package time, so under testing/synctest a three-hour job takes no time. Make it inside the
// bubble. A job that takes no time is final when Submit returns.
//
// Cancel ends a job at once. So do the signals HUP, INT, QUIT, KILL and TERM. From STOP until CONT, neither
// its Run nor its walltime passes. The other signals have no effect.
type Fake struct {
	executor.Executor

	t         testing.TB
	opts      Options
	scheduler *scheduler
}

// Options configures a [Fake]. With the zero value every valid job succeeds at once.
type Options struct {
	// Site is applied as by any backend. With an Inventory, what does not fit it is refused.
	Site executor.Site

	// Like, if set, makes the fake refuse whatever this executor's Plan refuses, and report the queue and resources
	// that it plans. Only its Plan and Inventory are called, and it is not closed. Nothing is submitted to it, but
	// Plan may query a scheduler that it can reach; a Site.Inventory makes the answers the same on every machine.
	Like executor.Executor

	// MaxQueued, if set, is how many jobs may wait or run at once. Submit then fails with executor.ErrQueueFull.
	MaxQueued int

	// Outcome decides what a job does. It is given the job as it was submitted, and the index of a task, or -1 for
	// a job that has none. It is called once the job's dependencies are met, for each task in order, and again for
	// each turn of a Resume. Nil means success.
	//
	// Calls are made one at a time, so it can keep count without a lock. It must not block, change the job, or call
	// any method of the fake but Jobs and Outage.
	Outcome func(job executor.Job, task int) Outcome

	// Output, if set, returns what an output of a job, or of its task, holds, or nil if that is missing. [executor.Fetch]
	// writes it to its Location. Without it, every output counts as made, and Fetch writes nothing. The rules for Outcome
	// hold for it too.
	Output func(job executor.Job, task int, file executor.File) []byte

	// Ended, if set, is called as a job without tasks, or a task, becomes final, before anybody can see that. It is the
	// place to leave whatever else the job would have. The rules for Outcome hold for it too.
	Ended func(job executor.Job, task int, status executor.Status)
}

// Outcome is what becomes of one run of a command. The zero value is success, at once.
type Outcome struct {
	// Wait is how long it is Pending, and Run how long it is then Running. A Run over the job's Walltime is cut
	// short there, as TimedOut. A task of a Pack also waits for a free slot.
	Wait, Run time.Duration
	// WaitCause says why it is Pending; empty means Queued.
	WaitCause executor.Cause
	// Blocked is Status.Blocked while it waits.
	Blocked bool
	// Cause says why it fails. Empty means success or, with an ExitCode, Exited. With Quota, Capacity, Upstream or
	// NotStarted it fails at the end of Wait, without running.
	Cause    executor.Cause
	ExitCode int
	// Message is the status's while it waits and once it has ended. A success drops one that goes with a WaitCause.
	Message string
	// Stdout and Stderr are added to its logs at the end of Wait.
	Stdout, Stderr string

	// ExpectedWait, if set, gives it a Status.ExpectedStart that much after it begins to wait.
	ExpectedWait time.Duration
	// Nodes is where it runs, as in "c1" or "c[1-4]". GPUType is the model that it gets; empty means the first that it
	// accepts.
	Nodes, GPUType string
	// CPUTime and PeakMemory are what it has used when its Run ends. Turns add up as on any backend.
	CPUTime    time.Duration
	PeakMemory resources.Bytes
}

// New returns a fake with a scheduler of its own. Both stop when the test ends.
//
// Outside a test, as in an Example or a dry run, t may be nil. The caller then closes the fake, and New panics if
// the Site is invalid.
func New(t testing.TB, opts Options) *Fake {
	if t == nil {
		t = noTest{}
	}
	t.Helper()
	s := newScheduler(opts.Outcome)
	s.ended, s.output = opts.Ended, opts.Output
	t.Cleanup(s.stop)
	return connect(t, s, opts)
}

// noTest is as much of a test as a fake needs.
type noTest struct{ testing.TB }

func (noTest) Helper()        {}
func (noTest) Cleanup(func()) {}

func (noTest) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

func connect(t testing.TB, s *scheduler, opts Options) *Fake {
	t.Helper()
	ex, err := executor.New(&backend{scheduler: s, opts: opts}, executor.Options{Site: opts.Site})
	if err != nil {
		t.Fatalf("executortest: %v", err)
	}
	t.Cleanup(func() { ex.Close() })
	return &Fake{Executor: front{ex}, t: t, opts: opts, scheduler: s}
}

// Jobs returns the jobs that the scheduler has accepted, as they were submitted and in that order, forgotten ones
// included. A Key that is submitted again adds nothing. The caller must not change their slices and maps.
func (f *Fake) Jobs() []executor.Job { return f.scheduler.history.all() }

// Outage makes the scheduler stop answering for d from now, and returns at once. Calls that need it fail with
// executor.ErrUnavailable and have no effect; its jobs go on. It replaces an earlier outage, so Outage(0) ends one.
func (f *Fake) Outage(d time.Duration) { f.scheduler.outage.begin(d) }

// Reopen returns another executor for the same scheduler, as a restarted program finds it. This one stays as it is,
// open or closed.
func (f *Fake) Reopen() *Fake {
	f.t.Helper()
	return connect(f.t, f.scheduler, f.opts)
}

// front hands the caller's own job past the core, which gives a backend only the checked form.
type front struct{ executor.Executor }

type originalKey struct{}

func original(ctx context.Context) executor.Job { return ctx.Value(originalKey{}).(executor.Job) }

func (f front) Plan(ctx context.Context, job executor.Job) (executor.Plan, error) {
	return f.Executor.Plan(context.WithValue(ctx, originalKey{}, job), job)
}

func (f front) Submit(ctx context.Context, job executor.Job) (executor.ID, error) {
	return f.Executor.Submit(context.WithValue(ctx, originalKey{}, job), job)
}

package executor_test

import (
	"bytes"
	"context"
	"io"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

// stub is a backend whose jobs do only what a test tells them to. It records each call.
type stub struct {
	caps executor.Capabilities

	mu        sync.Mutex
	inventory resources.Inventory
	jobs      map[executor.ID]*stubJob
	calls     map[string][]time.Time
	hooks     map[string]func(context.Context) error
	planned   executor.CheckedJob
	signals   []string
	openLogs  int
}

type stubJob struct {
	executor.Submission
	executor.Report
	checked executor.CheckedJob
	output  []byte
}

func newStub() *stub {
	return &stub{
		caps: executor.Capabilities{
			Name: "stub", InheritEnv: true, OutputFiles: true, Queue: true, Account: true, QOS: true, MultiNode: true, Ranks: true,
			Disk: true, GPU: true, Features: true, EachRank: true, Image: true, PathMounts: true, BucketMounts: true,
			Tasks: true, After: true, Resume: true, Grace: true, Native: true, Signal: true, AvoidNodes: true,
			Files: true, BucketFiles: true,
		},
		jobs: map[executor.ID]*stubJob{}, calls: map[string][]time.Time{}, hooks: map[string]func(context.Context) error{},
	}
}

// over returns an executor on the backend that ends with the test.
func over(t testing.TB, b executor.Backend, site executor.Site) executor.Executor {
	t.Helper()
	ex, err := executor.New(b, executor.Options{Site: site})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, ex.Close()) })
	return ex
}

// withStub runs a test on a fake clock. It fails if a goroutine outlasts the executor.
func withStub(t *testing.T, test func(t *testing.T, b *stub, ex executor.Executor)) {
	synctest.Test(t, func(t *testing.T) {
		b := newStub()
		test(t, b, over(t, b, executor.Site{}))
	})
}

// pass lets that much of the fake clock go by, and everything that is then due happen.
func pass(d time.Duration) {
	<-time.After(d)
	synctest.Wait()
}

func trivial() executor.Job { return executor.Job{Command: []string{"true"}} }

func keyed(key string) executor.Job { return executor.Job{Key: key, Command: []string{"true"}} }

func submitted(t testing.TB, ex executor.Executor, job executor.Job) executor.ID {
	t.Helper()
	id, err := ex.Submit(t.Context(), job)
	require.NoError(t, err)
	return id
}

// before has each call of the method run hook first, and fail if that does. Nil removes it.
func (b *stub) before(method string, hook func(context.Context) error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.hooks[method] = hook
}

func (b *stub) fail(method string, err error) {
	b.before(method, func(context.Context) error { return err })
}

// hang is a hook for a scheduler that never answers.
func hang(ctx context.Context) error {
	<-ctx.Done()
	return executor.ErrUnavailable
}

func (b *stub) times(method string) []time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.calls[method])
}

func (b *stub) count(method string) int { return len(b.times(method)) }

func (b *stub) change(id executor.ID, change func(*stubJob)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.jobs[id] == nil {
		b.jobs[id] = &stubJob{Report: executor.Report{Status: executor.Status{ID: id}}}
	}
	change(b.jobs[id])
}

func (b *stub) move(id executor.ID, to executor.State) {
	b.change(id, func(j *stubJob) { j.Status.State = to })
}

func (b *stub) write(id executor.ID, text string) {
	b.change(id, func(j *stubJob) { j.output = append(j.output, text...) })
}

// call records a call, runs its hook and then, under the lock, its body.
func (b *stub) call(ctx context.Context, method string, body func() error) error {
	b.mu.Lock()
	b.calls[method] = append(b.calls[method], time.Now())
	hook := b.hooks[method]
	b.mu.Unlock()
	if hook != nil {
		if err := hook(ctx); err != nil {
			return err
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return body()
}

func (b *stub) Capabilities() executor.Capabilities { return b.caps }

func (b *stub) Inventory(ctx context.Context) (inv resources.Inventory, err error) {
	err = b.call(ctx, "Inventory", func() error { inv = b.inventory; return nil })
	return inv, err
}

func (b *stub) Plan(ctx context.Context, job executor.CheckedJob) (executor.Plan, error) {
	return executor.Plan{}, b.call(ctx, "Plan", func() error { b.planned = job; return nil })
}

func (b *stub) Lookup(ctx context.Context, id executor.ID) (found executor.Submission, err error) {
	err = b.call(ctx, "Lookup", func() error {
		if b.jobs[id] == nil {
			return executor.ErrNotFound
		}
		found = b.jobs[id].Submission
		return nil
	})
	return found, err
}

func (b *stub) Submit(ctx context.Context, job executor.CheckedJob) error {
	return b.call(ctx, "Submit", func() error {
		if earlier := b.jobs[job.ID()]; earlier != nil && earlier.Fingerprint != job.Fingerprint() {
			return executor.ErrConflict
		}
		status := executor.Status{ID: job.ID(), State: executor.Pending, Labels: job.Job().Labels, Submitted: time.Now()}
		b.jobs[job.ID()] = &stubJob{Submission: executor.Submission{Fingerprint: job.Fingerprint()}, Report: executor.Report{Status: status}, checked: job}
		return nil
	})
}

func (b *stub) Status(ctx context.Context, ids []executor.ID) ([]executor.Report, error) {
	return b.report(ctx, "Status", ids)
}

func (b *stub) report(ctx context.Context, method string, ids []executor.ID) (reports []executor.Report, err error) {
	err = b.call(ctx, method, func() error {
		reports = make([]executor.Report, len(ids))
		for i, id := range ids {
			if reports[i].Err = executor.ErrNotFound; b.jobs[id] != nil {
				reports[i] = b.jobs[id].Report
			}
		}
		return nil
	})
	return reports, err
}

func (b *stub) List(ctx context.Context, f executor.Filter) (ids []executor.ID, err error) {
	err = b.call(ctx, "List", func() error {
		if f.TasksOf != "" && b.jobs[f.TasksOf] == nil {
			return executor.ErrNotFound
		}
		ids = slices.DeleteFunc(slices.Collect(maps.Keys(b.jobs)), func(id executor.ID) bool {
			_, task := id.Split()
			return (task >= 0) != (f.TasksOf != "")
		})
		return nil
	})
	return ids, err
}

func (b *stub) Logs(ctx context.Context, id executor.ID, opts executor.LogOptions) (r io.ReadCloser, offset int64, err error) {
	err = b.call(ctx, "Logs", func() error {
		if b.jobs[id] == nil {
			return executor.ErrNotFound
		}
		output := b.jobs[id].output
		if offset = opts.Offset; offset < 0 {
			offset = max(int64(len(output))+offset, 0)
		}
		r = stubLog{bytes.NewReader(output[min(int(offset), len(output)):]), b}
		b.openLogs++
		return nil
	})
	return r, offset, err
}

type stubLog struct {
	io.Reader
	backend *stub
}

func (l stubLog) Close() error {
	l.backend.mu.Lock()
	defer l.backend.mu.Unlock()
	l.backend.openLogs--
	return nil
}

func (b *stub) Signal(ctx context.Context, name string, ids []executor.ID) error {
	return b.call(ctx, "Signal", func() error {
		for _, id := range ids {
			b.signals = append(b.signals, name+" "+string(id))
		}
		return nil
	})
}

func (b *stub) Cancel(ctx context.Context, ids []executor.ID) error {
	return b.call(ctx, "Cancel", func() (err error) {
		for _, id := range ids {
			if j := b.jobs[id]; j == nil {
				err = &executor.IDError{ID: id, Err: executor.ErrNotFound}
			} else if !j.Status.State.Done() {
				j.Status.State = executor.Canceled
			}
		}
		return err
	})
}

func (b *stub) Forget(ctx context.Context, ids []executor.ID) error {
	return b.call(ctx, "Forget", func() error {
		for _, id := range ids {
			delete(b.jobs, id)
		}
		return nil
	})
}

func (b *stub) Close() error {
	return b.call(context.Background(), "Close", func() error { return nil })
}

type peekingStub struct{ *stub }

func (b peekingStub) Peek(ctx context.Context, ids []executor.ID) ([]executor.Report, error) {
	return b.report(ctx, "Peek", ids)
}

type notifyingStub struct {
	peekingStub
	changed func(executor.ID)
}

func (b *notifyingStub) Notify(changed func(executor.ID)) { b.changed = changed }

// joined returns the errors that err joins, each of which must be an E.
func joined[E error](t testing.TB, err error) []E {
	t.Helper()
	list, ok := err.(interface{ Unwrap() []error })
	require.True(t, ok, "not a list of errors: %v", err)
	errs := make([]E, len(list.Unwrap()))
	for i, err := range list.Unwrap() {
		require.ErrorAs(t, err, &errs[i])
	}
	return errs
}

func refusedFields(t testing.TB, err error) (fields []string) {
	t.Helper()
	for _, e := range joined[*resources.Error](t, err) {
		fields = append(fields, e.Field)
	}
	return fields
}

// everything returns a valid job that sets every field but Script and those that exclude Tasks.
func everything() executor.Job {
	return executor.Job{
		Key: "key", Name: "name", Command: []string{"run", "-v"}, Env: map[string]string{"B": "2", "A": "1"}, InheritEnv: true,
		Dir: "/work", Stdout: "/dev/null", Stderr: "/dev/null",
		Resources: resources.Request{
			Nodes: 1, PPN: 4, Ranks: 2, Memory: 4 * resources.GiB, Disk: resources.TiB, Mode: resources.Exclusive,
			GPU: resources.GPU{Count: 2, Type: "t4", Mode: resources.Shared}, Walltime: time.Hour, Features: []string{"ib"},
		},
		Queue: "gpu", Account: "lab", EachRank: true, Image: "alpine",
		Mounts: []executor.Mount{{Source: "/data", Target: "/in", ReadOnly: true}, {Source: "gs://b/p", Target: "/out"}},
		Tasks:  []executor.Task{{Args: []string{"a"}, Env: map[string]string{"C": "3"}}, {}, {}}, Only: []int{2, 0},
		Pack:  executor.Pack{Allocations: 1, Slots: 2, Walltime: 2 * time.Hour},
		After: []executor.Dependency{{ID: executor.IDFor("parent"), AnyOutcome: true}},
		Grace: time.Minute, Labels: map[string]string{"run": "7"}, Native: map[string][]string{"stub": {"--nice"}},
	}
}

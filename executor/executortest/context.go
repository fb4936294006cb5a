package executortest

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

// checkContext is one check in progress. Its methods fail the test, so they belong on the test's goroutine.
type checkContext struct {
	*testing.T
	suite *suiteRun
	uses  []feature
	ctx   context.Context
	site  executor.Site
	ex    executor.Executor
	mark  string // in the environment of each of its jobs, to find their processes by
}

func newCheckContext(t *testing.T, r *suiteRun, uses []feature) *checkContext {
	ctx, cancel := context.WithTimeout(t.Context(), r.Timeout)
	t.Cleanup(cancel)
	c := &checkContext{T: t, suite: r, uses: uses, ctx: ctx, mark: rand.Text()}
	t.Cleanup(func() {
		if !t.Failed() {
			c.noProcesses()
		}
	})
	return c.at(executor.Site{Namespace: "conformance-" + c.mark})
}

// at returns the same check at another site, whose jobs are removed when the check ends.
func (c *checkContext) at(site executor.Site) *checkContext {
	c.Helper()
	other := *c
	other.site = site
	other.ex = other.open()
	c.Cleanup(other.removeJobs)
	return &other
}

// reopened returns the same check with an executor of its own, as another program would have.
func (c *checkContext) reopened() *checkContext {
	c.Helper()
	other := *c
	other.ex = c.open()
	return &other
}

func (c *checkContext) open() executor.Executor {
	c.Helper()
	ex, err := c.suite.Open(c.site)
	c.accepted(err, "Open")
	c.Cleanup(func() {
		if err := ex.Close(); err != nil {
			c.Errorf("Close: %v", err)
		}
	})
	return ex
}

func (c *checkContext) removeJobs() {
	last := *c
	var cancel context.CancelFunc
	last.ctx, cancel = context.WithTimeout(context.Background(), c.suite.Timeout)
	defer cancel()
	ids := idsOf(last.list(executor.Filter{}))
	if len(ids) == 0 {
		return
	}
	last.cancel(ids...)
	_, err := executor.Wait(last.ctx, c.ex, ids...)
	c.ok(err, "waiting for the check's jobs to be canceled")
	c.ok(c.ex.Forget(last.ctx, ids...), "forgetting the check's jobs")
	equal(c, "jobs listed after all were forgotten", idsOf(last.list(executor.Filter{})), nil)
}

// accepted skips the check if err refuses, by name, a feature that it uses and the backend need not have.
func (c *checkContext) accepted(err error, call string) {
	c.Helper()
	if errors.Is(err, resources.ErrUnsupported) || errors.Is(err, resources.ErrUnsatisfiable) {
		for _, f := range c.uses {
			named := slices.ContainsFunc(f.names, func(name string) bool { return strings.Contains(err.Error(), name) })
			if named && !f.required(c.suite.Require) {
				c.Skipf("refused: %v", err)
			}
		}
	}
	c.ok(err, call)
}

// job completes j with what every job of the suite has: modest resources and the check's mark.
func (c *checkContext) job(j executor.Job) executor.Job {
	if j.Resources.Memory == 0 {
		j.Resources.Memory = 128 * resources.MiB
	}
	if j.Resources.Walltime == 0 {
		j.Resources.Walltime = 5 * time.Minute
	}
	env := map[string]string{markVariable: c.mark}
	maps.Copy(env, j.Env)
	j.Env = env
	return j
}

func (c *checkContext) submit(job executor.Job) executor.ID {
	c.Helper()
	id, err := c.ex.Submit(c.ctx, job)
	c.accepted(err, "Submit")
	c.fakeAccepts(job)
	return id
}

// fakeAccepts holds the fake to its word that it refuses nothing that a backend runs.
func (c *checkContext) fakeAccepts(job executor.Job) {
	c.Helper()
	fake := New(c, Options{Site: c.site})
	defer fake.Close()
	job.After = nil // those jobs are not the fake's
	if _, err := fake.Plan(c.ctx, job); err != nil {
		c.Errorf("the backend accepts a job that the fake refuses: %v", err)
	}
}

func (c *checkContext) cancel(ids ...executor.ID) {
	c.Helper()
	c.ok(c.ex.Cancel(c.ctx, ids...), "Cancel")
}

func (c *checkContext) status(id executor.ID) executor.Status {
	c.Helper()
	statuses, err := c.ex.Status(c.ctx, id)
	c.ok(err, "Status")
	equal(c, "number of statuses", len(statuses), 1)
	c.coherent(statuses[0])
	return statuses[0]
}

// await watches id until its status is as wanted.
func (c *checkContext) await(id executor.ID, what string, wanted func(executor.Status) bool) executor.Status {
	c.Helper()
	var last executor.Status
	for s, err := range c.ex.Watch(c.ctx, id) {
		if err != nil {
			c.Fatalf("waiting for %s to be %s: %v; last seen %s", id, what, err, describe(last))
		}
		c.coherent(s)
		if last = s; wanted(s) {
			return s
		}
	}
	c.Fatalf("%s was never %s; it ended %s", id, what, describe(last))
	return last
}

func (c *checkContext) running(id executor.ID) executor.Status {
	c.Helper()
	return c.await(id, "running", func(s executor.Status) bool { return s.State == executor.Running })
}

// ends waits for id to be final, and checks how.
func (c *checkContext) ends(id executor.ID, state executor.State, cause executor.Cause) executor.Status {
	c.Helper()
	s := c.await(id, "final", func(s executor.Status) bool { return s.State.Done() })
	if s.State != state || s.Cause != cause {
		stderr, _ := c.read(id, executor.LogOptions{Stderr: true}) // only to help the reader
		c.Fatalf("%s ended %s, want %s %s; its standard error: %q", id, describe(s), state, cause, stderr)
	}
	return s
}

func (c *checkContext) succeeds(id executor.ID) executor.Status {
	c.Helper()
	return c.ends(id, executor.Succeeded, "")
}

func (c *checkContext) exits(id executor.ID, code int) executor.Status {
	c.Helper()
	s := c.ends(id, executor.Failed, executor.Exited)
	equal(c, "ExitCode", s.ExitCode, code)
	return s
}

// output runs the job to success and returns what it printed.
func (c *checkContext) output(job executor.Job) string {
	c.Helper()
	id := c.submit(job)
	c.succeeds(id)
	return c.stdout(id)
}

func (c *checkContext) stdout(id executor.ID) string {
	c.Helper()
	return c.logs(id, executor.LogOptions{})
}

func (c *checkContext) logs(id executor.ID, opts executor.LogOptions) string {
	c.Helper()
	text, err := c.read(id, opts)
	c.ok(err, "Logs")
	return text
}

func (c *checkContext) read(id executor.ID, opts executor.LogOptions) (string, error) {
	r, err := c.ex.Logs(c.ctx, id, opts)
	if err != nil {
		return "", err
	}
	data, err := io.ReadAll(r)
	return string(data), errors.Join(err, r.Close())
}

// follow reads the job's output until it has printed want, and returns the reader for the rest.
func (c *checkContext) follow(id executor.ID, want string) io.Reader {
	c.Helper()
	r, err := c.ex.Logs(c.ctx, id, executor.LogOptions{Follow: true})
	c.ok(err, "Logs with Follow")
	c.Cleanup(func() { r.Close() })
	got := make([]byte, len(want))
	if n, err := io.ReadFull(r, got); err != nil {
		c.Fatalf("following %s: got %q and then %v, want %q", id, got[:n], err, want)
	}
	equal(c, "followed output", string(got), want)
	return r
}

// ready waits until a job that prints "ready" has done so, and is seen to run.
func (c *checkContext) ready(id executor.ID) {
	c.Helper()
	c.follow(id, "ready\n")
	c.running(id)
}

func (c *checkContext) list(f executor.Filter) []executor.Status {
	c.Helper()
	var statuses []executor.Status
	for s, err := range c.ex.List(c.ctx, f) {
		c.ok(err, "List")
		c.coherent(s)
		statuses = append(statuses, s)
	}
	return statuses
}

// sharedDir returns an empty directory that jobs can use too, or skips the check.
func (c *checkContext) sharedDir() string {
	c.Helper()
	if c.suite.NoSharedFiles {
		c.Skip("needs files that the test and its jobs share")
	}
	dir, err := os.MkdirTemp(c.suite.Dir, "conformance")
	c.ok(err, "making a shared directory")
	c.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

func (c *checkContext) fileText(path string) string {
	c.Helper()
	data, err := os.ReadFile(path)
	c.ok(err, "reading what the job wrote")
	return string(data)
}

func idsOf(statuses []executor.Status) []executor.ID {
	var ids []executor.ID
	for _, s := range statuses {
		ids = append(ids, s.ID)
	}
	return ids
}

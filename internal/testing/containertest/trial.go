package containertest

import (
	"context"
	"io"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/internal/testing/leftover"
)

// Subject is an executor whose jobs run on this machine, and can run the image.
type Subject struct {
	Executor executor.Executor
	Image    string // the one that [Archive] builds
	Missing  string // one that the runtime fails to find without a network
	Engine   bool   // the runtime is Docker or Podman
}

// Check runs a subtest for each thing that a job in a container can rely on.
func (s Subject) Check(t *testing.T) {
	// They mostly wait, so t.Parallel would allow too few at once.
	var group errgroup.Group
	for name, check := range checks {
		group.Go(func() error {
			t.Run(name, func(t *testing.T) { check(s.Try(t)) })
			return nil
		})
	}
	_ = group.Wait() // failures are reported through t
}

// Trial is one test's use of a Subject. Its methods end the test if they fail.
type Trial struct {
	*testing.T
	Subject
	ctx context.Context
}

const timeout = 3 * time.Minute

// Try begins a trial.
func (s Subject) Try(t *testing.T) *Trial {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	t.Cleanup(cancel)
	return &Trial{T: t, Subject: s, ctx: ctx}
}

// Shell returns a job that runs the line in the image.
func (c *Trial) Shell(line string, args ...string) executor.Job {
	return executor.Job{Image: c.Image, Command: append([]string{"sh", "-c", line, "sh"}, args...)}
}

// Submit submits a job, which is canceled with the test.
func (c *Trial) Submit(job executor.Job) executor.ID {
	c.Helper()
	id, err := c.Executor.Submit(c.ctx, job)
	require.NoError(c, err)
	c.Cleanup(func() { _ = c.Executor.Cancel(context.Background(), id) })
	return id
}

// Ends waits for the job, which must end in that way.
func (c *Trial) Ends(id executor.ID, state executor.State, cause executor.Cause) executor.Status {
	c.Helper()
	statuses, err := executor.Wait(c.ctx, c.Executor, id)
	require.NoError(c, err)
	s := statuses[0]
	if s.State != state || s.Cause != cause {
		if s.Tasks != (executor.Counts{}) {
			id = id.Task(0)
		}
		c.Fatalf("ended %s (%s, code %d), not %s (%s): %s\n%s", s.State, s.Cause, s.ExitCode, state, cause, s.Message, c.Logs(id, true))
	}
	return s
}

// Logs returns the output so far.
func (c *Trial) Logs(id executor.ID, stderr bool) string {
	c.Helper()
	r, err := c.Executor.Logs(c.ctx, id, executor.LogOptions{Stderr: stderr})
	require.NoError(c, err)
	defer r.Close()
	data, err := io.ReadAll(r)
	require.NoError(c, err)
	return string(data)
}

// Output runs a job, which must succeed.
func (c *Trial) Output(job executor.Job) string {
	c.Helper()
	return c.Logs(c.Ends(c.Submit(job), executor.Succeeded, "").ID, false)
}

// Prints waits until the job's output begins with the text.
func (c *Trial) Prints(id executor.ID, text string) {
	c.Helper()
	r, err := c.Executor.Logs(c.ctx, id, executor.LogOptions{Follow: true})
	require.NoError(c, err)
	defer r.Close()
	got := make([]byte, len(text))
	if _, err = io.ReadFull(r, got); err != nil {
		c.Ends(id, executor.Running, "")
	}
	require.Equal(c, text, string(got))
}

// Gone waits until no process has the mark.
func (c *Trial) Gone(mark string) {
	c.Helper()
	require.Empty(c, leftover.After(30*time.Second, func() []leftover.Process { return Marked(mark) }), "processes outlive the job")
}

// Marked returns the processes that have the mark in their arguments.
func Marked(mark string) []leftover.Process { return leftover.Processes("cmdline", mark) }

// TempDir returns a directory whose path is not in /dev, where Apptainer mounts nothing. TMPDIR may be /dev/shm.
func TempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("/tmp", "containertest")
	require.NoError(t, err)
	t.Cleanup(func() { _ = host.RemoveAll(dir) })
	return dir
}

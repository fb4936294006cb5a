//go:build unix

package local_test

import (
	"context"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/local"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/await"
	"github.com/muster/muster/resources"
)

// rig is an executor whose methods end the test if they fail.
type rig struct {
	executor.Executor
	t   testing.TB
	ctx context.Context
}

func open(t testing.TB, opts local.Options) *rig {
	t.Helper()
	ex, err := local.New(opts)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), await.Patience)
	t.Cleanup(func() {
		cancel()
		assert.NoError(t, ex.Close())
	})
	return &rig{Executor: ex, t: t, ctx: ctx}
}

func sh(line string, args ...string) executor.Job {
	return executor.Job{Command: append([]string{"sh", "-c", line, "sh"}, args...)}
}

// holding is a job that keeps its resources until it is canceled.
func holding(r resources.Request) executor.Job {
	return executor.Job{Command: []string{"sleep", "3600"}, Resources: r}
}

func keyed(key string, job executor.Job) executor.Job {
	job.Key = key
	return job
}

func after(job executor.Job, parent executor.ID) executor.Job {
	job.After = append(job.After, executor.Dependency{ID: parent})
	return job
}

func (r *rig) submit(job executor.Job) executor.ID {
	r.t.Helper()
	id, err := r.Submit(r.ctx, job)
	require.NoError(r.t, err)
	return id
}

// until returns the first status of the job that is wanted.
func (r *rig) until(id executor.ID, wanted func(executor.Status) bool) executor.Status {
	r.t.Helper()
	return await.Status(r.ctx, r.t, r, id, wanted)
}

func (r *rig) runs(id executor.ID) executor.ID {
	r.t.Helper()
	r.until(id, func(s executor.Status) bool { return s.State == executor.Running })
	return id
}

func (r *rig) ends(id executor.ID, state executor.State, cause executor.Cause) executor.Status {
	r.t.Helper()
	s := r.until(id, func(s executor.Status) bool { return s.State.Done() })
	require.Equal(r.t, []string{string(state), string(cause)}, []string{string(s.State), string(s.Cause)}, s.Message)
	return s
}

func (r *rig) succeeds(id executor.ID) executor.Status {
	r.t.Helper()
	return r.ends(id, executor.Succeeded, "")
}

func (r *rig) stop(id executor.ID) executor.Status {
	r.t.Helper()
	require.NoError(r.t, r.Cancel(r.ctx, id))
	return r.ends(id, executor.Canceled, "")
}

func (r *rig) logs(id executor.ID) string {
	r.t.Helper()
	output, err := r.Logs(r.ctx, id, executor.LogOptions{})
	require.NoError(r.t, err)
	defer output.Close()
	data, err := io.ReadAll(output)
	require.NoError(r.t, err)
	return string(data)
}

func (r *rig) output(job executor.Job) string {
	r.t.Helper()
	return r.logs(r.succeeds(r.submit(job)).ID)
}

// lines waits until the job has printed that many.
func (r *rig) lines(id executor.ID, n int) (lines []string) {
	r.t.Helper()
	await.True(r.t, "the job's output", func() bool {
		lines = strings.Split(r.logs(id), "\n")
		return len(lines) > n
	})
	return lines[:n]
}

func (r *rig) refuses(job executor.Job, kind error, field string) {
	r.t.Helper()
	_, planErr := r.Plan(r.ctx, job)
	_, submitErr := r.Submit(r.ctx, job)
	for _, err := range []error{planErr, submitErr} {
		var refusal *resources.Error
		require.ErrorAs(r.t, err, &refusal)
		assert.ErrorIs(r.t, refusal, kind)
		assert.Equal(r.t, field, refusal.Field)
	}
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

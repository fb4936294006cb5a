package cluster_test

import (
	"context"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/await"
	"github.com/muster/muster/internal/testing/clustersim"
)

type (
	site   = clustersim.Site
	work   = clustersim.Work
	ending = clustersim.Ending
)

// rig is a simulated cluster, and the client that a test uses unless it opens another.
type rig struct {
	*clustersim.Cluster
	t  *testing.T
	ex clustersim.Client
}

// simulate runs a test in a bubble of its own.
func simulate(t *testing.T, s site, test func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		c := clustersim.New(t, s)
		test(t, &rig{Cluster: c, t: t, ex: c.Open()})
	})
}

func doing(w work) func(string, int) work { return func(string, int) work { return w } }

func keyed(key string, after ...executor.ID) executor.Job {
	job := executor.Job{Key: key, Command: []string{"work"}}
	for _, id := range after {
		job.After = append(job.After, executor.Dependency{ID: id})
	}
	return job
}

func withTasks(job executor.Job, count int, pack executor.Pack) executor.Job {
	job.Tasks, job.Pack = make([]executor.Task, count), pack
	return job
}

func (r *rig) ctx() context.Context {
	ctx, cancel := context.WithTimeout(r.t.Context(), 6*time.Hour)
	r.t.Cleanup(cancel)
	return ctx
}

// restart replaces the client, as if the program had been started again.
func (r *rig) restart() {
	require.NoError(r.t, r.ex.Close())
	r.ex = r.Open()
}

func (r *rig) submit(job executor.Job) executor.ID {
	r.t.Helper()
	id, err := r.ex.Submit(r.ctx(), job)
	require.NoError(r.t, err)
	return id
}

// status lets the poll's pause pass first, so that the scheduler is asked.
func (r *rig) status(id executor.ID) (executor.Status, error) {
	time.Sleep(3 * time.Second)
	statuses, err := r.ex.Status(r.ctx(), id)
	return statuses[0], err
}

func (r *rig) until(id executor.ID, is func(executor.Status) bool) executor.Status {
	r.t.Helper()
	return await.Status(r.ctx(), r.t, r.ex, id, is)
}

func running(s executor.Status) bool { return s.State == executor.Running }

// outcome is the part of a status that most tests are about.
type outcome struct {
	State    executor.State
	Cause    executor.Cause
	ExitCode int
}

var (
	success  = outcome{State: executor.Succeeded}
	upstream = outcome{executor.Failed, executor.Upstream, -1}
	lost     = outcome{executor.Failed, executor.Lost, -1}
)

func exited(code int) outcome   { return outcome{executor.Failed, executor.Exited, code} }
func canceled(code int) outcome { return outcome{executor.Canceled, "", code} }

func outcomeOf(s executor.Status) outcome { return outcome{s.State, s.Cause, s.ExitCode} }

// ends waits for the job, checks how it ended, and checks that a new process says exactly the same.
func (r *rig) ends(id executor.ID, want outcome) executor.Status {
	r.t.Helper()
	statuses, err := executor.Wait(r.ctx(), r.ex, id)
	require.NoError(r.t, err)
	assert.Equal(r.t, want, outcomeOf(statuses[0]), "%+v", statuses[0])
	again, err := executor.Wait(r.ctx(), r.Open(), id)
	require.NoError(r.t, err)
	assert.Equal(r.t, outcomeOf(statuses[0]), outcomeOf(again[0]), "in another process")
	assert.Equal(r.t, statuses[0].Tasks, again[0].Tasks, "in another process")
	return statuses[0]
}

func (r *rig) logs(id executor.ID, offset int64) (string, error) {
	reader, err := r.ex.Logs(r.ctx(), id, executor.LogOptions{Offset: offset})
	if err != nil {
		return "", err
	}
	defer reader.Close()
	text, err := io.ReadAll(reader)
	return string(text), err
}

func (r *rig) logged(id executor.ID, want string) {
	r.t.Helper()
	text, err := r.logs(id, 0)
	require.NoError(r.t, err)
	assert.Equal(r.t, want, text)
}

func (r *rig) ranOnce(key string, n int) {
	r.t.Helper()
	assert.Equal(r.t, 1, r.Runs(key, n).Started, "%s, number %d", key, n)
}

func jobDir(id executor.ID) string { return clustersim.StateDir + "/default/" + string(id) }

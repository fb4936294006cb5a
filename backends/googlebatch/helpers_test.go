package googlebatch_test

import (
	"context"
	"errors"
	"io"
	"runtime"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/batch/apiv1/batchpb"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/muster/muster/backends/googlebatch"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/batchtest"
	"github.com/muster/muster/internal/testing/testtool"
	"github.com/muster/muster/resources"
)

const (
	workBucket = "work"
	region     = "us-central1"
	poll       = 20 * time.Millisecond
	gib        = resources.GiB
	// logReads keeps step with poll. The tests of the budget use the default.
	logReads = 60_000
)

func needProcesses(t *testing.T) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("the stand-in runs jobs only on Linux")
	}
}

func optionsFor(server *batchtest.Server) googlebatch.Options {
	return googlebatch.Options{Project: batchtest.Project, Region: region, Poll: poll, LogReads: logReads, ClientOptions: server.ClientOptions()}
}

// lab is a server of one test's own, and an executor on it.
type lab struct {
	*testing.T
	ctx    context.Context
	server *batchtest.Server
	ex     executor.Executor
}

// newLab also makes the test parallel.
func newLab(t *testing.T, config batchtest.Config, changes ...func(*googlebatch.Options)) *lab {
	t.Helper()
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	t.Cleanup(cancel)
	l := &lab{T: t, ctx: ctx, server: batchtest.Start(t, config)}
	return l.reopened(changes...)
}

// reopened is the same server as another program finds it.
func (l *lab) reopened(changes ...func(*googlebatch.Options)) *lab {
	l.Helper()
	opts := optionsFor(l.server)
	for _, change := range changes {
		change(&opts)
	}
	ex, err := googlebatch.New(opts)
	require.NoError(l, err)
	l.Cleanup(func() { require.NoError(l, ex.Close()) })
	return &lab{T: l.T, ctx: l.ctx, server: l.server, ex: ex}
}

// run is a subtest on the same server and executor.
func (l *lab) run(name string, test func(*lab)) {
	l.Run(name, func(t *testing.T) { test(&lab{T: t, ctx: l.ctx, server: l.server, ex: l.ex}) })
}

func fated(fate batchtest.Fate) batchtest.Config {
	return batchtest.Config{Fate: func(string, *batchpb.Job) batchtest.Fate { return fate }}
}

// Fates that start no process.
var (
	succeeding = batchtest.Fate{Exits: []int{0}}
	busy       = batchtest.Fate{Busy: true, Exits: []int{0}}
	stuck      = batchtest.Fate{Stuck: true, Exits: []int{0}}
)

func shell(line string) executor.Job { return executor.Job{Command: []string{"sh", "-c", line}} }

func needing(r resources.Request) executor.Job {
	return executor.Job{Command: []string{"true"}, Resources: r}
}

func keyed(key string) executor.Job { return executor.Job{Key: key, Command: []string{"true"}} }

func native(options ...string) map[string][]string {
	return map[string][]string{"googlebatch": options}
}

func (l *lab) submit(job executor.Job) executor.ID {
	l.Helper()
	id, err := l.ex.Submit(l.ctx, job)
	require.NoError(l, err)
	return id
}

func (l *lab) status(id executor.ID) executor.Status {
	l.Helper()
	statuses, err := l.ex.Status(l.ctx, id)
	require.NoError(l, err)
	return statuses[0]
}

func (l *lab) await(id executor.ID, wanted func(executor.Status) bool) (last executor.Status) {
	l.Helper()
	for s, err := range l.ex.Watch(l.ctx, id) {
		require.NoError(l, err, "last seen: %+v", last)
		if last = s; wanted(s) {
			return s
		}
	}
	require.FailNow(l, "the job ended first", "%+v", last)
	return last
}

func (l *lab) running(id executor.ID) {
	l.Helper()
	l.await(id, func(s executor.Status) bool { return s.State == executor.Running })
}

func (l *lab) ends(id executor.ID, state executor.State, cause executor.Cause) executor.Status {
	l.Helper()
	s := l.await(id, func(s executor.Status) bool { return s.State.Done() })
	if s.State != state || s.Cause != cause {
		require.FailNow(l, "wrong ending", "want %s %s, got %+v; stderr: %s", state, cause, s, l.logs(id, executor.LogOptions{Stderr: true}))
	}
	return s
}

func (l *lab) succeeds(id executor.ID) executor.Status {
	l.Helper()
	return l.ends(id, executor.Succeeded, "")
}

func (l *lab) logs(id executor.ID, opts executor.LogOptions) string {
	l.Helper()
	r, err := l.ex.Logs(l.ctx, id, opts)
	require.NoError(l, err)
	defer r.Close()
	text, err := io.ReadAll(r)
	require.NoError(l, err)
	return string(text)
}

func (l *lab) output(job executor.Job) string {
	l.Helper()
	id := l.submit(job)
	l.succeeds(id)
	return l.logs(id, executor.LogOptions{})
}

func (l *lab) list(f executor.Filter) (statuses []executor.Status) {
	l.Helper()
	for s, err := range l.ex.List(l.ctx, f) {
		require.NoError(l, err)
		statuses = append(statuses, s)
	}
	return statuses
}

// plan also reads Native as the service would, and holds it to the service's rules.
func (l *lab) plan(job executor.Job) (executor.Plan, *batchpb.Job) {
	l.Helper()
	plan, err := l.ex.Plan(l.ctx, job)
	require.NoError(l, err)
	rendered := &batchpb.Job{}
	require.NoError(l, protojson.Unmarshal([]byte(plan.Native), rendered))
	require.NoError(l, batchtest.Validate(region, &batchpb.CreateJobRequest{JobId: "planned", Job: rendered}))
	require.Empty(l, batchtest.SchedulingProblem(rendered))
	return plan, rendered
}

func groupOf(job *batchpb.Job) *batchpb.TaskGroup { return job.GetTaskGroups()[0] }

func specOf(job *batchpb.Job) *batchpb.TaskSpec { return groupOf(job).GetTaskSpec() }

func policyOf(job *batchpb.Job) *batchpb.AllocationPolicy_InstancePolicy {
	return job.GetAllocationPolicy().GetInstances()[0].GetPolicy()
}

func notesOf(plan executor.Plan) string { return strings.Join(plan.Notes, "\n") }

// refuses checks that Plan and Submit refuse alike, and before any call.
func (l *lab) refuses(job executor.Job, kind error, field string) error {
	l.Helper()
	before := l.server.Calls("")
	_, err := l.ex.Plan(l.ctx, job)
	require.ErrorIs(l, err, kind)
	refusal, _ := errors.AsType[*resources.Error](err)
	require.Equal(l, field, refusal.Field, "%v", err)
	require.NotEmpty(l, refusal.Hint)
	_, submitErr := l.ex.Submit(l.ctx, job)
	require.EqualError(l, submitErr, err.Error())
	require.Equal(l, before, l.server.Calls(""))
	return err
}

func TestMain(m *testing.M) {
	testtool.AtOnce(6)
	m.Run()
}

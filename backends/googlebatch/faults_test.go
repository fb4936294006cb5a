package googlebatch_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"testing"

	"cloud.google.com/go/batch/apiv1/batchpb"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/batchtest"
)

var errRateLimit = status.Error(codes.ResourceExhausted, "Quota exceeded for quota metric 'Read requests'")

func (l *lab) submitMany(n int) []executor.ID {
	l.Helper()
	ids := make([]executor.ID, n)
	var submits errgroup.Group
	submits.SetLimit(8)
	for i := range ids {
		submits.Go(func() (err error) {
			ids[i], err = l.ex.Submit(l.ctx, plain)
			return err
		})
	}
	require.NoError(l, submits.Wait())
	return ids
}

// callsFor counts the calls that one poll for those IDs makes, by method.
func (l *lab) callsFor(state executor.State, ids ...executor.ID) map[string]int {
	l.Helper()
	calls := map[string]int{}
	count := func(sign int) {
		for _, method := range []string{"ListJobs", "GetJob", "ListTasks", "GetTask"} {
			if calls[method] += sign * l.server.Calls(method); calls[method] == 0 {
				delete(calls, method)
			}
		}
	}
	count(-1)
	statuses, err := l.ex.Status(l.ctx, ids...)
	require.NoError(l, err)
	count(+1)
	for i, s := range statuses {
		require.True(l, s.ID == ids[i] && s.State == state, "%+v", s)
	}
	return calls
}

func TestAThousandJobsTakeAFewCalls(t *testing.T) {
	l := newLab(t, fated(stuck))
	ids := l.submitMany(1000)
	require.Equal(t, 1000, l.server.Calls(""))
	require.Equal(t, map[string]int{"ListJobs": 2}, l.callsFor(executor.Pending, ids...))
	require.Equal(t, map[string]int{"ListJobs": 1}, l.callsFor(executor.Pending, ids[:40]...))
	require.Equal(t, map[string]int{"GetJob": 1}, l.callsFor(executor.Pending, ids[0]))

	// Three of the twenty pages show that these are not among the newest, and three filters then name them.
	l.server.Configure(func(c *batchtest.Config) { c.PageSize = 50 })
	require.Equal(t, map[string]int{"ListJobs": 3 + 3}, l.callsFor(executor.Pending, ids[:100]...))
	l.server.Configure(func(c *batchtest.Config) { c.PageSize = 0 })

	l.server.Release()
	_, err := executor.Wait(l.ctx, l.ex, ids...)
	require.NoError(t, err)
	require.Equal(t, map[string]int{"ListJobs": 2, "GetTask": 8}, l.reopened().callsFor(executor.Succeeded, ids...))
}

func TestPagedAndEmptyReplies(t *testing.T) {
	for name, config := range map[string]batchtest.Config{
		"short and empty pages":    {PageSize: 7, EmptyPages: true},
		"a page size of its own":   {MaxPageSize: 7},
		"its own size, left empty": {MaxPageSize: 7, EmptyPages: true},
	} {
		t.Run(name, func(t *testing.T) {
			config.Fate = fated(batchtest.Fate{Exits: []int{3}}).Fate
			l := newLab(t, config)
			id := l.submit(withTasks(21))
			l.submitMany(48)
			require.Len(t, l.list(executor.Filter{}), 49)
			require.Zero(t, l.server.Calls("GetJob"), "the lists found them")
			l.ends(id, executor.Failed, executor.Exited)
			tasks := l.list(executor.Filter{TasksOf: id})
			require.Len(t, tasks, 21)
			for i, s := range tasks {
				require.Equal(t, fmt.Sprint(id.Task(i), 3), fmt.Sprint(s.ID, s.ExitCode))
			}
		})
	}
}

func TestAbsenceFromAListProvesNothing(t *testing.T) {
	l := newLab(t, fated(stuck))
	ids := l.submitMany(5)
	l.server.Inject(batchtest.Fault{Method: "ListJobs", Times: 1, Err: status.Error(codes.InvalidArgument, "filter is too long")})
	require.Equal(t, map[string]int{"ListJobs": 1, "GetJob": 5}, l.callsFor(executor.Pending, ids...))
	l.server.Configure(func(c *batchtest.Config) { c.HideFromLists = true })
	require.Equal(t, map[string]int{"ListJobs": 1, "GetJob": 5}, l.callsFor(executor.Pending, ids...))

	l.server.Configure(func(c *batchtest.Config) { c.Unreachable = true })
	_, err := l.ex.Status(l.ctx, ids...)
	require.ErrorIs(t, err, executor.ErrUnavailable)
	for _, err = range l.ex.List(l.ctx, executor.Filter{}) {
		require.ErrorIs(t, err, executor.ErrUnavailable)
	}
	require.Error(t, err)
}

func TestEveryCallSurvivesABlip(t *testing.T) {
	for _, blip := range []error{errBadGateway, errRateLimit} {
		t.Run(status.Code(blip).String(), func(t *testing.T) {
			l := newLab(t, fated(busy))
			job := plain
			job.Tasks = make([]executor.Task, 5)
			ids := append(l.submitMany(3), l.submit(job))
			l.running(ids[0])
			methods := []string{"GetJob", "ListJobs", "GetTask", "ListTasks", "CancelJob", "DeleteJob", "ListLogEntries"}
			for _, method := range methods {
				l.server.Inject(batchtest.Fault{Method: method, Times: 2, Err: blip})
			}
			l.status(ids[1])
			require.Len(t, l.list(executor.Filter{TasksOf: ids[3]}), 5)
			require.Empty(t, l.logs(ids[0], executor.LogOptions{}))
			require.NoError(t, l.ex.Cancel(l.ctx, ids...))
			for _, id := range ids {
				l.ends(id, executor.Canceled, "")
			}
			require.NoError(t, l.ex.Forget(l.ctx, ids...))
			for _, method := range methods {
				require.Greater(t, l.server.Calls(method), 2, method)
			}
		})
	}
}

func TestALostReplyToCancelOrForget(t *testing.T) {
	l := newLab(t, fated(stuck))
	id := l.submit(plain)
	for _, method := range []string{"CancelJob", "DeleteJob"} {
		l.server.Inject(batchtest.Fault{Method: method, Applied: true, Err: status.Error(codes.DeadlineExceeded, "late")})
	}
	require.NoError(t, l.ex.Cancel(l.ctx, id))
	l.ends(id, executor.Canceled, "")
	require.NoError(t, l.ex.Forget(l.ctx, id))
}

func TestAnOutageIsAnErrorAndNoOutcome(t *testing.T) {
	l := newLab(t, fated(busy))
	id := l.submit(plain)
	l.running(id)
	for _, code := range []codes.Code{codes.Unavailable, codes.ResourceExhausted, codes.DeadlineExceeded, codes.Internal} {
		l.server.Inject(batchtest.Fault{Err: status.Error(code, "trouble")})
		statuses, err := l.ex.Status(l.ctx, id)
		require.ErrorIs(t, err, executor.ErrUnavailable)
		require.Empty(t, statuses[0].State)
		require.ErrorIs(t, l.ex.Cancel(l.ctx, id), executor.ErrUnavailable)
		l.server.Heal()
	}
	l.server.Inject(batchtest.Fault{Method: "CancelJob", Err: errBadGateway})
	require.ErrorIs(t, l.ex.Cancel(l.ctx, id), executor.ErrUnavailable)

	l.server.Inject(batchtest.Fault{Times: 10, Err: errRateLimit})
	l.server.Release()
	l.succeeds(id)
}

func TestErrorsOfAccessNameTheFix(t *testing.T) {
	l := newLab(t, fated(succeeding))
	id := l.submit(plain)
	l.succeeds(id)
	for _, test := range []struct {
		code       codes.Code
		text, want string
	}{
		{codes.Unauthenticated, `oauth2: "invalid_grant" "reauth related error"`, "gcloud auth application-default login"},
		{codes.PermissionDenied, "Permission 'batch.jobs.get' denied", "roles/batch.jobsEditor"},
		{codes.PermissionDenied, "Batch API has not been used in project 1 before or it is disabled.", "gcloud services enable batch.googleapis.com"},
		{codes.PermissionDenied, "This API method requires billing to be enabled.", "enable billing"},
	} {
		l.server.Inject(batchtest.Fault{Err: status.Error(test.code, test.text)})
		_, submitErr := l.ex.Submit(l.ctx, plain)
		_, waitErr := executor.Wait(l.ctx, l.ex, id)
		for _, err := range []error{submitErr, waitErr, l.ex.Cancel(l.ctx, id)} {
			require.ErrorContains(t, err, test.want)
			require.NotErrorIs(t, err, executor.ErrUnavailable)
		}
		l.server.Heal()
	}

	l.server.Inject(batchtest.Fault{Method: "ListLogEntries", Err: status.Error(codes.PermissionDenied, "denied")})
	_, err := l.ex.Logs(l.ctx, id, executor.LogOptions{})
	require.ErrorContains(t, err, "roles/logging.viewer")

	l.server.Inject(batchtest.Fault{Err: status.Error(codes.Unauthenticated, "per-RPC creds failed: dial tcp: i/o timeout")})
	_, err = l.ex.Status(l.ctx, id)
	require.ErrorIs(t, err, executor.ErrUnavailable, "only the network is at fault")
}

func TestValuesOfEnvReachNoLogErrorOrCommandLine(t *testing.T) {
	var log bytes.Buffer
	l := newLab(t, fated(stuck), func(o *options) {
		o.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	})
	job := contained(plain)
	job.Env = map[string]string{"PLAIN": "hunter2", "QUOTED": "it's\n\"hunter3\""}
	job.Tasks = []executor.Task{{Env: map[string]string{"OWN": "$hunter4"}}}
	plan, rendered := l.plan(job)
	require.NotContains(t, fmt.Sprint(plan.Notes, specOf(rendered).GetRunnables(), rendered.GetLabels()), "hunter")

	// A service that quotes the whole request, as text and as its protos print.
	group := groupOf(rendered)
	echo := fmt.Sprint(specOf(rendered).GetEnvironment().GetVariables(), specOf(rendered).GetEnvironment(), group.GetTaskEnvironments())
	require.Contains(t, echo, "hunter4")
	l.server.Inject(batchtest.Fault{Method: "CreateJob", Times: 1, Err: status.Error(codes.Internal, echo)})
	l.server.Inject(batchtest.Fault{Method: "CreateJob", Err: status.Error(codes.InvalidArgument, echo)})
	_, err := l.ex.Submit(l.ctx, job)
	require.ErrorContains(t, err, "PLAIN")
	require.Contains(t, log.String(), "PLAIN")

	l.server.Heal()
	id := l.cutShort(job, false)
	l.server.Inject(batchtest.Fault{Method: "CreateJob", Err: status.Error(codes.InvalidArgument, echo)})
	cancelErr := l.ex.Cancel(l.ctx, id)
	require.Error(t, cancelErr)
	require.NotContains(t, fmt.Sprint(err, cancelErr, log.String(), l.status(id)), "hunter")
}

func TestCloseInterruptsACall(t *testing.T) {
	l := newLab(t, fated(stuck))
	arrived, closed := make(chan struct{}), make(chan struct{})
	defer close(closed)
	l.server.Inject(batchtest.Fault{Times: 1, Err: errBadGateway, Then: func() { close(arrived); <-closed }})
	result := make(chan error)
	go func() {
		_, err := l.ex.Submit(context.Background(), plain)
		result <- err
	}()
	<-arrived
	require.NoError(t, l.ex.Close())
	require.ErrorIs(t, <-result, executor.ErrClosed)
}

func TestAJobThatFailsBeforeItHasTasks(t *testing.T) {
	const text = "Job gets non-retryable information Batch Error: code - CODE_GCE_INVALID_FIELD_VALUE, description - " +
		"The resource 'projects/1/zones/europe-north1-a/acceleratorTypes/nvidia-tesla-t4' was not found"
	l := newLab(t, fated(batchtest.Fate{Events: []string{text}, Fail: true}))
	tasks, nodes := plain, plain
	tasks.Tasks, nodes.Resources.Nodes = make([]executor.Task, 2), 2
	id := l.submit(tasks)
	for _, id := range []executor.ID{l.submit(plain), l.submit(nodes), id, id.Task(1)} {
		require.Contains(t, l.ends(id, executor.Failed, executor.NotStarted).Message, text)
	}
	require.Equal(t, executor.Counts{Failed: 2}, l.status(id).Tasks)
	require.Equal(t, batchpb.JobStatus_FAILED, l.stored(id).GetStatus().GetState())
}

package googlebatch_test

import (
	"context"
	"sync"
	"testing"
	"time"

	batch "cloud.google.com/go/batch/apiv1"
	"cloud.google.com/go/batch/apiv1/batchpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/batchtest"
)

var errBadGateway = status.Error(codes.Unavailable, "502: Bad Gateway")

// console is the service as its other users reach it.
func (l *lab) console() *batch.Client {
	client, err := batch.NewClient(l.ctx, l.server.ClientOptions()...)
	require.NoError(l, err)
	return client
}

func TestALostReplyAdoptsTheJob(t *testing.T) {
	for name, repeatExists := range map[string]bool{"a repeat gives the job": false, "a repeat gives ALREADY_EXISTS": true} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, fated(succeeding))
			l.server.Configure(func(c *batchtest.Config) { c.RepeatExists = repeatExists })
			l.server.Inject(batchtest.Fault{Method: "CreateJob", Times: 1, Applied: true, Err: errBadGateway})
			l.succeeds(l.submit(plain))
			require.Len(t, l.server.Jobs(), 1)
			requests := l.server.Requests()
			require.Len(t, requests, 2)
			require.NotEmpty(t, requests[0].GetRequestId())
			require.Equal(t, requests[0].GetRequestId(), requests[1].GetRequestId())
			require.Equal(t, requests[0].GetJobId(), requests[1].GetJobId())
		})
	}
}

// cutShort submits until the service has had the request and lost the reply, and gives up there.
func (l *lab) cutShort(job executor.Job, applied bool) executor.ID {
	l.Helper()
	ctx, giveUp := context.WithCancel(l.ctx)
	defer giveUp()
	l.server.Inject(batchtest.Fault{Method: "CreateJob", Times: 1, Applied: applied, Err: errBadGateway, Then: giveUp})
	id, err := l.ex.Submit(ctx, job)
	require.ErrorIs(l, err, context.Canceled)
	require.NotEmpty(l, id)
	return id
}

func TestAnotherMachineCompletesASubmit(t *testing.T) {
	l := newLab(t, fated(succeeding))
	for key, applied := range map[string]bool{"arrived": true, "lost": false} {
		id := l.cutShort(keyed(key), applied)
		if !applied {
			l.is(id, executor.Pending, executor.Unconfirmed)
			require.Len(t, l.list(executor.Filter{States: []executor.State{executor.Pending}}), 1)
			require.Empty(t, l.logs(id, executor.LogOptions{}))
		}
		require.Equal(t, id, l.reopened().submit(keyed(key)))
		require.Equal(t, key, l.succeeds(id).Key)
	}
	require.Len(t, l.server.Jobs(), 2)
}

func TestCancelStopsALateArrival(t *testing.T) {
	l := newLab(t, fated(stuck))
	job := keyed("late")
	job.Tasks = make([]executor.Task, 3)
	id := l.cutShort(job, false)
	require.NoError(t, l.ex.Cancel(l.ctx, id))

	_, err := l.console().CreateJob(l.ctx, l.server.Requests()[0])
	require.Equal(t, codes.AlreadyExists, status.Code(err))
	require.Equal(t, "exit 1", specOf(l.stored(id)).GetRunnables()[0].GetScript().GetText())
	require.Equal(t, executor.Counts{Canceled: 3}, l.reopened().ends(id, executor.Canceled, "").Tasks)
	require.NoError(t, l.ex.Forget(l.ctx, id))
	_, err = l.ex.Status(l.ctx, id)
	require.ErrorIs(t, err, executor.ErrNotFound)
}

func TestOneKeyFromManyMachines(t *testing.T) {
	l := newLab(t, fated(stuck))
	var submits sync.WaitGroup
	for range 8 {
		ex := l.reopened().ex
		submits.Go(func() {
			id, err := ex.Submit(l.ctx, keyed("k"))
			assert.NoError(t, err)
			assert.Equal(t, executor.IDFor("k"), id)
		})
	}
	submits.Wait()
	require.Len(t, l.server.Jobs(), 1)

	// The other job takes the key between this one's look and its create.
	l.server.Inject(batchtest.Fault{Method: "GetJob", Times: 1, Err: status.Error(codes.NotFound, "not yet")})
	other := keyed("k")
	other.Env = map[string]string{"A": "b"}
	_, err := l.ex.Submit(l.ctx, other)
	require.ErrorIs(t, err, executor.ErrConflict)
	require.ErrorContains(t, err, "Env")
}

func TestAForgottenKeyRunsAgainOnceItsNameIsFree(t *testing.T) {
	config := fated(succeeding)
	config.DeleteDelay = 10 * poll
	l := newLab(t, config)
	id := l.submit(keyed("k"))
	l.succeeds(id)
	first := l.stored(id).GetUid()
	require.NoError(t, l.ex.Forget(l.ctx, id))
	require.NoError(t, l.ex.Forget(l.ctx, id))
	require.Empty(t, l.list(executor.Filter{}))
	l.succeeds(l.submit(keyed("k")))
	require.NotEqual(t, first, l.stored(id).GetUid())
}

func TestOtherPeoplesJobsAreLeftAlone(t *testing.T) {
	l := newLab(t, fated(stuck))
	id := l.submit(keyed("k"))
	_, planned := l.plan(keyed("by hand"))
	parent := "projects/" + batchtest.Project + "/locations/" + region
	_, err := l.console().CreateJob(l.ctx, &batchpb.CreateJobRequest{Parent: parent, JobId: "from-gcloud", Job: planned})
	require.NoError(t, err)
	l.reopened(func(o *options) { o.Site.Namespace = `" OR labels.x:*` }).submit(keyed("k"))
	l.reopened(func(o *options) { o.Region = "us-west1" }).submit(keyed("k"))
	require.Len(t, l.server.Jobs(), 4)

	byNumber := l.reopened(func(o *options) { o.Project = batchtest.ProjectNumber })
	listed := byNumber.list(executor.Filter{})
	require.Len(t, listed, 1)
	require.Equal(t, id, listed[0].ID)
}

func TestAJobDeletedFromTheConsoleNeverSucceeds(t *testing.T) {
	config := fated(busy)
	config.DeleteDelay = time.Hour
	l := newLab(t, config)
	lingering, gone := l.submit(plain), l.submit(plain)
	for _, id := range []executor.ID{lingering, gone} {
		l.running(id)
		_, err := l.console().DeleteJob(l.ctx, &batchpb.DeleteJobRequest{Name: l.stored(id).GetName()})
		require.NoError(t, err)
		l.server.Configure(func(c *batchtest.Config) { c.DeleteDelay = 0 })
	}
	require.Equal(t, "DELETION_IN_PROGRESS", l.is(lingering, executor.Running, "").Message)
	_, err := executor.Wait(l.ctx, l.ex, gone)
	require.ErrorIs(t, err, executor.ErrNotFound)
}

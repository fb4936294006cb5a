package retry_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/retry"
)

func TestFind(t *testing.T) {
	bubble(t, "follows a failover, and keeps each task's last run", func(t *testing.T) {
		first := fakeWith(t, byTask([]outcome{success}, []outcome{{Cause: executor.Capacity}}))
		second := fake(t, buggy)
		job := withTasks(keyedJob(), 2)
		ran := mustFail(t, job, retry.Policy{}, first, second)
		found, err := retry.Find(t.Context(), job.Key, first, second)
		require.NoError(t, err, "failed work is no error")
		assert.Equal(t, "0[0 1]:capacity 1[1]:exited", story(found))
		assert.Equal(t, ran.Status, found.Status)
		assert.Equal(t, ran.Tasks, found.Tasks)
	})
	bubble(t, "tells an unknown key from an outage", func(t *testing.T) {
		ex := fake(t, success)
		_, err := retry.Find(t.Context(), "unknown", ex)
		require.ErrorIs(t, err, executor.ErrNotFound)
		ex.Outage(time.Hour)
		_, err = retry.Find(t.Context(), "unknown", ex)
		require.ErrorIs(t, err, executor.ErrUnavailable)
	})
}

func TestForget(t *testing.T) {
	job := keyedJob()
	bubble(t, "goes past a gap, and a stale attempt is never adopted", func(t *testing.T) {
		ex := fake(t, preempted, preempted, success, preempted, buggy)
		earlier := mustRun(t, job, retry.Policy{}, ex)
		require.NoError(t, ex.Forget(t.Context(), earlier.Attempts[0].Status.ID))
		_, err := retry.Run(t.Context(), job, retry.Policy{}, ex)
		require.ErrorIs(t, err, executor.ErrConflict)
		assert.ErrorContains(t, err, "retry.Forget")

		require.NoError(t, ex.Forget(t.Context(), earlier.Attempts[1].Status.ID))
		require.NoError(t, retry.Forget(t.Context(), job.Key, ex))
		for s := range ex.List(t.Context(), executor.Filter{}) {
			assert.Fail(t, "a job is left", "%+v", s)
		}
		assert.Equal(t, "0:exited", story(mustFail(t, job, retry.Policy{}, ex)))
	})
	bubble(t, "removes nothing while an attempt is live or an executor is away", func(t *testing.T) {
		ex, other := fake(t, preempted, outcome{Run: time.Hour}), fake(t, success)
		runFor(t, 10*time.Minute, job, retry.Policy{}, ex)
		require.ErrorIs(t, retry.Forget(t.Context(), job.Key, ex), executor.ErrWrongState)
		time.Sleep(time.Hour)
		other.Outage(time.Hour)
		require.ErrorIs(t, retry.Forget(t.Context(), job.Key, ex, other), executor.ErrUnavailable)
		found, err := retry.Find(t.Context(), job.Key, ex)
		require.NoError(t, err)
		assert.Equal(t, "0:preempted 0:succeeded", story(found))
	})
}

func TestContinue(t *testing.T) {
	long, once := outcome{Run: time.Hour}, retry.Policy{Attempts: 1, Continue: true}
	interrupt := func(t *testing.T, job executor.Job, ex executor.Executor) {
		ctx, stop := context.WithTimeout(t.Context(), 10*time.Minute)
		defer stop()
		_, err := retry.Run(ctx, job, once, ex)
		require.ErrorIs(t, err, context.DeadlineExceeded)
	}
	bubble(t, "costs no attempt, and leaves failures alone", func(t *testing.T) {
		ex := fakeWith(t, byTask([]outcome{buggy, success}, []outcome{long}))
		job := withTasks(keyedJob(), 2)
		interrupt(t, job, ex)
		interrupt(t, job, ex)
		r := mustFail(t, job, once, ex)
		assert.Equal(t, "0:canceled 0[1]:canceled 0[1]:succeeded", story(r))
		assert.Equal(t, executor.Counts{Succeeded: 1, Failed: 1}, r.Status.Tasks)
	})
	bubble(t, "is not the default", func(t *testing.T) {
		ex := fake(t, long)
		interrupt(t, keyedJob(), ex)
		assert.Equal(t, "0:canceled", story(mustFail(t, keyedJob(), retry.Policy{}, ex)))
	})
	bubble(t, "lets anyone else's cancel stand", func(t *testing.T) {
		ex := fake(t, long)
		cancelAt(t, time.Minute, ex, executor.IDFor(keyedJob().Key))
		mustFail(t, keyedJob(), once, ex)
		assert.Equal(t, "0:canceled", story(mustFail(t, keyedJob(), once, ex)))
	})
}

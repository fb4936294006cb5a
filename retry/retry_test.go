package retry_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
	"github.com/muster/muster/retry"
)

func TestEachCause(t *testing.T) {
	byDefault := []executor.Cause{executor.Preempted, executor.NodeFailure, executor.Quota, executor.Capacity}
	others := []executor.Cause{executor.Exited, executor.OutOfMemory, executor.TimedOut, executor.NotStarted, executor.Lost, executor.Upstream}
	for _, cause := range slices.Concat(byDefault, others) {
		bubble(t, string(cause), func(t *testing.T) {
			failure := outcome{Cause: cause}
			once, twice := "0:"+string(cause), "0:"+string(cause)+" 0:succeeded"
			if slices.Contains(byDefault, cause) {
				require.Equal(t, twice, story(mustRun(t, plainJob(), retry.Policy{}, fake(t, failure, success))))
			} else {
				require.Equal(t, once, story(mustFail(t, plainJob(), retry.Policy{}, fake(t, failure, success))))
			}
			require.Equal(t, twice, story(mustRun(t, plainJob(), retry.Policy{On: []executor.Cause{cause}}, fake(t, failure, success))))
			require.Equal(t, once, story(mustFail(t, plainJob(), retry.Policy{On: []executor.Cause{}}, fake(t, failure, success))))
		})
	}
}

func TestAttemptsAreLimited(t *testing.T) {
	for attempts, want := range map[int]int{0: 3, 1: 1, 7: 7} {
		bubble(t, fmt.Sprint(attempts), func(t *testing.T) {
			ex := fake(t, preempted)
			r := mustFail(t, plainJob(), retry.Policy{Attempts: attempts}, ex)
			require.Len(t, ex.Jobs(), want)
			require.Equal(t, executor.Preempted, r.Status.Cause)
			for i, a := range r.Attempts {
				require.Equal(t, i+1, a.Number)
				require.Equal(t, ex.Jobs()[i], a.Job)
				require.Equal(t, statusOf(t, ex, a.Status.ID), a.Status)
			}
		})
	}
}

func TestBackoffDoublesWithJitterUpToAnHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := mustFail(t, plainJob(), retry.Policy{Attempts: 7, Backoff: 10 * time.Minute}, fake(t, preempted))
		distinct := map[time.Duration]bool{}
		for i, minutes := range []float64{10, 20, 40, 60, 60, 60} {
			pause := r.Attempts[i+1].Status.Submitted.Sub(r.Attempts[i].Status.Ended)
			require.InEpsilon(t, minutes, pause.Minutes(), 0.2501)
			distinct[pause] = true
		}
		require.Len(t, distinct, 6)
	})
}

func TestOnlyFailedTasksRunAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ex := fakeWith(t, byTask(
			[]outcome{success}, []outcome{preempted, success}, []outcome{buggy}, []outcome{preempted, preempted, success}, nil))
		job := withTasks(plainJob(), 5)
		job.Only = []int{3, 2, 1, 0}
		r := mustFail(t, job, retry.Policy{}, ex)

		require.Equal(t, "0[3 2 1 0]:preempted 0[1 3]:preempted 0[3]:succeeded", story(r))
		require.Equal(t, executor.Counts{Succeeded: 3, Failed: 1}, r.Status.Tasks)
		require.Equal(t, executor.Exited, r.Status.Cause, "the last attempt succeeded, and the work did not")
		require.Equal(t, 3*time.Minute, r.Status.Ended.Sub(r.Status.Started))
		for i, attempt := range []int{0, 1, 0, 2} {
			require.Equal(t, r.Attempts[attempt].Status.ID.Task(i), r.Tasks[i].ID)
		}
		require.Empty(t, r.Tasks[4].State)
	})
}

func TestACancelIsRespected(t *testing.T) {
	id := executor.IDFor(keyedJob().Key)
	bubble(t, "job", func(t *testing.T) {
		ex := fakeWith(t, byTask([]outcome{preempted}, []outcome{{Run: time.Hour}}))
		cancelAt(t, 10*time.Minute, ex, id)
		require.Equal(t, "0:canceled", story(mustFail(t, withTasks(keyedJob(), 2), retry.Policy{}, ex)))
	})
	bubble(t, "task", func(t *testing.T) {
		ex := fakeWith(t, byTask([]outcome{preempted, success}, []outcome{{Run: time.Hour}}))
		cancelAt(t, 10*time.Minute, ex, id.Task(1))
		r := mustFail(t, withTasks(keyedJob(), 2), retry.Policy{}, ex)
		require.Equal(t, "0:preempted 0[0]:succeeded", story(r))
		require.Equal(t, executor.Canceled, r.Status.State)
	})
}

func TestTheEndOfTheContext(t *testing.T) {
	run := func(t *testing.T, p retry.Policy, ex executor.Executor) (retry.Result, error) {
		ctx, stop := context.WithTimeout(t.Context(), 10*time.Minute)
		defer stop()
		r, err := retry.Run(ctx, plainJob(), p, ex)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		return r, err
	}
	for detach, want := range map[bool]executor.State{false: executor.Canceled, true: executor.Running} {
		bubble(t, fmt.Sprint("Detach ", detach), func(t *testing.T) {
			ex := fake(t, preempted, outcome{Run: time.Hour})
			r, _ := run(t, retry.Policy{Detach: detach}, ex)
			require.Equal(t, "0:preempted 0:running", story(r))
			require.Equal(t, want, statusOf(t, ex, r.Status.ID).State)
		})
	}
	bubble(t, "in a back-off", func(t *testing.T) {
		ex := fake(t, preempted)
		_, _ = run(t, retry.Policy{Backoff: time.Hour}, ex)
		require.Len(t, ex.Jobs(), 1)
	})
	bubble(t, "in a Submit that went through", func(t *testing.T) {
		ex := fake(t, stuck)
		r, _ := run(t, retry.Policy{}, hooked{Executor: ex, submit: func(ctx context.Context, job executor.Job) (executor.ID, error) {
			id, _ := ex.Submit(ctx, job)
			return id, executor.ErrUnavailable
		}})
		require.Equal(t, executor.Canceled, statusOf(t, ex, r.Status.ID).State)
	})
	bubble(t, "in an outage", func(t *testing.T) {
		ex := fake(t, stuck)
		time.AfterFunc(time.Minute, func() { ex.Outage(forEver) })
		began := time.Now()
		_, err := run(t, retry.Policy{}, ex)
		require.ErrorContains(t, err, "attempt 1 could not be canceled")
		require.Less(t, time.Since(began), 11*time.Minute)
	})
}

func TestOutagesCostNoAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ex := fake(t, preempted, success)
		ex.Outage(5 * time.Hour)
		r := mustRun(t, plainJob(), retry.Policy{Attempts: 2, Notify: func(retry.Attempt) { ex.Outage(5 * time.Hour) }}, ex)
		require.Equal(t, "0:preempted 0:succeeded", story(r))
		require.Len(t, ex.Jobs(), 2)
	})
}

func TestNotifyHearsEachChangeOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var heard []string
		p := retry.Policy{MaxWait: time.Hour, Notify: func(a retry.Attempt) {
			heard = append(heard, fmt.Sprint(a.Number, a.Executor, " ", a.Status.State, " ", a.Status.Message))
		}}
		mustRun(t, plainJob(), p, fake(t, stuck), fake(t, outcome{Wait: time.Minute, Run: time.Minute}))
		require.Equal(t, []string{
			"1 0 pending no GPUs left", "1 0 canceled withdrawn to run elsewhere, since it had not begun in time",
			"2 1 pending ", "2 1 running ", "2 1 succeeded ",
		}, heard)
	})
}

func TestAForgottenOrClosedAttemptIsAnError(t *testing.T) {
	bubble(t, "closed", func(t *testing.T) {
		ex, spare := fake(t, stuck), fake(t, success)
		time.AfterFunc(time.Minute, func() { ex.Close() })
		_, err := retry.Run(t.Context(), plainJob(), retry.Policy{MaxWait: time.Hour}, ex, spare)
		require.ErrorIs(t, err, executor.ErrClosed)
		require.Empty(t, spare.Jobs())
	})
	bubble(t, "forgotten", func(t *testing.T) {
		ex := fake(t, success)
		_, err := retry.Run(t.Context(), plainJob(), retry.Policy{}, hooked{Executor: ex, submit: func(context.Context, executor.Job) (executor.ID, error) {
			return "", nil
		}})
		require.ErrorIs(t, err, executor.ErrNotFound)
	})
}

func TestBadArgumentsAreRefusedByName(t *testing.T) {
	ex := fake(t, outcome{})
	for field, p := range map[string]retry.Policy{
		"Policy.Attempts":    {Attempts: -1},
		"Policy.On":          {On: []executor.Cause{executor.Queued}},
		"Policy.Backoff":     {Backoff: 30},
		"Policy.MaxMemory":   {MaxMemory: 64},
		"Policy.MaxWalltime": {MaxWalltime: 3600},
		"Policy.MaxWait":     {MaxWait: -time.Hour},
		"Policy.Adapt":       {Adapt: func(_ int, job executor.Job) executor.Job { return withTasks(job, 2) }},
	} {
		_, err := retry.Run(t.Context(), keyedJob(), p, ex)
		require.ErrorIs(t, err, resources.ErrInvalid)
		require.ErrorContains(t, err, field)
	}
	for _, on := range [][]executor.Executor{nil, {ex, nil}} {
		_, err := retry.Run(t.Context(), plainJob(), retry.Policy{}, on...)
		require.ErrorIs(t, err, resources.ErrInvalid)
	}
	ex.Outage(forEver)
	for _, job := range []executor.Job{{}, {Key: "k"}, {Key: "k", Command: []string{"x"}, Resources: resources.Request{Memory: 4}}} {
		_, err := retry.Run(t.Context(), job, retry.Policy{}, ex, ex)
		require.ErrorIs(t, err, resources.ErrInvalid, "an outage is no reason to wait with a job that is wrong")
	}
	require.Empty(t, ex.Jobs())
}

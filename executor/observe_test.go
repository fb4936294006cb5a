package executor_test

import (
	"context"
	"errors"
	"iter"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

func listed(statuses iter.Seq2[executor.Status, error]) (ids []executor.ID, errs error) {
	for s, err := range statuses {
		if errs = errors.Join(errs, err); err == nil {
			ids = append(ids, s.ID)
		}
	}
	return ids, errs
}

func failedIDs(t *testing.T, err error) (ids []executor.ID) {
	t.Helper()
	for _, e := range joined[*executor.IDError](t, err) {
		ids = append(ids, e.ID)
	}
	return ids
}

func TestStatusAnswersForEachIDInOrder(t *testing.T) {
	withStub(t, func(t *testing.T, _ *stub, ex executor.Executor) {
		id, unknown := submitted(t, ex, executor.Job{Script: "true", Labels: env{"a": "b"}}), executor.IDFor("unknown")
		statuses, err := ex.Status(t.Context(), id, "bad", unknown, id)
		assert.Equal(t, []executor.ID{"bad", unknown}, failedIDs(t, err))
		require.Len(t, statuses, 4)
		assert.Equal(t, executor.Pending, statuses[0].State)
		assert.Equal(t, []executor.Status{{ID: "bad", ExitCode: -1}, {ID: unknown, ExitCode: -1}, statuses[0]}, statuses[1:])

		statuses[0].Labels["a"] = "changed"
		assert.Equal(t, "b", statuses[3].Labels["a"])
	})
}

func TestAnOutageIsAnErrorAndNoOutcome(t *testing.T) {
	withStub(t, func(t *testing.T, b *stub, ex executor.Executor) {
		id := submitted(t, ex, trivial())
		b.fail("Status", executor.ErrUnavailable)
		statuses, err := ex.Status(t.Context(), id)
		assert.ErrorIs(t, err, executor.ErrUnavailable)
		assert.Empty(t, statuses[0].State)
		_, err = listed(ex.List(t.Context(), executor.Filter{States: []executor.State{executor.Running}}))
		assert.ErrorIs(t, err, executor.ErrUnavailable)
	})
}

func TestWatchYieldsEachChangeOnce(t *testing.T) {
	withStub(t, func(t *testing.T, b *stub, ex executor.Executor) {
		id := submitted(t, ex, trivial())
		go func() {
			for _, change := range []func(*executor.Status){
				func(s *executor.Status) { s.Cause = executor.Quota },
				func(s *executor.Status) { s.State, s.Cause = executor.Running, "" },
				func(s *executor.Status) { s.PeakMemory = resources.GiB },
				func(s *executor.Status) { s.State, s.Cause = executor.Failed, executor.TimedOut },
			} {
				<-time.After(time.Minute)
				b.change(id, func(j *stubJob) { change(&j.Status) })
			}
		}()
		var seen []string
		for s, err := range ex.Watch(t.Context(), id, id) {
			require.NoError(t, err)
			seen = append(seen, string(s.State)+" "+string(s.Cause))
		}
		assert.Equal(t, []string{"pending ", "pending quota", "running ", "failed timed-out"}, seen)
	})
}

func TestASlowWatcherHoldsUpNobodyAndSkipsToTheLatest(t *testing.T) {
	withStub(t, func(t *testing.T, b *stub, ex executor.Executor) {
		id := submitted(t, ex, trivial())
		var seen []executor.State
		for s, err := range ex.Watch(t.Context(), id) {
			require.NoError(t, err)
			if seen = append(seen, s.State); len(seen) == 1 {
				other := awaited(t, ex, id)
				b.move(id, executor.Running)
				pass(3 * time.Second)
				assert.LessOrEqual(t, lag(b, id, other), time.Second)
			}
		}
		assert.Equal(t, []executor.State{executor.Pending, executor.Succeeded}, seen)
	})
}

func TestWatchRidesOutOutages(t *testing.T) {
	withStub(t, func(t *testing.T, b *stub, ex executor.Executor) {
		id := submitted(t, ex, trivial())
		b.fail("Status", executor.ErrUnavailable)
		seen := awaited(t, ex, id)
		pass(time.Hour)
		assert.Less(t, b.count("Status"), 150)

		b.change(id, func(j *stubJob) { j.Err = executor.ErrUnavailable })
		b.before("Status", nil)
		pass(time.Hour)
		require.Empty(t, seen)
		b.change(id, func(j *stubJob) { j.Err = nil })
		assert.LessOrEqual(t, lag(b, id, seen), 30*time.Second)
	})
}

func TestWatchGoesOnAfterOneJobsErrorAndEndsAtAnyOther(t *testing.T) {
	withStub(t, func(t *testing.T, b *stub, ex executor.Executor) {
		id, unknown := submitted(t, ex, trivial()), executor.IDFor("unknown")
		broken := errors.New("permission denied")
		time.AfterFunc(time.Minute, func() { b.fail("Status", broken) })
		statuses, err := executor.Wait(t.Context(), ex, unknown, id, id)
		errs := joined[error](t, err)
		assert.Equal(t, []error{&executor.IDError{ID: unknown, Err: executor.ErrNotFound}, broken}, errs)
		assert.Empty(t, statuses[0].State)
		assert.Equal(t, executor.Pending, statuses[1].State, "the last that was seen")
		assert.Equal(t, statuses[1], statuses[2])
	})
}

func TestACallerCanGiveUpOnAHungScheduler(t *testing.T) {
	withStub(t, func(t *testing.T, b *stub, ex executor.Executor) {
		id := submitted(t, ex, trivial())
		b.before("Status", hang)
		for _, call := range []func(context.Context) ([]executor.Status, error){
			func(ctx context.Context) ([]executor.Status, error) { return ex.Status(ctx, id) },
			func(ctx context.Context) ([]executor.Status, error) { return executor.Wait(ctx, ex, id) },
		} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			statuses, err := call(ctx)
			cancel()
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			assert.Equal(t, []executor.Status{{ID: id, ExitCode: -1}}, statuses)
		}
		assert.Zero(t, b.count("Cancel"))
	})
}

func TestListFiltersAndSorts(t *testing.T) {
	withStub(t, func(t *testing.T, b *stub, ex executor.Executor) {
		var jobs, tasks []executor.ID
		for i := range 12 {
			jobs = append(jobs, submitted(t, ex, executor.Job{Script: "true", Labels: env{"third": strconv.Itoa(i % 3)}}))
			tasks = append(tasks, jobs[0].Task(i))
			b.move(tasks[i], executor.Running)
			pass(time.Second)
		}
		b.move(jobs[4], executor.Failed)
		b.move("stray-file", executor.Running)
		b.change(executor.IDFor("forgotten meanwhile"), func(j *stubJob) { j.Err = executor.ErrNotFound })
		for _, c := range []struct {
			filter executor.Filter
			want   []executor.ID
		}{
			{executor.Filter{}, jobs},
			{executor.Filter{TasksOf: jobs[0]}, tasks},
			{executor.Filter{Labels: env{"absent": ""}}, nil},
			{executor.Filter{States: []executor.State{executor.Failed, executor.Canceled}}, jobs[4:5]},
			{executor.Filter{Labels: env{"third": "1"}, States: []executor.State{executor.Pending}}, []executor.ID{jobs[1], jobs[7], jobs[10]}},
		} {
			ids, err := listed(ex.List(t.Context(), c.filter))
			require.NoError(t, err)
			assert.Equal(t, c.want, ids)
		}

		_, err := listed(ex.List(t.Context(), executor.Filter{States: []executor.State{"done"}}))
		assert.ErrorIs(t, err, resources.ErrInvalid)
		_, err = listed(ex.List(t.Context(), executor.Filter{TasksOf: executor.IDFor("unknown")}))
		assert.Equal(t, []executor.ID{executor.IDFor("unknown")}, failedIDs(t, err))
	})
}

func TestListOfTasksAsksForAPageAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const tasks = 50_000
		b, job := newStub(), executor.IDFor("job")
		b.move(job, executor.Running)
		for i := range tasks {
			b.move(job.Task(i), executor.Pending)
		}
		calls, next := func() int { return b.count("Status") + b.count("Peek") }, 0
		for s, err := range over(t, peekingStub{b}, executor.Site{}).List(t.Context(), executor.Filter{TasksOf: job}) {
			require.NoError(t, err)
			require.Equal(t, job.Task(next), s.ID)
			if next++; next == 1 {
				assert.Equal(t, 1, calls())
			}
		}
		assert.Equal(t, tasks, next)
		assert.Equal(t, 3, calls())
		assert.Equal(t, 1, b.count("Status"), "pages cost the scheduler nothing")

		for _, err := range over(t, b, executor.Site{}).List(t.Context(), executor.Filter{TasksOf: job}) {
			require.NoError(t, err)
		}
		assert.Equal(t, 2, b.count("Status"), "a backend that cannot peek is asked once")
	})
}

package executor_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
)

// awaited waits for the job on a goroutine, and sends the time at which it saw the end.
func awaited(t *testing.T, ex executor.Executor, id executor.ID) <-chan time.Time {
	seen := make(chan time.Time, 1)
	go func() {
		_, err := executor.Wait(t.Context(), ex, id)
		assert.NoError(t, err)
		seen <- time.Now()
	}()
	return seen
}

// lag ends the job and returns how long its waiter took to notice.
func lag(b *stub, id executor.ID, seen <-chan time.Time) time.Duration {
	b.move(id, executor.Succeeded)
	ended := time.Now()
	return (<-seen).Sub(ended)
}

func TestAThousandWaitersCallNoMoreThanOne(t *testing.T) {
	calls := func(waiters int) (count int) {
		withStub(t, func(t *testing.T, b *stub, ex executor.Executor) {
			ids := make([]executor.ID, waiters)
			var group sync.WaitGroup
			for i := range ids {
				ids[i] = executor.IDFor(strconv.Itoa(i))
				b.move(ids[i], executor.Running)
				group.Go(func() {
					statuses, err := executor.Wait(t.Context(), ex, ids[i])
					assert.NoError(t, err)
					assert.Equal(t, executor.Succeeded, statuses[0].State)
				})
			}
			pass(10 * time.Minute)
			for _, id := range ids {
				b.move(id, executor.Succeeded)
			}
			group.Wait()
			count = b.count("Status")
		})
		return count
	}
	assert.LessOrEqual(t, calls(1000), calls(1))
}

func TestCallersOfStatusShareCallsAndKeepToPoll(t *testing.T) {
	withStub(t, func(t *testing.T, b *stub, ex executor.Executor) {
		id := submitted(t, ex, trivial())
		var group sync.WaitGroup
		for range 100 {
			group.Go(func() {
				for range 5 {
					_, err := ex.Status(t.Context(), id)
					assert.NoError(t, err)
				}
			})
		}
		group.Wait()
		times := b.times("Status")
		assert.LessOrEqual(t, len(times), 6)
		for i := 1; i < len(times); i++ {
			assert.GreaterOrEqual(t, times[i].Sub(times[i-1]), time.Second)
		}
	})
}

func TestAnIdleExecutorMakesNoCalls(t *testing.T) {
	withStub(t, func(t *testing.T, b *stub, ex executor.Executor) {
		pass(time.Hour)
		assert.Empty(t, b.calls)

		id := submitted(t, ex, trivial())
		for range ex.Watch(t.Context(), id) {
			break
		}
		pass(time.Hour)
		assert.Equal(t, 1, b.count("Status"))
	})
}

func TestPollingBacksOffAndIsQuickAfterAChange(t *testing.T) {
	withStub(t, func(t *testing.T, b *stub, ex executor.Executor) {
		id := submitted(t, ex, trivial())
		seen := awaited(t, ex, id)
		pass(5 * time.Second)
		assert.Equal(t, 6, b.count("Status"))
		pass(time.Hour)
		times := b.times("Status")
		assert.Less(t, len(times), 150)
		assert.Equal(t, 30*time.Second, times[len(times)-1].Sub(times[len(times)-2]))

		b.move(id, executor.Running)
		pass(time.Until(times[len(times)-1].Add(30 * time.Second)))
		assert.Equal(t, time.Second, lag(b, id, seen))
	})
}

func TestPollingIsQuickAfterCancel(t *testing.T) {
	withStub(t, func(t *testing.T, _ *stub, ex executor.Executor) {
		id := submitted(t, ex, trivial())
		seen := awaited(t, ex, id)
		pass(time.Hour)
		require.NoError(t, ex.Cancel(t.Context(), id))
		canceled := time.Now()
		assert.LessOrEqual(t, (<-seen).Sub(canceled), time.Second)
	})
}

func TestASlowSchedulerIsGivenRest(t *testing.T) {
	withStub(t, func(t *testing.T, b *stub, ex executor.Executor) {
		id := submitted(t, ex, trivial())
		b.before("Status", func(context.Context) error { <-time.After(2 * time.Second); return nil })
		seen := awaited(t, ex, id)
		pass(29 * time.Second)
		assert.Equal(t, 3, b.count("Status"))
		lag(b, id, seen)
	})
}

func TestAPeekerIsSeenSoonAndAskedSeldom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newStub()
		b.caps.Poll = 10 * time.Second
		ex := over(t, peekingStub{b}, executor.Site{})
		id := submitted(t, ex, trivial())
		seen := awaited(t, ex, id)
		pass(10 * time.Minute)
		assert.Less(t, b.count("Status"), 25)

		asked := time.Now()
		_, err := ex.Status(t.Context(), id)
		require.NoError(t, err)
		assert.Zero(t, time.Since(asked), "Status waited for the next poll")
		assert.LessOrEqual(t, lag(b, id, seen), time.Second)
	})
}

func TestANotifierIsSeenAtOnceWithoutPeekingMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &notifyingStub{peekingStub: peekingStub{newStub()}}
		ex := over(t, b, executor.Site{})
		id := submitted(t, ex, trivial())
		seen := awaited(t, ex, id)
		pass(10*time.Minute + time.Millisecond)
		assert.Zero(t, b.count("Peek"))

		b.move(id, executor.Succeeded)
		b.changed(id.Task(3))
		ended := time.Now()
		assert.Equal(t, ended, <-seen)
	})
}

func TestAnAnswerIsNeverOlderThanItsQuestion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newStub()
		ex := over(t, slowAnswers{b}, executor.Site{})
		id := executor.IDFor("key")
		go func() {
			_, err := ex.Status(t.Context(), id)
			assert.ErrorIs(t, err, executor.ErrNotFound)
		}()
		synctest.Wait()

		// That "not found" is still on its way.
		submitted(t, ex, keyed("key"))
		seen := awaited(t, ex, id)
		statuses, err := ex.Status(t.Context(), id)
		require.NoError(t, err)
		assert.Equal(t, executor.Pending, statuses[0].State)
		lag(b, id, seen)
	})
}

// slowAnswers takes a second to deliver what it has found.
type slowAnswers struct{ *stub }

func (b slowAnswers) Status(ctx context.Context, ids []executor.ID) ([]executor.Report, error) {
	defer func() { <-time.After(time.Second) }()
	return b.stub.Status(ctx, ids)
}

// shortAnswers leaves out a report.
type shortAnswers struct{ *stub }

func (shortAnswers) Status(context.Context, []executor.ID) ([]executor.Report, error) {
	return nil, nil
}

func TestABackendThatLeavesOutAReportIsAnError(t *testing.T) {
	_, err := over(t, shortAnswers{newStub()}, executor.Site{}).Status(t.Context(), executor.IDFor("key"))
	assert.EqualError(t, err, "the backend gave 0 reports for 1 IDs")
}

func TestSlowPeeksAtManyIdleJobsTakeLittleOfTheTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const took = 100 * time.Millisecond
		b := newStub()
		ex := over(t, peekingStub{b}, executor.Site{})
		ids := manyJobs(b, 5000)
		b.before("Peek", func(context.Context) error { time.Sleep(took); return nil })
		seen := awaited(t, ex, ids[0])
		go executor.Wait(t.Context(), ex, ids...) //nolint:errcheck // it ends with the test
		pass(time.Minute)
		before := b.count("Peek")
		pass(time.Minute)
		assert.Less(t, time.Duration(b.count("Peek")-before)*took, time.Minute/40)
		assert.Less(t, lag(b, ids[0], seen), 6*time.Second)
	})
}

func manyJobs(b *stub, n int) []executor.ID {
	ids := make([]executor.ID, n)
	for i := range ids {
		ids[i] = executor.IDFor(strconv.Itoa(i))
		b.move(ids[i], executor.Pending)
	}
	return ids
}

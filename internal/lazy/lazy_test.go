package lazy_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/internal/lazy"
)

var errDown = errors.New("down")

// service takes a second to answer with the number of the question.
type service struct {
	asked int
	err   error
}

func (s *service) ask(ctx context.Context) (int, error) {
	s.asked++
	select {
	case <-time.After(time.Second):
		return s.asked, s.err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func get(t *testing.T, v *lazy.Value[int]) int {
	t.Helper()
	n, err := v.Get(t.Context())
	assert.NoError(t, err)
	return n
}

func TestCallersShareOneAnswerForGood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := lazy.New(new(service).ask, lazy.Keep{})
		_, ok := v.Last()
		assert.False(t, ok)
		var callers sync.WaitGroup
		for range 10 {
			callers.Go(func() { assert.Equal(t, 1, get(t, v)) })
		}
		callers.Wait()
		time.Sleep(1000 * time.Hour)
		assert.Equal(t, 1, get(t, v))
	})
}

func TestAnAnswerAgesFromWhenTheAskingBegan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := lazy.New(new(service).ask, lazy.Keep{Value: time.Minute})
		assert.Equal(t, 1, get(t, v))
		time.Sleep(58 * time.Second)
		assert.Equal(t, 1, get(t, v))
		time.Sleep(1500 * time.Millisecond)
		assert.Equal(t, 2, get(t, v))

		n, err := v.Since(t.Context(), time.Now())
		require.NoError(t, err)
		assert.Equal(t, 3, n)
	})
}

func TestAFailureIsKeptForItsLifetimeAndLeavesTheLastAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := new(service)
		v := lazy.New(s.ask, lazy.Keep{Value: time.Minute, Failure: 10 * time.Second})
		get(t, v)
		time.Sleep(time.Minute)
		s.err = errDown
		for range 3 {
			_, err := v.Get(t.Context())
			require.ErrorIs(t, err, errDown)
		}
		last, _ := v.Last()
		assert.Equal(t, 1, last)

		s.err = nil
		time.Sleep(10 * time.Second)
		assert.Equal(t, 3, get(t, v))
	})
}

func TestWaitersShareAFailureThatBeganAfterTheyCalled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &service{err: errDown}
		v := lazy.New(s.ask, lazy.Keep{})
		var callers sync.WaitGroup
		for range 10 {
			callers.Go(func() {
				_, err := v.Get(t.Context())
				assert.ErrorIs(t, err, errDown)
			})
			time.Sleep(time.Millisecond)
		}
		callers.Wait()
		assert.Equal(t, 2, s.asked)
	})
}

func TestACallerThatGivesUpHarmsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := lazy.New(new(service).ask, lazy.Keep{Failure: time.Hour})
		var callers sync.WaitGroup
		for _, patience := range []time.Duration{500 * time.Millisecond, 100 * time.Millisecond} { // the asker, a waiter
			callers.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				began := time.Now()
				_, err := v.Get(ctx)
				assert.ErrorIs(t, err, context.DeadlineExceeded)
				assert.Equal(t, patience, time.Since(began))
			})
			synctest.Wait()
		}
		assert.Equal(t, 2, get(t, v))
		callers.Wait()
	})
}

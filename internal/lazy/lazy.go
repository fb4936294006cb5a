// Package lazy asks a slow question once for all who want the answer, and keeps the answer.
package lazy

import (
	"context"
	"sync/atomic"
	"time"
)

// Keep says how long a Value keeps what it was told.
type Keep struct {
	// Value is the lifetime of an answer, from when the asking began. 0 means for good.
	Value time.Duration
	// Failure is the lifetime of an error, from when it came. It spares a service that is down from being asked by
	// every caller. 0 means that the next caller asks again.
	Failure time.Duration
}

// Value is an answer that is asked for when it is first needed. One caller asks at a time, under its own context, and
// the others wait until it is done or their contexts end. An error that comes after the asker's context has ended is
// not kept.
type Value[T any] struct {
	ask  func(context.Context) (T, error)
	keep Keep

	answer  atomic.Pointer[answer[T]]
	sem     chan struct{} // held while asking; it guards failure
	failure failure
}

type answer[T any] struct {
	value T
	began time.Time
}

type failure struct {
	err          error
	began, ended time.Time
}

// New returns a Value that has not asked yet.
func New[T any](ask func(context.Context) (T, error), keep Keep) *Value[T] {
	return &Value[T]{ask: ask, keep: keep, sem: make(chan struct{}, 1)}
}

// Get returns the kept answer, or asks if there is none within its lifetime.
func (v *Value[T]) Get(ctx context.Context) (T, error) {
	if v.keep.Value == 0 {
		return v.Since(ctx, time.Time{})
	}
	return v.Since(ctx, time.Now().Add(-v.keep.Value))
}

// Since returns an answer whose asking began no earlier than oldest, whatever Keep.Value says.
func (v *Value[T]) Since(ctx context.Context, oldest time.Time) (T, error) {
	var none T
	called := time.Now()
	if a := v.answer.Load(); a != nil && !a.began.Before(oldest) {
		return a.value, nil
	}
	select {
	case v.sem <- struct{}{}:
		defer func() { <-v.sem }()
	case <-ctx.Done():
		return none, ctx.Err()
	}
	if a := v.answer.Load(); a != nil && !a.began.Before(oldest) {
		return a.value, nil
	}
	// A caller that has waited through the whole of a failed attempt would learn nothing from another.
	if f := v.failure; f.err != nil && (f.began.After(called) || time.Since(f.ended) < v.keep.Failure) {
		return none, f.err
	}

	began := time.Now()
	value, err := v.ask(ctx)
	if err != nil {
		if ctx.Err() == nil {
			v.failure = failure{err: err, began: began, ended: time.Now()}
		}
		return none, err
	}
	v.failure = failure{}
	v.answer.Store(&answer[T]{value: value, began: began})
	return value, nil
}

// Last returns the latest answer, however old, without asking or waiting. It reports whether there is one.
func (v *Value[T]) Last() (value T, ok bool) {
	if a := v.answer.Load(); a != nil {
		return a.value, true
	}
	return value, false
}

package retry

import (
	"context"
	"errors"
	"fmt"

	"github.com/muster/muster/executor"
)

// from lists the executors' indices, counting round from start.
func (w *work) from(start int) []int {
	order := make([]int, len(w.on))
	for i := range order {
		order[i] = (start + i) % len(w.on)
	}
	return order
}

// place submits the next attempt to the first executor that takes it. Its error has every executor's answer, and so
// is ErrUnavailable if one that was away might yet take it.
func (w *work) place(ctx context.Context, next step) error {
	// With a Key, another program may have got here first.
	if w.keyed && !w.recovering {
		if seen := w.survey(ctx); seen.found {
			if adopted, err := w.adopt(ctx, seen); adopted || err != nil {
				return err
			}
		}
	}
	var errs []error
	for _, at := range w.from(next.start) {
		err := w.offer(ctx, at, next)
		if err == nil || ctx.Err() != nil || errors.Is(err, executor.ErrConflict) || errors.Is(err, executor.ErrClosed) {
			return err
		}
		if len(w.on) > 1 {
			err = fmt.Errorf("executor %d: %w", at, err)
		}
		errs = append(errs, err)
	}
	return errors.Join(append(errs, w.result().Status.Err())...)
}

func (w *work) offer(ctx context.Context, at int, next step) error {
	a, err := w.draft(at, next)
	if err != nil {
		return err
	}
	// A Submit that gets no answer binds the attempt to that executor, so see first that it is there.
	if len(w.on) > 1 || len(w.attempts) > 0 {
		if _, err := w.probe(ctx, at); errors.Is(err, executor.ErrUnavailable) {
			if refusal := w.plan(ctx, at, next); refusal != nil {
				return refusal // no reason to wait for it
			}
			return err
		}
	}
	if err := w.submit(ctx, a); err != nil {
		w.refusedAt[at] = !errors.Is(err, executor.ErrQueueFull) && w.plan(ctx, at, next) == nil
		return err
	}
	a.ours, w.recovering = true, false
	return nil
}

// submit goes on until it is known whether the job exists, and keeps the attempt for as long as it may.
func (w *work) submit(ctx context.Context, a *attempt) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	var full error // no job was made, so another executor may be tried
	err := persist(ctx, func() error {
		_, err := w.on[a.Executor].Submit(ctx, a.Job)
		if errors.Is(err, executor.ErrQueueFull) {
			full, err = err, nil
		}
		return err
	})
	if full != nil {
		return full
	}
	if err == nil || !isRefusal(ctx, err) && !errors.Is(err, executor.ErrConflict) {
		w.attempts = append(w.attempts, a)
	}
	return err
}

// isRefusal reports whether an error of submit means that the executor has no such job.
func isRefusal(ctx context.Context, err error) bool {
	return ctx.Err() == nil && !errors.Is(err, executor.ErrClosed) && !errors.Is(err, executor.ErrConflict)
}

// plan says whether an executor would take the next attempt.
func (w *work) plan(ctx context.Context, at int, next step) error {
	a, err := w.draft(at, next)
	if err == nil {
		_, err = w.on[at].Plan(ctx, a.Job)
	}
	return err
}

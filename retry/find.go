package retry

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/series"
)

// Find returns the work of a key as it stands, or [executor.ErrNotFound] if it has no attempt. Failed work is no error.
//
// It submits nothing and does not wait. Give it the executors that [Run] was given. The Job of each attempt has only
// what a status tells: Key, Name, Labels, Queue, Resources and Only.
func Find(ctx context.Context, key string, on ...executor.Executor) (Result, error) {
	w := &work{on: on}
	if err := checkSeries(key, on); err != nil {
		return w.result(), err
	}
	for i, found := range series.Walk(ctx, key, on) {
		if found.Err != nil {
			return w.result(), fmt.Errorf("looking for attempt %d on executor %d: %w", i+1, found.Executor, found.Err)
		}
		s := found.Status
		a := &attempt{Attempt: Attempt{Number: i + 1, Executor: found.Executor, Status: s, Job: executor.Job{
			Key: s.Key, Name: s.Name, Labels: s.Labels, Queue: s.Queue, Resources: s.Resources,
		}}}
		if err := w.gatherTasks(ctx, a); err != nil {
			return w.result(), err
		}
		w.attempts = append(w.attempts, a)
	}
	if len(w.attempts) == 0 {
		return w.result(), &executor.IDError{ID: executor.IDFor(key), Err: executor.ErrNotFound}
	}
	return w.result(), nil
}

// gatherTasks learns which tasks an attempt has, and keeps their final statuses.
func (w *work) gatherTasks(ctx context.Context, a *attempt) error {
	if a.Status.Tasks == (executor.Counts{}) {
		return nil
	}
	for s, err := range w.on[a.Executor].List(ctx, executor.Filter{TasksOf: a.Status.ID}) {
		if err != nil {
			return err
		}
		_, i := s.ID.Split()
		a.Job.Only = append(a.Job.Only, i)
		if w.tasks = append(w.tasks, make([]executor.Status, max(i+1-len(w.tasks), 0))...); s.State.Done() {
			w.tasks[i] = s
		}
	}
	return nil
}

// longestGap is how many attempts in a row may be missing from a series whose later ones Forget still finds.
const longestGap = 32

// Forget removes a key's attempts, newest first and past gaps, so that the key can be used for new work. It removes
// none if one is live, which is [executor.ErrWrongState], or if an executor is unreachable. A key that has no attempt
// is no error.
func Forget(ctx context.Context, key string, on ...executor.Executor) error {
	if err := checkSeries(key, on); err != nil {
		return err
	}
	var found []series.Attempt
	unknown := make([][]executor.ID, len(on))
	for next, last := 1, 0; next <= last+longestGap+1; next += longestGap + 1 {
		ids := make([]executor.ID, longestGap+1)
		for i := range ids {
			ids[i] = executor.IDFor(series.Key(key, next+i))
		}
		holders := make([][]series.Attempt, len(ids))
		for at, ex := range on {
			statuses, err := ex.Status(ctx, ids...)
			for i, id := range ids {
				switch err := errorOf(id, err); {
				case errors.Is(err, executor.ErrNotFound):
					unknown[at] = append(unknown[at], id)
				case errors.Is(err, executor.ErrUnavailable) || errors.Is(err, executor.ErrClosed) || (err != nil && ctx.Err() != nil):
					return fmt.Errorf("looking for attempt %d on executor %d: %w", next+i, at, err)
				case err == nil && !statuses[i].State.Done():
					return &executor.IDError{ID: id, Err: fmt.Errorf("%w: attempt %d is %s: cancel it and wait for it first", executor.ErrWrongState, next+i, statuses[i].State)}
				default: // One whose records cannot be read is for its executor to judge.
					holders[i], last = append(holders[i], series.Attempt{Executor: at, Status: executor.Status{ID: id}}), max(last, next+i)
				}
			}
		}
		found = append(found, slices.Concat(holders...)...)
		if last < next {
			break
		}
	}
	for _, a := range slices.Backward(found) {
		if err := on[a.Executor].Forget(ctx, a.Status.ID); err != nil {
			return err
		}
	}
	// A purge can leave remains that have no status, and still hold a key.
	for at, ids := range unknown {
		if err := on[at].Forget(ctx, ids...); err != nil {
			return err
		}
	}
	return nil
}

// errorOf returns the part of a Status call's error that is about one ID.
func errorOf(id executor.ID, err error) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok && errors.As(err, new(*executor.IDError)) {
		for _, part := range joined.Unwrap() {
			if own := errorOf(id, part); own != nil {
				return own
			}
		}
		return nil
	}
	if one, ok := errors.AsType[*executor.IDError](err); ok && one.ID != id {
		return nil
	}
	return err
}

func checkSeries(key string, on []executor.Executor) error {
	err := checkExecutors(on)
	if key == "" {
		err = errors.Join(err, invalid("key", "is empty", "give the Key that the job had"))
	}
	return err
}

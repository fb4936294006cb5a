package retry

import (
	"context"
	"errors"
	"fmt"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/series"
	"github.com/muster/muster/resources"
)

// sighting is what the executors say of the next attempt's key.
type sighting struct {
	found  bool
	at     int
	status executor.Status
	errs   []error // by executor; nil for one that surely does not have it
}

// survey asks one executor after another for the next attempt, until one has it.
func (w *work) survey(ctx context.Context) sighting {
	seen := sighting{errs: make([]error, len(w.on))}
	start := 0
	if last := w.last(); last != nil {
		start = last.Executor
	}
	for _, at := range w.from(start) {
		if seen.status, seen.errs[at] = w.probe(ctx, at); seen.status.State != "" {
			seen.found, seen.at = true, at
			break
		}
	}
	return seen
}

// probe asks one executor for the next attempt. If it has none, there is neither a State nor an error.
func (w *work) probe(ctx context.Context, at int) (executor.Status, error) {
	s, err := w.status(ctx, at, executor.IDFor(w.key(len(w.attempts)+1)))
	if errors.Is(err, executor.ErrNotFound) {
		err = nil
	}
	return s, err
}

func (w *work) status(ctx context.Context, at int, id executor.ID) (executor.Status, error) {
	statuses, err := w.on[at].Status(ctx, id)
	if err != nil {
		return executor.Status{}, err
	}
	return statuses[0], nil
}

// ruleOut fails if an executor that gave no answer may hold the next attempt.
func (w *work) ruleOut(ctx context.Context, seen sighting) error {
	for at, silence := range seen.errs {
		if silence == nil {
			continue
		}
		// What does not fit a site may once have; what a backend cannot express, it never could.
		err := w.plan(ctx, at, step{only: w.job.Only})
		if !errors.Is(err, resources.ErrUnsupported) && !errors.Is(err, resources.ErrInvalid) {
			return fmt.Errorf("looking for attempt %d on executor %d: %w", len(w.attempts)+1, at, silence)
		}
	}
	return nil
}

// holder returns the executor that an attempt belongs to. Several may see it, such as those for the Spot and the
// Standard machines of one region, and the list may have changed since it was submitted.
func (w *work) holder(ctx context.Context, seen sighting) (int, error) {
	at := series.LinkOf(seen.status).Executor
	if at == seen.at || at < 0 || at >= len(w.on) {
		return seen.at, nil
	}
	if s, err := w.probe(ctx, at); s.State == "" {
		return seen.at, err
	}
	return at, nil
}

// adopt takes over an attempt that another Run submitted. It reports false if that Submit was cut short and cannot
// be completed, which leaves the attempt still to make.
func (w *work) adopt(ctx context.Context, seen sighting) (bool, error) {
	at, err := w.holder(ctx, seen)
	if err != nil {
		return false, err
	}
	only := w.job.Only
	if w.tasks != nil && len(w.attempts) > 0 {
		tasks, err := w.tasksOf(ctx, at, seen.status.ID)
		if err != nil {
			return false, err
		}
		only = make([]int, len(tasks))
		for i, s := range tasks {
			_, only[i] = s.ID.Split()
		}
	}
	a, err := w.rebuilt(at, seen.status, only)
	if err != nil {
		return false, err
	}
	// Submitting it again proves that it is the same job, and completes it if need be.
	if err := w.submit(ctx, a); err != nil {
		if seen.status.Cause == executor.Unconfirmed && isRefusal(ctx, err) {
			return false, nil
		}
		return false, err
	}
	if !seen.status.State.Done() {
		if err := w.checkResources(); err != nil {
			return false, err
		}
		w.recovering = false
	}
	return true, nil
}

// checkResources compares the caller's Resources with those of the Run that made the latest attempt. Earlier ones
// may have had others, by Policy.Again.
func (w *work) checkResources() error {
	last := w.last()
	if last == nil || w.policy.Again || sameRequest(last.note.Asked, w.job.Resources) {
		return nil
	}
	return fmt.Errorf("%w: Resources differs from that of job %s: use another Key, or set Policy.Again",
		executor.ErrConflict, last.Status.ID)
}

package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/record"
)

// removal is one call of Forget.
type removal struct {
	errs      idErrors
	ended     []*record.Job
	lingering []executor.ID // those of ended that may have spares in the queue
	// broken jobs have no outcome that can be told, and go once the scheduler has nothing of them.
	broken []executor.ID
}

func (b *backend) Forget(ctx context.Context, ids []executor.ID) error {
	var r removal
	if err := b.store.With(ctx, ids, func(l *record.Loaded) error { return r.choose(ctx, l, ids) }); err != nil {
		return err
	}
	// What stays in the queue finds its directory gone, and does nothing.
	if len(r.lingering) > 0 {
		if err := b.clearQueue(ctx, r.lingering); err != nil {
			b.log.WarnContext(ctx, "spare jobs may stay in the queue", "error", err)
		}
	}
	left, err := b.remove(ctx, r.ended)
	if err != nil {
		return err
	}
	debrisLeft, err := b.store.RemoveDebris(ctx, b.outOfQueue(ctx, r.broken, &r.errs))
	if err != nil {
		return err
	}
	return errors.Join(slices.Concat(r.errs, left, debrisLeft)...)
}

func (r *removal) choose(ctx context.Context, l *record.Loaded, ids []executor.ID) error {
	var unknown, dependents []executor.ID
	for _, id := range ids {
		switch j, _, err := l.Find(id); {
		case errors.Is(err, executor.ErrNotFound):
			unknown = append(unknown, id)
		case errors.Is(err, record.ErrDamaged):
			r.broken = append(r.broken, id)
		case err != nil:
			r.errs.add(id, err)
		case j.Done():
			r.ended, dependents = append(r.ended, j), append(dependents, j.Dependents...)
		case j.Purged || j.WriteErr != nil:
			r.broken = append(r.broken, id)
		default:
			r.errs.add(id, fmt.Errorf("%w: it has not ended: cancel it and wait for it first", executor.ErrWrongState))
		}
	}
	debris, err := l.Debris(ctx, unknown)
	if r.broken = append(r.broken, debris...); err != nil {
		return err
	}
	if err := l.Load(ctx, dependents); err != nil {
		return err
	}
	r.ended = slices.DeleteFunc(r.ended, func(j *record.Job) bool {
		child := liveDependent(l, j)
		if child != "" {
			r.errs.add(j.ID, fmt.Errorf("%w: job %s depends on it, and is not known to have ended", executor.ErrWrongState, child))
		} else if mayLinger(j) {
			r.lingering = append(r.lingering, j.ID)
		}
		return child != ""
	})
	return nil
}

// liveDependent returns a job that still needs the records of this one, or "".
func liveDependent(l *record.Loaded, j *record.Job) executor.ID {
	for _, id := range j.Dependents {
		child, _, err := l.Find(id)
		if err == nil && !child.Done() && !child.Purged && slices.ContainsFunc(child.Parents, func(p record.Parent) bool { return p.Nonce == j.Nonce }) {
			return id
		}
	}
	return ""
}

// mayLinger reports whether a job that has ended may still have units waiting in the queue.
func mayLinger(j *record.Job) bool {
	for n := range j.Units {
		if !j.CancelSent && !j.Pooled() && !j.Units[n].Begun() && j.Acceptance(j.SubmissionOf(n)) != nil {
			return true
		}
	}
	return false
}

// outOfQueue returns those of the jobs of which the scheduler has nothing left.
func (b *backend) outOfQueue(ctx context.Context, ids []executor.ID, errs *idErrors) []executor.ID {
	if len(ids) == 0 {
		return nil
	}
	queue, err := b.queue.snapshot(ctx)
	return slices.DeleteFunc(ids, func(id executor.ID) bool {
		if err != nil {
			errs.add(id, err)
			return true
		}
		live := queue.LiveSubmissions(id)
		if len(live) > 0 {
			errs.add(id, fmt.Errorf("%w: its records in StateDir are damaged, and the scheduler still has it as %s: cancel that first",
				executor.ErrWrongState, strings.Join(live, ", ")))
		}
		return len(live) > 0
	})
}

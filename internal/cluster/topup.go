package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/reconcile"
	"github.com/muster/muster/internal/cluster/record"
	"github.com/muster/muster/internal/refusal"
)

// deferRest accepts a job of which the queue has no room for all.
func (b *backend) deferRest(ctx context.Context, j *record.Job) error {
	return unfinished(b.store.Hold(ctx, func(l *record.Loaded) error {
		writes := []record.Write{j.PutDeferred()}
		return errors.Join(l.Write(ctx, writes), writes[0].Err)
	}))
}

// explainFull tells a queue that is full from an array that would not fit an empty one, under a limit that is not known.
func (b *backend) explainFull(ctx context.Context, s Submission, full error) error {
	if s.Elements == 1 {
		return full
	}
	if queue, err := b.queue.snapshot(ctx); err != nil || queue.Live > 0 {
		return full
	}
	return refusal.Unsatisfiable("Tasks", fmt.Sprintf("an array of %d is refused although you have no other job: %v", s.Elements, full),
		`give the limit on "queued jobs" in Site.Inventory, or run fewer at a time with Only`)
}

// topUp makes further submissions of deferred jobs, until the queue is full. What fails is tried in a later round.
func (b *backend) topUp(ctx context.Context, jobs []*record.Job, queue *reconcile.Snapshot) {
	var full bool
	for _, j := range jobs {
		var err error
		if !full {
			err = b.enqueue(ctx, queue, func(l *record.Loaded) (*record.Job, error) { return l.Adopt(j), nil })
			full = errors.Is(err, executor.ErrQueueFull)
		}
		if err == nil && !full {
			continue
		}
		b.log.DebugContext(ctx, "the rest of a job is not queued yet", "id", j.ID, "error", err)
		_ = b.store.Hold(ctx, func(l *record.Loaded) error {
			if j.FullAt, j.FullWith = time.Now(), queue.Live; full || errors.Is(err, executor.ErrUnavailable) {
				return nil
			}
			return l.Write(ctx, j.UnsentClaims(record.Verdict(time.Now(), executor.Failed, executor.NotStarted, err.Error())))
		})
	}
}

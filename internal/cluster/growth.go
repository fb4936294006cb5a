package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/record"
	"github.com/muster/muster/resources"
)

const (
	firstFailurePause   = 5 * time.Second
	longestFailurePause = 10 * time.Minute
)

// failurePause has no random part, so that every client comes to the same time.
func failurePause(failures int) time.Duration {
	return min(firstFailurePause<<min(max(failures-1, 0), 10), longestFailurePause)
}

func handoutsOf(allocations []*record.Job) []*record.Handouts {
	all := make([]*record.Handouts, len(allocations))
	for i, a := range allocations {
		all[i] = a.Handouts
	}
	return all
}

// lastFailure returns the allocation that ended last, if it failed without finishing a stint and none has done so since.
func (d *dispatcher) lastFailure(l *record.Loaded) *record.Job {
	ended := d.allocations(l, (*record.Job).Done)
	if len(ended) == 0 {
		return nil
	}
	a := slices.MaxFunc(ended, func(x, y *record.Job) int { return x.Units[0].Outcome().Time.Compare(y.Units[0].Outcome().Time) })
	later := d.allocations(l, func(b *record.Job) bool { return b.Submitted.After(a.Submitted) && b.Handouts.Finished > 0 })
	if !a.Failed() || a.Cancel != nil || a.Handouts.Finished > 0 || len(later) > 0 {
		return nil
	}
	return a
}

// grow chooses the seats for that many more allocations. After a failure it tries one at a time, after a pause.
func (d *dispatcher) grow(l *record.Loaded, c *change, wanted int, failed *record.Job) {
	if failed != nil {
		trials := d.allocations(l, func(a *record.Job) bool { return !a.Done() && a.Failures > failed.Failures })
		c.failures, wanted = failed.Failures+1, min(wanted, 1-len(trials))
		if end := failed.Units[0].Outcome(); time.Since(slices.MinFunc([]time.Time{end.Time, end.Seen}, time.Time.Compare)) < failurePause(c.failures) {
			return
		}
	}
	if d.refusal != nil && time.Since(d.refusedAt) < min(failurePause(d.refusals), time.Minute) {
		return
	}
	c.pool = d.pool
	for number := 0; number < d.pool.Allocations && len(c.fill) < wanted; number++ {
		id := d.pool.Seat(number)
		switch s, a := d.taken[id], l.Known(id); {
		case s == nil:
			c.fill = append(c.fill, id)
		case (s.drained && a != nil && !d.holdsOpenUnit(l, a)) || (s.Err != nil && (a == nil || a.Purged)):
			c.clear, c.fill = append(c.clear, id), append(c.fill, id)
		}
	}
}

// holdsOpenUnit reports whether an allocation that has ended is still needed as the cause of a unit's end.
func (d *dispatcher) holdsOpenUnit(l *record.Loaded, a *record.Job) bool {
	return slices.ContainsFunc(d.jobs, func(id executor.ID) bool {
		j := l.Known(id)
		return j != nil && slices.ContainsFunc(j.Units, func(u record.Unit) bool {
			return u.Outcome() == nil && u.Claim.Whole() && u.Claim.Holder.Nonce == a.Nonce
		})
	})
}

func (d *dispatcher) carryOut(ctx context.Context, c change) (err error) {
	if len(c.cancel) > 0 {
		err = d.Cancel(ctx, c.cancel)
	}
	for _, id := range c.complete {
		err = errors.Join(err, d.complete(ctx, id))
	}
	for _, id := range c.fill {
		refusal := d.fill(ctx, c, id)
		if errors.Is(refusal, fs.ErrExist) {
			refusal = nil // Another client has been quicker.
		}
		err = errors.Join(err, refusal, d.store.Hold(ctx, func(l *record.Loaded) error {
			if l.Known(id) != nil {
				d.taken[id] = &seat{nonce: l.Known(id).Nonce}
			}
			if d.refusal, d.refusedAt, d.newsAt, d.refusals = refusal, time.Now(), time.Now(), d.refusals+1; refusal == nil {
				d.refusals = 0
			} else if len(d.allocations(l, started)) == 0 {
				d.why = d.explain(nil, nil, nil)
			}
			return nil
		}))
		if refusal != nil {
			break
		}
	}
	return err
}

// fill asks for an allocation in a seat. It fails with fs.ErrExist if another is there.
func (d *dispatcher) fill(ctx context.Context, c change, id executor.ID) error {
	if slices.Contains(c.clear, id) {
		if err := d.Forget(ctx, []executor.ID{id}); errors.Is(err, executor.ErrWrongState) {
			return fs.ErrExist
		} else if err != nil {
			return err
		}
	}
	allocation, err := d.draftAllocation(ctx, c.pool, id)
	if err != nil {
		return err
	}
	allocation.Failures = c.failures
	if err = d.create(ctx, allocation); !errors.Is(err, fs.ErrExist) {
		return err
	}
	// A purge leaves directories, which would take the seat for good.
	if _, rivalErr := d.lookUpRival(ctx, id); errors.Is(rivalErr, record.ErrDamaged) {
		return cmp.Or(d.Forget(ctx, []executor.ID{id}), err)
	}
	return err
}

// explain says why ready jobs wait.
func (d *dispatcher) explain(live, waiting []*record.Job, failed *record.Job) executor.Status {
	switch {
	case len(live) > 0 && d.handErr != nil:
		return executor.Status{Message: "it cannot be handed to the pool: " + d.handErr.Error()}
	case len(live) > 0:
		return executor.Status{}
	case d.refusal != nil && len(waiting) == 0:
		s := executor.Status{Message: "the pool gets no allocation: " + d.refusal.Error()}
		if _, s.Blocked = errors.AsType[*resources.Error](d.refusal); errors.Is(d.refusal, executor.ErrQueueFull) {
			s.Cause, s.Blocked = executor.Quota, false
		}
		return s
	case failed != nil:
		end := d.taken[failed.ID].Status
		return executor.Status{Message: fmt.Sprintf("the pool's allocations fail, %d in a row; the last: %v", failed.Failures+1, end.Err())}
	case len(waiting) == 0:
		return executor.Status{}
	}
	s := d.taken[waiting[0].ID]
	why := executor.Status{Cause: s.Status.Cause, Blocked: s.Status.Blocked, ExpectedStart: s.Status.ExpectedStart, Message: "it waits for an allocation of the pool"}
	if why.Cause == executor.Unconfirmed {
		why.Cause = executor.Queued // The job itself needs no second Submit.
	}
	if waiting[0].Failures > 0 {
		why.Message += fmt.Sprintf(", of which the last %d have failed", waiting[0].Failures)
	}
	if s.Err != nil {
		why.Message += ": " + s.Err.Error()
	} else if s.Status.Message != "" {
		why.Message += ": " + s.Status.Message
	}
	return why
}

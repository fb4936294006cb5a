package cluster

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/record"
	"github.com/muster/muster/internal/refusal"
)

// idErrors is why a call failed for some of its IDs.
type idErrors []error

func (e *idErrors) add(id executor.ID, err error) {
	if errors.Is(err, fs.ErrNotExist) {
		err = executor.ErrNotFound // it was forgotten just now
	}
	*e = append(*e, &executor.IDError{ID: id, Err: err})
}

// cancellation is one call of Cancel.
type cancellation struct {
	errs       idErrors
	queued     []executor.ID         // what the scheduler may have to be told of
	unrecorded map[executor.ID]error // of which no script will hear
}

// Cancel takes effect through the records: a running script reads its mail, and one that starts later finds its claim
// taken. The scheduler is told as well, to free the queue. If it is away, this process keeps trying, and so does
// any other that looks at the job.
func (b *backend) Cancel(ctx context.Context, ids []executor.ID) error {
	c := cancellation{unrecorded: map[executor.ID]error{}}
	if err := b.store.With(ctx, ids, func(l *record.Loaded) error { return c.record(ctx, l, ids) }); err != nil {
		return err
	}
	if len(c.queued) == 0 {
		return errors.Join(c.errs...)
	}
	if err := b.clearQueue(ctx, c.queued); err != nil {
		if b.resender.add(c.queued...); ctx.Err() != nil {
			return ctx.Err()
		}
		b.log.WarnContext(ctx, "the scheduler has not heard of a cancel yet", "error", err)
		for _, id := range c.queued {
			if c.unrecorded[id] != nil {
				c.errs.add(id, errors.Join(err, c.unrecorded[id]))
			}
		}
	}
	return errors.Join(c.errs...)
}

// withDescendants also loads what waits for the jobs that have failed, so that all of it leaves the queue in one call.
func (b *backend) withDescendants(ctx context.Context, ids []executor.ID, use func(*record.Loaded) error) error {
	return b.store.With(ctx, ids, func(l *record.Loaded) error {
		failed := slices.DeleteFunc(slices.Clone(l.Jobs), func(j *record.Job) bool { return !j.Failed() })
		if err := l.LoadDescendants(ctx, failed); err != nil {
			return err
		}
		return use(l)
	})
}

// record writes the requests, and then takes the claims of what has not begun.
func (c *cancellation) record(ctx context.Context, l *record.Loaded, ids []executor.ID) error {
	type target struct {
		id   executor.ID
		task int
	}
	var targets []target
	var requests []record.Write
	now := time.Now()
	for _, id := range ids {
		switch j, n, err := l.Find(id); {
		case err != nil:
			c.errs.add(id, err)
		case !j.DoneWith(id):
			targets, requests = append(targets, target{id, n}), append(requests, j.RequestCancel(now, n, executor.CancelReason(ctx)))
		case j.CancelNotSent():
			c.queued = append(c.queued, id)
		}
	}
	if err := l.Write(ctx, requests); err != nil {
		return err
	}
	var claims []record.Write
	verdict := record.Verdict(now, executor.Canceled, "", "")
	for i, t := range targets {
		j, err := requests[i].Job, requests[i].Err
		if t.task >= 0 && j.Pack != nil {
			if err != nil {
				c.errs.add(t.id, err)
			}
			continue
		}
		if !j.Pooled() {
			c.queued, c.unrecorded[t.id] = append(c.queued, t.id), err
		} else if err != nil {
			c.errs.add(t.id, err)
		}
		switch {
		case j.Purged: // A unit without a claim may have run.
		case t.task < 0:
			claims = append(claims, j.BlockingClaims(verdict)...)
		case j.Units[t.task].Claim == nil:
			claims = append(claims, j.PutVerdict(t.task, verdict))
		}
	}
	for _, j := range l.Jobs {
		if j.Pack != nil {
			claims = append(claims, j.Pack.PendingWrites(now)...)
		}
	}
	return l.Write(ctx, claims)
}

// Signal goes by mail too. What schedulers do with a signal differs, and none can reach one task of a pack.
func (b *backend) Signal(ctx context.Context, name string, ids []executor.ID) error {
	var errs idErrors
	err := b.store.With(ctx, ids, func(l *record.Loaded) error {
		var letters []record.Write
		var owners []executor.ID
		for _, id := range ids {
			j, n, err := l.Find(id)
			if err == nil && (name == "INT" || name == "QUIT") && j.Deaf() {
				err = refusal.Unsupported("Signal", "the shell on its node has started it with "+name+" ignored", "send TERM, HUP, USR1 or USR2")
			}
			if err != nil {
				errs.add(id, err)
				continue
			}
			for _, letter := range j.Signal(n, name) {
				letters, owners = append(letters, letter), append(owners, id)
			}
		}
		if err := l.Write(ctx, letters); err != nil {
			return err
		}
		for i, letter := range letters {
			if letter.Err != nil && slices.Index(owners, owners[i]) == i {
				errs.add(owners[i], letter.Err)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return errors.Join(errs...)
}

package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/reconcile"
)

// queue asks the scheduler for its jobs, once for all who want to know at the same time.
type queue struct {
	dialect  Dialect
	sem      *semaphore.Weighted // held while asking or canceling
	answers  atomic.Pointer[answers]
	canceled map[string]time.Time // when the scheduler last took a cancel of each
}

// answers are the latest two, each of which may be an error.
type answers struct{ last, previous *reconcile.Snapshot }

func newQueue(d Dialect) *queue {
	q := &queue{dialect: d, sem: semaphore.NewWeighted(1), canceled: map[string]time.Time{}}
	q.answers.Store(&answers{last: &reconcile.Snapshot{}, previous: &reconcile.Snapshot{}})
	return q
}

// fresh returns answers of which the last begins after this call does. It fails only if the context ends.
func (q *queue) fresh(ctx context.Context) (*answers, error) {
	asked := time.Now()
	if err := q.sem.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer q.sem.Release(1)
	before := q.answers.Load()
	if before.last.Began.After(asked) {
		return before, nil
	}
	began := time.Now()
	rows, err := q.dialect.Queue(ctx)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	now := &answers{last: reconcile.NewSnapshot(began, rows, err), previous: before.last}
	q.answers.Store(now)
	return now, nil
}

// snapshot is fresh for a caller that can do nothing without an answer.
func (q *queue) snapshot(ctx context.Context) (*reconcile.Snapshot, error) {
	a, err := q.fresh(ctx)
	if err != nil {
		return nil, err
	}
	return a.last, a.last.Err
}

// cancel leaves out the jobs that another caller has canceled since the snapshot showed them.
func (q *queue) cancel(ctx context.Context, ids []string, seen *reconcile.Snapshot) error {
	if err := q.sem.Acquire(ctx, 1); err != nil {
		return err
	}
	defer q.sem.Release(1)
	maps.DeleteFunc(q.canceled, func(_ string, at time.Time) bool { return !at.After(seen.Began) })
	if ids = slices.DeleteFunc(ids, func(id string) bool { return !q.canceled[id].IsZero() }); len(ids) == 0 {
		return nil
	}
	if err := q.dialect.Cancel(ctx, ids); err != nil {
		return err
	}
	now := time.Now()
	for _, id := range ids {
		q.canceled[id] = now
	}
	return nil
}

// askable reports whether an ID, which has come from a file, can be given to a command without becoming an option.
func askable(id string) bool { return id != "" && !strings.HasPrefix(id, "-") }

// askAccounts also reports whether they have a job that is alive, which they leave out.
func (b *backend) askAccounts(ctx context.Context, ids []string) (accounts *reconcile.Accounts, alive bool) {
	var rows []Row
	var err error
	began := time.Now()
	if ids = slices.DeleteFunc(ids, func(id string) bool { return !askable(id) }); len(ids) > 0 {
		rows, err = b.dialect.History(ctx, ids)
	}
	alive = slices.ContainsFunc(rows, Row.Alive)
	accounts = &reconcile.Accounts{Snapshot: reconcile.NewSnapshot(began, slices.DeleteFunc(rows, Row.Alive), b.outageAlone(ctx, err))}
	accounts.Cluster, _ = b.site.name.Get(ctx)
	return accounts, alive
}

func (b *backend) probe(ctx context.Context, id string) *reconcile.Snapshot {
	var rows []Row
	var err error
	began := time.Now()
	if askable(id) {
		rows, err = b.dialect.Probe(ctx, id)
	}
	return reconcile.NewSnapshot(began, rows, b.outageAlone(ctx, err))
}

// outageAlone drops an error that waiting will not cure. A site may deny its users any source but the queue.
func (b *backend) outageAlone(ctx context.Context, err error) error {
	if err == nil || errors.Is(err, executor.ErrUnavailable) {
		return err
	}
	b.log.WarnContext(ctx, "the scheduler answers for nothing but its queue", "error", err)
	return nil
}

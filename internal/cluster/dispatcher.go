package cluster

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/backoff"
	"github.com/muster/muster/internal/cluster/dispatch"
	"github.com/muster/muster/internal/cluster/record"
)

// handPace is for looks at the allocations' journals, which cost one call each.
var handPace = backoff.Pace{Min: 10 * time.Millisecond, Max: time.Second}

// restPerAllocation keeps those calls below 200 a second.
const restPerAllocation = 5 * time.Millisecond

// dispatcher gives a pool's allocations the jobs that this process knows of. While there are any, one goroutine hands
// them out, through files alone, and another tends the seats. So a scheduler that hangs holds up no job.
type dispatcher struct {
	*backend
	ctx            context.Context //nolint:containedctx // it ends the goroutines
	stop           context.CancelFunc
	running        sync.WaitGroup
	toHand, toTend chan struct{}
	tending        *semaphore.Weighted
	tended         atomic.Bool

	// The store guards the rest.
	pool    record.Pool
	planner dispatch.Planner
	active  bool          // the goroutines run
	spell   int           // how often they have been started
	jobs    []executor.ID // oldest first
	busyAt  time.Time     // when a job came, or a stint began or ended
	newest  time.Time     // when the job was submitted that pool comes from
	handErr error
	why     executor.Status
	seats
}

func newDispatcher(b *backend, pool record.Pool) *dispatcher {
	d := &dispatcher{
		backend: b, pool: pool, planner: dispatch.Planner{Client: record.NewNonce(), Capacity: pool.Capacity},
		toHand: make(chan struct{}, 1), toTend: make(chan struct{}, 1), tending: semaphore.NewWeighted(1),
		seats: seats{taken: map[executor.ID]*seat{}},
	}
	d.ctx, d.stop = context.WithCancel(context.Background())
	return d
}

// follow adds a job to the list. The newest job says how the pool's allocations are asked for.
func (d *dispatcher) follow(j *record.Job) {
	if j.Followed, d.jobs, d.busyAt = true, append(d.jobs, j.ID), time.Now(); !j.Submitted.Before(d.newest) {
		d.pool, d.newest = j.Pool, j.Submitted
	}
	if d.ctx.Err() != nil {
		return
	}
	if backoff.Wake(d.toHand); !d.active {
		d.active = true
		d.spell++
		spell := d.spell
		d.running.Go(func() { d.repeat(spell, d.toHand, d.handOnce) })
		d.running.Go(func() { d.repeat(spell, d.toTend, d.tendOnce) })
	}
}

// repeat takes steps, each of which says how long to wait for the next, until that spell of work is over.
func (d *dispatcher) repeat(spell int, woken <-chan struct{}, step func(context.Context) time.Duration) {
	for {
		var over bool
		if err := d.store.Hold(d.ctx, func(*record.Loaded) error { over = !d.active || d.spell != spell; return nil }); err != nil || over {
			return
		}
		began := time.Now()
		pause := step(d.ctx)
		least := max(handPace.Min, time.Since(began))
		if backoff.Sleep(d.ctx, min(least, pause)) != nil {
			return
		}
		select {
		case <-time.After(pause - least):
		case <-woken:
		case <-d.ctx.Done():
		}
	}
}

// close hands out what it can for the last time, to allocations that are still queued too.
func (d *dispatcher) close(ctx context.Context) {
	// The goroutines may be in a call, and should not be cut short in the middle of a submit.
	held := d.tending.Acquire(ctx, 1) == nil
	d.stop()
	if d.running.Wait(); held {
		d.tending.Release(1)
	}
	if d.active {
		d.report(ctx, d.tend(ctx, true))
		d.report(ctx, d.store.Hold(ctx, func(l *record.Loaded) error { return d.hand(ctx, l, true) }))
	}
}

func (d *dispatcher) report(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		d.log.WarnContext(ctx, "the pool is held up", "error", err)
	}
}

func (d *dispatcher) handOnce(ctx context.Context) time.Duration {
	pause := handPace.Max
	d.report(ctx, d.store.Hold(ctx, func(l *record.Loaded) error {
		if d.handErr = d.hand(ctx, l, false); d.handErr == nil {
			pause = max(handPace.After(time.Since(d.busyAt)), time.Duration(len(d.allocations(l, started)))*restPerAllocation)
		}
		return d.handErr
	}))
	return pause
}

func started(a *record.Job) bool { return !a.Done() && (a.Begun() || !a.Handouts.LeftAt.IsZero()) }

func queued(a *record.Job) bool { return !a.Done() && !started(a) }

// hand follows the stints, and gives out the shares that are free. A queued allocation gets work only in the last step,
// since another may start first.
func (d *dispatcher) hand(ctx context.Context, l *record.Loaded, last bool) error {
	waiting := d.allocations(l, queued)
	if !last {
		waiting = waiting[:min(len(waiting), 1)] // The next to start is worth a look more often than the seats get one.
	}
	if err := d.followStints(ctx, l, append(d.allocations(l, started), waiting...), last); err != nil {
		return err
	}
	for again := true; again; {
		open := d.allocations(l, func(a *record.Job) bool {
			return !a.Done() && a.Cancel == nil && a.Units[0].Stop == nil && (!a.Handouts.LeftAt.IsZero() || last)
		})
		for _, a := range open {
			if a.Handouts.LeftAt.IsZero() {
				a.Handouts.Left = a.Resources.Walltime
			}
		}
		// Looking through all the work is dear, and for full allocations only the oldest can matter.
		most := 1
		if d.planner.HasRoom(time.Now(), handoutsOf(open)) {
			most = d.mostWork()
		}
		var given []*record.Job
		var outs []record.Handout
		for i, out := range d.planner.Plan(time.Now(), d.work(l, open, most), handoutsOf(open)) {
			if len(out.Stints) > 0 || out.Reserves != nil || out.Closes {
				given, outs, d.busyAt = append(given, open[i]), append(outs, out), time.Now()
			}
		}
		var err error
		if again, err = l.HandOut(ctx, given, outs); err != nil {
			return err
		}
	}
	return nil
}

// followStints reads this client's jobs in the stints that are over, so that what has not begun is work again.
func (d *dispatcher) followStints(ctx context.Context, l *record.Loaded, allocations []*record.Job, all bool) error {
	over, err := l.FollowStints(ctx, allocations, all)
	if err != nil || len(over) == 0 {
		return err
	}
	d.busyAt = time.Now()
	var stale []*record.Job
	listed := map[*record.Job]bool{}
	for _, s := range over {
		for _, u := range s.Units {
			if j := l.Known(u.ID); j != nil && j.Followed && !j.Done() && !listed[j] {
				stale, listed[j] = append(stale, j), true
			}
		}
	}
	if err := l.Reread(ctx, stale); err != nil {
		return err
	}
	for _, j := range stale {
		if j.Failed() && len(j.Dependents) > 0 {
			backoff.Wake(d.toTend)
		}
	}
	for _, s := range over {
		d.planner.Learn(timeTaken(l, s))
	}
	return nil
}

// timeTaken returns how many of a stint's units are known to have begun, and how long they have run.
func timeTaken(l *record.Loaded, s *record.Stint) (units int, took time.Duration) {
	for _, u := range s.Units {
		j := l.Known(u.ID)
		if j == nil || j.Nonce != u.Nonce || u.Number >= len(j.Units) || !j.Units[u.Number].Begun() {
			continue
		}
		if unit := &j.Units[u.Number]; unit.Outcome() == nil {
			units, took = units+1, took+time.Hour // It has outlasted what was expected of the whole stint.
		} else if unit.Claim.Whole() {
			units, took = units+1, took+unit.Outcome().Time.Sub(unit.Claim.Time)
		}
	}
	return units, took
}

// mostWork is how many ready units one decision looks at.
func (d *dispatcher) mostWork() int { return 2048 + d.pool.Allocations*d.pool.Capacity.Cores }

// work returns the oldest units that are ready, and that none of those allocations is about to run.
func (d *dispatcher) work(l *record.Loaded, allocations []*record.Job, most int) (work []dispatch.Work) {
	handed := map[record.PooledUnit]bool{}
	for _, a := range allocations {
		for _, s := range a.Handouts.Open {
			for _, u := range s.Units {
				handed[u] = handed[u] || !s.Dropped
			}
		}
	}
	for _, id := range d.jobs {
		j := l.Known(id)
		if j == nil || !j.Followed || j.Done() || j.Purged || j.Cancel != nil || !l.MayBegin(j) {
			continue
		}
		for n := range j.Units {
			if u := (record.PooledUnit{ID: id, Nonce: j.Nonce, Number: n}); j.Units[n].Claim == nil && !handed[u] {
				if work = append(work, dispatch.Work{PooledUnit: u, Share: j.Share, Span: j.Span}); len(work) == most {
					return work
				}
			}
		}
	}
	return work
}

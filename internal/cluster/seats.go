package cluster

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/backoff"
	"github.com/muster/muster/internal/cluster/dispatch"
	"github.com/muster/muster/internal/cluster/reconcile"
	"github.com/muster/muster/internal/cluster/record"
)

const (
	// tendPause is the time between two looks at the seats. Work must outlast it for a pool to grow, and its absence for
	// a queued allocation to be deleted.
	tendPause = time.Second
	// emptySeatLooks is how many seats that were empty are looked at each time. Every client takes the lowest first.
	emptySeatLooks = 2
)

// seats is what a dispatcher knows of the places of its pool's allocations.
type seats struct {
	taken        map[executor.ID]*seat
	looks        int                 // so far
	seatAccounts *reconcile.Accounts // as the scheduler last gave them
	askedAt      time.Time           // when the scheduler was last asked
	newsAt       time.Time           // when an allocation's status last changed
	// workSince and calmSince are since when there has been work without a share, or none. One of them is zero.
	workSince, calmSince time.Time

	refusal   error // of the latest submit
	refusals  int   // in a row
	refusedAt time.Time
}

// seat is one that has an allocation, or the remains of one.
type seat struct {
	executor.Report
	nonce    string
	drained  bool        // the allocation has ended, and the jobs that it had are followed
	neededBy executor.ID // the job in whose name this client has asked others to leave the allocation queued
}

// allocations returns those that are so, oldest first.
func (d *dispatcher) allocations(l *record.Loaded, is func(*record.Job) bool) (found []*record.Job) {
	for id := range d.taken {
		if a := l.Known(id); a != nil && a.Handouts != nil && is(a) {
			found = append(found, a)
		}
	}
	slices.SortFunc(found, func(x, y *record.Job) int { return cmp.Or(x.Submitted.Compare(y.Submitted), cmp.Compare(x.ID, y.ID)) })
	return found
}

// change is what one look at the seats calls for.
type change struct {
	again    bool          // jobs have been found that need a verdict first
	complete []executor.ID // whose submit was cut short
	cancel   []executor.ID
	clear    []executor.ID // before they are filled
	fill     []executor.ID
	pool     record.Pool
	failures int
}

func (d *dispatcher) tendOnce(ctx context.Context) time.Duration {
	d.report(ctx, d.tend(ctx, false))
	return tendPause
}

// tend judges the jobs and the allocations, and has the pool grow or shrink. In the last step it waits for nothing.
func (d *dispatcher) tend(ctx context.Context, last bool) error {
	if err := d.tending.Acquire(ctx, 1); err != nil {
		return err
	}
	defer d.tending.Release(1)
	defer d.tended.Store(true)
	defer backoff.Wake(d.toHand)
	for {
		r, err := d.judge(ctx)
		var c change
		if err == nil {
			err = d.store.Hold(ctx, func(l *record.Loaded) (err error) { c, err = d.consider(ctx, l, r, last); return err })
		}
		if err != nil {
			return err
		}
		if !c.again {
			return d.carryOut(ctx, c)
		}
	}
}

// judge brings the records of the followed jobs, their parents and the allocations up to date.
func (d *dispatcher) judge(ctx context.Context) (*round, error) {
	var ids, unseen []executor.ID
	var ask bool
	err := d.store.Hold(ctx, func(l *record.Loaded) error {
		ids, unseen, ask = d.chooseLooks(l)
		return nil
	})
	if err != nil {
		return nil, err
	}
	load := func(ctx context.Context, ids []executor.ID, use func(*record.Loaded) error) error {
		return d.store.Poll(ctx, ids, func(l *record.Loaded) error {
			if err := l.Load(ctx, unseen); err != nil {
				return err
			}
			if err := use(l); err != nil {
				return err
			}
			d.dropEnded(l, ids)
			return nil
		})
	}
	seats := slices.DeleteFunc(slices.Concat(ids, unseen), func(id executor.ID) bool { return !record.IsSeat(id) })
	r := d.newRound(load, ids, seats, d.queue.answers.Load())
	if r.input.HasSeats = true; ask {
		return r, d.runWithQueue(ctx, r)
	}
	r.input.Accounts = d.seatAccounts // Only whoever is tending uses them.
	return r, d.run(ctx, r)
}

// chooseLooks returns what can be polled, the seats that must be read whatever the news, and whether to ask the scheduler.
func (d *dispatcher) chooseLooks(l *record.Loaded) (polled, unseen []executor.ID, ask bool) {
	wanted := map[executor.ID]bool{}
	for _, id := range d.jobs {
		j := l.Known(id)
		if j == nil {
			polled = append(polled, id)
			continue
		} else if j.Done() {
			continue
		}
		polled = append(polled, id)
		for _, p := range j.Awaited() {
			parent := l.Known(p.ID)
			ask = ask || parent == nil || (!parent.Pooled() && !parent.Done())
		}
		for _, u := range j.Open() {
			if u.Begun() && u.Claim.Whole() {
				if a := l.Known(u.Claim.Holder.Seat); a == nil || a.Done() || a.Nonce != u.Claim.Holder.Nonce {
					wanted[u.Claim.Holder.Seat] = true
				}
			}
		}
	}
	for _, a := range d.allocations(l, func(a *record.Job) bool { return !a.Done() }) {
		polled, ask = append(polled, a.ID), true
	}
	empty := emptySeatLooks
	for number := range d.pool.Allocations {
		id := d.pool.Seat(number)
		if a := l.Known(id); a == nil || a.Done() || d.taken[id] == nil {
			empty--
			wanted[id] = wanted[id] || empty >= 0 || d.looks == 0 || d.looks%d.pool.Allocations == number
		}
	}
	maps.DeleteFunc(wanted, func(id executor.ID, is bool) bool { return !is || slices.Contains(polled, id) })
	pace := backoff.Pace{Min: d.opts.Poll, Max: min(30*d.opts.Poll, time.Minute)}
	if d.looks++; !ask || time.Since(d.askedAt) < pace.After(d.askedAt.Sub(d.newsAt)) {
		return polled, slices.Sorted(maps.Keys(wanted)), false
	}
	d.askedAt = time.Now()
	return polled, slices.Sorted(maps.Keys(wanted)), true
}

// dropEnded takes the jobs off the list that need nothing more, or can no longer be read.
func (d *dispatcher) dropEnded(l *record.Loaded, lookedAt []executor.ID) {
	gone := map[executor.ID]bool{}
	for _, id := range lookedAt {
		if j, _, err := l.Find(id); err != nil {
			gone[id] = true
		} else {
			l.NoteGoneParents(j)
		}
	}
	listed := map[executor.ID]bool{}
	d.jobs = slices.DeleteFunc(d.jobs, func(id executor.ID) bool {
		j, twice := l.Known(id), listed[id]
		listed[id] = true
		over := gone[id] || (j != nil && (j.Done() || j.Purged))
		if over && j != nil {
			j.Followed = false
		}
		return over || twice
	})
}

// consider takes note of a round's reports on the seats, and decides what to change.
func (d *dispatcher) consider(ctx context.Context, l *record.Loaded, r *round, last bool) (c change, err error) {
	if r.input.Current {
		d.seatAccounts = r.input.Accounts
	}
	d.noteReports(l, r)
	if c.again, err = d.drain(ctx, l); err != nil || c.again {
		return c, err
	}
	now, live, waiting := time.Now(), d.allocations(l, started), d.allocations(l, func(a *record.Job) bool { return queued(a) && a.Cancel == nil })
	work := d.work(l, live, d.mostWork())
	if len(work) == 0 {
		d.workSince, d.calmSince = time.Time{}, cmp.Or(d.calmSince, now)
	} else {
		d.workSince, d.calmSince = cmp.Or(d.workSince, now), time.Time{}
	}
	failed := d.lastFailure(l)
	d.why = d.explain(live, waiting, failed)
	switch calm := last || now.Sub(d.calmSince) >= 2*tendPause; {
	case len(work) > 0:
		if len(live) == 0 || last || now.Sub(d.workSince) >= tendPause {
			d.grow(l, &c, d.planner.Allocations(now, work, handoutsOf(live))-len(waiting), failed)
		}
		return c, d.markNeed(ctx, l, &c, waiting, work)
	case len(waiting) > 0 && !calm:
		return c, nil
	}
	if c.cancel, err = unneeded(ctx, l, waiting); err == nil && len(d.jobs) == 0 && !last {
		d.active = false
	}
	return c, err
}

func (d *dispatcher) noteReports(l *record.Loaded, r *round) {
	for i, id := range r.input.IDs {
		report, s := r.decision.Reports[i], d.taken[id]
		var nonce string
		if a := l.Known(id); a != nil {
			nonce = a.Nonce
		} else if errors.Is(report.Err, executor.ErrNotFound) {
			delete(d.taken, id)
			continue
		}
		if s == nil || s.nonce != nonce {
			s = &seat{nonce: nonce}
			d.taken[id] = s
		}
		if was, is := s.Status, report.Status; was.State != is.State || was.Message != is.Message {
			d.newsAt = time.Now()
		}
		s.Report = report
	}
}

// drain reads the other clients' hand-outs. It follows the jobs of stints that will never end, whoever submitted them,
// since they need their verdicts before the seat is used again. It reports whether there were any.
func (d *dispatcher) drain(ctx context.Context, l *record.Loaded) (found bool, err error) {
	ended := d.allocations(l, func(a *record.Job) bool { return a.Done() && !d.taken[a.ID].drained })
	if err := d.followStints(ctx, l, append(d.allocations(l, started), ended...), true); err != nil {
		return false, err
	}
	var ids []executor.ID
	for _, a := range ended {
		for _, s := range a.Handouts.Open {
			for _, u := range s.Units {
				ids = append(ids, u.ID)
			}
		}
	}
	if err := l.Load(ctx, ids); err != nil {
		return false, err
	}
	for _, j := range l.Jobs {
		d.pools.follow(j)
	}
	for _, a := range ended {
		d.taken[a.ID].drained = true
	}
	return len(ids) > 0, nil
}

// markNeed completes the submits of queued allocations, and keeps other clients from deleting them.
func (d *dispatcher) markNeed(ctx context.Context, l *record.Loaded, c *change, waiting []*record.Job, work []dispatch.Work) error {
	var marks []record.Write
	for _, a := range waiting {
		s := d.taken[a.ID]
		if s.Status.Cause == executor.Unconfirmed {
			c.complete = append(c.complete, a.ID)
		}
		if !slices.ContainsFunc(work, func(w dispatch.Work) bool { return w.ID == s.neededBy }) {
			s.neededBy = work[len(work)-1].ID
			marks = append(marks, a.PutNeed(s.neededBy))
		}
	}
	return l.Write(ctx, marks)
}

// unneeded returns those of the queued allocations for which no other client's job waits either.
func unneeded(ctx context.Context, l *record.Loaded, waiting []*record.Job) (ids []executor.ID, err error) {
	if err := l.Reread(ctx, waiting); err != nil {
		return nil, err
	}
	for _, a := range waiting {
		if err := l.Load(ctx, a.Dependents); err != nil {
			return nil, err
		}
		if queued(a) && !slices.ContainsFunc(a.Dependents, func(id executor.ID) bool {
			j, _, err := l.Find(id)
			return err == nil && slices.ContainsFunc(j.Units, func(u record.Unit) bool { return u.Claim == nil })
		}) {
			ids = append(ids, a.ID)
		}
	}
	return ids, nil
}

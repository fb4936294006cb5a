package retry

import (
	"cmp"
	"context"
	"slices"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/hostlist"
	"github.com/muster/muster/internal/interruption"
	"github.com/muster/muster/resources"
)

// step describes an attempt that is yet to be made.
type step struct {
	progress
	only  []int // its Job.Only
	start int   // the executor to try first
}

// next decides what follows the last attempt, which is final.
func (w *work) next(ctx context.Context) (next step, ok bool) {
	last := w.last()
	if last == nil {
		return step{only: w.job.Only}, true
	}
	next = step{progress: last.note.progress, only: last.Job.Only, start: last.Executor}
	runs := w.runsOf(last)
	resumed := slices.DeleteFunc(slices.Clone(runs), func(s executor.Status) bool { return !w.policy.Continue || !interrupted(s) })
	var failed []executor.Status
	switch charged := next; {
	case last.withdrawn:
		next.start++
		failed = w.worthRepeating(ctx, &next, runs)
	case (last.Status.State == executor.Failed || len(resumed) > 0) && next.Failed+1 < w.policy.Attempts:
		charged.Failed++
		runs = slices.DeleteFunc(runs, func(s executor.Status) bool { return w.policy.Continue && interrupted(s) })
		if failed = w.worthRepeating(ctx, &charged, runs); len(failed) > 0 {
			next = charged
		}
	}
	runs = slices.Concat(resumed, failed)
	noRoom := func(s executor.Status) bool { return s.Cause == executor.Quota || s.Cause == executor.Capacity }
	if next.start == last.Executor && slices.ContainsFunc(runs, noRoom) {
		next.start++
	}
	next.only = slices.Compact(slices.Sorted(slices.Values(indices(runs))))
	if w.policy.AvoidFailedNodes && len(runs) > 0 {
		w.avoidFailedNodes(ctx, &next, runs)
	}
	return next, len(runs) > 0
}

// avoidFailedNodes keeps the next attempt off every node that has failed or, if that leaves too few, off the latest
// ones, or else off none.
func (w *work) avoidFailedNodes(ctx context.Context, next *step, runs []executor.Status) {
	at := w.last().Executor
	var latest, earlier []string
	for _, s := range runs {
		if s.Cause == executor.NodeFailure {
			latest = append(latest, s.Nodes...)
		}
	}
	if next.AvoidAt == at {
		earlier, _ = hostlist.Expand(next.Avoid)
	}
	for _, nodes := range [][]string{slices.Concat(earlier, latest), latest} {
		if next.Avoid, next.AvoidAt = hostlist.Join(nodes), at; len(nodes) > 0 && w.plan(ctx, at, *next) == nil {
			return
		}
	}
	next.Avoid, next.AvoidAt = "", 0
}

// interrupted reports whether a run was ended by the end of the program that followed it.
func interrupted(s executor.Status) bool {
	if s.State == executor.Canceled {
		return s.Message == interruption.Abandoned || s.Message == interruption.Closed
	}
	return s.Cause == executor.Lost && s.Message == interruption.Crashed
}

// worthRepeating returns the runs that the policy retries, and raises the resources that they lacked.
func (w *work) worthRepeating(ctx context.Context, next *step, runs []executor.Status) []executor.Status {
	last, retried := w.last(), slices.Clone(w.policy.On)
	for _, r := range []resource{memory(w.policy), walltime(w.policy)} {
		if w.grow(ctx, next, r, runs) {
			retried = append(retried, r.shortage)
		}
	}
	canceledByOthers := w.canceledByOthers(last, runs)
	return slices.DeleteFunc(runs, func(s executor.Status) bool {
		if s.State == executor.Canceled {
			return !last.withdrawn || canceledByOthers(s)
		}
		return s.State != executor.Failed || !slices.Contains(retried, s.Cause)
	})
}

// afresh starts over with whatever has not succeeded.
func (w *work) afresh() step {
	return step{only: indices(slices.DeleteFunc(slices.Clone(w.tasks), func(s executor.Status) bool {
		return s.State == "" || s.State == executor.Succeeded
	}))}
}

// runsOf returns the statuses of the last attempt's tasks or, if it has none, its own.
func (w *work) runsOf(last *attempt) []executor.Status {
	if w.tasks == nil {
		return []executor.Status{last.Status}
	}
	return slices.DeleteFunc(slices.Clone(w.tasks), func(s executor.Status) bool {
		job, _ := s.ID.Split()
		return job != last.Status.ID
	})
}

func indices(runs []executor.Status) (only []int) {
	for _, s := range runs {
		if _, i := s.ID.Split(); i >= 0 {
			only = append(only, i)
		}
	}
	return only
}

// grow raises a resource for the next attempt if a run had too little and more can be had.
func (w *work) grow(ctx context.Context, next *step, r resource, runs []executor.Status) bool {
	last, short := w.last(), false
	had := r.of(last.Job.Resources)
	var used int64
	for _, s := range runs {
		if s.State == executor.Failed && s.Cause == r.shortage {
			short, had, used = true, max(had, r.of(s.Resources)), max(used, r.used(s))
		}
	}
	had = cmp.Or(had, used)
	if !short || had >= r.limit {
		return false
	}
	wanted := r.limit // also where nothing says what the site gave
	if had > 0 && had < r.limit/2 {
		wanted = min(roundUp(2*had, r.unit), r.limit)
	}
	take := func(at int, amount int64) bool {
		raised := *next
		raised.start = at
		r.raise(&raised.progress, amount)
		if w.plan(ctx, at, raised) != nil {
			return false
		}
		*next = raised
		return true
	}
	order := w.from(next.start)
	if slices.ContainsFunc(order, func(at int) bool { return take(at, wanted) }) {
		return true
	}
	for _, amount := range w.lesserAmounts(ctx, r, had, wanted) {
		if slices.ContainsFunc(order, func(at int) bool { return take(at, amount) }) {
			return true
		}
	}
	return false
}

// lesserAmounts lists, largest first, what a site's limit may be between two amounts.
func (w *work) lesserAmounts(ctx context.Context, r resource, had, wanted int64) []int64 {
	// These serve where a limit is not in the inventory.
	quarter := (wanted - had) / 4
	amounts := []int64{had + quarter, had + 2*quarter, had + 3*quarter}
	for _, ex := range w.on {
		inventory, _ := ex.Inventory(ctx) // one that cannot be read suggests nothing
		for _, queue := range inventory.Queues {
			amounts = append(amounts, r.limits(queue, w.job.Pack)...)
		}
		for _, l := range everyLimit(inventory) {
			if l.Of == r.measure && l.Amount < wanted {
				amount := l.Amount * r.measureUnit
				amounts = append(amounts, amount, amount/int64(max(w.job.Pack.Slots, w.job.Resources.Nodes, 1)))
			}
		}
	}
	for i, amount := range amounts {
		amounts[i] -= amount % r.unit
	}
	amounts = slices.DeleteFunc(amounts, func(amount int64) bool { return amount <= had || amount >= wanted })
	slices.SortFunc(amounts, func(a, b int64) int { return cmp.Compare(b, a) })
	return slices.Compact(amounts)
}

func everyLimit(inv resources.Inventory) (limits []resources.Limit) {
	for _, q := range inv.Queues {
		limits = append(limits, q.Limits...)
	}
	for _, q := range inv.QOS {
		limits = append(limits, q.Limits...)
	}
	for _, a := range inv.Accounts {
		limits = append(limits, a.Limits...)
	}
	return limits
}

func roundUp(n, unit int64) int64 { return n + (unit-n%unit)%unit }

package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/backoff"
	"github.com/muster/muster/internal/series"
	"github.com/muster/muster/retry"
)

// retried reports whether the target's status is that of several attempts together.
func (t target) retried() bool { return len(t.attempts) > 1 }

// siteOf returns the index of the site that has one of the target's attempts.
func (t target) siteOf(job executor.ID) int {
	for _, attempt := range t.attempts {
		if attempt.Status.ID == job {
			return attempt.Executor
		}
	}
	return t.at
}

// statuses returns those of the targets that can be had, in order, and the errors of the rest.
func (all sites) statuses(ctx context.Context, targets []target) ([]executor.Status, error) {
	var errs []error
	byID := map[executor.ID]executor.Status{}
	for at, s := range all {
		if ids := idsAt(at, targets); len(ids) > 0 {
			statuses, err := s.Status(ctx, ids...)
			for _, status := range statuses {
				byID[status.ID] = status
			}
			errs = append(errs, err)
		}
	}
	var statuses []executor.Status
	for _, t := range targets {
		s := byID[t.id]
		if s.State != "" && t.retried() {
			work, err := retry.Find(ctx, t.key, all.executors()...)
			s, errs = work.Status, append(errs, err)
			s.Key = t.key
		}
		if s.State != "" {
			statuses = append(statuses, s)
		}
	}
	return statuses, errors.Join(errs...)
}

// tasks yields those of the target that pass the filter, each as its latest run stands. There may be a million.
func (all sites) tasks(ctx context.Context, t target, f executor.Filter) listing {
	if !t.retried() {
		f.TasksOf = t.id
		return all[t.at].List(ctx, f)
	}
	return listingOf(all.latestRuns(ctx, t, f))
}

func (all sites) latestRuns(ctx context.Context, t target, f executor.Filter) ([]executor.Status, error) {
	index := func(s executor.Status) int {
		_, i := s.ID.Split()
		return i
	}
	var runs []executor.Status
	for _, a := range slices.Backward(t.attempts) {
		more, err := all[a.Executor].list(ctx, executor.Filter{TasksOf: a.Status.ID, Labels: f.Labels})
		if err != nil {
			return nil, err
		}
		runs = append(runs, more...)
	}
	slices.SortStableFunc(runs, func(x, y executor.Status) int { return index(x) - index(y) })
	runs = slices.CompactFunc(runs, func(x, y executor.Status) bool { return index(x) == index(y) })
	return slices.DeleteFunc(runs, func(s executor.Status) bool { return len(f.States) > 0 && !slices.Contains(f.States, s.State) }), nil
}

const (
	// successorPatience is how long a run is given to follow up an attempt that has just ended badly.
	successorPatience = 5 * time.Second
	successorLook     = 250 * time.Millisecond
)

// wait returns the targets once they have ended. A key's target moves on with its attempts.
func (all sites) wait(ctx context.Context, targets []target) ([]target, error) {
	for {
		ends := map[executor.ID]executor.Status{}
		for at, s := range all {
			statuses, err := executor.Wait(ctx, s, idsAt(at, targets)...)
			if err != nil {
				return targets, err
			}
			for _, status := range statuses {
				ends[status.ID] = status
			}
		}
		moved := false
		for i, t := range targets {
			targets[i] = all.successor(ctx, t, ends[t.id])
			moved = moved || targets[i].id != t.id
		}
		if !moved {
			return targets, ctx.Err()
		}
	}
}

// successor returns the target of a key whose attempt has ended.
func (all sites) successor(ctx context.Context, t target, end executor.Status) target {
	if _, retrying := end.Labels[series.Label]; t.key == "" || !retrying || end.State == executor.Succeeded {
		return t
	}
	for deadline := end.Ended.Add(successorPatience); ; {
		now, found := all.resolveExact(ctx, t.key)
		if !found {
			return t
		}
		left := time.Until(deadline)
		if now.id != t.id || left <= 0 || left > 2*successorPatience || backoff.Sleep(ctx, successorLook) != nil {
			return now
		}
	}
}

// parent returns the job that stands for the target in --after. It has succeeded only if all of the work has.
func (a *app) parent(ctx context.Context, s site, t target) (executor.ID, error) {
	if t.key == "" {
		return t.id, nil
	}
	last := t.attempts[len(t.attempts)-1].Status
	if _, retrying := last.Labels[series.Label]; retrying && !last.State.Done() {
		a.console.notef("%q is still at work: the job depends on its present attempt, %s, and not on any retry", t.key, t.id)
	}
	if !t.retried() || last.State != executor.Succeeded {
		return t.id, nil
	}
	work, err := retry.Find(ctx, t.key, s)
	if i := slices.IndexFunc(work.Tasks, func(s executor.Status) bool { return s.State.Done() && s.State != executor.Succeeded }); i >= 0 {
		id, _ := work.Tasks[i].ID.Split()
		return id, err
	}
	return t.id, err
}

// wholeSeries leaves out of the chosen jobs each attempt whose series has one that was not chosen. Forgetting part of a
// series would make finished work run again.
func wholeSeries(chosen, every []executor.Status) []executor.Status {
	left := map[executor.ID]int{}
	for _, s := range every {
		left[series.First(s)]++
	}
	for _, s := range chosen {
		left[series.First(s)]--
	}
	return slices.DeleteFunc(chosen, func(s executor.Status) bool { return left[series.First(s)] > 0 })
}

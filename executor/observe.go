package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/muster/muster/internal/reach"
)

var errMalformedID = fmt.Errorf("%w: that is not an ID that Submit or IDFor gives", ErrNotFound)

// validIDs returns the distinct well-formed IDs, and an error for each of the others.
func validIDs(ids []ID) (good []ID, errs []error) {
	seen := make(map[ID]bool, len(ids))
	for _, id := range ids {
		switch {
		case seen[id]:
		case id.wellFormed():
			good = append(good, id)
		default:
			errs = append(errs, &IDError{ID: id, Err: errMalformedID})
		}
		seen[id] = true
	}
	return good, errs
}

func (c *core) Status(ctx context.Context, ids ...ID) ([]Status, error) {
	statuses := make([]Status, len(ids))
	if visit := reach.Visitor(ctx); visit != nil && len(ids) == 1 {
		ctx = reach.With(ctx, nil)
		statuses, err := c.Status(ctx, ids...)
		if err == nil {
			err = c.life.do(ctx, func(ctx context.Context) error { return visit(ctx, c.backend, string(ids[0])) })
		}
		return statuses, err
	}
	var asked []ID
	for i, id := range ids {
		if statuses[i] = (Status{ID: id, ExitCode: -1}); id.wellFormed() {
			asked = append(asked, id)
		}
	}
	reports, err := c.reports(ctx, asked)
	if err != nil {
		return statuses, err
	}
	var errs []error
	for i, id := range ids {
		r := Report{Err: errMalformedID}
		if id.wellFormed() {
			r, reports = reports[0], reports[1:]
		}
		if r.Err != nil {
			errs = append(errs, &IDError{ID: id, Err: r.Err})
		} else {
			statuses[i] = r.Status.clone()
		}
	}
	return statuses, errors.Join(errs...)
}

// reports returns one Report for each well-formed ID. An outage is reported for each, like any error of theirs.
func (c *core) reports(ctx context.Context, ids []ID) ([]Report, error) {
	if len(ids) == 0 {
		return nil, c.life.explain(ctx, cmp.Or(c.life.ctx.Err(), ctx.Err()))
	}
	reports, err := c.poller.reports(ctx, ids)
	if errors.Is(err, ErrUnavailable) && ctx.Err() == nil {
		return slices.Repeat([]Report{{Err: err}}, len(ids)), nil
	}
	return reports, err
}

func (c *core) Watch(ctx context.Context, ids ...ID) iter.Seq2[Status, error] {
	good, malformed := validIDs(ids)
	return func(yield func(Status, error) bool) {
		if _, err := c.reports(ctx, nil); err != nil {
			yield(Status{}, err)
			return
		}
		for _, err := range malformed {
			if idErr, ok := errors.AsType[*IDError](err); ok && !yield(Status{ID: idErr.ID, ExitCode: -1}, err) {
				return
			}
		}
		if len(good) > 0 {
			c.watch(ctx, good, yield)
		}
	}
}

func (c *core) watch(ctx context.Context, ids []ID, yield func(Status, error) bool) {
	sub := c.poller.subscribe(ctx, ids)
	defer c.poller.unsubscribe(sub)
	for open := len(ids); open > 0; {
		select {
		case <-sub.wake:
		case <-ctx.Done():
			yield(Status{}, ctx.Err())
			return
		case <-c.life.ctx.Done():
			yield(Status{}, ErrClosed)
			return
		}
		order, inbox := c.poller.take(sub)
		for _, id := range order {
			u := inbox[id]
			if u.general {
				yield(Status{}, c.life.explain(ctx, u.Err))
				return
			}
			if !yieldReport(yield, id, u.Report) {
				return
			}
			if u.last() {
				open--
			}
		}
	}
}

func yieldReport(yield func(Status, error) bool, id ID, r Report) bool {
	if r.Err != nil {
		return yield(Status{ID: id, ExitCode: -1}, &IDError{ID: id, Err: r.Err})
	}
	return yield(r.Status.clone(), nil)
}

package executor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/internal/refusal"
)

var signalNames = []string{"HUP", "INT", "QUIT", "KILL", "USR1", "USR2", "TERM", "CONT", "STOP", "WINCH"}

func (c *core) Signal(ctx context.Context, name string, ids ...ID) error {
	if !c.caps.Signal {
		return refusal.Unsupported("Signal", fmt.Sprintf("the %s backend cannot send signals", c.caps.Name),
			"use Cancel to stop a job")
	}
	canonical := strings.TrimPrefix(strings.ToUpper(name), "SIG")
	if !slices.Contains(signalNames, canonical) {
		return refusal.Invalid("Signal", fmt.Sprintf("%q is not a signal that jobs can be sent", name),
			"use one of "+strings.Join(signalNames, ", "))
	}
	good, errs := validIDs(ids)
	running, refusals, err := c.filterByStatus(ctx, good, func(r Report) error {
		if r.Err == nil && r.Status.State != Running {
			return fmt.Errorf("%w: it is %s, and only a running job can be signalled", ErrWrongState, r.Status.State)
		}
		return r.Err
	})
	if err != nil {
		return err
	}
	return c.act(ctx, running, append(errs, refusals...), func(ctx context.Context, ids []ID) error {
		return c.backend.Signal(ctx, canonical, ids)
	})
}

func (c *core) Cancel(ctx context.Context, ids ...ID) error {
	good, errs := validIDs(ids)
	return c.act(ctx, good, errs, c.backend.Cancel)
}

func (c *core) Forget(ctx context.Context, ids ...ID) error {
	good, errs := validIDs(ids)
	jobs := slices.DeleteFunc(good, func(id ID) bool {
		job, task := id.Split()
		if task >= 0 {
			errs = append(errs, &IDError{ID: id, Err: refusal.Invalid("ID", "a task cannot be forgotten alone", "forget its job, "+string(job))})
		}
		return task >= 0
	})
	ended, refusals, err := c.filterByStatus(ctx, jobs, func(r Report) error {
		switch {
		case errors.Is(r.Err, ErrUnavailable):
			return r.Err
		case r.Err == nil && !r.Status.State.Done():
			return fmt.Errorf("%w: it is %s: cancel it and wait for it first", ErrWrongState, r.Status.State)
		}
		return nil // what is unknown or unreadable is for the backend to judge
	})
	if err != nil {
		return err
	}
	return c.act(ctx, ended, append(errs, refusals...), c.backend.Forget)
}

// filterByStatus returns the IDs to whose present status there is no objection, and the objections to the rest.
func (c *core) filterByStatus(ctx context.Context, ids []ID, object func(Report) error) (passed []ID, errs []error, err error) {
	reports, err := c.reports(ctx, ids)
	for i, r := range reports {
		if objection := object(r); objection != nil {
			errs = append(errs, &IDError{ID: ids[i], Err: objection})
		} else {
			passed = append(passed, ids[i])
		}
	}
	return passed, errs, err
}

// act calls the backend, and joins its errors to those already found.
func (c *core) act(ctx context.Context, ids []ID, errs []error, call func(context.Context, []ID) error) error {
	err := c.life.do(ctx, func(ctx context.Context) error {
		if len(ids) == 0 {
			return nil
		}
		defer c.poller.speedUp()
		return call(ctx, ids)
	})
	_, perID := errors.AsType[*IDError](err)
	joined, isJoined := err.(interface{ Unwrap() []error })
	switch {
	case perID && isJoined:
		errs = append(errs, joined.Unwrap()...)
	case !perID && errors.Is(err, ErrUnavailable):
		for _, id := range ids {
			errs = append(errs, &IDError{ID: id, Err: err})
		}
	default:
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/muster/muster/backends/local/internal/proc"
	"github.com/muster/muster/backends/local/internal/record"
	"github.com/muster/muster/executor"
)

func (b *backend) Signal(ctx context.Context, name string, ids []executor.ID) error {
	return b.control(ctx, name, ids)
}

func (b *backend) Cancel(ctx context.Context, ids []executor.ID) error {
	return b.control(ctx, "", ids)
}

// control signals jobs and tasks or, with no signal, cancels them. Another process's are left to that process.
func (b *backend) control(ctx context.Context, signal string, ids []executor.ID) error {
	b.mu.Lock()
	others := b.controlOwn(signal, executor.CancelReason(ctx), ids)
	b.mu.Unlock()

	var errs []error
	targets := map[string]map[executor.ID]string{} // by owner
	for _, id := range others {
		err := b.viewUnit(id, func(j *record.Job, _ int, _ files) {
			if j.Done() {
				return
			}
			if targets[j.Owner] == nil {
				targets[j.Owner] = map[executor.ID]string{}
			}
			targets[j.Owner][id] = j.Nonce
		})
		if err != nil {
			errs = append(errs, &executor.IDError{ID: id, Err: err})
		}
	}
	for owner, jobs := range targets {
		if b.store == nil { // they were submitted just now
			errs = append(errs, b.control(ctx, signal, slices.Collect(maps.Keys(jobs))))
		} else if err := b.store.Ask(ctx, owner, record.Request{Signal: signal, Message: executor.CancelReason(ctx), Targets: jobs}); err != nil {
			for id := range jobs {
				errs = append(errs, &executor.IDError{ID: id, Err: err})
			}
		}
	}
	return errors.Join(errs...)
}

// controlOwn acts on this executor's jobs and tasks, and returns the other IDs. The caller holds mu.
func (b *backend) controlOwn(signal, message string, ids []executor.ID) (others []executor.ID) {
	type target struct {
		job  *job
		unit int
	}
	var targets []target
	for _, id := range ids {
		jobID, task := id.Split()
		if j, own := b.jobs[jobID]; own {
			if unit, ok := j.Unit(task); ok {
				targets = append(targets, target{j, unit})
				continue
			}
		}
		others = append(others, id)
	}
	// Children go before their parents, or they would fail with Upstream.
	slices.SortStableFunc(targets, func(x, y target) int { return bySerial(y.job, x.job) })
	for _, t := range targets {
		switch {
		case signal != "":
			t.job.signal(t.unit, signal)
		case t.unit < 0:
			b.cancelJob(t.job, message)
		default:
			b.cancelUnit(t.job, t.unit, message)
		}
	}
	b.admit()
	return others
}

func bySerial(x, y *job) int { return cmp.Compare(x.serial, y.serial) }

// signal reaches one unit or, for -1, all that run.
func (j *job) signal(unit int, name string) {
	for running, r := range j.runs {
		if (unit < 0 || unit == running) && r.tree != nil {
			switch r.tree.Signal(name); name {
			case "STOP":
				r.clock.hold(stopped)
			case "CONT":
				r.clock.lift(stopped)
			}
		}
	}
}

func (b *backend) cancelJob(j *job, message string) {
	if j.Done() {
		return
	}
	if j.Tasks != nil {
		b.record(j, record.Event{Canceled: true})
	}
	for unit := range j.runs {
		b.cancelUnit(j, unit, message)
	}
	b.endUnstarted(j, executor.Canceled, "", message)
}

func (b *backend) cancelUnit(j *job, unit int, message string) {
	r := j.runs[unit]
	if r == nil {
		b.endWaiting(j, unit, executor.Canceled, "", message)
		return
	}
	if !r.canceled {
		r.canceled, r.cancelMessage = true, message
	}
	if r.tree != nil {
		b.stopCanceled(r)
	}
}

func (b *backend) stopCanceled(r *run) {
	grace := r.recipe.grace
	if b.closing {
		grace = min(grace, closeGrace)
	}
	r.tree.Stop(proc.ByCancel, grace)
}

func (b *backend) Forget(ctx context.Context, ids []executor.ID) error {
	var errs []error
	for _, id := range ids {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := b.forget(ctx, id); err != nil {
			errs = append(errs, &executor.IDError{ID: id, Err: err})
		}
	}
	return errors.Join(errs...)
}

var errNeeded = fmt.Errorf("%w: a job that has not ended depends on it", executor.ErrWrongState)

func (b *backend) forget(ctx context.Context, id executor.ID) error {
	if b.store != nil && b.store.HasLiveDependent(id) {
		return errNeeded
	}
	j, err := b.drop(id)
	switch {
	case err != nil:
		return err
	case b.store != nil && j != nil: // its record never got the outcome
		return b.store.Remove(ctx, id, j.Nonce)
	case b.store != nil:
		return b.store.Remove(ctx, id, "")
	case j != nil:
		return j.removeTemporary()
	}
	return nil
}

// drop removes an ended job from memory, and returns it if it was there.
func (b *backend) drop(id executor.ID) (*job, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	j, own := b.jobs[id]
	switch {
	case !own:
		return nil, nil
	case !j.Done():
		return nil, fmt.Errorf("%w: it has not ended", executor.ErrWrongState)
	case j.dependents > 0:
		return nil, errNeeded
	}
	delete(b.jobs, id)
	delete(b.attended, j)
	return j, nil
}

package executortest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/deepcopy"
	"github.com/muster/muster/internal/refusal"
	"github.com/muster/muster/resources"
)

// backend is one executor's connection to a fake scheduler.
type backend struct {
	*scheduler
	opts Options
}

var _ executor.Notifier = (*backend)(nil)

func (b *backend) Capabilities() executor.Capabilities {
	return executor.Capabilities{
		Name: "fake", NativeKeys: []string{"fake", "slurm", "torque", "pbspro"},
		InheritEnv: true, OutputFiles: true, Queue: true, Account: true, QOS: true, MultiNode: true, Ranks: true, Disk: true,
		GPU: true, Features: true, EachRank: true, Image: true, PathMounts: true, BucketMounts: true, Tasks: true,
		After: true, Resume: true, Grace: true, Native: true, Signal: true, KeepsCancelReason: true, AvoidNodes: true, ChoosesGPUs: true,
		Files: true, BucketFiles: true,
		FitsItself: b.opts.Site.Inventory == nil,
		Poll:       time.Minute, // every change is notified
	}
}

func (b *backend) Inventory(ctx context.Context) (resources.Inventory, error) {
	if b.opts.Like == nil {
		return resources.Inventory{}, nil
	}
	return b.opts.Like.Inventory(ctx)
}

func (b *backend) Plan(ctx context.Context, checked executor.CheckedJob) (executor.Plan, error) {
	if b.opts.Like == nil {
		return executor.Plan{Queue: cmp.Or(checked.Job().Queue, checked.Queue().Name), Resources: checked.Job().Resources}, nil
	}
	return b.opts.Like.Plan(ctx, original(ctx))
}

func (b *backend) address(id executor.ID) address {
	job, _ := id.Split()
	return address{b.opts.Site.Namespace, job}
}

func (b *backend) Lookup(_ context.Context, id executor.ID) (found executor.Submission, err error) {
	err = b.call(func() error {
		j, ok := b.jobs[b.address(id)]
		if !ok {
			return executor.ErrNotFound
		}
		found.Fingerprint = j.fingerprint
		return nil
	})
	return found, err
}

func (b *backend) Submit(ctx context.Context, checked executor.CheckedJob) error {
	plan, err := b.Plan(ctx, checked)
	if err != nil {
		return err
	}
	return b.call(func() error {
		if earlier, ok := b.jobs[b.address(checked.ID())]; ok {
			if earlier.fingerprint != checked.Fingerprint() {
				return executor.ErrConflict
			}
			return nil
		}
		if b.full() {
			return executor.ErrQueueFull
		}
		var parents []*job
		for i, dep := range checked.Job().After {
			parent, ok := b.jobs[b.address(dep.ID)]
			if !ok {
				return refusal.Invalid(fmt.Sprintf("After[%d].ID", i), fmt.Sprintf("there is no job %s", dep.ID),
					"submit it first, and forget it last")
			}
			parents = append(parents, parent)
		}
		if err := b.findInputs(checked.Job(), parents); err != nil {
			return err
		}
		b.accept(b.address(checked.ID()), checked, deepcopy.Of(original(ctx)), plan, parents)
		return nil
	})
}

func (b *backend) full() bool {
	if b.opts.MaxQueued == 0 {
		return false
	}
	live := 0
	for _, j := range b.jobs {
		if !j.done() {
			live++
		}
	}
	return live >= b.opts.MaxQueued
}

// find returns the job that id names or belongs to, and the runs that it stands for.
func (b *backend) find(id executor.ID) (*job, []*run, error) {
	j, ok := b.jobs[b.address(id)]
	if !ok {
		return nil, nil, executor.ErrNotFound
	}
	_, task := id.Split()
	if task < 0 {
		return j, j.runs, nil
	}
	i, ok := slices.BinarySearch(j.checked.Only, task)
	if !ok {
		return nil, nil, executor.ErrNotFound
	}
	return j, j.runs[i : i+1], nil
}

func (b *backend) Status(_ context.Context, ids []executor.ID) ([]executor.Report, error) {
	reports := make([]executor.Report, len(ids))
	return reports, b.call(func() error {
		for i, id := range ids {
			j, runs, err := b.find(id)
			switch {
			case err != nil:
				reports[i].Err = err
			case id == j.id:
				reports[i].Status = j.status()
			default:
				reports[i].Status = runs[0].status
			}
		}
		return nil
	})
}

func (b *backend) Peek(ctx context.Context, ids []executor.ID) ([]executor.Report, error) {
	return b.Status(ctx, ids)
}

func (b *backend) Notify(changed func(executor.ID)) {
	b.locked(func() { b.listeners[b] = changed })
}

func (b *backend) List(_ context.Context, f executor.Filter) (ids []executor.ID, err error) {
	err = b.call(func() error {
		if f.TasksOf == "" {
			for at := range b.jobs {
				if at == b.address(at.id) {
					ids = append(ids, at.id)
				}
			}
			return nil
		}
		j, _, err := b.find(f.TasksOf)
		if err != nil {
			return err
		}
		for _, task := range j.checked.Only {
			ids = append(ids, j.id.Task(task))
		}
		return nil
	})
	return ids, err
}

func (b *backend) Logs(_ context.Context, id executor.ID, opts executor.LogOptions) (io.ReadCloser, int64, error) {
	var text string
	err := b.call(func() error {
		_, runs, err := b.find(id)
		if err != nil {
			return err
		}
		if text = runs[0].stdout; opts.Stderr {
			text = runs[0].stderr
		}
		return nil
	})
	if err != nil {
		return nil, 0, err
	}
	size, offset := int64(len(text)), opts.Offset
	if offset < 0 {
		offset = max(size+offset, 0)
	}
	return io.NopCloser(strings.NewReader(text[min(offset, size):])), offset, nil
}

func (b *backend) Signal(_ context.Context, name string, ids []executor.ID) error {
	return b.forEach(ids, func(id executor.ID) error {
		_, runs, err := b.find(id)
		for _, r := range runs {
			r.signal(name)
		}
		return err
	})
}

func (b *backend) Cancel(ctx context.Context, ids []executor.ID) error {
	return b.forEach(ids, func(id executor.ID) error {
		j, runs, err := b.find(id)
		if err != nil || j.done() {
			return err
		}
		j.canceled = j.canceled || id == j.id
		for _, r := range runs {
			r.cancel(executor.CancelReason(ctx))
		}
		return nil
	})
}

func (b *backend) Forget(_ context.Context, ids []executor.ID) error {
	return b.forEach(ids, func(id executor.ID) error {
		j, ok := b.jobs[b.address(id)]
		if !ok {
			return nil
		}
		if !j.done() {
			return fmt.Errorf("%w: it has not ended", executor.ErrWrongState)
		}
		for _, child := range j.children {
			if !child.done() {
				return fmt.Errorf("%w: job %s depends on it", executor.ErrWrongState, child.id)
			}
		}
		delete(b.jobs, b.address(id))
		b.notify(id)
		return nil
	})
}

func (b *backend) forEach(ids []executor.ID, do func(executor.ID) error) error {
	return b.call(func() error {
		var errs []error
		for _, id := range ids {
			if err := do(id); err != nil {
				errs = append(errs, &executor.IDError{ID: id, Err: err})
			}
		}
		return errors.Join(errs...)
	})
}

func (b *backend) Close() error {
	b.locked(func() { delete(b.listeners, b) })
	return nil
}

package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/jobscript"
	"github.com/muster/muster/internal/cluster/reconcile"
	"github.com/muster/muster/internal/cluster/record"
	"github.com/muster/muster/internal/refusal"
	"github.com/muster/muster/internal/staging"
	"github.com/muster/muster/internal/summary"
)

func (b *backend) Lookup(ctx context.Context, id executor.ID) (s executor.Submission, err error) {
	var refused *record.Job
	err = b.store.WithJob(ctx, id, func(j *record.Job) error {
		// With its records gone, a job that has run looks like one that was never queued.
		s = executor.Submission{Fingerprint: j.Fingerprint, Unconfirmed: len(j.Unconfirmed()) > 0 && !j.Purged}
		b.pools.follow(j)
		if j.Refused() {
			refused = j
		}
		return nil
	})
	if refused == nil {
		return s, err
	}
	// Whoever was refused died before it could free the key.
	if err := b.discard(ctx, refused); err != nil {
		return s, err
	}
	return s, executor.ErrNotFound
}

func (b *backend) Submit(ctx context.Context, checked executor.CheckedJob) error {
	return b.submit(ctx, checked, func() (*draft, error) { return b.draft(ctx, checked) })
}

// submit lays the job out only if its ID is free.
func (b *backend) submit(ctx context.Context, checked executor.CheckedJob, layOut func() (*draft, error)) error {
	earlier, err := b.Lookup(ctx, checked.ID())
	if errors.Is(err, executor.ErrNotFound) {
		var d *draft
		if d, err = layOut(); err == nil {
			err = b.create(ctx, d)
		}
		if !errors.Is(err, fs.ErrExist) {
			return err
		}
		earlier, err = b.lookUpRival(ctx, checked.ID())
	}
	switch {
	case err != nil:
		return err
	case earlier.Fingerprint != checked.Fingerprint():
		return executor.ErrConflict
	case earlier.Unconfirmed:
		return b.complete(ctx, checked.ID())
	}
	return nil
}

// create stores a job, and gives it to the scheduler or the pool. It fails with fs.ErrExist if the ID is taken.
func (b *backend) create(ctx context.Context, d *draft) error {
	j, err := b.publish(ctx, d)
	if err != nil {
		return err
	}
	if j.Pooled() {
		return unfinished(b.store.Hold(ctx, func(l *record.Loaded) error {
			b.pools.follow(l.Adopt(j))
			return nil
		}))
	}
	return b.enqueue(ctx, nil, func(l *record.Loaded) (*record.Job, error) { return l.Adopt(j), nil })
}

// publish stores a job, whole or not at all.
func (b *backend) publish(ctx context.Context, d *draft) (*record.Job, error) {
	jobsDir, err := b.site.jobsDir.Get(ctx)
	if err != nil {
		return nil, err
	}
	account, err := b.host.Account(ctx)
	if err != nil {
		return nil, err
	}
	failed, err := b.findParents(ctx, d)
	if err != nil {
		return nil, err
	}
	d.Cluster, _ = b.site.name.Get(ctx)
	d.Dirs = d.resultDirs(account)
	j := record.NewJob(d.Intent, jobsDir)
	j.Deferred = d.deferred && !j.Pooled()
	var sent []byte
	if d.Files {
		if sent, err = b.sendFiles(ctx, d, j.Run, jobsDir, account); err != nil {
			return nil, err
		}
	}
	contents := record.Contents{
		Inputs: sent, Outputs: staging.Outputs(d.job),
		Script: b.script(d, j.Run, account), UserScript: d.job.Script, Arguments: summary.Arguments(d.job),
	}
	if !j.Pooled() {
		contents.Hooks, contents.Env = d.rendering.Hooks, b.scriptEnv(account)
	} else if err := b.store.MarkParents(ctx, j); err != nil {
		// This comes first, since a pooled job has no later step that a second Submit would complete.
		return nil, err
	}
	if failed != "" {
		// The scheduler need never hear of it.
		contents.Doom = reconcile.UpstreamFailure(time.Now(), failed)
	}
	return j, b.store.Publish(ctx, j, contents)
}

// findParents fills in the draft's parents, and returns one that has failed it already, or "".
func (b *backend) findParents(ctx context.Context, d *draft) (failed executor.ID, err error) {
	if len(d.job.After) == 0 {
		return "", nil
	}
	ids := make([]executor.ID, len(d.job.After))
	for i, dependency := range d.job.After {
		ids[i] = dependency.ID
	}
	err = b.store.With(ctx, ids, func(l *record.Loaded) error {
		var errs refusal.List
		for i, dependency := range d.job.After {
			field := fmt.Sprintf("After[%d].ID", i)
			j, _, err := l.Find(dependency.ID)
			switch {
			case errors.Is(err, executor.ErrNotFound):
				errs.Invalid(field, fmt.Sprintf("there is no job %s here", dependency.ID),
					"submit it first, to the same executor and Namespace, and do not Forget it yet")
			case err != nil:
				errs.Add(fmt.Errorf("%s: job %s: %w", field, dependency.ID, err))
			case len(j.Unconfirmed()) > 0 && j.Purged:
				errs.Add(fmt.Errorf("%s: job %s: %w", field, dependency.ID, reconcile.ErrPurged))
			case len(j.Unconfirmed()) > 0:
				errs.Add(fmt.Errorf("%w: %s: the Submit of job %s was cut short: complete it first", executor.ErrUnavailable, field, j.ID))
			default:
				d.addParent(j, dependency.AnyOutcome)
				if !dependency.AnyOutcome && j.Failed() {
					failed = j.ID
				}
			}
		}
		return errs.Err()
	})
	return failed, err
}

func (d *draft) addParent(j *record.Job, anyOutcome bool) {
	d.Parents = append(d.Parents, record.Parent{ID: j.ID, Nonce: j.Nonce, AnyOutcome: anyOutcome, Ended: j.Done()})
	// The scheduler cannot hold a job for submissions that have yet to be made.
	d.deferred = d.deferred || j.Unqueued()
	if !j.Done() {
		d.parents = append(d.parents, jobscript.Parent{
			ID: j.ID, Nonce: j.Nonce, Kind: j.Kind, Units: j.UnitCount(), Tasks: j.Tasks, AnyOutcome: anyOutcome,
		})
	}
}

// lookUpRival finds the job that has just taken an ID.
func (b *backend) lookUpRival(ctx context.Context, id executor.ID) (executor.Submission, error) {
	if err := b.store.CheckRival(ctx, id); err != nil {
		return executor.Submission{}, err
	}
	s, err := b.Lookup(ctx, id)
	if errors.Is(err, executor.ErrNotFound) {
		err = fmt.Errorf("%w: another process has just taken the key, and freed it again", executor.ErrUnavailable)
	}
	return s, err
}

func (b *backend) discard(ctx context.Context, j *record.Job) error {
	errs, err := b.remove(ctx, []*record.Job{j})
	return errors.Join(append(errs, err)...)
}

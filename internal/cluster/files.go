package cluster

import (
	"context"
	"fmt"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/record"
	"github.com/muster/muster/internal/container"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/internal/staging"
	"github.com/muster/muster/internal/transfer"
)

// resolveFiles gives the draft its layout, and returns the inputs that the nodes cannot reach.
func (b *backend) resolveFiles(ctx context.Context, d *draft, jobsDir string) (far []*staging.Link, err error) {
	parents, err := b.store.ParentsFiles(ctx, jobsDir, d.Parents)
	if err == nil {
		d.files, err = staging.Resolve(d.job, parents)
	}
	if err != nil {
		return nil, err
	}
	for link := range d.files.Links() {
		if link.Local && (b.opts.SSH != "" || !host.SeenByNodes(link.Target, jobsDir)) {
			far = append(far, link)
		}
	}
	return far, nil
}

// sendFiles comes before the job is stored, so a job that exists has all its inputs. It returns the list of those sent.
func (b *backend) sendFiles(ctx context.Context, d *draft, run record.Run, jobsDir string, account host.Account) ([]byte, error) {
	far, err := b.resolveFiles(ctx, d, jobsDir)
	if err != nil {
		return nil, err
	}
	d.files.Work, d.files.Dir = run.Work(), container.FilesDir(d.job, account.Dir)
	return b.depot.Send(ctx, d.ID, far)
}

// planFiles refuses a missing input, unless it might come from a parent that has yet to be submitted.
func (b *backend) planFiles(ctx context.Context, d *draft, jobsDir string) error {
	if len(d.job.After) > 0 {
		if _, err := b.findParents(ctx, d); err != nil {
			d.notes = append(d.notes, "the inputs are not checked until the jobs in After exist")
			return ctx.Err()
		}
	}
	far, err := b.resolveFiles(ctx, d, jobsDir)
	if len(far) > 0 {
		d.notes = append(d.notes, fmt.Sprintf("the nodes cannot reach %d of the inputs, such as %s: Submit sends what is not there yet", len(far), far[0].Target))
	}
	return err
}

func (b *backend) Fetch(ctx context.Context, id string, outputs []*transfer.Output) error {
	var work string
	err := b.store.WithJob(ctx, executor.ID(id), func(j *record.Job) error {
		work = j.Run.Work()
		return nil
	})
	if err != nil {
		return err
	}
	return b.depot.Fetch(ctx, work, outputs, b.opts.SSH != "")
}

// remove deletes jobs, and the inputs of which they were the last users.
func (b *backend) remove(ctx context.Context, jobs []*record.Job) ([]error, error) {
	var runs []string
	for _, j := range jobs {
		if j.Files {
			runs = append(runs, string(j.ID)+"/"+j.Nonce)
		}
	}
	if err := b.depot.Release(ctx, runs); err != nil {
		b.log.WarnContext(ctx, "inputs that are not needed stay in StateDir for now", "error", err)
	}
	return b.store.Remove(ctx, jobs)
}

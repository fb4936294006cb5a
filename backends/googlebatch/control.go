package googlebatch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"cloud.google.com/go/batch/apiv1/batchpb"
	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/executor"
)

func (b *backend) Cancel(ctx context.Context, ids []executor.ID) error {
	jobs, err := b.find(ctx, ids)
	if err != nil {
		return err
	}
	named := map[executor.ID][]executor.ID{}
	for _, id := range ids {
		job, _ := id.Split()
		named[job] = append(named[job], id)
	}
	return errors.Join(slices.Concat(each(slices.Sorted(maps.Keys(named)), func(job executor.ID) []error {
		return b.cancelNamed(ctx, job, jobs[job], named[job])
	})...)...)
}

func blame(err error, ids ...executor.ID) (errs []error) {
	for _, id := range ids {
		if err != nil {
			errs = append(errs, &executor.IDError{ID: id, Err: err})
		}
	}
	return errs
}

// cancelNamed acts on the IDs that name one job or its tasks. The job is nil if the service does not have it.
func (b *backend) cancelNamed(ctx context.Context, id executor.ID, job *batchpb.Job, named []executor.ID) []error {
	stop := b.cancelJob
	if req := b.unconfirmed.get(id); job == nil && req != nil {
		job = req.GetJob()
		stop = func(ctx context.Context, id executor.ID) error { return b.blockLateArrival(ctx, id, req) }
	}
	if job == nil {
		return blame(executor.ErrNotFound, named...)
	}
	v, err := snapshotOf(id, job)
	// A job in a format that is not known here can still be canceled.
	if err != nil && (errors.Is(err, executor.ErrNotFound) || !slices.Contains(named, id)) {
		return blame(err, named...)
	}
	var errs []error
	positions := map[int]executor.ID{}
	named = slices.DeleteFunc(slices.Clone(named), func(name executor.ID) bool {
		_, index := name.Split()
		position, ok := v.position(index)
		if ok {
			positions[position] = name
		} else if index >= 0 {
			errs = append(errs, blame(executor.ErrNotFound, name)...)
		}
		return !ok && index >= 0
	})
	if hasEnded(v.state()) || isStopping(v.state()) || len(named) == 0 {
		return errs
	}
	if !slices.Contains(named, id) {
		var err error
		if named, err = b.unfinishedAmong(ctx, v, positions); err != nil || len(named) == 0 {
			return append(errs, blame(err, named...)...)
		}
	}
	return append(errs, blame(stop(ctx, id), named...)...)
}

// unfinishedAmong returns those of the tasks that have not ended. It fails unless canceling the job would do the same
// as canceling them, for which the service has no call.
func (b *backend) unfinishedAmong(ctx context.Context, v *snapshot, named map[int]executor.ID) ([]executor.ID, error) {
	v.tasks = map[int]task{}
	if err := b.readTasks(ctx, v, nil); err != nil {
		return slices.Sorted(maps.Values(named)), err
	}
	var unfinished []executor.ID
	bystanders := false
	for position := range v.size() {
		id, isNamed := named[position]
		switch {
		case v.tasks[position].over():
		case isNamed:
			unfinished = append(unfinished, id)
		default:
			bystanders = true
		}
	}
	if bystanders {
		return unfinished, unsupported("ID", "Google Batch cannot cancel one task while others go on", "cancel its job, "+string(v.id))
	}
	return unfinished, nil
}

// cancelJob judges a failure by the job's state, since what the service answers for a job that has ended, or is
// ending, is not documented.
func (b *backend) cancelJob(ctx context.Context, id executor.ID) error {
	err := b.api.cancelJob(ctx, b.names.job(id))
	if err == nil {
		return nil
	}
	job, getErr := b.api.getJob(ctx, b.names.job(id))
	if state := job.GetStatus().GetState(); hasEnded(state) || isStopping(state) || errors.Is(getErr, executor.ErrNotFound) {
		return nil
	}
	return err
}

// blockLateArrival stops a job that may yet arrive, by taking its name for one that runs nothing.
func (b *backend) blockLateArrival(ctx context.Context, id executor.ID, unconfirmed *batchpb.CreateJobRequest) error {
	req := proto.CloneOf(unconfirmed)
	req.RequestId, req.Job.Labels[placeholderLabel] = uuid.NewString(), "true"
	group := groupOf(req.GetJob())
	group.TaskSpec.Runnables = []*batchpb.Runnable{scriptRunnable("exit 1")}
	if err := b.api.createJob(ctx, req); err != nil && status.Code(err) != codes.AlreadyExists {
		if refusal, ok := errors.AsType[*callError](err); ok {
			refusal.message = "the unconfirmed job could not be kept from arriving" // the service's words may quote its Env
		}
		return err
	}
	b.unconfirmed.drop(id)
	return b.cancelJob(ctx, id)
}

// Forget does not wait for the deletion: a job that is being deleted is not found, and Submit waits for its name.
func (b *backend) Forget(ctx context.Context, ids []executor.ID) error {
	return errors.Join(slices.Concat(each(ids, func(id executor.ID) []error { return blame(b.forget(ctx, id), id) })...)...)
}

// forget reads the job again first, since deleting a live job would stop it. It keeps a job that needs a newer release,
// which may own more than this one knows to remove.
func (b *backend) forget(ctx context.Context, id executor.ID) error {
	name := b.names.job(id)
	gone := func() (bool, *batchpb.Job, error) {
		job, err := b.api.getJob(ctx, name)
		return errors.Is(err, executor.ErrNotFound) || job.GetStatus().GetState() == batchpb.JobStatus_DELETION_IN_PROGRESS, job, err
	}
	done, job, err := gone()
	switch {
	case done:
		return nil
	case err != nil:
		return err
	case !hasEnded(job.GetStatus().GetState()) && job.GetLabels()[placeholderLabel] == "":
		return fmt.Errorf("%w: it is %s", executor.ErrWrongState, job.GetStatus().GetState())
	}
	r, err := recordOf(job)
	if errors.Is(err, errNeedsNewer) {
		return err
	}
	// The files go first, since only the job says where they are.
	if err == nil && r.Work != nil {
		if err := b.workspace(id, r.Work).discardAll(ctx, timeOf(job.GetUpdateTime())); err != nil {
			return err
		}
	}
	if err = b.api.deleteJob(ctx, name); err != nil {
		if done, _, _ := gone(); done {
			return nil
		}
	}
	return err
}

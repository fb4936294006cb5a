package googlebatch

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strconv"
	"time"

	"cloud.google.com/go/batch/apiv1/batchpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/executor"
)

const (
	// detailsPerPoll bounds the calls that only add a Zone, what a job has used, or the Resumes of a live job, which
	// the service tells through each job's tasks.
	detailsPerPoll = 8
	// fewTasks are fetched one by one, instead of listing all that their job has.
	fewTasks = 3
	// memoLifetime is how long something is remembered after its last use.
	memoLifetime = 10 * time.Minute
)

// memo is what one poll remembers of a job for the next.
type memo struct {
	tasks      map[int]task
	complete   bool               // the tasks were all read after the job was over
	ended      *batchpb.JobStatus // outranks a stale list
	used, read time.Time
}

// inquiry is all that one poll asks about one job.
type inquiry struct {
	id       executor.ID
	snapshot *snapshot
	memo     *memo
	whole    bool  // the job's own status is wanted
	indices  []int // and those of these tasks
	err      error

	unconfirmed bool
	base        executor.Status
	over        bool
}

func (b *backend) Status(ctx context.Context, ids []executor.ID) ([]executor.Report, error) {
	jobs, err := b.find(ctx, ids)
	if err != nil {
		return nil, err
	}
	inquiries := map[executor.ID]*inquiry{}
	for _, id := range ids {
		job, index := id.Split()
		q := inquiries[job]
		if q == nil {
			q = b.inquire(job, jobs[job])
			inquiries[job] = q
		}
		if index < 0 {
			q.whole = true
		} else {
			q.indices = append(q.indices, index)
		}
	}
	b.complete(ctx, slices.Collect(maps.Values(inquiries)))
	maps.DeleteFunc(b.seen, func(_ string, m *memo) bool { return time.Since(m.used) > memoLifetime })

	reports := make([]executor.Report, len(ids))
	for i, id := range ids {
		job, index := id.Split()
		reports[i] = inquiries[job].report(index)
	}
	return reports, ctx.Err()
}

func (b *backend) inquire(id executor.ID, job *batchpb.Job) *inquiry {
	q := &inquiry{id: id, err: executor.ErrNotFound}
	if job == nil {
		if req := b.unconfirmed.get(id); req != nil {
			q.snapshot, q.err = snapshotOf(id, req.GetJob())
			q.unconfirmed = true
		}
		return q
	}
	if q.memo = b.seen[job.GetUid()]; q.memo == nil {
		q.memo = &memo{tasks: map[int]task{}}
		b.seen[job.GetUid()] = q.memo
	}
	q.memo.used = time.Now()
	switch state := job.GetStatus().GetState(); {
	case hasEnded(state):
		q.memo.ended = job.GetStatus()
	case q.memo.ended != nil && state != batchpb.JobStatus_DELETION_IN_PROGRESS:
		job.Status = q.memo.ended
	}
	if q.snapshot, q.err = snapshotOf(id, job); q.err == nil {
		q.snapshot.tasks = q.memo.tasks
		b.unconfirmed.drop(id)
	}
	return q
}

// complete reads the tasks that the answers depend on, and a few that add detail.
func (b *backend) complete(ctx context.Context, inquiries []*inquiry) {
	var essential, measured, optional []*inquiry
	for _, q := range inquiries {
		switch _, wanted := b.measured.LoadAndDelete(q.id); {
		case q.err != nil || q.unconfirmed || q.memo.complete:
		case q.needsTasks():
			essential = append(essential, q)
		case wanted && q.lacksUsage():
			measured = append(measured, q)
		case q.lacksDetail():
			optional = append(optional, q)
		}
	}
	// Nobody asks again about a job that has ended, so those go first.
	slices.SortFunc(optional, func(p, q *inquiry) int {
		return cmp.Or(cmp.Compare(oneIf(q.memo.ended != nil), oneIf(p.memo.ended != nil)), p.memo.read.Compare(q.memo.read))
	})
	errs := each(slices.Concat(essential, measured, optional[:min(len(optional), detailsPerPoll)]), func(q *inquiry) error {
		defer b.endOtherNodes(ctx, q.snapshot)
		return b.readFor(ctx, q)
	})
	for i, q := range essential {
		q.err = errs[i]
	}
	for _, q := range inquiries {
		if q.err != nil {
			continue
		}
		v := q.snapshot
		if q.base, q.over = v.base(), v.over(); v.trouble.cause == executor.Quota && !hasEnded(v.state()) && !v.canceled() {
			v.trouble = b.surveyor.explainWait(ctx, v.trouble)
		}
	}
}

func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}

func (q *inquiry) needsTasks() bool {
	v := q.snapshot
	ended, succeeded := hasEnded(v.state()), v.state() == batchpb.JobStatus_SUCCEEDED
	switch {
	case v.HasTasks:
		asked := len(q.openPositions()) > 0 && v.state() != batchpb.JobStatus_QUEUED
		return ((ended && !succeeded) || isStopping(v.state()) || asked) && !v.tasksCurrent()
	case v.size() > 1:
		return (ended && !succeeded) || v.count(batchpb.TaskStatus_FAILED) > 0
	}
	return ended && (v.Resumable || v.explainsInTask() || (v.state() == batchpb.JobStatus_FAILED && v.exit.code == 0))
}

func (q *inquiry) lacksDetail() bool {
	v := q.snapshot
	return q.whole && !v.startedAt().IsZero() && (v.Resumable || v.zoneOf(0) == "" || q.lacksUsage())
}

// lacksUsage reports whether one call would tell what a job that has ended has used.
func (q *inquiry) lacksUsage() bool {
	v := q.snapshot
	if !q.whole || !v.Supervised || !hasEnded(v.state()) || v.size() > pageSize {
		return false
	}
	_, known := v.usage()
	return !known
}

// openPositions are those of the tasks asked about that have not been seen to end.
func (q *inquiry) openPositions() (positions []int) {
	for _, index := range q.indices {
		if position, ok := q.snapshot.position(index); ok && !q.snapshot.tasks[position].over() {
			positions = append(positions, position)
		}
	}
	return positions
}

func (b *backend) readFor(ctx context.Context, q *inquiry) error {
	v := q.snapshot
	q.memo.read = time.Now()
	failedBefore := v.known(batchpb.TaskStatus_FAILED)
	positions := q.openPositions()
	switch {
	case v.size() > 1 && q.lacksUsage():
		positions = nil
	case !q.needsTasks() || v.size() == 1:
		positions = []int{0}
	case v.state() == batchpb.JobStatus_FAILED || v.canceled():
		positions = nil
	}
	if err := b.readTasks(ctx, v, positions); err != nil {
		return err
	}
	all := positions == nil || len(positions) > fewTasks || v.size() == 1
	q.memo.complete = all && hasEnded(v.state()) && v.over() && (v.state() != batchpb.JobStatus_SUCCEEDED || v.tasks[0].over())
	if hasEnded(v.state()) || v.canceled() || v.known(batchpb.TaskStatus_FAILED) == failedBefore {
		return nil
	}
	// The job may have been canceled since it was read, and that would be why the task failed.
	again, err := b.read(ctx, v.id)
	if err == nil && again.canceled() {
		v.job.Status.State, v.stopped = batchpb.JobStatus_CANCELLATION_IN_PROGRESS, again.stopped
	}
	return err
}

// readTasks brings the snapshot's tasks at those positions up to date; nil means all.
func (b *backend) readTasks(ctx context.Context, v *snapshot, positions []int) error {
	keep := func(t *batchpb.Task) {
		if position, err := strconv.Atoi(path.Base(t.GetName())); err == nil {
			v.tasks[position] = taskFrom(t.GetStatus())
		}
	}
	group := b.names.group(v.id)
	if positions != nil && len(positions) <= fewTasks {
		for _, position := range positions {
			t, err := b.api.getTask(ctx, group+"/tasks/"+strconv.Itoa(position))
			if err != nil {
				return err
			}
			keep(t)
		}
		return nil
	}
	for page, err := range b.api.listTasks(ctx, group) {
		if err != nil && status.Code(err) != codes.NotFound {
			return err
		}
		for _, t := range page {
			keep(t)
		}
	}
	return nil
}

// endOtherNodes cancels a job of several nodes once one has failed. The service does not promise to, and the rest
// would wait for it until their Walltime ran out.
func (b *backend) endOtherNodes(ctx context.Context, v *snapshot) {
	if v.HasTasks || v.size() == 1 || hasEnded(v.state()) || v.canceled() {
		return
	}
	if _, failed := v.firstFailed(); failed {
		if err := b.cancelJob(ctx, v.id); err != nil {
			b.opts.Logger.WarnContext(ctx, "one node of a job has failed, and the others could not be stopped", "id", v.id, "error", err)
		}
	}
}

func (q *inquiry) report(index int) executor.Report {
	if q.err != nil {
		return executor.Report{Err: q.err}
	}
	var s executor.Status
	if index < 0 {
		s = q.snapshot.jobStatus()
	} else if position, ok := q.snapshot.position(index); ok {
		s = q.snapshot.taskStatus(q.base, position, q.over)
	} else {
		return executor.Report{Err: executor.ErrNotFound}
	}
	if q.unconfirmed {
		s.NativeIDs, s.Cause, s.Message = nil, executor.Unconfirmed, "the service did not confirm the job, and does not have it yet"
	}
	return executor.Report{Status: s}
}

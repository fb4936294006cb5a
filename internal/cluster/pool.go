package cluster

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/jobscript"
	"github.com/muster/muster/internal/cluster/record"
	"github.com/muster/muster/internal/container"
	"github.com/muster/muster/internal/launch"
	"github.com/muster/muster/internal/placement"
	"github.com/muster/muster/internal/timespan"
	"github.com/muster/muster/resources"
)

const defaultIdle = time.Minute

// span returns how much of an allocation's time a unit of the job may take.
func (b *backend) span(job executor.Job) time.Duration {
	return job.Resources.Walltime + overhead(executor.Job{Grace: job.Grace}, job.Resources.Walltime, b.opts.Site.Setup != "")
}

// PoolLacksTime leaves a new allocation time to start, to be seen by a client, and to end.
func (b *backend) PoolLacksTime(job executor.Job) bool {
	walltime := b.opts.Site.Pool.Resources.Walltime
	return b.span(job)+min(max(walltime/20, 2*recordingTime), 5*time.Minute) > walltime
}

func (b *backend) SubmitPooled(ctx context.Context, checked, allocation executor.CheckedJob) error {
	return b.submit(ctx, checked, func() (*draft, error) { return b.draftPooled(ctx, checked, allocation) })
}

func (b *backend) PlanPooled(ctx context.Context, checked, allocation executor.CheckedJob) (executor.Plan, error) {
	d, err := b.draftPooled(ctx, checked, allocation)
	if err != nil {
		return executor.Plan{}, err
	}
	seat, err := b.draftAllocation(ctx, d.Pool, d.Pool.Seat(0))
	if err != nil {
		return executor.Plan{}, err
	}
	d.notes = append(append(d.notes,
		fmt.Sprintf("it runs in the pool, on %d of the %d cores of an allocation of %s; the plan shows how one is asked for",
			d.Share.Cores, d.Pool.Capacity.Cores, timespan.Format(seat.Resources.Walltime)),
		"it needs a client until it is handed to an allocation: this executor while it is open, or any that is asked about the job"),
		seat.notes...)
	plan, err := b.plan(ctx, d, seat)
	plan.Queue, plan.Native = d.Queue, plan.Native+container.Describe(d.job)
	if r, err := b.dialect.Render(ctx, d.job, d.job.Resources); err == nil {
		plan.Shell = b.interactive(r)
	}
	return plan, err
}

// draftPooled lays out a job whose units are all handed to allocations.
func (b *backend) draftPooled(ctx context.Context, checked, allocation executor.CheckedJob) (*draft, error) {
	d, err := b.newDraft(checked)
	if err != nil {
		return nil, err
	}
	pool, whole := b.opts.Site.Pool, allocation.Job()
	asked, _ := pool.Resources.Validate() // The core has checked it.
	d.Pool = record.Pool{
		Name: record.PoolName(asked.Request()), Allocations: pool.Allocations, Idle: cmp.Or(pool.Idle, defaultIdle),
		Capacity: record.ShareOf(whole.Resources), Resources: whole.Resources, Queue: whole.Queue, Account: whole.Account, QOS: whole.QOS,
		OnlyQueue: onlyQueue(allocation), Native: whole.Native, AvoidNodes: whole.AvoidNodes,
	}
	// What the scheduler's words cannot say is refused now, and not when the first allocation is needed.
	if _, err := b.dialect.Render(ctx, whole, whole.Resources); err != nil {
		return nil, fmt.Errorf("an allocation of Site.Pool: %w", err)
	}
	if r := &d.Resources; r.Memory == 0 {
		r.Memory = whole.Resources.Memory / resources.Bytes(whole.Resources.PPN) * resources.Bytes(r.PPN)
	}
	if d.Resources.GPU.Count > 0 {
		d.GPUModels = placement.Possible(allocation.Queue(), whole.Resources)
	}
	d.Queue, d.Share, d.Span = cmp.Or(whole.Queue, allocation.Queue().Name), record.ShareOf(d.Resources), b.span(d.job)
	d.Kind, d.Submissions = jobscript.Plain, []record.Submission{{Elements: max(d.Tasks, 1)}}
	if d.Tasks > 0 {
		d.Kind = jobscript.Array
	}
	d.clock = jobscript.Clock{Walltime: d.Resources.Walltime, Usable: d.Span - d.job.Grace, Granted: d.Span}
	d.Redirects, d.notes = d.job.Stdout+d.job.Stderr != "", container.Notes(d.job)
	return d, nil
}

// draftAllocation lays out one of a pool's allocations, which is a job like any other but for what its script does.
func (b *backend) draftAllocation(ctx context.Context, pool record.Pool, seat executor.ID) (d *draft, err error) {
	job := executor.Job{
		Name: "muster pool", Resources: pool.Resources,
		Queue: pool.Queue, Account: pool.Account, QOS: pool.QOS, Native: pool.Native, AvoidNodes: pool.AvoidNodes,
	}
	d = &draft{job: job, idle: pool.Idle, Intent: record.Intent{
		Format: record.Format, ID: seat, Nonce: record.NewNonce(), Submitted: time.UnixMilli(time.Now().UnixMilli()), Name: job.Name,
		Kind: jobscript.Pool, Submissions: []record.Submission{{Elements: 1}}, Shell: b.opts.shell(), Grace: launch.DefaultGrace,
	}}
	b.route(ctx, d, pool.OnlyQueue, job.Resources)
	if d.rendering, err = b.dialect.Render(ctx, d.job, job.Resources); err != nil {
		return nil, err
	}
	d.Queue, d.Resources = d.job.Queue, d.rendering.Resources
	d.clock = newClock(d.Resources.Walltime, d.Resources.Walltime, 0, d.rendering.Punctual)
	d.finish()
	return d, nil
}

package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/jobscript"
	"github.com/muster/muster/internal/cluster/record"
	"github.com/muster/muster/internal/container"
	"github.com/muster/muster/internal/launch"
	"github.com/muster/muster/internal/placement"
	"github.com/muster/muster/internal/policy"
	"github.com/muster/muster/internal/refusal"
	"github.com/muster/muster/internal/staging"
	"github.com/muster/muster/internal/summary"
	"github.com/muster/muster/internal/timespan"
	"github.com/muster/muster/resources"
)

// draft is a job laid out as units and submissions, and rendered.
type draft struct {
	record.Intent
	job       executor.Job
	rendering Rendering
	clock     jobscript.Clock
	parents   []jobscript.Parent // those that it has to wait for
	files     *staging.Layout    // nil until its inputs have been looked for
	idle      time.Duration      // after which an allocation of a pool leaves
	deferred  bool               // none of it can be queued yet
	notes     []string
}

// newDraft has all that does not depend on how the job is laid out.
func (b *backend) newDraft(checked executor.CheckedJob) (*draft, error) {
	job := checked.Job()
	if err := errors.Join(launch.Check(job), container.Check(job, b.opts.Site)); err != nil {
		return nil, err
	}
	d := &draft{job: job, Intent: record.Intent{
		Format: record.Format, ID: checked.ID(), Nonce: record.NewNonce(), Fingerprint: checked.Fingerprint(),
		Submitted: time.UnixMilli(time.Now().UnixMilli()), Key: job.Key, Name: job.Name, Labels: job.Labels,
		Queue:     cmp.Or(job.Queue, checked.Queue().Name),
		Resources: job.Resources, Tasks: len(job.Only), Shell: b.opts.shell(), Grace: cmp.Or(job.Grace, launch.DefaultGrace),
	}}
	d.Command, d.GPUModels = summary.Command(job), placement.Possible(checked.Queue(), job.Resources)
	d.Files = staging.Uses(job)
	d.FreshDir = d.Files && job.Dir == ""
	if d.Tasks > 0 && job.Only[d.Tasks-1] != d.Tasks-1 {
		d.Only = job.Only
	}
	return d, nil
}

// draft lays a job out for the scheduler, which it does not need for that.
func (b *backend) draft(ctx context.Context, checked executor.CheckedJob) (*draft, error) {
	d, err := b.newDraft(checked)
	if err != nil {
		return nil, err
	}
	job := d.job
	var limits Limits
	if d.Tasks > 0 {
		var err error
		if limits, err = b.site.limits.Get(ctx); err != nil {
			limits = *b.site.defaultLimits.Load()
			d.notes = append(d.notes, fmt.Sprintf("the site's limits on arrays are taken to be the defaults: %v", err))
		}
	}

	limits.Queued = int(policy.Most(checked.Queue().Limits, policy.QueuedJobs))

	b.route(ctx, d, onlyQueue(checked), checked.Allocation())

	if job.Pack == (executor.Pack{}) {
		err = b.layOutJobs(ctx, d, checked, limits)
	}
	if err == nil && d.job.Pack != (executor.Pack{}) {
		err = b.layOutPack(ctx, d, checked, limits)
	}
	if err != nil {
		return nil, err
	}
	if most := limits.window(d.Kind); most > 0 && most < d.UnitCount() {
		d.Window = most
		d.notes = append(d.notes, fmt.Sprintf("only %d of its %d jobs are queued at once: the rest follow, as far as they are needed, whenever a program asks about it",
			most, d.UnitCount()))
	}
	d.finish()
	return d, ctx.Err()
}

// finish stores what follows from the rendering.
func (d *draft) finish() {
	job := d.job
	d.Tag = fmt.Sprintf("%s%s-%s-", label(job.Name), d.ID, d.Nonce)
	d.Login = d.rendering.Script != nil && d.rendering.Script.Login
	d.Options, d.StopsItself = d.rendering.Options, job.Grace > 0 || !d.rendering.Punctual
	d.WarnsWithTerm, d.Library = d.rendering.WarnsWithTerm, jobscript.LibraryName(d.rendering.Hooks)
	d.Redirects = d.OwnFiles || job.Stdout+job.Stderr+d.rendering.Stdout+d.rendering.Stderr != ""
	d.notes = slices.Concat(d.notes, d.rendering.Notes, container.Notes(job))
}

// onlyQueue returns the one queue that fits, if the job does not get it anyway.
func onlyQueue(checked executor.CheckedJob) string {
	if checked.Job().Queue != "" || checked.Queue().Default {
		return ""
	}
	return checked.Queue().Name
}

// route names the only queue that fits, where the site has a plugin that might choose one and does not.
func (b *backend) route(ctx context.Context, d *draft, only string, request resources.Request) {
	if only == "" {
		return
	}
	if r, err := b.dialect.Render(ctx, d.job, request); err == nil {
		if chosen, err := b.dialect.Route(ctx, r.Options); chosen != "" || err != nil {
			return
		}
	}
	d.job.Queue = only
	d.notes = append(d.notes, fmt.Sprintf("the site chooses none that fits, so queue %q is named", only))
}

// layOutJobs makes each task or turn a job of the scheduler's, or else chooses a Pack.
func (b *backend) layOutJobs(ctx context.Context, d *draft, checked executor.CheckedJob, limits Limits) (err error) {
	job := d.job
	if d.rendering, err = b.dialect.Render(ctx, job, job.Resources); err != nil {
		return err
	}
	d.Resources = d.rendering.Resources
	script, walltime := cmp.Or(d.rendering.Script, &Script{}), job.Resources.Walltime
	if script.KeepsTime && overhead(job, walltime, b.opts.Site.Setup != "") == 0 {
		walltime = d.Resources.Walltime
	}
	if err := b.setClock(ctx, d, walltime, checked.Queue()); err != nil {
		return err
	}
	defer d.followScript(script)
	switch {
	case limits.takesWhole(script.Indices):
		d.Kind, d.Indices = jobscript.Array, script.Indices
		d.Submissions = []record.Submission{{Elements: d.Tasks, Throttle: d.rendering.Throttle}}
	case job.Resume.Times > 0:
		d.Kind, d.Submissions = jobscript.Resume, split(job.Resume.Times+1, 1, Limits{ArraySize: 1})
		d.notes = append(d.notes, fmt.Sprintf("the %d turns are queued in advance, and those that are not needed are withdrawn", len(d.Submissions)))
	case d.Tasks == 0:
		d.Kind, d.Submissions = jobscript.Plain, split(1, 0, limits)
	case !limits.crowds(d.Tasks) || d.copies() > 1 || job.Resources.Nodes > 1 || script.LooseShape:
		d.Kind, d.Submissions = jobscript.Array, split(d.Tasks, d.rendering.Throttle, limits)
		if len(d.Submissions) > 1 {
			d.notes = append(d.notes, fmt.Sprintf("the %d tasks are submitted in %d arrays, to fit the site's limits", d.Tasks, len(d.Submissions)))
		}
	default:
		d.job.Pack = limits.packFor(d.rendering.Throttle)
		d.notes = append(d.notes, fmt.Sprintf("%d tasks would fill the queue, which has room for %d jobs, so they are packed; set Pack to choose how", d.Tasks, limits.room()))
	}
	return nil
}

// followScript leaves a parsed script's files and requeues to the scheduler, where its jobs are the script's own.
func (d *draft) followScript(s *Script) {
	if d.Kind != jobscript.Plain && d.Indices == nil {
		if d.rendering.Script != nil && d.Kind != jobscript.Resume {
			d.notes = append(d.notes, "the scheduler's array is not the script's own, so its tasks must not name each other by their indices")
		}
		return
	}
	if d.Requeues = s.Requeues; s.FileOptions != nil && d.copies() == 1 {
		d.OwnFiles, d.rendering.Options = true, slices.Concat(d.rendering.Options, s.FileOptions)
	}
}

func (b *backend) layOutPack(ctx context.Context, d *draft, checked executor.CheckedJob, limits Limits) (err error) {
	job, pack, task := d.job, d.job.Pack, d.job.Resources.Walltime
	if d.copies() > 1 {
		return refusal.Unsupported("EachRank",
			"a packed task is one process, started without the scheduler's launcher",
			"remove Pack, or start the ranks in the command")
	}
	request := checked.Allocation()
	request.Walltime = allocationWalltime(pack, d.Tasks, task, checked.Queue().MaxWalltime)
	if d.rendering, err = b.dialect.Render(ctx, job, request); err != nil {
		return err
	}
	if throttle := d.rendering.Throttle; throttle > 0 && throttle < pack.Allocations*pack.Slots {
		return refusal.Invalid("Pack",
			fmt.Sprintf("runs %d tasks at once, and Native allows %d", pack.Allocations*pack.Slots, throttle),
			"remove that limit, or make the Pack smaller")
	}
	// A walltime that muster chose may be used as far as it was rounded up.
	granted := d.rendering.Resources
	if err := b.setClock(ctx, d, cmp.Or(pack.Walltime, granted.Walltime), checked.Queue()); err != nil {
		return err
	}
	count, notes := allocationCount(pack, d.Tasks, task, min(d.clock.Walltime, d.clock.Usable))
	limits.ArraySize = min(cmp.Or(limits.ArraySize, count), max(limits.window(jobscript.Pack)/2, 1))
	d.Kind, d.Slots, d.Resources, d.Submissions = jobscript.Pack, pack.Slots, job.Resources, split(count, pack.Allocations, limits)

	d.Allocation = granted

	walltime := "the site's default walltime"
	if granted.Walltime > 0 {
		walltime = timespan.Format(granted.Walltime)
	}
	d.notes = append(append(d.notes, fmt.Sprintf(
		"%d allocations of %d slots (%d cores, for %s) run at once; %d more wait in case they are needed, and are then withdrawn",
		pack.Allocations, pack.Slots, granted.PPN, walltime, count-pack.Allocations)), notes...)
	return nil
}

// copies returns how many copies of the command a unit or task starts.
func (d *draft) copies() int {
	if !d.job.EachRank {
		return 1
	}
	return d.job.Resources.Nodes * d.job.Resources.Ranks
}

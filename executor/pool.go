package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/internal/gpuname"
	"github.com/muster/muster/resources"
)

// Pool runs jobs that fit, one node or less each, inside a few shared allocations instead of one each. A job with no
// Memory gets its cores' share. Clients share a pool when their StateDir, Namespace and Pool.Resources agree.
//
// A pooled job is handed to an allocation by an executor that has submitted it or has been asked about it, so one must
// stay open until then. [Plan] says whether a job is pooled, and why not.
type Pool struct {
	Allocations int               // at most this many at once; 0 means no pool
	Resources   resources.Request // of one allocation: one node, with a Walltime
	Idle        time.Duration     // an allocation with no work leaves after this; 0 means a minute
}

const (
	maxPoolAllocations = 1000
	// maxPooledTasks is where a Pack, which has no files for each task, does better.
	maxPooledTasks = 10_000
)

// pooler is a backend of muster's own that has a pool. Its allocation is a job that has been fitted to the site.
type pooler interface {
	// PoolLacksTime reports whether no allocation would be long enough for the job.
	PoolLacksTime(Job) bool
	PlanPooled(ctx context.Context, job, allocation CheckedJob) (Plan, error)
	SubmitPooled(ctx context.Context, job, allocation CheckedJob) error
}

func (p *problems) pool(pool Pool) {
	const field = "Site.Pool."
	r := pool.Resources
	if pool.Allocations < 0 {
		p.invalid(field+"Allocations", "is negative", "give the most allocations to have at once, or 0 for no pool")
	}
	if pool.Allocations <= 0 {
		return
	}
	p.atMost(field+"Allocations", pool.Allocations, maxPoolAllocations, "allocations", "use fewer and larger ones")
	if pool.Idle != 0 && pool.Idle < time.Millisecond {
		p.invalid(field+"Idle", pool.Idle.String()+" is too short", "give a unit, as in 30*time.Second, or leave it 0")
	}
	if r.Walltime == 0 {
		p.invalid(field+"Resources.Walltime", "is missing", "say how long an allocation may run; in a URL that is pool-time")
	}
	if r.Nodes > 1 || r.Ranks > 1 {
		p.invalid(field+"Resources", "an allocation is one node with one rank", "raise Allocations for more nodes, and PPN for more cores")
	}
	var own problems
	_, err := r.Validate()
	own.Add(err)
	p.within(field+"Resources.", own)
}

// choosePool gives a job that has just been checked its allocation, or else a note of why it has none. asked is the
// job as the caller wrote it.
func (c *core) choosePool(asked Job, job *CheckedJob) {
	if c.site.Pool.Allocations == 0 {
		return
	}
	backend, hasPool := c.backend.(pooler)
	if !hasPool {
		job.unpooled = fmt.Sprintf("the %s backend has no pool, so Site.Pool changes nothing", c.caps.Name)
		return
	}
	allocation := CheckedJob{job: Job{Name: "muster pool"}}
	request := c.site.Pool.Resources
	request.GPU.Type = siteGPUNames(c.site.GPUNames, request.GPU.Type)
	allocation.spec, _ = request.Validate() // New has checked it.
	allocation.job.settle(allocation.spec, c.site, c.caps.NativeKeys)

	why := cmp.Or(c.ownWishes(asked, job.job, allocation.job), c.excess(job.job.Resources, allocation.job.Resources))
	if why == "" && backend.PoolLacksTime(job.job) {
		why = "its Walltime leaves an allocation no time to spare"
	}
	if why != "" {
		job.unpooled = "it goes to the scheduler and not to the pool, since " + why
	} else {
		job.allocation = &allocation
	}
}

// ownWishes returns what the job wants that only a job of the scheduler's own can have, or "".
func (c *core) ownWishes(asked, job, allocation Job) string {
	r := job.Resources
	for _, wish := range []struct {
		made bool
		why  string
	}{
		{asked.Written.Scheduler != "", "it is a parsed script"},
		{r.Walltime == 0, "it has no Walltime"},
		{job.Resume != Resume{}, "it resumes"},
		{r.Mode == resources.Exclusive, "it is exclusive"},
		{r.Nodes > 1 || r.Ranks > 1, "it has several nodes or ranks"},
		{job.Pack != Pack{}, "its Pack has allocations of its own"},
		{len(job.Only) > maxPooledTasks, fmt.Sprintf("it has more than %d tasks", maxPooledTasks)},
		{job.Queue != allocation.Queue || job.Account != allocation.Account || job.QOS != allocation.QOS, "it names its own queue, account or QOS"},
		{lacksAny(allocation.Resources.Features, r.Features), "it needs features that the pool does not ask for"},
		{lacksAny(allocation.AvoidNodes, job.AvoidNodes), "it avoids nodes"},
		{slices.ContainsFunc(c.caps.NativeKeys, func(key string) bool { return len(asked.Native[key]) > 0 }), "it has native options"},
	} {
		if wish.made {
			return wish.why
		}
	}
	return ""
}

func lacksAny(have, wanted []string) bool {
	return slices.ContainsFunc(wanted, func(word string) bool { return !slices.Contains(have, word) })
}

// excess returns what the request needs that an allocation may not have, or "".
func (c *core) excess(r, pool resources.Request) string {
	wrongModel := func(model string) bool {
		same := func(wanted string) bool { return gpuname.Same(wanted, model) }
		return (r.GPU.Type != "" && !slices.ContainsFunc(gpuname.Split(r.GPU.Type), same)) ||
			max(pool.GPU.Memory, gpuname.Memory(model, c.site.GPUMemory)) < r.GPU.Memory
	}
	switch {
	case r.Memory > 0 && pool.Memory == 0:
		return "it asks for Memory, and Pool.Resources does not say how much an allocation has"
	case r.PPN > pool.PPN || r.Memory > pool.Memory || r.Disk > pool.Disk || r.GPU.Count > pool.GPU.Count:
		return "it needs more cores, memory, disk or GPUs than an allocation has"
	case r.GPU.Count > 0 && (slices.ContainsFunc(gpuname.Split(pool.GPU.Type), wrongModel) || cmp.Or(r.GPU.Mode, pool.GPU.Mode) != pool.GPU.Mode):
		return "the pool's GPUs may not be of the kind that it needs"
	}
	return ""
}

// fitPool holds the allocation of a pooled job against the site. The job itself has only to fit in that.
func (c *core) fitPool(ctx context.Context, allocation *CheckedJob) ([]string, error) {
	notes, err := c.fit(ctx, allocation)
	if _, refused := errors.AsType[*resources.Error](err); refused {
		err = fmt.Errorf("an allocation of Site.Pool does not fit the site: %w", err)
	}
	return notes, err
}

func (c *core) planOnBackend(ctx context.Context, job CheckedJob) (Plan, error) {
	if backend, ok := c.backend.(pooler); ok && job.allocation != nil {
		return backend.PlanPooled(ctx, job, *job.allocation)
	}
	plan, err := c.backend.Plan(ctx, job)
	if job.unpooled != "" {
		plan.Notes = append([]string{job.unpooled}, plan.Notes...)
	}
	return plan, err
}

func (c *core) submitToBackend(ctx context.Context, job CheckedJob) error {
	if backend, ok := c.backend.(pooler); ok && job.allocation != nil {
		return backend.SubmitPooled(ctx, job, *job.allocation)
	}
	return c.backend.Submit(ctx, job)
}

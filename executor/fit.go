package executor

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/muster/muster/internal/placement"
	"github.com/muster/muster/internal/policy"
	"github.com/muster/muster/resources"
)

// fit checks the job against the site, chooses its queue and puts its request in the site's words.
func (c *core) fit(ctx context.Context, job *CheckedJob) (notes []string, err error) {
	if c.caps.FitsItself {
		return nil, nil
	}
	if job.allocation != nil {
		return c.fitPool(ctx, job.allocation)
	}
	began := time.Now()
	// A refusal must rest on what the site has now, so it gets a second look.
	for _, oldest := range []time.Time{began.Add(-inventoryLifetime), began} {
		inv, discoveryErr := c.inventory.Since(ctx, oldest)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if discoveryErr != nil {
			c.log.WarnContext(ctx, "job not checked against the site", "error", discoveryErr)
			if notes, err = c.fitTo(resources.Inventory{}, job); err != nil && job.job.Resources.GPU.Type == "" {
				err = fmt.Errorf("GPU.Memory needs the site's models: %w", discoveryErr)
			}
			return append(notes, fmt.Sprintf("not checked against the site: %v", discoveryErr)), err
		}
		if notes, err = c.fitTo(inv, job); err == nil {
			break
		}
	}
	return notes, err
}

// termsReader is a backend of muster's own whose native options can name an account or a QOS.
type termsReader interface{ Terms(Job) policy.Terms }

func (c *core) termsOf(job Job) policy.Terms {
	if r, ok := c.backend.(termsReader); ok {
		return r.Terms(job)
	}
	return policy.Terms{Queue: job.Queue, Account: job.Account, QOS: job.QOS}
}

func (c *core) fitTo(whole resources.Inventory, job *CheckedJob) (notes []string, err error) {
	f := fitter{inv: placement.WithGPUMemory(whole, c.site.GPUMemory), terms: c.termsOf(job.job), gpuMemory: c.site.GPUMemory}
	if c.caps.PackAllocates {
		f.pack = job.job.Pack
	}
	asked := job.spec.Request()
	fits, avoid, notes, err := f.fitAvoiding(asked, job.job.AvoidNodes)
	if err != nil {
		return nil, err
	}
	notes = slices.Concat(whole.Notes, notes)
	job.job.AvoidNodes = avoid
	if chooser, ok := c.backend.(gpuChooser); ok && f.widen(chooser, job, fits) {
		return append(notes, fmt.Sprintf("the job gets whichever GPU model comes free first, of %q", job.job.Resources.GPU.Type)), nil
	}
	queue := fits[0].queue
	switch {
	case job.job.Queue != "" || queue.Default || !c.caps.Queue:
	case whole.Routes:
		notes = append(notes, "the queue is left to the site")
	case queue.Name != "":
		job.job.Queue, notes = queue.Name, append(notes, fmt.Sprintf("queue %q was chosen: no other can run the job", queue.Name))
	}
	job.spec, job.queue, job.job.Resources = fits[0].spec, queue, fits[0].spec.Request()
	switch model := job.job.Resources.GPU.Type; {
	case placement.Open(asked.GPU) && fits[0].model != "":
		notes = append(notes, fmt.Sprintf("GPU model %q was chosen: it is the first that will do", fits[0].model))
	case model == asked.GPU.Type:
	case model == "":
		notes = append(notes, fmt.Sprintf("GPU model %q is a node feature at this site", asked.GPU.Type))
	default:
		notes = append(notes, fmt.Sprintf("GPU model %q is called %q at this site", asked.GPU.Type, model))
	}
	return notes, nil
}

// fitter holds requests against a site, on one job's terms.
type fitter struct {
	inv       resources.Inventory
	terms     policy.Terms
	pack      Pack // zero unless allocations must fit
	gpuMemory map[string]resources.Bytes
}

// fitted is a request in the site's words, and where it can run.
type fitted struct {
	model string // which of several acceptable GPU models it asks for
	spec  resources.Spec
	queue resources.Queue
}

func (f fitter) fit(asked resources.Request) (fitted, error) {
	spec, err := asked.Validate()
	if err != nil {
		return fitted{}, err
	}
	spec, queue, err := policy.Fit(f.inv, spec, f.terms)
	if f.pack != (Pack{}) {
		// An allocation may fit one queue where a single task fits several, or is too small for any.
		allocation, allocationQueue, allocationErr := fitAllocation(f.inv, asked, f.pack, f.terms)
		switch {
		case allocationErr == nil:
			task := asked
			task.GPU.Type, task.GPU.Memory, task.Features = allocation.GPU.Type, allocation.GPU.Memory, allocation.Features
			spec, err = task.Validate()
			queue = allocationQueue
		case err == nil:
			err = fmt.Errorf("an allocation of this Pack (%d slots) does not fit; lower Pack.Slots or Pack.Walltime: %w",
				f.pack.Slots, allocationErr)
		}
	}
	return fitted{spec: spec, queue: queue}, err
}

func fitAllocation(inv resources.Inventory, task resources.Request, pack Pack, terms policy.Terms) (resources.Request, resources.Queue, error) {
	spec, err := pack.allocation(task).Validate()
	if err != nil {
		return resources.Request{}, resources.Queue{}, err
	}
	spec, queue, err := policy.Fit(inv, spec, terms)
	return spec.Request(), queue, err
}

// allocation is what one allocation needs to run Slots such tasks at once.
func (p Pack) allocation(task resources.Request) resources.Request {
	times := func(n int64) int64 {
		if n > math.MaxInt64/int64(p.Slots) {
			return math.MaxInt64
		}
		return n * int64(p.Slots)
	}
	task.Ranks = 1
	task.PPN *= p.Slots
	task.GPU.Count *= p.Slots
	task.Memory = resources.Bytes(times(int64(task.Memory)))
	task.Disk = resources.Bytes(times(int64(task.Disk)))
	task.Walltime = max(task.Walltime, p.Walltime)
	return task
}

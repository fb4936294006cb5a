package executor

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/muster/muster/internal/gpuname"
	"github.com/muster/muster/internal/policy"
	"github.com/muster/muster/resources"
)

// fit checks the job against the site, chooses its queue and puts its request in the site's words.
func (c *core) fit(ctx context.Context, job *CheckedJob) (notes []string, err error) {
	if c.caps.FitsItself {
		return nil, nil
	}
	began := time.Now()
	// A refusal must rest on what the site has now, so it gets a second look.
	for _, oldest := range []time.Time{began.Add(-inventoryLifetime), began} {
		inv, discoveryErr := c.inventory.Since(ctx, oldest)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if discoveryErr != nil {
			c.log.Warn("job not checked against the site", "error", discoveryErr)
			return []string{fmt.Sprintf("not checked against the site: %v", discoveryErr)}, nil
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

func (c *core) fitTo(inv resources.Inventory, job *CheckedJob) (notes []string, err error) {
	asked, terms := job.spec.Request(), c.termsOf(job.job)
	spec, queue, err := policy.Fit(inv, job.spec, terms)
	if pack := job.job.Pack; pack != (Pack{}) && c.caps.PackAllocates {
		// An allocation may fit one queue where a single task fits several, or is too small for any.
		allocation, allocationQueue, allocationErr := fitAllocation(inv, asked, pack, terms)
		switch {
		case allocationErr == nil:
			task := asked
			task.GPU.Type, task.Features = allocation.GPU.Type, allocation.Features
			spec, err = task.Validate()
			queue = allocationQueue
		case err == nil:
			err = fmt.Errorf("an allocation of this Pack (%d slots) does not fit; lower Pack.Slots or Pack.Walltime: %w",
				pack.Slots, allocationErr)
		}
	}
	if err != nil {
		return nil, err
	}
	switch notes = slices.Clone(inv.Notes); {
	case job.job.Queue != "" || queue.Default || !c.caps.Queue:
	case inv.Routes:
		notes = append(notes, "the queue is left to the site")
	case queue.Name != "":
		job.job.Queue, notes = queue.Name, append(notes, fmt.Sprintf("queue %q was chosen: no other can run the job", queue.Name))
	}
	job.spec, job.queue, job.job.Resources = spec, queue, spec.Request()
	switch model := job.job.Resources.GPU.Type; model {
	case asked.GPU.Type:
	case "":
		notes = append(notes, fmt.Sprintf("GPU model %q is a node feature at this site", asked.GPU.Type))
	default:
		notes = append(notes, fmt.Sprintf("GPU model %q is called %q at this site", asked.GPU.Type, model))
	}
	return notes, nil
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

// siteGPUName applies Site.GPUNames, whose keys match in any spelling.
func siteGPUName(names map[string]string, model string) string {
	if model == "" {
		return ""
	}
	if name, ok := names[model]; ok {
		return name
	}
	for _, key := range slices.Sorted(maps.Keys(names)) {
		if gpuname.Same(key, model) {
			return names[key]
		}
	}
	return model
}

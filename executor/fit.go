package executor

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/muster/muster/internal/gpuname"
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

func (c *core) fitTo(inv resources.Inventory, job *CheckedJob) (notes []string, err error) {
	asked := job.spec.Request()
	spec, queue, err := inv.Fit(job.spec, job.job.Queue)
	if pack := job.job.Pack; pack != (Pack{}) && c.caps.PackAllocates {
		// An allocation may fit one queue where a single task fits several.
		allocationQueue, allocationErr := fitAllocation(inv, asked, pack, job.job.Queue)
		switch {
		case allocationErr == nil:
			spec, queue, err = inv.Fit(job.spec, allocationQueue.Name)
		case err == nil:
			err = fmt.Errorf("an allocation of this Pack (%d slots) does not fit; lower Pack.Slots or Pack.Walltime: %w",
				pack.Slots, allocationErr)
		}
	}
	if err != nil {
		return nil, err
	}
	if job.job.Queue == "" && queue.Name != "" && c.caps.Queue {
		job.job.Queue = queue.Name
		if !queue.Default {
			notes = append(notes, fmt.Sprintf("queue %q was chosen: no other can run the job", queue.Name))
		}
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

func fitAllocation(inv resources.Inventory, task resources.Request, pack Pack, queue string) (resources.Queue, error) {
	spec, err := pack.allocation(task).Validate()
	if err != nil {
		return resources.Queue{}, err
	}
	_, fitted, err := inv.Fit(spec, queue)
	return fitted, err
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

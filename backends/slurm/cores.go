package slurm

import (
	"cmp"
	"context"
	"fmt"

	"github.com/muster/muster/backends/slurm/internal/release"
	"github.com/muster/muster/internal/refusal"
	"github.com/muster/muster/internal/round"
	"github.com/muster/muster/resources"
)

// roundCores gives every rank the same number of cores, where Slurm can grant nothing else.
func (d *dialect) roundCores(ctx context.Context, site release.Release, queue string, r resources.Request) (resources.Request, []string, error) {
	asked := r.PPN
	grantsMinCPUs := r.Mode == resources.Exclusive || r.GPU.Count == 0 && !site.Has(release.CoresFollowTasks)
	if asked%r.Ranks == 0 || grantsMinCPUs {
		return r, nil, nil
	}
	r.PPN = round.Up(asked, r.Ranks)
	rounding := fmt.Sprintf("rounded up from %d to %d: Slurm gives each of the %d ranks the same number of cores", asked, r.PPN, r.Ranks)
	if !d.fits(ctx, r, queue) {
		return r, nil, refusal.Unsatisfiable("PPN", "is more than the queue grants once it is "+rounding,
			fmt.Sprintf("ask for %d, or for whole nodes with Mode", r.PPN-r.Ranks))
	}
	return r, []string{"PPN was " + rounding}, nil
}

// fits repeats the executor's check for a request that has grown since. As there, a refusal rests on a second look,
// and a site that cannot be discovered refuses nothing.
func (d *dialect) fits(ctx context.Context, r resources.Request, queue string) bool {
	spec, err := r.Validate()
	if err != nil {
		return false
	}
	in := func(inv resources.Inventory) bool {
		_, _, err := inv.Fit(spec, queue)
		return err == nil
	}
	if d.given != nil {
		return in(*d.given)
	}
	if last := d.discovered.Load(); last == nil || in(*last) {
		return true
	}
	inv, _ := d.Inventory(ctx)
	return in(inv)
}

// checks reports whether jobs are held against the site's nodes before they are submitted.
func (d *dialect) checks() bool {
	inv := cmp.Or(d.given, d.discovered.Load())
	return inv != nil && len(inv.Queues) > 0
}

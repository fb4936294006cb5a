package googlebatch

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster/muster/resources"
)

// offers says which zones of the region have each machine type and GPU model. A nil map is unknown. What is offered
// may still be out of stock.
type offers struct {
	machines, gpus map[string][]string
	// partial says that only the machine types listed were asked about.
	partial bool
}

// readOffers returns what can be read, and a note for each part that cannot.
func (a *computeAPI) readOffers(ctx context.Context) (o offers, notes []string) {
	type part struct {
		collection, subject string
		into                *map[string][]string
	}
	parts := []part{{"machineTypes", "machine type", &o.machines}, {"acceleratorTypes", "GPU model", &o.gpus}}
	for i, err := range each(parts, func(p part) (err error) {
		*p.into, err = a.zonesByName(ctx, p.collection)
		return err
	}) {
		if err != nil {
			notes = append(notes, fmt.Sprintf("not checked: which zones offer each %s: %v", parts[i].subject, err))
		}
	}
	// Every region has machines, so an empty list says more about the question than about the region.
	if o.machines != nil && len(o.machines) == 0 {
		return offers{}, append(notes, fmt.Sprintf("not checked: which zones offer each machine type: %s lists none in %s", computeService.title, a.region))
	}
	return o, notes
}

func (a *computeAPI) zonesByName(ctx context.Context, collection string) (map[string][]string, error) {
	type item struct {
		Name       string
		Deprecated struct{ State string }
	}
	byZone, err := aggregated[item](ctx, a, collection, "name,deprecated/state", true)
	if err != nil {
		return nil, err
	}
	zones := map[string][]string{}
	for _, zone := range slices.Sorted(maps.Keys(byZone)) {
		for _, it := range byZone[zone] {
			if state := it.Deprecated.State; state != "OBSOLETE" && state != "DELETED" {
				zones[it.Name] = append(zones[it.Name], zone)
			}
		}
	}
	return zones, nil
}

// offersIn reads a saved inventory, unless it is another region's.
func offersIn(inv resources.Inventory, region string) offers {
	if !slices.ContainsFunc(inv.Zones, func(zone string) bool { return strings.HasPrefix(zone, region+"-") }) {
		return offers{}
	}
	o := offers{machines: map[string][]string{}, gpus: map[string][]string{}, partial: true}
	for _, queue := range inv.Queues {
		for _, node := range queue.Nodes {
			o.machines[node.Name] = union(o.machines[node.Name], node.Zones)
			for model := range node.GPUs {
				o.gpus[model] = union(o.gpus[model], node.Zones)
			}
		}
	}
	return o
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func (o offers) zones() (zones []string) {
	for _, some := range o.machines {
		zones = union(zones, some)
	}
	return zones
}

// zonesOf returns the zones that have both the machine type and the GPUs to attach to it, if that is known.
func (o offers) zonesOf(m machine) (zones []string, known bool) {
	zones, listed := o.machines[m.name]
	known = o.machines != nil && m.name != "" && (listed || !o.partial)
	if known && !listed && strings.Contains(m.name, "custom-") {
		// Custom types are not listed, and are wherever their series is.
		for name, some := range o.machines {
			if (machine{name: name}).series() == m.series() {
				zones = union(zones, some)
			}
		}
	}
	withGPU, listed := o.gpus[m.gpu]
	switch {
	case m.gpus == 0 || m.gpu == "" || o.gpus == nil || (!listed && o.partial) || (known && m.hasBuiltInGPUs()):
		return zones, known
	case !known:
		return withGPU, true
	}
	return slices.DeleteFunc(slices.Clone(zones), func(zone string) bool { return !slices.Contains(withGPU, zone) }), true
}

package googlebatch

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"cloud.google.com/go/batch/apiv1/batchpb"

	"github.com/muster/muster/resources"
)

// choice is a machine, with the reason why it is not the one that the catalogue alone would give.
type choice struct {
	machine
	why string
}

// choose returns the best machine for that many tasks that the region offers and the project's limits allow.
func (d *draft) choose(c catalogue, tasks int) (choice, error) {
	w := d.wish(tasks)
	fitting, err := c.candidates(w)
	if err != nil {
		return choice{}, err
	}
	first := w.best(fitting)
	// Whatever is in its way, a job is not moved to a machine that costs more than twice as much.
	offered := fitting.where(func(m machine) bool { return m.size() <= 2*first.size() && d.offered(m) })
	if len(offered) == 0 {
		return choice{}, d.notOffered(first, fitting)
	}
	chosen := choice{machine: w.best(offered)}
	if chosen.machine != first {
		chosen.why = fmt.Sprintf("%s was passed over: it is not offered in %s", first.title(), d.where())
	}
	v := vm{chosen.machine, tasks}
	if vms, _ := d.room(v); vms >= d.request.Nodes {
		return chosen, nil
	}
	// A quota that is not known may be 0, so it is no reason to move.
	granted := offered.where(func(m machine) bool { return d.granted(vm{m, tasks}) })
	free := granted.where(func(m machine) bool { vms, _ := d.room(vm{m, tasks}); return vms >= d.request.Nodes })
	if n, q, exceeded := d.excess(v); exceeded {
		if len(granted) == 0 {
			return choice{}, d.overLimit(c, v, n, q)
		}
		why := fmt.Sprintf("%s was passed over: it needs %d of %s, and the limit is %d", v.title(), n.times(d.request.Nodes), q.Metric, q.Limit)
		return choice{w.best(granted.preferring(func(m machine) bool { return slices.Contains(free, m) })), why}, nil
	}
	// Usage passes, so it moves a job only to a machine that is as good a buy.
	if free = free.where(func(m machine) bool { return m.rank() <= secondBest && m.gpu == v.gpu }); len(free) > 0 {
		_, q := d.room(v)
		return choice{w.best(free), fmt.Sprintf("%s was passed over: %d of %d of %s are in use", v.title(), q.Usage, q.Limit, q.Metric)}, nil
	}
	return chosen, nil
}

// title names the machine, with the GPUs that its name does not imply.
func (m machine) title() string {
	if m.gpus > 0 && !m.hasBuiltInGPUs() {
		return fmt.Sprintf("%s with %d × %s", cmp.Or(m.name, "a machine"), m.gpus, m.gpu)
	}
	return cmp.Or(m.name, "a machine")
}

func (d *draft) where() string { return cmp.Or(strings.Join(d.opts.Zones, " or "), d.opts.Region) }

// offered is false only if the machine is known to be in none of the job's zones.
func (d *draft) offered(m machine) bool {
	zones, known := d.survey.offers.zonesOf(m)
	return !known || slices.ContainsFunc(zones, func(zone string) bool { return len(d.opts.Zones) == 0 || slices.Contains(d.opts.Zones, zone) })
}

func (d *draft) notOffered(m machine, fitting pool) error {
	field, ways := "MachineType", []string{}
	if d.request.GPU.Count > 0 && d.settings.machineType == "" {
		field = "GPU.Type"
	}
	if zones, _ := d.survey.offers.zonesOf(m); len(zones) > 0 {
		field, ways = "Options.Zones", append(ways, "add "+strings.Join(zones, " or ")+" to Zones")
	}
	if others := fitting.where(d.offered); len(others) > 0 {
		ways = append(ways, "name a larger machine type, such as "+d.wish(1).best(others).name)
	}
	if models := distinct(pool(builtInMachines()).where(d.offered), func(m machine) string { return m.gpu }); m.gpus > 0 && len(models) > 0 {
		ways = append(ways, "ask for a GPU that is there ("+strings.Join(models, ", ")+")")
	}
	if d.settings.machineType != "" {
		ways = append(ways, "leave MachineType empty")
	}
	return unsatisfiable(field, m.title()+" is not offered in "+d.where(), alternatives(append(ways, "use another region")))
}

func alternatives(ways []string) string { return strings.Join(ways, ", or ") }

// quotas is empty for a job that names a reservation, which has taken its quota already.
func (d *draft) quotas() quotas {
	if d.settings.reserved() {
		return nil
	}
	return d.survey.quotas
}

// excess finds a limit that the job exceeds, however little else is in use. Tasks can make do with one VM; nodes cannot.
func (d *draft) excess(v vm) (demand, resources.Quota, bool) {
	for _, n := range d.demands(v) {
		if q, known := d.quotas().counting(n); known && n.times(d.request.Nodes) > q.Limit {
			return n, q, true
		}
	}
	return demand{}, resources.Quota{}, false
}

func (d *draft) withinLimits(v vm) bool {
	_, _, exceeded := d.excess(v)
	return !exceeded
}

// granted reports whether the project is known to have quota for the VM's vCPUs and GPUs, and no limit rules it out.
// A boot disk of another kind must be known to have quota too.
func (d *draft) granted(v vm) bool {
	return d.withinLimits(v) && !slices.ContainsFunc(d.demands(v), func(n demand) bool {
		_, known := d.quotas().counting(n)
		return !known && !n.rare && (n.resource <= gpuResource || (n.resource == bootDiskResource && v.needsHyperdisk()))
	})
}

// room is how many such VMs could start now, and the quota that allows no more.
func (d *draft) room(v vm) (vms int, tightest resources.Quota) {
	most := int64(math.MaxInt32)
	for _, n := range d.demands(v) {
		q, known := d.quotas().counting(n)
		if fit := max(q.Limit-q.Usage, 0) / n.amount; known && fit < most && (n.resource != jobResource || fit == 0) {
			most, tightest = fit, q
		}
	}
	return int(most), tightest
}

func (d *draft) overLimit(c catalogue, v vm, n demand, q resources.Quota) error {
	nodes, subject := d.request.Nodes, v.title()+" needs"
	if nodes > 1 {
		subject = fmt.Sprintf("%d nodes of %s need", nodes, v.title())
	}
	field, ways := d.waysOut(c, v, n)
	if fit := q.Limit / n.amount; nodes > 1 && fit > 0 {
		field, ways = "Nodes", append([]string{fmt.Sprintf("ask for at most %d", fit)}, ways...)
	}
	spot := *d
	if spot.settings.model = batchpb.AllocationPolicy_SPOT; spot.granted(v) {
		ways = append(ways, "use Spot, for which the project has quota")
	}
	ways = append(ways, "have the quota raised")
	place := "for all regions"
	if q.Scope != globalScope {
		place, ways = "in "+q.Scope, append(ways, "use another region")
	}
	return unsatisfiable(field, fmt.Sprintf("%s %d of the quota %s, whose limit %s is %d", subject, n.times(nodes), q.Metric, place, q.Limit),
		alternatives(ways))
}

// waysOut names the field that leads to a demand, and the changes to the job that would lower it.
func (d *draft) waysOut(c catalogue, v vm, n demand) (field string, ways []string) {
	usable := func(m machine) bool { return d.offered(m) && d.granted(vm{m, v.tasks}) }
	others := func(change func(*wish)) pool {
		w := d.wish(v.tasks)
		w.machineType = ""
		change(&w)
		p, _ := c.candidates(w)
		return p.where(usable)
	}
	switch n.resource {
	case cpuResource:
		if p := others(func(*wish) {}); len(p) > 0 {
			ways = append(ways, "use the machine type "+d.wish(v.tasks).best(p).name+", whose family has quota")
		}
		return "PPN", append(ways, "ask for fewer cores or less memory")
	case gpuResource:
		anyModel := func(w *wish) { w.gpu = resources.GPU{Count: v.gpus} }
		if models := distinct(others(anyModel), func(m machine) string { return m.gpu }); len(models) > 0 {
			ways = append(ways, "ask for "+strings.Join(models, " or ")+", for which the project has quota")
		}
		return "GPU", ways
	case bootDiskResource:
		for _, diskType := range bootDiskTypes {
			if q, known := d.quotas()[diskMetric(diskType)]; known && v.bootsFrom(diskType) && q.Limit >= n.times(d.request.Nodes) {
				ways = append(ways, fmt.Sprintf("set BootDiskType to %s, which counts against %s", diskType, q.Metric))
				break
			}
		}
		if d.request.Disk > 0 {
			return "Disk", append(ways, "ask for less Disk")
		}
		return "Options.BootDiskType", ways
	case localSSDResource:
		return nativeField, []string{"ask for less with --local-ssd"}
	case addressResource:
		return "Options.NoExternalIP", []string{"set NoExternalIP"}
	}
	return "Options.Region", nil
}

// describeQuota says what the job takes of the project's quotas, and how much of it can start now.
func (d *draft) describeQuota() {
	d.notes = append(d.notes, d.survey.notes...)
	if d.settings.reserved() {
		d.note("quotas are not checked, here or by the service, since the reservation holds its own")
		return
	}
	v, vms := d.vm(), d.vms()
	var takes, unknown []string
	for _, n := range d.demands(v) {
		if q, known := d.quotas().counting(n); !n.rare {
			takes = append(takes, fmt.Sprintf("%d of %s", n.times(vms), cmp.Or(q.Metric, n.name())))
			if !known {
				unknown = append(unknown, n.name())
			}
		}
	}
	switch {
	case vms == 1:
		d.note("quota: the VM takes %s", strings.Join(takes, ", "))
	case d.perVM == 1:
		d.note("quota: %d VMs take %s", vms, strings.Join(takes, ", "))
	default:
		d.note("quota: %d VMs of %d tasks each take %s", vms, d.perVM, strings.Join(takes, ", "))
	}
	if len(unknown) > 0 && len(d.quotas()) > 0 {
		d.note("not checked, since the project does not report them: %s", strings.Join(unknown, ", "))
	}
	room, q := d.room(v)
	if room >= vms {
		return
	}
	used := fmt.Sprintf("%s has %d of %d in use", q.Metric, q.Usage, q.Limit)
	switch {
	case room == 0:
		d.note("%s, so the job will wait", used)
	case d.request.Nodes > 1:
		d.note("%s, which leaves room for %d of the nodes: the service may start those, and bill them while they wait for the rest", used, room)
	default:
		d.note("%s, which leaves room for %d of the VMs, or %d tasks at once", used, room, room*d.perVM)
	}
}

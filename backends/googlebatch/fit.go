package googlebatch

import (
	"cmp"
	"math"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

// The service's limits on a job's VMs.
const (
	maxPerVM    = 20
	maxParallel = 5000
	maxVMs      = 2000 // in one zone
)

// Each VM takes a boot disk and an address, so many tasks get larger VMs. These bounds keep the VMs easy to come by,
// and keep the job's last task from holding a large one idle.
const (
	fewVMs         = 8
	mostTasksOnAVM = 16
	mostSharedCPUs = 32
)

// vm is a machine with the number of tasks that it runs at once.
type vm struct {
	machine
	tasks int
}

func (d *draft) vm() vm { return vm{d.machine, d.perVM} }

// fit chooses the machine and how many tasks share it, and fills in what the request left open.
func (d *draft) fit(c catalogue) error {
	if err := d.chooseModel(c); err != nil {
		return err
	}
	r := &d.request
	// Tasks on one VM would see the same GPUs.
	alone := !d.hasTasks() || r.Mode == resources.Exclusive || r.GPU.Count > 0
	d.perVM = 1
	if !alone {
		d.perVM = min(max(d.job.Pack.Slots, 1), maxPerVM)
	}
	chosen, err := d.choose(c, 1)
	if err != nil {
		return err
	}
	// Slots alone are no reason for a specialised machine: more VMs of an ordinary one cost far less.
	for worst := max(chosen.rank(), secondBest); d.perVM > 1; d.perVM-- {
		if packed, err := d.choose(c, d.perVM); err == nil && packed.rank() <= worst {
			chosen = packed
			break
		}
	}
	if d.machine = chosen.machine; !alone && d.job.Pack == (executor.Pack{}) && d.machine.cores > 0 {
		shared := d.share(c, d.machine)
		d.machine, d.perVM = shared.machine, shared.tasks
	}
	m := d.machine
	d.describeMachine()
	if chosen.why != "" {
		d.note("%s", chosen.why)
	}
	d.describePack()
	r.GPU.Count, r.GPU.Type = m.gpus, m.gpu
	if r.Memory == 0 {
		share := m.usable() / resources.Bytes(d.perVM) / resources.MiB * resources.MiB
		r.Memory = cmp.Or(share, resources.Bytes(r.PPN)*leastMemoryPerCore)
		d.note("Memory was left open, and is %v", r.Memory)
	}
	if err := d.checkDisks(); err != nil {
		return err
	}
	d.describeQuota()
	return nil
}

func (d *draft) wish(tasks int) wish {
	r := d.request
	return wish{
		settings: d.settings, gpu: r.GPU, diskType: d.opts.BootDiskType,
		cores: r.PPN * tasks, memory: min(r.Memory, math.MaxInt64/maxPerVM) * resources.Bytes(tasks),
	}
}

// filled puts as many tasks on a machine as it, its boot disk and the quotas have room for.
func (d *draft) filled(m machine) vm {
	r := d.request
	each := cmp.Or(r.Memory, resources.Bytes(r.PPN)*memoryPerCore)
	v := vm{m, max(min(m.cores/r.PPN, int(m.usable()/each), maxPerVM, d.count()), 1)}
	for v.tasks > 1 && (r.Disk > d.diskRoom(v) || !d.withinLimits(v)) {
		v.tasks--
	}
	return v
}

// share returns the VM for tasks that may share one: the largest of the smallest's series that costs no more for each
// task, unless the quotas let a smaller one run more tasks at once.
func (d *draft) share(c catalogue, smallest machine) vm {
	base := d.filled(smallest)
	if d.settings.machineType != "" || d.settings.reserved() {
		return base
	}
	best := base
	for tasks := base.tasks + 1; tasks <= min((d.count()+fewVMs-1)/fewVMs, mostTasksOnAVM); tasks++ {
		larger, err := d.choose(c, tasks)
		if err != nil || larger.series() != base.series() || larger.cores > mostSharedCPUs {
			continue
		}
		v := d.filled(larger.machine)
		noDearer := v.size()*resources.Bytes(base.tasks) <= base.size()*resources.Bytes(v.tasks)
		if noDearer && d.tasksAtOnce(v) >= max(d.tasksAtOnce(best), 1) {
			best = v
		}
	}
	return best
}

func (d *draft) tasksAtOnce(v vm) int {
	vms, _ := d.room(v)
	return min(min(vms, maxVMs)*v.tasks, d.count(), maxParallel)
}

func (d *draft) describeMachine() {
	m, r := d.machine, d.request
	switch {
	case m.name == "":
		d.note("no machine type in the catalogue fits, so the service will choose one")
	case m.unlisted:
		d.note("machine type %s is not in the catalogue, so the request was not checked against it", m.name)
	case m.gpus > 0 && d.opts.NoGPUDrivers:
		d.note("machine type %s has %d vCPUs, %v and %d × %s; no GPU driver is installed, so BootDiskImage or the job must bring one",
			m.name, m.cores, m.memory, m.gpus, m.gpu)
	case m.gpus > 0:
		d.note("machine type %s has %d vCPUs, %v and %d × %s; GPU drivers are installed at boot", m.name, m.cores, m.memory, m.gpus, m.gpu)
	default:
		d.note("machine type %s has %d vCPUs and %v", m.name, m.cores, m.memory)
	}
	if !m.unlisted && r.Memory*resources.Bytes(d.perVM) > m.usable() {
		d.note("the guest system takes some of that memory, and leaves about %v", m.usable())
	}
	if m.hasGPUs() && !d.opts.NoGPUDrivers && d.customImage() {
		d.note("the service may fail to install GPU drivers on an image of your own: put them in it, and set NoGPUDrivers")
	}
	if d.settings.reserved() && d.settings.machineType == "" {
		d.note("reservation %s is used only if it is for exactly this machine type: name the reservation's with --machine-type", d.settings.reservation)
	}
}

func (d *draft) describePack() {
	pack := d.job.Pack
	if pack.Slots > d.perVM {
		d.note("a VM runs %d of these tasks at once, not Pack.Slots, so there are more VMs than Pack.Allocations", d.perVM)
	}
	if want := min(pack.Allocations*pack.Slots, d.count()); want > d.parallelism() {
		d.note("the service runs %d of these tasks at once, not %d", d.parallelism(), want)
	}
}

func (d *draft) parallelism() int {
	n := min(d.count(), maxParallel, maxVMs*d.perVM)
	if pack := d.job.Pack; pack != (executor.Pack{}) {
		n = min(n, pack.Allocations*pack.Slots)
	}
	return n
}

// vms is how many VMs the job has when all its tasks that may run at once do.
func (d *draft) vms() int { return (d.parallelism() + d.perVM - 1) / d.perVM }

package googlebatch

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"cloud.google.com/go/batch/apiv1/batchpb"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

// The service's limits on VMs and their disks. Its gigabytes are powers of two.
const (
	maxPerVM       = 20
	maxParallel    = 5000
	maxVMs         = 2000 // in one zone
	minBootDisk    = 30 * resources.GiB
	maxBootDisk    = 10_000 * resources.GiB
	systemBootDisk = 10 * resources.GiB // what the service adds to the tasks' own
)

// fit chooses the machine and how many tasks share it, and fills in what the request left open.
func (d *draft) fit(c catalogue) error {
	r := &d.request
	// Tasks on one VM would see the same GPUs.
	alone := !d.hasTasks() || r.Mode == resources.Exclusive || r.GPU.Count > 0
	d.perVM = 1
	if !alone {
		d.perVM = min(max(d.job.Pack.Slots, 1), maxPerVM)
	}
	var err error
	for d.machine, err = c.choose(d.wish()); err != nil && d.perVM > 1; d.machine, err = c.choose(d.wish()) {
		d.perVM--
	}
	if err != nil {
		return err
	}
	m := d.machine
	if !alone && d.job.Pack == (executor.Pack{}) && m.cores > 0 {
		each := cmp.Or(r.Memory, resources.Bytes(r.PPN)*memoryPerCore)
		d.perVM = max(min(m.cores/r.PPN, int(m.usable()/each), maxPerVM, d.count()), 1)
	}
	d.describeMachine()
	d.describePack()
	r.GPU.Count, r.GPU.Type = m.gpus, m.gpu
	if r.Memory == 0 {
		share := m.usable() / resources.Bytes(d.perVM) / resources.MiB * resources.MiB
		r.Memory = cmp.Or(share, resources.Bytes(r.PPN)*resources.GiB*7/8) // under what any machine has for a vCPU
		d.note("Memory was left open, and is %v", r.Memory)
	}
	if room := (maxBootDisk - cmp.Or(d.opts.BootDiskSize, systemBootDisk)) / resources.Bytes(d.perVM); r.Disk > room {
		return unsatisfiable("Disk", fmt.Sprintf("a boot disk holds at most %v", maxBootDisk),
			fmt.Sprintf("ask for at most %v, or mount a bucket", room/resources.GiB*resources.GiB))
	}
	return nil
}

func (d *draft) wish() wish {
	r := d.request
	return wish{
		name: d.settings.machineType, gpu: r.GPU, onDemand: d.settings.onDemand(), diskType: d.opts.BootDiskType,
		cores: r.PPN * d.perVM, memory: min(r.Memory, math.MaxInt64/maxPerVM) * resources.Bytes(d.perVM),
	}
}

func (d *draft) describeMachine() {
	m, r := d.machine, d.request
	switch {
	case m.name == "":
		d.note("no machine type in the catalogue fits, so the service will choose one")
	case m.cores == 0:
		d.note("machine type %s is not in the catalogue, so the request was not checked against it", m.name)
	case m.gpus > 0:
		d.note("machine type %s has %d vCPUs, %v and %d × %s; GPU drivers are installed at boot", m.name, m.cores, m.memory, m.gpus, m.gpu)
	default:
		d.note("machine type %s has %d vCPUs and %v", m.name, m.cores, m.memory)
	}
	if m.cores > 0 && r.Memory*resources.Bytes(d.perVM) > m.usable() {
		d.note("the guest system takes some of that memory, and leaves about %v", m.usable())
	}
	if m.gpus > 0 {
		d.note("not checked: whether %s has this GPU, and the project's quota for it", d.opts.Region)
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

// computeResource is always complete: what is left out counts as 2 vCPUs and 2000 MiB, whatever the machine.
func (d *draft) computeResource() *batchpb.ComputeResource {
	cores := d.request.PPN
	if asked := d.job.Resources; d.settings.machineType != "" && d.perVM == 1 && asked.PPN == 1 && asked.Memory == 0 {
		cores = max(cores, d.machine.cores) // the machine type is all that was asked for
	}
	resource := &batchpb.ComputeResource{CpuMilli: int64(cores) * 1000, MemoryMib: int64(d.request.Memory / resources.MiB)}
	if d.opts.BootDiskSize == 0 {
		resource.BootDiskMib = int64(d.request.Disk / resources.MiB)
	}
	return resource
}

func (d *draft) allocationPolicy(labels map[string]string) *batchpb.AllocationPolicy {
	policy := &batchpb.AllocationPolicy{
		Labels: labels,
		Instances: []*batchpb.AllocationPolicy_InstancePolicyOrTemplate{{
			PolicyTemplate:    &batchpb.AllocationPolicy_InstancePolicyOrTemplate_Policy{Policy: d.instancePolicy()},
			InstallGpuDrivers: d.machine.gpus > 0 || d.machine.hasBuiltInGPUs(),
		}},
		Network: d.network(),
	}
	if len(d.opts.Zones) > 0 {
		policy.Location = &batchpb.AllocationPolicy_LocationPolicy{}
	}
	for _, zone := range d.opts.Zones {
		policy.Location.AllowedLocations = append(policy.Location.AllowedLocations, "zones/"+zone)
	}
	if d.opts.ServiceAccount != "" {
		policy.ServiceAccount = &batchpb.ServiceAccount{Email: d.opts.ServiceAccount}
	}
	return policy
}

func (d *draft) instancePolicy() *batchpb.AllocationPolicy_InstancePolicy {
	m := d.machine
	policy := &batchpb.AllocationPolicy_InstancePolicy{
		MachineType: m.name, ProvisioningModel: d.settings.model, Reservation: d.settings.reservation,
		MinCpuPlatform: d.settings.cpuPlatform, BootDisk: d.bootDisk(),
	}
	if m.gpus > 0 && !m.hasBuiltInGPUs() {
		policy.Accelerators = []*batchpb.AllocationPolicy_Accelerator{{Type: m.gpu, Count: int64(m.gpus)}}
	}
	return policy
}

func (d *draft) bootDisk() *batchpb.AllocationPolicy_Disk {
	disk := &batchpb.AllocationPolicy_Disk{Type: d.opts.BootDiskType}
	if disk.Type == "" && d.machine.needsHyperdisk() {
		disk.Type = "hyperdisk-balanced"
	}
	if base := d.opts.BootDiskSize; base != 0 {
		disk.SizeGb = int64(roundUp(base+d.request.Disk*resources.Bytes(d.perVM), resources.GiB) / resources.GiB)
	}
	if image := d.opts.BootDiskImage; image != "" {
		disk.DataSource = &batchpb.AllocationPolicy_Disk_Image{Image: image}
	}
	if disk.Type == "" && disk.SizeGb == 0 && disk.DataSource == nil {
		return nil
	}
	return disk
}

func (d *draft) network() *batchpb.AllocationPolicy_NetworkPolicy {
	o := d.opts
	if o.Network == "" && o.Subnetwork == "" {
		return nil
	}
	return &batchpb.AllocationPolicy_NetworkPolicy{NetworkInterfaces: []*batchpb.AllocationPolicy_NetworkInterface{{
		Network:             resourceURL(o.Network, "projects/"+o.Project+"/global/networks"),
		Subnetwork:          resourceURL(o.Subnetwork, "projects/"+o.Project+"/regions/"+o.Region+"/subnetworks"),
		NoExternalIpAddress: o.NoExternalIP,
	}}}
}

// resourceURL makes a partial URL of a bare name.
func resourceURL(name, collection string) string {
	if name == "" || strings.Contains(name, "/") {
		return name
	}
	return collection + "/" + name
}

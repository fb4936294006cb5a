package googlebatch

import (
	"strings"

	"cloud.google.com/go/batch/apiv1/batchpb"

	"github.com/muster/muster/resources"
)

// computeResource is always complete: what is left out counts as 2 vCPUs and 2000 MiB, whatever the machine.
func (d *draft) computeResource() *batchpb.ComputeResource {
	cores := d.request.PPN
	if asked := d.job.Resources; d.settings.machineType != "" && d.perVM == 1 && asked.PPN == 1 && asked.Memory == 0 {
		cores = max(cores, d.machine.cores) // the machine type is all that was asked for
	}
	resource := &batchpb.ComputeResource{CpuMilli: int64(cores) * 1000, MemoryMib: int64(d.request.Memory / resources.MiB)}
	if !d.sizesBootDisk() {
		resource.BootDiskMib = int64(d.request.Disk / resources.MiB)
	}
	return resource
}

func (d *draft) allocationPolicy(labels map[string]string) *batchpb.AllocationPolicy {
	policy := &batchpb.AllocationPolicy{
		Labels: labels,
		Instances: []*batchpb.AllocationPolicy_InstancePolicyOrTemplate{{
			PolicyTemplate:    &batchpb.AllocationPolicy_InstancePolicyOrTemplate_Policy{Policy: d.instancePolicy()},
			InstallGpuDrivers: d.machine.hasGPUs() && !d.opts.NoGPUDrivers,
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
		MinCpuPlatform: d.settings.cpuPlatform, BootDisk: d.bootDisk(), Disks: d.attachedDisks(),
	}
	if m.gpus > 0 && !m.hasBuiltInGPUs() {
		policy.Accelerators = []*batchpb.AllocationPolicy_Accelerator{{Type: m.gpu, Count: int64(m.gpus)}}
	}
	return policy
}

// customImage reports whether the VMs boot from something other than one of the service's own images.
func (d *draft) customImage() bool { return strings.Contains(d.opts.BootDiskImage, "/") }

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

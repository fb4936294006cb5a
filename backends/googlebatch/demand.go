package googlebatch

import (
	"cmp"
	"slices"
	"strings"

	"cloud.google.com/go/batch/apiv1/batchpb"

	"github.com/muster/muster/resources"
)

// These quotas have a limit for each family, which follows a colon in the metric's name. Only Cloud Quotas has them.
const (
	cpusPerFamily     = "CPUS_PER_VM_FAMILY"
	gpusPerFamily     = "GPUS_PER_GPU_FAMILY"
	localSSDPerFamily = "LOCAL_SSD_TOTAL_GB_PER_VM_FAMILY"
)

// resource is what a quota counts.
type resource int

const (
	cpuResource resource = iota
	gpuResource
	bootDiskResource
	localSSDResource
	addressResource
	vmResource
	jobResource // there is one for the whole job
)

// demand is what one VM takes of one resource.
type demand struct {
	resource resource
	amount   int64
	// metrics may each be the one that counts it, as projects differ.
	metrics []string
	// preemptible counts it in their place, once the project has been granted any.
	preemptible string
	// rare says that few projects have such a limit, or come near it, so that it is mentioned only if it is in the way.
	rare bool
}

// gpuQuotas gives the name that each model has in the quotas.
var gpuQuotas = map[string]string{
	"nvidia-tesla-t4": "NVIDIA_T4", "nvidia-tesla-p4": "NVIDIA_P4", "nvidia-tesla-v100": "NVIDIA_V100",
	"nvidia-tesla-a100": "NVIDIA_A100", "nvidia-a100-80gb": "NVIDIA_A100_80GB", "nvidia-l4": "NVIDIA_L4",
	"nvidia-h100-80gb": "NVIDIA_H100", "nvidia-h100-mega-80gb": "NVIDIA_H100_MEGA", "nvidia-rtx-pro-6000": "NVIDIA_RTX_PRO_6000",
	"nvidia-h200-141gb": "NVIDIA_H200", "nvidia-b200": "NVIDIA_B200",
}

// gpuFamilies are the models that have no standard quota of their own.
var gpuFamilies = []string{"NVIDIA_H100", "NVIDIA_H100_MEGA", "NVIDIA_RTX_PRO_6000"}

func gpuMetrics(name string) []string {
	switch {
	case name == "NVIDIA_H200" || name == "NVIDIA_B200":
		return nil // they cannot be had on demand
	case name == "NVIDIA_L4":
		return []string{name + "_GPUS", gpusPerFamily + ":" + name}
	case slices.Contains(gpuFamilies, name):
		return []string{gpusPerFamily + ":" + name}
	}
	return []string{name + "_GPUS"}
}

func diskMetric(diskType string) string {
	switch {
	case diskType == pdStandard || diskType == "hyperdisk-throughput":
		return "DISKS_TOTAL_GB"
	case strings.HasPrefix(diskType, hyperdiskBalanced):
		return "HDB_TOTAL_GB"
	case diskType == "" || diskType == "hyperdisk-extreme" || slices.Contains(persistentOnly, diskType):
		return "SSD_TOTAL_GB"
	}
	return ""
}

// demands is what the machine itself takes, apart from its disks and its address.
func (m machine) demands(preemptible bool) (demands []demand) {
	ifPreemptible := func(metric string) string {
		if preemptible {
			return "PREEMPTIBLE_" + metric
		}
		return ""
	}
	if s, _ := m.traits(); s.cpuQuota != "" && m.cores > 0 {
		demands = append(demands, demand{cpuResource, int64(m.cores), []string{s.cpuQuota}, ifPreemptible("CPUS"), false})
		if !preemptible {
			demands = append(demands, demand{cpuResource, int64(m.cores), []string{"CPUS_ALL_REGIONS"}, "", true})
		}
	}
	if name := gpuQuotas[m.gpu]; name != "" && m.gpus > 0 {
		demands = append(demands, demand{gpuResource, int64(m.gpus), gpuMetrics(name), ifPreemptible(name + "_GPUS"), false})
	}
	if m.gpus > 0 {
		demands = append(demands, demand{gpuResource, int64(m.gpus), []string{"GPUS_ALL_REGIONS"}, "", true})
	}
	return append(demands, demand{vmResource, 1, []string{"INSTANCES"}, "", true})
}

func (d *draft) demands(v vm) []demand {
	preemptible := d.settings.model == batchpb.AllocationPolicy_SPOT || d.settings.model == batchpb.AllocationPolicy_FLEX_START
	demands := append(v.demands(preemptible),
		demand{resource: bootDiskResource, amount: d.bootDiskGB(v), metrics: []string{diskMetric(d.bootDiskType(v.machine))}},
		demand{resource: jobResource, amount: 1, metrics: []string{"REGIONAL_INSTANCE_GROUP_MANAGERS"}, rare: true})
	if size := d.localSSDGB(v.machine); size > 0 {
		ssd := demand{resource: localSSDResource, amount: size, metrics: []string{localSSDPerFamily + ":" + strings.ToUpper(v.series())}}
		if preemptible {
			ssd.preemptible = "PREEMPTIBLE_LOCAL_SSD_GB"
		}
		demands = append(demands, ssd)
	}
	if !d.opts.NoExternalIP {
		demands = append(demands, demand{resource: addressResource, amount: 1, metrics: []string{"IN_USE_ADDRESSES"}})
	}
	return demands
}

// times is what that many VMs take.
func (n demand) times(vms int) int64 {
	if n.resource == jobResource {
		return n.amount
	}
	return n.amount * int64(vms)
}

// name is the metric that most likely counts the demand, for when the project's are not known.
func (n demand) name() string {
	if n.preemptible != "" && len(n.metrics) > 0 {
		return n.preemptible + " or else " + n.metrics[0]
	}
	return cmp.Or(n.preemptible, strings.Join(n.metrics[:min(len(n.metrics), 1)], ""), "its GPUs' quota")
}

// quotas holds those that are known, by metric. One that is missing is unknown, and never 0.
type quotas map[string]resources.Quota

// counting returns the quota that the demand counts against, if that is known.
func (qs quotas) counting(n demand) (found resources.Quota, known bool) {
	if n.preemptible != "" {
		if found, known = qs[n.preemptible]; !known || found.Limit > 0 || len(n.metrics) == 0 {
			return found, known
		}
		known = false
	}
	for _, metric := range n.metrics {
		if q, ok := qs[metric]; ok && (!known || q.Limit > found.Limit) {
			found, known = q, true
		}
	}
	return found, known
}

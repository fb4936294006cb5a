package batchtest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cloud.google.com/go/batch/apiv1/batchpb"
)

// Cloud is the project's side of Compute Engine, in every region alike. The zero Cloud has no limits and lists nothing.
type Cloud struct {
	// Quotas are by metric. One with a family, such as "CPUS_PER_VM_FAMILY:N4", is served by Cloud Quotas, where an
	// empty family is the limit of all the others. Jobs do not add to the usage.
	Quotas map[string]Quota
	// Zones gives the machine types and the GPU models, whose names start with "nvidia-", that each zone offers.
	Zones map[string][]string
	Disks []Disk
	VMs   []VM

	QuotaWarning bool   // a region is returned without its quotas
	Unreachable  string // a zone that lists cannot reach
}

// Quota has the limit -1 if there is none.
type Quota struct{ Limit, Usage float64 }

// Disk is in a zone, or in a region.
type Disk struct {
	Name, Place, Type string
	SizeGB            int64
	Attached, Batch   bool
}

// VM has an external address while it runs.
type VM struct {
	Name, Zone, MachineType, GPU string
	GPUs                         int
	Spot, Stopped, Batch         bool
}

// absence is the event for a job whose machine and GPUs are together in none of its zones.
func (c Cloud) absence(region string, job *batchpb.Job) string {
	policy, allowed := instancePolicy(job), job.GetAllocationPolicy().GetLocation().GetAllowedLocations()
	for zone, offered := range c.Zones {
		ok := strings.HasPrefix(zone, region+"-") && (len(allowed) == 0 || slices.Contains(allowed, "zones/"+zone))
		ok = ok && (slices.Contains(offered, policy.GetMachineType()) || strings.Contains(policy.GetMachineType(), "custom-"))
		for _, gpu := range policy.GetAccelerators() {
			ok = ok && slices.Contains(offered, gpu.GetType())
		}
		if ok {
			return ""
		}
	}
	if c.Zones == nil {
		return ""
	}
	return fmt.Sprintf(nonRetryable+"CODE_MACHINE_TYPE_NOT_FOUND, description - machine type %s is not available.", policy.GetMachineType())
}

// wanted is what one of a job's VMs takes, by metric.
func (c Cloud) wanted(job *batchpb.Job) map[string]int64 {
	policy := instancePolicy(job)
	machine, _ := shapeOf(policy.GetMachineType())
	model := policy.GetProvisioningModel()
	wanted := map[string]int64{"INSTANCES": 1}
	take := func(amount int64, preemptible string, metrics ...string) {
		if (model == batchpb.AllocationPolicy_SPOT || model == batchpb.AllocationPolicy_FLEX_START) && c.Quotas[preemptible].Limit != 0 {
			metrics = []string{preemptible}
		}
		if at := slices.IndexFunc(metrics, func(metric string) bool { _, ok := c.Quotas[metric]; return ok }); at >= 0 {
			wanted[metrics[at]] = amount
		}
	}
	if series := strings.ToUpper(machine.series); series == "E2" || series == "N1" {
		take(machine.vcpus, "PREEMPTIBLE_CPUS", "CPUS")
	} else if machine.gpu == "" {
		take(machine.vcpus, "PREEMPTIBLE_CPUS", series+"_CPUS", "CPUS_PER_VM_FAMILY:"+series)
	}
	gpu, gpus := machine.gpu, machine.gpus
	for _, attached := range policy.GetAccelerators() {
		gpu, gpus = attached.GetType(), attached.GetCount()
	}
	if gpu != "" {
		name := strings.ToUpper(strings.NewReplacer("tesla-", "", "h100-80gb", "h100", "mega-80gb", "mega", "-141gb", "", "-", "_").Replace(gpu))
		take(gpus, "PREEMPTIBLE_"+name+"_GPUS", name+"_GPUS", "GPUS_PER_GPU_FAMILY:"+name)
		wanted["GPUS_ALL_REGIONS"] = gpus
	}
	metric := map[string]string{"pd-standard": "DISKS_TOTAL_GB", "hyperdisk-balanced": "HDB_TOTAL_GB"}[policy.GetBootDisk().GetType()]
	wanted[cmp.Or(metric, "SSD_TOTAL_GB")] = bootDiskGB(job)
	if nics := job.GetAllocationPolicy().GetNetwork().GetNetworkInterfaces(); len(nics) == 0 || !nics[0].GetNoExternalIpAddress() {
		wanted["IN_USE_ADDRESSES"] = 1
	}
	return wanted
}

// quotaDelay is the event for a job of which not even one VM fits. What a reservation holds counts as in use, even
// for the job that would consume it, unless that has the label which turns the check off.
func (c Cloud) quotaDelay(job *batchpb.Job) string {
	if job.GetLabels()["goog-batch-skip-quota-check"] == "true" {
		return ""
	}
	var short []string
	wanted := c.wanted(job)
	for _, metric := range slices.Sorted(maps.Keys(wanted)) {
		if q, ok := c.Quotas[metric]; ok && q.Limit >= 0 && q.Usage+float64(wanted[metric]) > q.Limit {
			metricAlone, _, _ := strings.Cut(metric, ":")
			short = append(short, fmt.Sprintf("Quota: %s, limit: %.0f, usage: %.0f, wanted: %d.", metricAlone, q.Limit, q.Usage, wanted[metric]))
		}
	}
	if len(short) == 0 {
		return ""
	}
	return fmt.Sprintf("Quota checking process decided to delay scheduling for the job %s due to inadequate quotas [%s], "+
		"next schedule time 2024-04-17 14:32:34 -0700 PDT.", job.GetUid(), strings.Join(short, ", "))
}

package batchtest

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"cloud.google.com/go/batch/apiv1/batchpb"
)

// These tables go by disk type and by platform, where the backend's go by series, so that neither is a copy of the other.
var (
	bootsFrom = map[string]*regexp.Regexp{
		"pd-standard":        regexp.MustCompile(`^(e2|n1|n2d?|t2d|c2d?|m[12]|a2-highgpu|a2-megagpu)-`),
		"pd-balanced":        regexp.MustCompile(`^(\w[12]d?|[chm]3d?|a3-highgpu|a3-megagpu)-`),
		"pd-ssd":             regexp.MustCompile(`^(\w[12]d?|[cm]3d?|a3-highgpu|a3-megagpu)-`),
		"pd-extreme":         regexp.MustCompile(`^([entc][12]d?|m\d)-`),
		"hyperdisk-balanced": regexp.MustCompile(`^(\w[34]\w?|m[12])-`),
	}
	runsOn = map[string]*regexp.Regexp{
		"Intel Sandy Bridge": regexp.MustCompile(`^n1-`), "Intel Ivy Bridge": regexp.MustCompile(`^n1-`),
		"Intel Haswell": regexp.MustCompile(`^n1-`), "Intel Broadwell": regexp.MustCompile(`^[nm]1-`),
		"Intel Skylake": regexp.MustCompile(`^[nm]1-`), "Intel Cascade Lake": regexp.MustCompile(`^[ncmag]2-`),
		"Intel Ice Lake": regexp.MustCompile(`^(n2|m3)-`), "Intel Sapphire Rapids": regexp.MustCompile(`^([ch]3|a3-highgpu|a3-megagpu)-`),
		"Intel Emerald Rapids": regexp.MustCompile(`^([nca]4|a3-ultragpu)-`), "Intel Granite Rapids": regexp.MustCompile(`^c4-`),
		"AMD Rome": regexp.MustCompile(`^n2d-`), "AMD Milan": regexp.MustCompile(`^[ntc]2d-`),
		"AMD Genoa": regexp.MustCompile(`^c3d-`), "AMD Turin": regexp.MustCompile(`^([nc]4d|g4)-`),
	}
	notOnDemand   = regexp.MustCompile(`^(a4-|a3-ultragpu-|a3-highgpu-[124]g)`)
	takesLocalSSD = regexp.MustCompile(`^(n1|n2d?|c2d?|m1-megamem|m3|[ag]\d)-|-lssd$`)
)

const (
	systemGB   = 10
	localSSDGB = 375
)

func namesReservation(policy *batchpb.AllocationPolicy_InstancePolicy) bool {
	return policy.GetReservation() != "" && policy.GetReservation() != "NO_RESERVATION"
}

func validateProvisioning(policy *batchpb.AllocationPolicy_InstancePolicy) error {
	machine, _ := shapeOf(policy.GetMachineType())
	switch model, reserved := policy.GetProvisioningModel(), namesReservation(policy); {
	case reserved && (model == batchpb.AllocationPolicy_SPOT || model == batchpb.AllocationPolicy_FLEX_START):
		return invalid("%s VMs cannot consume a reservation", model)
	case model == batchpb.AllocationPolicy_RESERVATION_BOUND && !reserved:
		return invalid("RESERVATION_BOUND needs a reservation")
	case model == batchpb.AllocationPolicy_FLEX_START && machine.gpu == "" && len(policy.GetAccelerators()) == 0:
		return invalid("FLEX_START needs a machine with GPUs")
	case model <= batchpb.AllocationPolicy_STANDARD && !reserved && notOnDemand.MatchString(policy.GetMachineType()):
		return invalid("%s is not available on demand", policy.GetMachineType())
	}
	return nil
}

func validateDevices(job *batchpb.Job) error {
	for _, volume := range job.GetTaskGroups()[0].GetTaskSpec().GetVolumes() {
		if name := volume.GetDeviceName(); name != "" && !slices.ContainsFunc(instancePolicy(job).GetDisks(),
			func(disk *batchpb.AllocationPolicy_AttachedDisk) bool { return disk.GetDeviceName() == name }) {
			return invalid("no disk has the device name %q", name)
		}
	}
	return nil
}

func bootDiskGB(job *batchpb.Job) int64 {
	group := job.GetTaskGroups()[0]
	tasks := (group.GetTaskSpec().GetComputeResource().GetBootDiskMib()*max(group.GetTaskCountPerNode(), 1) + 1023) / 1024
	return cmp.Or(instancePolicy(job).GetBootDisk().GetSizeGb(), max(systemGB+tasks, 30))
}

func localSSDs(policy *batchpb.AllocationPolicy_InstancePolicy) (count int64) {
	for _, disk := range policy.GetDisks() {
		if disk.GetNewDisk().GetType() == "local-ssd" {
			count += (disk.GetNewDisk().GetSizeGb() + localSSDGB - 1) / localSSDGB
		}
	}
	return count
}

// legalSSDCount knows the second generation's rule: a power of two or 24, and more for a larger machine.
func legalSSDCount(machine shape, count int64) bool {
	vcpusForEach := map[string]int64{"n2": 10, "n2d": 28, "c2": 8, "c2d": 16}[machine.series]
	return vcpusForEach == 0 || ((count&(count-1) == 0 || count == 24) && count*vcpusForEach >= machine.vcpus)
}

const nonRetryable = "Job gets non-retryable information Batch Error: code - "

// SchedulingProblem is the event with which a job fails that the service accepts but cannot start, if it is one.
func SchedulingProblem(job *batchpb.Job) string {
	policy := instancePolicy(job)
	name, disk, platform := policy.GetMachineType(), policy.GetBootDisk(), policy.GetMinCpuPlatform()
	machine, known := shapeOf(name)
	incompatible := func(feature string) string {
		return fmt.Sprintf(nonRetryable+"CODE_GCE_INVALID_FIELD_VALUE, description - [%s, %s] features are not compatible "+
			"for creating instance.", feature, name)
	}
	diskType := cmp.Or(disk.GetType(), "pd-balanced")
	switch ssds := localSSDs(policy); {
	case name != "" && !known && !strings.Contains(name, "custom-"):
		return fmt.Sprintf(nonRetryable+"CODE_MACHINE_TYPE_NOT_FOUND, description - machine type %s is not available.", name)
	case disk.GetSizeGb() != 0 && disk.GetSizeGb() < 30:
		return nonRetryable + "CODE_GCE_BAD_REQUEST, description - Disk cannot be smaller than the chosen image (30.0 GB)."
	case !known:
	case bootsFrom[diskType] == nil || !bootsFrom[diskType].MatchString(name):
		return incompatible(diskType)
	case runsOn[platform] != nil && !runsOn[platform].MatchString(name):
		return incompatible(platform)
	case ssds > 0 && (!takesLocalSSD.MatchString(name) || !legalSSDCount(machine, ssds)):
		return incompatible(fmt.Sprint(ssds, " local SSDs"))
	}
	return ""
}

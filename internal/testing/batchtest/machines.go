package batchtest

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/batch/apiv1/batchpb"
)

// shape is worked out from a machine type's name, so that it checks the backend's catalogue instead of sharing it.
type shape struct {
	series    string
	vcpus     int64
	memoryGiB float64
	gpu       string // built in
}

var (
	machineName = regexp.MustCompile(`^(\w+)-([a-z]+)-(\d+)g?$`)
	// GiB per vCPU, by series and class, or by class alone.
	memoryRatios = map[string]float64{
		"highcpu": 1, "standard": 4, "highmem": 8, "n1-highcpu": 0.9, "n1-standard": 3.75, "n1-highmem": 6.5,
		"c3-highcpu": 2, "g4-standard": 3.75,
	}
	plainSeries = []string{"e2", "n1", "n2", "n2d", "n4", "c2", "c3", "c4", "g2", "g4"}
	seriesGPUs  = map[string]string{"g2": "nvidia-l4", "g4": "nvidia-rtx-pro-6000"}
	// What goes with one GPU, on the machines that are named after their count.
	perGPU = map[string]shape{
		"a2-highgpu": {"a2", 12, 85, "nvidia-tesla-a100"}, "a2-megagpu": {"a2", 6, 85, "nvidia-tesla-a100"},
		"a2-ultragpu": {"a2", 12, 170, "nvidia-a100-80gb"}, "a3-highgpu": {"a3", 26, 234, "nvidia-h100-80gb"},
		"a3-megagpu": {"a3", 26, 234, "nvidia-h100-mega-80gb"}, "a3-ultragpu": {"a3", 28, 369, "nvidia-h200-141gb"},
		"a4-highgpu": {"a4", 28, 496, "nvidia-b200"},
	}
	// The most vCPUs of an N1, by accelerator and count.
	n1Limits = map[string]map[int64]int64{
		"nvidia-tesla-t4":   {1: 48, 2: 48, 4: 96},
		"nvidia-tesla-p4":   {1: 24, 2: 48, 4: 96},
		"nvidia-tesla-v100": {1: 12, 2: 24, 4: 48, 8: 96},
	}
)

func shapeOf(name string) (shape, bool) {
	m := machineName.FindStringSubmatch(name)
	if m == nil {
		return shape{}, false
	}
	series, class := m[1], m[1]+"-"+m[2]
	n, _ := strconv.ParseInt(m[3], 10, 64)
	if unit, ok := perGPU[class]; ok {
		return shape{series, unit.vcpus * n, unit.memoryGiB * float64(n), unit.gpu}, true
	}
	ratio := cmp.Or(memoryRatios[class], memoryRatios[m[2]])
	return shape{series, n, ratio * float64(n), seriesGPUs[series]}, ratio > 0 && slices.Contains(plainSeries, series)
}

func instancePolicy(job *batchpb.Job) *batchpb.AllocationPolicy_InstancePolicy {
	if instances := job.GetAllocationPolicy().GetInstances(); len(instances) > 0 {
		return instances[0].GetPolicy()
	}
	return nil
}

func validateMachine(job *batchpb.Job) error {
	policy, group := instancePolicy(job), job.GetTaskGroups()[0]
	machine, known := shapeOf(policy.GetMachineType())
	if !known {
		return nil
	}
	need, tasks := group.GetTaskSpec().GetComputeResource(), max(group.GetTaskCountPerNode(), 1)
	cpu, memory := cmp.Or(need.GetCpuMilli(), 2000), cmp.Or(need.GetMemoryMib(), 2000)
	if cpu*tasks > machine.vcpus*1000 || float64(memory*tasks) > machine.memoryGiB*1024 {
		return invalid("machine_type %q cannot satisfy compute_resource cpu_milli:%d memory_mib:%d",
			policy.GetMachineType(), cpu, memory)
	}
	for _, gpu := range policy.GetAccelerators() {
		attaches := machine.series == "n1" && machine.vcpus <= n1Limits[gpu.GetType()][gpu.GetCount()]
		if !attaches && gpu.GetType() != machine.gpu {
			return invalid("machine_type field is invalid. machine type %s is not compatible with accelerators [%v]",
				policy.GetMachineType(), gpu)
		}
	}
	return nil
}

// schedulingProblem is the event with which a job fails that the service accepts but cannot start, if it is one.
func schedulingProblem(job *batchpb.Job) string {
	policy := instancePolicy(job)
	name, disk := policy.GetMachineType(), policy.GetBootDisk()
	machine, known := shapeOf(name)
	const prefix = "Job gets non-retryable information Batch Error: code - "
	switch {
	case name != "" && !known && !strings.Contains(name, "custom-"):
		return fmt.Sprintf(prefix+"CODE_MACHINE_TYPE_NOT_FOUND, description - machine type %s is not available.", name)
	case disk.GetSizeGb() != 0 && disk.GetSizeGb() < 30:
		return prefix + "CODE_GCE_BAD_REQUEST, description - Disk cannot be smaller than the chosen image (30.0 GB)."
	case strings.HasSuffix(machine.series, "4") && strings.HasPrefix(disk.GetType(), "pd-"),
		strings.ContainsAny(machine.series, "12") && strings.HasPrefix(disk.GetType(), "hyperdisk-"):
		return fmt.Sprintf(prefix+"CODE_GCE_INVALID_FIELD_VALUE, description - [%s, %s] features are not compatible "+
			"for creating instance.", disk.GetType(), name)
	}
	return ""
}

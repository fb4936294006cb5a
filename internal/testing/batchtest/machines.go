package batchtest

import (
	"cmp"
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
	gpus      int64
}

var (
	machineName = regexp.MustCompile(`^(\w+)-([a-z]+)-(\d+)(?:g|-lssd)?$`)
	// GiB per vCPU, by series and class, or by class alone.
	memoryRatios = map[string]float64{
		"highcpu": 1, "standard": 4, "highmem": 8, "n1-highcpu": 0.9, "n1-standard": 3.75, "n1-highmem": 6.5,
		"c3-highcpu": 2, "g4-standard": 3.75, "n4-highcpu": 2, "n4a-highcpu": 2, "n4d-highcpu": 2, "c2d-highcpu": 2, "c3d-highcpu": 2,
		"c4a-highcpu": 2, "c4-highcpu": 2, "c4-standard": 3.75, "c4-highmem": 7.75, "c4d-highcpu": 1.875, "c4d-standard": 3.875,
		"c4d-highmem": 7.875, "m1-megamem": 14.94, "m1-ultramem": 24.03, "m2-megamem": 14.16, "m2-hypermem": 21.24,
		"m2-ultramem": 28.31, "m3-megamem": 15.25, "m3-ultramem": 30.5,
	}
	plainSeries = strings.Fields("e2 n1 n2 n2d n4 n4a n4d t2d c2 c2d c3 c3d c4 c4a c4d h3 m1 m2 m3 g2 g4")
	seriesGPUs  = map[string]string{"g2": "nvidia-l4", "g4": "nvidia-rtx-pro-6000"}
	// What goes with one GPU, on the machines that are named after their count.
	perGPU = map[string]shape{
		"a2-highgpu": {"a2", 12, 85, "nvidia-tesla-a100", 1}, "a2-megagpu": {"a2", 6, 85, "nvidia-tesla-a100", 1},
		"a2-ultragpu": {"a2", 12, 170, "nvidia-a100-80gb", 1}, "a3-highgpu": {"a3", 26, 234, "nvidia-h100-80gb", 1},
		"a3-megagpu": {"a3", 26, 234, "nvidia-h100-mega-80gb", 1}, "a3-ultragpu": {"a3", 28, 369, "nvidia-h200-141gb", 1},
		"a4-highgpu": {"a4", 28, 496, "nvidia-b200", 1},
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
		return shape{series, unit.vcpus * n, unit.memoryGiB * float64(n), unit.gpu, n}, true
	}
	ratio := cmp.Or(memoryRatios[class], memoryRatios[m[2]])
	gpus := map[string]int64{"g2": max(n/12, 1), "g4": n / 48}[series]
	if name == "g2-standard-32" {
		gpus = 1
	}
	return shape{series, n, ratio * float64(n), seriesGPUs[series], gpus}, ratio > 0 && slices.Contains(plainSeries, series)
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

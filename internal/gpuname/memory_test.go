package gpuname_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster/muster/internal/gpuname"
)

func TestMemory(t *testing.T) {
	for name, gigabytes := range map[string]int64{
		"a100": 40, "NVIDIA A100-SXM4-80GB": 80, "v100_32g": 32, "a100_1g.10gb": 10, "GeForce GTX 1080 Ti": 11, "gtxtitan": 6,
		"RTX 6000 Ada Generation": 48, "x9": 0, "": 0, "Tesla_T4": 12,
	} {
		assert.Equal(t, gigabytes<<30, gpuname.Memory(name, map[string]int64{"t4": 12 << 30}), name)
	}
	for feature, gigabytes := range map[string]int64{"GPU_MEM:80GB": 80, "vram80": 80, "gpu80gb": 80, "a100-80gb": 80, "512gb": 40, "gpu4": 40} {
		size, _ := gpuname.MemoryOnNode[int64]("a100", nil, []string{"ib", feature})
		assert.Equal(t, gigabytes<<30, size, feature)
	}
	for name, sizes := range map[string][2]int64{"Tesla T4": {15360, 16}, "NVIDIA H100 80GB HBM3": {81559, 80}, "A100": {81920, 80}, "new": {24564, 24}} {
		assert.Equal(t, sizes[1]<<30, gpuname.Nominal(name, sizes[0]<<20), name)
	}
}

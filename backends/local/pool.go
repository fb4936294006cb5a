package local

import (
	"math"
	"slices"

	"github.com/muster/muster/backends/local/internal/machine"
	"github.com/muster/muster/internal/gpuname"
	"github.com/muster/muster/resources"
)

// need is what one unit must have to itself in order to start.
type need struct {
	cores        int
	memory, disk resources.Bytes
	gpus         int
	suits        []bool // for each device, whether it will do
}

func newNeed(r resources.Request, h *hardware) need {
	n := need{cores: r.PPN, memory: r.Memory, disk: r.Disk, gpus: r.GPU.Count}
	if r.Mode == resources.Exclusive {
		n.cores = h.cores // nothing starts without a core
	}
	if n.gpus > 0 {
		for _, gpu := range h.gpus.Devices {
			n.suits = append(n.suits, r.GPU.Type == "" || gpuname.Same(r.GPU.Type, gpu.Model))
		}
	}
	return n
}

// pool is what is free.
type pool struct {
	cores        int
	memory, disk resources.Bytes
	gpus         []int // positions among the machine's devices, ascending
}

func newPool(h *hardware) pool {
	p := pool{cores: h.cores, memory: h.memory, disk: h.disk}
	for _, amount := range []*resources.Bytes{&p.memory, &p.disk} {
		if *amount == 0 {
			*amount = math.MaxInt64
		}
	}
	for i := range h.gpus.Devices {
		p.gpus = append(p.gpus, i)
	}
	return p
}

// portion returns as much of the need as the pool has, and whether that is all of it.
func (p *pool) portion(n need) (part pool, whole bool) {
	part = pool{cores: min(n.cores, p.cores), memory: min(n.memory, p.memory), disk: min(n.disk, p.disk)}
	for _, gpu := range p.gpus {
		if len(part.gpus) < n.gpus && n.suits[gpu] {
			part.gpus = append(part.gpus, gpu)
		}
	}
	return part, part.cores == n.cores && part.memory == n.memory && part.disk == n.disk && len(part.gpus) == n.gpus
}

func (p *pool) take(part pool) {
	p.cores, p.memory, p.disk = p.cores-part.cores, p.memory-part.memory, p.disk-part.disk
	p.gpus = slices.DeleteFunc(p.gpus, func(gpu int) bool { return slices.Contains(part.gpus, gpu) })
}

func (p *pool) put(part pool) {
	p.cores, p.memory, p.disk = p.cores+part.cores, p.memory+part.memory, p.disk+part.disk
	p.gpus = append(p.gpus, part.gpus...)
	slices.Sort(p.gpus)
}

func (p *pool) deviceIDs(gpus machine.GPUs) []string {
	ids := make([]string, len(p.gpus))
	for i, gpu := range p.gpus {
		ids[i] = gpus.Devices[gpu].ID
	}
	return ids
}

// model returns that of the pool's GPUs, if they are all alike.
func (p *pool) model(gpus machine.GPUs) (model string) {
	for i, gpu := range p.gpus {
		if i > 0 && gpus.Devices[gpu].Model != model {
			return ""
		}
		model = gpus.Devices[gpu].Model
	}
	return model
}

package local

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"

	"github.com/muster/muster/backends/local/internal/machine"
	"github.com/muster/muster/internal/lazy"
	"github.com/muster/muster/internal/refusal"
	"github.com/muster/muster/resources"
)

// hardware has 0 for an amount that is not known.
type hardware struct {
	cores        int
	memory, disk resources.Bytes
	gpus         machine.GPUs
	gpuErr       error // why no GPU was found
	hidesGPUs    bool  // a job that asks for none must be kept from seeing any
}

// newHardware finds out, once and no sooner than needed, what the jobs may have between them.
func newHardware(opts Options, log *slog.Logger) (*lazy.Value[*hardware], error) {
	var refused refusal.List
	if opts.Cores < 0 {
		refused.Invalid("Options.Cores", fmt.Sprintf("%d is negative", opts.Cores), "leave it 0 for all that this process may use")
	}
	if opts.Memory < 0 || (opts.Memory > 0 && opts.Memory < resources.MiB) {
		refused.Invalid("Options.Memory", fmt.Sprintf("%d bytes can run nothing", int64(opts.Memory)), "write 8*resources.GiB, or leave it 0")
	}
	gpus, err := machine.Declared(opts.GPUs)
	if err != nil {
		refused.Invalid("Options.GPUs", err.Error(), "list only those, or leave it nil")
	}
	given, detectGPUs := hardware{cores: opts.Cores, memory: opts.Memory, gpus: gpus}, opts.GPUs == nil
	return lazy.New(func(ctx context.Context) (*hardware, error) {
		return given.completed(ctx, detectGPUs, log)
	}, lazy.Keep{}), refused.Err()
}

// completed fills in what the options left to the machine.
func (h hardware) completed(ctx context.Context, detectGPUs bool, log *slog.Logger) (*hardware, error) {
	cores, memory := machine.Limits()
	h.cores, h.memory, h.disk = cmp.Or(h.cores, cores), cmp.Or(h.memory, memory), machine.Disk(os.TempDir())
	if detectGPUs {
		if h.gpus, h.gpuErr = machine.Detect(ctx); ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if h.gpuErr != nil {
			log.WarnContext(ctx, "no GPUs were found", "error", h.gpuErr)
		}
	}
	_, restricted := os.LookupEnv(machine.VisibleDevices)
	h.hidesGPUs = restricted || !detectGPUs || len(h.gpus.Devices) > 0
	return &h, nil
}

func (b *backend) Inventory(ctx context.Context) (resources.Inventory, error) {
	h, err := b.hardware.Get(ctx)
	if err != nil {
		return resources.Inventory{}, err
	}
	return h.inventory(b.hostname), nil
}

func (h *hardware) inventory(hostname string) resources.Inventory {
	node := resources.NodeType{Name: hostname, Count: 1, Cores: h.cores, Memory: h.memory, Disk: h.disk, GPUMemory: h.gpus.Memory}
	for _, gpu := range h.gpus.Devices {
		if node.GPUs == nil {
			node.GPUs = map[string]int{}
		}
		node.GPUs[gpu.Model]++
	}
	return resources.Inventory{Queues: []resources.Queue{{Default: true, MaxNodes: 1, Nodes: []resources.NodeType{node}}}}
}

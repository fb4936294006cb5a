package placement

import (
	"maps"
	"slices"

	"github.com/muster/muster/internal/gpuname"
	"github.com/muster/muster/resources"
)

// Open reports whether a request accepts several models without accepting all.
func Open(gpu resources.GPU) bool { return gpu.Memory > 0 || len(gpuname.Split(gpu.Type)) > 1 }

// WithGPUMemory returns the site with those sizes of models in place of its own.
func WithGPUMemory(inv resources.Inventory, sizes map[string]resources.Bytes) resources.Inventory {
	if len(sizes) == 0 {
		return inv
	}
	inv.Queues = slices.Clone(inv.Queues)
	for i := range inv.Queues {
		nodes := slices.Clone(inv.Queues[i].Nodes)
		for k, n := range nodes {
			nodes[k].GPUMemory = maps.Clone(sizes)
			for model, size := range n.GPUMemory {
				if !slices.ContainsFunc(slices.Collect(maps.Keys(sizes)), same(model)) {
					nodes[k].GPUMemory[model] = size
				}
			}
		}
		inv.Queues[i].Nodes = nodes
	}
	return inv
}

func same(model string) func(string) bool {
	return func(other string) bool { return gpuname.Same(model, other) }
}

func add(list []string, word string) []string {
	if slices.Contains(list, word) {
		return list
	}
	return append(list, word)
}

// Candidates returns the models to try for an open request, in order, and those that fail only because their memory is
// not known.
func Candidates(inv resources.Inventory, gpu resources.GPU) (models, unknown []string) {
	listed := gpuname.Split(gpu.Type)
	for _, q := range inv.Queues {
		for _, n := range q.Nodes {
			for _, model := range gpuname.OnNode(n.GPUs, n.Features) {
				if gpu.Type != "" && !slices.ContainsFunc(listed, same(model)) {
					continue
				}
				if size, _ := gpuname.MemoryOnNode(model, n.GPUMemory, n.Features); size == 0 && gpu.Memory > 0 {
					unknown = add(unknown, model)
				} else if model != "" {
					models = add(models, model)
				}
			}
		}
	}
	if gpu.Type != "" {
		models = listed
	}
	return models, unknown
}

// runs reports whether one such node can run its part of the request.
func runs(n resources.NodeType, r resources.Request) bool {
	r.Nodes = 1
	spec, err := r.Validate()
	return err == nil && resources.Inventory{Queues: []resources.Queue{{Nodes: []resources.NodeType{n}}}}.Check(spec, "") == nil
}

// Possible returns the models that a request in the site's words may get. An empty name is a model that has none.
func Possible(q resources.Queue, r resources.Request) (models []string) {
	if r.GPU.Count == 0 {
		return nil
	}
	if r.GPU.Type != "" {
		return gpuname.Split(r.GPU.Type)
	}
	for _, n := range q.Nodes {
		if runs(n, r) {
			for _, model := range gpuname.OnNode(n.GPUs, n.Features) {
				models = add(models, model)
			}
		}
	}
	return models
}

// Choice is how a scheduler that is asked for any GPU can be kept to the acceptable ones.
type Choice struct {
	Models   []string // in the site's words, and in order of preference
	Features []string // one for each, which exactly the acceptable nodes have; nil if the site has none such
	Avoid    []string // the other nodes with GPUs
	CanAvoid bool     // all of those are known by name
}

// Widen returns the choice among the nodes for a request, of whose models those are known to fit. It reports whether
// there is more than one model to choose from.
func Widen(nodes []resources.NodeType, r resources.Request, fitting []string) (Choice, bool) {
	c := Choice{CanAvoid: true}
	acceptable := make([]bool, len(nodes))
	for _, r.GPU.Type = range fitting {
		for i, n := range nodes {
			// A node with several models might give the wrong one, or a mixture.
			if models := gpuname.OnNode(n.GPUs, n.Features); len(models) == 1 && runs(n, r) {
				acceptable[i], c.Models = true, add(c.Models, models[0])
			}
		}
	}
	for _, model := range c.Models {
		for _, n := range nodes {
			if i := slices.IndexFunc(n.Features, same(model)); i >= 0 {
				c.Features = append(c.Features, n.Features[i])
				break
			}
		}
	}
	telling := len(c.Features) == len(c.Models)
	for i, n := range nodes {
		if len(n.GPUs) == 0 {
			continue
		}
		marks := slices.DeleteFunc(slices.Clone(n.Features), func(f string) bool { return !slices.Contains(c.Features, f) })
		telling = telling && (len(marks) == 1) == acceptable[i] && len(marks) < 2
		if !acceptable[i] {
			c.Avoid, c.CanAvoid = append(c.Avoid, names(n)...), c.CanAvoid && names(n) != nil
		}
	}
	if !telling {
		c.Features = nil
	}
	return c, len(c.Models) > 1
}

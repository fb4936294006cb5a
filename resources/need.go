package resources

import (
	"cmp"
	"slices"

	"github.com/muster/muster/internal/gpuname"
	"github.com/muster/muster/internal/suggest"
)

// need is one thing that a request asks of each node.
type need struct {
	field string
	what  string  // completes "no node has"
	alone Request // asks for this and nothing else
}

// needsOf splits r into its needs: names first, since they choose the nodes that the amounts are measured against.
func needsOf(r Request) []need {
	var needs []need
	if r.GPU.Type != "" {
		needs = append(needs, need{"GPU.Type", suggest.Quote(r.GPU.Type), Request{GPU: GPU{Count: 1, Type: r.GPU.Type}}})
	}
	if r.GPU.Memory > 0 {
		needs = append(needs, need{"GPU.Memory", "a GPU with " + r.GPU.Memory.String(), Request{GPU: GPU{Count: 1, Memory: r.GPU.Memory}}})
	}
	for _, feature := range r.Features {
		needs = append(needs, need{"Features", suggest.Quote(feature), Request{Features: []string{feature}}})
	}
	if r.GPU.Count > 0 {
		noun := "GPU"
		if r.GPU.Type != "" {
			noun = suggest.Quote(r.GPU.Type) + " GPU"
		}
		needs = append(needs, need{"GPU.Count", counted(r.GPU.Count, noun), Request{GPU: r.GPU}})
	}
	needs = append(needs, need{"PPN", counted(r.PPN, "core"), Request{PPN: r.PPN}})
	if r.Memory > 0 {
		needs = append(needs, need{"Memory", r.Memory.String() + " of memory", Request{Memory: r.Memory}})
	}
	if r.Disk > 0 {
		needs = append(needs, need{"Disk", r.Disk.String() + " of scratch space", Request{Disk: r.Disk}})
	}
	if r.Mode == Exclusive {
		needs = append(needs, need{"Mode", "an exclusive mode", Request{Mode: Exclusive}})
	}
	return needs
}

// limit says how much of an amount the nodes can give. It is empty for a name, and if they can give none.
func (n need) limit(p pool) string {
	switch n.field {
	case "GPU.Count":
		return atMostIfAny(largest(p, func(node NodeType) int { return node.gpusOf(n.alone.GPU) }))
	case "GPU.Memory":
		return atMostIfAny(largest(p, NodeType.largestGPU))
	case "PPN":
		return atMostIfAny(largest(p, func(node NodeType) int { return node.Cores }))
	case "Memory":
		return atMostIfAny(largest(p, func(node NodeType) Bytes { return node.Memory }))
	case "Disk":
		return atMostIfAny(largest(p, func(node NodeType) Bytes { return node.Disk }))
	}
	return ""
}

func atMostIfAny[T int | Bytes](most T) string {
	if most == 0 {
		return ""
	}
	return atMost(most)
}

func (n NodeType) largestGPU() (most Bytes) {
	for _, model := range gpuname.OnNode(n.GPUs, n.Features) {
		size, _ := gpuname.MemoryOnNode(model, n.GPUMemory, n.Features)
		most = max(most, size)
	}
	return most
}

// gpusOf returns how many GPUs of that kind a job can have on the node.
func (n NodeType) gpusOf(kind GPU) int {
	most := 0
	for _, local := range n.wordings(Request{GPU: kind}) {
		if local.GPU.Type == "" {
			return n.gpuTotal()
		}
		most = max(most, n.GPUs[local.GPU.Type])
	}
	return most
}

// alternative says what to ask for when the nodes have nothing of the kind.
func (n need) alternative(p pool) string {
	switch n.field {
	case "GPU.Type":
		if largest(p, NodeType.gpuTotal) == 0 {
			return "ask for no GPUs, as there are none"
		}
		return modelHint(gpuname.Split(n.alone.GPU.Type)[0], p)
	case "GPU.Memory":
		if largest(p, NodeType.gpuTotal) > 0 {
			return "the memory of the site's models is not known: give it in Site.GPUMemory"
		}
	case "Mode":
		return "leave it empty"
	case "Features":
		feature := n.alone.Features[0]
		if p.has(Request{GPU: GPU{Count: 1, Type: feature}}) {
			return "ask for that model in GPU.Type"
		}
		return cmp.Or(suggest.Hint(feature, p.names(func(node NodeType) []string { return node.Features })), "leave it out")
	}
	return "leave it 0, as there is none to ask for"
}

func modelHint(wanted string, p pool) string {
	models := p.names(func(n NodeType) []string {
		return append(n.gpuModels(), slices.DeleteFunc(slices.Clone(n.modelFeatures()), func(f string) bool { return !gpuname.Known(f) })...)
	})
	named := p.names(func(n NodeType) []string { return append(n.gpuModels(), n.modelFeatures()...) })
	related := slices.DeleteFunc(slices.Clone(named), func(name string) bool { return !gpuname.Related(name, wanted) })
	if len(related) > 0 {
		return "did you mean " + suggest.List(related, "or") + "?"
	}
	if _, near := suggest.Closest(wanted, named); near || len(models) == 0 {
		models = named
	}
	return cmp.Or(suggest.Hint(wanted, models), "leave it empty, as the site does not name its models")
}

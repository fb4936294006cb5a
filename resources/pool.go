package resources

import (
	"slices"
	"strings"

	"github.com/muster/muster/internal/gpuname"
)

// pool is the nodes of a queue, or of a whole site.
type pool []NodeType

// bestWording returns r in the site's words, and how many nodes could each run their part of it. A site may have
// several words for one thing, and a job can ask by only one, so each is tried. The caller's own comes first.
func (p pool) bestWording(r Request) (Request, int) {
	best, most := r, p.capacity(r)
	if most >= r.Nodes {
		return best, most
	}
	if r.GPU.Type == "" && r.GPU.Memory == 0 && len(r.Features) == 0 {
		return best, most
	}
	var tried []Request
	for _, r.GPU.Type = range gpuname.Split(r.GPU.Type) {
		candidates := []Request{r}
		for _, n := range p {
			candidates = append(candidates, n.wordings(r)...)
		}
		for _, local := range candidates {
			if slices.ContainsFunc(tried, func(t Request) bool { return t.GPU == local.GPU && slices.Equal(t.Features, local.Features) }) {
				continue
			}
			tried = append(tried, local)
			if nodes := p.capacity(local); nodes >= r.Nodes {
				return local, nodes
			} else if nodes > most {
				best, most = local, nodes
			}
		}
	}
	return best, most
}

// capacity counts the nodes that suit a request in the site's words. An unknown count is as many as anyone can ask.
func (p pool) capacity(r Request) int {
	total := 0
	for _, n := range p {
		switch {
		case !n.suits(r):
		case n.Count < 1 || n.Count > maxNodes-total:
			return maxNodes
		default:
			total += n.Count
		}
	}
	return total
}

// suits compares names exactly, as a scheduler does, which knows nothing of a GPU's memory.
func (n NodeType) suits(r Request) bool {
	gpus := n.GPUs[r.GPU.Type]
	if r.GPU.Type == "" {
		gpus = n.gpuTotal()
	}
	return within(r.PPN, n.Cores) && within(r.Memory, n.Memory) && within(r.Disk, n.Disk) && (r.Disk == 0 || !n.NoDisk) &&
		r.GPU.Count <= max(gpus, 0) && r.GPU.Memory == 0 && (r.Mode != Exclusive || !n.NoExclusive) &&
		!slices.ContainsFunc(r.Features, func(f string) bool { return !slices.Contains(n.Features, f) })
}

// within reports whether a limit, which is 0 if unknown, admits the value.
func within[T ~int | ~int64](value, limit T) bool { return limit <= 0 || value <= limit }

// wordings returns each way to say r in this node's words, or none if it lacks a feature or the GPU model.
func (n NodeType) wordings(r Request) []Request {
	features := make([]string, len(r.Features))
	for i, wanted := range r.Features {
		var ok bool
		if features[i], ok = n.feature(wanted); !ok {
			return nil
		}
	}
	r.Features = features
	if r.GPU.Type == "" && r.GPU.Memory == 0 {
		return []Request{r}
	}
	var found []Request
	add := func(model, gpuType string, more ...string) {
		size, feature := gpuname.MemoryOnNode(model, n.GPUMemory, n.Features)
		if size < r.GPU.Memory {
			return
		}
		if gpuname.Memory(model, n.GPUMemory) < r.GPU.Memory {
			more = append(more, feature)
		}
		local := r
		local.GPU.Type, local.GPU.Memory, local.Features = gpuType, 0, slices.Concat(more, features)
		found = append(found, local)
	}
	for _, wanted := range gpuname.Split(r.GPU.Type) {
		for _, model := range n.gpuModels() {
			if wanted == "" || gpuname.Same(model, wanted) {
				add(model, model)
			}
		}
		for _, feature := range n.modelFeatures() {
			if gpuname.Same(feature, wanted) || (wanted == "" && gpuname.Known(feature)) {
				add(feature, "", feature)
			}
		}
	}
	return found
}

// feature returns the node's spelling of a feature: the same, in another case, or another name of its GPU model.
func (n NodeType) feature(wanted string) (string, bool) {
	if slices.Contains(n.Features, wanted) {
		return wanted, true
	}
	for _, have := range n.Features {
		if strings.EqualFold(have, wanted) || (n.gpuTotal() > 0 && gpuname.Same(have, wanted)) {
			return have, true
		}
	}
	return "", false
}

// modelFeatures returns the features among which the GPU model is to be sought. A node whose GPUs have a model
// number of their own has none: its feature "a100" may sit beside MIG slices. A family such as "tesla" says too little.
func (n NodeType) modelFeatures() []string {
	if models := n.gpuModels(); len(models) != 1 || strings.ContainsAny(models[0], "0123456789") {
		return nil
	}
	return n.Features
}

// has reports whether any node suits r, under any wording.
func (p pool) has(r Request) bool {
	r.Nodes = 1
	_, nodes := p.bestWording(r)
	return nodes > 0
}

// suiting returns the node types that suit r, under any wording.
func (p pool) suiting(r Request) pool {
	return slices.DeleteFunc(slices.Clone(p), func(n NodeType) bool { return !pool{n}.has(r) })
}

// names returns the sorted, distinct words that list gives for the nodes.
func (p pool) names(list func(NodeType) []string) []string {
	var all []string
	for _, n := range p {
		all = append(all, list(n)...)
	}
	slices.Sort(all)
	return slices.DeleteFunc(slices.Compact(all), func(name string) bool { return name == "" })
}

// largest returns the most that any node has.
func largest[T ~int | ~int64](p pool, of func(NodeType) T) T {
	var most T
	for _, n := range p {
		most = max(most, of(n))
	}
	return most
}

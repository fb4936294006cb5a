package qsubscript

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/backends/pbs/internal/qsubopt"
	"github.com/muster/muster/internal/directive"
	"github.com/muster/muster/internal/suggest"
	"github.com/muster/muster/resources"
)

var (
	// chunkResources are consumed on a host, and so belong in select= if there is one.
	chunkResources = strings.Fields("ncpus mpiprocs mem ngpus ompthreads vmem host vnode arch naccelerators")
	jobResources   = strings.Fields("walltime cput pcput pmem pvmem place select nodes file nice software")
	// gpuModelResources are the names under which sites commonly define a GPU's model.
	gpuModelResources = strings.Fields("gpu_model gpu_type gputype gpumodel gpu_name accelerator_model")
)

func (r *reader) proRequest() {
	selection, hasSelect := r.take("select")
	nodes, hasNodes := r.take("nodes")
	place, hasPlace := r.take("place")
	var jobWide []limit
	for _, name := range chunkResources {
		if l, ok := r.take(name); ok {
			jobWide = append(jobWide, l)
		}
	}
	r.torqueHabits()
	if l, ok := r.take("mppwidth"); ok {
		r.loose(l.from, l.quoted()+" leaves the number of nodes to the scheduler", "replace it with select=N:ncpus=C")
	}
	switch {
	case hasSelect && hasNodes:
		r.Invalid(nodes.from, "PBS Pro refuses nodes= beside select=", "keep select= alone")
	case hasSelect:
		r.chunks(selection, "select", r.proChunk)
		for _, name := range gpuModelResources {
			if gpu := &r.job.Resources.GPU; gpu.Count > 0 && gpu.Type == "" {
				l, _ := r.take(name)
				gpu.Type = l.value()
			}
		}
		for _, l := range jobWide {
			r.Invalid(l.from, "PBS Pro refuses "+l.quoted()+" beside select=", "give it within select=, where it is per chunk")
		}
		if hasPlace {
			r.place(place)
		}
	case hasPlace:
		r.Invalid(place.from, "PBS Pro refuses place= without select=", "add -l select=1:ncpus=C")
	case hasNodes:
		r.oldNodes(nodes, jobWide)
	case len(jobWide) > 0:
		// Without select=, these make one chunk.
		for _, name := range gpuModelResources {
			if l, ok := r.take(name); ok {
				jobWide = append(jobWide, l)
			}
		}
		c := chunk{each: r.job.Resources}
		r.proChunk(&c, jobWide)
		r.job.Resources, r.source["Nodes"] = c.each, jobWide[0].from
		r.keepExtras(jobWide[0], "select", []chunk{c})
	}
}

// torqueHabits refuses Torque's words, which no site of PBS Pro is likely to have defined.
func (r *reader) torqueHabits() {
	for _, habit := range [][2]string{{"gpus", "select=1:ngpus=G"}, {"ppn", "select=1:ncpus=C"},
		{"procs", "select=N:ncpus=C"}, {"naccesspolicy", "place=excl"}} {
		if l, ok := r.take(habit[0]); ok {
			r.Invalid(l.from, l.quoted()+" is Torque's, and PBS Pro refuses it", "write -l "+habit[1])
		}
	}
}

func (r *reader) proChunk(c *chunk, items []limit) {
	var model limit
	seen := map[string]bool{}
	for _, item := range items {
		switch {
		case r.Full():
			return
		case !item.HasValue || item.Value == "":
			r.Invalid(item.from, item.quoted()+" in select= has no value", "write name=value; a label is name=true")
		case seen[item.Name]:
			r.Invalid(item.from, "a chunk has "+suggest.Quote(item.Name)+" twice", "keep one of them")
		case item.Name == "ncpus":
			if c.each.PPN = r.count(item, 0); strings.Trim(item.value(), "0") == "" {
				r.loose(item.from, "a chunk with no core has no meaning elsewhere", "write ncpus=1")
			}
		case item.Name == "mpiprocs":
			c.each.Ranks = r.count(item, 0)
		case item.Name == "ngpus":
			c.each.GPU.Count = r.count(item, 0)
		case item.Name == "mem":
			c.each.Memory, r.source["Memory"] = r.size(item), item.from
		case slices.Contains(gpuModelResources, item.Name) && model.Name == "":
			model = item
		case item.Name == "ppn" || item.Name == "gpus":
			r.Invalid(item.from, item.quoted()+" is Torque's, and PBS Pro refuses it", "write "+map[string]string{"ppn": "ncpus=", "gpus": "ngpus="}[item.Name])
		case slices.Contains(jobResources, item.Name):
			r.Invalid(item.from, "PBS Pro refuses "+item.quoted()+" within select=", `put a comma before it, not ":"`)
		case !r.passable(item):
		case strings.EqualFold(item.value(), "true"):
			c.each.Features = append(c.each.Features, item.Name)
		default:
			c.extras = append(c.extras, item.String())
		}
		seen[item.Name] = true
	}
	if c.each.GPU.Count > 0 {
		c.each.GPU.Type = model.value()
	} else if model.Name != "" {
		c.extras = append(c.extras, model.String())
	}
	if c.each.PPN > 0 && c.each.Ranks > c.each.PPN {
		r.loose(items[0].from, fmt.Sprintf("mpiprocs=%d puts several processes on each of %d cores", c.each.Ranks, c.each.PPN),
			"raise ncpus, or lower mpiprocs")
		c.each.Ranks = c.each.PPN
	}
}

// oldNodes reads the nodes= that PBS Pro still takes, and converts to select=.
func (r *reader) oldNodes(nodes limit, jobWide []limit) {
	r.chunks(nodes, "select", func(c *chunk, items []limit) {
		ppn, cpp := 0, 0
		for _, item := range items {
			switch {
			case !item.HasValue:
				c.each.Features = append(c.each.Features, item.Name)
			case item.Name == "ppn":
				ppn = r.count(item, 1)
			case item.Name == "cpp" || item.Name == "ncpus":
				cpp = r.count(item, 1)
			default:
				r.Invalid(item.from, "PBS Pro refuses "+item.quoted()+" within nodes=", "write -l select=N:ncpus=C:mem=M:ngpus=G")
			}
		}
		if ppn+cpp != 0 {
			c.each.Ranks, c.each.PPN = ppn, directive.Times(max(ppn, 1), max(cpp, 1))
		}
	})
	for _, l := range jobWide {
		if l.Name == "mem" {
			r.job.Resources.Memory, r.source["Memory"] = r.perNode(r.size(l)), l.from
		} else {
			r.loose(l.from, l.quoted()+" beside nodes= is a total for the job", "write -l select=N:"+l.Name+"=..., which is per node")
		}
	}
}

var (
	arrangements = []string{"free", "pack", "scatter", "vscatter"}
	sharings     = []string{"excl", "exclhost", "shared"}
)

func (r *reader) place(l limit) {
	var arrangement, sharing string
	for word := range strings.SplitSeq(l.value(), ":") {
		switch lower := strings.ToLower(word); {
		case slices.Contains(arrangements, lower) && arrangement == "":
			arrangement = lower
		case slices.Contains(sharings, lower) && sharing == "":
			sharing = lower
		case strings.HasPrefix(lower, "group=") && lower != "group=":
			r.keep(l.from, qsubopt.Setting{Name: l.Name, Value: word, HasValue: true}.String())
		default:
			r.Invalid(l.from, "PBS Pro refuses "+l.quoted(), `write one of free, pack and scatter, then perhaps ":excl" or ":shared"`)
			return
		}
	}
	request := &r.job.Resources
	request.Mode = map[string]resources.Mode{"excl": resources.Exclusive, "exclhost": resources.Exclusive, "shared": resources.Shared}[sharing]
	if chunks := request.Nodes; arrangement == "pack" && chunks > 1 {
		if slices.ContainsFunc(r.native, func(word string) bool { return strings.HasPrefix(word, "select=") }) {
			r.loose(l.from, "packed chunks have resources that cannot be added up here", "write one chunk with the sums")
		}
		request.Nodes = 1
		request.PPN = directive.Times(max(request.PPN, request.Ranks, 1), chunks)
		request.Ranks = directive.Times(max(request.Ranks, 1), chunks)
		request.Memory = directive.Times(request.Memory, chunks)
		request.GPU.Count = directive.Times(request.GPU.Count, chunks)
	}
}

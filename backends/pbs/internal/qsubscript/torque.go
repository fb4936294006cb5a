package qsubscript

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/internal/directive"
	"github.com/muster/muster/internal/gpuname"
	"github.com/muster/muster/internal/suggest"
	"github.com/muster/muster/resources"
)

var gpuModes = map[string]resources.Mode{
	"shared": resources.Shared, "default": resources.Shared,
	"exclusive_process": resources.Exclusive, "exclusive_thread": resources.Exclusive, "exclusive": resources.Exclusive,
}

func (r *reader) torqueRequest() {
	request := &r.job.Resources
	if l, ok := r.take("nodes"); ok {
		var sharing string
		l.Value, sharing, _ = strings.Cut(l.value(), "#")
		r.chunks(l, "nodes", r.torqueNode)
		if request.Mode = map[string]resources.Mode{"excl": resources.Exclusive, "shared": resources.Shared}[sharing]; sharing != "" && request.Mode == "" {
			r.Inexact(l.from, suggest.Quote("#"+sharing)+" is not carried over", `write it before the "#", with a colon`)
		}
	}
	r.outsideNodes()
	r.torqueTotals()
	if l, ok := r.take("mem"); ok && r.reading.LooseShape {
		r.size(l)
	} else if ok {
		request.Memory, r.source["Memory"] = r.perNode(r.size(l)), l.from
	}
	if l, ok := r.take("pmem"); ok {
		if perNode := directive.Times(r.size(l), max(request.PPN, 1)); perNode > request.Memory {
			request.Memory, r.source["Memory"] = perNode, l.from
		}
	}
	// Moab's feature= and naccesspolicy= say what properties and -n say to every scheduler.
	if l, ok := r.limits["feature"]; ok && !strings.ContainsAny(l.Value, "|!()") {
		r.take("feature")
		request.Features, r.source["Features"] = append(request.Features, strings.Split(l.value(), ":")...), l.from
	}
	if mode, ok := map[string]resources.Mode{"singlejob": resources.Exclusive, "shared": resources.Shared}[strings.ToLower(r.limits["naccesspolicy"].Value)]; ok {
		r.take("naccesspolicy")
		request.Mode = mode
	}
	if r.last["n"].Name+r.last["E"].Name != "" {
		request.Mode = resources.Exclusive
	}
	// A GPU model is a property like any other, so only its name can tell.
	if i := slices.IndexFunc(request.Features, gpuname.Known); i >= 0 && request.GPU.Count > 0 {
		request.GPU.Type = request.Features[i]
		if request.Features = slices.Delete(request.Features, i, i+1); len(request.Features) == 0 {
			request.Features = nil
		}
	}
}

func (r *reader) torqueNode(c *chunk, items []limit) {
	for i, item := range items {
		word := strings.ToLower(item.Name)
		mode, isMode := gpuModes[word]
		switch afterGPUs := c.each.GPU.Count > 0; {
		case item.Name == "ppn" && item.HasValue:
			c.each.PPN = r.count(item, 1)
		case item.Name == "gpus" && item.HasValue:
			c.each.GPU.Count = r.count(item, 1)
		case item.Name == "mics" && item.HasValue, afterGPUs && word == "reseterr":
			c.extras = append(c.extras, item.String())
		case item.HasValue || item.Name == "ppn" || item.Name == "gpus":
			r.Invalid(item.from, "Torque refuses "+item.quoted()+" within nodes=", nodeItemHint(item.Name))
		case isMode && afterGPUs:
			c.each.GPU.Mode = mode
		case isMode && slices.ContainsFunc(items[i:min(i+16, len(items))], func(l limit) bool { return l.Name == "gpus" }):
			r.Invalid(item.from, "before gpus=, Torque takes "+item.quoted()+" for a property of the node", "move it after gpus=")
		case afterGPUs && word == "prohibited":
			r.Invalid(item.from, "Torque refuses the GPU mode "+item.quoted(), `use "shared" or "exclusive_process"`)
		default:
			c.each.Features = append(c.each.Features, item.Name)
		}
	}
}

func nodeItemHint(name string) string {
	if meant, ok := map[string]string{"ncpus": "ppn", "ngpus": "gpus", "gpu": "gpus", "ppn": "ppn", "gpus": "gpus"}[name]; ok {
		return "write " + meant + "=N"
	}
	if slices.Contains(torqueResources, name) {
		return `put a comma before it, not ":"`
	}
	return suggest.Hint(name, []string{"ppn", "gpus"})
}

// outsideNodes refuses what means something only within nodes=, and gives the line that was meant.
func (r *reader) outsideNodes() {
	nodes := "nodes=" + cmp.Or(r.limits["nodes"].value(), "1")
	for _, name := range []string{"gpus", "ngpus", "ppn", "ncpus", "select"} {
		l, ok := r.take(name)
		if !ok {
			continue
		}
		problem, meant := "Torque refuses "+l.quoted()+" outside nodes=", nodes+":ppn="+l.value()
		switch name {
		case "gpus":
			problem = "outside nodes=, Torque accepts " + l.quoted() + " and silently ignores it: " +
				"the job may run on any node, with no GPU or with other GPUs in exclusive mode"
			meant = nodes + ":gpus=" + l.value()
		case "ngpus":
			meant = nodes + ":gpus=" + l.value()
		case "ncpus":
			if _, mixed := r.limits["nodes"]; mixed {
				problem = "Torque refuses ncpus= beside nodes="
			} else if l.value() == "1" {
				r.job.Resources.PPN = 1
				continue
			} else {
				problem = "Torque accepts " + l.quoted() + " and silently gives the job one core"
			}
		case "select":
			problem, meant = "select= is PBS Pro's: Torque accepts it and silently ignores it", "nodes=N:ppn=C:gpus=G"
		}
		r.Invalid(l.from, problem, fmt.Sprintf("write -l %.200s", meant))
	}
}

// torqueTotals refuses the resources that count cores over the whole job.
func (r *reader) torqueTotals() {
	for _, name := range []string{"procs", "size", "tpn", "trl", "mppwidth", "mppnppn", "mppdepth", "mppnodes", "mppmem"} {
		l, ok := r.take(name)
		_, hasNodes := r.limits["nodes"]
		switch {
		case !ok:
		case name == "procs" && hasNodes && strings.Contains(l.from.Value, ",procs=") && strings.Contains(l.from.Value, "nodes="):
			r.Invalid(l.from, "Torque refuses procs= in one list with nodes=", "use nodes=N:ppn=C alone")
		case name == "procs" && r.count(l, 1) == 1 && !hasNodes:
			r.job.Resources.Nodes, r.job.Resources.PPN = 1, 1
		case name != "procs" || digits.MatchString(l.value()):
			r.loose(l.from, l.quoted()+" leaves the number of nodes to the scheduler", "replace it with nodes=N:ppn=C")
			if name == "procs" {
				r.reading.Cores = directive.Number(l.value())
			}
		}
	}
}

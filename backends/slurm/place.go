package slurm

import (
	"slices"
	"strings"

	"github.com/muster/muster/backends/slurm/internal/release"
	"github.com/muster/muster/backends/slurm/internal/sbatchopt"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/getopt"
	"github.com/muster/muster/internal/hostlist"
	"github.com/muster/muster/internal/placement"
	"github.com/muster/muster/resources"
)

// ChooseGPUs has the job ask for any GPU, on the nodes that have an acceptable one. Only features can keep several
// nodes to one model.
func (d *dialect) ChooseGPUs(job executor.Job, c placement.Choice) (executor.Job, bool) {
	options, _ := sbatchopt.Parse(job.Native[backendName])
	has := func(name string) bool {
		return slices.ContainsFunc(options, func(o getopt.Option) bool { return o.Name == name })
	}
	switch r := job.Resources; {
	case d.opts.WholeNodes && d.opts.GPUOption == "":
		return job, false
	case c.Features != nil && !has("constraint") && !has("prefer"):
		expression := strings.Join(c.Features, "|")
		if r.Nodes > 1 {
			expression = "[" + expression + "]"
		}
		words := []string{"--constraint=" + expression}
		if d.knownRelease().Has(release.Option("sbatch", "prefer")) {
			// A preference that can be met takes the place of the constraint.
			words = append(words, "--prefer="+constraint(c.Features[0], r.Features))
		}
		job.Native = map[string][]string{backendName: slices.Concat(job.Native[backendName], words)}
	case c.CanAvoid && r.Nodes == 1:
		job.AvoidNodes = slices.Concat(job.AvoidNodes, c.Avoid)
	default:
		return job, false
	}
	return job, true
}

// anyGPU takes a list of models out of a request. ChooseGPUs has seen to those.
func anyGPU(r resources.Request) resources.Request {
	if placement.Open(r.GPU) {
		r.GPU.Type = ""
	}
	return r
}

// avoid joins the nodes with those of an --exclude, since Slurm keeps only the last.
func (r *nativeReader) avoid(nodes []string) {
	if len(nodes) == 0 {
		return
	}
	exclude := getopt.Option{Name: "exclude", Value: hostlist.Join(nodes), HasValue: true}
	for _, o := range r.passed {
		switch listed, readable := hostlist.Expand(o.Value); o.Name {
		case "nodelist":
			r.contradicts(o, "AvoidNodes", slices.ContainsFunc(listed, func(node string) bool { return slices.Contains(nodes, node) }))
		case "exclude":
			r.contradicts(o, "AvoidNodes", !readable)
			exclude.Value = hostlist.Join(slices.Concat(nodes, listed))
		}
	}
	r.passed = append(slices.DeleteFunc(r.passed, func(o getopt.Option) bool { return o.Name == "exclude" }), exclude)
}

package sbatchscript

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/backends/slurm/internal/release"
	"github.com/muster/muster/internal/directive"
	"github.com/muster/muster/internal/getopt"
)

// inRelease reports whether the site's release takes the option.
func (r *reader) inRelease(o getopt.Option) bool {
	problem, hint := r.site.Objection(r.table.Command, o.Name, o.Value)
	if problem != "" {
		r.Invalid(o, problem, hint)
	}
	return problem == ""
}

// releaseRules refuses the combinations that only some releases do.
func (r *reader) releaseRules() {
	has := func(name string) bool { return r.last[name].Name != "" }
	lists := func(option, resource string) bool {
		return slices.ContainsFunc(gresItems(r.last[option].Value), func(item gresItem) bool { return item.name == resource })
	}
	nodes, segment, threads := r.amount("nodes").n, r.amount("segment").n, r.amount("threads-per-core").n
	uncounted := has("ntasks-per-node") && !has("nodes") && !has("ntasks") && !has("gpus")
	for _, rule := range []struct {
		release.Trait
		broken                bool
		option, problem, hint string
	}{
		{release.GPUsPerTaskNeedsNodes, uncounted && has("gpus-per-task"),
			"gpus-per-task", "needs the number of tasks or of nodes", "add --nodes"},
		{release.GPUsPerTaskNeedsNodes, uncounted && lists("tres-per-task", "gpu"),
			"tres-per-task", "needs the number of tasks or of nodes", "add --nodes"},
		{release.ThreadsBoundTasks, r.table.Command == "sbatch" && threads > 0 && r.amount("ntasks-per-core").n > threads,
			"ntasks-per-core", "cannot exceed --threads-per-core", "lower it"},
		{release.OnePerTaskOption, has("gpus-per-task") && lists("tres-per-task", "gpu"),
			"tres-per-task", "cannot be used with --gpus-per-task", "keep one of them"},
		{release.OnePerTaskOption, has("cpus-per-task") && lists("tres-per-task", "cpu"),
			"tres-per-task", "cannot be used with --cpus-per-task", "keep one of them"},
		{release.ArbitraryTakesNoNodes, has("nodes") && strings.HasPrefix(strings.ToLower(r.last["distribution"].Value), "arbitrary"),
			"distribution", "cannot be arbitrary beside --nodes", "choose another distribution"},
		{release.OnePerNodeOption, has("gpus-per-node") && lists("gres", "gpu"),
			"gpus-per-node", "cannot be used with --gres=gpu", "keep one of them"},
		{release.SegmentsAreWhole, segment > 0 && nodes > segment && nodes%segment != 0,
			"segment", "must divide --nodes", "make --nodes a multiple of it"},
	} {
		if rule.broken && r.site.Enforces(rule.Trait) {
			r.Invalid(r.last[rule.option], fmt.Sprintf("%s in Slurm %s", rule.problem, r.site), rule.hint)
		}
	}
}

// unmetMinCPUs refuses what a newer controller does: more --mincpus than the tasks take. It still takes a job with
// GPUs or whole nodes.
func (r *reader) unmetMinCPUs(s shape) {
	_, whole := r.last["exclusive"]
	stated := r.amount("ntasks-per-node").n > 0
	taken := directive.Times(s.ranks.n, max(r.amount("cpus-per-task").n, 1))
	if r.site.Enforces(release.CoresFollowTasks) && stated && !whole && s.gpus.n == 0 && r.amount("mincpus").n > taken {
		r.Invalid(r.last["mincpus"], fmt.Sprintf("is more than the tasks take, which Slurm %s never grants", r.site), "use --cpus-per-task")
	}
}

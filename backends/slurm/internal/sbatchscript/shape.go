package sbatchscript

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/muster/muster/internal/directive"
	"github.com/muster/muster/internal/getopt"
	"github.com/muster/muster/internal/suggest"
)

// shape is how a job is spread over its nodes. What no option states or implies is zero.
type shape struct{ nodes, ranks, cores, gpus amount }

func (r *reader) amount(name string) amount {
	return amount{directive.Number(r.last[name].Value), r.last[name]}
}

// shape works out the amounts per node from Slurm's mixture of totals and amounts per node, task, socket and GPU.
func (r *reader) shape(g gpuRequest) shape {
	tasks := r.tasks(&g)
	var s shape
	for _, step := range []func(){
		func() { s.nodes = r.nodes(tasks, g) },
		func() { s.ranks = r.ranks(s.nodes, tasks) },
		func() { s.gpus = r.gpusPerNode(s, g) },
		func() { s.ranks = r.ranksByGPU(s) },
		func() { s.cores = r.cores(s) },
	} {
		if !r.Any() && !r.reading.LooseShape {
			step()
		}
	}
	if r.reading.LooseShape {
		return r.leastShape(s.nodes, tasks, g)
	}
	return s
}

// loose records an option that leaves it to Slurm how the job is spread over nodes.
func (r *reader) loose(o getopt.Option, problem, hint string) {
	r.Inexact(o, problem, hint)
	r.reading.LooseShape = true
}

// leastShape returns what each node is sure to get, and notes the totals.
func (r *reader) leastShape(nodes, tasks amount, g gpuRequest) shape {
	s := shape{nodes: nodes, cores: larger(r.amount("cpus-per-task"), r.amount("mincpus")), gpus: larger(g.perNode, g.perTask)}
	if s.gpus.n == 0 && g.total.n+g.perSocket.n > 0 {
		s.gpus = amount{1, larger(g.total, g.perSocket).from}
	}
	if _, shares := r.last["overcommit"]; !shares {
		r.reading.Cores = directive.Times(tasks.n, max(r.amount("cpus-per-task").n, 1))
	}
	r.reading.GPUs = max(g.total.n, directive.Times(tasks.n, g.perTask.n))
	return s
}

// tasks returns the total number of tasks. That and the total of GPUs may each follow from the other.
func (r *reader) tasks(g *gpuRequest) amount {
	tasks, perGPU := r.amount("ntasks"), r.amount("ntasks-per-gpu")
	switch {
	case perGPU.n > 0 && (g.perTask.n > 0 || g.perSocket.n > 0 || r.amount("ntasks-per-node").n > 0):
		r.Invalid(perGPU.from, "cannot be used with --gpus-per-task, --gpus-per-socket or --ntasks-per-node", "keep one of them")
	case perGPU.n > 0 && tasks.n > 0 && g.total.n+g.perNode.n == 0:
		g.total = r.divide(tasks, perGPU, "tasks", "GPUs")
	case tasks.n == 0 && g.total.n > 0 && g.perTask.n > 0:
		return r.divide(g.total, g.perTask, "GPUs", "tasks")
	}
	return tasks
}

// divide returns how many parts of the given size make the total.
func (r *reader) divide(total, part amount, what, parts string) amount {
	if total.n%part.n != 0 {
		r.Invalid(part.from, fmt.Sprintf("%d %s in all do not make a whole number of %s", total.n, what, parts),
			"make "+total.from.Flag()+" a multiple of it")
	}
	return amount{total.n / part.n, total.from}
}

func (r *reader) nodes(tasks amount, g gpuRequest) amount {
	if _, ok := r.last["nodes"]; ok {
		return r.statedNodes(tasks)
	}
	const fix = "add --nodes"
	perNode := r.amount("ntasks-per-node")
	hosts := amount{countHosts(r.last["nodelist"].Value), r.last["nodelist"]}
	switch file, fromFile := r.last["nodefile"]; {
	case fromFile || strings.Contains(hosts.from.Value, "/"):
		r.loose(cmp.Or(file, hosts.from), "the number of nodes is in a file", fix)
	case perNode.n > 0 && tasks.n > perNode.n && tasks.n%perNode.n != 0:
		r.loose(tasks.from, fmt.Sprintf("%d tasks at %d per node leave the last node with fewer", tasks.n, perNode.n),
			fmt.Sprintf("replace it with --nodes=%d", tasks.n/perNode.n+1))
	case tasks.n > 0 && perNode.n > 0:
		return amount{max((tasks.n-1)/perNode.n+1, hosts.n), tasks.from}
	case g.total.n > 0 && g.perNode.n > 0:
		return r.divide(g.total, g.perNode, "GPUs", "nodes")
	case hosts.n > 0:
		return hosts
	case tasks.n == 1 || (g.total.n == 1 && tasks.n > 0):
		return amount{1, tasks.from}
	case tasks.n > 1:
		r.loose(tasks.from, fmt.Sprintf("Slurm may spread %d tasks over any number of nodes", tasks.n), fix+" or --ntasks-per-node")
	case g.total.n > 1:
		r.loose(g.total.from, fmt.Sprintf("Slurm may spread %d GPUs over any number of nodes", g.total.n), fix+", or use --gpus-per-node")
	case g.perTask.n > 0 && perNode.n == 0:
		r.Invalid(g.perTask.from, "Slurm needs to know the number of tasks", "add --ntasks")
	}
	return amount{}
}

func (r *reader) statedNodes(tasks amount) amount {
	o := r.last["nodes"]
	m := forms["nodes"].pattern.FindStringSubmatch(o.Value)
	least, most := nodeCount(m[1]), nodeCount(cmp.Or(m[2], m[1]))
	if tasks.n >= least && least > 0 {
		most = min(most, tasks.n)
	}
	switch {
	case m[1] == "" || least < most:
		r.loose(o, suggest.Quote(o.Value)+" leaves the number of nodes to Slurm", "give one number")
	case least == 0 || most < least:
		r.Invalid(o, suggest.Quote(o.Value)+" is not a number of nodes", "write 1 or more")
	}
	return amount{least, o}
}

func nodeCount(text string) int {
	digits := strings.TrimRight(text, "kKmM")
	return directive.Times(directive.Number(digits), map[string]int{"": 1, "k": 1 << 10, "m": 1 << 20}[strings.ToLower(text[len(digits):])])
}

var hostPattern = regexp.MustCompile(`(?:[^,\s\[]|\[[^\]]*\])+`)
var bracketPattern = regexp.MustCompile(`\[[^\]]*\]`)

// countHosts counts the hosts of a list such as "gpu[01-04,07],big1".
func countHosts(list string) int {
	const plenty = 1 << 24
	total := 0
	seen := map[string]bool{}
	for _, host := range hostPattern.FindAllString(list, -1) {
		product := 1
		for _, bracket := range bracketPattern.FindAllString(host, -1) {
			sum := 0
			for item := range strings.SplitSeq(strings.Trim(bracket, "[]"), ",") {
				first, last, _ := strings.Cut(item, "-")
				sum = min(sum+min(max(directive.Number(last)-directive.Number(first), 0), plenty)+1, plenty)
			}
			product = min(directive.Times(product, sum), plenty)
		}
		if !seen[host] {
			seen[host], total = true, min(total+product, plenty)
		}
	}
	return total
}

func (r *reader) ranks(nodes, tasks amount) amount {
	perNode := r.amount("ntasks-per-node")
	switch {
	case tasks.n == 0 && perNode.n == 0 && nodes.n > 0:
		return r.ranksByLayout()
	case tasks.n == 0:
		return perNode
	case tasks.n < nodes.n:
		r.Invalid(tasks.from, fmt.Sprintf("Slurm would give %d of the %d nodes, one for each task", tasks.n, nodes.n),
			fmt.Sprintf("this counts the tasks of all nodes: did you mean --ntasks-per-node=%d?", tasks.n))
	case perNode.n > 0 && tasks.n > directive.Times(perNode.n, nodes.n):
		r.Invalid(tasks.from, fmt.Sprintf("%d tasks do not fit on %d nodes at %d each", tasks.n, nodes.n, perNode.n), "keep only --ntasks-per-node")
	case tasks.n%nodes.n != 0:
		r.loose(tasks.from, fmt.Sprintf("%d tasks do not divide evenly among %d nodes", tasks.n, nodes.n),
			fmt.Sprintf("replace it with --nodes=%d --ntasks-per-node=%d", nodes.n, tasks.n/nodes.n+1))
	}
	return amount{tasks.n / nodes.n, tasks.from}
}

// layout returns the sockets per node, cores per socket and threads per core that the nodes must have.
func (r *reader) layout() [3]amount {
	var layout [3]amount
	parts := append(strings.Split(r.last["extra-node-info"].Value, ":"), "", "")
	for i, name := range []string{"sockets-per-node", "cores-per-socket", "threads-per-core"} {
		o, ok := r.last[name]
		if !ok {
			o = r.last["extra-node-info"]
			o.Value = parts[i]
		}
		least, _, _ := strings.Cut(o.Value, "-")
		layout[i] = amount{directive.Number(least), o}
	}
	return layout
}

// ranksByLayout is sbatch's rule for a job with nodes but no tasks: one task on each thread of the layout.
func (r *reader) ranksByLayout() amount {
	var ranks amount
	for _, level := range r.layout() {
		if level.n > 0 {
			ranks = amount{directive.Times(max(ranks.n, 1), level.n), level.from}
		}
	}
	return ranks
}

func (r *reader) gpusPerNode(s shape, g gpuRequest) amount {
	ways := []amount{g.perNode, {directive.Times(g.perTask.n, max(s.ranks.n, 1)), g.perTask.from}}
	if g.perSocket.n > 0 {
		sockets := r.layout()[0]
		if sockets.n == 0 {
			r.Invalid(g.perSocket.from, "Slurm needs to know the number of sockets", "add --sockets-per-node, or use --gpus-per-node")
		}
		ways = append(ways, amount{directive.Times(g.perSocket.n, sockets.n), g.perSocket.from})
	}
	switch nodes := max(s.nodes.n, 1); {
	case g.total.n > 0 && g.total.n < nodes:
		r.Invalid(g.total.from, fmt.Sprintf("%d GPUs in all are too few for %d nodes", g.total.n, nodes),
			fmt.Sprintf("did you mean --gpus-per-node=%d?", g.total.n))
	case g.total.n%nodes != 0:
		r.loose(g.total.from, fmt.Sprintf("%d GPUs do not divide evenly among %d nodes", g.total.n, nodes), "use --gpus-per-node")
	default:
		ways = append(ways, amount{g.total.n / nodes, g.total.from})
	}
	var gpus amount
	for _, way := range ways {
		if way.n > 0 && gpus.n > 0 && way.n != gpus.n {
			r.Invalid(way.from, fmt.Sprintf("makes %d GPUs per node, but %s makes %d", way.n, gpus.from.Flag(), gpus.n), "keep one of them")
		} else if way.n > 0 {
			gpus = way
		}
	}
	return gpus
}

// perGPU multiplies out an option that is given for each GPU.
func (r *reader) perGPU(each, gpus amount) amount {
	if gpus.n == 0 {
		r.Invalid(each.from, "the job asks for no GPU, so this asks for nothing", "add --gpus-per-node, or remove it")
	}
	return amount{directive.Times(each.n, gpus.n), each.from}
}

func (r *reader) ranksByGPU(s shape) amount {
	each := r.amount("ntasks-per-gpu")
	if each.n == 0 {
		return s.ranks
	}
	ranks := r.perGPU(each, s.gpus)
	if ranks.n > 0 && s.ranks.n > 0 && ranks.n != s.ranks.n {
		r.Invalid(each.from, fmt.Sprintf("makes %d tasks per node, but %s makes %d", ranks.n, s.ranks.from.Flag(), s.ranks.n), "keep one of them")
	}
	return ranks
}

func (r *reader) cores(s shape) amount {
	perTask, perGPU := r.amount("cpus-per-task"), r.amount("cpus-per-gpu")
	if o, ok := r.last["overcommit"]; ok && s.ranks.n > 1 {
		r.loose(o, "puts several tasks on one core", "ask for one task, and give --overcommit to srun in the script")
	}
	cores := s.ranks
	switch {
	case perTask.n > 0 && perGPU.n > 0:
		r.Invalid(perGPU.from, "cannot be used with --cpus-per-task", "keep one of them")
	case perTask.n > 0:
		cores = amount{directive.Times(perTask.n, max(s.ranks.n, 1)), perTask.from}
	case perGPU.n > 0:
		cores = larger(cores, r.perGPU(perGPU, s.gpus))
	}
	return larger(cores, r.amount("mincpus"))
}

func larger(a, b amount) amount {
	if b.n > a.n {
		return b
	}
	return a
}

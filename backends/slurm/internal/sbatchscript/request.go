package sbatchscript

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	"github.com/muster/muster/internal/directive"
	"github.com/muster/muster/internal/getopt"
	"github.com/muster/muster/internal/suggest"
	"github.com/muster/muster/resources"
)

// request fills in the job's resources.
func (r *reader) request() {
	request := &r.job.Resources
	g := r.gpuRequest()
	s := r.shape(g)
	request.Nodes, request.Ranks, request.PPN = s.nodes.n, s.ranks.n, s.cores.n
	request.GPU = resources.GPU{Count: s.gpus.n, Type: g.model}
	request.Disk = megabytes(r.last["tmp"].Value)
	r.unmetMinCPUs(s)
	memory := r.memory(s)
	r.bindGPUs(g.perTask.n, r.amount("ntasks-per-gpu").n)
	r.walltime()
	r.mode()
	r.features()
	if r.Any() {
		return
	}
	r.Validate(*request, func(field string) getopt.Option {
		return map[string]getopt.Option{
			"Nodes": s.nodes.from, "Ranks": s.ranks.from, "PPN": s.cores.from, "GPU.Count": s.gpus.from, "GPU.Type": g.modelFrom,
			"Memory": memory, "Disk": r.last["tmp"], "Walltime": r.last["time"], "Features": r.last["constraint"],
		}[field]
	})
}

// megabytes reads a size as Slurm does: in MiB unless it says otherwise, and rounded up to those.
func megabytes(text string) resources.Bytes {
	m := size.pattern.FindStringSubmatch(text)
	if m == nil {
		return 0
	}
	n := directive.Number(m[1])
	switch strings.ToUpper(m[2]) {
	case "K":
		return directive.Times(resources.MiB, n/1024+min(n%1024, 1))
	case "G":
		return directive.Times(resources.GiB, n)
	case "T":
		return directive.Times(resources.TiB, n)
	}
	return directive.Times(resources.MiB, n)
}

// memory returns the option that it read.
func (r *reader) memory(s shape) getopt.Option {
	var given getopt.Option
	for _, name := range []string{"mem", "mem-per-cpu", "mem-per-gpu"} {
		if o, ok := r.last[name]; ok && given.Name != "" {
			r.Invalid(o, "cannot be used with "+given.Flag(), "keep one of them")
			return o
		} else if ok {
			given = o
		}
	}
	each, count := megabytes(given.Value), 1
	switch {
	case given.Name == "":
	case each == 0:
		r.Inexact(given, "0 means all the memory of whichever node the job gets", "give a size, such as --mem=64G")
	case given.Name != "mem" && r.reads(given):
		// Only Slurm can set that variable: srun refuses it beside the one for --mem.
		r.keep(given)
		count = 0
	case given.Name == "mem-per-cpu":
		count = max(s.cores.n, 1)
	case given.Name == "mem-per-gpu" && !r.Any():
		count = r.perGPU(amount{1, given}, s.gpus).n
	}
	r.job.Resources.Memory = directive.Times(each, count)
	return given
}

func (r *reader) walltime() {
	o, ok := r.last["time"]
	if !ok {
		return
	}
	r.job.Resources.Walltime = minutes(o.Value)
	if r.job.Resources.Walltime == 0 {
		r.Inexact(o, suggest.Quote(o.Value)+" asks for no limit at all", "give a time, or remove it for the site's default")
	}
	if least, ok := r.last["time-min"]; ok && !r.Exact {
		r.Inexact(least, "lets Slurm choose the time", "remove it")
		r.job.Resources.Walltime = minutes(least.Value)
	}
}

// minutes reads a time in any of Slurm's forms.
func minutes(text string) time.Duration {
	m := length.pattern.FindStringSubmatch(text)
	if m == nil {
		return 0
	}
	return directive.Duration(m[1], m[2]+m[5], m[3]+m[6]+m[8], m[4]+m[7]+m[9])
}

func (r *reader) mode() {
	o, ok := r.last["exclusive"]
	if !ok {
		return
	}
	if other, ok := r.last["oversubscribe"]; ok {
		r.Invalid(other, "cannot be used with --exclusive", "keep one of them")
	}
	if kind := strings.ToLower(cmp.Or(o.Value, "exclusive")); kind == "exclusive" || kind == "allocation" {
		r.job.Resources.Mode = resources.Exclusive
	} else {
		r.keep(o)
	}
}

var conjunction = regexp.MustCompile(`^` + listOf(`[\pL\pN_.+:=/@-]+`, "&,") + `$`)

// features reads a constraint that only says "and". Any other expression stays Slurm's own.
func (r *reader) features() {
	switch o := r.last["constraint"]; {
	case conjunction.MatchString(o.Value):
		r.job.Resources.Features = strings.FieldsFunc(o.Value, func(c rune) bool { return c == '&' || c == ',' })
	case o.Value == "" || !syntax.Literal(o, &r.Problems):
	case !wellFormedExpression(o.Value):
		r.Invalid(o, suggest.Quote(o.Value)+" is not an expression of features", `write it like "intel&ib" or "a100|h100", with no spaces`)
	default:
		r.keep(o)
	}
}

var danglingOperator = regexp.MustCompile(`\s|(?:^|[&|,(\[])(?:$|[&|,)\]])`)

func wellFormedExpression(s string) bool {
	return !danglingOperator.MatchString(s) &&
		strings.Count(s, "(") == strings.Count(s, ")") && strings.Count(s, "[") == strings.Count(s, "]")
}

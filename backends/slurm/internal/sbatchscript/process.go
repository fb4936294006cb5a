package sbatchscript

import (
	"strconv"
	"strings"

	"github.com/muster/muster/internal/directive"
	"github.com/muster/muster/internal/getopt"
	"github.com/muster/muster/internal/suggest"
)

// environment reads --export. Without it, Slurm passes on everything.
func (r *reader) environment() {
	o := r.last["export"]
	r.job.InheritEnv = o.Value == ""
	var variables []directive.Variable
	var bare bool
	items, closed := getopt.SplitList(o.Value, ',', getopt.Quotes)
	if !closed {
		r.Invalid(o, "a quote in the list is not closed", "set that variable in the script itself")
		return
	}
	for _, item := range items {
		switch item = getopt.Unquote(item); strings.ToUpper(item) {
		case "ALL":
			r.job.InheritEnv = true
		case "NIL":
			bare = true
		case "NONE", "":
		default:
			name, value, hasValue := strings.Cut(item, "=")
			variables = append(variables, directive.Variable{Name: name, Value: value, HasValue: hasValue})
		}
	}
	if syntax.Literal(o, &r.Problems) {
		r.reading.Login = !r.job.InheritEnv && !bare
		r.reading.Inherited = directive.Export(&r.job, o, variables, "--export=ALL", &r.Problems)
	}
}

// echoed are the options that sbatch repeats in a variable, and that the backend renders in other terms.
var echoed = strings.Fields("job-name gpus gpus-per-node gpus-per-task gpus-per-socket cpus-per-gpu")

func variableFor(option string) string {
	return "SLURM_" + strings.ToUpper(strings.ReplaceAll(option, "-", "_"))
}

// reads reports whether the script reads the variable in which sbatch repeats the option.
func (r *reader) reads(o getopt.Option) bool {
	return directive.Mentions(r.job.Script, variableFor(o.Name))
}

func (r *reader) echo() {
	for _, name := range echoed {
		if o, ok := r.last[name]; ok && r.reads(o) {
			directive.SetVariable(&r.job, variableFor(name), o.Value)
		}
	}
	// srun refuses this one beside the variables that the rendered options set.
	if o, ok := r.last["ntasks-per-gpu"]; ok && r.reads(o) {
		r.Inexact(o, "the script reads "+variableFor(o.Name)+", which would not be set", "write the number in its place")
	}
}

// bindGPUs states the binding that these options imply for srun. Without it, every rank would use the first GPU.
func (r *reader) bindGPUs(perTask, tasksPerGPU int) {
	_, bound := r.last["gpu-bind"]
	if bound || r.job.Resources.Ranks < 2 || (r.table.Command != "srun" && !directive.Mentions(r.job.Script, "srun")) {
		return
	}
	if perTask > 0 {
		r.native = append(r.native, "--gpu-bind=per_task:"+strconv.Itoa(perTask))
	} else if tasksPerGPU > 0 {
		r.native = append(r.native, "--gpu-bind=single:"+strconv.Itoa(tasksPerGPU))
	}
}

func (r *reader) array() {
	o, ok := r.last["array"]
	if !ok {
		return
	}
	if list, throttle, _ := strings.Cut(o.Value, "%"); strings.HasPrefix(list, "[") && strings.HasSuffix(list, "]") {
		o.Value = strings.TrimSuffix(list[1:len(list)-1]+"%"+throttle, "%")
	}
	a, ok := directive.ReadArray(o, `write it like "0-99", "1,3,7", "0-99:2" or "0-99%10"`, &r.Problems)
	if !ok {
		return
	}
	r.job.Tasks = a.Tasks("SLURM_ARRAY_TASK_ID", map[string]string{
		"SLURM_ARRAY_TASK_COUNT": strconv.Itoa(len(a.Indices)),
		"SLURM_ARRAY_TASK_MIN":   strconv.Itoa(a.Indices[0]),
		"SLURM_ARRAY_TASK_MAX":   strconv.Itoa(a.Indices[len(a.Indices)-1]),
		"SLURM_ARRAY_TASK_STEP":  strconv.Itoa(step(o.Value)),
	})
	if a.Throttle > 0 {
		o.Value = "%" + strconv.Itoa(a.Throttle)
		r.keep(o)
	}
}

// step is what Slurm reports as an array's step: the number after the first colon.
func step(array string) int {
	_, rest, _ := strings.Cut(array, ":")
	if end := strings.IndexAny(rest, ",%"); end >= 0 {
		rest = rest[:end]
	}
	return max(directive.Number(rest), 1)
}

// output reads --output and --error. They become Stdout and Stderr if they name the same files in every run.
func (r *reader) output() {
	stdout, stderr := r.last["output"], r.last["error"]
	literal := r.job.Tasks == nil
	for _, o := range []*getopt.Option{&stdout, &stderr} {
		if strings.EqualFold(o.Value, "none") {
			o.Value = "/dev/null"
		}
		if strings.HasSuffix(o.Value, "/") || o.Value == "." {
			r.Invalid(*o, suggest.Quote(o.Value)+" is a directory, so the job would fail at its start", "add a file name, such as %x-%j.out")
		}
		literal = literal && !strings.ContainsAny(o.Value, `%\`)
	}
	if !literal {
		for _, o := range []getopt.Option{stdout, stderr} {
			if o.Value != "" {
				r.keep(o)
			}
		}
		return
	}
	r.job.Stdout, r.job.Stderr = stdout.Value, stderr.Value
	if stderr.Value == "" {
		r.job.Stderr = stdout.Value
	}
}

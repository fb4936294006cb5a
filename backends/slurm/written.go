package slurm

import (
	"context"
	"errors"
	"os/exec"
	"slices"
	"strings"

	"github.com/muster/muster/backends/slurm/internal/sbatchopt"
	"github.com/muster/muster/backends/slurm/internal/sbatchscript"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster"
	"github.com/muster/muster/internal/directive"
	"github.com/muster/muster/internal/getopt"
	"github.com/muster/muster/internal/refusal"
	"github.com/muster/muster/internal/suggest"
	"github.com/muster/muster/resources"
)

// The options that say each part of a request.
var (
	shapeNames = strings.Fields(`nodes ntasks ntasks-per-node ntasks-per-gpu cpus-per-task cpus-per-gpu mincpus overcommit
		gres gpus gpus-per-node gpus-per-task gpus-per-socket tres-per-task gpu-bind`)
	memoryNames = []string{"mem", "mem-per-cpu", "mem-per-gpu"}
	timeNames   = []string{"time", "time-min"}
)

// written is a parsed script's request, as far as its caller has left it alone. The zero value is none.
type written struct {
	directive.Reading
	kept []string // the names of the options that go to sbatch as they were written
}

func readWritten(job executor.Job, request resources.Request) (w written, err error) {
	if job.Written.Scheduler == "" {
		return w, nil
	}
	if w.Reading, err = sbatchscript.Again(job); err != nil {
		return w, refusal.Invalid("Written", "is not what a parser has left: "+strings.ReplaceAll(err.Error(), "\n", "; "), "parse the script again, or clear it")
	}
	same := w.SameShape(request) && !job.EachRank
	if w.LooseShape && (!same || job.Pack != executor.Pack{}) {
		return w, refusal.Unsupported("Resources", "the script leaves its shape to Slurm, so only the script can change that", job.Written.Inexact)
	}
	keep := func(unchanged bool, names ...string) {
		if unchanged {
			w.kept = append(w.kept, names...)
		}
	}
	keep(same, shapeNames...)
	keep(w.Resources.Memory == request.Memory && (same || w.option("mem").Name != ""), memoryNames...)
	keep(w.Resources.Walltime == request.Walltime, timeNames...)
	keep(len(request.Features) > 0 && slices.Equal(w.Resources.Features, request.Features), "constraint")
	return w, nil
}

func (w written) keeps(name string) bool { return slices.Contains(w.kept, name) }

// option returns the one of that name that counts.
func (w written) option(name string) (last getopt.Option) {
	for _, o := range w.Options {
		if o.Name == name {
			last = o
		}
	}
	return last
}

// words returns the options that go to sbatch as they were written.
func (w written) words() (words []string) {
	for _, o := range w.Options {
		if w.keeps(o.Name) {
			words = append(words, o.Args()...)
		}
	}
	return words
}

// rest returns the job's native options, less what the parser put there of the parts that are kept.
func (w written) rest(native []string) []string {
	parsed, _ := sbatchopt.Parse(w.Native[backendName])
	for _, o := range parsed {
		// Once the time is the caller's, the script's least time means nothing. Submit never waits. Render checks the cluster.
		if w.keeps(o.Name) || o.Name == "time-min" || o.Name == "wait" || o.Name == "clusters" || readsNothing(o) {
			native = slices.DeleteFunc(slices.Clone(native), func(word string) bool { return word == strings.Join(o.Args(), " ") })
		}
	}
	return native
}

// readsNothing reports whether the option asks for the empty input that every job has.
func readsNothing(o getopt.Option) bool {
	return o.Name == "input" && (strings.EqualFold(o.Value, "none") || o.Value == "/dev/null")
}

// checkCluster lets a script name the cluster that the executor watches. A job on any other would be lost to it.
func (d *dialect) checkCluster(ctx context.Context, w written) (notes []string, err error) {
	wanted := w.option("clusters").Value
	if wanted == "" {
		return nil, nil
	}
	own, err := d.ClusterName(ctx)
	names := strings.Split(strings.ToLower(wanted), ",")
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return []string{"the script runs only where the cluster is one of --clusters=" + wanted}, nil
	case err != nil:
		return nil, err
	case !slices.Contains(names, strings.ToLower(own)) && !slices.Contains(names, "all"):
		return nil, refusal.Unsatisfiable(nativeField, "--clusters names "+suggest.Quote(wanted)+", and this is "+suggest.Quote(own),
			"set SLURM_CLUSTERS to one of them in Options.Env, or remove the option")
	case len(names) > 1 || names[0] == "all":
		return []string{"of --clusters=" + wanted + ", only " + own + " is tried"}, nil
	}
	return nil, nil
}

// without takes the parts that are kept out of rendered options.
func (w written) without(options []string, native nativeOptions) []string {
	return slices.DeleteFunc(options, func(option string) bool {
		name, _, _ := strings.Cut(strings.TrimPrefix(option, "--"), "=")
		// The caller's own --gres or --constraint has been joined with the script's.
		joined := (name == "gres" && len(native.gres) > 0) || (name == "constraint" && native.constraint != "")
		return w.keeps(name) && !joined
	})
}

// describe returns how the script expects to be run.
func (w written) describe(job executor.Job, native nativeOptions) *cluster.Script {
	if job.Written.Scheduler == "" {
		return nil
	}
	s := &cluster.Script{
		Inherited: w.Inherited, Login: w.Login && !job.InheritEnv, LooseShape: w.LooseShape, KeepsTime: w.keeps("time"),
		Indices: directive.Indices(job, "SLURM_ARRAY_TASK_ID"), Requeues: native.requeues(), FileOptions: fileOptions(job, native),
	}
	if export := w.option("export"); export.Name != "" && w.InheritEnv == job.InheritEnv {
		// The job's own srun goes by this.
		s.Env, s.Bare = []string{"SLURM_EXPORT_ENV=" + export.Value}, !job.InheritEnv
	}
	return s
}

// fileOptions has Slurm itself open the job's files, by default slurm-%j.out. It never returns nil.
func fileOptions(job executor.Job, native nativeOptions) []string {
	options := append([]string{}, native.files...)
	for _, file := range [][2]string{{"--output=", job.Stdout}, {"--error=", job.Stderr}} {
		if file[1] != "" && (file[0] == "--output=" || job.Stderr != job.Stdout) {
			options = append(options, file[0]+logPattern(cluster.Submission{Native: cluster.Native{Log: file[1]}}))
		}
	}
	return options
}

// batchOptions name the job as sbatch would, and have Slurm make the environment that it would. The values that the
// script exports stay off the command line: any list has the same effect on Slurm.
func (w written) batchOptions(job executor.Job) (options []string) {
	if job.Written.Scheduler == "" {
		return nil
	}
	if job.Name == "" {
		options = append(options, "--job-name=sbatch")
	}
	switch {
	case job.InheritEnv && strings.Contains(w.option("export").Value, ","):
		options = append(options, "--export=ALL,PATH")
	case job.InheritEnv:
		options = append(options, "--export=ALL")
	case w.Login:
		options = append(options, "--export=NONE")
	}
	return options
}

package slurm

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/backends/slurm/internal/release"
	"github.com/muster/muster/backends/slurm/internal/sbatchopt"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster"
	"github.com/muster/muster/internal/directive"
	"github.com/muster/muster/internal/refusal"
	"github.com/muster/muster/internal/round"
	"github.com/muster/muster/internal/timespan"
	"github.com/muster/muster/resources"
)

//go:embed hooks.sh
var hooks string

func (d *dialect) Render(ctx context.Context, job executor.Job, request resources.Request) (cluster.Rendering, error) {
	site := d.release(ctx)
	job = d.settleNames(job)
	sites, own := d.splitNative(job)
	w, err := readWritten(job, request)
	if err != nil {
		return cluster.Rendering{}, err
	}
	clusterNotes, err := d.checkCluster(ctx, w)
	if err != nil {
		return cluster.Rendering{}, err
	}
	native, err := readNative(site, job, request, sites, w.rest(own))
	if err != nil {
		return cluster.Rendering{}, err
	}
	var coreNotes []string
	if !w.keeps("nodes") {
		if request, coreNotes, err = d.roundCores(ctx, site, job.Queue, request); err != nil {
			return cluster.Rendering{}, err
		}
	}
	request, notes := roundUp(request)
	asked, gpuOption, prepare := anyGPU(request), cmp.Or(d.opts.GPUOption, "gres"), ""
	if d.opts.WholeNodes && !w.keeps("nodes") {
		if asked.Memory, asked.Mode = 0, resources.Exclusive; d.opts.GPUOption == "" && request.GPU.Count > 0 {
			if job.Queue == "" {
				return cluster.Rendering{}, refusal.Unsatisfiable("Queue", "at this site only the queue gives a job GPUs", "name one whose nodes have them")
			}
			asked.GPU, prepare = resources.GPU{}, showDevices(request.GPU.Count)
		}
		notes = append(notes, "the job gets whole nodes, so its memory and GPUs are those of the queue's nodes")
	} else if request.Mode == resources.Exclusive && request.Memory == 0 && !native.sizesMemory() && w.option("mem").Name == "" {
		notes = append(notes, "an exclusive job has all of a node's cores and GPUs, but only the site's default memory: set Memory, or --mem=0 in Native for all of it")
	}
	options := slices.Concat(w.words(), w.without(slices.Concat(shapeOptions(asked), nodeOptions(asked, native, gpuOption)), native), placeOptions(job))
	return cluster.Rendering{
		Backend:   backendName,
		Options:   slices.Concat(options, native.words(), w.batchOptions(job)),
		Script:    w.describe(job, native),
		Resources: request,
		Notes:     slices.Concat(clusterNotes, coreNotes, notes, native.notes),
		Shell:     shellCommand(site, request, options, native),

		Stdout:   native.stdout,
		Stderr:   native.stderr,
		Append:   native.appends,
		Throttle: native.throttle,

		Launcher:             launcher(request, native),
		LauncherRelaysOutput: true,
		WarnsWithTerm:        native.warnsWithTerm(),
		Punctual:             true,
		Hooks:                hooks + unsetVariables(job) + prepare,
	}, nil
}

// showDevices returns shell that lists a job's GPUs where Slurm, which has granted none, does not.
func showDevices(count int) string {
	devices := make([]string, count)
	for i := range devices {
		devices[i] = strconv.Itoa(i)
	}
	return `export CUDA_VISIBLE_DEVICES="${CUDA_VISIBLE_DEVICES:-` + strings.Join(devices, ",") + "}\"\n"
}

// roundUp brings a request to Slurm's units: minutes and mebibytes.
func roundUp(r resources.Request) (resources.Request, []string) {
	var notes []string
	size := func(field string, b *resources.Bytes) {
		if rounded := round.Up(*b, resources.MiB); rounded != *b {
			notes = append(notes, fmt.Sprintf("%s was rounded up from %s to %s: Slurm counts whole MiB", field, *b, rounded))
			*b = rounded
		}
	}
	size("Memory", &r.Memory)
	size("Disk", &r.Disk)
	if rounded := round.Up(r.Walltime, time.Minute); rounded != r.Walltime {
		notes = append(notes, fmt.Sprintf("Walltime was rounded up from %s to %s: Slurm counts whole minutes",
			timespan.Format(r.Walltime), timespan.Format(rounded)))
		r.Walltime = rounded
	}
	return r, notes
}

// rankOptions are spelt out for srun too, as some releases do not pass --cpus-per-task on to it.
func rankOptions(r resources.Request) []string {
	options := []string{"--nodes=" + strconv.Itoa(r.Nodes), "--ntasks-per-node=" + strconv.Itoa(r.Ranks)}
	if r.PPN%r.Ranks == 0 {
		options = append(options, "--cpus-per-task="+strconv.Itoa(r.PPN/r.Ranks))
	}
	return options
}

func shapeOptions(r resources.Request) []string {
	options := rankOptions(r)
	if r.PPN%r.Ranks != 0 {
		// Alone, since with --cpus-per-task Slurm rounds this down to whole tasks.
		options = append(options, "--mincpus="+strconv.Itoa(r.PPN))
	}
	if r.Memory > 0 {
		options = append(options, fmt.Sprintf("--mem=%dM", r.Memory/resources.MiB))
	}
	if r.Walltime > 0 {
		minutes := int64(r.Walltime / time.Minute)
		options = append(options, fmt.Sprintf("--time=%d-%02d:%02d:00", minutes/(24*60), minutes/60%24, minutes%60))
	}
	return options
}

// nodeOptions says nothing of Shared, which is Slurm's default (--oversubscribe would share the very cores), nor of
// GPU.Mode: a job's GPUs are its own, which satisfies either mode.
func nodeOptions(r resources.Request, native nativeOptions, gpuOption string) []string {
	var options []string
	if r.Disk > 0 {
		options = append(options, fmt.Sprintf("--tmp=%dM", r.Disk/resources.MiB))
	}
	gres := native.gres
	switch counted := func(n int) string { return strings.TrimPrefix(r.GPU.Type+":"+strconv.Itoa(n), ":") }; {
	case r.GPU.Count == 0:
	case gpuOption == "gres":
		gres = append([]string{"gpu:" + counted(r.GPU.Count)}, gres...)
	case gpuOption == "gpus" && r.Nodes == 1:
		options = append(options, "--gpus="+counted(r.GPU.Count))
	default: // --gpus alone could give the nodes unlike numbers
		options = append(options, "--gpus-per-node="+counted(r.GPU.Count))
	}
	if len(gres) > 0 {
		options = append(options, "--gres="+strings.Join(gres, ","))
	}
	if c := constraint(native.constraint, r.Features); c != "" {
		options = append(options, "--constraint="+c)
	}
	if r.Mode == resources.Exclusive {
		options = append(options, "--exclusive")
	}
	return options
}

// constraint puts the expression first, since Slurm reads from left to right and its brackets do not nest.
func constraint(expression string, features []string) string {
	switch {
	case expression == "":
		return strings.Join(features, "&")
	case len(features) > 0 && strings.Contains(expression, "|") && !strings.ContainsAny(expression, "[("):
		expression = "(" + expression + ")"
	}
	return strings.Join(append([]string{expression}, features...), "&")
}

func placeOptions(job executor.Job) []string {
	var options []string
	if job.Queue != "" {
		options = append(options, "--partition="+job.Queue)
	}
	if job.Account != "" {
		options = append(options, "--account="+job.Account)
	}
	if job.QOS != "" {
		options = append(options, "--qos="+job.QOS)
	}
	return options
}

// shellCommand uses srun alone where the shell would so get the whole allocation. Otherwise it uses an interactive
// step, which sees all of it and takes none, so that srun or mpirun can start ranks from the shell.
func shellCommand(site release.Release, r resources.Request, options []string, native nativeOptions) []string {
	terminal := []string{"--pty", "/bin/sh", "-c", `exec "${SHELL:-/bin/sh}"`}
	if r.Nodes*r.Ranks == 1 && r.Mode != resources.Exclusive && !native.has("exclusive") {
		return slices.Concat([]string{"srun"}, options, native.wordsFor(site, sbatchopt.Srun()), terminal)
	}
	return slices.Concat([]string{"salloc"}, options, native.wordsFor(site, sbatchopt.Salloc()),
		[]string{"srun", "--interactive", "--preserve-env"}, terminal)
}

// launcher overrides the site's KillOnBadExit and WaitTime: the job script decides when ranks are stopped.
func launcher(r resources.Request, native nativeOptions) []string {
	command := slices.Concat([]string{"srun"}, rankOptions(r), []string{
		"--ntasks=" + strconv.Itoa(r.Nodes*r.Ranks), "--kill-on-bad-exit=0", "--wait=0", "--input=none", "--export=ALL", "--quiet",
	})
	if !native.has("distribution") {
		command = append(command, "--distribution=block")
	}
	return command
}

func (d *dialect) Command(b cluster.Submission) []string {
	// The script enters the job's directory again: where that is missing, Slurm would run the job in /tmp.
	command := []string{"sbatch", "--parsable", "--ignore-pbs", "--job-name=" + b.Name, "--no-requeue", "--chdir=" + cmp.Or(b.Dir, "/")}
	if !b.OwnFiles {
		command = append(command, "--output="+logPattern(b), "--open-mode=append")
	}
	command = append(command, exportOptions(d.knownRelease(), b)...)
	if b.Indices != nil {
		var runs []string
		for _, run := range directive.Runs(b.Indices) {
			runs = append(runs, run.String())
		}
		array := "--array=" + strings.Join(runs, ",")
		if b.Throttle > 0 {
			array += "%" + strconv.Itoa(b.Throttle)
		}
		command = append(command, array)
	}
	var dependencies []string
	if len(b.After) > 0 {
		order := "afterany"
		for _, parent := range b.After {
			number, _ := splitID(parent.SubmissionID)
			order += ":" + number
		}
		dependencies = append(dependencies, order)
	}
	for _, option := range b.Options {
		if value, found := strings.CutPrefix(option, "--dependency="); found {
			dependencies = append(dependencies, value)
		} else {
			command = append(command, option)
		}
	}
	if len(dependencies) > 0 {
		command = append(command, "--dependency="+strings.Join(dependencies, ","))
	}
	if b.ScriptFile != "" {
		// Slurm shows this path for as long as it knows the job, whatever is done to the job's name.
		command = append(command, b.ScriptFile)
	}
	return command
}

// logPattern escapes the log's path. A backslash turns all of Slurm's patterns off, so an array then has no logs.
func logPattern(b cluster.Submission) string {
	switch backslash := strings.Contains(b.Log, `\`); {
	case b.Log == "" || backslash && b.Indices != nil:
		return "/dev/null"
	case backslash:
		return strings.ReplaceAll(b.Log, `\`, `\\`)
	case b.Indices != nil:
		return strings.ReplaceAll(b.Log, "%", "%%") + ".%a"
	}
	return strings.ReplaceAll(b.Log, "%", "%%")
}

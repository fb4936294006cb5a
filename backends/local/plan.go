package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	"github.com/muster/muster/backends/local/internal/machine"
	"github.com/muster/muster/backends/local/internal/proc"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/container"
	"github.com/muster/muster/internal/launch"
	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/resources"
)

func (b *backend) Plan(ctx context.Context, checked executor.CheckedJob) (executor.Plan, error) {
	r, err := b.prepare(ctx, checked)
	if err != nil {
		return executor.Plan{}, err
	}
	// An input might come from a parent that has yet to be submitted.
	if _, err := b.resolveFiles(r.job); err != nil && !errors.Is(err, executor.ErrNotFound) {
		return executor.Plan{}, err
	}
	return executor.Plan{Native: r.render(), Notes: append(r.notes(), container.Notes(r.job)...)}, nil
}

// render shows what is run as a shell would write it, though none is involved. It leaves out the variables.
func (r *recipe) render() string {
	var b strings.Builder
	fmt.Fprintf(&b, "cd %s\n", shell.Quote(r.dir))
	if r.setup != "" {
		b.WriteString(strings.TrimSuffix(r.setup, "\n") + "\n")
	}
	b.WriteString(container.Describe(r.job))
	command := r.job.Command
	if r.job.Script != "" {
		command = append(launch.Interpreter(r.job.Script), scriptName)
	}
	b.WriteString(shell.Join(command))
	if r.job.Tasks != nil {
		b.WriteString(` "$@"`)
	}
	if r.stdout != "" {
		b.WriteString(" >" + shell.Quote(r.stdout))
	}
	if r.stderr != "" {
		b.WriteString(" 2>" + shell.Quote(r.stderr))
	}
	if r.job.Script != "" {
		fmt.Fprintf(&b, "\n\n# %s:\n%s", scriptName, strings.TrimSuffix(r.job.Script, "\n"))
	}
	return b.String() + "\n"
}

// notes says what is asked for and cannot be enforced.
func (r *recipe) notes() (notes []string) {
	if !proc.Runs {
		return []string{"the local backend cannot run jobs on " + runtime.GOOS + ": Submit will refuse this one"}
	}
	note := func(applies bool, text string) {
		if applies {
			notes = append(notes, text)
		}
	}
	asked := r.job.Resources
	_, picksGPUs := r.job.Env[machine.VisibleDevices]
	note(true, "cores are set aside for the job, but nothing keeps it from using more")
	note(asked.Memory > 0 && proc.TracksTrees, "memory is measured several times a second, so a shorter peak may pass unseen")
	note(asked.Memory > 0 && !proc.TracksTrees, "memory is set aside for the job, but neither limited nor measured on "+runtime.GOOS)
	note(asked.Disk > 0, "disk is set aside on the file system of the temporary directory, but not limited")
	note(asked.Mode == resources.Exclusive, "the job excludes this executor's other jobs, not other programs")
	note(asked.GPU.Count > 0, "GPUs are given through "+machine.VisibleDevices+"; their compute mode is left as it is")
	note(picksGPUs, "Env sets "+machine.VisibleDevices+", so the job may use GPUs that are given to others")
	note(r.hardware.gpuErr != nil, fmt.Sprintf("no GPUs were found: %v", r.hardware.gpuErr))
	note(r.job.Pack != executor.Pack{}, fmt.Sprintf("Pack makes no allocations here: up to %d tasks run at once, each with its own resources",
		r.job.Pack.Allocations*r.job.Pack.Slots))
	note(r.job.Pack.Walltime > 0, "Pack.Walltime limits only a task that has no Walltime")
	note(signal.Ignored(os.Interrupt), "this process ignores SIGINT, as one that a script starts in the background does, and so will the job")
	note(signal.Ignored(syscall.SIGHUP), "this process ignores SIGHUP, as under nohup, and so will the job")
	note(!proc.TracksTrees, "on "+runtime.GOOS+", a process that leaves the job's process group outlives the job")
	note(!proc.Guarded(), "without /bin/sh, the job would outlive this process if that were killed")
	return notes
}

// Package slurm runs jobs on Slurm 20.11 or later, through its own commands: sbatch, squeue, scancel, sinfo, scontrol
// and, where the site keeps accounts, sacct and sacctmgr.
//
// It needs a directory that both the caller and the nodes can write, and nothing installed on the nodes. Each job
// leaves its outcome in that directory, so the outcome is still known after Slurm has forgotten the job, and to any
// later process. [ParseScript] and [ParseArgs] turn an existing batch script or command line into a job, and package
// slurmtest starts a real cluster for a test. docs/slurm.md is the manual.
package slurm

import (
	"slices"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster"
	"github.com/muster/muster/internal/refusal"
	"github.com/muster/muster/internal/suggest"
)

// backendName is the name in Plan.Backend, and the key in Job.Native.
const backendName = "slurm"

// New returns an executor for the cluster that Slurm's commands reach. It contacts nothing.
func New(opts Options) (executor.Executor, error) {
	if !slices.Contains([]string{"", "gres", "gpus-per-node", "gpus"}, opts.GPUOption) {
		return nil, refusal.Invalid("Options.GPUOption", suggest.Quote(opts.GPUOption)+" is unknown", `use "gres", "gpus-per-node" or "gpus"`)
	}
	return cluster.New(cluster.Options{
		QOS:         true,
		Name:        backendName,
		Site:        opts.Site,
		StateDir:    opts.StateDir,
		SSH:         opts.SSH,
		Env:         opts.Env,
		Logger:      opts.Logger,
		Poll:        opts.Poll,
		RecordGrace: opts.RecordGrace,
		Timeout:     opts.Timeout,
	}, func(s cluster.Session) cluster.Dialect { return newDialect(s, opts) })
}

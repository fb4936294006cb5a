// Package slurm runs jobs on Slurm 20.11 or later, through its own commands: sbatch, squeue, scancel, sinfo, scontrol
// and, where the site keeps accounts, sacct and sacctmgr.
//
// It needs a directory that both the caller and the nodes can write, and nothing installed on the nodes. Each job
// leaves its outcome in that directory, so the outcome is still known after Slurm has forgotten the job, and to any
// later process. [ParseScript] and [ParseArgs] turn an existing batch script or command line into a job, and package
// slurmtest starts a real cluster for a test. docs/slurm.md is the manual.
package slurm

import (
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster"
)

// backendName is the name in Plan.Backend, and the key in Job.Native.
const backendName = "slurm"

// New returns an executor for the cluster that Slurm's commands reach. It contacts nothing.
func New(opts Options) (executor.Executor, error) {
	return cluster.New(cluster.Options{
		Name:        backendName,
		Site:        opts.Site,
		StateDir:    opts.StateDir,
		SSH:         opts.SSH,
		Env:         opts.Env,
		Logger:      opts.Logger,
		Poll:        opts.Poll,
		RecordGrace: opts.RecordGrace,
		Timeout:     opts.Timeout,
	}, func(s cluster.Session) cluster.Dialect { return newDialect(s, opts.Site.Inventory) })
}

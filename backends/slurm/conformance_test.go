package slurm_test

import (
	"testing"

	"github.com/muster/muster/backends/slurm"
	"github.com/muster/muster/backends/slurm/slurmtest"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/executor/executortest"
	"github.com/muster/muster/internal/testing/nfslab"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	opts := slurmtest.Start(t)
	executortest.Conformance(t, executortest.Suite{
		Open: func(site executor.Site) (executor.Executor, error) {
			opts := opts
			opts.Site = site
			return slurm.New(opts)
		},
		Require: executor.Capabilities{
			InheritEnv: true, OutputFiles: true, Queue: true, Account: true, MultiNode: true, Ranks: true, Disk: true,
			GPU: true, Features: true, EachRank: true, Tasks: true, After: true, Resume: true, Grace: true,
			Native: true, Signal: true, Files: true,
		},
		Dir: nfslab.Dir(), Parallel: nfslab.Choose(0, 3), Timeout: patience,
	})
}

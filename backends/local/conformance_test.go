//go:build unix

package local_test

import (
	"testing"

	"github.com/muster/muster/backends/local"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/executor/executortest"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	stateDir := t.TempDir()
	executortest.Conformance(t, executortest.Suite{
		Open: func(site executor.Site) (executor.Executor, error) {
			return local.New(local.Options{Site: site, StateDir: stateDir, Cores: 4})
		},
		Require: executor.Capabilities{
			InheritEnv: true, OutputFiles: true, Ranks: true, EachRank: true, Tasks: true, After: true, Resume: true,
			Grace: true, Signal: true, Files: true,
		},
		CloseEndsJobs: true,
	})
}

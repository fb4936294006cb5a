package pbs_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/pbs"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/executor/executortest"
	"github.com/muster/muster/internal/testing/loadtest"
	"github.com/muster/muster/internal/testing/pbslab"
	"github.com/muster/muster/internal/testing/testtool"
)

func TestConformance(t *testing.T) {
	everywhere(t, func(s *site) {
		executortest.Conformance(s.T, executortest.Suite{
			Open: func(at executor.Site) (executor.Executor, error) {
				opts := s.opts
				opts.Site.Namespace, opts.Site.Setup = at.Namespace, at.Setup
				return pbs.New(opts)
			},
			Require: executor.Capabilities{
				InheritEnv: true, OutputFiles: true, MultiNode: true, Ranks: true, EachRank: true,
				Tasks: true, After: true, Resume: true, Grace: true, Signal: true, Files: true,
			},
			// The second tier is about the job script, which the dialects share.
			LifeCycleOnly: strings.HasSuffix(s.Name(), "/"+pbslab.Torque) && !testtool.Long(),
			Dir:           s.dir,
			Timeout:       s.patience,
		})
	})
}

func TestUsage(t *testing.T) {
	dearly(t, func(s *site) {
		ex, err := pbs.New(s.opts)
		require.NoError(s.T, err)
		defer ex.Close()
		loadtest.Check(s.T, ex)
	})
}

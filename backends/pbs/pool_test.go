package pbs_test

import (
	"testing"
	"time"

	"github.com/muster/muster/backends/pbs"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/executor/executortest"
	"github.com/muster/muster/internal/testing/testtool"
	"github.com/muster/muster/resources"
)

func TestPoolConformance(t *testing.T) {
	dearly(t, func(s *site) {
		executortest.Conformance(s.T, executortest.Suite{
			Open: func(at executor.Site) (executor.Executor, error) {
				opts := s.opts
				opts.Site.Namespace, opts.Site.Setup = at.Namespace, at.Setup
				opts.Site.Pool = executor.Pool{Allocations: 2, Idle: time.Second, Resources: resources.Request{PPN: 2, Memory: resources.GiB, Walltime: time.Hour}}
				return pbs.New(opts)
			},
			Require:       executor.Capabilities{InheritEnv: true, OutputFiles: true, Tasks: true, After: true, Grace: true, Signal: true, Files: true},
			Dir:           s.dir,
			LifeCycleOnly: !testtool.Long(),
			Timeout:       s.patience,
		})
	})
}

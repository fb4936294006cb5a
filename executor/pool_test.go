package executor_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

func TestABadPoolIsRefusedByItsField(t *testing.T) {
	for field, spoil := range map[string]func(*executor.Pool){
		"Site.Pool.Allocations: is negative":       func(p *executor.Pool) { p.Allocations = -1 },
		"Site.Pool.Allocations":                    func(p *executor.Pool) { p.Allocations = 1001 },
		"Site.Pool.Idle":                           func(p *executor.Pool) { p.Idle = 30 },
		"Site.Pool.Resources.Walltime: is missing": func(p *executor.Pool) { p.Resources.Walltime = 0 },
		"Site.Pool.Resources: an allocation is":    func(p *executor.Pool) { p.Resources.Nodes = 2 },
		"Site.Pool.Resources.PPN":                  func(p *executor.Pool) { p.Resources.PPN = -1 },
	} {
		pool := executor.Pool{Allocations: 1, Resources: resources.Request{Walltime: time.Hour}}
		spoil(&pool)
		_, err := executor.New(newStub(), executor.Options{Site: executor.Site{Pool: pool}})
		require.ErrorIs(t, err, resources.ErrInvalid, field)
		assert.ErrorContains(t, err, field)
	}
}

package local_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/local"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/loadtest"
	"github.com/muster/muster/resources"
)

func TestUsage(t *testing.T) {
	t.Parallel()
	ex, err := local.New(local.Options{Cores: 4, Memory: 8 * resources.GiB, GPUs: []string{"gtx680", "t4", "a100"}})
	require.NoError(t, err)
	defer ex.Close()
	loadtest.Check(t, ex)

	orphan := loadtest.Job("")
	orphan.Command[2] = `mkfifo done; ( (` + loadtest.Load + `sleep 1; echo >done) & ); read -r x <done`
	orphan.Dir, orphan.Resources.GPU = t.TempDir(), resources.GPU{Count: 1, Type: "gtx680|h100|a100|t4", Memory: 10 * resources.GiB}
	s, err := executor.Run(t.Context(), ex, orphan)
	require.NoError(t, err)
	assert.InEpsilon(t, loadtest.Time(t, ex, s.ID).Seconds(), s.CPUTime.Seconds(), 0.1, "nobody waits for an orphan")
	assert.Equal(t, "a100", s.GPUType)
}

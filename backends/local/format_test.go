//go:build unix

package local_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster/muster/backends/local"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/oldstate"
)

func TestFormat1Opens(t *testing.T) {
	t.Parallel()
	kept := oldstate.Unpack(t, "testdata/format1.zip", t.TempDir())
	r := open(t, local.Options{StateDir: kept.StateDir})
	kept.Check(t, r)

	// Its caller died while it ran.
	abandoned := r.ends(executor.IDFor("abandoned"), executor.Failed, executor.Lost)
	assert.Equal(t, "so far\n", r.logs(abandoned.ID))
}

func TestFormat1KeysHold(t *testing.T) {
	t.Parallel()
	kept := oldstate.Unpack(t, "testdata/format1-keys.zip", t.TempDir())
	kept.CheckKeys(t, open(t, local.Options{StateDir: kept.StateDir}))
}

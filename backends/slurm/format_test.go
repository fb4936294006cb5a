package slurm_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/oldstate"
)

// PBS keeps the same records.
func TestFormat1Opens(t *testing.T) {
	t.Parallel()
	r := ownRig(t) // a shared lab could know the kept jobs from an earlier round
	kept := oldstate.Unpack(t, "testdata/format1.zip", r.dir)
	r.opts.StateDir = kept.StateDir
	kept.Check(t, r.ex())

	// Its Submit was cut short, so the old release's script runs now, and a new one waits for it.
	old := executor.Job{Key: "unconfirmed", Script: "echo ran", Dir: "/"}
	r.until(executor.IDFor(old.Key), waitingFor(executor.Unconfirmed))
	id := r.submit(old)
	child := r.script("true")
	child.After = []executor.Dependency{{ID: id}}
	r.ends(r.submit(child), success)
	r.ends(id, success)
	assert.Equal(t, "ran\n", r.logs(id))
}

func TestFormat1KeysHold(t *testing.T) {
	t.Parallel()
	r := ownRig(t)
	kept := oldstate.Unpack(t, "testdata/format1-keys.zip", r.dir)
	r.opts.StateDir = kept.StateDir
	kept.CheckKeys(t, r.ex())
}

func TestFormat1QueuedJobsFinish(t *testing.T) {
	t.Parallel()
	kept := oldstate.Unpack(t, "testdata/format1-queued.zip", t.TempDir())
	r := ownRig(t, kept.FirstJobID(t))
	r.opts.StateDir = kept.StateDir
	kept.CheckQueued(t, r.lab, r.ex())
}

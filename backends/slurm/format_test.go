package slurm_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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

func TestFormat2Opens(t *testing.T) {
	t.Parallel()
	r := ownRig(t)
	if file := os.Getenv("MUSTER_KEEP_FORMAT"); file != "" {
		r.keepFormat(file)
	}
	kept := oldstate.Unpack(t, "testdata/format2.zip", r.dir)
	r.opts.StateDir = kept.StateDir
	kept.Check(t, r.ex())

	pooled := oldstate.Pooled()
	withOutput := pooled[0]
	withOutput.Outputs[0].Location = filepath.Join(r.dir, "fetched")
	require.NoError(t, executor.Fetch(r.ctx(), r.ex(), withOutput, executor.IDFor(withOutput.Key)))
	assert.Equal(t, []string{"kept"}, r.lines("fetched"))
	assert.Equal(t, "late\n", r.logs(r.ends(r.submit(pooled[2]), success).ID))
}

// keepFormat writes the fixture of the format that this release stores.
func (r *rig) keepFormat(file string) {
	r.opts.StateDir = oldstate.Origin + "/state"
	defer os.RemoveAll(oldstate.Origin)
	pooled := oldstate.Pooled()
	ended := slices.Concat(oldstate.Jobs(), pooled[:2])
	for _, job := range ended {
		if job.Key == pooled[0].Key {
			r.restart()
			r.opts.Site.Pool = oldstate.Pool()
		}
		id := r.submit(job)
		if job.Key == "canceled" {
			require.NoError(r.t, r.ex().Cancel(r.ctx(), r.until(id, running).ID))
		}
		r.wait(id)
	}
	r.settle()
	r.wrap("sbatch", "echo 'sbatch: error: Batch job submission failed: Invalid account' >&2; exit 1")
	r.restart()
	r.submit(pooled[2])
	oldstate.Keep(r.t, file, r.ex(), ended)
	r.wrap("sbatch", `real "$@"`)
	r.opened, r.opts.Site.Pool = nil, executor.Pool{}
}

package slurm_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/executor"
)

func TestFinishedJobsCostNothing(t *testing.T) {
	t.Parallel()
	cost := func(finished int) (calls int) {
		r := sharedRig(t)
		r.fillStateDir(finished)
		job := native(r.counted("new", ""), "--hold")
		trace(t, r.client(clientTask{Submit: []executor.Job{job}, Status: []executor.ID{executor.IDFor(job.Key)}}), func(call systemCall) bool {
			if call.Number == unix.SYS_OPENAT || call.Number == unix.SYS_GETDENTS64 {
				calls++
			}
			return true
		})
		require.NoError(t, r.ex().Cancel(r.ctx(), executor.IDFor(job.Key)))
		return calls
	}
	few, many := cost(10), cost(10_000)
	t.Logf("New, Submit and Status open or list %d times beside 10 finished jobs, and %d times beside 10,000", few, many)
	// Merely listing 10,000 names would take over 50 calls. The runtime makes a few of its own, by the clock.
	assert.InDelta(t, few, many, 10)
}

// fillStateDir runs one job, and copies the records that tell its outcome for the others.
func (r *rig) fillStateDir(jobs int) {
	model := r.runUnseen("model")
	home, nonce := filepath.Split(model.records)
	intent, err := os.ReadFile(filepath.Join(home, "intent"))
	require.NoError(r.t, err)
	id := model.id
	for i := range jobs - 1 {
		id = executor.IDFor(fmt.Sprint(i))
		copied := filepath.Join(home, "..", string(id))
		require.NoError(r.t, os.MkdirAll(filepath.Join(copied, nonce), 0o700))
		text := strings.ReplaceAll(string(intent), string(model.id), string(id))
		require.NoError(r.t, os.WriteFile(filepath.Join(copied, "intent"), []byte(text), 0o600))
		for _, name := range []string{"0.claim", "0.verdict"} {
			require.NoError(r.t, os.Link(filepath.Join(model.records, name), filepath.Join(copied, nonce, name)))
		}
	}
	r.ends(id, exited(3))
}

package local_test

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/local"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/await"
	"github.com/muster/muster/resources"
)

// holdings is what a long-lived program could leak.
type holdings struct{ Heap, Goroutines, Descriptors, Files, Disk int }

func holdingsIn(t *testing.T, dir string) holdings {
	runtime.GC()
	runtime.GC() // the first leaves what is in pools
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	descriptors, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	h := holdings{Heap: int(memory.HeapAlloc), Goroutines: runtime.NumGoroutine(), Descriptors: len(descriptors)}
	require.NoError(t, filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			h.Files, h.Disk = h.Files+1, h.Disk+int(info.Size())
		}
		return err
	}))
	return h
}

// TestSoak runs, reads and forgets jobs on one executor. MUSTER_SOAK=100000 makes it the long run.
func TestSoak(t *testing.T) {
	const batch = 100
	jobs, err := strconv.Atoi(cmp.Or(os.Getenv("MUSTER_SOAK"), "1000"))
	require.NoError(t, err, "MUSTER_SOAK")
	for _, stored := range []bool{false, true} {
		t.Run("StateDir="+strconv.FormatBool(stored), func(t *testing.T) {
			dir, opts := t.TempDir(), local.Options{Cores: 4}
			t.Setenv("TMPDIR", dir)
			if stored {
				opts.StateDir = dir
			}
			r := open(t, opts)
			r.ctx = t.Context()
			round := func(first int) {
				ids := make([]executor.ID, batch)
				for i := range ids {
					job := executor.Job{Key: strconv.Itoa(first + i), Command: []string{"echo", "said"}}
					job.Resources = resources.Request{Memory: 64 * resources.MiB, Walltime: time.Hour}
					if i%10 == 9 {
						job = after(executor.Job{Script: "echo said"}, ids[i-1])
					}
					ids[i] = r.submit(job)
				}
				for _, id := range ids {
					require.Equal(t, "said\n", r.logs(r.succeeds(id).ID))
				}
				require.NoError(t, r.Forget(r.ctx, ids...))
			}
			round(-batch)
			before := holdingsIn(t, dir)
			for first := 0; first < jobs; first += batch {
				round(first)
			}
			// The margins are for buffers and tables that grow to fit a batch. They do not depend on the number of jobs.
			var now holdings
			defer func() { t.Logf("after %d jobs: %+v; after %d more: %+v", batch, before, jobs, now) }()
			await.True(t, "the executor to come to rest", func() bool {
				now = holdingsIn(t, dir)
				return now.Goroutines <= before.Goroutines && now.Descriptors <= before.Descriptors
			})
			assert.Equal(t, before.Files, now.Files)
			assert.LessOrEqual(t, now.Disk, before.Disk+32<<10)
			assert.LessOrEqual(t, now.Heap, before.Heap+256<<10)
		})
	}
}

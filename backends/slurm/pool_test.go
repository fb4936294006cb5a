package slurm_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/slurm"
	"github.com/muster/muster/backends/slurm/slurmtest"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/executor/executortest"
	"github.com/muster/muster/internal/testing/loadtest"
	"github.com/muster/muster/internal/testing/nfslab"
	"github.com/muster/muster/internal/testing/testtool"
	"github.com/muster/muster/resources"
)

func poolOf(allocations, cores int) executor.Pool {
	return executor.Pool{Allocations: allocations, Idle: 2 * time.Second, Resources: resources.Request{
		PPN: cores, Memory: resources.Bytes(cores) * resources.GiB, Walltime: time.Hour,
	}}
}

func pooled(job executor.Job) executor.Job {
	job.Resources.Walltime = 10 * time.Minute
	return job
}

// pooledRig has a pool, and nodes that run the script under that shell.
func pooledRig(t *testing.T, shell string, pool executor.Pool) *rig {
	r := sharedRig(t)
	r.opts.Site.Pool, r.opts.Env = pool, append(r.opts.Env[:len(r.opts.Env):len(r.opts.Env)], "MUSTER_SHELL="+shell)
	return r
}

func underEachShell(t *testing.T, test func(t *testing.T, shell string)) {
	t.Parallel()
	for _, shell := range []string{"dash", "bash"} {
		t.Run(shell, func(t *testing.T) {
			t.Parallel()
			test(t, shell)
		})
	}
}

func TestPoolConformance(t *testing.T) {
	t.Parallel()
	opts := slurmtest.Start(t)
	executortest.Conformance(t, executortest.Suite{
		Open: func(site executor.Site) (executor.Executor, error) {
			opts := opts
			opts.Site, opts.Site.Pool = site, poolOf(2, 2)
			opts.Site.Pool.Idle = time.Second
			return slurm.New(opts)
		},
		Require: executor.Capabilities{InheritEnv: true, OutputFiles: true, Tasks: true, After: true, Grace: true, Signal: true, Files: true},
		Dir:     nfslab.Dir(), Parallel: nfslab.Choose(0, 3), Timeout: nfslab.Choose(patience, 3*patience),
	})
}

func TestPoolRunsManyJobsInOneAllocation(t *testing.T) {
	underEachShell(t, func(t *testing.T, shell string) {
		pool := poolOf(1, 4)
		pool.Idle = 20 * time.Second
		r := pooledRig(t, shell, pool)
		calls := r.countCalls("sbatch")
		ids := make([]executor.ID, testtool.Size(60, 300))
		for i := range ids {
			ids[i] = r.submit(pooled(executor.Job{Command: []string{"sh", "-c", fmt.Sprintf("echo %d >>ran; exit %d", i, i%3)}, Dir: r.dir}))
		}
		statuses, err := executor.Wait(r.ctx(), r.ex(), ids...)
		require.NoError(t, err)
		for i, s := range statuses {
			assert.Equal(t, i%3, s.ExitCode, "%+v", s)
			assert.Equal(t, statuses[0].NativeIDs, s.NativeIDs)
		}
		assert.Len(t, r.lines("ran"), len(ids))
		assert.Equal(t, 1, calls("sbatch"))

		r.restart()
		r.awaitNativeEnd(statuses[0].NativeIDs[0])
		kept, err := filepath.Glob(filepath.Join(r.opts.StateDir, "*", string(ids[0]), "*", "*"))
		require.NoError(t, err)
		assert.Len(t, kept, 3, "beside its intent, a job keeps its claim, its verdict and its empty mail: %v", kept)
	})
}

func TestPooledJobsSeeOnlyTheirGPUs(t *testing.T) {
	underEachShell(t, func(t *testing.T, shell string) {
		pool := poolOf(1, 4)
		pool.Resources.GPU = resources.GPU{Count: 3, Type: "gtxtitan"}
		r := pooledRig(t, shell, pool)
		var ids []executor.ID
		for gpus := range 3 {
			job := pooled(r.script(`echo "$CUDA_VISIBLE_DEVICES"; echo x >>begun; until [ "$(grep -c x begun)" = 3 ]; do sleep 0.2; done`))
			job.Resources.GPU.Count = gpus
			ids = append(ids, r.submit(job))
		}
		seen := map[string]bool{}
		for gpus, id := range ids {
			if s := r.ends(id, success); gpus > 0 {
				assert.Equal(t, "gtxtitan", s.GPUType)
			}
			devices := strings.Fields(strings.ReplaceAll(r.logs(id), ",", " "))
			assert.Len(t, devices, gpus)
			for _, device := range devices {
				seen[device] = true
			}
		}
		assert.Len(t, seen, 3)
	})
}

func TestPooledJobThatOutgrowsItsMemoryDiesAlone(t *testing.T) {
	underEachShell(t, func(t *testing.T, shell string) {
		r := pooledRig(t, shell, poolOf(1, 2))
		neighbour := r.submit(pooled(r.script("await go")))
		r.until(neighbour, running)
		glutton := pooled(r.script("dd if=/dev/zero bs=100M count=1 2>/dev/null | sleep 600"))
		glutton.Resources.Memory = 32 * resources.MiB
		assert.Equal(t, executor.OutOfMemory, r.wait(r.submit(glutton)).Cause)
		r.touch("go")
		r.ends(neighbour, success)
	})
}

func TestPooledUsage(t *testing.T) {
	t.Parallel()
	r := pooledRig(t, "bash", poolOf(1, 2))
	s := r.ends(r.submit(loadtest.Job("")), success)
	assert.InEpsilon(t, loadtest.Time(t, r.ex(), s.ID).Seconds(), s.CPUTime.Seconds(), 0.1)
	assert.InEpsilon(t, float64(loadtest.Held), float64(s.PeakMemory), 0.1)
}

func TestOnlyTheRunningJobsOfADeadAllocationFail(t *testing.T) {
	for name, want := range map[string]struct {
		end   func(r *rig, number string)
		state executor.State
		cause executor.Cause
	}{
		"canceled": {func(r *rig, number string) { r.run("scancel", number) }, executor.Canceled, ""},
		"requeued": {func(r *rig, number string) {
			r.run("scontrol", "update", "JobId="+number, "Requeue=1")
			r.run("scontrol", "requeue", number)
		}, executor.Failed, executor.Preempted},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := pooledRig(t, "bash", poolOf(1, 2))
			var ids []executor.ID
			for i := range 6 {
				ids = append(ids, r.submit(pooled(r.counted(fmt.Sprint("job", i), "await go"))))
			}
			r.awaitFile("job0")
			r.awaitFile("job1")
			want.end(r, r.until(ids[0], running).NativeIDs[0])
			for _, id := range ids[:2] {
				s := r.wait(id)
				assert.Equal(t, want.state, s.State, "%+v", s)
				assert.Equal(t, want.cause, s.Cause, "%+v", s)
			}
			r.touch("go")
			for i, id := range ids {
				if i >= 2 {
					r.ends(id, success)
				}
				assert.Len(t, r.lines(fmt.Sprint("job", i)), 1)
			}
		})
	}
}

func TestPooledJobWhoseShellIsKilledIsLostAlone(t *testing.T) {
	underEachShell(t, func(t *testing.T, shell string) {
		r := pooledRig(t, shell, poolOf(1, 2))
		neighbour := r.submit(pooled(r.script("await go")))
		r.until(neighbour, running)
		killer := r.script(`until [ -e "${MUSTER_FAULT_FILE%/*}/0.usage" ]; do sleep 0.2; done; kill -KILL $PPID; await go; touch survived`)
		r.ends(r.submit(pooled(killer)), outcome{executor.Failed, executor.Lost, -1})
		r.touch("go")
		r.awaitNativeEnd(r.ends(neighbour, success).NativeIDs[0])
		assert.NoFileExists(t, filepath.Join(r.dir, "survived"))
	})
}

func TestAJobThatWasHandedOutNeedsNoClient(t *testing.T) {
	t.Parallel()
	r := pooledRig(t, "bash", poolOf(1, 1))
	first, second := r.submit(pooled(r.counted("first", ""))), r.submit(pooled(r.counted("second", "")))
	r.restart()
	r.awaitFile("first")
	_, err := os.Stat(filepath.Join(r.dir, "second"))
	require.ErrorIs(t, err, os.ErrNotExist)

	r.opts.Site.Pool = executor.Pool{}
	r.ends(second, success)
	r.awaitNativeEnd(r.ends(first, success).NativeIDs[0])
}

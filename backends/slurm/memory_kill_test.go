package slurm_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/nfslab"
	"github.com/muster/muster/internal/testing/slurmlab"
	"github.com/muster/muster/resources"
)

// hog grows until the kernel kills it, since its input has no lines.
const hog = "tail /dev/zero"

// confinedRig is on a Slurm that holds each job to its memory, by cgroup v2.
func confinedRig(t testing.TB) *rig {
	t.Helper()
	nfslab.Require(t)
	return rigOn(t, slurmlab.Attach(t, nfslab.ConfiningSlurm))
}

func small(job executor.Job) executor.Job {
	job.Resources.Memory = 64 * resources.MiB
	return job
}

func outOfMemory(code int) outcome { return outcome{executor.Failed, executor.OutOfMemory, code} }

func TestKernelKillsInAJob(t *testing.T) {
	t.Parallel()
	r := confinedRig(t)
	want := map[executor.ID]outcome{}
	for script, ending := range map[string]outcome{
		"exec " + hog: outOfMemory(137), hog + "; exit 1": outOfMemory(1), hog + "; exit 0": outOfMemory(0), "kill -KILL $$": exited(137),
	} {
		want[r.submit(small(r.script(script)))] = ending
	}
	for id, ending := range want {
		r.ends(id, ending)
	}
}

// With one slot, a kill can only be of the task that runs.
func TestKernelKillsInTasksThatRunAlone(t *testing.T) {
	inEachShell(t, confinedRig, func(t *testing.T, r *rig) {
		id := r.submit(small(r.packed(6, executor.Pack{Allocations: 1, Slots: 1}, `case $MUSTER_TASK in
0) exec `+hog+` ;;
1) kill -KILL $$ ;;
2) `+hog+`; exit 1 ;;
3) `+hog+`; exit 0 ;;
4) exit 1 ;;
esac`)))
		for i, want := range []outcome{outOfMemory(137), exited(137), outOfMemory(1), outOfMemory(0), exited(1), success} {
			if s := r.ends(id.Task(i), want); want.Cause != executor.OutOfMemory {
				assert.NotContains(t, s.Message, "memory", "task %d", i)
			}
		}
		assert.Equal(t, executor.Counts{Succeeded: 1, Failed: 5}, r.wait(id).Tasks)
	})
}

// The slots share one cgroup, which counts kills and does not say whose they were.
func TestKernelKillsAmongTasks(t *testing.T) {
	inEachShell(t, confinedRig, func(t *testing.T, r *rig) {
		id := r.submit(small(r.packed(6, executor.Pack{Allocations: 1, Slots: 3}, `case $MUSTER_TASK in
0) await 1; await 2; `+hog+`; touch killed; exit 1 ;;
1) touch 1; await killed ;;
2) touch 2; await killed; sleep 2; kill -KILL $$ ;;
3) kill -KILL $$ ;;
4) exit 1 ;;
esac`)))
		culprit := r.wait(id.Task(0))
		beside := []executor.Status{r.ends(id.Task(1), success), r.ends(id.Task(2), exited(137))}
		if outcomeOf(culprit) != outOfMemory(1) {
			assert.Equal(t, exited(1), outcomeOf(culprit))
			for _, s := range append(beside, culprit) {
				assert.Contains(t, s.Message, "memory", "%+v", s)
			}
		}
		for i, want := range map[int]outcome{3: exited(137), 4: exited(1), 5: success} {
			assert.NotContains(t, r.ends(id.Task(i), want).Message, "memory", "task %d", i)
		}
	})
}

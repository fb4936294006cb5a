package slurm_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/testtool"
	"github.com/muster/muster/resources"
)

// inEachShell runs the test with each shell as the job script's.
func inEachShell(t *testing.T, newRig func(testing.TB) *rig, test func(*testing.T, *rig)) {
	t.Parallel()
	for _, name := range []string{"bash", "dash"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testtool.Require(t, name)
			r := newRig(t)
			r.opts.Env = append(slices.Clone(r.opts.Env), "MUSTER_SHELL="+name)
			test(t, r)
		})
	}
}

func privateRig(t testing.TB) *rig { return ownRig(t) }

func (r *rig) packed(count int, pack executor.Pack, script string) executor.Job {
	job := r.tasks(count, script)
	job.Pack = pack
	return job
}

// allSucceed renews its patience as the tasks end, since the emulated guest may need more than one helping.
func (r *rig) allSucceed(id executor.ID, count int) {
	r.t.Helper()
	for done := 0; done < count; {
		s := r.until(id, func(s executor.Status) bool { return s.State.Done() || s.Tasks.Succeeded >= done+count/8 })
		require.NoError(r.t, s.Err())
		done = s.Tasks.Succeeded
	}
	require.Equal(r.t, executor.Counts{Succeeded: count}, r.ends(id, success).Tasks)
}

func TestPackCostsNothingPerTask(t *testing.T) {
	inEachShell(t, privateRig, func(t *testing.T, r *rig) {
		const count = 600
		id := r.submit(r.packed(count, executor.Pack{Allocations: 2, Slots: 2}, `echo "out $MUSTER_TASK"; [ $((MUSTER_TASK % 7)) != 0 ] || echo "err $MUSTER_TASK" >&2`))
		r.allSucceed(id, count)
		r.ranOnce(count)
		r.settle()

		files := 0
		require.NoError(t, filepath.WalkDir(r.opts.StateDir, func(string, fs.DirEntry, error) error { files++; return nil }))
		assert.Less(t, files, count/5)
		assert.NotContains(t, r.run("sdiag"), "REQUEST_JOB_STEP_CREATE")

		r.restart()
		for i := 0; i < count; i += 13 {
			assert.Equal(t, fmt.Sprintf("out %d\n", i), r.logs(id.Task(i)))
		}
	})
}

func TestSlowTaskHoldsUpNoOther(t *testing.T) {
	inEachShell(t, sharedRig, func(t *testing.T, r *rig) {
		id := r.submit(r.packed(40, executor.Pack{Slots: 2}, `[ $MUSTER_TASK != 0 ] || { echo begun; await go; }`))
		r.until(id, func(s executor.Status) bool { return s.Tasks == executor.Counts{Running: 1, Succeeded: 39} })
		assert.Equal(t, "begun\n", r.logs(id.Task(0)))
		r.touch("go")
		r.ends(id, success)
		r.ranOnce(40)
	})
}

func TestPackWithdrawsItsSparesWithNoClient(t *testing.T) {
	t.Parallel()
	r := ownRig(t)
	// The second allocation is late: it needs the node that the first has.
	job := native(r.packed(20, executor.Pack{Allocations: 2, Slots: 2}, ""), "--nodelist=c1")
	job.Resources.Mode = resources.Exclusive
	id := r.submit(job)
	r.restart()
	r.settle()
	assert.NotContains(t, r.run("squeue", "-hr", "--states=all", "-o%K %T"), "1 COMPLETED")
	assert.Len(t, r.ends(id, success).NativeIDs, 1)
	r.ranOnce(20)
}

func TestEachSlotHasItsOwnGPUs(t *testing.T) {
	inEachShell(t, sharedRig, func(t *testing.T, r *rig) {
		job := r.packed(2, executor.Pack{Slots: 2}, `echo "$MUSTER_GPUS $CUDA_VISIBLE_DEVICES"; touch $MUSTER_TASK; await 0; await 1`)
		job.Resources.GPU = resources.GPU{Count: 2, Type: "gtxtitan"}
		id := r.submit(job)
		r.ends(id, success)
		assert.ElementsMatch(t, []string{"2 0,1\n", "2 2,3\n"}, []string{r.logs(id.Task(0)), r.logs(id.Task(1))})
	})
}

func TestPackSurvivesItsAllocations(t *testing.T) {
	inEachShell(t, privateRig, func(t *testing.T, r *rig) {
		const count = 96
		job := r.packed(count, executor.Pack{Allocations: 4, Slots: 2}, `echo $$ >pid.$MUSTER_TASK; await go`)
		job.Resources.Walltime = patience // The tasks that are spared wait until the others have failed.
		id := r.submit(job)
		allocations := r.until(id, func(s executor.Status) bool { return s.Tasks.Running == 8 }).NativeIDs
		require.Len(t, allocations, 4)
		killed, late := allocations[0], allocations[1]
		want := map[int]executor.Cause{}
		for i, s := range r.taskStatuses(id) {
			if s.State == executor.Running {
				r.eventually("the task is under way", func() bool { return len(r.lines("pid."+strconv.Itoa(i))) > 0 })
				if cause := map[string]executor.Cause{killed: executor.Exited, late: executor.TimedOut}[s.NativeIDs[0]]; cause != "" {
					want[i] = cause
				}
			}
		}
		require.Len(t, want, 4)

		r.run("scancel", "--signal=KILL", "--full", killed)
		r.timeOut(late)
		r.until(id, func(s executor.Status) bool { return s.Tasks.Failed == 4 })
		r.touch("go")
		assert.Equal(t, executor.Counts{Succeeded: count - 4, Failed: 4}, r.wait(id).Tasks)
		r.settle()
		r.ranOnce(count)

		r.restart()
		for i, s := range r.taskStatuses(id) {
			assert.Equal(t, want[i], s.Cause, "%+v", s)
		}
	})
}

func TestPackLosesANode(t *testing.T) {
	t.Parallel()
	for name, strike := range map[string]func(*rig) error{
		"that dies":       func(r *rig) error { return r.lab.KillNode("c2") },
		"that is cut off": func(r *rig) error { return r.lab.CutOffNode("c2") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := ownRig(t)
			const count = 64
			job := r.packed(count, executor.Pack{Allocations: 2, Slots: 2}, "await go")
			job.Resources.Mode = resources.Exclusive
			id := r.submit(job)
			r.until(id, func(s executor.Status) bool { return s.Tasks.Running == 4 })
			r.eventually("four tasks are under way", func() bool { return len(r.lines("runs")) == 4 })
			require.NoError(t, strike(r))
			r.run("scontrol", "update", "nodename=c2", "state=down", "reason=test")
			r.until(id, func(s executor.Status) bool { return s.Tasks.Failed == 2 })

			// On a node that is only cut off, the two tasks now succeed, and their slots try to go on.
			r.touch("go")
			want := executor.Counts{Succeeded: count - 2, Failed: 2}
			assert.Equal(t, want, r.wait(id).Tasks)
			r.restart()
			assert.Equal(t, want, r.ends(id, outcome{executor.Failed, executor.NodeFailure, -1}).Tasks)
			r.ranOnce(count)
		})
	}
}

func TestAllocationsTakeTurns(t *testing.T) {
	inEachShell(t, sharedRig, func(t *testing.T, r *rig) {
		// After its first task, an allocation has no room for another's full walltime.
		job := r.packed(3, executor.Pack{Walltime: time.Minute}, "")
		job.Resources.Walltime = time.Minute
		s := r.ends(r.submit(job), success)
		assert.Len(t, s.NativeIDs, 3)
		r.ranOnce(3)
	})
}

func TestTasksThatNoAllocationReaches(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	// A task kills the allocation's script, and then that of the one spare.
	id := r.submit(r.packed(4, executor.Pack{Slots: 1}, "kill -KILL $SLURM_TASK_PID; await never"))
	assert.Equal(t, executor.Counts{Failed: 4}, r.wait(id).Tasks)
	s := r.ends(id.Task(3), outcome{executor.Failed, executor.Exited, -1})
	assert.Zero(t, s.Started)
	assert.Contains(t, s.Message, "its allocation ended with exit code 137")
}

func TestCancelOfPackedTasks(t *testing.T) {
	inEachShell(t, sharedRig, func(t *testing.T, r *rig) {
		id := r.submit(r.packed(4, executor.Pack{Slots: 1}, `[ $MUSTER_TASK != 0 ] || { sleep 600 & echo $! >child; wait; }`))
		r.eventually("the first task has a child", func() bool { return len(r.lines("child")) > 0 })
		require.NoError(t, r.ex().Cancel(r.ctx(), id.Task(2)))
		waiting := r.ends(id.Task(2), outcome{executor.Canceled, "", -1})
		require.NoError(t, r.ex().Cancel(r.ctx(), id.Task(0)))
		assert.Equal(t, executor.Counts{Succeeded: 2, Canceled: 2}, r.wait(id).Tasks)
		r.ranOnce(4, 2)
		command, _ := os.ReadFile(filepath.Join("/proc", r.lines("child")[0], "cmdline"))
		assert.Empty(t, command)

		r.restart()
		assert.Equal(t, waiting, r.wait(id.Task(2)))
	})
}

func TestPackedOutputStaysApart(t *testing.T) {
	inEachShell(t, sharedRig, func(t *testing.T, r *rig) {
		id := r.submit(r.packed(20, executor.Pack{Slots: 1}, `case $MUSTER_TASK in
3) head -c 3000000 /dev/zero | tr '\0' x ;;
4) echo lost; echo truncated >/dev/stdout ;;
5) ;;
*) printf 'no newline %s' $MUSTER_TASK ;;
esac`))
		r.ends(id, success)
		assert.True(t, r.logs(id.Task(3)) == strings.Repeat("x", 3000000))
		assert.Equal(t, "truncated\n", r.logs(id.Task(4)))
		assert.Empty(t, r.logs(id.Task(5)))
		for _, i := range []int{0, 2, 6, 8, 9, 19} {
			assert.Equal(t, "no newline "+strconv.Itoa(i), r.logs(id.Task(i)))
		}
	})
}

// Bash can lose a child's exit code to a signal, and a sample of a process that is just ending can upset its next read.
func TestTasksThatEndAsTheyAreLookedAtKeepTheirExitCodes(t *testing.T) {
	underEachShell(t, func(t *testing.T, shell string) {
		r := pooledRig(t, shell, executor.Pool{})
		job := executor.Job{Command: []string{"sh", "-c", `for i in 1 2 3 4; do sleep "0.0$0"; done; exit 7`}, Pack: executor.Pack{Slots: 8}}
		for i := range 200 {
			job.Tasks = append(job.Tasks, executor.Task{Args: []string{fmt.Sprint(30 + i%40)}})
		}
		id := r.wait(r.submit(job)).ID
		for s, err := range r.ex().List(r.ctx(), executor.Filter{TasksOf: id}) {
			require.NoError(t, err)
			assert.Equal(t, exited(7), outcomeOf(s), "%+v", s)
		}
	})
}

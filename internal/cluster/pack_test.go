package cluster_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

func numbered(_ string, n int) work { return work{Takes: time.Minute, Output: fmt.Sprintln("task", n)} }

func TestPackedOutputStaysApart(t *testing.T) {
	simulate(t, site{Work: numbered}, func(t *testing.T, r *rig) {
		id := r.submit(withTasks(keyed("k"), 20, executor.Pack{Allocations: 2, Slots: 2}))
		r.until(id.Task(0), running)
		r.logged(id.Task(0), "task 0\n")
		r.logged(id.Task(19), "")
		assert.Len(t, r.ends(id, success).NativeIDs, 2)
		for n := range 20 {
			r.logged(id.Task(n), fmt.Sprintln("task", n))
		}
		tail, err := r.logs(id.Task(1), -2)
		require.NoError(t, err)
		assert.Equal(t, "1\n", tail)
	})
}

func TestPackSurvivesAnAllocation(t *testing.T) {
	for name, c := range map[string]struct {
		how  ending
		want outcome
	}{
		"preempted": {ending{Cause: executor.Preempted}, outcome{executor.Failed, executor.Preempted, 143}},
		"canceled":  {ending{Canceled: true}, exited(143)},
		"killed":    {ending{Cause: executor.NodeFailure, Abrupt: true}, outcome{executor.Failed, executor.NodeFailure, -1}},
		"cut off":   {ending{Cause: executor.NodeFailure, CutOff: true}, outcome{executor.Failed, executor.NodeFailure, -1}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, site{Remembers: time.Hour}, func(t *testing.T, r *rig) {
				id := r.submit(withTasks(keyed("k"), 12, executor.Pack{Allocations: 1, Slots: 1}))
				r.End(c.how, r.until(id.Task(1), running).NativeIDs...)
				assert.Equal(t, executor.Counts{Succeeded: 11, Failed: 1}, r.ends(id, c.want).Tasks)
				r.ends(id.Task(1), c.want)
				for n := range 12 {
					r.ranOnce("k", n)
				}
			})
		})
	}
}

func TestTasksThatNoAllocationReaches(t *testing.T) {
	simulate(t, site{Remembers: time.Hour}, func(t *testing.T, r *rig) {
		id := r.submit(withTasks(keyed("k"), 1000, executor.Pack{Allocations: 1, Slots: 1}))
		r.until(id.Task(0), running)
		r.End(ending{Cause: executor.TimedOut}, "1")
		assert.Equal(t, executor.Counts{Failed: 1000}, r.ends(id, outcome{executor.Failed, executor.TimedOut, 143}).Tasks)
		assert.Zero(t, r.ends(id.Task(999), outcome{executor.Failed, executor.TimedOut, -1}).Started)
	})
}

func TestCancelOfTasks(t *testing.T) {
	for name, pack := range map[string]executor.Pack{"array": {}, "pack": {Allocations: 1, Slots: 1}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, site{Held: true}, func(t *testing.T, r *rig) {
				job := withTasks(keyed("k"), 9, pack)
				job.Only = []int{1, 2, 5, 8}
				id := r.submit(job)
				require.NoError(t, r.ex.Cancel(r.ctx(), id.Task(5)))
				r.ends(id.Task(5), canceled(-1))
				r.Change(func(s *site) { s.Held = false })
				r.until(id.Task(1), running)
				require.NoError(t, r.ex.Cancel(executor.WithCancelReason(r.ctx(), "enough"), id.Task(1)))
				assert.Equal(t, "enough", r.ends(id.Task(1), canceled(143)).Message)
				assert.Equal(t, executor.Counts{Succeeded: 2, Canceled: 2}, r.ends(id, canceled(-1)).Tasks)
				assert.Zero(t, r.Runs("k", 2), "the third of those to run")
				require.ErrorIs(t, r.ex.Cancel(r.ctx(), id.Task(0)), executor.ErrNotFound)

				var listed []executor.ID
				for s, err := range r.ex.List(r.ctx(), executor.Filter{TasksOf: id, States: []executor.State{executor.Succeeded}}) {
					require.NoError(t, err)
					listed = append(listed, s.ID)
				}
				assert.Equal(t, []executor.ID{id.Task(2), id.Task(8)}, listed)
			})
		})
	}
}

func TestSignalGoesToWhatRuns(t *testing.T) {
	simulate(t, site{}, func(t *testing.T, r *rig) {
		plain, pack := r.submit(keyed("plain")), r.submit(withTasks(keyed("pack"), 12, executor.Pack{Allocations: 1, Slots: 2}))
		time.Sleep(10 * time.Second)
		r.rewrite(pack, ".claim", strings.NewReplacer("end\n", "deaf\nend\n").Replace)
		r.restart()
		require.NoError(t, r.ex.Signal(r.ctx(), "USR1", plain, pack))
		require.ErrorIs(t, r.ex.Signal(r.ctx(), "INT", pack.Task(0)), resources.ErrUnsupported)
		var letters []string
		for _, id := range []executor.ID{plain, pack} {
			for name := range r.Files(jobDir(id)) {
				if _, letter, found := strings.Cut(name, "/mail/signal."); found {
					letters = append(letters, letter[:2]+letter[len(letter)-4:])
				}
			}
		}
		assert.ElementsMatch(t, []string{"0.USR1", "0.USR1", "4.USR1"}, letters)
	})
}

package cluster_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

func crowded(w work) site {
	return site{MaxQueued: 4, TasksPerSlot: 1, MaxWalltime: time.Hour, Work: doing(w)}
}

func lasting(job executor.Job, walltime time.Duration) executor.Job {
	job.Resources.Walltime = walltime
	return job
}

func TestLongTasksAreToppedUpByWhoeverAsks(t *testing.T) {
	simulate(t, crowded(work{Takes: 40 * time.Minute}), func(t *testing.T, r *rig) {
		job := lasting(withTasks(keyed("k"), 12, executor.Pack{}), 50*time.Minute)
		plan, err := r.ex.Plan(r.ctx(), job)
		require.NoError(t, err)
		assert.Contains(t, fmt.Sprint(plan.Notes), "whenever a program asks about it")
		id := r.submit(job)
		then := keyed("child")
		then.After = []executor.Dependency{{ID: id, AnyOutcome: true}}
		child := r.submit(then)
		time.Sleep(5 * time.Hour)
		assert.Empty(t, r.Live())
		assert.Zero(t, r.Runs("child", 0).Started)

		r.restart()
		s, err := r.status(id)
		require.NoError(t, err)
		assert.Contains(t, s.Message, "by whoever asks")
		assert.Equal(t, id, r.submit(job))
		began, before := time.Now(), r.Calls("submit")
		s = r.ends(child, success)
		assert.False(t, s.Started.Before(r.ends(id, success).Ended))
		for n := range 12 {
			r.ranOnce("k", n)
		}
		assert.Less(t, r.Calls("submit")-before, 15+int(time.Since(began).Minutes()), "a full queue is tried once a minute")
	})
}

func TestTurnsAreToppedUpUnderALimitThatIsNotKnown(t *testing.T) {
	s := crowded(work{})
	s.HidesLimit, s.Work = true, func(_ string, turn int) work {
		return work{Takes: time.Minute, Exit: map[bool]int{true: executor.ExitResume}[turn < 9]}
	}
	simulate(t, s, func(t *testing.T, r *rig) {
		job := lasting(keyed("k"), time.Hour)
		job.Resume.Times = 20
		assert.Equal(t, 9, r.ends(r.submit(job), success).Resumes)

		time.Sleep(time.Hour)
		_, err := r.ex.Submit(r.ctx(), withTasks(keyed("array"), 5, executor.Pack{}))
		require.ErrorIs(t, err, resources.ErrUnsatisfiable, "it would not fit an empty queue")
	})
}

func TestDeferredWorkEnds(t *testing.T) {
	job := lasting(withTasks(keyed("k"), 100, executor.Pack{}), 50*time.Minute)
	t.Run("when it is canceled", func(t *testing.T) {
		simulate(t, crowded(work{Takes: time.Hour}), func(t *testing.T, r *rig) {
			id := r.submit(job)
			require.NoError(t, r.ex.Cancel(r.ctx(), id))
			r.ends(id, canceled(-1))
			assert.Equal(t, 4, r.Calls("submit"))
		})
	})
	t.Run("when the site refuses the rest", func(t *testing.T) {
		simulate(t, crowded(work{Takes: 40 * time.Minute}), func(t *testing.T, r *rig) {
			id := r.submit(job)
			r.Change(func(s *site) { s.Refusal = &resources.Error{Kind: resources.ErrUnsatisfiable, Problem: "expired"} })
			s := r.ends(id, outcome{executor.Failed, executor.NotStarted, -1})
			assert.Equal(t, executor.Counts{Succeeded: 4, Failed: 96}, s.Tasks)
			assert.Contains(t, s.Message, "expired")
		})
	})
	t.Run("when its allocations keep being deleted", func(t *testing.T) {
		s := crowded(work{})
		s.Held = true
		simulate(t, s, func(t *testing.T, r *rig) {
			id := r.submit(job)
			r.Change(func(s *site) { s.Remembers = time.Hour })
			for range 4 {
				r.End(ending{Canceled: true}, r.Live()...)
				_, _ = r.status(id)
			}
			r.ends(id, canceled(-1))
			assert.Equal(t, 8, r.Calls("submit"))
		})
	})
}

func TestRunsWaitForRoomPolitely(t *testing.T) {
	simulate(t, crowded(work{Takes: time.Minute}), func(t *testing.T, r *rig) {
		began := time.Now()
		var runs errgroup.Group
		for n := range 70 {
			runs.Go(func() error {
				_, err := executor.Run(r.ctx(), r.ex, keyed(fmt.Sprint(n)))
				return err
			})
		}
		require.NoError(t, runs.Wait())
		assert.Less(t, r.Calls("submit"), 70+int(time.Since(began).Seconds())/2)
		assert.Less(t, time.Since(began), 25*time.Minute)
	})
}

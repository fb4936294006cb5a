package cluster_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster"
	"github.com/muster/muster/internal/refusal"
	"github.com/muster/muster/internal/testing/clustersim"
	"github.com/muster/muster/resources"
	"github.com/muster/muster/retry"
)

func poolOf(allocations, cores int) executor.Pool {
	return executor.Pool{Allocations: allocations, Resources: resources.Request{PPN: cores, Memory: resources.Bytes(cores) * resources.GiB, Walltime: time.Hour}}
}

func (r *rig) openPool(pool executor.Pool) clustersim.Client {
	return r.Open(func(o *cluster.Options) { o.Site.Pool = pool })
}

func simulatePool(t *testing.T, s site, pool executor.Pool, test func(*testing.T, *rig)) {
	t.Helper()
	simulate(t, s, func(t *testing.T, r *rig) {
		r.ex = r.openPool(pool)
		test(t, r)
	})
}

func sized(key string, cores int, after ...executor.ID) executor.Job {
	job := keyed(key, after...)
	job.Resources = resources.Request{PPN: cores, Walltime: 10 * time.Minute}
	return job
}

func (r *rig) submitSized(prefix string, count int, cores func() int) (ids []executor.ID) {
	for i := range count {
		ids = append(ids, r.submit(sized(fmt.Sprint(prefix, i), cores())))
	}
	return ids
}

func one() int { return 1 }

func (r *rig) allSucceed(ids ...executor.ID) []executor.Status {
	r.t.Helper()
	statuses, err := executor.Wait(r.ctx(), r.ex, ids...)
	require.NoError(r.t, err)
	for _, s := range statuses {
		require.Equal(r.t, success, outcomeOf(s), "%+v", s)
		r.ranOnce(s.Key, 0)
	}
	return statuses
}

func TestThePlanSaysWhichWayAJobGoes(t *testing.T) {
	pool := poolOf(2, 4)
	pool.Resources.GPU, pool.Resources.Features = resources.GPU{Count: 2, Type: "a100"}, []string{"ib"}
	for want, change := range map[string]func(*executor.Job){
		"needs a client": func(j *executor.Job) {
			j.Resources.GPU = resources.GPU{Count: 1, Type: "h100|A100", Memory: 40 * resources.GiB}
		},
		"runs in the pool": func(j *executor.Job) { j.Tasks, j.Resources.Features = make([]executor.Task, 3), []string{"ib"} },
		"parsed script":    func(j *executor.Job) { j.Written.Scheduler = "sim" },
		"no Walltime":      func(j *executor.Job) { j.Resources.Walltime = 0 },
		"no time to spare": func(j *executor.Job) { j.Resources.Walltime = time.Hour },
		"resumes":          func(j *executor.Job) { j.Resume.Times = 1 },
		"exclusive":        func(j *executor.Job) { j.Resources.Mode = resources.Exclusive },
		"several nodes":    func(j *executor.Job) { j.Resources.Nodes = 2 },
		"its Pack":         func(j *executor.Job) { j.Tasks, j.Pack.Slots = make([]executor.Task, 3), 2 },
		"its own queue":    func(j *executor.Job) { j.Account = "other" },
		"features":         func(j *executor.Job) { j.Resources.Features = []string{"amd"} },
		"avoids nodes":     func(j *executor.Job) { j.AvoidNodes = []string{"n1"} },
		"native options":   func(j *executor.Job) { j.Native = map[string][]string{"sim": {"-x"}} },
		"more cores":       func(j *executor.Job) { j.Resources.Memory = 5 * resources.GiB },
		"GPUs may not be":  func(j *executor.Job) { j.Resources.GPU = resources.GPU{Count: 1, Type: "h100"} },
	} {
		simulatePool(t, site{}, pool, func(t *testing.T, r *rig) {
			job := sized("job", 2)
			change(&job)
			plan, err := r.ex.Plan(r.ctx(), job)
			require.NoError(t, err, want)
			assert.Contains(t, strings.Join(plan.Notes, "\n"), want)
			assert.Empty(t, r.Live())
		})
	}
}

func TestAPoolThatTheSiteCannotRunIsRefused(t *testing.T) {
	simulatePool(t, site{MaxWalltime: 30 * time.Minute}, poolOf(1, 4), func(t *testing.T, r *rig) {
		_, err := r.ex.Submit(r.ctx(), sized("job", 1))
		require.ErrorIs(t, err, resources.ErrUnsatisfiable)
		assert.ErrorContains(t, err, "Site.Pool")
	})
}

func TestAPoolGrowsShrinksAndLeaves(t *testing.T) {
	simulatePool(t, site{}, poolOf(3, 4), func(t *testing.T, r *rig) {
		r.allSucceed(r.submit(sized("alone", 1)))
		assert.Equal(t, 1, r.Calls("submit"), "one job needs one allocation")

		ids := r.submitSized("job", 60, one)
		r.until(ids[11], running)
		assert.Len(t, r.Live(), 3)
		r.allSucceed(ids...)
		assert.Equal(t, 3, r.Calls("submit"))
		assert.Less(t, r.Calls("queue"), 50)
		listed, err := r.ex.Status(r.ctx(), ids[0])
		require.NoError(t, err)
		assert.Equal(t, resources.GiB, listed[0].Resources.Memory, "its cores' share")

		r.ex.Login.DieAfter(0)
		time.Sleep(62 * time.Second)
		assert.Empty(t, r.Live())
		r.ex = r.openPool(poolOf(3, 4))
		r.allSucceed(r.submit(sized("later", 1)))
		count := 0
		for _, err := range r.ex.List(r.ctx(), executor.Filter{}) {
			require.NoError(t, err)
			count++
		}
		assert.Equal(t, 62, count, "allocations are not listed")
	})
}

func TestNoAllocationForWorkThatIsNotReadyOrHasGone(t *testing.T) {
	simulatePool(t, site{Held: true}, poolOf(2, 4), func(t *testing.T, r *rig) {
		parent := r.submit(keyed("parent"))
		child := r.submit(sized("child", 1, parent))
		time.Sleep(time.Minute)
		assert.Len(t, r.Live(), 1)
		r.until(child, func(s executor.Status) bool { return s.Cause == executor.Upstream })

		ready := r.submit(sized("ready", 1))
		r.until(ready, func(s executor.Status) bool {
			return s.Cause == executor.Held && strings.Contains(s.Message, "allocation")
		})
		assert.Len(t, r.Live(), 2)

		other := r.openPool(poolOf(2, 4))
		others, err := other.Submit(r.ctx(), sized("other", 1))
		require.NoError(t, err)
		time.Sleep(5 * time.Second)
		require.NoError(t, r.ex.Cancel(r.ctx(), ready))
		time.Sleep(5 * time.Second)
		assert.Equal(t, []string{"1", "2"}, r.Live(), "another client's job keeps the allocation's place in the queue")
		require.NoError(t, other.Cancel(r.ctx(), others))
		time.Sleep(5 * time.Second)
		assert.Len(t, r.Live(), 1)

		grandchild := r.submit(keyed("grandchild", child))
		r.Change(func(s *site) { s.Held = false })
		r.ends(grandchild, success)
		r.ends(child, success)
	})
}

func TestAFailureGoesDownAPooledChain(t *testing.T) {
	simulatePool(t, site{Work: doing(work{Takes: time.Second, Exit: 1})}, poolOf(1, 2), func(t *testing.T, r *rig) {
		first := r.submit(sized("first", 1))
		second, anyway := r.submit(sized("second", 1, first)), sized("anyway", 1, first)
		anyway.After[0].AnyOutcome = true
		last := r.submit(anyway)
		require.ErrorIs(t, r.ex.Forget(r.ctx(), first), executor.ErrWrongState)
		r.ends(r.submit(keyed("third", second)), upstream)
		r.ends(second, upstream)
		r.ends(last, exited(1))
		assert.Equal(t, 1, r.Calls("submit"))
	})
}

func TestMixedJobsKeepThePoolBusy(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	takes := func(string, int) work { return work{Takes: time.Duration(1+random.IntN(5)) * time.Second} }
	sizes := rand.New(rand.NewPCG(2, 2))
	simulatePool(t, site{Work: takes}, poolOf(2, 8), func(t *testing.T, r *rig) {
		statuses := r.allSucceed(r.submitSized("job", 400, func() int { return 1 + sizes.IntN(4) })...)
		slices.SortFunc(statuses, func(a, b executor.Status) int { return a.Started.Compare(b.Started) })
		from, until := statuses[0].Started, statuses[len(statuses)-1].Started
		var busy time.Duration
		for _, s := range statuses {
			busy += time.Duration(s.Resources.PPN) * min(s.Ended.Sub(s.Started), until.Sub(s.Started))
		}
		assert.Greater(t, busy.Seconds()/until.Sub(from).Seconds()/16, 0.9)
	})
}

func TestALargeJobIsNotStarved(t *testing.T) {
	for _, clients := range []int{1, 2} {
		var runs int
		takes := func(string, int) work { runs++; return work{Takes: time.Duration(10+runs%7) * time.Second} }
		simulatePool(t, site{Work: takes}, poolOf(1, 4), func(t *testing.T, r *rig) {
			r.until(r.submitSized("early", 4, one)[3], running)
			owner := r.ex
			if clients == 2 {
				owner = r.openPool(poolOf(1, 4))
			}
			large, err := owner.Submit(r.ctx(), sized("large", 4))
			require.NoError(t, err)
			statuses := r.allSucceed(r.submitSized("small", 100, one)...)
			began := r.allSucceed(large)[0].Started
			assert.Less(t, slices.IndexFunc(statuses, func(s executor.Status) bool { return s.Started.After(began) }), 16)
			assert.True(t, statuses[99].Started.After(began))
		})
	}
}

func TestShortJobsShareStintsAndDoNotWaitBehindALongOne(t *testing.T) {
	takes := func(key string, _ int) work {
		if key == "job200" {
			return work{Takes: 9 * time.Minute}
		}
		return work{Takes: time.Millisecond}
	}
	simulatePool(t, site{Work: takes}, poolOf(1, 2), func(t *testing.T, r *rig) {
		ids, began := r.submitSized("job", 600, one), time.Now()
		r.allSucceed(slices.Delete(ids, 200, 201)...)
		assert.Less(t, time.Since(began), 15*time.Second)
		assert.Less(t, len(r.Files(clustersim.StateDir)), 3*600+50)
	})
}

func TestNoJobBeginsThatCannotFinish(t *testing.T) {
	simulatePool(t, site{Work: doing(work{Takes: 35 * time.Minute})}, poolOf(1, 1), func(t *testing.T, r *rig) {
		first, second := sized("first", 1), sized("second", 1)
		first.Resources.Walltime, second.Resources.Walltime = 40*time.Minute, 40*time.Minute
		statuses := r.allSucceed(r.submit(first), r.submit(second))
		assert.NotEqual(t, statuses[0].NativeIDs, statuses[1].NativeIDs)
		assert.Less(t, statuses[1].Started.Sub(statuses[0].Ended), 30*time.Second, "the first allocation is sent away before it is idle for long")
	})
}

func TestADeadAllocationTakesOnlyItsRunningJobs(t *testing.T) {
	for _, how := range []ending{{Cause: executor.Preempted}, {Cause: executor.NodeFailure, Abrupt: true}, {Cause: executor.NodeFailure, CutOff: true}} {
		simulatePool(t, site{Remembers: time.Hour, Work: doing(work{Takes: 5 * time.Minute})}, poolOf(2, 2), func(t *testing.T, r *rig) {
			ids := r.submitSized("job", 8, one)
			var doomed []executor.ID
			for _, id := range ids[:4] {
				if r.until(id, running).NativeIDs[0] == "1" {
					doomed = append(doomed, id)
				}
			}
			require.Len(t, doomed, 2)
			// The client that has submitted them is gone, and the next knows only of a job of its own.
			r.ex.Login.DieAfter(0)
			r.End(how, "1")
			r.ex = r.openPool(poolOf(2, 2))
			r.allSucceed(r.submit(sized("other", 2)))
			for _, id := range ids {
				if s, _ := executor.Wait(r.ctx(), r.ex, id); slices.Contains(doomed, id) {
					assert.Equal(t, how.Cause, s[0].Cause, "%+v", s[0])
				} else {
					r.allSucceed(id)
				}
			}
		})
	}
}

func TestRetryRunsAgainWhatADeadAllocationTook(t *testing.T) {
	simulatePool(t, site{Remembers: time.Hour, Work: doing(work{Takes: 5 * time.Minute})}, poolOf(1, 2), func(t *testing.T, r *rig) {
		preempt := sync.OnceFunc(func() { r.End(ending{Cause: executor.Preempted}, "1") })
		result, err := retry.Run(r.ctx(), sized("job", 1), retry.Policy{Notify: func(a retry.Attempt) {
			if running(a.Status) {
				preempt()
			}
		}}, r.ex)
		require.NoError(t, err)
		require.Len(t, result.Attempts, 2)
		assert.Equal(t, executor.Preempted, result.Attempts[0].Status.Cause)
		assert.Equal(t, []string{"2"}, result.Status.NativeIDs)
	})
}

func TestFailingAllocationsAreExplainedAndSpacedOut(t *testing.T) {
	simulatePool(t, site{Refusal: refusal.Invalid("Account", "is closed", "use another")}, poolOf(4, 1), func(t *testing.T, r *rig) {
		ids := r.submitSized("job", 4, one)
		assert.Contains(t, r.until(ids[0], func(s executor.Status) bool { return s.Blocked }).Message, "is closed")
		time.Sleep(10 * time.Minute)
		assert.Less(t, r.Calls("submit"), 16)

		r.Change(func(s *site) { s.Refusal, s.HangsInProlog, s.Remembers = nil, true, time.Hour })
		before := r.Calls("submit")
		for range 360 {
			time.Sleep(5 * time.Second)
			r.End(ending{Cause: executor.NodeFailure}, r.Live()...)
		}
		assert.Less(t, r.Calls("submit")-before, 16)
		r.restart()
		s, err := r.status(ids[0])
		require.NoError(t, err)
		assert.Regexp(t, "fail.* in a row.*node-failure", s.Message)

		r.Change(func(s *site) { s.HangsInProlog = false })
		r.allSucceed(ids...)
	})
}

func TestAPoolWorksOnWhileTheSchedulerIsDown(t *testing.T) {
	simulatePool(t, site{}, poolOf(1, 2), func(_ *testing.T, r *rig) {
		r.allSucceed(r.submit(sized("first", 1)))
		r.Change(func(s *site) { s.Down = true })
		r.allSucceed(r.submitSized("job", 10, one)...)
	})
}

func TestTwoClientsShareAPool(t *testing.T) {
	pool := poolOf(2, 4)
	pool.Resources.GPU.Count = 3
	simulatePool(t, site{Work: doing(work{Takes: 3 * time.Second})}, pool, func(t *testing.T, r *rig) {
		clients := []clustersim.Client{r.ex, r.openPool(pool)}
		var ids []executor.ID
		for i := range 60 {
			job := sized(fmt.Sprint("job", i), 1+i%3)
			job.Resources.GPU.Count = i % 5 / 2
			id, err := clients[i%2].Submit(r.ctx(), job)
			require.NoError(t, err)
			ids = append(ids, id)
		}
		r.allSucceed(ids...)
		assert.Equal(t, 2, r.Calls("submit"))
	})
}

func TestAPurgedSeatIsUsedAgain(t *testing.T) {
	simulatePool(t, site{}, poolOf(1, 1), func(_ *testing.T, r *rig) {
		r.allSucceed(r.submit(sized("first", 1)))
		time.Sleep(time.Hour)
		r.Purge(0)
		r.ex = r.openPool(poolOf(1, 1))
		r.allSucceed(r.submit(sized("second", 1)))
	})
}

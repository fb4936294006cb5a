package cluster_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster"
	"github.com/muster/muster/internal/refusal"
	"github.com/muster/muster/internal/testing/clustersim"
	"github.com/muster/muster/resources"
)

func TestClientDiesAtEachStepOfSubmit(t *testing.T) {
	job := withTasks(keyed("k"), 4, executor.Pack{})
	for steps, died := 0, true; died; steps++ {
		simulate(t, site{Limits: cluster.Limits{ArraySize: 2}}, func(_ *testing.T, r *rig) {
			doomed := r.Open()
			doomed.Login.DieAfter(steps)
			_, _ = doomed.Submit(r.ctx(), job)
			died = doomed.Login.Dead()
			r.ends(r.submit(job), success)
			for n := range job.Tasks {
				r.ranOnce("k", n)
			}
		})
	}
}

func TestClientDiesAtEachStepOfCancelAndForget(t *testing.T) {
	for steps, died := 0, true; died; steps++ {
		simulate(t, site{Held: true}, func(t *testing.T, r *rig) {
			id, doomed := r.submit(keyed("k")), r.Open()
			doomed.Login.DieAfter(steps)
			if doomed.Cancel(r.ctx(), id) == nil {
				_ = doomed.Forget(r.ctx(), id)
			}
			if died = doomed.Login.Dead(); r.ex.Cancel(r.ctx(), id) == nil {
				r.ends(id, canceled(-1))
			}
			require.NoError(t, r.ex.Forget(r.ctx(), id))
			assert.Empty(t, r.Live())
			r.Change(func(s *site) { s.Held = false })
			r.ends(r.submit(keyed("k")), success)
			r.ranOnce("k", 0)
		})
	}
}

func TestLostReplyMakesNoSecondJob(t *testing.T) {
	simulate(t, site{Held: true, LosesReply: true}, func(t *testing.T, r *rig) {
		id := r.submit(keyed("k"))
		assert.Equal(t, []string{"1"}, r.Live())
		s, err := r.status(id)
		require.NoError(t, err)
		assert.Equal(t, []string{"1"}, s.NativeIDs)
	})
}

func TestManyClientsSubmitOneKey(t *testing.T) {
	simulate(t, site{}, func(t *testing.T, r *rig) {
		var g errgroup.Group
		for range 8 {
			ex := r.Open()
			g.Go(func() error {
				_, err := executor.Run(t.Context(), ex, keyed("k"))
				return err
			})
		}
		require.NoError(t, g.Wait())
		assert.Equal(t, 1, r.Calls("submit"))

		other := keyed("k")
		other.Command = []string{"other"}
		_, err := r.ex.Submit(r.ctx(), other)
		assert.ErrorIs(t, err, executor.ErrConflict)
	})
}

func TestRefusalLeavesTheKeyFree(t *testing.T) {
	simulate(t, site{Refusal: refusal.Invalid("Account", "is unknown", "")}, func(t *testing.T, r *rig) {
		_, err := r.ex.Submit(r.ctx(), keyed("k"))
		require.ErrorIs(t, err, resources.ErrInvalid)
		r.Change(func(s *site) { s.Refusal = nil })
		r.ends(r.submit(withTasks(keyed("k"), 2, executor.Pack{})), success)
	})
}

func TestSubmitInAnOutageIsCompletedLater(t *testing.T) {
	simulate(t, site{Down: true}, func(t *testing.T, r *rig) {
		job := withTasks(keyed("k"), 2, executor.Pack{})
		id, err := r.ex.Submit(r.ctx(), job)
		require.ErrorIs(t, err, executor.ErrUnavailable)
		r.Change(func(s *site) { s.Down = false })
		s, err := r.status(id)
		require.NoError(t, err)
		assert.Equal(t, executor.Unconfirmed, s.Cause)
		_, err = r.ex.Submit(r.ctx(), keyed("child", id))
		require.ErrorContains(t, err, "complete it first")
		r.ends(r.submit(job), success)
	})
}

// Nothing waits for the submitted script to reach the disk, so a crash of the host can leave it in any of these states.
func TestSubmitIsCompletedAfterACrashHasDamagedItsScript(t *testing.T) {
	for name, damage := range map[string]func(string) string{
		"empty":     func(string) string { return "" },
		"cut short": half,
		"with a hole": func(text string) string {
			return strings.Repeat("\x00", len(text)/8) + text[len(text)/8:]
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, site{Down: true}, func(t *testing.T, r *rig) {
				id, err := r.ex.Submit(r.ctx(), keyed("k"))
				require.ErrorIs(t, err, executor.ErrUnavailable)
				r.rewrite(id, "/0.job", damage)
				r.restart()
				r.Change(func(s *site) { s.Down = false })
				r.ends(r.submit(keyed("k")), success)
				r.ranOnce("k", 0)
			})
		})
	}
}

func TestCancelInAnOutageReachesTheSchedulerLater(t *testing.T) {
	simulate(t, site{Held: true}, func(t *testing.T, r *rig) {
		id := r.submit(keyed("k"))
		r.Change(func(s *site) { s.Down = true })
		require.NoError(t, r.ex.Cancel(executor.WithCancelReason(r.ctx(), " why "), id))
		assert.Equal(t, " why ", r.ends(id, canceled(-1)).Message)
		r.Change(func(s *site) { s.Down = false })
		time.Sleep(time.Minute)
		assert.Empty(t, r.Live())
		calls := r.Calls("queue")
		time.Sleep(time.Hour)
		assert.Equal(t, calls, r.Calls("queue"))
	})
}

// The nodes still have the forgotten job's directory in their cache.
func TestKeyIsUsedAgainAtOnce(t *testing.T) {
	simulate(t, site{Work: doing(work{Takes: time.Second})}, func(t *testing.T, r *rig) {
		other := r.Open()
		for range 3 {
			id := r.submit(keyed("k"))
			r.ends(id, success)
			require.NoError(t, other.Forget(r.ctx(), id))
		}
		assert.Equal(t, 3, r.Runs("k", 0).Started)
		assert.Len(t, r.Files(clustersim.StateDir), 2, "only the shared files are left")
	})
}

func TestSharedFilesAreMendedAndKeptYoung(t *testing.T) {
	simulate(t, site{}, func(t *testing.T, r *rig) {
		const shared = clustersim.StateDir + "/default/.shared"
		r.ends(r.submit(keyed("first")), success)
		whole := r.Files(shared)
		time.Sleep(24 * time.Hour)
		r.ends(r.submit(keyed("second")), success)
		r.Purge(time.Hour)
		assert.Equal(t, whole, r.Files(shared))

		r.Purge(0)
		r.ends(r.submit(keyed("third")), success)
		assert.Equal(t, whole, r.Files(shared))
		for name := range whole {
			r.Put(name, "cut sh")
		}
		r.restart()
		r.ends(r.submit(keyed("fourth")), success)
		assert.Equal(t, whole, r.Files(shared))
	})
}

func TestDependencies(t *testing.T) {
	failing := func(key string, _ int) work { return work{Takes: time.Minute, Exit: strings.Count(key, "bad")} }
	simulate(t, site{Work: failing}, func(t *testing.T, r *rig) {
		good, bad := r.submit(keyed("good")), r.submit(keyed("bad"))
		anyway := keyed("anyway")
		anyway.After = []executor.Dependency{{ID: bad, AnyOutcome: true}}
		child, doomed, cleaner := r.submit(keyed("child", good)), r.submit(keyed("doomed", good, bad)), r.submit(anyway)
		r.until(child, func(s executor.Status) bool { return s.Cause == executor.Upstream })
		r.ends(good, success)
		require.ErrorIs(t, r.ex.Forget(r.ctx(), good), executor.ErrWrongState)
		r.ends(doomed, upstream)
		r.ends(child, success)
		r.ends(cleaner, success)

		submits := r.Calls("submit")
		r.ends(r.submit(keyed("late", bad)), upstream)
		assert.Equal(t, submits, r.Calls("submit"))
		require.NoError(t, r.ex.Forget(r.ctx(), good))
		_, err := r.ex.Submit(r.ctx(), keyed("orphan", good))
		assert.ErrorIs(t, err, resources.ErrInvalid)
	})
}

func TestResume(t *testing.T) {
	turns := func(key string, turn int) work {
		if key == "finishes" && turn == 1 {
			return work{Takes: time.Minute, Output: "done\n"}
		}
		return work{Takes: time.Minute, Exit: executor.ExitResume, Output: "more\n"}
	}
	simulate(t, site{Work: turns}, func(t *testing.T, r *rig) {
		job := keyed("finishes")
		job.Resume.Times, job.Resources.Walltime = 4, time.Hour
		id := r.submit(job)
		s := r.ends(id, success)
		assert.Equal(t, 1, s.Resumes)
		assert.Len(t, s.NativeIDs, 2)
		r.logged(id, "more\ndone\n")
		require.NoError(t, r.ex.Forget(r.ctx(), id))
		assert.Empty(t, r.Live(), "the spare turns")

		job.Key = "endless"
		s = r.ends(r.submit(job), outcome{executor.Failed, executor.TimedOut, executor.ExitResume})
		assert.Contains(t, s.Message, "all 5 turns are used")
	})
}

func TestOverheadComesOnTopOfTheWalltime(t *testing.T) {
	const day = 24 * time.Hour
	for name, c := range map[string]struct {
		site        site
		grace       time.Duration
		setup       string
		asks, notes string
	}{
		"nothing to add":  {site: site{MaxWalltime: day}, asks: "1h0m0s"},
		"grace":           {site: site{MaxWalltime: day}, grace: 10 * time.Minute, asks: "1h10m0s", notes: "asked for 1h10m"},
		"setup":           {site: site{MaxWalltime: day}, setup: "module load x", asks: "1h3m0s", notes: "asked for 1h3m"},
		"queue's limit":   {site: site{MaxWalltime: time.Hour}, grace: 10 * time.Minute, asks: "1h0m0s", notes: "SIGTERM comes after 50m"},
		"another limit":   {site: site{MaxWalltime: day, Walltimes: []time.Duration{time.Minute, 65 * time.Minute}}, grace: 10 * time.Minute, asks: "1h5m0s", notes: "SIGTERM comes after 55m"},
		"no known limits": {grace: 10 * time.Minute, asks: "1h0m0s", notes: "not known to allow more"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, c.site, func(t *testing.T, r *rig) {
				job := keyed("k")
				job.Resources.Walltime, job.Grace = time.Hour, c.grace
				plan, err := r.Open(func(o *cluster.Options) { o.Site.Setup = c.setup }).Plan(r.ctx(), job)
				require.NoError(t, err)
				assert.Contains(t, plan.Native, "--time="+c.asks+"\n")
				assert.Contains(t, strings.Join(plan.Notes, "\n"), c.notes)
				assert.Equal(t, time.Hour, plan.Resources.Walltime)
			})
		})
	}
}

func TestTasksAreLaidOutWithinTheSitesLimits(t *testing.T) {
	simulate(t, site{Limits: cluster.Limits{ArraySize: 10, Jobs: 100}}, func(t *testing.T, r *rig) {
		for tasks, note := range map[int]string{45: "submitted in 5 arrays", 200: "so they are packed"} {
			job := withTasks(keyed(fmt.Sprint(tasks)), tasks, executor.Pack{})
			plan, err := r.ex.Plan(r.ctx(), job)
			require.NoError(t, err)
			assert.Contains(t, strings.Join(plan.Notes, "\n"), note)
			assert.Equal(t, executor.Counts{Succeeded: tasks}, r.ends(r.submit(job), success).Tasks)
		}
		wide := withTasks(keyed("wide"), 200, executor.Pack{})
		wide.Resources.Nodes = 2
		before := r.Calls("submit")
		id := r.submit(wide)
		assert.Equal(t, 7, r.Calls("submit")-before, "three quarters of the scheduler")
		assert.Equal(t, executor.Counts{Succeeded: 200}, r.ends(id, success).Tasks)
	})
}

func TestBadOptionsAreNamed(t *testing.T) {
	_, err := cluster.New(cluster.Options{StateDir: "a\rb", SSH: "-oProxyCommand=x", Env: []string{"bare"}, Poll: 5}, nil)
	for _, field := range []string{"StateDir", "SSH", "Env", "Poll"} {
		assert.ErrorContains(t, err, "Options."+field)
	}
}

func TestStateDirAndNamespace(t *testing.T) {
	simulate(t, site{Name: "cedar"}, func(t *testing.T, r *rig) {
		for dir, want := range map[string]string{"": "/.muster/cedar", "~/a": "/a", "b": "/b"} {
			ex := r.Open(func(o *cluster.Options) { o.StateDir, o.Site.Namespace = dir, "Lab 7" })
			_, err := executor.Run(r.ctx(), ex, keyed("k"))
			require.NoError(t, err)
			for name := range r.Files(clustersim.Home + want) {
				assert.Contains(t, name, want+"/lab-7-")
			}
			assert.NotEmpty(t, r.Files(clustersim.Home+want))
		}
	})
}

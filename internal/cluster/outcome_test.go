package cluster_test

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/reconcile"
	"github.com/muster/muster/internal/cluster/record"
	"github.com/muster/muster/internal/testing/clustersim"
)

// memories are the places in which a scheduler may tell of a job that has ended.
var memories = map[string]site{"queue": {Remembers: time.Hour}, "accounts": {Accounts: true}, "log": {}}

func TestEachEndingIsToldTruly(t *testing.T) {
	for memory, s := range memories {
		for name, c := range map[string]struct {
			how          ending
			want, untold outcome // untold is for a scheduler that leaves only its log
		}{
			"time":    {how: ending{Cause: executor.TimedOut}, want: outcome{executor.Failed, executor.TimedOut, 143}},
			"preempt": {how: ending{Cause: executor.Preempted}, want: outcome{executor.Failed, executor.Preempted, 143}},
			"node":    {how: ending{Cause: executor.NodeFailure, Abrupt: true}, want: outcome{executor.Failed, executor.NodeFailure, -1}},
			"cancel":  {how: ending{Canceled: true}, want: canceled(143), untold: exited(143)},
			"vanish":  {how: ending{Abrupt: true}, want: lost},
		} {
			t.Run(memory+"/"+name, func(t *testing.T) {
				simulate(t, s, func(_ *testing.T, r *rig) {
					id := r.submit(keyed("k"))
					r.End(c.how, r.until(id, running).NativeIDs...)
					if memory == "log" && c.untold != (outcome{}) {
						c.want = c.untold
					}
					r.ends(id, c.want)
				})
			})
		}
	}
}

func TestRequeuedJobRunsOnce(t *testing.T) {
	for abrupt, cause := range map[bool]executor.Cause{false: executor.Preempted, true: executor.NodeFailure} {
		simulate(t, site{Remembers: time.Hour}, func(t *testing.T, r *rig) {
			id := r.submit(keyed("k"))
			native := r.until(id, running).NativeIDs
			r.Change(func(s *site) { s.Held = abrupt })
			r.End(ending{Requeues: true, Abrupt: abrupt}, native...)
			assert.Equal(t, cause, r.until(id, func(s executor.Status) bool { return s.State.Done() }).Cause)
			assert.Empty(t, r.Live())
			r.ranOnce("k", 0)
		})
	}
}

func TestFailedPrologIsNoCancel(t *testing.T) {
	for fault, want := range map[string]outcome{"": canceled(-1), "Prolog error": {executor.Failed, executor.NodeFailure, -1}} {
		simulate(t, site{Accounts: true, HangsInProlog: true, NodeFault: fault}, func(t *testing.T, r *rig) {
			id := r.submit(keyed("k"))
			time.Sleep(time.Minute)
			r.End(ending{Canceled: true}, "1")
			assert.Equal(t, fault, r.ends(id, want).Message)
		})
	}
}

func TestFailedPrologIsNoFailureOfTheScript(t *testing.T) {
	for fault, want := range map[string]executor.Cause{"": executor.NotStarted, "Prolog error": executor.NodeFailure} {
		simulate(t, site{Accounts: true, HangsInProlog: true, NodeFault: fault}, func(t *testing.T, r *rig) {
			id := r.submit(keyed("k"))
			time.Sleep(time.Minute)
			r.End(ending{ExitCode: 1}, "1")
			assert.Contains(t, r.ends(id, outcome{executor.Failed, want, -1}).Message, fault)
			assert.Equal(t, 1, r.Calls("nodes"))
		})
	}
}

func TestRenamedJobIsStillItself(t *testing.T) {
	for _, hidden := range []bool{false, true} {
		simulate(t, site{Held: true, HidesMarks: hidden, Work: doing(work{Takes: time.Hour})}, func(t *testing.T, r *rig) {
			runs, waits := r.submit(keyed("runs")), r.submit(keyed("waits"))
			r.Start("1")
			r.Rename("something else")
			for range 200 {
				s, err := r.status(waits)
				require.NoError(t, err)
				require.Equal(t, executor.Held, s.Cause)
			}
			require.NoError(t, r.ex.Cancel(r.ctx(), waits))
			assert.Equal(t, []string{"1"}, r.Live())
			r.ends(runs, success)
		})
	}
}

func TestReusedNumberIsAnotherJob(t *testing.T) {
	for _, hidden := range []bool{false, true} {
		simulate(t, site{HidesMarks: hidden, Remembers: time.Hour, Work: doing(work{Takes: time.Hour})}, func(t *testing.T, r *rig) {
			first := r.submit(keyed("first"))
			number := r.until(first, running).NativeIDs
			r.Crash()
			second := r.submit(keyed("second"))
			require.Equal(t, number, r.until(second, running).NativeIDs)
			r.ends(first, lost)
			require.NoError(t, r.ex.Cancel(r.ctx(), first))
			r.ends(second, success)
		})
	}
}

func TestNothingIsLostOnTheWordOfACachedQueue(t *testing.T) {
	simulate(t, site{Held: true, QueueCache: 20 * time.Minute}, func(t *testing.T, r *rig) {
		r.until(r.submit(keyed("listed")), func(s executor.Status) bool { return s.Cause == executor.Held })
		ids := []executor.ID{r.submit(keyed("a")), r.submit(keyed("b"))}
		time.AfterFunc(15*time.Minute, func() { r.Change(func(s *site) { s.Held = false }) })
		statuses, err := executor.Wait(r.ctx(), r.ex, ids...)
		require.NoError(t, err)
		assert.Equal(t, []outcome{success, success}, []outcome{outcomeOf(statuses[0]), outcomeOf(statuses[1])})
		assert.LessOrEqual(t, r.Calls("probe"), r.Calls("queue"))
	})
}

func TestJobOnAnotherClusterIsNotJudged(t *testing.T) {
	simulate(t, site{Name: "here", Held: true}, func(t *testing.T, r *rig) {
		id := r.submit(keyed("k"))
		r.Crash()
		r.Change(func(s *site) { s.Name = "there" })
		r.restart()
		_, _ = r.status(id) // A queue that was asked before the receipt was seen proves nothing.
		_, err := r.status(id)
		assert.ErrorContains(t, err, `submitted to the cluster "here"`)
	})
}

func TestLateRecordsAreWaitedFor(t *testing.T) {
	for name, s := range memories {
		t.Run(name, func(t *testing.T) {
			s.Delay, s.Work = time.Minute, doing(work{Takes: time.Second, Exit: 3, Output: "text\n"})
			simulate(t, s, func(_ *testing.T, r *rig) {
				id := r.submit(keyed("k"))
				r.ends(id, exited(3))
				r.logged(id, "text\n")
			})
		})
	}
}

func TestOutageIsNoOutcome(t *testing.T) {
	simulate(t, site{Accounts: true, NoAnswer: true}, func(t *testing.T, r *rig) {
		id := r.submit(keyed("k"))
		r.End(ending{Canceled: true, Abrupt: true}, r.until(id, running).NativeIDs...)
		for range 100 {
			_, err := r.status(id)
			require.ErrorIs(t, err, executor.ErrUnavailable)
		}
		r.Change(func(s *site) { s.NoAnswer = false })
		r.ends(id, canceled(-1))
	})
}

// rewrite changes each of the job's files whose name ends so.
func (r *rig) rewrite(id executor.ID, suffix string, change func(string) string) {
	for name, text := range r.Files(jobDir(id)) {
		if strings.HasSuffix(name, suffix) {
			r.Put(name, change(text))
		}
	}
}

func half(text string) string { return text[:len(text)/2] }

func TestTruncatedRecordsTellNoLie(t *testing.T) {
	for memory, s := range memories {
		for _, suffix := range []string{".receipt", ".claim", ".verdict"} {
			t.Run(memory+suffix, func(t *testing.T) {
				s.Work = doing(work{Exit: 3})
				simulate(t, s, func(_ *testing.T, r *rig) {
					id := r.submit(keyed("k"))
					time.Sleep(time.Minute)
					r.rewrite(id, suffix, half)
					r.restart()
					if suffix == ".verdict" && memory == "log" {
						r.ends(id, lost)
					} else {
						r.ends(id, exited(3))
					}
					r.submit(keyed("k"))
					r.ranOnce("k", 0)
				})
			})
		}
	}
}

func TestIntentThatCannotBeRead(t *testing.T) {
	for name, c := range map[string]struct {
		change func(string) string
		want   error
	}{
		"cut short":      {half, record.ErrDamaged},
		"inconsistent":   {strings.NewReplacer(`"Elements":1`, `"Elements":0`).Replace, record.ErrDamaged},
		"newer format":   {strings.NewReplacer(`"Format":2`, `"Format":3,"Parts":"other"`).Replace, record.ErrNewer},
		"needed field":   {strings.NewReplacer(`"Format":2`, `"Format":2,"Needs":["files"]`).Replace, record.ErrNewer},
		"optional field": {strings.NewReplacer(`"Format":2`, `"Format":2,"Later":{"a":1}`).Replace, nil},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, site{Held: true}, func(t *testing.T, r *rig) {
				id := r.submit(keyed("k"))
				r.rewrite(id, "intent", c.change)
				r.restart()
				_, err := r.status(id)
				require.ErrorIs(t, err, c.want)
				require.Error(t, r.ex.Forget(r.ctx(), id), "the scheduler still has it")

				r.End(ending{Canceled: true}, "1")
				if err := r.ex.Forget(r.ctx(), id); c.want == record.ErrDamaged { //nolint:errorlint // it is the table's own value
					assert.NoError(t, err)
					assert.Empty(t, r.Files(jobDir(id)))
				} else {
					assert.NotEmpty(t, r.Files(jobDir(id)))
				}
			})
		})
	}
}

func TestFullDiskChangesNoOutcome(t *testing.T) {
	for _, space := range []clustersim.Space{clustersim.NoBytes, clustersim.NoFiles} {
		for _, lasts := range []time.Duration{5 * time.Second, 100 * time.Hour} {
			t.Run(fmt.Sprint(space, "/", lasts), func(t *testing.T) {
				simulate(t, site{Remembers: 24 * time.Hour}, func(t *testing.T, r *rig) {
					parent, doomed := r.submit(keyed("parent")), r.submit(keyed("doomed"))
					child := r.submit(keyed("child", parent))
					time.Sleep(time.Minute)
					r.Change(func(s *site) { s.Space = space })
					timer := time.AfterFunc(lasts, func() { r.Change(func(s *site) { s.Space = clustersim.Plenty }) })
					defer timer.Stop()

					require.NoError(t, r.ex.Cancel(r.ctx(), doomed))
					r.ends(parent, success)
					if lasts < time.Minute {
						r.ends(child, success)
					}
					_, err := executor.Wait(r.ctx(), r.ex, child, doomed)
					require.NoError(t, err)
					r.restart()
					require.NoError(t, r.ex.Forget(r.ctx(), child, doomed, parent))
					assert.Empty(t, r.Files(jobDir(parent)))
				})
			})
		}
	}
}

func TestJobThatCannotClaimSaysWhy(t *testing.T) {
	simulate(t, site{}, func(t *testing.T, r *rig) {
		id := r.submit(keyed("k"))
		r.Change(func(s *site) { s.Space = clustersim.NoBytes })
		assert.Contains(t, r.ends(id, outcome{executor.Failed, executor.NotStarted, -1}).Message, clustersim.StateDir)
		assert.Zero(t, r.Runs("k", 0))
	})
}

func TestOutcomeThatCannotBeRecordedIsNotGuessed(t *testing.T) {
	simulate(t, site{}, func(t *testing.T, r *rig) {
		id := r.submit(keyed("k"))
		r.until(id, running)
		r.Change(func(s *site) { s.Space = clustersim.NoFiles })
		_, err := executor.Wait(r.ctx(), r.ex, id)
		require.ErrorIs(t, err, reconcile.ErrUnrecorded)
		r.restart()
		_, _ = r.status(id)
		time.Sleep(time.Minute)
		require.NoError(t, r.ex.Forget(r.ctx(), id))
		assert.Empty(t, r.Files(jobDir(id)))
	})
}

func TestPurgeChangesNoFinalState(t *testing.T) {
	resumed := keyed("k")
	resumed.Resume.Times, resumed.Resources.Walltime = 2, time.Hour
	for kind, job := range map[string]executor.Job{
		"plain": keyed("k"), "array": withTasks(keyed("k"), 3, executor.Pack{}), "resume": resumed,
		"pack": withTasks(keyed("k"), 9, executor.Pack{Allocations: 1, Slots: 2}),
	} {
		for _, patterns := range [][]string{nil, {"*.journal"}, {"*.sh", "0.claim"}, {"*.sh", "*.receipt", "0.*"}, {"intent"}} {
			t.Run(fmt.Sprint(kind, patterns), func(t *testing.T) {
				simulate(t, site{}, func(t *testing.T, r *rig) {
					id := r.submit(job)
					r.ends(id, success)
					time.Sleep(time.Hour)
					r.Purge(0, patterns...)
					r.restart()
					for range 50 {
						if s, err := r.status(id); err != nil {
							require.ErrorContains(t, err, "purged")
						} else {
							require.Equal(t, success, outcomeOf(s))
						}
					}
					_, _ = r.ex.Submit(r.ctx(), job)
					time.Sleep(time.Hour)
					r.ranOnce("k", 0)

					require.NoError(t, r.ex.Forget(r.ctx(), id))
					r.ends(r.submit(job), success)
					assert.Equal(t, 2, r.Runs("k", 0).Started)
				})
			})
		}
	}
}

func TestPurgedOutputIsMissingAndNotEmpty(t *testing.T) {
	printing := func(key string, _ int) work { return work{Output: strings.TrimPrefix(key, "silent")} }
	simulate(t, site{Work: printing}, func(t *testing.T, r *rig) {
		plain, silent := r.submit(keyed("plain")), r.submit(keyed("silent"))
		pack := r.submit(withTasks(keyed("pack"), 4, executor.Pack{Allocations: 1, Slots: 1}))
		time.Sleep(time.Minute)
		r.Purge(0, "*.out", "*.archive")
		for _, id := range []executor.ID{plain, pack.Task(0), pack.Task(3)} {
			r.ends(id, success)
			_, err := r.logs(id, 0)
			assert.ErrorIs(t, err, fs.ErrNotExist, id)
		}
		r.logged(silent, "")
	})
}

func TestResultsCanBeReadAfterWait(t *testing.T) {
	const result = clustersim.Home + "/result"
	simulate(t, site{Work: doing(work{Takes: time.Second, Makes: result})}, func(t *testing.T, r *rig) {
		id := r.submit(keyed("k"))
		require.False(t, r.ex.Login.Sees(result))
		r.ends(id, success)
		assert.True(t, r.ex.Login.Sees(result))
	})
}

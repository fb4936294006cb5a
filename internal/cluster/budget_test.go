package cluster_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/clustersim"
	"github.com/muster/muster/internal/testing/testtool"
)

// watch follows the jobs until the test ends, and returns a function that says when the end of one was seen.
func (r *rig) watch(ids ...executor.ID) func(executor.ID) time.Time {
	var mu sync.Mutex
	var watcher sync.WaitGroup
	seen := map[executor.ID]time.Time{}
	ctx, stop := context.WithCancel(r.t.Context())
	r.t.Cleanup(func() {
		stop()
		watcher.Wait()
	})
	watcher.Go(func() {
		for s := range r.ex.Watch(ctx, ids...) {
			if s.State.Done() {
				mu.Lock()
				seen[s.ID] = time.Now()
				mu.Unlock()
			}
		}
	})
	return func(id executor.ID) time.Time {
		mu.Lock()
		defer mu.Unlock()
		return seen[id]
	}
}

func (r *rig) submitMany(count int) (ids []executor.ID) {
	for n := range count {
		ids = append(ids, r.submit(keyed(fmt.Sprint(n))))
	}
	return ids
}

func TestWaitingCostsTwentyFileOperationsASecond(t *testing.T) {
	for count, within := range map[int]time.Duration{1: 2 * time.Second, 300: 2 * time.Second, testtool.Size(600, 5000): 10 * time.Second} {
		t.Run(fmt.Sprint(count), func(t *testing.T) {
			simulate(t, site{Held: true}, func(t *testing.T, r *rig) {
				ids := r.submitMany(count)
				seenAt := r.watch(ids...)
				time.Sleep(15 * time.Second)
				before := r.ex.Login.Operations()
				time.Sleep(30 * time.Second)
				assert.LessOrEqual(t, r.ex.Login.Operations()-before, 20*30)

				r.Start(fmt.Sprint(count))
				time.Sleep(time.Minute + within)
				assert.NotZero(t, seenAt(ids[count-1]), "an end on a node")
				require.NoError(t, r.Open().Cancel(r.ctx(), ids[0]))
				time.Sleep(within)
				assert.NotZero(t, seenAt(ids[0]), "another client's cancel")
			})
		})
	}
}

func TestEndIsSeenWithoutAnInbox(t *testing.T) {
	simulate(t, site{}, func(t *testing.T, r *rig) {
		ids := r.submitMany(50)
		time.Sleep(10 * time.Second)
		r.Change(func(s *site) { s.Space = clustersim.NoBytes })
		seenAt := r.watch(ids...)
		time.Sleep(70 * time.Second)
		for _, id := range ids {
			assert.NotZero(t, seenAt(id))
		}
	})
}

func TestInboxesDoNotPileUp(t *testing.T) {
	simulate(t, site{Held: true}, func(t *testing.T, r *rig) {
		const inboxes = clustersim.StateDir + "/default/.inbox"
		count := func() int {
			listings, err := r.ex.Login.List(r.ctx(), []string{inboxes})
			require.NoError(t, err)
			return len(listings[0].Names)
		}
		r.Put(inboxes+"/1-dead/news", "")
		r.watch(r.submitMany(10)...)
		time.Sleep(150 * time.Minute)
		assert.Equal(t, 1, count())
		require.NoError(t, r.ex.Close())
		assert.Zero(t, count())
	})
}

func TestPlainJobLeavesFewRecords(t *testing.T) {
	simulate(t, site{Work: doing(work{Output: "x"})}, func(t *testing.T, r *rig) {
		id := r.submit(keyed("k"))
		r.ends(id, success)
		files := r.Files(jobDir(id))
		assert.LessOrEqual(t, len(files), 6)
		assert.Less(t, len(fmt.Sprint(files)), 8<<10)
	})
}

func TestOneJobCostsTheSameBesideMany(t *testing.T) {
	costs := map[int]int{}
	for _, others := range []int{0, 500} {
		simulate(t, site{}, func(_ *testing.T, r *rig) {
			r.submitMany(others)
			id := r.submit(keyed("k"))
			time.Sleep(time.Hour)
			r.restart()
			r.logged(id, "")
			_, _ = r.status(id)
			costs[others] = r.ex.Login.Operations() + r.Calls("queue")
		})
	}
	assert.Equal(t, costs[0], costs[500])
}

func TestAJobIsCanceledOnceWhileItIsWatched(t *testing.T) {
	simulate(t, site{Held: true, CancelTakes: time.Minute}, func(t *testing.T, r *rig) {
		id := r.submit(keyed("job"))
		r.watch(id)
		var cancels sync.WaitGroup
		for range 3 {
			cancels.Go(func() { assert.NoError(t, r.ex.Cancel(t.Context(), id)) })
		}
		cancels.Wait()
		assert.Empty(t, r.Live())
		assert.Equal(t, 1, r.Calls("cancel"))
	})
}

func TestFailureGoesDownAChainAtOnce(t *testing.T) {
	for name, fail := range map[string]func(*rig, executor.ID){
		"its root is canceled": func(r *rig, root executor.ID) { require.NoError(r.t, r.ex.Cancel(r.ctx(), root)) },
		"its root fails":       func(r *rig, _ executor.ID) { r.Start("1"); time.Sleep(time.Second) },
	} {
		for _, watched := range []int{1, 499} {
			t.Run(fmt.Sprint(name, ", watching ", watched), func(t *testing.T) {
				simulate(t, site{Held: true, Work: doing(work{Exit: 1})}, func(t *testing.T, r *rig) {
					chain := []executor.ID{r.submit(keyed("root"))}
					for n := 1; n < 500; n++ {
						chain = append(chain, r.submit(keyed(fmt.Sprint(n), chain[n-1])))
					}
					r.restart()
					fail(r, chain[0])
					r.ends(chain[watched], upstream)
					assert.Empty(t, r.Live())
					assert.Equal(t, []int{1, 1}, []int{r.Calls("queue"), r.Calls("cancel")})
					r.ends(chain[499], upstream)
				})
			})
		}
	}
}

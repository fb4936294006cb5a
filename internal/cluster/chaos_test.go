package cluster_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster"
	"github.com/muster/muster/internal/testing/clustersim"
	"github.com/muster/muster/internal/testing/testtool"
	"github.com/muster/muster/resources"
)

// ledger holds the first final status that any process has reported of each job and task.
type ledger struct {
	t     *testing.T
	mu    sync.Mutex
	first map[executor.ID]outcome
}

func (l *ledger) note(s executor.Status) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if first, known := l.first[s.ID]; known && s.State.Done() {
		assert.Equal(l.t, first, outcomeOf(s), "the final state of %s (%s) has changed: %s", s.Key, s.ID, s.Message)
	} else if s.State.Done() {
		l.first[s.ID] = outcomeOf(s)
	}
}

func randomJobs(random *rand.Rand) (jobs []executor.Job) {
	for n := range 8 {
		job := keyed(fmt.Sprint("job", n))
		switch random.IntN(5) {
		case 0:
			job = withTasks(job, 3, executor.Pack{})
		case 1:
			job = withTasks(job, 10, executor.Pack{Allocations: 2, Slots: 2})
		case 2:
			if n > 0 && jobs[n-1].Tasks == nil {
				job.After = []executor.Dependency{{ID: executor.IDFor(jobs[n-1].Key)}}
			}
		}
		jobs = append(jobs, job)
	}
	return jobs
}

// follow is one life of a program that submits every job and watches them all.
func follow(ctx context.Context, ex executor.Executor, jobs []executor.Job, seen *ledger) {
	var ids []executor.ID
	for _, job := range jobs {
		if id, err := ex.Submit(ctx, job); err == nil {
			ids = append(ids, id)
			for n := range job.Tasks {
				ids = append(ids, id.Task(n))
			}
		}
	}
	for s, err := range ex.Watch(ctx, ids...) {
		if err == nil {
			seen.note(s)
		}
	}
}

// misfortune reports whether it has filled the disk.
func (r *rig) misfortune(random *rand.Rand) (full bool) {
	switch live := r.Live(); random.IntN(9) {
	case 0:
		r.Change(func(s *site) { s.Down = !s.Down })
	case 1:
		r.Change(func(s *site) { s.LosesReply = true })
	case 2:
		r.Change(func(s *site) {
			s.Space = clustersim.Space(random.IntN(2))
			full = s.Space != clustersim.Plenty
		})
	case 3:
		r.Rename(fmt.Sprint("name", random.Int()))
	case 4:
		if random.IntN(4) == 0 {
			r.Crash()
		}
	case 5, 6:
		endings := []ending{
			{Cause: executor.Preempted}, {Canceled: true}, {Cause: executor.NodeFailure, Abrupt: true}, {Requeues: true}, {Requeues: true, Abrupt: true},
		}
		if len(live) > 0 {
			r.End(endings[random.IntN(len(endings))], live[random.IntN(len(live))])
		}
	}
	return full
}

// Whatever happens, nothing runs twice, everything ends, no final state changes, and each is true.
func TestPromisesHoldInChaos(t *testing.T) {
	for seed := uint64(0); seed < 38; seed += testtool.Size[uint64](4, 1) {
		// Of the jobs from seed 30 on, most are pooled.
		withPool := func(o *cluster.Options) {
			if seed >= 30 {
				o.Site.Pool = poolOf(2, 3)
			}
		}
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			exitOf := func(key string, n int) int { return (int(key[3]) + n + int(seed)) % 4 / 3 }
			s := site{
				Accounts: random.IntN(2) == 0, Remembers: time.Duration(random.IntN(2)) * 5 * time.Minute,
				Delay: time.Duration(random.IntN(3)) * 25 * time.Second, QueueCache: time.Duration(random.IntN(2)) * time.Minute,
				Work: func(key string, n int) work {
					return work{Takes: time.Duration(20+7*n) * time.Second, Exit: exitOf(key, n)}
				},
			}
			simulate(t, s, func(t *testing.T, r *rig) {
				jobs, seen := randomJobs(random), &ledger{t: t, first: map[executor.ID]outcome{}}
				for i := range jobs {
					if seed >= 30 && i%4 != 3 {
						jobs[i].Resources = resources.Request{PPN: 1 + i%2, Walltime: 10 * time.Minute}
					}
				}
				ctx, stop := context.WithCancel(t.Context())
				var clients sync.WaitGroup
				var wasFull bool
				for range 12 {
					ex := r.Open(withPool)
					ex.Login.DieAfter(random.IntN(600))
					clients.Go(func() { follow(ctx, ex, jobs, seen) })
					time.Sleep(time.Duration(random.IntN(20_000)) * time.Millisecond)
					wasFull = r.misfortune(random) || wasFull
				}
				stop()
				clients.Wait()
				r.Change(func(s *site) { s.Down, s.Space = false, clustersim.Plenty })
				follow(r.ctx(), r.Open(withPool), jobs, seen)

				time.Sleep(time.Hour)
				r.Purge(time.Hour + time.Duration(random.IntN(200))*time.Second)
				follow(r.ctx(), r.Open(withPool), jobs, seen)
				for _, job := range jobs {
					for n := range max(len(job.Tasks), 1) {
						id, runs := executor.IDFor(job.Key), r.Runs(job.Key, n)
						if job.Tasks != nil {
							id = id.Task(n)
						}
						got, ended := seen.first[id]
						require.True(t, ended, "%s, number %d", job.Key, n)
						assert.LessOrEqual(t, runs.Started, 1, "%s, number %d", job.Key, n)
						if wasFull && job.Pack.Slots > 0 && got != success {
							continue // A journal is the only proof of a packed task's success, and needs room.
						}
						assert.Equal(t, runs.Succeeded == 1, got == success, "%s, number %d: %+v", job.Key, n, got)
					}
				}
			})
		})
	}
}

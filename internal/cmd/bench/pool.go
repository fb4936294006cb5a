package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/muster/muster/backends/slurm"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/backoff"
	"github.com/muster/muster/resources"
)

const poolCores = allocations * slots

func (c *cluster) openPool(stateDir, shell string, allocations int) (executor.Executor, error) {
	opts := c.Options()
	opts.StateDir, opts.Poll, opts.Env = stateDir, c.poll, append(opts.Env, "MUSTER_SHELL="+shell)
	opts.Site.Pool = executor.Pool{Allocations: allocations, Idle: time.Second, Resources: resources.Request{PPN: poolCores, Walltime: time.Hour}}
	return slurm.New(opts)
}

func pooledJob(dir string, cores int, command ...string) executor.Job {
	return executor.Job{Command: command, Dir: dir, Resources: resources.Request{PPN: cores, Walltime: time.Minute}}
}

// runEach submits the jobs one by one, and fails unless all succeed.
func runEach(ctx context.Context, ex executor.Executor, jobs int, job func(int) executor.Job) (statuses []executor.Status, err error) {
	ids := make([]executor.ID, jobs)
	for i := range ids {
		if ids[i], err = ex.Submit(ctx, job(i)); err != nil {
			return nil, err
		}
	}
	statuses, err = executor.Wait(ctx, ex, ids...)
	for _, s := range statuses {
		err = errors.Join(err, s.Err())
	}
	return statuses, err
}

func pooled(c *cluster, shell string, jobs, rounds int) *contender {
	return &contender{name: fmt.Sprintf("pool, %s, %d jobs", shell, jobs), rounds: rounds, run: func(ctx context.Context) (sample, error) {
		return c.measure(ctx, jobs, func(t trial) (usage, error) {
			ex, err := c.openPool(t.path("kept"), shell, 1)
			if err != nil {
				return usage{}, err
			}
			defer ex.Close()
			_, err = runEach(ctx, ex, jobs, func(i int) executor.Job { return pooledJob(t.dir, 1, "./task", strconv.Itoa(i)) })
			return usage{}, err
		})
	}}
}

func comparePool(ctx context.Context, s settings, out io.Writer) error {
	c, err := startCluster(ctx, s.poll)
	if err != nil {
		return err
	}
	defer c.Close()
	t := newTable(out, fmt.Sprintf("Separate jobs in one allocation of %d cores, from the first Submit to every status.", poolCores),
		"\tseconds\tRPCs\tfiles a job\ttime a job / a packed task's")
	for _, shell := range s.shells {
		pack, sizes := packed(c, shell, s.tasks, s.rounds), []int{s.tasks, s.tasks, 10 * s.tasks}
		rows := []*contender{pack, pooled(c, shell, sizes[1], s.rounds), pooled(c, shell, sizes[2], 1)}
		if err := race(ctx, rows...); err != nil {
			return err
		}
		for i, row := range rows {
			m, jobs := row.median(), float64(sizes[i])
			fmt.Fprintf(t, "%s\t%s\t%d\t%.2f\t%.2f\n", row.name, row.times(), m.rpcs, float64(m.files)/jobs, row.over(pack)*float64(s.tasks)/jobs)
		}
	}
	if err := t.Flush(); err != nil {
		return err
	}
	return c.warmPool(ctx, s, out)
}

func (c *cluster) warmPool(ctx context.Context, s settings, out io.Writer) error {
	t, err := c.newTrial(0)
	if err != nil {
		return err
	}
	ex, err := c.openPool(t.path("kept"), s.shells[len(s.shells)-1], 1)
	if err != nil {
		return err
	}
	defer ex.Close()
	var times []time.Duration
	for range s.rounds + 1 {
		began := time.Now()
		if _, err := executor.Run(ctx, ex, pooledJob(t.dir, 1, "true")); err != nil {
			return err
		}
		times = append(times, time.Since(began).Round(time.Millisecond))
		if err := backoff.Sleep(ctx, rand.N(800*time.Millisecond)); err != nil {
			return err
		}
	}
	warm := slices.Sorted(slices.Values(times[1:]))
	fmt.Fprintf(out, "\nOne job, from Submit to its result: %v on a cold pool; on a warm one %v at the median, and %v at worst.\n",
		times[0], warm[len(warm)/2], warm[len(warm)-1])
	return nil
}

// busyPool counts from when every allocation has begun a job until the last job begins, which is while work waits.
func busyPool(ctx context.Context, s settings, out io.Writer) error {
	const allocations = 4
	c, err := startCluster(ctx, s.poll)
	if err != nil {
		return err
	}
	defer c.Close()
	t, err := c.newTrial(0)
	if err != nil {
		return err
	}
	ex, err := c.openPool(t.path("kept"), s.shells[len(s.shells)-1], allocations)
	if err != nil {
		return err
	}
	defer ex.Close()
	random := rand.New(rand.NewPCG(1, 1))
	statuses, err := runEach(ctx, ex, s.jobs, func(int) executor.Job {
		return pooledJob(t.dir, 1+random.IntN(4), "sleep", strconv.Itoa(1+random.IntN(5)))
	})
	if err != nil {
		return err
	}
	slices.SortFunc(statuses, func(a, b executor.Status) int { return a.Started.Compare(b.Started) })
	var from time.Time
	until, used := statuses[len(statuses)-1].Started, map[string]bool{}
	for _, s := range statuses {
		if !used[s.NativeIDs[0]] {
			used[s.NativeIDs[0]], from = true, s.Started
		}
	}
	var busy time.Duration
	for _, s := range statuses {
		busy += time.Duration(s.Resources.PPN) * max(min(s.Ended.Sub(from), until.Sub(from))-max(s.Started.Sub(from), 0), 0)
	}
	fmt.Fprintf(out, "\n%d jobs of 1 to 4 cores that sleep 1 to 5 s kept %.1f%% of %d allocations of %d cores busy, for the %.0f s in which work waited.\n",
		s.jobs, 100*busy.Seconds()/max(until.Sub(from).Seconds()*float64(len(used)*poolCores), 1e-9), len(used), poolCores, until.Sub(from).Seconds())
	return nil
}

package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/backends/slurm"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/backoff"
	"github.com/muster/muster/internal/testing/slurmlab"
	"github.com/muster/muster/resources"
)

const (
	allocations = 2
	slots       = 4
)

type cluster struct {
	*slurmlab.Lab
	poll        time.Duration
	rpcsPerLook int // of squeue, which differs between releases
}

func startCluster(ctx context.Context, poll time.Duration) (*cluster, error) {
	lab, err := slurmlab.Start(ctx, slurmlab.Config{})
	if err != nil {
		return nil, err
	}
	c := &cluster{Lab: lab, poll: poll, rpcsPerLook: math.MaxInt}
	// The least count is the true one, since a node may register during any one look.
	for range 3 {
		before, beforeErr := c.rpcs(ctx)
		_, lookErr := c.look(ctx)
		after, afterErr := c.rpcs(ctx)
		if err := errors.Join(beforeErr, lookErr, afterErr); err != nil {
			return nil, errors.Join(err, lab.Close())
		}
		c.rpcsPerLook = min(c.rpcsPerLook, after-before)
	}
	return c, nil
}

// A trial is a directory with the program "task", which notes its argument in "ran", and with "kept", for whatever
// records and logs the contender keeps.
type trial struct {
	dir   string
	tasks int
}

func (t trial) path(name string) string { return filepath.Join(t.dir, name) }

func (c *cluster) newTrial(tasks int) (trial, error) {
	dir, err := os.MkdirTemp(c.Dir, "trial")
	if err != nil {
		return trial{}, err
	}
	t := trial{dir, tasks}
	if err := os.Mkdir(t.path("kept"), 0o700); err != nil {
		return t, err
	}
	return t, os.WriteFile(t.path("task"), []byte("#!/bin/sh\necho \"$1\" >>ran\n"), 0o700)
}

// awaitFirst returns when the first task ran, or the context ended.
func (t trial) awaitFirst(ctx context.Context) time.Time {
	for {
		if _, err := os.Stat(t.path("ran")); err == nil || backoff.Sleep(ctx, 5*time.Millisecond) != nil {
			return time.Now()
		}
	}
}

// awaitAll watches the size of "ran", which costs the controller nothing.
func (t trial) awaitAll(ctx context.Context) error {
	const stall = 2 * time.Minute
	var want, have int64
	for i := range t.tasks {
		want += int64(len(strconv.Itoa(i)) + 1)
	}
	for grew := time.Now(); have < want; {
		if err := backoff.Sleep(ctx, 5*time.Millisecond); err != nil {
			return err
		}
		if info, err := os.Stat(t.path("ran")); err == nil && info.Size() > have {
			have, grew = info.Size(), time.Now()
		} else if time.Since(grew) > stall {
			return fmt.Errorf("no task has run for %v", stall)
		}
	}
	return nil
}

func (t trial) checkEachRanOnce() error {
	text, err := os.ReadFile(t.path("ran"))
	if err != nil {
		return err
	}
	runs := map[string]int{}
	for task := range strings.FieldsSeq(string(text)) {
		runs[task]++
	}
	for i := range t.tasks {
		if n := runs[strconv.Itoa(i)]; n != 1 {
			return fmt.Errorf("task %d ran %d times", i, n)
		}
	}
	return nil
}

// measure times the work, and counts RPCs and files once the cluster is idle again.
func (c *cluster) measure(ctx context.Context, tasks int, work func(trial) (usage, error)) (sample, error) {
	var s sample
	t, err := c.newTrial(tasks)
	if err != nil {
		return s, err
	}
	defer os.RemoveAll(t.dir)
	before, err := c.rpcs(ctx)
	if err != nil {
		return s, err
	}
	runtime.GC()
	// Slurm starts jobs once a second. Without this, a contender would meet the same point of that cycle each time.
	if err := backoff.Sleep(ctx, rand.N(time.Second)); err != nil {
		return s, err
	}
	began, firstTask := time.Now(), make(chan time.Time, 1)
	watching, stop := context.WithCancel(ctx)
	defer stop()
	go func() { firstTask <- t.awaitFirst(watching) }()
	if s.client, err = work(t); err != nil {
		return s, err
	}
	ended := time.Now()
	// The first task may be noticed only after the last, when there are few.
	s.elapsed, s.working = ended.Sub(began), max(0, ended.Sub(<-firstTask))

	ours, err := c.awaitIdle(ctx)
	if err != nil {
		return s, err
	}
	after, err := c.rpcs(ctx)
	if err != nil {
		return s, err
	}
	s.rpcs = after - before - ours
	if err := t.checkEachRanOnce(); err != nil {
		return s, err
	}
	err = filepath.WalkDir(t.path("kept"), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			s.files++
		}
		return err
	})
	return s, err
}

// awaitIdle returns how many RPCs its own looking took.
func (c *cluster) awaitIdle(ctx context.Context) (rpcs int, err error) {
	for looks := 1; ; looks++ {
		jobs, err := c.look(ctx)
		if err != nil || jobs == "" {
			return looks * c.rpcsPerLook, err
		}
		if err := backoff.Sleep(ctx, 200*time.Millisecond); err != nil {
			return 0, err
		}
	}
}

func (c *cluster) look(ctx context.Context) (string, error) {
	return c.Run(ctx, "squeue", "-ah", "-o", "%i")
}

var rpcCount = regexp.MustCompile(`(?m)^\s*(\S+)\s+\(\s*\d+\)\s+count:(\d+)`)

// rpcs is how many the controller has served, but for sdiag's own.
func (c *cluster) rpcs(ctx context.Context) (int, error) {
	report, err := c.Run(ctx, "sdiag")
	byType, _, _ := strings.Cut(report, "statistics by user")
	total := 0
	for _, match := range rpcCount.FindAllStringSubmatch(byType, -1) {
		if n, _ := strconv.Atoi(match[2]); match[1] != "REQUEST_STATS_INFO" {
			total += n
		}
	}
	return total, err
}

func (c *cluster) pack(ctx context.Context, t trial, shell string) (usage, error) {
	opts := c.Options()
	opts.StateDir, opts.Poll, opts.Env = t.path("kept"), c.poll, append(opts.Env, "MUSTER_SHELL="+shell)
	finish := meter()
	ex, err := slurm.New(opts)
	if err != nil {
		return finish(), err
	}
	defer ex.Close()

	job := executor.Job{
		Command:   []string{"./task"},
		Dir:       t.dir,
		Resources: resources.Request{Walltime: time.Minute},
		Tasks:     make([]executor.Task, t.tasks),
		Pack:      executor.Pack{Allocations: allocations, Slots: slots},
	}
	for i := range job.Tasks {
		job.Tasks[i].Args = []string{strconv.Itoa(i)}
	}
	status, err := executor.Run(ctx, ex, job)
	if err != nil {
		return finish(), err
	}
	succeeded := 0
	for task, err := range ex.List(ctx, executor.Filter{TasksOf: status.ID}) {
		if err != nil {
			return finish(), err
		}
		if task.State == executor.Succeeded {
			succeeded++
		}
	}
	if succeeded != t.tasks {
		err = fmt.Errorf("%d of %d tasks are listed as succeeded", succeeded, t.tasks)
	}
	return finish(), err
}

func (c *cluster) sbatch(ctx context.Context, t trial, args ...string) error {
	_, err := c.Run(ctx, "sbatch", append([]string{"-D", t.dir, "-o", "kept/%j"}, args...)...)
	return err
}

// submitXargs is one allocation with as many slots as the Pack has.
func (c *cluster) submitXargs(ctx context.Context, t trial) error {
	const width = allocations * slots
	return c.sbatch(ctx, t, "-c", strconv.Itoa(width), "--wrap", fmt.Sprintf("seq 0 %d | xargs -n1 -P%d ./task", t.tasks-1, width))
}

func (c *cluster) submitEach(ctx context.Context, t trial) error {
	for i := range t.tasks {
		if err := c.sbatch(ctx, t, "--wrap", "./task "+strconv.Itoa(i)); err != nil {
			return err
		}
	}
	return nil
}

func (c *cluster) submitArrays(ctx context.Context, t trial) error {
	half := t.tasks / 2
	for _, part := range [][2]int{{0, half}, {half, t.tasks - half}} {
		if err := c.sbatch(ctx, t, "-a", fmt.Sprintf("0-%d", part[1]-1), "--wrap", fmt.Sprintf("./task $((SLURM_ARRAY_TASK_ID + %d))", part[0])); err != nil {
			return err
		}
	}
	return nil
}

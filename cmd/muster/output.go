package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/executor"
)

// output copies what a job writes to the console.
type output struct {
	*console
	ex      executor.Executor
	job     executor.Job
	backend string
}

// copy returns once the job has ended and all is copied.
func (o output) copy(ctx context.Context, id executor.ID) error {
	if o.job.Tasks != nil {
		return o.copyTasks(ctx, id)
	}
	streams, ctx := errgroup.WithContext(ctx)
	for _, stderr := range o.streams() {
		streams.Go(func() error {
			return o.open(ctx, id, executor.LogOptions{Stderr: stderr, Follow: true}).drain(ctx)
		})
	}
	return streams.Wait()
}

// streams leaves out standard error where it goes to the same file.
func (o output) streams() []bool {
	native := o.job.Native[o.backend]
	stdout := cmp.Or(nativeValue(native, "-o", "--output="), o.job.Stdout)
	stderr := cmp.Or(nativeValue(native, "-e", "--error="), o.job.Stderr)
	switch join := nativeValue(native, "-j"); {
	case o.backend == slurmSyntax && o.job.Written.Scheduler == slurmSyntax && stderr == "", join == "oe" && o.job.Written.Scheduler == o.backend:
		return []bool{false}
	case join == "oe", o.backend == slurmSyntax && stderr == "" && stdout != o.job.Stdout:
		stderr = stdout
	case join == "eo":
		stdout = stderr
	}
	if stdout != "" && stdout == stderr {
		return []bool{false}
	}
	return []bool{false, true}
}

// nativeValue returns the last value of a scheduler's option, given in one word or two.
func nativeValue(words []string, names ...string) (value string) {
	for i, word := range words {
		for _, name := range names {
			if word == strings.TrimSuffix(name, "=") && i+1 < len(words) {
				value = words[i+1]
			} else if rest, found := strings.CutPrefix(word, name); found {
				value = rest
			}
		}
	}
	return value
}

// copyTasks prints each task's output in one piece, as it ends.
func (o output) copyTasks(ctx context.Context, id executor.ID) error {
	// Logs are opened ahead of their turn, to hide the round trips to a distant cluster.
	ahead := 16
	if o.backend == batchBackend {
		ahead = 256 // there each round waits for a poll, and the logs then come out of one shared query
	}
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	turns := make(chan chan openLog, ahead)
	var watchErr, copyErr error
	go func() {
		defer close(turns)
		for s, err := range o.watchTasks(ctx, id) {
			if err != nil {
				watchErr = err
			}
			if err != nil || !s.State.Done() || (s.State == executor.Canceled && s.Started.IsZero()) {
				continue
			}
			for _, stderr := range o.streams() {
				turn := make(chan openLog, 1)
				turns <- turn
				go func() { turn <- o.open(ctx, s.ID, executor.LogOptions{Stderr: stderr}) }()
			}
		}
	}()
	for turn := range turns {
		if err := (<-turn).drain(ctx); copyErr == nil {
			copyErr = err
		}
		if errors.Is(copyErr, syscall.EPIPE) {
			giveUp()
		}
	}
	return errors.Join(copyErr, watchErr)
}

// tasksAtOnce bounds the memory for watching. Tasks begin roughly in order, so the later ones can wait their turn.
const tasksAtOnce = 10_000

// watchTasks follows the job's tasks to their ends, but for those of a job that has ended before they began.
func (o output) watchTasks(ctx context.Context, id executor.ID) iter.Seq2[executor.Status, error] {
	count, index := len(o.job.Tasks), func(n int) int { return n }
	if o.job.Only != nil {
		count, index = len(o.job.Only), func(n int) int { return o.job.Only[n] }
	}
	return func(yield func(executor.Status, error) bool) {
		var ran int
		for from := 0; from < count; from += tasksAtOnce {
			ids := make([]executor.ID, min(tasksAtOnce, count-from))
			for n := range ids {
				ids[n] = id.Task(index(from + n))
			}
			begun := false
			for s, err := range o.ex.Watch(ctx, ids...) {
				if begun = begun || !s.Started.IsZero(); s.State.Done() && s.State != executor.Canceled {
					ran++
				}
				if !yield(s, err) {
					return
				}
			}
			if ctx.Err() != nil || !begun && o.allSeen(ctx, id, ran) {
				return
			}
		}
	}
}

// allSeen reports whether the job has ended with no more than that many tasks that were not canceled.
func (o output) allSeen(ctx context.Context, id executor.ID, ran int) bool {
	job, err := o.ex.Status(ctx, id)
	return err == nil && job[0].State.Done() && job[0].Tasks.Succeeded+job[0].Tasks.Failed <= ran
}

type openLog struct {
	output
	id     executor.ID
	opts   executor.LogOptions
	reader io.ReadCloser
	err    error
}

func (o output) open(ctx context.Context, id executor.ID, opts executor.LogOptions) openLog {
	reader, err := o.ex.Logs(ctx, id, opts)
	return openLog{o, id, opts, reader, err}
}

// drain copies the log to its end, through outages.
func (l openLog) drain(ctx context.Context) error {
	for {
		if l.err == nil {
			var n int64
			n, l.err = io.Copy(l.stream(l.opts.Stderr), l.reader)
			l.opts.Offset += n
			l.reader.Close()
		}
		if errors.Is(l.err, fs.ErrNotExist) && l.job.Written.Scheduler == l.backend {
			l.notef("the script has moved or removed its output file")
			return nil
		}
		if !errors.Is(l.err, executor.ErrUnavailable) {
			return l.err
		}
		select {
		case <-time.After(5 * time.Second):
			l = l.open(ctx, l.id, l.opts)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

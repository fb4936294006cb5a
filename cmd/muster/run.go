package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/retry"
)

func (a *app) runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] {FILE [-- ARG...] | -- COMMAND...}",
		Short: "Run a job, show its output and exit with its code",
		Long: `Run a job, show its output and why it waits, and exit with its code.

FILE is a script, with or without #SBATCH or #PBS directives, or a job in JSON.
Flags override it. With --tasks and nothing else, each line is a shell command.
Ctrl-C cancels the job. The exit code is 125 if muster itself fails.`,
		Example: `  muster run -- make test
  muster --on slurm: run --gpus a100:1 --time 3h --resume 7 -- python train.py
  muster --on slurm: run --tasks wells.txt --allocations 2 --slots 16 --time 5m -- ./measure
  muster run --retries 2 --memory 4G --max-memory 16G align.sbatch`,
	}
	f := addJobFlags(cmd)
	retries := addRetryFlags(cmd)
	quiet := cmd.Flags().Bool("no-output", false, `leave the output for "muster logs"`)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		files, command := splitAtDash(cmd, args)
		a.waits = true
		return a.withSite(func(s site) error {
			src, err := a.source(cmd.Context(), s, f, files, command)
			if err != nil {
				return err
			}
			a.warnOfTranslation(cmd.Context(), s, src)
			r := &run{app: a, console: a.console, site: s, src: src, retries: retries, quiet: *quiet}
			return r.seeThrough(cmd.Context())
		})
	}
	return cmd
}

// A run is one use of "muster run", through all its attempts.
type run struct {
	app *app
	*console
	site      site
	fallbacks []site
	src       source
	retries   *retryFlags
	quiet     bool

	abort     context.CancelCauseFunc // cancels the job; the cause is muster's exit code
	following context.Context         // outlasts the first Ctrl-C, so that the job's last words are seen
	attempt   retry.Attempt           // the latest
	progress  progress
	copying   *errgroup.Group // nil until the attempt has begun
	outputErr error
}

func (r *run) seeThrough(ctx context.Context) error {
	ctx, r.abort = context.WithCancelCause(ctx)
	defer r.abort(nil)
	// A cluster's job outlives a lost terminal. A local one cannot, so it is ended in good order.
	var hangUp []os.Signal
	if r.site.scheme == localBackend && !signal.Ignored(syscall.SIGHUP) {
		hangUp = append(hangUp, syscall.SIGHUP)
	}
	_, following, stop := interrupts(context.WithoutCancel(ctx), r.interrupt, hangUp...)
	defer stop()
	defer survivePipes()()
	r.following = following
	defer func() {
		for _, s := range r.fallbacks {
			s.Close()
		}
	}()

	r.noteEarlierRun(ctx)
	result, err := r.work(ctx)
	interrupted := ctx.Err() != nil
	if interrupted {
		r.awaitCancel(err)
	} else if !result.Status.State.Done() {
		stop() // nothing says that the output will ever end
	}
	r.finishOutput()
	r.setLive("")
	if interrupted {
		return context.Cause(ctx)
	}
	return r.conclude(following, result, err)
}

// noteEarlierRun keeps output that is replayed from passing for new.
func (r *run) noteEarlierRun(ctx context.Context) {
	if r.src.job.Key == "" {
		return
	}
	if earlier, err := r.site.Status(ctx, executor.IDFor(r.src.job.Key)); err == nil {
		r.notef("this key has a job already, submitted %s", timestamp(earlier[0].Submitted))
	}
}

func (r *run) interrupt(sig os.Signal) {
	if sig == os.Interrupt {
		r.endEcho()
		again := "stop waiting for it"
		if r.site.scheme == localBackend {
			again = "kill it"
		}
		r.notef("canceling; Ctrl-C again to %s", again)
	}
	r.abort(signalExit(sig))
}

// copyOutput cancels the job when the reader has gone, as in "muster run -- yes | head".
func (r *run) copyOutput(out output, id executor.ID) error {
	err := out.copy(r.following, id)
	if errors.Is(err, syscall.EPIPE) {
		r.abort(signalExit(syscall.SIGPIPE))
	}
	return err
}

func (r *run) work(ctx context.Context) (retry.Result, error) {
	if !r.retries.wanted() {
		status, err := executor.Run(ctx, observed{r.tellingOfRoom(r.site), func(s executor.Status) {
			r.notice(retry.Attempt{Number: 1, Job: r.src.job, Status: s})
		}}, r.src.job)
		if r.attempt.Number == 0 {
			r.attempt.Status = status // it was never seen, and may exist all the same
		}
		return retry.Result{Status: status}, err
	}
	policy, err := r.retries.policyFor(r.src.job)
	if err != nil {
		return retry.Result{}, err
	}
	on, inherits := []executor.Executor{r.tellingOfRoom(r.site)}, []bool{true}
	for _, where := range r.retries.fallbacks {
		s, err := r.app.open(where)
		if err != nil {
			return retry.Result{}, err
		}
		r.fallbacks = append(r.fallbacks, s)
		on, inherits = append(on, r.tellingOfRoom(s)), append(inherits, s.canInheritEnv(ctx, r.src.job.Image))
	}
	policy.Notify = r.notice
	policy.Adapt = func(index int, job executor.Job) executor.Job {
		job.InheritEnv = job.InheritEnv && inherits[index]
		return job
	}
	return retry.Run(ctx, r.src.job, policy, on...)
}

// observed tells of each status that its watchers see.
type observed struct {
	executor.Executor
	saw func(executor.Status)
}

func (o observed) Watch(ctx context.Context, ids ...executor.ID) iter.Seq2[executor.Status, error] {
	return func(yield func(executor.Status, error) bool) {
		for s, err := range o.Executor.Watch(ctx, ids...) {
			if err == nil {
				o.saw(s)
			}
			if !yield(s, err) {
				return
			}
		}
	}
}

// crowded tells of each Submit that finds the queue full.
type crowded struct {
	executor.Executor
	full func()
}

func (c crowded) Submit(ctx context.Context, job executor.Job) (executor.ID, error) {
	id, err := c.Executor.Submit(ctx, job)
	if errors.Is(err, executor.ErrQueueFull) {
		c.full()
	}
	return id, err
}

func (r *run) tellingOfRoom(s site) executor.Executor {
	return crowded{s, sync.OnceFunc(func() { r.notef("waiting for room: %v", executor.ErrQueueFull) })}
}

func (r *run) siteOf(attempt retry.Attempt) site {
	if attempt.Executor > 0 {
		return r.fallbacks[attempt.Executor-1]
	}
	return r.site
}

func (r *run) notice(next retry.Attempt) {
	if next.Number != r.attempt.Number {
		r.progress = progress{console: r.console, local: r.siteOf(next).scheme == localBackend}
		r.announce(next)
	} else if r.attempt.Status.State.Done() {
		return
	}
	r.attempt = next
	s := next.Status
	r.progress.show(s)
	if r.copying == nil && !r.quiet && (s.State == executor.Running || s.State.Done()) {
		r.copying = &errgroup.Group{}
		out := output{r.console, r.siteOf(next), next.Job, r.siteOf(next).backend(r.following)}
		r.copying.Go(func() error { return r.copyOutput(out, s.ID) })
	}
	if s.State.Done() {
		r.finishOutput()
		r.progress.finish()
	}
}

func (r *run) announce(next retry.Attempt) {
	name := "job " + string(next.Status.ID)
	if natives := next.Status.NativeIDs; len(natives) > 0 {
		name += " (" + shorten(strings.Join(natives, " "), 40) + ")"
	}
	if next.Executor > 0 {
		name += fmt.Sprintf(", on fallback %d", next.Executor)
	}
	if r.attempt.Number == 0 {
		if !r.progress.local || r.quiet || next.Executor > 0 {
			r.notef("%s", name)
		}
		return
	}
	r.notef("attempt %d %s", r.attempt.Number, outcome(r.attempt.Status))
	r.notef("attempt %d is %s, with %s", next.Number, name, describeResources(next.Job.Resources))
}

func (r *run) finishOutput() {
	if r.copying != nil {
		r.outputErr = errors.Join(r.outputErr, r.copying.Wait())
		r.copying = nil
	}
}

// awaitCancel follows the job to its end. err, from the work, holds whatever went wrong with canceling it.
func (r *run) awaitCancel(err error) {
	id := r.attempt.Status.ID
	if id == "" || r.attempt.Status.State.Done() {
		return
	}
	if errors.Is(err, executor.ErrUnavailable) {
		r.notef("the scheduler did not answer: run \"muster cancel %s\" when it is back", id)
	}
	site := r.siteOf(r.attempt)
	for s, err := range site.Watch(r.following, id) {
		if err != nil {
			if r.following.Err() != nil && site.scheme == localBackend {
				// Close would wait out the grace period. If this fails, the job has just ended.
				_ = site.Signal(context.WithoutCancel(r.following), "KILL", id)
			}
			return
		}
		next := r.attempt
		if next.Status = s; next.Number > 0 {
			r.notice(next)
		}
		if s.State.Done() {
			r.notef("%s", outcome(s))
		}
	}
}

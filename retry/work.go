package retry

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/backoff"
	"github.com/muster/muster/internal/interruption"
	"github.com/muster/muster/internal/tally"
)

// work is one call of Run.
type work struct {
	job    executor.Job // the caller's, with a Key in any case, since that makes it safe to repeat a Submit
	keyed  bool         // the Key is the caller's, so another Run may come before or after
	policy Policy
	on     []executor.Executor

	attempts []*attempt
	tasks    []executor.Status
	// recovering holds until this Run has caught up with the attempts of earlier ones.
	recovering bool
	// refusedAt marks the executors whose Submit has refused what their Plan accepts; no job is withdrawn for them.
	refusedAt []bool
}

// attempt is an Attempt and what this Run knows of it.
type attempt struct {
	Attempt
	note      note
	ours      bool // this Run submitted it
	withdrawn bool
}

func newWork(job executor.Job, p Policy, on []executor.Executor) (*work, error) {
	_, err := job.Resources.Validate()
	if err = errors.Join(err, checkExecutors(on), p.validate()); err != nil {
		return nil, err
	}
	w := &work{
		job: job, keyed: job.Key != "", recovering: job.Key != "", policy: p.withDefaults(), on: on,
		refusedAt: make([]bool, len(on)),
	}
	if !w.keyed {
		w.job.Key = rand.Text()
	}
	if job.Tasks != nil {
		w.tasks = make([]executor.Status, len(job.Tasks))
	}
	return w, nil
}

func checkExecutors(on []executor.Executor) error {
	if len(on) == 0 || slices.Contains(on, nil) {
		return invalid("on", "there is no executor, or one is nil", "give at least one")
	}
	return nil
}

func (w *work) last() *attempt {
	if len(w.attempts) == 0 {
		return nil
	}
	return w.attempts[len(w.attempts)-1]
}

// seeThrough returns nil when there is nothing more to do, whatever the outcome.
func (w *work) seeThrough(ctx context.Context) error {
	for w.result().Status.State != executor.Succeeded {
		var more bool
		err := persist(ctx, func() (err error) {
			more, err = w.advance(ctx)
			return err
		})
		if err != nil || !more {
			return err
		}
		if err := w.follow(ctx, w.last()); err != nil {
			return err
		}
	}
	return w.checkResources()
}

// advance finds or submits the next attempt, if there is to be one. After ErrUnavailable it can be called again.
func (w *work) advance(ctx context.Context) (more bool, err error) {
	if w.recovering {
		seen := w.survey(ctx)
		if seen.found {
			if adopted, err := w.adopt(ctx, seen); adopted || err != nil {
				return adopted, err
			}
		} else if err := w.ruleOut(ctx, seen); err != nil {
			return false, err
		}
		if err := w.checkResources(); err != nil {
			return false, err
		}
	}
	next, ok := w.next(ctx)
	if err := ctx.Err(); err != nil {
		return false, err // what Plan said may have come of that
	}
	if !ok && w.recovering && w.policy.Again {
		next, ok = w.afresh(), true
	}
	if !ok {
		return false, nil
	}
	if err := backoff.Sleep(ctx, w.pause(next)); err != nil {
		return false, err
	}
	return true, w.place(ctx, next)
}

// pause is what is left of the back-off, which began when the last attempt ended.
func (w *work) pause(next step) time.Duration {
	last := w.last()
	if last == nil || next.Failed <= last.note.Failed {
		return 0
	}
	whole := backoff.Doubling(w.policy.Backoff, max(w.policy.Backoff, longestBackoff), next.Failed)
	return whole - max(time.Since(last.Status.Ended), 0)
}

// observe takes note of an attempt's status.
func (w *work) observe(a *attempt, s executor.Status) {
	before := a.Status
	a.Status = s
	changed := before.State != s.State || before.Cause != s.Cause || before.Message != s.Message ||
		before.Blocked != s.Blocked || before.Tasks != s.Tasks || before.Resumes != s.Resumes || !before.ExpectedStart.Equal(s.ExpectedStart)
	if changed && w.policy.Notify != nil {
		w.policy.Notify(a.Attempt)
	}
}

// tasksOf returns the status of each task of a job.
func (w *work) tasksOf(ctx context.Context, at int, id executor.ID) (tasks []executor.Status, err error) {
	for s, err := range w.on[at].List(ctx, executor.Filter{TasksOf: id}) {
		if err != nil {
			return nil, err
		}
		if _, i := s.ID.Split(); i < 0 || i >= len(w.tasks) {
			return nil, fmt.Errorf("%w: Tasks differs from that of job %s", executor.ErrConflict, id)
		}
		tasks = append(tasks, s)
	}
	return tasks, nil
}

func (w *work) result() Result {
	r := Result{Status: executor.Status{ExitCode: -1}, Tasks: w.tasks}
	for _, a := range w.attempts {
		r.Attempts = append(r.Attempts, a.Attempt)
		r.Status = a.Status
	}
	if w.tasks == nil || !r.Status.State.Done() {
		return r
	}
	whole := tally.New(w.attempts[0].size())
	for i, s := range w.tasks {
		if s.State.Done() {
			whole.Move(i, executor.Pending, s)
		}
	}
	whole.Apply(&r.Status, r.Status.State == executor.Canceled)
	return r
}

// size is the number of tasks that the attempt runs.
func (a *attempt) size() int {
	if a.Job.Only != nil {
		return len(a.Job.Only)
	}
	return len(a.Job.Tasks)
}

const (
	firstOutagePause   = time.Second
	longestOutagePause = time.Minute
	// abandonPatience bounds how long Run goes on after its context has ended.
	abandonPatience = 30 * time.Second
)

// persist repeats a call for as long as it fails with ErrUnavailable.
func persist(ctx context.Context, call func() error) error {
	for failures := 1; ; failures++ {
		err := call()
		if !errors.Is(err, executor.ErrUnavailable) {
			return err
		}
		if ended := backoff.Sleep(ctx, backoff.Doubling(firstOutagePause, longestOutagePause, failures)); ended != nil {
			return errors.Join(ended, err)
		}
	}
}

// abandon cancels the attempt that may be live.
func (w *work) abandon(ctx context.Context) error {
	a := w.last()
	if a == nil || a.Status.State.Done() {
		return nil
	}
	ctx = executor.WithCancelReason(ctx, cmp.Or(executor.CancelReason(ctx), interruption.Abandoned))
	ctx, release := context.WithTimeout(context.WithoutCancel(ctx), abandonPatience)
	defer release()
	err := persist(ctx, func() error { return w.on[a.Executor].Cancel(ctx, a.Status.ID) })
	if err == nil || errors.Is(err, executor.ErrNotFound) {
		return nil
	}
	return fmt.Errorf("attempt %d could not be canceled, and may still be live: %w", a.Number, err)
}

// fetch brings the outputs of what has succeeded. Its error holds the work's own, if that has failed too.
func (w *work) fetch(ctx context.Context) error {
	succeeded := map[executor.ID][]executor.ID{}
	runs := w.tasks
	if runs == nil {
		runs = []executor.Status{w.result().Status}
	}
	for _, s := range runs {
		if job, _ := s.ID.Split(); s.State == executor.Succeeded {
			succeeded[job] = append(succeeded[job], s.ID)
		}
	}
	for _, a := range w.attempts {
		if ids := succeeded[a.Status.ID]; len(ids) > 0 {
			if err := persist(ctx, func() error { return executor.Fetch(ctx, w.on[a.Executor], a.Job, ids...) }); err != nil {
				return errors.Join(w.result().Status.Err(), err)
			}
		}
	}
	return nil
}

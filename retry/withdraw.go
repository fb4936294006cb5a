package retry

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/backoff"
)

// withdrawnReason is the reason for which Run cancels an attempt in order to move it. It lets a restarted program tell
// that cancel from anyone else's, which must stand. It is stored with jobs, so it never changes.
const withdrawnReason = "withdrawn to run elsewhere, since it had not begun in time"

func begun(s executor.Status) bool { return s.State != executor.Pending || !s.Started.IsZero() }

func (w *work) mayMove(a *attempt) bool {
	return (w.policy.MaxWait > 0 || slices.Contains(w.policy.On, executor.Quota)) && a.Executor < len(w.on)-1 && len(a.Job.After) == 0
}

// cancelState says whether this Run has asked for an attempt to be canceled.
type cancelState int

const (
	notAsked cancelState = iota
	spared               // it chose not to, since the attempt had begun or there was nowhere to go
	unanswered
	accepted
)

// awaitStart returns when the attempt has begun, has been asked to end, or has nowhere else to go.
func (w *work) awaitStart(ctx context.Context, a *attempt) (asked cancelState, err error) {
	submitted := time.Now()
	if err := w.watch(ctx, a, func(executor.Status) bool { return true }); err != nil {
		return asked, err
	}
	// Neither clocks that differ nor times kept in whole seconds may make a withdrawal look early afterwards.
	if !a.ours || a.Status.Submitted.After(submitted) {
		submitted = a.Status.Submitted
	}
	next := submitted.Add(w.policy.MaxWait).Add(time.Second - 1).Truncate(time.Second)

	for tries := 1; !begun(a.Status); tries++ {
		limited, release := ctx, func() {}
		if w.policy.MaxWait > 0 || tries > 1 {
			limited, release = context.WithDeadline(ctx, next)
		}
		err := w.watch(limited, a, func(s executor.Status) bool { return begun(s) || (s.Blocked && tries == 1) })
		release()
		if due := errors.Is(err, context.DeadlineExceeded) || (err == nil && !begun(a.Status)); ctx.Err() != nil || !due {
			return asked, err
		}
		if err := w.withdraw(ctx, a, &asked); !errors.Is(err, executor.ErrUnavailable) {
			return asked, err
		}
		next = time.Now().Add(backoff.Doubling(firstOutagePause, longestOutagePause, tries))
	}
	return asked, nil
}

// withdraw cancels the attempt if it has still not begun and a later executor is ready for it. ErrUnavailable means
// that it is too early to tell.
func (w *work) withdraw(ctx context.Context, a *attempt, asked *cancelState) error {
	successors := w.successors(ctx, a)
	// A place in a queue is not given up for an executor that is away.
	if !slices.ContainsFunc(successors, func(at int) bool { _, err := w.probe(ctx, at); return err == nil }) {
		if *asked == notAsked {
			*asked = spared
		}
		if len(successors) == 0 {
			return nil
		}
		return executor.ErrUnavailable
	}
	s, err := w.status(ctx, a.Executor, a.Status.ID)
	if err != nil || s.State.Done() {
		return err
	}
	if w.observe(a, s); begun(s) {
		return nil
	}
	*asked = unanswered
	if err := w.on[a.Executor].Cancel(executor.WithCancelReason(ctx, withdrawnReason), s.ID); err != nil {
		return err
	}
	*asked = accepted
	return nil
}

// successors lists the later executors that would take the attempt's work.
func (w *work) successors(ctx context.Context, a *attempt) (later []int) {
	for at := a.Executor + 1; at < len(w.on); at++ {
		if !w.refusedAt[at] && w.plan(ctx, at, step{progress: a.note.progress, only: a.Job.Only}) == nil {
			later = append(later, at)
		}
	}
	return later
}

// wasWithdrawn tells a canceled attempt that a Run withdrew from one that someone else canceled.
func (w *work) wasWithdrawn(ctx context.Context, a *attempt, asked cancelState) bool {
	if asked == accepted || slices.ContainsFunc(w.runsOf(a), marked) {
		return true
	}
	onlyThisRun := !w.keyed || a.ours && asked == spared
	if !w.mayMove(a) || (onlyThisRun || w.policy.MaxWait == 0) && asked != unanswered {
		return false
	}
	if plan, err := w.on[a.Executor].Plan(ctx, a.Job); err == nil && plan.KeepsCancelReason {
		return false
	}
	return w.looksWithdrawn(a) && len(w.successors(ctx, a)) > 0
}

func marked(run executor.Status) bool { return run.Message == withdrawnReason }

// instant is how old a status may be when a Cancel that rests on it arrives, and how long a job may then take to end
// beyond its Grace.
const instant = time.Minute

// looksWithdrawn judges a canceled attempt by its times, on a backend that keeps no word of a withdrawal.
func (w *work) looksWithdrawn(a *attempt) bool {
	s, due := a.Status, w.due(a)
	if s.Ended.Before(due) {
		return false
	}
	return s.Started.IsZero() ||
		due.Sub(s.Started) <= min(instant, w.policy.MaxWait/10) && s.Ended.Sub(s.Started) <= instant+a.Job.Grace
}

// canceledByOthers returns a test for the tasks of a withdrawn attempt that someone else had canceled before.
func (w *work) canceledByOthers(a *attempt, runs []executor.Status) func(executor.Status) bool {
	if slices.ContainsFunc(runs, marked) {
		return func(run executor.Status) bool { return !marked(run) }
	}
	return func(run executor.Status) bool { return run.Ended.Before(w.due(a)) && !a.Status.Ended.Before(w.due(a)) }
}

// due is when, on the scheduler's clock, the attempt should have begun.
func (w *work) due(a *attempt) time.Time { return a.Status.Submitted.Add(w.policy.MaxWait) }

// Package retry sees a job through preemption, failed nodes, too little memory or time, queues that do not move and
// restarts of the calling program. It uses only [executor.Executor], so it works on any backend and across several.
//
// [Run] makes a series of attempts, each a job of its own, and never has two live at once. It keeps no files. With a
// Job.Key, the first attempt has that key, later ones have keys derived from it, and each has a label "muster.retry"
// that holds what a restarted program needs. [Find] returns the work of a key, and [Forget] frees the key.
package retry

import (
	"context"
	"errors"

	"github.com/muster/muster/executor"
)

// Attempt is one submission of the job.
type Attempt struct {
	Number   int          // its place in Result.Attempts, from 1
	Executor int          // index into Run's list
	Job      executor.Job // as submitted; it shares slices and maps with the caller's
	Status   executor.Status
}

// Result is what became of the work, as far as Run got.
type Result struct {
	// Status is that of the work as a whole: the last attempt's or, once that has ended, with the outcome, times and
	// counts of every task's last run.
	Status executor.Status
	// Tasks is each task's last final status, by its index in Job.Tasks. One that has none has no State.
	Tasks []executor.Status
	// Attempts includes those that were withdrawn, and those of earlier Runs of the same Key.
	Attempts []Attempt
}

// Run sees the job through, and fails unless all of it succeeded: with a [*executor.JobError] if it ended otherwise.
// It starts an attempt only when the one before is final, and repeats only the tasks that failed, under their own
// indices. A job or task that someone else cancels stays canceled.
//
// The executors are in order of preference. Run passes over those that refuse the job, have a full queue or cannot be
// reached, and waits if only the last two kinds are left. A failed attempt is repeated where it ran, or after Quota or Capacity on
// the next executor, counting round. If every executor refuses, the error has each refusal.
//
// With a Key, a restarted program carries on where it was, and for work that has ended Run returns the earlier
// result. It waits for an unreachable executor that may hold an attempt, which at the start is any of them. If the Key
// was used for a different job, it fails with [executor.ErrConflict].
//
// Run then brings the Outputs of what has succeeded to their Locations, each from the attempt that made it.
//
// When ctx ends, Run cancels the live attempt, unless [Policy.Detach] is set.
func Run(ctx context.Context, job executor.Job, p Policy, on ...executor.Executor) (Result, error) {
	w, err := newWork(job, p, on)
	if err != nil {
		return Result{Status: executor.Status{ExitCode: -1}}, err
	}
	err = w.seeThrough(ctx)
	if err != nil && ctx.Err() != nil && !p.Detach {
		err = errors.Join(err, w.abandon(ctx))
	}
	if err == nil {
		err = w.fetch(ctx)
	}
	result := w.result()
	if err != nil {
		return result, err
	}
	return result, result.Status.Err()
}

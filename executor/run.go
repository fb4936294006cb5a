package executor

import (
	"context"
	"errors"
	"time"

	"github.com/muster/muster/internal/backoff"
	"github.com/muster/muster/internal/interruption"
)

// Wait returns the final statuses, in order. Its error is about the waiting; see [Status.Err] for the jobs. With an
// error, each status is the last that was seen.
func Wait(ctx context.Context, ex Executor, ids ...ID) ([]Status, error) {
	statuses := make([]Status, len(ids))
	first := make(map[ID]int, len(ids))
	for i, id := range ids {
		statuses[i] = Status{ID: id, ExitCode: -1}
		if _, repeated := first[id]; !repeated {
			first[id] = i
		}
	}
	var errs []error
	for s, err := range ex.Watch(ctx, ids...) {
		if err != nil {
			errs = append(errs, err)
		} else if i, ok := first[s.ID]; ok {
			statuses[i] = s
		}
	}
	for i, id := range ids {
		if first[id] != i {
			statuses[i] = statuses[first[id]].clone()
		}
	}
	return statuses, errors.Join(errs...)
}

// cancelPatience bounds how long Run goes on after its context has ended.
const cancelPatience = 30 * time.Second

// Run submits and waits, and fails unless the job succeeded: with a [*JobError] if it ended otherwise. Like
// exec.CommandContext it cancels the job when ctx ends; Submit and Wait never do.
//
// Run then brings the Outputs of what has succeeded to their Locations, as [Fetch] does, and fails if it cannot.
//
// If the user's share of the queue is full, Run waits for room. If the scheduler cannot be reached at first, Run fails
// with [ErrUnavailable]. It cancels such a job unless it has a Key, under which another Run finds it.
func Run(ctx context.Context, ex Executor, job Job) (Status, error) {
	if err := ctx.Err(); err != nil {
		return Status{ExitCode: -1}, err
	}
	id, err := submitWhenRoom(ctx, ex, job)
	status := Status{ID: id, ExitCode: -1}
	abandoned := err != nil && job.Key == ""
	if err == nil {
		var statuses []Status
		statuses, err = Wait(ctx, ex, id)
		if status = statuses[0]; status.State.Done() {
			if err := fetchSucceeded(ctx, ex, job, id); err != nil {
				return status, errors.Join(status.Err(), err)
			}
			return status, status.Err()
		}
	}
	if id != "" && (abandoned || ctx.Err() != nil) {
		err = errors.Join(err, cancelOnExit(ctx, ex, id))
	}
	return status, err
}

// fetchSucceeded rides out outages, as the waiting has.
func fetchSucceeded(ctx context.Context, ex Executor, job Job, id ID) error {
	for tries := 1; ; tries++ {
		err := fetch(ctx, ex, job, []ID{id}, true)
		if !errors.Is(err, ErrUnavailable) {
			return err
		}
		if ended := backoff.Sleep(ctx, backoff.Doubling(firstSubmitPause, longSubmitPause, tries)); ended != nil {
			return errors.Join(ended, err)
		}
	}
}

func submitWhenRoom(ctx context.Context, ex Executor, job Job) (ID, error) {
	for tries := 1; ; tries++ {
		id, err := ex.Submit(ctx, job)
		if !errors.Is(err, ErrQueueFull) {
			return id, err
		}
		if ended := backoff.Sleep(ctx, backoff.Doubling(firstSubmitPause, longSubmitPause, tries)); ended != nil {
			return "", errors.Join(ended, err)
		}
	}
}

// cancelOnExit cancels the job of a Run that is giving up, although its context may have ended.
func cancelOnExit(ctx context.Context, ex Executor, id ID) error {
	if ctx.Err() != nil && CancelReason(ctx) == "" {
		ctx = WithCancelReason(ctx, interruption.Abandoned)
	}
	ctx, release := context.WithTimeout(context.WithoutCancel(ctx), cancelPatience)
	defer release()
	for attempt := 1; ; attempt++ {
		err := ex.Cancel(ctx, id)
		if errors.Is(err, ErrNotFound) {
			return nil
		}
		if !errors.Is(err, ErrUnavailable) || attempt == submitAttempts ||
			backoff.Sleep(ctx, backoff.Doubling(firstSubmitPause, longSubmitPause, attempt)) != nil {
			return err
		}
	}
}

package cluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/backoff"
	"github.com/muster/muster/internal/cluster/reconcile"
	"github.com/muster/muster/internal/cluster/record"
)

const (
	// rivalPatience is how long another process that has just stored a job is given to make each submission. A second
	// copy would do no harm, but would take room in the queue.
	rivalPatience = 2 * time.Second
	rivalLook     = 100 * time.Millisecond
	rivalLifetime = 2 * time.Minute
)

// complete finishes a submit that was cut short, or that another process is making.
func (b *backend) complete(ctx context.Context, id executor.ID) error {
	patience := rivalPatience + rand.N(rivalPatience/2)
	var left int
	for progress, waiting := time.Now(), true; waiting; {
		err := b.store.WithJob(ctx, id, func(j *record.Job) error {
			if now := len(j.Unconfirmed()); now != left {
				left, progress = now, time.Now()
			}
			waiting = left > 0 && !j.Submitter && time.Since(progress) < patience && time.Since(j.Submitted) < rivalLifetime
			return nil
		})
		if err == nil && waiting {
			err = backoff.Sleep(ctx, rivalLook)
		}
		if err != nil || left == 0 {
			return unfinished(err)
		}
	}
	queue, err := b.queue.snapshot(ctx)
	if err != nil {
		return unfinished(err)
	}
	return b.enqueue(ctx, queue, func(l *record.Loaded) (*record.Job, error) {
		if err := l.Load(ctx, []executor.ID{id}); err != nil {
			return nil, err
		}
		j, _, err := l.Find(id)
		if err != nil {
			return nil, err
		}
		return j, l.Write(ctx, queue.LateReceipts(j, time.Now()))
	})
}

// unfinished makes any failure that leaves a stored job behind one that the caller knows to repeat or cancel.
func unfinished(err error) error {
	if err == nil || (errors.Is(err, executor.ErrUnavailable) && !errors.Is(err, executor.ErrQueueFull)) {
		return err
	}
	return fmt.Errorf("%w: %v", executor.ErrUnavailable, err) //nolint:errorlint // it must not match a refusal
}

// enqueue makes the submissions that the scheduler does not have. The queue is nil if none can have been made before.
func (b *backend) enqueue(ctx context.Context, queue *reconcile.Snapshot, load func(*record.Loaded) (*record.Job, error)) error {
	var j *record.Job
	var missing []int
	var parents []Parent
	var rest, deferred bool // some do not fit the window; the job has been accepted without them
	ids := map[int]string{} // of the submissions that are alive
	err := b.store.Hold(ctx, func(l *record.Loaded) (err error) {
		if j, err = load(l); err != nil {
			return err
		}
		if err := l.LoadParents(ctx, j); err != nil {
			return err
		}
		j.Submitter, missing = true, reconcile.Sendable(j, queue)
		rest, deferred = len(j.Unsent()) > len(missing), j.Deferred
		for number := range j.Submissions {
			ids[number] = liveID(j, number, queue)
		}
		for _, p := range j.Awaited() {
			if parent := l.Parent(p); deferred && parent != nil && parent.Unqueued() {
				missing, rest = nil, true
			}
			parents = append(parents, liveSubmissions(l.Parent(p), queue)...)
		}
		return nil
	})
	if err != nil || (len(missing) == 0 && !rest) {
		return unfinished(err)
	}
	account, err := b.host.Account(ctx)
	if err == nil {
		err = b.store.MarkParents(ctx, j)
	}
	if err != nil {
		return unfinished(err)
	}
	for _, number := range missing {
		s := submissionOf(j, number, b.scriptEnv(account))
		s.After = parents
		if before := number - j.Submissions[number].Behind; before < number && ids[before] != "" {
			s.After = []Parent{{SubmissionID: ids[before], Array: j.IsArray(before)}}
		}
		if number > 0 || queue != nil {
			if err := b.store.PutScript(ctx, s.Native); err != nil {
				return unfinished(err)
			}
		}
		ids[number], err = b.submitAfterLive(ctx, s)
		switch full := errors.Is(err, executor.ErrQueueFull); {
		case err == nil:
		case ctx.Err() != nil || (errors.Is(err, executor.ErrUnavailable) && !full):
			return unfinished(err)
		case deferred:
			return err
		case full && (number > 0 || queue != nil):
			return b.deferRest(ctx, j)
		case full:
			return b.takeBack(ctx, j, b.explainFull(ctx, s, err))
		case number > 0:
			return unfinished(err)
		default:
			return b.takeBack(ctx, j, err)
		}
		b.log.DebugContext(ctx, "submitted", "id", j.ID, "submission", number, "native", ids[number])
		if err := b.store.Confirm(ctx, j, number, ids[number]); err != nil {
			return unfinished(err)
		}
	}
	if rest && !deferred {
		return b.deferRest(ctx, j)
	}
	return nil
}

// submitAfterLive tries again for as long as the queue shows that more of the submission's parents have ended. That is
// no outage, and may well happen many times to a job with many parents.
func (b *backend) submitAfterLive(ctx context.Context, s Submission) (string, error) {
	for {
		id, err := b.dialect.Submit(ctx, s)
		if !errors.Is(err, ErrParentGone) {
			return id, err
		}
		queue, outage := b.queue.snapshot(ctx)
		if outage != nil {
			return "", err
		}
		live := slices.DeleteFunc(slices.Clone(s.After), func(p Parent) bool { return !queue.IsAlive(p.SubmissionID) })
		if len(live) == len(s.After) {
			return "", err
		}
		s.After = live
	}
}

// submissionOf returns a submission as the dialect takes it, less its dependencies.
func submissionOf(j *record.Job, number int, env []string) Submission {
	s := j.Submissions[number]
	return Submission{Native: j.Native(number, env), Options: j.Options, Elements: s.Elements, Indices: j.IndicesOf(number), Throttle: s.Throttle}
}

// liveID returns the scheduler's ID for a submission that others can wait for, or "".
func liveID(j *record.Job, number int, queue *reconcile.Snapshot) string {
	switch {
	case !j.Live(number):
	case queue != nil:
		if id, alive := queue.SubmissionID(j, number); alive {
			return id
		}
	case j.Receipts[number] != nil:
		return j.Receipts[number].Native
	}
	return ""
}

func liveSubmissions(j *record.Job, queue *reconcile.Snapshot) (live []Parent) {
	if j == nil || j.Done() {
		return nil
	}
	for number := range j.Submissions {
		if id := liveID(j, number, queue); id != "" {
			live = append(live, Parent{SubmissionID: id, Array: j.IsArray(number)})
		}
	}
	return live
}

// takeBack frees the ID of a job that the scheduler has refused. It takes the claims first, since an earlier try with
// no answer may have been accepted. If that has begun, the job exists after all.
func (b *backend) takeBack(ctx context.Context, j *record.Job, refusal error) error {
	verdict := record.Verdict(time.Now(), executor.Failed, executor.NotStarted, refusal.Error())
	verdict.Refused = true
	var begun bool
	err := b.store.Hold(ctx, func(l *record.Loaded) error {
		claims := j.BlockingClaims(verdict)
		err := l.Write(ctx, claims[:min(len(claims), j.Submissions[0].Elements)])
		begun = j.Begun()
		return err
	})
	if err == nil && !begun {
		if err = b.discard(ctx, j); err == nil {
			return refusal
		}
	}
	return unfinished(errors.Join(refusal, err))
}

package googlebatch

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"cloud.google.com/go/batch/apiv1/batchpb"
	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/backoff"
)

const (
	// lateArrival is how long a request whose reply was lost may yet create its job.
	lateArrival = 10 * time.Minute
	// deletionPatience is how long one Submit waits for a forgotten job to give up its name.
	deletionPatience = 5 * time.Minute
)

// unconfirmedJobs holds the requests that may or may not have created their job.
type unconfirmedJobs struct {
	mu       sync.Mutex
	requests map[executor.ID]unconfirmedJob
}

type unconfirmedJob struct {
	request *batchpb.CreateJobRequest
	sent    time.Time
}

func (u *unconfirmedJobs) put(id executor.ID, req *batchpb.CreateJobRequest) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.requests == nil {
		u.requests = map[executor.ID]unconfirmedJob{}
	}
	maps.DeleteFunc(u.requests, func(_ executor.ID, job unconfirmedJob) bool { return time.Since(job.sent) > lateArrival })
	u.requests[id] = unconfirmedJob{req, time.Now()}
}

func (u *unconfirmedJobs) get(id executor.ID) *batchpb.CreateJobRequest {
	u.mu.Lock()
	defer u.mu.Unlock()
	if job := u.requests[id]; time.Since(job.sent) <= lateArrival {
		return job.request
	}
	return nil
}

func (u *unconfirmedJobs) drop(id executor.ID) {
	u.mu.Lock()
	defer u.mu.Unlock()
	delete(u.requests, id)
}

func (u *unconfirmedJobs) ids() []executor.ID {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.Collect(maps.Keys(u.requests))
}

func (b *backend) Lookup(ctx context.Context, id executor.ID) (executor.Submission, error) {
	r, err := b.lookup(ctx, id)
	return executor.Submission{Fingerprint: r.Fingerprint}, err
}

func (b *backend) lookup(ctx context.Context, id executor.ID) (record, error) {
	v, err := b.read(ctx, id)
	if err != nil {
		return record{}, err
	}
	if v.state() == batchpb.JobStatus_DELETION_IN_PROGRESS {
		return record{}, executor.ErrNotFound // adopting it would lose the work
	}
	b.unconfirmed.drop(id)
	return v.record, nil
}

// Submit relies on the job id for running once. The request id is the same for every try of one submission, but does
// not come from the key: the service would then ignore a key that is submitted again soon after Forget.
func (b *backend) Submit(ctx context.Context, job executor.CheckedJob) error {
	lost := b.unconfirmed.get(job.ID())
	r, err := recordOf(lost.GetJob())
	repeated := err == nil && r.Fingerprint == job.Fingerprint()
	// A job that may exist already must not be refused, or changed, for what the quotas have become since.
	d, err := b.surveyedDraft(ctx, job, !repeated, strings.ToLower(rand.Text()))
	if err != nil {
		return err
	}
	req := &batchpb.CreateJobRequest{Parent: b.names.parent, JobId: b.names.jobID(d.id), Job: d.rendered, RequestId: uuid.NewString()}
	if repeated {
		req.Job, req.RequestId = lost.GetJob(), lost.GetRequestId()
	}
	if !repeated {
		if err := b.send(ctx, d); err != nil {
			return err
		}
	}
	taken, err := b.create(ctx, d, req, repeated)
	if d.sent && (taken || (err != nil && !errors.Is(err, executor.ErrUnavailable) && ctx.Err() == nil)) {
		b.abandon(ctx, d)
	}
	switch {
	case err == nil || errors.Is(err, executor.ErrConflict):
		b.unconfirmed.drop(d.id)
	case errors.Is(err, executor.ErrUnavailable) || ctx.Err() != nil:
		b.unconfirmed.put(d.id, req)
	}
	return d.explainRefusal(err)
}

// create also reports whether the job that has the name is another Submit's, and so has files of its own.
func (b *backend) create(ctx context.Context, d *draft, req *batchpb.CreateJobRequest, repeated bool) (taken bool, err error) {
	began := time.Now()
	for tries := 1; ; tries++ {
		err := b.api.createJob(ctx, req)
		// A repeated request succeeds even if its job has been forgotten since.
		if status.Code(err) != codes.AlreadyExists && (err != nil || !repeated) {
			return false, err
		}
		earlier, err := b.lookup(ctx, d.id)
		switch {
		case err == nil && earlier.Fingerprint != d.fingerprint:
			return true, executor.ErrConflict
		case err == nil:
			return d.work != nil && (earlier.Work == nil || *earlier.Work != *d.work), nil
		case !errors.Is(err, executor.ErrNotFound):
			return false, err
		case time.Since(began) > deletionPatience:
			return false, fmt.Errorf("%w: an earlier job with this Key is still being deleted", executor.ErrUnavailable)
		}
		if err := backoff.Sleep(ctx, backoff.Doubling(b.opts.Poll/2, 5*b.opts.Poll, tries)); err != nil {
			return false, err
		}
		if repeated && d.work != nil {
			// The files of the request that was lost have gone with its job.
			if err := b.send(ctx, d); err != nil {
				return false, err
			}
			req.Job = d.rendered
		}
		req.RequestId, repeated = uuid.NewString(), false
	}
}

// explainRefusal clears an error of the job's variables, which the service may quote, and gives it its kind.
func (d *draft) explainRefusal(err error) error {
	refusal, ok := errors.AsType[*callError](err)
	if !ok {
		return err
	}
	refusal.message = d.redact(refusal.message)
	switch refusal.code {
	case codes.InvalidArgument, codes.FailedPrecondition, codes.OutOfRange:
		return unsatisfiable("", "Google Batch refuses the job: "+refusal.message, "Plan shows what it was sent")
	case codes.NotFound:
		refusal.hint = fmt.Sprintf("check Project %q and Region %q", d.opts.Project, d.opts.Region)
	}
	return err
}

func (d *draft) redact(text string) string {
	const shortest = 4 // anything less is no secret, and is part of every sentence
	group := groupOf(d.rendered)
	values := append(slices.Collect(maps.Values(d.job.Env)), group.GetTaskSpec().GetEnvironment().GetVariables()[envVariable])
	for _, t := range d.job.Tasks {
		values = slices.AppendSeq(values, maps.Values(t.Env))
	}
	for _, env := range group.GetTaskEnvironments() {
		values = append(values, env.GetVariables()[taskVariable])
	}
	slices.SortFunc(values, func(a, b string) int { return len(b) - len(a) })
	for _, value := range values {
		if len(value) >= shortest {
			quoted := strconv.Quote(value)
			text = strings.ReplaceAll(strings.ReplaceAll(text, value, "***"), quoted[1:len(quoted)-1], "***")
		}
	}
	return text
}

package googlebatch

import (
	"context"
	"time"

	"cloud.google.com/go/batch/apiv1/batchpb"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/backoff"
)

// NewBackend is what New wraps.
func NewBackend(opts Options) (executor.Backend, error) { return open(opts) }

// StateAfterAFailure returns the state in which a job ends, or in which it still is that long after one of its tasks
// has failed. Unlike Status, it cancels nothing.
func StateAfterAFailure(ctx context.Context, of executor.Backend, id executor.ID, wait time.Duration) (batchpb.JobStatus_State, error) {
	b, healthy := of.(*backend), time.Now()
	for {
		v, err := b.read(ctx, id)
		if err != nil {
			return 0, err
		}
		if v.count(batchpb.TaskStatus_FAILED) == 0 {
			healthy = time.Now()
		}
		if hasEnded(v.state()) || time.Since(healthy) > wait {
			return v.state(), nil
		}
		if err := backoff.Sleep(ctx, b.opts.Poll); err != nil {
			return 0, err
		}
	}
}

// NewKeeping is New with a memory for output of only that many bytes.
func NewKeeping(opts Options, bytes int) (executor.Executor, error) {
	b, err := open(opts)
	if err != nil {
		return nil, err
	}
	b.logs.maxKept = bytes
	return executor.New(b, executor.Options{})
}

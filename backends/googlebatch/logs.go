package googlebatch

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/batch/apiv1/batchpb"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/backoff"
)

const (
	// logLag is how long after a task's end its last lines are waited for, in polls.
	logLag = 5
	// clockSkew allows for a VM's clock.
	clockSkew = time.Hour
)

func (b *backend) Logs(ctx context.Context, id executor.ID, opts executor.LogOptions) (io.ReadCloser, int64, error) {
	v, err := b.readOrExpect(ctx, id)
	if err != nil {
		return nil, 0, err
	}
	_, index := id.Split()
	position, isTask := v.position(index)
	if index >= 0 && !isTask {
		return nil, 0, executor.ErrNotFound
	}
	if v.Work != nil {
		r, offset, err := b.bucketLogs(ctx, v, position, opts)
		if !errors.Is(err, errNeverBegun) {
			return r, offset, err
		}
		// Only Cloud Logging has why an image or a mount kept the script from beginning.
		if !opts.Stderr || v.state() != batchpb.JobStatus_FAILED {
			return io.NopCloser(strings.NewReader("")), max(opts.Offset, 0), nil
		}
	}
	var ended time.Time
	switch {
	case v.job.GetUid() == "" || (v.startedAt().IsZero() && !hasEnded(v.state())):
		return io.NopCloser(strings.NewReader("")), max(opts.Offset, 0), nil
	case hasEnded(v.state()):
		ended = v.endedAt()
	case isTask:
		v.tasks = map[int]task{}
		if err := b.readTasks(ctx, v, []int{position}); err != nil {
			return nil, 0, err
		}
		ended = v.tasks[position].ended
	}
	r := &logReader{
		store: b.logs, ctx: ctx, stream: streamID{wholeJob, opts.Stderr}, offset: opts.Offset, newest: time.Now(),
		job: loggedJob{uid: v.job.GetUid(), hasTasks: v.HasTasks, since: timeOf(v.job.GetCreateTime()).Add(-clockSkew)},
	}
	if isTask {
		r.stream.position = position
	}
	if lag := logLag * b.opts.Poll; !ended.IsZero() {
		if err := backoff.Sleep(ctx, min(time.Until(ended.Add(lag)), lag)); err != nil {
			return nil, 0, err
		}
		// The service's clock may be ahead of this one.
		r.newest = time.Now()
		r.complete = earlier(ended.Add(lag), r.newest)
	}
	if err := r.open(); err != nil {
		return nil, 0, err
	}
	return r, r.offset, nil
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// logReader reads one stream out of a feed, and makes the feed read on when it has caught up.
type logReader struct {
	store  *logStore
	ctx    context.Context
	job    loggedJob
	stream streamID
	offset int64 // of the next byte; until open, a negative one counts from the end

	complete time.Time // when its last line is taken to have arrived; zero if it has not ended
	newest   time.Time // the stream ends with a pass that began no earlier

	feed   *logFeed
	unread []byte
}

// open reads as far as the first byte, so that Logs itself reports a missing permission.
func (r *logReader) open() error {
	var unseen bool
	if r.feed, unseen = r.store.feedFor(r.job, r.stream); unseen && !r.complete.IsZero() {
		// What was fetched for another stream will do, if it is recent or was fetched when even late lines had come.
		r.newest = slices.MaxFunc([]time.Time{r.complete, earlier(r.newest.Add(-logOverlap), r.complete.Add(logOverlap))}, time.Time.Compare)
	}
	if err := r.fill(); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func (r *logReader) fill() (err error) {
	for {
		if r.unread, r.offset, err = r.feed.read(r.ctx, r.stream, r.offset, r.newest); !errors.Is(err, errDropped) {
			return err
		}
		r.feed = r.store.startOver(r.job, r.stream)
	}
}

func (r *logReader) Read(p []byte) (int, error) {
	if len(r.unread) == 0 {
		if err := r.fill(); err != nil {
			return 0, err
		}
	}
	n := copy(p, r.unread)
	r.unread, r.offset = r.unread[n:], r.offset+int64(n)
	return n, nil
}

func (r *logReader) Close() error { return nil }

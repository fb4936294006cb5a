package executor

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"sync"
	"time"

	"github.com/muster/muster/internal/backoff"
	"github.com/muster/muster/internal/refusal"
)

func (c *core) Logs(ctx context.Context, id ID, opts LogOptions) (io.ReadCloser, error) {
	statuses, err := c.Status(ctx, id)
	// Output can be read while the scheduler is away.
	if err != nil && (!errors.Is(err, ErrUnavailable) || ctx.Err() != nil) {
		return nil, err
	}
	if _, task := id.Split(); task < 0 && statuses[0].Tasks != (Counts{}) {
		return nil, refusal.Invalid("ID", "a job with Tasks has no output of its own",
			"read that of one task, such as "+string(id.Task(0)))
	}
	r := &logReader{core: c, caller: ctx, id: id, opts: opts, lastData: time.Now()}
	r.opts.Follow = false
	r.ctx, r.release = c.life.bind(ctx)
	r.complete = !opts.Follow || statuses[0].State.Done()
	if err := r.open(); err != nil {
		r.release()
		return nil, err
	}
	if !r.complete {
		r.sub = c.poller.subscribe(ctx, []ID{id})
		context.AfterFunc(r.ctx, func() { c.poller.unsubscribe(r.sub) })
	}
	return r, nil
}

// logReader reads a job's output and, until that is complete, opens it again where it left off.
type logReader struct {
	*core
	caller  context.Context
	ctx     context.Context // also ends with the executor, and with the reader
	release context.CancelFunc
	id      ID
	sub     *subscription

	mu       sync.Mutex // lets Close interrupt a Read
	opts     LogOptions
	part     io.ReadCloser // nil between parts
	complete bool          // the next or present part is the last
	finished bool
	lastData time.Time
}

func (r *logReader) open() error {
	return r.life.do(r.caller, func(context.Context) error {
		part, offset, err := r.backend.Logs(r.ctx, r.id, r.opts)
		if err == nil {
			r.part, r.opts.Offset = part, offset
		}
		return err
	})
}

func (r *logReader) Read(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(p) > 0 {
		switch {
		case r.finished:
			return 0, io.EOF
		case r.ctx.Err() != nil:
			return 0, r.interruption()
		}
		n, err := r.readPart(p)
		if n > 0 {
			return n, nil // an error will come again
		}
		if err != nil && (r.sub == nil || !errors.Is(err, ErrUnavailable)) {
			return 0, err
		}
		if r.part == nil && !r.finished {
			if err := r.awaitMore(); err != nil {
				return 0, err
			}
		}
	}
	return 0, nil
}

func (r *logReader) readPart(p []byte) (n int, err error) {
	if r.part == nil {
		if err := r.open(); err != nil {
			return 0, err
		}
	}
	var readErr error
	if err := r.life.do(r.caller, func(context.Context) error { n, readErr = r.part.Read(p); return nil }); err != nil {
		return 0, err
	}
	if n > 0 {
		r.opts.Offset += int64(n)
		r.lastData = time.Now()
	}
	if readErr == nil {
		return n, nil
	}
	_ = r.part.Close() // it was only read
	r.part = nil
	if errors.Is(readErr, io.EOF) {
		r.finished = r.complete
		return n, nil
	}
	return n, readErr
}

// awaitMore pauses until there may be more output, or the job ends.
func (r *logReader) awaitMore() error {
	pace := peekPace
	if r.poller.peeker == nil {
		pace = backoff.Pace{Min: r.caps.Poll, Max: 10 * r.caps.Poll}
	}
	timer := time.NewTimer(pace.After(time.Since(r.lastData)))
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-r.ctx.Done():
		return r.interruption()
	case <-r.sub.wake:
		_, inbox := r.poller.take(r.sub)
		if u, ok := inbox[r.id]; ok {
			r.complete = u.last()
			return u.Err
		}
	}
	return nil
}

func (r *logReader) interruption() error {
	if err := r.caller.Err(); err != nil {
		return err
	}
	return r.life.explain(r.caller, fs.ErrClosed)
}

func (r *logReader) Close() error {
	r.release()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.part == nil {
		return nil
	}
	part := r.part
	r.part = nil
	return part.Close()
}

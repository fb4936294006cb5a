package executor

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/muster/muster/internal/backoff"
)

const (
	submitAttempts   = 3
	firstSubmitPause = time.Second
	longSubmitPause  = 30 * time.Second
)

func (c *core) Submit(ctx context.Context, job Job) (ID, error) {
	checked, err := c.check(job)
	if err != nil {
		return "", err
	}
	s := submission{core: c, job: checked}
	err = c.life.do(ctx, s.run)
	if err == nil {
		c.poller.speedUp()
		return checked.id, nil
	}
	interrupted := errors.Is(err, ErrUnavailable) || errors.Is(err, ErrClosed) || ctx.Err() != nil
	// After a conflict the ID is another job's, which a caller who cleans up must not cancel.
	if interrupted && (s.sent || job.Key != "") && !errors.Is(err, ErrConflict) && !errors.Is(err, ErrQueueFull) {
		return checked.id, err
	}
	return "", err
}

// submission is one call of Submit.
type submission struct {
	*core
	job    CheckedJob
	fitted bool
	sent   bool // the backend has been given the job
}

func (s *submission) run(ctx context.Context) error {
	if s.job.job.Key != "" {
		unlock, err := s.submits.lock(ctx, s.job.id)
		if err != nil {
			return err
		}
		defer unlock()
	}
	for attempt := 1; ; attempt++ {
		err := s.submits.pass(ctx, s.attempt)
		if !isOutage(err) || attempt == submitAttempts || ctx.Err() != nil {
			return err
		}
		s.log.WarnContext(ctx, "submit failed; trying again", "id", s.job.id, "error", err)
	}
}

func (s *submission) attempt(ctx context.Context) error {
	known := false
	if s.job.job.Key != "" {
		earlier, err := s.lookUp(ctx)
		known = err == nil
		if known && !earlier.Unconfirmed {
			return nil
		}
		if !known && !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	if !s.fitted {
		// A job that was once accepted is completed even if the site has changed since.
		if _, err := s.fit(ctx, &s.job); err != nil && !known {
			return err
		}
		s.fitted = true
	}
	err := s.send(ctx, known)
	if errors.Is(err, ErrConflict) {
		// Another process took the key just now. Looking again names the field.
		if _, named := s.lookUp(ctx); errors.Is(named, ErrConflict) {
			return named
		}
	}
	return err
}

// send gives the job to the backend. known says that an earlier Submit has stored it.
func (s *submission) send(ctx context.Context, known bool) error {
	mayExist, terms := known || s.sent, s.termsOf(s.job.job)
	if err := s.full.check(terms, s.poller.changedAt()); err != nil && !mayExist && s.job.allocation == nil {
		return err
	}
	s.sent = true
	err := s.submitToBackend(ctx, s.job)
	switch {
	case !errors.Is(err, ErrQueueFull):
	case mayExist:
		return fmt.Errorf("%w: %v", ErrUnavailable, err) //nolint:errorlint // it must not say that no job was made
	case !s.poller.notifies:
		s.full.note(terms, err)
	}
	return err
}

func isOutage(err error) bool { return errors.Is(err, ErrUnavailable) && !errors.Is(err, ErrQueueFull) }

// lookUp finds an earlier submission of the same job, and fails if the key has another.
func (s *submission) lookUp(ctx context.Context) (Submission, error) {
	earlier, err := s.backend.Lookup(ctx, s.job.id)
	if err == nil && earlier.Fingerprint != s.job.fingerprint {
		err = fmt.Errorf("%w: %s differs from that of job %s: use another Key, or Forget that job first",
			ErrConflict, differingFields(earlier.Fingerprint, s.job.fingerprint), s.job.id)
	}
	return earlier, err
}

// submitGate bounds concurrent submits, and holds all of them back while the scheduler struggles.
type submitGate struct {
	places *semaphore.Weighted

	mu        sync.Mutex
	keys      map[ID]chan struct{} // being submitted; closed when done
	failures  int
	notBefore time.Time
}

func newSubmitGate(places int) *submitGate {
	return &submitGate{places: semaphore.NewWeighted(int64(places)), keys: map[ID]chan struct{}{}}
}

// lock lets one submit of a key run at a time, so that all but the first just look the key up.
func (g *submitGate) lock(ctx context.Context, id ID) (unlock func(), err error) {
	for {
		g.mu.Lock()
		done, busy := g.keys[id]
		if !busy {
			done = make(chan struct{})
			g.keys[id] = done
		}
		g.mu.Unlock()
		if !busy {
			return func() {
				g.mu.Lock()
				delete(g.keys, id)
				g.mu.Unlock()
				close(done)
			}, nil
		}
		select {
		case <-done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (g *submitGate) pass(ctx context.Context, call func(context.Context) error) error {
	if err := g.places.Acquire(ctx, 1); err != nil {
		return err
	}
	defer g.places.Release(1)
	g.mu.Lock()
	notBefore, failures := g.notBefore, g.failures
	g.mu.Unlock()
	if err := backoff.Sleep(ctx, time.Until(notBefore)); err != nil {
		return err
	}

	err := call(ctx)

	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case err == nil:
		g.failures, g.notBefore = 0, time.Time{}
	case isOutage(err) && g.failures == failures: // calls that fail together count once
		if time.Since(g.notBefore) > 2*longSubmitPause {
			g.failures = 0 // the last trouble is long past
		}
		g.failures++
		g.notBefore = time.Now().Add(backoff.Doubling(firstSubmitPause, longSubmitPause, g.failures))
	}
	return err
}

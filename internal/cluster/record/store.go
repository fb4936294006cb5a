package record

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/host"
)

// idleLifetime is how long a job that nobody asks about stays in memory.
const idleLifetime = 5 * time.Minute

// Store is one namespace of StateDir, and what has been read of it. Records never change, so each is read once.
type Store struct {
	host    host.Host
	jobsDir func(context.Context) (string, error)
	shared  sharedFiles

	sem       *semaphore.Weighted // guards all below. It is never held while the scheduler is asked
	jobs      map[executor.ID]*Job
	evictedAt time.Time
	inbox     inbox
	rotation  rotation
}

// NewStore touches nothing. jobsDir returns the directory that has one entry for each job.
func NewStore(h host.Host, jobsDir func(context.Context) (string, error)) *Store {
	return &Store{host: h, jobsDir: jobsDir, sem: semaphore.NewWeighted(1), jobs: map[executor.ID]*Job{}, evictedAt: time.Now()}
}

// Loaded is some jobs, and for each of the others that were asked for why it is not there. It is valid only within
// the function that it is lent to.
type Loaded struct {
	Jobs []*Job // those that were asked for, and their relatives

	store   *Store
	jobsDir string
	byID    map[executor.ID]*Job
	errs    map[executor.ID]error
}

// LoadedOf returns jobs that come from no store, and can only be looked at.
func LoadedOf(jobs ...*Job) *Loaded {
	l := &Loaded{byID: map[executor.ID]*Job{}, errs: map[executor.ID]error{}}
	for _, j := range jobs {
		l.add(j)
	}
	return l
}

func (l *Loaded) add(j *Job) {
	l.Jobs, l.byID[j.ID] = append(l.Jobs, j), j
	delete(l.errs, j.ID)
}

// Find returns the job of an ID, and the task's number or -1.
func (l *Loaded) Find(id executor.ID) (*Job, int, error) {
	jobID, index := id.Split()
	j := l.byID[jobID]
	switch {
	case j == nil && l.errs[jobID] != nil:
		return nil, -1, l.errs[jobID]
	case j == nil:
		return nil, -1, executor.ErrNotFound
	case index < 0:
		return j, -1, nil
	}
	n, exists := j.number(index)
	if !exists {
		return nil, -1, executor.ErrNotFound
	}
	return j, n, nil
}

// Parent returns a job's parent, or nil if that was not loaded or has been forgotten.
func (l *Loaded) Parent(p Parent) *Job {
	if j := l.byID[p.ID]; j != nil && j.Nonce == p.Nonce {
		return j
	}
	return nil
}

// Gone reports whether a parent has been looked for, and its outcome can never be told.
func (l *Loaded) Gone(p Parent) bool {
	j := l.byID[p.ID]
	if j == nil {
		return errors.Is(l.errs[p.ID], executor.ErrNotFound) || errors.Is(l.errs[p.ID], ErrDamaged)
	}
	return j.Nonce != p.Nonce || (j.Purged && !j.Done())
}

// Hold runs use with the right to touch jobs that have been loaded before.
func (s *Store) Hold(ctx context.Context, use func(*Loaded) error) error {
	jobsDir, err := s.jobsDir(ctx)
	if err != nil {
		return err
	}
	if err := s.sem.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.sem.Release(1)
	if time.Since(s.evictedAt) > idleLifetime/5 {
		s.evictedAt = time.Now()
		maps.DeleteFunc(s.jobs, func(_ executor.ID, j *Job) bool { return !j.unwritten && time.Since(j.usedAt) > idleLifetime })
	}
	l := LoadedOf()
	l.store, l.jobsDir = s, jobsDir
	return use(l)
}

// With brings the jobs of those IDs up to date, and lends them to use.
func (s *Store) With(ctx context.Context, ids []executor.ID, use func(*Loaded) error) error {
	return s.Hold(ctx, func(l *Loaded) error {
		if err := l.Load(ctx, ids); err != nil {
			return err
		}
		return use(l)
	})
}

// WithJob is With for one job.
func (s *Store) WithJob(ctx context.Context, id executor.ID, use func(*Job) error) error {
	return s.With(ctx, []executor.ID{id}, func(l *Loaded) error {
		j, _, err := l.Find(id)
		if err != nil {
			return err
		}
		return use(j)
	})
}

// List returns the IDs of the namespace's jobs.
func (s *Store) List(ctx context.Context) ([]executor.ID, error) {
	jobsDir, err := s.jobsDir(ctx)
	if err != nil {
		return nil, err
	}
	listings, err := s.host.List(ctx, []string{jobsDir})
	if err != nil {
		return nil, err
	}
	if err := listings[0].Err; err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, stateDirError(err)
	}
	return slices.DeleteFunc(convert(listings[0].Names, func(name string) executor.ID { return executor.ID(name) }), IsSeat), nil
}

func stateDirError(err error) error { return fmt.Errorf("StateDir: %w", err) }

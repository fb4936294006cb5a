package record

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/host"
)

// The files in a job's directory that are this package's.
const (
	recordFile     = "record"
	lostFile       = "lost"       // its time is when the job was found lost
	neededByPrefix = "needed-by." // then the ID and nonce of a job that depends on this one
)

// maxCached bounds how many jobs with tasks are kept parsed.
const maxCached = 64

// Store is one namespace of a state directory. It is safe for concurrent use, also by several processes.
type Store struct {
	jobs, owners string
	bury         func(owner string)
	commits      committer

	mu     sync.Mutex
	cached map[executor.ID]*reading
	buried string // the owner that bury was last called for
}

// reading is a record as far as it has been read.
type reading struct {
	job      *Job
	preamble []byte
	offset   int64
}

// Open touches nothing. Bury is called with a dead owner before a job of that owner is first reported lost.
func Open(stateDir, namespace string, bury func(owner string)) *Store {
	name := "default"
	if namespace != "" {
		sum := sha256.Sum256([]byte(namespace))
		name = hex.EncodeToString(sum[:12])
	}
	dir := filepath.Join(stateDir, "local", name)
	return &Store{
		jobs: filepath.Join(dir, "jobs"), owners: filepath.Join(dir, "owners"),
		bury: bury, cached: map[executor.ID]*reading{},
	}
}

// Dir is the job's private directory.
func (s *Store) Dir(id executor.ID) string { return filepath.Join(s.jobs, string(id)) }

// Create makes the job's directory with its record and the files, or fails with fs.ErrExist. Of several processes
// that try at once, one succeeds.
func (s *Store) Create(ctx context.Context, h Header, files []host.File) (*Journal, error) {
	data, err := encodeHeader(h)
	if err != nil {
		return nil, err
	}
	if err := host.Local().Publish(ctx, s.Dir(h.ID), append(files, host.File{Path: recordFile, Data: data, Unsynced: true})); err != nil {
		return nil, err
	}
	path := filepath.Join(s.Dir(h.ID), recordFile)
	return &Journal{path: path, offset: int64(len(data)), commit: s.commits.add(path)}, nil
}

// IDs returns the names in the directory of jobs.
func (s *Store) IDs() ([]executor.ID, error) {
	entries, err := os.ReadDir(s.jobs)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	ids := make([]executor.ID, len(entries))
	for i, e := range entries {
		ids[i] = executor.ID(e.Name())
	}
	return ids, nil
}

// View calls use, which must neither keep the job nor call the store, with the job as it is now. It fails with
// executor.ErrNotFound if there is none. Of a job with tasks that it has seen lately, it reads only what is new.
func (s *Store) View(id executor.ID, use func(*Job)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	r, err := s.read(id, s.cached[id])
	if err == nil && !r.job.Done() {
		r, err = s.checkOwner(r)
	}
	delete(s.cached, id)
	if err != nil {
		return err
	}
	if r.job.Tasks != nil {
		for other := range s.cached {
			if len(s.cached) < maxCached {
				break
			}
			delete(s.cached, other)
		}
		s.cached[id] = r
	}
	use(r.job)
	return nil
}

func (s *Store) read(id executor.ID, r *reading) (*reading, error) {
	f, err := os.Open(filepath.Join(s.Dir(id), recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		// The directory may have appeared since, and then it has come with its record.
		if _, dirErr := os.Lstat(s.Dir(id)); dirErr != nil {
			return nil, executor.ErrNotFound
		}
		if f, err = os.Open(filepath.Join(s.Dir(id), recordFile)); errors.Is(err, fs.ErrNotExist) {
			if _, dirErr := os.Lstat(s.Dir(id)); dirErr != nil {
				return nil, executor.ErrNotFound
			}
			return nil, fmt.Errorf("%s: %w", s.Dir(id), ErrDamaged)
		}
	}
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if r == nil || !r.isOf(f) {
		r = &reading{}
	}
	data, err := io.ReadAll(io.NewSectionReader(f, r.offset, 1<<62))
	if err != nil {
		return nil, err
	}
	if r.job == nil {
		h, preamble, n, err := decodeHeader(id, data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.Name(), err)
		}
		r.job, r.preamble, r.offset, data = NewJob(h), preamble, int64(n), data[n:]
	}
	r.offset += int64(applyEvents(r.job, data))
	return r, nil
}

func (r *reading) isOf(f *os.File) bool {
	start := make([]byte, len(r.preamble))
	_, err := f.ReadAt(start, 0)
	return err == nil && bytes.Equal(start, r.preamble)
}

// checkOwner makes a job lost if its owner is gone.
func (s *Store) checkOwner(r *reading) (*reading, error) {
	alive, err := ownerAlive(filepath.Join(s.owners, r.job.Owner))
	if alive || err != nil {
		return r, err
	}
	// The owner may have written its last lines since they were looked for.
	latest, err := s.read(r.job.ID, r)
	if err != nil || latest != r || r.job.Done() {
		return latest, err
	}
	r.job.lose(s.lostAt(r.job))
	return r, nil
}

// lostAt is the same for every process that asks.
func (s *Store) lostAt(j *Job) time.Time {
	marker := filepath.Join(s.Dir(j.ID), lostFile)
	if _, err := os.Lstat(marker); err != nil {
		if s.buried != j.Owner {
			s.bury(j.Owner)
			s.buried = j.Owner
		}
		if f, err := os.OpenFile(marker, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
			_ = f.Close()
		}
	}
	for _, path := range []string{marker, filepath.Join(s.Dir(j.ID), recordFile)} {
		if info, err := os.Stat(path); err == nil {
			return info.ModTime()
		}
	}
	return time.Time{}
}

// Depend notes that the child depends on the parent, so that no process removes the parent while the child lives.
func (s *Store) Depend(parent executor.ID, child Header) error {
	return os.WriteFile(filepath.Join(s.Dir(parent), neededByPrefix+string(child.ID)+"."+child.Nonce), nil, 0o600)
}

// HasLiveDependent reports whether a job that has not ended depends on this one.
func (s *Store) HasLiveDependent(id executor.ID) (live bool) {
	entries, _ := os.ReadDir(s.Dir(id))
	for _, e := range entries {
		if marker, ok := strings.CutPrefix(e.Name(), neededByPrefix); ok && !live {
			child, nonce, _ := strings.Cut(marker, ".")
			_ = s.View(executor.ID(child), func(j *Job) { live = j.Nonce == nonce && !j.Done() })
		}
	}
	return live
}

// Remove deletes the job if it has ended or its record is damaged, and fails with executor.ErrWrongState if it lives.
// An owner that could not record the end of its job gives the job's nonce as ended.
func (s *Store) Remove(ctx context.Context, id executor.ID, ended string) error {
	if _, err := os.Lstat(s.Dir(id)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	// Without the lock, another process could remove the job and submit its key between the look and the removal.
	unlock, err := lockRemovals(ctx, filepath.Join(filepath.Dir(s.jobs), "lock"))
	if err != nil {
		return err
	}
	defer unlock()
	live := false
	switch err := s.View(id, func(j *Job) { live = !j.Done() && j.Nonce != ended }); {
	case errors.Is(err, executor.ErrNotFound):
		return nil
	case err != nil && !errors.Is(err, ErrDamaged):
		return err
	case live:
		return fmt.Errorf("%w: it has not ended", executor.ErrWrongState)
	}
	errs, err := host.Local().Remove(ctx, []string{s.Dir(id)})
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.cached, id)
	return errors.Join(append(errs, err)...)
}

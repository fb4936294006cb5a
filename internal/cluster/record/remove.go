package record

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/backoff"
	"github.com/muster/muster/internal/host"
)

// removalPatience is how long another process that has begun to remove a job is given to finish.
const removalPatience = time.Second

// Debris returns those of the IDs, for which no job was found, that still have a directory. A purge leaves such.
func (l *Loaded) Debris(ctx context.Context, ids []executor.ID) (debris []executor.ID, err error) {
	if len(ids) == 0 {
		return nil, nil
	}
	if err := l.store.host.Revalidate(ctx, []string{l.jobsDir}); err != nil {
		return nil, err
	}
	listings, err := l.store.host.List(ctx, convert(ids, func(id executor.ID) string { return l.jobsDir + "/" + string(id) }))
	for i, found := range listings {
		// A whole job has its intent and its run.
		if found.Err == nil && (len(found.Names) < 2 || !slices.Contains(found.Names, intentFile)) {
			debris = append(debris, ids[i])
		}
	}
	return debris, err
}

// errRemains is the error of an ID that has no job, and is not free either.
var errRemains = fmt.Errorf("%w: its records in StateDir have been purged (%w): forget the job to free its key", executor.ErrNotFound, fs.ErrNotExist)

// explainAbsence tells the jobs that were purged from those that never were.
func (l *Loaded) explainAbsence(ctx context.Context) error {
	var absent []executor.ID
	for id, err := range l.errs {
		if errors.Is(err, executor.ErrNotFound) {
			absent = append(absent, id)
		}
	}
	debris, err := l.Debris(ctx, absent)
	for _, id := range debris {
		l.errs[id] = errRemains
	}
	return err
}

// Remove deletes jobs, and returns why each that is left could not be. Of two processes that do so at once, the slower
// must not delete a new job that has taken the key in between, so each first marks the very run that it means.
func (s *Store) Remove(ctx context.Context, jobs []*Job) (errs []error, err error) {
	for attempt := 0; len(jobs) > 0; attempt++ {
		results, err := s.host.Create(ctx, convert(jobs, func(j *Job) host.File { return host.File{Path: j.Run.path(removingFile), Unsynced: true} }))
		if err != nil {
			return nil, err
		}
		var contested []*Job
		var ids []executor.ID
		var logs []string
		for i, j := range jobs {
			switch {
			case errors.Is(results[i], fs.ErrNotExist):
			case errors.Is(results[i], fs.ErrExist) && attempt == 0:
				contested = append(contested, j)
			default: // also if the disk is full, which removing cures
				ids = append(ids, j.ID)
				for n := range j.UnitCount() {
					logs = append(logs, j.logOfUnit(n))
				}
			}
		}
		if len(logs) > 0 {
			if _, err := s.host.Delete(ctx, logs); err != nil {
				return nil, err
			}
		}
		left, err := s.RemoveDebris(ctx, ids)
		if err != nil {
			return nil, err
		}
		if errs, jobs = append(errs, left...), contested; len(jobs) > 0 {
			if err := backoff.Sleep(ctx, removalPatience); err != nil {
				return nil, err
			}
		}
	}
	return errs, nil
}

// RemoveDebris deletes the directories of those IDs, whatever they hold.
func (s *Store) RemoveDebris(ctx context.Context, ids []executor.ID) (errs []error, err error) {
	jobsDir, err := s.jobsDir(ctx)
	if err != nil || len(ids) == 0 {
		return nil, err
	}
	results, err := s.host.Remove(ctx, convert(ids, func(id executor.ID) string { return jobsDir + "/" + string(id) }))
	if err != nil {
		return nil, err
	}
	err = s.Hold(ctx, func(*Loaded) error {
		for i, id := range ids {
			if results[i] != nil {
				errs = append(errs, &executor.IDError{ID: id, Err: stateDirError(results[i])})
			} else {
				delete(s.jobs, id)
			}
		}
		return nil
	})
	return errs, err
}

package executor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/muster/muster/internal/reach"
	"github.com/muster/muster/internal/refusal"
	"github.com/muster/muster/internal/transfer"
)

// Fetch brings the Outputs of an ended job, or of some of its tasks, to their Locations. These come from job and never
// from a record, which the far side could have changed. Each file appears whole or not at all, and fetching again is
// safe. With no ID, it fetches the job that has job.Key. [Run] calls it.
//
// What has succeeded is checked against what the job left. What has failed or was canceled is fetched as far as it
// exists. A directory is added to what its Location holds: files of the same name are replaced, and none is deleted.
// A job or task that has not ended is [ErrWrongState].
func Fetch(ctx context.Context, ex Executor, job Job, ids ...ID) error {
	if len(ids) == 0 && job.Key == "" {
		return refusal.Invalid("ids", "there is none, and the job has no Key", "pass the ID that Submit returned")
	} else if len(ids) == 0 {
		ids = []ID{IDFor(job.Key)}
	}
	return fetch(ctx, ex, job, ids, false)
}

func (j Job) hasOutputs() bool {
	return len(j.Outputs) > 0 || slices.ContainsFunc(j.Tasks, func(t Task) bool { return len(t.Outputs) > 0 })
}

func fetch(ctx context.Context, ex Executor, job Job, ids []ID, onlySucceeded bool) error {
	if !job.hasOutputs() {
		return nil
	}
	var p problems
	here := sync.OnceValues(os.Getwd)
	if p.files(job, Capabilities{Files: true, BucketFiles: true}, here); p.Err() != nil {
		return p.Err()
	}
	runs, err := endedRuns(ctx, ex, ids)
	errs, wanted, order := []error{err}, map[ID][]*transfer.Output{}, []ID(nil)
	for _, s := range runs {
		id, task := s.ID.Split()
		files := job.Outputs
		if task >= len(job.Tasks) || (task < 0 && job.Tasks != nil) {
			errs = append(errs, &IDError{ID: s.ID, Err: refusal.Invalid("Tasks", "are not those of this job", "pass the job as it was submitted")})
			continue
		} else if task >= 0 {
			files = job.Tasks[task].Outputs
		}
		for _, f := range files {
			// The job itself has written to a bucket.
			if f = f.settled(here); strings.HasPrefix(f.Location, bucketScheme) || (onlySucceeded && s.State != Succeeded) {
				continue
			}
			if wanted[id] == nil {
				order = append(order, id)
			}
			wanted[id] = append(wanted[id], &transfer.Output{
				Task: max(task, 0), Path: f.Path, Location: f.Location, Optional: f.Optional, Certain: s.State == Succeeded,
			})
		}
	}
	for _, id := range order {
		errs = append(errs, fetchFrom(ctx, ex, id, wanted[id]))
	}
	return errors.Join(errs...)
}

// endedRuns returns the statuses of those tasks and jobs, with a job's tasks in its place, each once.
func endedRuns(ctx context.Context, ex Executor, ids []ID) (runs []Status, err error) {
	statuses, err := ex.Status(ctx, ids...)
	errs, seen := []error{err}, map[ID]bool{}
	add := func(s Status) {
		if !seen[s.ID] {
			seen[s.ID], runs = true, append(runs, s)
		}
	}
	for _, s := range statuses {
		switch {
		case s.State == "":
		case !s.State.Done():
			errs = append(errs, &IDError{ID: s.ID, Err: fmt.Errorf("%w: it is %s: wait for it first", ErrWrongState, s.State)})
		case s.Tasks == Counts{}:
			add(s)
		default:
			for task, err := range ex.List(ctx, Filter{TasksOf: s.ID}) {
				if errs = append(errs, err); err == nil {
					add(task)
				}
			}
		}
	}
	return runs, errors.Join(errs...)
}

func fetchFrom(ctx context.Context, ex Executor, id ID, outputs []*transfer.Output) error {
	reached := false
	_, err := ex.Status(reach.With(ctx, func(ctx context.Context, backend any, id string) error {
		reached = true
		if source, ok := backend.(transfer.Source); ok {
			return source.Fetch(ctx, id, outputs)
		}
		return nil
	}), id)
	if err == nil && !reached {
		err = errors.New("its outputs cannot be reached: an executor that wraps another must pass each call of Status on, with its context")
	}
	if _, named := errors.AsType[*IDError](err); err != nil && !named {
		return &IDError{ID: id, Err: err}
	}
	return err
}

package googlebatch

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"cloud.google.com/go/batch/apiv1/batchpb"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/executor"
)

const (
	// fewJobs are fetched one by one, which is surer than a list.
	fewJobs = 2
	// idsPerFilter keeps a filter near 2,000 characters. The service documents no limit.
	idsPerFilter = 40
)

// each calls do for every item, a few at a time, and returns the results by the items' positions.
func each[T, Result any](items []T, do func(T) Result) []Result {
	results := make([]Result, len(items))
	var group errgroup.Group
	group.SetLimit(concurrentCalls)
	for i, item := range items {
		group.Go(func() error {
			results[i] = do(item)
			return nil
		})
	}
	_ = group.Wait() // none fails
	return results
}

// search is one attempt to find a set of jobs.
type search struct {
	*backend
	mu      sync.Mutex
	missing map[executor.ID]struct{}
	found   map[executor.ID]*batchpb.Job
}

// find returns those of the jobs that exist, for the IDs of jobs or of their tasks.
func (b *backend) find(ctx context.Context, ids []executor.ID) (map[executor.ID]*batchpb.Job, error) {
	s := &search{backend: b, missing: map[executor.ID]struct{}{}, found: map[executor.ID]*batchpb.Job{}}
	for _, id := range ids {
		job, _ := id.Split()
		s.missing[job] = struct{}{}
	}
	for _, step := range []func(context.Context) error{s.scan, s.listByID, s.getEach} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	return s.found, nil
}

func (s *search) take(jobs ...*batchpb.Job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, job := range jobs {
		id, ours := s.names.idOf(job.GetName())
		if _, wanted := s.missing[id]; ours && wanted {
			s.found[id] = job
			delete(s.missing, id)
		}
	}
}

// scan reads the namespace from its newest job, where the watched ones usually are. Sixty days of others may come
// first, so it gives up once it has cost as many calls as naming the rest would.
func (s *search) scan(ctx context.Context) error {
	if len(s.missing) <= idsPerFilter {
		return nil
	}
	fruitless := 0
	for page, err := range s.api.listJobs(ctx, s.names.parent, s.names.filter(nil)) {
		if err != nil {
			return err
		}
		before := len(s.missing)
		if s.take(page...); before-len(s.missing) < idsPerFilter {
			fruitless++
		}
		if len(s.missing) <= max(fruitless, 1)*idsPerFilter {
			break
		}
	}
	return nil
}

func (s *search) listByID(ctx context.Context) error {
	if len(s.missing) <= fewJobs {
		return nil
	}
	chunks := slices.Collect(slices.Chunk(slices.Sorted(maps.Keys(s.missing)), idsPerFilter))
	return untilError(ctx, chunks, func(ctx context.Context, ids []executor.ID) error {
		for page, err := range s.api.listJobs(ctx, s.names.parent, s.names.filter(ids)) {
			if err != nil && status.Code(err) != codes.InvalidArgument { // as a filter that is too long would be
				return err
			}
			s.take(page...)
		}
		return nil
	})
}

// getEach has the last word, since a job's absence from a list proves nothing.
func (s *search) getEach(ctx context.Context) error {
	return untilError(ctx, slices.Collect(maps.Keys(s.missing)), func(ctx context.Context, id executor.ID) error {
		job, err := s.api.getJob(ctx, s.names.job(id))
		if err == nil {
			s.take(job)
		}
		if errors.Is(err, executor.ErrNotFound) {
			return nil
		}
		return err
	})
}

// untilError is each for calls of which one failure spoils all.
func untilError[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentCalls)
	for _, item := range items {
		group.Go(func() error { return do(ctx, item) })
	}
	return group.Wait()
}

// read fetches one job, for its ID or that of one of its tasks.
func (b *backend) read(ctx context.Context, id executor.ID) (*snapshot, error) {
	id, _ = id.Split()
	job, err := b.api.getJob(ctx, b.names.job(id))
	if err != nil {
		return nil, err
	}
	return snapshotOf(id, job)
}

// readOrExpect is read, with a job whose submission is unconfirmed taken as it was sent.
func (b *backend) readOrExpect(ctx context.Context, id executor.ID) (*snapshot, error) {
	v, err := b.read(ctx, id)
	id, _ = id.Split()
	if req := b.unconfirmed.get(id); req != nil && errors.Is(err, executor.ErrNotFound) {
		return snapshotOf(id, req.GetJob())
	}
	return v, err
}

func (b *backend) List(ctx context.Context, f executor.Filter) ([]executor.ID, error) {
	if f.TasksOf != "" {
		return b.listTasks(ctx, f.TasksOf)
	}
	ids := b.unconfirmed.ids()
	for page, err := range b.api.listJobs(ctx, b.names.parent, b.names.filter(nil)) {
		if err != nil {
			return nil, err
		}
		for _, job := range page {
			// A Plan that someone gave to gcloud has the labels, under a name of theirs.
			if id, ours := b.names.idOf(job.GetName()); ours {
				ids = append(ids, id)
			}
		}
	}
	return ids, nil
}

func (b *backend) listTasks(ctx context.Context, id executor.ID) ([]executor.ID, error) {
	v, err := b.readOrExpect(ctx, id)
	if err != nil || !v.HasTasks {
		return nil, err
	}
	ids := make([]executor.ID, v.size())
	for position := range ids {
		ids[position] = id.Task(v.index(position))
	}
	return ids, nil
}

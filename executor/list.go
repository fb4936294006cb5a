package executor

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
)

// listPage is how many statuses List holds at once, besides those of jobs that it has yet to sort.
const listPage = 20_000

func (c *core) List(ctx context.Context, f Filter) iter.Seq2[Status, error] {
	return func(yield func(Status, error) bool) {
		// Tasks come in the order of their IDs. Jobs come by age, which is known only once all have been read.
		var jobs []listed
		for entry, err := range c.selected(ctx, f) {
			switch {
			case err != nil:
				yield(Status{}, err)
				return
			case f.TasksOf == "":
				jobs = append(jobs, entry)
			case !yieldReport(yield, entry.id, entry.Report):
				return
			}
		}
		slices.SortStableFunc(jobs, func(a, b listed) int { return a.Status.Submitted.Compare(b.Status.Submitted) })
		for _, job := range jobs {
			if !yieldReport(yield, job.id, job.Report) {
				return
			}
		}
	}
}

type listed struct {
	id ID
	Report
}

// selected yields, in order of ID, the jobs or tasks that the filter selects and those whose status cannot be read.
func (c *core) selected(ctx context.Context, f Filter) iter.Seq2[listed, error] {
	return func(yield func(listed, error) bool) {
		ids, err := c.listIDs(ctx, f)
		if err != nil {
			yield(listed{}, err)
			return
		}
		size := listPage
		if c.poller.peeker == nil { // each page would cost a call to the scheduler
			size = max(len(ids), 1)
		}
		for page := range slices.Chunk(ids, size) {
			reports, err := c.reports(ctx, page)
			if err != nil {
				yield(listed{}, err)
				return
			}
			for i, r := range reports {
				if errors.Is(r.Err, ErrNotFound) || (r.Err == nil && !f.selects(r.Status)) {
					continue // a job may be forgotten while it is listed
				}
				if !yield(listed{page[i], r}, nil) {
					return
				}
			}
		}
	}
}

// listIDs returns distinct IDs in order.
func (c *core) listIDs(ctx context.Context, f Filter) (ids []ID, err error) {
	if err := validateFilter(f); err != nil {
		return nil, err
	}
	err = c.life.do(ctx, func(ctx context.Context) error {
		ids, err = c.backend.List(ctx, f)
		return err
	})
	if f.TasksOf != "" && errors.Is(err, ErrNotFound) {
		err = &IDError{ID: f.TasksOf, Err: err}
	}
	// A stray file or a stranger's job is not ours to list. The backend may have kept the slice.
	ids = slices.DeleteFunc(slices.Clone(ids), func(id ID) bool { return !id.wellFormed() })
	// Indices have no leading zeros, so the shorter is the lower.
	slices.SortFunc(ids, func(a, b ID) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) })
	return slices.Compact(ids), cmp.Or(err, c.life.explain(ctx, ctx.Err()))
}

func (f Filter) selects(s Status) bool {
	for key, want := range f.Labels {
		if value, ok := s.Labels[key]; !ok || value != want {
			return false
		}
	}
	return len(f.States) == 0 || slices.Contains(f.States, s.State)
}

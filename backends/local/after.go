package local

import (
	"errors"
	"fmt"

	"github.com/muster/muster/backends/local/internal/record"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/refusal"
)

// child is a job that waits for another of this executor.
type child struct {
	job        *job
	dependency executor.Dependency
}

// parentStates returns the state of each job that the new one depends on, and refuses one that does not exist.
func (b *backend) parentStates(after []executor.Dependency) ([]executor.State, error) {
	states := make([]executor.State, len(after))
	var errs []error
	for i, dep := range after {
		var err error
		if states[i], err = b.stateOf(dep.ID); errors.Is(err, executor.ErrNotFound) {
			errs = append(errs, refusal.Invalid(fmt.Sprintf("After[%d].ID", i), fmt.Sprintf("there is no job %s here", dep.ID),
				"submit it first, and forget it only afterwards"))
		} else if err != nil {
			errs = append(errs, fmt.Errorf("After[%d].ID: %w", i, err))
		}
	}
	return states, errors.Join(errs...)
}

func (b *backend) stateOf(id executor.ID) (state executor.State, err error) {
	err = b.view(id, func(j *record.Job, _ files) { state = j.Status(-1).State })
	return state, err
}

// link makes a new job wait for its parents, whose states were as given a moment ago, and queues it if none is
// unfinished. The caller holds mu.
func (b *backend) link(j *job, after []executor.Dependency, states []executor.State) {
	j.unmet = len(after)
	if len(after) == 0 {
		b.queue.add(j)
	}
	for i, dep := range after {
		if j.Done() {
			return
		}
		parent, own := b.jobs[dep.ID]
		if own {
			j.parents = append(j.parents, parent)
			parent.dependents++
		}
		switch {
		case own && !parent.Done():
			parent.children = append(parent.children, child{j, dep})
		case own:
			b.resolve(j, dep, parent.Status(-1).State)
		case states[i].Done():
			b.resolve(j, dep, states[i])
		case b.store == nil:
			b.resolve(j, dep, "")
		default:
			j.awaited = append(j.awaited, dep)
			b.attended[j] = struct{}{}
		}
	}
}

// resolve takes note of how a parent has ended. No state means that it has been forgotten. The caller holds mu.
func (b *backend) resolve(j *job, dep executor.Dependency, state executor.State) {
	switch {
	case j.Done():
	case state == executor.Succeeded || dep.AnyOutcome:
		if j.unmet--; j.unmet > 0 {
			return
		}
		if j.Waits {
			b.record(j, record.Event{Rest: record.Waiting(executor.Queued)})
		}
		b.queue.add(j)
	default:
		how := map[executor.State]string{executor.Failed: "failed", executor.Canceled: "was canceled", "": "was forgotten"}[state]
		b.endUnstarted(j, executor.Failed, executor.Upstream, fmt.Sprintf("job %s, which this one depends on, %s", dep.ID, how))
	}
}

// releaseRelatives lets go of the parents of a job that has ended, and tells its children. The caller holds mu.
func (b *backend) releaseRelatives(j *job) {
	parents, children := j.parents, j.children
	j.parents, j.children = nil, nil
	for _, parent := range parents {
		parent.dependents--
	}
	for _, c := range children {
		b.resolve(c.job, c.dependency, j.Status(-1).State)
	}
}

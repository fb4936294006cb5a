package local

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster/muster/backends/local/internal/record"
	"github.com/muster/muster/executor"
)

// job is a job of this executor. The backend's mu guards it.
type job struct {
	*record.Job
	serial     int64
	caller     context.Context // Submit's, for log records
	journal    *record.Journal // nil without a store
	unrecorded bool            // the last write to the journal failed
	files      files
	extraFiles []string // the names of those besides its output
	recipe     *recipe  // nil once the job has ended

	need  need
	limit int           // of units running at once; 0 means none
	place *list.Element // in the queue
	next  int           // no unit before this one is waiting to start
	runs  map[int]*run  // by unit

	awaited    []executor.Dependency // those of other processes that have not ended
	parents    []*job                // those of this executor
	unmet      int                   // how many dependencies have not ended
	children   []child
	dependents int // how many live jobs have it among their parents
}

// nextUnit returns the first unit that waits to start.
func (j *job) nextUnit() (int, bool) {
	for ; j.next < j.Units(); j.next++ {
		if j.Progress(j.next).State == executor.Pending {
			return j.next, true
		}
	}
	return 0, false
}

// record makes a change known: to the store, to watchers and, when it ends the job, to the jobs that wait for it.
// The caller holds mu, and calls admit afterwards.
func (b *backend) record(j *job, e record.Event) {
	j.Apply(e)
	if j.journal != nil {
		j.journal.Add(e)
		b.flush(j)
	}
	switch {
	case e.Progress != nil:
		b.changed(j.UnitID(e.Unit))
	case e.Rest != nil:
		for unit := range j.Units() {
			b.changed(j.UnitID(unit))
		}
	}
	if j.Done() && j.recipe != nil {
		j.recipe, j.runs, j.awaited = nil, nil, nil
		b.queue.remove(j)
		b.releaseRelatives(j)
	}
}

// flush writes the job's events. If it cannot, this executor still knows them, and tries again later.
func (b *backend) flush(j *job) {
	err := j.journal.Flush()
	if err != nil && !j.unrecorded {
		b.log.WarnContext(j.caller, "a job's progress cannot be written to StateDir", "id", j.ID, "error", err)
	}
	switch j.unrecorded = err != nil; {
	case j.unrecorded:
		b.attended[j] = struct{}{}
	case j.Done():
		// From now on the store alone speaks for the job, which another process may forget.
		delete(b.attended, j)
		if b.jobs[j.ID] == j {
			delete(b.jobs, j.ID)
		}
	}
}

func (b *backend) flushRecords() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	var errs []error
	for j := range b.attended {
		if err := j.journal.Flush(); err != nil {
			errs = append(errs, &executor.IDError{ID: j.ID, Err: fmt.Errorf("its outcome is not in StateDir: %w", err)})
		}
	}
	return errors.Join(errs...)
}

// endUnstarted ends every unit that has not been given to a run.
func (b *backend) endUnstarted(j *job, state executor.State, cause executor.Cause, message string) {
	if j.Tasks == nil {
		b.endWaiting(j, 0, state, cause, message)
		return
	}
	for unit, r := range j.runs {
		if r.tree == nil { // it is about to start, so it must not count among the rest
			b.record(j, record.Event{Unit: unit, Progress: record.Waiting(executor.Queued)})
		}
	}
	b.record(j, record.Event{Rest: &record.Progress{State: state, Cause: cause, Message: message, ExitCode: -1, Ended: time.Now()}})
}

// endWaiting ends one unit, unless it has a run or has ended.
func (b *backend) endWaiting(j *job, unit int, state executor.State, cause executor.Cause, message string) {
	if p := j.Progress(unit); p.State == executor.Pending && j.runs[unit] == nil {
		p.State, p.Cause, p.Message, p.ExitCode, p.Ended = state, cause, message, -1, time.Now()
		b.record(j, record.Event{Unit: unit, Progress: &p})
	}
}

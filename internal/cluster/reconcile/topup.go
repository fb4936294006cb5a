package reconcile

import (
	"slices"
	"time"

	"github.com/muster/muster/internal/cluster/record"
)

const (
	// fullPatience is how long a full queue is left alone while none of the user's jobs ends. Others may share the limit.
	fullPatience = time.Minute
	// fruitlessAllocations in a row show that a pack's next would begin no task either.
	fruitlessAllocations = 8
)

// mayTopUp reports whether a job's next submission is worth a try.
func (d *decider) mayTopUp(j *record.Job) bool {
	if !j.Deferred || j.Cancel != nil || j.Purged || d.troubles[j] != nil || len(Sendable(j, d.Queue)) == 0 {
		return false
	}
	// The scheduler can hold a job only for what it has been given.
	if slices.ContainsFunc(j.Awaited(), func(p record.Parent) bool { return d.Jobs.Parent(p) != nil && d.Jobs.Parent(p).Unqueued() }) {
		return false
	}
	return d.Queue.Live < j.FullWith || d.Now.Sub(j.FullAt) >= fullPatience
}

// Sendable returns those of a job's unsent submissions that fit its window. The queue is nil if none has been made.
func Sendable(j *record.Job, queue *Snapshot) []int {
	unsent := j.Unsent()
	if j.Window == 0 || len(unsent) == 0 {
		return unsent
	}
	room := j.Window
	for submission := 0; queue != nil && submission < unsent[0]; submission++ {
		for _, row := range queue.rowsOf(j, submission) {
			if row.Alive() {
				room--
			}
		}
	}
	for i, submission := range unsent {
		if room -= j.Submissions[submission].Elements; room < 0 {
			return unsent[:i]
		}
	}
	return unsent
}

// giveUp ends a deferred pack whose allocations keep ending without work, as the last of them did.
func (d *decider) giveUp(j *record.Job) []record.Write {
	unsent := j.Unsent()
	if j.Pack == nil || len(unsent) == 0 || j.Submissions[unsent[0]].First < fruitlessAllocations {
		return nil
	}
	sent := j.Submissions[unsent[0]].First
	if last := j.Pack.Fruitless(sent-fruitlessAllocations, sent); last != nil {
		return j.UnsentClaims(record.Verdict(d.Now, last.State, last.Cause, last.Message))
	}
	return nil
}

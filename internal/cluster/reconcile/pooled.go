package reconcile

import (
	"cmp"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/record"
)

// examinePooled finds the verdicts of units whose stint has ended without writing them. The scheduler does not know
// these units, so what became of their allocation stands in for its word.
func (d *decider) examinePooled(j *record.Job) {
	if !d.HasSeats || d.unwritable(j) {
		return
	}
	for n, u := range j.Open() {
		if !u.Begun() {
			continue
		}
		cause, since := d.endOfHolder(u)
		switch {
		case cause == nil:
			continue
		case j.ReadAt.Before(since):
			d.Needs.Reread = append(d.Needs.Reread, j)
			return
		case j.CancelOf(n) != nil:
			cause = record.Verdict(d.Now, executor.Canceled, "", "")
		}
		e := evidence{job: j, number: n, unit: u, now: d.Now, row: Row{ExitCode: -1}}
		d.Writes = append(d.Writes, j.PutVerdict(n, e.verdict(cause.State, cause.Cause, cause.Message)))
	}
}

// endOfHolder returns how the stint that began a unit has ended, and since when that is known; or nil.
func (d *decider) endOfHolder(u *record.Unit) (*record.Record, time.Time) {
	failed := func(cause executor.Cause, message string) *record.Record {
		return record.Verdict(d.Now, executor.Failed, cause, message)
	}
	holder := u.Claim.Holder
	allocation := d.Jobs.Parent(record.Parent{ID: holder.Seat, Nonce: holder.Nonce})
	if allocation == nil {
		// The claim may be half written, or newer than what has been read of the seat.
		if due := u.Claim.Seen.Add(d.RecordGrace); !d.Now.Before(due) {
			return failed(executor.Lost, "it began in an allocation of the pool that has left no record"), due
		}
		return nil, time.Time{}
	}
	if end := allocation.Units[0].Outcome(); end != nil {
		message := "its allocation of the pool has ended"
		if end.Message != "" {
			message += ": " + end.Message
		}
		if end.State == executor.Succeeded || end.Cause == executor.Exited {
			return failed(executor.Lost, message), end.Seen
		}
		return record.Verdict(d.Now, end.State, end.Cause, message), end.Seen
	}
	switch since, broken := allocation.Handouts.Broken[holder.Stint]; {
	case !broken || unexplained(&allocation.Units[0]):
		return nil, since
	case u.Exit.Whole():
		return failed(executor.Exited, "it was sent SIGTERM from outside"), since
	default:
		return failed(executor.Lost, "the shell that ran it in the pool was killed"), since
	}
}

// pooledStatus adds to the records of a unit that is not final what it waits for.
func (d *decider) pooledStatus(j *record.Job, n int) executor.Status {
	s := j.Recorded(n)
	if s.State == executor.Running {
		if unexplained(&j.Units[n]) {
			s.Message = awaitingCause
		}
		return s
	}
	for _, p := range j.Awaited() {
		if parent := d.Jobs.Parent(p); parent != nil && !parent.Done() {
			s.Cause = executor.Upstream
			return s
		}
	}
	why := d.PoolStatus(j.Pool.Name)
	s.Cause, s.Message, s.Blocked, s.ExpectedStart = cmp.Or(why.Cause, executor.Queued), why.Message, why.Blocked, why.ExpectedStart
	return s
}

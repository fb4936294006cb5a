// Package reconcile decides what the records and the scheduler's answers, taken together, say about jobs. [Decide] is
// pure: it reads no file, clock or queue, and changes nothing.
package reconcile

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/record"
)

var (
	// ErrPurged says that a job's outcome can no longer be told.
	ErrPurged = errors.New("its records have been deleted or purged from StateDir: forget the job to free its key")
	// ErrUnrecorded says that a job has left the queue, and that no outcome can be stored on which all would agree.
	ErrUnrecorded = errors.New("it has left the queue, and its outcome cannot be recorded: make room, or forget the job")
)

// Input is all that a decision rests on.
type Input struct {
	Jobs *record.Loaded
	IDs  []executor.ID // to report on

	Queue *Snapshot
	// Current says that Queue was made for this decision. An older one concludes nothing and calls for no action.
	Current    bool
	Previous   *Snapshot            // the one before Queue
	Accounts   *Accounts            // nil until they have been asked
	Probe      *Snapshot            // nil until Needs.Probe has been met
	NodeFaults map[string]NodeFault // by Row.Nodes
	// HasDescendants says that Needs.Descendants has been met.
	HasDescendants bool
	// HasSeats says that Jobs has the allocations in which the pooled ones among them have begun.
	HasSeats bool
	// PoolStatus says why the jobs of the pool with that name wait.
	PoolStatus func(name string) executor.Status

	Now         time.Time
	RecordGrace time.Duration
	Explain     func(log string) (Row, bool) // reads the scheduler's log
}

// Accounts is what the scheduler's history says of the jobs that its queue no longer has.
type Accounts struct {
	*Snapshot        // its Err is an outage: the accounts may know more
	Cluster   string // the name of the one that was asked, if it is known
}

// NodeFault is what the scheduler says of the nodes on which a job has ended before it began.
type NodeFault struct {
	Reason string // empty if they are not at fault
	Err    error  // an outage
}

// Decision is the next step. If it has Needs or Writes, the caller sees to them and decides again.
type Decision struct {
	Needs   Needs
	Writes  []record.Write
	Actions Actions
	Reports []executor.Report // one for each of Input.IDs
}

// Needs is evidence that is lacking.
type Needs struct {
	Reread      []*record.Job        // their records are older than the queue, which contradicts them
	Descendants []*record.Job        // what waits for these is about to fail
	Logs        []record.UnitOf      // the scheduler's
	Accounts    []string             // submissions that have left the queue
	Nodes       map[string]time.Time // whose faults since then may explain an end
	Probe       string               // a submission whose absence is about to be believed
}

// Any reports whether something is lacking.
func (n Needs) Any() bool {
	return len(n.Reread)+len(n.Descendants)+len(n.Logs)+len(n.Accounts)+len(n.Nodes) > 0 || n.Probe != ""
}

// decider holds what one call of Decide has worked out so far.
type decider struct {
	Input
	Decision
	troubles map[*record.Job]error       // what keeps a job that is not final from being judged
	dooms    map[*record.Job]executor.ID // the parent that has failed each job, or ""
	probed   *record.Job                 // the owner of Needs.Probe
}

// Decide returns the reports and the actions, or else what must come first.
func Decide(in Input) Decision {
	d := &decider{Input: in, troubles: map[*record.Job]error{}, dooms: map[*record.Job]executor.ID{}}
	d.Needs.Nodes = map[string]time.Time{}
	for _, j := range in.Jobs.Jobs {
		d.examine(j)
	}
	if d.Needs.Any() {
		slices.Sort(d.Needs.Accounts)
		d.Needs.Accounts = slices.Compact(d.Needs.Accounts)
		return Decision{Needs: d.Needs}
	}
	if len(d.Writes) > 0 {
		return Decision{Writes: d.Writes}
	}
	if in.Current && in.Queue.Err == nil {
		d.Actions = d.actions()
	}
	d.Reports = make([]executor.Report, len(in.IDs))
	for i, id := range in.IDs {
		d.Reports[i] = d.report(id)
	}
	return d.Decision
}

// unwritable reports whether a write to the job has failed since the queue was asked, so that another would too.
func (d *decider) unwritable(j *record.Job) bool {
	return j.WriteErr != nil && !j.WriteErrAt.Before(d.Queue.Began)
}

func (d *decider) examine(j *record.Job) {
	if j.Done() {
		return
	}
	if j.Purged && !d.Queue.hasLive(j) {
		d.troubles[j] = ErrPurged
		return
	}
	if parent := d.failedParent(j); parent != "" && (d.Current || (j.Pooled() && !d.unwritable(j))) {
		if !d.HasDescendants {
			d.Needs.Descendants = append(d.Needs.Descendants, j)
		}
		d.Writes = append(d.Writes, j.BlockingClaims(UpstreamFailure(d.Now, parent))...)
		return
	}
	if j.Pooled() {
		d.examinePooled(j)
		return
	}
	if !d.unwritable(j) {
		if j.Pack != nil {
			d.Writes = append(d.Writes, j.Pack.PendingWrites(d.Now)...)
		}
		d.Writes = append(d.Writes, d.Queue.LateReceipts(j, d.Now)...)
		if j.Deferred && d.Current {
			d.Writes = append(d.Writes, d.giveUp(j)...)
		}
	}
	if d.Current && !j.ReadAt.After(d.Queue.Began) && d.contradicted(j) {
		d.Needs.Reread = append(d.Needs.Reread, j)
		return
	}
	for n := range j.Open() {
		d.examineUnit(j, n)
	}
}

// UpstreamFailure returns the verdict of a job that waited in vain for a parent's success.
func UpstreamFailure(now time.Time, parent executor.ID) *record.Record {
	return record.Verdict(now, executor.Failed, executor.Upstream, upstreamMessage(parent))
}

func upstreamMessage(parent executor.ID) string { return fmt.Sprintf("job %s did not succeed", parent) }

// failedParent returns a parent for whose success the job waits in vain, or "". That parent may itself only be bound
// to fail, so a whole chain falls at once.
func (d *decider) failedParent(j *record.Job) executor.ID {
	if parent, known := d.dooms[j]; known || len(j.Parents) == 0 {
		return parent
	}
	d.dooms[j] = ""
	for _, p := range j.Awaited() {
		parent := d.Jobs.Parent(p)
		// The script of any other job finds out for itself that a parent's records have gone.
		gone := j.Pooled() && d.Jobs.Gone(p)
		if !p.AnyOutcome && (gone || (parent != nil && (parent.Failed() || d.failedParent(parent) != ""))) {
			d.dooms[j] = p.ID
			break
		}
	}
	return d.dooms[j]
}

// contradicted reports whether the queue shows a unit of the job to be further on than its records do.
func (d *decider) contradicted(j *record.Job) bool {
	for n, u := range j.Open() {
		row, listed := d.Queue.rowOf(j, n)
		if (listed && (row.Phase == Ended || (row.Phase == Running) != u.Begun())) || (!listed && d.expected(j, n)) {
			return true
		}
	}
	return false
}

// expected reports whether the queue would have the unit, if that had not ended.
func (d *decider) expected(j *record.Job, n int) bool {
	return d.Queue.after(j.Units[n].Claim) || d.Queue.after(j.Acceptance(j.SubmissionOf(n)))
}

// examineUnit finds the verdict of a unit that is no longer in the scheduler's hands, and has written none.
func (d *decider) examineUnit(j *record.Job, n int) {
	u := &j.Units[n]
	row, listed := d.Queue.rowOf(j, n)
	requeued := !j.Requeues && u.Begun() && row.Phase == Waiting && row.Restarted && d.Queue.after(u.Claim)
	e := evidence{job: j, number: n, unit: u, row: row, now: d.Now}
	switch {
	case listed && row.Alive() && !requeued:
		if u.Missing != nil && d.Current && !d.unwritable(j) {
			d.Writes = append(d.Writes, j.RemoveMissing(n))
		}
		return
	case listed:
	case !d.expected(j, n):
		return
	case d.Accounts == nil:
		if d.Current {
			d.Needs.Accounts = append(d.Needs.Accounts, submissionID(j, n))
		}
		return
	default:
		if e.row, listed = d.Accounts.rowOf(j, n); listed {
			break
		}
		if here := d.Accounts.Cluster; j.Cluster != "" && here != "" && j.Cluster != here && j.CancelOf(n) == nil {
			d.troubles[j] = fmt.Errorf("it was submitted to the cluster %q, and this is %q: give each its own StateDir", j.Cluster, here)
			return
		}
		e.row, e.outage = Row{ExitCode: -1}, d.Accounts.Err
	}
	if d.Current && u.LogAt.Before(d.Queue.Began) {
		d.Needs.Logs = append(d.Needs.Logs, record.UnitOf{Job: j, Number: n})
		return
	}
	if e.fromLog, _ = d.Explain(u.Log); j.WarnsWithTerm {
		e.fromLog.Canceled = false // The scheduler logs the warning in the same words.
	}
	verdict := d.judge(e, listed)
	if verdict == nil || !d.Current {
		return
	}
	if e.mayBeNodeFault() {
		switch fault, asked := d.NodeFaults[e.row.Nodes]; {
		case !asked:
			d.Needs.Nodes[e.row.Nodes] = j.Submitted
			return
		case fault.Err != nil:
			d.troubles[j] = fault.Err
			return
		case fault.Reason != "":
			verdict = e.verdict(executor.Failed, executor.NodeFailure, fault.Reason)
		}
	}
	d.Writes = append(d.Writes, j.PutVerdict(n, verdict))
}

// judge returns the verdict that the evidence allows by now, or nil. hasRow says that the scheduler tells of the end.
func (d *decider) judge(e evidence, hasRow bool) *record.Record {
	j, u := e.job, e.unit
	if verdict := e.certainOutcome(); verdict != nil {
		return verdict
	}
	presumed := e.presumedOutcome()
	switch {
	case e.outage != nil:
		d.troubles[j] = e.outage
	case d.unwritable(j) && presumed.Cause == executor.Lost:
		d.troubles[j] = fmt.Errorf("%w: %w", ErrUnrecorded, j.WriteErr)
	case d.unwritable(j):
		// No record is on its way to a disk that takes none.
		return presumed
	case !d.Current:
	case u.Missing == nil:
		d.Writes = append(d.Writes, j.PutMissing(e.number, d.Now))
	case d.Queue.Began.Sub(missingSince(u.Missing)) >= d.RecordGrace && (hasRow || d.absenceHolds(j, e.number)):
		return presumed
	}
	return nil
}

// missingSince does not trust a time from another clock that lies ahead of this one.
func missingSince(missing *record.Record) time.Time {
	if missing.Damaged || missing.Time.After(missing.Seen) {
		return missing.Seen
	}
	return missing.Time
}

// absenceHolds reports whether a unit that the queue lacks has really left it. Some sites answer from a cache, which
// lacks the newest jobs. So the newest that is missing is asked about directly, and vouches for the older ones.
func (d *decider) absenceHolds(j *record.Job, n int) bool {
	switch id := submissionID(j, n); {
	case id == "" || len(d.Queue.rowsOf(j, j.SubmissionOf(n))) > 0:
		return true
	case d.Probe != nil:
		return d.Probe.Err == nil && !slices.ContainsFunc(d.Jobs.Jobs, d.Probe.hasLive)
	case d.probed == nil || !j.Submitted.Before(d.probed.Submitted):
		d.probed, d.Needs.Probe = j, id
	}
	return false
}

// submissionID returns the scheduler's ID for the job or array that holds the unit, or "".
func submissionID(j *record.Job, n int) (id string) {
	submission, claim := j.SubmissionOf(n), j.Units[n].Claim
	if receipt := j.Receipts[submission]; receipt != nil {
		id = receipt.Native
	}
	if claim.Whole() && !j.IsArray(submission) && !record.SameNative(id, claim.Native) {
		return claim.Native
	}
	return id
}

package reconcile

import (
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/record"
)

// killPatience is how long a unit may take to obey a cancel, beyond its grace, before the scheduler is told again.
const killPatience = 30 * time.Second

// Actions bring the queue in line with the records. They name jobs by their numbers, which are used again, so they
// must be carried out at once.
type Actions struct {
	Cancel  []string      // jobs, elements and arrays; those that wait for others come first
	Release []string      // jobs and arrays
	TopUp   []*record.Job // for whose next submission there may be room

	Canceled []*record.Job  // whose cancel has been sent once Cancel is done
	Killed   []*record.Unit // the running ones among Cancel
}

func (d *decider) actions() (a Actions) {
	// Ending a job lets those behind it start, so the newest go first.
	jobs := slices.DeleteFunc(slices.Clone(d.Jobs.Jobs), func(j *record.Job) bool { return !j.CancelNotSent() && !d.Queue.hasLive(j) })
	slices.SortStableFunc(jobs, func(x, y *record.Job) int { return y.Submitted.Compare(x.Submitted) })
	for _, j := range jobs {
		if j.CancelNotSent() {
			a.Canceled = append(a.Canceled, j)
		}
		for submission := range j.Submissions {
			d.cancelUnwanted(&a, j, submission)
			// A scheduler needs a moment to let a job go.
			if id := d.stranded(d.Queue, j, submission); id != "" && d.stranded(d.Previous, j, submission) != "" {
				a.Release = append(a.Release, id)
			}
		}
	}
	for _, j := range d.Jobs.Jobs {
		if d.mayTopUp(j) {
			a.TopUp = append(a.TopUp, j)
		}
	}
	return a
}

// cancelUnwanted names a whole array where it can, which is one request in place of thousands.
func (d *decider) cancelUnwanted(a *Actions, j *record.Job, submission int) {
	unwanted, spared := map[string][]string{}, map[string]bool{}
	for _, row := range d.Queue.rowsOf(j, submission) {
		switch {
		case !row.Alive():
		case d.unwanted(a, j, submission, row):
			unwanted[row.SubmissionID] = append(unwanted[row.SubmissionID], row.ID)
		default:
			spared[row.SubmissionID] = true
		}
	}
	for _, id := range slices.Sorted(maps.Keys(unwanted)) {
		if spared[id] {
			a.Cancel = append(a.Cancel, unwanted[id]...)
		} else {
			a.Cancel = append(a.Cancel, id)
		}
	}
}

func (d *decider) unwanted(a *Actions, j *record.Job, submission int, row *Row) bool {
	units, offset := j.UnitsOf(submission), j.PlaceOf(max(row.Element, 0))
	if offset >= len(units) {
		return false
	}
	if row.Element < 0 && len(units) > 1 {
		return j.Cancel != nil || j.Done() || !j.Live(submission)
	}
	u, cancel := &units[offset], j.CancelOf(j.Submissions[submission].First+offset)
	switch {
	case !u.Begun():
		// One that is starting sees the claim and leaves, unless the claim could not be written.
		return (row.Phase == Waiting && (j.Done() || u.Outcome() != nil)) || (cancel != nil && (u.Claim == nil || d.unwritable(j)))
	case row.Phase == Waiting && (row.Restarted || !row.is(u.Claim)):
		return u.Outcome() != nil || cancel != nil || (u.Claim.Whole() && !row.is(u.Claim)) // a copy
	case cancel == nil || u.Outcome() != nil || d.Now.Sub(u.KilledAt) < killPatience:
		return false
	case j.StopsItself && !cancel.Damaged && d.Now.Sub(cancel.Seen) < j.Grace+killPatience:
		return false
	}
	a.Killed = append(a.Killed, u)
	return true
}

// stranded returns the ID of a submission that waits for others although they have all gone, or "".
func (d *decider) stranded(s *Snapshot, j *record.Job, submission int) string {
	rows := s.rowsOf(j, submission)
	i := slices.IndexFunc(rows, func(r *Row) bool { return r.Phase == Waiting && r.Cause == executor.Upstream })
	if i < 0 || j.Done() {
		return ""
	}
	behind, parents := j.Submissions[submission].Behind, j.Awaited()
	if _, alive := s.SubmissionID(j, submission-behind); (behind > 0 && alive) || (behind == 0 && len(parents) == 0) {
		return ""
	}
	for _, p := range parents {
		if parent := d.Jobs.Parent(p); s.liveNonces[p.Nonce] || (parent != nil && s.hasLive(parent)) {
			return ""
		}
	}
	return rows[i].SubmissionID
}

package reconcile

import (
	"slices"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/record"
)

// Snapshot is one answer of the scheduler's. The zero value stands for none.
//
// Job numbers are used again and names can be changed, so a row is known by its mark. One without a mark, as behind a
// wrapper that copies the script, is known by its number together with when it was submitted.
type Snapshot struct {
	Began time.Time // when the question was asked
	Err   error
	Live  int // how many of the user's jobs and elements have not ended

	bySubmission map[owner][]*Row
	byElement    map[element][]*Row
	liveNonces   map[string]bool
	liveIDs      map[string]bool          // by SubmissionID
	liveByJob    map[executor.ID][]string // the SubmissionID of each marked row that is alive
	unmarked     map[string]string        // the SubmissionID of each row without a mark, by its ID on the node
}

// owner is a submission: by its mark, or else by the scheduler's ID.
type owner struct {
	nonce  string
	number int
	id     string
}

type element struct {
	owner
	index int
}

// NewSnapshot indexes the answer to a question that was asked at that time.
func NewSnapshot(began time.Time, rows []Row, err error) *Snapshot {
	s := &Snapshot{
		Began: began, Err: err, bySubmission: map[owner][]*Row{}, byElement: map[element][]*Row{},
		liveNonces: map[string]bool{}, liveIDs: map[string]bool{}, liveByJob: map[executor.ID][]string{}, unmarked: map[string]string{},
	}
	var mark record.Mark
	var marked bool
	for i := range rows {
		row := &rows[i]
		// The elements of an array come one after another, and share their texts.
		if i == 0 || row.Origin != rows[i-1].Origin || row.Name != rows[i-1].Name {
			mark, marked = record.FindMark(row.Origin, row.Name)
		}
		if row.Alive() {
			s.Live++
			s.liveIDs[row.SubmissionID] = true
		}
		o := owner{nonce: mark.Nonce, number: mark.Submission}
		if !marked {
			o, s.unmarked[record.OnNode(row.ID)] = owner{id: row.SubmissionID}, row.SubmissionID
		} else if row.Alive() {
			s.liveNonces[mark.Nonce], s.liveByJob[mark.ID] = true, append(s.liveByJob[mark.ID], row.SubmissionID)
		}
		e := element{o, row.Element}
		s.bySubmission[o], s.byElement[e] = append(s.bySubmission[o], row), append(s.byElement[e], row)
	}
	return s
}

// after reports whether the snapshot began after this process knew of the record. Only then does absence mean anything.
func (s *Snapshot) after(r *record.Record) bool {
	return r != nil && s.Err == nil && s.Began.After(r.Seen)
}

// clockSkew is how far the scheduler's clock may be from a client's, for a row that has the right name too.
const clockSkew = time.Hour

// own returns those of the unmarked rows with a submission's number that are no other job with the same number.
// accepted shows when the scheduler had the submission.
func own(rows []*Row, j *record.Job, submission int, accepted *record.Record) (kept []*Row) {
	for _, row := range rows {
		slack := time.Duration(0)
		if row.Name == j.NativeName(submission) {
			slack = clockSkew
		}
		// The scheduler counts whole seconds.
		if !row.Submitted.Before(j.Submitted.Add(-slack-time.Second)) && !row.Submitted.After(accepted.Time.Add(slack)) {
			kept = append(kept, row)
		}
	}
	return kept
}

// find returns the rows of a submission that pick gives for its mark, and for its number in the receipt and a claim.
func (s *Snapshot) find(j *record.Job, submission int, claim *record.Record, pick func(owner) []*Row) []*Row {
	rows := pick(owner{nonce: j.Nonce, number: submission})
	if len(s.unmarked) == 0 {
		return rows
	}
	var received string
	if receipt := j.Receipts[submission]; receipt.Whole() {
		received = receipt.Native
		rows = slices.Concat(rows, own(pick(owner{id: received}), j, submission, receipt))
	}
	if claim.Whole() {
		if id := s.unmarked[claim.Native]; id != "" && id != received {
			rows = slices.Concat(rows, own(pick(owner{id: id}), j, submission, claim))
		}
	}
	return rows
}

// rowsOf returns the rows of a submission, of which a repeated submit may have queued several copies.
func (s *Snapshot) rowsOf(j *record.Job, submission int) []*Row {
	return s.find(j, submission, j.UnitsOf(submission)[0].Claim, func(o owner) []*Row { return s.bySubmission[o] })
}

// rowOf returns the row that speaks for a unit.
func (s *Snapshot) rowOf(j *record.Job, n int) (Row, bool) {
	submission, claim := j.SubmissionOf(n), j.Units[n].Claim
	rows := s.find(j, submission, claim, func(o owner) []*Row {
		if rows := s.byElement[element{o, j.ElementOf(n)}]; len(rows) > 0 {
			return rows
		}
		return s.byElement[element{o, -1}]
	})
	first := func(is func(*Row) bool) (Row, bool) {
		if i := slices.IndexFunc(rows, is); i >= 0 {
			return *rows[i], true
		}
		return Row{}, false
	}
	if row, found := first(func(r *Row) bool { return claim != nil && r.is(claim) }); found {
		return row, true
	}
	if row, found := first(func(r *Row) bool { return r.Phase == Running }); found {
		return row, true
	}
	if claim.Whole() && !claim.Final() {
		// The copy that runs the unit is gone, unless this snapshot is older than its start.
		return first(func(r *Row) bool { return r.Alive() && !s.after(claim) })
	}
	if row, found := first((*Row).Alive); found || len(rows) == 0 {
		return row, found
	}
	return *rows[0], true
}

// SubmissionID returns the scheduler's ID for a submission, preferring a copy that is alive, or "".
func (s *Snapshot) SubmissionID(j *record.Job, submission int) (id string, alive bool) {
	for _, row := range s.rowsOf(j, submission) {
		if id = row.SubmissionID; row.Alive() {
			return id, true
		}
	}
	return id, false
}

// IsAlive reports whether the scheduler has a job or array of that ID which has not ended.
func (s *Snapshot) IsAlive(submissionID string) bool { return s.liveIDs[submissionID] }

// hasLive reports whether the scheduler has something of the job that has not ended.
func (s *Snapshot) hasLive(j *record.Job) bool {
	if s.liveNonces[j.Nonce] || len(s.unmarked) == 0 {
		return s.liveNonces[j.Nonce]
	}
	for submission := range j.Submissions {
		if _, alive := s.SubmissionID(j, submission); alive {
			return true
		}
	}
	return false
}

// LiveSubmissions returns the scheduler's IDs for all that it still has of any run of the job. It needs no records.
func (s *Snapshot) LiveSubmissions(id executor.ID) []string {
	return slices.Compact(slices.Sorted(slices.Values(s.liveByJob[id])))
}

// LateReceipts confirms the submissions that are in the queue although their submit was cut short.
func (s *Snapshot) LateReceipts(j *record.Job, now time.Time) (receipts []record.Write) {
	for submission, receipt := range j.Receipts {
		if receipt != nil {
			continue
		}
		if id, _ := s.SubmissionID(j, submission); id != "" {
			receipts = append(receipts, j.PutReceipt(now, submission, id))
		}
	}
	return receipts
}

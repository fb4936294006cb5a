package record

import (
	"iter"
	"slices"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/jobscript"
	"github.com/muster/muster/internal/tally"
)

// Job is an intent and the records that have been read of it so far. It belongs to whoever holds the [Store].
type Job struct {
	Intent
	Run Run

	Receipts []*Record // by submission
	Units    []Unit
	Pack     *Pack       // nil unless it is one
	Handouts *Handouts   // nil unless it is an allocation of a pool
	Tally    tally.Tally // of an array's or a pack's tasks

	Cancel      *Record
	taskCancels map[int]*Record // by task number
	Deferred    bool            // its unsent submissions are made by whoever asks about it
	CancelSent  bool            // the scheduler has been told of the cancel
	Dependents  []executor.ID   // may have ended, or be forgotten
	signals     int             // sent so far

	ReadAt time.Time // when the latest look at its directory began
	// Purged says that files have gone which are kept until a job is final. Unless it is, its outcome is lost.
	Purged bool
	// WriteErr is why a record could not be written at WriteErrAt.
	WriteErr   error
	WriteErrAt time.Time
	// FullAt is when this process last found no room for it, and FullWith how many jobs the user then had.
	FullAt    time.Time
	FullWith  int
	Followed  bool // a dispatcher of this process has it on its list
	Submitter bool // this process has called the scheduler to submit it

	usedAt      time.Time
	usageAt     time.Time // when its running units' usage was last read
	inbox       string    // the one that has heard all its announcements since it was read
	hasNews     bool
	goneParents []executor.ID
	unwritten   bool // a record is in memory alone
	shown       int  // how many of its tasks, or of itself, had ended when its Dirs were last revalidated
}

// Unit is one start of the job script by the scheduler.
type Unit struct {
	Claim, Verdict, secondVerdict *Record
	Exit                          *Record // its command has ended, and only the scheduler knows why
	Stop                          *Record // why it is being stopped
	usage                         *Record // as last read
	Missing                       *Record // since when it has been gone from the queue without a verdict

	Log      string    // the end of what the scheduler wrote about it, as of LogAt
	LogAt    time.Time // zero until [Loaded.ReadLogs]
	KilledAt time.Time // when this process last had the scheduler end it

	Turns int // how often the scheduler has started it again

	counted    executor.State // as the tally has it
	wasMissing *Record
}

// NewJob returns a job of which no record has been read.
func NewJob(in Intent, jobsDir string) *Job {
	j := &Job{
		Intent: in, Run: RunOf(jobsDir, in.ID, in.Nonce),
		Receipts: make([]*Record, len(in.Submissions)), Units: make([]Unit, in.UnitCount()),
		Tally: tally.New(in.Tasks), taskCancels: map[int]*Record{},
	}
	if in.Kind == jobscript.Pack {
		j.Pack = newPack(j)
	}
	j.prepareForPool()
	return j
}

// Outcome returns how the unit ended, or nil. A second verdict has been reported, so it stands if the first mends.
func (u *Unit) Outcome() *Record {
	for _, r := range [...]*Record{u.secondVerdict, u.Verdict, u.Claim} {
		if r.Final() {
			return r
		}
	}
	return nil
}

// Begun reports whether the script has taken the claim to run the command.
func (u *Unit) Begun() bool { return u.Claim != nil && !u.Claim.Final() }

// Turn returns the unit that speaks for a job without tasks: the first that did not run out of time, or the last.
func (j *Job) Turn() int {
	for n := range len(j.Units) - 1 {
		if u := &j.Units[n]; !u.Begun() || u.Outcome() == nil || u.Outcome().Cause != executor.TimedOut {
			return n
		}
	}
	return len(j.Units) - 1
}

// Done reports whether the job is final.
func (j *Job) Done() bool { return j.ended() == max(j.Tasks, 1) }

// ended returns how many of the job's tasks are final or, if it has none, 1 once it is final itself.
func (j *Job) ended() int {
	if j.Tasks == 0 && j.Units[j.Turn()].Outcome() != nil {
		return 1
	}
	counts := j.Tally.Counts()
	return j.Tasks - counts.Pending - counts.Running
}

// Failed reports whether the job is final and has not succeeded.
func (j *Job) Failed() bool {
	if j.Tasks == 0 {
		end := j.Units[j.Turn()].Outcome()
		return end != nil && end.State != executor.Succeeded
	}
	return j.Done() && j.Tally.Counts().Succeeded < j.Tasks
}

// DoneWith reports whether the job, or with a task's ID that task, is final. So is a task that does not exist.
func (j *Job) DoneWith(id executor.ID) bool {
	_, index := id.Split()
	if index < 0 {
		return j.Done()
	}
	n, exists := j.number(index)
	switch {
	case !exists:
		return true
	case j.Pack != nil:
		return j.Pack.state(n).Done()
	}
	return j.Units[n].Outcome() != nil
}

// Open yields the units on which the job's outcome waits. Spares are not among them.
func (j *Job) Open() iter.Seq2[int, *Unit] {
	return func(yield func(int, *Unit) bool) {
		if j.Done() {
			return
		}
		if j.Tasks == 0 {
			yield(j.Turn(), &j.Units[j.Turn()])
			return
		}
		// While an allocation runs, those that have not begun may yet prove spare.
		onlyBegun := j.Pack != nil && j.Pack.Running()
		for n := range j.Units {
			if u := &j.Units[n]; u.Outcome() == nil && (u.Begun() || !onlyBegun) && !yield(n, u) {
				return
			}
		}
	}
}

// UnitsOf returns the units that a submission starts.
func (j *Job) UnitsOf(submission int) []Unit {
	s := j.Submissions[submission]
	return j.Units[s.First:][:s.Elements]
}

func firstUnit(units []Unit, is func(*Unit) bool) *Unit {
	for i := range units {
		if is(&units[i]) {
			return &units[i]
		}
	}
	return nil
}

// Begun reports whether any of the job's units has.
func (j *Job) Begun() bool { return firstUnit(j.Units, (*Unit).Begun) != nil }

// Live reports whether a submission has a unit that has not ended.
func (j *Job) Live(submission int) bool {
	return firstUnit(j.UnitsOf(submission), func(u *Unit) bool { return u.Outcome() == nil }) != nil
}

// Acceptance returns the record that shows that the scheduler took the submission, or nil.
func (j *Job) Acceptance(submission int) *Record {
	if j.Receipts[submission] != nil {
		return j.Receipts[submission]
	}
	if u := firstUnit(j.UnitsOf(submission), (*Unit).Begun); u != nil {
		return u.Claim
	}
	return nil
}

// Unconfirmed returns the submissions that a Submit which was cut short may have left unmade.
func (j *Job) Unconfirmed() []int {
	if j.Deferred {
		return nil
	}
	return j.Unsent()
}

// QueueName returns the queue in which the job has begun, or else the one that it was meant for.
func (j *Job) QueueName() string {
	if claim := j.Units[0].Claim; claim.Whole() && claim.queue != "" {
		return claim.queue
	}
	return j.Queue
}

// Unsent returns the submissions that may still have to be made.
func (j *Job) Unsent() (submissions []int) {
	if j.Done() {
		return nil
	}
	for number := range j.Submissions {
		if j.Acceptance(number) == nil && j.Live(number) {
			submissions = append(submissions, number)
		}
	}
	return submissions
}

// Refused reports whether the scheduler would not take the job, which then only has to be removed.
func (j *Job) Refused() bool {
	return firstUnit(j.UnitsOf(0), func(u *Unit) bool { return u.Claim == nil || !u.Claim.Refused }) == nil
}

// CancelOf returns the cancel that applies to a unit, or nil.
func (j *Job) CancelOf(unit int) *Record {
	if r := j.taskCancels[unit]; r != nil && j.Kind == jobscript.Array {
		return r
	}
	return j.Cancel
}

// CancelNotSent reports whether the job was canceled and the scheduler may not know.
func (j *Job) CancelNotSent() bool { return j.Cancel != nil && !j.CancelSent && !j.Pooled() }

// Awaited returns the parents that the job may still be waiting for.
func (j *Job) Awaited() []Parent {
	if len(j.Parents) == 0 || j.Done() || j.Begun() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(j.Parents), func(p Parent) bool { return p.Ended })
}

// Deaf reports whether some running command of the job cannot be sent INT or QUIT.
func (j *Job) Deaf() bool {
	for _, u := range j.Open() {
		if u.Begun() && (u.Claim.deaf || (j.Format == 1 && j.Pack != nil)) {
			return true
		}
	}
	return false
}

// Recorded returns a unit's status as far as its records go.
func (j *Job) Recorded(n int) executor.Status {
	u, number := &j.Units[n], j.SubmissionOf(n)
	s := executor.Status{State: executor.Pending, ExitCode: -1, Resumes: u.Turns}
	var native string
	if receipt := j.Receipts[number]; receipt != nil && !j.IsArray(number) {
		native = receipt.Native
	}
	if u.Begun() {
		s.State, s.Started, s.Nodes = executor.Running, latest(u.Claim.Time, j.Submitted), u.Claim.Nodes
		if s.GPUType = j.gpuType(u.Claim); u.Claim.Damaged && u.Outcome() == nil {
			// It may be half written, and a tally keeps the earliest start that it has ever been told.
			s.Started = latest(u.Claim.Seen, j.Submitted)
		}
		if u.Claim.Whole() && !SameNative(native, u.Claim.Native) {
			native = u.Claim.Native
		}
	}
	if native != "" {
		s.NativeIDs = []string{native}
	}
	s.CPUTime, s.PeakMemory = u.Used()
	if end := u.Outcome(); end != nil {
		s.State, s.Cause, s.Message, s.ExitCode = end.State, end.Cause, j.messageOf(end), end.ExitCode
		s.Ended = latest(end.Time, s.Started, j.Submitted)
		if cancel := j.CancelOf(n); s.State == executor.Canceled && cancel != nil {
			s.Message = cancel.Message
		}
	}
	return s
}

// messageOf supplies the words that a node or a client had no room for on a full disk.
func (j *Job) messageOf(end *Record) string {
	if end.unwritable || (end.Cause == executor.NotStarted && end.Message == "") {
		return j.CannotRecord()
	}
	return end.Message
}

// CannotRecord returns the message for a unit that did not run because it could not take its claim.
func (j *Job) CannotRecord() string {
	return "the node cannot read or write StateDir: " + string(j.Run)
}

// Count brings the tally up to date with the records.
func (j *Job) Count() {
	if j.Pack != nil {
		j.Pack.settle()
		return
	}
	for n := range j.Tasks {
		u := &j.Units[n]
		if u.counted.Done() || (u.Claim == nil && u.Outcome() == nil) {
			continue
		}
		if s := j.Recorded(n); s.State != u.counted {
			j.Tally.Move(j.Index(n), u.counted, s)
			u.counted = s.State
		}
	}
}

// latest keeps times in order, which come from the clocks of several machines.
func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// Package record is what is known of local jobs: in memory, and in a state directory that processes share.
//
// A job is a [Header] and a series of [Event] values. Only the process that submitted a job, its owner, adds events.
package record

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/interruption"
	"github.com/muster/muster/internal/tally"
	"github.com/muster/muster/resources"
)

// Header is what never changes about a job. It holds none of its variables.
type Header struct {
	ID           executor.ID
	Nonce        string // tells this job from an earlier one with the same key
	Owner        string
	Host         string
	Fingerprint  string
	Key, Name    string
	Labels       map[string]string
	Resources    resources.Request
	Submitted    time.Time
	Command, Dir string // for people
	Stdout       string // an absolute path, if the job names a file
	Stderr       string
	Tasks        []int // the indices to run, ascending; nil for a job without tasks
	Waits        bool  // it starts out waiting for other jobs
}

// Progress is where a unit stands: a task, or a job that has none.
type Progress struct {
	State      executor.State  `json:"state"`
	Cause      executor.Cause  `json:"cause,omitzero"`
	Message    string          `json:"message,omitzero"`
	ExitCode   int             `json:"exit"`
	Resumes    int             `json:"resumes,omitzero"`
	Started    time.Time       `json:"started,omitzero"`
	Ended      time.Time       `json:"ended,omitzero"`
	PID        int             `json:"pid,omitzero"`
	GPUType    string          `json:"gpu,omitzero"`
	CPUTime    time.Duration   `json:"cpu,omitzero"`
	PeakMemory resources.Bytes `json:"peak,omitzero"`
	Printed    [2]int64        `json:"printed,omitzero"` // between turns, the sizes of its standard output and error
}

// Event is one change. Exactly one of its fields but Unit is set.
type Event struct {
	Unit     int       `json:"unit,omitzero"` // the position in Header.Tasks, or 0
	Progress *Progress `json:"is,omitzero"`   // of that unit
	Rest     *Progress `json:"rest,omitzero"` // of every unit that has had no event of its own
	Canceled bool      `json:"canceled,omitzero"`
}

// Job is a header and the sum of its events. It is not safe for concurrent use.
type Job struct {
	Header
	units    []*Progress // nil stands for rest
	rest     *Progress
	tally    tally.Tally
	canceled bool
}

// NewJob returns a job that has had no event.
func NewJob(h Header) *Job {
	units := max(len(h.Tasks), 1)
	j := &Job{Header: h, units: make([]*Progress, units), tally: tally.New(units), rest: Waiting(executor.Queued)}
	if h.Waits {
		j.rest.Cause = executor.Upstream
	}
	return j
}

// Waiting is the progress of a unit that has not begun.
func Waiting(cause executor.Cause) *Progress {
	return &Progress{State: executor.Pending, Cause: cause, ExitCode: -1}
}

// Units is how many tasks the job has, or 1.
func (j *Job) Units() int { return len(j.units) }

// Unit returns the unit of a task's index. Index -1, the job's own, gives -1.
func (j *Job) Unit(task int) (unit int, ok bool) {
	if task < 0 {
		return -1, true
	}
	return slices.BinarySearch(j.Tasks, task)
}

// UnitID is the ID of the unit's task, or of the job if it has none.
func (j *Job) UnitID(unit int) executor.ID {
	if j.Tasks == nil {
		return j.ID
	}
	return j.ID.Task(j.Tasks[unit])
}

// Progress returns where the unit stands.
func (j *Job) Progress(unit int) Progress { return *cmp.Or(j.units[unit], j.rest) }

// Done reports whether every unit is final.
func (j *Job) Done() bool {
	counts := j.tally.Counts()
	return counts.Pending+counts.Running == 0
}

// Apply takes an event into account, and keeps its pointers. It never changes a unit that is final.
func (j *Job) Apply(e Event) {
	switch {
	case e.Canceled:
		j.canceled = j.canceled || !j.Done()
	case e.Rest != nil && !j.rest.State.Done():
		for unit, own := range j.units {
			if own == nil {
				j.count(unit, j.rest.State, e.Rest)
			}
		}
		j.rest = e.Rest
	case e.Progress != nil && e.Unit >= 0 && e.Unit < len(j.units):
		if from := j.Progress(e.Unit).State; !from.Done() {
			j.count(e.Unit, from, e.Progress)
			j.units[e.Unit] = e.Progress
		}
	}
}

func (j *Job) count(unit int, from executor.State, to *Progress) {
	index := 0
	if j.Tasks != nil {
		index = j.Tasks[unit]
	}
	j.tally.Move(index, from, executor.Status{
		State: to.State, Cause: to.Cause, Message: to.Message, ExitCode: to.ExitCode, Started: to.Started, Ended: to.Ended,
		GPUType: to.GPUType, CPUTime: to.CPUTime, PeakMemory: to.PeakMemory,
	})
}

// lose fails every unit that is not final.
func (j *Job) lose(when time.Time) {
	for unit := range j.units {
		p := j.Progress(unit)
		p.Message = interruption.Crashed
		p.State, p.Cause, p.ExitCode = executor.Failed, executor.Lost, -1
		p.Ended = slices.MaxFunc([]time.Time{when, j.Submitted, p.Started}, time.Time.Compare)
		j.Apply(Event{Unit: unit, Progress: &p})
	}
}

// Status returns the status of a unit or, for -1, of the job. It shares the header's maps and slices.
func (j *Job) Status(unit int) executor.Status {
	s := executor.Status{ID: j.ID, Key: j.Key, Name: j.Name, Labels: j.Labels, Resources: j.Resources, Submitted: j.Submitted}
	if unit < 0 && j.Tasks != nil {
		if j.rest.State == executor.Pending {
			s.Cause = j.rest.Cause
		}
		j.tally.Apply(&s, j.canceled)
	} else {
		unit = max(unit, 0)
		p := j.Progress(unit)
		s.ID, s.State, s.Cause, s.Message, s.ExitCode = j.UnitID(unit), p.State, p.Cause, p.Message, p.ExitCode
		s.Resumes, s.Started, s.Ended, s.PeakMemory = p.Resumes, p.Started, p.Ended, p.PeakMemory
		s.GPUType, s.CPUTime = p.GPUType, p.CPUTime
		if p.PID != 0 {
			s.NativeIDs = []string{strconv.Itoa(p.PID)}
		}
	}
	if !s.Started.IsZero() {
		s.Nodes = []string{j.Host}
	}
	return s
}

package record

import (
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/jobscript"
	"github.com/muster/muster/resources"
)

// Format is the version of what this release writes. It reads every earlier one.
const Format = 2

// Intent is what Submit stores before it calls the scheduler: enough for any process to finish the submit and to
// follow the job. The whole command and its variables are in the script's files beside it.
type Intent struct {
	Format      int
	ID          executor.ID
	Nonce       string // the name of its [Run]
	Fingerprint string
	Cluster     string // empty if it could not be found out
	Submitted   time.Time

	Key, Name  string
	Labels     map[string]string
	Queue      string
	Resources  resources.Request
	GPUModels  []string // those that it may get
	Command    string   // for people, as is Allocation
	Allocation resources.Request
	Tasks      int   // how many are to run
	Only       []int // their indices, unless those are 0 to Tasks-1

	Kind          jobscript.Kind
	Slots         int
	Tag           string   // with a submission's number after it, this is a [Mark] that can serve as a job's name
	Shell         string   // the job script's
	Library       string   // the name of the shared file that holds the script's functions
	Options       []string // the scheduler's
	Submissions   []Submission
	Window        int // the most units to have in the queue at once; 0 means all
	Parents       []Parent
	Grace         time.Duration
	Dirs          []string // in which the job is expected to leave files
	Indices       []int    // of the elements of its only array, unless they count from 0
	OwnFiles      bool     // the scheduler opens the user's files for it, and writes there what it has to say
	Login         bool     // the scheduler starts it in the user's login environment
	Requeues      bool     // each requeue is a further turn of a unit
	Files         bool     // it has inputs or outputs
	FreshDir      bool     // and runs where those are kept
	Redirects     bool     // output goes to files of the user's
	StopsItself   bool     // a running unit is canceled through its mail, since the scheduler would not keep to Grace
	WarnsWithTerm bool     // the scheduler sends SIGTERM as a warning

	Pool     Pool          // zero unless the job is pooled
	Share    Share         // that each of its units then takes
	Span     time.Duration // and how much of an allocation's time that may take
	Failures int           // of an allocation: how many before it have failed in a row
}

// Submission is one call of the submit command. It starts the units from First on.
type Submission struct {
	First, Elements int
	Throttle        int
	Behind          int // it waits for the submission that many places before it, if not 0
}

// Parent is a job that this one depends on.
type Parent struct {
	ID         executor.ID
	Nonce      string
	AnyOutcome bool
	Ended      bool // before this job was submitted, so there is nothing to wait for
}

// consistent checks all that is later used as a path or an index.
func (in *Intent) consistent() bool {
	next := 0
	for i, s := range in.Submissions {
		if s.First != next || s.Elements < 1 || s.Behind < 0 || s.Behind > i {
			return false
		}
		next += s.Elements
	}
	plain := func(name string) bool { return name != "" && !strings.ContainsAny(name, "./") }
	switch {
	case next == 0, !plain(in.Nonce), strings.Contains(in.Library, "/"), in.Only != nil && len(in.Only) != in.Tasks:
		return false
	case in.Indices != nil && (len(in.Submissions) != 1 || len(in.Indices) != next):
		return false
	case slices.ContainsFunc(in.Parents, func(p Parent) bool { return !plain(string(p.ID)) || !plain(p.Nonce) }):
		return false
	case in.Pooled() && (!plain(in.Pool.Name) || len(in.Submissions) != 1 || in.Share.Cores < 1 || !in.Pool.Capacity.Holds(in.Share)):
		return false
	case in.Kind == jobscript.Array:
		return in.Tasks == next
	case in.Kind == jobscript.Pack:
		return in.Tasks > 0 && in.Slots > 0
	}
	return in.Tasks == 0 && (in.Kind == jobscript.Plain || in.Kind == jobscript.Resume || in.Kind == jobscript.Pool)
}

// UnitCount returns how many times the scheduler is asked to start the script.
func (in *Intent) UnitCount() int {
	last := in.Submissions[len(in.Submissions)-1]
	return last.First + last.Elements
}

// SubmissionOf returns the number of the submission that starts the unit.
func (in *Intent) SubmissionOf(unit int) int {
	number, found := slices.BinarySearchFunc(in.Submissions, unit, func(s Submission, unit int) int { return s.First - unit })
	if !found {
		number--
	}
	return number
}

// IsArray reports whether the scheduler is given the submission as an array.
func (in *Intent) IsArray(submission int) bool {
	return in.Submissions[submission].Elements > 1 || in.Indices != nil
}

// IndicesOf returns the scheduler's indices for an array's elements, or nil.
func (in *Intent) IndicesOf(submission int) (indices []int) {
	if s := in.Submissions[submission]; in.IsArray(submission) {
		for unit := s.First; unit < s.First+s.Elements; unit++ {
			indices = append(indices, in.ElementOf(unit))
		}
	}
	return indices
}

// ElementOf returns the scheduler's index for a unit.
func (in *Intent) ElementOf(unit int) int {
	if in.Indices != nil {
		return in.Indices[unit]
	}
	return unit - in.Submissions[in.SubmissionOf(unit)].First
}

// PlaceOf undoes ElementOf, less the submission's First.
func (in *Intent) PlaceOf(element int) int {
	if in.Indices == nil {
		return element
	}
	place, _ := slices.BinarySearch(in.Indices, element)
	return place
}

// Index returns a task's index in Job.Tasks. The records know a task by its number among those that are to run.
func (in *Intent) Index(number int) int {
	if in.Only == nil {
		return number
	}
	return in.Only[number]
}

// number undoes Index.
func (in *Intent) number(index int) (int, bool) {
	if in.Only == nil {
		return index, index < in.Tasks
	}
	return slices.BinarySearch(in.Only, index)
}

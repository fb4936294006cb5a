package executor

import (
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/resources"
)

// State is where a job is in its life. It may go back from Running to Pending, between the turns of a [Resume].
type State string

// The states. The last three are final.
const (
	Pending   State = "pending"
	Running   State = "running"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Canceled  State = "canceled"
)

// Done reports whether the state is final.
func (s State) Done() bool { return s == Succeeded || s == Failed || s == Canceled }

// Cause says why a Pending job waits or why a Failed job failed. It is empty in the other states.
type Cause string

// Why a job waits. It can fail with Quota, Capacity and Upstream too.
const (
	Unconfirmed Cause = "unconfirmed" // a Submit was cut short; the job may or may not be queued
	Queued      Cause = "queued"      // waiting its turn
	Quota       Cause = "quota"       // a quota or a per-user limit
	Capacity    Cause = "capacity"    // the zone has no such machine, or the nodes are down
	Held        Cause = "held"        // held by its owner or an administrator
	Upstream    Cause = "upstream"    // a dependency is unfinished, or failed
)

// Why a job failed.
const (
	Exited      Cause = "exited"        // the command's own non-zero exit, or a signal
	OutOfMemory Cause = "out-of-memory" // stopped for using more than its memory
	TimedOut    Cause = "timed-out"     // stopped at its walltime, whatever it then exited with
	Preempted   Cause = "preempted"     // stopped or requeued to make room for other work
	NodeFailure Cause = "node-failure"  // its machine failed
	NotStarted  Cause = "not-started"   // no such command, directory or image
	Lost        Cause = "lost"          // it ended, and nothing says how
)

// Status is what is known of a job or of one task.
type Status struct {
	ID            ID
	Key, Name     string
	Labels        map[string]string
	NativeIDs     []string // as squeue, qstat or the console show them
	Queue         string
	Resources     resources.Request
	State         State
	Cause         Cause
	Message       string // the scheduler's own words
	Blocked       bool   // Pending because the request exceeds a limit; never for Held, Unconfirmed or Upstream
	ExitCode      int    // 128+n after signal n; -1 when there is none
	Resumes       int    // how often the job has been started again
	Submitted     time.Time
	ExpectedStart time.Time // the scheduler's estimate for a Pending job; zero if it has none
	Started       time.Time // zero until it starts, and for good if it never does
	Ended         time.Time // zero until the state is final
	Nodes         []string
	MachineType   string
	Zone          string
	GPUType       string // the model that it got, where known

	// CPUTime is the user and system time of all its processes, through all its turns. PeakMemory is the most that it has
	// held on one node. Each is 0 where it is not known. A job with tasks has the sum of the one and the largest of the other.
	CPUTime    time.Duration
	PeakMemory resources.Bytes

	// Tasks counts a job's tasks. Such a job is final when all are, and succeeds when all do. If the job itself was
	// canceled, or no task failed, it is otherwise Canceled; else it fails as its first failed task did.
	Tasks Counts
}

// Counts is how many of a job's tasks are in each state. They add up to the number of tasks to run.
type Counts struct{ Pending, Running, Succeeded, Failed, Canceled int }

// Err is a [*JobError] for a failed or canceled job, otherwise nil.
func (s Status) Err() error {
	if s.State == Failed || s.State == Canceled {
		return &JobError{Status: s}
	}
	return nil
}

// estimateDrift is how far an estimate may move without being news. Some move at every pass of the scheduler.
const estimateDrift = 5 * time.Minute

// sameProgress reports whether a watcher has nothing to learn from t after s. Usage creeps, so it is left out.
func (s Status) sameProgress(t Status) bool {
	return s.State == t.State && s.Cause == t.Cause && s.Message == t.Message && s.Blocked == t.Blocked &&
		s.Tasks == t.Tasks && s.Resumes == t.Resumes && s.Queue == t.Queue && s.MachineType == t.MachineType && s.Zone == t.Zone &&
		s.GPUType == t.GPUType && s.ExpectedStart.Sub(t.ExpectedStart).Abs() < estimateDrift &&
		s.Started.Equal(t.Started) && slices.Equal(s.NativeIDs, t.NativeIDs) && slices.Equal(s.Nodes, t.Nodes)
}

// clone keeps one caller's changes from reaching the backend or another caller.
func (s Status) clone() Status {
	s.Labels = maps.Clone(s.Labels)
	s.NativeIDs = slices.Clone(s.NativeIDs)
	s.Nodes = slices.Clone(s.Nodes)
	s.Resources.Features = slices.Clone(s.Resources.Features)
	return s
}

package reconcile

import (
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/record"
	"github.com/muster/muster/resources"
)

// Phase is how far a native job has come. A state that the dialect does not know is Waiting, never Running or Ended.
type Phase int

// The phases. A job that is still being cleaned up is Running.
const (
	Waiting Phase = iota
	Running
	Ended
)

// Row is what the scheduler says of one job or array element.
type Row struct {
	ID           string    // as the scheduler's tools show it; a semicolon may add where to ask, which its node does not know
	SubmissionID string    // as Submit returned it
	Element      int       // the array index; -1 for a plain job, or for a row that stands for the elements that have none
	Name         string    // its present one, without anything that the scheduler adds for an element
	Origin       string    // how it was submitted, which nobody can change: its script's path, or the command's arguments
	Submitted    time.Time // zero if it is not known
	Queue        string
	Nodes        string // that it was given, in the scheduler's notation; empty if none, or if that is not known
	Phase        Phase

	// Cause is why it waits or, once Ended, why the scheduler ended it: TimedOut, OutOfMemory, Preempted,
	// NodeFailure or NotStarted. It is empty if the script ended by itself.
	Cause         executor.Cause
	Blocked       bool      // Waiting for a limit that it exceeds by itself
	ExpectedStart time.Time // while it is Waiting; zero if there is no estimate
	Canceled      bool      // Ended because someone deleted it
	Restarted     bool      // it has been requeued since it first started
	Message       string    // the scheduler's own words

	ExitCode   int  // of the script, once Ended: 128+n after signal n, and -1 if there is none
	Signaled   bool // the script itself was killed by a signal
	Ended      time.Time
	CPUTime    time.Duration
	PeakMemory resources.Bytes
}

// Alive reports whether the job has yet to end.
func (r Row) Alive() bool { return r.Phase != Ended }

// is reports whether the row is that of the job which took the claim.
func (r Row) is(claim *record.Record) bool { return record.SameNative(r.ID, claim.Native) }

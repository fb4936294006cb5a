package executor

import (
	"errors"
	"fmt"
	"strings"
)

// The kinds of failure of a call, for errors.Is. A refused job has one of the kinds in package resources instead.
var (
	// ErrNotFound means that no job or task has the ID: it was never submitted here, or has been forgotten.
	ErrNotFound = errors.New("no such job")
	// ErrConflict means that the Key belongs to a different job.
	ErrConflict = errors.New("the key belongs to a different job")
	// ErrUnavailable means that the scheduler did not answer. With a Key, trying again is safe.
	ErrUnavailable = errors.New("the scheduler is unavailable")
	// ErrQueueFull says that the user's share of the queue is full for now, and that no job was made. It is
	// ErrUnavailable too, but comes with no ID, and never after a call that may have arrived.
	ErrQueueFull error = queueFull{}
	// ErrWrongState means that the call does not apply to the job as it is now, such as Forget to a running job.
	ErrWrongState = errors.New("not possible in the job's present state")
	// ErrClosed means that the executor has been closed.
	ErrClosed = errors.New("the executor is closed")
)

type queueFull struct{}

func (queueFull) Error() string { return "your share of the queue is full" }
func (queueFull) Unwrap() error { return ErrUnavailable }

// IDError says why a call failed for one of its IDs.
type IDError struct {
	ID  ID
	Err error
}

func (e *IDError) Error() string { return fmt.Sprintf("job %s: %v", e.ID.printable(), e.Err) }

// Unwrap returns Err.
func (e *IDError) Unwrap() error { return e.Err }

// JobError reports a job that failed or was canceled.
type JobError struct{ Status Status }

func (e *JobError) Error() string {
	s := e.Status
	var b strings.Builder
	fmt.Fprintf(&b, "job %s", s.ID)
	if s.Name != "" {
		fmt.Fprintf(&b, " (%q)", s.Name)
	}
	fmt.Fprintf(&b, " %s", s.State)
	switch {
	case s.Cause == Exited:
		fmt.Fprintf(&b, ": exit code %d", s.ExitCode)
	case s.Cause != "":
		fmt.Fprintf(&b, ": %s", s.Cause)
	}
	if s.Message != "" {
		fmt.Fprintf(&b, ": %s", s.Message)
	}
	return b.String()
}

//go:build !unix

package proc

import (
	"errors"
	"os"
	"time"
)

// What this platform can do.
const (
	Runs        = false
	TracksTrees = false
)

// Supervisor cannot be had on this platform.
type Supervisor struct{}

// Tree cannot be had on this platform.
type Tree struct{}

// NewSupervisor fails.
func NewSupervisor(Options) (*Supervisor, error) { return nil, errors.ErrUnsupported }

// OpenOutput fails.
func OpenOutput(string, bool, uint32) (*os.File, error) { return nil, errors.ErrUnsupported }

// Guarded is false.
func Guarded() bool { return false }

// KillLeftovers has nothing to do.
func KillLeftovers(string) {}

// SignalNumber knows no signal.
func SignalNumber(string) int { return 0 }

// Start fails.
func (*Supervisor) Start(Spec) (*Tree, error) { return nil, errors.ErrUnsupported }

// Close has nothing to do.
func (*Supervisor) Close() {}

// PID is 0.
func (*Tree) PID() int { return 0 }

// Usage is zero.
func (*Tree) Usage() Usage { return Usage{} }

// Signal has nothing to do.
func (*Tree) Signal(string) {}

// Stop has nothing to do.
func (*Tree) Stop(Ending, time.Duration) {}

// Wait has nothing to wait for.
func (*Tree) Wait() Result { return Result{ExitCode: -1} }

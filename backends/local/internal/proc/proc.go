// Package proc runs commands as process trees that leave nothing behind.
//
// Each command leads a session of its own. On Linux a process belongs to a tree if it is in one of its sessions,
// descends from a member, or is an orphan that carries the tree's mark in its environment. Elsewhere it belongs if it
// is in a command's process group. Nothing here changes the calling process: it gets no signal handler and does not
// become a subreaper.
package proc

import (
	"log/slog"
	"os"
	"time"

	"github.com/muster/muster/resources"
)

// markVariable holds the supervisor's token, a dot and the tree's number.
const markVariable = "MUSTER_LOCAL_RUN"

// Options configures a Supervisor.
type Options struct {
	Token  string   // letters and digits, unique to this supervisor
	Dir    string   // a private directory, which is removed if the calling process dies
	Lock   *os.File // if set, it stays open after the caller's death until the trees are gone
	Logger *slog.Logger
}

// Spec is what to run as one tree.
type Spec struct {
	Path           string
	Args           []string
	Envs           [][]string // one copy of the command is started for each
	Dir            string
	Stdout, Stderr *os.File
	Memory         resources.Bytes // of all its processes together; 0 means no limit
	Grace          time.Duration   // between SIGTERM and SIGKILL, when a failed copy ends the others
}

// Ending says what brought a tree to its end.
type Ending int

// The first of these to happen counts.
const (
	ByItself Ending = iota
	ByCancel
	ByDeadline
	ByMemory
)

// Result is how a tree ended.
type Result struct {
	Ending   Ending
	Copy     int    // the first copy to fail, to which the next two fields belong
	ExitCode int    // 128+n after signal n; -1 if something else in this process reaped the command
	Signal   string // as in "KILL", if one ended the command
	Usage
}

// Usage is what a tree has used. What is not known is 0.
type Usage struct {
	CPUTime    time.Duration
	PeakMemory resources.Bytes
}

// Package jobscript writes the shell that runs a job on a cluster's nodes. It needs nothing there but a POSIX shell
// and the standard utilities, and uses bash where there is one.
//
// The shell takes a claim, runs the command in a process group of its own, keeps the time, reads its mail and records
// a verdict. It has three parts: a [Library] that all jobs share, each job's [Script], and the few lines that are
// [Submitted] to the scheduler. docs/protocol.md describes the files.
//
// Every name in the shell starts with _m_. A function or a temporary goes on with the name of its file, as in
// _m_slot_note, and a scheduler's hooks go on with sched_. The head of each file lists the other variables that the
// file reads and sets, and a test keeps those lists true.
package jobscript

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/muster/muster/internal/jobenv"
	"github.com/muster/muster/internal/launch"
	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/internal/staging"
)

//go:embed *.sh
var sources embed.FS

// Kind says what a job's units are. A unit is one start of the script by the scheduler.
type Kind string

// The kinds.
const (
	Plain  Kind = "plain"  // one unit
	Array  Kind = "array"  // one unit per task
	Resume Kind = "resume" // one unit per turn
	Pack   Kind = "pack"   // one unit per allocation
	Pool   Kind = "pool"   // one unit, which runs the jobs that it is handed
)

// The script's exit codes when it runs nothing. Neither is 0, which would read as the command's success, nor above
// 127, which sacct garbles.
const (
	ExitNothingToDo  = 113 // a duplicate, a spare, or a job that was canceled
	ExitCannotRecord = 114 // the job's directory cannot be read or written on the node
)

var (
	exitCodes = strings.NewReplacer("@NOTHING_TO_DO@", strconv.Itoa(ExitNothingToDo), "@CANNOT_RECORD@", strconv.Itoa(ExitCannotRecord))
	functions = launch.Library() + staging.Library + source("job.sh", "clock.sh", "record.sh", "process.sh", "memory.sh", "usage.sh",
		"supervise.sh", "watch.sh", "unit.sh", "turn.sh", "outcome.sh", "command.sh", "ranks.sh", "pack.sh", "claims.sh", "output.sh",
		"runner.sh", "slot.sh", "pool.sh", "stint.sh")
	entryPoint = source("main.sh")
	starter    = source("submit.sh")
)

func source(names ...string) string {
	var b strings.Builder
	for _, name := range names {
		text, err := sources.ReadFile(name)
		if err != nil {
			panic(err) // the names are constants, and the files are embedded
		}
		b.Write(text)
	}
	return exitCodes.Replace(b.String())
}

// Library returns the shell that every job shares, with a scheduler's hooks. It holds nothing of any job's.
func Library(hooks string) string { return "#!/bin/sh\n" + functions + hooks + "\n" + entryPoint }

// LibraryName returns the name under which jobs find that library. It differs whenever the text does.
func LibraryName(hooks string) string {
	common := commonSum()
	sum := sha256.Sum256(append(common[:], hooks...))
	return fmt.Sprintf("%x.sh", sum[:12])
}

// commonSum spares each submit the hashing of a large text that never changes.
var commonSum = sync.OnceValue(func() [sha256.Size]byte { return sha256.Sum256([]byte(Library(""))) })

// Submitted is what the scheduler is given to start some of a job's units.
type Submitted struct {
	Run, Library, Launch, Log string // paths

	First int  // the number of the first unit
	Array bool // each element adds its index to First
	Login bool // the scheduler gives it the user's login environment, which must reach the command whole
	Shell string
	Env   []string // NAME=value that the library needs, such as where the scheduler's commands are
}

// String returns the script. It holds no directive, and none of the job's own text.
func (s Submitted) String() string {
	// Where the nodes' own PATH finds more than the submitter's, that stays in reach.
	interpreter, variables := "/bin/sh", "node_path=$PATH\n"+launch.Export(s.Env)+"\nPATH=$PATH:$node_path"
	if s.Login {
		// Any other shell would drop the functions that bash exports.
		interpreter, variables = "/usr/bin/env "+s.Shell, launch.Export(jobenv.Locators(s.Env))
	}
	return fmt.Sprintf("#!%s\nrun=%s\nlibrary=%s\nlaunch=%s\nlog=%s\nfirst=%d array=%s shell=%s\n%s\n%s",
		interpreter, shell.Quote(s.Run), shell.Quote(s.Library), shell.Quote(s.Launch), shell.Quote(s.Log), s.First, flag(s.Array),
		shell.Quote(s.Shell), variables, starter)
}

// IsWhole reports whether a file that held a [Submitted] script still has all of it. A crash can cut it short, or leave
// NULs in it.
func IsWhole(script string) bool {
	return strings.HasSuffix(script, starter) && !strings.Contains(script, "\x00")
}

func flag(set bool) string {
	if set {
		return "1"
	}
	return "''"
}

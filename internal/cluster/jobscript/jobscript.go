// Package jobscript writes the shell that runs a job on a cluster's nodes. It needs nothing there but a POSIX shell
// and the standard utilities, and uses bash where there is one.
//
// The script takes a claim, runs the command in a process group of its own, keeps the time, reads its mail and
// records a verdict, all in the job's directory. docs/architecture.md describes the files.
package jobscript

import (
	"embed"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/jobenv"
	"github.com/muster/muster/internal/launch"
	"github.com/muster/muster/internal/shell"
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
)

// The script's exit codes when it runs nothing. Neither is 0, which would read as the command's success, nor above
// 127, which sacct garbles.
const (
	ExitNothingToDo  = 113 // a duplicate, a spare, or a job that was withdrawn
	ExitCannotRecord = 114 // the job's directory cannot be read or written on the node
)

// tasksPerFile bounds what a shell holds in memory, and so what each of its forks costs.
const tasksPerFile = 256

// Script is all that the shell needs to know about one job.
type Script struct {
	Kind  Kind
	Units int
	Tag   string // starts the name of each of the job's native jobs
	Shell string // the preferred one
	Hooks string // the scheduler's functions

	Process launch.Process
	Command []string // a task's arguments are appended
	Wrapped bool     // Command only starts the real one, and passes no signal on
	Tasks   []Task   // by number, which counts the tasks to run from 0

	Stdout, Stderr string // shell words, or empty
	Append         bool

	Walltime    time.Duration // from a unit's start to its deadline; 0 if not known
	OwnClock    bool          // the script enforces the deadline, not the scheduler
	Grace       time.Duration
	Warn        time.Duration
	RecordGrace time.Duration

	Nodes        int
	Ranks        int // per node
	EachRank     int // how many copies Launcher starts; 0 without one
	Launcher     []string
	RelaysOutput bool

	Slots, Chunk, GPUs int // of a pack; GPUs is per task
	TaskWalltime       time.Duration

	Parents    []Parent
	KeepSpares bool
}

// Task is one of a job's tasks.
type Task struct {
	Index int // in Job.Tasks
	executor.Task
}

// Parent is a job whose outcome the script waits for.
type Parent struct {
	ID         executor.ID
	Dir        string
	AnyOutcome bool
}

// Files returns the script's files, by their path in the job's directory. Only run.sh is free of the user's text.
func (s Script) Files() map[string]string {
	files := map[string]string{"run.sh": s.run(), "launch.sh": s.launch()}
	for first := 0; first < len(s.Tasks); first += tasksPerFile {
		files[fmt.Sprintf("tasks/%d.sh", first/tasksPerFile)] = s.tasks(first)
	}
	return files
}

// Submitted returns what the scheduler is given to start the units from first on, in the job's directory dir.
func Submitted(dir, preferredShell string, first int, array bool) string {
	return fmt.Sprintf("#!/bin/sh\nrun=%s\nfirst=%d array=%s shell=%s\n%s",
		shell.Quote(dir), first, flag(array), shell.Quote(preferredShell), source("submit.sh"))
}

func (s Script) run() string {
	var b strings.Builder
	set := func(name, value string) { fmt.Fprintf(&b, "_m_%s=%s\n", name, value) }
	count := func(name string, n int) { set(name, strconv.Itoa(n)) }
	millis := func(name string, d time.Duration) { set(name, strconv.FormatInt(d.Milliseconds(), 10)) }

	b.WriteString("#!/bin/sh\n")
	set("kind", string(s.Kind))
	set("tag", shell.Quote(s.Tag))
	set("shell", shell.Quote(s.Shell))
	count("units", s.Units)
	count("tasks", len(s.Tasks))
	count("segment", tasksPerFile)
	count("ranks", s.Ranks)
	count("host_lines", s.Nodes*s.Ranks)
	count("slots", s.Slots)
	count("chunk", s.Chunk)
	count("gpus", s.GPUs)
	millis("walltime", s.Walltime)
	millis("task_walltime", s.TaskWalltime)
	millis("grace", s.Grace)
	millis("warn", s.Warn)
	millis("record_grace", s.RecordGrace)
	// Every rank reads the mail, so many ranks do so less often.
	millis("tick", time.Second*time.Duration(min(1+s.EachRank/100, 10)))
	set("own_clock", flag(s.OwnClock))
	set("wrapped", flag(s.Wrapped))
	set("append", flag(s.Append))
	set("keep_spares", flag(s.KeepSpares))
	set("relays_output", flag(s.RelaysOutput))
	if s.EachRank > 0 {
		count("each_rank", s.EachRank)
		fmt.Fprintf(&b, "_m_launch() { %s \"$@\"; }\n", shell.Join(s.Launcher))
	} else {
		set("each_rank", "''")
	}

	b.WriteString("_m_await_parents() {\n")
	for _, p := range s.Parents {
		fmt.Fprintf(&b, "\t_m_await_parent %s %s %s || return\n", p.ID, shell.Quote(p.Dir), flag(p.AnyOutcome))
	}
	b.WriteString("\t:\n}\n" + s.Hooks + "\n")

	names := []string{"clock.sh", "record.sh", "process.sh", "supervise.sh", "unit.sh", "outcome.sh", "command.sh"}
	if s.EachRank > 0 {
		names = append(names, "ranks.sh")
	}
	if s.Kind == Pack {
		names = append(names, "pack.sh", "claims.sh", "slot.sh")
	}
	for _, name := range append(names, "main.sh") {
		b.WriteString(source(name))
	}
	return b.String()
}

func (s Script) launch() string {
	start := "_m_exec " + shell.Join(s.Command) + ` "$@"`
	if s.Stdout != "" || s.Stderr != "" {
		start = "_m_redirect; " + start
	}
	return s.Process.Functions() + fmt.Sprintf("_m_name_outputs() { _m_stdout=%s _m_stderr=%s; }\n_m_start() { %s; }\n", s.Stdout, s.Stderr, start)
}

// tasks gives each a function of its own, since bash copies the whole of a function at every call.
func (s Script) tasks(first int) string {
	var b strings.Builder
	for i, task := range s.Tasks[first:min(first+tasksPerFile, len(s.Tasks))] {
		env := append(launch.Entries(task.Env), jobenv.Task+"="+strconv.Itoa(task.Index))
		fmt.Fprintf(&b, "_m_task_%d() { %s; _m_start %s; }\n", i, launch.Export(env), shell.Join(task.Args))
	}
	return b.String()
}

func flag(set bool) string {
	if set {
		return "1"
	}
	return "''"
}

func source(name string) string {
	text, err := sources.ReadFile(name)
	if err != nil {
		panic(err) // the names are constants, and the files are embedded
	}
	return string(text)
}

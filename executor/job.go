package executor

import (
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/resources"
)

// Job describes work. It is plain data and round-trips through JSON, where sizes and times are strings such as "4G"
// and "3h" and unknown keys are refused.
//
// Every job sees MUSTER_JOB_ID (the job's, also in a task), MUSTER_NODES, MUSTER_PPN, MUSTER_GPUS (a count, per node)
// and MUSTER_HOSTFILE, the path of a file that has one host name per line and one line per rank, in rank order.
// Where they apply it also sees MUSTER_TASK (from 0), MUSTER_RANK (from 0), MUSTER_DEADLINE (Unix seconds at which it
// gets SIGTERM), MUSTER_RESUME (the turn, from 0) and MUSTER_MACHINE_TYPE. Its standard input is empty.
//
// Resources.Walltime is the command's running time: [Site.Setup] and time suspended do not use it up. When it is over,
// or the job is canceled, the command's whole process group gets SIGTERM, and SIGKILL after the Grace. The Grace comes
// after the walltime wherever the queue's limit allows, and otherwise a note in the [Plan] says so.
type Job struct {
	Key             string            // any text; makes Submit idempotent. Empty: every Submit is a new job
	Name            string            // any text, for people
	Command         []string          // run as given, with no shell
	Script          string            // instead of Command: run by its #! line, else by sh. #SBATCH and #PBS lines are not read
	Env             map[string]string // names are letters, digits and '_', and none of the MUSTER_ names above
	InheritEnv      bool              // pass on the submitter's environment, less the schedulers' variables; else only PATH, HOME, USER, LANG
	Dir             string            // empty: the submitter's directory; over SSH the home directory; in an Image its own; with files a fresh one
	Stdout          string            // a file to write to, relative to Dir; by default muster keeps the output for Logs
	Stderr          string            // likewise; it may be the same file
	Resources       resources.Request
	Queue           string   // empty: Site.Queue, else the default queue if it fits, else the only one that does
	Account         string   // empty: Site.Account
	QOS             string   // empty: Site.QOS, else the site's default
	AvoidNodes      []string // never run on these, nor on Site.AvoidNodes; "c[01-04]" stands for four. Names that the site lacks are passed over
	EachRank        bool     // start one copy per rank; otherwise one copy, on the first node
	Image           string   // a container image to run in; Command or Script replaces its entry point
	Mounts          []Mount
	Inputs, Outputs []File // with Tasks, every task gets the Inputs, and Outputs belong on the tasks
	Tasks           []Task // run once for each; Resources then describes one task. Empty but not nil is refused
	Only            []int  // run just these of Tasks, under their own indices. Empty but not nil is refused
	Pack            Pack
	After           []Dependency
	Resume          Resume
	Grace           time.Duration       // between SIGTERM and SIGKILL; 0 means 30 s, or the site's own where its scheduler ends the job
	Labels          map[string]string   // any text, for List
	Native          map[string][]string // extra options by backend name; one that contradicts a field is refused
	Written         Written             // set by the parsers of job scripts
}

// Written is a request as a job script gave it. Its own scheduler is given these options in place of those for
// Resources, and the script finds its variables and its files as it would without muster. What the caller changes in the
// job after parsing wins. Clear it to have the job rendered from its fields alone.
type Written struct {
	Scheduler string   // as in Job.Native
	Options   []string // the script's options for its resources, as that scheduler's command takes them
	// Inexact, if set, says why Resources is only the least that each node gets, and what to add to the script. Any other
	// backend refuses the job with that. A Key covers Written only then.
	Inexact string
}

// Task is one run of a job's command.
type Task struct {
	Args []string          // appended to Command, or passed to Script
	Env  map[string]string // added to the job's, and wins over it

	Inputs, Outputs []File // its own; it gets the job's Inputs too
}

// File ties a file or directory in the job's directory to a place outside it. A job or task that has files and no Dir
// runs in a fresh directory of its own, which lasts through its turns and until Forget. In a given Dir, an input replaces
// no other file, and a file left from before is no output.
//
// Inputs are read-only to the job, and must not change until it ends. One whose Location is an output of a job in After
// is taken from that job. Outputs are kept before the job counts as succeeded, and [Fetch] brings them to their
// Locations. A Key covers the files' names, not their contents: repeating a confirmed key reads no input.
type File struct {
	Path string // relative to the job's directory, and inside it
	// Location is a path on the caller's machine or, on Google Batch, gs://bucket/name. Empty means Path. A relative one
	// starts from the caller's directory.
	Location string
	Optional bool // it may be missing
}

// Pack runs single-node Tasks inside a few allocations instead of one each. Every backend accepts it. If any field
// is set, zero Allocations or Slots means 1.
//
// Walltime bounds each allocation and never the whole job, so a task with no Walltime of its own times out after it at
// the latest. On a backend that makes no allocations, that is all it does.
type Pack struct {
	Allocations int           // running at once
	Slots       int           // tasks running at once in each, which gets Slots times a task's resources
	Walltime    time.Duration // of one allocation; 0: its share of the tasks at their full walltime, within the queue's limit
}

// Mount makes a directory, file or bucket visible to the job at Target, an absolute path.
type Mount struct {
	Source   string // a path, or gs://bucket/prefix
	Target   string
	ReadOnly bool
}

// Dependency holds a job until another job of the same executor has succeeded or, with AnyOutcome, has ended.
// If it never can, the job fails with [Upstream].
type Dependency struct {
	ID         ID
	AnyOutcome bool
}

// Resume starts the job again, up to Times more, when its walltime runs out, it exits with [ExitResume] or it dies
// of the warning. Exit 0 before the deadline means finished. It stays one job with one ID and needs no live client;
// out of turns, it fails as [TimedOut]. It needs a Walltime, and no Tasks.
type Resume struct {
	Times int
	Warn  time.Duration // if set, the command's whole process group gets SIGUSR1 this long before each deadline
}

// ExitResume is the exit code with which a job that has a [Resume] asks for another turn.
const ExitResume = 75

// clone lets the caller reuse its slices and maps as soon as Submit returns.
func (j Job) clone() Job {
	j.Command = slices.Clone(j.Command)
	j.Env = maps.Clone(j.Env)
	j.Resources.Features = slices.Clone(j.Resources.Features)
	j.AvoidNodes = slices.Clone(j.AvoidNodes)
	j.Mounts = slices.Clone(j.Mounts)
	j.Inputs, j.Outputs = slices.Clone(j.Inputs), slices.Clone(j.Outputs)
	j.Tasks = slices.Clone(j.Tasks)
	for i, t := range j.Tasks {
		j.Tasks[i] = Task{Args: slices.Clone(t.Args), Env: maps.Clone(t.Env), Inputs: slices.Clone(t.Inputs), Outputs: slices.Clone(t.Outputs)}
	}
	j.Only = slices.Clone(j.Only)
	j.After = slices.Clone(j.After)
	j.Labels = maps.Clone(j.Labels)
	j.Written.Options = slices.Clone(j.Written.Options)
	j.Native = maps.Clone(j.Native)
	for name, options := range j.Native {
		j.Native[name] = slices.Clone(options)
	}
	return j
}

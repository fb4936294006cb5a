package jobscript

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/directive"
	"github.com/muster/muster/internal/jobenv"
	"github.com/muster/muster/internal/launch"
	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/internal/staging"
	"github.com/muster/muster/resources"
)

// tasksPerFile bounds what a shell holds in memory, and so what each of its forks costs.
const tasksPerFile = 256

// Script is all that the [Library] needs to know about one job. job.sh says what each value means to it.
type Script struct {
	ID    executor.ID
	Nonce string
	Kind  Kind
	Units int
	Shell string // the preferred one

	Process launch.Process
	Command []string // a task's arguments are appended
	Wrapped bool     // Command only starts the real one, and passes no signal on

	Tasks []executor.Task
	Only  []int // the indices of those to run; the records number them from 0

	Stdout, Stderr string // shell words, or empty
	Append         bool
	OwnFiles       bool // the scheduler has opened them

	Indices    []directive.Run // the scheduler's for the units, unless they count from 0
	Requeues   bool            // each start by the scheduler is a turn
	LooseShape bool            // the job may have more than Nodes

	Files *staging.Layout // nil for a job that has none

	AsksForGPU bool // only the node can tell which model the job has got

	Clock         Clock
	Grace         time.Duration
	Warn          time.Duration
	WarnsWithTerm bool
	RecordGrace   time.Duration

	Nodes        int
	Ranks        int // per node
	EachRank     int // how many copies Launcher starts; 0 without one
	Launcher     []string
	RelaysOutput bool

	Slots, GPUs  int // of a pack; GPUs is per task
	Chunks       []Chunks
	TaskWalltime time.Duration

	Idle   time.Duration   // of a pool's allocation
	Memory resources.Bytes // likewise

	Parents    []Parent
	KeepSpares bool
}

// Chunks is Count lots of Size tasks, each of which a slot claims at once. The last of a pack may be short.
type Chunks struct{ Count, Size int }

// Clock says when a unit is stopped, and by whom. It is zero if the walltime is left to the site.
type Clock struct {
	Walltime time.Duration // how long the command may run
	Usable   time.Duration // how long after the unit's start the command is told to stop, at the latest
	Granted  time.Duration // the scheduler's limit
	Own      bool          // the script stops the command; otherwise the scheduler does
}

// Parent is a job whose outcome the script waits for.
type Parent struct {
	ID           executor.ID
	Nonce        string
	Kind         Kind
	Units, Tasks int
	AnyOutcome   bool
}

// Launch returns the file that the library reads first. It holds the variables' values.
func (s Script) Launch() string {
	var b strings.Builder
	b.WriteString(s.Process.Definitions())
	fmt.Fprintf(&b, "_m_id=%s _m_nonce=%s _m_kind=%s _m_shell=%s\n", s.ID, s.Nonce, s.Kind, shell.Quote(s.Shell))
	count := func(name string, n int) {
		if n != 0 {
			fmt.Fprintf(&b, "_m_%s=%d\n", name, n)
		}
	}
	millis := func(name string, d time.Duration) { count(name, int(d.Milliseconds())) }
	set := func(name string, on bool) {
		if on {
			count(name, 1)
		}
	}
	count("units", s.Units)
	count("tasks", len(s.Only))
	count("tasks_per_file", tasksPerFile)
	count("ranks", s.Ranks)
	count("host_lines", s.Nodes*s.Ranks)
	count("each_rank", s.EachRank)
	count("slots", s.Slots)
	count("gpus", s.GPUs)
	millis("walltime", s.Clock.Walltime)
	millis("usable", s.Clock.Usable)
	millis("granted", s.Clock.Granted)
	millis("task_walltime", s.TaskWalltime)
	millis("idle", s.Idle)
	count("megabytes", int(s.Memory/resources.MiB))
	millis("grace", s.Grace)
	millis("warn", s.Warn)
	millis("record_grace", s.RecordGrace)
	// Every rank reads the mail, so many ranks do so less often.
	millis("tick", time.Second*time.Duration(min(1+s.EachRank/100, 10)))
	set("shared", s.Kind == Pack || s.Kind == Pool)
	set("own_clock", s.Clock.Own)
	set("wrapped", s.Wrapped)
	set("warns_with_term", s.WarnsWithTerm)
	set("append", s.Append)
	set("redirects", s.Stdout+s.Stderr != "" || s.OwnFiles)
	set("own_files", s.OwnFiles)
	set("requeues", s.Requeues)
	set("asks_for_gpu", s.AsksForGPU)
	set("loose_shape", s.LooseShape)
	set("keep_spares", s.KeepSpares)
	set("relays_output", s.RelaysOutput)
	s.writeChunks(&b)
	s.writeFunctions(&b)
	return b.String()
}

func (s Script) writeChunks(b *strings.Builder) {
	words, count := "", 0
	for _, c := range s.Chunks {
		words, count = fmt.Sprintf("%s %d:%d", words, c.Count, c.Size), count+c.Count
	}
	if count > 0 {
		fmt.Fprintf(b, "_m_chunks='%s' _m_chunk_count=%d\n", words[1:], count)
	}
}

func (s Script) writeFunctions(b *strings.Builder) {
	prepare := ""
	if s.Files != nil {
		prepare = "_m_command_stage; "
		b.WriteString("_m_list=_m_job_files\n" + s.Files.Definitions(s.Kind == Pack))
	}
	if s.Stdout+s.Stderr != "" {
		prepare += "_m_command_redirect; "
		fmt.Fprintf(b, "_m_job_name_outputs() { _m_stdout=%s _m_stderr=%s; }\n", s.Stdout, s.Stderr)
	}
	fmt.Fprintf(b, "_m_job_start() { %s_m_exec %s \"$@\"; }\n", prepare, shell.Join(s.Command))
	if len(s.Indices) > 0 {
		b.WriteString("_m_job_find_unit() {\n")
		for _, run := range s.Indices {
			fmt.Fprintf(b, "\t_m_unit_is_among %d %d %d && return\n", run.First, run.Last, run.Step)
		}
		b.WriteString("}\n")
	}
	if s.EachRank > 0 {
		fmt.Fprintf(b, "_m_job_launch() { %s \"$@\"; }\n", shell.Join(s.Launcher))
	}
	if len(s.Parents) > 0 {
		b.WriteString("_m_job_await_parents() {\n")
		for _, p := range s.Parents {
			fmt.Fprintf(b, "\t_m_outcome_await_parent %s %s %s %d %d %s || return\n",
				p.ID, shell.Quote(p.Nonce), p.Kind, p.Units, p.Tasks, flag(p.AnyOutcome))
		}
		b.WriteString("}\n")
	}
}

// TaskFiles yields, in order, the files that hold the tasks' arguments and variables. Each task has a function of its
// own, since bash copies the whole of a function at every call.
func (s Script) TaskFiles() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		var text []byte
		for indices := range slices.Chunk(s.Only, tasksPerFile) {
			text = text[:0]
			for i, index := range indices {
				task := s.Tasks[index]
				env := append(launch.Entries(task.Env), jobenv.Task+"="+strconv.Itoa(index))
				text = fmt.Appendf(text, "_m_job_task_%d() { %s; _m_job_start %s; }\n", i, launch.Export(env), shell.Join(task.Args))
				if s.Files != nil {
					text = fmt.Appendf(text, "_m_job_files_%d() { %s; }\n", i, s.Files.List(index))
				}
			}
			if !yield(slices.Clone(text)) {
				return
			}
		}
	}
}

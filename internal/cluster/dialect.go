package cluster

import (
	"context"
	"fmt"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/reconcile"
	"github.com/muster/muster/internal/cluster/record"
	"github.com/muster/muster/internal/placement"
	"github.com/muster/muster/internal/policy"
	"github.com/muster/muster/resources"
)

// ErrParentGone says that a scheduler would not hold a job for another that has just ended.
var ErrParentGone = fmt.Errorf("%w: a job to wait for has just ended", executor.ErrUnavailable)

// Dialect is all that differs from one scheduler to the next. It translates and makes single calls through its
// [Session], and is safe for concurrent use. A call that may succeed later, or whose effect is unknown, fails with
// executor.ErrUnavailable; its error holds what the command printed.
type Dialect interface {
	// Environ returns the environment for the scheduler's commands: the user's, less what would filter, redirect or
	// reshape them, plus what fixes their output. Options.Env is added after it.
	Environ(user []string) []string

	// ClusterName names the default StateDir, ~/.muster/<name>. It should work while the scheduler is down.
	ClusterName(ctx context.Context) (string, error)

	// Inventory discovers the site.
	Inventory(ctx context.Context) (resources.Inventory, error)

	// Terms returns the job's queue, account and QOS, wherever in the job they are named. It is pure.
	Terms(job executor.Job) policy.Terms

	// ChooseGPUs adds to a job, whose GPU.Type lists models, what lets it start on any of them, or reports that it cannot.
	ChooseGPUs(job executor.Job, c placement.Choice) (executor.Job, bool)

	// Route returns the queue to which the site's plugin would send a job with those options, or "" if that leaves the
	// job to the default queue or has none for it. It is called only where Inventory.Routes is set.
	Route(ctx context.Context, options []string) (string, error)

	// Limits discovers how many jobs the site takes. It is called for jobs with Tasks, and cached. With an error,
	// it returns the scheduler's defaults.
	Limits(ctx context.Context) (Limits, error)

	// Walltimes discovers the limits on a job's walltime that may apply beside its queue's. It is called before more
	// time is asked for than the job did, and cached.
	Walltimes(ctx context.Context) ([]time.Duration, error)

	// Render translates one native job's request, which for a Pack is an allocation's, together with the job's
	// Queue, Account and Native. It refuses with a *resources.Error, and must work with no scheduler.
	Render(ctx context.Context, job executor.Job, request resources.Request) (Rendering, error)

	// Command returns the command that makes the submission, from its ScriptFile or with its Script on standard input. It is pure.
	Command(s Submission) []string

	// Submit runs Command and returns the ID of the job or array. Any error but ErrUnavailable and the context's
	// says that no job was made: a *resources.Error for a refusal. If a job in s.After has just gone, that is
	// [ErrParentGone]. A refusal for the user's number of jobs is ErrQueueFull.
	Submit(ctx context.Context, s Submission) (string, error)

	// Queue returns every job of the user that the scheduler remembers, with one row per array element. It fails
	// rather than return a part: a job that is missing from it is taken to be gone.
	Queue(ctx context.Context) ([]Row, error)

	// History looks in the accounts for jobs and arrays, by the IDs that Submit returned, that Queue no longer has.
	// A site without accounts gives no rows and no error.
	History(ctx context.Context, ids []string) ([]Row, error)

	// Probe asks about one job or array, by the ID that Submit returned, in a way that a site's cache of the queue
	// does not serve. It returns no row for one that the scheduler does not have.
	Probe(ctx context.Context, id string) ([]Row, error)

	// NodeFault returns why the nodes of a Row are out of service, if that is a failure to prepare or to launch a job
	// since the given time, and otherwise "". It is called for a job that has ended on its nodes before it began.
	NodeFault(ctx context.Context, nodes string, since time.Time) (string, error)

	// Cancel ends jobs and elements, by their Row.ID, or whole arrays, by their Row.SubmissionID, from a Queue call just
	// made. One that has ended since is no error.
	Cancel(ctx context.Context, ids []string) error

	// Release lets jobs or arrays go, by their Row.SubmissionID, that still wait with cause Upstream although all that they
	// were submitted to run after has ended. A scheduler that never strands a job does nothing.
	Release(ctx context.Context, ids []string) error

	// Explain reads the end of what the scheduler wrote to a Submission.Log, and returns how that says the job ended: an
	// Ended row with Canceled or a Cause, and a Message. It is the last resort for a job that has been purged.
	Explain(log string) (Row, bool)
}

// Limits are a site's limits on numbers of jobs; 0 means none.
type Limits struct {
	ArraySize int // elements in one array
	Indices   int // what an element's index must be below
	Jobs      int // jobs and elements that the scheduler holds at once
	Queued    int // those that the user may have at once. It comes from the inventory, and no dialect sets it

	NoThrottle bool // the scheduler takes no Submission.Throttle
}

// Rendering is a request in the scheduler's terms.
type Rendering struct {
	Backend   string            // for Plan.Backend
	Options   []string          // comes back in Submission.Options
	Resources resources.Request // after rounding
	Notes     []string
	Shell     []string // for Plan.Shell, as run on the cluster

	// Stdout and Stderr are set where a native option names an output file. Each is one shell word, expanded in the
	// job's directory, after the variables of the job and its task are set. Equal words share the file.
	Stdout, Stderr string
	Append         bool // keep what those files hold
	// Throttle is set where a native option limits how many tasks run at once.
	Throttle int

	// Launcher starts the command that is appended to it once per rank, and waits for all. It needs to pass on no
	// variable, signal or exit code.
	Launcher []string
	// LauncherRelaysOutput says that the ranks' output arrives on the launcher's own. If not, it is collected in
	// files, from which the job script copies it to the log as it grows.
	LauncherRelaysOutput bool

	// Punctual says that the scheduler can be left to enforce Resources.Walltime: it sends SIGTERM, and allows time
	// before SIGKILL. If not, or if the walltime was rounded, the job script keeps the time itself.
	Punctual bool
	// KeepSpares says that deleting a job that has not started strands those that wait for it. Spare turns and
	// allocations of a job that has dependents are then left to start and find nothing to do.
	KeepSpares bool

	// WarnsWithTerm says that a native option has the scheduler send SIGTERM as a warning, some time before the limit.
	WarnsWithTerm bool

	// Script is set for a job that was parsed from a script for this scheduler.
	Script *Script

	// Hooks is POSIX shell that becomes part of the library which jobs share, so it should seldom differ from one job
	// to the next. Its names start with _m_sched_. It defines:
	//
	//	identify         sets _m_sched_id to the Row.ID of this job or element, _m_sched_element to its array index
	//	                 and _m_sched_queue to its queue
	//	hosts            prints each of the job's nodes once, one to a line, this one first
	//	name_gpus        prints, on one line, words among which is the model of this node's GPUs; or nothing
	//	which_rank       under Launcher: sets _m_sched_rank, from 0
	//	confines GROUP   succeeds if that control group holds this job alone
	//	timed_out LOG O  succeeds if the Submission.Log of a job that was signalled blames its time limit. O is not
	//	                 empty if that is this job, and other jobs may have written there
	//	was_requeued     with Script.Requeues: succeeds if the scheduler will start the job again. Then identify
	//	                 also sets _m_sched_turn to how often it has
	//	is_ending LOG C  with WarnsWithTerm: succeeds unless the SIGTERM that has just come is the warning. C is not
	//	                 empty if SIGCONT came before it
	//	ask_time ID      sets _m_sched_limit and, if it is known, _m_sched_used, as [DAYS-][HOURS:]MINUTES:SECONDS
	//	ask_state ID N   sets _m_sched_state of the job with nonce N to running (also if there is no answer),
	//	                 succeeded or ended
	//	delete_waiting N deletes the user's waiting jobs whose marks hold the nonce N
	//
	// The last four ask the scheduler. They are called seldom, and may fail where nodes cannot reach it.
	Hooks string
}

// Script is how a parsed script expects to be run.
type Script struct {
	Bare      bool     // it gets none of the submitter's variables, but for those in Inherited
	Inherited []string // names
	Yields    []string // names of the submitter's variables that give way to the scheduler's
	Login     bool     // the scheduler starts it in the user's login environment
	Env       []string // NAME=value that the scheduler would set
	InHome    bool     // with no Dir, it starts in the home directory
	Shell     bool     // with no #! line, the user's login shell runs it

	LooseShape bool // it may get more nodes than its Resources say
	KeepsTime  bool // its walltime is the scheduler's to round and to enforce
	Requeues   bool // each requeue is a further turn

	// Indices are those of the tasks to run, if the scheduler can be given them as one array.
	Indices []int
	// FileOptions, unless nil, have the scheduler itself open the job's output files. They are used in place of
	// Rendering.Stdout and Stderr if each of the scheduler's jobs runs the script once.
	FileOptions []string
}

// Native is what the records hold for one submission.
type Native = record.Native

// Submission is one call of the submit command: a job, or an array.
//
// It is found again by its mark, so the dialect must give the scheduler its Tag or the path of its ScriptFile, in a
// place that comes back in Row.Origin. An array element appends "." and its index to Log. A scheduler with nothing to
// say, or that cannot be trusted with the path, may discard its messages instead. No variable of the submitter's may
// reach the job but those in EnvFile, each ended by a NUL, and the script needs none of them.
type Submission struct {
	record.Native
	Options []string // Rendering.Options

	Elements int
	Indices  []int    // of an array's elements; nil for a plain job
	Throttle int      // the most elements running at once; 0 means all
	After    []Parent // start when these have ended, however they end
}

// Parent is a job or array to wait for. It was alive a moment ago.
type Parent struct {
	SubmissionID string
	Array        bool
}

// Row is what the scheduler says of one job or array element.
type Row = reconcile.Row

// Phase is how far a native job has come.
type Phase = reconcile.Phase

// The phases.
const (
	Waiting = reconcile.Waiting
	Running = reconcile.Running
	Ended   = reconcile.Ended
)

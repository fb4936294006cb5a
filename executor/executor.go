// Package executor runs jobs through one interface, whatever the scheduler.
//
// Describe the work as a [Job], get an [Executor] from a backend such as backends/local or backends/slurm, and call
// [Run], or [Executor.Submit] and [Wait]. Every executor keeps the same promises:
//
//   - Nothing is dropped. Each field of a job is honoured or refused by name.
//   - What can never run is refused before the scheduler sees it, with the fix.
//   - One [Job.Key], one run, however often it is submitted, until the job is forgotten.
//   - The outcome is true. Success is never inferred from a job's absence, an unreachable scheduler is an error and
//     not an outcome, and a final state never changes.
//   - Status calls grow with time, not with the number of jobs, tasks or watchers.
//   - No argument, name, path or variable is ever read as shell or as a directive.
//
// A refusal is one or more joined *resources.Error. To write a backend, see [Backend].
package executor

import (
	"context"
	"io"
	"iter"

	"github.com/muster/muster/resources"
)

// Executor runs jobs in one place. It is safe for concurrent use. To add behaviour, embed one.
// A method that takes several IDs does what it can for each, and joins an [*IDError] for each of the rest.
type Executor interface {
	// Plan validates and renders without submitting.
	Plan(ctx context.Context, job Job) (Plan, error)

	// Submit returns once the job is accepted. For a Key already submitted it returns that job's ID, whatever its
	// state, or ErrConflict, naming the field, if the Job differs. Whenever the job may exist (ErrUnavailable, an
	// ended ctx) the ID comes with the error: submit the same Key again, or Cancel, which stops a late arrival too.
	// After ErrQueueFull there is no job.
	Submit(ctx context.Context, job Job) (ID, error)

	// Status returns one Status per ID, in order. That of an ID with an error, such as ErrNotFound, has no State.
	Status(ctx context.Context, ids ...ID) ([]Status, error)

	// Watch yields each job's status now and whenever it is seen to change, and ends when all are final. A slow
	// reader skips to the latest. It rides out outages and goes on, without that ID, after an *IDError; any other
	// error is its last.
	Watch(ctx context.Context, ids ...ID) iter.Seq2[Status, error]

	// List yields the jobs of this Site.Namespace that have not been forgotten, oldest first, or one job's tasks,
	// by index. It goes on after an *IDError; any other error is its last.
	List(ctx context.Context, f Filter) iter.Seq2[Status, error]

	// Logs reads the output of a job or of one task; a job with Tasks has none of its own. It is empty before the
	// start and continuous across Resume. The reader lasts as long as ctx, and must be closed. Where the output is
	// kept in a file, a command that reopens /dev/stdout to truncate it truncates the log.
	Logs(ctx context.Context, id ID, opts LogOptions) (io.ReadCloser, error)

	// Signal sends a signal to running jobs or tasks: HUP, INT, QUIT, KILL, USR1, USR2, TERM, CONT, STOP or WINCH.
	// It goes to the command's whole process group. One that is not running gives ErrWrongState.
	Signal(ctx context.Context, name string, ids ...ID) error

	// Cancel asks jobs or tasks to end: SIGTERM, a grace period, SIGKILL. It returns at once; the state becomes
	// Canceled when the processes are gone. Canceling what has ended does nothing. See [WithCancelReason].
	Cancel(ctx context.Context, ids ...ID) error

	// Forget removes ended jobs' records and logs, and frees their keys. It refuses, with ErrWrongState, a live
	// job or one that a live job depends on. Forgetting twice does nothing.
	Forget(ctx context.Context, ids ...ID) error

	// Inventory returns what the site has: Site.Inventory if that is set, or else what was last discovered.
	Inventory(ctx context.Context) (resources.Inventory, error)

	// Close releases the executor; calls in progress and later ones fail with ErrClosed. Jobs go on, except on the
	// local backend, whose jobs belong to this process.
	Close() error
}

// Plan is what Submit would do with a job.
type Plan struct {
	Backend   string
	Queue     string
	Resources resources.Request // after rounding
	Native    string            // what the scheduler would be given: its options and script, or JSON
	Shell     []string          // a command that opens an interactive shell on the same resources, if there is one
	Notes     []string          // what was rounded, chosen, or could not be checked

	KeepsCancelReason bool // the backend stores the reason of [WithCancelReason]
}

// Filter selects what [Executor.List] yields. The zero Filter selects every job.
type Filter struct {
	Labels  map[string]string // all of these
	States  []State           // any of these
	TasksOf ID                // list this job's tasks instead of jobs
}

// LogOptions selects what [Executor.Logs] reads.
type LogOptions struct {
	Stderr bool  // standard error instead of standard output; where both go to one file, either reads all of it
	Offset int64 // in bytes; negative: from the end
	Follow bool  // keep reading until the job ends
}

// Site is what differs from place to place, so that the same [Job] runs in each.
type Site struct {
	Namespace        string                     // keeps one program's keys and List apart from another's; any text
	Queue, Account   string                     // for jobs that name none
	QOS              string                     // likewise
	AvoidNodes       []string                   // for every job, beside its own
	Native           []string                   // this scheduler's own options, for every job; a job's own win
	Setup            string                     // shell lines run before every job, where `module load` works
	ContainerRuntime string                     // apptainer, singularity, podman or docker; empty: the first that the node has
	GPUNames         map[string]string          // a job's name for a model → this site's
	GPUMemory        map[string]resources.Bytes // of one device, by model, where muster does not know it or has it wrong
	Inventory        *resources.Inventory       // used instead of discovery; an empty one turns the check off

	// Pool runs small jobs inside shared allocations, on a cluster. Other backends run them as they would without.
	Pool Pool
}

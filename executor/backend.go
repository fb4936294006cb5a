package executor

import (
	"context"
	"io"
	"time"

	"github.com/muster/muster/resources"
)

// Backend is what a scheduler implements to become an [Executor] through [New]. Programs that only run jobs never
// call it.
//
// A backend translates and makes single calls. The core validates, compares keys, retries, coalesces polls and
// limits rates. A backend reports a call that may succeed later, or whose effect is unknown, with [ErrUnavailable].
// It is given only well-formed IDs, which are safe as file names, and it keeps each [Site.Namespace] apart.
//
// Methods may run concurrently, except that Close comes after every other call has returned. All must return soon
// after their context ends. No method will be added to this interface: what is new comes as a field of
// [Capabilities] or as an optional interface such as [Peeker].
type Backend interface {
	// Capabilities is called once, by New, and contacts nothing.
	Capabilities() Capabilities

	// Inventory discovers what the site has. The core caches it. An empty one turns the check off.
	Inventory(ctx context.Context) (resources.Inventory, error)

	// Plan renders the job, and refuses with a *resources.Error whatever Submit would refuse unasked. It must work
	// with no scheduler. The core fills in Backend, Queue and Resources if they are left zero, and adds its notes.
	Plan(ctx context.Context, job CheckedJob) (Plan, error)

	// Lookup returns what is stored under the ID of a job, or ErrNotFound.
	Lookup(ctx context.Context, id ID) (Submission, error)

	// Submit stores the job and its Fingerprint under its ID, and queues it, at most once. If the ID is taken by
	// the same fingerprint, it completes whatever an earlier call left undone; if by another, it returns
	// ErrConflict. The core calls it again after ErrUnavailable, unless that is ErrQueueFull. That and any other
	// error, an ended context aside, must leave the ID free.
	Submit(ctx context.Context, job CheckedJob) error

	// Status asks the scheduler about jobs and tasks, in a number of calls that does not grow with theirs, and
	// returns one Report per ID, in order. An error stands for every ID. The IDs are distinct. Calls to Status and
	// Peek never overlap.
	Status(ctx context.Context, ids []ID) ([]Report, error)

	// List returns the IDs of the jobs, or with TasksOf those of the job's tasks (ErrNotFound if there is no such
	// job), in any order. It may ignore the rest of the filter, which the core applies.
	List(ctx context.Context, f Filter) ([]ID, error)

	// Logs returns the output that a job without tasks, or a task, has so far, and the offset at which the reader
	// starts: opts.Offset if that is not negative, even past the end. Follow is never set: the core follows by
	// calling again. A backend whose output can arrive after the job is final waits for it here.
	Logs(ctx context.Context, id ID, opts LogOptions) (r io.ReadCloser, offset int64, err error)

	// Signal sends one of HUP, INT, QUIT, KILL, USR1, USR2, TERM, CONT, STOP and WINCH to jobs or tasks that
	// were just seen running. Like Cancel and Forget, it does what it can for each ID and joins an *IDError for each of the
	// rest; any other error stands for all.
	Signal(ctx context.Context, name string, ids []ID) error

	// Cancel asks jobs or tasks to end and does not wait. It does nothing to one that has ended.
	Cancel(ctx context.Context, ids []ID) error

	// Forget removes jobs that were just seen final or unknown. It does nothing for an unknown ID, and refuses
	// with ErrWrongState a job that is live after all, or that a live job depends on.
	Forget(ctx context.Context, ids []ID) error

	// Close stops the backend's goroutines and waits for them.
	Close() error
}

// Peeker is a [Backend] that learns of progress without asking its scheduler, from records or memory. The core peeks
// often and calls Status seldom.
type Peeker interface {
	// Peek is Status with the scheduler's last answer, or last error, in place of a new one.
	Peek(ctx context.Context, ids []ID) ([]Report, error)
}

// Notifier is a [Peeker] that knows when a status changes, so that watchers hear of it at once.
type Notifier interface {
	Peeker
	// Notify is called once, by New. The backend then calls changed, which never blocks or calls back, with the ID
	// of each job or task whose status has changed. A task's change counts as its job's too, and a job's does not
	// count as its tasks'.
	Notify(changed func(ID))
}

// Report is a backend's answer about one job or task: its Status, or why there is none.
type Report struct {
	Status Status
	Err    error // ErrNotFound, ErrUnavailable, or whatever else keeps this one status from being known
}

// Submission is what a backend knows of an earlier Submit.
type Submission struct {
	Fingerprint string // as given by CheckedJob.Fingerprint
	Unconfirmed bool   // that Submit was cut short, and another must complete it
}

// Capabilities declares what a backend can express and how hard it may be pressed. False means unsupported: the core
// refuses such a job with resources.ErrUnsupported, so a backend never drops a field that it has not heard of.
// Every backend takes Key, Name, Command, Script, Env, Dir, Labels, and one node's PPN, Memory, Mode and Walltime.
type Capabilities struct {
	// Name is the backend's name in Plan.Backend and in errors.
	Name string
	// NativeKeys are the keys of Job.Native that are meant for it; nil means Name.
	NativeKeys []string

	InheritEnv   bool
	OutputFiles  bool // Job.Stdout and Job.Stderr
	Queue        bool
	Account      bool
	QOS          bool
	MultiNode    bool // Resources.Nodes above 1
	Ranks        bool // Resources.Ranks above 1
	Disk         bool
	GPU          bool
	Features     bool
	AvoidNodes   bool
	EachRank     bool
	Image        bool
	PathMounts   bool // Mounts whose Source is a path
	BucketMounts bool // Mounts whose Source is gs://
	Files        bool // Inputs and Outputs. An outside backend puts the outputs in their Locations itself, before the job is final
	BucketFiles  bool // those whose Location is gs://
	Tasks        bool // Job.Tasks, Job.Only and Job.Pack
	After        bool
	Resume       bool
	Grace        bool
	Native       bool
	Signal       bool // Backend.Signal

	// KeepsCancelReason says that Cancel stores [CancelReason] as the Status.Message of what it cancels.
	KeepsCancelReason bool
	// FitsItself says that Plan and Submit check the request against the site themselves, in place of the core.
	FitsItself bool
	// ChoosesGPUs says that a backend which fits itself takes GPU.Memory, and a GPU.Type that lists models. For any
	// other backend the core chooses a model.
	ChoosesGPUs bool
	// PackAllocates says that a Pack asks the scheduler for CheckedJob.Allocation, which must then fit the site.
	PackAllocates bool

	// Poll is the least time between two calls of Status; 0 means a second. While nothing changes, the time grows
	// to 30 times that, or a minute if that is less.
	Poll time.Duration
	// Submits is how many calls of Submit may run at once; 0 means 4.
	Submits int
}

// CheckedJob is a job that the core has validated against the model, the backend's capabilities and the site. Only
// the core can build one. What its methods return is shared: a backend may keep it, and must not change it.
type CheckedJob struct {
	id          ID
	job         Job
	spec        resources.Spec
	queue       resources.Queue
	fingerprint string

	allocation *CheckedJob // of the pool in which it runs, if it does
	unpooled   string      // why it does not, although the site has a pool
}

// ID is the ID to store the job under. In a Plan for a job with no Key it is an example.
func (c CheckedJob) ID() ID { return c.id }

// Job is a private copy of the caller's job, with these changes. Resources is Spec().Request(). Queue, Account and QOS
// are those to use, or empty for the site's choice. Native holds this backend's options alone, after Site.Native.
// AvoidNodes has single names, the Site's too. Each File has a clean Path and an absolute Location. With Tasks, Only lists
// every index to run, in ascending order. Pack is zero, or has Allocations and Slots of at least 1 and no more than the tasks can fill.
func (c CheckedJob) Job() Job { return c.job }

// Spec is what the job, or each of its tasks, needs. GPU.Type and Features are in the site's own words; a GPU model
// that the site has as a feature has moved to the front of Features.
func (c CheckedJob) Spec() resources.Spec { return c.spec }

// Allocation is what one allocation of the job's Pack needs: Slots times a task's cores, memory, disk and GPUs, for
// Pack.Walltime or else a task's. Without a Pack it is Spec().Request().
func (c CheckedJob) Allocation() resources.Request {
	if c.job.Pack == (Pack{}) {
		return c.spec.Request()
	}
	return c.job.Pack.allocation(c.spec.Request())
}

// Queue is the inventory's entry for the queue that the job was fitted to, or zero if it was not checked. Its Limits
// and its MaxWalltime are all that hold for the job there, those of its account and its QOS included.
func (c CheckedJob) Queue() resources.Queue { return c.queue }

// Fingerprint identifies the caller's job without revealing it: under 1 KiB of letters, digits, '=' and ','.
func (c CheckedJob) Fingerprint() string { return c.fingerprint }

package retry

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

// Policy says what [Run] does about a job that fails or does not start. The zero value makes up to three attempts
// when the fault is the site's.
type Policy struct {
	// Attempts is how many may fail, in all; 0 means 3. Outages and moves cost none.
	Attempts int
	// On is the failures to retry; nil means Preempted, NodeFailure, Quota and Capacity.
	On []executor.Cause
	// Backoff is the pause after the first failure. It doubles, up to an hour or its first value, and is spread by a
	// quarter either way. 0 means none.
	Backoff time.Duration

	// MaxMemory, if set, has OutOfMemory retried with the memory doubled, up to this and to what a site allows.
	MaxMemory resources.Bytes
	// MaxWalltime does the same for TimedOut and the walltime.
	MaxWalltime time.Duration

	// MaxWait, if set, moves a job that has not begun by then to a later executor, if one can run it. The job is
	// canceled, and submitted again once that is final. A job that is Blocked moves at once, also with no
	// MaxWait if On has Quota. One with dependencies stays with them.
	//
	// A withdrawn job says so in its Status.Message, by which a restarted program tells it from one that someone else
	// canceled. That needs [executor.Plan.KeepsCancelReason], which Google Batch lacks. Without it, a job that was
	// canceled while no Run was watching counts as withdrawn if it was still waiting and MaxWait had passed.
	MaxWait time.Duration

	// Again gives a Key that ended badly in an earlier Run fresh attempts, for whatever has not succeeded, and lets
	// the job's Resources differ from that Run's.
	Again bool
	// Continue runs again, at no cost in Attempts, what was interrupted by an earlier Run's context, by Close or by a
	// crash of the local backend's process. Failures, and anyone else's cancel, stand. So does a cancel whose reason
	// the backend cannot keep: see [executor.Plan.KeepsCancelReason].
	Continue bool
	// AvoidFailedNodes keeps later attempts off the nodes of one that ended as NodeFailure, while others can run them.
	AvoidFailedNodes bool
	// Detach leaves the job running when ctx ends, for a later Run of the same Key to find.
	Detach bool

	// Adapt, if set, fits a copy of the job to the executor with that index: its paths, say, or its image. It must
	// give the same answer every time, Resources aside, and keep the number of Tasks. Key and Only are not its to
	// change, and memory or walltime that was raised after a failure is raised in what it returns.
	Adapt func(index int, job executor.Job) executor.Job
	// Notify, if set, is called at each change of an attempt's status, and once for each attempt of an earlier Run.
	// Both functions are called on Run's goroutine.
	Notify func(Attempt)
}

const (
	defaultAttempts = 3
	longestBackoff  = time.Hour
)

var (
	sitesFaults = []executor.Cause{executor.Preempted, executor.NodeFailure, executor.Quota, executor.Capacity}
	failures    = append([]executor.Cause{
		executor.Exited, executor.OutOfMemory, executor.TimedOut, executor.NotStarted, executor.Lost, executor.Upstream,
		executor.MissingOutput,
	}, sitesFaults...)
)

func (p Policy) withDefaults() Policy {
	if p.Attempts == 0 {
		p.Attempts = defaultAttempts
	}
	if p.On == nil {
		p.On = sitesFaults
	}
	return p
}

func (p Policy) validate() error {
	var errs []error
	if p.Attempts < 0 {
		errs = append(errs, invalid("Policy.Attempts", fmt.Sprintf("%d is negative", p.Attempts), "use 1 for no retries"))
	}
	for _, cause := range p.On {
		if !slices.Contains(failures, cause) {
			errs = append(errs, invalid("Policy.On", fmt.Sprintf("no job fails with %q", cause), fmt.Sprintf("use some of %q", failures)))
		}
	}
	if p.MaxMemory != 0 && p.MaxMemory < resources.MiB {
		errs = append(errs, invalid("Policy.MaxMemory", fmt.Sprintf("%d bytes is too little", int64(p.MaxMemory)), "write 64*resources.GiB"))
	}
	for _, d := range []struct {
		field        string
		value, least time.Duration
	}{
		{"Policy.Backoff", p.Backoff, time.Millisecond},
		{"Policy.MaxWalltime", p.MaxWalltime, time.Second},
		{"Policy.MaxWait", p.MaxWait, time.Millisecond},
	} {
		if d.value != 0 && d.value < d.least {
			errs = append(errs, invalid(d.field, fmt.Sprintf("%v is less than %v", d.value, d.least),
				"a time.Duration counts nanoseconds: write 30*time.Minute"))
		}
	}
	return errors.Join(errs...)
}

func invalid(field, problem, hint string) error {
	return &resources.Error{Kind: resources.ErrInvalid, Field: field, Problem: problem, Hint: hint}
}

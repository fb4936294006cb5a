package googlebatch

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/batch/apiv1/batchpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

// The service gives its reasons only as sentences, whose wording varies. These match the parts that do not.
var (
	transitionPattern = regexp.MustCompile(`^Job state is set from (\w+) to (\w+)`)
	exitPattern       = regexp.MustCompile(`(?:Task state is updated[^"]*)?exit code (\d+)\.?`)
	zonePattern       = regexp.MustCompile(`zones/([a-z0-9-]+)/instances/`)
	exceededPattern   = regexp.MustCompile(`QUOTA_EXCEEDED|Quota \S+ exceeded`)
	quotaPattern      = regexp.MustCompile(`(?i)(?:Quota:? '?([\w-]+)'?(?:,| exceeded\.?)\s+)?limit: ([\d.]*\d)(?:, usage: ([\d.]*\d), wanted: ([\d.]*\d))?`)
	errorPattern      = regexp.MustCompile(`(?i)Batch Error|CODE_[A-Z_]+|creation failed|retryable|no VM has agent|job failed`)
)

func timeOf(t *timestamppb.Timestamp) time.Time {
	if t == nil {
		return time.Time{}
	}
	return t.AsTime()
}

// inOrder returns the service's own events, oldest first.
func inOrder(events []*batchpb.StatusEvent) []*batchpb.StatusEvent {
	// A job can add an event with any text, by printing it.
	return slices.DeleteFunc(oldestFirst(events), func(e *batchpb.StatusEvent) bool { return strings.HasPrefix(e.GetType(), "RUNNABLE_") })
}

func oldestFirst(events []*batchpb.StatusEvent) []*batchpb.StatusEvent {
	return slices.SortedStableFunc(slices.Values(events), func(a, b *batchpb.StatusEvent) int {
		return timeOf(a.GetEventTime()).Compare(timeOf(b.GetEventTime()))
	})
}

// trouble is what an event says stands in a job's way.
type trouble struct {
	cause     executor.Cause // Quota, Capacity, NotStarted for any other error, or empty
	message   string
	queued    bool // it keeps the job QUEUED, so it is over when the job is not
	shortages []shortage
}

// shortage is a quota that an event names. What the event leaves out is zero.
type shortage struct {
	resources.Quota
	wanted int64
}

func troubleIn(text string) trouble {
	switch {
	case strings.Contains(text, "inadequate quotas"):
		text, _, _ = strings.Cut(text, ", next schedule time") // which is new each time
		return trouble{executor.Quota, text, true, shortagesIn(text)}
	case exceededPattern.MatchString(text):
		return trouble{cause: executor.Quota, message: text, shortages: shortagesIn(text)}
	case strings.Contains(text, "RESOURCE_POOL_EXHAUSTED") || strings.Contains(text, "does not have enough resources"):
		return trouble{cause: executor.Capacity, message: text}
	case strings.Contains(strings.ToLower(text), "no vm has agent reporting"):
		return trouble{cause: executor.NotStarted, message: text +
			" (check that the job's service account has roles/batch.agentReporter, and that its network reaches Google's APIs)"}
	case errorPattern.MatchString(text):
		return trouble{cause: executor.NotStarted, message: text}
	}
	return trouble{}
}

func shortagesIn(text string) (shortages []shortage) {
	number := func(text string) int64 {
		figure, _ := strconv.ParseFloat(text, 64)
		return limitOf(figure)
	}
	for _, m := range quotaPattern.FindAllStringSubmatch(text, -1) {
		shortages = append(shortages, shortage{resources.Quota{Metric: m[1], Limit: number(m[2]), Usage: number(m[3])}, number(m[4])})
	}
	return shortages
}

// hopeless reports whether a quota would be too small even if nothing else used it.
func (t trouble) hopeless() bool {
	return slices.ContainsFunc(t.shortages, func(s shortage) bool { return s.Limit == 0 || s.wanted > s.Limit })
}

func (t trouble) String() string {
	if t.hopeless() {
		return t.message + " (waiting will not help: raise the quota, ask for less, or use another region)"
	}
	return t.message
}

// exit is the end of one attempt of a task.
type exit struct {
	code  int // 0: not known
	event string
}

func exitIn(text string) exit {
	m := exitPattern.FindStringSubmatch(text)
	if m == nil {
		return exit{}
	}
	code, _ := strconv.Atoi(m[1])
	return exit{code, m[0]}
}

func zoneIn(text string) string {
	if m := zonePattern.FindStringSubmatch(text); m != nil {
		return m[1]
	}
	return ""
}

// history is what a job's events say.
type history struct {
	started, ended time.Time
	stopped        time.Time // when it was told to cancel
	deletedLive    bool
	trouble        trouble // the latest that the job has not got past
	exit           exit    // of the task that the job failed for
	zone           string  // of that task
	last           string  // the latest text
}

func historyOf(events []*batchpb.StatusEvent) history {
	var h history
	for _, event := range inOrder(events) {
		text := event.GetDescription()
		if m := transitionPattern.FindStringSubmatch(text); m != nil {
			h.pass(m[1], m[2], timeOf(event.GetEventTime()))
		}
		if h.last = text; exitIn(text).code != 0 {
			h.exit, h.zone = exitIn(text), zoneIn(text)
		} else if t := troubleIn(text); t.cause != "" {
			h.trouble = t
		}
	}
	return h
}

func (h *history) pass(from, to string, at time.Time) {
	first := func(t *time.Time) {
		if t.IsZero() {
			*t = at
		}
	}
	switch to {
	case "SCHEDULED":
		if h.trouble.queued {
			h.trouble = trouble{}
		}
	case "RUNNING":
		first(&h.started)
		h.trouble, h.exit = trouble{}, exit{}
	case "CANCELLATION_IN_PROGRESS":
		first(&h.stopped)
	case "SUCCEEDED", "FAILED", "CANCELLED":
		first(&h.ended)
	case "DELETION_IN_PROGRESS":
		first(&h.stopped)
		h.deletedLive = from != "SUCCEEDED" && from != "FAILED" && from != "CANCELLED"
	}
}

// task is what is kept of one of the service's tasks. The zero task has not been seen.
type task struct {
	state          batchpb.TaskStatus_State
	started, ended time.Time
	runs           int
	exit           exit
	zone           string
	used           usage
}

func (t task) over() bool { return t.state >= batchpb.TaskStatus_FAILED }

func taskFrom(status *batchpb.TaskStatus) task {
	t := task{state: status.GetState()}
	for _, event := range inOrder(status.GetStatusEvents()) {
		text, at := event.GetDescription(), timeOf(event.GetEventTime())
		if zone := zoneIn(text); zone != "" {
			t.zone = zone
		}
		switch code := int(event.GetTaskExecution().GetExitCode()); {
		case code != 0:
			t.exit = exit{code, text}
		case exitIn(text).code != 0:
			t.exit = exit{exitIn(text).code, text}
		case event.GetTaskState() == batchpb.TaskStatus_RUNNING || strings.Contains(text, " to RUNNING"):
			t.exit = exit{} // an earlier attempt's
			if t.runs++; t.runs == 1 {
				t.started = at
			}
		}
		if t.over() {
			t.ended = at
		}
	}
	if problem := problemIn(status.GetStatusEvents()); problem != "" {
		t.exit.event = problem + ": " + t.exit.event
	}
	var turns int
	// A turn that lost its VM reported nothing, and the others' time is not the task's.
	if t.used, turns = usageIn(status.GetStatusEvents()); t.over() && turns < t.runs {
		t.used.cpuTime = 0
	}
	return t
}

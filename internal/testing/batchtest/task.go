package batchtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"cloud.google.com/go/batch/apiv1/batchpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

const (
	exitUnexplained = 50000
	exitPreempted   = 50001
	exitTimeout     = 50005
)

var exitReasons = map[int]string{
	exitPreempted: " due to Spot VM preemption",
	50002:         " due to Batch no longer receives VM updates",
	50003:         " due to VM is rebooted during task execution",
	50004:         " due to tasks cannot be canceled",
	exitTimeout:   " due to task runs over the maximum runtime",
	50006:         " due to VM is recreated during task execution",
}

type task struct {
	index  int
	state  batchpb.TaskStatus_State
	events []*batchpb.StatusEvent
}

func (t *task) snapshot(j *job) *batchpb.Task {
	return &batchpb.Task{
		Name:   fmt.Sprintf("%s/tasks/%d", j.group().GetName(), t.index),
		Status: &batchpb.TaskStatus{State: t.state, StatusEvents: newestFirst(t.events)},
	}
}

func (t *task) move(j *job, to batchpb.TaskStatus_State, code int) string {
	event := &batchpb.StatusEvent{
		Type: "STATUS_CHANGED", EventTime: timestamppb.Now(), TaskState: to,
		Description: fmt.Sprintf("Task state is updated from %s to %s on zones/%s/instances/%d", t.state, to, j.zone(), 1000+t.index),
	}
	if code != 0 {
		event.Description += fmt.Sprintf("%s with exit code %d.", exitReasons[code], code)
		event.TaskExecution = &batchpb.TaskExecution{ExitCode: int32(code)}
	}
	t.state, t.events = to, append(t.events, event)
	return event.GetDescription()
}

func (s *Server) runTask(ctx context.Context, j *job, t *task, barriers []barrier) {
	spec := j.group().GetTaskSpec()
	for attempt := 0; ctx.Err() == nil; attempt++ {
		s.locked(func() {
			t.move(j, batchpb.TaskStatus_ASSIGNED, 0)
			j.advance(batchpb.JobStatus_RUNNING, "")
			t.move(j, batchpb.TaskStatus_RUNNING, 0)
		})
		if j.fate.Busy {
			j.awaitRelease(ctx)
		}
		var code int
		if attempt < len(j.fate.Exits) && ctx.Err() == nil {
			code = j.fate.Exits[attempt]
		} else {
			code = (&vm{server: s, job: j, index: t.index, attempt: attempt}).runAll(ctx, barriers)
		}
		again := code != 0 && ctx.Err() == nil && attempt < int(spec.GetMaxRetryCount()) && retries(spec, code)
		s.locked(func() {
			switch {
			case j.preempted:
				s.failTask(j, t, exitPreempted)
			case code == 0:
				t.move(j, batchpb.TaskStatus_SUCCEEDED, 0)
			case again:
				t.move(j, batchpb.TaskStatus_PENDING, code)
			default:
				s.failTask(j, t, code)
			}
		})
		if !again {
			return
		}
	}
}

func (s *Server) failTask(j *job, t *task, code int) {
	event := t.move(j, batchpb.TaskStatus_FAILED, code)
	if j.failure == "" {
		j.failure = fmt.Sprintf("Job failed due to task failure. Specifically, task with index %d failed due to the "+
			"following task event: %q", t.index, event)
	}
	if s.config.FailEarly {
		j.advance(batchpb.JobStatus_FAILED, j.failure)
	}
	if s.config.FailFast {
		j.stop()
	}
}

func retries(spec *batchpb.TaskSpec, code int) bool {
	for _, policy := range spec.GetLifecyclePolicies() {
		listed := slices.Contains(policy.GetActionCondition().GetExitCodes(), int32(code))
		return listed == (policy.GetAction() == batchpb.LifecyclePolicy_RETRY_TASK)
	}
	return true
}

// barrier takes the strict reading of what is undocumented: it waits even for a task that has failed.
type barrier struct {
	missing *atomic.Int64
	open    chan struct{}
}

func newBarriers(group *batchpb.TaskGroup) []barrier {
	barriers := make([]barrier, len(group.GetTaskSpec().GetRunnables()))
	for i := range barriers {
		barriers[i] = barrier{missing: new(atomic.Int64), open: make(chan struct{})}
		barriers[i].missing.Store(int64(taskCount(group)))
	}
	return barriers
}

func (b barrier) wait(ctx context.Context) int {
	if b.missing.Add(-1) == 0 {
		close(b.open)
	}
	select {
	case <-b.open:
		return 0
	case <-ctx.Done():
		return exitUnexplained
	}
}

// runAll runs the task's runnables in order, and returns the first failure's exit code.
func (v *vm) runAll(ctx context.Context, barriers []barrier) (code int) {
	spec := v.job.group().GetTaskSpec()
	if limit := spec.GetMaxRunDuration(); limit != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limit.AsDuration())
		defer cancel()
	}
	for i, runnable := range spec.GetRunnables() {
		if code != 0 && !runnable.GetAlwaysRun() {
			continue
		}
		var result int
		switch {
		case ctx.Err() != nil:
			result = exitUnexplained
		case runnable.GetBarrier() != nil:
			result = barriers[i].wait(ctx)
		default:
			result = v.run(ctx, runnable)
		}
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return exitTimeout
		}
		if code == 0 && !runnable.GetIgnoreExitStatus() {
			code = result
		}
	}
	return code
}

package googlebatch

import (
	"cmp"
	"path"
	"time"

	"cloud.google.com/go/batch/apiv1/batchpb"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/tally"
)

// base is what the job and its tasks have in common.
func (v *snapshot) base() executor.Status {
	s := v.status(v.id)
	s.NativeIDs = []string{path.Base(v.job.GetName())}
	s.Submitted, s.MachineType = timeOf(v.job.GetCreateTime()), v.machineType()
	return s
}

func (v *snapshot) jobStatus() executor.Status {
	s := v.progress()
	used, _ := v.usage()
	if !v.HasTasks && v.size() == 1 {
		used = v.tasks[0].used // that of its turns so far
	}
	describeUsage(&s, used)
	return s
}

// describeUsage names the GPU only once it has been had.
func describeUsage(s *executor.Status, used usage) {
	s.CPUTime, s.PeakMemory, s.GPUType = used.cpuTime, used.peak, ""
	if !s.Started.IsZero() {
		s.GPUType = s.Resources.GPU.Type
	}
}

// progress is decided by the job's own state first: it may have no tasks yet, or never get any.
func (v *snapshot) progress() executor.Status {
	s := v.base()
	s.Started, s.Zone, s.Resumes = v.startedAt(), v.zoneOf(0), max(v.tasks[0].runs-1, 0)
	if !v.over() {
		v.describeLive(&s)
		return s
	}
	switch {
	case v.state() == batchpb.JobStatus_SUCCEEDED:
		// Whatever earlier attempts exited with.
		s.State, s.ExitCode = executor.Succeeded, 0
		if v.HasTasks {
			s.Tasks.Succeeded = v.size()
		}
	case v.HasTasks:
		v.sumUpTasks(&s)
	default:
		v.describeEnd(&s)
	}
	s.Started, s.Ended = v.startedAt(), v.endedAt()
	return s
}

func (v *snapshot) describeLive(s *executor.Status) {
	waiting := v.state() == batchpb.JobStatus_QUEUED || v.state() == batchpb.JobStatus_SCHEDULED
	betweenTurns := v.Resumable && v.count(batchpb.TaskStatus_PENDING, batchpb.TaskStatus_ASSIGNED) > 0
	_, knownState := batchpb.JobStatus_State_name[int32(v.state())]
	switch {
	case !knownState:
		s.State, s.Cause, s.Message = executor.Pending, executor.Queued, "the service reports state "+v.state().String()
	case s.Started.IsZero() || betweenTurns || (waiting && !v.HasTasks):
		v.describeWait(s)
	default:
		s.State = executor.Running
	}
	if isStopping(v.state()) {
		s.Message = v.state().String()
	}
	if v.HasTasks {
		s.Tasks = v.liveCounts()
	}
}

func (v *snapshot) describeWait(s *executor.Status) {
	s.State, s.Cause, s.Message = executor.Pending, executor.Queued, v.trouble.String()
	if cause := v.trouble.cause; cause == executor.Quota || cause == executor.Capacity {
		// Tasks that wait beside running ones will get their VMs in turn.
		s.Cause, s.Blocked = cause, v.trouble.hopeless() && v.count(batchpb.TaskStatus_RUNNING) == 0
	}
	if s.Message == "" && v.state() == batchpb.JobStatus_SCHEDULED {
		s.Message = "SCHEDULED: its VMs are being created"
	}
}

// liveCounts costs no call. While a job is being canceled, a task that the service calls failed may be a canceled one.
func (v *snapshot) liveCounts() executor.Counts {
	c := executor.Counts{
		Running: v.count(batchpb.TaskStatus_RUNNING), Succeeded: v.count(batchpb.TaskStatus_SUCCEEDED),
		Failed: v.count(batchpb.TaskStatus_FAILED),
	}
	if v.canceled() {
		own := 0
		for _, t := range v.tasks {
			if v.failedByItself(t) {
				own++
			}
		}
		c.Failed, c.Canceled = min(own, c.Failed), max(c.Failed-own, 0)
	}
	c.Pending = max(v.size()-c.Running-c.Succeeded-c.Failed-c.Canceled, 0)
	return c
}

// failedByItself tells a failure from a cancellation, for which the service has no task state.
func (v *snapshot) failedByItself(t task) bool {
	return t.state == batchpb.TaskStatus_FAILED && !v.placeholder() &&
		(!v.canceled() || (t.exit.code != 0 && t.ended.Before(v.stopped)))
}

// firstFailed is the task that failed earliest. On several nodes, the others fail because of it.
func (v *snapshot) firstFailed() (first task, found bool) {
	for position := range v.size() {
		if t := v.tasks[position]; v.failedByItself(t) && (!found || t.ended.Before(first.ended)) {
			first, found = t, true
		}
	}
	return first, found
}

func (v *snapshot) describeEnd(s *executor.Status) {
	first, failed := v.firstFailed()
	switch {
	case v.canceled() && (!failed || v.size() == 1):
		s.State = executor.Canceled
	case v.exit.code != 0 && v.size() == 1 && !v.Resumable && !v.explainsInTask():
		v.failure(v.exit.code, v.exit.event).apply(s)
	case failed && first.exit.code != 0:
		v.failure(first.exit.code, first.exit.event).apply(s)
	case v.exit.code != 0:
		v.failure(v.exit.code, v.exit.event).apply(s)
	default:
		v.jobFailure(!v.startedAt().IsZero()).apply(s)
	}
}

// explainsInTask reports whether the job has failed in a way of which its task's events may say more.
func (v *snapshot) explainsInTask() bool {
	return v.Files && (v.exit.code == exitMissingOutput || v.exit.code == exitNotStarted)
}

// jobFailure is why work failed that has no exit code.
func (v *snapshot) jobFailure(begun bool) failure {
	const slack = time.Minute
	f := failure{v.trouble.cause, cmp.Or(v.trouble.String(), v.last, "the service gives no reason"), -1}
	switch started := v.startedAt(); {
	case !started.IsZero() && v.endedAt().Sub(started) > maxRunTime-slack:
		f.cause = executor.TimedOut
	case begun:
		f.cause = executor.Lost
	case f.cause == "":
		f.cause = executor.NotStarted
	}
	return f
}

func (v *snapshot) sumUpTasks(s *executor.Status) {
	sum := tally.New(v.size())
	for position := range v.size() {
		var t executor.Status
		v.describeTask(&t, position, true)
		sum.Move(v.index(position), executor.Pending, t)
	}
	sum.Apply(s, v.canceled())
	// Tasks that the service gave up on must not hide the failure that made it.
	if first, failed := v.firstFailed(); failed && s.Cause == executor.NotStarted && v.known(batchpb.TaskStatus_UNEXECUTED) > 0 {
		f := v.failure(first.exit.code, first.exit.event)
		s.Cause, s.ExitCode = f.cause, f.exitCode
	}
}

// taskStatus is given the result of over, which is not cheap.
func (v *snapshot) taskStatus(base executor.Status, position int, over bool) executor.Status {
	s := base
	s.ID = v.id.Task(v.index(position))
	v.describeTask(&s, position, over)
	describeUsage(&s, v.tasks[position].used)
	return s
}

func (v *snapshot) describeTask(s *executor.Status, position int, over bool) {
	t := v.tasks[position]
	s.Started, s.Zone, s.ExitCode = t.started, t.zone, -1
	switch {
	case t.state == batchpb.TaskStatus_SUCCEEDED || v.state() == batchpb.JobStatus_SUCCEEDED:
		s.State, s.ExitCode = executor.Succeeded, 0
		s.Started = cmp.Or(s.Started, v.startedAt())
	case v.failedByItself(t):
		v.failure(t.exit.code, cmp.Or(t.exit.event, "the service gives no exit code")).apply(s)
	case v.canceled() && (over || t.over()):
		s.State = executor.Canceled
	case over:
		// A task that cannot be read may have run, if the job says that some did.
		unread := t.state == batchpb.TaskStatus_STATE_UNSPECIFIED && !v.startedAt().IsZero()
		v.jobFailure(t.runs > 0 || t.state == batchpb.TaskStatus_RUNNING || unread).apply(s)
	case t.state == batchpb.TaskStatus_RUNNING:
		s.State = executor.Running
	default:
		v.describeWait(s)
	}
	if s.State.Done() {
		s.Ended = cmp.Or(t.ended, v.endedAt())
	}
}

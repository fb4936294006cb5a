package googlebatch_test

import (
	"testing"
	"time"

	"cloud.google.com/go/batch/apiv1/batchpb"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/batchtest"
	"github.com/muster/muster/resources"
)

func withTasks(n int) executor.Job {
	job := plain
	job.Tasks = make([]executor.Task, n)
	return job
}

func exited(code string) *batchpb.TaskStatus {
	return taskIn(batchpb.TaskStatus_FAILED, "from ASSIGNED to RUNNING", "from RUNNING to FAILED with exit code "+code+".")
}

func TestTasksCostNoCallEach(t *testing.T) {
	l := newLab(t, fated(succeeding))
	job := withTasks(1536)
	job.Pack = executor.Pack{Allocations: 2, Slots: 4}
	id := l.submit(job)
	require.Equal(t, executor.Counts{Succeeded: 1536}, l.succeeds(id).Tasks)
	require.Zero(t, l.server.Calls("ListTasks"), "the job's own counts are enough")

	ids := make([]executor.ID, len(job.Tasks))
	for i := range ids {
		ids[i] = id.Task(i)
	}
	require.Equal(t, map[string]int{"GetJob": 1, "ListTasks": 4}, l.callsFor(executor.Succeeded, ids...))
	require.Equal(t, map[string]int{"GetJob": 1}, l.callsFor(executor.Succeeded, ids...))
	require.Equal(t, map[string]int{"GetJob": 1, "GetTask": 1}, l.reopened().callsFor(executor.Succeeded, ids[700]))
}

func TestOnlyKeepsTheCallersIndices(t *testing.T) {
	l := newLab(t, fated(stuck))
	job := withTasks(100)
	job.Only = []int{99, 7}
	id := l.stage(job, begun(failed), taskIn(batchpb.TaskStatus_SUCCEEDED), exited("4"))
	l.is(id.Task(7), executor.Succeeded, "")
	require.Equal(t, 4, l.is(id.Task(99), executor.Failed, executor.Exited).ExitCode)
	require.Contains(t, l.is(id, executor.Failed, executor.Exited).Message, "task 99")
	_, err := l.ex.Status(l.ctx, id.Task(0))
	require.ErrorIs(t, err, executor.ErrNotFound)
	_, err = l.ex.Logs(l.ctx, id.Task(1), executor.LogOptions{})
	require.ErrorIs(t, err, executor.ErrNotFound)
	require.ErrorIs(t, l.ex.Cancel(l.ctx, id.Task(1)), executor.ErrNotFound)
}

func TestTasksThatAreMissingForAWhile(t *testing.T) {
	config := fated(busy)
	config.HideTasks = true
	l := newLab(t, config)
	id := l.submit(withTasks(5))
	l.await(id, func(s executor.Status) bool { return s.Tasks.Running == 5 })
	l.is(id.Task(0), executor.Pending, executor.Queued)
	require.Len(t, l.list(executor.Filter{TasksOf: id}), 5)
	l.server.Release()
	require.NotZero(t, l.succeeds(id.Task(0)).Started)
}

// The service does not say what one task's failure does to the others, or when the job turns FAILED.
func TestEveryTaskIsAccountedForEitherWay(t *testing.T) {
	needProcesses(t)
	for name, test := range map[string]struct {
		config batchtest.Config
		want   executor.Counts
	}{
		"the others run on":     {batchtest.Config{}, executor.Counts{Failed: 1, Succeeded: 2}},
		"the job fails at once": {batchtest.Config{FailEarly: true}, executor.Counts{Failed: 1, Succeeded: 2}},
		"the others never run":  {batchtest.Config{FailFast: true}, executor.Counts{Failed: 3}},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, test.config)
			job := shell(`[ $MUSTER_TASK != 0 ] || exit 5`)
			job.Tasks, job.Pack.Slots = make([]executor.Task, 3), 1
			id := l.submit(job)
			s := l.ends(id, executor.Failed, executor.Exited)
			require.Equal(t, test.want, s.Tasks)
			require.Equal(t, 5, s.ExitCode)
			if test.config.FailFast {
				l.is(id.Task(2), executor.Failed, executor.NotStarted)
			}
		})
	}
}

func TestTasksThatNeverReportAreGivenUp(t *testing.T) {
	l := newLab(t, fated(stuck))
	tasks := []*batchpb.TaskStatus{exited("1"), taskIn(batchpb.TaskStatus_RUNNING, "from ASSIGNED to RUNNING"), taskIn(batchpb.TaskStatus_PENDING)}
	id := l.stage(withTasks(3), begun(failed), tasks...)
	l.is(id.Task(1), executor.Failed, executor.Lost)
	l.is(id.Task(2), executor.Failed, executor.NotStarted)
	require.Equal(t, executor.Counts{Failed: 3}, l.is(id, executor.Failed, executor.Exited).Tasks)

	id = l.stage(withTasks(3), begun(failed), tasks...)
	l.restage(id, func(job *batchpb.Job) { job.UpdateTime = timestamppb.Now() }, tasks...)
	require.Equal(t, executor.Counts{Failed: 1, Running: 1, Pending: 1}, l.is(id, executor.Running, "").Tasks)
}

func TestCancelTellsFailedTasksFromCanceledOnes(t *testing.T) {
	l := newLab(t, fated(stuck))
	history := begun(batchpb.JobStatus_CANCELLED, moved(running, batchpb.JobStatus_CANCELLATION_IN_PROGRESS))
	killed := exited("143")
	killed.StatusEvents[1].EventTime = timestamppb.New(minute(4))
	id := l.stage(withTasks(4), history, exited("2"), killed, taskIn(batchpb.TaskStatus_SUCCEEDED), taskIn(batchpb.TaskStatus_UNEXECUTED))
	require.Equal(t, executor.Counts{Failed: 1, Canceled: 2, Succeeded: 1}, l.is(id, executor.Canceled, "").Tasks)
	l.is(id.Task(0), executor.Failed, executor.Exited)
	l.is(id.Task(1), executor.Canceled, "")
}

func TestACancelBetweenReadingAJobAndItsTask(t *testing.T) {
	l := newLab(t, fated(stuck))
	id := l.stage(withTasks(1), begun(running), taskIn(batchpb.TaskStatus_RUNNING))
	job, killed := l.stored(id), exited("143")
	job.Status = begun(batchpb.JobStatus_CANCELLED, moved(running, batchpb.JobStatus_CANCELLATION_IN_PROGRESS))
	killed.StatusEvents[1].EventTime = timestamppb.New(minute(4))
	l.server.Inject(batchtest.Fault{Method: "GetTask", Times: 1, Err: errBadGateway, Then: func() { l.server.Restore(job, killed) }})
	l.is(id.Task(0), executor.Canceled, "")
}

func TestTasksThatNeverRanDoNotHideTheFailure(t *testing.T) {
	l := newLab(t, fated(stuck))
	id := l.stage(withTasks(2), begun(failed), taskIn(batchpb.TaskStatus_UNEXECUTED), exited("4"))
	require.Equal(t, 4, l.is(id, executor.Failed, executor.Exited).ExitCode)
}

func TestOneTaskCannotBeCanceledAlone(t *testing.T) {
	l := newLab(t, fated(busy))
	id := l.submit(withTasks(2))
	l.running(id)
	err := l.ex.Cancel(l.ctx, id.Task(0))
	require.ErrorIs(t, err, resources.ErrUnsupported)
	require.ErrorContains(t, err, "cancel its job")
	require.Zero(t, l.server.Calls("CancelJob"))

	require.NoError(t, l.ex.Cancel(l.ctx, id.Task(0), id.Task(1)))
	require.Equal(t, executor.Counts{Canceled: 2}, l.ends(id, executor.Canceled, "").Tasks)
}

func TestResumeUsesTheServicesRetries(t *testing.T) {
	l := newLab(t, batchtest.Config{})
	job := needing(resources.Request{Walltime: 3 * time.Hour})
	job.Resume.Times = 3
	for name, test := range map[string]struct {
		exits   []int
		state   executor.State
		cause   executor.Cause
		resumes int
	}{
		"each way to ask for a turn": {[]int{75, 171, 50005, 0}, executor.Succeeded, "", 3},
		"out of turns":               {[]int{75, 75, 75, 75}, executor.Failed, executor.TimedOut, 3},
		"a failure of its own":       {[]int{75, 1}, executor.Failed, executor.Exited, 1},
		"preemption":                 {[]int{50001}, executor.Failed, executor.Preempted, 0},
	} {
		l.run(name, func(l *lab) {
			l.server.Configure(func(c *batchtest.Config) { *c = fated(batchtest.Fate{Exits: test.exits}) })
			require.Equal(l, test.resumes, l.ends(l.submit(job), test.state, test.cause).Resumes)
		})
	}
}

package googlebatch_test

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/batch/apiv1/batchpb"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/batchtest"
	"github.com/muster/muster/resources"
)

const (
	queued    = batchpb.JobStatus_QUEUED
	scheduled = batchpb.JobStatus_SCHEDULED
	running   = batchpb.JobStatus_RUNNING
	succeeded = batchpb.JobStatus_SUCCEEDED
	failed    = batchpb.JobStatus_FAILED
)

// created is when every staged job was, long ago. Its events follow a minute apart.
var created = time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC)

func minute(n int) time.Time { return created.Add(time.Duration(n) * time.Minute) }

func events(texts ...string) (list []*batchpb.StatusEvent) {
	for i, text := range texts {
		list = append(list, &batchpb.StatusEvent{Description: text, EventTime: timestamppb.New(minute(i + 1))})
	}
	return list
}

func moved(from, to batchpb.JobStatus_State) string {
	return fmt.Sprintf("Job state is set from %s to %s for job projects/1/locations/us-central1/jobs/j.", from, to)
}

func in(state batchpb.JobStatus_State, texts ...string) *batchpb.JobStatus {
	return &batchpb.JobStatus{State: state, StatusEvents: events(texts...)}
}

// begun is a job that started in its second minute.
func begun(state batchpb.JobStatus_State, texts ...string) *batchpb.JobStatus {
	return in(state, append([]string{moved(queued, scheduled), moved(scheduled, running)}, texts...)...)
}

func taskIn(state batchpb.TaskStatus_State, texts ...string) *batchpb.TaskStatus {
	return &batchpb.TaskStatus{State: state, StatusEvents: events(texts...)}
}

// stage puts a job on a server whose fate is stuck, with exactly that status and those tasks.
func (l *lab) stage(job executor.Job, s *batchpb.JobStatus, tasks ...*batchpb.TaskStatus) executor.ID {
	l.Helper()
	id := l.submit(job)
	l.restage(id, func(stored *batchpb.Job) {
		stored.Status, stored.CreateTime = s, timestamppb.New(created)
		stored.UpdateTime = timestamppb.New(minute(len(s.GetStatusEvents())))
	}, tasks...)
	return id
}

func (l *lab) stored(id executor.ID) *batchpb.Job {
	l.Helper()
	for _, job := range l.server.Jobs() {
		if strings.Contains(job.GetName(), string(id)) {
			return job
		}
	}
	require.FailNow(l, "no such job", id)
	return nil
}

func (l *lab) restage(id executor.ID, change func(*batchpb.Job), tasks ...*batchpb.TaskStatus) {
	job := l.stored(id)
	change(job)
	l.server.Restore(job, tasks...)
}

func (l *lab) is(id executor.ID, state executor.State, cause executor.Cause) executor.Status {
	l.Helper()
	s := l.status(id)
	require.Equal(l, fmt.Sprint(state, " ", cause), fmt.Sprint(s.State, " ", s.Cause), "%+v", s)
	return s
}

var plain = executor.Job{Command: []string{"true"}}

// report is a line of testdata/events.jsonl: a text of the real service's, and a model-labelled class.
type report struct{ Text, Where, Class string }

func TestEveryReportedText(t *testing.T) {
	data, err := os.ReadFile("testdata/events.jsonl")
	require.NoError(t, err)
	l := newLab(t, fated(stuck), func(o *options) { o.Poll = time.Millisecond })
	n := 0
	for line := range strings.Lines(string(data)) {
		var r report
		require.NoError(t, json.Unmarshal([]byte(line), &r))
		n++
		l.run(fmt.Sprint(n, "-", r.Where, "-", r.Class), func(l *lab) {
			switch {
			case r.Where == "rpc":
				checkCallError(l, r)
			case r.Class == "progress":
				checkProgress(l, r)
			case strings.Contains(r.Text, "exit code"):
				checkExit(l, r)
			default:
				checkTrouble(l, r)
			}
		})
	}
	require.Equal(t, 42, n)
}

func checkProgress(l *lab, r report) {
	if r.Where == "task" {
		s := l.is(l.stage(plain, begun(succeeded), taskIn(batchpb.TaskStatus_SUCCEEDED, r.Text)), executor.Succeeded, "")
		require.Equal(l, "us-central1-b", s.Zone)
		return
	}
	to := regexp.MustCompile(` to (\w+)`).FindStringSubmatch(r.Text)[1]
	want := map[string]struct {
		before *batchpb.JobStatus
		state  executor.State
		cause  executor.Cause
	}{
		"SCHEDULED":                {in(scheduled), executor.Pending, executor.Queued},
		"SCHEDULED_PENDING_QUEUED": {in(scheduled, batchtest.StockOut), executor.Pending, executor.Capacity},
		"QUEUED":                   {in(queued, batchtest.StockOut), executor.Pending, executor.Capacity},
		"RUNNING":                  {in(running, batchtest.StockOut), executor.Running, ""},
		"SUCCEEDED":                {begun(succeeded), executor.Succeeded, ""},
		"FAILED":                   {in(failed, batchtest.StockOut), executor.Failed, executor.Capacity},
		"CANCELLATION_IN_PROGRESS": {begun(batchpb.JobStatus_CANCELLATION_IN_PROGRESS), executor.Running, ""},
		"CANCELLED":                {begun(batchpb.JobStatus_CANCELLED), executor.Canceled, ""},
	}[to]
	want.before.StatusEvents = append(want.before.StatusEvents, &batchpb.StatusEvent{Description: r.Text, EventTime: timestamppb.New(minute(9))})
	if s := l.is(l.stage(plain, want.before), want.state, want.cause); want.state.Done() {
		require.Equal(l, minute(9), s.Ended)
	}
}

func checkExit(l *lab, r report) {
	cause := map[string]executor.Cause{
		"preempted": executor.Preempted, "node_failure": executor.NodeFailure, "timeout": executor.TimedOut,
		"image": executor.NotStarted, "exit": executor.Exited,
		"oom": executor.Exited, // 137 only means SIGKILL; the job's own script tells when that was for memory
	}[r.Class]
	code := regexp.MustCompile(`exit code (\d+)`).FindStringSubmatch(r.Text)[1]
	job := plain
	if r.Class == "image" {
		job = contained(job)
	}
	var ids []executor.ID
	if r.Where == "job" {
		ids = append(ids, l.stage(job, begun(failed, r.Text)))
	} else {
		task := taskIn(batchpb.TaskStatus_FAILED, r.Text)
		ids = append(ids, l.stage(job, begun(failed, moved(running, failed)), task))
		job.Tasks = make([]executor.Task, 1)
		id := l.stage(job, begun(failed, moved(running, failed)), task)
		ids = append(ids, id, id.Task(0))
	}
	for _, id := range ids {
		s := l.is(id, executor.Failed, cause)
		require.Contains(l, s.Message, "exit code "+code)
		require.Equal(l, "us-central1-b", s.Zone)
		if cause == executor.Exited {
			require.Equal(l, code, strconv.Itoa(s.ExitCode))
		} else {
			require.Equal(l, -1, s.ExitCode)
		}
	}
}

func checkTrouble(l *lab, r report) {
	waiting, failing := executor.Queued, executor.NotStarted
	if cause, ok := map[string]executor.Cause{"quota": executor.Quota, "stockout": executor.Capacity}[r.Class]; ok {
		waiting, failing = cause, cause
	}
	state, before := scheduled, []string{moved(queued, scheduled), r.Text}
	if strings.Contains(r.Text, "delay scheduling") {
		state, before = queued, before[1:]
	}
	words, _, _ := strings.Cut(r.Text, ", next schedule time")
	s := l.is(l.stage(plain, in(state, before...)), executor.Pending, waiting)
	require.Contains(l, s.Message, words)
	require.Equal(l, strings.Contains(r.Text, "Limit: 0.0"), strings.Contains(s.Message, "waiting will not help"))

	s = l.is(l.stage(plain, in(failed, append(before, moved(state, failed))...)), executor.Failed, failing)
	require.Contains(l, s.Message, words)
	require.Zero(l, s.Started)
}

func checkCallError(l *lab, r report) {
	defer l.server.Heal()
	switch {
	case r.Class == "progress":
		l.server.Inject(batchtest.Fault{Method: "GetTask", Err: status.Error(codes.NotFound, r.Text)})
		before := l.server.Calls("GetTask")
		l.is(l.stage(plain, begun(running)), executor.Running, "")
		require.Greater(l, l.server.Calls("GetTask"), before)
	case strings.Contains(r.Text, "already exists"):
		l.server.Inject(batchtest.Fault{Method: "CreateJob", Applied: true, Err: status.Error(codes.AlreadyExists, r.Text)})
		l.is(l.submit(plain), executor.Pending, executor.Queued)
	case r.Class == "permission":
		l.server.Inject(batchtest.Fault{Method: "CreateJob", Err: status.Error(codes.PermissionDenied, r.Text)})
		id, err := l.ex.Submit(l.ctx, plain)
		require.Empty(l, id)
		require.ErrorContains(l, err, r.Text)
		role := map[bool]string{true: "roles/iam.serviceAccountUser", false: "roles/batch.jobsEditor"}[strings.Contains(r.Text, "act as")]
		require.ErrorContains(l, err, role)
	default:
		l.server.Inject(batchtest.Fault{Method: "CreateJob", Err: status.Error(codes.InvalidArgument, r.Text)})
		id, err := l.ex.Submit(l.ctx, plain)
		require.Empty(l, id)
		require.ErrorIs(l, err, resources.ErrUnsatisfiable)
		require.ErrorContains(l, err, r.Text)
	}
}

func TestTheReasonForWaitingFollowsTheJob(t *testing.T) {
	l := newLab(t, fated(stuck))
	s := l.is(l.stage(plain, in(queued, batchtest.QuotaDelay)), executor.Pending, executor.Quota)
	require.Contains(t, s.Message, "Quota: SSD_TOTAL_GB, limit: 500, usage: 480, wanted: 30")
	require.NotContains(t, s.Message, "next schedule time", "that would make every poll a change")

	hopeless := strings.Replace(batchtest.QuotaDelay, "wanted: 30", "wanted: 600", 1)
	require.Contains(t, l.status(l.stage(plain, in(queued, hopeless))).Message, "raise the quota")

	l.is(l.stage(plain, in(scheduled, batchtest.QuotaDelay, moved(queued, scheduled))), executor.Pending, executor.Queued)
	s = l.is(l.stage(plain, in(queued, batchtest.QuotaDelay, moved(queued, scheduled), batchtest.StockOut, moved(scheduled, queued))),
		executor.Pending, executor.Capacity)
	require.Contains(t, s.Message, "us-west1-b")

	l.is(l.stage(plain, begun(queued, moved(running, queued), batchtest.QuotaDelay)), executor.Pending, executor.Quota)
	l.is(l.stage(plain, in(queued)), executor.Pending, executor.Queued)
	require.Contains(t, l.is(l.stage(plain, begun(99)), executor.Pending, executor.Queued).Message, "99")
}

func TestTimeInTheQueueIsApartFromTimeRunning(t *testing.T) {
	l := newLab(t, fated(stuck))
	job := needing(resources.Request{GPU: gpus(1, "t4")})
	history := in(succeeded, batchtest.QuotaDelay, moved(queued, scheduled), batchtest.StockOut, moved(scheduled, running),
		moved(running, succeeded), "a later remark")
	list := history.GetStatusEvents()
	list[0], list[3], list[4] = list[4], list[0], list[3]
	s := l.is(l.stage(job, history, taskIn(batchpb.TaskStatus_SUCCEEDED, "on zones/us-central1-f/instances/1")), executor.Succeeded, "")
	require.Equal(t, []time.Time{created, minute(4), minute(5)}, []time.Time{s.Submitted, s.Started, s.Ended})
	require.Equal(t, []string{"n1-standard-1", "us-central1-f", ""}, []string{s.MachineType, s.Zone, s.Message})

	reworded := in(succeeded, "began", "went on", "ended")
	reworded.RunDuration = durationpb.New(38 * time.Second)
	s = l.status(l.stage(job, reworded))
	require.Equal(t, []time.Time{minute(3).Add(-38 * time.Second), minute(3)}, []time.Time{s.Started, s.Ended})
}

func TestExitCodesBecomeCauses(t *testing.T) {
	l := newLab(t, batchtest.Config{})
	for code, want := range map[int]struct {
		cause    executor.Cause
		exitCode int
	}{
		1: {executor.Exited, 1}, 75: {executor.Exited, 75}, 125: {executor.Exited, 125}, 137: {executor.Exited, 137},
		170: {executor.NotStarted, -1}, 171: {executor.TimedOut, -1}, 172: {executor.OutOfMemory, 137}, 255: {executor.Exited, 255},
		50000: {executor.Lost, -1}, 50001: {executor.Preempted, -1}, 50002: {executor.NodeFailure, -1},
		50003: {executor.NodeFailure, -1}, 50004: {executor.NodeFailure, -1}, 50005: {executor.TimedOut, -1},
		50006: {executor.NodeFailure, -1}, 50099: {executor.Lost, -1},
	} {
		l.server.Configure(func(c *batchtest.Config) { *c = fated(batchtest.Fate{Exits: []int{code}}) })
		require.Equal(t, want.exitCode, l.ends(l.submit(plain), executor.Failed, want.cause).ExitCode, code)
	}
}

func TestTheFinalStateOutranksEarlierAttempts(t *testing.T) {
	l := newLab(t, fated(stuck))
	const preempted = "Task state is updated from RUNNING to PENDING on zones/us-central1-b/instances/1 due to Spot VM preemption with exit code 50001."
	for _, tasks := range [][]executor.Task{nil, make([]executor.Task, 1)} {
		job := plain
		job.Tasks = tasks
		id := l.stage(job, begun(succeeded, preempted, moved(running, succeeded)), taskIn(batchpb.TaskStatus_SUCCEEDED, preempted))
		require.Zero(t, l.is(id, executor.Succeeded, "").ExitCode)
		for i := range tasks {
			require.Zero(t, l.is(id.Task(i), executor.Succeeded, "").ExitCode)
		}
	}
	again := taskIn(batchpb.TaskStatus_FAILED, preempted, "from PENDING to RUNNING", "from RUNNING to FAILED with exit code 3.")
	require.Equal(t, 3, l.is(l.stage(plain, begun(failed), again), executor.Failed, executor.Exited).ExitCode)
}

func TestAFailureWithNoExitCode(t *testing.T) {
	l := newLab(t, fated(stuck))
	l.is(l.stage(plain, in(failed)), executor.Failed, executor.NotStarted)
	l.is(l.stage(plain, begun(failed, moved(running, failed))), executor.Failed, executor.Lost)

	fortnight := begun(failed, moved(running, failed))
	fortnight.StatusEvents[2].EventTime = timestamppb.New(minute(2 + 14*24*60))
	l.is(l.stage(plain, fortnight), executor.Failed, executor.TimedOut)
}

func TestAFinalStateOutranksAStaleReply(t *testing.T) {
	l := newLab(t, fated(stuck))
	id := l.stage(plain, begun(succeeded, moved(running, succeeded)))
	final := l.is(id, executor.Succeeded, "")
	l.restage(id, func(job *batchpb.Job) { job.Status = begun(running) })
	require.Equal(t, final, l.status(id))
}

package batchtest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/batch/apiv1/batchpb"
	"golang.org/x/sync/errgroup"
	logtype "google.golang.org/genproto/googleapis/logging/type"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// Texts of status events, as users of the real service have reported them.
const (
	QuotaDelay = "Quota checking process decided to delay scheduling for the job job-1 due to inadequate quotas " +
		"[Quota: SSD_TOTAL_GB, limit: 500, usage: 480, wanted: 30.], next schedule time 2024-04-17 14:32:34 -0700 PDT."
	StockOut = "VM in Managed Instance Group meets error: Batch Error: code - CODE_GCE_ZONE_RESOURCE_POOL_EXHAUSTED, " +
		"description - error count is 5, latest message example: Instance 'job-1-group0-0-abcd' creation failed: The zone " +
		"'projects/example-project/zones/us-west1-b' does not have enough resources available to fulfill the request."
)

// Fate is what becomes of a job. The zero Fate runs it.
type Fate struct {
	Events  []string // reported before it starts: a quota delay while QUEUED, any other while SCHEDULED
	Requeue bool     // it then goes back to QUEUED
	Stuck   bool     // it then waits for [Server.Release]
	Fail    bool     // it then fails, without ever having tasks
	Busy    bool     // its tasks are RUNNING, and do nothing until [Server.Release]
	Exits   []int    // the exit codes of each task's first attempts, which run nothing
}

// job's spec, region, fate and channels never change; the rest is guarded by Server.mu.
type job struct {
	spec     *batchpb.Job
	region   string
	fate     Fate
	released <-chan struct{}
	stop     context.CancelFunc
	done     chan struct{}

	state     batchpb.JobStatus_State
	events    []*batchpb.StatusEvent
	updated   *timestamppb.Timestamp
	tasks     []*task
	preempted bool
	failure   string // of the first task to fail
}

func (j *job) group() *batchpb.TaskGroup { return j.spec.GetTaskGroups()[0] }

func (j *job) ended() bool {
	return j.state == batchpb.JobStatus_SUCCEEDED || j.state == batchpb.JobStatus_FAILED ||
		j.state == batchpb.JobStatus_CANCELLED
}

func (j *job) report(kind, text string) {
	j.updated = timestamppb.Now()
	j.events = append(j.events, &batchpb.StatusEvent{Type: kind, Description: text, EventTime: j.updated})
}

func (j *job) move(to batchpb.JobStatus_State, why string) {
	j.report("STATUS_CHANGED", fmt.Sprintf("Job state is set from %s to %s for job %s.%s", j.state, to, j.spec.GetName(), why))
	j.state = to
}

// advance is move for the job's own progress, which a cancellation or a deletion overrides.
func (j *job) advance(to batchpb.JobStatus_State, why string) {
	if j.state != to && j.state <= batchpb.JobStatus_RUNNING {
		j.move(to, why)
	}
}

func (j *job) snapshot() *batchpb.Job {
	reply := proto.CloneOf(j.spec)
	reply.UpdateTime = cmp.Or(j.updated, reply.GetCreateTime())
	reply.Status = &batchpb.JobStatus{
		State: j.state, StatusEvents: newestFirst(j.events), TaskGroups: reply.GetStatus().GetTaskGroups(),
		RunDuration: reply.GetStatus().GetRunDuration(),
	}
	if len(j.tasks) > 0 {
		counts := map[string]int64{}
		for _, t := range j.tasks {
			counts[t.state.String()]++
		}
		policy := instancePolicy(j.spec)
		reply.Status.TaskGroups = map[string]*batchpb.JobStatus_TaskGroupStatus{"group0": {
			Counts: counts,
			Instances: []*batchpb.JobStatus_InstanceStatus{{
				MachineType:       cmp.Or(policy.GetMachineType(), "e2-highcpu-2"),
				ProvisioningModel: policy.GetProvisioningModel(),
			}},
		}}
	}
	return reply
}

func newestFirst(events []*batchpb.StatusEvent) []*batchpb.StatusEvent {
	events = slices.Clone(events)
	slices.Reverse(events)
	return events
}

func (j *job) field(name string) (string, bool) {
	switch name {
	case "status.state":
		return j.state.String(), true
	case "createTime":
		return j.spec.GetCreateTime().AsTime().Format(time.RFC3339Nano), true
	}
	value, ok := j.spec.GetLabels()[strings.TrimPrefix(name, "labels.")]
	return value, ok
}

func (j *job) zone() string {
	for _, location := range j.spec.GetAllocationPolicy().GetLocation().GetAllowedLocations() {
		if zone, ok := strings.CutPrefix(location, "zones/"); ok {
			return zone
		}
	}
	return j.region + "-b"
}

// startJob is called with s.mu held.
func (s *Server) startJob(region string, spec *batchpb.Job) *job {
	ctx, stop := context.WithCancel(s.ctx)
	j := &job{
		spec: spec, region: region, released: s.released, stop: stop, done: make(chan struct{}),
		state: batchpb.JobStatus_QUEUED,
	}
	if s.config.Fate != nil {
		j.fate = s.config.Fate(region, spec)
	}
	if problem := cmp.Or(SchedulingProblem(spec), s.config.Cloud.absence(region, spec)); problem != "" {
		j.fate = Fate{Events: []string{problem}, Fail: true}
	} else if delay := s.config.Cloud.quotaDelay(spec); delay != "" {
		j.fate.Events, j.fate.Stuck = append([]string{delay}, j.fate.Events...), true
	}
	s.running.Go(func() {
		defer close(j.done)
		defer stop()
		if s.schedule(ctx, j) {
			s.runTasks(ctx, j)
		}
		s.finish(j)
	})
	return j
}

func (s *Server) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// schedule plays the job's fate up to its start, and reports whether it starts.
func (s *Server) schedule(ctx context.Context, j *job) bool {
	s.locked(func() {
		for _, text := range j.fate.Events {
			if !strings.Contains(text, "inadequate quotas") {
				j.advance(batchpb.JobStatus_SCHEDULED, "")
			}
			j.report("OPERATIONAL_INFO", text)
		}
		if j.fate.Requeue {
			j.advance(batchpb.JobStatus_QUEUED, "")
		}
	})
	if j.fate.Stuck {
		j.awaitRelease(ctx)
	}
	if j.fate.Fail || ctx.Err() != nil {
		return false
	}
	for _, volume := range j.group().GetTaskSpec().GetVolumes() {
		labels := map[string]string{"job_uid": j.spec.GetUid(), "task_id": "action/STARTUP/0/0/group0"}
		s.add(logtype.LogSeverity_INFO, labels, time.Now(), "Start gcsfuse using mount point: "+volume.GetMountPath())
	}
	s.locked(func() {
		j.advance(batchpb.JobStatus_SCHEDULED, "")
		for i := range taskCount(j.group()) {
			j.tasks = append(j.tasks, &task{index: i, state: batchpb.TaskStatus_PENDING})
		}
	})
	return true
}

func (j *job) awaitRelease(ctx context.Context) {
	select {
	case <-j.released:
	case <-ctx.Done():
	}
}

func (s *Server) runTasks(ctx context.Context, j *job) {
	const mostAtOnce = 32 // of real processes
	var tasks errgroup.Group
	tasks.SetLimit(min(cmp.Or(int(j.group().GetParallelism()), mostAtOnce), mostAtOnce))
	barriers := newBarriers(j.group())
	for _, t := range j.tasks {
		tasks.Go(func() error {
			s.runTask(ctx, j, t, barriers)
			return nil
		})
	}
	_ = tasks.Wait()
}

func (s *Server) finish(j *job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	succeeded := len(j.tasks) > 0
	for _, t := range j.tasks {
		if t.state == batchpb.TaskStatus_PENDING {
			t.state = batchpb.TaskStatus_UNEXECUTED
		}
		succeeded = succeeded && t.state == batchpb.TaskStatus_SUCCEEDED
	}
	switch {
	case j.state == batchpb.JobStatus_CANCELLATION_IN_PROGRESS:
		j.move(batchpb.JobStatus_CANCELLED, "")
	case succeeded:
		j.advance(batchpb.JobStatus_SUCCEEDED, "")
	default:
		j.advance(batchpb.JobStatus_FAILED, j.failure)
	}
}

package batchtest

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/batch/apiv1/batchpb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
)

type batchService struct {
	batchpb.UnimplementedBatchServiceServer
	*Server
}

var resourceName = regexp.MustCompile(
	`^projects/([^/]+)/locations/([^/]+)(?:/jobs/([^/]+)(?:/taskGroups/group0(?:/tasks/(\d+))?)?)?$`)

type resource struct{ region, job, task string }

func (r resource) key() string { return r.region + "/" + r.job }

func parseName(name string) (resource, error) {
	m := resourceName.FindStringSubmatch(name)
	switch {
	case m == nil:
		return resource{}, invalid("malformed name %q", name)
	case m[1] != Project && m[1] != ProjectNumber:
		return resource{}, status.Errorf(codes.PermissionDenied, "Permission denied on resource project %s.", m[1])
	}
	return resource{region: m[2], job: m[3], task: m[4]}, nil
}

func invalid(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}

func notFound(name string) error {
	return status.Errorf(codes.NotFound, "Resource %q was not found", name)
}

func (s *Server) find(name string) (*job, resource, error) {
	r, err := parseName(name)
	if err != nil {
		return nil, r, err
	}
	if j := s.jobs[r.key()]; j != nil {
		return j, r, nil
	}
	return nil, r, notFound(name)
}

func (s *batchService) CreateJob(_ context.Context, req *batchpb.CreateJobRequest) (*batchpb.Job, error) {
	r, err := parseName(req.GetParent())
	if err != nil {
		return nil, err
	}
	if err := Validate(r.region, req); err != nil {
		return nil, err
	}
	r.job = req.GetJobId()
	name := fmt.Sprintf("projects/%s/locations/%s/jobs/%s", ProjectNumber, r.region, r.job)

	s.mu.Lock()
	defer s.mu.Unlock()
	first, repeated := s.repeats[req.GetRequestId()]
	if repeated && !s.config.RepeatExists {
		return first, nil
	}
	if repeated || s.jobs[r.key()] != nil {
		return nil, status.Errorf(codes.AlreadyExists, "Resource %q already exists", name)
	}
	spec := proto.CloneOf(req.GetJob())
	spec.Name, spec.CreateTime = name, timestamppb.Now()
	spec.Uid = r.job[:min(len(r.job), 15)] + "-" + uuid.NewString()[:23]
	spec.TaskGroups[0].Name = name + "/taskGroups/group0"
	j := s.startJob(r.region, spec)
	s.jobs[r.key()] = j
	reply := j.snapshot()
	if req.GetRequestId() != "" {
		s.repeats[req.GetRequestId()] = reply
	}
	return reply, nil
}

func (s *batchService) GetJob(_ context.Context, req *batchpb.GetJobRequest) (*batchpb.Job, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	j, _, err := s.find(req.GetName())
	if err != nil {
		return nil, err
	}
	return j.snapshot(), nil
}

func (s *batchService) ListJobs(_ context.Context, req *batchpb.ListJobsRequest) (*batchpb.ListJobsResponse, error) {
	r, err := parseName(req.GetParent())
	if err != nil {
		return nil, err
	}
	matches, err := parseFilter(req.GetFilter(), "status.state", "createTime")
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.config.Unreachable {
		return &batchpb.ListJobsResponse{Unreachable: []string{r.region}}, nil
	}
	var jobs []*job
	for _, j := range s.jobs {
		if j.region == r.region && !s.config.HideFromLists && matches(j.field) {
			jobs = append(jobs, j)
		}
	}
	order, descending := strings.CutSuffix(req.GetOrderBy(), " desc")
	slices.SortFunc(jobs, func(a, b *job) int { return cmp.Compare(a.spec.GetName(), b.spec.GetName()) })
	switch order {
	case "", "name":
	case "create_time":
		slices.SortStableFunc(jobs, func(a, b *job) int {
			return a.spec.GetCreateTime().AsTime().Compare(b.spec.GetCreateTime().AsTime())
		})
	default:
		return nil, invalid("cannot order by %q", req.GetOrderBy())
	}
	if descending {
		slices.Reverse(jobs)
	}
	reply := &batchpb.ListJobsResponse{}
	jobs, reply.NextPageToken, err = page(s.config, jobs, batchPage, req.GetPageSize(), req.GetPageToken())
	for _, j := range jobs {
		reply.Jobs = append(reply.Jobs, j.snapshot())
	}
	return reply, err
}

func (s *Server) visibleTasks(j *job) []*task {
	if s.config.HideTasks && !j.ended() {
		return nil
	}
	return j.tasks
}

func (s *batchService) GetTask(_ context.Context, req *batchpb.GetTaskRequest) (*batchpb.Task, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	j, r, err := s.find(req.GetName())
	if err != nil {
		return nil, err
	}
	tasks := s.visibleTasks(j)
	index, err := strconv.Atoi(r.task)
	if err != nil || index >= len(tasks) {
		return nil, notFound(req.GetName())
	}
	return tasks[index].snapshot(j), nil
}

func (s *batchService) ListTasks(_ context.Context, req *batchpb.ListTasksRequest) (*batchpb.ListTasksResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	j, r, err := s.find(req.GetParent())
	if err != nil {
		return nil, err
	}
	if s.config.Unreachable {
		return &batchpb.ListTasksResponse{Unreachable: []string{r.region}}, nil
	}
	tasks := slices.Clone(s.visibleTasks(j))
	if req.GetFilter() != "" {
		state, ok := strings.CutPrefix(req.GetFilter(), "State=")
		if !ok {
			return nil, invalid("the only filter is State=STATE")
		}
		tasks = slices.DeleteFunc(tasks, func(t *task) bool { return t.state.String() != state })
	}
	slices.Reverse(tasks) // no order is promised
	reply := &batchpb.ListTasksResponse{}
	tasks, reply.NextPageToken, err = page(s.config, tasks, batchPage, req.GetPageSize(), req.GetPageToken())
	for _, t := range tasks {
		reply.Tasks = append(reply.Tasks, t.snapshot(j))
	}
	return reply, err
}

// CancelJob takes the strict reading of what is undocumented: only a live or a cancelled job can be cancelled.
func (s *batchService) CancelJob(_ context.Context, req *batchpb.CancelJobRequest) (*longrunningpb.Operation, error) {
	if err := validateRequestID(req.GetRequestId()); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	j, _, err := s.find(req.GetName())
	if err != nil {
		return nil, err
	}
	switch j.state {
	case batchpb.JobStatus_QUEUED, batchpb.JobStatus_SCHEDULED, batchpb.JobStatus_RUNNING:
		j.move(batchpb.JobStatus_CANCELLATION_IN_PROGRESS, "")
		j.stop()
	case batchpb.JobStatus_CANCELLED:
	default:
		return nil, status.Errorf(codes.FailedPrecondition, "a job in state %s cannot be cancelled", j.state)
	}
	return operation(j), nil
}

func (s *batchService) DeleteJob(_ context.Context, req *batchpb.DeleteJobRequest) (*longrunningpb.Operation, error) {
	if err := validateRequestID(req.GetRequestId()); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	j, r, err := s.find(req.GetName())
	if err != nil {
		return nil, err
	}
	if j.state == batchpb.JobStatus_DELETION_IN_PROGRESS {
		return nil, status.Error(codes.FailedPrecondition, "the job is already being deleted")
	}
	j.move(batchpb.JobStatus_DELETION_IN_PROGRESS, "")
	j.stop()
	delay := time.After(s.config.DeleteDelay)
	s.running.Go(func() {
		<-j.done
		select {
		case <-delay:
		case <-s.ctx.Done():
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.jobs, r.key())
	})
	return operation(j), nil
}

func operation(j *job) *longrunningpb.Operation {
	return &longrunningpb.Operation{
		Name: fmt.Sprintf("projects/%s/locations/%s/operations/%s", ProjectNumber, j.region, uuid.NewString()),
	}
}

// Restore adds or replaces a job, which then stays as it is given, and so do its tasks.
func (s *Server) Restore(saved *batchpb.Job, tasks ...*batchpb.TaskStatus) {
	r, err := parseName(saved.GetName())
	if err != nil {
		s.t.Fatal(err)
	}
	j := &job{
		region: r.region, spec: saved, state: saved.GetStatus().GetState(), events: saved.GetStatus().GetStatusEvents(),
		updated: saved.GetUpdateTime(), stop: func() {}, done: make(chan struct{}),
	}
	close(j.done)
	for i, t := range tasks {
		j.tasks = append(j.tasks, &task{index: i, state: t.GetState(), events: t.GetStatusEvents()})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.jobs[r.key()] = j
}

// Jobs returns every job that exists, in order of name.
func (s *Server) Jobs() []*batchpb.Job {
	s.mu.Lock()
	defer s.mu.Unlock()
	var jobs []*batchpb.Job
	for _, j := range s.jobs {
		jobs = append(jobs, j.snapshot())
	}
	slices.SortFunc(jobs, func(a, b *batchpb.Job) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return jobs
}

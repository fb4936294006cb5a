package googlebatch

import (
	"cmp"
	"path"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/batch/apiv1/batchpb"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/jobenv"
)

// How long after its last change a job that has ended may keep its tasks from being final.
const (
	tasksLag     = 10 * time.Minute // they cannot be read yet, or have not begun
	tasksRunning = time.Hour        // they still run, and have no longer limit of their own
)

// snapshot is one reading of a job, with what is known of its tasks.
type snapshot struct {
	id  executor.ID
	job *batchpb.Job
	record
	history
	tasks map[int]task // by the service's index
	now   time.Time
}

// snapshotOf fails with executor.ErrNotFound for a job that has been forgotten and is not gone yet.
func snapshotOf(id executor.ID, job *batchpb.Job) (*snapshot, error) {
	v := &snapshot{id: id, job: job, history: historyOf(job.GetStatus().GetStatusEvents()), now: time.Now()}
	if v.state() == batchpb.JobStatus_DELETION_IN_PROGRESS && (!v.deletedLive || v.placeholder()) {
		return nil, executor.ErrNotFound
	}
	var err error
	v.record, err = recordOf(job)
	return v, err
}

func (v *snapshot) state() batchpb.JobStatus_State { return v.job.GetStatus().GetState() }

func hasEnded(state batchpb.JobStatus_State) bool {
	return state == batchpb.JobStatus_SUCCEEDED || state == batchpb.JobStatus_FAILED || state == batchpb.JobStatus_CANCELLED
}

func isStopping(state batchpb.JobStatus_State) bool {
	return state == batchpb.JobStatus_CANCELLATION_IN_PROGRESS || state == batchpb.JobStatus_DELETION_IN_PROGRESS
}

// placeholder reports whether the job only holds the place of one that was canceled before it arrived.
func (v *snapshot) placeholder() bool { return v.job.GetLabels()[placeholderLabel] != "" }

func (v *snapshot) canceled() bool {
	return v.state() == batchpb.JobStatus_CANCELLED || isStopping(v.state()) || v.placeholder()
}

// size is the number of the service's tasks.
func (v *snapshot) size() int {
	group := groupOf(v.job)
	return cmp.Or(len(group.GetTaskEnvironments()), int(group.GetTaskCount()), 1)
}

// index is muster's index of the task at a position among the service's.
func (v *snapshot) index(position int) int {
	if environments := groupOf(v.job).GetTaskEnvironments(); position < len(environments) {
		if index, err := strconv.Atoi(environments[position].GetVariables()[jobenv.Task]); err == nil {
			return index
		}
	}
	return position
}

// position undoes index, which ascends.
func (v *snapshot) position(index int) (int, bool) {
	position := sort.Search(v.size(), func(position int) bool { return v.index(position) >= index })
	return position, v.HasTasks && position < v.size() && v.index(position) == index
}

// count is how many tasks the job itself says are in those states.
func (v *snapshot) count(states ...batchpb.TaskStatus_State) (n int) {
	for _, state := range states {
		n += int(v.job.GetStatus().GetTaskGroups()[taskGroup].GetCounts()[state.String()])
	}
	return n
}

// known is how many of the tasks that have been read are.
func (v *snapshot) known(states ...batchpb.TaskStatus_State) (n int) {
	for _, t := range v.tasks {
		if slices.Contains(states, t.state) {
			n++
		}
	}
	return n
}

// tasksCurrent reports whether reading the tasks again would tell nothing new. Unless they are retried, tasks only
// move forwards, so equal counts mean equal states.
func (v *snapshot) tasksCurrent() bool {
	for _, state := range []batchpb.TaskStatus_State{
		batchpb.TaskStatus_RUNNING, batchpb.TaskStatus_SUCCEEDED, batchpb.TaskStatus_FAILED, batchpb.TaskStatus_UNEXECUTED,
	} {
		if v.known(state) != v.count(state) {
			return false
		}
	}
	// Counts that are missing prove nothing.
	return len(v.tasks) > 0 && !v.Resumable && len(v.job.GetStatus().GetTaskGroups()[taskGroup].GetCounts()) > 0
}

// over reports whether the job has ended and nothing more is to be expected of its tasks. The service does not say
// whether a job turns FAILED with its first failed task or with its last.
func (v *snapshot) over() bool {
	switch state := v.state(); {
	case state == batchpb.JobStatus_SUCCEEDED || v.placeholder():
		return true
	case !hasEnded(state):
		return false
	case !v.HasTasks && (state == batchpb.JobStatus_CANCELLED || v.exit.code != 0):
		return true
	}
	const succeeded, failed = batchpb.TaskStatus_SUCCEEDED, batchpb.TaskStatus_FAILED
	quiet := v.now.Sub(timeOf(v.job.GetUpdateTime()))
	if v.HasTasks && v.state() == batchpb.JobStatus_FAILED && v.count(failed) > 0 {
		switch {
		case v.count(batchpb.TaskStatus_RUNNING) > 0:
			return quiet > max(tasksRunning, groupOf(v.job).GetTaskSpec().GetMaxRunDuration().AsDuration())
		case v.count(batchpb.TaskStatus_PENDING, batchpb.TaskStatus_ASSIGNED) > 0:
			return quiet > tasksLag
		}
	}
	return v.known(succeeded, failed) >= v.count(succeeded, failed) || quiet > tasksLag
}

func (v *snapshot) endedAt() time.Time {
	return cmp.Or(v.ended, timeOf(v.job.GetUpdateTime()), timeOf(v.job.GetCreateTime()))
}

// startedAt falls back on the run time, should the events not tell.
func (v *snapshot) startedAt() time.Time {
	ran := v.job.GetStatus().GetRunDuration().AsDuration()
	switch {
	case !v.started.IsZero() || v.placeholder():
		return v.started
	case v.state() == batchpb.JobStatus_RUNNING || v.state() == batchpb.JobStatus_SUCCEEDED || ran > 0:
		return v.endedAt().Add(-ran)
	}
	return time.Time{}
}

func (v *snapshot) machineType() string {
	for _, instance := range v.job.GetStatus().GetTaskGroups()[taskGroup].GetInstances() {
		if instance.GetMachineType() != "" {
			return instance.GetMachineType()
		}
	}
	return groupOf(v.job).GetTaskSpec().GetEnvironment().GetVariables()[jobenv.MachineType]
}

// zoneOf is empty until the task at that position has been read, unless the job tells.
func (v *snapshot) zoneOf(position int) string {
	if zone := v.tasks[position].zone; zone != "" {
		return zone
	}
	if !v.HasTasks && v.zone != "" {
		return v.zone
	}
	// The service may add the region to the list.
	zones := slices.DeleteFunc(slices.Clone(v.job.GetAllocationPolicy().GetLocation().GetAllowedLocations()),
		func(location string) bool { return !strings.HasPrefix(location, "zones/") })
	if len(zones) == 1 && !v.startedAt().IsZero() {
		return path.Base(zones[0])
	}
	return ""
}

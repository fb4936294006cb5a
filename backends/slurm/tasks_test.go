package slurm_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
)

// tasks is a job of that many tasks, each of which adds its index to the file "runs" and then runs the script.
func (r *rig) tasks(count int, script string) executor.Job {
	job := r.script("echo $MUSTER_TASK >>runs\n" + script)
	job.Tasks = make([]executor.Task, count)
	return job
}

// ranOnce checks that exactly those tasks, or without a list the first count, have run, and none twice.
func (r *rig) ranOnce(count int, but ...int) {
	r.t.Helper()
	var want []string
	for i := range count {
		if !slices.Contains(but, i) {
			want = append(want, strconv.Itoa(i))
		}
	}
	got := r.lines("runs")
	slices.Sort(got)
	slices.Sort(want)
	assert.Equal(r.t, want, got)
}

func (r *rig) taskStatuses(id executor.ID) (statuses []executor.Status) {
	r.t.Helper()
	for s, err := range r.ex().List(r.ctx(), executor.Filter{TasksOf: id}) {
		require.NoError(r.t, err)
		statuses = append(statuses, s)
	}
	return statuses
}

// queued returns the name of each job and element that is in the queue.
func (r *rig) queued() []string {
	return strings.Fields(r.run("squeue", "-ahr", "-o%j"))
}

func TestMoreTasksThanOneArrayHolds(t *testing.T) {
	t.Parallel()
	r := ownRig(t)
	id := r.submit(native(r.tasks(1536, `echo "well $MUSTER_TASK"`), "--hold"))
	s := r.until(id, waitingFor(executor.Held))
	assert.Equal(t, executor.Counts{Pending: 1536}, s.Tasks)
	require.Len(t, s.NativeIDs, 2)
	assert.Len(t, r.queued(), 1536)

	// The first and last of each array.
	chosen := []int{0, 1000, 1001, 1535}
	for _, i := range chosen {
		r.run("scontrol", "release", r.number(id.Task(i)))
	}
	for _, i := range chosen {
		r.ends(id.Task(i), success)
		assert.Equal(t, "well "+strconv.Itoa(i)+"\n", r.logs(id.Task(i)))
	}
	require.NoError(t, r.ex().Cancel(r.ctx(), id))
	assert.Equal(t, executor.Counts{Succeeded: 4, Canceled: 1532}, r.wait(id).Tasks)
	r.settle()
}

func TestSubmitCutShortBetweenArrays(t *testing.T) {
	t.Parallel()
	for name, lost := range map[string]string{"the request is lost": ":", "the reply is lost": `mkdir "$work/once" && real "$@" >/dev/null`} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := ownRig(t, "MaxArraySize=3")
			r.wrap("sbatch", `case "$*" in */0.job) real "$@"; exit ;; esac
`+lost+`; echo "sbatch: error: Batch job submission failed: Socket timed out on send/recv operation" >&2; exit 1`)
			job := r.tasks(8, "")
			job.Key = "wells"
			id, err := r.ex().Submit(r.ctx(), job)
			require.ErrorIs(t, err, executor.ErrUnavailable)
			s := r.until(id, func(s executor.Status) bool { return s.Tasks.Succeeded >= 3 })
			assert.Contains(t, s.Message, "submit the job again")
			r.until(id.Task(7), waitingFor(executor.Unconfirmed))

			r.wrap("sbatch", `real "$@"`)
			r.restart()
			assert.Equal(t, executor.Counts{Succeeded: 8}, r.wait(r.submit(job)).Tasks)
			r.settle()
			r.ranOnce(8)
		})
	}
}

func TestMoreTasksThanTheControllerHolds(t *testing.T) {
	t.Parallel()
	r := ownRig(t, "MaxJobCount=16")
	job := r.tasks(50, "")
	plan, err := r.ex().Plan(r.ctx(), job)
	require.NoError(t, err)
	assert.Contains(t, strings.Join(plan.Notes, "\n"), "room for 16 jobs, so they are packed")
	assert.Equal(t, executor.Counts{Succeeded: 50}, r.wait(r.submit(job)).Tasks)
	r.ranOnce(50)

	job.Resources.Nodes = 2
	plan, err = r.ex().Plan(r.ctx(), job)
	require.NoError(t, err)
	assert.Contains(t, strings.Join(plan.Notes, "\n"), "only 12 of its 50 jobs are queued at once")
}

func TestThrottleHoldsAcrossArrays(t *testing.T) {
	t.Parallel()
	r := ownRig(t, "MaxArraySize=2")
	id := r.submit(native(r.tasks(5, "mkdir alone || exit; sleep 0.3; rmdir alone"), "--array=%1"))
	assert.Equal(t, executor.Counts{Succeeded: 5}, r.wait(id).Tasks)
}

func TestCanceledTaskLeavesTheQueue(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	id := r.submit(native(r.tasks(3, ""), "--hold"))
	array := r.number(id)
	require.NoError(t, r.ex().Cancel(r.ctx(), id.Task(1)))
	r.ends(id.Task(1), outcome{executor.Canceled, "", -1})
	assert.Equal(t, []string{"0", "2"}, strings.Fields(r.run("squeue", "-hr", "-j"+array, "-o%K")))

	r.run("scontrol", "release", array)
	assert.Equal(t, executor.Counts{Succeeded: 2, Canceled: 1}, r.wait(id).Tasks)
	r.ranOnce(3, 1)
}

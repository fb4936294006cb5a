package oldstate

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/slurmlab"
	"github.com/muster/muster/resources"
)

// Queued returns jobs that were left waiting in Slurm, in the order of their submits. The job "done" had ended before.
func Queued() []executor.Job {
	after := func(keys ...string) (parents []executor.Dependency) {
		for _, key := range keys {
			parents = append(parents, executor.Dependency{ID: executor.IDFor(key)})
		}
		return parents
	}
	const task, endless = "echo task $MUSTER_TASK; exit $1", "trap 'echo signaled' USR1; echo begun; while :; do sleep 1; done"
	minute := resources.Request{Walltime: time.Minute}
	jobs := []executor.Job{
		{Key: "plain", Script: "echo ran"},
		{Key: "pack", Script: task, Tasks: exiting("0", "0", "4", "0", "0"), Pack: executor.Pack{Allocations: 2, Slots: 2}, Resources: minute},
		{Key: "child", Script: "echo child", After: after("done", "plain")},
		{Key: "orphan", Script: "echo orphan", After: after("pack")},
		{Key: "array", Script: task, Tasks: exiting("0", "1", "0"), Only: []int{0, 2}},
		{Key: "resume", Script: "echo turn $MUSTER_RESUME; [ $MUSTER_RESUME = 1 ] || exit 75", Resume: executor.Resume{Times: 2}, Resources: minute},
		{Key: "withdrawn", Script: "echo ran"},
		{Key: "endless", Script: endless, Grace: 2 * time.Second},
		{Key: "endless pack", Script: endless, Tasks: make([]executor.Task, 2), Pack: executor.Pack{Allocations: 1, Slots: 2}},
	}
	for i := range jobs {
		jobs[i].Dir = "/"
	}
	return jobs
}

// submission is a call of sbatch.
type submission struct {
	Args   []string
	Script string
	Number string // what it printed
}

func (k Kept) submissions(t testing.TB) (calls []submission) {
	k.read(t, "queue.json", &calls)
	require.NotEmpty(t, calls)
	return calls
}

// FirstJobID returns the line of slurm.conf with which a new lab gives the kept jobs the numbers that they had.
func (k Kept) FirstJobID(t testing.TB) string { return "FirstJobId=" + k.submissions(t)[0].Number }

// requeue repeats the calls of sbatch.
func (k Kept) requeue(t testing.TB, lab *slurmlab.Lab) {
	// The jobs' SLURM_CONF and PATH name these.
	for _, name := range []string{"slurm.conf", "bin"} {
		require.NoError(t, os.Symlink(filepath.Join(lab.Dir, name), filepath.Join(k.dir, name)))
	}
	for _, call := range k.submissions(t) {
		sbatch := lab.Command(t.Context(), "sbatch", call.Args...)
		sbatch.Stdin = strings.NewReader(call.Script)
		out, err := sbatch.CombinedOutput()
		if strings.Contains(string(out), "unrecognized option '--export-file") {
			t.Skip("the old release could queue nothing in this Slurm")
		}
		require.NoError(t, err, "%s", out)
		require.Equal(t, call.Number, strings.TrimSpace(string(out)))
	}
}

// CheckQueued uses an executor that was opened on format1-queued.zip, and a new lab that has [Kept.FirstJobID].
func (k Kept) CheckQueued(t *testing.T, lab *slurmlab.Lab, ex executor.Executor) {
	slurm := func(program string, args ...string) string {
		out, err := lab.Run(t.Context(), program, args...)
		require.NoError(t, err)
		return out
	}
	slurm("scontrol", "update", "partitionname=cpu", "state=down")
	k.requeue(t, lab)
	queue := slurm("squeue", "-aho", "%i %j", "--sort=i")
	for _, job := range Queued() {
		submitAgain(t, ex, job)
	}
	assert.Equal(t, queue, slurm("squeue", "-aho", "%i %j", "--sort=i"), "a job was queued again")
	waiting := list(t, ex)
	for _, job := range Queued() {
		assert.Equal(t, executor.Pending, waiting[job.Key].State, job.Key)
		assert.NotEqual(t, executor.Unconfirmed, waiting[job.Key].Cause, job.Key)
	}

	require.NoError(t, ex.Cancel(t.Context(), executor.IDFor("withdrawn")))
	_, err := ex.Submit(t.Context(), executor.Job{
		Key: "new child", Script: "echo new", Dir: "/",
		After: []executor.Dependency{{ID: executor.IDFor("child")}, {ID: executor.IDFor("array")}, {ID: executor.IDFor("pack"), AnyOutcome: true}},
	})
	require.NoError(t, err)
	slurm("scontrol", "update", "partitionname=cpu", "state=up")
	stopEndless(t, ex)
	checkEndings(t, ex)
	k.Unchanged(t, ex)

	for _, s := range list(t, ex) {
		assert.NoError(t, ex.Forget(t.Context(), s.ID), s.Key)
	}
	assert.Empty(t, list(t, ex))
}

// stopEndless has today's client signal and cancel what the old release's script runs.
func stopEndless(t *testing.T, ex executor.Executor) {
	plain, pack := executor.IDFor("endless"), executor.IDFor("endless pack")
	says := func(id executor.ID, text string) {
		require.Eventually(t, func() bool { return strings.Contains(output(t, ex, id, false), text) }, 3*time.Minute, 200*time.Millisecond, "%s: %s", id, text)
	}
	for _, id := range []executor.ID{plain, pack.Task(0), pack.Task(1)} {
		says(id, "begun")
		require.NoError(t, ex.Signal(t.Context(), "USR1", id))
		says(id, "signaled")
		require.NoError(t, ex.Cancel(t.Context(), id))
	}
}

func checkEndings(t *testing.T, ex executor.Executor) {
	type ending struct {
		State  executor.State
		Cause  executor.Cause
		Stdout string
	}
	id := executor.IDFor
	for id, want := range map[executor.ID]ending{
		id("plain"):         {executor.Succeeded, "", "ran\n"},
		id("pack"):          {executor.Failed, executor.Exited, ""},
		id("pack").Task(2):  {executor.Failed, executor.Exited, "task 2\n"},
		id("pack").Task(4):  {executor.Succeeded, "", "task 4\n"},
		id("child"):         {executor.Succeeded, "", "child\n"},
		id("orphan"):        {executor.Failed, executor.Upstream, ""},
		id("array"):         {executor.Succeeded, "", ""},
		id("array").Task(2): {executor.Succeeded, "", "task 2\n"},
		id("resume"):        {executor.Succeeded, "", "turn 0\nturn 1\n"},
		id("withdrawn"):     {executor.Canceled, "", ""},
		id("endless"):       {executor.Canceled, "", "begun\nsignaled\n"},
		id("endless pack"):  {executor.Canceled, "", ""},
		id("new child"):     {executor.Succeeded, "", "new\n"},
	} {
		ended, err := executor.Wait(t.Context(), ex, id)
		require.NoError(t, err)
		assert.Equal(t, want, ending{ended[0].State, ended[0].Cause, look(t, ex, id).Stdout}, "%+v", ended[0])
	}
	assert.Equal(t, executor.Counts{Succeeded: 4, Failed: 1}, list(t, ex)["pack"].Tasks)
}

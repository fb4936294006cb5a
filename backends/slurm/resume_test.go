package slurm_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
)

func (r *rig) resuming(times int, script string) executor.Job {
	job := r.script("echo turn $MUSTER_RESUME; echo $MUSTER_DEADLINE >>deadlines\n" + script)
	job.Resume.Times, job.Resources.Walltime = times, time.Minute
	return job
}

// The first turn runs into its true one-minute limit. The second has its limit cut short, and ignores SIGTERM.
func TestResumeAfterSlurmsOwnTimeOut(t *testing.T) {
	t.Parallel()
	r := ownRig(t)
	begun := time.Now()
	id := r.submit(r.resuming(4, `case $MUSTER_RESUME in
0) trap 'echo saved; exit 0' TERM; await never ;;
1) trap '' TERM; echo $SLURM_JOB_ID >second; await never ;;
esac`))
	r.restart()
	r.eventually("the second turn begins", func() bool { return len(r.lines("second")) > 0 })
	r.timeOut(r.lines("second")[0])
	r.settle()

	s := r.ends(id, success)
	assert.Equal(t, 2, s.Resumes)
	assert.Equal(t, "turn 0\nsaved\nturn 1\nturn 2\n", r.logs(id))
	states := strings.Fields(r.run("squeue", "-h", "--states=all", "--sort=i", "-o%T"))
	assert.Equal(t, []string{"TIMEOUT", "TIMEOUT", "COMPLETED", "CANCELLED", "CANCELLED"}, states)

	deadline, err := strconv.ParseInt(r.lines("deadlines")[0], 10, 64)
	require.NoError(t, err)
	assert.WithinRange(t, time.Unix(deadline, 0), begun.Add(59*time.Second), s.Started.Add(time.Minute))
}

// A node that is slow to write, or a site that allows no time after SIGTERM, leaves a turn with no record of its end.
func TestResumeAfterATurnThatLeftNoRecord(t *testing.T) {
	t.Parallel()
	r := ownRig(t)
	id := r.submit(r.resuming(1, `[ $MUSTER_RESUME = 1 ] || await never`))
	child := r.script("true")
	child.After = []executor.Dependency{{ID: id}}
	childID := r.submit(child)
	r.restart()
	r.awaitFile("deadlines")
	r.run("scontrol", "hold", "2")
	r.timeOut("1")
	r.eventually("the first turn times out", func() bool { return r.nativeState("1") == "TIMEOUT" })
	for _, name := range []string{"0.verdict", "mail/stop.0"} {
		records, _ := filepath.Glob(filepath.Join(r.opts.StateDir, "*", string(id), "*", name))
		for _, path := range records {
			require.NoError(t, os.Remove(path))
		}
	}
	r.run("scontrol", "release", "2")
	r.settle()

	r.ends(id, success)
	assert.Equal(t, "turn 0\nturn 1\n", r.logs(id))
	r.ends(childID, success)
}

func TestSpareTurnsAreWithdrawn(t *testing.T) {
	t.Parallel()
	for name, way := range map[string]struct {
		script string
		strike func(*rig, executor.ID)
		want   executor.State
	}{
		"success": {script: "await go", want: executor.Succeeded},
		"failure": {script: "await go; exit 3", want: executor.Failed},
		"cancel": {script: "await never", want: executor.Canceled, strike: func(r *rig, id executor.ID) {
			assert.NoError(r.t, r.ex().Cancel(r.ctx(), id))
		}},
		"scancel": {script: "await never", want: executor.Canceled, strike: func(r *rig, id executor.ID) {
			r.run("scancel", r.number(id))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := sharedRig(t)
			id := r.submit(r.resuming(3, way.script))
			r.awaitFile("deadlines")
			if way.strike != nil {
				way.strike(r, id)
			}
			r.restart()
			r.touch("go")
			r.eventually("the turns leave the queue", func() bool { return !strings.Contains(strings.Join(r.queued(), " "), string(id)) })
			assert.Equal(t, way.want, r.wait(id).State)
			assert.Equal(t, "turn 0\n", r.logs(id))
		})
	}
}

func TestResumeKeepsOneOutputFile(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	job := r.resuming(1, "[ $MUSTER_RESUME = 1 ] || exit 75")
	job.Stdout = "train.log"
	id := r.submit(job)
	r.ends(id, success)
	assert.Equal(t, []string{"turn 0", "turn 1"}, r.lines("train.log"))
	assert.Equal(t, "turn 0\nturn 1\n", r.logs(id))
}

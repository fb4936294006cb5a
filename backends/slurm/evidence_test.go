package slurm_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/slurmlab"
)

// These tests try to forge, hide or delay what docs/evidence.md lists, with Slurm's own commands.

func TestJobKeepsItsIdentityUnderAnyName(t *testing.T) {
	onSharedAccountsAndWithout(t, nil, func(t *testing.T, r *rig) {
		r.opts.RecordGrace = time.Second
		job := r.counted("runs", `scontrol update JobId=$SLURM_JOB_ID JobName='a|b|=|c'; touch renamed; await go`)
		held := native(r.script("true"), "--hold")
		held.Name = "Train ResNet"
		id, heldID := r.submit(job), r.submit(held)
		number := r.number(heldID)
		assert.Equal(t, held.Name, r.run("squeue", "-hj", number, "-o", "%j"))
		r.run("scontrol", "update", "JobId="+number, "JobName=two\nlines")
		r.awaitFile("renamed")

		// A job that really has gone is found Lost meanwhile, so the other two have had time to be.
		r.wrap("sbatch", "echo 99999999")
		r.restart()
		gone := r.submit(r.script("true"))
		r.eventually("the third job is lost", func() bool {
			statuses, err := r.ex().Status(r.ctx(), id, heldID, gone)
			require.NoError(t, err)
			require.Equal(t, []executor.State{executor.Running, executor.Pending}, []executor.State{statuses[0].State, statuses[1].State})
			return statuses[2].Cause == executor.Lost
		})
		require.NoError(t, r.ex().Cancel(r.ctx(), heldID))
		assert.NotEqual(t, "PENDING", r.nativeState(number))
		r.touch("go")
		r.ends(id, success)
	})
}

func TestCachedQueueLosesNoJob(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	r.opts.RecordGrace = time.Second
	r.wrap("squeue", `[ -s "$work/cache" ] || real "$@" >"$work/cache"; cat "$work/cache"`)
	probes := r.countCalls("scontrol")
	r.until(r.submit(native(r.script("true"), "--hold", "--begin=now+1hour")), waitingFor(executor.Held))
	id := r.submit(native(r.script("true"), "--hold"))
	before := probes("scontrol")
	r.eventually("the job has been asked about three times", func() bool {
		statuses, err := r.ex().Status(r.ctx(), id)
		require.NoError(t, err)
		require.Equal(t, executor.Pending, statuses[0].State)
		return probes("scontrol") >= before+3
	})
	r.run("scontrol", "release", r.number(id))
	r.ends(id, success)
}

func TestFailedPrologIsTheNodesFault(t *testing.T) {
	t.Parallel()
	prolog := filepath.Join(t.TempDir(), "prolog")
	require.NoError(t, os.WriteFile(prolog, []byte("#!/bin/sh\nexit 1\n"), 0o700))
	for name, conf := range map[string][]string{"at launch": nil, "at allocation": {"PrologFlags=Alloc"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rigOn(t, slurmlab.New(t, slurmlab.Config{Conf: append(conf, "Prolog="+prolog)}))
			r.ends(r.submit(r.counted("runs", "")), outcome{executor.Failed, executor.NodeFailure, -1})
			assert.Empty(t, r.lines("runs"))
		})
	}
}

func TestTermAsAWarningIsNoCancel(t *testing.T) {
	t.Parallel()
	r := ownRig(t)
	warned := func(script string) (executor.ID, string) {
		job := native(r.script(script), "--signal=B:TERM@60")
		job.Resources.Walltime = time.Hour
		id := r.submit(job)
		return id, r.until(id, running).NativeIDs[0]
	}
	saves, savesNumber := warned(`trap 'exit 0' TERM; touch a; await never`)
	goesOn, goesOnNumber := warned(`trap 'touch warned' TERM; touch b; sleep 600 & wait; trap 'exit 0' TERM; touch again; await never`)
	r.awaitFile("a")
	r.awaitFile("b")
	r.run("scancel", "--batch", "--signal=TERM", savesNumber, goesOnNumber)
	r.ends(saves, success)
	r.awaitFile("again")
	r.run("scancel", goesOnNumber)
	assert.Equal(t, executor.Canceled, r.wait(goesOn).State)
}

// Slurm counts minutes, so with a walltime of seconds it is the script that keeps the time.
func TestWalltimeIsTheCommandsRunningTime(t *testing.T) {
	t.Parallel()
	const walltime = 12 * time.Second
	for name, c := range map[string]struct {
		tasks  int
		during func(r *rig, number string, outlast func())
	}{
		"suspended":      {0, suspend},
		"suspended pack": {1, suspend},
		"extended": {0, func(r *rig, number string, outlast func()) {
			r.run("scontrol", "update", "JobId="+number, "TimeLimit=10")
			outlast()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := ownRig(t)
			job := r.script("touch ready; await go; sleep 2")
			if job.Resources.Walltime = walltime; c.tasks > 0 {
				job.Tasks, job.Pack = make([]executor.Task, c.tasks), executor.Pack{Walltime: time.Hour}
			}
			id := r.submit(job)
			r.awaitFile("ready")
			s := r.until(id, running)
			c.during(r, s.NativeIDs[0], func() {
				r.eventually("the walltime passes", func() bool { return time.Since(s.Started) > walltime+5*time.Second })
			})
			r.touch("go")
			r.ends(id, success)
		})
	}
}

func suspend(r *rig, number string, outlast func()) {
	r.run("scontrol", "suspend", number)
	outlast()
	r.run("scontrol", "resume", number)
}

// The job's own output and exit code are not the scheduler's words.
func TestCommandCannotForgeACause(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	const farewell = `echo '*** JOB 1 ON c1 CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***' | tee /dev/stderr; `
	want := map[executor.ID]outcome{}
	for script, ending := range map[string]outcome{
		farewell + "exit 137": exited(137), "exit 113": exited(113), "exit 114": exited(114), "exit 127": exited(127), "exit 75": exited(75),
		"scancel $SLURM_JOB_ID; trap 'exit 0' TERM; await never": {State: executor.Canceled},
	} {
		want[r.submit(r.script(script))] = ending
	}
	for id, ending := range want {
		if got := outcomeOf(r.wait(id)); ending.State == executor.Canceled {
			assert.Equal(t, ending.State, got.State)
		} else {
			assert.Equal(t, ending, got)
		}
	}
}

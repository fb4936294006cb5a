package slurm_test

import (
	"cmp"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/slurmlab"
	"github.com/muster/muster/resources"
)

// ending is a way for a job to end, and what must then be said of it.
type ending struct {
	script      string // after the job has begun
	native      []string
	queue, node string
	memory      resources.Bytes
	strike      func(r *rig, number string)
	want        outcome
	anyExit     bool
	// blind is what can be known if Slurm has forgotten the job and keeps no accounts, where that is less.
	blind executor.Cause
}

const cleanExitOnTerm = "trap 'exit 0' TERM; touch ready; await never"

func scancel(r *rig, number string) { r.run("scancel", number) }

var waysToEnd = map[string]ending{
	"success":        {script: "touch ready", want: success},
	"exit 137":       {script: "touch ready; exit 137", want: exited(137)},
	"exit 143":       {script: "touch ready; exit 143", want: exited(143)},
	"command killed": {script: "touch ready; kill -KILL $$", want: exited(137)},
	"canceled outside": {
		script: "touch ready; await never", strike: scancel,
		want: outcome{State: executor.Canceled}, anyExit: true,
	},
	"canceled outside, exiting 0": {
		script: cleanExitOnTerm, strike: scancel,
		want: outcome{State: executor.Canceled}, anyExit: true,
	},
	"canceled outside, deaf": {
		script: "trap '' TERM; touch ready; await never", strike: scancel,
		want: outcome{State: executor.Canceled}, anyExit: true,
	},
	"canceled outside while waiting": {
		native: []string{"--hold"}, strike: scancel,
		want: outcome{executor.Canceled, "", -1}, blind: executor.Lost,
	},
	"requeued outside": {
		script: cleanExitOnTerm, native: []string{"--requeue"},
		strike: func(r *rig, number string) {
			r.run("scontrol", "requeue", number)
			r.eventually("the copy may start", func() bool {
				if state := r.nativeState(number); state != "PENDING" {
					return state != "RUNNING" && state != "COMPLETING"
				}
				_, err := r.lab.Run(r.t.Context(), "scontrol", "update", "jobid="+number, restartSoon)
				return err == nil
			})
		},
		want: outcome{State: executor.Failed, Cause: executor.Preempted}, anyExit: true,
	},
	"timed out, exiting 0": {
		script: cleanExitOnTerm,
		strike: (*rig).timeOut,
		want:   outcome{State: executor.Failed, Cause: executor.TimedOut}, anyExit: true,
	},
	"preempted, exiting 0": {
		script: cleanExitOnTerm, queue: "spot", node: "g1",
		strike: func(r *rig, _ string) {
			r.run("sbatch", "-purgent", "--exclusive", "-o/dev/null", "--wrap=true")
		},
		want: outcome{State: executor.Failed, Cause: executor.Preempted}, anyExit: true,
	},
	"killed outright": {
		script: `touch ready; await never`, strike: killOutright,
		want: exited(137), blind: executor.Lost,
	},
	"node lost": {
		script: "touch ready; await never", node: "c2",
		strike: func(r *rig, _ string) {
			assert.NoError(r.t, r.lab.KillNode("c2"))
			r.run("scontrol", "update", "nodename=c2", "state=down", "reason=power")
		},
		want: outcome{executor.Failed, executor.NodeFailure, -1}, blind: executor.Lost,
	},
	"out of memory": {
		script: `touch ready; await go; x=$(head -c 60000000 /dev/zero | tr '\0' x); await never`,
		memory: 30 * resources.MiB, native: []string{"--acctg-freq=task=1"},
		strike: func(r *rig, _ string) { r.touch("go") },
		want:   outcome{State: executor.Failed, Cause: executor.OutOfMemory}, anyExit: true,
	},
}

// killOutright kills the job script, which so has no chance to leave a record.
func killOutright(r *rig, _ string) {
	pid, err := strconv.Atoi(r.lines("runs")[0])
	require.NoError(r.t, err)
	script, err := os.FindProcess(pid)
	require.NoError(r.t, err)
	require.NoError(r.t, script.Kill())
}

var hostileConf = []string{
	"KillWait=3",
	"PreemptType=preempt/partition_prio", "PreemptMode=CANCEL",
	"PartitionName=spot Nodes=g1", "PartitionName=urgent Nodes=g1 PriorityTier=9",
	"JobAcctGatherType=jobacct_gather/linux", "JobAcctGatherParams=OverMemoryKill", "JobAcctGatherFrequency=0",
}

// Each way is seen once by a client that watches, and once by one that looks only when Slurm has purged the job.
func TestEveryEndIsToldTruly(t *testing.T) {
	t.Parallel()
	var all sync.WaitGroup
	for _, accounting := range []bool{false, true} {
		for _, watched := range []bool{false, true} {
			conf := hostileConf
			if !watched {
				conf = append(slices.Clip(conf), quickPurge)
			}
			lab := slurmlab.New(t, slurmlab.Config{Conf: conf, Accounting: accounting})
			for name, way := range waysToEnd {
				name += map[bool]string{true: ", watched", false: ", purged"}[watched] + map[bool]string{true: ", accounting"}[accounting]
				// Not t.Parallel, whose slots these would fill while they only wait.
				all.Go(func() { t.Run(name, func(t *testing.T) { way.check(rigOn(t, lab), watched, accounting) }) })
			}
		}
	}
	all.Wait()
}

func (e ending) check(r *rig, watched, accounting bool) {
	job := native(r.script("echo $SLURM_TASK_PID >>runs\n"+e.script), slices.Concat(e.native, []string{"--nodelist=" + cmp.Or(e.node, "c1")})...)
	job.Queue, job.Resources.Memory = e.queue, e.memory
	id := r.submit(job)
	number := r.number(id)
	r.restart()
	runs := 0
	if e.script != "" {
		runs = 1
		r.awaitFile("ready")
	}
	var watcher sync.WaitGroup
	if ex := r.ex(); watched {
		watcher.Go(func() { _, _ = executor.Wait(r.ctx(), ex, id) })
	}
	if e.strike != nil {
		e.strike(r, number)
	}
	if watcher.Wait(); !watched {
		r.awaitPurge(number)
	}

	want := e.want
	if e.blind != "" && !watched && !accounting {
		want = outcome{executor.Failed, e.blind, -1}
	}
	r.restart()
	if e.anyExit {
		want.ExitCode = r.wait(id).ExitCode
	}
	r.ends(id, want)
	r.eventually("Slurm has done with it", func() bool {
		return !slices.Contains([]string{"PENDING", "RUNNING", "COMPLETING"}, r.nativeState(number))
	})
	assert.Len(r.t, r.lines("runs"), runs)
}

func TestNodeCutOffWhileItsJobRunsOn(t *testing.T) {
	t.Parallel()
	r := ownRig(t)
	id := r.submit(native(r.counted("runs", "await go; touch finished"), "--nodelist=c2"))
	r.awaitFile("runs")
	require.NoError(t, r.lab.CutOffNode("c2"))
	r.run("scontrol", "update", "nodename=c2", "state=down", "reason=network")
	failed := outcome{executor.Failed, executor.NodeFailure, -1}
	r.ends(id, failed)

	r.touch("go")
	r.awaitFile("finished")
	r.restart()
	r.ends(id, failed) // a final state never changes
}

func TestMissingDirectoryOrCommand(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	for words, job := range map[string]executor.Job{
		"/no/such/directory": {Dir: "/no/such/directory", Command: []string{"touch", r.dir + "/ran"}},
		"no-such-command":    {Dir: r.dir, Command: []string{"no-such-command"}},
		"/no/such/shell":     {Dir: r.dir, Script: "#!/no/such/shell\n"},
	} {
		assert.Contains(t, r.ends(r.submit(job), outcome{executor.Failed, executor.NotStarted, -1}).Message, words)
	}
	assert.NoFileExists(t, r.dir+"/ran")
}

func TestAccountingOutageIsNoOutcome(t *testing.T) {
	t.Parallel()
	r := accountingRig(t)
	r.wrap("sacct", `[ -e "$work/up" ] || { echo x >>"$work/refused"; echo "sacct: error: Problem talking to the database: Connection refused" >&2; exit 1; }; real "$@"`)
	id := r.submit(native(r.script("true"), "--hold"))
	number := r.until(id, waitingFor(executor.Held)).NativeIDs[0]
	r.run("scancel", number)
	r.awaitPurge(number)

	r.ends(r.submit(r.script("exit 3")), exited(3))
	r.eventually("sacct fails", func() bool {
		statuses, _ := r.ex().Status(r.ctx(), id)
		require.False(t, len(statuses) > 0 && statuses[0].State.Done(), "%+v", statuses)
		return len(r.lines("refused")) > 0
	})
	r.touch("up")
	r.ends(id, outcome{executor.Canceled, "", -1})
}

func TestForbiddenAccountsAreNoAccounts(t *testing.T) {
	t.Parallel()
	r := accountingRig(t)
	r.wrap("sacct", `echo "sacct is for administrators" >&2; exit 1`)
	id := r.submit(native(r.script("true"), "--hold"))
	number := r.number(id)
	r.run("scancel", number)
	r.awaitPurge(number)
	r.ends(id, outcome{executor.Failed, executor.Lost, -1})
}

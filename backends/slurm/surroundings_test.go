package slurm_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

// lifeCycle takes two jobs through every command that muster runs.
func (r *rig) lifeCycle() {
	r.t.Helper()
	_, err := r.ex().Plan(r.ctx(), needing("gpu", resources.Request{PPN: 9}))
	assert.ErrorIs(r.t, err, resources.ErrUnsatisfiable)

	id := r.submit(native(r.script("true"), "--hold"))
	number, _, _ := strings.Cut(r.until(id, waitingFor(executor.Held)).NativeIDs[0], ";")
	require.Equal(r.t, "PENDING", r.nativeState(number))
	r.restart()
	r.until(id, waitingFor(executor.Held))
	require.NoError(r.t, r.ex().Cancel(r.ctx(), id))
	r.ends(id, outcome{executor.Canceled, "", -1})
	r.eventually("the job leaves the queue", func() bool { return r.nativeState(number) != "PENDING" })

	id = r.submit(r.script("echo hello; exit 3"))
	r.ends(id, exited(3))
	assert.Equal(r.t, "hello\n", r.logs(id))

	id = r.submit(r.script("echo $SLURM_JOB_ID >number; touch begun; await never"))
	r.awaitFile("begun")
	r.run("scancel", r.lines("number")[0])
	assert.Equal(r.t, executor.Canceled, r.wait(id).State)
}

func TestWrappersPrintBanners(t *testing.T) {
	t.Parallel()
	r := accountingRig(t)
	for _, program := range []string{"sbatch", "squeue", "sinfo", "scontrol", "scancel", "sacct", "sacctmgr"} {
		r.wrap(program, `echo "Your job will be billed 12 hours | project 4711"
echo "`+program+`: error: Ignoring obsolete FastSchedule=1 option" >&2
real "$@" || exit
echo "Maintenance = 2027-01-04"`)
	}
	r.lifeCycle()
}

func TestEachCommandTimesOutOnce(t *testing.T) {
	t.Parallel()
	r := accountingRig(t)
	for _, program := range []string{"sbatch", "squeue", "sacct"} {
		r.wrap(program, `mkdir "$work/`+program+`" 2>/dev/null || { real "$@"; exit; }
real "$@" >/dev/null; echo "`+program+`: error: Socket timed out on send/recv operation" >&2; exit 1`)
	}
	r.ends(r.submit(r.counted("runs", "exit 3")), exited(3))
	id := r.submit(native(r.script("true"), "--hold"))
	number := r.number(id)
	r.run("scancel", number)
	r.awaitPurge(number)
	r.ends(id, outcome{executor.Canceled, "", -1})
	assert.DirExists(t, r.dir+"/sacct")
	assert.Len(t, r.lines("runs"), 1)
}

func TestWrapperHidesTheJobNumber(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	r.wrap("sbatch", `real "$@" >/dev/null; echo "Thank you"`)
	r.ends(r.submit(r.counted("runs", "exit 3")), exited(3))
	assert.Len(t, r.lines("runs"), 1)
}

// The wrappers play a site whose default cluster is empty, and whose sbatch sends every job to "lab".
func TestJobsSentToAnotherCluster(t *testing.T) {
	t.Parallel()
	r := accountingRig(t)
	r.wrap("sbatch", `id=$(real -M lab "$@") && echo "Submitted batch job ${id%;*} on cluster ${id#*;}"`)
	for program, elsewhere := range map[string]string{"squeue": `real "$@" --name=none`, "scancel": "exit 0", "sacct": "exit 0"} {
		r.wrap(program, `case "$*" in *--clusters=lab*) real "$@" ;; *) `+elsewhere+` ;; esac`)
	}
	r.lifeCycle()
}

func TestHungCommands(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"sbatch", "squeue", "scancel", "sinfo"} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			r := sharedRig(t)
			r.opts.Timeout = 4 * time.Second
			// It does its work, and then hangs with a child that holds its output open.
			r.wrap(program, `real "$@"; s=$?; if mkdir "$work/once" 2>/dev/null; then sleep 600 & echo $! >"$work/child"; wait; fi; exit $s`)
			// A job that read its mail and ended at once would need no scancel.
			id := r.submit(r.counted("runs", "trap 'await child; exit 1' TERM; touch ready; await never"))
			r.awaitFile("ready")
			r.until(id, running)
			if err := r.ex().Cancel(r.ctx(), id); err != nil {
				assert.ErrorIs(t, err, executor.ErrUnavailable)
			}
			assert.Equal(t, executor.Canceled, r.wait(id).State)
			assert.Len(t, r.lines("runs"), 1)

			require.Len(t, r.lines("child"), 1)
			r.eventually("the hung command's child is killed", func() bool {
				command, _ := os.ReadFile(filepath.Join("/proc", r.lines("child")[0], "cmdline"))
				return len(command) == 0
			})
		})
	}
}

// The environment belongs to the whole process, so this test runs alone.
func TestOddEnvironment(t *testing.T) {
	r := sharedRig(t)
	for entry := range strings.FieldsSeq(`SBATCH_ARRAY_INX=0-2 SBATCH_WAIT=1 SBATCH_PARTITION=gpu SBATCH_GRES=gpu:1
		SBATCH_MEM_PER_CPU=5 SBATCH_EXCLUSIVE=1 SBATCH_TIMELIMIT=9 SBATCH_EXPORT=NONE SBATCH_ERROR=/no/such/file
		SQUEUE_PARTITION=gpu SQUEUE_USERS=nobody SQUEUE_NAMES=zz SQUEUE_ACCOUNT=zz SQUEUE_STATES=S SQUEUE_FORMAT=%j
		SQUEUE_FORMAT2=Name SCANCEL_PARTITION=gpu SCANCEL_INTERACTIVE=1 SINFO_PARTITION=cpu SACCT_FORMAT=jobname
		SLURM_CLUSTERS=zz SLURM_TIME_FORMAT=relative SLURM_BITSTR_LEN=3 SLURM_HINT=nonsense SLURM_EXIT_ERROR=1
		TZ=Pacific/Chatham LC_ALL=tr_TR.UTF-8 LANGUAGE=ja SBATCH_ACCOUNT=physics`) {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
	begun := time.Now()
	job := r.script(`echo "$SLURM_JOB_PARTITION $SLURM_CPUS_ON_NODE $SLURM_JOB_ACCOUNT <$SLURM_ARRAY_TASK_ID$CUDA_VISIBLE_DEVICES$TZ>"`)
	id := r.submit(job)
	s := r.ends(id, success)
	assert.Equal(t, "cpu 1 physics <>\n", r.logs(id))
	assert.WithinRange(t, s.Ended, begun.Add(-time.Second), time.Now())
	r.lifeCycle()
}

func TestDefaultStateDirIsNamedAfterTheCluster(t *testing.T) {
	r := sharedRig(t)
	t.Setenv("HOME", r.dir)
	r.opts.StateDir = ""
	r.ends(r.submit(r.script("true")), success)
	assert.DirExists(t, filepath.Join(r.dir, ".muster", "lab"))
}

func TestCallerInsideAJob(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	inner := r.counted("inner", `srun printenv SLURM_CPUS_ON_NODE
echo "$SLURM_NTASKS <$SLURM_ARRAY_TASK_ID$SLURM_MEM_PER_NODE$CUDA_VISIBLE_DEVICES> $INHERITED"`)
	inner.InheritEnv = true
	caller := r.client(clientTask{Submit: []executor.Job{inner}})
	outer := r.lab.Command(r.ctx(), "sbatch", "--array=5", "-pgpu", "--gres=gpu:1", "-n2", "-c2", "--mem=500", "-o"+r.dir+"/outer.log", "--wrap="+caller.Path)
	outer.Env = slices.Concat(caller.Env, []string{"INHERITED=yes"})
	require.NoError(t, outer.Run())

	r.awaitFile("inner")
	r.ends(executor.IDFor("inner"), success)
	assert.Equal(t, "1\n1 <> yes\n", r.logs(executor.IDFor("inner")))
}

func TestAwkwardPaths(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"with spaces %j 'é' $(x)", `back\slash %A`, "new\nline"} {
		r := sharedRig(t)
		r.opts.StateDir = filepath.Join(r.opts.StateDir, name)
		r.dir = filepath.Join(r.dir, name)
		require.NoError(t, os.Mkdir(r.dir, 0o700))
		job := r.script("pwd")
		job.Tasks = make([]executor.Task, 2)
		plain, array := r.submit(r.script("pwd")), r.submit(job)
		r.ends(plain, success)
		r.ends(array, success)
		assert.Equal(t, r.dir+"\n", r.logs(plain))
		assert.Equal(t, r.dir+"\n", r.logs(array.Task(1)))
	}
}

func TestArraysFitTheSitesLimit(t *testing.T) {
	t.Parallel()
	for _, limit := range []string{"MaxArraySize=3", "MaxArraySize=0", "SchedulerParameters=max_array_tasks=2,batch_sched_delay=0,sched_interval=1"} {
		r := ownRig(t, limit)
		job := r.script("true")
		job.Tasks = make([]executor.Task, 5)
		assert.Equal(t, executor.Counts{Succeeded: 5}, r.wait(r.submit(job)).Tasks, limit)
	}
}

func TestRefusedJobDoesNotBurnItsKey(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	job := r.counted("key", "")
	byMuster := job
	byMuster.Resources.PPN = 17
	for _, refused := range []executor.Job{byMuster, native(job, "--reservation=none-such"), native(job, "--no-such-option")} {
		id, err := r.ex().Submit(r.ctx(), refused)
		assert.ErrorAs(t, err, new(*resources.Error))
		assert.Empty(t, id)
	}
	r.ends(r.submit(job), success)

	r.restart()
	job.Resources.PPN = 2
	_, err := r.ex().Submit(r.ctx(), job)
	assert.ErrorIs(t, err, executor.ErrConflict)
	assert.ErrorContains(t, err, "Resources")
	assert.Len(t, r.lines("key"), 1)
}

package slurm_test

import (
	"io"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/slurm"
	"github.com/muster/muster/backends/slurm/internal/release"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/internal/testing/slurmlab"
	"github.com/muster/muster/internal/testing/testtool"
	"github.com/muster/muster/resources"
)

func TestFourSharedTitans(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	job := r.script(`echo "$SLURMD_NODENAME $CUDA_VISIBLE_DEVICES $SLURM_CPUS_ON_NODE $SLURM_MEM_PER_NODE"; exit 7`)
	job.Resources = resources.Request{
		PPN: 4, Memory: 4 * resources.GiB, GPU: resources.GPU{Count: 4, Type: "gtxtitan", Mode: resources.Shared},
	}
	id := r.submit(job)
	s := r.ends(id, exited(7))
	assert.Equal(t, "g2 0,1,2,3 4 4096\n", r.logs(id))
	assert.Equal(t, []string{"g2"}, s.Nodes)
	assert.Equal(t, "gpu", s.Queue)
}

func TestRequestsReachSlurmExactly(t *testing.T) {
	t.Parallel()
	r := ownRig(t)
	uneven, unevenTwice := "NumCPUs=7 NumTasks=3", "NumNodes=2 NumCPUs=26 NumTasks=6 MinCPUsNode=13"
	if r.release().Has(release.CoresFollowTasks) {
		uneven, unevenTwice = "NumCPUs=9 NumTasks=3 CPUs/Task=3", "NumNodes=2 NumCPUs=30 NumTasks=6 MinCPUsNode=15"
	}
	for _, c := range []struct {
		job  executor.Job
		want string
	}{
		{executor.Job{}, "NumNodes=1 NumCPUs=1 NumTasks=1 MinMemoryCPU=1000M TimeLimit=03:00:00 Partition=cpu Requeue=0"},
		{executor.Job{Resources: resources.Request{Nodes: 2, PPN: 8, Ranks: 2, Memory: 3000 * resources.MiB, Mode: resources.Shared}},
			"NumNodes=2 NumCPUs=16 NumTasks=4 CPUs/Task=4 NtasksPerN:B:S:C=2:0:*:* MinCPUsNode=8 MinMemoryNode=3000M"},
		{executor.Job{Resources: resources.Request{Nodes: 2, PPN: 16, Ranks: 3, Mode: resources.Exclusive}}, "NumNodes=2 NumCPUs=32 NumTasks=6 MinCPUsNode=16"},
		{executor.Job{Resources: resources.Request{Nodes: 2, PPN: 13, Ranks: 3}}, unevenTwice},
		{executor.Job{Resources: resources.Request{PPN: 7, Ranks: 3}}, uneven},
		{executor.Job{Resources: resources.Request{PPN: 5, Ranks: 3, GPU: resources.GPU{Count: 1}}}, "NumCPUs=6 NumTasks=3"},
		{executor.Job{Resources: resources.Request{Disk: 50 * resources.GiB, Memory: 24_000_000_000, Walltime: 61 * time.Second}},
			"MinTmpDiskNode=50G MinMemoryNode=22889M TimeLimit=00:02:00 NodeList=c1"},
		{executor.Job{Account: "physics", Resources: resources.Request{Features: []string{"amd", "ib"}, Mode: resources.Exclusive}},
			"Features=amd&ib NodeList=c2 NumCPUs=16 Account=physics"},
		{executor.Job{Resources: resources.Request{GPU: resources.GPU{Count: 3, Type: "GTX 680"}}}, "GRES=gpu:gtx680:3(IDX:0-2) NodeList=g1"},
		{executor.Job{Queue: "gpu", Resources: resources.Request{Nodes: 2, GPU: resources.GPU{Count: 2, Mode: resources.Exclusive}}},
			"GRES=gpu:gtx680:2(IDX:0-1) GRES=gpu:gtxtitan:2(IDX:0-1)"},
		{native(executor.Job{Queue: "cpu,gpu", Resources: resources.Request{Features: []string{"intel"}}}, "-C", "gtxtitan|amd", "--comment", "a b", "--nice=5"),
			"NodeList=g2 Comment=a Nice=5"},
	} {
		c.job.Script = r.lab.Program("scontrol") + " --details show job $SLURM_JOB_ID"
		id := r.submit(c.job)
		r.ends(id, success)
		assert.Equal(t, c.job.Resources.Mode == resources.Exclusive, shownJob(r.logs(id)).exclusive(), c.want)
		shown := strings.Fields(r.logs(id))
		for want := range strings.FieldsSeq(c.want) {
			assert.True(t, slices.Contains(shown, want), "%s is not in %s", want, shown)
		}
	}
}

func TestWalltimeOfDays(t *testing.T) {
	t.Parallel()
	r := ownRig(t, "PartitionName=cpu Nodes=c[1-2] Default=YES")
	job := r.script("true")
	job.Resources.Walltime = 48 * time.Hour
	s := r.ends(r.submit(job), success)
	assert.Contains(t, r.run("scontrol", "show", "job", s.NativeIDs[0]), "TimeLimit=2-00:00:00")
}

func TestNativeOutputPatterns(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	job := native(r.script("echo out; echo err >&2"), "--output=%x-%j.log")
	job.Name = "my $job"
	id := r.submit(job)
	s := r.ends(id, success)
	assert.Equal(t, []string{"out", "err"}, r.lines("my $job-"+s.NativeIDs[0]+".log"))
	assert.Equal(t, "out\nerr\n", r.logs(id))
}

func TestNativeSignalReachesTheCommand(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	id := r.submit(r.script("trap 'exit 9' USR1; touch begun; await never"))
	number := r.until(id, running).NativeIDs[0]
	r.awaitFile("begun")
	r.run("scancel", "--batch", "--signal=USR1", number) // as --signal=B:USR1@60 would
	r.ends(id, exited(9))
}

func TestWaitingJobsSayWhy(t *testing.T) {
	t.Parallel()
	// Without accounting, 23.11 writes InvalidAccount over the reasons.
	r := rigOn(t, slurmlab.New(t, slurmlab.Config{Conf: []string{"PartitionName=shut Nodes=c1 State=DOWN"}, Accounting: sharedRig(t).release() == 2311}))
	r.run("scontrol", "update", "nodename=g2", "state=drain", "reason=repair")
	hog := r.script("await never")
	hog.Resources = resources.Request{Nodes: 2, Mode: resources.Exclusive}
	hogNumber := r.until(r.submit(hog), running).NativeIDs[0]

	job := r.script("true")
	drained, shut := job, job
	drained.Resources.GPU = resources.GPU{Count: 1, Type: "gtxtitan"}
	shut.Queue = "shut"
	for _, c := range []struct {
		job   executor.Job
		cause executor.Cause
		words string
	}{
		{job, executor.Queued, "Resources"},
		{native(job, "--hold"), executor.Held, "JobHeldUser"},
		{native(job, "--dependency=afterok:"+hogNumber), executor.Upstream, "Dependency"},
		{drained, executor.Capacity, "ReqNodeNotAvail"}, // 22.05 goes on to name g2, and later releases do not
		{shut, executor.Capacity, "PartitionDown"},
	} {
		r.until(r.submit(c.job), func(s executor.Status) bool { return waitingFor(c.cause)(s) && strings.Contains(s.Message, c.words) })
	}
}

func TestNativeDependencyOnAFailureDoesNotWaitForEver(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	parent := r.until(r.submit(r.script("await go; exit 1")), running)
	child := r.submit(native(r.script("touch ran"), "--dependency=afterok:"+parent.NativeIDs[0]))
	r.touch("go")
	assert.Equal(t, executor.Canceled, r.wait(child).State)
	assert.NoFileExists(t, r.dir+"/ran")
}

func TestShellOpensOnTheSameResources(t *testing.T) {
	t.Parallel()
	testtool.Require(t, "script")
	r := ownRig(t)
	for _, c := range []struct {
		request     resources.Request
		typed, want string
	}{
		{resources.Request{PPN: 3, GPU: resources.GPU{Count: 1, Type: "gtxtitan"}}, "$SLURMD_NODENAME", "<3 0 500M> g2"},
		{resources.Request{Mode: resources.Exclusive, Features: []string{"amd"}}, "$SLURMD_NODENAME", "<16  500M> c2"},
		{resources.Request{Nodes: 2, PPN: 2, GPU: resources.GPU{Count: 2}}, "$(srun printenv SLURMD_NODENAME </dev/null | sort)", "<2 0,1 500M> g1 g2"},
	} {
		job := native(r.script("true"), "--no-requeue")
		job.Resources = c.request
		job.Resources.Memory = 500 * resources.MiB
		plan, err := r.ex().Plan(r.ctx(), job)
		require.NoError(t, err)

		terminal := exec.CommandContext(r.ctx(), "script", "-qec", shell.Join(plan.Shell), "/dev/null")
		terminal.Env, terminal.Dir = append(r.lab.Env(), "SHELL=/bin/sh"), r.dir
		keyboard, err := terminal.StdinPipe()
		require.NoError(t, err)
		_, err = io.WriteString(keyboard, `test -t 0 && echo "<$SLURM_CPUS_ON_NODE $CUDA_VISIBLE_DEVICES $(squeue -hj $SLURM_JOB_ID -o %m)>" `+c.typed+"; exit\n")
		require.NoError(t, err)
		screen, err := terminal.CombinedOutput()
		require.NoError(t, err, "%s", screen)
		assert.Contains(t, string(screen), c.want)
	}
}

func TestPlanNeedsNoSlurm(t *testing.T) {
	t.Parallel()
	ex, err := slurm.New(slurm.Options{StateDir: t.TempDir(), Env: []string{"PATH=" + t.TempDir()}})
	require.NoError(t, err)
	defer ex.Close()
	job := executor.Job{Command: []string{"true"}, Env: map[string]string{"TOKEN": "s3cret"},
		Resources: resources.Request{PPN: 4, GPU: resources.GPU{Count: 1, Type: "a100"}}}
	plan, err := ex.Plan(t.Context(), job)
	require.NoError(t, err)
	assert.Contains(t, plan.Native, "--gres=gpu:a100:1")
	assert.NotContains(t, plan.Native, "s3cret")
	assert.Contains(t, strings.Join(plan.Notes, "\n"), "not checked")

	id, err := ex.Submit(t.Context(), job)
	assert.ErrorIs(t, err, exec.ErrNotFound)
	assert.Empty(t, id)
}

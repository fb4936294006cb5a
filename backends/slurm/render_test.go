package slurm

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster"
	"github.com/muster/muster/internal/cluster/record"
	"github.com/muster/muster/internal/testing/testtool"
	"github.com/muster/muster/resources"
)

const oneCore = "--nodes=1 --ntasks-per-node=1 --cpus-per-task=1"

func rendering(t *testing.T, job executor.Job, native ...string) (cluster.Rendering, error) {
	t.Helper()
	spec, err := job.Resources.Validate()
	require.NoError(t, err)
	job.Native = map[string][]string{backendName: native}
	return dialectOf(2205).Render(t.Context(), job, spec.Request())
}

func TestRenderRoundsUpAndSaysSo(t *testing.T) {
	r, err := rendering(t, executor.Job{Resources: resources.Request{
		Memory: 24_000_000_000, Disk: resources.MiB + 1, Walltime: 48*time.Hour + time.Second,
	}})
	require.NoError(t, err)
	assert.Equal(t, oneCore+" --mem=22889M --time=2-00:01:00 --tmp=2M", strings.Join(r.Options, " "))
	assert.Equal(t, 22889*resources.MiB, r.Resources.Memory)
	assert.Equal(t, 48*time.Hour+time.Minute, r.Resources.Walltime)
	assert.Len(t, r.Notes, 3)

	r, err = rendering(t, executor.Job{Resources: resources.Request{Memory: resources.GiB, Walltime: 48 * time.Hour, Mode: resources.Shared}})
	require.NoError(t, err)
	assert.Equal(t, oneCore+" --mem=1024M --time=2-00:00:00", strings.Join(r.Options, " "))
	assert.Empty(t, r.Notes)
}

func TestNativeJoinsTheFields(t *testing.T) {
	job := executor.Job{Queue: "gpu,big", Resources: resources.Request{GPU: resources.GPU{Count: 2, Type: "a100"}, Features: []string{"ib"}}}
	r, err := rendering(t, job, "-C", "intel|amd", "--gres=nvme:1", "--mail-ty", "END", "--mem=0", "-dafterok:5", "--no-requeue")
	require.NoError(t, err)
	const options = oneCore + " --gres=gpu:a100:2,nvme:1 --constraint=(intel|amd)&ib --partition=gpu,big --mail-type=END --mem=0 --dependency=afterok:5"
	assert.Equal(t, options+" --no-requeue --kill-on-invalid-dep=yes", strings.Join(r.Options, " "))
	assert.Contains(t, strings.Join(r.Shell, " "), "srun "+options+" --pty ")
}

func TestNativeThatContradictsIsRefused(t *testing.T) {
	job := executor.Job{
		Queue: "cpu", Account: "lab", Stdout: "out", EachRank: true, After: []executor.Dependency{{}},
		Resources: resources.Request{Nodes: 2, Memory: resources.GiB, Mode: resources.Exclusive},
	}
	for args, words := range map[string]string{
		"-N 3": "Resources.Nodes", "-n4": "Resources.Ranks", "--tasks-per-node=2": "Resources.Ranks", "--cpus-per-t=2": "Resources.PPN",
		"-vO": "Resources.PPN", "--mem-per-cpu=1G": "Resources.Memory", "--gres=nvme:1,gpu:1": "Resources.GPU", "-G1": "Resources.GPU",
		"--gres=gres/gpu": "Resources.GPU", "-t 5": "Resources.Walltime", "--time-min=5": "Resources.Walltime", "--tmp=1": "Resources.Disk",
		"-s": "Resources.Mode", "--exclusive=user": "Resources.Mode", "-J x": "Name", "-D /": "Dir", "--export=ALL": "Env",
		"-p gpu": "Queue", "-A other": "Account", "-o x": "Stdout", "-a 0-3": "Tasks", "--array=%2": "Tasks", "--wrap=true": "Script",
		"-M alpha": "SLURM_CLUSTERS", "-W": "executor.Run", "--test-only": "Plan", "-i in": "standard input", "-m cyclic": "EachRank",
		"-d after:1?after:2": "After", "--open-mode=x": "append", "script.sh": "not an option", "--hold : -N2": "not an option",
		"--qos": "needs a value", "--": "not an option",
	} {
		_, err := rendering(t, job, strings.Fields(args)...)
		var refusal *resources.Error
		require.ErrorAs(t, err, &refusal, args)
		assert.Equal(t, nativeField, refusal.Field, args)
		assert.ErrorContains(t, err, words, args)
	}
}

func TestPackedTasksNeedFilesOfTheirOwn(t *testing.T) {
	job := executor.Job{Tasks: make([]executor.Task, 2), Pack: executor.Pack{Allocations: 1, Slots: 2}}
	for pattern, fine := range map[string]bool{"%j_%3a": true, "none": true, "/dev/null": true, "%j": false, "%%a": false, `\%a`: false} {
		_, err := rendering(t, job, "--output="+pattern)
		assert.Equal(t, fine, err == nil, "%s: %v", pattern, err)
	}
}

func TestCommand(t *testing.T) {
	command := func(b cluster.Submission) string {
		b.Name, b.EnvFile = "tag", "/s/env"
		return strings.TrimPrefix(strings.Join(dialectOf(2205).Command(b), " "), "sbatch --parsable --ignore-pbs --job-name=tag --no-requeue --chdir=/ ")
	}
	assert.Equal(t, "--output=/s/100%%j/log.%a --open-mode=append --export-file=/s/env --array=0-9%2 --hold --dependency=afterany:3:4,singleton",
		command(cluster.Submission{Native: record.Native{Log: "/s/100%j/log"}, Elements: 10, Indices: []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, Throttle: 2, Options: []string{"--dependency=singleton", "--hold"},
			After: []cluster.Parent{{SubmissionID: "3"}, {SubmissionID: "4;alpha", Array: true}}}))
	assert.Equal(t, `--output=/s\\%j --open-mode=append --container-image=x`,
		command(cluster.Submission{Native: record.Native{Log: `/s\%j`}, Elements: 1, Options: []string{"--container-image=x"}}))
	assert.Contains(t, command(cluster.Submission{Native: record.Native{Log: `/s\`}, Elements: 2, Indices: []int{0, 1}}), "--output=/dev/null ")
}

func TestOutputPatterns(t *testing.T) {
	testtool.Require(t, "sh")
	job := executor.Job{Name: "$(a) 'b' *", Tasks: []executor.Task{{}}}
	for pattern, want := range map[string]string{
		"logs/%x-%j.out":   "logs/$(a) 'b' *-31.out",
		"%A_%a %4a %b %3j": "30_1207 1207 7 031",
		"%u@%N.%s.%2t":     "me@c1.batch.00",
		"%r-%S":            "0-31",
		"100%% %z `x` %":   "100% %z `x` %",
		`a\\b\%j`:          `a\b%j`,
		"none":             "/dev/null",
	} {
		sh := exec.Command("sh", "-c", "printf '<%s>' "+outputWord(pattern, job))
		sh.Env = append(sh.Environ(), "SLURM_JOB_ID=31", "SLURM_ARRAY_JOB_ID=30", "SLURM_ARRAY_TASK_ID=206", "MUSTER_TASK=1207",
			"SLURM_JOB_USER=me", "SLURMD_NODENAME=c1")
		got, err := sh.Output()
		require.NoError(t, err, pattern)
		assert.Equal(t, "<"+want+">", string(got), pattern)
	}
}

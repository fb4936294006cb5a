package slurm_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/slurm"
	"github.com/muster/muster/executor"
)

// runBothWays gives the script to sbatch in the rig's directory, and runs it through muster in "muster" below that.
// It returns the number of the first job and the final status of the second.
func runBothWays(r *rig, header, body string) (string, executor.Status) {
	r.t.Helper()
	script := strings.TrimSuffix(sbatchScript(header), "true\n") + body + "\n"
	number, err := sbatch(r, script)
	require.NoError(r.t, err)

	job, err := slurm.ParseScript(script)
	require.NoError(r.t, err)
	job.Dir = filepath.Join(r.dir, "muster")
	require.NoError(r.t, os.Mkdir(job.Dir, 0o700))
	return number, r.ends(r.submit(job), success)
}

// sameOutput waits for the last line, "end", of sbatch's file, and compares muster's with it.
func sameOutput(r *rig, ofSbatch, ofMuster string) {
	r.t.Helper()
	r.eventually(ofSbatch+" is complete", func() bool { return strings.HasSuffix(strings.Join(r.lines(ofSbatch), "\n"), "end") })
	assert.Equal(r.t, r.lines(ofSbatch), r.lines("muster/"+ofMuster))
}

func TestParsedArraysSeeWhatSlurmsOwnDo(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	runBothWays(r, "-J sweep --array=3-8:4%1 --export=A=b -o %x-%3a.out",
		`echo $SLURM_ARRAY_TASK_ID $SLURM_ARRAY_TASK_COUNT $SLURM_ARRAY_TASK_MIN $SLURM_ARRAY_TASK_MAX $SLURM_ARRAY_TASK_STEP "$A"; echo end >&2`)
	sameOutput(r, "sweep-003.out", "sweep-003.out")
	sameOutput(r, "sweep-007.out", "sweep-007.out")
}

func TestParsedScriptsSeeAndWriteWhatTheyDoUnderSbatch(t *testing.T) {
	t.Parallel()
	const ranks = `; srun sh -c 'echo $SLURM_PROCID $(echo "$CUDA_VISIBLE_DEVICES" | tr , " " | wc -w)' | sort`
	for header, body := range map[string]string{
		"-N 2 -n 4 -c 2 --mem=100": "echo $SLURM_JOB_NAME $SLURM_NNODES $SLURM_NTASKS $SLURM_CPUS_PER_TASK $SLURM_MEM_PER_NODE" + ranks,
		// From 23.11 sbatch leaves the first variable unset, and muster still sets it.
		"-N 1 -n 2 --gpus-per-task=1 --mem-per-cpu=100":                "echo ${SLURM_GPUS_PER_TASK:-1} $SLURM_MEM_PER_CPU" + ranks,
		"-N 1 -n 2 --gpus-per-node=2 --cpus-per-gpu=2 --mem=100":       "echo $SLURM_CPUS_PER_GPU ${SLURM_CPUS_PER_TASK-none}" + ranks,
		"-N 1 -n 1 --sockets-per-node=1 --gpus-per-socket=2 --mem=100": "echo $SLURM_GPUS_PER_SOCKET" + ranks,
		"-N 1 -n 2 --gpus-per-task=2 --mem=100":                        "echo $SLURM_NTASKS" + ranks,
		"-N 1 -n 1 --gpus-per-node=2 --mem-per-gpu=100":                "echo $SLURM_GPUS_PER_NODE $SLURM_MEM_PER_GPU" + ranks,
		"-N 1 -n 1 --gpus=2 --cpus-per-gpu=2 --mem=100":                "echo $SLURM_GPUS $SLURM_CPUS_PER_GPU $SLURM_CPUS_ON_NODE" + ranks,
		"-N 1 --gres=gpu:2 --ntasks-per-gpu=2 --mem=100":               "echo $SLURM_CPUS_ON_NODE" + ranks,
	} {
		t.Run(header, func(t *testing.T) {
			t.Parallel()
			r := sharedRig(t)
			number, status := runBothWays(r, "-J 'my fit' -o %x-%j.out -p gpu "+header, body+"; echo end")
			require.Len(t, status.NativeIDs, 1)
			sameOutput(r, "my fit-"+number+".out", "my fit-"+status.NativeIDs[0]+".out")
		})
	}
}

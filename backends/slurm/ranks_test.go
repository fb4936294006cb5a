package slurm_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/testtool"
	"github.com/muster/muster/resources"
)

var twoByTwo = resources.Request{Nodes: 2, Ranks: 2}

func (r *rig) ranked(script string) executor.Job {
	job := r.script(script)
	job.Resources, job.EachRank = twoByTwo, true
	return job
}

func linesOf(text string) []string { return strings.Split(strings.TrimSpace(text), "\n") }

func TestMPIOnTwoNodes(t *testing.T) {
	t.Parallel()
	testtool.Require(t, "mpicc.mpich")
	r := ownRig(t)
	program := filepath.Join(r.dir, "sum")
	out, err := exec.CommandContext(r.ctx(), "mpicc.mpich", "-o", program, filepath.Join("testdata", "sum.c")).CombinedOutput()
	require.NoError(t, err, "%s", out)

	id := r.submit(executor.Job{
		Command: []string{program}, Resources: twoByTwo, EachRank: true,
		// The nodes are one machine, and over TCP this MPICH can hang in MPI_Finalize, under a bare srun too.
		Env: map[string]string{"SLURM_MPI_TYPE": "pmi2", "UCX_TLS": "self,sm"},
	})
	assert.Equal(t, []string{"c1", "c2"}, r.ends(id, success).Nodes)
	assert.Equal(t, "4 ranks, sum 10\n", r.logs(id))
	assert.Regexp(t, `REQUEST_JOB_STEP_CREATE +\( *\d+\) count:1 `, r.run("sdiag"))
}

func TestCommandRunsOnceWithAHostFile(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	job := r.script(`echo "$SLURMD_NODENAME:" $(cat "$MUSTER_HOSTFILE")`)
	job.Resources = twoByTwo
	id := r.submit(job)
	r.ends(id, success)
	assert.Equal(t, "c1: c1 c1 c2 c2\n", r.logs(id))
}

func TestHostFileLeavesOutAWrappersBanner(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	r.wrap("scontrol", `echo "Maintenance on Monday"; echo -----; real "$@"`)
	job := r.script(`echo $(cat "$MUSTER_HOSTFILE")`)
	job.Resources = twoByTwo
	id := r.submit(job)
	assert.Equal(t, []string{"c1", "c2"}, r.ends(id, success).Nodes)
	assert.Equal(t, "c1 c1 c2 c2\n", r.logs(id))
}

// An MPI program would run on the first node alone, and succeed.
func TestShortHostFileKeepsTheCommandFromStarting(t *testing.T) {
	inEachShell(t, sharedRig, func(t *testing.T, r *rig) {
		r.wrap("scontrol", `[ "$2" != hostnames ] || exit 127; real "$@"`)
		job := r.script("touch ran")
		job.Resources = twoByTwo
		s := r.ends(r.submit(job), outcome{executor.Failed, executor.NotStarted, -1})
		assert.Contains(t, s.Message, "MUSTER_HOSTFILE has 2 of its 4 lines")
		assert.NoFileExists(t, filepath.Join(r.dir, "ran"))
	})
}

func TestRanksFollowTheHostFile(t *testing.T) {
	inEachShell(t, sharedRig, func(t *testing.T, r *rig) {
		r.opts.Site.Setup = `export PREPARED="on $SLURMD_NODENAME"`
		id := r.submit(r.ranked(`echo "$MUSTER_RANK $(sed -n "$((MUSTER_RANK + 1))p" "$MUSTER_HOSTFILE") $PREPARED"`))
		r.ends(id, success)
		assert.ElementsMatch(t, []string{"0 c1 on c1", "1 c1 on c1", "2 c2 on c2", "3 c2 on c2"}, linesOf(r.logs(id)))
	})
}

func TestFailingRankEndsTheRest(t *testing.T) {
	inEachShell(t, sharedRig, func(t *testing.T, r *rig) {
		id := r.submit(r.ranked(`if [ $MUSTER_RANK = 3 ]; then await 0; await 1; await 2; exit 9; fi
trap 'echo "$MUSTER_RANK stopped"; exit 0' TERM; touch $MUSTER_RANK; await never`))
		assert.Contains(t, r.ends(id, exited(9)).Message, "rank 3")
		assert.ElementsMatch(t, []string{"0 stopped", "1 stopped", "2 stopped"}, linesOf(r.logs(id)))
	})
}

func TestSetupFailsOnOneNode(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	r.opts.Site.Setup = `[ "$SLURMD_NODENAME" = c1 ] || { echo "no module on $SLURMD_NODENAME"; false; }`
	s := r.ends(r.submit(r.ranked("await never")), outcome{executor.Failed, executor.NotStarted, -1})
	assert.Contains(t, s.Message, "no module on c2")
}

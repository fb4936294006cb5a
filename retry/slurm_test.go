package retry_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/slurm"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/slurmlab"
	"github.com/muster/muster/resources"
	"github.com/muster/muster/retry"
)

func openSlurm(t *testing.T, labs ...*slurmlab.Lab) (on []executor.Executor) {
	for _, lab := range labs {
		ex, err := slurm.New(lab.Options())
		require.NoError(t, err)
		t.Cleanup(func() { ex.Close() })
		on = append(on, ex)
	}
	return on
}

func administer(t *testing.T, lab *slurmlab.Lab, program string, args ...string) {
	t.Helper()
	_, err := lab.Run(t.Context(), program, args...)
	require.NoError(t, err)
}

// recorded is a job that notes each of its runs in a file, and then runs the script.
func recorded(t *testing.T, script string) (job executor.Job, runs func() []string) {
	job = executor.Job{
		Key: t.Name(), Dir: t.TempDir(), Script: `echo "run$MUSTER_TASK" >>runs; ` + script,
		Resources: resources.Request{Memory: 128 * resources.MiB, Walltime: 5 * time.Minute},
	}
	return job, func() []string {
		text, _ := os.ReadFile(filepath.Join(job.Dir, "runs")) // there is none before the first run
		return strings.Fields(string(text))
	}
}

// runUntil is a program that is killed when it hears of such a status.
func runUntil(t *testing.T, last func(executor.Status) bool, job executor.Job, p retry.Policy, on ...executor.Executor) retry.Result {
	t.Helper()
	ctx, stop := context.WithTimeout(t.Context(), patience)
	defer stop()
	p.Detach, p.Notify = true, func(a retry.Attempt) {
		if last(a.Status) {
			stop()
		}
	}
	r, err := retry.Run(ctx, job, p, on...)
	require.ErrorIs(t, err, context.Canceled, story(r))
	for _, ex := range on {
		require.NoError(t, ex.Close())
	}
	return r
}

func TestOnTwoSlurmClusters(t *testing.T) {
	t.Parallel()
	jammed, free := slurmlab.New(t, slurmlab.Config{}), slurmlab.New(t, slurmlab.Config{})
	administer(t, jammed, "scontrol", "update", "partition=cpu", "state=down")
	hasty := retry.Policy{MaxWait: time.Second}

	t.Run("a job moves, though the program dies as it withdraws it", func(t *testing.T) {
		t.Parallel()
		job, runs := recorded(t, "")
		r := runUntil(t, func(s executor.Status) bool { return s.State.Done() }, job, hasty, openSlurm(t, jammed, free)...)
		require.Equal(t, "0:canceled", story(r))
		for range 2 {
			require.Equal(t, "0:canceled 1:succeeded", story(mustRun(t, job, hasty, openSlurm(t, jammed, free)...)))
		}
		require.Equal(t, []string{"run"}, runs())
	})

	t.Run("a job that its user cancels meanwhile stays canceled", func(t *testing.T) {
		t.Parallel()
		job, runs := recorded(t, "")
		queued := func(s executor.Status) bool { return len(s.NativeIDs) > 0 }
		r := runUntil(t, queued, job, impatient, openSlurm(t, jammed, free)...)
		administer(t, jammed, "scancel", r.Status.NativeIDs...)
		// With this MaxWait, the cancel came at a time when a withdrawal could have.
		on := openSlurm(t, jammed, free)
		_, err := executor.Wait(t.Context(), on[0], r.Status.ID)
		require.NoError(t, err)
		require.Equal(t, "0:canceled", story(mustFail(t, job, retry.Policy{MaxWait: time.Millisecond}, on...)))
		require.Empty(t, runs())
	})

	t.Run("a time-out comes back with more, and only for the task that had it", func(t *testing.T) {
		t.Parallel()
		job, runs := recorded(t, `[ "$MUSTER_TASK" != 1 ] || [ "$(grep -c run1 runs)" -gt 1 ] || sleep 600`)
		job.Tasks, job.Resources.Walltime = make([]executor.Task, 3), 4*time.Second
		r := mustRun(t, job, retry.Policy{MaxWalltime: time.Hour}, openSlurm(t, free)...)
		require.Equal(t, "0:timed-out 0[1]:succeeded", story(r))
		require.GreaterOrEqual(t, r.Attempts[1].Job.Resources.Walltime, 8*time.Second)
		require.ElementsMatch(t, []string{"run0", "run1", "run1", "run2"}, runs())
	})

	t.Run("a job whose node fails runs again", func(t *testing.T) {
		t.Parallel()
		job, runs := recorded(t, `[ "$(grep -c . runs)" -gt 1 ] || sleep 600`)
		job.Queue = "gpu" // whose nodes no other test uses
		placed := func(s executor.Status) bool { return s.State == executor.Running && len(s.Nodes) > 0 }
		node := runUntil(t, placed, job, retry.Policy{}, openSlurm(t, free)...).Status.Nodes[0]
		require.Eventually(t, func() bool { return len(runs()) == 1 }, patience, 20*time.Millisecond)
		// Otherwise an answer that the node has given before its death could return it to service.
		administer(t, free, "scontrol", "update", "nodename="+node, "state=drain", "reason=power cut")
		require.NoError(t, free.KillNode(node))
		administer(t, free, "scontrol", "update", "nodename="+node, "state=down", "reason=power cut")

		r := mustRun(t, job, retry.Policy{}, openSlurm(t, free)...)
		require.Equal(t, "0:node-failure 0:succeeded", story(r))
		require.NotContains(t, r.Status.Nodes, node)
		require.Len(t, runs(), 2)
	})
}

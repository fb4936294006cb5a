//go:build unix

package local_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/local"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/await"
	"github.com/muster/muster/resources"
)

// withAndWithoutSetup runs the test on both ways of starting a command: directly, and through a shell.
func withAndWithoutSetup(t *testing.T, test func(*testing.T, *rig)) {
	t.Parallel()
	for name, setup := range map[string]string{"direct": "", "Setup": "true"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, open(t, local.Options{Site: executor.Site{Setup: setup}, Cores: 2}))
		})
	}
}

func TestCommandIsFoundInTheJobsPath(t *testing.T) {
	withAndWithoutSetup(t, func(t *testing.T, r *rig) {
		dir := t.TempDir()
		require.NoError(t, os.Mkdir(filepath.Join(dir, "bin"), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "bin", "date"), []byte("#!/bin/sh\necho mine\n"), 0o700))
		assert.Equal(t, "mine\n", r.output(executor.Job{Command: []string{"date"}, Dir: dir, Env: map[string]string{"PATH": "/none:bin"}}))
	})
}

func TestFailureToStartIsExplained(t *testing.T) {
	withAndWithoutSetup(t, func(t *testing.T, r *rig) {
		orphan := filepath.Join(t.TempDir(), "orphan")
		require.NoError(t, os.WriteFile(orphan, []byte("#!/no/such/interpreter\n"), 0o700))
		for want, job := range map[string]executor.Job{
			"interpreter or loader missing": {Command: []string{orphan}},
			"/no/such/python":               {Script: "#!/no/such/python\n"},
			"working directory /etc/passwd": {Command: []string{"true"}, Dir: "/etc/passwd"},
			"Stdout: open /no/such/out":     {Command: []string{"true"}, Stdout: "/no/such/out"},
			"absent: command not found":     {Command: []string{"absent"}, EachRank: true, Resources: resources.Request{Ranks: 2}},
		} {
			s := r.ends(r.submit(job), executor.Failed, executor.NotStarted)
			assert.Contains(t, s.Message, want)
			assert.Equal(t, -1, s.ExitCode)
		}
		assert.Equal(t, 127, r.ends(r.submit(sh("exit 127")), executor.Failed, executor.Exited).ExitCode)
	})
}

func TestSetupCannotChangeTheJobsOwn(t *testing.T) {
	t.Parallel()
	r := open(t, local.Options{Site: executor.Site{Setup: `export SEEN=$A A=site B=site MUSTER_TASK=9; cd /`}})
	job := sh(`echo "$SEEN $A $B $MUSTER_TASK"; ls`)
	job.Dir, job.Env = t.TempDir(), map[string]string{"A": "job", "B": "job"}
	job.Tasks = []executor.Task{{Env: map[string]string{"A": "task"}}}
	assert.Equal(t, "task task job 0\n", r.logs(r.succeeds(r.submit(job)).ID.Task(0)))
}

func TestWaitingJobKeepsWhatItWasSubmittedWith(t *testing.T) {
	r := open(t, local.Options{Cores: 1})
	blocker := r.submit(holding(resources.Request{}))
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("WHEN", "submitted")
	job := sh(`echo "$WHEN"`)
	job.InheritEnv, job.Stdout = true, "out"
	id := r.submit(job)
	t.Chdir("/")
	t.Setenv("WHEN", "later")
	r.stop(blocker)
	r.succeeds(id)
	assert.Equal(t, "submitted\n", readFile(t, filepath.Join(dir, "out")))
}

func TestPlanShowsTheCommandAndWhatIsNotEnforced(t *testing.T) {
	t.Parallel()
	r := open(t, smallMachine())
	plan, err := r.Plan(r.ctx, executor.Job{
		Command: []string{"train", "--name", "a b"}, Dir: "/work", Stdout: "out", Env: map[string]string{"TOKEN": "secret"},
		Resources: resources.Request{Disk: resources.MiB, GPU: resources.GPU{Count: 1, Mode: resources.Exclusive}},
	})
	require.NoError(t, err)
	assert.Equal(t, "cd /work\ntrain --name 'a b' >/work/out\n", plan.Native)
	for _, subject := range []string{"cores", "disk", "compute mode"} {
		assert.Contains(t, strings.Join(plan.Notes, "\n"), subject)
	}
}

func TestBucketIsRefusedByName(t *testing.T) {
	t.Parallel()
	job := executor.Job{Image: "alpine", Mounts: []executor.Mount{{Source: "gs://bucket", Target: "/data"}}}
	open(t, local.Options{}).refuses(job, resources.ErrUnsupported, "Mounts[0].Source")
}

func TestJobThatHasPrintedCanBeSignalled(t *testing.T) {
	t.Parallel()
	r := open(t, local.Options{StateDir: t.TempDir()})
	job := sh(`trap 'exit 75' USR1; echo ready; while :; do sleep 1 & wait; done`)
	job.Resources.Walltime, job.Resume.Times = await.Patience, 10
	id := r.submit(job)
	for turn := range job.Resume.Times + 1 {
		for strings.Count(r.logs(id), "\n") <= turn { // with no pause, to catch the very first moment
			require.NoError(t, r.ctx.Err())
		}
		require.NoError(t, r.Signal(r.ctx, "USR1", id))
	}
	assert.Equal(t, job.Resume.Times, r.ends(id, executor.Failed, executor.TimedOut).Resumes)
}

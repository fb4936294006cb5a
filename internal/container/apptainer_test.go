//go:build linux

package container_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/local"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/internal/testing/containertest"
)

// open returns a local executor with two GPUs that do not exist.
func open(t *testing.T, site executor.Site) executor.Executor {
	t.Helper()
	ex, err := local.New(local.Options{Site: site, StateDir: containertest.TempDir(t), Cores: 8, GPUs: []string{"t4", "t4"}})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, ex.Close()) })
	return ex
}

func TestApptainer(t *testing.T) {
	t.Parallel()
	a := containertest.NewApptainer(t)
	subject := containertest.Subject{Executor: open(t, executor.Site{Setup: a.Setup()}), Image: a.SIF, Missing: "/no/such/image.sif"}
	subject.Check(t)

	t.Run("GPUs", func(t *testing.T) { subject.Try(t).SeesOnlyItsGPU("t4") })

	t.Run("ConvertsOnce", func(t *testing.T) {
		setup, pulls := a.CountingSetup(t)
		c := containertest.Subject{Executor: open(t, executor.Site{Setup: setup}), Image: a.Archive}.Try(t)
		c.RunsTasks(10)
		assert.Equal(t, 1, pulls())

		assert.Equal(t, "yes\n", c.Output(c.Shell(`echo "$FROM_IMAGE"`)))
		job := c.Shell("true")
		job.Image, job.Tasks = "docker-archive:/no/such/image.tar", make([]executor.Task, 2)
		s := c.Ends(c.Submit(job), executor.Failed, executor.NotStarted)
		assert.Equal(t, 2, s.Tasks.Failed)
		assert.Contains(t, s.Message, "/no/such/image.tar")
	})

	// The first pull is killed with its task, and leaves no word.
	t.Run("PullerDies", func(t *testing.T) {
		first := shell.Quote(filepath.Join(t.TempDir(), "first"))
		dying := containertest.Program(t, "apptainer", `[ "$1" != pull ] || ! mkdir `+first+" || kill -KILL 0\nexec "+shell.Quote(a.Program)+` "$@"`)
		c := containertest.Subject{Executor: open(t, executor.Site{Setup: a.Setup() + dying + "export _m_patience=3"}), Image: a.Archive}.Try(t)
		job := c.Shell("true")
		job.Tasks = make([]executor.Task, 3)
		assert.Equal(t, executor.Counts{Succeeded: 2, Failed: 1}, c.Ends(c.Submit(job), executor.Failed, executor.Exited).Tasks)
	})

	t.Run("Ranks/SeeTheirLauncher", func(t *testing.T) {
		c := containertest.Subject{Executor: open(t, executor.Site{Setup: a.Setup() + "export PMI_RANK=4 OTHER=x"}), Image: a.SIF}.Try(t)
		job := c.Shell(`echo "$PMI_RANK ${OTHER-unset}"`)
		job.EachRank = true
		assert.Equal(t, "4 unset\n", c.Output(job))
	})
}

func TestMissingRuntime(t *testing.T) {
	t.Parallel()
	c := containertest.Subject{Executor: open(t, executor.Site{Setup: "PATH=/no/such/directory"}), Image: "./image.sif"}.Try(t)
	s := c.Ends(c.Submit(c.Shell("true")), executor.Failed, executor.NotStarted)
	assert.Contains(t, s.Message, "looked for apptainer singularity")
}

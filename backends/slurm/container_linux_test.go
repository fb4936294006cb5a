package slurm_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/containertest"
	"github.com/muster/muster/resources"
)

func TestContainers(t *testing.T) {
	t.Parallel()
	apptainer := containertest.NewApptainer(t)
	r := ownRig(t)
	r.opts.Site.Setup, r.opts.StateDir = apptainer.Setup(), containertest.TempDir(t)
	subject := containertest.Subject{Executor: r.ex(), Image: apptainer.SIF, Missing: "/no/such/image.sif"}
	subject.Check(t)

	t.Run("GPUs", func(t *testing.T) { subject.Try(t).SeesOnlyItsGPU("gtxtitan") })
	t.Run("ConvertsOnce", func(t *testing.T) {
		setup, pulls := apptainer.CountingSetup(t)
		r := rigOn(t, r.lab)
		r.opts.Site.Setup = setup
		containertest.Subject{Executor: r.ex(), Image: apptainer.Archive}.Try(t).RunsTasks(6)
		assert.Equal(t, 1, pulls())
	})
	t.Run("InAPool", func(t *testing.T) {
		inPool := rigOn(t, r.lab)
		inPool.opts.Site.Setup, inPool.opts.Site.Pool = apptainer.Setup(), poolOf(1, 2)
		c := containertest.Subject{Executor: inPool.ex(), Image: apptainer.SIF}.Try(t)
		job := pooled(c.Shell(`echo "$FROM_IMAGE"`))
		plan, err := inPool.ex().Plan(inPool.ctx(), job)
		require.NoError(t, err)
		assert.Contains(t, strings.Join(plan.Notes, "\n"), "it runs in the pool")
		assert.Equal(t, "yes\n", c.Output(job))

		job = pooled(c.Shell(`echo begun; sleep 600`))
		id := c.Submit(job)
		c.Prints(id, "begun\n")
		require.NoError(t, inPool.ex().Cancel(inPool.ctx(), id))
		c.Ends(id, executor.Canceled, "")
	})
	t.Run("TwoNodes", func(t *testing.T) {
		c := subject.Try(t)
		job := c.Shell(`echo "$FROM_IMAGE $(sort -u "$MUSTER_HOSTFILE" | wc -l)"`)
		job.EachRank, job.Resources = true, resources.Request{Nodes: 2}
		assert.Equal(t, "yes 2\nyes 2\n", c.Output(job))
	})
}

package slurm_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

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
	t.Run("TwoNodes", func(t *testing.T) {
		c := subject.Try(t)
		job := c.Shell(`echo "$FROM_IMAGE $(sort -u "$MUSTER_HOSTFILE" | wc -l)"`)
		job.EachRank, job.Resources = true, resources.Request{Nodes: 2}
		assert.Equal(t, "yes 2\nyes 2\n", c.Output(job))
	})
}

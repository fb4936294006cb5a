package pbs_test

import (
	"testing"

	"github.com/muster/muster/internal/testing/containertest"
	"github.com/muster/muster/internal/testing/pbslab"
)

func TestContainers(t *testing.T) {
	onStandIns(t, pbslab.Options{}, func(s *site) {
		apptainer := containertest.NewApptainer(s)
		s.close()
		s.opts.Site.Setup, s.opts.StateDir = apptainer.Setup(), containertest.TempDir(s)
		s.open()
		containertest.Subject{Executor: s.ex, Image: apptainer.SIF, Missing: "/no/such/image.sif"}.Check(s.T)
	})
}

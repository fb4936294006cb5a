package slurmlab

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

// Attach returns a lab for a Slurm that runs already, once that has a node that is up. The lab can run its commands,
// but has no daemon to stop or break. Its directory is left behind, since a job may outlast the test.
func Attach(t testing.TB, conf string) *Lab {
	t.Helper()
	site, err := surveySite(t.Context(), false)
	require.NoError(t, err)
	l := &Lab{site: site}
	l.Dir, err = makeDir()
	require.NoError(t, err)
	require.NoError(t, os.Symlink(conf, l.path("slurm.conf")))
	require.NoError(t, os.Mkdir(l.path("bin"), 0o700))
	for name, path := range site.programs {
		require.NoError(t, os.Symlink(path, l.Program(name)))
	}
	require.Eventually(t, func() bool {
		up, _ := l.Run(t.Context(), "sinfo", "-hNr", "-t", "idle,mixed,allocated")
		return up != ""
	}, startTimeout, startTimeout/200, "no node of %s is up", conf)
	return l
}

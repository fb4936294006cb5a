package slurm

import (
	"context"
	"os/exec"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/muster/muster/backends/slurm/internal/release"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster"
	"github.com/muster/muster/internal/cluster/record"
	"github.com/muster/muster/internal/host"
)

// versionSession gives one answer to every command.
type versionSession struct {
	cluster.Session
	says  string
	err   error
	calls int
}

func (s *versionSession) Run(context.Context, string, ...string) (host.Output, error) {
	s.calls++
	return host.Output{Stdout: s.says}, s.err
}

func dialectOf(r release.Release) *dialect {
	d := newDialect(&versionSession{says: "slurm " + r.String() + ".1\n"}, Options{})
	d.release(context.Background())
	return d
}

func TestReleaseIsRead(t *testing.T) {
	for says, want := range map[string]release.Release{
		"slurm-wlm 22.05.8\n":                       2205,
		"Welcome to cedar 10.11.2\nslurm 23.11.4\n": 2311,
		"slurm 25.05.0-0rc1\n":                      2505,
		"slurm 31.05.2\n":                           3105,
		"slurm 19.05.5\n":                           1905,
		"Thank you\n":                               release.Unknown,
	} {
		assert.Equal(t, want, newDialect(&versionSession{says: says}, Options{}).release(t.Context()), says)
	}
	assert.Equal(t, release.Unknown, newDialect(&versionSession{err: exec.ErrNotFound}, Options{}).release(t.Context()))
}

func TestReleaseIsAskedForSeldomAndOutlastsAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		site := &versionSession{says: "slurm 22.05.8"}
		d := newDialect(site, Options{})
		after := func(pause time.Duration, want release.Release, calls int) {
			t.Helper()
			time.Sleep(pause)
			assert.Equal(t, want, d.release(t.Context()))
			assert.Equal(t, calls, site.calls)
		}
		after(0, 2205, 1)
		after(keepVersion.Value/2, 2205, 1)
		site.says, site.err = "", executor.ErrUnavailable
		after(keepVersion.Value, 2205, 2)
		after(0, 2205, 2)
		site.says, site.err = "slurm 23.11.1", nil
		after(keepVersion.Failure, 2311, 3)
	})
}

func TestExportOptions(t *testing.T) {
	for site, want := range map[release.Release]string{
		2011: "--export-file=/env", 2205: "--export-file=/env", 2302: "--export=NIL", 2311: "--export=NIL", 2605: "--export=NIL",
		3105: "--export=NIL", release.Unknown: "--export=NIL",
	} {
		assert.Equal(t, []string{want}, exportOptions(site, cluster.Submission{Native: record.Native{EnvFile: "/env"}}), site)
		assert.Equal(t, []string{"--export=ALL"}, exportOptions(site, cluster.Submission{Options: []string{"--export-file=mine"}}), site)
	}
}

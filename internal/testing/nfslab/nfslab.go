// Package nfslab is what a test needs to know of the guest that ".ci/lab nfs" boots.
//
// The guest has one NFS server and six clients, each with caches of its own: the hosts login, login2, c1, c2, g1 and
// g2. The test runs on login, and each node of a slurmlab on the host of its name. All that is not under [Dir] is the
// same local file system on every host, so a test and its jobs can tell each other things past the caches.
package nfslab

import (
	"bufio"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// ConfiningSlurm is the slurm.conf of the guest's own Slurm, whose one node c1 holds jobs to their memory.
const ConfiningSlurm = "/etc/slurm/slurm.conf"

// Dir returns the directory that every host has mounted, or "" outside the guest.
func Dir() string { return os.Getenv("MUSTER_TEST_NFS") }

// Choose returns the usual value, or the other in the guest, where every program is about twenty times slower.
func Choose[T any](usual, inGuest T) T {
	if Dir() != "" {
		return inGuest
	}
	return usual
}

// Relocate returns a path on NFS to use in place of a local one. Outside the guest, that is the path itself.
func Relocate(path string) string { return Dir() + path }

// Require skips the test outside the guest, even where no other test may skip.
func Require(t testing.TB) {
	t.Helper()
	if Dir() == "" {
		t.Skip("it needs the guest of .ci/lab nfs")
	}
}

// TempDir returns a new directory on NFS, which goes with the guest. It skips the test as [Require] does.
func TempDir(t testing.TB) string {
	t.Helper()
	Require(t)
	dir, err := os.MkdirTemp(Dir(), "test")
	require.NoError(t, err)
	return dir
}

// On changes the command so that it runs on another host.
func On(host string, cmd *exec.Cmd) *exec.Cmd {
	const on = "/opt/bin/on"
	cmd.Path, cmd.Args = on, append([]string{on, host, cmd.Path}, cmd.Args[1:]...)
	return cmd
}

// Shell runs a script on another host, and returns its output.
func Shell(t testing.TB, host, script string, args ...string) string {
	t.Helper()
	out, err := On(host, exec.CommandContext(t.Context(), "sh", append([]string{"-ec", script, "sh"}, args...)...)).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

// Calls returns how many calls of each kind the hosts have so far sent to the server of [Dir].
func Calls(t testing.TB, hosts ...string) map[string]int {
	t.Helper()
	calls := map[string]int{}
	for _, host := range hosts {
		_, stats, _ := strings.Cut(Shell(t, host, "cat /proc/self/mountstats"), " mounted on "+Dir()+" ")
		_, stats, found := strings.Cut(stats, "per-op statistics\n")
		require.True(t, found, "%s has no statistics of %s", host, Dir())
		for lines := bufio.NewScanner(strings.NewReader(stats)); lines.Scan() && lines.Text() != ""; {
			fields := strings.Fields(lines.Text())
			count, err := strconv.Atoi(fields[1])
			require.NoError(t, err, lines.Text())
			calls[strings.TrimSuffix(fields[0], ":")] += count
		}
	}
	return calls
}

//go:build unix

package main

import (
	"bufio"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/slurm/slurmtest"
)

const asProgram = "PIPELINE_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	m.Run()
}

func TestCtrlC(t *testing.T) {
	t.Run("on this machine", func(t *testing.T) { interruptAndResume(t, nil) })
	t.Run("on Slurm", func(t *testing.T) {
		lab := slurmtest.Start(t)
		interruptAndResume(t, lab.Env, "-on", "slurm:?poll=250ms&state="+url.QueryEscape(lab.StateDir))
	})
}

func interruptAndResume(t *testing.T, env []string, args ...string) {
	t.Parallel()
	self, err := os.Executable()
	require.NoError(t, err)
	dir := t.TempDir()
	program := func() *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), self, append([]string{"-dir", dir}, args...)...)
		cmd.Env = append(append(os.Environ(), env...), asProgram+"=1")
		return cmd
	}

	first := program()
	var complaint strings.Builder
	first.Stderr = &complaint
	out, err := first.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, first.Start())
	interrupted := false
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if !interrupted && strings.HasPrefix(lines.Text(), "summarize: ") {
			interrupted = true
			require.NoError(t, first.Process.Signal(os.Interrupt))
		}
	}
	require.Error(t, first.Wait())
	require.Contains(t, complaint.String(), "run it again")
	before, err := os.Stat(filepath.Join(dir, stations))
	require.NoError(t, err)

	text, err := program().CombinedOutput()
	require.NoError(t, err, "%s", text)
	require.Contains(t, string(text), "total 1000 500500\n")
	require.Equal(t, 1, strings.Count(string(text), "survey: "), "the first stage ran again")
	after, err := os.Stat(filepath.Join(dir, stations))
	require.NoError(t, err)
	require.Equal(t, before.ModTime(), after.ModTime(), "the first stage ran again")
}

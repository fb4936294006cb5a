package containertest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/internal/testing/testtool"
)

// Apptainer is the real one, with a cache of its own, and the image in both forms.
type Apptainer struct {
	Program      string
	Env          []string // what it must be run with
	Archive, SIF string
}

// NewApptainer ends the test, as [testtool.Lacks] says, where no container can be run.
func NewApptainer(t testing.TB) Apptainer {
	t.Helper()
	testtool.Require(t, "apptainer")
	dir := t.TempDir()
	a := Apptainer{Archive: Archive(t), SIF: filepath.Join(dir, "image.sif")}
	a.Program, _ = testtool.Find("apptainer")
	a.Env = []string{"APPTAINER_NO_PRIVS=1", "APPTAINER_CACHEDIR=" + dir, "APPTAINER_CONFIGDIR=" + dir}
	for _, args := range [][]string{{"pull", a.SIF, a.Archive}, {"exec", "--contain", "--pwd", "/", a.SIF, "true"}} {
		cmd := exec.CommandContext(t.Context(), a.Program, args...)
		cmd.Env = append(os.Environ(), a.Env...)
		if out, err := cmd.CombinedOutput(); err != nil {
			testtool.Lacks(t, fmt.Errorf("apptainer %s does not work here: %w: %s", args[0], err, out))
		}
	}
	return a
}

// Setup returns the lines of a Site.Setup that make this Apptainer the job's, as "module load" would.
func (a Apptainer) Setup() string {
	return fmt.Sprintf("export %s PATH=\"$PATH\":%s\n", shell.Join(a.Env), shell.Quote(filepath.Dir(a.Program)))
}

// CountingSetup is [Apptainer.Setup], with a function that says how often an image has been pulled or converted.
func (a Apptainer) CountingSetup(t testing.TB) (setup string, pulls func() int) {
	calls := filepath.Join(t.TempDir(), "calls")
	counting := Program(t, "apptainer", `echo "$1" >>`+shell.Quote(calls)+"\nexec "+shell.Quote(a.Program)+` "$@"`)
	return a.Setup() + counting, func() int {
		data, err := os.ReadFile(calls)
		require.NoError(t, err)
		return strings.Count(string(data), "pull\n")
	}
}

// Program returns the line of a Site.Setup that puts a shell script first in PATH.
func Program(t testing.TB, name, body string) string {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+body+"\n"), 0o700))
	return "PATH=" + shell.Quote(dir) + ":$PATH\n"
}

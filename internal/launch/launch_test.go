//go:build unix

package launch_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/internal/launch"
	"github.com/muster/muster/internal/testing/testtool"
)

const secret = "value-of-the-secret"

// shell runs launch.sh under one kind of shell.
type shell struct {
	*testing.T
	program []string
	env     []string
}

func inEachShell(t *testing.T, test func(shell)) {
	t.Parallel()
	for _, program := range [][]string{{"dash"}, {"bash"}, {"bash", "--posix"}, {"busybox", "sh"}} {
		t.Run(strings.Join(program, ""), func(t *testing.T) {
			t.Parallel()
			testtool.Require(t, program[0])
			test(shell{T: t, program: program})
		})
	}
}

func (s shell) isBash() bool { return s.program[0] == "bash" }

// outcome is what a supervisor finds once the process has ended.
type outcome struct {
	code                  int
	stdout, stderr, fault string
	dir                   string
}

// run starts the command in a directory of its own, where its standard error is the file "stderr".
func (s shell) run(setup string, command ...string) outcome {
	s.Helper()
	dir := s.TempDir()
	path := func(name string) string { return filepath.Join(dir, name) }
	create := func(name string) *os.File {
		f, err := os.OpenFile(path(name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		require.NoError(s, err)
		s.Cleanup(func() { f.Close() })
		return f
	}
	read := func(name string) string {
		data, _ := os.ReadFile(path(name))
		return string(data)
	}
	p := launch.Process{Passed: []string{"PASSED=passed"}, Own: []string{"SECRET=" + secret}, Dir: dir, Setup: setup}
	require.NoError(s, os.WriteFile(path("script"), []byte(p.Functions()+"_m_enter\n_m_exec \"$@\"\n"), 0o600))

	cmd := exec.CommandContext(s.Context(), s.program[0], s.program[1:]...)
	cmd.Args = append(append(cmd.Args, path("script")), command...)
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "MUSTER_FAULT_FILE=" + path("fault")}, s.env...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = create("stdout"), create("stderr"), &syscall.SysProcAttr{Setsid: true}
	require.NoError(s, cmd.Start())
	_ = cmd.Wait() // the code is returned
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
	return outcome{cmd.ProcessState.ExitCode(), read("stdout"), read("stderr"), read("fault"), dir}
}

// succeeds runs a line of shell as the command.
func (s shell) succeeds(setup, line string) outcome {
	s.Helper()
	o := s.run(setup, "/bin/sh", "-c", line)
	assert.Empty(s, o.fault, setup)
	assert.Zero(s, o.code, "%s: %s", setup, o.stderr)
	return o
}

func TestASetupThatEndsTheShellLeavesAFault(t *testing.T) {
	inEachShell(t, func(s shell) {
		for setup, says := range map[string]string{
			"echo no such module; false":          "no such module\nSite.Setup ended with exit code 1",
			"exit 0":                              "exit code 0",
			"exec sh":                             "exec",
			"exec true":                           "exec",
			"trap true EXIT; exit 0":              "exit",
			"trap 'exit 0' EXIT; echo why; false": "why",
			"trap - EXIT; exit":                   "exit",
			"set +e; return 4":                    "exit code 4",
			"set -n":                              "did not run to its end",
			"kill -KILL $$":                       "did not run to its end",
			"if then":                             "did not run to its end",
			"echo why >/dev/stderr; exec true":    "why",
			"unset MUSTER_FAULT_FILE; false":      "exit code 1",
			"readonly SECRET=other":               "read",
		} {
			o := s.run(setup, "echo", "ran")
			assert.Contains(s, o.fault, says, setup)
			assert.Empty(s, o.stdout, setup)
		}
	})
}

func TestTheCommandRunsWhateverSetupLeavesSet(t *testing.T) {
	inEachShell(t, func(s shell) {
		setups := []string{
			"true", "return", "false && true", "echo \\", "set -aeufC", "set -x", "set -v", "set -- a b; shift", "IFS=e",
			"exec >/dev/null 2>&1 </etc/passwd", "PATH=/nowhere", "unset PATH", "cd /; cd() { :; }", "rm() { :; }", "SECRET=other",
			"trap 'exit 9' EXIT", "trap 'exit 9' CHLD", "unset MUSTER_FAULT_FILE", "true & wait",
		}
		if s.isBash() {
			setups = append(setups, "set -t", `set -T; trap 'echo "$BASH_COMMAND"' DEBUG`, "set -E; trap 'exit 0' ERR",
				"exec 7>&2; BASH_XTRACEFD=7; set -x; export SHELLOPTS")
		}
		for _, setup := range setups {
			o := s.succeeds(setup, `read -r line; [ -e script ] && echo "$SECRET $PASSED $line${MUSTER_FAULT_FILE##*/}"; export -p >env`)
			assert.Equal(s, secret+" passed fault\n", o.stdout, setup)
			assert.NotContains(s, o.stderr, secret, setup)
			env, err := os.ReadFile(filepath.Join(o.dir, "env"))
			require.NoError(s, err)
			assert.NotContains(s, string(env), "_m_", setup)
		}
	})
}

func TestInheritedTracingShowsNoValue(t *testing.T) {
	inEachShell(t, func(s shell) {
		s.program = append(s.program, "-vx")
		assert.NotContains(s, s.succeeds("true", "true").stderr, secret)
	})
}

func TestSetupsOutputGoesToStandardError(t *testing.T) {
	inEachShell(t, func(s shell) {
		o := s.succeeds(`echo one; printf 'two \\' >&2; export PASSED=changed`, `echo "$PASSED"`)
		assert.Equal(s, "one\ntwo \\\n", o.stderr)
		assert.Equal(s, "changed\n", o.stdout)
		if s.isBash() {
			assert.Contains(s, s.succeeds("trap 'echo tidy' EXIT", "true").stderr, "the EXIT trap of Site.Setup will not run")
		}
	})
}

func TestSetupCannotMakeTheCommandDeaf(t *testing.T) {
	inEachShell(t, func(s shell) {
		o := s.succeeds("trap '' TERM USR1", `trap 'echo heard' TERM USR1; kill -TERM $$; kill -USR1 $$`)
		assert.Equal(s, "heard\nheard\n", o.stdout)
	})
}

func TestAHelperMayPrintAfterTheCommandHasStarted(t *testing.T) {
	inEachShell(t, func(s shell) {
		o := s.succeeds(`mkfifo started; (read -r line <started; echo listening; exec sleep 600) &`,
			`echo >started; until grep -q listening stderr; do sleep 0.1; done`)
		assert.Equal(s, "listening\n", o.stderr)
	})
}

func TestWithoutSetupTheFaultFileIsNotTouched(t *testing.T) {
	inEachShell(t, func(s shell) {
		s.env = []string{"MUSTER_FAULT_FILE=/no/such/directory/fault"}
		assert.Empty(s, s.succeeds("", "true").stderr)

		o := s.run("true", "echo", "ran")
		assert.Equal(s, 127, o.code, "Setup does not run where its failure could not be recorded")
		assert.Empty(s, o.stdout)
	})
}

func TestACommandThatCannotStartLeavesAFault(t *testing.T) {
	orphan := filepath.Join(t.TempDir(), "orphan")
	require.NoError(t, os.WriteFile(orphan, []byte("#!/no/such/interpreter\n"), 0o700))
	inEachShell(t, func(s shell) {
		for _, setup := range []string{"", "trap 'exit 0' EXIT; only_a_function() { :; }"} {
			for _, program := range []string{"no-such-program", "only_a_function", "/no/such", "/etc/passwd", "/", "-x", orphan} {
				o := s.run(setup, program)
				assert.Equal(s, 127, o.code, program)
				assert.True(s, strings.HasPrefix(o.fault, program+": "), "%s: %s", program, o.fault)
			}
		}
	})
}

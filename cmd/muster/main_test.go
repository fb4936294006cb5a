//go:build unix

package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/testtool"
)

const (
	patience = 2 * time.Minute // for what is bound to happen, on a loaded machine
	tick     = 20 * time.Millisecond

	// asMuster makes the test binary the command.
	asMuster = "MUSTER_TEST_AS_COMMAND"
)

func TestMain(m *testing.M) {
	if os.Getenv(asMuster) != "" || (len(os.Args) > 1 && os.Args[1] == keeperCommandName) {
		main()
	}
	_ = os.Setenv("MUSTER_CONFIG", os.DevNull) // A developer's default site may be a real cluster.
	testtool.AtOnce(8)
	m.Run()
}

// A user has a directory, local records and a MUSTER_ON of their own.
type user struct {
	t     *testing.T
	dir   string
	on    string
	env   []string // added for a process
	stdin string
}

func newUser(t *testing.T) *user {
	t.Parallel()
	return &user{t: t, dir: t.TempDir()}
}

func (u *user) path(name string) string { return filepath.Join(u.dir, name) }

func (u *user) write(name, text string) string {
	u.t.Helper()
	require.NoError(u.t, os.WriteFile(u.path(name), []byte(text), 0o600))
	return u.path(name)
}

// A result has the user's directory taken out of its texts.
type result struct {
	code           int
	stdout, stderr string
}

func (u *user) result(code int, stdout, stderr *screen) result {
	hide := strings.NewReplacer(u.dir+"/", "").Replace
	return result{code, hide(stdout.String()), hide(stderr.String())}
}

func (u *user) context() context.Context {
	ctx, cancel := context.WithTimeout(u.t.Context(), patience)
	u.t.Cleanup(cancel)
	return ctx
}

// arguments splits line at blanks, and adds the rest as they are.
func arguments(line string, rest ...string) []string { return append(strings.Fields(line), rest...) }

// muster runs the command in this process.
func (u *user) muster(line string, rest ...string) result {
	var stdout, stderr screen
	env := map[string]string{"MUSTER_ON": cmp.Or(u.on, "local:?cores=2&gpus="), "XDG_STATE_HOME": u.path("state"), "MUSTER_CONFIG": os.DevNull}
	if _, err := os.Stat(u.path("config.toml")); err == nil {
		env["MUSTER_CONFIG"] = u.path("config.toml")
	}
	a := &app{stdin: strings.NewReader(u.stdin), stdout: &stdout, stderr: &stderr, getenv: func(name string) string { return env[name] }}
	return u.result(execute(u.context(), arguments(line, rest...), a), &stdout, &stderr)
}

// ok returns the output of a command that must succeed.
func (u *user) ok(line string, rest ...string) string {
	u.t.Helper()
	r := u.muster(line, rest...)
	require.Zero(u.t, r.code, "%+v", r)
	return r.stdout
}

func (u *user) fails(code int, complaint, line string, rest ...string) result {
	u.t.Helper()
	r := u.muster(line, rest...)
	assert.Equal(u.t, code, r.code, "%s: %+v", line, r)
	assert.Contains(u.t, r.stderr, complaint, line)
	return r
}

func (u *user) submit(line string, rest ...string) string {
	u.t.Helper()
	return strings.TrimSpace(u.ok("submit "+line, rest...))
}

func (u *user) statuses(line string) (statuses []executor.Status) {
	u.t.Helper()
	r := u.muster("status --json " + line)
	require.NoError(u.t, json.Unmarshal([]byte(r.stdout), &statuses), "%+v", r)
	return statuses
}

// A process is the command in a process of its own, in the user's directory.
type process struct {
	*exec.Cmd
	user           *user
	stdout, stderr screen
}

func (u *user) process(program string, args ...string) *process {
	p := &process{Cmd: exec.CommandContext(u.context(), program, args...), user: u}
	p.Dir, p.Stdout, p.Stderr, p.WaitDelay = u.dir, &p.stdout, &p.stderr, patience
	p.Env = append(os.Environ(), asMuster+"=1", "MUSTER_ON="+u.on, "XDG_STATE_HOME="+u.path("state"), "GORACE=atexit_sleep_ms=0", "MUSTER="+u.self())
	p.Env = append(p.Env, u.env...)
	return p
}

func (u *user) self() string {
	self, err := os.Executable()
	require.NoError(u.t, err)
	return self
}

func (u *user) start(line string, rest ...string) *process {
	u.t.Helper()
	p := u.process(u.self(), arguments(line, rest...)...)
	require.NoError(u.t, p.Start())
	return p
}

// inTerminal runs a line of shell, in which $MUSTER is the command, on a pseudo-terminal, and returns its keyboard.
func (u *user) inTerminal(line string) (*process, io.Writer) {
	u.t.Helper()
	if runtime.GOOS != "linux" {
		u.t.Skip("this needs util-linux's script")
	}
	testtool.Require(u.t, "script")
	p := u.process("script", "-qec", line, os.DevNull)
	p.Env = append(p.Env, "SHELL=/bin/sh")
	keyboard, err := p.StdinPipe()
	require.NoError(u.t, err)
	require.NoError(u.t, p.Start())
	return p, keyboard
}

func (p *process) await(text string) {
	p.user.t.Helper()
	require.EventuallyWithT(p.user.t, func(c *assert.CollectT) {
		assert.Contains(c, p.stdout.String()+p.stderr.String(), text)
	}, patience, tick)
}

func (p *process) end() result {
	_ = p.Wait() // the code says it
	return p.user.result(p.ProcessState.ExitCode(), &p.stdout, &p.stderr)
}

// screen may be read while it is written.
type screen struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (s *screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *screen) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

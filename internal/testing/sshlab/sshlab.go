// Package sshlab gives a test a real sshd on loopback, with keys, configuration and a home directory of its own. It
// logs in as the user who runs the test, and touches none of that user's files.
package sshlab

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/internal/testing/testtool"
)

// Destination is the lab's name in its configuration.
const Destination = "lab"

// Options describe the account on the far side.
type Options struct {
	Shell   string // the login shell; empty: sh
	Session string // lines of sh, run at the start of every session as a start-up file would be
	Server  string // lines of sshd_config, which win over the lab's
}

// Lab is a running server.
type Lab struct {
	Home string // of the account
	Key  string // the private key that the server accepts
	*network

	dir string
}

// Start skips the test where sshd cannot run. The server ends with the test.
func Start(t testing.TB, opts Options) *Lab {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("the lab needs a POSIX system")
	}
	opts.Shell = cmp.Or(opts.Shell, "sh")
	testtool.Require(t, "sshd", "ssh", "ssh-keygen", "ps", opts.Shell)
	sshd, _ := testtool.Find("sshd")
	loginShell, _ := testtool.Find(opts.Shell)
	entry, _ := exec.Command("getent", "passwd", strconv.Itoa(os.Getuid())).Output() // macOS has none
	if bytes.HasSuffix(entry, []byte("/nologin\n")) || bytes.HasSuffix(entry, []byte("/false\n")) {
		testtool.Lacks(t, errors.New("this user has no shell to log in with"))
	}
	if os.Getuid() == 0 && runtime.GOOS == "linux" {
		// Run by root, sshd wants this empty directory, which its service would have made.
		require.NoError(t, os.MkdirAll("/run/sshd", 0o755))
	}

	dir, err := os.MkdirTemp("", "sshlab") // short enough for a control socket
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	l := &Lab{Home: filepath.Join(dir, "home"), Key: filepath.Join(dir, "user_key"), dir: dir}
	require.NoError(t, os.Mkdir(l.Home, 0o700))
	for _, key := range []string{l.Key, l.path("host_key")} {
		out, err := exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key).CombinedOutput()
		require.NoError(t, err, string(out))
	}
	hostKey, err := os.ReadFile(l.path("host_key.pub"))
	require.NoError(t, err)
	l.write(t, "known_hosts", Destination+" "+string(hostKey))
	l.write(t, "session", fmt.Sprintf("cd || exit\n%s\nexec \"$SHELL\" -c \"$SSH_ORIGINAL_COMMAND\"\n", opts.Session))
	l.write(t, "sshd_config", strings.Join([]string{
		opts.Server,
		"HostKey " + l.path("host_key"),
		"AuthorizedKeysFile " + l.Key + ".pub",
		"StrictModes no", "UsePAM no", "PermitUserRC no", "PasswordAuthentication no", "KbdInteractiveAuthentication no",
		"SetEnv HOME=" + l.Home + " SHELL=" + loginShell,
		"ForceCommand exec sh " + shell.Quote(l.path("session")),
	}, "\n")+"\n")
	l.network = listen(t, sshd, "-i", "-E", l.path("sshd.log"), "-f", l.path("sshd_config"))
	return l
}

func (l *Lab) path(name string) string { return filepath.Join(l.dir, name) }

func (l *Lab) write(t testing.TB, name, text string) {
	t.Helper()
	require.NoError(t, os.WriteFile(l.path(name), []byte(text), 0o600))
}

// Config writes a client's configuration and returns its path. The lines win over the lab's own.
func (l *Lab) Config(t testing.TB, lines ...string) string {
	t.Helper()
	me, err := user.Current()
	require.NoError(t, err)
	f, err := os.CreateTemp(l.dir, "config")
	require.NoError(t, err)
	_, err = fmt.Fprintf(f, `%s
Host *
HostName 127.0.0.1
Port %d
User %s
HostKeyAlias %s
UserKnownHostsFile %s
GlobalKnownHostsFile /dev/null
IdentityFile %s
IdentitiesOnly yes
IdentityAgent none
KexAlgorithms curve25519-sha256
`, strings.Join(lines, "\n"), l.listener.Addr().(*net.TCPAddr).Port, me.Username, Destination, l.path("known_hosts"), l.Key)
	require.NoError(t, cmp.Or(err, f.Close()))
	return f.Name()
}

// Env returns the Options.Env with which Destination leads to the lab.
func (l *Lab) Env(t testing.TB, lines ...string) []string {
	t.Helper()
	return []string{"MUSTER_SSH_CONFIG=" + l.Config(t, lines...)}
}

// RequireTerminals ends the test, as [testtool.Lacks] says, where the server could not give a session a terminal.
func RequireTerminals(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		testtool.Lacks(t, errors.New("sshd must run as root to hand a terminal over"))
	}
}

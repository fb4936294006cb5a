//go:build unix

package host_test

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/internal/testing/sshlab"
	"github.com/muster/muster/internal/testing/testtool"
)

func connect(t *testing.T, lab *sshlab.Lab, config ...string) host.Host {
	t.Helper()
	h := host.SSH(sshlab.Destination, lab.Env(t, config...))
	t.Cleanup(func() { assert.NoError(t, h.Close()) })
	return h
}

// ping makes one round trip.
func ping(ctx context.Context, h host.Host) error {
	_, err := h.List(ctx, []string{"/"})
	return err
}

// standIn returns a directory in which each name leads to the program.
func standIn(t *testing.T, program string, names ...string) string {
	t.Helper()
	testtool.Require(t, program)
	target, _ := testtool.Find(program)
	dir := t.TempDir()
	for _, name := range names {
		require.NoError(t, os.Symlink(target, filepath.Join(dir, name)))
	}
	return dir
}

var remoteTools = strings.Fields("awk cat chmod env head ln mkdir mv od ps rm sed tail touch wc xargs")

func TestSSH(t *testing.T) {
	t.Parallel()
	for program, names := range map[string][]string{
		"dash": {"sh"}, "bash": {"sh"}, "busybox": append([]string{"sh"}, remoteTools...),
	} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			lab := sshlab.Start(t, sshlab.Options{Session: "PATH=" + standIn(t, program, names...) + ":$PATH"})
			t.Cleanup(func() { assert.Equal(t, 1, lab.Connections(), "one connection serves every call") })
			h := connect(t, lab)
			assert.Zero(t, lab.Connections())
			contract(t, h)
		})
	}
}

func TestSSHLoginShells(t *testing.T) {
	t.Parallel()
	const noise = `printf 'Welcome\036 1 result ok\nno newline'`
	for _, c := range []struct{ name, shell, file, profile, want string }{
		{"bash", "bash", ".bash_profile", noise + "; read answer; export SITE='a\nb'", "SITE=a\nb"},
		{"bash that becomes another", "bash", ".bash_profile", "export SITE=x; exec sh", "SITE=x"},
		{"bash that wants a terminal", "bash", ".bash_profile", "exit", "SESSION=yes"},
		{"tcsh", "tcsh", ".login", noise + "\nsetenv SITE x\n", "SITE=x"},
		{"fish", "fish", ".config/fish/config.fish", noise + "; status is-login; and set -x SITE x", "SITE=x"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			lab := sshlab.Start(t, sshlab.Options{
				Shell:   c.shell,
				Server:  "Banner " + write(t, t.TempDir()+"/banner", "Authorised users only\n"),
				Session: noise + "; echo grumble >&2; umask 0; export SESSION=yes",
			})
			write(t, lab.Home+"/"+c.file, c.profile)
			h := connect(t, lab, "RequestTTY force", "RemoteCommand tmux attach", "LogLevel DEBUG2")

			a, err := h.Account(t.Context())
			require.NoError(t, err)
			assert.Equal(t, lab.Home, a.Home)
			assert.Equal(t, lab.Home, a.Dir)
			assert.Contains(t, a.Env, c.want)
			publish(t, h)
			run(t, h)

			awkward := []string{"a b", "it's", "!1", `\\ \' \`, "$HOME", "*", "", "~", "{a,b}", "%self", "=x", `"`, "#"}
			args := h.Interactive(append([]string{"printf", "<%s>"}, awkward...))
			assert.Contains(t, args, "-t")
			out, err := exec.CommandContext(t.Context(), args[0], args[1:]...).Output()
			require.NoError(t, err)
			assert.Contains(t, string(out), "<"+strings.Join(awkward, "><")+">")
		})
	}
}

func TestSSHCostOfManyPaths(t *testing.T) {
	t.Parallel()
	testtool.Require(t, remoteTools...)
	// Every program that the far end starts is noted.
	tools, log := t.TempDir(), t.TempDir()+"/started"
	for _, name := range remoteTools {
		target, err := exec.LookPath(name)
		require.NoError(t, err)
		script := fmt.Sprintf("#!/bin/sh\necho %s >>%s\nexec %s \"$@\"\n", name, log, target)
		writeProgram(t, tools+"/"+name, script)
	}
	h := connect(t, sshlab.Start(t, sshlab.Options{Session: "PATH=" + tools + ":$PATH"}))
	require.NoError(t, ping(t.Context(), h))
	costs := func(programs int, call func() error) {
		t.Helper()
		require.NoError(t, os.WriteFile(log, nil, 0o600))
		before := host.Requests(h)
		require.NoError(t, call())
		assert.Equal(t, 1, host.Requests(h)-before)
		started, _ := os.ReadFile(log)
		assert.LessOrEqual(t, bytes.Count(started, []byte("\n")), programs+3)
	}

	const n = 30
	root := t.TempDir()
	var dirs, paths []string
	var files, empty []host.File
	var present, missing []host.Span
	for i := range n {
		dir := filepath.Dir(write(t, fmt.Sprintf("%s/%d/record", root, i), "text"))
		dirs, files = append(dirs, dir), append(files, host.File{Path: dir + "/new", Data: []byte("x")})
		paths, empty = append(paths, dir+"/empty"), append(empty, host.File{Path: dir + "/empty"})
		present = append(present, host.Span{Path: dir + "/record"})
	}
	for i := range 5000 {
		missing = append(missing, host.Span{Path: root + "/0/no" + strconv.Itoa(i)})
	}
	costs(0, func() error { _, err := h.List(t.Context(), dirs); return err })
	costs(0, func() error { _, err := h.Read(t.Context(), missing); return err })
	costs(n, func() error { _, err := h.Read(t.Context(), present); return err })
	costs(2*n, func() error { _, err := h.Create(t.Context(), files); return err })
	costs(0, func() error { _, err := h.Create(t.Context(), empty); return err })
	costs(0, func() error { return h.Revalidate(t.Context(), dirs) })
	costs(0, func() error { _, err := h.Touch(t.Context(), paths); return err })
	costs(0, func() error { _, err := h.Delete(t.Context(), paths); return err })
	costs(n, func() error { _, err := h.Remove(t.Context(), dirs); return err })
}

// hang starts a command that never ends, and returns its process and where its error will arrive.
func hang(t *testing.T, h host.Host, env ...string) (int, <-chan error) {
	t.Helper()
	file := t.TempDir() + "/pid"
	c := sh(`echo $$ >"$1"; exec sleep 600`, file)
	c.Env = append(env, c.Env...)
	ended := make(chan error, 1)
	go func() { _, err := h.Run(t.Context(), c); ended <- err }()
	return awaitPID(t, file), ended
}

func TestSSHDroppedConnection(t *testing.T) {
	t.Parallel()
	lab := sshlab.Start(t, sshlab.Options{})
	h := connect(t, lab)
	pid, ended := hang(t, h)

	lab.Refuse(true)
	lab.Drop()
	require.ErrorIs(t, <-ended, host.ErrUnreachable)
	awaitDeath(t, pid)
	require.ErrorIs(t, ping(t.Context(), h), host.ErrUnreachable)

	lab.Refuse(false)
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() { assert.NoError(t, ping(t.Context(), h)) })
	}
	callers.Wait()
	assert.Equal(t, 3, lab.Connections())
}

func TestSSHDropInMidPublish(t *testing.T) {
	t.Parallel()
	lab := sshlab.Start(t, sshlab.Options{})
	h := connect(t, lab)
	require.NoError(t, ping(t.Context(), h))
	dir := t.TempDir() + "/job"
	data := bytes.Repeat([]byte("0123456789"), 1<<20)
	before := host.Requests(h)
	ended := make(chan error, 1)
	go func() { ended <- h.Publish(t.Context(), dir, []host.File{{Path: "a"}, {Path: "big", Data: data}}) }()
	require.Eventually(t, func() bool { return host.Requests(h) > before }, patience, tick)
	lab.Drop()
	if err := <-ended; err != nil {
		require.ErrorIs(t, err, host.ErrUnreachable)
	}

	if err := h.Publish(t.Context(), dir, []host.File{{Path: "a"}, {Path: "big", Data: data}}); err != nil {
		require.ErrorIs(t, err, fs.ErrExist)
	}
	got, err := h.Read(t.Context(), []host.Span{{Path: dir + "/big"}})
	require.NoError(t, err)
	assert.True(t, bytes.Equal(data, got[0].Data))
}

func TestSSHClose(t *testing.T) {
	t.Parallel()
	lab := sshlab.Start(t, sshlab.Options{})
	h := connect(t, lab)
	secret := "SECRET=" + strconv.FormatInt(time.Now().UnixNano(), 36)
	pid, ended := hang(t, h, secret)
	commandLines, err := exec.Command("ps", "-A", "-ww", "-o", "args").Output()
	require.NoError(t, err)
	assert.NotContains(t, string(commandLines), secret)

	require.NoError(t, h.Close())
	require.Error(t, <-ended)
	awaitDeath(t, pid)
	require.Eventually(t, func() bool { return lab.Open() == 0 }, patience, tick)
	assert.ErrorContains(t, ping(t.Context(), h), "closed")
	assert.Empty(t, tree(t, lab.Home), "nothing is installed")
}

func TestSSHSilence(t *testing.T) {
	t.Parallel()
	t.Run("at login", func(t *testing.T) {
		t.Parallel()
		h := connect(t, sshlab.Start(t, sshlab.Options{Session: "printf 'Accept the terms? '; read answer"}))
		host.Impatient(h, time.Second)
		err := ping(t.Context(), h)
		assert.ErrorIs(t, err, host.ErrUnreachable)
		assert.ErrorContains(t, err, "waiting for input")
	})
	t.Run("later", func(t *testing.T) {
		t.Parallel()
		// This wc hangs as it would on a dead file server.
		tools := t.TempDir()
		writeProgram(t, tools+"/wc", "#!/bin/sh\necho $$ >$0.pid\nexec sleep 600\n")
		h := connect(t, sshlab.Start(t, sshlab.Options{Session: "PATH=" + tools + ":$PATH"}))
		host.Impatient(h, 2*time.Second)
		up := func() bool { return ping(t.Context(), h) == nil }
		require.Eventually(t, up, patience, tick)
		_, err := h.Read(t.Context(), []host.Span{{Path: tools + "/wc", Limit: 1}})
		assert.ErrorIs(t, err, host.ErrUnreachable)
		assert.Eventually(t, up, patience, tick)
		assert.NoError(t, syscall.Kill(awaitPID(t, tools+"/wc.pid"), syscall.SIGKILL))
	})
}

func TestSSHRefusals(t *testing.T) {
	t.Parallel()
	lab := sshlab.Start(t, sshlab.Options{Server: "PasswordAuthentication yes\nAllowTcpForwarding yes"})
	otherKey, err := os.ReadFile(lab.Key + ".pub")
	require.NoError(t, err)
	for name, c := range map[string]struct {
		config []string
		want   string
	}{
		"password":              {[]string{"PubkeyAuthentication no"}, "set ControlMaster and ControlPath"},
		"password at jump host": {[]string{"Host lab", "ProxyJump gate", "Host gate", "PubkeyAuthentication no", "NumberOfPasswordPrompts 1"}, "without a prompt"},
		"unknown host key":      {[]string{"UserKnownHostsFile /dev/null"}, `run "ssh lab" once`},
		"changed host key":      {[]string{"UserKnownHostsFile " + write(t, t.TempDir()+"/known", "lab "+string(otherKey))}, "has changed"},
		"bad configuration":     {[]string{"Hostnam x"}, "hostnam"},
	} {
		t.Run(name, func(t *testing.T) {
			h := connect(t, lab, c.config...)
			err := ping(t.Context(), h)
			require.ErrorContains(t, err, c.want)
			assert.NotErrorIs(t, err, host.ErrUnreachable)

			tried := lab.Connections()
			assert.Equal(t, err, ping(t.Context(), h))
			assert.Equal(t, tried, lab.Connections(), "a refused login is not repeated at once")
		})
	}
	t.Run("as configured", func(t *testing.T) {
		assert.NoError(t, ping(t.Context(), connect(t, lab, "UserKnownHostsFile "+t.TempDir()+"/known", "StrictHostKeyChecking accept-new")))
		assert.NoError(t, ping(t.Context(), connect(t, lab, "Host lab", "ProxyJump gate")))
	})
	t.Run("no shell", func(t *testing.T) {
		err := ping(t.Context(), connect(t, sshlab.Start(t, sshlab.Options{Session: "echo sftp only >&2; exit 1"})))
		assert.ErrorContains(t, err, "sftp only")
		assert.NotErrorIs(t, err, host.ErrUnreachable)
	})
	t.Run("not a destination", func(t *testing.T) {
		for _, destination := range []string{"", "-v", "lab -p 22", "lab\n"} {
			assert.ErrorContains(t, ping(t.Context(), host.SSH(destination, lab.Env(t))), "not an ssh destination")
		}
	})
}

func TestSSHUsesMaster(t *testing.T) {
	t.Parallel()
	lab := sshlab.Start(t, sshlab.Options{})
	socket := filepath.Dir(lab.Home) + "/master"
	config := []string{"ControlMaster auto", "ControlPath " + socket, "PubkeyAuthentication no"}
	// Only the master can log in, as after a second factor.
	master := exec.Command("ssh", "-F", lab.Config(t, config...), "-o", "PubkeyAuthentication=yes", "-N", sshlab.Destination)
	require.NoError(t, master.Start())
	t.Cleanup(func() { _, _ = master.Process.Kill(), master.Wait() })
	require.Eventually(t, func() bool { _, err := os.Stat(socket); return err == nil }, patience, tick)

	for range 2 {
		h := connect(t, lab, config...)
		run(t, h)
		require.NoError(t, h.Close())
	}
	assert.Equal(t, 1, lab.Connections())
}

func TestSSHFoundInEnvPath(t *testing.T) {
	t.Parallel()
	lab := sshlab.Start(t, sshlab.Options{})
	ssh, _ := testtool.Find("ssh")
	dir := t.TempDir()
	wrapper := fmt.Sprintf("#!/bin/sh\nexec %s -F %s \"$@\"\n", ssh, lab.Config(t))
	writeProgram(t, dir+"/ssh", wrapper)
	for _, env := range [][]string{{"PATH=" + dir}, append(lab.Env(t), "PATH=/only/on/the/cluster")} {
		h := host.SSH(sshlab.Destination, env)
		assert.NoError(t, ping(t.Context(), h))
		assert.NoError(t, h.Close())
	}
}

// writeProgram keeps other tests' forks from inheriting the open file, which would make it too busy to run.
func writeProgram(t *testing.T, path, script string) {
	t.Helper()
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	require.NoError(t, os.WriteFile(path, []byte(script), 0o700))
}

// TestFullDisk uses a limit on the size of files, which needs no privilege.
func TestFullDisk(t *testing.T) {
	t.Parallel()
	const limit = "ulimit -c 0; ulimit -f 1024"
	check := func(t *testing.T, h host.Host) {
		root := t.TempDir()
		big := bytes.Repeat([]byte("x"), 2<<20)
		err := h.Publish(t.Context(), root+"/job", []host.File{{Path: "small"}, {Path: "big", Data: big}})
		assert.Error(t, err)
		assert.NotErrorIs(t, err, host.ErrUnreachable)
		errs, err := h.Create(t.Context(), []host.File{{Path: root + "/big", Data: big}, {Path: root + "/small"}})
		require.NoError(t, err)
		assert.Error(t, errs[0])
		assert.Equal(t, map[string]fs.FileMode{".tmp": 0o700, "small": 0o600}, tree(t, root))
	}
	t.Run("ssh", func(t *testing.T) { check(t, connect(t, sshlab.Start(t, sshlab.Options{Session: limit}))) })
	t.Run("local", func(t *testing.T) {
		if os.Getenv("FILE_SIZE_IS_LIMITED") != "" {
			check(t, host.Local())
			return
		}
		out, err := exec.Command("sh", "-c", limit+`; FILE_SIZE_IS_LIMITED=1 exec "$0" -test.v -test.run=TestFullDisk/local`, os.Args[0]).CombinedOutput()
		require.NoError(t, err, string(out))
		assert.Contains(t, string(out), "--- PASS: TestFullDisk/local")
	})
}

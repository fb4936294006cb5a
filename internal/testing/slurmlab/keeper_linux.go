package slurmlab

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	pauseSignal  = syscall.SIGSTOP
	resumeSignal = syscall.SIGCONT

	// keeperName, as argv[0], makes this program a keeper. The directory to remove, if any, and the daemon follow.
	keeperName = "slurmlab-keeper"
)

func init() {
	if len(os.Args) < 3 || os.Args[0] != keeperName {
		return
	}
	if err := keep(os.Args[1], os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, keeperName+":", err)
		syscall.Exit(1)
	}
	syscall.Exit(0) // os.Exit would linger for a second under the race detector
}

func startDaemon(spec daemonSpec) (*daemon, error) {
	doomed := ""
	if spec.removesDir {
		doomed = spec.dir
	}
	keeper := &exec.Cmd{
		Path:   "/proc/self/exe",
		Args:   append([]string{keeperName, doomed}, spec.args...),
		Env:    spec.env,
		Dir:    spec.dir,
		Stderr: spec.log,
		// In a session of its own, it outlives a signal to the test's process group.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	leash, err := keeper.StdinPipe()
	if err != nil {
		return nil, err
	}
	report, err := keeper.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := keeper.Start(); err != nil {
		return nil, err
	}
	d := &daemon{keeper: keeper, leash: leash}
	pid, err := readPID(report)
	if err == nil {
		d.process, err = os.FindProcess(pid)
	}
	if err != nil {
		return nil, errors.Join(err, d.kill())
	}
	return d, nil
}

// readPID takes the last line, since other packages may have printed as they were initialized.
func readPID(report io.Reader) (int, error) {
	text, err := io.ReadAll(report)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(string(text[bytes.LastIndexByte(text, '\n')+1:]))
}

// keep runs on the main thread, as init does, which Pdeathsig relies on.
func keep(doomedDir string, args []string) error {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return err
	}
	exits, end := make(chan os.Signal, 1), make(chan os.Signal, 2)
	signal.Notify(exits, syscall.SIGCHLD)
	signal.Notify(end, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGPIPE)
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return err
	}
	fmt.Printf("\n%d", cmd.Process.Pid)
	_ = os.Stdout.Close()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		end <- syscall.SIGHUP
	}()
	for {
		select {
		case <-exits:
			reap()
		case <-end:
			killDescendants(exits)
			return removeDir(doomedDir)
		}
	}
}

// reap collects the children that have ended, and reports whether any are left.
func reap() bool {
	for {
		pid, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
		if pid <= 0 {
			return !errors.Is(err, syscall.ECHILD)
		}
	}
}

// killDescendants goes a generation at a time, so that no process sees its child die. It signals only its own
// unreaped children, whose numbers no other process can have.
func killDescendants(exits <-chan os.Signal) {
	for reap() {
		for _, pid := range children() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		select {
		case <-exits:
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func children() []int {
	self := strconv.Itoa(os.Getpid())
	entries, _ := os.ReadDir("/proc")
	var pids []int
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile(filepath.Join("/proc", entry.Name(), "stat"))
		// The state and the parent follow the name, which is in brackets and may hold anything.
		if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 1 && string(fields[1]) == self {
			pids = append(pids, pid)
		}
	}
	return pids
}

// removeDir tries for a while, since the other keepers' daemons may still be writing.
func removeDir(dir string) (err error) {
	for range 50 {
		if err = os.RemoveAll(dir); err == nil {
			break
		}
		time.Sleep(100 * time.Millisecond)
	}
	return err
}

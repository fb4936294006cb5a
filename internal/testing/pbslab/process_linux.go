package pbslab

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func mkfifo(path string) error { return unix.Mkfifo(path, 0o600) }

// writeProgram keeps any goroutine from forking while the file is open, since running it would then fail as busy.
func writeProgram(path string, text []byte) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, text, 0o700)
}

// deliver writes text into the named pipe once the process opens it, unless the process ends first.
func deliver(pipe, text string, pid int) {
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, 20*time.Millisecond) {
		f, err := os.OpenFile(pipe, os.O_WRONLY|unix.O_NONBLOCK, 0)
		if err == nil {
			os.Remove(pipe)
			_, _ = f.WriteString(text) // fails only if the client was killed
			f.Close()
			return
		}
		if !errors.Is(err, unix.ENXIO) || !alive(pid) {
			return
		}
		<-time.After(pause)
	}
}

func alive(pid int) bool {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	return err == nil && !bytes.HasPrefix(stat[bytes.LastIndexByte(stat, ')')+1:], []byte(" Z"))
}

func startSession(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd.Start()
}

// signalSessions signals every process of the sessions, as the execution daemons do, and says how many there were.
func signalSessions(sessions []int, name string) (n int) {
	proc, err := os.Open("/proc")
	if err != nil {
		return 0
	}
	defer proc.Close()
	entries, _ := proc.Readdirnames(0)
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry)
		if err != nil {
			continue
		}
		if sid, err := unix.Getsid(pid); err == nil && slices.Contains(sessions, sid) && alive(pid) {
			_ = unix.Kill(pid, unix.SignalNum("SIG"+name))
			n++
		}
	}
	return n
}

// outcome is the exit status, 256+n after signal n, and the peak memory in KiB.
func outcome(state *os.ProcessState) (status int, peak int64) {
	if usage, ok := state.SysUsage().(*syscall.Rusage); ok {
		peak = int64(usage.Maxrss) //nolint:unconvert // 32 bits on some machines
	}
	if wait, ok := state.Sys().(syscall.WaitStatus); ok && wait.Signaled() {
		return 256 + int(wait.Signal()), peak
	}
	return state.ExitCode(), peak
}

package proc

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/resources"
)

// TracksTrees says whether memory is measured and processes are followed out of their group.
const TracksTrees = true

// Process IDs are handed out in order, so a tree's lie between its leader's and the newest. Trying those is far
// cheaper than listing /proc, and sound while the tree is too young for the numbers to have come round again.
const (
	youngTree = time.Second
	maxProbes = 2048
)

// system sees the machine's processes through /proc.
type system struct {
	self, session int
	reapers       []int // the processes that can inherit an orphan of ours
	loadavg       int   // open on /proc/loadavg, or -1
	ownPeak       atomic.Int64
}

func openSystem() *system {
	s := &system{self: os.Getpid(), reapers: []int{1}}
	s.session, _ = unix.Getsid(0)
	var subreaper int32
	if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_GET_CHILD_SUBREAPER, uintptr(unsafe.Pointer(&subreaper)), 0); errno == 0 && subreaper != 0 {
		s.reapers = append(s.reapers, s.self)
	}
	for pid := os.Getppid(); pid > 1 && !slices.Contains(s.reapers, pid); {
		s.reapers = append(s.reapers, pid)
		p, _ := readProcess(pid)
		pid = p.parent
	}
	var err error
	if s.loadavg, err = unix.Open("/proc/loadavg", unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
		s.loadavg = -1
	}
	return s
}

func (s *system) close() {
	if s.loadavg >= 0 {
		_ = unix.Close(s.loadavg)
	}
}

// newestPID is the ID that was last handed out, or 0 if that is not known.
func (s *system) newestPID() int {
	var buf [128]byte
	n, err := unix.Pread(s.loadavg, buf[:], 0)
	if err != nil {
		return 0
	}
	line := bytes.TrimSpace(buf[:n])
	pid, _ := strconv.Atoi(string(line[bytes.LastIndexByte(line, ' ')+1:]))
	return pid
}

// census returns the processes that may belong to a tree no older than this one, less its own leaders.
func (s *system) census(oldest *Tree) []process {
	var found []process
	consider := func(pid int) {
		// Session 0 holds the kernel's threads, and no process of a tree can get back into ours.
		session, err := unix.Getsid(pid)
		if errors.Is(err, unix.ESRCH) || err == nil && (session == 0 || session == s.session) {
			return
		}
		if oldest.leads(pid) || session == pid && s.isOwnCommand(pid) {
			return
		}
		if p, ok := readProcess(pid); ok && !p.thread {
			found = append(found, p)
		}
	}
	seen, newest := oldest.leaders[0].pid, s.newestPID()
	if time.Since(oldest.born) > youngTree || newest < seen || newest-seen > maxProbes {
		for _, pid := range listProcesses() {
			consider(pid)
		}
		seen, newest = newest, s.newestPID()
	}
	// A daemon forks and exits at once, so go on until nothing was born during the last look.
	for round := 0; round < 8 && seen < newest && newest-seen <= maxProbes; round++ {
		for pid := seen + 1; pid <= newest; pid++ {
			consider(pid)
		}
		seen, newest = newest, s.newestPID()
	}
	return found
}

// isOwnCommand reports whether the calling process started pid itself. It spares reading /proc for another tree's
// leader, which blocks while that is in exec.
func (s *system) isOwnCommand(pid int) bool {
	var info unix.Siginfo
	return !slices.Contains(s.reapers, s.self) &&
		unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) == nil
}

// survey brings the tree's members up to date. It reports whether any but the leaders is alive, and whether a process
// could not be judged yet. The caller holds t.mu.
func (s *system) survey(t *Tree) (alive, unsure bool) {
	unsure = t.members.update(t, s, s.census(t))
	return len(t.members) > 0, unsure
}

// childInfo is the start of the siginfo_t that waitid fills in.
type childInfo struct {
	_      [3]int32
	_      [0]uintptr
	_, _   int32 // the child's ID and user
	status int32
}

// awaitExit leaves the process unreaped, so that no other can get the number of its group and session.
func awaitExit(l *leader) (syscall.WaitStatus, error) {
	const exitedNormally = 1 // CLD_EXITED
	var info struct {
		_ [0]uintptr
		unix.Siginfo
	}
	err := error(unix.EINTR)
	for errors.Is(err, unix.EINTR) {
		err = unix.Waitid(unix.P_PID, l.pid, &info.Siginfo, unix.WEXITED|unix.WNOWAIT, nil)
	}
	status := syscall.WaitStatus((*childInfo)(unsafe.Pointer(&info)).status)
	if info.Code == exitedNormally {
		status <<= 8
	}
	return status, err
}

// reap releases a leader that has exited, and returns the peak memory of the largest process that it waited for, or 0.
func (s *system) reap(l *leader) resources.Bytes {
	pid, usage := l.pid, &l.usage
	var info unix.Siginfo
	if unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) != nil {
		return 0
	}
	_ = unix.Kill(-pid, unix.SIGKILL) // for whatever /proc hides
	var own syscall.Rusage
	if _, err := wait4(pid, usage); err != nil {
		return 0
	}
	// A child starts out with the peak of the process that forked it, so only a figure well above that is its own.
	peak := int64(usage.Maxrss) //nolint:unconvert // 32 bits on some platforms
	if peak > s.ownPeak.Load() && syscall.Getrusage(syscall.RUSAGE_SELF, &own) == nil {
		s.ownPeak.Store(int64(own.Maxrss + own.Maxrss/8)) //nolint:unconvert // likewise
	}
	if peak <= s.ownPeak.Load() {
		return 0
	}
	return resources.Bytes(peak) * resources.KiB
}

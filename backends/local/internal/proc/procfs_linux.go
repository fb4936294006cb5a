package proc

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/resources"
)

// process is what /proc/PID/stat says.
type process struct {
	pid, parent, group, session int
	started                     int64         // in ticks since boot; with pid it names one process for good
	cpuTime                     time.Duration // its own, and that of the children that it has waited for
	engine                      bool          // it is the client of Docker or Podman
	thread                      bool
	dead                        bool
	image                       string // changes with each exec; empty in the midst of one, and on the way out
}

const ticksPerSecond = 100 // USER_HZ

func procPath(pid int, file string) string { return "/proc/" + strconv.Itoa(pid) + "/" + file }

func listProcesses() []int {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	var pids []int
	for _, name := range names {
		if name[0] >= '1' && name[0] <= '9' {
			pid, _ := strconv.Atoi(name)
			pids = append(pids, pid)
		}
	}
	return pids
}

func readProcess(pid int) (process, bool) {
	fd, err := unix.Open(procPath(pid, "stat"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return process{}, false
	}
	defer unix.Close(fd)
	var buf [1024]byte
	n, err := unix.Read(fd, buf[:])
	if err != nil {
		return process{}, false
	}
	return parseStat(pid, buf[:n])
}

func parseStat(pid int, stat []byte) (process, bool) {
	// The second field is the program's name, which may hold anything.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) < 36 {
		return process{}, false
	}
	field := func(n int) string { return fields[n-3] } // numbered as in proc(5)
	p := process{pid: pid, thread: field(38) == "-1"}
	p.parent, _ = strconv.Atoi(field(4))
	p.group, _ = strconv.Atoi(field(5))
	p.session, _ = strconv.Atoi(field(6))
	p.started, _ = strconv.ParseInt(field(22), 10, 64)
	for n := 14; n <= 17; n++ {
		ticks, _ := strconv.ParseInt(field(n), 10, 64)
		p.cpuTime += time.Duration(ticks) * time.Second / ticksPerSecond
	}
	p.engine = bytes.Contains(stat, []byte(" (docker) ")) || bytes.Contains(stat, []byte(" (podman) "))
	// A process whose first thread has exited shows as a zombie while the others run.
	p.dead = field(3) == "X" || field(3) == "Z" && field(20) == "1"
	if field(26) != "0" {
		p.image = field(26) + " " + field(28)
	}
	return p, true
}

// hasVariable reports whether the process was started with an entry that begins with prefix.
func hasVariable(pid int, prefix string) bool {
	env, _ := os.ReadFile(procPath(pid, "environ"))
	return bytes.HasPrefix(env, []byte(prefix)) || bytes.Contains(env, []byte("\x00"+prefix))
}

func (p process) gone() bool {
	now, ok := readProcess(p.pid)
	return !ok || now.dead || now.started != p.started
}

// signal reaches this very process, and no other that has got its number since.
func (p process) signal(signal syscall.Signal) {
	handle, err := os.FindProcess(p.pid) // a pidfd, where the kernel has them
	if err != nil {
		return
	}
	if !p.gone() {
		_ = handle.Signal(signal)
	}
	_ = handle.Release()
}

// readSizes returns the lines such as "RssAnon: 12 kB" of one of a process's files.
func readSizes(pid int, file string) map[string]resources.Bytes {
	data, _ := os.ReadFile(procPath(pid, file))
	sizes := map[string]resources.Bytes{}
	for line := range strings.Lines(string(data)) {
		if line, ok := strings.CutSuffix(line, " kB\n"); ok {
			name, value, _ := strings.Cut(line, ":")
			n, _ := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
			sizes[name] = resources.Bytes(n) * resources.KiB
		}
	}
	return sizes
}

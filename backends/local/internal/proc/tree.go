//go:build unix

package proc

import (
	"errors"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/resources"
)

const (
	// linger lets what outlives a command, such as a tee of its output, finish by itself.
	linger = 100 * time.Millisecond
	// strayGrace bounds the grace of such processes, so that they do not hold up a job that is done.
	strayGrace = 2 * time.Second
	// patience is how many rounds of SIGKILL, about ten seconds' worth, a process may survive before it is given up.
	// It is no time, since that may pass while the caller is stopped or starved.
	patience = 200
)

// Tree is the running copies of a command and all that they have started.
type Tree struct {
	supervisor *Supervisor
	mark       string
	limit      resources.Bytes
	grace      time.Duration
	born       time.Time
	leaders    []leader

	mu        sync.Mutex
	members   members
	result    Result
	unseen    bool // its work is done by a container engine, out of sight
	exited    int  // how many leaders have
	decided   bool // result.Ending is settled
	killAt    time.Time
	killer    *time.Timer
	kills     int           // rounds of SIGKILL since the commands ended
	strayTime time.Duration // of the members that have ended with no member to wait for them
	released  bool          // the leaders' numbers may belong to others
}

// leader is one copy of the command. Its number is also that of its group and its session.
type leader struct {
	pid   int
	usage syscall.Rusage // once it is reaped
	slot  int            // in the guardian's table
}

// PID returns the process ID of the first copy.
func (t *Tree) PID() int { return t.leaders[0].pid }

// Usage returns what the tree had used when it was last measured.
func (t *Tree) Usage() Usage {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.usage()
}

func (t *Tree) usage() Usage {
	if t.unseen {
		return Usage{}
	}
	return t.result.Usage
}

// Signal sends a signal that is named as in "USR1" to the process group of each copy, as a terminal would. KILL, STOP
// and CONT, which a command cannot pass on, go to all the processes.
func (t *Tree) Signal(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch signal := syscall.Signal(SignalNumber(name)); {
	case t.released:
	case signal == unix.SIGKILL, signal == unix.SIGSTOP, signal == unix.SIGCONT:
		t.signalAll(signal)
	default:
		t.signalGroups(signal)
	}
}

// Stop sends SIGTERM to all the processes, and SIGKILL after the grace. A further call can only shorten the grace.
func (t *Tree) Stop(why Ending, grace time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stop(why, grace)
}

func (t *Tree) stop(why Ending, grace time.Duration) {
	if t.released {
		return
	}
	if !t.decided {
		t.decided, t.result.Ending = true, why
	}
	killAt := time.Now().Add(grace)
	switch {
	case t.killer == nil:
		if grace > 0 {
			t.signalAll(unix.SIGTERM, unix.SIGCONT)
		}
		t.killAt, t.killer = killAt, time.AfterFunc(grace, func() { t.Signal("KILL") })
	case killAt.Before(t.killAt):
		t.killAt = killAt
		t.killer.Reset(grace)
	}
}

func (t *Tree) signalAll(signals ...syscall.Signal) {
	if t.released {
		return
	}
	t.supervisor.system.survey(t) // first, while the parents still show whose the strays are
	for _, signal := range signals {
		t.signalGroups(signal)
		t.members.signalStrays(t, signal)
	}
}

func (t *Tree) signalGroups(signal syscall.Signal) {
	for _, l := range t.leaders {
		_ = unix.Kill(-l.pid, signal)
	}
}

// Wait returns once every process of the tree is gone.
func (t *Tree) Wait() Result {
	var others sync.WaitGroup
	for i := 1; i < len(t.leaders); i++ {
		others.Go(func() { t.await(i) })
	}
	t.await(0)
	others.Wait()

	exited := time.Now()
	for pause := time.Millisecond; !t.sweep(exited); pause = min(2*pause, linger/2) {
		time.Sleep(pause)
	}
	t.supervisor.release(t)
	return t.result
}

// await waits for one copy. The first to fail ends the others.
func (t *Tree) await(i int) {
	status, err := awaitExit(&t.leaders[i])
	t.mu.Lock()
	defer t.mu.Unlock()
	t.exited++
	if t.result.ExitCode == 0 {
		t.result.Copy = i
		switch {
		case err != nil:
			t.result.ExitCode = -1
		case status.Signaled():
			t.result.ExitCode, t.result.Signal = 128+int(status.Signal()), signalName(status.Signal())
		default:
			t.result.ExitCode = status.ExitStatus()
		}
	}
	switch {
	case t.exited == len(t.leaders):
		t.decided = true
	case t.result.ExitCode != 0:
		t.stop(ByItself, t.grace)
	}
}

// sweep takes the next step against whatever has outlived the commands, and reports whether the tree is gone.
func (t *Tree) sweep(exited time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	alive, unsure := t.supervisor.system.survey(t)
	now := time.Now()
	switch {
	case !alive && (!unsure || now.Sub(exited) > strayGrace):
	case !alive:
		return false
	case t.killer == nil:
		if now.Sub(exited) >= linger {
			t.stop(ByItself, min(t.grace, strayGrace))
		}
		return false
	case now.Before(t.killAt):
		return false
	case t.kills < patience:
		t.kills++
		t.signalAll(unix.SIGKILL)
		return false
	default:
		t.supervisor.log.Warn("a job's processes survive SIGKILL and are left behind", "session", t.leaders[0].pid)
	}
	if t.killer != nil {
		t.killer.Stop()
	}
	t.released = true
	total := t.strayTime
	for i := range t.leaders {
		l := &t.leaders[i]
		t.supervisor.guardian.remove(l.slot)
		t.result.PeakMemory = max(t.result.PeakMemory, t.supervisor.system.reap(l))
		total += time.Duration(l.usage.Utime.Nano() + l.usage.Stime.Nano())
	}
	t.result.CPUTime = max(t.result.CPUTime, total)
	t.result.Usage = t.usage()
	return true
}

func signalName(signal syscall.Signal) string {
	if name, ok := strings.CutPrefix(unix.SignalName(signal), "SIG"); ok {
		return name
	}
	return strconv.Itoa(int(signal))
}

func wait4(pid int, usage *syscall.Rusage) (syscall.WaitStatus, error) {
	for {
		var status syscall.WaitStatus
		if _, err := syscall.Wait4(pid, &status, 0, usage); !errors.Is(err, syscall.EINTR) {
			return status, err
		}
	}
}

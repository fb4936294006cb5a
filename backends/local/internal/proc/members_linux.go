package proc

import (
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// members is the living processes of a tree but its leaders, by ID, as last seen.
type members map[int]process

func (t *Tree) leads(pid int) bool {
	for i := range t.leaders {
		if t.leaders[i].pid == pid {
			return true
		}
	}
	return false
}

// update picks the tree's processes from a census, and reports whether one could not be judged yet.
func (m *members) update(t *Tree, s *system, census []process) (unsure bool) {
	before := *m
	defer func() {
		for pid, p := range before {
			if _, parentIsMember := before[p.parent]; (*m)[pid].started != p.started && !parentIsMember && !t.leads(p.parent) {
				t.strayTime += p.cpuTime
			}
		}
	}()
	if len(census) == 0 {
		*m = nil
		return false
	}
	earliest := ticksBefore(t.born)
	children := map[int][]process{}
	var found []process
	for _, p := range census {
		known, wasMember := (*m)[p.pid]
		switch {
		case t.leads(p.pid):
		case t.leads(p.session), t.leads(p.parent), wasMember && known.started == p.started:
			found = append(found, p)
		case !p.dead && p.started >= earliest && slices.Contains(s.reapers, p.parent):
			marked, sure := p.carries(t.mark + "\x00")
			if marked {
				found = append(found, p)
			}
			unsure = unsure || !sure
		default:
			children[p.parent] = append(children[p.parent], p)
		}
	}
	*m = members{}
	for i := 0; i < len(found); i++ {
		p := found[i]
		found = append(found, children[p.pid]...)
		delete(children, p.pid)
		switch {
		case !p.dead:
			(*m)[p.pid] = p
		case p.parent == s.self: // the caller is the init of a container, and has inherited it
			_, _ = syscall.Wait4(p.pid, nil, syscall.WNOHANG, nil)
		}
	}
	return unsure
}

// carries reports whether the process has the mark. An environment cannot be read in the midst of exec or exit.
func (p process) carries(mark string) (marked, sure bool) {
	if hasVariable(p.pid, mark) {
		return true, true
	}
	after, ok := readProcess(p.pid)
	return false, ok && p.image != "" && after.image == p.image
}

// signalStrays signals the members that a signal to the leaders' groups misses.
func (m members) signalStrays(t *Tree, signal syscall.Signal) {
	for _, p := range m {
		if !t.leads(p.group) {
			p.signal(signal)
		}
	}
}

// ticksBefore is a start time that no process born since when can precede.
func ticksBefore(when time.Time) int64 {
	var uptime unix.Timespec
	if unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime) != nil {
		return 0
	}
	return int64((time.Duration(uptime.Nano())-time.Since(when))/(time.Second/ticksPerSecond)) - 1
}

// KillLeftovers kills the processes of a supervisor that died together with its guardian.
func KillLeftovers(token string) {
	mark := markVariable + "=" + token + "."
	var left []process
	for deadline := time.Now().Add(strayGrace); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if left = append(slices.DeleteFunc(left, process.gone), leftovers(mark)...); len(left) == 0 {
			return
		}
		for _, p := range left {
			p.signal(unix.SIGKILL)
		}
	}
}

// leftovers returns the processes that carry the mark, share a session with one that does, or descend from either. It
// returns none if the caller is among them.
func leftovers(mark string) (left []process) {
	var others []process
	sessions, pids := map[int]bool{}, map[int]bool{}
	for _, pid := range listProcesses() {
		if p, ok := readProcess(pid); ok && !p.dead {
			others = append(others, p)
			sessions[p.session] = sessions[p.session] || hasVariable(pid, mark)
		}
	}
	for found := -1; found < len(left); {
		found = len(left)
		others = slices.DeleteFunc(others, func(p process) bool {
			if pids[p.pid] = sessions[p.session] || pids[p.parent]; pids[p.pid] {
				left = append(left, p)
			}
			return pids[p.pid]
		})
	}
	if pids[os.Getpid()] {
		return nil
	}
	return left
}

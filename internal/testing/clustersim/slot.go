package clustersim

import (
	"fmt"
	"path"
	"strings"
	"sync"
	"time"
)

const (
	chunk       = 4
	archiveWhen = 3 // files
	workLeft    = 3
)

// slot runs the tasks of a pack, one after another.
type slot struct {
	*node
	name       string // UNIT.SLOT
	next, end  int
	place, ran int
	unarchived []string
}

func (n *node) runSlots() (code int, lines []string) {
	var slots sync.WaitGroup
	code = workLeft
	for number := range n.intent.Slots {
		slots.Go(func() {
			defer n.lock()()
			if (&slot{node: n, name: fmt.Sprint(n.unit, ".", number)}).work() {
				code = 0
			}
		})
	}
	n.mu.Unlock()
	slots.Wait()
	n.mu.Lock()
	switch {
	case n.ctx.Err() != nil || n.canceled():
		code = terminated
	case code == 0:
		lines = []string{"state succeeded"}
	default:
		lines = []string{"state failed", "cause timed-out"}
	}
	for number := range n.intent.Slots {
		lines = append(lines, fmt.Sprint("cut ", number, " ", len(n.text(fmt.Sprint(n.run, "/", n.unit, ".", number, ".journal")))))
	}
	return code, lines
}

func (s *slot) note(format string, values ...any) bool {
	return !s.killed() && s.persist(func() bool { return s.append(s.name+".journal", fmt.Sprintf(format+"\n", values...)) })
}

func (s *slot) stopping() bool {
	return s.ctx.Err() != nil || s.canceled() || s.has(s.own("verdict")) || (s.ran > 0 && s.ran == s.site.TasksPerSlot)
}

// work reports whether every task has begun.
func (s *slot) work() bool {
	s.take(s.name + ".journal")
	for idle := time.Now(); !s.stopping() && time.Since(idle) < recordGrace+time.Minute; {
		if !s.findWork() {
			if !s.othersHoldTasks() {
				return true
			}
			s.nap(tick)
			continue
		}
		s.take("claims/hold." + s.name)
		ok := s.note("H %d %d", s.next, s.end)
		for ok && s.next < s.end && !s.stopping() {
			ok = s.runTask()
			s.ran++
		}
		if s.killed() || !ok {
			return false
		}
		if s.next < s.end && s.take(fmt.Sprintf("claims/free.%d.%d", s.next, s.end)) {
			s.note("H 0 0")
		}
		s.disk.remove(s.run+"/claims/hold."+s.name, true)
		idle = time.Now()
	}
	return false
}

func (s *slot) claims(prefix string) (suffixes []string) {
	names, _ := s.disk.names(s.run+"/claims", true)
	for _, name := range names {
		if suffix, found := strings.CutPrefix(name, prefix); found {
			suffixes = append(suffixes, suffix)
		}
	}
	return suffixes
}

func (s *slot) othersHoldTasks() bool {
	for _, holder := range s.claims("hold.") {
		if unit, _, _ := strings.Cut(holder, "."); !s.has(unit + ".verdict") {
			return true
		}
	}
	return s.disk.space == NoFiles
}

func (s *slot) findWork() bool {
	for s.next = 0; s.next < s.intent.Tasks; s.next += chunk {
		if s.end = min(s.next+chunk, s.intent.Tasks); s.take(fmt.Sprint("claims/chunk.", s.next)) {
			return true
		}
	}
	for _, free := range s.claims("free.") {
		var to int
		_, _ = fmt.Sscanf(free, "%d.%d", &s.next, &to)
		for ; s.next < to; s.next++ {
			if s.end = s.next + 1; s.take(fmt.Sprint("claims/task.", s.next)) {
				return true
			}
		}
	}
	return false
}

// runTask fails if the slot must end without giving anything back.
func (s *slot) runTask() bool {
	task, now := s.next, func() int64 { return time.Now().UnixMilli() }
	if s.next++; !s.note("B %d %d %d 0", task, now(), s.place) {
		return false
	}
	alerted := func() bool { return s.has(fmt.Sprint("mail/alert.", task)) }
	canceled := func() bool { return alerted() && s.has(fmt.Sprint("mail/cancel.", task)) }
	switch {
	case alerted() && s.has(fmt.Sprint("claims/fence.", s.unit, ".", task)):
		s.note("X %d", task)
		return false
	case canceled():
		return s.note("E %d %d -1 canceled 0", task, now())
	}
	output, why, wrote := fmt.Sprint(s.name, "/", s.place, ".out"), "exited", 0
	s.disk.makeDirs(s.run + "/" + s.name)
	code, stopped := s.execute(task, output, func() bool { return canceled() || s.canceled() })
	if stopped {
		if why = "interrupted"; canceled() {
			why = "canceled"
		}
	}
	if s.has(output) {
		wrote, s.place, s.unarchived = 2, s.place+1, append(s.unarchived, output)
	}
	noted := s.note("E %d %d %d %s %d", task, now(), code, why, wrote)
	if noted {
		s.archive()
	}
	return noted
}

func (s *slot) archive() {
	if len(s.unarchived) < archiveWhen {
		return
	}
	for _, name := range s.unarchived {
		at, text := len(s.text(s.run+"/"+s.name+".archive")), s.text(s.run+"/"+name)
		if s.append(s.name+".archive", text) && s.note("A %s %d %d .", path.Base(name), at, len(text)) {
			s.disk.remove(s.run+"/"+name, true)
		}
	}
	s.unarchived = nil
}

package main

import (
	"strings"
	"time"

	"github.com/muster/muster/executor"
)

// plainPeriod is the least time between two lines of progress in a log.
const plainPeriod = 10 * time.Second

// progress tells the user what one job is doing.
type progress struct {
	*console
	local    bool // the machine is this one, and the only queue is of the job's own tasks
	last     executor.Status
	waited   bool // a reason for waiting has been given since the job last ran
	lastLine time.Time
}

func (p *progress) show(s executor.Status) {
	before := p.last
	p.last = s
	switch s.State {
	case executor.Pending:
		if p.local && s.Cause == executor.Queued {
			break
		}
		if before.State != executor.Pending || reason(s) != reason(before) {
			p.notef("waiting (%s)", reason(s))
			if p.waited = true; s.Blocked {
				p.notef("it cannot start as it is: it asks for more than a limit allows")
			} else if s.Cause == executor.Held && len(s.NativeIDs) > 0 {
				p.notef("it waits until it is released: scontrol release %[1]s, or on PBS qrls %[1]s", s.NativeIDs[len(s.NativeIDs)-1])
			}
		}
		if !s.ExpectedStart.IsZero() && !s.ExpectedStart.Equal(before.ExpectedStart) {
			p.notef("expected to start at %s, in %s", timestamp(s.ExpectedStart), span(time.Until(s.ExpectedStart)))
		}
	case executor.Running:
		if s.Resumes > before.Resumes {
			p.notef("resumed, turn %d", s.Resumes)
		} else if p.waited {
			p.notef("running%s", onNodes(s))
		}
		p.waited = false
	}
	if total(s.Tasks) > 0 {
		p.showTasks(s, before)
	}
}

func onNodes(s executor.Status) string {
	if place := strings.TrimSpace(strings.Join(s.Nodes, ",") + " " + s.MachineType + " " + s.Zone); place != "" {
		return " on " + shorten(place, 60)
	}
	return ""
}

func (p *progress) showTasks(s, before executor.Status) {
	switch {
	case p.width != nil:
		p.setLive(bar(s.Tasks, min(p.width()/3, 30)) + " " + describeCounts(s.Tasks))
	case !s.State.Done() && ended(s.Tasks) > 0 && s.Tasks != before.Tasks && time.Since(p.lastLine) >= plainPeriod:
		p.notef("%s", describeCounts(s.Tasks))
		p.lastLine = time.Now()
	}
}

// finish follows the last of the job's output.
func (p *progress) finish() {
	p.setLive("")
	if total(p.last.Tasks) > 0 {
		p.notef("%s", describeCounts(p.last.Tasks))
	}
}

func bar(c executor.Counts, width int) string {
	full := width * ended(c) / total(c)
	return "[" + strings.Repeat("#", full) + strings.Repeat(".", width-full) + "]"
}

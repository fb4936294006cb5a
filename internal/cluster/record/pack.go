package record

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/resources"
)

// Terminated is the exit code after SIGTERM.
const Terminated = 128 + 15

// Pack follows the tasks of a packed job through its slots' journals. A poll costs what is new, not what there is.
type Pack struct {
	job         *Job
	pages       []*[tasksPerPage]task // each is made when one of its tasks is first touched
	voids       map[int]*Record
	allocations map[int]*allocation // by unit, once it has a claim
	unreached   *Record             // once every allocation has ended, why a task that none began was not
}

const tasksPerPage = 256

type allocation struct {
	slots   []*journal
	drained bool // the journals have been read since it ended
	settled bool // its tasks have their outcomes
	freed   bool // the tasks that it held have been given back
	ran     bool // it has begun a task
}

// task is small, since there may be a million.
type task struct {
	ending         *ending  // nil until it is final
	slot           *journal // nil until it begins
	started, ended int64    // Unix milliseconds
	cpuTime        time.Duration
	peak           resources.Bytes // below 0 if the work was done where it could not be seen
	exitCode       int32
	files          [2]int32 // the numbers of its output files
	wrote          [2]bool
	closed         bool // its last line has been read
}

type ending struct {
	state   executor.State
	cause   executor.Cause
	message string
}

var (
	plainSuccess = &ending{state: executor.Succeeded}
	plainCancel  = &ending{state: executor.Canceled}
)

func newPack(j *Job) *Pack {
	return &Pack{job: j, pages: make([]*[tasksPerPage]task, j.Tasks/tasksPerPage+1), voids: map[int]*Record{}, allocations: map[int]*allocation{}}
}

// task returns a task that is to be changed.
func (p *Pack) task(n int) *task {
	page := &p.pages[n/tasksPerPage]
	if *page == nil {
		*page = new([tasksPerPage]task)
	}
	return &(*page)[n%tasksPerPage]
}

// current returns a task as it stands. One that no allocation reached takes no memory.
func (p *Pack) current(n int) (t task) {
	if page := p.pages[n/tasksPerPage]; page != nil {
		t = page[n%tasksPerPage]
	}
	if t.ending == nil && p.unreached != nil {
		p.endWithAllocation(n, &t, p.unreached)
	}
	return t
}

func (t *task) state() executor.State {
	switch {
	case t.ending != nil:
		return t.ending.state
	case t.slot != nil:
		return executor.Running
	}
	return executor.Pending
}

func (p *Pack) state(n int) executor.State {
	t := p.current(n)
	return t.state()
}

// noticeJournals asks for what is new in the journals. They are read by name, as a listing may lack the latest.
func (p *Pack) noticeJournals(claimed map[int]bool, b *readBatch) {
	for n := range claimed {
		if p.allocations[n] == nil {
			p.allocations[n] = &allocation{}
		}
	}
	for _, n := range slices.Sorted(maps.Keys(p.allocations)) {
		a, u := p.allocations[n], &p.job.Units[n]
		if a.drained {
			continue
		}
		for slot := len(a.slots); slot < p.job.Slots; slot++ {
			a.slots = append(a.slots, newJournal(n, slot))
		}
		whole := true
		for _, s := range a.slots {
			b.add(host.Span{Path: p.job.Run.path(s.file("journal")), Offset: s.offset}, func(c host.Content) {
				p.read(s, c.Data)
				absent, end := errors.Is(c.Err, fs.ErrNotExist), u.Outcome()
				// An allocation succeeds only if each slot has had a journal.
				purged := end != nil && (absent || c.Err == nil) && (c.Size < end.cuts[s.slot] || (absent && end.State == executor.Succeeded))
				p.job.Purged = p.job.Purged || purged
				whole = whole && !purged && (c.Err == nil || absent)
				a.drained = whole && end != nil
			})
		}
	}
}

// openJournals returns how many journals a look at the pack reads.
func (p *Pack) openJournals() (count int) {
	for _, a := range p.allocations {
		if !a.drained {
			count += p.job.Slots
		}
	}
	return count
}

// Running reports whether an allocation has begun and not ended.
func (p *Pack) Running() bool {
	for n := range p.allocations {
		if u := &p.job.Units[n]; u.Begun() && u.Outcome() == nil {
			return true
		}
	}
	return false
}

func (p *Pack) move(n int, change func(*task)) {
	if from := p.state(n); !from.Done() {
		t := p.task(n)
		change(t)
		p.job.Tally.Move(p.job.Index(n), from, p.progress(t))
	}
}

func (p *Pack) begin(s *journal, n int, now int64, files [2]int32) {
	s.current, s.next, s.clock.atBegin = n, n+1, s.clock.children
	if p.voids[n] != nil {
		return
	}
	p.allocations[s.unit].ran = true
	p.move(n, func(t *task) {
		*t = task{slot: s, started: max(now, p.job.Submitted.UnixMilli()), files: files, exitCode: -1}
	})
}

func (p *Pack) unbegin(s *journal, n int) {
	s.current, s.next = -1, n
	if p.task(n).slot == s {
		p.move(n, func(t *task) { *t = task{} })
	}
}

// end takes in a task's last line. One that was interrupted has to wait for its allocation's cause.
func (p *Pack) end(s *journal, n int, now int64, code int, why, message string) {
	p.move(n, func(t *task) {
		t.exitCode, t.ended = int32(code), max(now, t.started)
		t.cpuTime = max(t.cpuTime, s.clock.children-s.clock.atBegin)
		switch succeeded := why == string(executor.Exited) && code == 0; {
		case why == "interrupted":
			return
		case why == "canceled":
			t.ending = plainCancel
		case succeeded && message == "":
			t.ending = plainSuccess
		case succeeded:
			t.ending = &ending{state: executor.Succeeded, message: message}
		default:
			t.ending = &ending{state: executor.Failed, cause: executor.Cause(why), message: message}
		}
		s.current = -1
	})
}

// settle gives outcomes to the tasks that no journal will.
func (p *Pack) settle() {
	j := p.job
	for n, void := range p.voids {
		if j.taskCancels[n] != nil {
			p.move(n, func(t *task) {
				t.ending, t.exitCode, t.ended = plainCancel, -1, latest(void.Time, j.Submitted).UnixMilli()
			})
		}
	}
	for n, a := range p.allocations {
		if !a.drained || a.settled {
			continue
		}
		a.settled = true
		for _, s := range a.slots {
			if s.current >= 0 && p.task(s.current).slot == s {
				p.move(s.current, func(t *task) { p.endWithAllocation(s.current, t, j.Units[n].Outcome()) })
			}
		}
	}
	if last := p.unreachedOutcome(); last != nil {
		for n := range j.Tasks {
			if t := p.current(n); t.ending == nil {
				from := t.state()
				p.endWithAllocation(n, &t, last)
				j.Tally.Move(j.Index(n), from, p.progress(&t))
			}
		}
		p.unreached = last
	}
}

// endWithAllocation ends a task as its allocation ended, or the last that might have reached it.
func (p *Pack) endWithAllocation(n int, t *task, end *Record) {
	begun := t.slot != nil
	if !begun {
		t.exitCode = -1
	}
	t.ended = cmp.Or(t.ended, max(latest(end.Time, p.job.Submitted).UnixMilli(), t.started))
	e := ending{state: executor.Failed, cause: end.Cause, message: p.job.messageOf(end)}
	switch {
	case end.State == executor.Canceled && (p.job.Cancel != nil || !begun), p.job.taskCancels[n] != nil:
		e.state, e.cause = executor.Canceled, ""
	case end.State == executor.Canceled:
		e.cause, e.message = executor.Exited, "its allocation was canceled from outside"
		if t.exitCode <= 0 {
			t.exitCode = Terminated
		}
	case end.State == executor.Succeeded:
		e.cause, e.message = executor.Lost, "its allocation has ended with no record of it"
	case end.Cause == executor.Exited:
		e.message = fmt.Sprintf("its allocation ended with exit code %d", end.ExitCode)
		if t.exitCode <= 0 && begun {
			t.exitCode = int32(end.ExitCode)
		}
	}
	t.ending = &e
}

// unreachedOutcome returns, once every allocation has ended, the outcome that explains why a task was never begun.
func (p *Pack) unreachedOutcome() (last *Record) {
	if p.job.Done() {
		return nil
	}
	var rank int
	var ended time.Time
	for n := range p.job.Units {
		u := &p.job.Units[n]
		end := u.Outcome()
		if a := p.allocations[n]; end == nil || (u.Begun() && (a == nil || !a.drained)) {
			return nil
		}
		// A cancel counts most, and then a failure. Spares that were deleted say least.
		weight := 1
		switch {
		case end.State == executor.Canceled && p.job.Cancel != nil:
			weight = 5
		case end.State != executor.Succeeded && (u.Begun() || (p.job.Deferred && end.Cause == executor.NotStarted)):
			weight = 4
		case end.State == executor.Failed && end.Cause != executor.Lost:
			weight = 3
		case u.Begun():
			weight = 2
		}
		if ended = latest(ended, end.Time); weight >= rank {
			last, rank = end, weight
		}
	}
	outcome := *last
	outcome.Time = ended
	return &outcome
}

// progress is the part of a task's status that the tally needs.
func (p *Pack) progress(t *task) executor.Status {
	s := executor.Status{State: t.state(), ExitCode: -1}
	if t.started > 0 {
		s.Started = time.UnixMilli(t.started)
		if claim := p.job.Units[t.slot.unit].Claim; claim != nil {
			s.GPUType = p.job.gpuType(claim)
		}
	}
	if t.peak >= 0 {
		s.CPUTime, s.PeakMemory = t.cpuTime, t.peak
	}
	if e := t.ending; e != nil {
		s.Cause, s.Message, s.ExitCode, s.Ended = e.cause, e.message, int(t.exitCode), time.UnixMilli(t.ended)
	}
	return s
}

// Recorded returns a task's status as far as the records go.
func (p *Pack) Recorded(n int) executor.Status {
	t, j := p.current(n), p.job
	s := p.progress(&t)
	if t.slot != nil {
		if claim := j.Units[t.slot.unit].Claim; claim.Whole() {
			s.NativeIDs, s.Nodes = []string{claim.Native}, claim.Nodes
		}
	}
	if cancel := cmp.Or(j.taskCancels[n], j.Cancel); s.State == executor.Canceled && cancel != nil {
		s.Message = cancel.Message
	}
	return s
}

// Fruitless returns how the last of some allocations ended, if all have and none has begun a task, and otherwise nil.
func (p *Pack) Fruitless(from, to int) (last *Record) {
	for n := from; n < to; n++ {
		a := p.allocations[n]
		if last = p.job.Units[n].Outcome(); last == nil || (a != nil && (a.ran || !a.drained)) {
			return nil
		}
	}
	return last
}

// Places returns the allocations that have run tasks, and their nodes.
func (p *Pack) Places() (natives, nodes []string) {
	for _, n := range slices.Sorted(maps.Keys(p.allocations)) {
		if claim := p.job.Units[n].Claim; p.allocations[n].ran && claim.Whole() {
			natives, nodes = append(natives, claim.Native), append(nodes, claim.Nodes...)
		}
	}
	slices.Sort(nodes)
	return natives, slices.Compact(nodes)
}

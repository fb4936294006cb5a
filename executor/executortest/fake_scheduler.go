package executortest

import (
	"cmp"
	"container/heap"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/executor"
)

// scheduler is a simulation by events. It catches up with the clock at every call, so what a caller sees depends on
// the time alone, and not on whether a timer's goroutine has run yet.
type scheduler struct {
	decide func(executor.Job, int) Outcome
	ended  func(executor.Job, int, executor.Status)      // may be nil
	output func(executor.Job, int, executor.File) []byte // likewise
	// These two have locks of their own, since decide may use them.
	history history
	outage  outage

	mu        sync.Mutex
	jobs      map[address]*job
	listeners map[*backend]func(executor.ID)
	now       time.Time // of the event in hand
	events    events
	serial    int
	timer     *time.Timer
	stopped   bool
}

type address struct {
	namespace string
	id        executor.ID
}

func newScheduler(decide func(executor.Job, int) Outcome) *scheduler {
	if decide == nil {
		decide = func(executor.Job, int) Outcome { return Outcome{} }
	}
	s := &scheduler{decide: decide, jobs: map[address]*job{}, listeners: map[*backend]func(executor.ID){}}
	s.outage.over = func() { s.locked(s.notifyAll) }
	return s
}

// call is locked for what a client asks.
func (s *scheduler) call(do func() error) (err error) {
	s.locked(func() {
		if s.outage.lasts() {
			err = fmt.Errorf("%w: the fake has an outage", executor.ErrUnavailable)
		} else {
			err = do()
		}
	})
	return err
}

// locked runs do at the present moment, and then whatever that makes due.
func (s *scheduler) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	s.advance(now)
	do()
	s.advance(now)

	if s.timer != nil {
		s.timer.Stop()
	}
	if len(s.events) > 0 && !s.stopped {
		s.timer = time.AfterFunc(time.Until(s.events[0].at), func() { s.locked(func() {}) })
	}
}

func (s *scheduler) advance(to time.Time) {
	for len(s.events) > 0 && !s.events[0].at.After(to) && !s.stopped {
		e := heap.Pop(&s.events).(event)
		s.now = e.at
		e.happen()
	}
	s.now = to
}

// after queues an event. Those of one moment happen in the order in which they were queued.
func (s *scheduler) after(d time.Duration, happen func()) {
	s.serial++
	heap.Push(&s.events, event{s.now.Add(max(d, 0)), s.serial, happen})
}

func (s *scheduler) stop() {
	s.locked(func() { s.stopped = true })
	s.outage.stop()
}

func (s *scheduler) notify(id executor.ID) {
	for _, changed := range s.listeners {
		changed(id)
	}
}

// notifyAll lets watchers catch up on what they could not see.
func (s *scheduler) notifyAll() {
	for _, j := range s.jobs {
		for _, r := range j.runs {
			s.notify(r.status.ID)
		}
	}
}

type event struct {
	at     time.Time
	serial int
	happen func()
}

// events is a heap, earliest first.
type events []event

func (e events) Len() int      { return len(e) }
func (e events) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e *events) Push(x any)   { *e = append(*e, x.(event)) }

func (e events) Less(i, j int) bool {
	return cmp.Or(e[i].at.Compare(e[j].at), cmp.Compare(e[i].serial, e[j].serial)) < 0
}

func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}

// history is every job that was accepted.
type history struct {
	mu   sync.Mutex
	jobs []executor.Job
}

// add returns the job's number, from 1.
func (h *history) add(job executor.Job) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.jobs = append(h.jobs, job)
	return len(h.jobs)
}

func (h *history) all() []executor.Job {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.jobs)
}

// outage is the time for which the scheduler does not answer.
type outage struct {
	over func()

	mu    sync.Mutex
	until time.Time
	timer *time.Timer
}

func (o *outage) begin(d time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.timer != nil {
		o.timer.Stop()
	}
	o.until, o.timer = time.Now().Add(d), time.AfterFunc(d, o.over)
}

func (o *outage) lasts() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return time.Now().Before(o.until)
}

func (o *outage) stop() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.timer != nil {
		o.timer.Stop()
	}
}

package executor

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/internal/backoff"
)

// peekPace is for what costs the scheduler nothing.
var peekPace = backoff.Pace{Min: 20 * time.Millisecond, Max: time.Second}

// A round over very many jobs takes time, so the pause after it is a multiple of that time. The multiple grows while
// nothing changes, and the pause may grow beyond the pace's own limit by restPerJob for each job, up to maxRest.
const (
	busyRestFactor = 4
	idleRestFactor = 50
	restPerJob     = time.Millisecond
	maxRest        = 5 * time.Second
)

// poller makes every call of Status and Peek, on one goroutine that runs only while someone is waiting.
type poller struct {
	backend  Backend
	peeker   Peeker // nil if the backend is none
	notifies bool
	askPace  backoff.Pace
	life     *lifetime
	log      *slog.Logger
	woken    chan struct{}

	mu         sync.Mutex
	running    bool
	questions  []*question
	watched    map[ID]*watched
	stale      map[ID]struct{} // watched, and newly so or said to have changed
	newcomers  bool            // a watcher has not been given a first status yet
	rounds     uint64          // begun
	lastChange time.Time
	lastAsk    lastRound
	lastPeek   lastRound
}

// lastRound is the timing of the latest round that covered everything watched.
type lastRound struct {
	ended time.Time
	took  time.Duration
}

// question is one caller's wait for statuses.
type question struct {
	caller   context.Context // for its values alone
	ids      []ID
	reports  []Report
	err      error
	answered chan struct{}
}

// round is one call of the backend.
type round struct {
	caller    context.Context // of one of those who wait for it, so that a log record has their trace
	number    uint64
	ask       bool // Status, not Peek
	whole     bool // it covers everything watched
	questions []*question
	ids       []ID
	index     map[ID]int // the position in ids of each ID that a question has
}

func newPoller(b Backend, poll time.Duration, life *lifetime, log *slog.Logger) *poller {
	p := &poller{
		backend: b, life: life, log: log,
		askPace: backoff.Pace{Min: poll, Max: min(30*poll, time.Minute)},
		woken:   make(chan struct{}, 1),
		watched: map[ID]*watched{},
		stale:   map[ID]struct{}{},
	}
	p.peeker, _ = b.(Peeker)
	if n, ok := b.(Notifier); ok {
		p.notifies = true
		n.Notify(p.changed)
	}
	return p
}

// reports returns what a round that begins after this call finds.
func (p *poller) reports(ctx context.Context, ids []ID) ([]Report, error) {
	if err := p.life.explain(ctx, ctx.Err()); err != nil {
		return nil, err
	}
	q := &question{caller: ctx, ids: ids, answered: make(chan struct{})}
	p.mu.Lock()
	p.questions = append(p.questions, q)
	p.wake()
	p.mu.Unlock()
	select {
	case <-q.answered:
		return q.reports, p.life.explain(ctx, q.err)
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-p.life.ctx.Done():
		return nil, ErrClosed
	}
}

// speedUp makes polling quick again, since something is about to change.
func (p *poller) speedUp() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lastChange = time.Now()
	if p.running {
		p.wake()
	}
}

// changedAt returns when a job was last seen, or made, to change.
func (p *poller) changedAt() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lastChange
}

func (p *poller) changed(id ID) {
	job, _ := id.Split()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, id := range [...]ID{id, job} {
		if _, ok := p.watched[id]; ok {
			p.stale[id] = struct{}{}
			p.wake()
		}
	}
}

// wake starts the goroutine, or has it work out again which round is due. The caller holds mu.
func (p *poller) wake() {
	switch {
	case p.running:
		backoff.Wake(p.woken)
	case p.life.enter():
		p.running = true
		go p.run()
	}
}

func (p *poller) run() {
	defer p.life.uses.Done()
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for {
		p.mu.Lock()
		if p.life.ctx.Err() != nil || len(p.questions)+len(p.watched) == 0 {
			p.running = false
			p.mu.Unlock()
			return
		}
		r, pause := p.next(time.Now())
		p.mu.Unlock()
		if r != nil {
			p.runRound(r)
			continue
		}
		timer.Reset(pause)
		select {
		case <-timer.C:
		case <-p.woken:
		case <-p.life.ctx.Done():
		}
	}
}

// next returns the round that is due, or how long it is until one is. The caller holds mu.
func (p *poller) next(now time.Time) (*round, time.Duration) {
	until := func(last lastRound, pace backoff.Pace) time.Duration {
		quiet := last.ended.Sub(p.lastChange)
		rest := backoff.Pace{Min: busyRestFactor * last.took, Max: idleRestFactor * last.took}.After(quiet)
		longest := max(pace.Max, min(time.Duration(len(p.watched))*restPerJob, maxRest))
		return last.ended.Add(max(pace.After(quiet), min(rest, longest))).Sub(now)
	}
	awaited := len(p.questions) > 0 || p.newcomers
	pause := until(p.lastAsk, p.askPace)
	if awaited && !p.notifies {
		pause = p.lastAsk.ended.Add(p.askPace.Min).Sub(now)
	}
	switch {
	case pause <= 0:
		return p.begin(true, true), 0
	case p.peeker == nil:
		return nil, pause
	}
	if !p.notifies && len(p.watched) > 0 {
		if pause = min(pause, until(p.lastPeek, peekPace)); pause <= 0 {
			return p.begin(false, true), 0
		}
	}
	if awaited || len(p.stale) > 0 {
		return p.begin(false, false), 0
	}
	return nil, pause
}

func (p *poller) begin(ask, whole bool) *round {
	p.rounds++
	r := &round{number: p.rounds, ask: ask, whole: whole, questions: p.questions, index: map[ID]int{}}
	for _, q := range r.questions {
		for _, id := range q.ids {
			if _, listed := r.index[id]; !listed {
				r.index[id] = len(r.ids)
				r.ids = append(r.ids, id)
			}
		}
	}
	watched := maps.Keys(p.stale)
	if whole {
		watched, r.ids = maps.Keys(p.watched), slices.Grow(r.ids, len(p.watched))
	}
	for id := range watched {
		if _, listed := r.index[id]; !listed {
			r.ids = append(r.ids, id)
		}
	}
	if r.caller = p.life.ctx; len(r.questions) > 0 {
		r.caller = r.questions[0].caller
	} else if len(r.ids) > 0 {
		r.caller = p.watched[r.ids[0]].watchers[0].caller
	}
	p.questions, p.stale, p.newcomers = nil, map[ID]struct{}{}, false
	return r
}

func (p *poller) runRound(r *round) {
	call := p.backend.Status
	if !r.ask {
		call = p.peeker.Peek
	}
	began := time.Now()
	ctx, release := p.life.bind(context.WithoutCancel(r.caller))
	defer release()
	reports, err := call(ctx, r.ids)
	if err == nil && len(reports) != len(r.ids) {
		err = fmt.Errorf("the backend gave %d reports for %d IDs", len(reports), len(r.ids))
	}
	if err != nil && r.ask && p.life.ctx.Err() == nil {
		p.log.WarnContext(ctx, "status query failed", "error", err)
	}
	for _, q := range r.questions {
		if q.err = err; err == nil {
			q.reports = make([]Report, len(q.ids))
			for i, id := range q.ids {
				q.reports[i] = reports[r.index[id]]
			}
		}
		close(q.answered)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	for i, id := range r.ids {
		if err != nil {
			p.notify(r.number, id, update{Report: Report{Err: err}, general: true})
		} else {
			p.notify(r.number, id, update{Report: reports[i]})
		}
	}
	if r.whole {
		done := lastRound{ended: time.Now(), took: time.Since(began)}
		if r.ask {
			p.lastAsk = done
			done.took = p.lastPeek.took // the scheduler's slowness says nothing about peeks
		}
		p.lastPeek = done
	}
}

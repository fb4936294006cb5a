package executor

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/muster/muster/internal/backoff"
)

// subscription is one watcher's mailbox. It holds only the latest update of each job, so the poller never waits for a
// reader and a slow one costs bounded memory. The poller's mu guards it.
type subscription struct {
	caller context.Context // for its values alone
	ids    []ID
	since  uint64 // rounds up to this one began before the subscription, and may be out of date
	wake   chan struct{}
	order  []ID
	inbox  map[ID]update
}

// update is what a round found about one job.
type update struct {
	Report
	general bool // the error is not this job's alone
}

// last reports whether no update of the job can follow this one.
func (u update) last() bool { return u.Err != nil || u.Status.State.Done() }

// watched is a job that has watchers.
type watched struct {
	status   Status
	watchers []watcher
}

type watcher struct {
	*subscription
	informed bool
}

// subscribe watches distinct IDs, each until its last update.
func (p *poller) subscribe(ctx context.Context, ids []ID) *subscription {
	s := &subscription{caller: ctx, ids: ids, wake: make(chan struct{}, 1), inbox: map[ID]update{}}
	p.mu.Lock()
	defer p.mu.Unlock()
	s.since = p.rounds
	for _, id := range ids {
		w := p.watched[id]
		if w == nil {
			w = &watched{}
			p.watched[id] = w
		}
		w.watchers = append(w.watchers, watcher{subscription: s})
		p.stale[id] = struct{}{}
	}
	p.newcomers, p.lastChange = true, time.Now()
	p.wake()
	return s
}

func (p *poller) unsubscribe(s *subscription) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, id := range s.ids {
		p.drop(id, func(w watcher) bool { return w.subscription == s })
	}
	if p.running && len(p.watched) == 0 {
		p.wake()
	}
}

func (p *poller) drop(id ID, which func(watcher) bool) {
	if w := p.watched[id]; w != nil {
		if w.watchers = slices.DeleteFunc(w.watchers, which); len(w.watchers) == 0 {
			delete(p.watched, id)
			delete(p.stale, id)
		}
	}
}

// take empties the mailbox.
func (p *poller) take(s *subscription) (order []ID, inbox map[ID]update) {
	p.mu.Lock()
	defer p.mu.Unlock()
	order, inbox = s.order, s.inbox
	s.order, s.inbox = nil, map[ID]update{}
	return order, inbox
}

// notify passes on what a round found, to the watchers for whom it is new. The caller holds mu.
func (p *poller) notify(round uint64, id ID, u update) {
	w := p.watched[id]
	if w == nil || errors.Is(u.Err, ErrUnavailable) {
		return
	}
	changed := u.Err != nil || !w.status.sameProgress(u.Status)
	if changed && w.status.State != "" { // a first status is no sign that things are moving
		p.lastChange = time.Now()
	}
	if changed {
		w.status = u.Status
	}
	for i, reader := range w.watchers {
		if reader.since >= round || (reader.informed && !changed) {
			continue
		}
		w.watchers[i].informed = true
		if _, waiting := reader.inbox[id]; !waiting {
			reader.order = append(reader.order, id)
		}
		reader.inbox[id] = u
		backoff.Wake(reader.wake)
	}
	if u.last() {
		p.drop(id, func(reader watcher) bool { return reader.informed })
	}
}

package cluster

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/record"
)

// closePatience bounds the last hand-out, which may have to ask for an allocation.
const closePatience = 15 * time.Second

// pools has a dispatcher for each pool whose jobs this process has met, whatever its own Site.Pool is.
type pools struct {
	backend *backend

	mu     sync.Mutex
	byName map[string]*dispatcher
}

func (p *pools) all() []*dispatcher {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Values(p.byName))
}

// follow sees a job to its end, if it is pooled. The caller holds the store.
func (p *pools) follow(j *record.Job) {
	if !j.Pooled() || j.Followed || j.Done() || j.Purged {
		return
	}
	p.mu.Lock()
	d := p.byName[j.Pool.Name]
	if d == nil {
		d = newDispatcher(p.backend, j.Pool)
		p.byName[j.Pool.Name] = d
	}
	p.mu.Unlock()
	d.follow(j)
}

// status says why a pool's jobs wait. The caller holds the store.
func (p *pools) status(name string) executor.Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	if d := p.byName[name]; d != nil {
		return d.why
	}
	return executor.Status{}
}

// catchUp has a first look at the pools that have had none, and reports whether there were any.
func (p *pools) catchUp(ctx context.Context) (looked bool) {
	for _, d := range p.all() {
		if !d.tended.Load() {
			looked = true
			d.report(ctx, d.tend(ctx, false))
		}
	}
	return looked
}

func (p *pools) close() {
	ctx, cancel := context.WithTimeout(context.Background(), closePatience)
	defer cancel()
	for _, d := range p.all() {
		d.close(ctx)
	}
}

package cluster

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/backoff"
)

// longestResendPause is the most time between two tries while the scheduler is away.
const longestResendPause = 30 * time.Second

// resender tells the scheduler of cancels that it has missed. Those jobs are final by their records, so nobody may ask
// about them again. Its goroutine runs only while there are any.
type resender struct {
	send  func(context.Context, []executor.ID) error // removes those that it has dealt with
	pause time.Duration                              // before the first try

	mu      sync.Mutex
	ids     map[executor.ID]bool
	stop    context.CancelFunc // nil while the goroutine is not running
	running sync.WaitGroup
}

func (r *resender) add(ids ...executor.ID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range ids {
		r.ids[id] = true
	}
	if r.stop == nil && len(ids) > 0 {
		var ctx context.Context
		ctx, r.stop = context.WithCancel(context.Background())
		r.running.Go(func() { r.run(ctx) })
	}
}

func (r *resender) remove(ids []executor.ID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range ids {
		delete(r.ids, id)
	}
}

func (r *resender) run(ctx context.Context) {
	for try := 1; backoff.Sleep(ctx, backoff.Doubling(r.pause, max(r.pause, longestResendPause), try)) == nil; try++ {
		r.mu.Lock()
		ids := slices.Sorted(maps.Keys(r.ids))
		if len(ids) == 0 {
			r.stop()
			r.stop = nil
		}
		r.mu.Unlock()
		if len(ids) > 0 {
			_ = r.send(ctx, ids)
		}
	}
}

func (r *resender) close() {
	r.mu.Lock()
	if r.stop != nil {
		r.stop()
	}
	r.mu.Unlock()
	r.running.Wait()
}

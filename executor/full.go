package executor

import (
	"sync"
	"time"

	"github.com/muster/muster/internal/policy"
)

// fullLifetime is how long a queue that was found full is taken to be so, unless a job is seen to change.
const fullLifetime = 2 * time.Second

// fullQueues keeps a crowd that waits for room from asking the scheduler one by one.
type fullQueues struct {
	mu    sync.Mutex
	found map[policy.Terms]fullQueue
}

type fullQueue struct {
	err error
	at  time.Time
}

// check returns the ErrQueueFull that those terms have met after the given time, or nil.
func (f *fullQueues) check(t policy.Terms, since time.Time) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if q := f.found[t]; q.at.After(since) && time.Since(q.at) < fullLifetime {
		return q.err
	}
	delete(f.found, t)
	return nil
}

func (f *fullQueues) note(t policy.Terms, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.found == nil {
		f.found = map[policy.Terms]fullQueue{}
	}
	f.found[t] = fullQueue{err, time.Now()}
}

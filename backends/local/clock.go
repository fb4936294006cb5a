package local

import (
	"sync"
	"time"
)

// A hold is a reason for which a command's time does not run.
type hold int

const (
	inSetup hold = 1 << iota
	stopped      // by a STOP signal
	ended
)

// alarm is something to do once a command has run for some time.
type alarm struct {
	after time.Duration
	ring  func()
	timer *time.Timer
	rung  bool
}

// clock counts the time for which a command runs. A new one is held until the command starts.
type clock struct {
	mu     sync.Mutex
	holds  hold
	used   time.Duration
	since  time.Time // when the last hold was lifted
	alarms []*alarm
}

func newClock(alarms ...*alarm) *clock { return &clock{holds: inSetup, alarms: alarms} }

func (c *clock) hold(h hold) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.holds == 0 {
		c.used += time.Since(c.since)
		for _, a := range c.alarms {
			a.rung = a.rung || !a.timer.Stop()
		}
	}
	c.holds |= h
}

func (c *clock) lift(h hold) {
	c.mu.Lock()
	defer c.mu.Unlock()
	was := c.holds
	if c.holds &^= h; was == 0 || c.holds != 0 {
		return
	}
	c.since = time.Now()
	for _, a := range c.alarms {
		if !a.rung {
			a.timer = time.AfterFunc(a.after-c.used, a.ring)
		}
	}
}

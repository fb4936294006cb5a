// Package backoff says how long to wait before looking or trying again.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// Pace spaces out looks at something that changes now and then.
type Pace struct{ Min, Max time.Duration }

// After returns the pause that follows a quiet spell. It is a fixed share of the spell, so the number of looks grows
// with its logarithm and a change is noticed late by no more than that share.
func (p Pace) After(quiet time.Duration) time.Duration {
	return max(p.Min, min(quiet/6, p.Max))
}

// Doubling returns the pause after the given number of failures in a row, from 1: first, doubled each time up to
// limit, and then spread by a quarter either way so that clients do not return together.
func Doubling(first, limit time.Duration, failures int) time.Duration {
	pause := min(first, limit)
	for range failures - 1 {
		if pause > limit/2 {
			pause = limit
			break
		}
		pause *= 2
	}
	if pause < 2 {
		return pause
	}
	return pause - pause/4 + rand.N(pause/2)
}

// Sleep waits for d, or returns the context's error as soon as it ends.
func Sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		timer := time.NewTimer(d)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// Wake ends the wait of whoever waits on c, or else its next one. c has room for one value.
func Wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Package await lets a test wait on a condition instead of sleeping. Its functions end the test if they give up.
package await

import (
	"context"
	"testing"
	"time"

	"github.com/muster/muster/executor"
)

// Patience is long enough, on a loaded machine, for anything that is bound to happen.
const Patience = 2 * time.Minute

const tick = 20 * time.Millisecond

// Status returns the first status of the job that is wanted. It gives up when the job or the context ends.
func Status(ctx context.Context, t testing.TB, ex executor.Executor, id executor.ID, wanted func(executor.Status) bool) executor.Status {
	t.Helper()
	var last executor.Status
	for s, err := range ex.Watch(ctx, id) {
		if err != nil {
			t.Fatalf("watching job %s: %v; its last status was %+v", id, err, last)
		}
		if last = s; wanted(s) {
			return s
		}
	}
	t.Fatalf("job %s ended without the status that was awaited: %+v", id, last)
	return last
}

// True returns once holds does. It calls holds on the test's own goroutine, so holds may end the test.
func True(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for limit := time.Now().Add(Patience); !holds(); time.Sleep(tick) {
		if time.Now().After(limit) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

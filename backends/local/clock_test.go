package local

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestClockCountsOnlyRunningTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var rings atomic.Int32
		ring := func() { rings.Add(1) }
		c := newClock(&alarm{after: time.Minute, ring: ring}, &alarm{after: 2 * time.Minute, ring: ring})
		after := func(d time.Duration, want int32) {
			t.Helper()
			time.Sleep(d)
			synctest.Wait()
			assert.Equal(t, want, rings.Load())
		}
		c.lift(stopped)
		after(time.Hour, 0)
		c.lift(inSetup)
		after(90*time.Second, 1)
		c.hold(stopped)
		c.hold(stopped)
		after(time.Hour, 1)
		c.lift(stopped)
		c.lift(stopped)
		after(29*time.Second, 1)
		after(time.Second, 2)
		c.hold(ended)
	})
}

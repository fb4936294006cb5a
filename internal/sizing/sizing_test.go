package sizing_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/sizing"
	"github.com/muster/muster/resources"
)

func TestWhatToAskForNextTime(t *testing.T) {
	const gib = resources.GiB
	asked, submitted := resources.Request{Nodes: 2, PPN: 8, Memory: 16 * gib, Walltime: time.Hour}, time.Unix(0, 0)
	run := func(cause executor.Cause, took, cpuTime time.Duration, peak resources.Bytes) executor.Status {
		s := executor.Status{State: executor.Failed, Cause: cause, Resources: asked, CPUTime: cpuTime, PeakMemory: peak}
		if s.Submitted, s.Started, s.Ended = submitted, submitted.Add(time.Hour), submitted.Add(time.Hour+took); cause == "" {
			s.State = executor.Succeeded
		}
		return s
	}
	next := func(runs ...executor.Status) resources.Request { return sizing.Of(runs, time.Time{}).Next }
	good := run("", 10*time.Minute, 41*time.Minute, 3*gib)
	assert.Equal(t, resources.Request{PPN: 2, Memory: 4 * gib, Walltime: 15 * time.Minute}, next(good))
	assert.Equal(t, resources.Request{Walltime: time.Minute}, next(run("", time.Second, 0, 0)), "what is unknown gives no advice")
	assert.Zero(t, next(run(executor.Exited, time.Second, time.Second, gib)), "a crash says nothing of the work")
	assert.Equal(t, resources.Request{PPN: 2, Memory: 32 * gib, Walltime: 2 * time.Hour},
		next(good, run(executor.OutOfMemory, time.Minute, 0, gib), run(executor.TimedOut, time.Hour, 0, 0)))

	r := sizing.Of([]executor.Status{good, good, run("", time.Hour, 0, 0), {State: executor.Pending}}, time.Time{})
	assert.Equal(t, sizing.Spread{Known: 3, Least: 600, Median: 600, Most: 3600, Histogram: []int{2, 0, 0, 0, 0, 0, 0, 0, 0, 1}}, r.RunSeconds)
	assert.Equal(t, sizing.Spread{Known: 3, Least: 3600, Median: 3600, Most: 3600}, r.QueueSeconds)
	assert.Equal(t, 2, r.MemoryBytes.Known)
}

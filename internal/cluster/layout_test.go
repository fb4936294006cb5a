package cluster

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/jobscript"
	"github.com/muster/muster/internal/cluster/record"
)

func TestSplit(t *testing.T) {
	slurm := Limits{ArraySize: 1001, Jobs: 10000}
	assert.Equal(t, []record.Submission{{Elements: 1001}, {First: 1001, Elements: 535}}, split(1536, 0, slurm))
	assert.Equal(t, []record.Submission{{Elements: 1001, Throttle: 8}, {First: 1001, Elements: 1, Behind: 1}}, split(1002, 8, slurm))
	assert.Equal(t, []record.Submission{{Elements: 5}}, split(5, 5, Limits{}))
	assert.Equal(t, []record.Submission{{Elements: 1}, {First: 1, Elements: 1}, {First: 2, Elements: 1, Behind: 2}}, split(3, 2, Limits{ArraySize: 1}))
}

func TestSplitKeepsEveryLimit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		units, throttle := 1+random.IntN(200), random.IntN(30)
		limits := Limits{ArraySize: random.IntN(40), Jobs: random.IntN(300), NoThrottle: random.IntN(2) == 0}
		in := record.Intent{Submissions: split(units, throttle, limits)}
		require.Equal(t, units, in.UnitCount())

		// At worst, each chain of submissions has its widest one running.
		chainOf, widest := make([]int, len(in.Submissions)), map[int]int{}
		for i, p := range in.Submissions {
			require.True(t, limits.ArraySize == 0 || p.Elements <= limits.ArraySize)
			require.True(t, limits.Jobs == 0 || p.Elements <= limits.Jobs)
			require.False(t, limits.NoThrottle && p.Throttle > 0)
			require.Equal(t, []int{i, i}, []int{in.SubmissionOf(p.First), in.SubmissionOf(p.First + p.Elements - 1)})
			if chainOf[i] = i; p.Behind > 0 {
				chainOf[i] = chainOf[i-p.Behind]
			}
			running := p.Elements
			if p.Throttle > 0 {
				running = p.Throttle
			}
			widest[chainOf[i]] = max(widest[chainOf[i]], running)
		}
		atOnce := 0
		for _, running := range widest {
			atOnce += running
		}
		require.True(t, throttle == 0 || atOnce <= throttle, "%d units, %d at once, %+v: %+v", units, throttle, limits, in.Submissions)
	}
}

func TestAllocationWalltime(t *testing.T) {
	pack := executor.Pack{Allocations: 2, Slots: 4}
	assert.Equal(t, 192*time.Minute, allocationWalltime(pack, 1536, time.Minute, 0))
	assert.Equal(t, 193*time.Minute, allocationWalltime(pack, 1537, time.Minute, 4*time.Hour))
	assert.Equal(t, 3*time.Hour, allocationWalltime(pack, 1536, time.Minute, 3*time.Hour))
	assert.Equal(t, 365*24*time.Hour, allocationWalltime(pack, 1_000_000, 1000*time.Hour, 0))
	assert.Zero(t, allocationWalltime(pack, 1536, 0, 3*time.Hour))
	pack.Walltime = time.Hour
	assert.Equal(t, time.Hour, allocationWalltime(pack, 1536, time.Minute, 0))
}

func TestAllocationsCoverTheWorstCase(t *testing.T) {
	pack := executor.Pack{Allocations: 2, Slots: 4}
	count, notes := allocationCount(pack, 1536, 10*time.Minute, time.Hour)
	assert.Equal(t, 77+2, count) // a slot has time for five tasks, and not quite for six
	assert.Empty(t, notes)

	count, notes = allocationCount(pack, 1_000_000, 10*time.Minute, time.Hour)
	assert.Equal(t, 20_000, count)
	assert.Equal(t, []string{"20000 allocations are planned, and tasks that use all of their Walltime would need 50000: raise Pack.Walltime or Pack.Slots"}, notes)
}

func TestChunksCoverTheTasksAndShrink(t *testing.T) {
	assert.Equal(t, []jobscript.Chunks{{Count: 8, Size: 128}, {Count: 8, Size: 42}, {Count: 8, Size: 14}, {Count: 8, Size: 8}}, chunks(1536, 8))
	assert.Equal(t, []jobscript.Chunks{{Count: 5, Size: 1}}, chunks(5, 8))
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		tasks, slots := 1+random.IntN(1<<random.IntN(21)), 1+random.IntN(1<<random.IntN(12))
		covered, count, size := 0, 0, 257
		for _, c := range chunks(tasks, slots) {
			require.Less(t, c.Size, size)
			covered, count, size = covered+c.Count*c.Size, count+c.Count, c.Size
		}
		require.True(t, tasks <= covered && covered < tasks+size, "%d tasks, %d slots: %d are covered", tasks, slots, covered)
		require.GreaterOrEqual(t, count, min(tasks, slots), "every slot has work")
		require.LessOrEqual(t, count, tasks/256+6*slots)
	}
}

func TestClock(t *testing.T) {
	for name, c := range map[string]struct {
		asked, granted, grace time.Duration
		punctual              bool
		deadline              time.Duration
		own                   bool
	}{
		"no walltime":           {punctual: true},
		"left to the scheduler": {asked: time.Hour, granted: time.Hour, punctual: true, deadline: time.Hour},
		"rounded up":            {asked: 3 * time.Second, granted: time.Minute, punctual: true, deadline: 3 * time.Second, own: true},
		"grace in the rounding": {asked: 3 * time.Second, granted: time.Minute, grace: time.Second, punctual: true, deadline: 3 * time.Second, own: true},
		"grace":                 {asked: time.Hour, granted: time.Hour, grace: time.Minute, punctual: true, deadline: 59 * time.Minute, own: true},
		"too much grace":        {asked: time.Hour, granted: time.Hour, grace: 2 * time.Hour, deadline: 30 * time.Minute, own: true},
		"killed with no notice": {asked: time.Hour, granted: time.Hour, deadline: time.Hour - recordingTime, own: true},
	} {
		got := newClock(c.asked, c.granted, c.grace, c.punctual)
		assert.Equal(t, c.deadline, min(got.Walltime, got.Usable), name)
		assert.Equal(t, c.own, got.Own, name)
	}
}

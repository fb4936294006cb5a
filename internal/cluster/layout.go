package cluster

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/jobscript"
	"github.com/muster/muster/internal/cluster/record"
)

const (
	// mostAllocations bounds the allocations that are held ready for a pack's worst case.
	mostAllocations = 20_000
	// mostQueuedAllocations bounds those of them that are in the queue at once.
	mostQueuedAllocations = 1000
)

// room returns how many jobs the user can have at once, or 0 if there is no limit.
func (l Limits) room() int { return min(cmp.Or(l.Jobs, l.Queued), cmp.Or(l.Queued, l.Jobs)) }

// window returns the most units of one job to have in the queue at once, or 0 for all. It leaves room for others where
// the limit is the whole scheduler's.
func (l Limits) window(kind jobscript.Kind) int {
	shared := divideUp(l.Jobs*3, 4)
	if kind == jobscript.Pack {
		shared = min(cmp.Or(divideUp(l.Jobs, 2), mostQueuedAllocations), mostQueuedAllocations)
	}
	return Limits{Jobs: shared, Queued: l.Queued}.room()
}

// split cuts units into arrays that the site takes, of which at most throttle units run at once; 0 means all.
func split(units, throttle int, limits Limits) []record.Submission {
	size := units
	if limits.ArraySize > 0 {
		size = min(size, limits.ArraySize)
	}
	if limits.room() > 0 {
		// An array is refused whole if it does not fit beside the other jobs.
		size = min(size, max(limits.room()/4, 1))
	}
	if limits.NoThrottle && throttle > 0 {
		size = min(size, throttle)
	}
	var submissions []record.Submission
	for first := 0; first < units; first += size {
		p := record.Submission{First: first, Elements: min(size, units-first)}
		if throttle > 0 && throttle < units {
			if throttle < p.Elements {
				p.Throttle = throttle
			}
			if abreast := max(throttle/size, 1); len(submissions) >= abreast {
				p.Behind = abreast
			}
		}
		submissions = append(submissions, p)
	}
	return submissions
}

// takesWhole reports whether the site takes an array with those indices, which ascend.
func (l Limits) takesWhole(indices []int) bool {
	n := len(indices)
	return n > 0 && n <= cmp.Or(l.ArraySize, n) && n <= cmp.Or(l.window(jobscript.Array), n) && indices[n-1] < cmp.Or(l.Indices, math.MaxInt)
}

// crowds reports whether that many tasks, each a job of its own, would leave the scheduler too little room.
func (l Limits) crowds(tasks int) bool {
	return tasks > 1 && l.room() > 0 && tasks > l.window(jobscript.Array)
}

// packFor returns the pack for tasks that would crowd the scheduler.
func (l Limits) packFor(throttle int) executor.Pack {
	allocations := max(min(Limits{Jobs: l.Jobs / 4, Queued: l.Queued * 3 / 4}.room(), mostQueuedAllocations/2), 1)
	return executor.Pack{Allocations: min(allocations, cmp.Or(throttle, allocations)), Slots: 1}
}

func divideUp(a, b int) int { return (a + b - 1) / b }

// allocationWalltime is the pack's own, or else its share of the tasks at their full walltime, within a limit.
func allocationWalltime(p executor.Pack, tasks int, task, limit time.Duration) time.Duration {
	if p.Walltime > 0 || task == 0 {
		return p.Walltime
	}
	const longest = 365 * 24 * time.Hour
	fitting := max(cmp.Or(limit, longest)/task, 1)
	if share := time.Duration(divideUp(tasks, p.Allocations*p.Slots)); share <= fitting {
		return share * task
	}
	return max(cmp.Or(limit, longest), task)
}

// allocationCount returns how many allocations to queue: enough for the worst case, and one more wave in place of
// those that die. usable is how long each may run.
func allocationCount(p executor.Pack, tasks int, task, usable time.Duration) (count int, notes []string) {
	worst := p.Allocations
	switch {
	case task > 0:
		perSlot := max(int((usable-usable/50)/task), 1) // the rest goes in between
		worst = max(worst, divideUp(tasks, p.Slots*perSlot))
	case usable > 0:
		worst *= 3
		notes = append(notes, "the tasks have no Walltime, so one may be cut off at the end of its allocation")
	}
	count = min(worst+p.Allocations, max(mostAllocations, p.Allocations))
	if count < worst {
		notes = append(notes, fmt.Sprintf("%d allocations are planned, and tasks that use all of their Walltime would need %d: raise Pack.Walltime or Pack.Slots", count, worst))
	}
	return count, notes
}

// chunks divides the tasks for that many slots. Each chunk costs the file server a dozen calls, and only small ones let
// the slots end together. So each round of chunks shares out two thirds of what is left.
func chunks(tasks, slots int) (all []jobscript.Chunks) {
	least := max(min(8, tasks/(2*slots)), 1)
	for left := tasks; left > 0; {
		size := min(256, max(2*left/(3*slots), least))
		count := min(slots, (left+size-1)/size)
		if len(all) == 0 || all[len(all)-1].Size != size {
			all = append(all, jobscript.Chunks{Size: size})
		}
		all[len(all)-1].Count += count
		left -= count * size
	}
	return all
}

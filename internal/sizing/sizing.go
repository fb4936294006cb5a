// Package sizing compares what runs have used with what they asked for, and works out what to ask for next time.
package sizing

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/round"
	"github.com/muster/muster/internal/tally"
	"github.com/muster/muster/resources"
)

// Report is about runs of one kind: tasks, or jobs that have none. Cores and memory are those of one node.
type Report struct {
	Runs       int
	States     executor.Counts
	Asked      resources.Request // by the last of them
	CPUSeconds float64           // of them all

	Cores, MemoryBytes, RunSeconds, QueueSeconds Spread

	// Next has the cores, the memory and the walltime to ask for. Each is 0 if the runs that have ended do not tell.
	Next resources.Request
}

// Spread is how a figure varies over the runs for which it is known.
type Spread struct {
	Known               int
	Least, Median, Most float64
	Histogram           []int `json:",omitempty"` // of equal steps from Least to Most; nil if those are the same
}

const (
	steps = 10

	// The next run may have a larger input or a slower node.
	memoryMargin = 1.2
	timeMargin   = 1.5
)

// Of returns the report at that moment.
func Of(runs []executor.Status, now time.Time) Report {
	r, counts := Report{Runs: len(runs)}, tally.New(len(runs))
	var cores, memory, ran, queued []float64
	for i, s := range runs {
		counts.Move(i, executor.Pending, s)
		r.Asked, r.CPUSeconds = s.Resources, r.CPUSeconds+s.CPUTime.Seconds()
		if s.Started.IsZero() {
			continue
		}
		took := cmp.Or(s.Ended, now).Sub(s.Started)
		ran, queued = append(ran, took.Seconds()), append(queued, s.Started.Sub(s.Submitted).Seconds())
		// The time of a job that was resumed includes its waits between turns.
		var busy float64
		if s.CPUTime > 0 && took > 0 && s.Resumes == 0 {
			busy = s.CPUTime.Seconds() / took.Seconds() / float64(max(s.Resources.Nodes, 1))
			cores = append(cores, busy)
		}
		if s.PeakMemory > 0 {
			memory = append(memory, float64(s.PeakMemory))
		}
		next := after(s, took, busy)
		r.Next.PPN, r.Next.Memory, r.Next.Walltime = max(r.Next.PPN, next.PPN), max(r.Next.Memory, next.Memory), max(r.Next.Walltime, next.Walltime)
	}
	r.States, r.Cores, r.MemoryBytes, r.RunSeconds, r.QueueSeconds = counts.Counts(), spread(cores), spread(memory), spread(ran), spread(queued)
	return r
}

// after returns what one run says should be asked for. One that was cut short says only what it lacked.
func after(s executor.Status, took time.Duration, busy float64) (next resources.Request) {
	asked := s.Resources
	switch {
	case s.Cause == executor.OutOfMemory:
		next.Memory = roundMemory(2 * max(asked.Memory, s.PeakMemory))
	case s.Cause == executor.TimedOut && s.Resumes == 0:
		next.Walltime = roundTime(2 * cmp.Or(asked.Walltime, took))
	case s.State == executor.Succeeded:
		if next.Memory = roundMemory(resources.Bytes(float64(s.PeakMemory) * memoryMargin)); s.Resumes == 0 {
			next.Walltime = roundTime(time.Duration(float64(took) * timeMargin))
		}
		if busy > 0 {
			next.PPN = max(int(math.Ceil(busy-0.1)), asked.Ranks, 1)
		}
	}
	return next
}

func roundMemory(size resources.Bytes) resources.Bytes {
	if size > 2*resources.GiB {
		return round.Up(size, resources.GiB)
	}
	return round.Up(size, 64*resources.MiB)
}

func roundTime(d time.Duration) time.Duration {
	if d > time.Hour {
		return round.Up(d, 15*time.Minute)
	}
	return max(round.Up(d, time.Minute), time.Minute)
}

func spread(values []float64) Spread {
	if len(values) == 0 {
		return Spread{}
	}
	slices.Sort(values)
	s := Spread{Known: len(values), Least: values[0], Median: values[len(values)/2], Most: values[len(values)-1]}
	if s.Most > s.Least {
		s.Histogram = make([]int, steps)
		for _, v := range values {
			s.Histogram[min(int((v-s.Least)/(s.Most-s.Least)*steps), steps-1)]++
		}
	}
	return s
}

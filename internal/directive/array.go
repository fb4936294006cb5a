package directive

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/getopt"
	"github.com/muster/muster/internal/suggest"
)

// maxArrayTasks keeps a few bytes of input from filling the memory.
const maxArrayTasks = 200_000

// Array is a job array.
type Array struct {
	Indices  []int // ascending and distinct
	Throttle int   // how many may run at once; 0: any number
}

var (
	rangePattern    = regexp.MustCompile(`^(\d{1,9})(?:-(\d{1,9})(?::(\d{1,9}))?)?$`)
	throttlePattern = regexp.MustCompile(`^\d{1,9}$`)
)

// ReadArray reads the widest form that any scheduler takes, "1,3,10-20:2%4". The hint is for any other.
func ReadArray(o getopt.Option, hint string, p *Problems) (Array, bool) {
	var a Array
	fail := func(problem, hint string) bool {
		p.Invalid(o, suggest.Quote(o.Value)+" "+problem, hint)
		return false
	}
	list, throttle, throttled := strings.Cut(o.Value, "%")
	if throttled && !throttlePattern.MatchString(throttle) {
		return Array{}, fail(`has no number after "%"`, hint)
	}
	a.Throttle = Number(throttle)
	for item := range strings.SplitSeq(list, ",") {
		m := rangePattern.FindStringSubmatch(item)
		if m == nil {
			return Array{}, fail("is not a range of indices", hint)
		}
		first, last, step := Number(m[1]), Number(m[1]), 1
		if m[2] != "" {
			last = Number(m[2])
		}
		if m[3] != "" {
			step = Number(m[3])
		}
		switch {
		case last < first || step == 0:
			return Array{}, fail("does not count upwards", hint)
		case (last-first)/step >= maxArrayTasks-len(a.Indices):
			return Array{}, fail(fmt.Sprintf("is over the limit of %d tasks", maxArrayTasks), "split the array, or give each task more to do")
		}
		for i := first; i <= last; i += step {
			a.Indices = append(a.Indices, i)
		}
	}
	slices.Sort(a.Indices)
	a.Indices = slices.Compact(a.Indices)
	return a, true
}

// Tasks returns a task per index, whose Env has the index under the given name, and the shared variables.
func (a Array) Tasks(variable string, shared map[string]string) []executor.Task {
	tasks := make([]executor.Task, len(a.Indices))
	for i, index := range a.Indices {
		tasks[i].Env = map[string]string{variable: strconv.Itoa(index)}
		maps.Copy(tasks[i].Env, shared)
	}
	return tasks
}

// Indices returns the index that [Array.Tasks] gave each of a job's tasks to run, or nil unless they still ascend.
func Indices(job executor.Job, variable string) (indices []int) {
	for _, task := range job.Only {
		index, err := strconv.Atoi(job.Tasks[task].Env[variable])
		if err != nil || index < 0 || (len(indices) > 0 && index <= indices[len(indices)-1]) {
			return nil
		}
		indices = append(indices, index)
	}
	return indices
}

// Run is indices that are evenly spaced.
type Run struct{ First, Last, Step int }

// Runs cuts ascending indices into runs. One with a step above 1 has at least three.
func Runs(indices []int) (runs []Run) {
	for len(indices) > 0 {
		n, step := 1, 1
		if len(indices) > 2 && indices[2]-indices[1] == indices[1]-indices[0] {
			step = indices[1] - indices[0]
		}
		for n < len(indices) && indices[n] == indices[n-1]+step {
			n++
		}
		runs, indices = append(runs, Run{indices[0], indices[n-1], step}), indices[n:]
	}
	return runs
}

// String is as in "4", "1-9" and "1-9:2".
func (r Run) String() string {
	switch {
	case r.First == r.Last:
		return strconv.Itoa(r.First)
	case r.Step == 1:
		return fmt.Sprintf("%d-%d", r.First, r.Last)
	}
	return fmt.Sprintf("%d-%d:%d", r.First, r.Last, r.Step)
}

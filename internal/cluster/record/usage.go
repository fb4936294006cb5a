package record

import (
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/tally"
	"github.com/muster/muster/resources"
)

// Used returns the unit's processor time and its peak of memory, by the latest record that has them.
func (u *Unit) Used() (time.Duration, resources.Bytes) {
	for _, r := range [...]*Record{u.Outcome(), u.Exit, u.usage} {
		if r.Whole() {
			return r.CPU, r.Peak
		}
	}
	return 0, 0
}

// usagePause is the time between two reads of a job's usage, for each of its units that runs.
const usagePause = time.Second

// noticeUsage asks for the figures of those running units, if that is due.
func (j *Job) noticeUsage(units []int, b *readBatch) {
	if len(units) == 0 || time.Since(j.usageAt) < usagePause*time.Duration(len(units)) {
		return
	}
	j.usageAt = time.Now()
	for _, n := range units {
		b.addRecord(j.Run.path(usageKind.name(n)), nil, func(r *Record) {
			if r.Whole() {
				j.Units[n].usage = r
			}
		})
	}
}

// AddRunning adds to the status of a job with tasks what the running ones have used.
func (j *Job) AddRunning(s *executor.Status) {
	for n, u := range j.Open() {
		if j.Pack == nil {
			cpuTime, peak := u.Used()
			tally.AddRunning(s, cpuTime, peak)
		} else if a := j.Pack.allocations[n]; a != nil {
			for _, slot := range a.slots {
				if slot.current >= 0 {
					running := j.Pack.Recorded(slot.current)
					tally.AddRunning(s, running.CPUTime, running.PeakMemory)
				}
			}
		}
	}
}

// gpuType returns the model that a unit has got, if that is certain.
func (j *Job) gpuType(claim *Record) string {
	models := j.GPUModels
	if len(models) > 1 {
		models = slices.DeleteFunc(slices.Clone(models), func(model string) bool { return !slices.Contains(claim.gpuWords, model) })
	}
	if len(models) != 1 {
		return ""
	}
	return models[0]
}

// timesField is the user or the system time as the shell's "times" prints it, in any locale.
var timesField = regexp.MustCompile(`^(\d{1,9})m(\d\d?)(?:[.,](\d{1,9}))?s$`)

// slotClock follows the processor time of all the tasks that a slot has run. "times" prints a line for the shell
// itself, and then one for its children.
type slotClock struct {
	lines    int           // of that kind, since any other
	children time.Duration // as last printed
	atBegin  time.Duration // as the running task began
}

// take reports whether the line is one of those.
func (c *slotClock) take(fields []string) bool {
	if len(fields) != 2 || fields[0] == "" || fields[0][0] > '9' {
		return false
	}
	var sum time.Duration
	for _, field := range fields {
		m := timesField.FindStringSubmatch(field)
		if m == nil {
			return false
		}
		minutes, _ := strconv.Atoi(m[1])
		seconds, _ := time.ParseDuration(m[2] + "." + m[3] + "s")
		sum += time.Duration(minutes)*time.Minute + seconds
	}
	if c.lines = c.lines%2 + 1; c.lines == 2 {
		c.children = sum
	}
	return true
}

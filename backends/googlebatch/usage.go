package googlebatch

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/batch/apiv1/batchpb"
	"cloud.google.com/go/logging/apiv2/loggingpb"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

// What usage.sh prints at the end of each turn: a mark that ends the last line of output, and then an event.
const (
	usageMark      = "[muster-usage]"
	customEventKey = "batch/custom/event"
)

var usagePattern = regexp.MustCompile(`muster-usage turn=(\d{1,2}) cpu_ms=(\d{1,12}) peak_kib=(\d{1,12})\b`)

// usage is what a task or a job has used. What is not known is zero.
type usage struct {
	cpuTime time.Duration
	peak    resources.Bytes
}

func (u usage) plus(other usage) usage {
	return usage{u.cpuTime + other.cpuTime, max(u.peak, other.peak)}
}

// usageIn adds up a task's turns. The script speaks last in each, so it outranks a job that prints such an event itself.
func usageIn(events []*batchpb.StatusEvent) (sum usage, turns int) {
	byTurn := map[string]usage{}
	for _, event := range oldestFirst(events) {
		if m := usagePattern.FindStringSubmatch(event.GetDescription()); m != nil {
			milliseconds, _ := strconv.ParseInt(m[2], 10, 64) // the pattern admits only what fits
			kib, _ := strconv.ParseInt(m[3], 10, 64)
			byTurn[m[1]] = usage{time.Duration(milliseconds) * time.Millisecond, resources.Bytes(kib) * resources.KiB}
		}
	}
	for _, u := range byTurn {
		sum = sum.plus(u)
	}
	return sum, len(byTurn)
}

// usage is that of all the job's tasks or nodes, once each has been seen to end.
func (v *snapshot) usage() (sum usage, known bool) {
	for position := range v.size() {
		t := v.tasks[position]
		if !t.over() {
			return usage{}, false
		}
		sum = sum.plus(t.used)
	}
	return sum, true
}

// WantUsage lifts, for the next poll of those jobs, the limit on calls that only add detail.
func (b *backend) WantUsage(ids []executor.ID) {
	for _, id := range ids {
		b.measured.Store(id, true)
	}
}

// withoutUsage returns what the job itself wrote of an entry's line.
func withoutUsage(entry *loggingpb.LogEntry) string {
	line := lineOf(entry)
	if strings.HasPrefix(line, `{"`+customEventKey+`":"muster-usage `) {
		return ""
	}
	own, marked := strings.CutSuffix(line, usageMark+"\n")
	if marked && own != "" {
		return own + "\n"
	}
	return own
}

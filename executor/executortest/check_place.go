package executortest

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

var placeChecks = []check{
	{name: "AvoidNodes", uses: []feature{useAvoidNodes}, run: checkAvoidNodes},
	{name: "QOSAndGPUChoice", run: checkNothingIsDropped},
}

var usageChecks = []check{{name: "Usage", run: checkUsage}}

func checkAvoidNodes(c *checkContext) {
	job := c.acting(act{})
	job.AvoidNodes = []string{"no-such-node"}
	first := c.succeeds(c.submit(job))
	job.AvoidNodes = append(job.AvoidNodes, first.Nodes...)
	if _, err := c.ex.Plan(c.ctx, job); len(first.Nodes) == 0 || refuses(err, "AvoidNodes") {
		return
	}
	for _, node := range c.succeeds(c.submit(job)).Nodes {
		equal(c, "whether the job ran on "+node+", which it was to avoid", slices.Contains(first.Nodes, node), false)
	}
}

func refuses(err error, field string) bool {
	_, refusal := errors.AsType[*resources.Error](err)
	return refusal && strings.Contains(err.Error(), field)
}

// No site has these, so each must be refused by name or show in the plan.
func checkNothingIsDropped(c *checkContext) {
	qos, models, memory := c.acting(act{}), c.acting(act{}), c.acting(act{})
	qos.QOS = "nosuchqos"
	models.Resources.GPU = resources.GPU{Count: 1, Type: "nosuchgpu|norsuchgpu"}
	memory.Resources.GPU = resources.GPU{Count: 1, Memory: 999 * resources.GiB}
	for _, want := range []struct {
		job          executor.Job
		field, shown string
	}{{qos, "QOS", qos.QOS}, {models, "GPU", "nosuchgpu"}, {memory, "GPU", "999G"}} {
		plan, err := c.ex.Plan(c.ctx, want.job)
		if refuses(err, want.field) {
			continue
		}
		c.ok(err, "Plan")
		if plan.Native != "" {
			c.contains("the plan", plan.Native+plan.Resources.GPU.Memory.String(), want.shown)
		}
	}
}

// A figure may be unknown, and must not be wrong. dd holds its buffer for as long as nobody reads it.
func checkUsage(c *checkContext) {
	const held = 64 * resources.MiB
	s := c.succeeds(c.submit(c.shell("dd if=/dev/zero bs=65536k count=1 2>/dev/null | { dd bs=1 count=1 >/dev/null 2>&1; sleep 3; }")))
	if s.PeakMemory != 0 && (s.PeakMemory < held-held/10 || s.PeakMemory > held+held/2) {
		c.Errorf("PeakMemory is %v for a job that held %v", s.PeakMemory, held)
	}
	if took := s.Ended.Sub(s.Started); s.CPUTime < 0 || s.CPUTime > took-time.Second {
		c.Errorf("CPUTime is %v for a job that slept for most of %v", s.CPUTime, took)
	}
}

package retry

import (
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/policy"
	"github.com/muster/muster/resources"
)

// resource is something of which a job can have too little, in bytes or nanoseconds.
type resource struct {
	shortage executor.Cause
	limit    int64 // the policy's; 0 allows no more
	unit     int64
	of       func(resources.Request) int64
	used     func(executor.Status) int64 // stands in for an amount that was left to the site
	raise    func(*progress, int64)
	limits   func(resources.Queue, executor.Pack) []int64

	measure     string // as a resources.Limit has it
	measureUnit int64
}

func memory(p Policy) resource {
	return resource{
		measure: policy.Mebibytes, measureUnit: int64(resources.MiB),
		shortage: executor.OutOfMemory,
		limit:    int64(p.MaxMemory),
		unit:     int64(resources.MiB),
		of:       func(r resources.Request) int64 { return int64(r.Memory) },
		used:     func(s executor.Status) int64 { return int64(s.PeakMemory) },
		raise:    func(p *progress, amount int64) { p.Memory = amount },
		limits: func(q resources.Queue, pack executor.Pack) (limits []int64) {
			for _, node := range q.Nodes {
				limits = append(limits, int64(node.Memory), int64(node.Memory)/int64(max(pack.Slots, 1)))
			}
			return limits
		},
	}
}

func walltime(p Policy) resource {
	return resource{
		measure: policy.Minutes, measureUnit: int64(time.Minute),
		shortage: executor.TimedOut,
		limit:    int64(p.MaxWalltime),
		unit:     int64(time.Second),
		of:       func(r resources.Request) int64 { return int64(r.Walltime) },
		used: func(s executor.Status) int64 {
			if s.Started.IsZero() {
				return 0
			}
			return int64(s.Ended.Sub(s.Started))
		},
		raise:  func(p *progress, amount int64) { p.Walltime = time.Duration(amount) },
		limits: func(q resources.Queue, _ executor.Pack) []int64 { return []int64{int64(q.MaxWalltime)} },
	}
}

package resources

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/internal/suggest"
)

// Account is one that the user may charge, with the limits that come with it.
type Account struct {
	Name       string
	Queue      string   // if set, this entry holds in that queue alone, in place of the one without
	Default    bool     // a job that names no account is charged to it
	QOS        []string // those that may be used with it; empty means any
	DefaultQOS string   // for a job that names none
	Limits     []Limit
}

// QOS is a quality of service that the user may ask for.
type QOS struct {
	Name      string
	Limits    []Limit
	OverQueue bool     // its limits take the place of the queue's, and not the other way round
	Lifts     []string // the names of the queue's limits that do not hold with it
}

// Limit is one of a site's rules on what a job may have. Of the limits with one Name and one Of, the queue's takes the
// place of the QOS's, and that of the account's, even where it is looser. An executor applies them; [Inventory.Check]
// and [Inventory.Fit], which know of no account, do not.
type Limit struct {
	Name string // the site's own, such as "MaxTRESPerUser"
	// Of is "minutes", "nodes", "cores", "MiB", "GPUs" or "GPUs:MODEL", over all of a job's nodes; or "jobs" that run at
	// once, or "queued jobs", which counts those that run too.
	Of      string
	Amount  int64
	Least   bool // Amount is the least that a job may have, and not the most
	PerNode bool // Amount is for each node
	Minutes bool // Amount is a product with the job's minutes
}

var measures = []string{"minutes", "nodes", "cores", "MiB", "GPUs", "jobs", "queued jobs"}

// String describes the limit, as in "at most 4 cores (MaxTRESPerJob)".
func (l Limit) String() string {
	bound, unit := "at most", l.Of
	if l.Least {
		bound = "at least"
	}
	if model, typed := strings.CutPrefix(l.Of, "GPUs:"); typed {
		unit = model + " GPUs"
	}
	if l.Minutes {
		unit = strings.TrimSuffix(unit, "s") + "-minutes"
	}
	if l.Amount == 1 {
		unit = strings.TrimSuffix(unit, "s")
	}
	if l.PerNode {
		unit += " a node"
	}
	return fmt.Sprintf("%s %d %s (%s)", bound, l.Amount, unit, l.Name)
}

func (p *problems) limits(path string, limits []Limit) {
	for i, l := range limits {
		field := fmt.Sprintf("%sLimits[%d].", path, i)
		if !slices.Contains(measures, l.Of) && !strings.HasPrefix(l.Of, "GPUs:") {
			p.add(field+"Of", suggest.Quote(l.Of)+" is nothing that a job has", suggest.Hint(l.Of, measures))
		}
		if l.Amount < 0 {
			p.add(field+"Amount", "is negative", "leave the limit out if there is none")
		}
	}
}

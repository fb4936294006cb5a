package googlebatch

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/resources"
)

// holderKind sorts what uses a quota by what its owner could do about it.
type holderKind struct{ one, many string }

var (
	unattachedDisk = holderKind{"unattached disk", "unattached disks"}
	batchDisk      = holderKind{"disk of a Batch job", "disks of Batch jobs"}
	attachedDisk   = holderKind{"disk of another VM", "disks of other VMs"}
	batchVM        = holderKind{"VM of a Batch job", "VMs of Batch jobs"}
	otherVM        = holderKind{"VM outside Batch", "VMs outside Batch"}
)

// batchLabel is on the VMs and disks that Batch creates.
const batchLabel = "batch-job-id"

// holder is a disk or a VM, with what it takes of the quotas.
type holder struct {
	name    string
	kind    holderKind
	demands []demand
}

// readHolders returns nothing if the list cannot be read, and the figures are then given without it.
func readHolders[T any](ctx context.Context, a *computeAPI, collection, fields string, describe func(place string, item T) holder) (holders []holder) {
	byPlace, err := aggregated[T](ctx, a, collection, fields, collection != "disks") // a regional disk has no zone
	if err != nil {
		a.log.WarnContext(ctx, "cannot tell what holds a quota", "error", err)
	}
	for place, items := range byPlace {
		for _, item := range items {
			holders = append(holders, describe(place, item))
		}
	}
	return holders
}

func (a *computeAPI) readDisks(ctx context.Context) []holder {
	type disk struct {
		Name, Type string
		SizeGb     int64 `json:",string"`
		Users      []string
		Labels     map[string]string
	}
	return readHolders(ctx, a, "disks", "name,type,sizeGb,users,labels", func(place string, d disk) holder {
		h := holder{name: d.Name, kind: attachedDisk}
		if len(d.Users) == 0 {
			h.kind = unattachedDisk
		} else if d.Labels[batchLabel] != "" {
			h.kind = batchDisk
		}
		if place == a.region {
			d.SizeGb *= 2 // it is kept in two zones
		}
		h.demands = []demand{{amount: d.SizeGb, metrics: []string{diskMetric(path.Base(d.Type))}}}
		return h
	})
}

func (a *computeAPI) readInstances(ctx context.Context) []holder {
	type instance struct {
		Name, MachineType, Status string
		Labels                    map[string]string
		Scheduling                struct{ ProvisioningModel string }
		GuestAccelerators         []struct {
			AcceleratorType  string
			AcceleratorCount int
		}
		NetworkInterfaces []struct{ AccessConfigs []struct{ Type string } }
	}
	const fields = "name,machineType,status,labels,scheduling/provisioningModel,guestAccelerators,networkInterfaces/accessConfigs/type"
	return readHolders(ctx, a, "instances", fields, func(_ string, i instance) holder {
		h := holder{name: i.Name, kind: otherVM}
		if i.Labels[batchLabel] != "" {
			h.kind = batchVM
		}
		if i.Status == "TERMINATED" || i.Status == "SUSPENDED" {
			h.demands = machine{}.demands(false) // it counts only as an instance
			return h
		}
		m := machineNamed(path.Base(i.MachineType))
		for _, gpu := range i.GuestAccelerators {
			m.gpu, m.gpus = path.Base(gpu.AcceleratorType), gpu.AcceleratorCount
		}
		h.demands = m.demands(i.Scheduling.ProvisioningModel == "SPOT" || i.Scheduling.ProvisioningModel == "FLEX_START")
		for _, nic := range i.NetworkInterfaces {
			h.demands = append(h.demands, demand{amount: int64(len(nic.AccessConfigs)), metrics: []string{"IN_USE_ADDRESSES"}})
		}
		return h
	})
}

// takes is what the holder has of one metric.
func (h holder) takes(metric string, known quotas) (amount int64) {
	for _, n := range h.demands {
		q, counted := known.counting(n)
		if q.Metric == metric || (!counted && (n.preemptible == metric || slices.Contains(n.metrics, metric))) {
			amount += n.amount
		}
	}
	return amount
}

// explainWait adds to the service's words what holds the quotas that a job waits on. Their present limits outrank
// those in the event, which may be hours old.
func (s *surveyor) explainWait(ctx context.Context, t trouble) trouble {
	if !s.asks() {
		return t
	}
	now, _ := s.quotas.Since(ctx, time.Now().Add(-usageLifetime))
	t.shortages = slices.Clone(t.shortages)
	for i := range t.shortages {
		short := &t.shortages[i]
		if q, known := now.quotas[short.Metric]; known {
			short.Quota = q
		}
		list := s.instances
		if strings.HasSuffix(short.Metric, "_TOTAL_GB") {
			list = s.disks
		}
		if short.Usage > 0 && short.Limit != unlimited {
			holders, _ := list.Get(ctx)
			t.message += "; " + describeUse(short.Quota, holders, now.quotas)
		}
	}
	return t
}

// describeUse writes "SSD_TOTAL_GB is at 480 of 500 GB, of which 12 unattached disks have 360 (a, b, c, ...)".
func describeUse(q resources.Quota, holders []holder, known quotas) string {
	const named = 3
	text := fmt.Sprintf("%s is at %d of %d", q.Metric, q.Usage, q.Limit)
	if strings.HasSuffix(q.Metric, "_GB") {
		text += " GB"
	}
	holders = slices.SortedFunc(slices.Values(holders), func(a, b holder) int {
		return cmp.Or(cmp.Compare(b.takes(q.Metric, known), a.takes(q.Metric, known)), cmp.Compare(a.name, b.name))
	})
	joint := ", of which "
	for _, kind := range []holderKind{unattachedDisk, attachedDisk, batchDisk, otherVM, batchVM} {
		var names []string
		var sum int64
		for _, h := range holders {
			if amount := h.takes(q.Metric, known); h.kind == kind && amount > 0 {
				names, sum = append(names, h.name), sum+amount
			}
		}
		subject := fmt.Sprintf("%d %s have", len(names), kind.many)
		switch {
		case len(names) == 0:
			continue
		case len(names) == 1:
			subject = "1 " + kind.one + " has"
		case len(names) > named:
			names = append(names[:named], "...")
		}
		text, joint = fmt.Sprintf("%s%s%s %d (%s)", text, joint, subject, sum, strings.Join(names, ", ")), ", and "
	}
	return text
}

package googlebatch

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/internal/lazy"
	"github.com/muster/muster/resources"
)

// How long an answer of Compute Engine's is kept. A failure is kept as long, so that a missing permission or an outage
// does not slow every Submit.
const (
	usageLifetime  = time.Minute
	offersLifetime = 10 * time.Minute
)

// survey is what is known of the project and the region. The zero survey knows nothing, and so refuses nothing.
type survey struct {
	quotas quotas
	offers offers
	notes  []string // what is not known, and why
}

// surveyor keeps Compute Engine's answers.
type surveyor struct {
	api       *computeAPI
	fixed     *survey // set if Site.Inventory takes the place of asking
	quotas    *lazy.Value[survey]
	offers    *lazy.Value[survey]
	disks     *lazy.Value[[]holder]
	instances *lazy.Value[[]holder]
	warned    sync.Map // the notes that have been logged
}

// kept gives a question limited time. Only the end of the caller's own context is an error, which is not kept.
func kept[T any](lifetime time.Duration, ask func(context.Context) T) *lazy.Value[T] {
	return lazy.New(func(ctx context.Context) (T, error) {
		limited, cancel := context.WithTimeout(ctx, surveyPatience)
		defer cancel()
		return ask(limited), ctx.Err()
	}, lazy.Keep{Value: lifetime})
}

func newSurveyor(opts Options, c catalogue) *surveyor {
	api := newComputeAPI(opts)
	return &surveyor{
		api: api, fixed: savedSurvey(opts, c),
		quotas: kept(usageLifetime, func(ctx context.Context) (s survey) {
			s.quotas, s.notes = api.readQuotas(ctx)
			return s
		}),
		offers: kept(offersLifetime, func(ctx context.Context) (s survey) {
			s.offers, s.notes = api.readOffers(ctx)
			return s
		}),
		disks: kept(usageLifetime, api.readDisks), instances: kept(usageLifetime, api.readInstances),
	}
}

// savedSurvey is nil unless Site.Inventory has quotas or zones, or is empty and so turns the check off.
func savedSurvey(opts Options, c catalogue) *survey {
	inv := opts.Site.Inventory
	if inv == nil || (!c.lenient && len(inv.Quotas)+len(inv.Zones) == 0) {
		return nil
	}
	s := &survey{quotas: quotas{}, offers: offersIn(*inv, opts.Region)}
	for _, q := range inv.Quotas {
		if q.Scope == opts.Region || q.Scope == globalScope {
			q.Usage = 0 // it has changed since
			s.quotas[q.Metric] = q
		}
	}
	return s
}

// asks reports whether a survey makes calls.
func (s *surveyor) asks() bool { return s.fixed == nil && s.api.allowed }

// unasked is what is known without a call.
func (s *surveyor) unasked() survey {
	switch {
	case s.fixed != nil:
		return *s.fixed
	case !s.api.allowed:
		return survey{notes: []string{"not checked: quotas and zones: " + errNoComputeOptions.Error()}}
	}
	return survey{notes: []string{"Submit checks quotas and zones, and may then choose another machine type; the option Quotas makes Plan do so too"}}
}

// survey returns quotas that were read no earlier than oldest. It fails only if the context ends.
func (s *surveyor) survey(ctx context.Context, oldest time.Time) (survey, error) {
	if !s.asks() {
		return s.unasked(), nil
	}
	var limits, zones survey
	var reading sync.WaitGroup
	reading.Go(func() { zones, _ = s.offers.Get(ctx) })
	limits, _ = s.quotas.Since(ctx, oldest)
	reading.Wait()
	found := survey{limits.quotas, zones.offers, slices.Concat(limits.notes, zones.notes)}
	for _, note := range found.notes {
		if _, repeated := s.warned.LoadOrStore(note, true); !repeated {
			s.api.log.WarnContext(ctx, "jobs are submitted without a full check", "note", note)
		}
	}
	return found, ctx.Err()
}

// inventory lists an N1 machine type once for each choice of GPUs.
func (s survey) inventory() resources.Inventory {
	inv := resources.Inventory{Zones: s.offers.zones(), Notes: s.notes}
	queue := resources.Queue{Default: true, MaxWalltime: maxRunTime, MaxNodes: maxNodes}
	for _, m := range builtInMachines() {
		node := resources.NodeType{Name: m.name, Cores: m.cores, Memory: m.memory}
		if m.gpus > 0 {
			node.GPUs = map[string]int{m.gpu: m.gpus}
		}
		if zones, _ := s.offers.zonesOf(m); len(inv.Zones) > 0 && len(zones) > 0 {
			node.Zones = zones
		}
		queue.Nodes = append(queue.Nodes, node)
	}
	inv.Queues = []resources.Queue{queue}
	for _, metric := range slices.Sorted(maps.Keys(s.quotas)) {
		if q := s.quotas[metric]; q.Limit != unlimited {
			inv.Quotas = append(inv.Quotas, q)
		}
	}
	return inv
}

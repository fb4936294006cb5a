package resources

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/internal/suggest"
	"github.com/muster/muster/internal/timespan"
)

func (inv Inventory) whyNoSuchQueue(r Request, queue string) problems {
	var names []string
	for _, q := range inv.offered().Queues {
		if q.Name != "" {
			names = append(names, q.Name)
		}
	}
	var p problems
	p.add("Queue", "there is no queue "+suggest.Quote(queue), cmp.Or(suggest.Hint(queue, names), "leave it empty"))
	if len(inv.everyPlacement(r)) == 0 {
		p = append(p, inv.whyNowhere(r)...)
	}
	return p
}

// whyNotIn explains why q cannot run r, and names the queues that can.
func (inv Inventory) whyNotIn(q Queue, r Request) problems {
	p := inv.obstacles(q, r)
	if q.Denied != "" {
		p = nil
		p.add("Queue", fmt.Sprintf("queue %s is closed to you: %s", suggest.Quote(q.Name), q.Denied), "")
	}
	others := inv.everyPlacement(r)
	// A queue of unknown nodes is no way out of a request that no known node suits: that is more likely a slip.
	if others = preferKnown(others); len(others) > 0 && (len(others[0].queue.Nodes) > 0 || inv.nodes().has(r)) {
		for _, e := range p {
			way := "use queue " + suggest.List(queueNames(others), "or")
			if strings.HasPrefix(e.Hint, "ask for at ") {
				way += ", or " + e.Hint
			}
			e.Hint = way
		}
	}
	return p
}

// whyNowhere explains why no queue can run r, by way of the queue that comes closest.
func (inv Inventory) whyNowhere(r Request) problems {
	if inv = inv.offered(); len(inv.Queues) == 0 {
		var p problems
		p.add("Queue", "no queue is open to you by default", "name one that you may use, or ask the site for access")
		return p
	}
	site := inv.nodes()
	if len(site) > 0 && !site.has(r) {
		return append(site.lacks(r, ""), inv.loosestLimits().overLimits(r, "the site")...)
	}
	type candidate struct {
		queue     Queue
		obstacles problems
		nodes     int
	}
	var candidates []candidate
	for _, q := range inv.Queues {
		if _, nodes := pool(q.Nodes).bestWording(r); nodes > 0 || len(q.Nodes) == 0 {
			candidates = append(candidates, candidate{q, inv.obstacles(q, r), min(nodes, cmp.Or(q.MaxNodes, nodes), r.Nodes)})
		}
	}
	return slices.MinFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(len(a.obstacles), len(b.obstacles)), cmp.Compare(b.nodes, a.nodes),
			cmp.Compare(b.queue.MaxWalltime, a.queue.MaxWalltime))
	}).obstacles
}

// obstacles lists everything that keeps q from running r.
func (inv Inventory) obstacles(q Queue, r Request) problems {
	subject, where := "the site", ""
	if q.Name != "" {
		subject = "queue " + suggest.Quote(q.Name)
	}
	if len(inv.Queues) > 1 {
		where = " in " + subject
	}
	p := q.overLimits(r, subject)
	if len(q.Nodes) == 0 {
		return p
	}
	switch _, nodes := pool(q.Nodes).bestWording(r); {
	case nodes == 0 && !inv.nodes().has(r):
		return append(inv.nodes().lacks(r, ""), p...)
	case nodes == 0:
		return append(pool(q.Nodes).lacks(r, where), p...)
	case nodes < r.Nodes:
		// Of two bounds on Nodes, only the tighter is of use.
		if within(nodes, q.MaxNodes) {
			p = slices.DeleteFunc(p, func(e *Error) bool { return e.Field == "Nodes" && r.Nodes >= q.MinNodes })
			p.add("Nodes", fmt.Sprintf("there %s only %s%s, not %d", verb(nodes), counted(nodes, "suitable node"), where, r.Nodes), atMost(nodes))
		}
	}
	return p
}

func verb(n int) string {
	if n == 1 {
		return "is"
	}
	return "are"
}

func atMost[T int | Bytes | string](limit T) string { return fmt.Sprintf("ask for at most %v", limit) }

// overLimits lists the limits of the queue itself that r breaks.
func (q Queue) overLimits(r Request, subject string) problems {
	var p problems
	if !within(r.Nodes, q.MaxNodes) {
		p.add("Nodes", fmt.Sprintf("%s allows %s, not %d", subject, counted(q.MaxNodes, "node"), r.Nodes), atMost(q.MaxNodes))
	}
	if r.Nodes < q.MinNodes {
		p.add("Nodes", fmt.Sprintf("%s takes jobs of %d nodes or more, not %d", subject, q.MinNodes, r.Nodes),
			fmt.Sprintf("ask for at least %d", q.MinNodes))
	}
	if !within(r.PPN, q.MaxPPN) {
		p.add("PPN", fmt.Sprintf("%s allows %s per node, not %d", subject, counted(q.MaxPPN, "core"), r.PPN), atMost(q.MaxPPN))
	}
	if !within(r.Memory, q.MaxMemory) {
		p.add("Memory", fmt.Sprintf("%s allows %s per node, not %s", subject, q.MaxMemory, r.Memory), atMost(q.MaxMemory))
	}
	if !within(r.Walltime, q.MaxWalltime) {
		limit := timespan.Format(q.MaxWalltime)
		p.add("Walltime", fmt.Sprintf("%s allows %s, not %s", subject, limit, timespan.Format(r.Walltime)),
			atMost(limit)+" and carry on with Job.Resume")
	}
	return p
}

// loosestLimits returns the limits that hold whichever queue is taken.
func (inv Inventory) loosestLimits() Queue {
	all := inv.Queues[0]
	for _, q := range inv.Queues[1:] {
		all.MaxWalltime = looser(all.MaxWalltime, q.MaxWalltime)
		all.MaxNodes = looser(all.MaxNodes, q.MaxNodes)
		all.MinNodes = min(all.MinNodes, q.MinNodes)
		all.MaxPPN = looser(all.MaxPPN, q.MaxPPN)
		all.MaxMemory = looser(all.MaxMemory, q.MaxMemory)
	}
	return all
}

func looser[T ~int | ~int64](a, b T) T {
	if a <= 0 || b <= 0 {
		return 0
	}
	return max(a, b)
}

func (inv Inventory) nodes() pool {
	var all pool
	for _, q := range inv.Queues {
		all = append(all, q.Nodes...)
	}
	return all
}

// lacks explains why no node suits r. Each need is held against the nodes that meet the needs before it, so a limit
// that it names is one that the user can really have.
func (p pool) lacks(r Request, where string) problems {
	var found problems
	var met []string
	left := p
	for _, need := range needsOf(r) {
		if narrower := left.suiting(need.alone); len(narrower) > 0 {
			if len(narrower) < len(left) {
				met = append(met, need.what)
			}
			left = narrower
			continue
		}
		switch {
		case need.field == "GPU.Count" && len(found) > 0 && strings.HasPrefix(found[0].Field, "GPU."):
			// With the model unknown, only a count that no node at all has is worth a word.
			if anyModel := (Request{GPU: GPU{Count: r.GPU.Count}}); !p.has(anyModel) && largest(p, NodeType.gpuTotal) > 0 {
				found.add(need.field, "no node"+where+" has "+counted(r.GPU.Count, "GPU"), atMost(largest(p, NodeType.gpuTotal)))
			}
		case p.has(need.alone):
			found.add(need.field, fmt.Sprintf("no node%s has %s together with %s", where, need.what, strings.Join(met, " and ")),
				cmp.Or(need.limit(left), "drop one of them"))
		default:
			found.add(need.field, "no node"+where+" has "+need.what, cmp.Or(need.limit(left), need.alternative(p)))
		}
	}
	return found
}

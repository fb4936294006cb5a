package policy

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/gpuname"
	"github.com/muster/muster/internal/refusal"
	"github.com/muster/muster/internal/suggest"
	"github.com/muster/muster/resources"
)

// What a [resources.Limit] can be of.
const (
	Minutes    = "minutes"
	Nodes      = "nodes"
	Cores      = "cores"
	Mebibytes  = "MiB"
	GPUs       = "GPUs"
	Jobs       = "jobs"
	QueuedJobs = "queued jobs"
)

// Most returns the lowest of the upper limits on something, or 0 if there is none.
func Most(limits []resources.Limit, of string) (most int64) {
	for _, l := range limits {
		if l.Of == of && !l.Least && !l.PerNode && !l.Minutes {
			most = min(cmp.Or(most, l.Amount), l.Amount)
		}
	}
	return most
}

// holder is a queue, a QOS or an account.
type holder struct {
	name   string
	limits []resources.Limit
}

// admit returns the queue with the limits that hold for the job in it, and what they refuse.
func admit(inv resources.Inventory, q resources.Queue, r resources.Request, t Terms) (resources.Queue, error) {
	holders, err := holdersOf(inv, q, t)
	if err != nil {
		return q, err
	}
	var refused refusal.List
	refused.Add(exceedsNodes(q, t))
	q.Limits = nil
	for _, h := range holders {
		earlier := q.Limits
		for _, l := range h.limits {
			if slices.ContainsFunc(earlier, func(e resources.Limit) bool { return e.Name == l.Name && e.Of == l.Of }) {
				continue
			}
			q.Limits = append(q.Limits, l)
			refused.Add(breach(h.name, l, q, r, t))
			if longest := longestWithin(l, q, r); longest > 0 {
				q.MaxWalltime = min(cmp.Or(q.MaxWalltime, longest), longest)
			}
		}
	}
	return q, refused.Err()
}

// exceedsNodes holds a job's totals against all the nodes that it could have.
func exceedsNodes(q resources.Queue, t Terms) error {
	for _, total := range []struct {
		field, noun string
		asked       int
		of          func(resources.NodeType) int
	}{{"PPN", "cores", t.Cores, func(n resources.NodeType) int { return cmp.Or(n.Cores, t.Cores) }}, {"GPU.Count", "GPUs", t.GPUs, func(n resources.NodeType) int { return gpusOf(n, "") }}} {
		var all, largest int
		for _, n := range q.Nodes {
			all, largest = all+cmp.Or(n.Count, total.asked)*total.of(n), max(largest, total.of(n))
		}
		if all = min(all, cmp.Or(q.MaxNodes*largest, all)); all > 0 && all < total.asked {
			return refusal.Unsatisfiable(total.field, fmt.Sprintf("queue %s can give a job %d %s in all, not %d", suggest.Quote(q.Name), all, total.noun, total.asked), "ask for fewer")
		}
	}
	return nil
}

// gpusOf counts a node's GPUs of one model, or with "" of any.
func gpusOf(n resources.NodeType, model string) (count int) {
	for name, devices := range n.GPUs {
		if model == "" || name == model {
			count += devices
		}
	}
	return count
}

// holdersOf returns those whose limits apply, each before those that it overrides.
func holdersOf(inv resources.Inventory, q resources.Queue, t Terms) ([]holder, error) {
	queue := holder{"queue " + suggest.Quote(q.Name), q.Limits}
	account, found := accountIn(inv, q.Name, t.Account)
	if slices.ContainsFunc(q.DeniedAccounts, is(account.Name)) || (!found && account.Name != "" && len(inv.Accounts) > 0) {
		return nil, refusal.Unsatisfiable("Account", fmt.Sprintf("%s does not take account %s", queue.name, suggest.Quote(account.Name)), "")
	}
	name := cmp.Or(t.QOS, account.DefaultQOS)
	switch {
	case strings.Contains(name, ","):
		return nil, nil // The site takes whichever of a list fits.
	case t.QOS != "" && len(account.QOS) > 0 && !slices.ContainsFunc(account.QOS, is(name)):
		return nil, refusal.Unsatisfiable("QOS", fmt.Sprintf("account %s has no QOS %s", suggest.Quote(account.Name), suggest.Quote(name)), "")
	case slices.ContainsFunc(q.DeniedQOS, is(name)):
		return nil, refusal.Unsatisfiable("QOS", fmt.Sprintf("%s does not take QOS %s", queue.name, suggest.Quote(name)), "")
	}
	var qos resources.QOS
	if i := slices.IndexFunc(inv.QOS, func(q resources.QOS) bool { return is(name)(q.Name) }); i >= 0 {
		qos = inv.QOS[i]
	}
	queue.limits = slices.DeleteFunc(slices.Clone(q.Limits), func(l resources.Limit) bool { return slices.Contains(qos.Lifts, l.Name) })
	holders := []holder{queue, {"QOS " + suggest.Quote(qos.Name), qos.Limits}, {"account " + suggest.Quote(account.Name), account.Limits}}
	if qos.OverQueue {
		holders[0], holders[1] = holders[1], holders[0]
	}
	return holders, nil
}

// accountIn returns the entry that holds in a queue. If there is none, it has the name alone.
func accountIn(inv resources.Inventory, queue, name string) (resources.Account, bool) {
	if i := slices.IndexFunc(inv.Accounts, func(a resources.Account) bool { return a.Default }); i >= 0 && name == "" {
		name = inv.Accounts[i].Name
	}
	for _, where := range []string{queue, ""} {
		if i := slices.IndexFunc(inv.Accounts, func(a resources.Account) bool { return is(name)(a.Name) && a.Queue == where }); i >= 0 {
			return inv.Accounts[i], true
		}
	}
	return resources.Account{Name: name}, false
}

// share is how much of something a job has at the least.
type share struct {
	field  string
	amount int64
	exact  bool // it has no more either
}

// shareOf leaves out the minutes of a limit on a product.
func shareOf(l resources.Limit, q resources.Queue, r resources.Request) share {
	nodes, shared := int64(r.Nodes), r.Mode != resources.Exclusive
	if l.PerNode {
		nodes = 1
	}
	switch kind, model, _ := strings.Cut(l.Of, ":"); kind {
	case Minutes:
		return share{"Walltime", minutes(r.Walltime), r.Walltime > 0}
	case Nodes:
		return share{"Nodes", nodes, true}
	case Cores:
		return share{"PPN", onNodes(nodes, r.PPN, q, r, func(n resources.NodeType) int { return n.Cores }), shared}
	case Mebibytes:
		return share{"Memory", nodes * int64((r.Memory+resources.MiB-1)/resources.MiB), r.Memory > 0}
	case GPUs:
		asked := r.GPU.Count
		if model != "" && !gpuname.Same(model, r.GPU.Type) {
			asked = 0
		}
		return share{"GPU.Count", onNodes(nodes, asked, q, r, func(n resources.NodeType) int { return gpusOf(n, model) }), shared && (model == "" || asked == r.GPU.Count)}
	}
	return share{amount: 1}
}

// onNodes returns what a job has on that many nodes. An exclusive job has all of each, so the smallest that suit it count.
func onNodes(nodes int64, asked int, q resources.Queue, r resources.Request, whole func(resources.NodeType) int) (total int64) {
	if r.Mode == resources.Exclusive {
		r.Nodes = 1
		one, _ := r.Validate()
		for _, n := range slices.SortedFunc(slices.Values(q.Nodes), func(a, b resources.NodeType) int { return whole(a) - whole(b) }) {
			if (resources.Inventory{Queues: []resources.Queue{{Nodes: []resources.NodeType{n}}}}).Check(one, "") == nil {
				taken := min(nodes, cmp.Or(int64(n.Count), nodes))
				total, nodes = total+taken*int64(max(whole(n), asked)), nodes-taken
			}
		}
	}
	return total + nodes*int64(asked)
}

func minutes(d time.Duration) int64 { return int64((d + time.Minute - 1) / time.Minute) }

func breach(holder string, l resources.Limit, q resources.Queue, r resources.Request, t Terms) error {
	s := shareOf(l, q, r)
	if !l.PerNode {
		s.amount = max(s.amount, int64(map[string]int{Cores: t.Cores, GPUs: t.GPUs}[l.Of]))
	}
	hint := "ask for less"
	if l.Minutes {
		s.field, s.amount = "Walltime", s.amount*minutes(r.Walltime)
	}
	switch {
	case l.Least && (!s.exact || t.Open || s.amount >= l.Amount), !l.Least && s.amount <= l.Amount:
		return nil
	case s.field == "":
		field, _, _ := strings.Cut(holder, " ")
		return refusal.Unsatisfiable(strings.ToUpper(field[:1])+field[1:], fmt.Sprintf("%s allows %s", holder, l), "ask the site to raise that")
	case l.Least:
		return refusal.Unsatisfiable(s.field, fmt.Sprintf("%s needs %s, not %d", holder, l, s.amount), "ask for more")
	case l.Of == Minutes:
		hint += " and carry on with Job.Resume"
	case r.Mode == resources.Exclusive && (s.field == "PPN" || s.field == "GPU.Count"):
		hint += "; an exclusive job counts all that its nodes have"
	}
	return refusal.Unsatisfiable(s.field, fmt.Sprintf("%s allows %s, not %d", holder, l, s.amount), hint)
}

// longestWithin returns the longest walltime that a limit allows the request, or 0.
func longestWithin(l resources.Limit, q resources.Queue, r resources.Request) time.Duration {
	most := int64(0)
	if each := shareOf(l, q, r).amount; l.Minutes && each > 0 {
		most = l.Amount / each
	} else if l.Of == Minutes && !l.Least {
		most = l.Amount
	}
	return time.Duration(min(most, math.MaxInt32/100)) * time.Minute
}

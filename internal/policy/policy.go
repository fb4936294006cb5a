// Package policy holds a request against what a site allows one user: the accounts, the QOS, the queues that are open
// to them, and the limits of all three. It refuses only what can never run.
package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/internal/refusal"
	"github.com/muster/muster/internal/suggest"
	"github.com/muster/muster/resources"
)

// Terms are those on which a job is submitted. What is empty is left to the site.
type Terms struct {
	Queue, Account, QOS string
	// Open says that a backend's own options may add to the request, so that no least amount can be held against it.
	Open bool
	// Cores and GPUs are the job's totals, where it does not say how they are spread over nodes.
	Cores, GPUs int
	// Exclude lists the nodes that a backend's own options keep the job off.
	Exclude string
}

// Fit is [resources.Inventory.Fit] for one user. The queue that it returns has in Limits all that hold for the job
// there, and in MaxWalltime the longest that they allow it. That queue has no Name if the site will choose among several.
func Fit(inv resources.Inventory, spec resources.Spec, t Terms) (resources.Spec, resources.Queue, error) {
	if err := known(inv, t); err != nil {
		return resources.Spec{}, resources.Queue{}, err
	}
	fitted, queue, err := fitExactly(inv, spec, t)
	if err == nil {
		return fitted, queue, nil
	}
	others := alternatives(inv, spec, t)
	if inv.Routes {
		// A site's plugin may fill in what the job leaves out.
		for _, other := range others {
			if cmp.Or(t.Account, other.Account) == other.Account && cmp.Or(t.QOS, other.QOS) == other.QOS {
				return fitExactly(inv, spec, other)
			}
		}
	}
	return fitted, queue, withWayOut(err, t, others)
}

// known refuses an account or a QOS that the user does not have.
func known(inv resources.Inventory, t Terms) error {
	var refused refusal.List
	for _, c := range []struct {
		field, noun, name string
		own               []string
	}{{"Account", "account", t.Account, accountNames(inv)}, {"QOS", "QOS", t.QOS, qosNames(inv)}} {
		if c.name != "" && len(c.own) > 0 && !slices.ContainsFunc(c.own, is(c.name)) && !strings.Contains(c.name, ",") {
			refused.Add(refusal.Unsatisfiable(c.field, fmt.Sprintf("you have no %s %s", c.noun, suggest.Quote(c.name)), "use "+suggest.List(c.own, "or")))
		}
	}
	return refused.Err()
}

// is compares names as Slurm does.
func is(name string) func(string) bool {
	return func(other string) bool { return strings.EqualFold(name, other) }
}

func accountNames(inv resources.Inventory) (names []string) {
	for _, a := range inv.Accounts {
		names = append(names, a.Name)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func qosNames(inv resources.Inventory) (names []string) {
	for _, q := range inv.QOS {
		names = append(names, q.Name)
	}
	return names
}

// fitExactly considers no other account or QOS than the terms give.
func fitExactly(inv resources.Inventory, spec resources.Spec, t Terms) (resources.Spec, resources.Queue, error) {
	allowed := inv
	allowed.Queues = slices.Clone(inv.Queues)
	objections := map[string]error{}
	for i, q := range inv.Queues {
		if q.Denied == "" {
			if allowed.Queues[i], objections[q.Name] = admit(inv, q, spec.Request(), t); objections[q.Name] != nil {
				allowed.Queues[i].Denied = "its limits"
			}
		}
	}
	fitted, queue, err := allowed.Fit(spec, t.Queue)
	if err == nil {
		return fitted, queue, nil
	}
	// The queue that would have been taken explains best.
	for _, q := range candidates(inv, t.Queue) {
		if objections[q] != nil && inv.Check(spec, q) == nil && allowed.Check(spec, t.Queue) != nil {
			return fitted, queue, withQueues(objections[q], allowed, spec)
		}
	}
	if _, _, plain := inv.Fit(spec, t.Queue); plain != nil && allowed.Check(spec, "") != nil {
		err = plain
	}
	return fitted, queue, err
}

// candidates returns the names of the queues that a job may go to, the likeliest first.
func candidates(inv resources.Inventory, named string) (names []string) {
	if named != "" {
		return append([]string{named}, strings.Split(named, ",")...)
	}
	for _, q := range inv.Queues {
		if q.Default {
			names = slices.Insert(names, 0, q.Name)
		} else if !q.Hidden {
			names = append(names, q.Name)
		}
	}
	return names
}

// alternatives returns the other accounts and QOS with which the job would fit, those that change least first.
func alternatives(inv resources.Inventory, spec resources.Spec, t Terms) (found []Terms) {
	for _, account := range append([]string{t.Account}, accountNames(inv)...) {
		for _, qos := range append([]string{t.QOS}, qosNames(inv)...) {
			other := t
			if other.Account, other.QOS = account, qos; other == t || slices.Contains(found, other) {
				continue
			}
			if _, _, err := fitExactly(inv, spec, other); err == nil {
				found = append(found, other)
			}
		}
	}
	return found
}

// withWayOut puts first in each hint the QOS or the account that would fit.
func withWayOut(err error, t Terms, others []Terms) error {
	var qos, accounts []string
	for _, other := range others {
		if other.Account == t.Account {
			qos = append(qos, other.QOS)
		} else if other.QOS == t.QOS {
			accounts = append(accounts, other.Account)
		}
	}
	switch {
	case len(qos) > 0:
		return prefixHints(err, "use QOS "+suggest.List(qos, "or"))
	case len(accounts) > 0:
		return prefixHints(err, "use account "+suggest.List(accounts, "or"))
	case len(others) > 0:
		return prefixHints(err, fmt.Sprintf("use account %s with QOS %s", suggest.Quote(others[0].Account), suggest.Quote(others[0].QOS)))
	}
	return err
}

// withQueues puts first in each hint the queues that would fit.
func withQueues(err error, allowed resources.Inventory, spec resources.Spec) error {
	names := slices.DeleteFunc(candidates(allowed, ""), func(q string) bool { return allowed.Check(spec, q) != nil })
	if len(names) == 0 {
		return err
	}
	return prefixHints(err, "use queue "+suggest.List(names, "or"))
}

func prefixHints(err error, way string) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, part := range joined.Unwrap() {
			_ = prefixHints(part, way)
		}
	} else if e, ok := errors.AsType[*resources.Error](err); ok {
		e.Hint = strings.TrimSuffix(way+", or "+e.Hint, ", or ")
	}
	return err
}

package resources

import (
	"slices"
	"strings"

	"github.com/muster/muster/internal/suggest"
)

// Check says whether the queue ("" for any) could ever run s. It refuses only what it knows to be impossible, with
// one [*Error] of kind [ErrUnsatisfiable] per problem.
//
// A list of queues, "short,long" as Slurm takes it, can run what any of them can. A queue at another server,
// "batch@other" as PBS takes it, is not known here and refuses nothing.
func (inv Inventory) Check(s Spec, queue string) error {
	_, err := inv.placements(s.Request(), queue)
	return err
}

// Fit is Check that also chooses. With queue "" it takes the default queue if that fits, else the only one that
// does. If several do, it refuses and names them, or with [Inventory.Routes] returns a queue with no name. Queues whose
// nodes are not known are the last to be considered, and those that are Denied or Hidden never are.
// Of a list of queues, it returns the first that fits.
//
// The Spec that it returns has GPU.Type and Features in the site's own words. Of several acceptable GPU models it names
// the first that the queue has, and has no GPU.Memory. Where the site gives the model only as a node feature, GPU.Type is
// cleared and that feature comes first in Features. An empty Inventory fits everything, unchanged, with a zero Queue.
func (inv Inventory) Fit(s Spec, queue string) (Spec, Queue, error) {
	found, err := inv.placements(s.Request(), queue)
	if err != nil {
		return Spec{}, Queue{}, err
	}
	if len(found) == 0 {
		return s, Queue{}, nil
	}
	if i := slices.IndexFunc(found, func(p placement) bool { return p.queue.Default }); i >= 0 {
		found = found[i : i+1]
	}
	if found = preferKnown(found); len(found) > 1 && inv.Routes {
		found[0].queue.Name = ""
	} else if len(found) > 1 {
		var p problems
		p.add("Queue", "no default queue fits, and several others do", "choose "+suggest.List(queueNames(found), "or"))
		return Spec{}, Queue{}, p.as(ErrUnsatisfiable)
	}
	return newSpec(found[0].request), found[0].queue, nil
}

// placement is a queue that can run a request, and the request in that queue's words.
type placement struct {
	queue   Queue
	request Request
}

// placements returns where r can run, within the named queue if there is one. It gives neither a placement nor an
// error where nothing is known.
func (inv Inventory) placements(r Request, queue string) ([]placement, error) {
	if len(inv.Queues) == 0 {
		return nil, nil
	}
	if queue == "" {
		if found := inv.everyPlacement(r); len(found) > 0 {
			return found, nil
		}
		return nil, inv.whyNowhere(r).as(ErrUnsatisfiable)
	}
	if strings.Contains(queue, "@") && inv.index(queue) < 0 {
		return nil, nil
	}
	names := []string{queue}
	if inv.index(queue) < 0 {
		names = distinct(strings.Split(queue, ","))
	}
	var listed Inventory
	for _, name := range names {
		i := inv.index(name)
		if i < 0 {
			return nil, inv.whyNoSuchQueue(r, name).as(ErrUnsatisfiable)
		}
		q := inv.Queues[i]
		q.Hidden = false
		listed.Queues = append(listed.Queues, q)
	}
	if found := listed.everyPlacement(r); len(found) > 0 {
		return preferKnown(found)[:1], nil
	}
	return nil, inv.whyNotIn(listed.Queues[0], r).as(ErrUnsatisfiable)
}

func (inv Inventory) index(queue string) int {
	return slices.IndexFunc(inv.Queues, func(q Queue) bool { return q.Name == queue })
}

func (inv Inventory) everyPlacement(r Request) []placement {
	var found []placement
	for _, q := range inv.offered().Queues {
		if local, ok := q.place(r); ok {
			found = append(found, placement{q, local})
		}
	}
	return found
}

// offered leaves out the queues that are not to be chosen or suggested.
func (inv Inventory) offered() Inventory {
	inv.Queues = slices.DeleteFunc(slices.Clone(inv.Queues), func(q Queue) bool { return q.Denied != "" || (q.Hidden && !q.Default) })
	return inv
}

// place returns r in the queue's words, if the queue can run it.
func (q Queue) place(r Request) (Request, bool) {
	if len(q.overLimits(r, "")) > 0 {
		return r, false
	}
	if len(q.Nodes) == 0 {
		return r, true
	}
	local, nodes := pool(q.Nodes).bestWording(r)
	return local, nodes >= r.Nodes
}

// preferKnown drops the queues that fit only because their nodes are unknown, if any other is left.
func preferKnown(found []placement) []placement {
	known := slices.DeleteFunc(slices.Clone(found), func(p placement) bool { return len(p.queue.Nodes) == 0 })
	if len(known) > 0 {
		return known
	}
	return found
}

func queueNames(found []placement) []string {
	names := make([]string, len(found))
	for i, p := range found {
		names[i] = p.queue.Name
	}
	return names
}

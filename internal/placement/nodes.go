// Package placement works out, from an inventory, which nodes and which GPU models a job may get.
package placement

import (
	"slices"
	"strings"

	"github.com/muster/muster/resources"
)

// names returns those of a type's nodes, or nil if they are not known.
func names(n resources.NodeType) []string {
	if n.Names == nil && n.Count == 1 && n.Name != "" {
		return []string{n.Name}
	}
	return n.Names
}

// Without returns the site less those nodes, their names in the site's own spelling, and the names that it lacks. Where
// the inventory does not name every node, no name is taken to be lacking.
func Without(inv resources.Inventory, avoid []string) (rest resources.Inventory, kept, lacking []string) {
	if len(avoid) == 0 {
		return inv, nil, nil
	}
	// A node may be named with its domain on one side and without it on the other.
	byName := map[string]string{}
	for _, name := range avoid {
		byName[label(name)] = name
	}
	for _, name := range avoid {
		byName[name] = name
	}
	found, complete := map[string]bool{}, len(inv.Queues) > 0
	avoided := func(node string) bool {
		name := byName[node]
		if short := label(node); name == "" && byName[short] == short {
			name = short
		}
		if name != "" {
			found[name], kept = true, append(kept, node)
		}
		return name != ""
	}
	rest, rest.Queues = inv, slices.Clone(inv.Queues)
	for i, q := range inv.Queues {
		var types []resources.NodeType
		for _, n := range q.Nodes {
			if all := names(n); all == nil {
				complete = false
			} else if n.Names = slices.DeleteFunc(slices.Clone(all), avoided); len(n.Names) == 0 {
				continue
			} else {
				n.Count = len(n.Names)
			}
			types = append(types, n)
		}
		complete = complete && len(q.Nodes) > 0
		if rest.Queues[i].Nodes = types; types == nil && len(q.Nodes) > 0 {
			rest.Queues[i].Denied = "all of its nodes are avoided"
		}
	}
	lacking = slices.DeleteFunc(slices.Clone(avoid), func(name string) bool { return found[name] })
	if !complete {
		kept, lacking = append(kept, lacking...), nil
	}
	slices.Sort(kept)
	return rest, slices.Compact(kept), lacking
}

func label(name string) string {
	first, _, _ := strings.Cut(name, ".")
	return first
}

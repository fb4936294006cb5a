package qsubscript

import (
	"cmp"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/muster/muster/backends/pbs/internal/qsubopt"
	"github.com/muster/muster/internal/directive"
	"github.com/muster/muster/resources"
)

// maxMixedNodes bounds a request whose nodes differ in what the model lacks, since those are listed one by one.
const maxMixedNodes = 1000

// chunk is one "+" part of nodes= or select=.
type chunk struct {
	count  int
	each   resources.Request // of one node
	extras []string          // its items that the model lacks
}

// chunks reads nodes= or select=, each part with read. The parts must be alike in all that the model has. What it
// lacks is kept under the given name, to be joined to the clause that the backend renders.
func (r *reader) chunks(l limit, keepAs string, read func(c *chunk, items []limit)) {
	r.source["Nodes"] = l.from
	parts, err := qsubopt.Chunks(l.Value)
	if err != nil {
		r.Invalid(l.from, err.Error(), "remove it")
		return
	}
	var chunks []chunk
	total := 0
	for _, settings := range parts {
		c := chunk{count: 1}
		items := make([]limit, len(settings))
		for i, s := range settings {
			items[i] = limit{s, l.from}
		}
		if first := items[0]; !first.HasValue && digits.MatchString(first.Name) {
			c.count, items = r.count(limit{qsubopt.Setting{Name: l.Name, Value: first.Name, HasValue: true}, l.from}, 1), items[1:]
		} else if !first.HasValue && l.Name == "nodes" {
			c.extras, items = []string{r.host(first.Name)}, items[1:]
		}
		if read(&c, items); r.Full() {
			return
		}
		chunks, total = append(chunks, c), min(total, math.MaxInt32-c.count)+c.count
	}
	if slices.ContainsFunc(chunks, func(c chunk) bool { return !reflect.DeepEqual(c.each, chunks[0].each) }) {
		r.loose(l.from, `the parts joined by "+" ask for different nodes`, "ask for nodes that are all alike, such as all as large as the largest")
		// The site must have at least the largest part.
		largest := slices.MaxFunc(chunks, func(a, b chunk) int { return cmp.Or(a.each.GPU.Count-b.each.GPU.Count, a.each.PPN-b.each.PPN) })
		for _, c := range chunks {
			r.reading.Cores = min(r.reading.Cores+directive.Times(max(c.each.PPN, 1), c.count), math.MaxInt32)
		}
		chunks, total = []chunk{{count: 1, each: largest.each}}, 1
		chunks[0].each.Ranks = 0
	}
	walltime := r.job.Resources.Walltime
	r.job.Resources = chunks[0].each
	r.job.Resources.Nodes, r.job.Resources.Walltime = total, walltime
	r.keepExtras(l, keepAs, chunks)
}

func (r *reader) host(name string) string {
	if r.torque() {
		return name
	}
	return "host=" + name
}

// keepExtras keeps one list for all nodes or, if they differ, one for each node.
func (r *reader) keepExtras(l limit, name string, chunks []chunk) {
	if !slices.ContainsFunc(chunks, func(c chunk) bool { return !slices.Equal(c.extras, chunks[0].extras) }) {
		if len(chunks[0].extras) > 0 {
			r.keep(l.from, name+"="+strings.Join(chunks[0].extras, ":"))
		}
		return
	}
	var lists []string
	for _, c := range chunks {
		list := strings.Join(c.extras, ":")
		if list == "" || r.job.Resources.Nodes > maxMixedNodes || directive.Times(len(list), c.count) > 1<<16 {
			r.loose(l.from, `the parts joined by "+" ask for different nodes`, "ask for nodes that are all alike")
			return
		}
		lists = append(lists, slices.Repeat([]string{list}, c.count)...)
	}
	r.keep(l.from, name+"="+strings.Join(lists, "+"))
}

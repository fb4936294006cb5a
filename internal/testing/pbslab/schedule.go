package pbslab

import (
	"fmt"
	"slices"
	"strings"
)

// share is a chunk and where it lies.
type share struct {
	chunk
	node            *node
	coreIDs, gpuIDs []int
}

func (l *Lab) schedule() {
	// Elements of one array ask for the same, so once one does not fit, none does.
	var blocked *submission
	for _, j := range l.jobs {
		if j.state != waiting || j.elements != nil || j.submission == blocked || j.deferred() || l.holds(j) != "" || j.throttled() {
			continue
		}
		var shares []share
		if !j.queue.stopped {
			shares = l.place(j.request, l.nodes)
		}
		if shares != nil {
			l.start(j, shares)
			continue
		}
		blocked = j.submission
		if j.comment = l.whyNot(j); j.whole().state == waiting {
			j.whole().comment = j.comment
		}
	}
}

// place finds room for the request on the nodes, or returns nil. It takes nothing.
func (l *Lab) place(q request, nodes []*node) []share {
	var shares []share
	for _, c := range q.chunks {
		found := false
		for _, n := range nodes {
			if s, ok := l.fit(q, c, n, shares); ok {
				shares, found = append(shares, s), true
				break
			}
		}
		if !found {
			return nil
		}
	}
	return shares
}

func (l *Lab) fit(q request, c chunk, n *node, placed []share) (share, bool) {
	s := share{chunk: c, node: n}
	var takenCores, takenGPUs int
	memory := n.memory + c.memory
	for _, other := range placed {
		if other.node == n {
			takenCores, takenGPUs, memory = takenCores+other.cores, takenGPUs+other.gpus, memory+other.memory
		}
	}
	cores, gpus := free(n.cores), free(n.gpus)
	excluded := slices.ContainsFunc(n.cores, func(j *job) bool { return j != nil && (j.exclusive || q.exclusive) })
	if n.Offline || excluded || (q.spread && takenCores > 0) || memory > proNodeBytes || !n.has(c.labels) ||
		len(cores) < takenCores+c.cores || len(gpus) < takenGPUs+c.gpus {
		return s, false
	}
	s.coreIDs, s.gpuIDs = cores[takenCores:][:c.cores], gpus[takenGPUs:][:c.gpus]
	return s, true
}

func (n *node) has(labels []string) bool {
	return !slices.ContainsFunc(labels, func(label string) bool {
		return label != n.Name && !slices.Contains(n.properties(), label)
	})
}

func free(slots []*job) (ids []int) {
	for i, j := range slots {
		if j == nil {
			ids = append(ids, i)
		}
	}
	return ids
}

// emptied returns the nodes as they would be with no jobs and in service.
func emptied(nodes []*node) (copies []*node) {
	for _, n := range nodes {
		c := &node{Node: n.Node, cores: make([]*job, n.Cores), gpus: make([]*job, n.GPUs)}
		c.Offline = false
		copies = append(copies, c)
	}
	return copies
}

// occupy gives the shares to the job, or with nil takes them back.
func occupy(shares []share, j *job) {
	for _, s := range shares {
		for _, i := range s.coreIDs {
			s.node.cores[i] = j
		}
		for _, i := range s.gpuIDs {
			s.node.gpus[i] = j
		}
		if j == nil {
			s.node.memory -= s.memory
		} else {
			s.node.memory += s.memory
		}
	}
}

func (l *Lab) whyNot(j *job) string {
	if j.queue.stopped {
		return "Not Running: Queue not started."
	}
	if !l.pro() {
		return "Not Running: Not enough of the right type of nodes are available"
	}
	c := j.chunks[0]
	var models []string
	cores, labeled, usable := 0, false, false
	for _, n := range l.nodes {
		models, cores = append(models, n.Model), cores+n.Cores
		labeled = labeled || n.has(c.labels)
		usable = usable || (n.has(c.labels) && !n.Offline)
	}
	const lack = "Insufficient amount of resource: "
	switch possible := l.place(j.request, emptied(l.nodes)) != nil; {
	case !labeled:
		return fmt.Sprintf("Can Never Run: %sgpu_model (%s != %s)", lack, c.labels[0], strings.Join(models, ","))
	case c.cores > cores:
		return fmt.Sprintf("Can Never Run: %sncpus (R: %d A: %d T: %[3]d)", lack, c.cores, cores)
	case !possible:
		return "Can Never Run: Not enough total nodes available"
	case !usable && c.labels != nil:
		return "Not Running: " + lack + "gpu_model "
	}
	return "Not Running: Not enough free nodes available"
}

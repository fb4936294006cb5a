package resources

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/strictjson"
	"github.com/muster/muster/internal/suggest"
)

// Inventory is what a site has, busy or down nodes included. It is discovered, or loaded from JSON.
// An empty one knows nothing, and so refuses nothing.
type Inventory struct {
	Queues []Queue
	Zones  []string // a cloud region's zones. If there are any, each NodeType's Zones are complete
	Quotas []Quota  // those that are known; a metric that is not listed refuses nothing
	Notes  []string // what could not be discovered, and why

	Accounts []Account // the user's; empty if the site demands none, or they are not known
	QOS      []QOS     // likewise
	// Routes says that the site may itself choose the queue, the account and the QOS of a job that names none.
	Routes bool

	// Release is that of the scheduler's commands, such as "24.11", where the backend goes by it. Empty is unknown.
	Release string
}

// Quota is a cloud's limit on what a project may use at once. The backend that reports one applies it; Check and Fit
// look at neither quotas nor zones.
type Quota struct {
	Metric string // the cloud's own name, such as "SSD_TOTAL_GB"
	Scope  string // a region, or "global"
	Limit  int64  // in the metric's unit
	Usage  int64  // 0 where the cloud does not tell
}

// Queue is a queue or partition. A site without queues has one, with no name.
type Queue struct {
	Name        string
	Default     bool
	MaxWalltime time.Duration // 0 means no known limit, here and below
	MaxNodes    int
	MinNodes    int
	MaxPPN      int        // the cores that a job may have on one node
	MaxMemory   Bytes      // the memory that a job may have on one node
	Nodes       []NodeType // empty: not known, so only the limits above apply

	Limits         []Limit  // further ones, which a QOS may lift or override
	Denied         string   // why the user may not use it at all
	DeniedAccounts []string // those of the user's that it does not take
	DeniedQOS      []string // likewise
	Hidden         bool     // unless it is the default, it is never chosen or suggested
}

// NodeType is a group of like nodes. A zero Count, Cores, Memory or Disk is unknown and refuses nothing. GPUs and
// Features are complete: the nodes do not have what is not listed.
type NodeType struct {
	Name        string
	Count       int
	Cores       int
	Memory      Bytes
	Disk        Bytes
	NoDisk      bool             // the nodes are known to offer no scratch space, so that any Request.Disk is too much
	NoExclusive bool             // the queue never grants one of them whole, so that Request.Mode cannot be Exclusive
	GPUs        map[string]int   // by the site's own name for the model; by "" if it has none, or gives it in Features
	GPUMemory   map[string]Bytes // of one device, by model, where the site tells
	Features    []string
	Names       []string // of all such nodes, where they are known
	Zones       []string // those of Inventory.Zones that offer it
}

// Share is the part of the node that goes with that many GPUs: a quarter of its cores and memory for 1 of 4.
// It rounds down, to whole cores (but at least one) and MiB, so that the shares fit side by side. GPU.Type is set
// if the node has a single, named model.
func (n NodeType) Share(gpus int) (Request, error) {
	var p problems
	total := n.gpuTotal()
	switch {
	case gpus < 1:
		return Request{}, invalid("GPU.Count", fmt.Sprintf("%d GPUs make no share", gpus), "ask for at least 1")
	case total < 1:
		p.add("GPU.Count", "the node has no GPUs", "choose a node type that has")
	case gpus > total:
		p.add("GPU.Count", fmt.Sprintf("the node has %s, not %d", counted(total, "GPU"), gpus), fmt.Sprintf("ask for at most %d", total))
	}
	if len(p) > 0 {
		return Request{}, p.as(ErrUnsatisfiable)
	}
	r := Request{
		PPN:    n.Cores * gpus / total,
		Memory: n.Memory / MiB * Bytes(gpus) / Bytes(total) * MiB,
		GPU:    GPU{Count: gpus},
	}
	if n.Cores > 0 {
		r.PPN = max(r.PPN, 1)
	}
	if models := n.gpuModels(); len(models) == 1 {
		r.GPU.Type = models[0]
	}
	return r, nil
}

func (n NodeType) gpuTotal() int {
	total := 0
	for _, count := range n.GPUs {
		total += count
	}
	return total
}

// gpuModels returns the sorted keys of GPUs that have a device.
func (n NodeType) gpuModels() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(n.GPUs)), func(model string) bool { return n.GPUs[model] < 1 })
}

// MarshalJSON writes the fields that are not zero.
func (inv Inventory) MarshalJSON() ([]byte, error) { return strictjson.Encode(inv) }

// UnmarshalJSON reports every unknown key, unreadable or negative value, padded or repeated queue name and second
// default queue as an [*Error].
func (inv *Inventory) UnmarshalJSON(data []byte) error {
	if err := strictjson.Decode(data, inv, invalid); err != nil {
		return err
	}
	var p problems
	named, haveDefault := map[string]bool{}, false
	for i, q := range inv.Queues {
		path := fmt.Sprintf("Queues[%d].", i)
		if named[q.Name] {
			p.add(path+"Name", "an earlier queue is also named "+suggest.Quote(q.Name), "list each queue once")
		}
		if q.Default && haveDefault {
			p.add(path+"Default", "an earlier queue is the default", "mark only one")
		}
		named[q.Name], haveDefault = true, haveDefault || q.Default
		p.queue(path, q)
	}
	for i, a := range inv.Accounts {
		p.limits(fmt.Sprintf("Accounts[%d].", i), a.Limits)
	}
	for i, q := range inv.QOS {
		p.limits(fmt.Sprintf("QOS[%d].", i), q.Limits)
	}
	for i, q := range inv.Quotas {
		if q.Metric == "" || q.Scope == "" || q.Limit < 0 || q.Usage < 0 {
			p.add(fmt.Sprintf("Quotas[%d]", i), "does not describe a quota", "give its Metric and Scope, and no negative figure")
		}
	}
	return p.as(ErrInvalid)
}

// MarshalJSON writes the queue as it appears in an [Inventory].
func (q Queue) MarshalJSON() ([]byte, error) { return strictjson.Encode(q) }

// UnmarshalJSON reads the queue as it appears in an [Inventory].
func (q *Queue) UnmarshalJSON(data []byte) error {
	if err := strictjson.Decode(data, q, invalid); err != nil {
		return err
	}
	var p problems
	p.queue("", *q)
	return p.as(ErrInvalid)
}

// MarshalJSON writes the node type as it appears in an [Inventory].
func (n NodeType) MarshalJSON() ([]byte, error) { return strictjson.Encode(n) }

// UnmarshalJSON reads the node type as it appears in an [Inventory].
func (n *NodeType) UnmarshalJSON(data []byte) error { return strictjson.Decode(data, n, invalid) }

func (p *problems) queue(path string, q Queue) {
	notNegative := func(field string, value int64) {
		if value < 0 {
			p.add(path+field, "is negative", "leave it out if it is not known")
		}
	}
	if name := strings.TrimSpace(q.Name); name != q.Name {
		p.add(path+"Name", "has white space around it", "write "+suggest.Quote(name))
	}
	notNegative("MaxWalltime", int64(q.MaxWalltime))
	notNegative("MaxNodes", int64(q.MaxNodes))
	notNegative("MinNodes", int64(q.MinNodes))
	notNegative("MaxPPN", int64(q.MaxPPN))
	notNegative("MaxMemory", int64(q.MaxMemory))
	p.limits(path, q.Limits)
	for i, n := range q.Nodes {
		node := fmt.Sprintf("Nodes[%d].", i)
		notNegative(node+"Count", int64(n.Count))
		notNegative(node+"Cores", int64(n.Cores))
		notNegative(node+"Memory", int64(n.Memory))
		notNegative(node+"Disk", int64(n.Disk))
		for _, model := range slices.Sorted(maps.Keys(n.GPUs)) {
			notNegative(node+"GPUs["+suggest.Quote(model)+"]", int64(n.GPUs[model]))
		}
		for _, model := range slices.Sorted(maps.Keys(n.GPUMemory)) {
			notNegative(node+"GPUMemory["+suggest.Quote(model)+"]", int64(n.GPUMemory[model]))
		}
		if n.NoDisk && n.Disk > 0 {
			p.add(path+node+"NoDisk", "contradicts Disk", "keep one")
		}
	}
}

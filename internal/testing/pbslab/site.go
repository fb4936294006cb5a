package pbslab

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	headFQDN = "head.cluster.test"
	domain   = ".cluster.test"

	torqueNodeKiB = 24681188
	proNodeBytes  = 16 << 30
)

// dialect holds what differs between the servers and is mere data.
type dialect struct {
	version      string
	server       string // what follows the number in a job's ID
	defaultQueue string
	maxArray     int
	killDelay    time.Duration
	qsubOptions  string
	qstatOptions string
	qsubUsage    string
	qstatUsage   string
}

var dialects = map[string]dialect{
	Torque: {
		version: "Version: 6.1.3.h5\nCommit: \n", server: headFQDN, defaultQueue: "batch",
		maxArray: 1000, killDelay: 2 * time.Second,
		qsubOptions:  "a:A:b:c:C:d:D:e:fF:hIj:J:k:K:l:m:M:nN:o:p:P:q:r:S:t:T:u:v:Vw:W:Xxz",
		qstatOptions: "1BfQtu:x",
		qsubUsage:    "usage: qsub [-a date_time] [-A account_string] [-b secs]\n",
		qstatUsage:   "usage: \n",
	},
	Pro: {
		version: "pbs_version = 23.06.06\n", server: "head", defaultQueue: "workq",
		maxArray: 10000, killDelay: 10 * time.Second,
		qsubOptions:  "a:A:c:C:e:fhIj:J:k:l:m:M:N:o:p:P:q:r:R:S:u:v:VW:Xz",
		qstatOptions: "BEfF:Qtu:wx",
		qsubUsage:    "usage: qsub [-a date_time] [-A account_string] [-c interval]\n",
		qstatUsage:   "usage: \n",
	},
}

func (d dialect) defaults(opts Options) Options {
	if opts.Nodes == nil {
		opts.Nodes = []Node{
			{Name: "gpu1", Cores: 8, GPUs: 4, Model: "gtx680"},
			{Name: "gpu2", Cores: 8, GPUs: 4, Model: "gtxtitan"},
		}
	}
	opts.MaxArray = cmp.Or(opts.MaxArray, d.maxArray)
	opts.KillDelay = cmp.Or(opts.KillDelay, d.killDelay)
	return opts
}

type queue struct {
	name              string
	disabled, stopped bool
	maxJobs, maxCPUs  int
	maxWalltime       int // seconds
}

func (l *Lab) queues() []queue {
	return []queue{
		{name: l.dialect.defaultQueue},
		{name: "small", maxJobs: 2, maxCPUs: 4, maxWalltime: 3600},
		{name: "off", disabled: true},
		{name: "stopped", stopped: true},
	}
}

func (l *Lab) queue(name string) (queue, bool) {
	all := l.queues()
	if i := slices.IndexFunc(all, func(q queue) bool { return q.name == name }); i >= 0 {
		return all[i], true
	}
	return queue{}, false
}

func (l *Lab) describeQueue(q queue) record {
	r := record{name: q.name}
	r.set("queue_type", "Execution")
	if q.maxJobs > 0 {
		if l.pro() {
			r.set("max_queued", fmt.Sprintf("[u:PBS_GENERIC=%d]", q.maxJobs))
		} else {
			r.set("max_user_queuable", strconv.Itoa(q.maxJobs))
		}
		r.set("resources_max.ncpus", strconv.Itoa(q.maxCPUs))
		r.set("resources_max.walltime", clock(q.maxWalltime))
	}
	if !l.pro() && q.name == l.dialect.defaultQueue {
		r.set("resources_default.walltime", clock(torqueDefaultWalltime))
	}
	r.set("enabled", truth(!q.disabled))
	r.set("started", truth(!q.stopped))
	return r
}

func (l *Lab) describeServer() record {
	r := record{name: l.dialect.server}
	r.set("server_state", "Active")
	r.set("scheduling", "True")
	r.set("default_queue", l.dialect.defaultQueue)
	if l.pro() {
		r.set("max_array_size", strconv.Itoa(l.opts.MaxArray))
		r.set("pbs_version", "23.06.06")
		r.set("job_history_enable", truth(!l.opts.NoHistory))
		return r
	}
	r.set("pbs_version", "6.1.3.h5")
	if !l.opts.NoHistory {
		r.set("keep_completed", "300")
	}
	r.set("max_job_array_size", strconv.Itoa(l.opts.MaxArray))
	return r
}

// node is a Node and the job that holds each of its cores and GPUs.
type node struct {
	Node
	cores, gpus []*job
	memory      int64 // in use
}

func (n *node) properties() []string {
	if n.Model == "" {
		return []string{"docker"}
	}
	return []string{n.Model, "docker"}
}

func (l *Lab) describeNode(n *node) record {
	r := record{name: n.Name}
	state := "free"
	switch {
	case n.Offline:
		state = "offline"
	case !slices.Contains(n.cores, nil) && l.pro():
		state = "job-busy"
	case !slices.Contains(n.cores, nil):
		state = "job-exclusive"
	}
	if !l.pro() {
		r.set("state", state)
		r.set("power_state", "Running")
		r.set("np", strconv.Itoa(n.Cores))
		r.set("properties", strings.Join(n.properties(), ","))
		r.set("ntype", "cluster")
		r.set("status", fmt.Sprintf("opsys=linux,totmem=%[1]dkb,physmem=%[1]dkb,ncpus=2,gres=,varattr= ", torqueNodeKiB))
		if n.GPUs > 0 {
			r.set("gpus", strconv.Itoa(n.GPUs))
		}
		return r
	}
	r.set("Mom", n.Name+domain)
	r.set("ntype", "PBS")
	r.set("state", state)
	r.set("pcpus", "2")
	r.set("resources_available.arch", "linux")
	r.set("resources_available.gpu_model", n.Model)
	r.set("resources_available.host", n.Name)
	r.set("resources_available.mem", proSize(proNodeBytes))
	r.set("resources_available.ncpus", strconv.Itoa(n.Cores))
	if n.GPUs > 0 {
		r.set("resources_available.ngpus", strconv.Itoa(n.GPUs))
	}
	r.set("resources_available.vnode", n.Name)
	r.set("resv_enable", "True")
	r.set("sharing", "default_shared")
	return r
}

func (l *Lab) pbsnodes(c call) Reply {
	spec := "ax"
	if l.pro() {
		spec = "avF:"
	}
	opts, operands, bad := getopt(c.args, spec)
	if bad != "" || len(operands) > 0 || (l.pro() && !opts.has('a')) {
		return failure(1, "pbsnodes: the stand-in takes only the options %q, and lists every node", spec)
	}
	var records []record
	for _, n := range l.nodes {
		records = append(records, l.describeNode(n))
	}
	switch {
	case opts.has('x'):
		return Reply{Stdout: torqueXML("Node", "name", records)}
	case opts.has('F'):
		return Reply{Stdout: proJSON("nodes", records)}
	}
	var b strings.Builder
	for _, r := range records {
		b.WriteString(r.name + "\n")
		for _, a := range r.attributes {
			fmt.Fprintf(&b, "     %s = %s\n", a.name, a.value)
		}
		b.WriteString("\n")
	}
	return Reply{Stdout: b.String()}
}

func truth(b bool) string {
	if b {
		return "True"
	}
	return "False"
}

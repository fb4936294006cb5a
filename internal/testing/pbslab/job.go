package pbslab

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

type state int

const (
	waiting state = iota
	running
	ended
)

// request is what the -l options come to.
type request struct {
	chunks    []chunk
	spread    bool // one chunk to a node
	exclusive bool
	walltime  int   // seconds
	dataLimit int64 // bytes for each process
	list      record
}

// chunk is the part of a request that one node must hold.
type chunk struct {
	cores, ranks, gpus int
	memory             int64
	labels             []string // properties, a GPU model or a host's name
	text               string   // as exec_vnode shows it
}

// submission is what the elements of an array share with it.
type submission struct {
	request
	number    int
	name      string
	queue     queue
	opts      options
	arguments string
	script    string
	workDir   string
	variables []attribute
	indices   string
	throttle  int
	submitted time.Time
}

// job is a plain job, an array, or an element of one.
type job struct {
	*submission
	id       string
	index    int
	array    *job
	elements []*job

	state    state
	userHold bool
	parents  []dependency // those not yet met
	children []dependency
	comment  string
	deleted  bool

	shares     []share
	sessions   []int
	timers     []*time.Timer
	imposed    *int // the exit status that the server gives, whatever the script's
	exitStatus *int
	peakKiB    int64
	began      time.Time
	finished   time.Time
}

// find takes an ID with or without the server's name.
func (l *Lab) find(id string) *job {
	return l.byID[l.fullID(id)]
}

func (l *Lab) fullID(id string) string {
	if strings.Contains(id, ".") {
		return id
	}
	return id + "." + l.dialect.server
}

func (j *job) whole() *job {
	if j.array != nil {
		return j.array
	}
	return j
}

func (j *job) deferred() bool { return j.opts.has('a') }

// throttled says that an element must wait for earlier ones to end.
func (j *job) throttled() bool {
	if j.array == nil || j.throttle == 0 {
		return false
	}
	ahead := 0
	for _, e := range j.array.elements {
		if e == j || ahead == j.throttle {
			break
		}
		if e.state != ended {
			ahead++
		}
	}
	return ahead == j.throttle
}

func (l *Lab) holds(j *job) string {
	holds := ""
	if j.whole().userHold {
		holds += "u"
	}
	if len(j.whole().parents) > 0 {
		holds += "s"
	}
	if !l.pro() && j.state == waiting && j.throttled() {
		holds += "l"
	}
	return holds
}

func (l *Lab) letter(j *job) string {
	switch {
	case j.state == ended && !l.pro():
		return "C"
	case j.state == ended && j.array != nil && j.array.state != ended:
		return "X"
	case j.state == ended:
		return "F"
	case j.state == running && j.elements != nil && l.pro():
		return "B"
	case j.state == running:
		return "R"
	case j.array != nil && l.pro():
		return "Q"
	case l.holds(j) != "":
		return "H"
	case j.deferred():
		return "W"
	}
	return "Q"
}

func (l *Lab) substate(j *job) int {
	switch letter := l.letter(j); {
	case letter == "X" && l.dropped(j):
		return 70
	case j.state == ended && j.whole().deleted, j.state == ended && j.deleted:
		return 91
	case j.state == ended && j.failed():
		return 93
	case j.state == ended:
		return 92
	case len(j.whole().parents) > 0:
		return 22
	case j.whole().userHold:
		return 20
	default:
		return map[string]int{"Q": 10, "H": 20, "W": 30, "R": 42, "B": 70}[letter]
	}
}

// dropped says that OpenPBS has nothing left of an ended element, and makes up what it lists.
func (l *Lab) dropped(j *job) bool {
	return l.pro() && j.array != nil && j.state == ended && (j.shares == nil || l.opts.NoHistory)
}

func (j *job) failed() bool {
	return (j.exitStatus != nil && *j.exitStatus != 0) || slices.ContainsFunc(j.elements, (*job).failed)
}

// describeJob gives times as stamp writes them.
func (l *Lab) describeJob(j *job, stamp func(time.Time) string) record {
	r := record{name: j.id}
	setTime := func(name string, t time.Time) {
		if !t.IsZero() {
			r.set(name, stamp(t))
		}
	}
	ran := j.shares != nil && !l.dropped(j)
	r.set("Job_Name", l.jobName(j))
	r.set("Job_Owner", l.user+"@"+headFQDN)
	if ran && j.state == ended {
		r.set("resources_used.cput", clock(0))
		r.set("resources_used.mem", fmt.Sprintf("%dkb", j.peakKiB))
		r.set("resources_used.walltime", clock(int(j.finished.Sub(j.began).Seconds())))
	}
	r.set("job_state", l.letter(j))
	r.set("queue", j.queue.name)
	r.set("server", l.dialect.server)
	r.set("Account_Name", j.opts.last('A'))
	setTime("ctime", j.submitted)
	r.set("depend", l.dependText(j))
	if ran {
		r.set("exec_host", l.execHost(j))
	}
	switch holds := l.holds(j); {
	case j.array != nil && (ran || (!l.pro() && (holds == "" || (j.state == ended && !j.array.userHold)))):
	case holds == "":
		r.set("Hold_Types", "n")
	default:
		r.set("Hold_Types", holds)
	}
	r.set("Rerunable", truth(j.opts.last('r') != "n"))
	for _, a := range j.list.attributes {
		r.set("Resource_List."+a.name, a.value)
	}
	r.set("Shell_Path_List", j.opts.last('S'))
	var variables []string
	for _, v := range j.variables {
		variables = append(variables, v.name+"="+v.value)
	}
	r.set("Variable_List", strings.Join(variables, ","))
	r.set("comment", j.comment)
	status := ""
	if j.exitStatus != nil {
		status = strconv.Itoa(*j.exitStatus)
	}

	if !l.pro() {
		r.set("exit_status", status)
		r.set("submit_args", j.arguments)
		if j.array != nil {
			r.set("job_array_id", strconv.Itoa(j.index))
		} else {
			r.set("job_array_request", j.opts.last('t'))
		}
		if ran {
			setTime("start_time", j.began)
			setTime("comp_time", j.finished)
			r.set("start_count", "1")
		}
		if j.exclusive {
			r.set("node_exclusive", "True")
		}
		return r
	}
	setTime("stime", j.whole().began)
	if ran {
		r.set("run_count", "1")
	}
	if l.letter(j) == "F" && !l.dropped(j) {
		r.set("history_timestamp", strconv.FormatInt(j.finished.Unix(), 10))
	}
	if l.dropped(j) && l.opts.NoHistory {
		status = "0"
	}
	r.set("substate", strconv.Itoa(l.substate(j)))
	r.set("Exit_status", status)
	if j.array == nil || !ran {
		r.set("Submit_arguments", j.arguments)
	}
	switch {
	case j.elements != nil:
		r.set("array", "True")
		r.set("array_indices_submitted", j.indices)
	case j.array != nil && ran:
		r.set("array_id", j.array.id)
		r.set("array_index", strconv.Itoa(j.index))
	case l.dropped(j):
		r.set("comment", "Subjob finished")
	case j.array != nil:
		r.set("comment", j.array.comment)
	}
	return r
}

func (l *Lab) jobName(j *job) string {
	if j.array != nil && !l.pro() {
		return fmt.Sprintf("%s-%d", j.name, j.index)
	}
	return j.name
}

func (l *Lab) execHost(j *job) string {
	var parts []string
	for _, s := range j.shares {
		part := fmt.Sprintf("%s/%d", s.node.Name, s.coreIDs[0])
		switch n := len(s.coreIDs); {
		case n > 1 && l.pro():
			part += fmt.Sprintf("*%d", n)
		case n > 1:
			part += fmt.Sprintf("-%d", s.coreIDs[n-1])
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, "+")
}

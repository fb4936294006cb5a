package clustersim

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/internal/cluster/jobscript"
	"github.com/muster/muster/resources"
)

// node is one run of the job script. It holds the cluster's lock, except while it naps.
type node struct {
	*Cluster
	ctx     context.Context //nolint:containedctx // it stands for the scheduler's signals
	id, log string
	script  string
	element int

	run    string
	unit   int
	intent intent
}

// intent is what the model needs in place of the script's launch.sh.
type intent struct {
	Key, Kind    string
	Tasks, Slots int
	Resources    struct {
		PPN    int
		Memory resources.Bytes
	}
	Parents []struct {
		ID, Nonce         string
		AnyOutcome, Ended bool
	}
}

const (
	tick        = time.Second
	recordGrace = 90 * time.Second
	terminated  = 143
	unopened    = 53 // the scheduler could not open the job's log
)

var scriptHead = regexp.MustCompile(`(?s)\nrun='?([^'\n]*).*\nfirst=(\d+)`)

func (n *node) nap(d time.Duration) bool {
	n.mu.Unlock()
	defer n.mu.Lock()
	select {
	case <-time.After(d):
	case <-n.ctx.Done():
	}
	return n.ctx.Err() == nil
}

// killed reports whether the script has been ended with no chance to write.
func (n *node) killed() bool {
	how, byScheduler := errors.AsType[Ending](context.Cause(n.ctx))
	return n.ctx.Err() != nil && (!byScheduler || how.Abrupt)
}

func (n *node) has(name string) bool { return n.disk.find(n.run+"/"+name, true) != nil }

func (n *node) text(file string) string {
	e := n.disk.find(file, true)
	if e == nil {
		return ""
	}
	if len(e.data) == 0 {
		names, _ := n.disk.names(path.Dir(file), true)
		for _, name := range names {
			if lines, found := strings.CutPrefix(name, path.Base(file)+"~"); found {
				return strings.ReplaceAll(lines, "~", "\n") + "\n"
			}
		}
	}
	return string(e.data)
}

func (n *node) take(name string) bool { return n.disk.create(n.run+"/"+name, nil, true) == nil }

func (n *node) publish(name string, lines ...string) bool {
	text := fmt.Sprintf("time %d\n%s\nend\n", time.Now().UnixMilli(), strings.Join(lines, "\n"))
	return n.disk.create(n.run+"/"+name, []byte(text), true) == nil
}

func (n *node) ensure(name string, lines ...string) bool {
	if n.publish(name, lines...) || n.has(name) {
		return true
	}
	lines = slices.DeleteFunc(slices.Clone(lines), func(l string) bool { return strings.HasPrefix(l, "message") || strings.HasPrefix(l, "cut ") })
	return n.take(name) && n.take(fmt.Sprintf("%s~time %d~%s~end", name, time.Now().UnixMilli(), strings.Join(lines, "~")))
}

func (n *node) persist(write func() bool) bool {
	for began := time.Now(); !write(); {
		if time.Since(began) >= recordGrace || !n.nap(tick) {
			return false
		}
	}
	return true
}

func (n *node) append(name, text string) bool {
	if n.disk.refuses(len(text)) {
		return false
	}
	n.take(name)
	e := n.disk.find(n.run+"/"+name, true)
	if e != nil {
		e.data, e.changed = append(e.data, text...), time.Now()
	}
	return e != nil
}

func (n *node) jobsDir() string { return path.Dir(path.Dir(n.run)) }

func (n *node) announce(event string) {
	inboxes, _ := n.disk.names(n.jobsDir()+"/.inbox", true)
	for _, inbox := range inboxes {
		_ = n.disk.create(fmt.Sprintf("%s/.inbox/%s/%s.%d.%s", n.jobsDir(), inbox, path.Base(path.Dir(n.run)), n.unit, event), nil, true)
	}
}

func (n *node) own(suffix string) string { return fmt.Sprint(n.unit, ".", suffix) }

// seenDirectory is what the nodes' NFS cache holds for a path.
type seenDirectory struct {
	entry *entry
	at    time.Time
}

// openLog is the scheduler's doing, so nothing makes NFS look again first. A directory that has been replaced fails it.
func (n *node) openLog() bool {
	for dir := path.Dir(n.log); dir != "/"; dir = path.Dir(dir) {
		now, before := n.disk.find(dir, true), n.seen[dir]
		if now != before.entry && time.Since(before.at) < cacheLifetime {
			return false
		}
		n.seen[dir] = seenDirectory{now, time.Now()}
	}
	_ = n.disk.create(n.log, nil, true)
	return true
}

func (n *node) readIntent(run string) (in intent, ok bool) {
	return in, json.Unmarshal([]byte(n.text(path.Dir(run)+"/intent")), &in) == nil
}

func (n *node) main() int {
	head := scriptHead.FindStringSubmatch(n.script)
	first, _ := strconv.Atoi(head[2])
	n.run, n.unit = head[1], first+n.element
	if !n.openLog() {
		return unopened
	}
	var readable bool
	if n.intent, readable = n.readIntent(n.run); !readable || (!n.has("launch.sh") && !n.has("run.sh")) || n.has(n.own("claim")) {
		return jobscript.ExitNothingToDo
	}
	if n.intent.Kind == "resume" && n.unit > 0 {
		if !strings.Contains(n.awaitOutcome(n.run, n.unit-1), "cause timed-out") {
			return jobscript.ExitNothingToDo
		}
	} else if parent := n.failedParent(); parent != "" {
		return n.decline(jobscript.ExitNothingToDo, "state failed", "cause upstream", "message job "+parent+" did not succeed")
	}
	if n.canceled() {
		return n.decline(jobscript.ExitNothingToDo, "state canceled")
	}
	var claimed bool
	if !n.persist(func() bool {
		claimed = n.ctx.Err() == nil && n.publish(n.own("claim"), "native "+n.id, "nodes n1")
		return claimed || n.has(n.own("claim"))
	}) {
		return n.decline(jobscript.ExitCannotRecord, "state failed", "cause not-started", "unwritable")
	}
	if !claimed {
		return jobscript.ExitNothingToDo
	}
	n.announce("begun")
	switch n.intent.Kind {
	case "pack":
		return n.conclude(n.runSlots())
	case "pool":
		return n.conclude(n.runPool())
	}
	return n.conclude(n.runCommand(n.canceled))
}

func (n *node) decline(code int, lines ...string) int {
	if n.ctx.Err() == nil && n.ensure(n.own("claim"), lines...) {
		n.announce("ended")
	}
	return code
}

func (n *node) canceled() bool {
	return n.has("mail/cancel") || (n.intent.Kind == "array" && n.has(fmt.Sprint("mail/cancel.", n.unit)))
}

// awaitOutcome returns the record of how a unit has ended, or "" if it has none in time.
func (n *node) awaitOutcome(run string, unit int) string {
	for began := time.Now(); time.Since(began) < recordGrace; {
		for _, kind := range []string{"second-verdict", "verdict", "claim"} {
			if text := n.text(fmt.Sprint(run, "/", unit, ".", kind)); strings.Contains(text, "\nstate ") {
				return text
			}
		}
		if slices.ContainsFunc(n.jobs, func(j *job) bool {
			return strings.HasPrefix(j.row.Origin, run) && n.listed(j) && j.row.ExitCode == 0
		}) {
			return "state succeeded"
		}
		if !n.nap(tick) {
			break
		}
	}
	return ""
}

// failedParent models plain parents alone.
func (n *node) failedParent() string {
	for _, p := range n.intent.Parents {
		if !p.Ended && !strings.Contains(n.awaitOutcome(path.Join(n.jobsDir(), p.ID, p.Nonce), 0), "state succeeded") && !p.AnyOutcome {
			return p.ID
		}
	}
	return ""
}

// execute runs one command until it ends or stop says so, and returns its exit code and whether it was stopped.
func (n *node) execute(number int, output string, stop func() bool) (code int, stopped bool) {
	work := Work{Takes: time.Minute}
	if n.site.Work != nil {
		work = n.site.Work(n.intent.Key, number)
	}
	command := Command{n.intent.Key, number}
	if n.runs[command] == nil {
		n.runs[command] = &Runs{}
	}
	n.runs[command].Started++
	if work.Output != "" {
		n.append(output, work.Output)
	}
	for end := time.Now().Add(work.Takes); time.Now().Before(end); {
		n.disk.remove(fmt.Sprint(n.run, "/mail/missing.", n.unit), true)
		if stop() || !n.nap(min(tick, time.Until(end))) {
			return terminated, true
		}
	}
	if work.Makes != "" {
		_ = n.disk.create(work.Makes, nil, true)
	}
	if work.Exit == 0 {
		n.runs[command].Succeeded++
	}
	return work.Exit, false
}

func (n *node) runCommand(stop func() bool) (code int, lines []string) {
	output := n.own("out")
	if n.intent.Kind == "resume" {
		output = "0.out"
	}
	code, stopped := n.execute(n.unit, output, stop)
	switch {
	case stopped:
	case code == 0:
		lines = []string{"state succeeded"}
	case code == 75 && n.intent.Kind == "resume":
		lines = []string{"state failed", "cause timed-out", "message it asked for another turn"}
	case code != 137:
		lines = []string{"state failed", "cause exited"}
	}
	if n.has(output) {
		lines = append(lines, "output out")
	}
	return code, lines
}

// conclude writes a verdict if the lines have a state, or if the unit was canceled, and otherwise only the exit code.
func (n *node) conclude(code int, lines []string) int {
	if n.killed() {
		return code
	}
	lines = append(lines, fmt.Sprint("exit ", code))
	kind := "verdict"
	switch {
	case strings.HasPrefix(lines[0], "state"):
	case n.canceled():
		lines = append(lines, "state canceled")
	case n.ctx.Err() != nil:
		n.ensure(fmt.Sprint("mail/stop.", n.unit), "outside")
		lines, kind = append(lines, "outside"), "exit"
	default:
		kind = "exit"
	}
	if !n.persist(func() bool { return n.ensure(n.own(kind), lines...) }) {
		return code
	}
	if n.announce("ended"); kind == "verdict" {
		n.disk.remove(n.log, true)
		for _, name := range []string{"0.job", "launch.sh"} {
			if n.intent.Kind == "plain" {
				n.disk.remove(n.run+"/"+name, true)
			}
		}
	}
	return code
}

package clustersim

import (
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/muster/muster/internal/cluster/record"
)

const (
	poolTick      = 100 * time.Millisecond
	stintPatience = 2 * time.Second
)

var launchTime = regexp.MustCompile(`_m_(idle|walltime|granted)=(\d+)`)

// times returns those in the job's launch.sh.
func (n *node) times() map[string]time.Duration {
	times := map[string]time.Duration{}
	for _, m := range launchTime.FindAllStringSubmatch(n.text(n.run+"/launch.sh"), -1) {
		millis, _ := strconv.Atoi(m[2])
		times[m[1]] = time.Duration(millis) * time.Millisecond
	}
	return times
}

// allocation runs the stints that a pool's clients hand it.
type allocation struct {
	*node
	deadline time.Time
	unsent   string
	running  int
	activeAt time.Time
	used     record.Share
	devices  map[string]bool
}

func (a *allocation) note(verb, stint string) {
	a.unsent += fmt.Sprintf("\n%s %s %d .\n", verb, stint, time.Until(a.deadline).Milliseconds())
	a.send()
}

func (a *allocation) send() {
	if a.unsent != "" && a.append("stints", a.unsent) {
		a.unsent = ""
	}
}

func (n *node) runPool() (code int, lines []string) {
	times := n.times()
	a := &allocation{node: n, deadline: time.Now().Add(times["walltime"]), activeAt: time.Now(), devices: map[string]bool{}}
	a.note("S", "-1")
	var stints sync.WaitGroup
	for next, closed := 0, false; (a.running > 0 || !closed) && n.nap(poolTick); a.send() {
		for ; !closed && n.has(fmt.Sprint("claims/handout.", next)); next++ {
			for line := range strings.Lines(n.text(fmt.Sprint(n.run, "/claims/handout.", next))) {
				if f := strings.Fields(line); f[0] == "S" {
					a.running++
					stints.Go(func() {
						defer n.lock()()
						a.runStint(f[1], f[2:6], f[6], f[7:])
						a.running, a.activeAt = a.running-1, time.Now()
					})
				} else if f[0] == "Q" {
					closed = true
				}
			}
		}
		n.disk.remove(n.run+"/mail/missing.0", true)
		closed = closed || n.canceled() || (a.running == 0 && time.Since(a.activeAt) >= times["idle"]) || time.Now().After(a.deadline)
	}
	n.mu.Unlock()
	stints.Wait()
	if n.mu.Lock(); n.ctx.Err() != nil || n.canceled() {
		return terminated, nil
	}
	return 0, []string{"state succeeded"}
}

// take fails the test if the allocation would be oversubscribed, and returns what gives the share back.
func (a *allocation) take(share []string, devices string) (giveBack func()) {
	var s record.Share
	_, _ = fmt.Sscan(strings.Join(share, " "), &s.Cores, &s.GPUs, &s.Memory, &s.Disk)
	a.used.Cores, a.used.Memory = a.used.Cores+s.Cores, a.used.Memory+s.Memory
	if whole := a.intent.Resources; a.used.Cores > whole.PPN || a.used.Memory > whole.Memory {
		a.t.Errorf("an allocation of %+v has been handed %+v at once", whole, a.used)
	}
	places := strings.Fields(strings.ReplaceAll(devices, ",", " "))
	for _, place := range places {
		if a.devices[place] || len(places) != s.GPUs {
			a.t.Errorf("GPUs %s have been handed to a stint of %d, while %v are in use", devices, s.GPUs, a.devices)
		}
		a.devices[place] = true
	}
	return func() {
		a.used = a.used.Less(s)
		for _, place := range places {
			delete(a.devices, place)
		}
	}
}

func (a *allocation) runStint(number string, share []string, devices string, units []string) {
	defer a.take(share, devices)()
	until := time.Now().Add(stintPatience)
	for i, name := range units {
		if a.ctx.Err() != nil || (i > 0 && !time.Now().Before(until)) {
			break
		}
		u := &node{Cluster: a.Cluster, ctx: a.ctx, id: a.id, log: a.log + ".none", run: path.Join(a.jobsDir(), path.Dir(name))}
		u.unit, _ = strconv.Atoi(path.Base(name))
		u.intent, _ = u.readIntent(u.run)
		if !u.has("launch.sh") || time.Until(a.deadline) < u.times()["granted"] || u.has(u.own("claim")) {
			continue
		}
		holder := fmt.Sprint("holder ", path.Base(path.Dir(a.run)), " ", path.Base(a.run), " ", number)
		if !u.ensure(u.own("claim"), holder, "native "+a.id, "nodes n1") {
			continue
		}
		u.announce("begun")
		dropped := i == len(units)-1
		u.conclude(u.runCommand(func() bool {
			if !dropped && !time.Now().Before(until) {
				dropped = true
				a.note("D", number)
			}
			return u.canceled()
		}))
	}
	if a.ctx.Err() == nil {
		a.note("E", number)
	}
}

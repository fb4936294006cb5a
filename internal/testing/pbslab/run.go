package pbslab

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/internal/shell"
)

const (
	sigTerm = "TERM"
	sigKill = "KILL"

	commentTime = "Mon Jan 02 at 15:04"
	// couldNotStart is the exit status of a job whose shell did not start.
	couldNotStart = -2
)

// start does what the execution daemon does: it gives the script's path to a shell in a new session, with a bare
// environment.
func (l *Lab) start(j *job, shares []share) {
	j.state, j.shares, j.began = running, shares, time.Now()
	occupy(shares, j)
	l.announce(j)

	script, spooled := l.path("spool", j.id+".SC"), l.path("spool", j.id+".OU")
	line := "umask 077\n" + shell.Quote(script) + "\n"
	if l.pro() {
		line = "trap : TERM\n" + line // on OpenPBS the job outlives SIGTERM for as long as its script does
	}
	if j.dataLimit > 0 {
		line = fmt.Sprintf("ulimit -d %d\n", j.dataLimit>>10) + line
	}
	cmd := l.command(j, 0, "/bin/sh")
	cmd.Stdin = strings.NewReader(line)
	err := cmp.Or(
		writeProgram(script, []byte(j.script)),
		os.WriteFile(l.path("spool", j.id), []byte(l.nodeFile(j)), 0o600),
		l.startTask(j, cmd, spooled),
	)
	if j.walltime > 0 {
		// The daemons look only now and then, so a job always overruns a little.
		l.after(j, time.Duration(j.walltime+1)*time.Second, func() { l.timeOut(j) })
	}
	l.work.Go(func() {
		status, peak := couldNotStart, int64(0)
		if err == nil {
			_ = cmd.Wait() // the status is in ProcessState
			status, peak = outcome(cmd.ProcessState)
		}
		l.sweep(j)
		l.change(func() {
			j.peakKiB, j.exitStatus = peak, cmp.Or(j.imposed, &status)
			l.deliverOutput(j, spooled)
			occupy(j.shares, nil)
			l.end(j)
		})
	})
}

func (l *Lab) announce(j *job) {
	now := j.began.Format(commentTime)
	j.comment = "Job started on " + now
	if l.pro() {
		var vnodes []string
		for _, s := range j.shares {
			vnodes = append(vnodes, "("+s.node.Name+s.text+")")
		}
		j.comment = "Job run at " + now + " on " + strings.Join(vnodes, "+")
	}
	if a := j.array; a != nil && a.state == waiting {
		a.state, a.began, a.comment = running, j.began, ""
		if l.pro() {
			a.comment = "Job Array Began at " + now
		}
	}
}

// startTask starts a process of the job. What it prints is spooled until the job ends.
func (l *Lab) startTask(j *job, cmd *exec.Cmd, spooled string) error {
	out, err := os.OpenFile(spooled, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer out.Close()
	cmd.Stdout, cmd.Stderr = out, out
	if err := startSession(cmd); err != nil {
		return err
	}
	j.sessions = append(j.sessions, cmd.Process.Pid)
	return nil
}

// sweep kills what the job's shell has left running.
func (l *Lab) sweep(j *job) {
	l.mu.Lock()
	sessions := j.sessions
	j.sessions = nil
	l.mu.Unlock()
	for signalSessions(sessions, sigKill) > 0 {
		<-time.After(5 * time.Millisecond)
	}
}

// deliverOutput joins both streams, as -j oe does, and loses them if the directory is missing.
func (l *Lab) deliverOutput(j *job, spooled string) {
	text, _ := os.ReadFile(spooled)
	path := cmp.Or(j.opts.last('o'), fmt.Sprintf("%s.o%d", j.name, j.number))
	switch {
	case j.array != nil && l.pro():
		path = strings.ReplaceAll(path, "^array_index^", strconv.Itoa(j.index))
	case j.array != nil && path != os.DevNull:
		path += "-" + strconv.Itoa(j.index)
	}
	_ = os.WriteFile(resolve(j.workDir, path), text, 0o600)
	for _, suffix := range []string{"", ".SC", ".OU"} {
		os.Remove(l.path("spool", j.id+suffix))
	}
}

func (l *Lab) end(j *job) {
	j.state, j.finished = ended, time.Now()
	for _, t := range j.timers {
		t.Stop()
	}
	if l.pro() && !j.began.IsZero() && j.comment != "" && !strings.Contains(j.comment, " and ") {
		j.comment += " and " + proEnding(j)
	}
	l.notifyChildren(j)
	if a := j.array; a != nil && a.state != ended && !slices.ContainsFunc(a.elements, func(e *job) bool { return e.state != ended }) {
		if l.pro() && !a.began.IsZero() {
			a.exitStatus = new(int)
		}
		l.end(a)
	}
}

func proEnding(j *job) string {
	if j.imposed != nil {
		if resource, ok := map[int]string{-26: "vmem", -27: "mem", -29: "walltime"}[*j.imposed]; ok {
			return "exceeded resource " + resource
		}
	}
	if j.failed() {
		return "failed"
	}
	return "finished"
}

func (l *Lab) timeOut(j *job) {
	status := -11
	if l.pro() {
		status = -29
	}
	j.imposed = &status
	l.terminate(j)
}

func (l *Lab) terminate(j *job) {
	j.signal(sigTerm)
	l.after(j, l.opts.KillDelay, func() { j.signal(sigKill) })
}

func (j *job) signal(name string) { signalSessions(j.sessions, name) }

// after runs f later, if the job is still running.
func (l *Lab) after(j *job, d time.Duration, f func()) {
	j.timers = append(j.timers, time.AfterFunc(d, func() {
		l.change(func() {
			if j.state == running {
				f()
			}
		})
	}))
}

// slots are the lines of the node file: one for each core on Torque, and for each rank on Pro.
func (l *Lab) slots(j *job) (slots []share) {
	for _, s := range j.shares {
		n := s.cores
		if l.pro() {
			n = max(s.ranks, 1)
		}
		slots = append(slots, slices.Repeat([]share{s}, n)...)
	}
	return slots
}

func (l *Lab) nodeFile(j *job) string {
	var b strings.Builder
	for _, s := range l.slots(j) {
		b.WriteString(s.node.Name)
		if l.pro() {
			b.WriteString(domain)
		}
		b.WriteString("\n")
	}
	return b.String()
}

// command prepares a process of the job for that line of the node file.
func (l *Lab) command(j *job, slot int, args ...string) *exec.Cmd {
	slots := l.slots(j)
	s := slots[slot]
	env := record{attributes: slices.Clone(j.variables)}
	env.set("HOME", l.path("home"))
	env.set("USER", l.user)
	env.set("LOGNAME", l.user)
	env.set("SHELL", "/bin/sh")
	env.set("PATH", l.path("bin")+":/usr/local/bin:/usr/bin:/bin")
	env.set("ENVIRONMENT", "BATCH")
	env.set("PBS_ENVIRONMENT", "PBS_BATCH")
	env.set("PBS_JOBID", j.id)
	env.set("PBS_JOBNAME", l.jobName(j))
	env.set("PBS_QUEUE", j.queue.name)
	env.set("PBS_NODEFILE", l.path("spool", j.id))
	if l.pro() {
		env.set("NCPUS", strconv.Itoa(s.cores))
		env.set("OMP_NUM_THREADS", strconv.Itoa(s.cores))
		if j.array != nil {
			env.set("PBS_ARRAY_ID", j.array.id)
			env.set("PBS_ARRAY_INDEX", strconv.Itoa(j.index))
		}
	} else {
		var gpus []string
		for _, id := range slices.Backward(s.gpuIDs) {
			gpus = append(gpus, strconv.Itoa(id))
		}
		env.set("CUDA_VISIBLE_DEVICES", strings.Join(gpus, ","))
		env.set("PBS_NP", strconv.Itoa(len(slots)))
		env.set("PBS_NUM_NODES", strconv.Itoa(len(j.shares)))
		env.set("PBS_NUM_PPN", strconv.Itoa(s.cores))
		env.set("PBS_VNODENUM", strconv.Itoa(slot))
		if j.walltime > 0 {
			env.set("PBS_WALLTIME", strconv.Itoa(j.walltime))
		}
		if j.array != nil {
			env.set("PBS_ARRAYID", strconv.Itoa(j.index))
		}
	}
	cmd := &exec.Cmd{Path: args[0], Args: args, Dir: l.path("home")}
	for _, a := range env.attributes {
		cmd.Env = append(cmd.Env, a.name+"="+a.value)
	}
	return cmd
}

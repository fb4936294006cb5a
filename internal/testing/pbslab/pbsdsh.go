package pbslab

import (
	"fmt"
	"os/exec"
	"strconv"
)

// pbsdsh starts a program for each line of the node file, or with -n for one. Each copy has a session of its own,
// none of the caller's environment, and the job's output rather than the caller's.
func (l *Lab) pbsdsh(c call) (r Reply) {
	opts, program, mistake := getopt(c.args, "n:")
	if mistake != "" || len(program) == 0 {
		return failure(1, "Usage: pbsdsh [-n node_index] -- program [args...]")
	}
	var tasks []*exec.Cmd
	l.change(func() {
		j := l.find(c.env["PBS_JOBID"])
		if j == nil || j.sessions == nil || l.closed {
			r = failure(1, "pbsdsh: not executing under PBS")
			return
		}
		slots := len(l.slots(j))
		first, count := 0, slots
		if opts.has('n') {
			first, _ = strconv.Atoi(opts.last('n'))
			count = 1
		}
		if first < 0 || (first >= slots && !l.pro()) {
			r = failure(1, "pbsdsh(): only %d nodes available", slots)
			return
		}
		for i := range count {
			cmd := l.command(j, (first+i)%slots, program...)
			if err := l.startTask(j, cmd, l.path("spool", j.id+".OU")); err != nil {
				r.add(l.taskExited(i, 254))
				continue
			}
			tasks = append(tasks, cmd)
		}
	})
	for i, cmd := range tasks {
		_ = cmd.Wait() // the status is in ProcessState
		if status, _ := outcome(cmd.ProcessState); status != 0 {
			r.add(l.taskExited(i, status))
		}
	}
	return r
}

// taskExited is all that the caller learns of a failed copy: pbsdsh itself succeeds.
func (l *Lab) taskExited(task, status int) Reply {
	if l.pro() {
		return Reply{Stdout: fmt.Sprintf("pbsdsh: task 0x%08X exit status %d\n", task, status)}
	}
	return Reply{Stderr: fmt.Sprintf("pbsdsh(): task %d exit status %d\n", task, status)}
}

//go:build linux

package main

import (
	"io"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/slurm/slurmtest"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/internal/testing/sshlab"
)

func TestOnSlurm(t *testing.T) {
	t.Parallel()
	cluster := slurmtest.Start(t)
	query := url.Values{"env": cluster.Env, "poll": {cluster.Poll.String()}, "state": {cluster.StateDir}}
	for name, check := range map[string]func(*user){
		"life cycle": lifeCycle, "run": runOnSlurm, "tasks": tasksOnSlurm, "waiting": waitOnSlurm, "check": checkOnSlurm,
		"shell": shellOnSlurm, "ssh": throughSSH, "doctor": doctorOnSlurm,
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.on, u.env = "slurm:?"+query.Encode()+"&namespace="+url.QueryEscape(name), cluster.Env
			check(u)
		})
	}
}

func doctorOnSlurm(u *user) {
	assert.NotContains(u.t, u.failures(""), "job")
	assert.Contains(u.t, u.failures("--queue nosuch")["submit"], "queue=")
	assert.Contains(u.t, u.failures("--native=--hold --max-wait 2s")["job"], "--max-wait")
}

func runOnSlurm(u *user) {
	u.env = append(u.env, "MINE=inherited")
	u.write("a.sbatch", "#!/bin/sh\n#SBATCH -p gpu --gres=gpu:gtxtitan:2 -e errors\necho $MINE $SLURMD_NODENAME $CUDA_VISIBLE_DEVICES $1\necho err >&2\nexit 3\n")
	r := u.start("run a.sbatch -- word").end()
	assert.Equal(u.t, result{3, "inherited g2 0,1 word\n", r.stderr}, r)
	assert.Regexp(u.t, `^muster: job r\w+.*\n(muster: .*\n)*err\n(muster: .*\n)*muster: failed \(exit code 3`, r.stderr)

	u.write("joined.sbatch", "#!/bin/sh\n#SBATCH -o %x-%j.out\necho out; echo err >&2\n")
	r = u.start("run --name named joined.sbatch").end()
	assert.Equal(u.t, "out\nerr\n", r.stdout)
	assert.NotContains(u.t, r.stderr, "err\n", "one file is shown once")
	assert.FileExists(u.t, u.path("named-"+u.statuses("")[1].NativeIDs[0]+".out"))

	p := u.start("run -- sh -c", untilTerm)
	p.await("ready")
	require.NoError(u.t, p.Process.Signal(os.Interrupt))
	r = p.end()
	assert.Equal(u.t, result{130, "ready\nlast words\n", r.stderr}, r)
	assert.Equal(u.t, []executor.State{executor.Failed, executor.Succeeded, executor.Canceled}, statesOf(u.statuses("")))
}

func tasksOnSlurm(u *user) {
	u.stdin = strings.Repeat("good\n", 40) + "bad\n"
	r := u.fails(1, "41/41 done, 1 failed\nmuster: task 40 (bad): exit code 1",
		"run --tasks - --allocations 2 --slots 2 --time 1m -- sh -c", `echo $0; [ $0 = good ]`)
	assert.ElementsMatch(u.t, lines(u.stdin), lines(r.stdout))

	u.write("array.sbatch", "#!/bin/sh\n#SBATCH --array=5,9\necho $SLURM_ARRAY_TASK_ID\n")
	assert.ElementsMatch(u.t, []string{"5", "9"}, lines(u.start("run array.sbatch").end().stdout))
}

func waitOnSlurm(u *user) {
	p := u.start("run --native=--begin=now+1hour -- true")
	p.await("BeginTime")
	require.NoError(u.t, p.Process.Signal(os.Interrupt))
	assert.Equal(u.t, 130, p.end().code)
	assert.Equal(u.t, []executor.State{executor.Canceled}, statesOf(u.statuses("")))
}

func checkOnSlurm(u *user) {
	assert.Regexp(u.t, `(?m)^gpu +g2 +1 +8 .* gtxtitan:4 .* 3h`, u.ok("inventory"))
	script := u.write("a.sbatch", "#!/bin/sh\n#SBATCH -p gpu\n#SBATCH --gres=gpu:gtxtitans:1\ntrue\n")
	live := u.fails(exitFailure, "1 problem in 1 job", "check", script)
	assert.Regexp(u.t, `^a.sbatch:3: GPU.Type: .* did you mean "gtxtitan"\?\n$`, live.stdout)
	assert.Equal(u.t, live, u.muster("check --inventory", u.write("saved.json", u.ok("inventory --json")), script))

	u.on = ""
	assert.Equal(u.t, live, u.start("check a.sbatch").end(), "the cluster that is here is found")
}

func shellOnSlurm(u *user) {
	p, keyboard := u.inTerminal(`exec "$MUSTER" shell --gpus gtx680:1`)
	_, err := io.WriteString(keyboard, `test -t 0 && echo "on $SLURMD_NODENAME with $CUDA_VISIBLE_DEVICES"; exit 9`+"\n")
	require.NoError(u.t, err)
	r := p.end()
	assert.Regexp(u.t, `on g1 with \d`, r.stdout)
	assert.Equal(u.t, 9, r.code)
}

func throughSSH(u *user) {
	lab := sshlab.Start(u.t, sshlab.Options{Session: "echo Welcome; export " + shell.Join(u.env)})
	u.on = strings.Replace(u.on, "slurm:", "slurm://"+sshlab.Destination, 1) + "&env=" + url.QueryEscape(lab.Env(u.t)[0])
	assert.Equal(u.t, lab.Home+"\n", u.ok("run -- pwd"))
	assert.Equal(u.t, 1, lab.Connections())
	u.t.Run("shell", func(t *testing.T) {
		sshlab.RequireTerminals(t)
		inner := *u
		inner.t = t
		shellOnSlurm(&inner)
	})

	p := u.start("run -- sh -c", u.gated("echo ended"))
	p.await("begun")
	lab.Refuse(true)
	lab.Drop()
	p.await("muster: warning: status query failed: ")
	u.fails(exitFailure, "ssh lab", "check", u.write("a.sbatch", "#!/bin/sh\n#SBATCH -c 1\ntrue\n"))
	u.write("go", "")
	lab.Refuse(false)
	r := p.end()
	assert.Equal(u.t, result{0, "begun\nended\n", r.stderr}, r)
}

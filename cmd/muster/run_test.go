//go:build unix

package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
)

func TestRunPassesOutputAndCodeOn(t *testing.T) {
	u := newUser(t)
	assert.Equal(t, result{0, "<a b><$HOME><-x>", ""}, u.muster("run -- printf <%s>", "a b", "$HOME", "-x"))
	assert.Equal(t, result{3, "out\n", "no newline\nmuster: failed (exit code 3)\n"}, u.muster("run -- sh -c", "echo out; printf 'no newline' >&2; exit 3"))
	u.fails(137, "failed (exit code 137", "run -- sh -c", "kill -KILL $$")
	u.fails(127, "not-started", "run -- no-such-program")
	u.fails(1, "timed-out", "run --time 1s -- sh -c", "trap 'exit 0' TERM; sleep 600 & wait")

	quiet := u.muster("run --no-output -- echo kept")
	assert.Empty(t, quiet.stdout)
	assert.Equal(t, "kept\n", u.ok("logs", strings.Fields(quiet.stderr)[2]))
}

func TestRunEnvironment(t *testing.T) {
	u := newUser(t)
	u.env = []string{"MINE=here", "OTHER=too"}
	const show = `echo "$MINE,$OTHER,$SET"`
	assert.Equal(t, "here,too,a=b\n", u.start("run -e SET=a=b -- sh -c", show).end().stdout)
	assert.Equal(t, "here,,\n", u.start("run --clean-env -e MINE -- sh -c", show).end().stdout)

	u.write("slurm.sh", "#!/bin/sh\n#SBATCH --export=NONE\n"+show)
	assert.Equal(t, ",,\n", u.start("run slurm.sh").end().stdout, "a script's own word stands")
}

func TestRunScripts(t *testing.T) {
	u := newUser(t)
	u.write("marker", "found\n")
	u.write("a.pbs", "#!/bin/sh\r\n#PBS -l nodes=1:ppn=1\r\n#PBS -N old\r\ncd $PBS_O_WORKDIR\r\ncat marker; echo $PBS_JOBNAME $PBS_JOBID\r\n")
	r := u.start("run --name new a.pbs").end()
	assert.Equal(t, "found\nnew\n", r.stdout)
	assert.Contains(t, r.stderr, "a.pbs: note: the script uses PBS_JOBID, which the local backend does not provide")

	array := u.write("array.sbatch", "#!/bin/sh\n#SBATCH --array=3-7:2\necho $SLURM_ARRAY_TASK_ID $1\n")
	assert.ElementsMatch(t, []string{"3 x", "5 x", "7 x"}, lines(u.ok("run", array, "--", "x")))

	for _, head := range []string{"", "#!/bin/sh\n", "#!/usr/bin/env sh\n# about\n"} {
		script := u.write("args", head+`printf '<%s>' "$@"`)
		assert.Equal(t, "<it's><$(x)\n><>", u.ok("run", script, "--", "it's", "$(x)\n", ""), head)
	}
	u.fails(exitNotRun, "only a script for sh", "run", u.write("a.py", "#!/usr/bin/env python3\n"), "--", "x")

	assert.Equal(t, "1 b\n", u.ok("run", u.write("job.json", `{"Command": ["sh", "-c", "echo $A $0"], "Env": {"A": "1"}}`), "--", "b"))
	u.fails(exitNotRun, "typo.json: Comand: ", "run", u.write("typo.json", `{"Comand": ["true"]}`))
	assert.Contains(t, u.ok("plan", u.write("mac.pbs", "#!/bin/sh\r#PBS -l nodes=1:ppn=2\rtrue\r")), "2 cores")
	u.fails(exitNotRun, "empty: is empty", "run", u.write("empty", "\n"))
	u.fails(exitNotRun, "plain:1: ", "run", u.write("plain", "#SBTACH --mem=4G\ntrue\n"))
	u.fails(exitNotRun, "is a program, not a script", "run", u.write("program", "\x7fELF"))
}

func lines(text string) []string { return strings.Split(strings.TrimSuffix(text, "\n"), "\n") }

func TestRunTasks(t *testing.T) {
	u := newUser(t)
	u.stdin = "a b\n\n$(c)\nbad\n"
	r := u.fails(7, "muster: 3/3 done, 1 failed\nmuster: task 2 (bad): exit code 7\n",
		"run --tasks - --slots 2 -- sh -c", `echo "$0"; echo "$0"; [ "$0" != bad ] || exit 7`)
	for _, task := range []string{"a b", "$(c)", "bad"} {
		assert.Contains(t, r.stdout, task+"\n"+task+"\n", "each task's output is in one piece")
	}
	assert.NotContains(t, r.stderr, "\r", "there is no bar without a terminal")
	assert.Equal(t, "$(c)\n", u.ok("run --tasks - --only 1 -- echo"))

	u.stdin = `a 'b c' "" d\e`
	assert.Equal(t, `<a><b c><><d\e>`, u.ok("run --tasks - --split -- printf <%s>"))
	u.stdin = "echo one | tr a-z A-Z\n"
	assert.Equal(t, "ONE\n", u.ok("run --tasks -"))
	u.stdin = strings.Repeat("false\n", 12)
	u.fails(1, `and 2 more: see "muster status --tasks --state failed `, "run --tasks -")
}

func TestRunRetries(t *testing.T) {
	u := newUser(t)
	thirdTime := fmt.Sprintf(`cd %q; echo try | tee -a tries; [ $(wc -l <tries) -ge 3 ] || exit 4`, u.dir)
	r := u.muster("run --retries 5 -- sh -c", thirdTime)
	assert.Equal(t, result{0, "try\ntry\ntry\n", r.stderr}, r)
	assert.Contains(t, r.stderr, "attempt 2 failed (exit code 4)\nmuster: attempt 3 is job")
	assert.Equal(t, "try\ntry\n", u.fails(4, "failed", "run --retries 1 -- sh -c", "echo try; exit 4").stdout)
	assert.Equal(t, "try\n", u.fails(4, "failed", "run --retries 1 --retry-on preempted -- sh -c", "echo try; exit 4").stdout)

	u.stdin = "good\nbad\n"
	work := fmt.Sprintf(`cd %q; echo $0 >>ran; [ $0 = good ] || [ -e fixed ]`, u.dir)
	u.fails(1, "task 1 (bad)", "run --key k --tasks - -- sh -c", work)
	u.write("fixed", "")
	u.fails(1, "this key has a job already", "run --key k --tasks - -- sh -c", work)
	u.ok("run --key k --again --tasks - -- sh -c", work)
	ran, err := os.ReadFile(u.path("ran"))
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{"good", "bad", "bad"}, lines(string(ran)))

	r = u.muster("run --cores 3 --fallback local:?cores=4 -- sh -c", "echo $MUSTER_PPN")
	assert.Equal(t, "3\n", r.stdout)
	assert.Contains(t, r.stderr, "on fallback 1")
}

func TestRunResumes(t *testing.T) {
	u := newUser(t)
	assert.Equal(t, "0\n1\n2\n", u.ok("run --resume 5 --time 10m -- sh -c", `echo $MUSTER_RESUME; [ $MUSTER_RESUME = 2 ] || exit 75`))
}

// untilTerm loops because Slurm signals the sleep before its shell, which would otherwise end without its trap.
const untilTerm = `trap 'echo last words; exit 0' TERM; echo ready; while :; do sleep 600 & wait; done`

func TestSignalsCancel(t *testing.T) {
	t.Parallel()
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		for _, flags := range []string{"", "--retries 2"} {
			t.Run(sig.String()+flags, func(t *testing.T) {
				u := newUser(t)
				p := u.start("run "+flags+" -- sh -c", untilTerm)
				p.await("ready")
				require.NoError(t, p.Process.Signal(sig))
				r := p.end()
				assert.Equal(t, result{128 + int(sig), "ready\nlast words\n", r.stderr}, r)
				assert.Contains(t, r.stderr, "muster: canceled")
				assert.Equal(t, []executor.State{executor.Canceled}, statesOf(u.statuses("")))
			})
		}
	}
}

func TestSecondCtrlCKills(t *testing.T) {
	u := newUser(t)
	p := u.start("run --grace 1h -- sh -c", `trap 'echo deaf' TERM; echo ready; while :; do sleep 1; done`)
	for _, sign := range []string{"ready", "deaf"} {
		p.await(sign)
		require.NoError(t, p.Process.Signal(os.Interrupt))
	}
	assert.Equal(t, 130, p.end().code)
	assert.Equal(t, []executor.State{executor.Canceled}, statesOf(u.statuses("")))
}

func statesOf(statuses []executor.Status) (states []executor.State) {
	for _, s := range statuses {
		states = append(states, s.State)
	}
	return states
}

func TestClosedPipeCancels(t *testing.T) {
	u := newUser(t)
	p := u.process("sh", "-c", `{ "$MUSTER" run -- sh -c 'while echo y; do sleep 0.1; done'; echo "code $?" >&2; } | head -n 1`)
	require.NoError(t, p.Start())
	r := p.end()
	assert.Equal(t, "y\n", r.stdout)
	assert.Contains(t, r.stderr, "code 141")
	assert.Equal(t, []executor.State{executor.Canceled}, statesOf(u.statuses("")))
}

func TestTerminalShowsABarAndTakesCtrlC(t *testing.T) {
	u := newUser(t)
	u.on = "local:?cores=4"
	u.write("tasks", "echo first\nfalse\nsleep 600\nsleep 600\n")
	p, keyboard := u.inTerminal(`exec "$MUSTER" run --tasks tasks`)
	p.await("\r[#############.............] 2/4 done, 1 failed, 2 running")
	_, err := io.WriteString(keyboard, "\x03")
	require.NoError(t, err)
	r := p.end()
	assert.Equal(t, 130, r.code)
	assert.Contains(t, r.stdout, "\rfirst\r\n", "output replaces the bar")
	assert.Contains(t, r.stdout, "muster: 2/4 done, 1 failed, 2 canceled")
}

func TestMistakes(t *testing.T) {
	u := newUser(t)
	for line, want := range map[string]string{
		"run":                         "nothing to run",
		"run python train.py":         `there is no file "python": to run a command, put -- before it`,
		"run ls -l":                   "put -- before the command",
		"run --mem 4G -- true":        "Did you mean --memory?",
		"run --partition gpu -- true": "Did you mean --queue?",
		"run -m 4 -- true":            `write "4M" or "4G"`,
		"run -t 10:00 -- true":        "-t, --time",
		"run -g a100:x -- true":       "as in a100:2",
		"run -c 64 -- true":           "muster: --cores: no node has 64 cores",
		"run --resume 2 -- true":      "set --time",
		"run --slots 2 -- true":       "set --tasks",
		"run --split -- true":         "--split needs --tasks",
		"run --tasks= -- true":        "is empty",
		"run --tasks - -- true":       "has no tasks",
		"run --tasks nofile -- true":  "nofile: no such file",
		"run --only 3-1 -- true":      "0,5,10-19",
		"run -e NOT_SET_HERE -- true": "it is not set here",
		"run --mount /data -- true":   "/data:/data:ro",
		"run --again -- true":         "needs the --key",
		"run --max-wait 1m -- true":   "needs a --fallback",
		"run --retry-on oom -- true":  "out-of-memory",
		"run --after nothing -- true": "no such job",
		"run --on slrum -- true":      `did you mean "slurm:"?`,
		"run --on= -- true":           "is empty",
	} {
		u.fails(exitNotRun, want, line)
	}
	for line, want := range map[string]string{
		"stauts": "status", "logs": "accepts 1 arg", "cancel": "give either JOBs", "forget x --all": "give either JOBs", "check": "nothing to check",
		"status --state done": "succeeded", "status --tasks": "needs one JOB", "status --on local:?core=1": `did you mean "cores"?`,
	} {
		u.fails(exitUsage, want, line)
	}
	u.fails(exitFailure, "no interactive shell", "shell")
	assert.Empty(t, u.statuses(""), "nothing was submitted")
}

package googlebatch_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/launch"
	"github.com/muster/muster/internal/testing/batchtest"
	"github.com/muster/muster/internal/testing/testtool"
	"github.com/muster/muster/resources"
)

// supervision is one run of a job's script, and what must come of it.
type supervision struct {
	setup, line string
	change      func(*executor.Job)
	edits       []string // pairs of old and new text in the script
	without     string   // a program that is not in PATH

	code           int
	stdout, stderr string // all of the one, and part of the other
	report         string // part of the line that says what it used
}

const traceSecret = "hunter2"

func within(walltime time.Duration) func(*executor.Job) {
	return func(job *executor.Job) { job.Resources.Walltime, job.Grace = walltime, time.Second }
}

func warnedAfter(wait time.Duration) func(*executor.Job) {
	return func(job *executor.Job) {
		job.Resources.Walltime, job.Resume = time.Minute+wait, executor.Resume{Times: 1, Warn: time.Minute}
	}
}

func sharing(job *executor.Job) { job.Tasks = make([]executor.Task, 2) }

func twoRanks(job *executor.Job) { job.Resources.Ranks, job.EachRank = 2, true }

// The script reads $KERNEL in place of /proc/vmstat.
const (
	killForMemory = `echo oom_kill 1 >"$KERNEL"; `
	warnedChild   = `trap : USR1; sh -c 'trap "echo child warned; exit" USR1; while :; do sleep 1; done' 2>/dev/null; exit 75`
)

var supervisions = map[string]supervision{
	"success":  {line: "echo out; echo err >&2", stdout: "out\n", stderr: "err"},
	"own code": {line: "exit 127", code: 127},

	"Setup execs":           {setup: "exec true", line: "echo ran", code: 170, stderr: "Site.Setup did not run to its end"},
	"Setup exits":           {setup: "trap true EXIT; exit 0", line: "echo ran", code: 170, stderr: "Site.Setup"},
	"Setup traps and fails": {setup: "trap true EXIT; false", line: "echo ran", code: 170, stderr: "Site.Setup"},
	"Setup hides its fault": {setup: `rm "$MUSTER_FAULT_FILE"; exec true`, line: "echo ran", code: 170, stderr: "before the command started"},
	"Setup traces":          {setup: "set -xv", line: `echo "${#PLAIN} ${#QUOTED}"`, stdout: "7 8\n"},
	"Setup ignores TERM":    {setup: "trap '' TERM", line: "kill -TERM $$", code: 143},
	"Setup fixes a value":   {setup: "readonly PLAIN=other", line: "echo ran", code: 170, stderr: "PLAIN"},
	"Setup leaves a helper": {
		setup: `mkfifo go done; { read -r _ <go; echo listening; echo >done; sleep 600; } &`,
		line:  "echo >go; read -r _ <done; exit 127", code: 127,
	},
	"Setup is not timed": {setup: "sleep 4", line: `[ $((MUSTER_DEADLINE - $(date +%s))) -ge 0 ]`, change: within(3 * time.Second)},
	"Setup hangs": {
		setup: "sleep 600", line: "echo ran", change: within(time.Second), edits: []string{"setup_limit=600", "setup_limit=1"},
		code: 170, stderr: "Site.Setup has not ended",
	},

	"a forged fault":          {line: `echo no >"$MUSTER_FAULT_FILE"`},
	"a forged code":           {line: "exit 172", code: 176, stderr: "exited with 172"},
	"a forged warning":        {line: "kill -USR1 $$", change: warnedAfter(time.Hour), code: 138},
	"a cleaned directory":     {line: `rm -rf "$TMPDIR"/muster.*; sleep 600`, change: within(time.Second), code: 171},
	"a signalled reporter":    {line: `for s in HUP INT TERM USR1; do kill -$s $PPID; done; exit 3`, code: 3},
	"a killed reporter":       {line: "kill -KILL $PPID; sleep 600", code: 137, stderr: "was killed"},
	"exit 0 after a deadline": {line: "trap 'exit 0' TERM; sleep 600 & wait", change: within(2 * time.Second), code: 171},
	"TERM is ignored":         {line: "trap '' TERM; sleep 600", change: within(2 * time.Second), code: 171},
	"a stopped command": {
		line: "trap 'echo told; exit' TERM; kill -STOP $$", code: 171, stdout: "told\n",
		change: func(job *executor.Job) { job.Resources.Walltime = 3 * time.Second },
	},
	"a killed timer": {
		line: "exec tail -f /dev/null", change: within(time.Second), edits: []string{`! sleep "$left"`, `{ sleep 1; true; }`}, code: 171,
	},
	"exit 0 after a cancel": {
		line: `trap 'exit 0' TERM; read -r _ _ _ top _ </proc/$PPID/stat; sleep 600 & kill -TERM $top; wait`, code: 143,
	},
	"one rank fails": {line: `[ $MUSTER_RANK = 1 ] && exit 9; sleep 600`, change: twoRanks, code: 9},

	"the group is warned":    {line: warnedChild, change: warnedAfter(3 * time.Second), code: 75, stdout: "child warned\n"},
	"children are warned":    {line: warnedChild, change: warnedAfter(3 * time.Second), without: "setsid", code: 75, stdout: "child warned\n"},
	"death by the warning":   {line: "exec sleep 600", change: warnedAfter(time.Second), code: 171},
	"no signal is ignored":   {line: "kill -INT $$; kill -QUIT $$", code: 130},
	"a child's memory":       {line: killForMemory + "exit 0", code: 172, stderr: "exited with 0"},
	"memory on a shared VM":  {line: killForMemory + "kill -KILL $$", change: sharing, code: 172},
	"another task's memory":  {line: killForMemory + "exit 0", change: sharing, stderr: "another task's"},
	"a kill, not for memory": {line: "kill -KILL $$", code: 137},
	"a container's usage": {
		line: `printf 'user_usec 1\nusage_usec 7500999\n' >cpu.stat; echo 3145728 >memory.peak`, report: "cpu_ms=7500 peak_kib=3072",
		edits:  []string{"/sys/fs/cgroup/memory.events", "vmstat-of-test", "_m_vm_group=/sys/fs/cgroup", "_m_vm_group=."},
		change: func(job *executor.Job) { job.Image = image },
	},
	"a process with an awkward name": {line: `printf ') S x[$(exit)]\n' >/proc/$$/comm; sleep 2; exit 3`, code: 3, report: "cpu_ms="},
	"a container's memory": {
		line: killForMemory + "exit 0", code: 172, edits: []string{"/sys/fs/cgroup/memory.events", "vmstat-of-test", "_m_vm_group=/sys/fs/cgroup", "_m_vm_group=."},
		change: func(job *executor.Job) { sharing(job); job.Image = image },
	},
}

func TestTheSupervisorUnderEachShell(t *testing.T) {
	needProcesses(t)
	t.Parallel()
	for _, program := range []string{"dash", "bash", "busybox"} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			path, err := testtool.Find(program)
			if err != nil {
				testtool.Lacks(t, err)
			}
			for name, test := range supervisions {
				if program == "busybox" && (test.without != "" || name == "no signal is ignored") {
					continue // its own setsid and env come before any in PATH
				}
				t.Run(name, func(t *testing.T) { test.check(newLab(t, batchtest.Config{}), path) })
			}
		})
	}
}

// check runs the script with that shell in the place of both /bin/sh and bash.
func (s supervision) check(l *lab, shellPath string) {
	dir := l.TempDir()
	job := shell(s.line)
	job.Dir, job.Env = dir, map[string]string{"PLAIN": traceSecret, "QUOTED": traceSecret + "'"}
	if s.change != nil {
		s.change(&job)
	}
	_, rendered := l.reopened(func(o *options) { o.Site.Setup = s.setup }).plan(job)
	runnable := specOf(rendered).GetRunnables()[0]
	script := runnable.GetScript().GetText()
	if container := runnable.GetContainer(); container != nil {
		script = container.GetCommands()[1]
	}
	for i := 0; i < len(s.edits); i += 2 {
		require.Contains(l, script, s.edits[i])
	}
	script = strings.NewReplacer(append(s.edits, "/bin/sh", dir+"/sh", "_m_vm_bash=true", "_m_vm_bash=false", "/proc/vmstat", "vmstat-of-test")...).Replace(script)

	require.NoError(l, os.Symlink(shellPath, dir+"/sh"))
	for program := range strings.FieldsSeq(needed + " env setsid tail true") {
		if path, err := exec.LookPath(program); err == nil && program != s.without {
			require.NoError(l, os.Symlink(path, filepath.Join(dir, program)))
		}
	}
	require.NoError(l, os.WriteFile(dir+"/vmstat-of-test", []byte("oom_kill 0\n"), 0o600))
	cmd := exec.CommandContext(l.ctx, dir+"/sh", "-c", script)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + dir, "TMPDIR=" + dir, "KERNEL=vmstat-of-test", "BATCH_TASK_INDEX=0"}
	for name, value := range specOf(rendered).GetEnvironment().GetVariables() {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	_ = cmd.Run() // it returns once no process of the job is left to write
	require.Equal(l, s.code, cmd.ProcessState.ExitCode(), "stderr: %s", &stderr)
	own, report, _ := strings.Cut(stdout.String(), "[muster-usage]\n")
	require.Equal(l, s.stdout, own)
	require.Regexp(l, `^(\{"batch/custom/event":"muster-usage turn=0 cpu_ms=\d+ peak_kib=\d+"\}\n)?$`, report)
	require.Contains(l, report, s.report)
	require.Contains(l, stderr.String(), s.stderr)
	require.NotContains(l, stderr.String(), traceSecret)
}

// start.sh shares a shell with package launch, and supervise.sh's functions share one with each other.
func TestShellNamesCannotCollide(t *testing.T) {
	assigned := regexp.MustCompile(`(?m)(?:^|[\s;])(_m_\w+)(?:=|\(\)| in )`)
	start, err := os.ReadFile("start.sh")
	require.NoError(t, err)
	for _, match := range assigned.FindAllStringSubmatch(string(start), -1) {
		require.True(t, strings.HasPrefix(match[1], "_m_start_"), match[1])
	}
	require.NotContains(t, launch.Process{}.Functions(), "_m_start_")

	supervise, err := os.ReadFile("supervise.sh")
	require.NoError(t, err)
	usage, err := os.ReadFile("usage.sh")
	require.NoError(t, err)
	function, temporaries := "", 0
	for line := range strings.Lines(string(usage) + string(supervise)) {
		if name, found := strings.CutSuffix(line, "() {\n"); found {
			function = strings.TrimPrefix(name, "_m_vm_")
		}
		for _, name := range regexp.MustCompile(`_m_\w+`).FindAllString(line, -1) {
			if !strings.HasPrefix(name, "_m_vm_") {
				temporaries++
				require.True(t, strings.HasPrefix(name, "_m_"+function+"_"), "%s in %s", name, function)
			}
		}
	}
	require.NotZero(t, temporaries)
}

func TestTheServicesClockLeavesRoomForSetupAndGrace(t *testing.T) {
	l := newLab(t, batchtest.Config{}, func(o *options) { o.Site.Setup = "true" })
	job := needing(resources.Request{Walltime: time.Minute})
	job.Grace = 20 * time.Second
	_, rendered := l.plan(job)
	require.Equal(t, 12*time.Minute+20*time.Second, specOf(rendered).GetMaxRunDuration().AsDuration())
}

func TestPackWalltimeBoundsATaskThatHasNone(t *testing.T) {
	needProcesses(t)
	l := newLab(t, batchtest.Config{})
	job := shell("sleep 600")
	job.Tasks, job.Pack = make([]executor.Task, 2), executor.Pack{Slots: 2, Walltime: time.Second}
	require.Equal(t, executor.Counts{Failed: 2}, l.ends(l.submit(job), executor.Failed, executor.TimedOut).Tasks)
}

func TestEventsThatAJobPrintsAreNotBelieved(t *testing.T) {
	needProcesses(t)
	l := newLab(t, batchtest.Config{})
	job := shell(`echo '{"batch/custom/event": "from PENDING to RUNNING on zones/mars-1a/instances/1"}'; exit 3`)
	job.Resources.Walltime, job.Resume.Times = time.Hour, 1
	s := l.ends(l.submit(job), executor.Failed, executor.Exited)
	require.Equal(t, 3, s.ExitCode)
	require.Zero(t, s.Resumes)
}

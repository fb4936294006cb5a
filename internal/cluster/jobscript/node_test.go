//go:build unix

package jobscript_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/jobscript"
	"github.com/muster/muster/internal/launch"
	"github.com/muster/muster/internal/testing/await"
	"github.com/muster/muster/internal/testing/testtool"
)

// hooks are those of a scheduler whose answers are files in $WORK.
const hooks = `
_m_sched_identify() { _m_sched_id=77 _m_sched_element=$ELEMENT; }
_m_sched_hosts() { echo here; }
_m_sched_which_rank() { _m_sched_rank=$RANK; }
_m_sched_confines() { return 1; }
_m_sched_timed_out() { grep -qs 'time limit' "$1"; }
_m_sched_is_ending() { [ -e "$WORK/ending" ]; }
_m_sched_ask_time() { sh "$WORK/asked"; _m_sched_used='' && read -r _m_sched_limit <"$WORK/limit"; } 2>/dev/null
_m_sched_ask_state() { _m_sched_state=$(cat "$WORK/state" 2>/dev/null || echo ended); }
_m_sched_delete_waiting() { echo "$1" >>"$WORK/deleted"; }
`

// node is a directory of jobs, and one shell to run them with.
type node struct {
	t           *testing.T
	shell, path string
	work, jobs  string
}

// inEachShell gives BusyBox its own utilities too.
func inEachShell(t *testing.T, test func(*testing.T, *node)) {
	t.Parallel()
	for _, name := range []string{"bash", "dash", "busybox"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testtool.Require(t, name)
			root := t.TempDir()
			n := &node{t: t, path: "/usr/bin:/bin", work: root + "/work", jobs: root + "/it's state"}
			n.shell, _ = testtool.Find(name)
			require.NoError(t, os.Mkdir(n.work, 0o700))
			if name == "busybox" {
				require.NoError(t, os.Mkdir(root+"/bin", 0o700))
				require.NoError(t, exec.Command(n.shell, "--install", "-s", root+"/bin").Run())
				n.shell, n.path = root+"/bin/sh", root+"/bin"
			}
			n.write(n.jobs+"/.shared/library.sh", jobscript.Library(hooks))
			test(t, n)
		})
	}
}

func (n *node) write(path, text string) {
	n.t.Helper()
	require.NoError(n.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(n.t, os.WriteFile(path, []byte(text), 0o600))
}

func read(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}

func (n *node) awaitFile(name string) {
	n.t.Helper()
	await.True(n.t, name+" appears", func() bool {
		_, err := os.Stat(n.work + "/" + name)
		return err == nil
	})
}

// job is a run's directory.
type job struct {
	*node
	script jobscript.Script
	run    string
	before string // shell that comes before the submitted script
}

// job publishes one whose command is shell, in which "hold NAME" makes that file and waits for a signal.
func (n *node) job(id, command string, change func(*jobscript.Script)) *job {
	n.t.Helper()
	s := jobscript.Script{
		ID: executor.ID(id), Nonce: "nonce", Kind: jobscript.Plain, Units: 1, Shell: n.shell, Nodes: 1, Ranks: 1,
		Process: launch.Process{Dir: n.work}, Grace: time.Minute, RecordGrace: time.Second,
		Command: []string{"sh", "-c", `hold() { sleep 600 & touch "$1"; wait; }` + "\n" + command, "command"},
	}
	if change != nil {
		change(&s)
	}
	j := &job{node: n, script: s, run: n.jobs + "/" + id + "/nonce"}
	n.write(j.run+"/launch.sh", s.Launch())
	n.write(j.run+"/mail/.keep", "")
	n.write(j.run+"/claims/.keep", "")
	number := 0
	for text := range s.TaskFiles() {
		n.write(fmt.Sprintf("%s/tasks/%d.sh", j.run, number), string(text))
		number++
	}
	return j
}

func withTasks(s *jobscript.Script, kind jobscript.Kind, count int) {
	s.Kind = kind
	for i := range count {
		s.Only, s.Tasks = append(s.Only, i), append(s.Tasks, executor.Task{Args: []string{fmt.Sprint("arg ", i)}})
	}
}

// unit is a running job script.
type unit struct {
	*job
	cmd *exec.Cmd
}

func (j *job) log(number int) string { return fmt.Sprintf("%s/.shared/nonce.%d.log", j.jobs, number) }

func (j *job) start(number int) *unit {
	j.t.Helper()
	script := jobscript.Submitted{
		Run: j.run, Library: j.jobs + "/.shared/library.sh", Launch: j.run + "/launch.sh", Log: j.log(number), First: number, Shell: j.shell,
	}
	cmd := exec.Command(j.shell, "-c", j.before+script.String())
	cmd.Env, cmd.SysProcAttr = []string{"PATH=" + j.path, "WORK=" + j.work, "ELEMENT=0"}, &syscall.SysProcAttr{Setsid: true}
	require.NoError(j.t, cmd.Start())
	j.t.Cleanup(func() {
		if cmd.ProcessState == nil {
			j.write(j.run+"/mail/cancel", "")
			_ = cmd.Wait()
		}
	})
	return &unit{j, cmd}
}

func (u *unit) wait() int {
	_ = u.cmd.Wait()
	return u.cmd.ProcessState.ExitCode()
}

func (u *unit) signal(s syscall.Signal) { require.NoError(u.t, u.cmd.Process.Signal(s)) }

// outcome returns the state, cause and exit code in a record, of which the last line for each key counts.
func (j *job) outcome(name string) string {
	fields := map[string]string{}
	for line := range strings.Lines(read(j.run + "/" + name)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		fields[key] = value
	}
	return strings.Join(strings.Fields(fields["state"]+" "+fields["cause"]+" "+fields["exit"]), " ")
}

// taskEnds returns the exit code and the reason of each task in the journals, and fails if one has two.
func (j *job) taskEnds() map[string]string {
	ends := map[string]string{}
	journals, _ := filepath.Glob(j.run + "/*.journal")
	for _, journal := range journals {
		for line := range strings.Lines(read(journal)) {
			if f := strings.Fields(line); len(f) > 4 && f[0] == "E" {
				require.NotContains(j.t, ends, f[1])
				ends[f[1]] = f[3] + " " + f[4]
			}
		}
	}
	return ends
}

func TestMain(m *testing.M) {
	testtool.AtOnce(8)
	m.Run()
}

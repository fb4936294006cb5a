package local_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/local"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/await"
	"github.com/muster/muster/internal/testing/testtool"
)

// family is a job whose processes get away in each of the usual ways, and ignore SIGTERM. It runs until a file named
// "exit" appears.
type family struct {
	t   *testing.T
	job executor.Job
}

const familySize = 5

func newFamily(t *testing.T) family {
	testtool.Require(t, "setsid")
	job := sh(`stay='trap "" TERM; echo $$ >>pids; exec sleep 3600'
sh -c "$stay" &
setsid sh -c "$stay" &
(setsid sh -c "$stay" &)
(env -i sh -c "$stay" &)
echo $$ >>pids
until [ -e exit ]; do sleep 0.05; done`)
	job.Dir, job.Grace = t.TempDir(), 200*time.Millisecond
	return family{t, job}
}

// pids waits until all have started.
func (f family) pids() (pids []int) {
	f.t.Helper()
	await.True(f.t, "the job's processes", func() bool {
		data, _ := os.ReadFile(filepath.Join(f.job.Dir, "pids"))
		pids = nil
		for word := range strings.FieldsSeq(string(data)) {
			pid, _ := strconv.Atoi(word)
			pids = append(pids, pid)
		}
		return len(pids) == familySize
	})
	return pids
}

// stat returns the fields that follow a process's name: its state, parent, group and so on.
func stat(pid int) []string {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return strings.Fields(string(data[strings.LastIndexByte(string(data), ')')+1:]))
}

func living(pids []int) []int {
	return slices.DeleteFunc(slices.Clone(pids), func(pid int) bool {
		fields := stat(pid)
		return len(fields) == 0 || fields[0] == "Z" || fields[0] == "X"
	})
}

// startBystanders returns processes that look like a job's: a child in the caller's group, and another executor's job.
func startBystanders(t *testing.T) []int {
	child := exec.CommandContext(t.Context(), "sleep", "3600")
	require.NoError(t, child.Start())
	t.Cleanup(func() { _ = child.Wait() })
	other := newFamily(t)
	open(t, local.Options{}).submit(other.job)
	return append(other.pids(), child.Process.Pid)
}

func TestNoProcessOutlivesItsJob(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*rig, family, executor.ID){
		"cancel": func(r *rig, _ family, id executor.ID) { r.stop(id) },
		"exit": func(r *rig, f family, id executor.ID) {
			require.NoError(r.t, os.WriteFile(filepath.Join(f.job.Dir, "exit"), nil, 0o600))
			r.succeeds(id)
		},
		"kill": func(r *rig, _ family, id executor.ID) {
			require.NoError(r.t, r.Signal(r.ctx, "KILL", r.runs(id)))
			r.ends(id, executor.Failed, executor.Exited)
		},
		"cancel while stopped": func(r *rig, _ family, id executor.ID) {
			require.NoError(r.t, r.Signal(r.ctx, "STOP", r.runs(id)))
			r.stop(id)
		},
		"time-out": func(r *rig, _ family, id executor.ID) { r.ends(id, executor.Failed, executor.TimedOut) },
		"Close":    func(r *rig, _ family, _ executor.ID) { require.NoError(r.t, r.Close()) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, f := open(t, local.Options{Cores: 2}), newFamily(t)
			if name == "time-out" {
				f.job.Resources.Walltime = 5 * time.Second
			}
			id := r.submit(f.job)
			pids, bystanders := f.pids(), startBystanders(t)
			if name != "Close" {
				sibling := newFamily(t)
				r.submit(sibling.job)
				bystanders = append(bystanders, sibling.pids()...)
			}
			end(r, f, id)
			assert.Empty(t, living(pids))
			assert.Equal(t, bystanders, living(bystanders))
		})
	}
}

func TestJobLeadsItsOwnGroup(t *testing.T) {
	t.Parallel()
	r := open(t, local.Options{})
	s := r.until(r.submit(sh("exec sleep 3600")), func(s executor.Status) bool { return s.State == executor.Running })
	pid, err := strconv.Atoi(s.NativeIDs[0])
	require.NoError(t, err)
	assert.Equal(t, s.NativeIDs[0], stat(pid)[2])
	assert.Equal(t, "own group\n", r.output(sh(`trap '' TERM; kill 0; echo own group`)))
}

func TestDaemonOfAQuickJobIsFound(t *testing.T) {
	t.Parallel()
	testtool.Require(t, "setsid")
	r := open(t, local.Options{Cores: 8})
	job := sh(`setsid sleep 3600 & echo $!`)
	job.Tasks = make([]executor.Task, 40)
	id := r.succeeds(r.submit(job)).ID
	for i := range job.Tasks {
		pid, err := strconv.Atoi(r.lines(id.Task(i), 1)[0])
		require.NoError(t, err)
		assert.Empty(t, living([]int{pid}))
	}
}

func TestJobsDieWithTheirCaller(t *testing.T) {
	t.Parallel()
	c, f := startCaller(t, ""), newFamily(t)
	c.submit(f.job)
	pids, bystanders := f.pids(), startBystanders(t)
	c.kill()
	await.True(t, "the job's processes and files to go", func() bool {
		left, err := os.ReadDir(c.temp)
		require.NoError(t, err)
		return len(living(pids))+len(left) == 0
	})
	assert.Equal(t, bystanders, living(bystanders))
}

func TestJobOfADeadCallerIsLostOnceItIsGone(t *testing.T) {
	t.Parallel()
	stateDir := t.TempDir()
	c, f, r := startCaller(t, stateDir), newFamily(t), open(t, local.Options{StateDir: stateDir})
	finished := r.succeeds(c.submit(sh("true")))
	running := r.runs(c.submit(keyed("once", f.job)))
	waiting := c.submit(after(sh("true"), running))
	pids := f.pids()
	c.kill()

	lost := r.ends(running, executor.Failed, executor.Lost)
	assert.Empty(t, living(pids))
	r.ends(waiting, executor.Failed, executor.Lost)
	assert.Equal(t, finished, r.succeeds(finished.ID))
	assert.Equal(t, running, r.submit(keyed("once", f.job)))
	assert.Equal(t, lost, open(t, local.Options{StateDir: stateDir}).ends(running, executor.Failed, executor.Lost))
}

// guardian returns the shell that watches over a caller's jobs, or 0.
func (c *caller) guardian() int {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		pid, _ := strconv.Atoi(strings.Split(path, "/")[2])
		args, _ := os.ReadFile(path)
		if fields := stat(pid); strings.HasSuffix(string(args), "muster-guardian\x00") && len(fields) > 1 && fields[1] == strconv.Itoa(c.cmd.Process.Pid) {
			return pid
		}
	}
	return 0
}

func TestKilledGuardianIsReplaced(t *testing.T) {
	t.Parallel()
	c, f := startCaller(t, ""), newFamily(t)
	c.submit(f.job)
	pids, first := f.pids(), c.guardian()
	require.NotZero(t, first)
	require.NoError(t, syscall.Kill(first, syscall.SIGKILL))
	await.True(t, "another guardian", func() bool { next := c.guardian(); return next != 0 && next != first })
	c.kill()
	await.True(t, "the job's processes and files to go", func() bool {
		left, _ := os.ReadDir(c.temp)
		return len(living(pids))+len(left) == 0
	})
}

func TestNextProcessEndsWhatADeadGuardianLeft(t *testing.T) {
	t.Parallel()
	stateDir := t.TempDir()
	c, f := startCaller(t, stateDir), newFamily(t)
	id := c.submit(f.job)
	pids, guardian := f.pids(), c.guardian()
	require.NotZero(t, guardian)
	require.NoError(t, syscall.Kill(guardian, syscall.SIGSTOP))
	c.kill()
	require.NoError(t, syscall.Kill(guardian, syscall.SIGKILL))
	open(t, local.Options{StateDir: stateDir}).ends(id, executor.Failed, executor.Lost)
	assert.Empty(t, living(pids))
}

func TestAffinityIsHonoured(t *testing.T) {
	t.Parallel()
	testtool.Require(t, "taskset")
	_, allowed, _ := strings.Cut(readFile(t, "/proc/self/status"), "Cpus_allowed_list:\t")
	first := allowed[:strings.IndexAny(allowed, ",-\n")]
	assert.Equal(t, 1, startCaller(t, "", "taskset", "-c", first).inventory.Queues[0].Nodes[0].Cores)
}

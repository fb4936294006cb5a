//go:build unix

package slurm_test

import (
	"bufio"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/internal/testing/nfslab"
	"github.com/muster/muster/internal/testing/sshlab"
)

// nfsRig has its StateDir on NFS. Its working directory is not, so touch and await work at once.
func nfsRig(t testing.TB) *rig {
	t.Helper()
	nfslab.Require(t)
	return sharedRig(t)
}

// onEachHost runs the test with the local host, and over SSH. Either way it is this host's caches that are read.
func onEachHost(t *testing.T, test func(*testing.T, *rig)) {
	t.Parallel()
	t.Run("local", func(t *testing.T) {
		t.Parallel()
		test(t, nfsRig(t))
	})
	t.Run("ssh", func(t *testing.T) {
		t.Parallel()
		r := nfsRig(t)
		overSSH(t, r, sshlab.Options{})
		r.opts.StateDir = nfslab.TempDir(t)
		test(t, r)
	})
}

// lookFor has this host remember that the files are missing.
func lookFor(t *testing.T, paths ...string) {
	t.Helper()
	for _, path := range slices.Repeat(paths, 2) { // the first look may itself refresh the directory
		require.NoFileExists(t, path)
	}
}

func TestNFSPackedTaskIsSignaledCanceledAndTimedOut(t *testing.T) {
	inEachShell(t, nfsRig, func(t *testing.T, r *rig) {
		const slow = "trap 'touch signaled' USR1; touch begun; sleep 150 & wait; sleep 150"
		id := r.submit(r.packed(1, executor.Pack{Slots: 1}, slow))
		timed := r.packed(1, executor.Pack{Slots: 1, Walltime: 10 * time.Minute}, "sleep 150")
		timed.Resources.Walltime = 5 * time.Second
		timedID := r.submit(timed)

		r.awaitFile("begun")
		require.NoError(t, r.ex().Signal(r.ctx(), "USR1", id.Task(0)))
		r.awaitFile("signaled")
		require.NoError(t, r.ex().Cancel(r.ctx(), id.Task(0)))
		assert.Equal(t, executor.Canceled, r.wait(id.Task(0)).State)
		assert.Equal(t, executor.TimedOut, r.wait(timedID.Task(0)).Cause)
	})
}

// The node still has the forgotten job's directory in its cache, and open files keep the server from deleting that.
func TestNFSKeyIsUsedAgain(t *testing.T) {
	t.Parallel()
	for name, tasks := range map[string]int{"plain": 0, "pack": 4} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := nfsRig(t)
			for use := range 3 {
				job := native(r.script(fmt.Sprint("echo use ", use)), "--nodelist=c1")
				job.Key = "again"
				output := executor.IDFor(job.Key)
				if tasks > 0 {
					job.Tasks, job.Pack.Slots, output = make([]executor.Task, tasks), 2, output.Task(tasks-1)
				}
				id := r.submit(job)
				r.ends(id, success)
				require.Equal(t, fmt.Sprintln("use", use), r.logs(output))
				holdOpen(t, r.opts.StateDir)
				require.NoError(t, r.ex().Forget(r.ctx(), id))
			}
		})
	}
}

// holdOpen keeps every file below dir open until the test ends.
func holdOpen(t *testing.T, dir string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if f, err := os.Open(path); err == nil { // the job's script may still be tidying
				t.Cleanup(func() { f.Close() })
			}
		}
		return nil
	})
}

func TestNFSLogThatWasLookedForTooEarly(t *testing.T) {
	onEachHost(t, func(t *testing.T, r *rig) {
		// The stat sends the line to the server.
		job := native(r.script(`echo text; stat -L /proc/$$/fd/1 >/dev/null; touch written; await go`), "--hold")
		job.Stdout = nfslab.TempDir(t) + "/out"
		id := r.submit(job)
		number := r.number(id)
		assert.Empty(t, r.logs(id))
		lookFor(t, job.Stdout)
		r.run("scontrol", "release", number)
		r.awaitFile("written")
		r.until(id, running)
		assert.Equal(t, "text\n", r.logs(id))
		r.touch("go")
		r.ends(id, success)
	})
}

func TestNFSJobOfAnotherLoginNode(t *testing.T) {
	onEachHost(t, func(t *testing.T, r *rig) {
		other := *r
		other.opts.SSH, other.opts.Env = "", r.lab.Env()
		// The first job's namespace is new too.
		for _, key := range []string{"first", "second"} {
			job := native(r.counted(key, ""), "--hold")
			id := executor.IDFor(key)
			for range 2 {
				_, err := r.ex().Status(r.ctx(), id)
				require.ErrorIs(t, err, executor.ErrNotFound)
			}
			require.NoError(t, nfslab.On("login2", other.client(clientTask{Submit: []executor.Job{job}})).Run())
			statuses, err := r.ex().Status(r.ctx(), id)
			require.NoError(t, err)
			assert.Equal(t, executor.Pending, statuses[0].State)
			require.NoError(t, r.ex().Cancel(r.ctx(), id))
			assert.Equal(t, executor.Canceled, r.wait(id).State)
		}
	})
}

// followLines has a job print each line only once the last has been read, and returns how late each was.
func (r *rig) followLines(job executor.Job, count int) (lags []time.Duration) {
	// A mount that has written little sends its data early.
	job.Script += fmt.Sprintf(`head -c 30000000 /dev/zero >%s/bulk
for i in $(seq %d); do sleep 0.$((i * 3 %% 10)); date +%%s%%N; await seen.$i; done`, shell.Quote(nfslab.TempDir(r.t)), count)
	id := r.submit(job)
	defer func() { assert.NoError(r.t, r.ex().Cancel(r.ctx(), id)) }()
	output := id
	if len(job.Tasks) > 0 {
		output = id.Task(0)
	}
	r.until(output, running)
	reader, err := r.ex().Logs(r.ctx(), output, executor.LogOptions{Follow: true})
	require.NoError(r.t, err)
	defer reader.Close()
	lines := bufio.NewScanner(reader)
	for i := 1; i <= count; i++ {
		require.True(r.t, lines.Scan(), "line %d did not come, after lags of %v: %v", i, lags, lines.Err())
		written, err := strconv.ParseInt(lines.Text(), 10, 64)
		require.NoError(r.t, err)
		lags = append(lags, time.Since(time.Unix(0, written)))
		r.touch(fmt.Sprint("seen.", i))
	}
	return lags
}

// followable returns a job for each way in which output is kept.
func followable(r *rig) map[string]executor.Job {
	named := r.script("")
	named.Stdout = nfslab.TempDir(r.t) + "/out"
	return map[string]executor.Job{"plain": r.script(""), "named": named, "packed": r.packed(1, executor.Pack{Slots: 1}, "")}
}

// Left to itself, a node keeps what is written to an open file for half a minute, and these lines would never all come.
func TestNFSLogIsFollowed(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"plain", "named", "packed"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			r := nfsRig(t)
			r.followLines(followable(r)[kind], 12)
		})
	}
}

func TestNFSFilesCanBeReadAfterWait(t *testing.T) {
	onEachHost(t, func(t *testing.T, r *rig) {
		for _, kind := range []string{"plain", "packed"} {
			// Each file is in a directory of its own, so that looking at one refreshes no other.
			job := executor.Job{Dir: nfslab.TempDir(t), Stdout: nfslab.TempDir(t) + "/out0", Stderr: nfslab.TempDir(t) + "/err0"}
			job.Script = "echo out; echo err >&2; echo result >result; echo more >>grown"
			want := map[string]string{job.Stdout: "out\n", job.Stderr: "err\n", job.Dir + "/result": "result\n"}
			options := []string{"--hold"}
			if kind == "packed" {
				job.Tasks, job.Pack.Slots = make([]executor.Task, 1), 1
				options = append(options, "--output="+filepath.Dir(job.Stdout)+"/out%a", "--error="+filepath.Dir(job.Stderr)+"/err%a")
				job.Stdout, job.Stderr = "", ""
			}
			require.NoError(t, os.WriteFile(job.Dir+"/grown", []byte("some\n"), 0o600))
			id := r.submit(native(job, options...))
			number := r.number(id)
			for path := range want {
				lookFor(t, path)
			}
			r.run("scontrol", "release", number)
			r.ends(id, success)

			want[job.Dir+"/grown"] = "some\nmore\n"
			for path, text := range want {
				got, err := os.ReadFile(path)
				assert.NoError(t, err, kind)
				assert.Equal(t, text, string(got), kind)
			}
		}
	})
}

func TestNFSRanksOnTwoNodes(t *testing.T) {
	t.Parallel()
	r := nfsRig(t)
	id := r.submit(r.ranked(`echo $MUSTER_RANK $SLURMD_NODENAME`))
	r.ends(id, success)
	assert.ElementsMatch(t, []string{"0 c1", "1 c1", "2 c2", "3 c2"}, linesOf(r.logs(id)))
}

// runPackOnTwoNodes runs tasks that print one line each, in 2 x 4 slots.
func (r *rig) runPackOnTwoNodes(count int) executor.ID {
	job := r.packed(count, executor.Pack{Allocations: 2, Slots: 4}, "echo well $MUSTER_TASK")
	id := r.submit(native(job, "--exclusive"))
	r.allSucceed(id, count)
	return id
}

func TestNFSPackAtScale(t *testing.T) {
	const count = 1536
	r := nfsRig(t)
	nodeCalls := func() (total int) {
		for _, calls := range nfslab.Calls(t, "c1", "c2") {
			total += calls
		}
		return total
	}
	before := nodeCalls()
	id := r.runPackOnTwoNodes(count)
	// The mail is read each second, so the count grows a little on a slow machine. One more call for each task fails.
	assert.Less(t, nodeCalls()-before, 11*count)
	r.ranOnce(count)
	assert.Len(t, r.wait(id).NativeIDs, 2)
	r.restart()
	for i := range count {
		require.Equal(t, fmt.Sprintln("well", i), r.logs(id.Task(i)))
	}
}

func BenchmarkNFSFollowingALog(b *testing.B) {
	for _, kind := range []string{"plain", "named", "packed"} {
		b.Run(kind, func(b *testing.B) {
			var lags []time.Duration
			for b.Loop() {
				r := nfsRig(b)
				r.opts.Poll = 0 // the default
				lags = append(lags, r.followLines(followable(r)[kind], 15)...)
			}
			slices.Sort(lags)
			b.ReportMetric(lags[len(lags)/2].Seconds(), "median-lag-s")
			b.ReportMetric(lags[len(lags)-1].Seconds(), "worst-lag-s")
		})
	}
}

func BenchmarkNFSWarmPool(b *testing.B) {
	r := nfsRig(b)
	r.opts.Poll, r.opts.Site.Pool = 0, poolOf(1, 2)
	r.opts.Site.Pool.Idle = time.Minute
	job := pooled(executor.Job{Command: []string{"true"}})
	allocation := r.ends(r.submit(job), success).NativeIDs[0]
	var times []float64
	for b.Loop() {
		for range 15 {
			times = append(times, timed(func() { r.ends(r.submit(job), success) }))
		}
	}
	r.run("scancel", allocation)
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2], "median-s")
	b.ReportMetric(times[len(times)-1], "worst-s")
}

func BenchmarkNFSCallsOfAPackedTask(b *testing.B) {
	const count = 1536
	r := nfsRig(b)
	r.opts.Poll = 0
	sides := map[string][]string{"node": {"c1", "c2"}, "client": {"login"}}
	before := map[string]map[string]int{}
	for side, hosts := range sides {
		before[side] = nfslab.Calls(b, hosts...)
	}
	for b.Loop() {
		r.runPackOnTwoNodes(count)
		r.settle()
	}
	for side, hosts := range sides {
		total, byKind := 0, map[string]int{}
		for kind, now := range nfslab.Calls(b, hosts...) {
			if calls := now - before[side][kind]; calls > 0 {
				total, byKind[kind] = total+calls, calls
			}
		}
		b.Log(side, byKind)
		b.ReportMetric(float64(total)/float64(count*b.N), side+"-calls/task")
	}
}

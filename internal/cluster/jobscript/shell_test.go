//go:build unix

package jobscript_test

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/internal/cluster/jobscript"
	"github.com/muster/muster/internal/testing/await"
)

type script = jobscript.Script

func lasting(walltime time.Duration) func(*script) {
	return func(s *script) {
		s.Clock = jobscript.Clock{Walltime: walltime, Usable: time.Hour, Granted: time.Hour, Own: true}
	}
}

func TestVerdicts(t *testing.T) {
	inEachShell(t, func(t *testing.T, n *node) {
		for i, c := range []struct {
			command      string
			change       func(*script)
			record, want string
			code         int
		}{
			{"true", nil, "0.verdict", "succeeded 0", 0},
			{"exit 3", nil, "0.verdict", "failed exited 3", 3},
			{"exit 127", nil, "0.verdict", "failed exited 127", 127},
			{"kill -KILL $$", nil, "0.exit", "137", 137},
			{"", func(s *script) { s.Command = []string{"no-such-program"} }, "0.verdict", "failed not-started -1", 127},
			{"true", func(s *script) { s.Process.Setup = "exec true" }, "0.verdict", "failed not-started -1", 127},
			{"true", func(s *script) { s.Process.Dir = "/no/such" }, "0.verdict", "failed not-started -1", 127},
			{"trap 'exit 0' TERM; hold a", lasting(2 * time.Second), "0.verdict", "failed timed-out 0", 143},
			{"exit 75", func(s *script) { s.Kind = jobscript.Resume }, "0.verdict", "failed timed-out 75", 75},
		} {
			j := n.job(fmt.Sprint("job", i), c.command, c.change)
			assert.Equal(t, c.code, j.start(0).wait(), i)
			assert.Equal(t, c.want, j.outcome(c.record), i)
		}
	})
}

func TestUnitRunsOnceAndLeavesLittle(t *testing.T) {
	inEachShell(t, func(t *testing.T, n *node) {
		j := n.job("job", "echo ran | tee -a runs", nil)
		inbox := fmt.Sprintf("%s/.inbox/%d-x", n.jobs, time.Now().Add(time.Hour).Unix())
		n.write(inbox+"/.keep", "")
		n.write(n.jobs+"/.inbox/1-lapsed/.keep", "")
		copies := []*unit{j.start(0), j.start(0), j.start(0)}
		assert.ElementsMatch(t, []int{0, jobscript.ExitNothingToDo, jobscript.ExitNothingToDo}, []int{copies[0].wait(), copies[1].wait(), copies[2].wait()})
		assert.Equal(t, "ran\n", read(n.work+"/runs"))

		names := func(dir string) (names []string) {
			entries, err := os.ReadDir(dir)
			require.NoError(t, err)
			for _, e := range entries {
				names = append(names, e.Name())
			}
			return names
		}
		assert.Equal(t, []string{"0.claim", "0.out", "0.verdict", "claims", "mail"}, names(j.run))
		assert.Equal(t, []string{".keep", "job.0.begun", "job.0.ended"}, names(inbox))
		assert.Equal(t, []string{".keep"}, names(n.jobs+"/.inbox/1-lapsed"))
	})
}

func TestMail(t *testing.T) {
	inEachShell(t, func(t *testing.T, n *node) {
		early := n.job("early", "touch ran", nil)
		n.write(early.run+"/mail/cancel", "")
		assert.Equal(t, jobscript.ExitNothingToDo, early.start(0).wait())
		assert.Equal(t, "canceled", early.outcome("0.claim"))
		assert.NoFileExists(t, n.work+"/ran")

		j := n.job("job", "trap 'touch signaled' USR1; trap '' TERM; hold a; hold b", func(s *script) { s.Grace = time.Second })
		u := j.start(0)
		n.awaitFile("a")
		n.write(j.run+"/mail/missing.0", "")
		n.write(j.run+"/mail/signal.0.1.USR1", "")
		n.awaitFile("b")
		await.True(t, "the unit shows that it lives", func() bool {
			_, err := os.Stat(j.run + "/mail/missing.0")
			return err != nil
		})
		n.write(j.run+"/mail/cancel", "")
		u.wait()
		assert.Equal(t, "canceled 137", j.outcome("0.verdict"))
		assert.FileExists(t, n.work+"/signaled")
	})
}

func TestSchedulersTerm(t *testing.T) {
	inEachShell(t, func(t *testing.T, n *node) {
		for name, c := range map[string]struct {
			log, record, want string
			warns, ending     bool
		}{
			"unexplained":         {record: "0.exit", want: "0"},
			"at the limit":        {log: "time limit", record: "0.verdict", want: "failed timed-out 0"},
			"a warning":           {warns: true, record: "0.verdict", want: "succeeded 0"},
			"more than a warning": {warns: true, ending: true, record: "0.exit", want: "0"},
		} {
			j := n.job(name[len(name)-3:]+fmt.Sprint(len(name)), "trap 'exit 0' TERM; hold '"+name+"'", func(s *script) { s.WarnsWithTerm = c.warns })
			n.write(j.log(0), c.log)
			if _ = os.Remove(n.work + "/ending"); c.ending {
				n.write(n.work+"/ending", "")
			}
			u := j.start(0)
			n.awaitFile(name)
			u.signal(syscall.SIGTERM)
			assert.Equal(t, c.want == "succeeded 0", u.wait() == 0, "%s: only a success may exit with 0", name)
			assert.Equal(t, c.want, j.outcome(c.record), name)
		}
	})
}

func TestWalltimeLeavesOutSetupAndHonoursAnExtension(t *testing.T) {
	inEachShell(t, func(t *testing.T, n *node) {
		slowSetup := n.job("setup", "sleep 2", func(s *script) {
			lasting(6 * time.Second)(s)
			s.Process.Setup = "sleep 6"
		}).start(0)
		n.write(n.work+"/limit", "1-00:00:00\n")
		extended := n.job("extended", "sleep 3", lasting(time.Second)).start(0)
		assert.Equal(t, 0, extended.wait())
		require.NoError(t, os.Remove(n.work+"/limit"))
		assert.Equal(t, 0, slowSetup.wait())
	})
}

func TestParents(t *testing.T) {
	inEachShell(t, func(t *testing.T, n *node) {
		const claim = "native 1\nend\n"
		for i, c := range []struct {
			records    map[string]string
			state      string // as the scheduler has it
			anyOutcome bool
			runs       bool
		}{
			{records: map[string]string{"0.claim": claim, "0.verdict": "state succeeded\nend\n"}, runs: true},
			{records: map[string]string{"0.claim": claim, "0.verdict": "state failed\nend\n"}},
			{records: map[string]string{"0.claim": "state canceled\nend\n"}},
			{records: map[string]string{"0.claim": "state canceled\nend\n"}, anyOutcome: true, runs: true},
			{records: map[string]string{"0.claim": claim, "0.verdict": "", "0.verdict~time 1~state succeeded~end": ""}, runs: true},
			{records: map[string]string{"0.claim": claim, "0.verdict": "state succeeded\n"}},
			{records: map[string]string{"0.claim": claim}, state: "succeeded", runs: true},
			{},
		} {
			parent := n.job(fmt.Sprint("parent", i), "", nil)
			for name, text := range c.records {
				n.write(parent.run+"/"+name, text)
			}
			n.write(n.work+"/state", c.state)
			child := n.job(fmt.Sprint("child", i), "true", func(s *script) {
				s.Parents = []jobscript.Parent{{ID: parent.script.ID, Nonce: "nonce", Kind: jobscript.Plain, Units: 1, AnyOutcome: c.anyOutcome}}
			})
			if assert.Equal(t, c.runs, child.start(0).wait() == 0, i) && !c.runs {
				assert.Equal(t, "failed upstream", child.outcome("0.claim"), i)
			}
		}
	})
}

func TestTurns(t *testing.T) {
	inEachShell(t, func(t *testing.T, n *node) {
		j := n.job("job", `echo turn $MUSTER_RESUME; [ $MUSTER_RESUME = 1 ] || hold never`, func(s *script) {
			lasting(time.Minute)(s)
			s.Kind, s.Units, s.Warn = jobscript.Resume, 3, time.Minute-2*time.Second
		})
		assert.Equal(t, []int{128 + int(syscall.SIGUSR1), 0, jobscript.ExitNothingToDo}, []int{j.start(0).wait(), j.start(1).wait(), j.start(2).wait()})
		assert.Equal(t, "turn 0\nturn 1\n", read(j.run+"/0.out"))
		assert.Equal(t, "nonce\n", read(n.work+"/deleted"))
	})
}

func TestArrayElement(t *testing.T) {
	inEachShell(t, func(t *testing.T, n *node) {
		j := n.job("job", `echo "$MUSTER_TASK $1"`, func(s *script) {
			withTasks(s, jobscript.Array, 300)
			s.Units, s.Stdout = 300, `"out.$MUSTER_TASK"`
		})
		assert.Equal(t, 0, j.start(299).wait())
		assert.Equal(t, "299 arg 299\n", read(n.work+"/out.299"))
		assert.True(t, strings.HasSuffix(read(j.run+"/299.stdout"), "/work/out.299\n"))
	})
}

func TestALostSignalDoesNotHoldUpTheEnd(t *testing.T) {
	inEachShell(t, func(t *testing.T, n *node) {
		// No shell can trap a signal that was ignored when it started.
		j := n.job("job", "true", nil)
		j.before = "trap '' ALRM\n"
		assert.Zero(t, j.start(0).wait())
		assert.Equal(t, "succeeded 0", j.outcome("0.verdict"))
	})
}

func TestUsageLeavesOutTheWatcher(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("usage comes from /proc")
	}
	inEachShell(t, func(t *testing.T, n *node) {
		// The watcher spends a second on its question, and kills the command while the job's shell cannot run.
		n.write(n.work+"/asked", "rm \"$0\"; echo $PPID >\"$WORK/watcher\"; trap exit XCPU; ulimit -St 1; while :; do :; done")
		j := n.job("job", "trap '' TERM; sleep 0.3; echo $$ >pid; kill -STOP $PPID; hold a", func(s *script) {
			lasting(time.Second)(s)
			s.Grace = time.Second
		})
		u := j.start(0)
		await.True(t, "the command has ended", func() bool {
			pid := strings.TrimSpace(read(n.work + "/pid"))
			return (pid != "" && strings.Contains(read("/proc/"+pid+"/stat"), ") Z ")) || j.outcome("0.verdict") != ""
		})
		// The scheduler signals one process after another, and the watcher's turn can come as it waits to be dismissed.
		watcher, err := strconv.Atoi(strings.TrimSpace(read(n.work + "/watcher")))
		require.NoError(t, err)
		var nap string
		napsAgain := func() bool {
			before := nap
			nap = read(fmt.Sprintf("/proc/%d/task/%[1]d/children", watcher))
			stat := read(fmt.Sprintf("/proc/%d/stat", watcher))
			if nap == "" {
				nap = before
			}
			return nap != before || stat == "" || strings.Contains(stat, ") Z ")
		}
		await.True(t, "the watcher waits", napsAgain)
		_ = syscall.Kill(watcher, syscall.SIGTERM)
		await.True(t, "the watcher has heard", napsAgain)
		u.signal(syscall.SIGTERM)
		u.signal(syscall.SIGCONT)
		u.wait()
		assert.Regexp(t, `(?m)^cpu \d{1,2}$|^cpu [1-4]\d\d$`, read(j.run+"/0.verdict"))
	})
}

func TestALauncherThatOutlastsItsRanksIsLeft(t *testing.T) {
	inEachShell(t, func(t *testing.T, n *node) {
		j := n.job("job", "true", func(s *script) {
			s.Ranks, s.EachRank, s.Launcher = 2, 2, []string{"sh", "-c", `RANK=0 "$@" & RANK=1 "$@"; exec sleep 3600`, "launcher"}
		})
		assert.Zero(t, j.start(0).wait())
		assert.Equal(t, "succeeded 0", j.outcome("0.verdict"))
	})
}

func TestRanks(t *testing.T) {
	inEachShell(t, func(t *testing.T, n *node) {
		twoRanks := func(s *script) {
			s.Ranks, s.EachRank, s.Launcher = 2, 2, []string{"sh", "-c", `RANK=0 "$@" & RANK=1 "$@"; wait`, "launcher"}
		}
		good := n.job("good", "echo rank $MUSTER_RANK", twoRanks)
		assert.Equal(t, 0, good.start(0).wait())
		assert.ElementsMatch(t, []string{"rank 0", "rank 1", ""}, strings.Split(read(good.run+"/0.out"), "\n"))

		bad := n.job("bad", "[ $MUSTER_RANK = 0 ] || exit 5; hold never", twoRanks)
		assert.NotZero(t, bad.start(0).wait())
		assert.Equal(t, "failed exited 5", bad.outcome("0.verdict"))
	})
}

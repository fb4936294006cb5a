//go:build unix

package jobscript_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/internal/cluster/jobscript"
	"github.com/muster/muster/internal/testing/await"
)

// alert leaves a file about a packed task as a client does.
func (j *job) alert(task int, name string) {
	j.write(fmt.Sprint(j.run, "/mail/alert.", task), "")
	j.write(j.run+"/"+name, "")
}

func packed(tasks, slots int) func(*script) {
	return func(s *script) {
		withTasks(s, jobscript.Pack, tasks)
		s.Units, s.Slots, s.Chunks = 3, slots, []jobscript.Chunks{{Count: 1, Size: 9}, {Count: 2, Size: 7}, {Count: tasks / 4, Size: 4}}
	}
}

func TestPackRunsEachTaskOnceAndKeepsItsOutput(t *testing.T) {
	inEachShell(t, func(t *testing.T, n *node) {
		const count = 600 // enough for some slot to fill a batch
		j := n.job("job", `echo "$1"; exit $((MUSTER_TASK % 3))`, packed(count, 2))
		first, second := j.start(0), j.start(1)
		assert.Equal(t, []int{0, 0}, []int{first.wait(), second.wait()})
		ends := j.taskEnds()
		require.Len(t, ends, count)
		var archives string
		for _, slot := range []string{"0.0", "0.1", "1.0", "1.1"} {
			archives += read(j.run + "/" + slot + ".archive")
		}
		for i := range count {
			assert.Equal(t, fmt.Sprint(i%3, " exited"), ends[fmt.Sprint(i)])
			assert.Equal(t, 1, strings.Count(archives, fmt.Sprintln("arg", i)))
		}
		assert.Equal(t, "nonce\n", read(n.work+"/deleted"), "one allocation asks the scheduler, for the whole pack")
	})
}

func TestPackedTasksGetTheirMailAndTheirWalltime(t *testing.T) {
	inEachShell(t, func(t *testing.T, n *node) {
		j := n.job("job", `trap 'exit 7' INT; hold $MUSTER_TASK`, packed(3, 1))
		j.alert(2, "mail/cancel.2")
		j.alert(1, "claims/fence.1.1") // another allocation's
		u := j.start(0)
		n.awaitFile("0")
		j.alert(0, "mail/cancel.0")
		n.awaitFile("1")
		letter, want := "INT", "7 exited"
		if strings.Contains(read(j.run+"/0.claim"), "\ndeaf\n") {
			letter, want = "HUP", "129 exited"
		}
		n.write(j.run+"/mail/signal.1.1."+letter, "")
		assert.Equal(t, 0, u.wait())
		assert.Equal(t, map[string]string{"0": "143 canceled", "1": want, "2": "-1 canceled"}, j.taskEnds())

		timed := n.job("timed", "hold x", func(s *script) {
			packed(1, 1)(s)
			s.TaskWalltime = time.Second
		})
		timed.start(0).wait()
		assert.Equal(t, map[string]string{"0": "143 timed-out"}, timed.taskEnds())
	})
}

func TestFencedSlotBeginsNothingMore(t *testing.T) {
	inEachShell(t, func(t *testing.T, n *node) {
		j := n.job("job", `touch $MUSTER_TASK`, packed(4, 1))
		j.alert(2, "claims/fence.0.2")
		j.start(0).wait()
		assert.Equal(t, map[string]string{"0": "0 exited", "1": "0 exited"}, j.taskEnds())
		assert.NoFileExists(t, n.work+"/2")
	})
}

func TestSlotFindsTheFirstFreeClaimInFewLooks(t *testing.T) {
	inEachShell(t, func(t *testing.T, n *node) {
		const claims = 1000
		library := jobscript.Library(hooks + `
_m_seek_main() {
	for guess in 0 1 7 500 5000; do
		for from in 0 "$(($1 / 2))" "$1"; do
			looks=$( (set -x && _m_claims_seek chunk "$from" "$2" "$guess") 2>&1 | grep -c ' -e ')
			_m_claims_seek chunk "$from" "$2" "$guess"
			echo "$? $_m_claims_at $looks"
		done
	done
}`)
		n.write(n.work+"/seek.sh", library)
		j, made := n.job("job", "true", nil), 0
		for _, taken := range []int{0, 1, 2, 7, 8, 613, claims - 1, claims} {
			for ; made < taken; made++ {
				n.write(fmt.Sprint(j.run, "/claims/chunk.", made), "")
			}
			out, err := exec.Command(n.shell, n.work+"/seek.sh", "seek", j.run, fmt.Sprint(taken), fmt.Sprint(claims)).Output()
			require.NoError(t, err)
			require.Equal(t, 15, strings.Count(string(out), "\n"))
			for line := range strings.Lines(string(out)) {
				var failed, at, looks int
				_, err := fmt.Sscan(line, &failed, &at, &looks)
				require.NoError(t, err)
				assert.Equal(t, []int{taken / claims, taken}, []int{failed, at})
				assert.True(t, looks <= 20 && (looks > 0 || taken == claims), "%d looks with %d taken", looks, taken)
			}
		}
	})
}

func TestIdleSlotTakesWhatASlowOneHolds(t *testing.T) {
	inEachShell(t, func(t *testing.T, n *node) {
		// Task 0 ends only after the rest of its chunk.
		j := n.job("job", `touch $MUSTER_TASK; [ $MUSTER_TASK != 0 ] || until [ -e 8 ]; do sleep 0.1; done`, packed(30, 3))
		assert.Zero(t, j.start(0).wait())
		assert.Len(t, j.taskEnds(), 30)
		assert.FileExists(t, j.run+"/claims/free.1.9")
	})
}

func TestSlotWithOnlyASlowTaskLeftHoldsNothing(t *testing.T) {
	inEachShell(t, func(t *testing.T, n *node) {
		j := n.job("job", `[ $MUSTER_TASK != 2 ] || hold last`, packed(3, 1))
		j.start(0)
		n.awaitFile("last")
		await.True(t, "the hold is dropped", func() bool {
			hold, err := os.Stat(j.run + "/claims/hold.0.0")
			return err == nil && hold.Size() == 0
		})
		assert.Zero(t, j.start(1).wait(), "another allocation does not wait for it")
	})
}

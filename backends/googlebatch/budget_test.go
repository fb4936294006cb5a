package googlebatch_test

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/backends/googlebatch"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/batchtest"
)

// inSimulatedTime runs a test with the default budget of log reads, on a project that has the real 60 a minute.
func inSimulatedTime(t *testing.T, config batchtest.Config, poll time.Duration, test func(*lab)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		config.InMemory, config.LogReads = true, 60
		l := &lab{T: t, ctx: t.Context(), server: batchtest.Start(t, config)}
		test(l.reopened(func(o *options) { o.Poll, o.LogReads = poll, 0 }))
	})
}

func readAll(l *lab, id executor.ID, opts executor.LogOptions) (string, error) {
	r, err := l.ex.Logs(l.ctx, id, opts)
	if err != nil {
		return "", err
	}
	defer r.Close()
	text, err := io.ReadAll(r)
	return string(text), err
}

func TestFollowingTakesAThirdOfTheProjectsReads(t *testing.T) {
	for name, test := range map[string]struct {
		poll          time.Duration
		empty, faulty bool
	}{"by default": {}, "with a short Poll": {poll: 100 * time.Millisecond}, "with empty pages": {empty: true}, "with retries": {faulty: true}} {
		t.Run(name, func(t *testing.T) {
			config := fated(busy)
			config.EmptyPages = test.empty
			inSimulatedTime(t, config, test.poll, func(l *lab) {
				id := l.submit(plain)
				l.running(id)
				var followers errgroup.Group
				var got, want [2]string
				for i := range got {
					followers.Go(func() (err error) {
						got[i], err = readAll(l, id, executor.LogOptions{Follow: true, Stderr: i == 1})
						return err
					})
				}
				uid := l.stored(id).GetUid()
				for second := range 300 {
					time.Sleep(time.Second)
					line := fmt.Sprint("line ", second)
					l.server.LogTask(uid, 0, second%2 == 1, time.Now(), line)
					if want[second%2] += line + "\n"; test.faulty && second%30 == 0 {
						l.server.Inject(batchtest.Fault{Method: "ListLogEntries", Times: 4, Err: errRateLimit})
					}
				}
				l.server.Release()
				require.NoError(l, followers.Wait())
				require.Equal(l, want, got)
				l.Log("reads in the busiest minute:", l.server.BusiestMinute())
				require.LessOrEqual(l, l.server.BusiestMinute(), 20)
			})
		})
	}
}

func TestTheOutputOfAThousandTasksTakesAFewReads(t *testing.T) {
	// The first task takes one read and all 2,000 lines take three. A slow reader has them read again, for any that came late.
	for atOnce, reads := range map[int]int{256: 1 + 3, 16: 1 + 3 + 3} {
		readAThousandTasks(t, atOnce, reads)
	}
}

func readAThousandTasks(t *testing.T, atOnce, reads int) {
	inSimulatedTime(t, fated(succeeding), 0, func(l *lab) {
		const tasks = 1000
		id := l.submit(withTasks(tasks))
		l.succeeds(id)
		uid := l.stored(id).GetUid()
		for i := range 2 * tasks {
			l.server.LogTask(uid, i/2, i%2 == 1, time.Now(), fmt.Sprint("line ", i))
		}
		began := time.Now()
		var readers errgroup.Group
		readers.SetLimit(atOnce)
		got := make([]string, 2*tasks)
		for i := range got {
			readers.Go(func() (err error) {
				got[i], err = readAll(l, id.Task(i/2), executor.LogOptions{Stderr: i%2 == 1})
				return err
			})
		}
		require.NoError(l, readers.Wait())
		for i := range got {
			require.Equal(l, fmt.Sprintln("line", i), got[i])
		}
		l.Log("reads:", l.server.Calls("ListLogEntries"), "all calls:", l.server.Calls(""), "simulated time:", time.Since(began))
		require.LessOrEqual(l, l.server.Calls("ListLogEntries"), reads)
	})
}

func TestOneTasksOutputDoesNotCostThatOfAll(t *testing.T) {
	l := newLab(t, fated(succeeding))
	id := l.submit(withTasks(2))
	l.succeeds(id)
	uid := l.stored(id).GetUid()
	for range 5000 {
		l.server.Log(uid, time.Now(), "chatter")
	}
	l.server.LogTask(uid, 1, false, time.Now(), "quiet")
	require.Equal(t, "quiet\n", l.logs(id.Task(1), executor.LogOptions{}))
	require.Equal(t, 1, l.server.Calls("ListLogEntries"))
}

func TestOutputThatOutgrowsTheMemoryIsFetchedAgain(t *testing.T) {
	config := fated(succeeding)
	config.PageSize = 10
	l := newLab(t, config)
	var err error
	l.ex, err = googlebatch.NewKeeping(optionsFor(l.server), 200)
	require.NoError(t, err)
	defer l.ex.Close()
	id := l.submit(withTasks(4))
	l.succeeds(id)
	uid := l.stored(id).GetUid()
	var want [8]strings.Builder
	for i := range 400 {
		l.server.LogTask(uid, i%8/2, i%2 == 1, time.Now(), fmt.Sprint("line ", i))
		fmt.Fprintln(&want[i%8], "line", i)
	}
	for _, offset := range []int64{0, 100, -30, 0} {
		for i := range want {
			all := want[i].String()
			require.Equal(t, all[(int64(len(all))+offset)%int64(len(all)):], l.logs(id.Task(i/2), executor.LogOptions{Stderr: i%2 == 1, Offset: offset}))
		}
	}
}

// Package loadtest holds what an executor says that jobs have used against a known load.
package loadtest

import (
	"context"
	"io"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

// Held is the memory that the [Load] holds.
const Held = 300 * resources.MiB

// Load is shell that holds memory in one process while another computes for two seconds of processor time. It then prints
// the kernel's own count of the time that they took.
const Load = `dd if=/dev/zero bs=300M count=1 2>/dev/null | {
	head -c 1 >/dev/null
	sh -c 'trap "exit 0" XCPU; ulimit -St 2; while :; do :; done'
	sleep 1
}
times
`

var printed = regexp.MustCompile(`(\d+m[\d.]+s)`)

// Time adds up what the runs of the Load have printed so far.
func Time(t require.TestingT, ex executor.Executor, id executor.ID) (sum time.Duration) {
	log, err := ex.Logs(context.Background(), id, executor.LogOptions{})
	require.NoError(t, err)
	defer log.Close()
	text, err := io.ReadAll(log)
	require.NoError(t, err)
	for _, field := range printed.FindAllString(string(text), -1) {
		d, err := time.ParseDuration(field)
		require.NoError(t, err)
		sum += d
	}
	return sum
}

// Job returns one that runs the Load, and then more shell.
func Job(then string) executor.Job {
	return executor.Job{Command: []string{"sh", "-c", Load + then}, Resources: resources.Request{Memory: resources.GiB, Walltime: 10 * time.Minute}}
}

// Check runs the Load, one kind of job after another so as to leave the cores to other tests.
func Check(t *testing.T, ex executor.Executor) {
	near := func(t *testing.T, s executor.Status, cpuTime time.Duration, peak resources.Bytes) {
		t.Helper()
		assert.InEpsilon(t, cpuTime.Seconds(), s.CPUTime.Seconds(), 0.1, "CPUTime is %v, not %v", s.CPUTime, cpuTime)
		assert.InEpsilon(t, float64(peak), float64(s.PeakMemory), 0.1, "PeakMemory")
	}
	whole := func(job executor.Job, peak resources.Bytes) func(*testing.T) {
		return func(t *testing.T) {
			s, err := executor.Run(t.Context(), ex, job)
			require.NoError(t, err)
			near(t, s, Time(t, ex, s.ID), peak)
		}
	}
	ranks, turns := Job(""), Job(`[ "$MUSTER_RESUME" = 1 ] || exit 75`)
	ranks.EachRank, ranks.Resources.Ranks, turns.Resume.Times = true, 2, 1
	t.Run("ranks", whole(ranks, 2*Held))
	t.Run("turns", whole(turns, Held))

	for name, pack := range map[string]executor.Pack{"tasks": {}, "packed": {Slots: 1}} {
		t.Run(name, func(t *testing.T) {
			job := Job("")
			job.Command[2] = `[ "$MUSTER_TASK" != 1 ] || exit 0; ` + Load + `[ "$MUSTER_TASK" = 0 ] || sleep 600`
			job.Tasks, job.Pack = make([]executor.Task, 3), pack
			id, err := ex.Submit(t.Context(), job)
			require.NoError(t, err)
			tasks, err := executor.Wait(t.Context(), ex, id.Task(0), id.Task(1))
			require.NoError(t, err)
			near(t, tasks[0], Time(t, ex, id.Task(0)), Held)
			assert.Less(t, tasks[1].PeakMemory, Held/10, "a task gets nothing of the one before")
			assert.Less(t, tasks[1].CPUTime, tasks[0].CPUTime/2)

			require.EventuallyWithT(t, func(c *assert.CollectT) {
				live, err := ex.Status(t.Context(), id.Task(2))
				require.NoError(c, err)
				assert.Equal(c, executor.Running, live[0].State)
				assert.InEpsilon(c, Time(c, ex, id.Task(2)).Seconds()+1e-9, live[0].CPUTime.Seconds(), 0.1)
				assert.Greater(c, live[0].PeakMemory, Held-Held/10)
			}, 2*time.Minute, 200*time.Millisecond, "the figures are live")
			require.NoError(t, ex.Cancel(t.Context(), id))
			ended, err := executor.Wait(t.Context(), ex, id, id.Task(2))
			require.NoError(t, err)
			near(t, ended[1], Time(t, ex, id.Task(2)), Held)
			assert.Equal(t, tasks[0].CPUTime+tasks[1].CPUTime+ended[1].CPUTime, ended[0].CPUTime)
			assert.Equal(t, max(tasks[0].PeakMemory, ended[1].PeakMemory), ended[0].PeakMemory)
		})
	}
}

package executortest_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/executor/executortest"
	"github.com/muster/muster/resources"
)

func TestTheFakeReportsUsageAndPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ended []int
		fake := executortest.New(t, executortest.Options{
			Outcome: func(_ executor.Job, task int) outcome {
				return outcome{
					Wait: time.Hour, ExpectedWait: 2 * time.Hour, Run: time.Minute, Nodes: "c[1-2]",
					CPUTime: time.Minute, PeakMemory: resources.Bytes(2-task) * resources.GiB,
				}
			},
			Ended: func(_ executor.Job, task int, _ executor.Status) { ended = append(ended, task) },
		})
		job := threeHours()
		job.Tasks, job.Resources.GPU = make([]executor.Task, 2), resources.GPU{Count: 1, Type: "h100|a100"}
		id := submit(t, fake, job)
		assert.Equal(t, 2*time.Hour, time.Until(status(t, fake, id).ExpectedStart))

		s, err := executor.Wait(t.Context(), fake, id, id.Task(1))
		require.NoError(t, err)
		assert.Equal(t, []int{0, 1}, ended)
		assert.Equal(t, 2*time.Minute, s[0].CPUTime)
		assert.Equal(t, 2*resources.GiB, s[0].PeakMemory)
		assert.Equal(t, "h100", s[0].GPUType)
		assert.Zero(t, s[0].ExpectedStart)
		assert.Equal(t, []string{"c1", "c2"}, s[1].Nodes)
	})
}

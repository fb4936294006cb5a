package retry_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/executor/executortest"
	"github.com/muster/muster/retry"
)

func TestEachOutputComesFromTheAttemptThatMadeIt(t *testing.T) {
	bubble(t, "on the fake", func(t *testing.T) {
		here, job := t.TempDir(), withTasks(keyedJob(), 3)
		for i := range job.Tasks {
			job.Tasks[i].Outputs = []executor.File{{Path: "out", Location: filepath.Join(here, fmt.Sprint(i))}}
		}
		runs := make([]int, 3)
		ex := executortest.New(t, executortest.Options{
			Outcome: func(_ executor.Job, task int) outcome { return outcome{ExitCode: task / 2} },
			Output: func(_ executor.Job, task int, _ executor.File) []byte {
				if runs[task]++; task == 1 && runs[task] == 1 {
					return nil
				}
				return fmt.Append(nil, "run ", runs[task])
			},
		})
		mustFail(t, job, retry.Policy{On: []executor.Cause{executor.MissingOutput}}, ex)
		for i, want := range []string{"run 1", "run 2"} {
			data, err := os.ReadFile(job.Tasks[i].Outputs[0].Location)
			require.NoError(t, err)
			assert.Equal(t, want, string(data))
		}
		assert.NoFileExists(t, job.Tasks[2].Outputs[0].Location, "a failed task's output stays where it is")
	})
}

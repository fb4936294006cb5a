package main

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/executor/executortest"
	"github.com/muster/muster/resources"
)

// cluster is a fake on which a stage waits an hour and runs a minute, and fails if broken says so. Its survey finds three
// stations.
func cluster(t *testing.T, broken func(stage string, task int) bool) *executortest.Fake {
	return executortest.New(t, executortest.Options{
		Outcome: func(job executor.Job, task int) executortest.Outcome {
			outcome := executortest.Outcome{Wait: time.Hour, Run: time.Minute, CPUTime: 20 * time.Second, PeakMemory: 50 * resources.MiB}
			if broken != nil && broken(job.Name, task) {
				outcome.ExitCode = 1
			}
			return outcome
		},
		Output: func(job executor.Job, _ int, file executor.File) []byte {
			if file.Path == "names" {
				return []byte("a\nb\nc\n")
			}
			return []byte("output of " + job.Name + "\n")
		},
	})
}

func withReadings(t *testing.T) string {
	dir := t.TempDir()
	require.NoError(t, makeUpReadings(dir))
	return dir
}

func submitted(fake *executortest.Fake) (names []string) {
	for _, job := range fake.Jobs() {
		names = append(names, job.Name)
	}
	return names
}

func TestTheStagesRunInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		began := time.Now()
		require.NoError(t, run(t.Context(), cluster(t, nil), withReadings(t), &out))
		require.Equal(t, 3*61*time.Minute, time.Since(began))
		require.Regexp(t, `(?s)survey: succeeded.*0 of 3 done.*summarize: succeeded.*merge: succeeded\n\noutput of merge\n`, out.String())
		require.Regexp(t, `\nsummarize +3 +1h0m0s +1m0s +1m0s +50M of 128M\n`, out.String())
	})
}

func TestAnInterruptedRunIsCarriedOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake, dir := cluster(t, nil), withReadings(t)
		ctx, interrupt := context.WithTimeout(t.Context(), 90*time.Minute)
		defer interrupt()
		require.ErrorIs(t, run(ctx, fake, dir, io.Discard), context.DeadlineExceeded)
		require.NoError(t, fake.Close())

		require.NoError(t, run(t.Context(), fake.Reopen(), dir, io.Discard))
		require.Equal(t, []string{"survey", "summarize", "merge"}, submitted(fake))
	})
}

func TestAFailedStageStopsTheRestAndRunsAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fixed, dir := false, withReadings(t)
		fake := cluster(t, func(stage string, task int) bool { return stage == "summarize" && task == 2 && !fixed })
		require.ErrorContains(t, run(t.Context(), fake, dir, io.Discard), "the first is task 2")
		require.Equal(t, []string{"survey", "summarize"}, submitted(fake))

		fixed = true
		require.NoError(t, run(t.Context(), fake, dir, io.Discard))
		require.Equal(t, []string{"survey", "summarize", "summarize", "merge"}, submitted(fake))
	})
}

func TestAnOutageIsRiddenOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := cluster(t, nil)
		time.AfterFunc(time.Minute, func() { fake.Outage(6 * time.Hour) })
		require.NoError(t, run(t.Context(), fake, withReadings(t), io.Discard))
	})
}

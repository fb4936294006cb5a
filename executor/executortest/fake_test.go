package executortest_test

import (
	"context"
	"fmt"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/executor/executortest"
	"github.com/muster/muster/resources"
)

type outcome = executortest.Outcome

func always(t *testing.T, o outcome) *executortest.Fake {
	return executortest.New(t, executortest.Options{Outcome: func(executor.Job, int) outcome { return o }})
}

func threeHours() executor.Job {
	return executor.Job{Command: []string{"train"}, Resources: resources.Request{Walltime: 3 * time.Hour}}
}

func submit(t *testing.T, ex executor.Executor, job executor.Job) executor.ID {
	t.Helper()
	id, err := ex.Submit(t.Context(), job)
	require.NoError(t, err)
	return id
}

func status(t *testing.T, ex executor.Executor, id executor.ID) executor.Status {
	t.Helper()
	statuses, err := ex.Status(t.Context(), id)
	require.NoError(t, err)
	return statuses[0]
}

// timeline is each status that a watcher sees, with the time since it began to watch.
func timeline(t *testing.T, ex executor.Executor, id executor.ID) (seen []string) {
	t.Helper()
	began := time.Now()
	for s, err := range ex.Watch(t.Context(), id) {
		require.NoError(t, err)
		seen = append(seen, fmt.Sprintf("%v %s/%s/%d/%s", time.Since(began), s.State, s.Cause, s.ExitCode, s.Message))
	}
	return seen
}

func TestOutcomes(t *testing.T) {
	const queued, running = "0s pending/queued/-1/", "0s running//-1/"
	for name, test := range map[string]struct {
		outcome outcome
		want    []string
	}{
		"zero":           {outcome{}, []string{"0s succeeded//0/"}},
		"negative times": {outcome{Wait: -1, Run: -1}, []string{"0s succeeded//0/"}},
		"wait and run":   {outcome{Wait: time.Hour, Run: 3 * time.Hour}, []string{queued, "1h0m0s running//-1/", "4h0m0s succeeded//0/"}},
		"exit code":      {outcome{Run: time.Hour, ExitCode: 3}, []string{running, "1h0m0s failed/exited/3/"}},
		"exited":         {outcome{Cause: executor.Exited}, []string{"0s failed/exited/1/"}},
		"cause":          {outcome{Cause: executor.Preempted, Message: "gone"}, []string{"0s failed/preempted/-1/gone"}},
		"cause and code": {outcome{Cause: executor.OutOfMemory, ExitCode: 137}, []string{"0s failed/out-of-memory/137/"}},
		"over walltime":  {outcome{Run: 4 * time.Hour}, []string{running, "3h0m0s failed/timed-out/143/"}},
		"never runs":     {outcome{Wait: time.Hour, Run: time.Hour, Cause: executor.Capacity}, []string{queued, "1h0m0s failed/capacity/-1/"}},
		"wait with a cause": {
			outcome{Wait: time.Hour, WaitCause: executor.Quota, Message: "SSD"},
			[]string{"0s pending/quota/-1/SSD", "1h0m0s succeeded//0/"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				fake := always(t, test.outcome)
				require.Equal(t, test.want, timeline(t, fake, submit(t, fake, threeHours())))
			})
		})
	}
}

func TestJobsAreAsSubmitted(t *testing.T) {
	var decided []executor.Job
	var fake *executortest.Fake
	fake = executortest.New(t, executortest.Options{
		Site: executor.Site{Queue: "gpu", GPUNames: map[string]string{"t4": "tesla"}},
		Outcome: func(job executor.Job, _ int) outcome {
			decided = append(decided, job)
			return outcome{Message: fmt.Sprint(len(fake.Jobs()))}
		},
	})
	build := func() executor.Job {
		return executor.Job{
			Key: "k", Command: []string{"a"}, Tasks: make([]executor.Task, 1), Pack: executor.Pack{Slots: 9},
			Resources: resources.Request{GPU: resources.GPU{Count: 1, Type: "t4"}}, Native: map[string][]string{"slurm": {"--nice"}},
		}
	}
	job := build()
	id := submit(t, fake, job)
	submit(t, fake.Reopen(), job)
	job.Command[0], job.Native["slurm"][0] = "changed", "changed"
	_, err := fake.Submit(t.Context(), executor.Job{})
	require.ErrorIs(t, err, resources.ErrInvalid)

	s := status(t, fake, id.Task(0))
	require.Equal(t, []string{"gpu", "tesla", "1"}, []string{s.Queue, s.Resources.GPU.Type, s.Message})
	require.NoError(t, fake.Forget(t.Context(), id))
	require.Equal(t, []executor.Job{build()}, fake.Jobs())
	require.Equal(t, fake.Jobs(), decided)
}

func TestAPackRunsSoManyTasksAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := always(t, outcome{Wait: time.Hour, Run: time.Minute})
		job := threeHours()
		job.Tasks, job.Pack = make([]executor.Task, 1536), executor.Pack{Allocations: 2, Slots: 4}
		id := submit(t, fake, job)
		time.Sleep(time.Hour + 10*time.Minute)
		require.Equal(t, executor.Counts{Succeeded: 80, Running: 8, Pending: 1448}, status(t, fake, id).Tasks)

		require.NoError(t, fake.Cancel(t.Context(), id.Task(80), id.Task(1535)))
		require.Equal(t, executor.Counts{Succeeded: 80, Running: 8, Pending: 1446, Canceled: 2}, status(t, fake, id).Tasks)
		statuses, err := executor.Wait(t.Context(), fake, id)
		require.NoError(t, err)
		require.Equal(t, 192*time.Minute, statuses[0].Ended.Sub(statuses[0].Started))
	})
}

func TestResumeTakesATurnAtEachWalltime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		left := 8 * time.Hour
		fake := executortest.New(t, executortest.Options{Outcome: func(executor.Job, int) outcome {
			defer func() { left -= 3 * time.Hour }()
			return outcome{Wait: time.Hour, Run: left, Stdout: left.String() + "\n"}
		}})
		job := threeHours()
		job.Resume.Times = 5
		id := submit(t, fake, job)
		logs, err := fake.Logs(t.Context(), id, executor.LogOptions{Follow: true})
		require.NoError(t, err)
		defer logs.Close()
		text, err := io.ReadAll(logs)
		require.NoError(t, err)
		require.Equal(t, "8h0m0s\n5h0m0s\n2h0m0s\n", string(text))

		s := status(t, fake, id)
		require.Equal(t, executor.Succeeded, s.State)
		require.Equal(t, 2, s.Resumes)
		require.Equal(t, 10*time.Hour, s.Ended.Sub(s.Started))
	})
}

func TestALongChainRunsWithNoClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := always(t, outcome{Run: time.Hour})
		job := threeHours()
		var last executor.ID
		for range 1000 {
			last = submit(t, fake, job)
			job.After = []executor.Dependency{{ID: last}}
		}
		require.NoError(t, fake.Close())
		time.Sleep(2000 * time.Hour)
		s := status(t, fake.Reopen(), last)
		require.Equal(t, executor.Succeeded, s.State)
		require.Equal(t, 1000*time.Hour, s.Ended.Sub(s.Submitted))
	})
}

func TestOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := always(t, outcome{Run: time.Hour})
		id := submit(t, fake, threeHours())
		began := time.Now()
		fake.Outage(2*time.Hour + time.Second)

		_, err := fake.Reopen().Status(t.Context(), id)
		require.ErrorIs(t, err, executor.ErrUnavailable)
		require.ErrorIs(t, fake.Cancel(t.Context(), id), executor.ErrUnavailable)
		_, err = fake.Submit(t.Context(), threeHours())
		require.ErrorIs(t, err, executor.ErrUnavailable)
		_, err = fake.Plan(t.Context(), threeHours())
		require.NoError(t, err)

		statuses, err := executor.Wait(t.Context(), fake, id)
		require.NoError(t, err)
		require.Equal(t, 2*time.Hour+time.Second, time.Since(began))
		require.Equal(t, executor.Succeeded, statuses[0].State)
		require.Equal(t, time.Hour, statuses[0].Ended.Sub(began))
		require.Len(t, fake.Jobs(), 1)

		fake.Outage(time.Hour)
		fake.Outage(0)
		status(t, fake, id)
	})
}

func TestOutcomeMayStartAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var fake *executortest.Fake
		fake = executortest.New(t, executortest.Options{Outcome: func(executor.Job, int) outcome {
			fake.Outage(time.Hour)
			return outcome{}
		}})
		require.Equal(t, []string{"1h0m0s succeeded//0/"}, timeline(t, fake, submit(t, fake, threeHours())))
	})
}

func TestAnInventoryIsChecked(t *testing.T) {
	inventory := resources.Inventory{Queues: []resources.Queue{{
		Name: "gpu", Nodes: []resources.NodeType{{Count: 1, Cores: 8, GPUs: map[string]int{"gtxtitan": 4}}},
	}}}
	site := executortest.New(t, executortest.Options{Site: executor.Site{Inventory: &inventory}})
	for _, fake := range []*executortest.Fake{site, executortest.New(t, executortest.Options{Like: site})} {
		job := threeHours()
		job.Resources.GPU = resources.GPU{Count: 1, Type: "gtxtitans"}
		_, err := fake.Submit(t.Context(), job)
		require.ErrorIs(t, err, resources.ErrUnsatisfiable)
		require.ErrorContains(t, err, `did you mean "gtxtitan"?`)

		job.Resources.GPU.Type = "gtxtitan"
		require.Equal(t, "gpu", status(t, fake, submit(t, fake, job)).Queue)
		got, err := fake.Inventory(t.Context())
		require.NoError(t, err)
		require.Equal(t, inventory.Queues[0].Nodes[0].GPUs, got.Queues[0].Nodes[0].GPUs)
	}
	require.Len(t, site.Jobs(), 1, "Like is only asked to plan")
}

func TestAnEndedContextSubmitsNothing(t *testing.T) {
	fake := always(t, outcome{})
	ctx, stop := context.WithCancel(t.Context())
	stop()
	_, err := fake.Submit(ctx, threeHours())
	require.ErrorIs(t, err, context.Canceled)
	require.Empty(t, fake.Jobs())
}

func TestAStoppedJobUsesNoWalltime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := always(t, outcome{Run: 2 * time.Hour})
		id := submit(t, fake, threeHours())
		for _, signal := range []string{"STOP", "STOP", "STOP", "CONT"} {
			time.Sleep(90 * time.Minute)
			require.NoError(t, fake.Signal(t.Context(), signal, id))
		}
		require.Equal(t, []string{"0s running//-1/", "30m0s succeeded//0/"}, timeline(t, fake, id))
	})
}

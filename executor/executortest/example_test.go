package executortest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/backends/local"
	"github.com/muster/muster/backends/slurm"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/executor/executortest"
	"github.com/muster/muster/resources"
)

// Outcome says what becomes of each job, and Jobs what was submitted. A test passes its t where this has nil.
func ExampleNew() {
	fake := executortest.New(nil, executortest.Options{Outcome: func(job executor.Job, _ int) executortest.Outcome {
		if job.Resources.Memory < 8*resources.GiB {
			return executortest.Outcome{Cause: executor.OutOfMemory}
		}
		return executortest.Outcome{}
	}})
	defer fake.Close()

	job := executor.Job{Command: []string{"./assemble"}, Resources: resources.Request{Memory: 4 * resources.GiB}}
	status, _ := executor.Run(context.Background(), fake, job)
	fmt.Println(fake.Jobs()[0].Command, status.State, status.Cause)
	// Output: [./assemble] failed out-of-memory
}

// In a bubble of testing/synctest, a day in the queue and three hours of work take no time.
func ExampleNew_synctest() {
	var t *testing.T // your test's

	synctest.Test(t, func(t *testing.T) {
		fake := executortest.New(t, executortest.Options{Outcome: func(executor.Job, int) executortest.Outcome {
			return executortest.Outcome{Wait: 24 * time.Hour, Run: 3 * time.Hour}
		}})
		status, err := executor.Run(t.Context(), fake, executor.Job{Command: []string{"./train"}})
		if err != nil || status.Ended.Sub(status.Submitted) != 27*time.Hour {
			t.Errorf("got %+v, %v", status, err)
		}
	})
}

// With Like, a unit test finds out what the real cluster would refuse.
func ExampleOptions_like() {
	cluster, err := slurm.New(slurm.Options{Site: executor.Site{Inventory: &resources.Inventory{}}, StateDir: "/unused"})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer cluster.Close()
	fake := executortest.New(nil, executortest.Options{Like: cluster})
	defer fake.Close()

	_, err = fake.Submit(context.Background(), executor.Job{
		Image: "debian", Command: []string{"ls", "/data"}, Mounts: []executor.Mount{{Source: "gs://plates", Target: "/data"}},
	})
	fmt.Println(errors.Is(err, resources.ErrUnsupported))
	// Output: true
}

func ExampleFake_Outage() {
	fake := executortest.New(nil, executortest.Options{})
	defer fake.Close()
	id, _ := fake.Submit(context.Background(), executor.Job{Command: []string{"./train"}})

	fake.Outage(time.Hour)
	_, err := fake.Status(context.Background(), id)
	fmt.Println(errors.Is(err, executor.ErrUnavailable))
	// Output: true
}

// A restarted program finds its job by the Key.
func ExampleFake_Reopen() {
	job := executor.Job{Key: "epoch 1", Command: []string{"./train"}}
	fake := executortest.New(nil, executortest.Options{})
	_, _ = fake.Submit(context.Background(), job)
	fake.Close()

	restarted := fake.Reopen()
	defer restarted.Close()
	status, _ := executor.Run(context.Background(), restarted, job)
	fmt.Println(status.State, len(restarted.Jobs()))
	// Output: succeeded 1
}

// This is how the local backend is checked.
func ExampleConformance() {
	var t *testing.T // your test's

	stateDir := t.TempDir()
	executortest.Conformance(t, executortest.Suite{
		Open: func(site executor.Site) (executor.Executor, error) {
			return local.New(local.Options{Site: site, StateDir: stateDir, Cores: 4})
		},
		Require:       executor.Capabilities{Tasks: true, After: true, Resume: true, Signal: true},
		CloseEndsJobs: true,
	})
}

// Output says what each of a job's outputs holds. One for which it returns nil is missing.
func ExampleOptions_output() {
	fake := executortest.New(nil, executortest.Options{Output: func(_ executor.Job, _ int, file executor.File) []byte {
		return map[string][]byte{"counts.txt": []byte("42\n")}[file.Path]
	}})
	defer fake.Close()

	job := executor.Job{Command: []string{"./count"}, Outputs: []executor.File{{Path: "counts.txt"}, {Path: "plot.png"}}}
	status, _ := executor.Run(context.Background(), fake, job)
	fmt.Println(status.Cause+":", status.Message)
	// Output: missing-output: the output plot.png is missing
}

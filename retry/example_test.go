package retry_test

import (
	"context"
	"fmt"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/executor/executortest"
	"github.com/muster/muster/resources"
	"github.com/muster/muster/retry"
)

// simulate returns an executor on which the function decides what becomes of each job or task.
func simulate(decide func(job executor.Job, task int) executortest.Outcome) executor.Executor {
	return executortest.New(nil, executortest.Options{Outcome: decide})
}

// With the zero Policy, what is the site's fault is tried again: here one task, and nothing else.
func ExampleRun() {
	ex := simulate(func(job executor.Job, task int) executortest.Outcome {
		if task == 2 && job.Only == nil {
			return executortest.Outcome{Cause: executor.Preempted}
		}
		return executortest.Outcome{}
	})
	defer ex.Close()

	job := executor.Job{Command: []string{"./align"}, Tasks: make([]executor.Task, 100)}
	result, err := retry.Run(context.Background(), job, retry.Policy{}, ex)
	if err != nil {
		fmt.Println(err)
	}
	for _, a := range result.Attempts {
		fmt.Printf("attempt %d: %d succeeded, %d failed\n", a.Number, a.Status.Tasks.Succeeded, a.Status.Tasks.Failed)
	}
	fmt.Println("in all:", result.Status.Tasks.Succeeded, result.Status.State)
	// Output:
	// attempt 1: 99 succeeded, 1 failed
	// attempt 2: 1 succeeded, 0 failed
	// in all: 100 succeeded
}

// A job that runs out of memory comes back with twice as much, up to the cap.
func ExampleRun_moreMemory() {
	ex := simulate(func(job executor.Job, _ int) executortest.Outcome {
		if job.Resources.Memory < 10*resources.GiB {
			return executortest.Outcome{Cause: executor.OutOfMemory}
		}
		return executortest.Outcome{}
	})
	defer ex.Close()

	job := executor.Job{Command: []string{"./assemble"}, Resources: resources.Request{Memory: 4 * resources.GiB}}
	result, err := retry.Run(context.Background(), job, retry.Policy{MaxMemory: 12 * resources.GiB}, ex)
	if err != nil {
		fmt.Println(err)
	}
	for _, a := range result.Attempts {
		fmt.Println(a.Job.Resources.Memory, a.Status.State)
	}
	// Output:
	// 4G failed
	// 8G failed
	// 12G succeeded
}

// A job that has not begun within MaxWait moves to the next executor, and Adapt fits it to each.
func ExampleRun_failover() {
	east := simulate(func(executor.Job, int) executortest.Outcome {
		return executortest.Outcome{Wait: 24 * time.Hour, WaitCause: executor.Quota}
	})
	defer east.Close()
	west := simulate(nil)
	defer west.Close()

	dirs := []string{"/east/data", "/west/data"}
	policy := retry.Policy{
		MaxWait: 100 * time.Millisecond, // in earnest, many minutes
		Adapt: func(index int, job executor.Job) executor.Job {
			job.Dir = dirs[index]
			return job
		},
		Notify: func(a retry.Attempt) {
			if a.Status.State == executor.Pending {
				fmt.Println(a.Job.Dir, "waits:", a.Status.Cause)
			} else {
				fmt.Println(a.Job.Dir, a.Status.State)
			}
		},
	}
	if _, err := retry.Run(context.Background(), executor.Job{Command: []string{"./train"}}, policy, east, west); err != nil {
		fmt.Println(err)
	}
	// Output:
	// /east/data waits: quota
	// /east/data canceled
	// /west/data succeeded
}

// With a Key, a later Run finds the work as it was left. Again repeats what has not succeeded.
func ExampleRun_again() {
	repaired, runs := false, 0
	ex := simulate(func(_ executor.Job, task int) executortest.Outcome {
		if runs++; task == 7 && !repaired {
			return executortest.Outcome{ExitCode: 1}
		}
		return executortest.Outcome{}
	})
	defer ex.Close()

	job := executor.Job{Key: "plate 12", Command: []string{"./measure"}, Tasks: make([]executor.Task, 96)}
	run := func(policy retry.Policy) {
		result, _ := retry.Run(context.Background(), job, policy, ex)
		fmt.Println(result.Status.State, "after", runs, "runs")
	}
	run(retry.Policy{})
	repaired = true
	run(retry.Policy{})
	run(retry.Policy{Again: true})
	// Output:
	// failed after 96 runs
	// failed after 96 runs
	// succeeded after 97 runs
}

// With AvoidFailedNodes, the next attempt keeps off a node that has failed.
func ExampleRun_avoidFailedNodes() {
	ex := simulate(func(job executor.Job, _ int) executortest.Outcome {
		fmt.Println("avoiding", job.AvoidNodes)
		if len(job.AvoidNodes) == 0 {
			return executortest.Outcome{Nodes: "c7", Cause: executor.NodeFailure}
		}
		return executortest.Outcome{Nodes: "c8"}
	})
	defer ex.Close()

	result, err := retry.Run(context.Background(), executor.Job{Command: []string{"./train"}}, retry.Policy{AvoidFailedNodes: true}, ex)
	fmt.Println(result.Status.State, "on", result.Status.Nodes, err)
	// Output:
	// avoiding []
	// avoiding [c7]
	// succeeded on [c8] <nil>
}

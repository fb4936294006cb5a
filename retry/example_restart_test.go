package retry_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/executor/executortest"
	"github.com/muster/muster/retry"
)

// Any program that knows the key can see how its work went.
func ExampleFind() {
	ctx := context.Background()
	ex := simulate(func(executor.Job, int) executortest.Outcome { return executortest.Outcome{Cause: executor.Preempted} })
	defer ex.Close()
	_, _ = retry.Run(ctx, executor.Job{Key: "plate-12", Command: []string{"./measure"}}, retry.Policy{Attempts: 2}, ex)

	result, err := retry.Find(ctx, "plate-12", ex)
	fmt.Println(len(result.Attempts), "attempts:", result.Status.State, result.Status.Cause, err)
	// Output: 2 attempts: failed preempted <nil>
}

// A key stays with its job until all its attempts are forgotten.
func ExampleForget() {
	ctx := context.Background()
	ex := simulate(nil)
	defer ex.Close()
	job := executor.Job{Key: "plate-12", Command: []string{"./measure"}}
	_, _ = retry.Run(ctx, job, retry.Policy{}, ex)

	job.Command = []string{"./measure", "--exact"}
	_, err := retry.Run(ctx, job, retry.Policy{}, ex)
	fmt.Println("conflict:", errors.Is(err, executor.ErrConflict))

	if err := retry.Forget(ctx, job.Key, ex); err != nil {
		fmt.Println(err)
	}
	result, err := retry.Run(ctx, job, retry.Policy{}, ex)
	fmt.Println(result.Status.State, err)
	// Output:
	// conflict: true
	// succeeded <nil>
}

// With Continue, a program that was interrupted carries on when it is run again.
func ExampleRun_continue() {
	ctx, interrupt := context.WithCancel(context.Background())
	defer interrupt()
	ex := simulate(func(executor.Job, int) executortest.Outcome {
		if ctx.Err() == nil {
			return executortest.Outcome{Run: time.Hour}
		}
		return executortest.Outcome{}
	})
	defer ex.Close()
	job := executor.Job{Key: "train", Command: []string{"./train"}}
	_, _ = retry.Run(ctx, job, retry.Policy{Notify: func(retry.Attempt) { interrupt() }}, ex) // as Ctrl-C would

	result, err := retry.Run(context.Background(), job, retry.Policy{Attempts: 1, Continue: true}, ex)
	if err != nil {
		fmt.Println(err)
	}
	for _, a := range result.Attempts {
		fmt.Println(a.Number, a.Status.State)
	}
	// Output:
	// 1 canceled
	// 2 succeeded
}

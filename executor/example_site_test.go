//go:build unix

package executor_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/executor/executortest"
	"github.com/muster/muster/resources"
)

// gpuSite has two nodes with T4s and one with A100s. A real executor discovers this by itself.
func gpuSite() executor.Site {
	return executor.Site{Inventory: &resources.Inventory{Queues: []resources.Queue{{Name: "gpu", Default: true, Nodes: []resources.NodeType{
		{Count: 2, Names: []string{"g1", "g2"}, GPUs: map[string]int{"t4": 4}},
		{Count: 1, Names: []string{"g3"}, GPUs: map[string]int{"a100": 4}},
	}}}}}
}

// A job may accept several GPU models, or any model with enough memory.
func ExampleJob_gpuModels() {
	ex := executortest.New(nil, executortest.Options{Site: gpuSite()})
	defer ex.Close()

	for _, gpu := range []resources.GPU{{Count: 1, Type: "l4|t4"}, {Count: 1, Memory: 24 * resources.GiB}} {
		job := executor.Job{Command: []string{"./train"}, Resources: resources.Request{GPU: gpu}}
		fmt.Println(orExit(executor.Run(context.Background(), ex, job)).GPUType)
	}
	// Output:
	// t4
	// a100
}

// A job is refused if the nodes that it does not avoid cannot run it.
func ExampleJob_avoidNodes() {
	ex := executortest.New(nil, executortest.Options{Site: gpuSite()})
	defer ex.Close()

	job := executor.Job{Command: []string{"./train"}, Resources: resources.Request{GPU: resources.GPU{Count: 1, Type: "t4"}}}
	for _, nodes := range []string{"g1", "g[1-2]"} {
		job.AvoidNodes = []string{nodes}
		_, err := ex.Plan(context.Background(), job)
		fmt.Println(nodes, err)
	}
	// Output:
	// g1 <nil>
	// g[1-2] AvoidNodes: too few nodes that can run the job are left without "g[1-2]": avoid fewer
}

// The limits of a QOS are checked before the job is submitted.
func ExampleJob_qos() {
	ex := executortest.New(nil, executortest.Options{Site: executor.Site{Inventory: &resources.Inventory{
		Queues:   []resources.Queue{{Name: "cpu", Default: true}},
		Accounts: []resources.Account{{Name: "physics", Default: true, QOS: []string{"normal", "long"}, DefaultQOS: "normal"}},
		QOS:      []resources.QOS{{Name: "normal", Limits: []resources.Limit{{Name: "MaxWall", Of: "minutes", Amount: 60}}}, {Name: "long"}},
	}}})
	defer ex.Close()

	job := executor.Job{Command: []string{"./simulate"}, Resources: resources.Request{Walltime: 2 * time.Hour}}
	_, err := executor.Run(context.Background(), ex, job)
	fmt.Println(err)
	job.QOS = "long"
	fmt.Println(orExit(executor.Run(context.Background(), ex, job)).State)
	// Output:
	// Walltime: QOS "normal" allows at most 60 minutes (MaxWall), not 120: use QOS "long", or ask for less and carry on with Job.Resume
	// succeeded
}

// When the user's share of the queue is full, Submit makes no job. Run waits for room instead.
func ExampleExecutor_queueFull() {
	ctx := context.Background()
	ex := executortest.New(nil, executortest.Options{MaxQueued: 1, Outcome: func(executor.Job, int) executortest.Outcome {
		return executortest.Outcome{Wait: time.Hour}
	}})
	defer ex.Close()

	orExit(ex.Submit(ctx, executor.Job{Command: []string{"./first"}}))
	id, err := ex.Submit(ctx, executor.Job{Command: []string{"./second"}})
	fmt.Printf("ID %q, queue full: %t\n", id, errors.Is(err, executor.ErrQueueFull))
	// Output: ID "", queue full: true
}

// A status says what the job has used, which shows what to ask for next time.
func ExampleStatus_usage() {
	ex := executortest.New(nil, executortest.Options{Outcome: func(executor.Job, int) executortest.Outcome {
		return executortest.Outcome{CPUTime: 90 * time.Second, PeakMemory: 1200 * resources.MiB}
	}})
	defer ex.Close()

	job := executor.Job{Command: []string{"./align"}, Resources: resources.Request{Memory: 8 * resources.GiB}}
	status := orExit(executor.Run(context.Background(), ex, job))
	fmt.Printf("%v of processor time, %v of %v\n", status.CPUTime, status.PeakMemory, status.Resources.Memory)
	// Output: 1m30s of processor time, 1200M of 8G
}

// A waiting job says when the scheduler expects to start it, or that waiting will not help.
func ExampleStatus_waiting() {
	ctx := context.Background()
	ex := executortest.New(nil, executortest.Options{Outcome: func(job executor.Job, _ int) executortest.Outcome {
		if job.Name == "huge" {
			return executortest.Outcome{Wait: time.Hour, Blocked: true}
		}
		return executortest.Outcome{Wait: time.Hour, ExpectedWait: 2 * time.Hour}
	}})
	defer ex.Close()

	for _, name := range []string{"small", "huge"} {
		id := orExit(ex.Submit(ctx, executor.Job{Name: name, Command: []string{"./simulate"}}))
		if status := orExit(ex.Status(ctx, id))[0]; status.Blocked {
			fmt.Println(name, "exceeds a limit")
		} else {
			fmt.Println(name, "should start in", status.ExpectedStart.Sub(status.Submitted).Round(time.Minute))
		}
	}
	// Output:
	// small should start in 2h0m0s
	// huge exceeds a limit
}

// The reason for a cancel is stored with the job, where any program can read it.
func ExampleWithCancelReason() {
	ctx := context.Background()
	ex := executortest.New(nil, executortest.Options{Outcome: func(executor.Job, int) executortest.Outcome {
		return executortest.Outcome{Run: time.Hour}
	}})
	defer ex.Close()

	id := orExit(ex.Submit(ctx, executor.Job{Command: []string{"./train"}}))
	exitIf(ex.Cancel(executor.WithCancelReason(ctx, "the loss has diverged"), id))
	status := orExit(executor.Wait(ctx, ex.Reopen(), id))[0]
	fmt.Printf("%s: %s\n", status.State, status.Message)
	// Output: canceled: the loss has diverged
}

// A pool is one setting of the site, and the jobs stay as they are. On Slurm or PBS these three would share an
// allocation. The fake and the local backend accept the setting, and need no pool.
func ExamplePool() {
	ex := executortest.New(nil, executortest.Options{Site: executor.Site{Pool: executor.Pool{
		Allocations: 4,
		Resources:   resources.Request{PPN: 16, Memory: 64 * resources.GiB, Walltime: 3 * time.Hour},
	}}})
	defer ex.Close()

	for cores, step := range []string{"./trim", "./align", "./call"} {
		// Only a job with a Walltime can be pooled.
		job := executor.Job{Command: []string{step}, Resources: resources.Request{PPN: cores + 1, Walltime: 5 * time.Minute}}
		fmt.Println(step, orExit(executor.Run(context.Background(), ex, job)).State)
	}
	// Output:
	// ./trim succeeded
	// ./align succeeded
	// ./call succeeded
}

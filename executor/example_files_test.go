//go:build unix

package executor_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/muster/muster/backends/local"
	"github.com/muster/muster/executor"
)

// The command names its files by Path, in a fresh directory. Run brings the outputs to their Locations.
func ExampleFile() {
	ex := orExit(local.New(local.Options{}))
	defer ex.Close()
	dir := orExit(os.MkdirTemp("", "example"))
	defer os.RemoveAll(dir)
	fruit, sorted := filepath.Join(dir, "fruit.txt"), filepath.Join(dir, "sorted.txt")
	exitIf(os.WriteFile(fruit, []byte("pear\napple\n"), 0o600))

	job := executor.Job{
		Script:  "sort in >out",
		Inputs:  []executor.File{{Path: "in", Location: fruit}},
		Outputs: []executor.File{{Path: "out", Location: sorted}},
	}
	orExit(executor.Run(context.Background(), ex, job))
	fmt.Printf("%s", orExit(os.ReadFile(sorted)))

	job.Script = "sort in >misspelt"
	status, _ := executor.Run(context.Background(), ex, job)
	fmt.Println(status.State, status.Cause)
	// Output:
	// apple
	// pear
	// failed missing-output
}

// The second job takes its input from the first, where that has kept it. Only the end result is fetched.
func ExampleFetch() {
	ctx := context.Background()
	ex := orExit(local.New(local.Options{}))
	defer ex.Close()
	dir := orExit(os.MkdirTemp("", "example"))
	defer os.RemoveAll(dir)
	numbers := []executor.File{{Path: "numbers", Location: filepath.Join(dir, "numbers.txt")}}
	last := []executor.File{{Path: "last", Location: filepath.Join(dir, "last.txt")}}

	first := orExit(ex.Submit(ctx, executor.Job{Script: "seq 3 >numbers", Outputs: numbers}))
	job := executor.Job{Script: "tail -n 1 numbers >last", Inputs: numbers, Outputs: last, After: []executor.Dependency{{ID: first}}}
	second := orExit(ex.Submit(ctx, job))
	exitIf(orExit(executor.Wait(ctx, ex, second))[0].Err())
	exitIf(executor.Fetch(ctx, ex, job, second))

	for _, file := range orExit(os.ReadDir(dir)) {
		fmt.Printf("%s: %s", file.Name(), orExit(os.ReadFile(filepath.Join(dir, file.Name()))))
	}
	// Output: last.txt: 3
}

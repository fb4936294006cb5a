package slurm_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/muster/muster/backends/slurm"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

// On a login node, the zero Options are enough.
func Example() {
	ex, err := slurm.New(slurm.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer ex.Close()

	status, err := executor.Run(context.Background(), ex, executor.Job{
		Key:       "train/fold-1", // running this program again finds the same job
		Command:   []string{"python", "train.py", "--fold", "1"},
		Resources: resources.Request{PPN: 4, Memory: 16 * resources.GiB, GPU: resources.GPU{Count: 1}, Walltime: 3 * time.Hour},
	})
	fmt.Println(status.State, err)
}

// With an inventory in place of discovery, a job can be checked and rendered away from the cluster.
func ExampleNew_plan() {
	site := executor.Site{Inventory: &resources.Inventory{Queues: []resources.Queue{{
		Name:  "gpu",
		Nodes: []resources.NodeType{{Cores: 8, GPUs: map[string]int{"gtxtitan": 4}}},
	}}}}
	ex, err := slurm.New(slurm.Options{Site: site, StateDir: "/scratch/me/muster"})
	if err != nil {
		log.Fatal(err)
	}
	defer ex.Close()

	for _, model := range []string{"gtxtitan", "gtxtitans"} {
		plan, err := ex.Plan(context.Background(), executor.Job{
			Command:   []string{"nvidia-smi"},
			Resources: resources.Request{PPN: 4, Memory: 4 * resources.GiB, GPU: resources.GPU{Count: 4, Type: model}},
			Native:    map[string][]string{"slurm": {"--qos=short"}},
		})
		if err != nil {
			fmt.Println(err)
			continue
		}
		options, _, _ := strings.Cut(strings.Join(plan.Shell, " "), " --pty ")
		fmt.Println(options)
	}
	// Output:
	// srun --nodes=1 --ntasks-per-node=1 --cpus-per-task=4 --mem=4096M --gres=gpu:gtxtitan:4 --partition=gpu --qos=short
	// GPU.Type: no node has "gtxtitans": did you mean "gtxtitan"?
}

// Some sites refuse --mem and --gres. The request is still checked against their nodes.
func ExampleOptions_wholeNodes() {
	site := executor.Site{Inventory: &resources.Inventory{Queues: []resources.Queue{{
		Name:  "gpu",
		Nodes: []resources.NodeType{{Cores: 8, Memory: 64 * resources.GiB, GPUs: map[string]int{"h100": 4}}},
	}}}}
	ex, err := slurm.New(slurm.Options{Site: site, StateDir: "/scratch/me/muster", WholeNodes: true, GPUOption: "gpus-per-node"})
	if err != nil {
		log.Fatal(err)
	}
	defer ex.Close()

	plan, err := ex.Plan(context.Background(), executor.Job{
		Command:   []string{"./train"},
		Resources: resources.Request{Memory: 32 * resources.GiB, GPU: resources.GPU{Count: 4}},
	})
	options, _, _ := strings.Cut(strings.Join(plan.Shell, " "), " --pty ")
	fmt.Println(options, err)
	// Output: srun --nodes=1 --ntasks-per-node=1 --cpus-per-task=1 --gpus-per-node=4 --exclusive --partition=gpu <nil>
}

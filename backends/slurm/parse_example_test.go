package slurm_test

import (
	"fmt"
	"log"

	"github.com/muster/muster/backends/slurm"
)

func ExampleParseScript() {
	job, err := slurm.ParseScript(`#!/bin/bash
#SBATCH -N 2 --ntasks-per-node=4 -c 2
#SBATCH --mem-per-cpu=1G   # per core
#SBATCH --array=1-100 --qos=high
srun ./solve "$SLURM_ARRAY_TASK_ID"
`)
	if err != nil {
		log.Fatal(err)
	}
	r := job.Resources
	fmt.Println(r.Nodes, "nodes of", r.PPN, "cores and", r.Memory)
	fmt.Println(len(job.Tasks), "tasks, with", job.Native["slurm"])
	// Output:
	// 2 nodes of 8 cores and 8G
	// 100 tasks, with [--qos=high]
}

func ExampleParseArgs() {
	_, err := slurm.ParseArgs([]string{"sbatch", "--partiton=gpu", "train.sh"})
	fmt.Println(err)
	// Output: --partiton: sbatch has no such option: did you mean "--partition"?
}

// A Parser that knows the cluster's release refuses an option that came later.
func ExampleParser() {
	for _, release := range []string{"22.05", "24.11"} {
		_, err := slurm.Parser{Release: release}.ParseArgs([]string{"sbatch", "--oom-kill-step=1", "train.sh"})
		fmt.Println(release, err)
	}
	// Output:
	// 22.05 --oom-kill-step: is not an option of sbatch in Slurm 22.05: remove it; it came with Slurm 24.11
	// 24.11 <nil>
}

// A parsed job keeps the script's own words for its resources, and Slurm is given those.
func ExampleParseScript_written() {
	job, err := slurm.ParseScript("#!/bin/sh\n#SBATCH --ntasks=8 --mem-per-cpu=1G\nsrun ./solve\n")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(job.Written.Scheduler, job.Written.Options)
	// Output: slurm [--ntasks=8 --mem-per-cpu=1G]
}

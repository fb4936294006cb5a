//go:build unix

package main

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
)

// laptop is a user whose processes find no scheduler, and who has the inventory of a cluster.
func laptop(t *testing.T) *user {
	u := newUser(t)
	u.env = []string{"PATH=" + u.path("nothing")}
	inventory, err := os.ReadFile("testdata/cluster.json")
	require.NoError(t, err)
	u.write("cluster.json", string(inventory))
	return u
}

func TestCheckScripts(t *testing.T) {
	u := laptop(t)
	u.write("good.sbatch", "#!/bin/sh\n#SBATCH -c 4 --mem=8G\nsrun true\n")
	u.write("good.pbs", "#!/bin/sh\n#PBS -l select=2:ncpus=4\ncd $PBS_O_WORKDIR\n")
	u.write("typo.sbatch", "#!/bin/sh\n#SBATCH --partiton=batch\n#SBATCH --time=1:00:00\ntrue\n#SBATCH --mem=4G\n")
	u.write("big.sbatch", "#!/bin/sh\n#SBATCH -J big\n#SBATCH --time=2-00:00:00\n#SBATCH -c 4\ntrue\n")
	u.write("windows.sbatch", "\ufeff#!/bin/sh\r\n#SBATCH -c 4\r\ntrue\r\n")

	r := u.start("check --inventory cluster.json good.sbatch good.pbs windows.sbatch").end()
	assert.Zero(t, r.code, r.stdout)
	assert.Equal(t, "0 problems in 3 jobs\n", r.stderr)
	assert.Contains(t, r.stdout, "windows.sbatch:1: note: sbatch itself would refuse this file, which has CR LF line ends")
	assert.Contains(t, r.stdout, "windows.sbatch:1: note: sbatch itself would refuse this file, which has a byte-order mark")

	r = u.start("check --inventory cluster.json typo.sbatch missing good.sbatch big.sbatch").end()
	assert.Equal(t, exitFailure, r.code)
	assert.Regexp(t, `^typo.sbatch:2: --partiton: .*--partition.*\ntypo.sbatch:5: .*\nmissing: no such file.*\nbig.sbatch:3: Walltime: .*3h.*\n$`, r.stdout)

	r = u.start("check --json --inventory cluster.json big.sbatch").end()
	var found []problem
	require.NoError(t, json.Unmarshal([]byte(r.stdout), &found))
	require.Len(t, found, 1)
	assert.Equal(t, problem{"big.sbatch", 3, "unsatisfiable", "Walltime", found[0].Problem, found[0].Hint}, found[0])

	r = u.start("check big.sbatch good.sbatch").end()
	assert.Zero(t, r.code)
	assert.Equal(t, "note: no slurm cluster answers here, so queues and nodes are not checked: give --inventory, or a login node in --on\n", r.stdout)
	assert.Equal(t, "[]\n", u.start("check --json --inventory cluster.json good.sbatch").end().stdout)
}

func TestCheckNotesWhatIsNoMistake(t *testing.T) {
	u := laptop(t)
	u.write("off.sbatch", "#!/bin/sh\n#SBATCH -c 2\n# SBATCH --mem=1T\ntrue\n")
	u.write("slip.sbatch", "#!/bin/sh\n# SBATCH --mem=1G\ntrue\n")
	u.write("there.sbatch", "#!/bin/sh\n#SBATCH -M north\ntrue\n")
	u.write("many.sbatch", "#!/bin/sh\n#SBATCH --array=1-50000%8\ntrue\n")

	r := u.start("check off.sbatch there.sbatch many.sbatch").end()
	assert.Zero(t, r.code, r.stdout)
	assert.Contains(t, r.stdout, "off.sbatch:3: note: the space after # makes this line a comment")
	assert.Contains(t, r.stdout, "there.sbatch: note: the script runs only where the cluster is one of --clusters=north")
	assert.Contains(t, r.stdout, "8 allocations of 1 slots")

	r = u.start("check --syntax slurm slip.sbatch").end()
	assert.Equal(t, exitFailure, r.code)
	assert.Contains(t, r.stdout, "slip.sbatch:2: sbatch ignores this line")
}

func TestCheckJudgesAsTheSitesReleaseWould(t *testing.T) {
	u := laptop(t)
	u.write("job.sbatch", "#!/bin/sh\n#SBATCH -c 4\n#SBATCH --get-user-env=L\ntrue\n")
	for release, want := range map[string]string{"": "", "24.11": "", "25.05": "job.sbatch:3: --get-user-env: ", "31.05": "in Slurm 31.05"} {
		u.write("site.json", `{"Release": "`+release+`", "Queues": [{"Name": "all", "Default": true}]}`)
		r := u.start("check --inventory site.json job.sbatch").end()
		assert.Equal(t, want != "", r.code == exitFailure, "%s: %+v", release, r)
		assert.Contains(t, r.stdout, want)

		r = u.start("check --inventory site.json -- sbatch --gres=gpu:1 --gpus-per-node=1").end()
		assert.Equal(t, release == "31.05", strings.Contains(r.stdout, "cannot be used with --gres=gpu"), "%s: %+v", release, r)
	}
}

func TestCheckCommandLines(t *testing.T) {
	u := laptop(t)
	u.write("job.sh", "true\n")
	for line, want := range map[string]result{
		"qsub -I -l gpus=4:gtxtitan:docker:shared":                {code: 1, stdout: "nodes="},
		"qsub -I -l nodes=1:ppn=4:gpus=4:shared:gtxtitans:docker": {code: 1, stdout: `did you mean "gtxtitan"?`},
		"qsub -I -l nodes=1:ppn=4:gpus=4:shared:gtxtitan:docker":  {},
		"srun --gres=gpu:1 --pty bash":                            {},
		"sbatch --mem=1T job.sh":                                  {code: 1, stdout: "sbatch: note: job.sh is not read: check it by itself\nsbatch: Memory: "},
	} {
		r := u.start("check --inventory cluster.json -- " + line).end()
		assert.Equal(t, want.code, r.code, "%s: %+v", line, r)
		assert.Contains(t, r.stdout, want.stdout)
	}
}

func TestNoSchedulerHere(t *testing.T) {
	u := laptop(t)
	assert.Equal(t, result{exitNotRun, "", "muster: sbatch is not in PATH: run this on the cluster, or name its login node, as in --on slurm://me@login\n"},
		u.start("run --on slurm:?state=records -- true").end())
}

func TestBadInventories(t *testing.T) {
	u := newUser(t)
	for text, want := range map[string]string{
		"{}":                                "inventory: lists no queue",
		"{\n\"Queues\": [\n{},]}":           "inventory:3: JSON: ",
		`{"Queues": [{"Nam": "a"}]}`:        `did you mean "Name"?`,
		"QUEUE  NODES\nbatch  plain\n":      "inventory:1: JSON: ",
		`{"Queues": [{"MaxWalltime": 10}]}`: "MaxWalltime",
	} {
		u.fails(exitFailure, want, "plan --inventory", u.write("inventory", text), "--", "true")
	}
}

func TestInventory(t *testing.T) {
	u := laptop(t)
	assert.Equal(t, `QUEUE   NODES  COUNT  CORES  MEMORY  GPUS        FEATURES         LIMITS
batch*  plain  8      16     64G     -           -                3h
batch*  titan  2      8      32G     gtxtitan:4  docker,gtxtitan  3h
`, u.ok("inventory --inventory", u.path("cluster.json")))

	saved := u.write("saved.json", u.ok("inventory --json --on local:?cores=3"))
	u.ok("plan --on local:?cores=8 -c 3 --inventory", saved, "--", "true")
	u.fails(exitFailure, "--cores", "plan --on local:?cores=8 -c 4 --inventory", saved, "--", "true")
}

func TestPlanTranslates(t *testing.T) {
	u := laptop(t)
	u.write("train.sbatch", "#!/bin/sh\n#SBATCH -c 4 --gres=gpu:gtxtitan:2\n#SBATCH --time=90 --qos=high\nsrun python train.py\n")
	r := u.start("plan --on torque: --inventory cluster.json train.sbatch").end()
	assert.Zero(t, r.code, r.stderr)
	for _, part := range []string{"4 cores, 2 gtxtitan GPUs, for 1h30m", "nodes=1:ppn=4:gpus=2:gtxtitan", "walltime=01:30:00", "--qos=high", "the script uses srun"} {
		assert.Contains(t, r.stdout, part)
	}

	r = u.start("plan --json --on slurm -t 2h -- qsub -l nodes=2:ppn=8,walltime=01:00:00").end()
	var plan executor.Plan
	require.NoError(t, json.Unmarshal([]byte(r.stdout), &plan), r.stderr)
	assert.Contains(t, plan.Native, "--nodes=2")
	assert.Contains(t, plan.Native, "02:00:00", "a flag wins")

	assert.Contains(t, u.start("plan --on slurm: -- echo", "it's").end().stdout, `echo 'it'\''s'`)

	u.write("queue.sbatch", "#!/bin/sh\n#SBATCH -c 2\n#SBATCH -p gpu\ntrue\n")
	const batch = "plan --on googlebatch://project/us-central1"
	u.fails(exitFailure, "queue.sbatch:3: Queue: the googlebatch backend has no queues", batch, u.path("queue.sbatch"))
	assert.Contains(t, u.ok(batch+" --queue= --gpus l4:1", u.path("queue.sbatch")), "g2-standard-4")
}

func TestFlagsReachTheJob(t *testing.T) {
	t.Parallel()
	cmd := &cobra.Command{}
	f := addJobFlags(cmd)
	require.NoError(t, cmd.ParseFlags(strings.Fields(`-N 2 -c 8 --ranks 4 -m 4G --disk 1T -g 1g.5gb:2 --gpu-mode shared --mode exclusive
		-t 1-00:00:00 --feature ib --feature amd -q gpu -A lab --name n --key k --label a=b=c -e A=1 --dir /d --stdout o --stderr e --each-rank
		--image i:1 --mount gs://b/p:/b:ro --mount /s:/t --grace 5s --only 0,2-3 --allocations 5 --slots 6 --allocation-time 2h --resume 7 --warn 1m`)))
	var got, want executor.Job
	for _, edit := range f.edits {
		edit(&got)
	}
	require.NoError(t, json.Unmarshal([]byte(`{
		"Resources": {"Nodes": 2, "PPN": 8, "Ranks": 4, "Memory": "4G", "Disk": "1T", "GPU": {"Count": 2, "Type": "1g.5gb", "Mode": "shared"},
			"Mode": "exclusive", "Walltime": "24h", "Features": ["ib", "amd"]},
		"Queue": "gpu", "Account": "lab", "Name": "n", "Key": "k", "Labels": {"a": "b=c"}, "Env": {"A": "1"}, "Dir": "/d", "Stdout": "o",
		"Stderr": "e", "EachRank": true, "Image": "i:1", "Grace": "5s", "Only": [0, 2, 3],
		"Mounts": [{"Source": "gs://b/p", "Target": "/b", "ReadOnly": true}, {"Source": "/s", "Target": "/t"}],
		"Pack": {"Allocations": 5, "Slots": 6, "Walltime": "2h"}, "Resume": {"Times": 7, "Warn": "1m"}}`), &want))
	assert.Equal(t, want, got)
}

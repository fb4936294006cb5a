package slurm_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/testtool"
	"github.com/muster/muster/resources"
)

func TestInventory(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	inv, err := r.ex().Inventory(r.ctx())
	require.NoError(t, err)
	const mib = resources.MiB
	gpuNode := func(name, model string) resources.NodeType {
		return resources.NodeType{Name: name, Names: []string{name}, Count: 1, Cores: 8, Memory: 32000 * mib, NoDisk: true,
			GPUs: map[string]int{model: 4}, Features: []string{"intel", model}}
	}
	assert.Equal(t, []resources.Queue{
		{Name: "cpu", Default: true, MaxWalltime: 3 * time.Hour, Nodes: []resources.NodeType{
			{Name: "c1", Names: []string{"c1"}, Count: 1, Cores: 16, Memory: 64000 * mib, Disk: 100000 * mib, Features: []string{"intel", "ib"}},
			{Name: "c2", Names: []string{"c2"}, Count: 1, Cores: 16, Memory: 64000 * mib, NoDisk: true, Features: []string{"amd", "ib"}},
		}},
		{Name: "gpu", MaxWalltime: 3 * time.Hour, Nodes: []resources.NodeType{gpuNode("g1", "gtx680"), gpuNode("g2", "gtxtitan")}},
	}, inv.Queues)
	assert.Contains(t, r.run("sbatch", "--version"), " "+inv.Release+".")
}

func TestImpossibleJobsNeverReachSlurm(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	calls := r.countCalls("sbatch")
	for words, job := range map[string]executor.Job{
		`GPU.Type: no node has "gtxtitans": did you mean "gtxtitan"?`: needing("", resources.Request{GPU: resources.GPU{Count: 4, Type: "gtxtitans"}}),
		`did you mean "gpu"?`:   needing("gpus", resources.Request{}),
		`did you mean "intel"?`: needing("", resources.Request{Features: []string{"intell"}}),
		"Walltime: ":            needing("cpu", resources.Request{Walltime: 4 * time.Hour}),
		"Nodes: ":               needing("cpu", resources.Request{Nodes: 3}),
		`"gpu"`:                 needing("cpu", resources.Request{GPU: resources.GPU{Count: 1}}),
	} {
		_, err := r.ex().Submit(r.ctx(), job)
		assert.ErrorIs(t, err, resources.ErrUnsatisfiable)
		assert.ErrorContains(t, err, words)
	}
	assert.Zero(t, calls("sbatch"))
}

func TestWhatCouldRunIsNotRefused(t *testing.T) {
	t.Parallel()
	r := ownRig(t,
		"NodeName=off CPUs=64 RealMemory=500000 Gres=gpu:8 Features=a100 State=DOWN",
		"NodeName=sky CPUs=96 RealMemory=500000 State=CLOUD",
		"PartitionName=big Nodes=off Hidden=YES",
		"PartitionName=cloud Nodes=c1,sky",
		"SuspendProgram=/bin/true", "ResumeProgram=/bin/true", "SuspendTime=3600")

	plan, err := r.ex().Plan(r.ctx(), needing("big", resources.Request{GPU: resources.GPU{Count: 8, Type: "nvidia-tesla-a100"}}))
	require.NoError(t, err, "the node is down and hidden, and has its model as a feature")
	assert.Contains(t, plan.Native, "--gres=gpu:8 --constraint=a100 --partition=big")

	_, err = r.ex().Submit(r.ctx(), native(needing("cloud", resources.Request{PPN: 96}), "--hold"))
	require.NoError(t, err, "the node is powered off")

	long := needing("cpu", resources.Request{Walltime: 5 * time.Hour})
	_, err = r.ex().Plan(r.ctx(), long)
	require.ErrorIs(t, err, resources.ErrUnsatisfiable)
	r.run("scontrol", "update", "partition=cpu", "maxtime=6:00:00")
	r.ends(r.submit(long), success)
}

func TestJobGoesThroughWhenDiscoveryFails(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	r.wrap("sinfo", `echo "sinfo is for administrators" >&2; exit 1`)
	plan, err := r.ex().Plan(r.ctx(), r.script("true"))
	require.NoError(t, err)
	require.Len(t, plan.Notes, 1)
	assert.Contains(t, plan.Notes[0], "sinfo is for administrators")
	r.ends(r.submit(r.script("true")), success)
}

// randomRequest leans towards what fits, and otherwise towards the two sides of each limit.
func randomRequest(rng *rand.Rand) resources.Request {
	pick := func(usual int, others ...int) int {
		if rng.IntN(3) > 0 {
			return usual
		}
		return others[rng.IntN(len(others))]
	}
	request := resources.Request{
		Nodes:    pick(1, 2, 2, 2, 3, 4, 5),
		PPN:      pick(2, 1, 5, 6, 7, 8, 9, 16, 17),
		Memory:   resources.Bytes(pick(0, 100, 20000, 20001, 24000, 24001, 32000, 32001, 48000, 48001, 64000, 64001)) * resources.MiB,
		Disk:     resources.Bytes(pick(0, 0, 0, 0, 1, 100000, 100001)) * resources.MiB,
		Walltime: time.Duration(pick(0, 59, 1800, 1801, 10800, 10801)) * time.Second,
		Mode:     []resources.Mode{"", resources.Shared, resources.Exclusive}[pick(0, 1, 2)],
		GPU:      resources.GPU{Count: pick(0, 0, 1, 1, 4, 5)},
		Features: [][]string{nil, {"intel"}, {"amd"}, {"ib"}, {"intel", "ib"}, {"intel", "amd"}, {"sparc"}}[pick(0, 0, 1, 1, 2, 3, 4, 5, 6)],
	}
	request.Ranks = 1 + rng.IntN(request.PPN)
	if request.GPU.Count > 0 {
		request.GPU.Type = []string{"", "gtx680", "gtxtitan", "a100"}[rng.IntN(4)]
	}
	return request
}

// shellOptions returns the options with which Plan.Shell asks for its allocation.
func shellOptions(plan executor.Plan) []string {
	options := plan.Shell[slices.IndexFunc(plan.Shell, func(word string) bool { return strings.HasPrefix(word, "--nodes=") }):]
	return options[:slices.IndexFunc(options, func(word string) bool { return word == "srun" || word == "--pty" })]
}

// agreeWithSalloc checks that muster refuses exactly those of the drawn jobs that Slurm does not start. An idle cluster
// starts at once whatever it can ever start, so salloc --immediate is the judge.
func (r *rig) agreeWithSalloc(salloc func(args ...string) error, count int, draw func() executor.Job) (started, refused int) {
	checked := r.open()
	r.opts.Site.Inventory = &resources.Inventory{}
	unchecked := r.open()
	for range count {
		job := draw()
		plan, err := unchecked.Plan(r.t.Context(), job)
		require.NoError(r.t, err)
		options := shellOptions(plan)
		slurmErr := salloc(slices.Concat([]string{"--immediate"}, options, []string{"true"})...)

		_, err = checked.Plan(r.t.Context(), job)
		assert.Equal(r.t, slurmErr != nil, errors.Is(err, resources.ErrUnsatisfiable), "%s\nSlurm: %v\nmuster: %v", options, slurmErr, err)
		if slurmErr != nil {
			refused++
			continue
		}
		started++
		require.Eventually(r.t, func() bool { return r.run("squeue", "-ah") == "" }, patience, 10*time.Millisecond)
	}
	r.t.Logf("Slurm started %d and refused %d", started, refused)
	return started, refused
}

func TestRefusesExactlyWhatSlurmCannotStart(t *testing.T) {
	t.Parallel()
	r := ownRig(t,
		"PartitionName=mixed Nodes=ALL MaxNodes=3 MaxMemPerCPU=3000",
		"PartitionName=small Nodes=ALL MaxTime=30 MaxCPUsPerNode=6 MaxMemPerNode=20000",
		"PartitionName=wide Nodes=ALL MinNodes=2")
	rng := rand.New(rand.NewPCG(1, 2))
	salloc := func(args ...string) error {
		_, err := r.lab.Run(t.Context(), "salloc", args...)
		return err
	}
	started, refused := r.agreeWithSalloc(salloc, testtool.Size(60, 300), func() executor.Job {
		return needing([]string{"cpu", "gpu", "mixed", "small", "wide"}[rng.IntN(5)], randomRequest(rng))
	})
	assert.Greater(t, min(started, refused), testtool.Size(10, 75))
}

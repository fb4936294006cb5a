package googlebatch_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/googlebatch"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/batchtest"
	"github.com/muster/muster/resources"
)

func anyGPU(models string, memory resources.Bytes) executor.Job {
	return needing(resources.Request{GPU: resources.GPU{Count: 1, Type: models, Memory: memory}})
}

func TestTheFirstAcceptableModelIsChosen(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		cloud batchtest.Cloud
		job   executor.Job
		model string
	}{
		"in order":            {job: anyGPU("t4|l4", 0), model: "nvidia-tesla-t4"},
		"that exists":         {job: anyGPU("gtxtitan|h100|a100", 0), model: "nvidia-tesla-a100"},
		"by memory":           {job: anyGPU("", 24*gib), model: "nvidia-l4"},
		"by more memory":      {job: anyGPU("", 80*gib), model: "nvidia-a100-80gb"},
		"by both":             {job: anyGPU("t4|l4|a100", 32*gib), model: "nvidia-tesla-a100"},
		"of the machine type": {job: with(anyGPU("", 16*gib), "--machine-type=custom-4-16384"), model: "nvidia-tesla-t4"},
		"that is offered":     {batchtest.Cloud{Zones: someZones}, anyGPU("a100|l4", 0), "nvidia-l4"},
		"that has quota": {
			batchtest.Cloud{Quotas: limits{"NVIDIA_L4_GPUS": {}, "NVIDIA_A100_80GB_GPUS": {Limit: 1}}}, anyGPU("", 24*gib), "nvidia-a100-80gb",
		},
		"that is free": {
			batchtest.Cloud{Quotas: limits{"NVIDIA_L4_GPUS": {Limit: 1, Usage: 1}, "NVIDIA_A100_GPUS": {Limit: 1}}}, anyGPU("l4|a100", 0), "nvidia-tesla-a100",
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newCloud(t, test.cloud, asking)
			plan, _ := l.plan(test.job)
			require.Equal(t, gpus(1, test.model), plan.Resources.GPU)
			require.Contains(t, notesOf(plan), "was chosen")
			require.Equal(t, test.model, l.succeeds(l.submit(test.job)).GPUType)
		})
	}
}

func TestNoAcceptableModel(t *testing.T) {
	l := newLab(t, batchtest.Config{})
	require.ErrorContains(t, l.refuses(anyGPU("", 500*gib), resources.ErrUnsatisfiable, "GPU.Memory"), "nvidia-b200 has 180G")
	require.ErrorContains(t, l.refuses(anyGPU("t4|l4", 32*gib), resources.ErrUnsatisfiable, "GPU.Memory"), "t4 has 16G, l4 has 24G")
	_ = l.refuses(with(anyGPU("", 32*gib), "--machine-type=g2-standard-4"), resources.ErrUnsatisfiable, "GPU.Memory")
	require.ErrorContains(t, l.refuses(anyGPU("k80|h100", 0), resources.ErrUnsatisfiable, "GPU.Type"), "with h100: GPU: a3-highgpu-1g is not offered on demand")
}

func TestTheSiteTellsAModelsMemory(t *testing.T) {
	inventory := resources.Inventory{Queues: []resources.Queue{{Nodes: []resources.NodeType{
		{Name: "g9-standard-8", Cores: 8, Memory: 32 * gib, GPUs: map[string]int{"nvidia-z9": 1}},
		{Name: "a2-highgpu-1g", Cores: 12, Memory: 85 * gib, GPUs: map[string]int{"nvidia-tesla-a100": 1}},
	}}}}
	l := newLab(t, batchtest.Config{}, func(o *options) { o.Site.Inventory = &inventory })
	plan, _ := l.plan(anyGPU("", 32*gib))
	require.Equal(t, "nvidia-tesla-a100", plan.Resources.GPU.Type)
	require.Contains(t, notesOf(plan), `"nvidia-z9" does not qualify, since its memory is not known`)

	told := l.reopened(func(o *options) {
		o.Site.Inventory, o.Site.GPUMemory = &inventory, map[string]resources.Bytes{"nvidia-z9": 48 * gib}
	})
	plan, err := told.ex.Plan(l.ctx, anyGPU("", 32*gib))
	require.NoError(t, err)
	require.Equal(t, "nvidia-z9", plan.Resources.GPU.Type)
}

func TestAGPUIsNamedOnceItIsHad(t *testing.T) {
	l := newLab(t, fated(stuck))
	job := oneGPU("l4")
	job.Tasks = make([]executor.Task, 2)
	id := l.submit(job)
	require.Empty(t, l.status(id).GPUType)
	l.server.Release()
	require.Equal(t, []string{"nvidia-l4", "nvidia-l4"}, []string{l.succeeds(id).GPUType, l.status(id.Task(1)).GPUType})
}

func TestNodesCannotBeAvoided(t *testing.T) {
	l := newLab(t, batchtest.Config{})
	job := plain
	job.AvoidNodes = []string{"vm-1"}
	_ = l.refuses(job, resources.ErrUnsupported, "AvoidNodes")
	opts := optionsFor(l.server)
	opts.Site.AvoidNodes = job.AvoidNodes
	_, err := googlebatch.New(opts)
	require.ErrorIs(t, err, resources.ErrUnsupported)
	require.ErrorContains(t, err, "Site.AvoidNodes")
}

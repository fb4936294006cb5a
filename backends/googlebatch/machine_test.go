package googlebatch_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/googlebatch"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/batchtest"
	"github.com/muster/muster/resources"
)

func gpus(count int, model string) resources.GPU { return resources.GPU{Count: count, Type: model} }

func onMachine(name string, r resources.Request) executor.Job {
	job := needing(r)
	job.Native = native("--machine-type=" + name)
	return job
}

func TestTheSmallestMachineIsChosen(t *testing.T) {
	l := newLab(t, batchtest.Config{})
	for _, test := range []struct {
		request     resources.Request
		machine     string
		accelerator string
	}{
		{resources.Request{}, "e2-standard-2", ""},
		{resources.Request{PPN: 2, Memory: gib}, "e2-highcpu-2", ""},
		{resources.Request{PPN: 4, Memory: 15 * gib}, "e2-standard-4", ""},
		{resources.Request{PPN: 4, Memory: 16 * gib}, "e2-highmem-4", ""}, // the guest would not see all of 16
		{resources.Request{PPN: 33, Memory: 8 * gib}, "n2-highcpu-48", ""},
		{resources.Request{PPN: 4, Memory: 4 * gib}, "e2-standard-4", ""}, // C2 and C3 are smaller here, and have little quota
		{resources.Request{PPN: 8, Memory: 8 * gib}, "e2-standard-8", ""},
		{resources.Request{PPN: 17}, "e2-standard-32", ""},
		{resources.Request{PPN: 30}, "e2-standard-32", ""},
		{resources.Request{PPN: 40}, "n2-standard-48", ""},
		{resources.Request{PPN: 60}, "n2-standard-64", ""},
		{resources.Request{PPN: 300}, "c3d-highcpu-360", ""},
		{resources.Request{Memory: 850 * gib}, "m3-ultramem-32", ""},
		{resources.Request{Memory: 2000 * gib}, "c4-highmem-288", ""},
		{resources.Request{GPU: gpus(1, "")}, "g2-standard-4", ""},
		{resources.Request{GPU: gpus(1, "l4")}, "g2-standard-4", ""},
		{resources.Request{GPU: gpus(1, "L4"), PPN: 20}, "g2-standard-32", ""}, // g2-standard-24 has two
		{resources.Request{GPU: gpus(2, "nvidia-l4")}, "g2-standard-24", ""},
		{resources.Request{GPU: gpus(1, "t4")}, "n1-standard-1", "1 nvidia-tesla-t4"},
		{resources.Request{GPU: gpus(4, "Tesla_T4"), PPN: 8, Memory: 24 * gib}, "n1-standard-8", "4 nvidia-tesla-t4"},
		{resources.Request{GPU: gpus(8, "v100"), PPN: 2, Memory: 4 * gib}, "n1-standard-2", "8 nvidia-tesla-v100"},
		{resources.Request{GPU: gpus(1, "a100")}, "a2-highgpu-1g", ""},
		{resources.Request{GPU: gpus(1, "a100"), Memory: 85 * gib}, "a2-highgpu-1g", ""},
		{resources.Request{GPU: gpus(16, "a100")}, "a2-megagpu-16g", ""},
		{resources.Request{GPU: gpus(2, "a100-80gb")}, "a2-ultragpu-2g", ""},
		{resources.Request{GPU: gpus(8, "h100")}, "a3-highgpu-8g", ""},
		{resources.Request{GPU: gpus(1, "rtx-pro-6000")}, "g4-standard-48", ""},
	} {
		l.run(test.machine, func(l *lab) {
			plan, job := l.plan(needing(test.request))
			require.Equal(l, test.machine, policyOf(job).GetMachineType())
			accelerator := ""
			for _, a := range policyOf(job).GetAccelerators() {
				accelerator += fmt.Sprint(a.GetCount(), " ", a.GetType())
			}
			require.Equal(l, test.accelerator, accelerator)
			require.Equal(l, test.request.GPU.Count > 0, job.GetAllocationPolicy().GetInstances()[0].GetInstallGpuDrivers())
			require.Contains(l, notesOf(plan), test.machine)
		})
	}
}

func TestImpossibleRequestsNameTheNearestPossible(t *testing.T) {
	l := newLab(t, batchtest.Config{})
	for _, test := range []struct {
		job          executor.Job
		field, fixIs string
	}{
		{needing(resources.Request{GPU: gpus(3, "l4")}), "GPU.Count", "ask for 2 or 4"},
		{needing(resources.Request{GPU: gpus(8, "t4")}), "GPU.Count", "ask for 4"},
		{needing(resources.Request{GPU: gpus(1, "k80")}), "GPU.Type", "l4"},
		{needing(resources.Request{GPU: gpus(1, "v100-32gb")}), "GPU.Type", `did you mean "nvidia-tesla-v100"?`},
		{needing(resources.Request{GPU: gpus(1, "l4"), PPN: 40}), "PPN", "ask for 32, or for 4 GPUs"},
		{needing(resources.Request{GPU: gpus(1, "v100"), PPN: 16}), "PPN", "or for 2 GPUs"},
		{needing(resources.Request{GPU: gpus(1, "a100"), Memory: 100 * gib}), "Memory", "ask for 85G, or for 2 GPUs"},
		{needing(resources.Request{GPU: gpus(1, "h100")}), "GPU", "Options.Spot"},
		{needing(resources.Request{PPN: 1000}), "PPN", "ask for 416"},
		{needing(resources.Request{Memory: 20 * resources.TiB}), "Memory", "ask for"},
		{needing(resources.Request{Disk: 20 * resources.TiB}), "Disk", "mount a bucket"},
		{needing(resources.Request{Walltime: 15 * 24 * time.Hour}), "Walltime", "at most 336h"},
		{needing(resources.Request{Nodes: 1001}), "Nodes", "1000"},
		{onMachine("n1-standard-4", resources.Request{GPU: gpus(1, "l4")}), "GPU.Type", "leave MachineType empty"},
		{onMachine("g2-standard-4", resources.Request{GPU: gpus(1, "t4")}), "GPU.Type", "use one of l4"},
		{onMachine("g2-standard-4", resources.Request{GPU: gpus(2, "l4")}), "GPU.Count", "ask for 1"},
		{onMachine("e2-standard-4", resources.Request{GPU: gpus(1, "t4")}), "GPU", "ask for none"},
		{onMachine("n2-standard-4", resources.Request{PPN: 16}), "PPN", "ask for 4"},
		{onMachine("n4-standard-4", resources.Request{GPU: gpus(1, "t4")}), "GPU", "ask for none"},
		{onMachine("custom-4-16384", resources.Request{GPU: gpus(3, "t4")}), "GPU.Count", "ask for 2 or 4"},
		{onMachine("custom-4-16384", resources.Request{GPU: gpus(1, "")}), "GPU.Type", "name a model"},
	} {
		l.run(test.field, func(l *lab) {
			require.ErrorContains(l, l.refuses(test.job, resources.ErrUnsatisfiable, test.field), test.fixIs)
		})
	}
}

// The server works out each machine's size from its name, so it checks the catalogue as well as the choice.
func TestEveryPlanPassesTheServicesRules(t *testing.T) {
	l := newLab(t, batchtest.Config{}, func(o *googlebatch.Options) { o.Spot = true })
	inventory, err := l.ex.Inventory(l.ctx)
	require.NoError(t, err)
	nodes := inventory.Queues[0].Nodes
	random := rand.New(rand.NewPCG(6, 6))
	for _, node := range nodes {
		whole := resources.Request{PPN: node.Cores, Memory: node.Memory}
		for model, count := range node.GPUs {
			whole.GPU = gpus(count, model)
		}
		l.plan(onMachine(node.Name, whole))

		part := whole
		part.PPN, part.Memory = 1+random.IntN(node.Cores), resources.MiB+resources.Bytes(random.Int64N(int64(node.Memory-resources.MiB)))
		job := needing(part)
		job.Tasks, job.Pack.Slots = make([]executor.Task, 1+random.IntN(30)), random.IntN(25)
		plan, rendered := l.plan(job)
		granted := specOf(rendered).GetComputeResource()
		require.Equal(t, int64(part.PPN)*1000, granted.GetCpuMilli())
		require.GreaterOrEqual(t, resources.Bytes(granted.GetMemoryMib())*resources.MiB, part.Memory)
		require.Equal(t, part.GPU, plan.Resources.GPU)
	}
	series := map[string]bool{}
	for _, node := range nodes {
		series[strings.Split(node.Name, "-")[0]] = true
	}
	require.ElementsMatch(t, strings.Fields("e2 n1 n2 n2d n4 n4a t2d c3 c3d c4 c4a c4d c2 c2d h3 m1 m2 m3 a2 a3 a4 g2 g4"),
		slices.Collect(maps.Keys(series)), "those that Batch supports")
}

func TestTaskResourcesAreNeverLeftAtTheDefault(t *testing.T) {
	l := newLab(t, batchtest.Config{})
	for name, test := range map[string]struct {
		job      executor.Job
		cpu, mib int64
	}{
		"both":                 {needing(resources.Request{PPN: 3, Memory: 10 * gib}), 3000, 10240},
		"neither":              {needing(resources.Request{}), 1000, 7680},
		"rounded up":           {needing(resources.Request{Memory: gib + 1}), 1000, 1025},
		"a machine and memory": {onMachine("n2-standard-4", resources.Request{Memory: 10 * gib}), 1000, 10240},
		"a machine alone":      {onMachine("g2-standard-8", resources.Request{}), 8000, 30720},
		"a newer series":       {onMachine("n4-standard-32", resources.Request{}), 32000, 122880},
		"an unlisted machine":  {onMachine("n4d-standard-8", resources.Request{}), 8000, 26880},
		"a custom machine":     {onMachine("n2-custom-4-16384", resources.Request{}), 4000, 15360},
	} {
		l.run(name, func(l *lab) {
			plan, job := l.plan(test.job)
			granted := specOf(job).GetComputeResource()
			require.Equal(l, []int64{test.cpu, test.mib}, []int64{granted.GetCpuMilli(), granted.GetMemoryMib()})
			require.Equal(l, resources.Bytes(test.mib)*resources.MiB, plan.Resources.Memory)
			if plan.Resources.Memory != test.job.Resources.Memory {
				require.Contains(l, notesOf(plan), "Memory")
			}
		})
	}
}

func TestAMachineTypeOutsideTheCatalogueGoesThrough(t *testing.T) {
	l := newLab(t, fated(succeeding), func(o *googlebatch.Options) { o.MachineType = "n4d-standard-8" })
	plan, job := l.plan(needing(resources.Request{}))
	require.Contains(t, notesOf(plan), "n4d-standard-8 is not in the catalogue")
	require.Equal(t, "hyperdisk-balanced", policyOf(job).GetBootDisk().GetType())
	require.Equal(t, "n4d-standard-8", l.succeeds(l.submit(needing(resources.Request{}))).MachineType)

	_, job = l.plan(onMachine("custom-4-16384", resources.Request{GPU: gpus(2, "t4")}))
	require.Equal(t, "nvidia-tesla-t4", policyOf(job).GetAccelerators()[0].GetType())
	newer := plain
	newer.Native = native("--machine-type=g9-standard-8")
	plan, err := l.ex.Plan(l.ctx, newer)
	require.NoError(t, err)
	require.Contains(t, plan.Native, `"installGpuDrivers": true`)

	s := l.ends(l.submit(onMachine("x9-huge-2", resources.Request{})), executor.Failed, executor.NotStarted)
	require.Contains(t, s.Message, "machine type x9-huge-2 is not available")
}

func TestTheCatalogueCanBeReplaced(t *testing.T) {
	inventory := resources.Inventory{Queues: []resources.Queue{{MaxWalltime: time.Hour, Nodes: []resources.NodeType{
		{Name: "n4-standard-8", Cores: 8, Memory: 32 * gib},
		{Name: "a4-highgpu-8g", Cores: 224, Memory: 3968 * gib, GPUs: map[string]int{"nvidia-b200": 8}},
	}}}}
	l := newLab(t, batchtest.Config{}, func(o *googlebatch.Options) {
		o.Spot, o.Site.Inventory, o.Site.GPUNames = true, &inventory, map[string]string{"big": "b200"}
	})
	got, err := l.ex.Inventory(l.ctx)
	require.NoError(t, err)
	require.Equal(t, inventory, got)
	_, job := l.plan(needing(resources.Request{}))
	require.Equal(t, "n4-standard-8", policyOf(job).GetMachineType())
	_, job = l.plan(needing(resources.Request{GPU: gpus(8, "big")}))
	require.Equal(t, "a4-highgpu-8g", policyOf(job).GetMachineType())
	_ = l.refuses(needing(resources.Request{GPU: gpus(1, "l4")}), resources.ErrUnsatisfiable, "GPU.Type")
	_ = l.refuses(needing(resources.Request{Walltime: 2 * time.Hour}), resources.ErrUnsatisfiable, "Walltime")

	unchecked := l.reopened(func(o *googlebatch.Options) { o.Site.Inventory = &resources.Inventory{} })
	plan, job := unchecked.plan(needing(resources.Request{PPN: 1000}))
	require.Empty(t, policyOf(job).GetMachineType())
	require.Contains(t, notesOf(plan), "the service will choose")
	_, job = unchecked.plan(needing(resources.Request{GPU: gpus(1, "l4")}))
	require.Equal(t, "g2-standard-4", policyOf(job).GetMachineType())
}

func TestTasksShareVMsWithinTheServicesLimits(t *testing.T) {
	l := newLab(t, batchtest.Config{})
	small := resources.Request{Memory: 512 * resources.MiB}
	for name, test := range map[string]struct {
		tasks           int
		request         resources.Request
		pack            executor.Pack
		perVM, parallel int64
		note            string
	}{
		"what fits":      {10, small, executor.Pack{}, 2, 10, ""},
		"many":           {1000, resources.Request{}, executor.Pack{}, 16, 1000, "63 VMs of 16 tasks each take 1008 of CPUS, 1890 of SSD_TOTAL_GB, 63 of IN_USE_ADDRESSES"},
		"many and wide":  {1000, resources.Request{PPN: 4, Memory: 8 * gib}, executor.Pack{}, 8, 1000, "e2-standard-32"},
		"a few dozen":    {32, small, executor.Pack{}, 4, 32, "e2-highcpu-4"},
		"large disks":    {1000, resources.Request{Disk: 2000 * gib}, executor.Pack{}, 4, 1000, "e2-standard-4"},
		"exclusive":      {10, resources.Request{Mode: resources.Exclusive}, executor.Pack{}, 1, 10, ""},
		"with a GPU":     {10, resources.Request{GPU: gpus(1, "l4")}, executor.Pack{Slots: 4}, 1, 4, "not Pack.Slots"},
		"packed":         {1536, small, executor.Pack{Allocations: 2, Slots: 4}, 4, 8, ""},
		"too many slots": {1536, small, executor.Pack{Slots: 64}, 20, 64, "runs 20 of these"},
		"wide slots":     {1536, resources.Request{PPN: 64}, executor.Pack{Slots: 8}, 3, 8, "runs 3 of these"},
		"too many VMs":   {100_000, resources.Request{Mode: resources.Exclusive}, executor.Pack{}, 1, 2000, ""},
		"too many":       {100_000, small, executor.Pack{Allocations: 1000, Slots: 16}, 16, 5000, "5000 of these tasks at once, not 16000"},
		"a walltime":     {4, small, executor.Pack{Slots: 2, Walltime: time.Hour}, 2, 2, "Pack.Walltime"},
	} {
		l.run(name, func(l *lab) {
			job := needing(test.request)
			job.Tasks, job.Pack = make([]executor.Task, test.tasks), test.pack
			plan, rendered := l.plan(job)
			group := groupOf(rendered)
			require.Equal(l, []int64{int64(test.tasks), test.perVM, test.parallel},
				[]int64{group.GetTaskCount(), group.GetTaskCountPerNode(), group.GetParallelism()})
			require.Contains(l, notesOf(plan), test.note)
		})
	}
}

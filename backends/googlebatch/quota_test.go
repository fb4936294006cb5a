package googlebatch_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/batchtest"
	"github.com/muster/muster/resources"
)

type limits = map[string]batchtest.Quota

// newCloud is a lab whose executor can reach Compute Engine, and whose jobs succeed once they may start.
func newCloud(t *testing.T, cloud batchtest.Cloud, changes ...func(*options)) *lab {
	t.Helper()
	config := fated(succeeding)
	config.Cloud, config.PageSize, config.EmptyPages = cloud, 3, true
	return newLab(t, config).surveying(changes...)
}

func (l *lab) surveying(changes ...func(*options)) *lab {
	l.Helper()
	return l.reopened(append(changes, func(o *options) { o.ComputeClientOptions = l.server.ComputeClientOptions() })...)
}

func asking(o *options) { o.Quotas = true }

func inZones(zones ...string) func(*options) { return func(o *options) { o.Zones = zones } }

func (l *lab) runsOn(job executor.Job) string {
	l.Helper()
	return l.succeeds(l.submit(job)).MachineType
}

func (l *lab) cannotSubmit(job executor.Job, field string) error {
	l.Helper()
	before := l.server.Calls("CreateJob")
	id, err := l.ex.Submit(l.ctx, job)
	require.Empty(l, id)
	require.ErrorIs(l, err, resources.ErrUnsatisfiable)
	refusal, _ := errors.AsType[*resources.Error](err)
	require.Equal(l, field, refusal.Field, "%v", err)
	require.Equal(l, before, l.server.Calls("CreateJob"))
	return err
}

func cores(n int) executor.Job { return needing(resources.Request{PPN: n}) }

func oneGPU(model string) executor.Job { return needing(resources.Request{GPU: gpus(1, model)}) }

func TestWhatExceedsALimitIsRefusedWithTheWayOut(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		quotas      limits
		job         executor.Job
		field, want string
	}{
		"a disk": {
			limits{"SSD_TOTAL_GB": {Limit: 500}, "DISKS_TOTAL_GB": {Limit: 4096}}, needing(resources.Request{Disk: 600 * gib}), "Disk",
			"e2-standard-2 needs 610 of the quota SSD_TOTAL_GB, whose limit in us-central1 is 500: set BootDiskType to pd-standard, which counts against DISKS_TOTAL_GB",
		},
		"a named family": {
			limits{"C2_CPUS": {Limit: 8}, "CPUS": {Limit: 32}}, onMachine("c2-standard-30", resources.Request{PPN: 24}), "PPN",
			"needs 30 of the quota C2_CPUS, whose limit in us-central1 is 8: use the machine type e2-standard-32",
		},
		"every family": {limits{"CPUS": {Limit: 8}, "N2_CPUS": {Limit: 8}}, cores(16), "PPN", "ask for fewer cores"},
		"all regions": {
			limits{"CPUS": {Limit: 24}, "N2_CPUS": {Limit: 24}, "CPUS_ALL_REGIONS": {Limit: 12}}, cores(16), "PPN", "whose limit for all regions is 12",
		},
		"a GPU": {
			limits{"NVIDIA_L4_GPUS": {}, "NVIDIA_T4_GPUS": {Limit: 1}, "CPUS": {Limit: 8}, "PREEMPTIBLE_NVIDIA_L4_GPUS": {Limit: 1}}, oneGPU("l4"), "GPU",
			"limit in us-central1 is 0: ask for nvidia-tesla-t4, for which the project has quota, or use Spot",
		},
		"any GPU":      {limits{"NVIDIA_L4_GPUS": {Limit: 1}, "GPUS_ALL_REGIONS": {}}, oneGPU(""), "GPU", "GPUS_ALL_REGIONS"},
		"a GPU family": {limits{"GPUS_PER_GPU_FAMILY:NVIDIA_H100": {Limit: 4}}, needing(resources.Request{GPU: gpus(8, "h100")}), "GPU", "needs 8 of the quota GPUS_PER_GPU_FAMILY:NVIDIA_H100"},
		"the families' default": {
			limits{"GPUS_PER_GPU_FAMILY:": {}, "GPUS_PER_GPU_FAMILY:NVIDIA_H100": {Limit: 8}}, oneGPU("rtx-pro-6000"), "GPU", "NVIDIA_RTX_PRO_6000, whose limit in us-central1 is 0",
		},
		"a CPU family":  {limits{"CPUS_PER_VM_FAMILY:N4": {Limit: 8}}, onMachine("n4-standard-16", resources.Request{}), "PPN", "CPUS_PER_VM_FAMILY:N4"},
		"a custom type": {limits{"N2_CPUS": {Limit: 8}}, onMachine("n2-custom-10-20480", resources.Request{}), "PPN", "needs 10 of the quota N2_CPUS"},
		"all nodes": {
			limits{"CPUS": {Limit: 24}}, needing(resources.Request{Nodes: 4, PPN: 8}), "Nodes", "4 nodes of e2-standard-8 need 32 of the quota CPUS, whose limit in us-central1 is 24: ask for at most 3",
		},
		"addresses": {limits{"IN_USE_ADDRESSES": {}}, plain, "Options.NoExternalIP", "set NoExternalIP"},
		"local SSD": {
			limits{"LOCAL_SSD_TOTAL_GB_PER_VM_FAMILY:G2": {}}, with(oneGPU("l4"), "--local-ssd=1G"), nativeField, "needs 375 of the quota LOCAL_SSD",
		},
		"Spot with none of its own": {
			limits{"PREEMPTIBLE_NVIDIA_L4_GPUS": {}, "NVIDIA_L4_GPUS": {}}, with(oneGPU("l4"), "--provisioning-model=spot"), "GPU", "the quota NVIDIA_L4_GPUS",
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newCloud(t, batchtest.Cloud{Quotas: test.quotas})
			err := l.cannotSubmit(test.job, test.field)
			require.ErrorContains(t, err, test.want)
			_, planErr := l.surveying(asking).ex.Plan(l.ctx, test.job)
			require.EqualError(t, planErr, err.Error())
		})
	}
}

func TestTheProjectsQuotaChoosesAmongWhatFits(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		quotas        limits
		job           executor.Job
		machine, note string
	}{
		"the usual one": {limits{"CPUS": {Limit: 32}, "C2_CPUS": {Limit: 8}}, cores(24), "e2-standard-32", "takes 32 of CPUS"},
		"another family": {
			limits{"CPUS": {Limit: 8}, "N2_CPUS": {Limit: 8}, "N2D_CPUS": {Limit: 16}}, cores(16), "n2d-standard-16",
			"e2-standard-16 was passed over: it needs 16 of CPUS, and the limit is 8",
		},
		"a specialised one":  {limits{"CPUS": {Limit: 24}, "C2_CPUS": {Limit: 30}}, cores(30), "c2-standard-30", "passed over"},
		"one that is free":   {limits{"CPUS": {Limit: 24, Usage: 24}, "N2_CPUS": {Limit: 8}}, cores(4), "n2-standard-4", "24 of 24 of CPUS are in use"},
		"any GPU":            {limits{"CPUS": {Limit: 8}, "NVIDIA_L4_GPUS": {}, "NVIDIA_T4_GPUS": {Limit: 1}}, oneGPU(""), "n1-standard-1", "NVIDIA_T4_GPUS"},
		"no CPU quota on G2": {limits{"CPUS": {}, "CPUS_ALL_REGIONS": {}, "NVIDIA_L4_GPUS": {Limit: 1}}, oneGPU("l4"), "g2-standard-4", ""},
		"L4 by its family":   {limits{"CPUS": {}, "GPUS_PER_GPU_FAMILY:NVIDIA_L4": {Limit: 1}}, oneGPU("l4"), "g2-standard-4", "FAMILY:NVIDIA_L4"},
		"Spot's own":         {limits{"CPUS": {}, "PREEMPTIBLE_CPUS": {Limit: 8}}, with(cores(8), "--provisioning-model=spot"), "e2-standard-8", "8 of PREEMPTIBLE_CPUS"},
		"no limit":           {limits{"CPUS": {Limit: -1, Usage: 9000}}, cores(8), "e2-standard-8", ""},
		"a missing metric":   {limits{"CPUS": {}}, cores(48), "n2-standard-48", "does not report them: N2_CPUS"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newCloud(t, batchtest.Cloud{Quotas: test.quotas})
			require.Equal(t, test.machine, l.runsOn(test.job))
			plan, _ := l.surveying(asking).plan(test.job)
			require.Contains(t, notesOf(plan), test.note)
		})
	}
}

func TestTasksGetVMsThatTheQuotaAllows(t *testing.T) {
	l := newCloud(t, batchtest.Cloud{Quotas: limits{"CPUS": {Limit: 24}, "SSD_TOTAL_GB": {Limit: 500}}}, asking)
	plan, job := l.plan(withTasks(1000))
	require.Equal(t, "e2-standard-8", policyOf(job).GetMachineType(), "one of 16 would leave a third of the quota idle")
	require.Contains(t, notesOf(plan), "CPUS has 0 of 24 in use, which leaves room for 3 of the VMs, or 24 tasks at once")

	packed := withTasks(100)
	packed.Pack.Slots = 20
	_, job = l.plan(packed)
	require.Equal(t, int64(16), groupOf(job).GetTaskCountPerNode())

	l.server.Configure(func(c *batchtest.Config) { c.Cloud.Quotas = limits{"CPUS": {Limit: 24, Usage: 8}} })
	plan, _ = l.surveying(asking).plan(needing(resources.Request{Nodes: 3, PPN: 8}))
	require.Contains(t, notesOf(plan), "room for 2 of the nodes")
}

var someZones = map[string][]string{
	"us-central1-a": {"e2-standard-2", "n1-standard-1", "n2d-standard-48", "n2-standard-2"},
	"us-central1-b": {"e2-standard-2", "g2-standard-4", "nvidia-l4", "nvidia-tesla-t4"},
	"us-central1-c": {"e2-standard-2", "n1-standard-1", "nvidia-tesla-t4"},
	"us-west1-a":    {"e2-standard-2", "a2-highgpu-1g", "nvidia-tesla-a100"},
}

func TestWhatIsOfferedNowhereIsRefused(t *testing.T) {
	l := newCloud(t, batchtest.Cloud{Zones: someZones})
	require.EqualError(t, l.cannotSubmit(oneGPU("a100"), "GPU.Type"), "GPU.Type: a2-highgpu-1g is not offered in us-central1: "+
		"ask for a GPU that is there (nvidia-l4, nvidia-tesla-t4), or use another region")
	require.ErrorContains(t, l.cannotSubmit(onMachine("x9-huge-2", resources.Request{}), "MachineType"), "leave MachineType empty")
	require.ErrorContains(t, l.cannotSubmit(onMachine("n4-custom-2-4096", resources.Request{}), "MachineType"), "not offered")
	require.Equal(t, "n2-custom-2-4096", l.runsOn(onMachine("n2-custom-2-4096", resources.Request{})))
	require.Equal(t, "n2d-standard-48", l.runsOn(cores(48)))
	require.Equal(t, "n1-standard-1", l.runsOn(oneGPU("t4")))

	apart := l.surveying(inZones("us-central1-a", "us-central1-b"))
	require.ErrorContains(t, apart.cannotSubmit(oneGPU("t4"), "Options.Zones"), "add us-central1-c to Zones", "one has the N1, and the other the T4")
	require.Equal(t, "n1-standard-1", l.surveying(inZones("us-central1-c")).runsOn(oneGPU("")))

	unchecked := l.reopened()
	unchecked.ends(unchecked.submit(oneGPU("a100")), executor.Failed, executor.NotStarted)
}

func TestTheCheckIsCachedAndARefusalLooksAgain(t *testing.T) {
	l := newCloud(t, batchtest.Cloud{Quotas: limits{"CPUS": {Limit: 8}}, Zones: map[string][]string{"us-central1-a": {"e2-standard-2", "e2-standard-16"}}})
	l.server.Configure(func(c *batchtest.Config) { c.PageSize, c.EmptyPages = 0, false })
	l.submitMany(50)
	require.Equal(t, 7, l.server.Calls("")-l.server.Calls("CreateJob"))

	_ = l.cannotSubmit(cores(16), "PPN")
	l.server.Configure(func(c *batchtest.Config) { c.Cloud.Quotas = limits{"CPUS": {Limit: 16}} })
	require.Equal(t, "e2-standard-16", l.runsOn(cores(16)))
	require.Equal(t, 1, l.server.Calls("machineTypes.aggregatedList"))

	_ = l.refuses(cores(1000), resources.ErrUnsatisfiable, "PPN")
}

func TestTheCheckFailsOpenWithANote(t *testing.T) {
	t.Parallel()
	denied := status.Error(codes.PermissionDenied, "Required permission is missing")
	disabled := status.Error(codes.PermissionDenied, "Cloud Quotas API has not been used in project 1 before or it is disabled")
	for name, test := range map[string]struct {
		cloud batchtest.Cloud
		fault batchtest.Fault
		note  string
	}{
		"no role":         {batchtest.Cloud{Quotas: limits{"CPUS": {}}}, batchtest.Fault{Method: "regions.get", Err: denied}, "roles/compute.viewer"},
		"an outage":       {batchtest.Cloud{Quotas: limits{"CPUS": {}}}, batchtest.Fault{Method: "regions.get", Err: errBadGateway}, "the region's quotas: Compute Engine"},
		"a warning":       {cloud: batchtest.Cloud{Quotas: limits{"CPUS": {}}, QuotaWarning: true}, note: "Quota information is unavailable"},
		"no Cloud Quotas": {fault: batchtest.Fault{Method: "quotaInfos.get", Err: disabled}, note: "gcloud services enable cloudquotas.googleapis.com"},
		"no list":         {batchtest.Cloud{Zones: someZones}, batchtest.Fault{Method: "machineTypes.aggregatedList", Err: denied}, "which zones offer each machine type"},
		"an empty list":   {note: "lists none in us-central1"},
		"a zone away":     {cloud: batchtest.Cloud{Zones: someZones, Unreachable: "us-central1-b"}, note: "machine type: Compute Engine: cannot reach us-central1-b"},
	} {
		t.Run(name, func(t *testing.T) {
			var log bytes.Buffer
			l := newCloud(t, test.cloud, asking, func(o *options) { o.Logger = slog.New(slog.NewTextHandler(&log, nil)) })
			if test.fault.Err != nil {
				l.server.Inject(test.fault)
			}
			l.submit(cores(4))
			l.submit(cores(4))
			plan, _ := l.plan(cores(4))
			require.Contains(t, notesOf(plan), test.note)
			require.Equal(t, 1, bytes.Count(log.Bytes(), []byte(test.note)))
			require.Equal(t, 1, l.server.Calls("regions.get"), "a failure is kept too")
		})
	}
}

func TestAnInterruptedCheckSubmitsNothingAndIsNotKept(t *testing.T) {
	l := newCloud(t, batchtest.Cloud{Quotas: limits{"CPUS": {}}})
	ctx, interrupt := context.WithCancel(l.ctx)
	l.server.Inject(batchtest.Fault{Method: "regions.get", Times: 1, Err: errBadGateway, Then: interrupt})
	_, err := l.ex.Submit(ctx, plain)
	require.ErrorIs(t, err, context.Canceled)
	require.Zero(t, l.server.Calls("CreateJob"))
	_ = l.cannotSubmit(plain, "PPN")
}

func TestOnlySubmitAsksUnlessTold(t *testing.T) {
	l := newCloud(t, batchtest.Cloud{Quotas: limits{"CPUS": {}}, Zones: someZones})
	plan, _ := l.plan(plain)
	require.Contains(t, notesOf(plan), "Submit checks quotas and zones")
	inventory, err := l.ex.Inventory(l.ctx)
	require.NoError(t, err)
	require.Empty(t, inventory.Quotas)
	require.Zero(t, l.server.Calls(""))

	l.surveying(asking, func(o *options) { o.Site.Inventory = &resources.Inventory{} }).submit(plain)
	require.Equal(t, 1, l.server.Calls(""), "an empty inventory turns the check off")

	plan, _ = l.reopened(asking).plan(plain)
	require.Contains(t, notesOf(plan), "set ComputeClientOptions")
}

func TestASavedInventoryIsCheckedAgainstWithNoCall(t *testing.T) {
	l := newCloud(t, batchtest.Cloud{Zones: someZones, Quotas: limits{
		"CPUS": {Limit: 24, Usage: 4}, "NVIDIA_L4_GPUS": {}, "GPUS_ALL_REGIONS": {Limit: 1}, "INSTANCES": {Limit: -1},
		"COMMITTED_CPUS": {}, "GPUS_PER_GPU_FAMILY:NVIDIA_H100": {Limit: 8},
	}}, asking)
	inventory, err := l.ex.Inventory(l.ctx)
	require.NoError(t, err)
	require.Empty(t, inventory.Notes)
	require.Equal(t, []string{"us-central1-a", "us-central1-b", "us-central1-c"}, inventory.Zones)
	require.Equal(t, []resources.Quota{
		{Metric: "CPUS", Scope: region, Limit: 24, Usage: 4}, {Metric: "GPUS_ALL_REGIONS", Scope: "global", Limit: 1},
		{Metric: "GPUS_PER_GPU_FAMILY:NVIDIA_H100", Scope: region, Limit: 8}, {Metric: "NVIDIA_L4_GPUS", Scope: region},
	}, inventory.Quotas)
	require.Contains(t, inventory.Queues[0].Nodes, resources.NodeType{
		Name: "n1-standard-1", Cores: 1, Memory: 3840 * resources.MiB, GPUs: map[string]int{"nvidia-tesla-t4": 1}, Zones: []string{"us-central1-c"},
	})

	text, err := json.Marshal(inventory)
	require.NoError(t, err)
	var saved resources.Inventory
	require.NoError(t, json.Unmarshal(text, &saved))
	offline := l.surveying(func(o *options) { o.Site.Inventory = &saved })
	require.ErrorContains(t, offline.refuses(oneGPU("l4"), resources.ErrUnsatisfiable, "GPU"), "NVIDIA_L4_GPUS")
	require.ErrorContains(t, offline.refuses(oneGPU("a100"), resources.ErrUnsatisfiable, "GPU.Type"), "not offered")
	_, err = l.surveying(func(o *options) { o.Site.Inventory, o.Region = &saved, "us-west1" }).ex.Plan(l.ctx, oneGPU("l4"))
	require.NoError(t, err, "another region's inventory says nothing of this one's quotas and zones")
}

func TestAJobThatMayExistIsSentAgainUnchanged(t *testing.T) {
	l := newCloud(t, batchtest.Cloud{Quotas: limits{"CPUS": {Limit: 8}, "N2_CPUS": {Limit: 16}}})
	l.server.Inject(batchtest.Fault{Method: "CreateJob", Times: 1, Applied: true, Err: errBadGateway, Then: func() {
		l.server.Configure(func(c *batchtest.Config) { c.Cloud.Quotas = limits{"CPUS": {}, "N2_CPUS": {}} })
		_, _ = l.ex.Submit(l.ctx, cores(32)) // its refusal renews the quotas that are kept
	}})
	require.Equal(t, "n2-standard-16", l.runsOn(cores(16)))
	require.Len(t, l.server.Jobs(), 1)
}

package googlebatch_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/batch/apiv1/batchpb"
	"github.com/stretchr/testify/require"
	"google.golang.org/api/option"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/backends/googlebatch"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/batchtest"
	"github.com/muster/muster/resources"
)

type options = googlebatch.Options

func TestNewNamesWhatIsWrong(t *testing.T) {
	for field, change := range map[string]func(*options){
		"Options.Project":        func(o *options) { o.Project = `x" OR "y` },
		"Options.Region":         func(o *options) { o.Region = "us-central1-a" },
		"Options.Zones":          func(o *options) { o.Zones = []string{"us-west1-a"} },
		"Options.MachineType":    func(o *options) { o.MachineType = "N2 large" },
		"Options.ServiceAccount": func(o *options) { o.ServiceAccount = "runner" },
		"Options.NoExternalIP":   func(o *options) { o.NoExternalIP, o.Network = true, "default" },
		"Options.BootDiskType":   func(o *options) { o.BootDiskType = "pd-standrad" },
		"Options.BootDiskSize":   func(o *options) { o.BootDiskSize = 50 },
		"Options.LogReads":       func(o *options) { o.LogReads = -1 },
		"Options.Poll":           func(o *options) { o.Poll = -1 },
		"Site.ContainerRuntime":  func(o *options) { o.Site.ContainerRuntime = "apptainer" },
		"Site.Queue":             func(o *options) { o.Site.Queue = "gpu" },
		"Site.Inventory":         func(o *options) { o.Site.Inventory = &resources.Inventory{Queues: make([]resources.Queue, 2)} },
		"Site.Inventory.Queues[0].Nodes[0]": func(o *options) {
			o.Site.Inventory = &resources.Inventory{Queues: []resources.Queue{{Nodes: []resources.NodeType{{Cores: 4}}}}}
		},
	} {
		opts := options{Project: batchtest.Project, Region: region}
		change(&opts)
		_, err := googlebatch.New(opts)
		refusal, ok := errors.AsType[*resources.Error](err)
		require.True(t, ok, "%s: %v", field, err)
		require.Equal(t, field, refusal.Field)
		require.NotEmpty(t, refusal.Hint, field)
	}
}

func TestNewPlanAndInventoryContactNothing(t *testing.T) {
	conn := batchtest.Start(t, batchtest.Config{}).Dial()
	ex, err := googlebatch.New(options{Project: batchtest.Project, Region: region, ClientOptions: []option.ClientOption{option.WithGRPCConn(conn)}})
	require.NoError(t, err)
	_, err = ex.Plan(t.Context(), keyed("k"))
	require.NoError(t, err)
	_, err = ex.Inventory(t.Context())
	require.NoError(t, err)
	require.NoError(t, ex.Close())
	require.Equal(t, connectivity.Idle, conn.GetState(), "a client that had been built would have used or closed it")
}

func TestEveryOptionReachesTheService(t *testing.T) {
	l := newLab(t, fated(succeeding), func(o *options) {
		o.Zones, o.Spot, o.ServiceAccount = []string{"us-central1-f", "us-central1-a"}, true, "runner@example.iam.gserviceaccount.com"
		o.Network, o.Subnetwork, o.NoExternalIP = "lab", "projects/host/regions/us-central1/subnetworks/gpu", true
		o.BootDiskType, o.BootDiskSize, o.BootDiskImage = "pd-standard", 50*gib, "batch-hpc-rocky"
	})
	job := needing(resources.Request{Disk: 100*gib + 1})
	job.Key = "k"
	_, planned := l.plan(job)
	require.Equal(t, "us-central1-f", l.succeeds(l.submit(job)).Zone)
	sent := l.server.Requests()[0].GetJob()
	require.True(t, proto.Equal(planned, sent), "Plan.Native is what is sent")

	planned.AllocationPolicy.Labels = nil
	got, err := protojson.Marshal(planned.GetAllocationPolicy())
	require.NoError(t, err)
	require.JSONEq(t, `{
		"location": {"allowedLocations": ["zones/us-central1-f", "zones/us-central1-a"]},
		"instances": [{"policy": {
			"machineType": "e2-standard-2", "provisioningModel": "SPOT",
			"bootDisk": {"type": "pd-standard", "sizeGb": "151", "image": "batch-hpc-rocky"}
		}}],
		"serviceAccount": {"email": "runner@example.iam.gserviceaccount.com"},
		"network": {"networkInterfaces": [{
			"network": "projects/example-project/global/networks/lab",
			"subnetwork": "projects/host/regions/us-central1/subnetworks/gpu", "noExternalIpAddress": true
		}]}
	}`, string(got))

	_ = l.refuses(needing(resources.Request{GPU: gpus(1, "l4")}), resources.ErrUnsatisfiable, "Options.BootDiskType")
	_, planned = l.reopened().plan(job)
	require.Equal(t, int64(100*1024+1), specOf(planned).GetComputeResource().GetBootDiskMib())
	require.Nil(t, policyOf(planned).GetBootDisk())
}

func TestNativeOptions(t *testing.T) {
	l := newLab(t, batchtest.Config{})
	const secret = "projects/p/secrets/token/versions/latest"
	job := executor.Job{Image: "debian:12", Command: []string{"true"}, Env: map[string]string{"TAKEN": "x"}, Native: native(
		"--min-cpu-platform", "Intel Ice Lake", "--priority=7", "--secret=TOKEN="+secret,
		"--container-option=--cap-add=SYS_PTRACE",
	)}
	_, planned := l.plan(job)
	policy := policyOf(planned)
	require.Equal(t, "n2-standard-2", policy.GetMachineType(), "an E2 takes no platform")
	require.Equal(t, "Intel Ice Lake", policy.GetMinCpuPlatform())
	require.Equal(t, int64(7), planned.GetPriority())
	require.Equal(t, map[string]string{"TOKEN": secret}, specOf(planned).GetEnvironment().GetSecretVariables())
	require.Equal(t, "--shm-size=7680m --cap-add=SYS_PTRACE", specOf(planned).GetRunnables()[0].GetContainer().GetOptions())

	job.Resources.GPU, job.Native = gpus(1, "h100"), native("--provisioning-model=flex-start")
	_, planned = l.plan(job)
	require.Equal(t, batchpb.AllocationPolicy_FLEX_START, policyOf(planned).GetProvisioningModel())
	require.Equal(t, "NO_RESERVATION", policyOf(planned).GetReservation())

	job.Native = native("--reservation=ours")
	_, planned = l.plan(job)
	require.Equal(t, "ours", policyOf(planned).GetReservation())

	for _, bad := range []string{
		"--priority=100", "--provisioning-model=cheap", "--machine-type=a b", "--gpus=1", "--secret=TOKEN=hunter2",
		"--secret=TAKEN=" + secret, "--secret=MUSTER_TASK=" + secret, "--container-option=--entrypoint=sh",
		"--container-option=--label=a b", "--container-option=--label=$(id)", "--reservation=", "--local-ssd=much", "--local-ssd=0",
	} {
		job.Native = native(bad)
		require.NotContains(t, l.refuses(job, resources.ErrInvalid, `Native["googlebatch"]`).Error(), "hunter2")
	}
	job.Image, job.Native = "", native("--no-shell")
	require.ErrorContains(t, l.refuses(job, resources.ErrInvalid, `Native["googlebatch"]`), "set Image")
}

func TestWhatTheServiceCannotDoIsRefusedByName(t *testing.T) {
	l := newLab(t, batchtest.Config{})
	hour := resources.Request{Walltime: time.Hour}
	long := strings.Repeat("x", 100<<10)
	manyLong := make([]executor.Task, 20)
	for i := range manyLong {
		manyLong[i].Args = []string{long}
	}
	noShell := func(job executor.Job) executor.Job {
		job.Image, job.Native = "scratch", native("--no-shell")
		return job
	}
	for _, test := range []struct {
		field string
		job   executor.Job
	}{
		{"InheritEnv", executor.Job{InheritEnv: true}},
		{"Stdout", executor.Job{Stdout: "/out"}},
		{"Queue", executor.Job{Queue: "gpu"}},
		{"Account", executor.Job{Account: "lab"}},
		{"Features", executor.Job{Resources: resources.Request{Features: []string{"ssd"}}}},
		{"After", executor.Job{After: []executor.Dependency{{ID: executor.IDFor("parent")}}}},
		{"Dir", executor.Job{Dir: "work"}},
		{"Image", executor.Job{Image: "tools.sif"}},
		{"Image", executor.Job{Image: "oras://registry/tools"}},
		{"Mounts[0].Source", executor.Job{Image: "debian", Mounts: []executor.Mount{{Source: "/data", Target: "/data"}}}},
		{"Mounts[0].Source", executor.Job{Mounts: []executor.Mount{{Source: "gs://bucket/a b;c", Target: "/data"}}}},
		{"Mounts[0].Target", executor.Job{Image: "debian", Mounts: []executor.Mount{{Source: "gs://bucket", Target: "/a --privileged"}}}},
		{"Tasks", executor.Job{Tasks: make([]executor.Task, 2), Resources: resources.Request{Nodes: 2}}},
		{"Tasks", executor.Job{Tasks: make([]executor.Task, 100_001)}},
		{"Tasks", executor.Job{Tasks: manyLong}},
		{"Tasks[0]", executor.Job{Tasks: []executor.Task{{Args: []string{long, long}}}}},
		{"Script", executor.Job{Script: strings.Repeat(long, 10)}},
		{"Script", executor.Job{Script: long + long, Image: "debian"}},
		{"Env", executor.Job{Env: map[string]string{"A": long + "'", "B": long + "'"}}},
		{"Labels", executor.Job{Labels: map[string]string{"a": long[:60<<10]}, Name: long[:60<<10]}},
		{"Resume.Times", executor.Job{Resources: hour, Resume: executor.Resume{Times: 11}}},
		{"Resume", executor.Job{Resources: resources.Request{Nodes: 2, Walltime: time.Hour}, Resume: executor.Resume{Times: 1}}},
		{"Script", noShell(executor.Job{Script: "true"})},
		{"Tasks", noShell(executor.Job{Tasks: []executor.Task{{Args: []string{"a"}}}})},
		{"Resume", noShell(executor.Job{Resources: hour, Resume: executor.Resume{Times: 1}})},
		{"Dir", noShell(executor.Job{Dir: "/a b"})},
	} {
		l.run(test.field, func(l *lab) {
			if test.job.Script == "" {
				test.job.Command = []string{"true"}
			}
			_ = l.refuses(test.job, resources.ErrUnsupported, test.field)
		})
	}
	require.ErrorIs(t, l.ex.Signal(l.ctx, "USR1", executor.IDFor("k")), resources.ErrUnsupported)

	weeks := needing(resources.Request{Walltime: 3 * 24 * time.Hour})
	weeks.Resume.Times = 5
	require.ErrorContains(t, l.refuses(weeks, resources.ErrUnsatisfiable, "Resume.Times"), "at most 3")
	weeks = needing(resources.Request{Walltime: 8 * 24 * time.Hour, GPU: gpus(8, "h100")})
	l.plan(weeks)
	for _, option := range []string{"--provisioning-model=flex-start", "--reservation=NO_RESERVATION"} {
		weeks.Native = native(option)
		require.ErrorContains(t, l.refuses(weeks, resources.ErrUnsatisfiable, "Walltime"), "7 days")
	}
	for _, source := range []string{"gs://No_Bucket", "gs://bucket/a/../b"} {
		job := executor.Job{Script: "true", Mounts: []executor.Mount{{Source: source, Target: "/data"}}}
		_ = l.refuses(job, resources.ErrInvalid, "Mounts[0].Source")
	}
}

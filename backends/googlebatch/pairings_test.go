package googlebatch_test

import (
	"strings"
	"testing"

	"cloud.google.com/go/batch/apiv1/batchpb"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/batchtest"
	"github.com/muster/muster/resources"
)

const nativeField = `Native["googlebatch"]`

func with(job executor.Job, words ...string) executor.Job {
	job.Native = native(words...)
	return job
}

func bootingFrom(diskType string) func(*options) {
	return func(o *options) { o.BootDiskType = diskType }
}

func TestPairingsThatTheDocumentsRuleOut(t *testing.T) {
	l := newLab(t, batchtest.Config{})
	l4 := needing(resources.Request{GPU: gpus(1, "l4")})
	for _, test := range []struct {
		job              executor.Job
		disk, field, fix string
	}{
		{with(plain, "--machine-type=e2-standard-4", "--min-cpu-platform=Intel Ice Lake"), "", nativeField, "remove it"},
		{with(plain, "--machine-type=n2-custom-4-8192", "--min-cpu-platform=AMD Milan"), "", nativeField, `"Intel Ice Lake"`},
		{with(l4, "--min-cpu-platform=AMD Milan"), "", nativeField, `"Intel Cascade Lake"`},
		{with(plain, "--min-cpu-platform=Intel Ice Cream"), "", nativeField, "use "},
		{with(plain, "--provisioning-model=flex-start"), "", nativeField, "ask for a GPU"},
		{with(plain, "--provisioning-model=flex-start", "--machine-type=n4d-standard-8"), "", nativeField, "ask for a GPU"},
		{with(plain, "--machine-type=a4-highgpu-8g"), "", "GPU", "Options.Spot"},
		{with(plain, "--machine-type=a4x-highgpu-4g"), "", "GPU", "Options.Spot"},
		{with(plain, "--machine-type=e2-standard-4", "--local-ssd=1G"), "", nativeField, "remove --local-ssd"},
		{with(l4, "--local-ssd=376G"), "", nativeField, "ask for --local-ssd=375G"},
		{l4, "hyperdisk-balanced", "Options.BootDiskType", "leave it empty"},
		{needing(resources.Request{GPU: gpus(1, "a100")}), "hyperdisk-balanced", "Options.BootDiskType", "leave it empty"},
		{plain, "hyperdisk-throughput", "Options.BootDiskType", "leave it empty"},
		{with(plain, "--machine-type=n4d-standard-8"), "pd-ssd", "Options.BootDiskType", "leave it empty"},
	} {
		l.run(test.field, func(l *lab) {
			require.ErrorContains(l, l.reopened(bootingFrom(test.disk)).refuses(test.job, resources.ErrUnsatisfiable, test.field), test.fix)
		})
	}
	for _, words := range [][]string{
		{"--provisioning-model=flex-start", "--reservation=ours"}, {"--provisioning-model=spot", "--reservation=ours"},
		{"--provisioning-model=reservation-bound"}, {"--provisioning-model=reservation-bound", "--reservation=NO_RESERVATION"},
	} {
		require.ErrorContains(t, l.refuses(with(l4, words...), resources.ErrInvalid, nativeField), "reservation")
	}
	_, job := l.plan(with(needing(resources.Request{PPN: 48}), "--min-cpu-platform=AMD Milan"))
	require.Equal(t, "n2d-standard-48", policyOf(job).GetMachineType())
	_, job = l.plan(with(needing(resources.Request{GPU: gpus(8, "b200")}), "--provisioning-model=spot"))
	require.Equal(t, "a4-highgpu-8g", policyOf(job).GetMachineType())
}

// The server has tables of its own. With every machine type, a choice is planned if and only if the server can start it.
func TestEveryMachineWithEveryDiskAndPlatform(t *testing.T) {
	l := newLab(t, batchtest.Config{})
	inventory, err := l.ex.Inventory(l.ctx)
	require.NoError(t, err)
	check := func(l *lab, name, disk, platform string) {
		job := with(plain, "--machine-type="+name, "--reservation=ours")
		if platform != "" {
			job.Native["googlebatch"] = append(job.Native["googlebatch"], "--min-cpu-platform="+platform)
		}
		_, err := l.ex.Plan(l.ctx, job)
		if err == nil {
			l.plan(job)
			return
		}
		forced := &batchpb.Job{}
		require.NoError(l, protojson.Unmarshal([]byte(`{"allocationPolicy": {"instances": [{"policy": {"bootDisk": {}}}]}}`), forced))
		policy := policyOf(forced)
		policy.MachineType, policy.MinCpuPlatform, policy.BootDisk.Type = name, platform, disk
		require.NotEmpty(l, batchtest.SchedulingProblem(forced), "%v", err)
	}
	classes := map[string]string{}
	for _, node := range inventory.Queues[0].Nodes {
		classes[strings.Join(strings.Split(node.Name, "-")[:2], "-")] = node.Name
	}
	for _, disk := range []string{"pd-standard", "pd-balanced", "pd-ssd", "pd-extreme", "hyperdisk-balanced", "hyperdisk-ml"} {
		l := l.reopened(bootingFrom(disk))
		for _, name := range classes {
			check(l, name, disk, "")
		}
	}
	for _, disk := range []string{"pd-balanced", "hyperdisk-balanced"} {
		l := l.reopened(bootingFrom(disk))
		for platform := range strings.SplitSeq("Intel Haswell,Intel Skylake,Intel Cascade Lake,Intel Ice Lake,Intel Sapphire Rapids,"+
			"Intel Emerald Rapids,Intel Granite Rapids,AMD Rome,AMD Milan,AMD Genoa,AMD Turin", ",") {
			for _, name := range classes {
				check(l, name, disk, platform)
			}
		}
	}
	planned := 0
	for _, node := range inventory.Queues[0].Nodes {
		job := with(plain, "--machine-type="+node.Name, "--reservation=ours", "--local-ssd=1T")
		if _, err := l.ex.Plan(l.ctx, job); err == nil {
			planned++
			l.plan(job)
		}
	}
	require.Greater(t, planned, 100)
}

func TestAJobUsesItsReservationThoughThatHoldsTheQuota(t *testing.T) {
	const label = "goog-batch-skip-quota-check"
	l := newCloud(t, batchtest.Cloud{Quotas: limits{"CPUS": {Limit: 2, Usage: 2}}})
	job := with(plain, "--reservation=ours")
	plan, rendered := l.plan(job)
	require.Equal(t, "true", rendered.GetLabels()[label])
	require.NotContains(t, rendered.GetAllocationPolicy().GetLabels(), label)
	require.Contains(t, notesOf(plan), "only if it is for exactly this machine type")
	l.succeeds(l.submit(job))

	_, rendered = l.plan(with(plain, "--reservation=NO_RESERVATION"))
	require.NotContains(t, rendered.GetLabels(), label, "Google warns against it on other jobs")

	job.Labels = map[string]string{"goog-batch-allow-insecure-linux-headers-installation": "true"}
	for i := range 70 {
		job.Labels["a"+strings.Repeat("x", i/8)+string(rune('a'+i%8))] = "x"
	}
	_, rendered = l.plan(job)
	require.Subset(t, rendered.GetLabels(), map[string]string{label: "true", "goog-batch-allow-insecure-linux-headers-installation": "true"})
}

func TestAGPUContainerFindsTheDriver(t *testing.T) {
	l := newLab(t, withImages(t))
	job := contained(shell(`nvidia-smi; IFS=:; for dir in $LD_LIBRARY_PATH; do [ -e $dir/libcuda.so.1 ] && echo $dir; done; echo "$LD_LIBRARY_PATH"`))
	job.Resources.GPU, job.Env = gpus(1, "l4"), map[string]string{"LD_LIBRARY_PATH": "/opt/lib", "PATH": "/bin"}
	require.Equal(t, "GPU 0: stand-in\n/usr/local/nvidia/lib64\n/opt/lib:/usr/local/nvidia/lib64\n", l.output(job))

	bare := executor.Job{Image: shellless, Resources: job.Resources}
	plan, _ := l.plan(bare)
	require.Contains(t, notesOf(plan), "/usr/local/nvidia/lib64 in LD_LIBRARY_PATH")
	require.Contains(t, notesOf(plan), "skip the image's ENTRYPOINT")
	l.ends(l.submit(bare), executor.Failed, executor.NotStarted)
	bare.Command, bare.Native = []string{"/bin/echo", "given"}, native("--no-shell")
	require.Equal(t, "given\n", l.output(bare))
}

func TestDriversCanBeTurnedOff(t *testing.T) {
	const own = "projects/p/global/images/cuda"
	l := newLab(t, batchtest.Config{}, func(o *options) { o.BootDiskImage = own })
	job := needing(resources.Request{GPU: gpus(1, "l4")})
	plan, _ := l.plan(job)
	require.Contains(t, notesOf(plan), "set NoGPUDrivers")
	plan, rendered := l.reopened(func(o *options) { o.BootDiskImage, o.NoGPUDrivers = own, true }).plan(job)
	require.False(t, rendered.GetAllocationPolicy().GetInstances()[0].GetInstallGpuDrivers())
	require.Contains(t, notesOf(plan), "no GPU driver is installed")
}

func TestTheBootDiskHasRoomForTheImage(t *testing.T) {
	config := withImages(t)
	large := config.Images[image]
	large.SizeGB = 24
	config.Images[image] = large
	l := newLab(t, config)
	job := contained(shell("echo pulled"))
	require.Contains(t, l.ends(l.submit(job), executor.Failed, executor.NotStarted).Message, "raise BootDiskSize")
	for size, request := range map[int64]resources.Request{
		60: {GPU: gpus(1, "l4")}, 140: {Disk: 100 * gib}, 61: {Disk: 21 * gib, GPU: gpus(1, "l4")},
	} {
		job.Resources = request
		plan, rendered := l.plan(job)
		require.Equal(t, size, policyOf(rendered).GetBootDisk().GetSizeGb())
		require.Contains(t, notesOf(plan), "30 are room for the image")
		require.Equal(t, "pulled\n", l.output(job))
	}
	_, rendered := l.reopened(func(o *options) { o.BootDiskSize = 200 * gib }).plan(job)
	require.Equal(t, 200+int64(job.Resources.Disk/gib), policyOf(rendered).GetBootDisk().GetSizeGb())
}

func TestLocalSSD(t *testing.T) {
	l := newLab(t, withImages(t))
	job := with(shell("echo scratch >file; cat file"), "--local-ssd=400G")
	job.Dir, job.Resources.PPN = "/mnt/disks/local-ssd", 32
	plan, rendered := l.plan(job)
	require.Equal(t, "n2-standard-32", policyOf(rendered).GetMachineType(), "an E2 takes none")
	require.Equal(t, int64(4*375), policyOf(rendered).GetDisks()[0].GetNewDisk().GetSizeGb(), "the fewest that this size takes")
	require.Contains(t, notesOf(plan), "1500 GB of local SSD at /mnt/disks/local-ssd")
	require.NotContains(t, notesOf(plan), "Dir")
	require.Equal(t, "scratch\n", l.output(job))
	require.Equal(t, "scratch\n", l.output(contained(job)))
	require.NoFileExists(t, "/mnt/disks/local-ssd/file")
}

func TestADirThatTheVMCannotHaveGetsANote(t *testing.T) {
	l := newLab(t, batchtest.Config{})
	mounts := []executor.Mount{{Source: "gs://bucket", Target: "/data/in"}}
	for _, test := range []struct {
		job  executor.Job
		note string
	}{
		{executor.Job{Dir: "/home/me/project"}, "a new VM is unlikely to have it"},
		{executor.Job{Dir: "/data/input", Mounts: mounts}, "a new VM is unlikely to have it"},
		{executor.Job{Dir: "/Users/me/project", Image: image}, "the image must have it"},
		{executor.Job{Dir: "/data/in/plate/", Mounts: mounts}, ""},
		{executor.Job{Dir: "/data", Mounts: mounts}, ""},
		{executor.Job{Dir: "/tmp"}, ""},
		{executor.Job{Dir: "/app", Image: image}, ""},
		{executor.Job{}, ""},
	} {
		test.job.Command = []string{"true"}
		plan, _ := l.plan(test.job)
		require.Contains(t, notesOf(plan), test.note)
		require.Equal(t, test.note != "", strings.Contains(notesOf(plan), "Dir"), test.job.Dir)
	}
}

func TestAJobIsMeasuredAsJSON(t *testing.T) {
	l := newLab(t, batchtest.Config{})
	job := withTasks(18_000)
	for i := range job.Tasks {
		job.Tasks[i].Args = []string{"well"}
	}
	err := l.refuses(job, resources.ErrUnsupported, "Tasks")
	require.ErrorContains(t, err, "Google Batch takes 1000000")
	job.Tasks = job.Tasks[:14_000]
	l.plan(job)
}

func TestNodesWithNoWalltimeGetANote(t *testing.T) {
	plan, _ := newLab(t, batchtest.Config{}).plan(needing(resources.Request{Nodes: 4}))
	require.Contains(t, notesOf(plan), "only a Walltime ends that wait")
}

package googlebatch_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/batchtest"
)

func (l *lab) waitsOnQuota(id executor.ID) executor.Status {
	l.Helper()
	return l.await(id, func(s executor.Status) bool { return s.Cause == executor.Quota })
}

func TestAJobThatWaitsSaysWhichDisksHoldTheQuota(t *testing.T) {
	cloud := batchtest.Cloud{Quotas: limits{"SSD_TOTAL_GB": {Limit: 500, Usage: 480}}, Disks: []batchtest.Disk{
		{Name: "database", Place: region, Type: "pd-ssd", SizeGB: 30, Attached: true},
		{Name: "job-a", Place: "us-central1-a", Type: "pd-balanced", SizeGB: 30, Attached: true, Batch: true},
		{Name: "job-b", Place: "us-central1-f", Type: "pd-balanced", SizeGB: 30, Attached: true, Batch: true},
		{Name: "slow", Place: "us-central1-a", Type: "pd-standard", SizeGB: 1000},
		{Name: "far", Place: "us-central10-a", Type: "pd-ssd", SizeGB: 1000},
	}}
	for i := range 12 {
		cloud.Disks = append(cloud.Disks, batchtest.Disk{Name: fmt.Sprintf("old-%02d", i), Place: "us-central1-b", Type: "pd-balanced", SizeGB: 30})
	}
	l := newCloud(t, cloud, asking)
	plan, _ := l.plan(oneGPU("l4"))
	require.Contains(t, notesOf(plan), "SSD_TOTAL_GB has 480 of 500 in use, so the job will wait")
	id := l.submit(oneGPU("l4"))
	s := l.waitsOnQuota(id)
	require.Contains(t, s.Message, "wanted: 30.]; SSD_TOTAL_GB is at 480 of 500 GB, of which 12 unattached disks have 360 "+
		"(old-00, old-01, old-02, ...), and 1 disk of another VM has 60 (database), and 2 disks of Batch jobs have 60 (job-a, job-b)")
	require.False(t, s.Blocked)
	lists := l.server.Calls("disks.aggregatedList")
	require.Contains(t, l.waitsOnQuota(l.submit(plain)).Message, "12 unattached disks")
	require.Equal(t, lists, l.server.Calls("disks.aggregatedList"), "all waiting jobs share one list")

	l.server.Inject(batchtest.Fault{Method: "disks.aggregatedList", Err: status.Error(codes.PermissionDenied, "no")})
	require.Regexp(t, `SSD_TOTAL_GB is at 480 of 500 GB$`, l.surveying().is(id, executor.Pending, executor.Quota).Message)
	l.server.Release()
	require.Empty(t, l.succeeds(id).Message)
}

func TestAJobThatWaitsSaysWhichVMsHoldTheQuota(t *testing.T) {
	const zone = "us-central1-a"
	l := newCloud(t, batchtest.Cloud{
		Quotas: limits{"CPUS": {Limit: 24, Usage: 24}, "PREEMPTIBLE_CPUS": {Limit: 8, Usage: 8}, "NVIDIA_T4_GPUS": {Limit: 2, Usage: 2}},
		VMs: []batchtest.VM{
			{Name: "notebook", Zone: zone, MachineType: "custom-8-32768", GPU: "nvidia-tesla-t4", GPUs: 2},
			{Name: "job-a", Zone: zone, MachineType: "e2-standard-16", Batch: true},
			{Name: "cheap", Zone: zone, MachineType: "e2-standard-8", Spot: true},
			{Name: "off", Zone: zone, MachineType: "e2-standard-8", Stopped: true},
			{Name: "other-pool", Zone: zone, MachineType: "n2-standard-8"},
		},
	})
	message := l.waitsOnQuota(l.submit(oneGPU("t4"))).Message
	require.Contains(t, message, "CPUS is at 24 of 24, of which 1 VM outside Batch has 8 (notebook), and 1 VM of a Batch job has 16 (job-a);")
	require.Contains(t, message, "NVIDIA_T4_GPUS is at 2 of 2, of which 1 VM outside Batch has 2 (notebook)")
}

func TestAJobThatWaitsOnALimitOfZeroIsBlocked(t *testing.T) {
	l := newCloud(t, batchtest.Cloud{Quotas: limits{"NVIDIA_L4_GPUS": {}}})
	unchecked := l.reopened()
	job := oneGPU("l4")
	job.Tasks = make([]executor.Task, 2)
	id := unchecked.submit(job)
	require.True(t, unchecked.waitsOnQuota(id).Blocked)
	require.True(t, l.status(id.Task(1)).Blocked)

	l.server.Configure(func(c *batchtest.Config) { c.Cloud.Quotas = limits{"NVIDIA_L4_GPUS": {Limit: 4}} })
	s := l.surveying().is(id, executor.Pending, executor.Quota)
	require.False(t, s.Blocked, "the limit has been raised since the event")
	require.NotContains(t, s.Message, "waiting will not help")
}

func TestTheDocumentedWordingOfAQuota(t *testing.T) {
	l := newLab(t, fated(stuck), func(o *options) { o.Poll = time.Millisecond })
	for limit, blocked := range map[string]bool{"8.0": false, "0.0": true} {
		text := "Instance 'job-1-group0-0-abcd' creation failed: Quota C3_CPUS exceeded. Limit: " + limit + " in region us-central1."
		require.Equal(t, blocked, l.is(l.stage(plain, in(scheduled, text)), executor.Pending, executor.Quota).Blocked)
		require.False(t, l.is(l.stage(plain, in(failed, text)), executor.Failed, executor.Quota).Blocked)
	}
}

package retry_test

import (
	"context"
	"io"
	"testing"
	"time"

	"cloud.google.com/go/batch/apiv1/batchpb"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/googlebatch"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/batchtest"
	"github.com/muster/muster/retry"
)

// vmPreempted is the exit code that Batch gives a task whose Spot VM was taken.
const vmPreempted = 50001

func openBatch(t *testing.T, server *batchtest.Server, region string, spot bool) executor.Executor {
	ex, err := googlebatch.New(googlebatch.Options{
		Project: batchtest.Project, Region: region, Spot: spot, Poll: 20 * time.Millisecond, ClientOptions: server.ClientOptions(),
	})
	require.NoError(t, err)
	t.Cleanup(func() { ex.Close() })
	return ex
}

func TestOnBatchQuotaThenPreemptionThenDone(t *testing.T) {
	t.Parallel()
	fates := []batchtest.Fate{{Events: []string{batchtest.QuotaDelay}, Stuck: true}, {Exits: []int{vmPreempted}}, {}}
	var regions []string
	server := batchtest.Start(t, batchtest.Config{Fate: func(region string, _ *batchpb.Job) batchtest.Fate {
		regions = append(regions, region)
		return fates[min(len(regions), len(fates))-1]
	}})
	connect := func() []executor.Executor {
		return []executor.Executor{openBatch(t, server, "us-central1", false), openBatch(t, server, "us-west1", true)}
	}
	job := executor.Job{Key: "segment", Command: []string{"echo", "done"}}

	// The first program stops once it has heard why the job waits.
	ctx, stop := context.WithTimeout(t.Context(), patience)
	defer stop()
	r, err := retry.Run(ctx, job, retry.Policy{MaxWait: time.Hour, Detach: true, Notify: func(a retry.Attempt) {
		if a.Status.Cause == executor.Quota {
			stop()
		}
	}}, connect()...)
	require.ErrorIs(t, err, context.Canceled)
	require.Contains(t, r.Status.Message, "SSD_TOTAL_GB")

	on := connect()
	for range 2 {
		r = mustRun(t, job, retry.Policy{MaxWait: time.Second}, on...)
		require.Equal(t, "0:canceled 1:preempted 1:succeeded", story(r))
		require.Len(t, server.Jobs(), 3)
	}
	require.Equal(t, []string{"us-central1", "us-west1", "us-west1"}, regions)
	require.NotEmpty(t, r.Status.MachineType)
	logs, err := on[1].Logs(t.Context(), r.Status.ID, executor.LogOptions{})
	require.NoError(t, err)
	defer logs.Close()
	output, err := io.ReadAll(logs)
	require.NoError(t, err)
	require.Equal(t, "done\n", string(output))
}

// Two executors of one region see the same jobs, so an attempt is found at either.
func TestOnBatchFromSpotToStandard(t *testing.T) {
	t.Parallel()
	isSpot := func(job *batchpb.Job) bool {
		return job.GetAllocationPolicy().GetInstances()[0].GetPolicy().GetProvisioningModel() == batchpb.AllocationPolicy_SPOT
	}
	server := batchtest.Start(t, batchtest.Config{Fate: func(_ string, job *batchpb.Job) batchtest.Fate {
		if isSpot(job) {
			return batchtest.Fate{Events: []string{batchtest.StockOut}, Stuck: true}
		}
		return batchtest.Fate{Exits: []int{0}}
	}})
	job := executor.Job{Key: "segment", Command: []string{"true"}}
	for range 2 {
		r := mustRun(t, job, retry.Policy{MaxWait: time.Second}, openBatch(t, server, "us-west1", true), openBatch(t, server, "us-west1", false))
		require.Equal(t, "0:canceled 1:succeeded", story(r))
		require.Len(t, server.Jobs(), 2)
	}
}

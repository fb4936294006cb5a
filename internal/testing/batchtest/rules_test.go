package batchtest_test

import (
	"strings"
	"testing"

	"cloud.google.com/go/batch/apiv1/batchpb"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/muster/muster/internal/testing/batchtest"
)

const legal = `{
	"jobId": "job-1", "requestId": "0f8fad5b-d9cb-469f-a165-70867728950e",
	"job": {
		"labels": {"run": "7"},
		"taskGroups": [{
			"taskCount": 6000, "parallelism": 10, "taskCountPerNode": 2,
			"taskSpec": {
				"maxRetryCount": 10, "computeResource": {"cpuMilli": 4000, "memoryMib": 15360},
				"runnables": [{"container": {"imageUri": "debian", "commands": ["true"], "options": "--init"}}],
				"volumes": [{"gcs": {"remotePath": "bucket/"}, "mountPath": "/mnt/disks/b", "mountOptions": ["-o rw"]}]
			}
		}],
		"allocationPolicy": {
			"location": {"allowedLocations": ["zones/us-central1-a"]},
			"instances": [{"policy": {"machineType": "n1-standard-8", "accelerators": [{"type": "nvidia-tesla-t4", "count": 4}]}}]
		}
	}
}`

// The backend's tests lean on Validate, which would tell them nothing if it let these pass.
func TestValidateRefusesEachBrokenRule(t *testing.T) {
	validate := func(text string) error {
		req := &batchpb.CreateJobRequest{}
		require.NoError(t, protojson.Unmarshal([]byte(text), req))
		return batchtest.Validate("us-central1", req)
	}
	require.NoError(t, validate(legal))
	for _, change := range [][2]string{
		{"job-1", "1-job"}, {"job-1", strings.Repeat("j", 64)}, {"0f8fad5b-", ""},
		{`"run"`, `"7run"`}, {`"run"`, `"goog-run"`}, {`"7"`, `"Seven"`},
		{"6000", "100001"}, {`"parallelism": 10`, `"parallelism": 5001`}, {`"maxRetryCount": 10`, `"maxRetryCount": 11`},
		{"4000", "4001"}, {"15360", "15361"}, {"true", strings.Repeat("x", 1_000_000)}, {"--init", "--label=$(id)"},
		{"bucket/", "gs://bucket/"}, {"/mnt/disks/b", "/mnt/b"}, {"-o rw", "-o rw,allow_other"}, {"us-central1-a", "us-west1-a"},
		{"n1-standard-8", "e2-standard-8"}, {"nvidia-tesla-t4", "nvidia-l4"}, {`"count": 4`, `"count": 3`},
		{"true", strings.Repeat(`\"`, 500_000)}, {`"location"`, `"labels": {"goog-batch-skip-quota-check": "true"}, "location"`},
		{`"machineType"`, `"provisioningModel": "SPOT", "reservation": "ours", "machineType"`},
		{`"machineType"`, `"provisioningModel": "RESERVATION_BOUND", "machineType"`},
		{`"n1-standard-8", "accelerators": [{"type": "nvidia-tesla-t4", "count": 4}]`, `"n1-standard-8", "provisioningModel": "FLEX_START"`},
		{`"n1-standard-8", "accelerators": [{"type": "nvidia-tesla-t4", "count": 4}]`, `"a4-highgpu-8g"`},
		{`"gcs": {"remotePath": "bucket/"}`, `"deviceName": "absent"`},
	} {
		err := validate(strings.Replace(legal, change[0], change[1], 1))
		require.Equal(t, codes.InvalidArgument, status.Code(err), "%s as %.40s", change[0], change[1])
	}
}

func TestAJobThatCannotBeScheduled(t *testing.T) {
	problem := func(policy string) string {
		job := &batchpb.Job{}
		require.NoError(t, protojson.Unmarshal([]byte(`{"allocationPolicy": {"instances": [{"policy": {`+policy+`}}]}}`), job))
		return batchtest.SchedulingProblem(job)
	}
	const ssds = `, "disks": [{"newDisk": {"type": "local-ssd", "sizeGb": 750}}]`
	require.Empty(t, problem(`"machineType": "n2-standard-16", "minCpuPlatform": "Intel Ice Lake"`+ssds))
	for _, policy := range []string{
		`"machineType": "e2-standard-4", "minCpuPlatform": "Intel Ice Lake"`, `"machineType": "n2-standard-48", "minCpuPlatform": "AMD Milan"`,
		`"machineType": "g2-standard-4", "bootDisk": {"type": "hyperdisk-balanced"}`, `"machineType": "n4-standard-4"`,
		`"machineType": "c3-standard-4", "bootDisk": {"type": "hyperdisk-throughput"}`,
		`"machineType": "e2-standard-4"` + ssds, `"machineType": "n2-standard-32"` + ssds,
	} {
		require.Contains(t, problem(policy), "not compatible", policy)
	}
}

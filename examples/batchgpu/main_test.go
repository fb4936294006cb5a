package main

import (
	"context"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/batch/apiv1/batchpb"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/muster/muster/backends/googlebatch"
	"github.com/muster/muster/internal/testing/batchtest"
)

const region = "us-central1"

func on(server *batchtest.Server, project string) googlebatch.Options {
	return googlebatch.Options{Project: project, Region: region, Poll: 10 * time.Millisecond, ClientOptions: server.ClientOptions()}
}

func TestWithoutAProjectItOnlyPlans(t *testing.T) {
	server := batchtest.Start(t, batchtest.Config{})
	var out strings.Builder
	require.NoError(t, run(t.Context(), on(server, ""), "", &out, io.Discard))
	job := &batchpb.Job{}
	require.NoError(t, protojson.Unmarshal([]byte(out.String()), job))
	require.NoError(t, batchtest.Validate(region, &batchpb.CreateJobRequest{JobId: "planned", Job: job}))
	require.Contains(t, out.String(), `"machineType": "g2-standard-4"`)

	require.ErrorContains(t, run(t.Context(), on(server, batchtest.Project), "", &out, io.Discard), "-bucket")
	require.Zero(t, server.Calls(""))
}

func TestWithAProjectItSubmits(t *testing.T) {
	const gpu = "GPU 0: NVIDIA L4"
	cuda := batchtest.Busybox(t, strings.Fields("sh cat date mkfifo mktemp rm sleep uname")...)
	require.NoError(t, os.WriteFile(cuda.Root+"/bin/nvidia-smi", []byte("#!/bin/sh\necho "+gpu+"\n"), 0o755))
	server := batchtest.Start(t, batchtest.Config{Images: map[string]batchtest.Image{image: cuda}})
	require.NoError(t, os.MkdirAll(server.Bucket("results"), 0o755))

	var out, progress strings.Builder
	require.NoError(t, run(t.Context(), on(server, batchtest.Project), "results", &out, &progress), "%s", &out)
	require.Equal(t, gpu+"\n", out.String())
	require.Contains(t, progress.String(), "on g2-standard-4 in us-central1-b")
	require.FileExists(t, server.Bucket("results/gpu.txt"))
}

// interrupter is a user who presses Ctrl-C on reading about a quota.
type interrupter context.CancelFunc

func (interrupt interrupter) Write(p []byte) (int, error) {
	if strings.Contains(string(p), "inadequate quotas") {
		interrupt()
	}
	return len(p), nil
}

func TestAnInterruptCancelsTheJob(t *testing.T) {
	server := batchtest.Start(t, batchtest.Config{Fate: func(string, *batchpb.Job) batchtest.Fate {
		return batchtest.Fate{Events: []string{batchtest.QuotaDelay}, Stuck: true}
	}})
	ctx, interrupt := context.WithTimeout(t.Context(), time.Minute)
	defer interrupt()
	require.ErrorIs(t, run(ctx, on(server, batchtest.Project), "results", io.Discard, interrupter(interrupt)), context.Canceled)
	require.Equal(t, 1, server.Calls("CancelJob"))
}

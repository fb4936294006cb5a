//go:build linux

package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/googlebatch"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/batchtest"
)

func TestUsageHasTheFiguresOfEveryBatchJob(t *testing.T) {
	const jobs = 40
	ctx, server := newUser(t).context(), batchtest.Start(t, batchtest.Config{})
	open := func() site {
		ex, err := googlebatch.New(googlebatch.Options{Project: batchtest.Project, Region: "us-central1", Poll: tick, ClientOptions: server.ClientOptions()})
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, ex.Close()) })
		return site{Executor: ex, url: batchURL, scheme: batchBackend}
	}
	submitter := open()
	var ids []executor.ID
	for range jobs {
		id, err := submitter.Submit(ctx, executor.Job{Script: `i=0; while [ $((i += 1)) -lt 50000 ]; do :; done`})
		require.NoError(t, err)
		ids = append(ids, id)
	}
	for s, err := range submitter.Watch(ctx, ids...) {
		require.NoError(t, err)
		require.NoError(t, s.Err())
	}
	reports, err := sites{open()}.usage(ctx, nil, selection{})
	require.NoError(t, err)
	require.Len(t, reports, 1)
	require.Equal(t, jobs, reports[0].Cores.Known)
}

//go:build linux

package main

import (
	"io"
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

func TestFetchFromBatch(t *testing.T) {
	batchtest.NeedMounts(t)
	u, server := newUser(t), batchtest.Start(t, batchtest.Config{})
	ex, err := googlebatch.New(googlebatch.Options{
		Project: batchtest.Project, Region: "us-central1", Poll: tick, ClientOptions: server.ClientOptions(),
		WorkBucket: "gs://work", StorageClientOptions: server.Storage("work").ClientOptions(),
	})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, ex.Close()) })
	id, err := ex.Submit(u.context(), executor.Job{Script: "echo made >out", Outputs: []executor.File{{Path: "out", Location: u.path("unused")}}})
	require.NoError(t, err)
	_, err = executor.Wait(u.context(), ex, id)
	require.NoError(t, err)

	all := sites{{Executor: ex, url: batchURL, scheme: batchBackend}}
	targets, err := all.resolve(u.context(), []string{string(id)})
	require.NoError(t, err)
	a := &app{console: newConsole(io.Discard, io.Discard)}
	require.NoError(t, a.fetch(u.context(), all, targets[0], u.path("to"), nil))
	require.Equal(t, "made\n", u.read("to/out"))
	require.NoFileExists(t, u.path("unused"))
}

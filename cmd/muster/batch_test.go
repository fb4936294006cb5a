//go:build unix

package main

import (
	"encoding/json"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/googlebatch"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/batchtest"
)

const batchURL = "googlebatch://" + batchtest.Project + "/us-central1"

// batchSite is opened here, since a URL can only lead to the real service.
func batchSite(t *testing.T, quotas map[string]batchtest.Quota) site {
	server := batchtest.Start(t, batchtest.Config{Cloud: batchtest.Cloud{
		Quotas: quotas, Zones: map[string][]string{"us-central1-a": {"e2-standard-2"}, "us-central1-b": {"e2-standard-2", "g2-standard-4"}},
	}})
	ex, err := googlebatch.New(googlebatch.Options{
		Project: batchtest.Project, Region: "us-central1", Quotas: true, Poll: tick,
		ClientOptions: server.ClientOptions(), ComputeClientOptions: server.ComputeClientOptions(),
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, ex.Close()) })
	return site{Executor: ex, url: batchURL, scheme: batchBackend}
}

func TestInventoryAndCheckUseQuotasAndZones(t *testing.T) {
	u := newUser(t)
	inv, err := batchSite(t, map[string]batchtest.Quota{"CPUS": {Limit: 24, Usage: 8}, "NVIDIA_L4_GPUS": {}}).Inventory(u.context())
	require.NoError(t, err)
	text, err := json.Marshal(inv)
	require.NoError(t, err)
	u.on = batchURL
	saved := u.write("saved.json", string(text))
	assert.Regexp(t, `(?s)g2-standard-4 .* nvidia-l4:1 +b .*CPUS +us-central1 +8 +24`, u.ok("inventory --inventory", saved))

	r := u.muster("check --inventory", saved, u.write("gpu.sbatch", "#!/bin/sh\n#SBATCH --gres=gpu:l4:1\ntrue\n"))
	assert.Equal(t, exitFailure, r.code)
	assert.Contains(t, r.stdout, "NVIDIA_L4_GPUS, whose limit in us-central1 is 0")
}

func TestDoctorOnGoogleBatch(t *testing.T) {
	u := newUser(t)
	d := &doctor{console: newConsole(io.Discard, io.Discard), patience: patience, site: batchSite(t, map[string]batchtest.Quota{
		"CPUS": {Limit: 8, Usage: 8}, "SSD_TOTAL_GB": {}, "DISKS_TOTAL_GB": {Limit: 4096},
	})}
	require.True(t, d.examineSite(u.context()))
	job := executor.Job{}
	job.Resources.Walltime = time.Minute
	d.examineNodes(u.context(), job)
	assert.Contains(t, d.findings, finding{Check: "quota", OK: true, Detail: "CPUS in us-central1 is used up: 8 of 8"})
	last := d.findings[len(d.findings)-1]
	assert.Equal(t, "submit", last.Check)
	assert.Contains(t, last.Cure, "pd-standard")

	// Opening contacts nothing.
	for query, want := range map[string]string{"": "?&quotas", "?quotas=false": "?quotas=false"} {
		s, err := (&app{surveys: true, console: d.console, getenv: func(string) string { return "" }}).open(batchURL + query)
		require.NoError(t, err)
		assert.Equal(t, batchURL+want, s.url)
		require.NoError(t, s.Close())
	}
}

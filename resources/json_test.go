package resources_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/resources"
)

func roundTrip[T any](t *testing.T, want T) {
	t.Helper()
	data, err := json.Marshal(want)
	require.NoError(t, err)
	var got T
	require.NoError(t, json.Unmarshal(data, &got), string(data))
	require.Equal(t, want, got, string(data))
}

func TestRequestJSON(t *testing.T) {
	want := request{PPN: 4, Memory: 4 * gib, GPU: resources.GPU{Count: 1, Type: "t4"}, Walltime: 3 * time.Hour}
	data, err := json.Marshal(want)
	require.NoError(t, err)
	assert.JSONEq(t, `{"PPN":4,"Memory":"4G","GPU":{"Count":1,"Type":"t4"},"Walltime":"3h"}`, string(data))

	var got request
	require.NoError(t, json.Unmarshal([]byte(`{"ppn":4,"memory":"4096mb","gpu":{"count":1,"type":"t4"},"walltime":"03:00:00","disk":null}`), &got))
	assert.Equal(t, want, got)
}

func TestEveryRequestSurvivesJSON(t *testing.T) {
	rng := seeded()
	number := func() int64 { return oneOf(rng, 0, int64(rng.Uint64())>>rng.IntN(64)) }
	for range 500 {
		roundTrip(t, request{
			Nodes: int(number()), PPN: int(number()), Ranks: int(number()), Memory: resources.Bytes(number()), Disk: resources.Bytes(number()),
			GPU:  resources.GPU{Count: int(number()), Type: oneOf(rng, "", "NVIDIA A100", "<\"\xff>"), Mode: oneOf(rng, "", resources.Shared)},
			Mode: oneOf(rng, "", resources.Exclusive, "odd"), Walltime: time.Duration(number()),
			Features: oneOf(rng, nil, []string{}, []string{"ib", ""}),
		})
	}
}

func TestRequestJSONReportsEveryProblem(t *testing.T) {
	err := json.Unmarshal([]byte(`{"Memroy":"4G","GPU":{"Typ":"t4"},"Walltime":3600,"Disk":"10","Memory":4,"Nodes":"2","PPN":1.5,"Ranks":1,"ranks":2}`), new(request))
	assert.Equal(t, []string{"Memroy", "GPU.Typ", "Walltime", "Disk", "Memory", "Nodes", "PPN", "Ranks"}, fields(t, err, resources.ErrInvalid))
	assert.ErrorContains(t, err, `did you mean "Memory"?`)
	assert.ErrorContains(t, err, `Disk: "10" has no unit: write "10M" or "10G"`)
}

func TestPartsAreStrictByThemselves(t *testing.T) {
	assert.ErrorIs(t, json.Unmarshal([]byte(`{"Typ":"t4"}`), new(resources.GPU)), resources.ErrInvalid)
	assert.ErrorIs(t, json.Unmarshal([]byte(`{"Core":4}`), new(resources.NodeType)), resources.ErrInvalid)
	assert.ErrorIs(t, json.Unmarshal([]byte(`{"MaxNodes":-1}`), new(resources.Queue)), resources.ErrInvalid)
}

func TestInventorySurvivesJSON(t *testing.T) {
	roundTrip(t, site())
	roundTrip(t, site().Queues[1])
	roundTrip(t, site().Queues[1].Nodes[0])
	roundTrip(t, resources.Inventory{})
}

func TestInventoryJSONIsChecked(t *testing.T) {
	err := json.Unmarshal([]byte(`{"Queues":[{"Name":"a","Default":true},
		{"Name":"a","Default":true,"MaxWalltime":"-1h","Nodes":[{"Cores":-1,"GPUs":{"t4":-1},"Disk":"1G","NoDisk":true}]}]}`), new(resources.Inventory))
	assert.Equal(t, []string{"Queues[1].Name", "Queues[1].Default", "Queues[1].MaxWalltime", "Queues[1].Nodes[0].Cores",
		`Queues[1].Nodes[0].GPUs["t4"]`, "Queues[1].Nodes[0].NoDisk"}, fields(t, err, resources.ErrInvalid))

	err = json.Unmarshal([]byte(`{"Queues":[{"Nodes":[{},{"Feature":["ib"]}]}]}`), new(resources.Inventory))
	assert.EqualError(t, err, `Queues[0].Nodes[1].Feature: unknown key "Feature": did you mean "Features"?`)

	err = json.Unmarshal([]byte(`{"Queues": [{"Name": "gpu "}]}`), new(resources.Inventory))
	assert.EqualError(t, err, `Queues[0].Name: has white space around it: write "gpu"`)
}

func TestQuotasAndZonesSurviveJSON(t *testing.T) {
	roundTrip(t, resources.Inventory{
		Queues: []resources.Queue{{Nodes: []resources.NodeType{{Name: "g2-standard-4", Zones: []string{"us-east1-b"}}}}},
		Zones:  []string{"us-east1-b", "us-east1-c"}, Notes: []string{"no disks"},
		Quotas: []resources.Quota{{Metric: "SSD_TOTAL_GB", Scope: "us-east1", Limit: 500, Usage: 480}, {Metric: "GPUS_ALL_REGIONS", Scope: "global"}},
	})
	err := json.Unmarshal([]byte(`{"Quotas": [{"Metric": "CPUS", "Limit": 8}]}`), new(resources.Inventory))
	require.ErrorContains(t, err, "Quotas[0]: does not describe a quota")
}

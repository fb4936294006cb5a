package backends_test

import (
	"encoding/json"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/googlebatch"
	"github.com/muster/muster/backends/local"
	"github.com/muster/muster/backends/pbs"
	"github.com/muster/muster/backends/slurm"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/batchtest"
	"github.com/muster/muster/resources"
)

// planners returns an executor for each column of the tables. None can reach a scheduler.
func planners(t *testing.T) map[string]executor.Executor {
	unchecked := executor.Site{Inventory: &resources.Inventory{}}
	noCommands := []string{"PATH=" + t.TempDir(), "SLURM_CONF=" + os.DevNull}
	opened := func(ex executor.Executor, err error) executor.Executor {
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, ex.Close()) })
		return ex
	}
	cloud := batchtest.Start(t, batchtest.Config{})
	return map[string]executor.Executor{
		"Local":   opened(local.New(local.Options{Cores: 8, Memory: 64 * resources.GiB, GPUs: []string{"t4", "t4"}})),
		"Slurm":   opened(slurm.New(slurm.Options{Site: unchecked, StateDir: t.TempDir(), Env: noCommands})),
		"Torque":  opened(pbs.New(pbs.Options{Site: unchecked, StateDir: t.TempDir(), Env: noCommands, Dialect: pbs.Torque})),
		"PBS Pro": opened(pbs.New(pbs.Options{Site: unchecked, StateDir: t.TempDir(), Env: noCommands, Dialect: pbs.Pro, GPUResource: "gpu_model"})),
		"Google Batch": opened(googlebatch.New(googlebatch.Options{
			Project: "project", Region: "us-central1", ClientOptions: cloud.ClientOptions(),
			WorkBucket: "work", StorageClientOptions: cloud.Storage("work").ClientOptions(),
		})),
	}
}

var codeSpan = regexp.MustCompile("`([^`]+)`")

// A row's first cell is JSON for a Request or a Job. Each other cell is "refused", or else its code is in Plan.Native.
func TestTheTablesOfFieldsSayWhatPlanDoes(t *testing.T) {
	text, err := os.ReadFile("../docs/resources.md")
	require.NoError(t, err)
	executors := planners(t)
	var columns []string
	var shown strings.Builder
	for line := range strings.Lines(string(text)) {
		cells := strings.Split(strings.Trim(line, "| \r\n"), " | ")
		switch {
		case !strings.HasPrefix(line, "|"):
			columns = nil
		case cells[0] == "Request" || cells[0] == "Job":
			columns = cells
			require.Len(t, columns, 1+len(executors))
		case columns != nil && len(cells) > 1:
			require.Len(t, cells, len(columns), line)
			fields := "{" + strings.Trim(cells[0], "`") + "}"
			if shown.WriteString(fields); columns[0] == "Request" {
				fields = `{"Resources":` + fields + "}"
			}
			job := executor.Job{Command: []string{"true"}}
			require.NoError(t, json.Unmarshal([]byte(fields), &job), line)
			for i, cell := range cells[1:] {
				plan, err := executors[columns[i+1]].Plan(t.Context(), job)
				checkCell(t, cell, plan, err, fields+" on "+columns[i+1])
			}
		}
	}

	everywhere := "Key Name Command Script Env Dir Labels Resources Native Written"
	for _, part := range []reflect.Type{reflect.TypeFor[executor.Job](), reflect.TypeFor[resources.Request](), reflect.TypeFor[resources.GPU]()} {
		for field := range part.Fields() {
			assert.True(t, strings.Contains(shown.String(), `"`+field.Name+`"`) || strings.Contains(everywhere, field.Name), "no row has %s", field.Name)
		}
	}
}

func checkCell(t *testing.T, cell string, plan executor.Plan, err error, where string) {
	t.Helper()
	if cell == "refused" {
		assert.ErrorIs(t, err, resources.ErrUnsupported, where)
		return
	}
	if !assert.NoError(t, err, where) {
		return
	}
	native := strings.Join(strings.Fields(plan.Native), " ")
	for _, code := range codeSpan.FindAllStringSubmatch(cell, -1) {
		assert.True(t, strings.Contains(native, code[1]), "%s: no %s in %.1500s", where, code[1], native)
	}
}

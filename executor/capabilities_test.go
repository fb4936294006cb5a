package executor_test

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

func TestEachMissingCapabilityRefusesItsFieldsByName(t *testing.T) {
	fields := map[string][]string{
		"OutputFiles": {"Stdout", "Stderr"}, "MultiNode": {"Nodes"}, "Native": {`Native["stub"]`},
		"PathMounts": {"Mounts[0].Source"}, "BucketMounts": {"Mounts[1].Source"},
		"Files": {"Inputs"}, "BucketFiles": {"Inputs[0].Location"},
	}
	for capability := range reflect.TypeFor[executor.Capabilities]().Fields() {
		name := capability.Name
		if capability.Type.Kind() != reflect.Bool || slices.Contains([]string{"Signal", "FitsItself", "PackAllocates", "ChoosesGPUs", "KeepsCancelReason"}, name) {
			continue
		}
		b, job := newStub(), withLaterFields(everything())
		reflect.ValueOf(&b.caps).Elem().FieldByName(name).SetBool(false)
		if name != "Tasks" {
			job.Tasks, job.Only, job.Pack = nil, nil, executor.Pack{}
			job.Resources.Nodes, job.Resume.Times = 2, 1
		}
		if fields[name] == nil {
			fields[name] = []string{name}
		}
		_, err := over(t, b, executor.Site{}).Submit(t.Context(), job)
		require.ErrorIs(t, err, resources.ErrUnsupported, name)
		assert.Equal(t, fields[name], refusedFields(t, err))
		assert.ErrorContains(t, err, "the stub backend ")
	}
}

// A new field of Job or Request needs a capability, or every older backend would drop it.
func TestEveryFieldIsUniversalOrHasACapability(t *testing.T) {
	covered := map[string]bool{}
	for _, name := range []string{
		"Key", "Name", "Command", "Script", "Env", "Dir", "Labels", "Resources", "PPN", "Memory", "Mode", "Walltime",
		"Stdout", "Stderr", "Nodes", "Mounts", "Only", "Pack", "Inputs", "Outputs", // under another name
		"Written", // refused by the core where the other fields do not say all of it
	} {
		covered[name] = true
	}
	for _, part := range []reflect.Type{reflect.TypeFor[executor.Job](), reflect.TypeFor[resources.Request]()} {
		for field := range part.Fields() {
			_, declared := reflect.TypeFor[executor.Capabilities]().FieldByName(field.Name)
			assert.True(t, declared || covered[field.Name], field.Name)
		}
	}
}

func TestABackendWithNoCapabilityTakesTheBasics(t *testing.T) {
	b := newStub()
	b.caps = executor.Capabilities{Name: "bare"}
	ex := over(t, b, executor.Site{})
	id := submitted(t, ex, executor.Job{
		Key: "k", Name: "n", Script: "true", Env: env{"A": "1"}, Dir: "/", Labels: env{"a": "b"},
		Resources: resources.Request{Nodes: 1, Ranks: 1, PPN: 2, Memory: resources.GiB, Mode: resources.Exclusive, Walltime: time.Hour},
	})
	assert.ErrorIs(t, ex.Signal(t.Context(), "USR1", id), resources.ErrUnsupported)
}

func TestABackendGetsItsOwnNativeOptionsAndTheRestAreNoted(t *testing.T) {
	b := newStub()
	b.caps.NativeKeys = []string{"torque", "pbspro"}
	job := trivial()
	job.Native = natives{"torque": {"-h"}, "slurm": {"--qos=high", "--nice"}, "local": nil}
	plan, err := over(t, b, executor.Site{}).Plan(t.Context(), job)
	require.NoError(t, err)
	assert.Equal(t, natives{"torque": {"-h"}}, b.planned.Job().Native)
	assert.Equal(t, []string{`Native["slurm"] does not apply to the stub backend: --qos=high --nice`}, plan.Notes)
	assert.Len(t, job.Native, 3, "the caller's job was changed")
}

func TestABackendGetsTheDefaultsFilledIn(t *testing.T) {
	b := newStub()
	ex := over(t, b, executor.Site{Queue: "site", Account: "lab"})
	job := trivial()
	job.Tasks, job.Pack = make([]executor.Task, 3), executor.Pack{Allocations: 9, Slots: 2}
	job.Resources = resources.Request{Ranks: 2, Memory: resources.GiB, GPU: resources.GPU{Count: 1}, Walltime: time.Hour}
	plan, err := ex.Plan(t.Context(), job)
	require.NoError(t, err)

	got := b.planned.Job()
	assert.Equal(t, []string{"site", "lab"}, []string{got.Queue, got.Account})
	assert.Equal(t, []int{0, 1, 2}, got.Only)
	assert.Equal(t, executor.Pack{Allocations: 2, Slots: 2}, got.Pack)
	want := job.Resources
	want.Nodes, want.PPN = 1, 2
	assert.Equal(t, want, got.Resources)
	assert.Equal(t, executor.Plan{Backend: "stub", Queue: "site", Resources: want}, plan)
	want.Ranks, want.PPN, want.Memory, want.GPU.Count = 1, 4, 2*resources.GiB, 2
	assert.Equal(t, want, b.planned.Allocation())

	job.Queue, job.Only, job.Pack = "own", []int{2, 0}, executor.Pack{Slots: 100}
	_, err = ex.Plan(t.Context(), job)
	require.NoError(t, err)
	got = b.planned.Job()
	assert.Equal(t, "own", got.Queue)
	assert.Equal(t, []int{0, 2}, got.Only)
	assert.Equal(t, executor.Pack{Allocations: 1, Slots: 2}, got.Pack)
	assert.Equal(t, []int{2, 0}, job.Only, "the caller's job was changed")
}

func TestACallerMayReuseItsJobAfterSubmit(t *testing.T) {
	b, job := newStub(), everything()
	id := submitted(t, over(t, b, executor.Site{}), job)
	job.Command[0], job.Env["A"], job.Resources.Features[0], job.Mounts[0].Source = "x", "x", "x", "x"
	job.Tasks[0].Args[0], job.Tasks[0].Env["C"], job.Only[0], job.After[0].ID = "x", "x", 1, "x"
	job.Labels["run"], job.Native["stub"][0] = "x", "x"

	want := everything()
	want.Only = []int{0, 2}
	assert.Equal(t, want, b.jobs[id].checked.Job())
}

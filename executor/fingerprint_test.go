package executor_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

func fingerprintOf(t *testing.T, job executor.Job, site executor.Site) string {
	t.Helper()
	b := newStub()
	_, err := over(t, b, site).Plan(t.Context(), job)
	require.NoError(t, err)
	return b.planned.Fingerprint()
}

func resumable() executor.Job {
	return executor.Job{
		Key: "key", Script: "true", Resources: resources.Request{Walltime: time.Hour}, Resume: executor.Resume{Times: 2, Warn: time.Minute},
	}
}

// withLaterFields sets those that the first release did not have.
func withLaterFields(job executor.Job) executor.Job {
	job.QOS, job.Written = "high", executor.Written{Scheduler: "stub", Inexact: "add --nodes"}
	job.AvoidNodes, job.Inputs = []string{"c1"}, []executor.File{{Path: "in", Location: "gs://bucket/in"}}
	return job
}

// Fingerprints are stored. If these change, every job submitted by an earlier release conflicts with itself.
func TestFingerprintsNeverChange(t *testing.T) {
	assert.Equal(t, "Command=11bfaf6d07a3101ddd9fa3d5,Key=474326a42cd522fa267a84e1", fingerprintOf(t, keyed("key"), executor.Site{}))
	assert.Equal(t, "Key=474326a42cd522fa267a84e1,Resources=f571db63f85a73b8ee9f6a80,Resume=89ec660d787748382aab01da,Script=03efd5e077d6d0767fe3d16e",
		fingerprintOf(t, resumable(), executor.Site{}))
	assert.Equal(t, []string{
		"Account=12404cf76b556efccc6793f7", "After=ddb88579b751ff55272a2b5c", "Command=a3f429d1439ffe070887ec2f",
		"Dir=dd5c61d26d63114c49638957", "EachRank=03efd5e077d6d0767fe3d16e", "Env=12184ce53d765487b2a9599a",
		"Grace=0c59a9389a6f31f1010b36ca", "Image=2d1724c5c1fb7450e8dd348e", "InheritEnv=03efd5e077d6d0767fe3d16e",
		"Key=474326a42cd522fa267a84e1", "Labels=6f14c4c93657008602b3aaa7", "Mounts=22a35ca991335b5550a359be",
		"Name=4dd19340ff4a5bfece6f7aa9", "Native=72a6da4afb33b2e990b1b5e4", "Only=7c9f0f9abb4870141f538d95",
		"Pack=3040a7d7d8793f62e315ee5c", "Queue=42b0bd434a90f2f3ecca5a17", "Resources=b9b7747afdc3596f1cbf1981",
		"Stderr=6bd0b921f1c152bc6fb72be1", "Stdout=6bd0b921f1c152bc6fb72be1", "Tasks=da54fdaeaf1810be28bf5f2f",
	}, strings.Split(fingerprintOf(t, everything(), executor.Site{}), ","))
}

func TestAParsedScriptHasTheFingerprintThatItAlwaysHad(t *testing.T) {
	job := resumable()
	job.Written = executor.Written{Scheduler: "stub", Options: []string{"--time=60"}}
	assert.Equal(t, fingerprintOf(t, resumable(), executor.Site{}), fingerprintOf(t, job, executor.Site{}))
}

func TestFingerprintsCoverEveryField(t *testing.T) {
	single := resumable()
	single.Outputs = []executor.File{{Path: "out"}}
	all, rest := fingerprintOf(t, withLaterFields(everything()), executor.Site{}), fingerprintOf(t, single, executor.Site{})
	for field := range reflect.TypeFor[executor.Job]().Fields() {
		assert.Contains(t, ","+all+","+rest, ","+field.Name+"=")
	}
	assert.Regexp(t, `^[A-Za-z0-9=,]{1,1000}$`, all+rest)
}

func TestAFingerprintIsOfTheCallersJobAlone(t *testing.T) {
	job := keyed("key")
	job.Resources.GPU = resources.GPU{Count: 1, Type: "t4"}
	want := fingerprintOf(t, job, executor.Site{})

	job.Env, job.Labels, job.Mounts, job.Resources.Features = env{}, env{}, []executor.Mount{}, []string{}
	assert.Equal(t, want, fingerprintOf(t, job, executor.Site{Queue: "q", Account: "a", GPUNames: env{"t4": "turing"}}))
}

func TestJobsThatDifferHaveDifferentFingerprints(t *testing.T) {
	seen := map[string]int{}
	for i, job := range []executor.Job{
		{Command: []string{"a", "b"}}, {Command: []string{"ab"}}, {Command: []string{"a", "b", ""}}, {Command: []string{"1:a1:b"}},
		{Command: []string{"\xff"}}, {Command: []string{"\xfe"}},
		{Script: "a", Env: env{"A": ""}}, {Script: "a", Env: env{"A": "B"}}, {Script: "a", Env: env{"AB": ""}}, {Script: "a"},
		{Script: "a", Tasks: []executor.Task{{}}}, {Script: "a", Tasks: []executor.Task{{}, {}}},
		{Script: "a", Tasks: []executor.Task{{Args: []string{"x"}}, {}}}, {Script: "a", Tasks: []executor.Task{{}, {Args: []string{"x"}}}},
		{Script: "a", Resources: resources.Request{PPN: 2}}, {Script: "a", Resources: resources.Request{Nodes: 2}},
	} {
		job.Key = "key"
		fingerprint := fingerprintOf(t, job, executor.Site{})
		assert.NotContains(t, seen, fingerprint, "job %d", i)
		seen[fingerprint] = i
	}
}

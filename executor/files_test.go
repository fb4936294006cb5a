package executor_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

func TestFilesThatAreRefused(t *testing.T) {
	type files = []executor.File
	b := newStub()
	b.caps.BucketFiles = false
	ex := over(t, b, executor.Site{})
	for want, job := range map[string]executor.Job{
		`Inputs[0].Path: "../x" is not inside`:        {Inputs: files{{Path: "../x"}}},
		`Outputs[0].Path: "a/../.." is not inside`:    {Outputs: files{{Path: "a/../.."}}},
		`Inputs[0].Path: "/x" is not inside`:          {Inputs: files{{Path: "/x"}}},
		`Inputs[0].Path: "" is not inside`:            {Inputs: files{{Location: "x"}}},
		`Outputs[0].Path: "in/x" overlaps "in"`:       {Inputs: files{{Path: "in"}}, Outputs: files{{Path: "in/x"}}},
		`Tasks[0].Inputs[0].Path: "a" overlaps "a/b"`: {Inputs: files{{Path: "a/b"}}, Tasks: []executor.Task{{Inputs: files{{Path: "a"}}}}},
		`is also that of Tasks[0].Outputs[0]`:         {Tasks: []executor.Task{{Outputs: files{{Path: "a"}}}, {Outputs: files{{Path: "b", Location: "./a/"}}}}},
		`Outputs: every task would have these`:        {Outputs: files{{Path: "a"}}, Tasks: make([]executor.Task, 1)},
		`Inputs[0].Location: starts with "~"`:         {Inputs: files{{Path: "a", Location: "~/a"}}},
		`Inputs[0].Location: "s3://b/a" is a URL`:     {Inputs: files{{Path: "a", Location: "s3://b/a"}}},
		`Inputs[0].Location: the stub backend cannot`: {Inputs: files{{Path: "a", Location: "gs://b/a"}}},
		`1000001 inputs and outputs`:                  {Inputs: make(files, 1_000_001)},
	} {
		job.Command = []string{"true"}
		_, err := ex.Plan(t.Context(), job)
		assert.ErrorContains(t, err, want)
	}
}

func TestFetchNeedsAnEndedJob(t *testing.T) {
	ex, job := over(t, newStub(), executor.Site{}), keyed("k")
	job.Outputs = []executor.File{{Path: "out"}}
	assert.ErrorIs(t, executor.Fetch(t.Context(), ex, job), executor.ErrNotFound)
	submitted(t, ex, job)
	assert.ErrorIs(t, executor.Fetch(t.Context(), ex, job), executor.ErrWrongState)
	job.Key = ""
	assert.ErrorIs(t, executor.Fetch(t.Context(), ex, job), resources.ErrInvalid)
}

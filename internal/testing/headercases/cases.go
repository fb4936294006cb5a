// Package headercases is what the tests of the script readers share. It holds the headers of job scripts from public
// repositories, and what each asks for.
//
// Names, accounts, paths and bodies were replaced. The Slurm cases were checked against Slurm 22.05; the PBS cases
// are model-labelled from the manuals.
package headercases

import (
	_ "embed"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

//go:embed testdata/headers.jsonl
var lines string

// Case is a script and its label.
type Case struct {
	ID, Dialect, Script string
	Want                Want
}

// Want is an error, or else what the header states; the rest is zero.
type Want struct {
	Error, Unportable    string
	Nodes                int
	Ranks                int    `json:"tasks_per_node"`
	Cores                int    `json:"cpus_per_node"`
	Memory               int64  `json:"memory_bytes_per_node"`
	GPUs                 int    `json:"gpus_per_node"`
	GPUType              string `json:"gpu_type"`
	Exclusive            bool
	Seconds              int `json:"walltime_seconds"`
	Queue, Account, Name string
}

// Of returns the cases of a dialect: "slurm", "torque" or "pbspro".
func Of(t testing.TB, dialect string) []Case {
	var cases []Case
	for line := range strings.Lines(lines) {
		var c Case
		require.NoError(t, json.Unmarshal([]byte(line), &c))
		if c.Dialect == dialect {
			cases = append(cases, c)
		}
	}
	require.NotEmpty(t, cases)
	return cases
}

// Check holds a parser to the case's label, and to reading the script alike however it was saved. A script whose
// only fault is CR LF must read as the clean one does.
func (c Case) Check(t *testing.T, parse func(script string) (executor.Job, error)) {
	job, err := parse(c.Script)
	clean := strings.ReplaceAll(c.Script, "\r\n", "\n")
	for _, saved := range []string{clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n")} {
		other, otherErr := parse(saved)
		assert.Equal(t, job, other)
		assert.Equal(t, err, otherErr)
	}
	switch {
	case clean != c.Script:
		require.NoError(t, err)
		assert.Equal(t, clean, job.Script)
	case c.Want.Error != "":
		require.ErrorIs(t, err, resources.ErrInvalid)
		assert.NotErrorIs(t, err, resources.ErrUnsupported)
		AssertWellFormed(t, job, err)
	case c.Want.Unportable != "" && err == nil:
		assert.NotEmpty(t, job.Written.Inexact)
	case c.Want.Unportable != "":
		require.ErrorIs(t, err, resources.ErrUnsupported)
		assert.NotErrorIs(t, err, resources.ErrInvalid)
		AssertWellFormed(t, job, err)
	default:
		require.NoError(t, err)
		r := job.Resources
		assert.Equal(t, c.Want, Want{
			Nodes: r.Nodes, Ranks: r.Ranks, Cores: r.PPN, Memory: int64(r.Memory), GPUs: r.GPU.Count, GPUType: r.GPU.Type,
			Exclusive: r.Mode == resources.Exclusive, Seconds: int(r.Walltime / time.Second),
			Queue: job.Queue, Account: job.Account, Name: job.Name,
		})
	}
}

// AssertWellFormed checks what must hold of any result of parsing: a valid request, or else a zero job and problems
// that each have a kind, a fix, and fit on one line.
func AssertWellFormed(t testing.TB, job executor.Job, err error) {
	t.Helper()
	if err == nil {
		_, err := job.Resources.Validate()
		assert.NoError(t, err)
		return
	}
	assert.Zero(t, job)
	for _, e := range Problems(t, err) {
		assert.Contains(t, []error{resources.ErrInvalid, resources.ErrUnsupported}, e.Kind)
		assert.NotEmpty(t, e.Problem)
		assert.NotEmpty(t, e.Hint, e.Problem)
		assert.NotContains(t, e.Error(), "\n")
		assert.Less(t, len(e.Error()), 2000)
	}
}

// Problems returns the errors that a parser joined.
func Problems(t testing.TB, err error) []*resources.Error {
	t.Helper()
	joined, ok := err.(interface{ Unwrap() []error })
	require.True(t, ok, "not a list of problems: %v", err)
	problems := make([]*resources.Error, len(joined.Unwrap()))
	for i, err := range joined.Unwrap() {
		require.ErrorAs(t, err, &problems[i])
	}
	return problems
}

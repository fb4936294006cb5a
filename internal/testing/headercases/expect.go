package headercases

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

// Example is an input and the result that is wanted of it: the JSON of a job without its Script, or a line for each
// problem, "invalid: " or "unsupported: " and then the start of its text. "…" there stands for any text.
type Example struct{ Title, Input, Want string }

// Examples reads a file in which each example is a line "== title", its input, a line "--" and its result.
func Examples(t testing.TB, path string) []Example {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var examples []Example
	for _, section := range strings.Split("\n"+string(text), "\n== ")[1:] {
		title, rest, _ := strings.Cut(section, "\n")
		input, want, found := strings.Cut(rest, "\n--\n")
		require.True(t, found, title)
		examples = append(examples, Example{title, input + "\n", strings.TrimSpace(want)})
	}
	require.NotEmpty(t, examples)
	return examples
}

// Lines reads a file in which each example is one line, "input => result". " ; " stands for a line break in both.
func Lines(t testing.TB, path string) []Example {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var examples []Example
	for line := range strings.SplitSeq(string(text), "\n") {
		if line != "" {
			input, want, found := strings.Cut(strings.ReplaceAll(line, " ; ", "\n"), " => ")
			require.True(t, found, line)
			examples = append(examples, Example{line, input, want})
		}
	}
	require.NotEmpty(t, examples)
	return examples
}

var lineNumber = regexp.MustCompile(`line \d+: `)

// Check compares what a parser made of the input with what is wanted.
func (e Example) Check(t *testing.T, job executor.Job, err error) {
	t.Helper()
	AssertWellFormed(t, job, err)
	if strings.HasPrefix(e.Want, "{") {
		var want executor.Job
		require.NoError(t, json.Unmarshal([]byte(e.Want), &want), e.Title)
		assert.Empty(t, job.Written.Inexact, e.Title)
		if job.Script, job.Written = "", (executor.Written{}); assert.NoError(t, err, e.Title) {
			assert.Equal(t, want, job, e.Title)
		}
		return
	}
	// What is inexact is unsupported on every backend but the script's own.
	if words, found := strings.CutPrefix(lineNumber.ReplaceAllString(e.Want, ""), "unsupported: "); found && job.Written.Inexact != "" {
		assert.True(t, matches(job.Written.Inexact, words), "%s\n got: %s\nwant: %s", e.Title, job.Written.Inexact, words)
		return
	}
	if !assert.Error(t, err, e.Title) {
		return
	}
	wanted, problems := strings.Split(e.Want, "\n"), Problems(t, err)
	if !assert.Len(t, problems, len(wanted), e.Title) {
		return
	}
	for i, p := range problems {
		kind := map[error]string{resources.ErrInvalid: "invalid", resources.ErrUnsupported: "unsupported"}[p.Kind]
		got := fmt.Sprintf("%s: %v", kind, p)
		assert.True(t, matches(got, wanted[i]), "%s\n got: %s\nwant: %s", e.Title, got, wanted[i])
	}
}

func matches(text, pattern string) bool {
	pieces := strings.Split(pattern, "…")
	rest, ok := strings.CutPrefix(text, pieces[0])
	for _, piece := range pieces[1:] {
		if ok {
			_, rest, ok = strings.Cut(rest, piece)
		}
	}
	return ok
}

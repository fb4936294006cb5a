package pbs

import (
	"context"
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/internal/testing/pbslab"
	"github.com/muster/muster/resources"
)

var bothDialects = []Dialect{Torque, Pro}

func inBothDialects(t *testing.T, test func(t *testing.T, d Dialect)) {
	t.Helper()
	for _, d := range bothDialects {
		t.Run(string(d), func(t *testing.T) { test(t, d) })
	}
}

// canned is a session that answers a command with the reply whose key is its longest prefix.
type canned struct {
	replies map[string]host.Output
	env     []string
	files   map[string]string
	calls   []string
}

// cannedServer has a client of the dialect, and belongs to the user of the recordings.
func cannedServer(t *testing.T, d Dialect, replies map[string]host.Output) (*server, *canned) {
	t.Helper()
	c := &canned{replies: map[string]host.Output{
		"qstat --version": recorded(t, d, "version", "qstat --version"),
		"id -un":          {Stdout: "pbsuser\n"},
	}}
	for prefix, reply := range replies {
		c.replies[prefix] = reply
	}
	return newServer(c, Options{}), c
}

func (c *canned) Run(_ context.Context, _ string, args ...string) (host.Output, error) {
	line := strings.TrimPrefix(strings.Join(args, " "), "env "+bypassCache+" ")
	c.calls = append(c.calls, line)
	for end := len(line); end > 0; end-- {
		if reply, ok := c.replies[line[:end]]; ok {
			return reply, nil
		}
	}
	return host.Output{Stderr: "no reply is canned for " + line, ExitCode: 127}, nil
}

func (c *canned) Environ(context.Context) ([]string, error) { return c.env, nil }

func (c *canned) ReadFile(_ context.Context, path string) (string, error) {
	if text, ok := c.files[path]; ok {
		return text, nil
	}
	return "", fs.ErrNotExist
}

// allRecorded returns a real server's answers to the commands of a recording that start with prefix.
func allRecorded(t *testing.T, d Dialect, name, prefix string) (answers []host.Output) {
	t.Helper()
	for _, step := range pbslab.Recording(t, string(d), name) {
		if strings.HasPrefix(step.Command, prefix) {
			answers = append(answers, host.Output{Stdout: step.Stdout, Stderr: step.Stderr, ExitCode: step.Code})
		}
	}
	require.NotEmpty(t, answers, "%s/%s has no %q", d, name, prefix)
	return answers
}

func recorded(t *testing.T, d Dialect, name, prefix string) host.Output {
	t.Helper()
	return allRecorded(t, d, name, prefix)[0]
}

func requireRefusal(t *testing.T, err, kind error, field string, words ...string) {
	t.Helper()
	var refusal *resources.Error
	require.ErrorAs(t, err, &refusal)
	require.ErrorIs(t, err, kind)
	require.Equal(t, field, refusal.Field, "%v", err)
	for _, word := range words {
		require.ErrorContains(t, err, word)
	}
}

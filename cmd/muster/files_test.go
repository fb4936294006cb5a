//go:build unix

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (u *user) read(name string) string {
	u.t.Helper()
	data, err := os.ReadFile(u.path(name))
	require.NoError(u.t, err)
	return string(data)
}

func TestStagingAndFetching(t *testing.T) {
	u := newUser(t)
	u.write("a", "A")
	u.write("b", "B")
	u.write("tasks", "a\nb\n")
	run := func(line string, rest ...string) result { return u.start(line, rest...).end() }
	require.Zero(t, run("run --key k --tasks tasks --stage-in {arg} --stage-in "+u.path("a")+"=ref --stage-out out=done/{arg}.txt -- sh -c", `cat ref "$0" >out`).code)
	assert.Equal(t, "AB", u.read("done/b.txt"))

	require.Zero(t, run("fetch k").code)
	assert.Equal(t, "AA", u.read(filepath.Join(string(u.statuses("")[0].ID), "0", "out")))
	require.Zero(t, run("fetch k.1 --stage-out out=second").code)
	assert.Equal(t, "AB", u.read("second"))
	assert.Contains(t, run("fetch k --stage-out other").stderr, `has no output "other"`)
	assert.Contains(t, run("run --tasks tasks --stage-out out -- true").stderr, "put {task} or {arg} in it")
	assert.Contains(t, run("run --stage-in nothing -- true").stderr, "--stage-in: nothing does not exist")

	missing := run("run --stage-out out -- true")
	assert.Equal(t, result{1, "", "muster: failed (missing-output: the output out is missing)\n"}, missing)
}

func TestFetchDoesNotTrustTheRecord(t *testing.T) {
	u := newUser(t)
	require.Zero(t, u.start("run --key k --stage-out out=first -- sh -c", "mkdir out; ln -s "+u.dir+" out/up; echo >x").end().code)
	require.Zero(t, u.start("fetch k --to here").end().code)
	var list string
	require.NoError(t, filepath.WalkDir(u.dir, func(path string, _ os.DirEntry, err error) error {
		if strings.HasSuffix(path, "/outputs") {
			list = path
		}
		return err
	}))
	for _, name := range []string{"../x", "out/up/x"} {
		require.NoError(t, os.WriteFile(list, []byte(`0 false "`+name+`" "/x"`+"\n"), 0o600))
		assert.Contains(t, u.start("fetch k --to here").end().stderr, "would be written outside here")
	}
}

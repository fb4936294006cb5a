//go:build unix

package slurm_test

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/sshlab"
)

func randomFile(t testing.TB, path string, size int64) string {
	t.Helper()
	f, err := os.Create(path)
	require.NoError(t, err)
	_, err = io.CopyN(f, rand.Reader, size)
	require.NoError(t, err)
	require.NoError(t, f.Close())
	return path
}

// copying returns a job that copies its input to its output.
func copying(from, to string) executor.Job {
	return executor.Job{
		Command: []string{"cp", "in", "out"},
		Inputs:  []executor.File{{Path: "in", Location: from}}, Outputs: []executor.File{{Path: "out", Location: to}},
	}
}

func sameFile(t *testing.T, a, b string) {
	t.Helper()
	first, err := os.ReadFile(a)
	require.NoError(t, err)
	second, err := os.ReadFile(b)
	require.NoError(t, err)
	assert.True(t, string(first) == string(second), "%s and %s differ", a, b)
}

// farSide is a rig behind a login node whose tar counts the uploads, and first runs what before has written.
type farSide struct {
	*rig
	login *sshlab.Lab
	bin   string
}

func newFarSide(t *testing.T) farSide {
	t.Helper()
	f := farSide{rig: ownRig(t), bin: t.TempDir()}
	require.NoError(t, os.WriteFile(filepath.Join(f.bin, "tar"), []byte(`#!/bin/sh
bin=${0%/*} PATH=/usr/bin:/bin
case $1 in -x*) echo >>"$bin/uploads" ;; esac
[ ! -e "$bin/before" ] || . "$bin/before"
exec tar "$@"`), 0o700))
	state := f.opts.StateDir
	f.login = sshlab.Start(t, sshlab.Options{Session: exports(f.lab.Env()) + "PATH=" + f.bin + ":$PATH"})
	f.opts.SSH, f.opts.Env, f.opts.StateDir = sshlab.Destination, f.login.Env(t), state
	return f
}

func (f farSide) before(shell string) {
	require.NoError(f.t, os.WriteFile(filepath.Join(f.bin, "before"), []byte(shell), 0o600))
}

func (f farSide) uploads() int {
	lines, _ := os.ReadFile(filepath.Join(f.bin, "uploads"))
	return len(lines)
}

func (f farSide) depot() []string {
	names, _ := filepath.Glob(filepath.Join(f.opts.StateDir, "default", ".files", "*"))
	return names
}

func TestEachContentIsSentOnceAndGoesWithItsLastUser(t *testing.T) {
	t.Parallel()
	f, here := newFarSide(t), t.TempDir()
	first, twin := randomFile(t, filepath.Join(here, "first"), 1<<20), filepath.Join(here, "twin")
	data, err := os.ReadFile(first)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(twin, data, 0o644))
	ids, ex := make([]executor.ID, 6), f.ex()
	var runs errgroup.Group
	for i := range ids {
		runs.Go(func() error {
			s, err := executor.Run(f.ctx(), ex, copying([]string{first, twin}[i%2], filepath.Join(here, strings.Repeat("o", i+1))))
			ids[i] = s.ID
			return err
		})
	}
	require.NoError(t, runs.Wait())
	sameFile(t, first, filepath.Join(here, "oooooo"))
	assert.Equal(t, 1, f.uploads())
	assert.Equal(t, 2, f.login.Connections(), "one for requests, and one for all transfers")

	f.restart()
	job := copying(filepath.Join(here, "o"), filepath.Join(here, "again"))
	back := f.submit(job)
	require.NoError(t, f.ex().Forget(f.ctx(), ids...))
	f.ends(back, success)
	require.NoError(t, executor.Fetch(f.ctx(), f.ex(), job, back))
	sameFile(t, first, filepath.Join(here, "again"))
	assert.Equal(t, 1, f.uploads(), "what was fetched is not sent back")
	require.NoError(t, f.ex().Forget(f.ctx(), back))
	assert.Empty(t, f.depot())

	for range 2 {
		_, err = executor.Run(f.ctx(), f.ex(), copying(randomFile(t, first, 1<<20), filepath.Join(here, "changed")))
		require.NoError(t, err)
		sameFile(t, first, filepath.Join(here, "changed"))
	}
}

func TestATransferThatFails(t *testing.T) {
	t.Parallel()
	f, here := newFarSide(t), t.TempDir()
	in, out := randomFile(t, filepath.Join(here, "in"), 8<<20), filepath.Join(here, "out")
	job, ex := copying(in, out), f.ex()
	job.Key = "k"

	f.before(`ulimit -f 100; trap '' XFSZ`)
	id, err := ex.Submit(f.ctx(), job)
	require.ErrorContains(t, err, "sending the inputs")
	assert.Empty(t, id)
	assert.Empty(t, f.depot(), "a full disk leaves no half file")

	// Each tar stops in the middle, until the link has been cut.
	const stall = `rm "$bin/before"; %s; : >"$bin/stalled"; while [ -e "$bin/stalled" ]; do sleep 0.1; done; exit 1`
	cut := func(transfer func()) {
		var transferring sync.WaitGroup
		transferring.Go(transfer)
		f.eventually("tar has stalled", func() bool { _, err := os.Stat(filepath.Join(f.bin, "stalled")); return err == nil })
		_, err := ex.Status(f.ctx(), executor.IDFor("other"))
		require.ErrorIs(t, err, executor.ErrNotFound, "a transfer holds up no poll")
		f.login.Drop()
		require.NoError(t, os.Remove(filepath.Join(f.bin, "stalled")))
		transferring.Wait()
	}
	f.before(strings.Replace(stall, "%s", `head -c 2000000 | tar "$@"`, 1))
	cut(func() { id, err = ex.Submit(f.ctx(), job) })
	require.NoError(t, err, "Submit tries again")
	f.ends(id, success)

	f.before(strings.Replace(stall, "%s", `tar "$@" | head -c 2000000`, 1))
	cut(func() { err = executor.Fetch(f.ctx(), ex, job) })
	require.ErrorIs(t, err, executor.ErrUnavailable)
	left, _ := os.ReadDir(here)
	assert.Len(t, left, 1)
	f.eventually("the cut link is noticed and made again", func() bool {
		err = executor.Fetch(f.ctx(), ex, job)
		return !errors.Is(err, executor.ErrUnavailable)
	})
	require.NoError(t, err)
	sameFile(t, in, out)

	kept, _ := filepath.Glob(filepath.Join(f.opts.StateDir, "default", string(id), "*", "work", "0", "out"))
	require.NoError(t, os.Chmod(kept[0], 0o600))
	randomFile(t, kept[0], 8<<20)
	require.ErrorContains(t, executor.Fetch(f.ctx(), ex, job), "not what the job left")
	sameFile(t, in, out)
}

func TestAnOutputThatCannotBeKeptIsNoSuccess(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	// A file in the place of the directory of kept outputs stands in for a full disk, which root cannot be denied.
	job := r.script(`echo >out; kept=${MUSTER_HOSTFILE%/*}/work/0; rmdir "$kept"; : >"$kept"`)
	job.Outputs = []executor.File{{Path: "out", Location: filepath.Join(t.TempDir(), "out")}}
	assert.Contains(t, r.ends(r.submit(job), outcome{executor.Failed, executor.MissingOutput, 0}).Message, "could not be kept")
}

func TestWhatTheNodesCanReachIsLinked(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	job := r.script("")
	in := randomFile(t, filepath.Join(job.Dir, "near"), 1)
	id := r.submit(executor.Job{Command: []string{"readlink", "in"}, Inputs: []executor.File{{Path: "in", Location: in}}})
	r.ends(id, success)
	assert.Equal(t, in+"\n", r.logs(id))
}

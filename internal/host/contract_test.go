//go:build unix

package host_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/internal/host"
)

const (
	patience = time.Minute
	tick     = 10 * time.Millisecond
)

var pathOnly = []string{"PATH=" + os.Getenv("PATH")}

func TestLocal(t *testing.T) {
	t.Parallel()
	contract(t, host.Local())
}

// contract checks a host whose files and processes are this machine's.
func contract(t *testing.T, h host.Host) {
	for name, check := range map[string]func(*testing.T, host.Host){
		"account":               account,
		"run":                   run,
		"run's environment":     runEnvironment,
		"run not found":         runNotFound,
		"run ended early":       runEndedEarly,
		"run leaves a child":    runLeavesChild,
		"runs overlap":          runsOverlap,
		"list":                  list,
		"read":                  read,
		"publish":               publish,
		"publish fails whole":   publishFailsWhole,
		"create":                create,
		"create many":           createMany,
		"one winner":            oneWinner,
		"remove":                remove,
		"remove needs no room":  removeWithoutScratch,
		"revalidate":            revalidate,
		"touch":                 touch,
		"delete":                deleteFiles,
		"any byte":              anyByte,
		"forbidden isn't gone":  forbidden,
		"nothing asked or done": nothing,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check(t, h)
		})
	}
}

func everyByte() []byte {
	all := make([]byte, 256)
	for i := range all {
		all[i] = byte(i)
	}
	return all
}

func sh(script string, args ...string) host.Command {
	return host.Command{Args: append([]string{"sh", "-c", script, "sh"}, args...), Env: pathOnly}
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// tree maps everything below dir to its permissions.
func tree(t *testing.T, dir string) map[string]fs.FileMode {
	t.Helper()
	found := map[string]fs.FileMode{}
	require.NoError(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && path != dir {
			found[path[len(dir)+1:]] = info.Mode().Perm()
		}
		return err
	}))
	return found
}

func awaitPID(t *testing.T, file string) (pid int) {
	t.Helper()
	require.Eventually(t, func() bool {
		text, _ := os.ReadFile(file)
		pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
		return pid > 0
	}, patience, tick)
	return pid
}

func awaitDeath(t *testing.T, pid int) {
	t.Helper()
	require.Eventually(t, func() bool {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		return syscall.Kill(pid, 0) != nil || bytes.Contains(stat, []byte(") Z "))
	}, patience, tick)
}

func list(t *testing.T, h host.Host) {
	dir := t.TempDir()
	for _, name := range []string{"full/a", "full/b c/d", "full/.hidden", "empty/.hidden", "star/*"} {
		write(t, dir+"/"+name, "")
	}
	require.NoError(t, os.Symlink("nowhere", dir+"/full/dangling"))
	got, err := h.List(t.Context(), []string{dir + "/full", dir + "/empty", dir + "/star", dir + "/no/such", dir + "/full/a"})
	require.NoError(t, err)
	for i, want := range [][]string{{"a", "b c", "dangling"}, nil, {"*"}} {
		assert.NoError(t, got[i].Err)
		assert.ElementsMatch(t, want, got[i].Names)
	}
	assert.ErrorIs(t, got[3].Err, fs.ErrNotExist)
	assert.Error(t, got[4].Err)
	assert.NotErrorIs(t, got[4].Err, fs.ErrNotExist)
}

func read(t *testing.T, h host.Host) {
	dir := t.TempDir()
	digits := write(t, dir+"/digits", "0123456789")
	for _, c := range []struct {
		offset, limit int64
		want          string
	}{
		{0, 0, "0123456789"}, {0, 3, "012"}, {0, 99, "0123456789"}, {4, 0, "456789"}, {4, 2, "45"}, {10, 0, ""},
		{99, 1, ""}, {-3, 0, "789"}, {-3, 1, "7"}, {-99, 2, "01"}, {1<<63 - 1, 1<<63 - 1, ""}, {-1 << 63, 0, "0123456789"},
	} {
		got, err := h.Read(t.Context(), []host.Span{{Path: digits, Offset: c.offset, Limit: c.limit}})
		require.NoError(t, err)
		assert.NoError(t, got[0].Err, c)
		assert.Equal(t, c.want, string(got[0].Data), c)
		assert.EqualValues(t, 10, got[0].Size, c)
	}

	require.NoError(t, syscall.Mkfifo(dir+"/fifo", 0o600))
	got, err := h.Read(t.Context(), []host.Span{
		{Path: dir + "/no/such"}, {Path: write(t, dir+"/empty", "")}, {Path: dir}, {Path: dir + "/fifo"}, {Path: "/dev/zero"},
	})
	require.NoError(t, err)
	assert.ErrorIs(t, got[0].Err, fs.ErrNotExist)
	assert.NoError(t, got[1].Err)
	assert.Empty(t, got[1].Data)
	for _, c := range got[2:] {
		assert.ErrorContains(t, c.Err, "not a regular file")
	}
}

func publish(t *testing.T, h host.Host) {
	root := t.TempDir()
	files := []host.File{
		{Path: "a", Data: []byte("1")}, {Path: "sub/run", Mode: 0o700},
		{Path: "sub/quick", Data: []byte("2"), Unsynced: true}, {Path: "sub", Mode: fs.ModeDir}, {Path: "deep/er", Mode: fs.ModeDir},
	}
	require.NoError(t, h.Publish(t.Context(), root+"/new/job", files))
	want := map[string]fs.FileMode{
		"new": 0o700, "new/.tmp": 0o700, "new/job": 0o700, "new/job/a": 0o600, "new/job/sub": 0o700, "new/job/sub/run": 0o700,
		"new/job/sub/quick": 0o600, "new/job/deep": 0o700, "new/job/deep/er": 0o700,
	}
	assert.Equal(t, want, tree(t, root))
	assert.DirExists(t, root+"/new/job/deep/er")
	quick, _ := os.ReadFile(root + "/new/job/sub/quick")
	assert.Equal(t, "2", string(quick))

	assert.ErrorIs(t, h.Publish(t.Context(), root+"/new/job", []host.File{{Path: "b"}}), fs.ErrExist)
	assert.Equal(t, want, tree(t, root))

	require.NoError(t, h.Publish(t.Context(), root+"/empty", nil))
	assert.ErrorIs(t, h.Publish(t.Context(), root+"/empty", files), fs.ErrExist)
}

func publishFailsWhole(t *testing.T, h host.Host) {
	root := t.TempDir()
	err := h.Publish(t.Context(), root+"/job", []host.File{{Path: "a"}, {Path: strings.Repeat("long", 100)}, {Path: "z"}})
	require.ErrorContains(t, err, "too long")
	assert.Equal(t, map[string]fs.FileMode{".tmp": 0o700}, tree(t, root))

	err = h.Publish(t.Context(), write(t, root+"/file", "")+"/job", nil)
	require.Error(t, err)
	assert.NotErrorIs(t, err, fs.ErrExist)
}

func create(t *testing.T, h host.Host) {
	dir := t.TempDir()
	write(t, dir+"/sub/old", "kept")
	errs, err := h.Create(t.Context(), []host.File{
		{Path: dir + "/new", Data: []byte("x")}, {Path: dir + "/run", Mode: 0o700},
		{Path: dir + "/sub/old"}, {Path: dir + "/sub"}, {Path: dir + "/no/such"}, {Path: dir + "/run"},
		{Path: dir + "/sub/old", Data: []byte("x")}, {Path: dir + "/sub", Data: []byte("x")}, {Path: dir + "/no/such", Data: []byte("x")},
	})
	require.NoError(t, err)
	for i, want := range []error{nil, nil, fs.ErrExist, fs.ErrExist, fs.ErrNotExist, fs.ErrExist, fs.ErrExist, fs.ErrExist, fs.ErrNotExist} {
		assert.ErrorIs(t, errs[i], want, i)
	}
	assert.Equal(t, map[string]fs.FileMode{"new": 0o600, "run": 0o700, "sub": 0o700, "sub/old": 0o600}, tree(t, dir))
	text, _ := os.ReadFile(dir + "/sub/old")
	assert.Equal(t, "kept", string(text))
}

// createMany asks for each file twice, in more than one batch.
func createMany(t *testing.T, h host.Host) {
	dir := t.TempDir()
	var files []host.File
	for i := range 100 {
		files = append(files, host.File{Path: dir + "/" + strconv.Itoa(i/2), Data: []byte{byte(i)}})
	}
	errs, err := h.Create(t.Context(), files)
	require.NoError(t, err)
	require.Len(t, errs, len(files))
	for i := 0; i < len(files); i += 2 {
		assert.NoError(t, errs[i])
		assert.ErrorIs(t, errs[i+1], fs.ErrExist)
		data, _ := os.ReadFile(files[i].Path)
		assert.Equal(t, files[i].Data, data)
	}
	assert.Len(t, tree(t, dir), len(files)/2, "a draft is left")
}

// oneWinner races the host against this process, as two clients would.
func oneWinner(t *testing.T, h host.Host) {
	root := t.TempDir()
	for round := range 5 {
		dir := root + "/" + strconv.Itoa(round)
		published, created := make([]error, 4), make([]error, 4)
		var marked atomic.Int32
		var rivals sync.WaitGroup
		for i, rival := range []host.Host{h, host.Local(), h, host.Local()} {
			rivals.Go(func() {
				published[i] = rival.Publish(t.Context(), dir, []host.File{{Path: "publisher", Data: []byte{byte(i)}}})
				errs, err := rival.Create(t.Context(), []host.File{{Path: dir + "/creator", Data: []byte{byte(i)}}, {Path: dir + "/empty"}})
				if assert.NoError(t, err) {
					if created[i] = errs[0]; !errors.Is(errs[1], fs.ErrExist) {
						marked.Add(1)
					}
				}
			})
		}
		rivals.Wait()
		for file, errs := range map[string][]error{"publisher": published, "creator": created} {
			winner, err := os.ReadFile(dir + "/" + file)
			require.NoError(t, err)
			for i, err := range errs {
				if i == int(winner[0]) {
					assert.NoError(t, err)
				} else {
					assert.ErrorIs(t, err, fs.ErrExist)
				}
			}
		}
		assert.EqualValues(t, 1, marked.Load())
		assert.Len(t, tree(t, dir), 3)
	}
	assert.Empty(t, tree(t, root+"/.tmp"))
}

func remove(t *testing.T, h host.Host) {
	root := t.TempDir()
	inUse := fmt.Sprintf(".tmp/%d-WRITING", time.Now().Add(-time.Hour).Unix())
	for _, name := range []string{"a/x/y", "b/x", "kept", ".tmp/1700000000-LEFT/x", inUse, "other/c/x"} {
		write(t, root+"/"+name, "")
	}
	require.NoError(t, os.Symlink(root+"/kept", root+"/a/link"))
	errs, err := h.Remove(t.Context(), []string{root + "/a", root + "/b/", root + "/a", root + "/other/c", root + "/no/such"})
	require.NoError(t, err)
	assert.Equal(t, make([]error, 5), errs)
	assert.Equal(t, map[string]fs.FileMode{"kept": 0o600, ".tmp": 0o700, inUse: 0o600, "other": 0o700, "other/.tmp": 0o700}, tree(t, root))
}

func anyByte(t *testing.T, h host.Host) {
	text := string(everyByte()[1:128]) + "é$(exit)`exit`\\\n"
	if os.WriteFile(t.TempDir()+"/\xff", nil, 0o600) == nil { // macOS wants UTF-8
		text += "\x81\x82\x83\x84\x85\x86\x87\x88\xff\n"
	}
	name := "-" + strings.ReplaceAll(text, "/", "")
	dir := t.TempDir() + "/" + name + "/" + name
	data := append([]byte("-n%s\\c"), bytes.Repeat(append(everyByte(), "\x001\n"...), 300)...)

	require.NoError(t, h.Publish(t.Context(), dir, []host.File{{Path: name, Data: data}}))
	errs, err := h.Create(t.Context(), []host.File{{Path: dir + "/2" + name, Data: data[:300]}})
	require.NoError(t, err)
	require.NoError(t, errs[0])
	listed, err := h.List(t.Context(), []string{dir})
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{name, "2" + name}, listed[0].Names)
	got, err := h.Read(t.Context(), []host.Span{{Path: dir + "/" + name}, {Path: dir + "/2" + name, Offset: 1}})
	require.NoError(t, err)
	assert.True(t, bytes.Equal(data, got[0].Data))
	assert.Equal(t, data[1:300], got[1].Data)

	out, err := h.Run(t.Context(), sh(`printf '%s|' "$@"`, text, "", "*"))
	require.NoError(t, err)
	assert.Equal(t, text+"||*|", out.Stdout)

	require.NoError(t, h.Revalidate(t.Context(), []string{dir}))
	for _, change := range []func(context.Context, []string) ([]error, error){h.Touch, h.Delete} {
		errs, err = change(t.Context(), []string{dir + "/" + name})
		require.NoError(t, err)
		assert.NoError(t, errs[0])
	}
	assert.NoFileExists(t, dir+"/"+name)

	_, err = h.Remove(t.Context(), []string{dir})
	require.NoError(t, err)
	assert.NoDirExists(t, dir)
}

func forbidden(t *testing.T, h host.Host) {
	if os.Getuid() == 0 {
		t.Skip("nothing is forbidden to root")
	}
	dir := t.TempDir()
	file := write(t, dir+"/job/file", "")
	require.NoError(t, os.Chmod(dir, 0))
	defer os.Chmod(dir, 0o700) //nolint:errcheck // TempDir's cleanup reports it

	listed, err := h.List(t.Context(), []string{dir + "/job"})
	require.NoError(t, err)
	got, err := h.Read(t.Context(), []host.Span{{Path: file}})
	require.NoError(t, err)
	created, err := h.Create(t.Context(), []host.File{{Path: file + "2"}})
	require.NoError(t, err)
	removed, err := h.Remove(t.Context(), []string{dir + "/job"})
	require.NoError(t, err)
	touched, err := h.Touch(t.Context(), []string{file})
	require.NoError(t, err)
	deleted, err := h.Delete(t.Context(), []string{file})
	require.NoError(t, err)
	for _, err := range []error{listed[0].Err, got[0].Err, created[0], removed[0], touched[0], deleted[0], h.Publish(t.Context(), dir+"/new", nil)} {
		assert.ErrorContains(t, err, "ermission denied")
		assert.NotErrorIs(t, err, fs.ErrNotExist)
	}
}

func nothing(t *testing.T, h host.Host) {
	got, err := h.Read(t.Context(), nil)
	require.NoError(t, err)
	assert.Empty(t, got)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	dir := t.TempDir() + "/job"
	assert.ErrorIs(t, h.Publish(ctx, dir, []host.File{{Path: "a"}}), context.Canceled)
	assert.NoDirExists(t, dir)
}

//go:build unix

package host_test

import (
	"io/fs"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/internal/host"
)

// revalidate has no effect to see on a local disk, where it must only do no harm.
func revalidate(t *testing.T, h host.Host) {
	dir := t.TempDir()
	require.NoError(t, syscall.Mkfifo(dir+"/fifo", 0o600))
	paths := []string{"/", dir, dir + "/", dir + "/no/such", dir + "/fifo", dir + "/fifo/below", write(t, dir+"/file", "")}
	require.NoError(t, h.Revalidate(t.Context(), paths))
	assert.Equal(t, map[string]fs.FileMode{"fifo": 0o600, "file": 0o600}, tree(t, dir))
}

func touch(t *testing.T, h host.Host) {
	dir := t.TempDir()
	paths := []string{write(t, dir+"/empty", ""), dir + "/missing", dir + "/no/such", write(t, dir+"/full", "kept")}
	long := time.Now().Add(-24 * time.Hour)
	// A path that fails must not keep the others from being touched.
	for _, failing := range [][]string{nil, {dir + "/full/below"}} {
		for _, i := range []int{0, 3} {
			require.NoError(t, os.Chtimes(paths[i], long, long))
		}
		errs, err := h.Touch(t.Context(), append(failing, paths...))
		require.NoError(t, err)
		for i := range failing {
			assert.ErrorContains(t, errs[i], "not a directory")
		}
		for i, want := range []error{nil, fs.ErrNotExist, fs.ErrNotExist, nil} {
			require.ErrorIs(t, errs[len(failing)+i], want, i)
			if want == nil {
				info, err := os.Stat(paths[i])
				require.NoError(t, err)
				assert.WithinDuration(t, time.Now(), info.ModTime(), time.Hour)
			}
		}
	}
	assert.Len(t, tree(t, dir), 2)
	text, _ := os.ReadFile(dir + "/full")
	assert.Equal(t, "kept", string(text))
}

func deleteFiles(t *testing.T, h host.Host) {
	dir := t.TempDir()
	require.NoError(t, os.Symlink(write(t, dir+"/kept", ""), dir+"/link"))
	errs, err := h.Delete(t.Context(), []string{write(t, dir+"/a", "x"), dir + "/a", dir + "/link", dir + "/no/such"})
	require.NoError(t, err)
	assert.Equal(t, make([]error, 4), errs)

	require.NoError(t, os.Mkdir(dir+"/sub", 0o700))
	errs, err = h.Delete(t.Context(), []string{write(t, dir+"/b", ""), dir + "/sub", dir + "/missing", write(t, dir+"/c", "")})
	require.NoError(t, err)
	assert.Error(t, errs[1], "a directory is no file")
	assert.Equal(t, []error{nil, errs[1], nil, nil}, errs)
	assert.Equal(t, map[string]fs.FileMode{"kept": 0o600, "sub": 0o700}, tree(t, dir))
}

// removeWithoutScratch has a file in the way of the scratch directory, which then cannot be made.
func removeWithoutScratch(t *testing.T, h host.Host) {
	root := t.TempDir()
	for _, name := range []string{".tmp", "a/x/y", "b/x"} {
		write(t, root+"/"+name, "")
	}
	errs, err := h.Remove(t.Context(), []string{root + "/a", root + "/b", root + "/a"})
	require.NoError(t, err)
	assert.Equal(t, make([]error, 3), errs)
	assert.Equal(t, map[string]fs.FileMode{".tmp": 0o600}, tree(t, root))
}

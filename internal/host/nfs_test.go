//go:build unix

package host_test

import (
	"io/fs"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/internal/testing/nfslab"
	"github.com/muster/muster/internal/testing/sshlab"
)

// A staleDir is a directory on NFS that another client changes after this one has looked.
type staleDir struct {
	*testing.T
	host.Host
	dir string
}

// change has this client cache what it sees of the names, and then runs the script in the directory on another.
func (s staleDir) change(script string, names ...string) {
	s.Helper()
	for range 2 { // the first look may itself refresh the directory
		for _, name := range names {
			_, _ = os.Lstat(s.dir + "/" + name)
		}
	}
	nfslab.Shell(s, "c1", `cd "$1"; `+script, s.dir)
}

func (s staleDir) read(name string, offset int64) host.Content {
	s.Helper()
	got, err := s.Read(s.Context(), []host.Span{{Path: s.dir + "/" + name, Offset: offset}})
	require.NoError(s, err)
	return got[0]
}

func (s staleDir) list(name string) []string {
	s.Helper()
	got, err := s.List(s.Context(), []string{s.dir + "/" + name})
	require.NoError(s, err)
	require.NoError(s, got[0].Err)
	return got[0].Names
}

// sole returns the error of a call's one path.
func (s staleDir) sole(errs []error, err error) error {
	s.Helper()
	require.NoError(s, err)
	return errs[0]
}

// truth returns the names that another client finds below the directory.
func (s staleDir) truth() string { return nfslab.Shell(s, "c2", `ls "$1"`, s.dir) }

var staleChecks = map[string]func(staleDir){
	"read a new file": func(s staleDir) {
		s.change("echo text >file", "file")
		assert.Equal(s, "text\n", string(s.read("file", 0).Data))
	},
	"read below a new directory": func(s staleDir) {
		s.change("mkdir -p a/b; echo text >a/b/file", "a")
		assert.Equal(s, "ext\n", string(s.read("a/b/file", 1).Data))
	},
	"read a file that has grown": func(s staleDir) {
		write(s.T, s.dir+"/file", "1")
		s.change("printf 23 >>file", "file")
		assert.Equal(s, host.Content{Data: []byte("3"), Size: 3}, s.read("file", -1))
	},
	"read a file that has gone": func(s staleDir) {
		for offset := range int64(2) {
			write(s.T, s.dir+"/file", "text")
			s.change("true <\"$1\"; rm file", "file")
			assert.ErrorIs(s, s.read("file", offset).Err, fs.ErrNotExist)
		}
	},
	"list a new directory": func(s staleDir) {
		s.change("mkdir a; touch a/file", "a")
		assert.Equal(s, []string{"file"}, s.list("a"))
	},
	"list again": func(s staleDir) {
		write(s.T, s.dir+"/a/old", "")
		s.list("a")
		s.list("a")
		s.change("touch a/new; rm a/old", "a/new")
		assert.Equal(s, []string{"new"}, s.list("a"))
	},
	"create in a new directory": func(s staleDir) {
		for _, data := range []string{"", "text"} {
			s.change("mkdir a"+data, "a"+data)
			assert.NoError(s, s.sole(s.Create(s.Context(), []host.File{{Path: s.dir + "/a" + data + "/file", Data: []byte(data)}})))
		}
	},
	"create what another has created or deleted": func(s staleDir) {
		for _, data := range []string{"", "text"} {
			file := []host.File{{Path: s.dir + "/file" + data, Data: []byte(data)}}
			s.change("touch file"+data, "file"+data)
			assert.ErrorIs(s, s.sole(s.Create(s.Context(), file)), fs.ErrExist)
			s.change("true <\"$1\"; rm file"+data, "file"+data)
			assert.NoError(s, s.sole(s.Create(s.Context(), file)))
		}
	},
	"publish what another has published or removed": func(s staleDir) {
		s.change("mkdir -p new/job; touch new/job/theirs", "new")
		assert.ErrorIs(s, s.Publish(s.Context(), s.dir+"/new/job", []host.File{{Path: "ours"}}), fs.ErrExist)
		s.change("mv new/job new/.gone", "new/job")
		assert.NoError(s, s.Publish(s.Context(), s.dir+"/new/job", []host.File{{Path: "ours"}}))
		assert.Equal(s, []string{"ours"}, s.list("new/job"))
	},
	"touch a new file": func(s staleDir) {
		s.change("touch -d 2001-01-01 file", "file")
		require.NoError(s, s.sole(s.Touch(s.Context(), []string{s.dir + "/file"})))
		info, err := os.Stat(s.dir + "/file")
		require.NoError(s, err)
		assert.WithinDuration(s, time.Now(), info.ModTime(), time.Hour)
		s.change("true <\"$1\"; rm file", "file")
		assert.ErrorIs(s, s.sole(s.Touch(s.Context(), []string{s.dir + "/file"})), fs.ErrNotExist)
	},
	"delete a new file": func(s staleDir) {
		s.change("touch file", "file")
		assert.NoError(s, s.sole(s.Delete(s.Context(), []string{s.dir + "/file"})))
		assert.Empty(s, s.truth())
	},
	"remove a new directory": func(s staleDir) {
		s.change("mkdir job; touch job/file", "job")
		assert.NoError(s, s.sole(s.Remove(s.Context(), []string{s.dir + "/job"})))
		assert.Empty(s, s.truth())
	},
	"remove a directory that has gone": func(s staleDir) {
		write(s.T, s.dir+"/job/file", "")
		s.change("rm -r job", "job")
		assert.NoError(s, s.sole(s.Remove(s.Context(), []string{s.dir + "/job"})))
	},
	"revalidate": func(s staleDir) {
		write(s.T, s.dir+"/job/old", "")
		s.change("touch file; mv job moved; mkdir job; touch job/new", "file", "job/new")
		require.NoError(s, s.Revalidate(s.Context(), []string{s.dir}))
		assert.FileExists(s, s.dir+"/file")
		assert.FileExists(s, s.dir+"/job/new")
	},
}

func TestNFSCachesHideNothing(t *testing.T) {
	nfslab.Require(t)
	hosts := map[string]host.Host{"local": host.Local()}
	for _, shell := range []string{"dash", "bash"} {
		hosts[shell] = connect(t, sshlab.Start(t, sshlab.Options{Session: "PATH=" + standIn(t, shell, "sh") + ":$PATH"}))
		require.NoError(t, ping(t.Context(), hosts[shell]))
	}
	for via, h := range hosts {
		for name, check := range staleChecks {
			t.Run(via+"/"+name, func(t *testing.T) { check(staleDir{t, h, nfslab.TempDir(t)}) })
		}
	}
}

// Without this, the tests on NFS would prove nothing. A cache may expire during a slow try, so there are several.
func TestNFSLabHasCaches(t *testing.T) {
	nfslab.Require(t)
	for range 3 {
		s := staleDir{T: t, dir: nfslab.TempDir(t)}
		s.change("touch file", "file")
		if _, err := os.Lstat(s.dir + "/file"); err != nil {
			assert.Equal(t, "file\n", s.truth())
			return
		}
	}
	t.Error("the hosts see each other's files at once")
}

package batchtest

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// mount stands in for gcsfuse. It is a directory of one VM's that starts as a copy of the objects under a prefix. A file
// in it becomes an object once it is closed, and modes and links reach no other VM.
type mount struct {
	storage             *Storage
	bucket, prefix, dir string
	stored              map[string]version // by path
}

type version struct {
	size     int64
	modified time.Time
}

// mount returns the directory for a volume's remote path, and what to call when its VM goes. A bucket that the emulator
// does not have is a directory that all VMs share.
func (s *Server) mount(remote, dir string) (source string, unmount func(), err error) {
	var st *Storage
	s.locked(func() { st = s.started })
	bucket, prefix, _ := strings.Cut(remote, "/")
	if st == nil {
		return s.Bucket(remote), func() {}, nil
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	if !st.buckets[bucket] {
		return s.Bucket(remote), func() {}, nil
	}
	m := &mount{st, bucket, prefix, dir, map[string]version{}}
	if err := m.fill(); err != nil {
		return "", nil, err
	}
	st.mounts[m] = true
	return dir, func() {
		st.mu.Lock()
		defer st.mu.Unlock()
		m.flush()
		delete(st.mounts, m)
	}, nil
}

func (m *mount) fill() error {
	if err := os.MkdirAll(m.dir, 0o777); err != nil {
		return err
	}
	for name, data := range m.storage.Objects(m.bucket, m.prefix) {
		if strings.HasSuffix(name, "/") {
			continue
		}
		file := filepath.Join(m.dir, name[len(m.prefix):])
		if err := os.MkdirAll(filepath.Dir(file), 0o777); err != nil {
			return err
		}
		if err := os.WriteFile(file, data, 0o777); err != nil {
			return err
		}
		// A time long past tells the copy from whatever replaces it.
		m.stored[file] = version{int64(len(data)), time.Unix(1, 0)}
		if err := os.Chtimes(file, time.Time{}, m.stored[file].modified); err != nil {
			return err
		}
	}
	return nil
}

// flush brings the bucket up to date with the directory.
func (m *mount) flush() {
	object := func(file string) string { return m.prefix + filepath.ToSlash(file[len(m.dir)+1:]) }
	_ = filepath.Walk(m.dir, func(file string, info fs.FileInfo, err error) error {
		if err != nil || !info.Mode().IsRegular() {
			return nil //nolint:nilerr // The job may have removed it just now.
		}
		if was, now := m.stored[file], (version{info.Size(), info.ModTime()}); was.size != now.size || !was.modified.Equal(now.modified) {
			if data, closed := readClosed(file); closed {
				m.storage.Put(m.bucket, object(file), data)
				m.stored[file] = now
			}
		}
		return nil
	})
	for file := range m.stored {
		if _, err := os.Lstat(file); err != nil {
			_ = m.storage.emulator.Backend().DeleteObject(m.bucket, object(file))
			delete(m.stored, file)
		}
	}
}

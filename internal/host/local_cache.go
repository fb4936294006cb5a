package host

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

func (local) Revalidate(ctx context.Context, dirs []string) error {
	opened := openedDirs{}
	_, err := each(ctx, dirs, func(dir string) error {
		return opened.try(dir, func() error { return openDir(dir) })
	})
	return err
}

// openDir makes NFS look again at the names in a directory. A stat does not.
func openDir(dir string) error {
	// With the slash, nothing but a directory is opened.
	f, err := open(dir+string(filepath.Separator), os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	return f.Close()
}

// openedDirs holds the directories that one call has opened, or has found missing, so that it asks once about each.
type openedDirs map[string]bool

// try runs use and, if that finds the path missing, runs it again past the cache.
func (o openedDirs) try(path string, use func() error) error {
	err := use()
	if missing(err) && o.openAbove(path) {
		err = use()
	}
	if errors.Is(err, syscall.ESTALE) {
		return errors.Join(err, fs.ErrNotExist)
	}
	return err
}

// missing takes in a file that another client of NFS has deleted while it was in use.
func missing(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESTALE) }

// openAbove opens the nearest directory above the path that exists, and reports whether that is the first time.
func (o openedDirs) openAbove(path string) bool {
	for dir := filepath.Dir(filepath.Clean(path)); !o[dir]; dir = filepath.Dir(dir) {
		if o[dir] = true; !missing(openDir(dir)) {
			return true
		}
	}
	return false
}

// seen may answer from the cache.
func seen(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// there asks past the cache.
func there(path string) bool {
	openedDirs{}.openAbove(path)
	return seen(path)
}

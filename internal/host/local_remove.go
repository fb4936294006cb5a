package host

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

func (local) Delete(ctx context.Context, paths []string) ([]error, error) {
	opened := openedDirs{}
	return each(ctx, paths, func(path string) error {
		if err := opened.call("delete", path, syscall.Unlink); !missing(err) {
			return err
		}
		return nil
	})
}

func (local) Remove(ctx context.Context, dirs []string) ([]error, error) {
	opened, swept := openedDirs{}, map[string]bool{}
	return each(ctx, dirs, func(dir string) error {
		dir = filepath.Clean(dir)
		scratch := scratchBeside(dir)
		if !swept[scratch] {
			swept[scratch] = true
			sweep(scratch)
		}
		if missing(opened.try(dir, func() error { _, err := os.Lstat(dir); return err })) {
			return nil
		}
		return discard(dir, scratch)
	})
}

func discard(dir, scratch string) error {
	if hidden, err := moveToScratch(dir, scratch); err == nil {
		// NFS keeps a file that is still open somewhere. It is out of sight, and a later sweep gets it.
		_ = RemoveAll(hidden)
		return nil
	}
	// A full disk has no room for the scratch directory, and may have none for a name.
	hidden := filepath.Join(filepath.Dir(dir), hiddenPrefix+scratchName())
	switch err := move(dir, hidden); {
	case errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT):
		hidden = dir
	case err != nil:
		return err
	}
	if RemoveAll(hidden) == nil {
		return nil
	}
	// By now there is room to put the rest where a sweep finds it.
	if _, err := moveToScratch(hidden, scratch); hidden == dir {
		return err
	}
	return nil
}

func moveToScratch(dir, scratch string) (hidden string, err error) {
	_ = os.Mkdir(scratch, 0o700) // if it is not there after this, the move fails
	hidden = filepath.Join(scratch, scratchName())
	return hidden, move(dir, hidden)
}

// move renames a directory. It is no error if that is gone: a rival has removed it, or NFS has retransmitted the call.
func move(dir, to string) error {
	err := os.Rename(dir, to)
	if err != nil && (seen(to) || (missing(err) && !there(dir))) {
		return nil
	}
	return err
}

func sweep(scratch string) {
	names, _ := namesIn(scratch)
	for _, name := range names {
		if abandoned(name) {
			_ = discard(filepath.Join(scratch, name), scratch)
		}
	}
}

func scratchBeside(dir string) string { return filepath.Join(filepath.Dir(dir), scratchDir) }

// RemoveAll is os.RemoveAll for a tree in which a job may have left directories that are read-only.
func RemoveAll(dir string) error {
	if err := os.RemoveAll(dir); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	_ = filepath.WalkDir(dir, func(path string, e fs.DirEntry, _ error) error {
		if e != nil && e.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(dir)
}

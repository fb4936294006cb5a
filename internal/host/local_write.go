package host

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"
)

// syncsAtOnce lets the file system commit many files together. Canceling an array makes one for each task.
const syncsAtOnce = 32

func (local) Publish(ctx context.Context, dir string, files []File) (err error) {
	dir = filepath.Clean(dir)
	taken := &fs.PathError{Op: "publish", Path: dir, Err: fs.ErrExist}
	if seen(dir) && there(dir) {
		return taken
	}
	stage := filepath.Join(scratchBeside(dir), scratchName())
	defer func() {
		if err != nil {
			_ = os.RemoveAll(stage)
		}
	}()
	if err := fill(ctx, stage, files); err != nil {
		if errors.Is(err, fs.ErrExist) {
			// Something else is in the way, which must not read as "dir is there".
			return errors.New(err.Error())
		}
		return err
	}
	staged, err := os.Lstat(stage)
	if err != nil {
		return err
	}
	if err = os.Rename(stage, dir); err == nil || isAt(staged, dir) {
		return nil
	}
	if errors.Is(err, fs.ErrExist) || seen(dir) {
		return taken
	}
	return err
}

func fill(ctx context.Context, dir string, files []File) error {
	err := os.Mkdir(dir, 0o700)
	if err != nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return err
	}
	// No parent is made from here on, so a stage that is swept away meanwhile is never made again in part.
	for _, inner := range directories(files) {
		if err := os.Mkdir(filepath.Join(dir, inner), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	var syncing errgroup.Group
	syncing.SetLimit(syncsAtOnce)
	for _, f := range files {
		path := filepath.Join(dir, f.Path)
		if err = cmp.Or(err, ctx.Err()); err != nil || f.Mode.IsDir() {
			continue
		}
		if f.synced() {
			syncing.Go(func() error { return writeNew(path, f) })
		} else {
			err = writeNew(path, f)
		}
	}
	return cmp.Or(syncing.Wait(), err, ctx.Err())
}

func (f File) synced() bool { return len(f.Data) > 0 && !f.Unsynced }

// writeNew heeds the errors of sync and close, because a network file system may report a full disk only then.
func writeNew(path string, file File) error {
	f, err := open(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, file.mode())
	if err != nil {
		return err
	}
	if len(file.Data) > 0 {
		_, err = f.Write(file.Data)
	}
	if err == nil && file.synced() {
		if err = f.Sync(); errors.Is(err, errors.ErrUnsupported) {
			err = nil
		}
	}
	return errors.Join(err, f.Close())
}

func (local) Create(ctx context.Context, files []File) ([]error, error) {
	errs := make([]error, 0, len(files))
	for batch := range slices.Chunk(files, syncsAtOnce) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		drafts := make([]draft, len(batch))
		var syncing sync.WaitGroup
		for i, f := range batch {
			if f.synced() && len(batch) > 1 {
				syncing.Go(func() { drafts[i] = writeDraft(f) })
			} else if len(f.Data) > 0 {
				drafts[i] = writeDraft(f)
			}
		}
		syncing.Wait()
		for i, f := range batch {
			if len(f.Data) > 0 {
				errs = append(errs, drafts[i].become(f.Path))
			} else {
				errs = append(errs, createAt(f.Path, f))
			}
		}
	}
	return errs, nil
}

func createAt(path string, f File) error {
	return openedDirs{}.try(path, func() error { return writeNew(path, f) })
}

// draft is a file that is yet to get its name.
type draft struct {
	path string
	err  error
}

func writeDraft(f File) draft {
	path := filepath.Join(filepath.Dir(f.Path), "."+scratchName())
	return draft{path, createAt(path, f)}
}

func (d draft) become(path string) error {
	defer os.Remove(d.path)
	if d.err != nil {
		if !missing(d.err) && there(path) { // a full disk does not matter then
			return &fs.PathError{Op: "create", Path: path, Err: fs.ErrExist}
		}
		return d.err
	}
	err := openedDirs{}.try(path, func() error { return os.Link(d.path, path) })
	if err != nil {
		if drafted, statErr := os.Lstat(d.path); statErr == nil && isAt(drafted, path) {
			return nil
		}
	}
	return err
}

// isAt tells whether a link or rename worked after all: over NFS, a retransmitted one fails against its own result.
func isAt(file fs.FileInfo, path string) bool {
	openedDirs{}.openAbove(path)
	found, err := os.Lstat(path)
	return err == nil && os.SameFile(file, found)
}

func (local) Touch(ctx context.Context, paths []string) ([]error, error) {
	opened := openedDirs{}
	return each(ctx, paths, func(path string) error { return opened.call("touch", path, touch) })
}

// call tries a system call for which package os has no function.
func (o openedDirs) call(op, path string, do func(path string) error) error {
	return o.try(path, func() error {
		for {
			if err := do(path); err == nil {
				return nil
			} else if !errors.Is(err, syscall.EINTR) {
				return &fs.PathError{Op: op, Path: path, Err: err}
			}
		}
	})
}

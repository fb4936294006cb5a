package clustersim

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os/exec"
	"path"
	"slices"
	"syscall"
	"time"

	"github.com/muster/muster/internal/host"
)

// Login is the machine of one client. It is a [host.Host] whose every path costs one operation.
type Login struct {
	cluster *Cluster

	operations int
	stepsLeft  int                  // before the client dies; negative for no end
	absent     map[string]time.Time // the names that NFS remembers to be missing, and until when
}

var errDead = fmt.Errorf("%w: the client has died", host.ErrUnreachable)

// Operations returns how many file operations the client has made.
func (l *Login) Operations() int {
	defer l.cluster.lock()()
	return l.operations
}

// DieAfter lets the client make that many more file operations and calls of the scheduler, and none after them.
func (l *Login) DieAfter(steps int) {
	defer l.cluster.lock()()
	l.stepsLeft = steps
}

// Dead reports whether the client has used up its steps.
func (l *Login) Dead() bool {
	defer l.cluster.lock()()
	return l.stepsLeft == 0
}

func (l *Login) step() error {
	if l.stepsLeft == 0 {
		return errDead
	}
	l.stepsLeft--
	return nil
}

// Sees is a program's own look at a file, which NFS answers from its cache where it can.
func (l *Login) Sees(name string) bool {
	defer l.cluster.lock()()
	if time.Now().Before(l.absent[name]) {
		return false
	}
	if l.cluster.disk.find(name, false) == nil {
		l.absent[name] = time.Now().Add(cacheLifetime)
		return false
	}
	return true
}

// each makes one operation for each value, until the client dies.
func each[In, Out any](ctx context.Context, l *Login, values []In, do func(*disk, In) Out) ([]Out, error) {
	defer l.cluster.lock()()
	results := make([]Out, len(values))
	for i, v := range values {
		if err := l.step(); err != nil {
			return nil, err
		}
		l.operations++
		results[i] = do(&l.cluster.disk, v)
	}
	return results, ctx.Err()
}

// Account implements host.Host.
func (*Login) Account(context.Context) (host.Account, error) {
	return host.Account{Home: Home, Dir: Home, Env: []string{"PATH=/usr/bin", "HOME=" + Home}}, nil
}

// Run implements host.Host. The simulated scheduler has no commands.
func (*Login) Run(context.Context, host.Command) (host.Output, error) {
	return host.Output{}, exec.ErrNotFound
}

// Stream implements host.Host. The simulated machine has no shell.
func (*Login) Stream(context.Context, host.Script) error { return errors.ErrUnsupported }

// List implements host.Host.
func (l *Login) List(ctx context.Context, dirs []string) ([]host.Listing, error) {
	return each(ctx, l, dirs, func(d *disk, dir string) (found host.Listing) {
		found.Names, found.Err = d.names(dir, false)
		slices.Sort(found.Names)
		return found
	})
}

// Read implements host.Host.
func (l *Login) Read(ctx context.Context, spans []host.Span) ([]host.Content, error) {
	return each(ctx, l, spans, func(d *disk, s host.Span) host.Content {
		e := d.find(s.Path, false)
		if e == nil || e.children != nil {
			return host.Content{Err: pathError(s.Path, fs.ErrNotExist)}
		}
		size := int64(len(e.data))
		start := min(s.Offset, size)
		if start < 0 {
			start = max(size+start, 0)
		}
		data := e.data[start:]
		if s.Limit > 0 {
			data = data[:min(int64(len(data)), s.Limit)]
		}
		return host.Content{Data: slices.Clone(data), Size: size}
	})
}

// Revalidate implements host.Host.
func (l *Login) Revalidate(ctx context.Context, dirs []string) error {
	_, err := each(ctx, l, dirs, func(_ *disk, dir string) bool {
		maps.DeleteFunc(l.absent, func(name string, _ time.Time) bool { return path.Dir(name) == dir })
		return true
	})
	return err
}

// Publish implements host.Host.
func (l *Login) Publish(ctx context.Context, dir string, files []host.File) error {
	errs, err := each(ctx, l, []string{dir}, func(d *disk, dir string) error {
		l.operations += len(files)
		switch {
		case d.find(dir, true) != nil:
			return pathError(dir, fs.ErrExist)
		case d.space != Plenty:
			return pathError(dir, syscall.ENOSPC)
		}
		d.makeDirs(dir)
		for _, f := range files {
			if name := dir + "/" + f.Path; f.Mode.IsDir() {
				d.makeDirs(name)
			} else {
				d.makeDirs(path.Dir(name)).children[path.Base(name)] = &entry{data: f.Data, changed: time.Now()}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return errs[0]
}

// Create implements host.Host.
func (l *Login) Create(ctx context.Context, files []host.File) ([]error, error) {
	return each(ctx, l, files, func(d *disk, f host.File) error { return d.create(f.Path, f.Data, false) })
}

// Touch implements host.Host.
func (l *Login) Touch(ctx context.Context, paths []string) ([]error, error) {
	return each(ctx, l, paths, func(d *disk, name string) error {
		e := d.find(name, false)
		if e == nil {
			return pathError(name, fs.ErrNotExist)
		}
		e.changed = time.Now()
		return nil
	})
}

// Delete implements host.Host.
func (l *Login) Delete(ctx context.Context, paths []string) ([]error, error) {
	return each(ctx, l, paths, func(d *disk, name string) error {
		d.remove(name, false)
		return nil
	})
}

// Remove implements host.Host.
func (l *Login) Remove(ctx context.Context, dirs []string) ([]error, error) {
	return l.Delete(ctx, dirs)
}

// Interactive implements host.Host.
func (*Login) Interactive(args []string) []string { return args }

// Close implements host.Host.
func (*Login) Close() error { return nil }

package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/muster/muster/backends/local/internal/record"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/host"
)

// files names a job's own files. It is the start of their paths: a directory with its separator or, since a
// directory for each job would slow short ones down, a prefix within the workspace.
type files string

func (b *backend) storedFiles(id executor.ID) files {
	return files(b.store.Dir(id) + string(filepath.Separator))
}

func (w *workspace) temporaryFiles(serial int64) files {
	return files(filepath.Join(w.dir, strconv.FormatInt(serial, 10)+"."))
}

const (
	scriptName   = "script"
	imageDirName = "image" // where the job's tasks share an image that one of them has fetched
)

func (f files) named(name string) string { return string(f) + name }

// output returns where a unit's standard output or error goes, and whether that is a file that the job named.
func (f files) output(h *record.Header, unit int, stderr bool) (path string, named bool) {
	path, name := h.Stdout, "stdout"
	if stderr {
		path, name = h.Stderr, "stderr"
	}
	if path != "" {
		return path, true
	}
	if h.Tasks != nil {
		name += "." + strconv.Itoa(h.Tasks[unit])
	}
	return f.named(name), false
}

// removeTemporary deletes the files of a job that has no directory.
func (j *job) removeTemporary() error {
	var errs []error
	remove := func(path string) {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	for unit := range j.Units() {
		for _, stderr := range []bool{false, true} {
			if path, named := j.files.output(&j.Header, unit, stderr); !named {
				remove(path)
			}
		}
	}
	for _, name := range j.extraFiles {
		errs = append(errs, host.RemoveAll(j.files.named(name)))
	}
	return errors.Join(errs...)
}

// visibleOutput returns the file that has the output, if any, and how much of it may be shown now.
func (b *backend) visibleOutput(id executor.ID, stderr bool) (path string, size int64, err error) {
	size = math.MaxInt64
	err = b.viewUnit(id, func(j *record.Job, unit int, f files) {
		unit = max(unit, 0)
		p := j.Progress(unit)
		// Until the job starts, a file that it names holds someone else's output.
		if file, named := f.output(&j.Header, unit, stderr); !named || !p.Started.IsZero() {
			path = file
		}
		// A command can print before it is recorded as running. Whoever has read that may count on signalling it.
		if p.State == executor.Pending {
			if size = p.Printed[0]; stderr {
				size = p.Printed[1]
			}
		}
	})
	if err != nil {
		return "", 0, &executor.IDError{ID: id, Err: err}
	}
	return path, size, nil
}

func (b *backend) Logs(_ context.Context, id executor.ID, opts executor.LogOptions) (io.ReadCloser, int64, error) {
	path, _, err := b.visibleOutput(id, opts.Stderr)
	if err != nil {
		return nil, 0, err
	}
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || (err == nil && !info.Mode().IsRegular()) {
		return io.NopCloser(strings.NewReader("")), max(opts.Offset, 0), nil
	}
	// Asked again, since another turn may have begun to print before the file was measured.
	_, size, viewErr := b.visibleOutput(id, opts.Stderr)
	if viewErr != nil {
		return nil, 0, viewErr
	}
	var file *os.File
	if err == nil {
		file, err = os.Open(path)
	}
	if err != nil {
		return nil, 0, fmt.Errorf("read the output of job %s: %w", id, err)
	}
	offset, size := opts.Offset, min(size, info.Size())
	if offset < 0 {
		offset = max(size+offset, 0)
	}
	return struct {
		io.Reader
		io.Closer
	}{io.NewSectionReader(file, offset, max(size-offset, 0)), file}, offset, nil
}

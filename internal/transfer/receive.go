package transfer

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

// Making a small file costs more than filling it, so several are made at once.
const (
	smallFile    = 64 << 10
	writesAtOnce = 8
)

// Receive reads one tar archive after another, and puts each output in its Location. Its sums must come before it.
// Whatever the archives say, nothing is written elsewhere, and each file appears whole or not at all.
func Receive(from io.Reader, outputs []*Output) error {
	r := receiver{byName: map[string]*Output{}, bySums: map[string]*Output{}, failed: map[*Output]bool{}}
	r.writes.SetLimit(writesAtOnce)
	for _, o := range outputs {
		r.byName[o.Name()], r.bySums[o.SumsName()] = o, o
	}
	in, zeros := bufio.NewReaderSize(from, 256<<10), make([]byte, block)
	for {
		switch next, err := in.Peek(block); {
		case len(next) == 0 && errors.Is(err, io.EOF):
			r.leave()
			for _, o := range outputs {
				r.fail(o, o.complete())
			}
			return errors.Join(r.errs...)
		case bytes.Equal(next, zeros):
			_, _ = in.Discard(block)
		default:
			if err := r.readArchive(tar.NewReader(in)); err != nil {
				r.leave()
				return errors.Join(append(r.errs, err)...)
			}
		}
	}
}

type receiver struct {
	byName, bySums map[string]*Output

	dir    string   // the one that root is open on
	root   *os.Root // which keeps every name and link within it
	writes errgroup.Group

	mu     sync.Mutex
	errs   []error
	failed map[*Output]bool
}

func (r *receiver) hasFailed(o *Output) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failed[o]
}

// fail keeps the first error of each output, and no more than people can read.
func (r *receiver) fail(o *Output, err error) {
	const most = 20
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil || r.failed[o] {
		return
	}
	if r.failed[o] = true; len(r.errs) < most {
		r.errs = append(r.errs, fmt.Errorf("fetching %s: %w", o.Location, err))
	}
}

func (r *receiver) readArchive(archive *tar.Reader) error {
	for {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if o := r.bySums[h.Name]; o != nil {
			r.fail(o, o.readSums(archive))
			continue
		}
		o, rest := r.find(h.Name)
		if o == nil {
			return fmt.Errorf("the far side has sent %q, which was not asked for", h.Name)
		}
		if o.entries++; o.entries > MostEntries {
			return fmt.Errorf("%q holds more than %d files: have the job pack them into an archive", o.Path, MostEntries)
		}
		if !r.hasFailed(o) {
			r.fail(o, r.place(o, rest, h, archive))
		}
	}
}

// find returns the output that an entry belongs to, and the entry's path in it.
func (r *receiver) find(name string) (o *Output, rest string) {
	name = strings.TrimSuffix(name, "/")
	for prefix := name; prefix != "." && prefix != "/"; prefix = path.Dir(prefix) {
		if o := r.byName[prefix]; o != nil && name == path.Clean(name) {
			return o, filepath.FromSlash(path.Join(".", name[len(prefix):]))
		}
	}
	return nil, ""
}

func (r *receiver) enter(dir string) (err error) {
	if r.dir == dir {
		return nil
	}
	r.leave()
	if err = os.MkdirAll(dir, 0o777); err == nil {
		r.root, err = os.OpenRoot(dir)
	}
	if err == nil {
		r.dir = dir
	}
	return err
}

func (r *receiver) leave() {
	if _ = r.writes.Wait(); r.root != nil {
		r.root.Close()
	}
	r.dir, r.root = "", nil
}

func (r *receiver) place(o *Output, name string, h *tar.Header, data io.Reader) error {
	dir, mode := o.Location, h.FileInfo().Mode().Perm()
	if name == "." && h.Typeflag != tar.TypeDir {
		if h.Typeflag == tar.TypeSymlink {
			return errors.New("it is only a link")
		}
		dir, name = filepath.Split(o.Location)
	}
	if err := r.enter(dir); err != nil {
		return err
	}
	switch h.Typeflag {
	case tar.TypeDir:
		return r.root.MkdirAll(name, mode|0o700)
	case tar.TypeSymlink:
		draft := draftName(name)
		return r.replace(draft, name, r.root.Symlink(h.Linkname, draft))
	case tar.TypeLink:
		// tar sends a file that has several names only once.
		_ = r.writes.Wait()
		first, err := r.openReceived(h.Linkname)
		if err != nil {
			return err
		}
		defer first.Close()
		info, err := first.Stat()
		if err != nil {
			return err
		}
		return r.write(o, name, info.Size(), mode, h.ModTime, first)
	case tar.TypeReg, tar.TypeGNUSparse:
		return r.write(o, name, h.Size, mode, h.ModTime, data)
	}
	return nil // A pipe or a socket means nothing here.
}

func (r *receiver) openReceived(name string) (*os.File, error) {
	switch o, rest := r.find(name); {
	case o == nil:
		return nil, fmt.Errorf("it is another name for %q, which was not asked for", name)
	case rest == ".":
		return os.Open(o.Location)
	default:
		return os.OpenInRoot(o.Location, rest)
	}
}

const draftPrefix = ".muster-part-"

func draftName(name string) string { return filepath.Join(filepath.Dir(name), draftPrefix+rand.Text()) }

// replace gives a draft its name, unless making it has failed.
func (r *receiver) replace(draft, name string, err error) error {
	if err == nil {
		err = r.root.Rename(draft, name)
	}
	if err != nil {
		_ = r.root.Remove(draft)
	}
	return err
}

func (r *receiver) write(o *Output, name string, size int64, mode fs.FileMode, modified time.Time, data io.Reader) error {
	if o.Certain && !o.take(strconv.FormatInt(size, 10)) {
		data = &checkedReader{data: data, output: o, name: name, sum: sha256.New()}
	}
	if size > smallFile {
		if size > 16<<20 {
			r.sweep(filepath.Dir(name))
		}
		return r.put(name, mode, modified, data)
	}
	whole := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	if _, err := whole.ReadFrom(data); err != nil {
		return err
	}
	r.writes.Go(func() error {
		r.fail(o, r.put(name, mode, modified, whole))
		return nil
	})
	return nil
}

// checkedReader fails at its end unless the job has left a file with that content.
type checkedReader struct {
	data   io.Reader
	output *Output
	name   string
	sum    hash.Hash
}

func (c *checkedReader) Read(p []byte) (int, error) {
	n, err := c.data.Read(p)
	if c.sum.Write(p[:n]); errors.Is(err, io.EOF) && !c.output.take(hex.EncodeToString(c.sum.Sum(nil))) {
		err = fmt.Errorf("%q is not what the job left: it has been changed or purged since", c.name)
	}
	return n, err
}

func (r *receiver) put(name string, mode fs.FileMode, modified time.Time, data io.Reader) error {
	draft := draftName(name)
	// The last flag spares package os four calls to fcntl.
	f, err := r.root.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return err
	}
	_, err = copyBuffered(f, data)
	if err = errors.Join(err, f.Chmod(mode), f.Close()); err == nil {
		err = r.root.Chtimes(draft, time.Time{}, modified)
	}
	return r.replace(draft, name, err)
}

// sweep removes the drafts that a killed process has left in a directory.
func (r *receiver) sweep(dir string) {
	entries, _ := fs.ReadDir(r.root.FS(), filepath.ToSlash(dir))
	for _, e := range entries {
		if !strings.HasPrefix(e.Name(), draftPrefix) {
			continue
		}
		if info, err := e.Info(); err == nil && time.Since(changeTime(info)) > 10*time.Minute {
			_ = r.root.Remove(filepath.Join(dir, e.Name()))
		}
	}
}

// ReceiveFrom is Receive for archives that send writes. An error of send's is the cause of whatever else went wrong.
func ReceiveFrom(outputs []*Output, send func(io.Writer) error) error {
	r, w := io.Pipe()
	received := make(chan error)
	go func() {
		err := Receive(r, outputs)
		r.CloseWithError(errStopped)
		received <- err
	}()
	sendErr := send(w)
	w.CloseWithError(sendErr)
	if err := <-received; sendErr == nil || errors.Is(sendErr, errStopped) {
		return err
	}
	return sendErr
}

var errStopped = errors.New("no more is wanted")

// FetchLocal brings outputs from a directory of this machine in which a job has kept them.
func FetchLocal(ctx context.Context, kept string, outputs []*Output) error {
	a := Archive{KeepModes: true}
	for _, o := range outputs {
		for _, name := range []string{o.SumsName(), o.Name()} {
			t, err := scan(ctx, filepath.Join(kept, filepath.FromSlash(name)), true)
			if err == nil {
				a.Add(name, t)
			} else if !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return ReceiveFrom(outputs, func(w io.Writer) error { return a.Write(ctx, w) })
}

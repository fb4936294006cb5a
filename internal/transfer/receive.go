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
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Receive reads one tar archive after another, and puts each output in its Location. Its sums must come before it.
// Whatever the archives say, nothing is written elsewhere, and each file appears whole or not at all.
func Receive(from io.Reader, outputs []*Output) error {
	r := receiver{byName: map[string]*Output{}, bySums: map[string]*Output{}}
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
	errs           []error
	failed         map[*Output]bool

	dir  string   // the one that root is open on
	root *os.Root // which keeps every name and link within it
	// drafted is the output for which dir is only a draft. Its files need none of their own.
	drafted *Output
}

// fail keeps the first error of each output, and no more than people can read.
func (r *receiver) fail(o *Output, err error) {
	const most = 20
	if err == nil || r.failed[o] {
		return
	}
	if r.failed == nil {
		r.failed = map[*Output]bool{}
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
		if !r.failed[o] {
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
	if r.root != nil {
		r.root.Close()
	}
	if o := r.drafted; o != nil {
		if err := os.Rename(r.dir, o.Location); err != nil {
			r.fail(o, errors.Join(fmt.Errorf("%w: fetch it again", err), os.RemoveAll(r.dir)))
		}
	}
	r.dir, r.root, r.drafted = "", nil, nil
}

// manyFiles is how many make it worth while to rename a new directory once, and not each of them.
const manyFiles = 256

func (r *receiver) enterDraft(o *Output) error {
	parent, name := filepath.Split(o.Location)
	prefix := draftPrefix + Tag(name)
	if err := r.enter(parent); err != nil {
		return err
	}
	r.sweep(".", prefix)
	err := r.enter(filepath.Join(parent, prefix+rand.Text()))
	if err == nil {
		r.drafted = o
	}
	return err
}

// placeOf returns where an output's entries are for now.
func (r *receiver) placeOf(o *Output) string {
	if r.drafted == o {
		return r.dir
	}
	return o.Location
}

func (r *receiver) place(o *Output, name string, h *tar.Header, data io.Reader) error {
	if name == "." && h.Typeflag == tar.TypeDir && len(o.sums) >= manyFiles {
		if _, err := os.Lstat(o.Location); errors.Is(err, fs.ErrNotExist) {
			return r.enterDraft(o)
		}
	}
	dir, mode := r.placeOf(o), h.FileInfo().Mode().Perm()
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
		return os.OpenInRoot(r.placeOf(o), rest)
	}
}

// The name of a directory's draft goes on with its Tag, and that of a file's with a letter that no Tag has.
const (
	draftPrefix = ".muster-part-"
	fileDraft   = "x"
)

func draftName(name string) string {
	return filepath.Join(filepath.Dir(name), draftPrefix+fileDraft+rand.Text())
}

// replace gives a draft its name, unless making it has failed.
func (r *receiver) replace(draft, name string, err error) error {
	if err == nil && draft != name {
		err = r.root.Rename(draft, name)
	}
	if err != nil {
		_ = r.root.Remove(draft)
	}
	return err
}

func (r *receiver) write(o *Output, name string, size int64, mode fs.FileMode, modified time.Time, data io.Reader) error {
	if size > 16<<20 {
		r.sweep(filepath.Dir(name), draftPrefix+fileDraft)
	}
	draft := name
	if r.drafted == nil {
		draft = draftName(name)
	}
	// The last flag spares package os four calls to fcntl.
	f, err := r.root.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return err
	}
	checked := !o.Certain || o.take(strconv.FormatInt(size, 10))
	to, sum := io.Writer(f), sha256.New()
	if !checked {
		to = io.MultiWriter(f, sum)
	}
	_, err = copyBuffered(to, data)
	if err == nil && !checked && !o.take(hex.EncodeToString(sum.Sum(nil))) {
		err = fmt.Errorf("%q is not what the job left: it has been changed or purged since", name)
	}
	if err = errors.Join(err, f.Chmod(mode), f.Close()); err == nil {
		err = r.root.Chtimes(draft, time.Time{}, modified)
	}
	return r.replace(draft, name, err)
}

// sweep removes the drafts that a killed process has left in a directory.
func (r *receiver) sweep(dir, prefix string) {
	entries, _ := fs.ReadDir(r.root.FS(), filepath.ToSlash(dir))
	for _, e := range entries {
		if !strings.HasPrefix(e.Name(), prefix) {
			continue
		}
		if info, err := e.Info(); err == nil && time.Since(changeTime(info)) > 10*time.Minute {
			_ = r.root.RemoveAll(filepath.Join(dir, e.Name()))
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

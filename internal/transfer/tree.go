// Package transfer moves files and directories between this machine and a job's, as tar archives.
package transfer

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// MostEntries is how many files and directories one input or output may hold.
const MostEntries = 1_000_000

// Tree is a file, or a directory with all that is in it, as it was when it was scanned.
type Tree struct {
	root    string
	entries []entry
	scanned time.Time
	lenient bool // pipes and sockets are left out, and no error
}

type entry struct {
	name              string // below the root, with slashes; "." for the root
	mode              fs.FileMode
	size              int64
	modified, changed time.Time
	link              string
}

func entryOf(name string, info fs.FileInfo) entry {
	e := entry{name: name, mode: info.Mode(), modified: info.ModTime(), changed: changeTime(info)}
	if e.mode.IsRegular() {
		e.size = info.Size()
	}
	return e
}

// Scan follows a link that root itself is, and no other.
func Scan(ctx context.Context, root string) (*Tree, error) { return scan(ctx, root, false) }

func scan(ctx context.Context, root string, lenient bool) (*Tree, error) {
	t := &Tree{root: root, scanned: time.Now(), lenient: lenient}
	info, err := os.Stat(root)
	if err != nil {
		return nil, err
	}
	return t, t.add(ctx, entryOf(".", info))
}

func (t *Tree) path(name string) string {
	if name == "." {
		return t.root
	}
	return t.root + string(filepath.Separator) + filepath.FromSlash(name)
}

func (t *Tree) add(ctx context.Context, e entry) (err error) {
	switch {
	case len(t.entries) == MostEntries:
		return fmt.Errorf("%s holds more than %d files: pack them into an archive", t.root, MostEntries)
	case e.mode&fs.ModeSymlink != 0:
		e.link, err = os.Readlink(t.path(e.name))
	case e.mode.IsRegular() || e.mode.IsDir():
	case t.lenient:
		return nil
	default:
		return fmt.Errorf("%s is neither a file, a directory nor a link", t.path(e.name))
	}
	if t.entries = append(t.entries, e); !e.mode.IsDir() {
		return err
	}
	children, err := t.childrenOf(e.name)
	t.entries = slices.Grow(t.entries, len(children))
	for i := 0; i < len(children) && err == nil; i++ {
		err = t.add(ctx, children[i])
	}
	return errors.Join(err, ctx.Err())
}

// childrenOf asks about several parts of a large directory at once.
func (t *Tree) childrenOf(name string) ([]entry, error) {
	const part, partsAtOnce = 256, 8
	listed, err := os.ReadDir(t.path(name))
	children := make([]entry, len(listed))
	var asking errgroup.Group
	asking.SetLimit(partsAtOnce)
	for from := 0; from < len(listed); from += part {
		asking.Go(func() error {
			for i := from; i < min(from+part, len(listed)); i++ {
				info, err := listed[i].Info()
				if err != nil {
					return err
				}
				children[i] = entryOf(path.Join(name, listed[i].Name()), info)
			}
			return nil
		})
	}
	return children, errors.Join(err, asking.Wait())
}

// Entries returns how many files, links and directories the tree has.
func (t *Tree) Entries() int { return len(t.entries) }

const block = 512

// Small reports whether the tree costs less to read, or to send, than to remember.
func (t *Tree) Small() bool {
	var size int64
	for _, e := range t.entries {
		size += block + e.size
	}
	return size < 64<<10
}

func key(sum []byte) string { return hex.EncodeToString(sum[:16]) }

// Stamp returns a name for the tree as it is here and now, which is had without reading it.
func (t *Tree) Stamp() string {
	hostname, _ := os.Hostname()
	text := fmt.Appendf(nil, "%q %q", hostname, t.root)
	sum := sha256.New()
	for _, e := range t.entries {
		text = fmt.Appendf(text, "%s\x00%o %d %d %d %s\x00", e.name, uint32(e.mode), e.size, e.modified.UnixNano(), e.changed.UnixNano(), e.link)
		_, _ = sum.Write(text)
		text = text[:0]
	}
	return key(sum.Sum(nil))
}

// Settled reports whether every later change gives another Stamp. One within the tick of the last may not.
func (t *Tree) Settled() bool {
	for _, e := range t.entries {
		tick := 20 * time.Millisecond
		if e.changed.Nanosecond() == 0 {
			tick = 2 * time.Second
		}
		if t.scanned.Sub(e.changed) < tick {
			return false
		}
	}
	return true
}

// Digest returns a name for the tree's contents, modes and links.
func (t *Tree) Digest(ctx context.Context) (string, error) {
	sum := sha256.New()
	for _, e := range t.entries {
		fmt.Fprintf(sum, "%s\x00%o %d %s\x00", e.name, uint32(e.mode.Type()|e.readOnly()), e.size, e.link)
		if err := t.copy(ctx, sum, e); err != nil {
			return "", err
		}
	}
	return key(sum.Sum(nil)), nil
}

// readOnly is the mode at the far end, where many jobs may share the copy.
func (e entry) readOnly() fs.FileMode {
	if e.mode.IsDir() {
		return e.mode.Perm()&^0o222 | 0o500
	}
	return e.mode.Perm()&^0o222 | 0o400
}

var buffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

func copyBuffered(to io.Writer, from io.Reader) (int64, error) {
	buffer := buffers.Get().(*[256 << 10]byte)
	defer buffers.Put(buffer)
	return io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, buffer[:])
}

// copy fails if the file is no longer what was scanned.
func (t *Tree) copy(ctx context.Context, to io.Writer, e entry) error {
	if e.size == 0 {
		return ctx.Err()
	}
	f, err := os.Open(t.path(e.name))
	if err != nil {
		return err
	}
	defer f.Close()
	defer context.AfterFunc(ctx, func() { f.Close() })()
	n, err := copyBuffered(to, io.LimitReader(f, e.size))
	if err != nil {
		return errors.Join(err, ctx.Err())
	}
	if now, err := f.Stat(); err != nil || n != e.size || now.Size() != e.size || !now.ModTime().Equal(e.modified) {
		return errors.Join(fmt.Errorf("%s changed while it was read", t.path(e.name)), ctx.Err())
	}
	return nil
}

func (e entry) header(name string, keep bool) *tar.Header {
	h := &tar.Header{
		Typeflag: tar.TypeReg, Name: path.Join(name, e.name), Size: e.size, Mode: int64(e.readOnly()), Linkname: e.link, Format: tar.FormatGNU,
		ModTime: e.modified.Truncate(time.Second),
	}
	if keep {
		h.Mode = int64(e.mode.Perm())
	}
	if e.mode.IsDir() {
		h.Typeflag, h.Name, h.Mode = tar.TypeDir, h.Name+"/", h.Mode|0o700
	} else if e.link != "" {
		h.Typeflag = tar.TypeSymlink
	}
	return h
}

// Archive is trees, each under a name.
type Archive struct {
	KeepModes bool // Otherwise nobody may write to the files.

	names []string
	trees []*Tree
}

// Add gives the archive a tree.
func (a *Archive) Add(name string, t *Tree) {
	a.names, a.trees = append(a.names, name), append(a.trees, t)
}

// Size returns how many bytes Write writes.
func (a *Archive) Size() (int64, error) {
	size := counter(2 * block)
	for i, t := range a.trees {
		for _, e := range t.entries {
			if err := tar.NewWriter(&size).WriteHeader(e.header(a.names[i], a.KeepModes)); err != nil {
				return 0, err
			}
			size += counter((e.size + block - 1) / block * block)
		}
	}
	return int64(size), nil
}

type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

// Write leaves the archive without its end if it fails.
func (a *Archive) Write(ctx context.Context, to io.Writer) error {
	w := tar.NewWriter(to)
	for i, t := range a.trees {
		for _, e := range t.entries {
			if err := w.WriteHeader(e.header(a.names[i], a.KeepModes)); err != nil {
				return err
			}
			if err := t.copy(ctx, w, e); err != nil {
				return err
			}
		}
	}
	return w.Close()
}

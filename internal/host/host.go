// Package host reaches the machine on which a scheduler's commands run and its records lie: this one, or one behind
// SSH. Every method is one round trip, however many paths it is given.
package host

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"time"

	"github.com/muster/muster/executor"
)

// ErrUnreachable means that the host or the command did not answer, so the effect of the call is unknown. To
// a caller of an executor, that is a scheduler which is unavailable.
var ErrUnreachable = fmt.Errorf("%w: no answer", executor.ErrUnavailable)

// Host is safe for concurrent use. Paths are absolute and slash-separated, and may hold any byte but NUL. What it
// creates is private to the user. A method's own error stands for the whole call; the errors of single paths match
// fs.ErrNotExist and fs.ErrExist where those apply.
//
// NFS remembers for up to a minute that a name was missing, unless its directory is opened. So before any method
// takes a path for missing, it opens the nearest directory above and tries once more.
type Host interface {
	// Account describes the user's session on the host. It may be cached.
	Account(ctx context.Context) (Account, error)

	// Run runs a program to its end. A program that cannot be found is exec.ErrNotFound, one that outlasts its
	// Timeout is killed with its children and is ErrUnreachable, and a non-zero exit is no error.
	Run(ctx context.Context, c Command) (Output, error)

	// Stream runs a script for sh that may read and write much. It holds up no other method. Its errors are those of Run,
	// and a non-zero exit is one.
	Stream(ctx context.Context, s Script) error

	// List returns the entries of each directory, by opening it, which makes a network file system look again.
	List(ctx context.Context, dirs []string) ([]Listing, error)

	// Read opens each file anew and returns that part of it.
	Read(ctx context.Context, spans []Span) ([]Content, error)

	// Revalidate opens each directory without reading it, so that a network file system looks again at the names in
	// it. One that cannot be opened is passed over.
	Revalidate(ctx context.Context, dirs []string) error

	// Publish creates dir, and its parents, with all the files (by relative path) or not at all. It fails with
	// fs.ErrExist if dir is there.
	Publish(ctx context.Context, dir string, files []File) error

	// Create makes each file appear whole, unless it exists: an empty one directly, and any other by a hard link from
	// a draft beside it. It never creates a directory.
	Create(ctx context.Context, files []File) ([]error, error)

	// Touch sets the times of each file to now, by the file server's clock. It creates none.
	Touch(ctx context.Context, paths []string) ([]error, error)

	// Delete unlinks each file. A missing one is no error.
	Delete(ctx context.Context, paths []string) ([]error, error)

	// Remove takes each directory out of sight at once, by moving it into a hidden sibling directory, and then
	// deletes it. A missing one is no error. What an interrupted Publish or Remove left there a day ago goes too.
	// It needs no free space: on a disk too full even for a rename, the directory is deleted where it is.
	Remove(ctx context.Context, dirs []string) ([]error, error)

	// Interactive returns the command that runs args on the host with a terminal.
	Interactive(args []string) []string

	// Close ends the connection, if there is one, and waits for its goroutines.
	Close() error
}

// Account is the user's session on a host.
type Account struct {
	Home string
	Dir  string   // where a job runs unless it says: this process's directory, or over SSH the home directory
	Env  []string // NAME=value: this process's, or over SSH that of a login shell
}

// Command is a program and all that it is given.
type Command struct {
	Args    []string // Args[0] is looked up in the PATH of Env
	Env     []string // the whole environment; its values appear on no command line
	Stdin   []byte
	Timeout time.Duration // 0 means none
}

// Script is shell, and the data that passes through it.
type Script struct {
	Text   string
	Args   []string
	Stdin  func(io.Writer) error // writes Size bytes; may be nil
	Size   int64
	Stdout io.Writer
}

// Output is what a program left.
type Output struct {
	Stdout, Stderr string
	ExitCode       int // 128+n after signal n
}

// Listing is the names in a directory, without those that start with a dot, in any order.
type Listing struct {
	Names []string
	Err   error
}

// Span is a part of a file.
type Span struct {
	Path   string
	Offset int64 // negative: from the end
	Limit  int64 // the most bytes to read; 0 means all
}

// Content is what a Span held.
type Content struct {
	Data []byte
	Size int64 // of the whole file
	Err  error
}

// File is a file to write.
type File struct {
	Path     string
	Data     []byte
	Mode     fs.FileMode // 0 means 0600. In Publish, fs.ModeDir makes it an empty directory
	Unsynced bool        // it need not outlast a crash of the host; a failure to close it still counts
}

// directories returns those that hold the files or are among them, by relative path, each after its parent.
func directories(files []File) []string {
	var dirs []string
	for _, f := range files {
		dir := path.Clean(f.Path)
		if !f.Mode.IsDir() {
			dir = path.Dir(dir)
		}
		for ; dir != "." && dir != "/"; dir = path.Dir(dir) {
			dirs = append(dirs, dir)
		}
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

func (f File) mode() fs.FileMode {
	if f.Mode == 0 {
		return 0o600
	}
	return f.Mode.Perm()
}

// within returns where the span starts in a file of that size, and how long it is.
func (s Span) within(size int64) (start, length int64) {
	start = min(s.Offset, size)
	if start < 0 {
		start = max(size+start, 0)
	}
	length = size - start
	if s.Limit > 0 {
		length = min(length, s.Limit)
	}
	return start, length
}

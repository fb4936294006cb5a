package record

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/host"
)

// outputChunk is how much output one round trip fetches.
const outputChunk = 1 << 20

// Stream is one of a command's two outputs.
type Stream int

// The streams.
const (
	Stdout Stream = iota
	Stderr
)

var streamNames = []string{Stdout: "out", Stderr: "err"}

func streamNamed(name string) (Stream, bool) {
	i := slices.Index(streamNames, name)
	return Stream(i), i >= 0
}

// Output returns as much output of a job or task as there is now, and the offset at which the reader starts. Output
// that was written and has gone is an error that matches fs.ErrNotExist.
func (s *Store) Output(ctx context.Context, id executor.ID, stream Stream, offset int64) (io.ReadCloser, int64, error) {
	r := &outputReader{store: s, ctx: ctx, id: id, stream: stream}
	if err := r.locate(); err != nil {
		return nil, 0, err
	}
	start, err := r.fetch(offset)
	return r, start, err
}

// location is where the output of a job or task lies.
type location struct {
	path    string // empty if there is none
	extent         // a negative length means the whole file
	movable bool   // the file may at any moment be archived, or be used for another task
	written bool   // the file is known to have been there
}

func wholeFile(path string) location { return location{path: path, extent: extent{length: -1}} }

// outputReader reads as much output as there was at its first fetch.
type outputReader struct {
	store  *Store
	ctx    context.Context //nolint:containedctx // Read has no other way to get it
	id     executor.ID
	stream Stream

	location
	unread    []byte
	next, end int64
}

// locate prefers a file that the job named, whose path the script has left.
func (r *outputReader) locate() error {
	var pointer string
	var done bool
	err := r.store.With(r.ctx, []executor.ID{r.id}, func(l *Loaded) error {
		j, n, err := l.Find(r.id)
		if err != nil {
			return err
		}
		n, done = max(n, 0), j.DoneWith(r.id)
		if j.Redirects {
			pointer = j.pointer(n, r.stream)
		}
		if j.Pack == nil {
			r.location = j.output(n, r.stream)
			return nil
		}
		// The output of a task that has ended can still move.
		if done && j.Pack.output(n, r.stream).movable {
			err = l.Reread(r.ctx, []*Job{j})
		}
		r.location = j.Pack.output(n, r.stream)
		return err
	})
	if err != nil || pointer == "" {
		return err
	}
	contents, err := r.store.host.Read(r.ctx, []host.Span{{Path: pointer}})
	if err != nil {
		return err
	}
	if path, whole := strings.CutSuffix(string(contents[0].Data), "\n"); whole {
		r.location = wholeFile(path)
		r.written = done
	}
	return nil
}

// pointer returns the file that holds the path of an output file of the user's.
func (j *Job) pointer(n int, stream Stream) string {
	return j.Run.path(fmt.Sprintf("%d.std%s", n, streamNames[stream]))
}

func (j *Job) output(n int, stream Stream) location {
	at := wholeFile(j.Run.path(fmt.Sprintf("%d.%s", n, streamNames[stream])))
	u := &j.Units[n]
	if j.Tasks == 0 {
		u = &j.Units[j.Turn()]
	}
	// Format 1 does not say what was written, but keeps even an empty file.
	if end := u.Outcome(); end != nil {
		at.written = end.hasOutput[stream] || (j.Format == 1 && j.Purged && u.Begun())
	}
	return at
}

func (p *Pack) output(n int, stream Stream) location {
	t := p.current(n)
	if t.slot == nil || (t.closed && !t.wrote[stream]) {
		return location{}
	}
	key, name := t.files[stream], fmt.Sprintf("%d.%s", t.files[stream], streamNames[stream])
	file := fmt.Sprintf("%d.%d/%s", t.slot.unit, t.slot.slot, name)
	if p.job.Format == 1 {
		key, file = int32(n), t.slot.file(name)
	}
	if within, archived := t.slot.archived[stream][key]; archived && t.closed {
		return location{path: p.job.Run.path(t.slot.file("archive")), extent: within, written: true}
	}
	at := wholeFile(p.job.Run.path(file))
	at.movable, at.written = true, t.closed
	return at
}

// fetch reads a chunk at the offset, and returns where that starts.
func (r *outputReader) fetch(offset int64) (int64, error) {
	for {
		from := r.location
		c, err := r.read(offset)
		if err == nil && from.movable {
			err = r.locate()
		}
		switch absent := errors.Is(c.Err, fs.ErrNotExist); {
		case err != nil:
			return 0, err
		case r.location != from:
			continue
		case absent && from.written:
			return 0, fmt.Errorf("the output has been deleted or purged: %w", c.Err)
		case !absent && c.Err != nil:
			return 0, c.Err
		}
		if offset < 0 {
			offset = max(c.Size+offset, 0)
		}
		if r.end == 0 {
			r.end = c.Size
		}
		r.unread, r.next = c.Data, offset+int64(len(c.Data))
		return offset, nil
	}
}

// read gives the size of the output, which in an archive is not that of the file.
func (r *outputReader) read(offset int64) (host.Content, error) {
	span := host.Span{Path: r.path, Offset: offset, Limit: outputChunk}
	if r.length >= 0 {
		if offset < 0 {
			offset = max(r.length+offset, 0)
		}
		if offset >= r.length {
			return host.Content{Size: r.length}, nil
		}
		span.Offset, span.Limit = r.at+offset, min(r.length-offset, outputChunk)
	}
	contents, err := r.store.host.Read(r.ctx, []host.Span{span})
	if err != nil {
		return host.Content{}, err
	}
	if r.length >= 0 {
		contents[0].Size = r.length
	}
	return contents[0], nil
}

func (r *outputReader) Read(p []byte) (int, error) {
	if len(r.unread) == 0 && r.next < r.end {
		if _, err := r.fetch(r.next); err != nil {
			return 0, err
		}
	}
	if len(r.unread) == 0 {
		return 0, io.EOF
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *outputReader) Close() error { return nil }

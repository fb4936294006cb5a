package googlebatch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/api/storage/v1"

	"github.com/muster/muster/executor"
)

// errNeverBegun says that a task's script has written nothing, not even that it has begun. See bucket.sh.
var errNeverBegun = errors.New("the script never began")

// bucketLogs reads the pieces of a stream. The position is that of a task; a job without tasks has all its nodes'.
func (b *backend) bucketLogs(ctx context.Context, v *snapshot, position int, opts executor.LogOptions) (io.ReadCloser, int64, error) {
	w, stream := b.workspace(v.id, v.Work), ".out."
	if opts.Stderr {
		stream = ".err."
	}
	prefix := w.dir() + "log."
	if v.HasTasks {
		prefix += strconv.Itoa(position) + "."
	}
	pieces, err := w.list(ctx, prefix, 0)
	if err != nil {
		return nil, 0, err
	} else if len(pieces) == 0 {
		return nil, 0, errNeverBegun
	}
	pieces = slices.DeleteFunc(pieces, func(o *storage.Object) bool { return !strings.Contains(strings.TrimPrefix(o.Name, w.dir()), stream) })
	if !v.HasTasks && v.size() > 1 {
		// Only the order of arrival keeps an offset true while several nodes write.
		slices.SortStableFunc(pieces, func(p, q *storage.Object) int { return createdAt(p).Compare(createdAt(q)) })
	}
	offset := opts.Offset
	if offset < 0 {
		for _, piece := range pieces {
			offset += int64(piece.Size)
		}
		offset = max(offset, 0)
	}
	r := &pieceReader{ctx: ctx, bucket: w.bucket, pieces: pieces, skip: offset}
	for len(r.pieces) > 0 && r.skip >= int64(r.pieces[0].Size) {
		r.skip, r.pieces = r.skip-int64(r.pieces[0].Size), r.pieces[1:]
	}
	return r, offset, nil
}

// pieceReader reads one object after another.
type pieceReader struct {
	ctx     context.Context
	bucket  bucket
	pieces  []*storage.Object
	skip    int64 // of the first
	current io.ReadCloser
}

func (r *pieceReader) Read(p []byte) (int, error) {
	for len(r.pieces) > 0 {
		if r.current == nil {
			body, err := r.bucket.open(r.ctx, r.pieces[0].Name, r.skip)
			if err != nil {
				return 0, fmt.Errorf("reading the job's output: %w", err)
			}
			r.current = body
		}
		n, err := r.current.Read(p)
		if errors.Is(err, io.EOF) {
			err, r.pieces, r.skip = r.Close(), r.pieces[1:], 0
		}
		if n > 0 || err != nil || len(p) == 0 {
			return n, err
		}
	}
	return 0, io.EOF
}

func (r *pieceReader) Close() error {
	if r.current == nil {
		return nil
	}
	defer func() { r.current = nil }()
	return r.current.Close()
}

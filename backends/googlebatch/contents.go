package googlebatch

import (
	"cmp"
	"context"
	"io"
	"strconv"
	"sync"

	"google.golang.org/api/storage/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/transfer"
)

// A content is an input as an archive, named by its digest, which every job that needs it shares. Each of those has an
// empty object among the content's users. No lock is needed between programs: a new user first adds itself and then
// marks the content, and the last to leave deletes the content only if nobody has marked it since it looked.
const (
	entryKey     = "entry" // in a content's metadata: the quoted name of the input within the archive
	markKey      = "user"
	defaultEntry = "data"
	// mostRemembered bounds each of a contentStore's maps.
	mostRemembered = 10_000
)

// contentStore remembers what saves reading or sending an input again. All of it could be dropped.
type contentStore struct {
	mu      sync.Mutex
	digests map[string]string        // by a tree's stamp
	held    map[string]string        // by content: a user that has made sure of it
	fetched map[string]keptOutput    // by content: an output that is the same
	busy    map[string]chan struct{} // by content, and by stamp
}

// keptOutput is the object that holds an output, and the name of the output within that archive.
type keptOutput struct{ object, entry string }

func recall[V any](s *contentStore, from *map[string]V, key string) (V, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	value, found := (*from)[key]
	return value, found
}

func remember[V any](s *contentStore, in *map[string]V, key string, value V) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if *in == nil || len(*in) >= mostRemembered {
		*in = map[string]V{}
	}
	(*in)[key] = value
}

// claim makes the Submits that need the same thing take turns, so that only the first does the work.
func (s *contentStore) claim(ctx context.Context, key string) (release func(), err error) {
	for ctx.Err() == nil {
		s.mu.Lock()
		other, taken := s.busy[key]
		if !taken {
			done := make(chan struct{})
			s.busy[key] = done
			s.mu.Unlock()
			return func() {
				s.mu.Lock()
				defer s.mu.Unlock()
				delete(s.busy, key)
				close(done)
			}, nil
		}
		s.mu.Unlock()
		select {
		case <-other:
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

func (s *contentStore) digest(ctx context.Context, tree *transfer.Tree) (string, error) {
	if tree.Small() || !tree.Settled() {
		return tree.Digest(ctx)
	}
	stamp := tree.Stamp()
	release, err := s.claim(ctx, stamp)
	if err != nil {
		return "", err
	}
	defer release()
	content, found := recall(s, &s.digests, stamp)
	if !found {
		if content, err = tree.Digest(ctx); err == nil {
			remember(s, &s.digests, stamp, content)
		}
	}
	return content, err
}

func (w workspace) userName(content string) string {
	return w.usersOf(content) + string(w.id) + "." + w.Run
}

// hold makes the run a user of a content, which is sent if the bucket lacks it. It returns the name within the archive.
func (s *contentStore) hold(ctx context.Context, w workspace, content string, tree *transfer.Tree) (string, error) {
	if err := w.put(ctx, w.userName(content), nil); err != nil {
		return "", err
	}
	release, err := s.claim(ctx, content)
	if err != nil {
		return "", err
	}
	defer release()
	// An object takes only one change a second. A user that is still there has kept the content, which saves the mark.
	if earlier, found := recall(s, &s.held, content); found {
		if _, err := w.stat(ctx, earlier); err == nil {
			if object, err := w.stat(ctx, w.contents()+content); err == nil {
				return entryOf(object), nil
			}
		}
	}
	object, err := w.mark(ctx, w.contents()+content, markKey, w.Run)
	if isAbsent(err) {
		object, err = s.send(ctx, w, content, tree)
	}
	if status.Code(err) == codes.FailedPrecondition { // Another program has sent it meanwhile.
		object, err = w.stat(ctx, w.contents()+content)
	}
	if err != nil {
		return "", err
	}
	remember(s, &s.held, content, w.userName(content))
	return entryOf(object), nil
}

func entryOf(content *storage.Object) string {
	entry, _ := strconv.Unquote(content.Metadata[entryKey])
	return cmp.Or(entry, defaultEntry)
}

// send copies within the bucket what was fetched from it, as long as its job is there.
func (s *contentStore) send(ctx context.Context, w workspace, content string, tree *transfer.Tree) (*storage.Object, error) {
	if output, found := recall(s, &s.fetched, content); found {
		object := &storage.Object{Name: w.contents() + content, Metadata: map[string]string{entryKey: strconv.QuoteToASCII(output.entry)}}
		if err := w.duplicate(ctx, output.object, object); !isAbsent(err) {
			return object, err
		}
	}
	var archive transfer.Archive
	archive.Add(defaultEntry, tree)
	size, err := archive.Size()
	if err != nil {
		return nil, err
	}
	object := &storage.Object{Name: w.contents() + content}
	return object, w.create(ctx, object, size, func(to io.Writer) error { return archive.Write(ctx, to) })
}

// release ends the run's use of a content, which goes with its last user.
func (w workspace) release(ctx context.Context, content string) error {
	if err := w.remove(ctx, w.userName(content), nil); err != nil {
		return err
	}
	before, err := w.stat(ctx, w.contents()+content)
	if isAbsent(err) {
		return nil
	} else if err != nil {
		return err
	}
	if users, err := w.list(ctx, w.usersOf(content), 1); err != nil || len(users) > 0 {
		return err
	}
	return w.remove(ctx, before.Name, before)
}

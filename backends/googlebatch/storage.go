package googlebatch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
	"google.golang.org/api/storage/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/backoff"
)

// uploadChunk is how much of an upload is held in memory, and so how much is sent again after a cut.
const uploadChunk = 8 << 20

var errNoStorageOptions = errors.New("ClientOptions name an endpoint or a connection, which cannot serve Cloud Storage: set StorageClientOptions")

// storageClient has nothing to close, since no connection is its own.
type storageClient struct{ *storage.ObjectsService }

func (storageClient) Close() error { return nil }

// storageAPI makes calls to Cloud Storage, and explains their errors.
type storageAPI struct {
	project string
	pause   time.Duration
	allowed bool
	client  lazyClient[storageClient]
}

func newStorageAPI(opts Options) *storageAPI {
	options, allowed := httpOptions(opts.StorageClientOptions, opts.ClientOptions)
	build := func(ctx context.Context, options ...option.ClientOption) (storageClient, error) {
		service, err := storage.NewService(ctx, options...)
		if err != nil {
			return storageClient{}, err
		}
		return storageClient{service.Objects}, nil
	}
	return &storageAPI{
		project: opts.Project, pause: opts.Poll / 2, allowed: allowed,
		client: lazyClient[storageClient]{service: storageService, build: build, options: options},
	}
}

var storageCodes = map[int]codes.Code{
	http.StatusUnauthorized: codes.Unauthenticated, http.StatusForbidden: codes.PermissionDenied, http.StatusNotFound: codes.NotFound,
	http.StatusRequestTimeout: codes.DeadlineExceeded, http.StatusConflict: codes.Aborted,
	http.StatusPreconditionFailed: codes.FailedPrecondition, http.StatusTooManyRequests: codes.ResourceExhausted,
}

func (s *storageAPI) explain(ctx context.Context, bucket string, err error) error {
	if reply, ok := errors.AsType[*googleapi.Error](err); ok {
		code, known := storageCodes[reply.Code]
		if !known && reply.Code < http.StatusInternalServerError {
			code = codes.InvalidArgument
		} else if !known {
			code = codes.Unavailable
		}
		err = status.Errorf(code, "gs://%s: %v", bucket, reply)
	}
	return storageService.explain(ctx, s.project, err)
}

func isAbsent(err error) bool { return status.Code(err) == codes.NotFound }

// bucket is one bucket, through that API.
type bucket struct {
	api  *storageAPI
	name string
}

// try rides out a moment's outage, which the generated client leaves to its caller. Every call here is safe to repeat.
func (b bucket) try(ctx context.Context, do func(storageClient) error) error {
	if !b.api.allowed {
		return errNoStorageOptions
	}
	client, err := b.api.client.get()
	if err != nil {
		return err
	}
	for tries := 1; ; tries++ {
		err := b.api.explain(ctx, b.name, do(client))
		if failed, ok := errors.AsType[*callError](err); !ok || !failed.transient || tries == callTries {
			return err
		}
		if err := backoff.Sleep(ctx, backoff.Doubling(b.api.pause, 4*b.api.pause, tries)); err != nil {
			return err
		}
	}
}

// call is try for a call that moves little data, and so can have a time limit.
func (b bucket) call(ctx context.Context, do func(context.Context, storageClient) error) error {
	return b.try(ctx, func(c storageClient) error {
		limited, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		return do(limited, c)
	})
}

func (b bucket) put(ctx context.Context, name string, data []byte) error {
	return b.call(ctx, func(ctx context.Context, c storageClient) error {
		_, err := c.Insert(b.name, &storage.Object{Name: name}).Media(bytes.NewReader(data), googleapi.ChunkSize(0)).Context(ctx).Do()
		return err
	})
}

// create streams a new object of that size. An error of write's leaves none, and is returned as it is.
func (b bucket) create(ctx context.Context, object *storage.Object, size int64, write func(io.Writer) error) error {
	chunk := uploadChunk
	if size < uploadChunk {
		chunk = 0 // One request needs no buffer.
	}
	var unreadable error
	err := b.try(ctx, func(c storageClient) error {
		r, w := io.Pipe()
		written := make(chan error)
		go func() {
			err := write(w)
			w.CloseWithError(err)
			written <- err
		}()
		_, err := c.Insert(b.name, object).IfGenerationMatch(0).Context(ctx).
			Media(r, googleapi.ChunkSize(chunk), googleapi.ContentType("application/x-tar"), googleapi.EnableAutoChecksum()).Do()
		r.Close()
		if own := <-written; own != nil && !errors.Is(own, io.ErrClosedPipe) {
			unreadable = own
			return nil
		}
		return err
	})
	return errors.Join(unreadable, err)
}

// duplicate makes a new object from another, within the service.
func (b bucket) duplicate(ctx context.Context, from string, to *storage.Object) error {
	for token, done := "", false; !done; {
		err := b.call(ctx, func(ctx context.Context, c storageClient) error {
			rewrite := c.Rewrite(b.name, from, b.name, to.Name, to).IfGenerationMatch(0).Context(ctx)
			if token != "" {
				rewrite.RewriteToken(token)
			}
			reply, err := rewrite.Do()
			if err == nil {
				token, done = reply.RewriteToken, reply.Done
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (b bucket) stat(ctx context.Context, name string) (object *storage.Object, err error) {
	err = b.call(ctx, func(ctx context.Context, c storageClient) (err error) {
		object, err = c.Get(b.name, name).Context(ctx).Do()
		return err
	})
	return object, err
}

// mark sets a key of an object's metadata, which gives it a new metageneration.
func (b bucket) mark(ctx context.Context, name, key, value string) (object *storage.Object, err error) {
	err = b.call(ctx, func(ctx context.Context, c storageClient) (err error) {
		object, err = c.Patch(b.name, name, &storage.Object{Metadata: map[string]string{key: value}}).Context(ctx).Do()
		return err
	})
	return object, err
}

func (b bucket) open(ctx context.Context, name string, offset int64) (body io.ReadCloser, err error) {
	err = b.try(ctx, func(c storageClient) error {
		get := c.Get(b.name, name).Context(ctx)
		if offset > 0 {
			get.Header().Set("Range", fmt.Sprintf("bytes=%d-", offset))
		}
		reply, err := get.Download() //nolint:bodyclose // The caller closes it.
		if err == nil {
			body = download{reply.Body, func(err error) error { return b.api.explain(ctx, b.name, err) }}
		}
		return err
	})
	return body, err
}

// download makes a link that is cut in the middle an outage like any other.
type download struct {
	io.ReadCloser
	explain func(error) error
}

func (d download) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	if !errors.Is(err, io.EOF) {
		err = d.explain(err)
	}
	return n, err
}

// list returns the objects that have a prefix, in order of name. Unless most is 0, it stops once it has that many.
func (b bucket) list(ctx context.Context, prefix string, most int) (objects []*storage.Object, err error) {
	for token, more := "", true; more && err == nil && (most == 0 || len(objects) < most); {
		err = b.call(ctx, func(ctx context.Context, c storageClient) error {
			list := c.List(b.name).Prefix(prefix).PageToken(token).Fields("nextPageToken", "items(name,size,timeCreated)")
			if most > 0 {
				list.MaxResults(int64(most))
			}
			page, err := list.Context(ctx).Do()
			if err == nil {
				objects, token, more = append(objects, page.Items...), page.NextPageToken, page.NextPageToken != ""
			}
			return err
		})
	}
	return objects, err
}

// remove does nothing to an object that has gone. Given an earlier reading, it also spares one that has changed since.
func (b bucket) remove(ctx context.Context, name string, as *storage.Object) error {
	err := b.call(ctx, func(ctx context.Context, c storageClient) error {
		deletion := c.Delete(b.name, name).Context(ctx)
		if as != nil {
			deletion.IfGenerationMatch(as.Generation).IfMetagenerationMatch(as.Metageneration)
		}
		return deletion.Do()
	})
	if isAbsent(err) || status.Code(err) == codes.FailedPrecondition {
		return nil
	}
	return err
}

func createdAt(object *storage.Object) time.Time {
	created, _ := time.Parse(time.RFC3339Nano, object.TimeCreated) // A time that is not given counts as long ago.
	return created
}

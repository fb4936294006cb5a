package batchtest

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"

	"github.com/fsouza/fake-gcs-server/fakestorage"
	"github.com/stretchr/testify/require"
	"google.golang.org/api/option"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Storage is Cloud Storage: fake-gcs-server on loopback, whose buckets the server's VMs can mount. Its calls are named
// objects.insert, .get, .list, .patch, .rewrite and .delete, for [Server.Calls] and [Fault].
type Storage struct {
	server   *Server
	emulator *fakestorage.Server
	http     *httptest.Server

	mu       sync.Mutex
	buckets  map[string]bool
	mounts   map[*mount]bool
	patches  map[string]int // by the object's path; the emulator keeps no metageneration
	received int64
}

// Storage starts the emulator on first use, and creates those buckets in it.
func (s *Server) Storage(buckets ...string) *Storage {
	st := s.storage()
	st.mu.Lock()
	defer st.mu.Unlock()
	for _, name := range buckets {
		if !st.buckets[name] {
			st.emulator.CreateBucketWithOpts(fakestorage.CreateBucketOpts{Name: name})
			st.buckets[name] = true
		}
	}
	return st
}

func (s *Server) startStorage() *Storage {
	st := &Storage{server: s, buckets: map[string]bool{}, mounts: map[*mount]bool{}, patches: map[string]int{}}
	st.http = httptest.NewUnstartedServer(http.HandlerFunc(st.serve))
	var err error
	st.emulator, err = fakestorage.NewServerWithOptions(fakestorage.Options{
		NoListener: true, Scheme: "http", ExternalURL: "http://" + st.http.Listener.Addr().String(),
	})
	require.NoError(s.t, err)
	st.http.Start()
	s.t.Cleanup(st.http.Close)
	s.locked(func() { s.started = st })
	return st
}

// ClientOptions connects a client of Cloud Storage to the emulator, with no credentials and no proxy.
func (st *Storage) ClientOptions() []option.ClientOption {
	// A connection that is kept would count as a leak of the executor's.
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	return []option.ClientOption{option.WithEndpoint(st.http.URL + "/storage/v1/"), option.WithHTTPClient(client)}
}

// Put creates or replaces an object.
func (st *Storage) Put(bucket, name string, data []byte) {
	st.emulator.CreateObject(fakestorage.Object{ObjectAttrs: fakestorage.ObjectAttrs{BucketName: bucket, Name: name}, Content: data})
}

// Objects returns what a bucket holds under a prefix, by name.
func (st *Storage) Objects(bucket, prefix string) map[string][]byte {
	found := map[string][]byte{}
	listed, _ := st.emulator.ListObjectsWithOptionsPaginated(bucket, fakestorage.ListOptions{Prefix: prefix})
	for _, attrs := range listed.Objects {
		if object, err := st.emulator.GetObject(bucket, attrs.Name); err == nil {
			found[attrs.Name] = object.Content
		}
	}
	return found
}

// Received counts the bytes that clients have sent.
func (st *Storage) Received() int64 {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.received
}

func storageMethod(r *http.Request) string {
	switch {
	case strings.HasPrefix(r.URL.Path, "/upload/"):
		return "objects.insert"
	case strings.Contains(r.URL.Path, "/rewriteTo/"):
		return "objects.rewrite"
	case strings.HasSuffix(r.URL.Path, "/o"):
		return "objects.list"
	}
	return "objects." + strings.ToLower(r.Method)
}

func (st *Storage) serve(w http.ResponseWriter, r *http.Request) {
	var body bytes.Buffer
	if _, err := body.ReadFrom(r.Body); err != nil {
		return // An upload that is cut short makes no object.
	}
	if fault := st.server.admit(storageMethod(r), nil); fault != nil {
		if fault.Then != nil {
			fault.Then()
		}
		if code := status.Code(fault.Err); code == codes.PermissionDenied {
			http.Error(w, fault.Err.Error(), http.StatusForbidden)
			return
		} else if code != codes.OK {
			http.Error(w, fault.Err.Error(), http.StatusServiceUnavailable)
			return
		}
	}
	st.mu.Lock()
	st.received += int64(body.Len())
	for m := range st.mounts {
		m.flush()
	}
	reply := st.answer(r, &body)
	st.mu.Unlock()
	maps.Copy(w.Header(), reply.Header())
	w.WriteHeader(reply.Code)
	_, _ = reply.Body.WriteTo(w)
}

// answer adds what the emulator lacks: metagenerations, and that an upload needs its bucket.
func (st *Storage) answer(r *http.Request, body *bytes.Buffer) *httptest.ResponseRecorder {
	reply, metageneration := httptest.NewRecorder(), strconv.Itoa(1+st.patches[r.URL.Path])
	_, rest, _ := strings.Cut(r.URL.Path, "/b/")
	if bucket, _, _ := strings.Cut(rest, "/"); rest != "" && !st.buckets[bucket] {
		http.Error(reply, "The specified bucket does not exist.", http.StatusNotFound)
		return reply
	}
	if wanted := r.URL.Query().Get("ifMetagenerationMatch"); wanted != "" && wanted != metageneration {
		http.Error(reply, "At least one of the pre-conditions you specified did not hold.", http.StatusPreconditionFailed)
		return reply
	}
	r.Body = io.NopCloser(body)
	st.emulator.HTTPHandler().ServeHTTP(reply, r)
	switch {
	case reply.Code >= http.StatusMultipleChoices:
	case r.Method == http.MethodPatch:
		st.patches[r.URL.Path]++
	case r.Method == http.MethodDelete:
		delete(st.patches, r.URL.Path)
	case r.Method == http.MethodGet && r.URL.Query().Get("alt") != "media":
		text := strings.Replace(reply.Body.String(), `"metageneration":"1"`, fmt.Sprintf(`"metageneration":%q`, metageneration), 1)
		reply.Body = bytes.NewBufferString(text)
	}
	return reply
}

// Package batchtest is a stand-in for Google Batch and Cloud Logging: a gRPC server on loopback for the real clients.
// Beside it, an HTTP server answers for the quotas, zones, disks and VMs of Compute Engine and Cloud Quotas, and another
// runs an emulator of Cloud Storage.
//
// It is written from the API's protos, its documentation and public reports, never from traffic of the real service.
// It enforces the documented rules, really runs runnables, and misbehaves on request. Replies always name the project
// by its number and list events newest first, as the service may.
package batchtest

import (
	"context"
	"net"
	"path"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/batch/apiv1/batchpb"
	"cloud.google.com/go/logging/apiv2/loggingpb"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"
)

// The one project that the server has.
const (
	Project       = "example-project"
	ProjectNumber = "123456789012"
)

// Config says how the server behaves. The zero Config runs every job at once.
type Config struct {
	// Fate decides what becomes of each new job. It is called one at a time, and must not call the server.
	Fate func(region string, job *batchpb.Job) Fate
	// Images are the container images that can be pulled, by URI.
	Images map[string]Image
	// Cloud is what Compute Engine reports, and holds jobs to.
	Cloud Cloud

	PageSize      int           // the most items in a reply; 0 means as many as the service allows
	MaxPageSize   int32         // if set, the largest page size that the service applies, and so the only one its tokens take
	EmptyPages    bool          // every other page is empty but has a token
	HideTasks     bool          // the tasks of live jobs cannot be listed or read
	HideFromLists bool          // ListJobs returns nothing
	Unreachable   bool          // list replies are empty and name an unreachable location
	RepeatExists  bool          // a repeated request id gives ALREADY_EXISTS instead of the job
	FailFast      bool          // the first failed task ends the job, instead of the others running on
	FailEarly     bool          // the job is FAILED from its first failed task on, while the others run on
	LongTaskIDs   bool          // log entries are labelled task/UID-group0-INDEX/RETRY/0
	LogDelay      time.Duration // how long an entry takes to become readable
	LogReads      int           // if set, the reads that the project has in any minute; the real figure is 60
	InMemory      bool          // gRPC is served without a socket, as testing/synctest needs
	DeleteDelay   time.Duration // how long a job stays in DELETION_IN_PROGRESS
}

// Fault makes calls fail.
type Fault struct {
	Method  string // such as "CreateJob" or "regions.get"; empty means every method
	Times   int    // 0 means until Heal
	Err     error  // a gRPC status
	Applied bool   // the call takes effect, and only its reply is lost
	Then    func() // if set, runs before the error is sent
}

// Server is a running stand-in. Its methods are safe for concurrent use.
type Server struct {
	t       testing.TB
	address string
	memory  *bufconn.Listener
	compute func() string // starts the HTTP server, and returns its URL
	storage func() *Storage
	dir     string
	ctx     context.Context // ends with the test
	running sync.WaitGroup

	mu       sync.Mutex
	config   Config
	jobs     map[string]*job         // by region and job id
	repeats  map[string]*batchpb.Job // by request id
	requests []*batchpb.CreateJobRequest
	entries  []logEntry
	logReads []time.Time
	faults   []*Fault
	calls    map[string]int
	released chan struct{}
	started  *Storage // nil until it is asked for
}

// Start starts a server that stops, with every process that it started, when the test ends.
func Start(t testing.TB, config Config) *Server {
	t.Helper()
	var listener net.Listener
	var memory *bufconn.Listener
	var err error
	if config.InMemory {
		memory = bufconn.Listen(1 << 20)
		listener = memory
	} else if listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{
		t: t, address: listener.Addr().String(), dir: t.TempDir(), ctx: ctx, config: config,
		jobs: map[string]*job{}, repeats: map[string]*batchpb.Job{}, calls: map[string]int{},
		released: make(chan struct{}), memory: memory,
	}
	s.compute = sync.OnceValue(s.startCompute)
	s.storage = sync.OnceValue(s.startStorage)
	server := grpc.NewServer(grpc.UnaryInterceptor(s.intercept), grpc.WaitForHandlers(true))
	batchpb.RegisterBatchServiceServer(server, &batchService{Server: s})
	loggingpb.RegisterLoggingServiceV2Server(server, &logService{Server: s})
	s.running.Go(func() { _ = server.Serve(listener) })
	t.Cleanup(func() {
		server.Stop()
		stop()
		s.running.Wait()
	})
	return s
}

// Address is the server's host and port.
func (s *Server) Address() string { return s.address }

// Dial returns a new connection to the server, which is closed when the test ends.
func (s *Server) Dial() *grpc.ClientConn {
	options := []grpc.DialOption{grpc.WithNoProxy(), grpc.WithTransportCredentials(insecure.NewCredentials())}
	if s.memory != nil {
		options = append(options, grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return s.memory.DialContext(ctx) }))
	}
	conn, err := grpc.NewClient("passthrough:///"+s.address, options...)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// ClientOptions connects a Google client to the server. Closing the client closes the connection, so call it once for
// each executor.
func (s *Server) ClientOptions() []option.ClientOption {
	return []option.ClientOption{option.WithGRPCConn(s.Dial())}
}

// Configure changes the server's behaviour from now on.
func (s *Server) Configure(change func(*Config)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.config)
}

func (s *Server) configuration() Config {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.config
}

// Inject adds a fault. The oldest one that matches a call applies.
func (s *Server) Inject(f Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = append(s.faults, &f)
}

// Heal removes every fault.
func (s *Server) Heal() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = nil
}

// Release lets every job that has been created so far go on from being [Fate.Stuck] or [Fate.Busy].
func (s *Server) Release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.released)
	s.released = make(chan struct{})
}

// Calls counts the calls of a method so far, or of every method if it is empty.
func (s *Server) Calls(method string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls[method]
}

// Bucket is the directory that stands for a bucket. The bucket exists once the directory does.
func (s *Server) Bucket(name string) string { return filepath.Join(s.dir, "buckets", name) }

func (s *Server) intercept(ctx context.Context, req any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	fault := s.admit(path.Base(info.FullMethod), req)
	if fault == nil {
		return handle(ctx, req)
	}
	if fault.Applied {
		_, _ = handle(ctx, req)
	}
	if fault.Then != nil {
		fault.Then()
	}
	return nil, fault.Err
}

func (s *Server) admit(method string, req any) *Fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls[method]++
	s.calls[""]++
	if method == "ListLogEntries" {
		s.logReads = append(s.logReads, time.Now())
	}
	if create, ok := req.(*batchpb.CreateJobRequest); ok {
		s.requests = append(s.requests, create)
	}
	for i, f := range s.faults {
		if f.Method != "" && f.Method != method {
			continue
		}
		if f.Times--; f.Times == 0 {
			s.faults = append(s.faults[:i], s.faults[i+1:]...)
		}
		return f
	}
	return nil
}

// Requests returns every CreateJob request so far, failed ones included. They must not be changed.
func (s *Server) Requests() []*batchpb.CreateJobRequest {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests[:len(s.requests):len(s.requests)]
}

// Package pbslab is a stand-in for a Torque or OpenPBS cluster, for tests.
//
// It provides qsub, qstat, qselect, qdel, qalter, qrls, qsig, pbsnodes and pbsdsh, and runs the submitted scripts as real
// processes. It copies Torque 6.1.3 and OpenPBS 23.06, faults included: its own test holds it to their recorded
// answers. The server lives in the test's process, and each command is a few lines of sh that pass the call to it,
// so that a call costs the same with and without the race detector.
package pbslab

import (
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"
)

// The dialects, spelled as package pbs spells them.
const (
	Torque = "torque"
	Pro    = "pbspro"
)

// Options describes the cluster. The zero values give the one that the recordings were made on.
type Options struct {
	Dialect   string
	Nodes     []Node        // nil: gpu1 (gtx680) and gpu2 (gtxtitan), each with 8 cores and 4 GPUs
	NoHistory bool          // forget each job as it ends
	MaxArray  int           // the most elements of an array; 0: 1,000 on Torque and 10,000 on Pro
	KillDelay time.Duration // between SIGTERM and SIGKILL; 0: 2 s on Torque and 10 s on Pro
}

// Node is one execution host.
type Node struct {
	Name    string
	Cores   int
	GPUs    int
	Model   string // of the GPUs: a property on Torque, the resource gpu_model on Pro
	Offline bool
}

// Reply is what a command leaves.
type Reply struct {
	Stdout, Stderr string
	Code           int
}

// Interceptor answers a command in the server's place. It calls serve to have the server carry the command out, and
// may block. Args starts with the command's name.
type Interceptor func(args []string, serve func() Reply) Reply

// Lab is a running cluster.
type Lab struct {
	dir     string
	user    string
	dialect dialect
	opts    Options
	closing chan struct{}
	work    sync.WaitGroup

	mu        sync.Mutex
	nodes     []*node
	jobs      []*job // in order of submission, an array's elements after it
	byID      map[string]*job
	next      int
	down      bool
	closed    bool
	intercept Interceptor
	calls     map[string]int
}

// Start returns a cluster that is shut down, with all its jobs, when the test ends. It skips the test where the
// stand-in cannot run.
func Start(t testing.TB, opts Options) *Lab {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("the PBS stand-in needs Linux")
	}
	d, ok := dialects[opts.Dialect]
	if !ok {
		t.Fatalf("pbslab: unknown dialect %q", opts.Dialect)
	}
	me, err := user.Current()
	if err != nil {
		t.Skipf("the PBS stand-in needs a user with a name: %v", err)
	}
	l := &Lab{
		dir: t.TempDir(), user: me.Username, dialect: d, opts: d.defaults(opts), closing: make(chan struct{}),
		byID: map[string]*job{}, next: 1, calls: map[string]int{},
	}
	for _, n := range l.opts.Nodes {
		l.nodes = append(l.nodes, &node{Node: n, cores: make([]*job, n.Cores), gpus: make([]*job, n.GPUs)})
	}
	door, err := l.install()
	if err != nil {
		t.Fatalf("pbslab: %v", err)
	}
	l.work.Go(func() { l.listen(door) })
	t.Cleanup(func() {
		l.shutDown()
		door.Close()
		l.work.Wait()
	})
	return l
}

// Env is what a program's environment needs to reach the cluster.
func (l *Lab) Env() []string {
	return []string{"PATH=" + l.path("bin") + string(os.PathListSeparator) + os.Getenv("PATH")}
}

// Dialect is that of the options.
func (l *Lab) Dialect() string { return l.opts.Dialect }

// SetDown makes the server refuse connections, or accept them again. Running jobs go on.
func (l *Lab) SetDown(down bool) {
	l.change(func() {
		l.down = down
		for _, j := range l.jobs {
			if down && l.pro() && j.state == running {
				j.comment = "" // OpenPBS has not saved it
			}
		}
	})
}

// SetOffline takes a node out of service, or returns it. Its running jobs go on.
func (l *Lab) SetOffline(name string, offline bool) {
	l.change(func() {
		for _, n := range l.nodes {
			if n.Name == name {
				n.Offline = offline
			}
		}
	})
}

// Purge forgets the jobs that have ended, as the server does after a while.
func (l *Lab) Purge() { l.change(l.purge) }

// Kill ends a running job with SIGKILL and gives it the exit status, as the server does to a job that is over its
// memory or whose node has failed. It reports whether the job was running.
func (l *Lab) Kill(id string, exitStatus int) (found bool) {
	l.change(func() {
		if j := l.find(id); j != nil && j.state == running {
			j.imposed, found = &exitStatus, true
			j.signal(sigKill)
		}
	})
	return found
}

// Intercept puts f before every later command; nil removes it.
func (l *Lab) Intercept(f Interceptor) {
	l.change(func() { l.intercept = f })
}

// Calls says how often the command has been run.
func (l *Lab) Calls(command string) (n int) {
	l.change(func() { n = l.calls[command] })
	return n
}

// Live returns the IDs of the jobs that are waiting or running.
func (l *Lab) Live() (ids []string) {
	l.change(func() {
		for _, j := range l.jobs {
			if j.state != ended {
				ids = append(ids, j.id)
			}
		}
	})
	return ids
}

// change runs f with the server's state to itself, then starts whatever can start.
func (l *Lab) change(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
	if l.opts.NoHistory {
		l.purge()
	}
	if !l.down && !l.closed {
		l.schedule()
	}
}

func (l *Lab) purge() {
	l.jobs = slices.DeleteFunc(l.jobs, func(j *job) bool {
		// OpenPBS lists the ended elements of an array for as long as the array lives.
		gone := j.state == ended && (j.array == nil || j.array.state == ended || !l.pro())
		if gone {
			delete(l.byID, j.id)
		}
		return gone
	})
}

func (l *Lab) shutDown() {
	l.change(func() {
		l.closed = true
		close(l.closing)
		for _, j := range l.jobs {
			if j.state == running {
				j.signal(sigKill)
			}
		}
	})
}

func (l *Lab) pro() bool { return l.opts.Dialect == Pro }

func (l *Lab) path(parts ...string) string {
	return filepath.Join(append([]string{l.dir}, parts...)...)
}

// Package clustersim is a cluster in memory, for tests that run under testing/synctest: a shared disk, a scheduler, and
// nodes that follow docs/protocol.md. The clients are muster's real cluster backend.
//
// The nodes are a model of the job script, written from the protocol and not from the Go code that reads their records.
// The script itself is tested with real shells, and the two together on a real Slurm.
package clustersim

import (
	"context"
	"path"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster"
)

// The places of the simulated user.
const (
	Home     = "/home/user"
	StateDir = Home + "/state"
)

// Work is what a command does.
type Work struct {
	Takes  time.Duration
	Exit   int
	Output string
	Makes  string // a file
}

// Site is how the cluster behaves. The zero value is a healthy one without accounts.
type Site struct {
	Name          string
	Held          bool          // nothing starts
	Down          bool          // the scheduler answers no call
	LosesReply    bool          // the next submit works, and reports an outage
	Refusal       error         // of every submit
	Accounts      bool          // it remembers the jobs that have left the queue
	NoAnswer      bool          // the accounts are down
	HidesMarks    bool          // a wrapper submits a copy of the script
	HangsInProlog bool          // a job gets its node, and its script never starts
	NodeFault     string        // why that node is out of service
	QueueCache    time.Duration // the queue's listing is made at most this often
	CancelTakes   time.Duration
	Remembers     time.Duration // how long an ended job stays in the queue
	Limits        cluster.Limits
	MaxWalltime   time.Duration // of the one queue; with 0 the site has no inventory
	Walltimes     []time.Duration
	MaxQueued     int  // the user's jobs and elements
	TasksPerSlot  int  // a slot has time for this many; 0 means all
	HidesLimit    bool // the inventory lacks MaxQueued

	Space Space
	Delay time.Duration // before clients see what nodes write

	// Work says what the job with that Key, or one of its tasks or turns, does. Nil means a minute, and success.
	Work func(key string, n int) Work
}

// Cluster is safe for concurrent use.
type Cluster struct {
	t     testing.TB
	ctx   context.Context //nolint:containedctx // it ends the nodes with the test
	nodes sync.WaitGroup

	mu      sync.Mutex
	site    Site
	disk    disk
	jobs    []*job
	byID    map[string][]*job
	numbers int
	passDue bool
	calls   map[string]int
	cached  cachedQueue
	runs    map[Command]*Runs
	seen    map[string]seenDirectory
}

// Command is a job without tasks and its turn, or a task.
type Command struct {
	Key string
	N   int
}

// Runs is the truth about a command.
type Runs struct{ Started, Succeeded int }

// New returns a cluster that stops when the test ends. It must be called within a synctest bubble.
func New(t testing.TB, site Site) *Cluster {
	ctx, stop := context.WithCancel(context.WithoutCancel(t.Context()))
	c := &Cluster{
		t: t, ctx: ctx, disk: disk{root: newDirectory()},
		byID: map[string][]*job{}, calls: map[string]int{}, runs: map[Command]*Runs{}, seen: map[string]seenDirectory{},
	}
	c.disk.makeDirs(Home)
	c.Change(func(s *Site) { *s = site })
	t.Cleanup(func() {
		stop()
		c.nodes.Wait()
	})
	return c
}

func (c *Cluster) lock() (unlock func()) {
	c.mu.Lock()
	return c.mu.Unlock
}

// Change alters the site from now on.
func (c *Cluster) Change(change func(*Site)) {
	defer c.lock()()
	change(&c.site)
	c.disk.space, c.disk.delay = c.site.Space, c.site.Delay
	c.dispatch()
}

// Client is an executor, and the machine that it runs on.
type Client struct {
	executor.Executor
	Login *Login
}

// Open starts a client, which knows only what is in StateDir. It is closed when the test ends.
func (c *Cluster) Open(changes ...func(*cluster.Options)) Client {
	c.t.Helper()
	login := &Login{cluster: c, stepsLeft: -1, absent: map[string]time.Time{}}
	opts := cluster.Options{Name: "sim", StateDir: StateDir, Host: login}
	for _, change := range changes {
		change(&opts)
	}
	ex, err := cluster.New(opts, func(cluster.Session) cluster.Dialect { return dialect{c, login} })
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() { _ = ex.Close() })
	return Client{ex, login}
}

// Calls returns how often the scheduler has been asked to submit, queue, history, probe, cancel or release, or
// with "start" how many jobs have been given a node.
func (c *Cluster) Calls(verb string) int {
	defer c.lock()()
	return c.calls[verb]
}

// Runs returns how often a command has been run.
func (c *Cluster) Runs(key string, n int) Runs {
	defer c.lock()()
	if r := c.runs[Command{key, n}]; r != nil {
		return *r
	}
	return Runs{}
}

// Files returns the contents of each file below a directory, by its path.
func (c *Cluster) Files(dir string) map[string]string {
	defer c.lock()()
	files := map[string]string{}
	if e := c.disk.find(dir, true); e != nil {
		e.walk(dir, func(name string, e *entry) { files[name] = string(e.data) })
	}
	return files
}

// Put writes a file over whatever is there.
func (c *Cluster) Put(name, text string) {
	defer c.lock()()
	c.disk.makeDirs(path.Dir(name)).children[path.Base(name)] = &entry{data: []byte(text), changed: time.Now()}
}

// Purge deletes the files of StateDir that are at least that old and, if any patterns are given, whose names match one.
// Like a real purge, it leaves the directories.
func (c *Cluster) Purge(age time.Duration, patterns ...string) {
	defer c.lock()()
	c.disk.makeDirs(StateDir).walk(StateDir, func(name string, e *entry) {
		matches := func(pattern string) bool {
			matched, _ := path.Match(pattern, path.Base(name))
			return matched
		}
		if time.Since(e.changed) >= age && (len(patterns) == 0 || slices.ContainsFunc(patterns, matches)) {
			c.disk.remove(name, false)
		}
	})
}

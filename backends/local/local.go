// Package local runs jobs on this machine, as a scheduler would.
//
// Jobs wait until their cores, memory and GPUs are free, and each gets devices of its own. Walltime is enforced and,
// on Linux, memory. When a job ends, however it ends, so do the processes that it started. Jobs belong to the
// executor that submitted them: Close cancels them, and they are killed if the process dies.
//
// With [Options.StateDir], outcomes and output outlast the process, a key runs once across all the processes that
// share the directory, and each of them can watch, signal and cancel the others' jobs.
//
// What a platform cannot enforce is in the notes of a job's Plan. On Windows, Plan works and Submit refuses.
package local

import (
	"cmp"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/backends/local/internal/proc"
	"github.com/muster/muster/backends/local/internal/record"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/interruption"
	"github.com/muster/muster/internal/lazy"
	"github.com/muster/muster/resources"
)

// Options configures [New]. The zero value gives all of the machine that this process may use.
type Options struct {
	Site executor.Site

	// StateDir keeps the jobs' records and output. Empty means a temporary directory, which Close removes.
	StateDir string

	// Cores and Memory are what the jobs may have between them, and may be more than the machine has. 0 means what
	// this process may use, after its affinity and its container's limits.
	Cores  int
	Memory resources.Bytes

	// GPUs is the model of each device, in the order of an inherited CUDA_VISIBLE_DEVICES or else of nvidia-smi.
	// Nil means those that nvidia-smi lists and that variable allows; empty means none.
	GPUs []string

	// Logger hears of trouble that no call reports, never of a job's arguments or variables. Nil discards.
	Logger *slog.Logger
}

// New returns an executor for this machine, which must be closed. It starts and creates nothing until the first
// Submit.
func New(opts Options) (executor.Executor, error) {
	log := cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	hardware, err := newHardware(opts, log)
	if err != nil {
		return nil, err
	}
	hostname, _ := os.Hostname()
	b := &backend{
		site:     opts.Site,
		log:      log,
		hostname: cmp.Or(hostname, "localhost"),
		hardware: hardware,
		jobs:     map[executor.ID]*job{},
		attended: map[*job]struct{}{},
	}
	if opts.StateDir != "" {
		dir, err := filepath.Abs(opts.StateDir)
		if err != nil {
			return nil, err
		}
		b.store = record.Open(dir, opts.Site.Namespace, proc.KillLeftovers)
	}
	return executor.New(b, executor.Options{Site: opts.Site, Logger: opts.Logger})
}

// backend is an [executor.Notifier].
type backend struct {
	site     executor.Site
	log      *slog.Logger
	hostname string
	hardware *lazy.Value[*hardware]
	store    *record.Store // nil without a StateDir
	changed  func(executor.ID)

	opening   sync.Mutex
	workspace *workspace // set by the first Submit

	// publishing is held for reading from when a job can be seen in the store until it is in jobs.
	publishing sync.RWMutex

	mu sync.Mutex
	// jobs holds those submitted here: until they are forgotten or, with a store, until it has their outcome.
	jobs     map[executor.ID]*job
	attended map[*job]struct{} // those that wait for a job of another process, or for their record to be written
	queue    queue
	closing  bool
	runs     sync.WaitGroup
}

func (b *backend) Capabilities() executor.Capabilities {
	caps := executor.Capabilities{
		Name: "local", InheritEnv: true, OutputFiles: true, Ranks: true, Disk: true, GPU: true, EachRank: true,
		Image: true, PathMounts: true, Tasks: true, After: true, Resume: true, Grace: true, Signal: true,
		KeepsCancelReason: true, AvoidNodes: true, Files: true, Poll: 2 * time.Second, Submits: 16,
	}
	if b.store != nil {
		caps.Poll = peerPeriod // only polling shows what other processes' jobs do
	}
	return caps
}

func (b *backend) Notify(changed func(executor.ID)) { b.changed = changed }

// closeGrace bounds the grace that Close gives.
const closeGrace = 10 * time.Second

func (b *backend) Close() error {
	if b.workspace == nil {
		return nil
	}
	b.mu.Lock()
	b.closing = true
	// Those that wait for others go first, or they would fail with Upstream.
	var live []*job
	for _, j := range b.jobs {
		if !j.Done() {
			live = append(live, j)
		}
	}
	slices.SortFunc(live, func(x, y *job) int { return bySerial(y, x) })
	for _, j := range live {
		b.cancelJob(j, interruption.Closed)
	}
	b.mu.Unlock()
	b.runs.Wait()
	if b.store != nil {
		b.store.Close()
	}
	b.workspace.stopAttending()
	return errors.Join(b.flushRecords(), b.workspace.close())
}

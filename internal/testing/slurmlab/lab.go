// Package slurmlab runs a private, real Slurm on loopback, and breaks it on request.
//
//	partition cpu (default)  c1  16 CPUs, 64000 MiB, 100000 MiB disk, features intel, ib
//	                         c2  16 CPUs, 64000 MiB,                  features amd, ib
//	partition gpu            g1  8 CPUs, 32000 MiB, 4 x gtx680,       features intel, gtx680
//	                         g2  8 CPUs, 32000 MiB, 4 x gtxtitan,     features intel, gtxtitan
//
// Both partitions allow 3 hours. The hardware is fictional and nothing is confined. Each lab has its own directory,
// ports and munge key, so several can run at once. It needs Linux, and starts no goroutine.
package slurmlab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster/backends/slurm"
	"github.com/muster/muster/internal/testing/nfslab"
	"github.com/muster/muster/internal/testing/testtool"
)

// ErrUnavailable means that this machine cannot run a lab.
var ErrUnavailable = errors.New("no test cluster can run here")

const startTimeout = 2 * time.Minute

// Config is how a lab differs from the default one.
type Config struct {
	// Conf holds lines for slurm.conf. Each replaces the default line that has the same key or, for NodeName and
	// PartitionName, the same name. A further node gets no daemon, so it stands for one that is down.
	Conf []string
	// Files are written beside slurm.conf, by name.
	Files map[string]string
	// Accounting adds slurmdbd and a private MariaDB, so that sacct works.
	Accounting bool
}

// Lab is a running cluster. It is safe for concurrent use.
type Lab struct {
	// Dir holds all of the lab's files, and goes with it. The daemons' logs are in Dir/log.
	Dir string

	site  site
	ports *portBlock

	mu      sync.Mutex
	daemons map[string]*daemon
}

// New starts a lab that ends with the test. Where none can run, the test ends as [testtool.Lacks] says.
func New(t testing.TB, config Config) *Lab {
	t.Helper()
	lab, err := Start(t.Context(), config)
	Check(t, err)
	t.Cleanup(func() {
		if err := lab.Close(); err != nil {
			t.Errorf("stopping the test cluster: %v", err)
		}
	})
	return lab
}

// Check ends the test if err, from [Start], is not nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, ErrUnavailable) {
		testtool.Lacks(t, err)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// Start returns once every node is idle. The lab lasts until Close or the end of this process, however that comes.
func Start(ctx context.Context, config Config) (*Lab, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	site, err := surveySite(ctx, config.Accounting)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	dir, err := makeDir()
	if err != nil {
		return nil, err
	}
	l := &Lab{Dir: dir, site: site, daemons: map[string]*daemon{}}
	if err := l.start(ctx, config); err != nil {
		logs := l.logTails()
		return nil, errors.Join(fmt.Errorf("starting the test cluster: %w\n%s", err, logs), l.Close())
	}
	return l, nil
}

func (l *Lab) start(ctx context.Context, config Config) (err error) {
	if l.ports, err = reservePorts(l.site.address); err != nil {
		return err
	}
	if err := l.writeFiles(config); err != nil {
		return err
	}
	if err := l.avoidCgroups(ctx); err != nil {
		return err
	}
	if err := l.startMunge(ctx); err != nil {
		return err
	}
	if config.Accounting {
		if err := l.startAccounting(ctx); err != nil {
			return err
		}
	}
	if err := l.StartController(ctx); err != nil {
		return err
	}
	for _, n := range nodes {
		if err := l.StartNode(n.name); err != nil {
			return err
		}
	}
	for _, n := range nodes {
		if err := l.await(ctx, nodeDaemon(n.name), func() bool {
			state, _ := l.Run(ctx, "sinfo", "-ahN", "-n", n.name, "-o", "%t")
			return slices.Contains(strings.Fields(state), "idle")
		}); err != nil {
			return err
		}
	}
	return nil
}

func (l *Lab) startMunge(ctx context.Context) error {
	socket := "--socket=" + l.path("run/munge.sock")
	err := l.spawn(mungeDaemon, "munged", "--foreground", "--force", socket, "--key-file="+l.path("munge.key"),
		"--pid-file="+l.path("run/munged.pid"), "--seed-file="+l.path("run/munge.seed"))
	if err != nil {
		return err
	}
	return l.awaitSuccess(ctx, mungeDaemon, "munge", "-n", socket)
}

// Close kills the daemons and every job, and removes Dir. Closing twice does nothing.
func (l *Lab) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	// The keeper of munged goes last, as it removes Dir.
	var errs []error
	for name, d := range l.daemons {
		if name != mungeDaemon {
			errs = append(errs, d.kill())
		}
	}
	if d := l.daemons[mungeDaemon]; d != nil {
		errs = append(errs, d.kill())
	}
	l.daemons = nil
	if l.ports != nil {
		l.ports.release()
	}
	return errors.Join(append(errs, os.RemoveAll(l.Dir))...)
}

// Env holds the variables that point Slurm's commands at this lab. Its PATH starts with the commands that were
// installed with the daemons, since a site's own wrappers may lead anywhere.
func (l *Lab) Env() []string {
	return []string{
		"SLURM_CONF=" + l.path("slurm.conf"),
		"PATH=" + l.path("bin") + string(os.PathListSeparator) + os.Getenv("PATH"),
	}
}

// Options returns the options of an executor on this lab, which polls often and keeps its state under Dir.
func (l *Lab) Options() slurm.Options {
	return slurm.Options{
		StateDir:    nfslab.Relocate(l.path("records")),
		Env:         l.Env(),
		Poll:        250 * time.Millisecond,
		RecordGrace: 3 * time.Second,
	}
}

// Program returns the path of one of Slurm's commands.
func (l *Lab) Program(name string) string { return l.path("bin", name) }

// Command prepares one of Slurm's commands, with nothing of this process's environment but PATH.
func (l *Lab) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, l.Program(program), args...)
	cmd.Env = l.Env()
	cmd.Dir = l.Dir
	return cmd
}

// Run runs one of Slurm's commands and returns its output, trimmed. The error holds its standard error.
func (l *Lab) Run(ctx context.Context, program string, args ...string) (string, error) {
	cmd := l.Command(ctx, program, args...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", program, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(bytes.TrimSpace(out)), err
}

func (l *Lab) path(parts ...string) string { return filepath.Join(l.Dir, filepath.Join(parts...)) }

func (l *Lab) logTails() string {
	const tail = 1000
	var b strings.Builder
	logs, _ := filepath.Glob(l.path("log", "*"))
	for _, log := range logs {
		if text, _ := os.ReadFile(log); len(text) > 0 {
			fmt.Fprintf(&b, "--- %s\n%s", filepath.Base(log), text[max(0, len(text)-tail):])
		}
	}
	return b.String()
}

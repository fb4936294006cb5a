// Package pbs runs jobs on Torque, PBS Professional and OpenPBS.
//
// It drives the cluster's own commands (qsub, qstat, qdel, qalter, pbsnodes and pbsdsh), on this host or over SSH, and
// needs nothing on the nodes but a POSIX shell and a directory that they share with the host. It keeps its own record
// of each job there, so an outcome outlives the server's memory of it, and a server that keeps no history will do.
//
// [ParseScript] and [ParseArgs] turn existing #PBS scripts and qsub command lines into jobs. docs/pbs.md lists how
// each field is rendered, and what has been tested against which server.
package pbs

import (
	"cmp"
	"errors"
	"log/slog"
	"regexp"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster"
	"github.com/muster/muster/internal/suggest"
	"github.com/muster/muster/resources"
)

// Options says which server to use and how. The zero value suits a login node.
type Options struct {
	Site executor.Site

	// Dialect says which family the server belongs to. Empty means to ask the client. If it is set and the client
	// belongs to the other family, nothing is submitted.
	Dialect Dialect

	// GPUResource is, on PBS Pro, the site's resource that names a node's GPU model, such as "gpu_model". Empty means
	// to look for one among the nodes' resources. Torque has none: there a model is a property of the node.
	GPUResource string

	// NoSelect is for a site of PBS Pro that forbids select=. The job then asks for its totals: ncpus, mem and ngpus.
	NoSelect bool

	// StateDir holds the records and logs, on a file system that the nodes can write. Empty means
	// ~/.muster/<server>. Executors that share it and a Site.Namespace see the same jobs.
	StateDir string

	// SSH is a destination for the system's ssh, such as "me@login". Empty means this host.
	SSH string

	// Env holds NAME=value pairs that are added for the scheduler's commands, such as PBS_DEFAULT=... or PATH=....
	Env []string

	// Poll is the least time between two queries of the server. Zero means 10 seconds.
	Poll time.Duration

	// RecordGrace is how long a job's record may take to show on the shared file system. A job that has been out
	// of the queue for that long without one is Lost. Zero means 90 seconds, which outlasts NFS's default caching.
	RecordGrace time.Duration

	// Timeout is how long one scheduler command may take before it is killed. Zero means a minute.
	Timeout time.Duration

	// Logger hears of scheduler calls and retries. Nil means silence.
	Logger *slog.Logger
}

const defaultPoll = 10 * time.Second

// resourceName is what PBS Pro allows as the name of a resource.
var resourceName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]*$`)

// New returns an executor for a PBS server. It contacts nothing, and refuses bad options with a *resources.Error.
func New(opts Options) (executor.Executor, error) {
	if err := opts.validate(); err != nil {
		return nil, err
	}
	common := cluster.Options{
		Name: string(opts.Dialect), Site: opts.Site, StateDir: opts.StateDir, SSH: opts.SSH, Env: opts.Env, Logger: opts.Logger,
		Poll: cmp.Or(opts.Poll, defaultPoll), RecordGrace: opts.RecordGrace, Timeout: opts.Timeout,
	}
	if opts.Dialect == "" {
		common.Name, common.NativeKeys = "pbs", []string{string(Torque), string(Pro)}
	}
	return cluster.New(common, func(s cluster.Session) cluster.Dialect { return newServers(s, opts) })
}

func (opts Options) validate() error {
	var p refusals
	if d := opts.Dialect; d != "" && d != Torque && d != Pro {
		p.invalid("Options.Dialect", suggest.Quote(string(d))+" is unknown", `use "torque" or "pbspro", or leave it empty`)
	}
	switch name := opts.GPUResource; {
	case name == "":
	case opts.Dialect == Torque:
		p.invalid("Options.GPUResource", "Torque names GPU models by node properties", "leave it empty")
	case !resourceName.MatchString(name):
		p.invalid("Options.GPUResource", suggest.Quote(name)+" cannot name a resource", `give the name alone, as in "gpu_model"`)
	}
	if opts.NoSelect && opts.Dialect == Torque {
		p.invalid("Options.NoSelect", "Torque has no select=", "leave it false")
	}
	return p.err()
}

// refusals collects what is wrong with a request, so that all of it is reported at once.
type refusals []error

func (p *refusals) add(kind error, field, problem, hint string) {
	*p = append(*p, &resources.Error{Kind: kind, Field: field, Problem: problem, Hint: hint})
}

func (p *refusals) invalid(field, problem, hint string) {
	p.add(resources.ErrInvalid, field, problem, hint)
}

func (p *refusals) unsupported(field, problem, hint string) {
	p.add(resources.ErrUnsupported, field, problem, hint)
}

func (p refusals) err() error { return errors.Join(p...) }

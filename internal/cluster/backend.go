package cluster

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"slices"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/depot"
	"github.com/muster/muster/internal/cluster/reconcile"
	"github.com/muster/muster/internal/cluster/record"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/internal/placement"
	"github.com/muster/muster/internal/policy"
	"github.com/muster/muster/internal/summary"
	"github.com/muster/muster/resources"
)

// New returns the executor for the dialect that build makes of a session. It contacts nothing.
func New(opts Options, build func(Session) Dialect) (executor.Executor, error) {
	if err := opts.validate(); err != nil {
		return nil, err
	}
	opts.Env = slices.Clone(opts.Env)
	opts.Poll = cmp.Or(opts.Poll, defaultPoll)
	opts.RecordGrace = cmp.Or(opts.RecordGrace, defaultRecordGrace)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))

	h := opts.Host
	if opts.SSH != "" {
		h = host.SSH(opts.SSH, opts.Env)
	} else if h == nil {
		h = host.Local()
	}
	s := &session{host: h, added: opts.Env, timeout: cmp.Or(opts.Timeout, defaultTimeout)}
	s.dialect = build(s)
	b := &backend{opts: opts, log: opts.Logger, host: h, dialect: s.dialect, site: newSite(opts, h, s.dialect), queue: newQueue(s.dialect)}
	b.store = record.NewStore(h, b.site.jobsDir.Get)
	b.depot = depot.New(h, b.store.DepotDir)
	b.resender = resender{send: b.clearQueue, pause: opts.Poll, ids: map[executor.ID]bool{}}
	b.pools = pools{backend: b, byName: map[string]*dispatcher{}}
	return executor.New(b, executor.Options{Site: opts.Site, Logger: opts.Logger})
}

// backend joins the records in the store with what the scheduler says in the queue.
type backend struct {
	opts     Options
	log      *slog.Logger
	host     host.Host
	dialect  Dialect
	site     *site
	store    *record.Store
	depot    *depot.Depot
	queue    *queue
	resender resender
	pools    pools

	accounts *reconcile.Accounts // as the last Status found them. Only Status and Peek use it, and they never overlap
}

func (b *backend) Capabilities() executor.Capabilities {
	return executor.Capabilities{
		Name: b.opts.Name, NativeKeys: b.opts.NativeKeys, Poll: b.opts.Poll, PackAllocates: true, QOS: b.opts.QOS,
		InheritEnv: true, OutputFiles: true, Queue: true, Account: true, MultiNode: true, Ranks: true, Disk: true,
		GPU: true, Features: true, EachRank: true, Tasks: true, After: true, Resume: true, Grace: true, Native: true,
		Signal: true, Image: true, PathMounts: true, KeepsCancelReason: true, AvoidNodes: true, Files: true,
	}
}

// Terms tells the core what the job's native options say of its account and its QOS.
func (b *backend) Terms(job executor.Job) policy.Terms { return b.dialect.Terms(job) }

// ChooseGPUs lets the core leave the choice among models to the scheduler.
func (b *backend) ChooseGPUs(job executor.Job, c placement.Choice) (executor.Job, bool) {
	return b.dialect.ChooseGPUs(job, c)
}

func (b *backend) Summary(ctx context.Context, id executor.ID) (summary.Summary, error) {
	return b.store.Summary(ctx, id)
}

func (b *backend) Inventory(ctx context.Context) (resources.Inventory, error) {
	return b.dialect.Inventory(ctx)
}

func (b *backend) Close() error {
	b.pools.close()
	b.resender.close()
	b.store.Close()
	return b.host.Close()
}

func (b *backend) Logs(ctx context.Context, id executor.ID, opts executor.LogOptions) (io.ReadCloser, int64, error) {
	stream := record.Stdout
	if opts.Stderr {
		stream = record.Stderr
	}
	return b.store.Output(ctx, id, stream, opts.Offset)
}

func (b *backend) List(ctx context.Context, f executor.Filter) (ids []executor.ID, err error) {
	if f.TasksOf == "" {
		return b.store.List(ctx)
	}
	err = b.store.WithJob(ctx, f.TasksOf, func(j *record.Job) error {
		ids = make([]executor.ID, 0, j.Tasks)
		for n := range j.Tasks {
			ids = append(ids, j.ID.Task(j.Index(n)))
		}
		return nil
	})
	return ids, err
}

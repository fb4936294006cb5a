package cluster

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/resources"
)

// New returns the executor for the dialect that build makes of a session. It contacts nothing.
func New(opts Options, build func(*Session) Dialect) (executor.Executor, error) {
	if err := opts.validate(); err != nil {
		return nil, err
	}
	opts.Env = slices.Clone(opts.Env)
	opts.Poll = cmp.Or(opts.Poll, defaultPoll)
	opts.RecordGrace = cmp.Or(opts.RecordGrace, defaultRecordGrace)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))

	session := &Session{host: host.Local(), added: opts.Env, timeout: cmp.Or(opts.Timeout, defaultTimeout)}
	if opts.SSH != "" {
		session.host = host.SSH(opts.SSH, opts.Env)
	}
	session.dialect = build(session)
	b := &backend{
		opts: opts, log: opts.Logger, session: session, host: session.host, dialect: session.dialect,
		site: newSite(opts, session), queue: newQueue(session.dialect),
	}
	b.store = newStore(b.host, b.site)
	return executor.New(b, executor.Options{Site: opts.Site, Logger: opts.Logger})
}

// backend joins the records in the store with what the scheduler says in the queue.
type backend struct {
	opts    Options
	log     *slog.Logger
	session *Session
	host    host.Host
	dialect Dialect
	site    *site
	store   *store
	queue   *queue

	// Only Status and Peek use these, and they never overlap.
	queryOwed      bool      // the last Status had no need of the scheduler
	nextWithdrawal time.Time // when to try again what a Cancel could not do
}

func (b *backend) Capabilities() executor.Capabilities {
	return executor.Capabilities{
		Name: b.opts.Name, NativeKeys: b.opts.NativeKeys, Poll: b.opts.Poll, PackAllocates: true,
		InheritEnv: true, OutputFiles: true, Queue: true, Account: true, MultiNode: true, Ranks: true, Disk: true,
		GPU: true, Features: true, EachRank: true, Tasks: true, After: true, Resume: true, Grace: true, Native: true,
		Signal: true, Image: true, PathMounts: true, KeepsCancelReason: true,
	}
}

func (b *backend) Inventory(ctx context.Context) (resources.Inventory, error) {
	return b.dialect.Inventory(ctx)
}

func (b *backend) Close() error { return b.host.Close() }

func (b *backend) List(ctx context.Context, f executor.Filter) (ids []executor.ID, err error) {
	if f.TasksOf == "" {
		return b.store.list(ctx)
	}
	err = b.store.withJob(ctx, f.TasksOf, func(j *job) error {
		for n := range j.Tasks {
			ids = append(ids, j.ID.Task(j.index(n)))
		}
		return nil
	})
	return ids, err
}

package executor

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/internal/deepcopy"
	"github.com/muster/muster/internal/lazy"
	"github.com/muster/muster/resources"
)

// Options configures [New].
type Options struct {
	// Site gives the core Queue, Account, QOS, AvoidNodes, Native, GPUNames, GPUMemory, Inventory and Pool. The backend
	// must apply the rest itself.
	Site Site
	// Logger hears of outages and retries, never of a job's arguments or variables. Nil discards.
	Logger *slog.Logger
}

// New returns the [Executor] for a backend, which it then owns and closes. It contacts nothing.
func New(b Backend, opts Options) (Executor, error) {
	caps := b.Capabilities()
	if caps.Poll <= 0 {
		caps.Poll = time.Second
	}
	if caps.NativeKeys == nil {
		caps.NativeKeys = []string{caps.Name}
	}
	if caps.Submits <= 0 {
		caps.Submits = 4
	}
	if err := validateSite(opts.Site, caps); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	log := opts.Logger
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	c := &core{backend: b, caps: caps, site: opts.Site, log: log.With("backend", caps.Name)}
	c.site.GPUNames, c.site.Native = maps.Clone(c.site.GPUNames), slices.Clone(c.site.Native)
	c.site.GPUMemory, c.site.AvoidNodes = maps.Clone(c.site.GPUMemory), slices.Clone(c.site.AvoidNodes)
	c.site.Pool.Resources.Features = slices.Clone(c.site.Pool.Resources.Features)
	c.life.ctx, c.life.end = context.WithCancel(context.Background())
	c.inventory = newInventory(b, opts.Site.Inventory)
	c.submits = newSubmitGate(caps.Submits)
	c.poller = newPoller(b, caps.Poll, &c.life, c.log)
	return c, nil
}

// core is the portable half of every executor.
type core struct {
	backend   Backend
	caps      Capabilities
	site      Site
	log       *slog.Logger
	life      lifetime
	inventory *lazy.Value[resources.Inventory]
	submits   *submitGate
	full      fullQueues
	poller    *poller

	closeOnce sync.Once
	closeErr  error
}

func (c *core) Plan(ctx context.Context, job Job) (plan Plan, err error) {
	checked, err := c.check(job)
	if err != nil {
		return Plan{}, err
	}
	err = c.life.do(ctx, func(ctx context.Context) error {
		notes, err := c.fit(ctx, &checked)
		if err != nil {
			return err
		}
		if plan, err = c.planOnBackend(ctx, checked); err != nil {
			return err
		}
		plan.Notes = slices.Concat(notes, directiveNotes(job), foreignNativeNotes(job, c.caps), plan.Notes)
		return nil
	})
	if err != nil {
		return Plan{}, err
	}
	plan.KeepsCancelReason = c.caps.KeepsCancelReason
	if plan.Backend == "" {
		plan.Backend = c.caps.Name
	}
	if plan.Queue == "" {
		plan.Queue = cmp.Or(checked.job.Queue, checked.queue.Name)
	}
	if plan.Resources.Nodes == 0 {
		plan.Resources = checked.spec.Request()
	}
	return plan, nil
}

func (c *core) Inventory(ctx context.Context) (inv resources.Inventory, err error) {
	err = c.life.do(ctx, func(ctx context.Context) error {
		inv, err = c.inventory.Get(ctx)
		return err
	})
	return deepcopy.Of(inv), err
}

func (c *core) Close() error {
	c.closeOnce.Do(func() {
		c.life.close()
		c.closeErr = c.backend.Close()
	})
	return c.closeErr
}

// lifetime ends and waits for every use of the backend, so that Close comes last.
type lifetime struct {
	ctx  context.Context
	end  context.CancelFunc
	mu   sync.Mutex
	uses sync.WaitGroup
}

// enter reports whether the backend may still be used. If so, the caller must call uses.Done.
func (l *lifetime) enter() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() != nil {
		return false
	}
	l.uses.Add(1)
	return true
}

// bind returns a context that also ends with the executor.
func (l *lifetime) bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(l.ctx, cancel)
	return ctx, func() { stop(); cancel() }
}

// do runs one use of the backend.
func (l *lifetime) do(ctx context.Context, use func(context.Context) error) error {
	if !l.enter() {
		return ErrClosed
	}
	defer l.uses.Done()
	if err := ctx.Err(); err != nil {
		return err
	}
	bound, release := l.bind(ctx)
	defer release()
	return l.explain(ctx, use(bound))
}

// explain makes the error of an interrupted call say what interrupted it, whatever the backend made of that.
func (l *lifetime) explain(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case l.ctx.Err() != nil:
		return ErrClosed
	case ctx.Err() != nil && !errors.Is(err, ctx.Err()):
		return errors.Join(ctx.Err(), err)
	}
	return err
}

func (l *lifetime) close() {
	l.mu.Lock()
	l.end()
	l.mu.Unlock()
	l.uses.Wait()
}

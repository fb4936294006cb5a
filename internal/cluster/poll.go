package cluster

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/reconcile"
	"github.com/muster/muster/internal/cluster/record"
)

// mostSteps is far above the steps that a decision takes. It keeps records that never settle from holding up a poll.
const mostSteps = 24

var errUnsettled = errors.New("the records in StateDir do not keep what is written to them")

// Status leaves the scheduler alone if all that is asked about is final or pooled, and it has heard of every cancel.
func (b *backend) Status(ctx context.Context, ids []executor.ID) ([]executor.Report, error) {
	r := b.peekRound(ids)
	r.unlessLive = true
	err := b.run(ctx, r)
	// A program that asks once, and ends, must hear what the pool knows too.
	if err == nil && b.pools.catchUp(ctx) {
		r.decision = reconcile.Decision{}
		err = b.run(ctx, r)
	}
	if err != nil || r.decision.Reports != nil {
		return r.decision.Reports, err
	}
	r, err = b.reconcileQueue(ctx, b.store.Recall, ids, ids)
	if err != nil {
		return nil, err
	}
	if r.actionErr != nil {
		b.log.WarnContext(ctx, "jobs that are not needed stay in the queue for now", "error", r.actionErr)
	}
	b.accounts = r.input.Accounts
	return r.decision.Reports, nil
}

func (b *backend) Peek(ctx context.Context, ids []executor.ID) ([]executor.Report, error) {
	r := b.peekRound(ids)
	err := b.run(ctx, r)
	return r.decision.Reports, err
}

// loader lends some jobs: [record.Store.With], [record.Store.Poll] or [record.Store.Recall].
type loader func(context.Context, []executor.ID, func(*record.Loaded) error) error

// round is one question about some jobs, from the first look at their records to the last action.
type round struct {
	load       loader
	ids        []executor.ID
	unlessLive bool // give up, with no reports, if the scheduler is needed

	input     reconcile.Input
	decision  reconcile.Decision
	actionErr error
}

func (b *backend) newRound(load loader, ids, reportOn []executor.ID, a *answers) *round {
	return &round{load: load, ids: ids, input: reconcile.Input{
		IDs: reportOn, Queue: a.last, Previous: a.previous, RecordGrace: b.opts.RecordGrace, Explain: b.dialect.Explain,
		NodeFaults: map[string]reconcile.NodeFault{}, PoolStatus: b.pools.status,
	}}
}

func (b *backend) peekRound(ids []executor.ID) *round {
	r := b.newRound(b.store.Poll, ids, ids, b.queue.answers.Load())
	r.input.Accounts = b.accounts
	return r
}

// reconcileQueue asks the scheduler, records what has ended without a verdict, and takes out of the queue whatever of
// those jobs is no longer wanted.
func (b *backend) reconcileQueue(ctx context.Context, load loader, ids, reportOn []executor.ID) (*round, error) {
	r := b.newRound(load, ids, reportOn, b.queue.answers.Load())
	return r, b.runWithQueue(ctx, r)
}

func (b *backend) runWithQueue(ctx context.Context, r *round) error {
	a, err := b.queue.fresh(ctx)
	if err != nil {
		return err
	}
	r.input.Queue, r.input.Previous, r.input.Current = a.last, a.previous, true
	if err := b.run(ctx, r); err != nil {
		return err
	}
	if r.actionErr = b.apply(ctx, r.decision.Actions, r.input.Queue); r.actionErr == nil && r.input.Queue.Err == nil {
		b.resender.remove(r.ids)
		for _, j := range r.decision.Actions.Canceled {
			b.resender.remove([]executor.ID{j.ID})
		}
	}
	return ctx.Err()
}

// clearQueue is reconcileQueue for jobs that have been canceled or have ended. It fails unless the scheduler has heard.
func (b *backend) clearQueue(ctx context.Context, ids []executor.ID) error {
	r, err := b.reconcileQueue(ctx, b.withDescendants, ids, nil)
	if err != nil {
		return err
	}
	return cmp.Or(r.input.Queue.Err, r.actionErr)
}

// run decides until nothing is lacking. The store is let go whenever the scheduler has to be asked.
func (b *backend) run(ctx context.Context, r *round) error {
	for range mostSteps {
		r.input.HasDescendants = false
		if err := r.load(ctx, r.ids, func(l *record.Loaded) error { return b.settle(ctx, r, l) }); err != nil {
			return err
		}
		switch needs := r.decision.Needs; {
		case len(needs.Accounts) > 0:
			var alive bool
			// The dialect may have just learnt where else to look. If not, the accounts have missed the job's end.
			if r.input.Accounts, alive = b.askAccounts(ctx, needs.Accounts); alive {
				a, err := b.queue.fresh(ctx)
				if err != nil {
					return err
				}
				r.input.Queue = a.last
			}
		case len(needs.Nodes) > 0:
			for nodes, since := range needs.Nodes {
				reason, err := b.dialect.NodeFault(ctx, nodes, since)
				r.input.NodeFaults[nodes] = reconcile.NodeFault{Reason: reason, Err: b.outageAlone(ctx, err)}
			}
		case needs.Probe != "":
			r.input.Probe = b.probe(ctx, needs.Probe)
		default:
			return nil
		}
	}
	return errUnsettled
}

// settle meets the needs, and makes the writes, that concern files alone.
func (b *backend) settle(ctx context.Context, r *round, l *record.Loaded) error {
	for _, j := range l.Jobs {
		if j.CancelNotSent() {
			b.resender.add(j.ID)
		}
		b.pools.follow(j)
	}
	if r.unlessLive && slices.ContainsFunc(r.ids, func(id executor.ID) bool {
		j, _, err := l.Find(id)
		return err == nil && !j.Pooled() && (!j.DoneWith(id) || j.CancelNotSent())
	}) {
		return nil
	}
	for range mostSteps {
		r.input.Jobs, r.input.Now = l, time.Now()
		r.decision = reconcile.Decide(r.input)
		var err error
		switch needs := r.decision.Needs; {
		case len(needs.Reread) > 0:
			err = l.Reread(ctx, needs.Reread)
		case len(needs.Descendants) > 0:
			r.input.HasDescendants, err = true, l.LoadDescendants(ctx, needs.Descendants)
		case len(needs.Logs) > 0:
			err = l.ReadLogs(ctx, needs.Logs)
		case len(r.decision.Writes) > 0:
			err = b.write(ctx, l, r.decision.Writes)
		default:
			return nil
		}
		if err != nil {
			return err
		}
	}
	return errUnsettled
}

// write logs one failure for each job that has any.
func (b *backend) write(ctx context.Context, l *record.Loaded, writes []record.Write) error {
	err := l.Write(ctx, writes)
	failures := map[executor.ID]error{}
	for _, w := range writes {
		if w.Err != nil {
			failures[w.Job.ID] = w.Err
		}
	}
	for _, id := range slices.Sorted(maps.Keys(failures)) {
		b.log.WarnContext(ctx, "a record cannot be written", "id", id, "error", failures[id])
	}
	return err
}

func (b *backend) apply(ctx context.Context, a reconcile.Actions, queue *reconcile.Snapshot) (err error) {
	if len(a.Cancel) > 0 {
		err = b.queue.cancel(ctx, a.Cancel, queue)
	}
	if err == nil && len(a.Killed)+len(a.Canceled) > 0 {
		err = b.store.Hold(ctx, func(l *record.Loaded) error {
			for _, u := range a.Killed {
				u.KilledAt = time.Now()
			}
			notes := make([]record.Write, len(a.Canceled))
			for i, j := range a.Canceled {
				notes[i] = j.PutCancelSent()
			}
			return l.Write(ctx, notes)
		})
	}
	if len(a.Release) > 0 {
		err = errors.Join(err, b.dialect.Release(ctx, a.Release))
	}
	b.topUp(ctx, a.TopUp, queue)
	return err
}

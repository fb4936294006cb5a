package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/jobscript"
)

// refusals is why a call failed for some of its IDs.
type refusals []error

func (r *refusals) add(id executor.ID, err error) {
	if errors.Is(err, fs.ErrNotExist) {
		err = executor.ErrNotFound // it was forgotten just now
	}
	*r = append(*r, &executor.IDError{ID: id, Err: err})
}

// Cancel takes effect through the records: a running script reads its mail, and one that starts later finds its claim
// taken. The scheduler is told as well, to free the queue. If it is away, whoever next asks about the job tells it.
func (b *backend) Cancel(ctx context.Context, ids []executor.ID) error {
	var errs refusals
	var queued []executor.ID
	unrecorded := map[executor.ID]error{}
	marker := stamp()
	marker.message = executor.CancelReason(ctx)
	marker.verbatim = marker.message != strings.TrimSpace(marker.message)
	err := b.store.with(ctx, ids, func(chosen *selection) error {
		var live []executor.ID
		var markers []entry
		for _, id := range ids {
			switch j, n, err := chosen.find(id); {
			case err != nil:
				errs.add(id, err)
			case !j.doneWith(id):
				name := cancelMail
				if n >= 0 {
					name = numbered(cancelMail, n)
				}
				live, markers = append(live, id), append(markers, entry{job: j, name: mail(name), record: marker})
			case j.owesWithdrawal():
				queued = append(queued, id)
			}
		}
		if err := b.store.write(ctx, markers); err != nil {
			return err
		}
		var claims []entry
		for i, id := range live {
			j, n, _ := chosen.find(id)
			if markers[i].failed() {
				unrecorded[id] = stateDirError(markers[i].err)
			}
			if n >= 0 && j.pack != nil {
				if markers[i].failed() {
					errs.add(id, unrecorded[id])
				}
				continue
			}
			if queued = append(queued, id); markers[i].failed() {
				j.rememberCancel(n)
			}
			claims = append(claims, j.voidCanceled(n)...)
		}
		for _, j := range chosen.jobs {
			if j.pack != nil {
				claims = append(claims, j.pack.duties()...)
			}
		}
		return b.store.write(ctx, claims)
	})
	if err != nil {
		return err
	}
	if err := b.tidy(ctx, queued); ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		b.log.Warn("the scheduler has not heard of a cancel yet", "error", err)
		for _, id := range queued {
			if unrecorded[id] != nil {
				errs.add(id, errors.Join(err, unrecorded[id]))
			}
		}
	}
	return errors.Join(errs...)
}

// rememberCancel keeps a cancel whose marker could not be written, which no script will hear of.
func (j *job) rememberCancel(task int) {
	unwritten := &record{damaged: true, exitCode: -1, seen: time.Now()}
	if task < 0 {
		j.cancel = unwritten
	} else {
		j.taskCancels[task] = unwritten
	}
}

// voidCanceled returns the claims to take for the cancel of an array's task or, with -1, of the job.
func (j *job) voidCanceled(task int) []entry {
	verdict := ending(executor.Canceled, "", "")
	switch {
	case task < 0:
		return j.void(verdict)
	case j.units[task].claim == nil:
		return []entry{{job: j, name: claimKind.name(task), record: verdict}}
	}
	return nil
}

// tidy takes out of the queue whatever of those jobs is no longer wanted.
func (b *backend) tidy(ctx context.Context, ids []executor.ID) error {
	if len(ids) == 0 {
		return nil
	}
	v, err := b.queue.fresh(ctx)
	if err != nil {
		return err
	}
	var c chores
	err = b.store.with(ctx, ids, func(chosen *selection) error {
		c = choresFor(chosen.jobs, v)
		return nil
	})
	if err != nil {
		return err
	}
	return b.carryOut(ctx, c)
}

// Signal goes by mail too. What schedulers do with a signal differs, and none can reach one task of a pack.
func (b *backend) Signal(ctx context.Context, name string, ids []executor.ID) error {
	var errs refusals
	err := b.store.with(ctx, ids, func(chosen *selection) error {
		var letters []entry
		var owners []executor.ID
		for _, id := range ids {
			j, n, err := chosen.find(id)
			if err != nil {
				errs.add(id, err)
				continue
			}
			// The script delivers letters in the order of their names.
			j.signals++
			serial := fmt.Sprintf("%06d-%s", j.signals, newNonce())
			for _, addressee := range j.running(n) {
				letter := mail(fmt.Sprintf("%s.%d.%s.%s", signalMail, addressee, serial, name))
				letters, owners = append(letters, entry{job: j, name: letter}), append(owners, id)
			}
		}
		if err := b.store.write(ctx, letters); err != nil {
			return err
		}
		for i, letter := range letters {
			if letter.failed() && slices.Index(owners, owners[i]) == i {
				errs.add(owners[i], stateDirError(letter.err))
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return errors.Join(errs...)
}

// running returns the numbers by which the script knows a running task or, with -1, all that runs of the job.
func (j *job) running(task int) (numbers []int) {
	switch {
	case task >= 0:
		return []int{task}
	case j.Kind == jobscript.Pack:
		for n := range j.pack.tasks {
			if j.pack.tasks[n].state == executor.Running {
				numbers = append(numbers, n)
			}
		}
	default:
		for n, u := range j.open() {
			if u.begun() {
				numbers = append(numbers, n)
			}
		}
	}
	return numbers
}

package cluster

import (
	"context"
	"fmt"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/jobscript"
	"github.com/muster/muster/internal/timespan"
	"github.com/muster/muster/resources"
)

const (
	// recordingTime is what the script keeps for itself before the limit of a scheduler that would kill it at once.
	recordingTime = 10 * time.Second

	// fewParents can be checked in a moment.
	fewParents    = 100
	timePerParent = 30 * time.Millisecond
)

// overhead returns how much of an allocation may go to other things than the command: its grace, Site.Setup and the
// check of its parents.
func overhead(job executor.Job, walltime time.Duration, setup bool) time.Duration {
	extra := job.Grace
	if setup {
		extra += min(max(walltime/20, time.Minute), 10*time.Minute)
	}
	if len(job.After) > fewParents {
		extra += time.Duration(len(job.After)) * timePerParent
	}
	return extra
}

// setClock asks the scheduler for the overhead on top of the walltime, as far as the site is known to allow. A job that
// asked for too much would be refused, or would wait for ever.
func (b *backend) setClock(ctx context.Context, d *draft, walltime time.Duration, queue resources.Queue) error {
	granted := d.rendering.Resources
	if wanted := walltime + overhead(d.job, walltime, b.opts.Site.Setup != ""); walltime > 0 && wanted > granted.Walltime {
		longer := granted
		longer.Walltime = b.mostWalltime(ctx, granted.Walltime, wanted, queue)
		if longer.Walltime > granted.Walltime {
			r, err := b.dialect.Render(ctx, d.job, longer)
			if err != nil {
				return err
			}
			d.rendering.Options, granted = r.Options, r.Resources
			d.notes = append(d.notes, fmt.Sprintf("the scheduler is asked for %s, so that Grace, Site.Setup and the check of After do not shorten the command's %s",
				timespan.Format(granted.Walltime), timespan.Format(walltime)))
		}
	}
	d.clock = newClock(walltime, granted.Walltime, d.job.Grace, d.rendering.Punctual)
	if c := d.clock; c.Usable < walltime && d.job.Grace > 0 {
		d.notes = append(d.notes, fmt.Sprintf("the queue is not known to allow more time, so SIGTERM comes after %s, which leaves %s of Grace within the walltime",
			timespan.Format(c.Usable), timespan.Format(min(d.job.Grace, c.Granted-c.Usable))))
	}
	return nil
}

// mostWalltime returns wanted, or the lowest limit below it that the job as it was asked for would meet.
func (b *backend) mostWalltime(ctx context.Context, asked, wanted time.Duration, queue resources.Queue) time.Duration {
	if queue.Name == "" {
		return asked
	}
	limits, err := b.site.walltimes.Get(ctx)
	if err != nil {
		return asked
	}
	// A job that is above its queue's limit has a waiver, whose own limit is among the others.
	for _, limit := range append([]time.Duration{queue.MaxWalltime}, limits...) {
		if limit >= asked {
			wanted = min(wanted, limit)
		}
	}
	return wanted
}

// newClock leaves the deadline to the scheduler only if that keeps it exactly. Otherwise the script stops the command
// at the time that was asked, or early enough for its grace to end before the scheduler's limit.
func newClock(asked, granted, grace time.Duration, punctual bool) jobscript.Clock {
	if asked == 0 {
		return jobscript.Clock{}
	}
	lead := grace
	if grace == 0 && !punctual {
		lead = min(recordingTime, granted/20)
	}
	return jobscript.Clock{
		Walltime: asked, Usable: max(granted-lead, asked/2), Granted: granted,
		Own: !punctual || granted != asked || grace > 0,
	}
}

// warning returns how long before the deadline a job is warned. If the deadline was brought forward, a Warn that is
// most of the walltime would come before the command could be ready for it, so it is shortened.
func warning(c jobscript.Clock, warn time.Duration) time.Duration {
	deadline := min(c.Walltime, c.Usable)
	return min(warn, max(warn-(c.Walltime-deadline), deadline/2))
}

package record

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/host"
)

// Load adds the jobs of those IDs, up to date. Its round trips do not grow with their number.
func (l *Loaded) Load(ctx context.Context, ids []executor.ID) error {
	live, err := l.attach(ctx, ids)
	if err != nil {
		return err
	}
	return l.Reread(ctx, live)
}

// attach adds the jobs of those IDs. It reads those that are not in memory, and of those for which all that is asked is
// final it checks that they still exist. It returns the others, which may have news.
func (l *Loaded) attach(ctx context.Context, ids []executor.ID) (live []*Job, err error) {
	var order, unknown []executor.ID
	settled := map[executor.ID]bool{}
	for _, id := range ids {
		jobID, _ := id.Split()
		if l.byID[jobID] != nil {
			continue
		}
		was, listed := settled[jobID]
		if !listed {
			order = append(order, jobID)
		}
		j := l.store.jobs[jobID]
		settled[jobID] = (was || !listed) && j != nil && j.DoneWith(id)
	}
	var final []*Job
	for _, id := range order {
		switch j := l.store.jobs[id]; {
		case j == nil:
			unknown = append(unknown, id)
		case settled[id]:
			final = append(final, j)
		default:
			live = append(live, j)
		}
	}
	var listings []host.Listing
	if len(final) > 0 {
		if listings, err = l.store.host.List(ctx, convert(final, func(j *Job) string { return j.Run.path(mailDir) })); err != nil {
			return nil, err
		}
	}
	for i, j := range final {
		// Another process may have forgotten the job, and used its key again.
		if errors.Is(listings[i].Err, fs.ErrNotExist) {
			delete(l.store.jobs, j.ID)
			unknown = append(unknown, j.ID)
		} else {
			j.noticeMail(listings[i].Names, &readBatch{})
			l.use(j)
		}
	}
	for _, j := range live {
		l.use(j)
	}
	return live, l.readAnew(ctx, unknown)
}

func (l *Loaded) use(j *Job) {
	j.usedAt = time.Now()
	l.add(j)
}

// readAnew reads the intents and the records of jobs that are not in memory.
func (l *Loaded) readAnew(ctx context.Context, ids []executor.ID) error {
	var b readBatch
	var jobs []*Job
	for _, id := range ids {
		b.add(host.Span{Path: l.jobsDir + "/" + string(id) + "/" + intentFile}, func(c host.Content) {
			switch in, err := decodeIntent(c.Data, id); {
			case errors.Is(c.Err, fs.ErrNotExist):
				l.errs[id] = executor.ErrNotFound
			case c.Err != nil:
				l.errs[id] = stateDirError(c.Err)
			case err != nil:
				l.errs[id] = err
			default:
				jobs = append(jobs, NewJob(in, l.jobsDir))
			}
		})
	}
	if err := b.run(ctx, l.store.host); err != nil {
		return err
	}
	failures, err := l.store.refresh(ctx, jobs)
	if err != nil {
		return err
	}
	for _, j := range jobs {
		switch err := failures[j]; {
		case errors.Is(err, fs.ErrNotExist):
			l.errs[j.ID] = executor.ErrNotFound
		case err != nil:
			l.errs[j.ID] = stateDirError(err)
		default:
			l.store.jobs[j.ID] = j
			l.use(j)
		}
	}
	return nil
}

// Reread reads what is new of jobs that have been loaded. One that can no longer be read leaves the Loaded.
func (l *Loaded) Reread(ctx context.Context, jobs []*Job) error {
	failures, err := l.store.refresh(ctx, jobs)
	if err != nil || len(failures) == 0 {
		return err
	}
	var gone []executor.ID
	for j, err := range failures {
		if l.byID[j.ID] != j {
			continue
		}
		delete(l.byID, j.ID)
		if l.errs[j.ID] = stateDirError(err); errors.Is(err, fs.ErrNotExist) {
			delete(l.store.jobs, j.ID)
			gone = append(gone, j.ID)
		}
	}
	l.Jobs = slices.DeleteFunc(slices.Clone(l.Jobs), func(j *Job) bool { return failures[j] != nil })
	return l.readAnew(ctx, gone)
}

// LoadParents adds the parents that the job waits for, up to date.
func (l *Loaded) LoadParents(ctx context.Context, j *Job) error {
	return l.Load(ctx, j.awaitedIDs())
}

func (j *Job) awaitedIDs() []executor.ID {
	return convert(j.Awaited(), func(p Parent) executor.ID { return p.ID })
}

// attachRelatives adds, generation by generation, the jobs that relatives names for each.
// It returns those that may have news.
func (l *Loaded) attachRelatives(ctx context.Context, generation []*Job, relatives func(*Job) []executor.ID) (live []*Job, err error) {
	for len(generation) > 0 {
		var ids []executor.ID
		for _, j := range generation {
			for _, id := range relatives(j) {
				// A relative that has ended has nothing more to tell, so it costs no call.
				if known := l.store.jobs[id]; known != nil && l.byID[id] == nil && known.Done() {
					l.use(known)
				}
				ids = append(ids, id)
			}
		}
		before := len(l.Jobs)
		more, err := l.attach(ctx, ids)
		if err != nil {
			return nil, err
		}
		live, generation = append(live, more...), l.Jobs[before:]
	}
	return live, nil
}

// LoadDescendants adds, up to date, every job that waits for one of those, directly or through others.
func (l *Loaded) LoadDescendants(ctx context.Context, jobs []*Job) error {
	roots := map[*Job]bool{}
	for _, j := range jobs {
		roots[j] = true
	}
	live, err := l.attachRelatives(ctx, jobs, func(j *Job) []executor.ID {
		if j.Done() && !roots[j] {
			return nil
		}
		return j.Dependents
	})
	if err != nil {
		return err
	}
	return l.Reread(ctx, live)
}

// UnitOf names a unit.
type UnitOf struct {
	Job    *Job
	Number int
}

// logTail is how much of the scheduler's log is read for its last words.
const logTail = 8 << 10

// ReadLogs sets the Log of those units.
func (l *Loaded) ReadLogs(ctx context.Context, units []UnitOf) error {
	var pointers, b readBatch
	paths := convert(units, func(u UnitOf) string { return u.Job.logOfUnit(u.Number) })
	for i, u := range units {
		if u.Job.OwnFiles {
			pointers.add(host.Span{Path: u.Job.pointer(u.Number, Stderr)}, func(c host.Content) {
				paths[i] = cmp.Or(strings.TrimSuffix(string(c.Data), "\n"), paths[i])
			})
		}
	}
	if err := pointers.run(ctx, l.store.host); err != nil {
		return err
	}
	now := time.Now()
	for i, u := range units {
		b.add(host.Span{Path: paths[i], Offset: -logTail}, func(c host.Content) {
			u.Job.Units[u.Number].Log, u.Job.Units[u.Number].LogAt = string(c.Data), now
		})
	}
	return b.run(ctx, l.store.host)
}

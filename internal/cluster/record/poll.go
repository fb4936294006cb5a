package record

import (
	"context"
	"slices"
	"time"

	"github.com/muster/muster/executor"
)

const (
	// fewJobs is how many live jobs are simply looked at in every poll.
	fewJobs = 4

	// With more, a poll looks at those that have announced news, and at others in turn with this many calls a second.
	silentCalls  = 10 // for jobs whose progress is not announced
	recheckCalls = 2  // for the rest, in case an announcement could not be written
	// longestSaving bounds how many calls are saved up during a pause.
	longestSaving = 5 * time.Second
)

// Poll lends use the jobs of those IDs and all that they wait for. Its file operations do not grow with the number of
// jobs that have no news, so such a job may be as old as its ReadAt.
func (s *Store) Poll(ctx context.Context, ids []executor.ID, use func(*Loaded) error) error {
	return s.Hold(ctx, func(l *Loaded) error {
		live, err := l.attachWithAncestors(ctx, ids)
		if err == nil && len(live) > fewJobs {
			live, err = s.due(ctx, l.jobsDir, live)
		}
		if err == nil {
			err = l.Reread(ctx, live)
		}
		if err != nil {
			return err
		}
		return use(l)
	})
}

// Recall lends use what a Poll has just lent, as it was then.
func (s *Store) Recall(ctx context.Context, ids []executor.ID, use func(*Loaded) error) error {
	return s.Hold(ctx, func(l *Loaded) error {
		for _, id := range ids {
			if jobID, _ := id.Split(); s.jobs[jobID] != nil && l.byID[jobID] == nil {
				l.use(s.jobs[jobID])
			}
		}
		if _, err := l.attachWithAncestors(ctx, ids); err != nil {
			return err
		}
		return use(l)
	})
}

func (l *Loaded) attachWithAncestors(ctx context.Context, ids []executor.ID) (live []*Job, err error) {
	if live, err = l.attach(ctx, ids); err != nil {
		return nil, err
	}
	if err := l.explainAbsence(ctx); err != nil {
		return nil, err
	}
	ancestors, err := l.attachRelatives(ctx, l.Jobs, (*Job).awaitedIDs)
	return append(live, ancestors...), err
}

// due chooses which of many live jobs to look at.
func (s *Store) due(ctx context.Context, jobsDir string, live []*Job) (due []*Job, err error) {
	if err := s.collectNews(ctx, jobsDir); err != nil {
		return nil, err
	}
	var silent, announcing []*Job
	for _, j := range live {
		switch heard := s.inbox.dir != "" && j.Format > 1; {
		case j.hasNews || (heard && j.inbox != s.inbox.dir):
			// What happened before the inbox was opened has not been announced to it.
			j.hasNews, j.inbox, due = false, s.inbox.dir, append(due, j)
		case !heard || (j.Pack != nil && j.Pack.Running()):
			silent = append(silent, j)
		default:
			announcing = append(announcing, j)
		}
	}
	passed := min(time.Since(s.rotation.at), longestSaving).Seconds()
	s.rotation.at = time.Now()
	return slices.Concat(due, s.rotation.silent.spend(passed, silentCalls, silent), s.rotation.recheck.spend(passed, recheckCalls, announcing)), nil
}

// rotation shares a fixed number of file operations among any number of jobs.
type rotation struct {
	at              time.Time
	silent, recheck allowance
}

// allowance is a number of calls. It is below zero after a look that cost more than there was.
type allowance float64

// spend returns the jobs that have waited longest for a look, as many as the time that has passed pays for.
func (a *allowance) spend(seconds, rate float64, jobs []*Job) []*Job {
	if *a = min(*a+allowance(seconds*rate), allowance(longestSaving.Seconds()*rate)); *a <= 0 {
		return nil
	}
	slices.SortStableFunc(jobs, func(x, y *Job) int { return x.ReadAt.Compare(y.ReadAt) })
	for i, j := range jobs {
		if *a <= 0 {
			return jobs[:i]
		}
		if *a -= 2; j.Pack != nil {
			*a -= allowance(j.Pack.openJournals())
		} else if !j.usageAt.IsZero() {
			*a--
		}
	}
	return jobs
}

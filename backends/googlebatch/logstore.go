package googlebatch

import (
	"context"
	"maps"
	"sync"
	"time"

	"cloud.google.com/go/logging/apiv2/loggingpb"
	"github.com/googleapis/gax-go/v2"
	"golang.org/x/time/rate"

	"github.com/muster/muster/internal/backoff"
)

const (
	// defaultLogReads is a third of a project's reads a minute, which cannot be raised and which other programs share.
	defaultLogReads = 20
	// limitedLogTries outlast a minute, after which the project's reads are back.
	limitedLogTries = 15
	logPageSize     = 1000 // the most that Logging allows
	// logMemory is how much output a feed keeps. All the remembered feeds together keep about twice that.
	logMemory = 64 << 20
)

// loggedJob is what it takes to find a job's entries.
type loggedJob struct {
	uid      string
	hasTasks bool
	since    time.Time
}

// wholeJob is the position of a stream or a feed that is no one task's.
const wholeJob = -1

type streamID struct {
	position int
	stderr   bool
}

type feedID struct {
	uid      string
	position int
}

// logStore shares a budget of reads, and what they brought, among all of an executor's readers.
type logStore struct {
	api     *api
	poll    time.Duration
	budget  *rate.Limiter
	maxKept int

	mu    sync.Mutex
	feeds map[feedID]*logFeed
}

func newLogStore(api *api, opts Options) *logStore {
	// Any minute holds at most the burst and a minute's refill.
	burst := max(opts.LogReads/4, 1)
	budget := rate.NewLimiter(rate.Limit(opts.LogReads-burst)/60, burst)
	return &logStore{api: api, poll: opts.Poll, budget: budget, maxKept: logMemory, feeds: map[feedID]*logFeed{}}
}

// feedFor returns the feed to read a stream from, and whether nobody has read that stream from it yet. One task of a
// large job must not cost the output of all, so it gets a feed of its own; a second task shows that more are to come.
func (s *logStore) feedFor(job loggedJob, stream streamID) (feed *logFeed, unseen bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := feedID{job.uid, stream.position}
	if s.feeds[id] == nil {
		for other := range s.feeds {
			if other.uid == job.uid {
				id.position = wholeJob
			}
		}
	}
	if feed = s.feeds[id]; feed == nil || feed.broken.Load() {
		feed = s.add(job, id)
	}
	unseen = !feed.opened[stream]
	feed.opened[stream], feed.used = true, time.Now()
	return feed, unseen
}

// startOver gives a stream a feed in which no other task's output can crowd it out.
func (s *logStore) startOver(job loggedJob, stream streamID) *logFeed {
	s.mu.Lock()
	defer s.mu.Unlock()
	feed := s.add(job, feedID{job.uid, stream.position})
	feed.opened[stream] = true
	return feed
}

// add also lets go of feeds that are idle, and of the longest unused while they hold too much. A reader keeps its own.
func (s *logStore) add(job loggedJob, id feedID) *logFeed {
	maps.DeleteFunc(s.feeds, func(_ feedID, f *logFeed) bool { return time.Since(f.used) > memoLifetime })
	for {
		var oldest feedID
		var kept int64
		for other, f := range s.feeds {
			if kept += f.kept.Load(); s.feeds[oldest] == nil || f.used.Before(s.feeds[oldest].used) {
				oldest = other
			}
		}
		if kept <= 2*int64(s.maxKept) {
			break
		}
		delete(s.feeds, oldest)
	}
	s.feeds[id] = newLogFeed(s, job, id.position)
	return s.feeds[id]
}

// fetch returns one reply, even an empty one, and when it was asked for. Every try is charged to the budget.
func (s *logStore) fetch(ctx context.Context, filter, token string) (entries []*loggingpb.LogEntry, next string, asked time.Time, err error) {
	client, err := s.api.logging.get()
	if err != nil {
		return nil, "", asked, err
	}
	req := &loggingpb.ListLogEntriesRequest{ResourceNames: []string{"projects/" + s.api.project}, Filter: filter, OrderBy: "timestamp asc"}
	once := gax.WithRetry(func() gax.Retryer { return nil })
	err = gax.Invoke(ctx, func(ctx context.Context, _ gax.CallSettings) (err error) {
		turn := s.budget.Reserve()
		if err := backoff.Sleep(ctx, turn.Delay()); err != nil {
			turn.Cancel()
			return err
		}
		limited, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		asked = time.Now()
		// The iterator's own Next would go on through empty pages, out of the budget's sight.
		entries, next, err = client.ListLogEntries(limited, req, once, largeReplies).InternalFetch(logPageSize, token)
		return err
	}, retrying(s.poll, limitedLogTries))
	return entries, next, asked, loggingService.explain(ctx, s.api.project, err)
}

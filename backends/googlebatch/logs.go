package googlebatch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"
	"sync"
	"time"

	"cloud.google.com/go/logging/apiv2/loggingpb"
	"github.com/googleapis/gax-go/v2"
	"golang.org/x/time/rate"
	"google.golang.org/api/iterator"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/backoff"
)

const (
	// logLag is how long after a task's end its last lines are waited for, in polls.
	logLag = 5
	// logOverlap is how far back a reader looks again, for lines that became readable after later ones.
	logOverlap = 30 * time.Second
	// clockSkew allows for a VM's clock.
	clockSkew = time.Hour
	// limitedLogTries outlast a minute, after which the project's reads, which other programs share, are back.
	limitedLogTries = 15
	logPageSize     = 1000 // the most that Logging allows
)

func (b *backend) Logs(ctx context.Context, id executor.ID, opts executor.LogOptions) (io.ReadCloser, int64, error) {
	v, err := b.readOrExpect(ctx, id)
	if err != nil {
		return nil, 0, err
	}
	_, index := id.Split()
	position, isTask := v.position(index)
	if index >= 0 && !isTask {
		return nil, 0, executor.ErrNotFound
	}
	var ended time.Time
	switch {
	case v.job.GetUid() == "" || (v.startedAt().IsZero() && !hasEnded(v.state())):
		return io.NopCloser(strings.NewReader("")), max(opts.Offset, 0), nil
	case hasEnded(v.state()):
		ended = v.endedAt()
	case isTask:
		v.tasks = map[int]task{}
		if err := b.readTasks(ctx, v, []int{position}); err != nil {
			return nil, 0, err
		}
		ended = v.tasks[position].ended
	}
	if lag := logLag * b.opts.Poll; time.Since(ended) < lag {
		if err := backoff.Sleep(ctx, min(time.Until(ended.Add(lag)), lag)); err != nil {
			return nil, 0, err
		}
	}
	if !isTask {
		position = -1
	}
	filter := logFilter(b.opts.Project, v.job.GetUid(), position, opts.Stderr)
	return b.logs.open(ctx, filter, timeOf(v.job.GetCreateTime()).Add(-clockSkew), opts.Offset)
}

// logFilter selects one stream of a job, or of the task at a position. It holds none of the caller's text.
func logFilter(project, uid string, position int, stderr bool) string {
	filter := fmt.Sprintf(`logName="projects/%s/logs/batch_task_logs"`, project)
	if strings.Trim(project, "0123456789") == "" {
		filter = `logName:"/logs/batch_task_logs"` // entries name the project by its ID, not its number
	}
	filter += fmt.Sprintf(" AND labels.job_uid=%q", uid)
	if position >= 0 {
		// The label's form is not documented: it is either this, or task/THIS/RETRY/0.
		task := fmt.Sprintf("%s-%s-%d", uid, taskGroup, position)
		filter += fmt.Sprintf(" AND (labels.task_id=%q OR labels.task_id:%q)", task, task+"/")
	}
	if stderr {
		return filter + " AND severity>=ERROR"
	}
	// What the VM prints while it starts, as gcsfuse does, is not the command's output. Its errors explain a failure.
	return filter + ` AND severity<ERROR AND NOT labels.task_id:"action/"`
}

// logStore reads streams from Cloud Logging, which allows a project 60 reads a minute. It remembers where each was
// last read to, so that following one costs only what is new.
type logStore struct {
	api     *api
	poll    time.Duration
	limiter *rate.Limiter

	mu      sync.Mutex
	cursors map[string]logCursor // by filter
}

// logCursor is a place in a stream.
type logCursor struct {
	offset int64
	newest time.Time
	recent map[logEntryID]struct{} // the entries read that are within logOverlap of the newest
	used   time.Time
}

type logEntryID struct {
	at       time.Time
	insertID string
}

func (c *logCursor) prune() {
	maps.DeleteFunc(c.recent, func(id logEntryID, _ struct{}) bool { return c.newest.Sub(id.at) > logOverlap })
}

func newLogStore(api *api, poll time.Duration) *logStore {
	const burst = 4
	return &logStore{api: api, poll: poll, limiter: rate.NewLimiter(rate.Every(poll/2), burst), cursors: map[string]logCursor{}}
}

// cursorBefore is the remembered place in a stream if that is not past the offset, or else its start.
func (s *logStore) cursorBefore(filter string, offset int64) logCursor {
	s.mu.Lock()
	defer s.mu.Unlock()
	c, ok := s.cursors[filter]
	if !ok || c.offset > offset {
		return logCursor{recent: map[logEntryID]struct{}{}}
	}
	c.recent = maps.Clone(c.recent)
	return c
}

func (s *logStore) remember(filter string, c logCursor) {
	c.prune()
	c.used = time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.cursors, func(_ string, c logCursor) bool { return time.Since(c.used) > memoLifetime })
	s.cursors[filter] = c
}

func (s *logStore) open(ctx context.Context, filter string, since time.Time, offset int64) (io.ReadCloser, int64, error) {
	client, err := s.api.logging.get()
	if err != nil {
		return nil, 0, err
	}
	r := &logStream{store: s, ctx: ctx, filter: filter, cursor: s.cursorBefore(filter, offset), start: max(offset, 0)}
	if !r.cursor.newest.IsZero() {
		since = r.cursor.newest.Add(-logOverlap)
	}
	r.entries = client.ListLogEntries(ctx, &loggingpb.ListLogEntriesRequest{
		ResourceNames: []string{"projects/" + s.api.project},
		// With no lower bound, some of Google's readers assume the last 24 hours, and all are slow.
		Filter:  fmt.Sprintf("%s AND timestamp>=%q", filter, since.UTC().Format(time.RFC3339Nano)),
		OrderBy: "timestamp asc", PageSize: logPageSize,
	}, retrying(s.poll, limitedLogTries), gax.WithTimeout(3*callTimeout), largeReplies)

	err = r.fill()
	for offset < 0 && err == nil {
		r.unread.Next(int(max(int64(r.unread.Len())+offset, 0)))
		err = r.fill()
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, 0, err
	}
	if offset < 0 {
		offset = r.cursor.offset - int64(r.unread.Len())
	}
	return r, offset, nil
}

// logStream reads a page at a time.
type logStream struct {
	store   *logStore
	ctx     context.Context
	filter  string
	entries pager[*loggingpb.LogEntry]
	cursor  logCursor // after the last entry fetched
	start   int64     // what comes before it is dropped
	unread  bytes.Buffer
	err     error
}

func (r *logStream) fill() error {
	if r.err != nil {
		return r.err
	}
	var page []*loggingpb.LogEntry
	if r.err = backoff.Sleep(r.ctx, r.store.limiter.Reserve().Delay()); r.err == nil {
		page, r.err = nextPage(r.entries)
	}
	for _, entry := range page {
		r.add(entry)
	}
	r.cursor.prune()
	if errors.Is(r.err, iterator.Done) || (r.err == nil && r.entries.PageInfo().Token == "") {
		r.store.remember(r.filter, r.cursor)
		if r.err = io.EOF; len(page) > 0 {
			return nil
		}
		return io.EOF
	}
	r.err = loggingService.explain(r.ctx, r.store.api.project, r.err)
	return r.err
}

func (r *logStream) add(entry *loggingpb.LogEntry) {
	c, id := &r.cursor, logEntryID{timeOf(entry.GetTimestamp()), entry.GetInsertId()}
	if _, read := c.recent[id]; read {
		return
	}
	c.recent[id] = struct{}{}
	if id.at.After(c.newest) {
		c.newest = id.at
	}
	line := lineOf(entry)
	r.unread.WriteString(line[min(max(r.start-c.offset, 0), int64(len(line))):])
	c.offset += int64(len(line))
}

// lineOf undoes what Logging did to a line, as far as it can: a JSON object comes back with its keys in order.
func lineOf(entry *loggingpb.LogEntry) string {
	if object := entry.GetJsonPayload(); object != nil {
		var line strings.Builder
		encoder := json.NewEncoder(&line)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(object.AsMap()) // it came from JSON
		return line.String()
	}
	return strings.TrimSuffix(entry.GetTextPayload(), "\n") + "\n"
}

func (r *logStream) Read(p []byte) (int, error) {
	for r.unread.Len() == 0 {
		if err := r.fill(); err != nil {
			return 0, err
		}
	}
	return r.unread.Read(p)
}

func (r *logStream) Close() error { return nil }

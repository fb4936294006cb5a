package googlebatch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"cloud.google.com/go/logging/apiv2/loggingpb"
	logtype "google.golang.org/genproto/googleapis/logging/type"

	"github.com/muster/muster/executor"
)

// logOverlap is how far back a pass looks again, for lines that had arrived and could not be read yet.
const logOverlap = 30 * time.Second

// errDropped says that a feed no longer has the bytes at an offset.
var errDropped = errors.New("that output is no longer kept")

// logFeed is one query for both streams of a job's tasks, or of one of them. It makes passes over the entries, each of
// which asks only for what has arrived since the last, and sorts the lines into streams.
type logFeed struct {
	store    *logStore
	job      loggedJob
	position int
	kept     atomic.Int64 // bytes
	broken   atomic.Bool  // its pass cannot go on

	opened map[streamID]bool // guarded by the store, as is used
	used   time.Time

	turn     chan struct{} // held while reading; it guards the rest
	streams  map[streamID]*logStream
	pass     logPass
	finished time.Time                // when the last complete pass began
	arrived  time.Time                // the next pass asks for what Logging received from then on
	seen     map[logEntryID]time.Time // the entries that it will bring again, with their arrival
}

// logPass is a pass that has not come to its last page.
type logPass struct {
	token          string
	began, arrived time.Time
}

type logEntryID struct {
	at       time.Time
	insertID string
}

// logStream holds the end of a stream.
type logStream struct {
	start     int64 // the offset of data
	data      []byte
	delivered int64 // how far any reader has come
}

func (s *logStream) size() int64 { return s.start + int64(len(s.data)) }

func newLogFeed(store *logStore, job loggedJob, position int) *logFeed {
	return &logFeed{
		store: store, job: job, position: position, opened: map[streamID]bool{}, used: time.Now(),
		turn: make(chan struct{}, 1), streams: map[streamID]*logStream{}, seen: map[logEntryID]time.Time{},
	}
}

func (f *logFeed) stream(id streamID) *logStream {
	if f.streams[id] == nil {
		f.streams[id] = &logStream{}
	}
	return f.streams[id]
}

// read returns some bytes of a stream from an offset, and that offset, which it resolves if it counts from the end.
// It returns io.EOF once a pass that began no earlier than newest has brought no more.
func (f *logFeed) read(ctx context.Context, id streamID, offset int64, newest time.Time) ([]byte, int64, error) {
	for {
		select {
		case f.turn <- struct{}{}:
		case <-ctx.Done():
			return nil, offset, ctx.Err()
		}
		data, at, err := f.step(ctx, id, offset, newest)
		<-f.turn
		if offset = at; len(data) > 0 || err != nil {
			return data, offset, err
		}
	}
}

// step makes at most one call, so that other readers get their turn between pages.
func (f *logFeed) step(ctx context.Context, id streamID, offset int64, newest time.Time) ([]byte, int64, error) {
	s, current := f.stream(id), !f.finished.IsZero() && !f.finished.Before(newest)
	from := offset
	if offset < 0 {
		if from = max(s.size()+offset, 0); current {
			offset = from
		}
	}
	switch {
	case from < s.start:
		return nil, offset, errDropped
	case offset >= 0 && offset < s.size():
		s.delivered = s.size()
		return s.data[offset-s.start:], offset, nil
	case current:
		return nil, offset, io.EOF
	}
	f.trim(s, from)
	return nil, offset, f.advance(ctx)
}

// trim keeps the feed within its memory. What has been delivered goes first, and then what other streams hold.
func (f *logFeed) trim(wanted *logStream, from int64) {
	for _, all := range []bool{false, true} {
		if f.kept.Load() <= int64(f.store.maxKept) {
			return
		}
		for _, s := range f.streams {
			keep := s.delivered
			if s == wanted {
				keep = from
			} else if all {
				keep = s.size()
			}
			if n := min(keep, s.size()) - s.start; n > 0 {
				s.start, s.data = s.start+n, bytes.Clone(s.data[n:])
				f.kept.Add(-n)
			}
		}
	}
}

// filter holds none of the caller's text.
func (f *logFeed) filter() string {
	project := f.store.api.project
	filter := fmt.Sprintf(`logName="projects/%s/logs/batch_task_logs"`, project)
	if strings.Trim(project, "0123456789") == "" {
		filter = `logName:"/logs/batch_task_logs"` // entries name the project by its ID, not its number
	}
	// With no lower bound, some of Google's readers assume the last 24 hours, and all are slow.
	filter += fmt.Sprintf(" AND labels.job_uid=%q AND timestamp>=%q", f.job.uid, f.job.since.UTC().Format(time.RFC3339Nano))
	if f.position != wholeJob {
		// The label's form is not documented: it is either this, or task/THIS/RETRY/0.
		task := fmt.Sprintf("%s-%s-%d", f.job.uid, taskGroup, f.position)
		filter += fmt.Sprintf(" AND (labels.task_id=%q OR labels.task_id:%q)", task, task+"/")
	}
	if !f.arrived.IsZero() {
		// A VM may send its lines long after it stamped them, and after another VM has sent later ones.
		filter += fmt.Sprintf(" AND receiveTimestamp>=%q", f.arrived.UTC().Format(time.RFC3339Nano))
	}
	return filter
}

// advance reads the next page.
func (f *logFeed) advance(ctx context.Context) error {
	entries, token, asked, err := f.store.fetch(ctx, f.filter(), f.pass.token)
	if err != nil {
		if ctx.Err() == nil && !errors.Is(err, executor.ErrUnavailable) {
			f.broken.Store(true)
		}
		return err
	}
	if f.pass.token == "" {
		f.pass = logPass{began: asked, arrived: f.arrived}
	}
	for _, entry := range entries {
		f.add(entry)
	}
	if f.pass.token = token; token == "" {
		f.finished, f.arrived = f.pass.began, f.pass.arrived
		maps.DeleteFunc(f.seen, func(_ logEntryID, arrived time.Time) bool { return arrived.Before(f.arrived) })
	}
	return nil
}

func (f *logFeed) add(entry *loggingpb.LogEntry) {
	id, arrived := logEntryID{timeOf(entry.GetTimestamp()), entry.GetInsertId()}, timeOf(entry.GetReceiveTimestamp())
	// What arrives during a pass may belong on a page that has been read, so the next starts before this one began.
	if settled := earlier(arrived.Add(time.Nanosecond), f.pass.began.Add(-logOverlap)); !arrived.IsZero() && settled.After(f.pass.arrived) {
		f.pass.arrived = settled
	}
	if _, read := f.seen[id]; read {
		return
	}
	if !arrived.Before(f.pass.arrived) {
		f.seen[id] = arrived
	}
	if stream, ok := f.streamOf(entry); ok {
		s, line := f.stream(stream), withoutUsage(entry)
		s.data = append(s.data, line...)
		f.kept.Add(int64(len(line)))
	}
}

var taskLabelPattern = regexp.MustCompile(`-` + taskGroup + `-(\d+)(?:/|$)`)

func (f *logFeed) streamOf(entry *loggingpb.LogEntry) (id streamID, ok bool) {
	id = streamID{wholeJob, entry.GetSeverity() >= logtype.LogSeverity_ERROR}
	label := entry.GetLabels()["task_id"]
	if !f.job.hasTasks {
		// What the VM prints while it starts, as gcsfuse does, is not the command's output. Its errors explain a failure.
		return id, id.stderr || !strings.Contains(label, "action/")
	}
	m := taskLabelPattern.FindStringSubmatch(label)
	if m == nil {
		return id, false
	}
	id.position, _ = strconv.Atoi(m[1])
	return id, true
}

// lineOf undoes what Logging did to a line, as far as it can: a JSON object comes back with its keys in order.
func lineOf(entry *loggingpb.LogEntry) string {
	object := entry.GetJsonPayload()
	if object == nil {
		return strings.TrimSuffix(entry.GetTextPayload(), "\n") + "\n"
	}
	fields := object.AsMap()
	// The service takes this key out of the line. The two streams' own severities do not show that there was one.
	switch severity := entry.GetSeverity(); severity {
	case logtype.LogSeverity_DEFAULT, logtype.LogSeverity_INFO, logtype.LogSeverity_ERROR:
	default:
		fields["severity"] = severity.String()
	}
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(fields) // it came from JSON
	return line.String()
}

package batchtest

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/batch/apiv1/batchpb"
	"cloud.google.com/go/logging/apiv2/loggingpb"
	logtype "google.golang.org/genproto/googleapis/logging/type"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

const taskLog = "projects/" + Project + "/logs/batch_task_logs"

type logEntry struct {
	*loggingpb.LogEntry
	readable time.Time
}

func (e logEntry) field(name string) (string, bool) {
	switch name {
	case "logName":
		return e.GetLogName(), true
	case "severity":
		return e.GetSeverity().String(), true
	case "timestamp":
		return e.GetTimestamp().AsTime().Format(time.RFC3339Nano), true
	case "receiveTimestamp":
		return e.GetReceiveTimestamp().AsTime().Format(time.RFC3339Nano), true
	}
	value, ok := e.GetLabels()[strings.TrimPrefix(name, "labels.")]
	return value, ok
}

func (v *vm) log(severity logtype.LogSeverity, line string) {
	if v.job.spec.GetLogsPolicy().GetDestination() != batchpb.LogsPolicy_CLOUD_LOGGING {
		return
	}
	uid := v.job.spec.GetUid()
	taskID := fmt.Sprintf("%s-group0-%d", uid, v.index)
	if v.server.configuration().LongTaskIDs {
		taskID = fmt.Sprintf("task/%s/%d/0", taskID, v.attempt)
	}
	v.server.add(severity, map[string]string{"job_uid": uid, "task_id": taskID}, time.Now(), line)

	var custom struct {
		Event string `json:"batch/custom/event"`
	}
	if json.Unmarshal([]byte(line), &custom) == nil && custom.Event != "" {
		v.server.locked(func() {
			t := v.job.tasks[v.index]
			t.events = append(t.events, &batchpb.StatusEvent{Type: "RUNNABLE_CUSTOM_EVENT", Description: custom.Event, EventTime: timestamppb.Now()})
		})
	}
}

// Log adds a line to the standard output of a job's first task, as if it had been written at that time.
func (s *Server) Log(uid string, at time.Time, line string) { s.LogTask(uid, 0, false, at, line) }

// LogTask is Log for either stream of any task.
func (s *Server) LogTask(uid string, task int, stderr bool, at time.Time, line string) {
	severity := logtype.LogSeverity_INFO
	if stderr {
		severity = logtype.LogSeverity_ERROR
	}
	s.add(severity, map[string]string{"job_uid": uid, "task_id": fmt.Sprint(uid, "-group0-", task)}, at, line)
}

// BusiestMinute is the most reads of the log that any minute has seen, refused ones included.
func (s *Server) BusiestMinute() (reads int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range s.logReads {
		reads = max(reads, s.readsInMinuteUpTo(i))
	}
	return reads
}

func (s *Server) readsInMinuteUpTo(last int) int {
	first, _ := slices.BinarySearchFunc(s.logReads, s.logReads[last].Add(-time.Minute+1), time.Time.Compare)
	return last + 1 - first
}

func (s *Server) add(severity logtype.LogSeverity, labels map[string]string, at time.Time, line string) {
	entry := &loggingpb.LogEntry{
		LogName: taskLog, Severity: severity, Labels: labels, Timestamp: timestamppb.New(at), ReceiveTimestamp: timestamppb.Now(),
		Payload: &loggingpb.LogEntry_TextPayload{TextPayload: strings.ToValidUTF8(line, "\uFFFD")},
	}
	if object := new(structpb.Struct); strings.HasPrefix(line, "{") && protojson.Unmarshal([]byte(line), object) == nil {
		entry.Payload = &loggingpb.LogEntry_JsonPayload{JsonPayload: object}
		// A line's own severity is taken out of it, and outranks that of its stream.
		if own, ok := logtype.LogSeverity_value[strings.ToUpper(object.GetFields()["severity"].GetStringValue())]; ok {
			entry.Severity = logtype.LogSeverity(own)
			delete(object.Fields, "severity")
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	entry.InsertId = fmt.Sprintf("%012d", len(s.entries))
	s.entries = append(s.entries, logEntry{LogEntry: entry, readable: time.Now().Add(s.config.LogDelay)})
}

type logService struct {
	loggingpb.UnimplementedLoggingServiceV2Server
	*Server
}

func (s *logService) ListLogEntries(_ context.Context, req *loggingpb.ListLogEntriesRequest) (*loggingpb.ListLogEntriesResponse, error) {
	names := req.GetResourceNames()
	switch {
	case len(names) != 1 || (names[0] != "projects/"+Project && names[0] != "projects/"+ProjectNumber):
		return nil, invalid("unknown resource names %q", names)
	case req.GetPageSize() > logPage:
		return nil, invalid("page_size exceeds 1000")
	case req.GetOrderBy() != "" && req.GetOrderBy() != "timestamp asc":
		return nil, invalid("cannot order by %q", req.GetOrderBy())
	}
	matches, err := parseFilter(req.GetFilter(), "logName", "severity", "timestamp", "receiveTimestamp")
	if err != nil {
		return nil, err
	}
	now := time.Now()
	var since time.Time
	if !strings.Contains(req.GetFilter(), "timestamp") {
		since = now.Add(-24 * time.Hour) // as some of Google's readers do
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if quota := s.config.LogReads; quota > 0 && s.readsInMinuteUpTo(len(s.logReads)-1) > quota {
		return nil, status.Error(codes.ResourceExhausted, "Quota exceeded for quota metric 'Read requests' and limit 'Read requests per minute'")
	}
	var entries []*loggingpb.LogEntry
	for _, e := range s.entries {
		if !e.readable.After(now) && e.GetTimestamp().AsTime().After(since) && matches(e.field) {
			entries = append(entries, e.LogEntry)
		}
	}
	slices.SortStableFunc(entries, func(a, b *loggingpb.LogEntry) int {
		return a.GetTimestamp().AsTime().Compare(b.GetTimestamp().AsTime())
	})
	reply := &loggingpb.ListLogEntriesResponse{}
	reply.Entries, reply.NextPageToken, err = page(s.config, entries, logPage, req.GetPageSize(), req.GetPageToken())
	return reply, err
}

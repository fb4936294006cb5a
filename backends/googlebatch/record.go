package googlebatch

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/batch/apiv1/batchpb"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/timespan"
	"github.com/muster/muster/resources"
)

const (
	// recordVariable carries the record, as VERSION.BASE64: a label holds only 63 characters.
	recordVariable = internalPrefix + "RECORD"
	recordVersion  = "1"
	// workVersion is that of a job which names needsWorkBucket.
	workVersion     = "2"
	needsWorkBucket = "work-bucket"
)

// errNeedsNewer marks a job that uses a feature which this release does not know.
var errNeedsNewer = errors.New("use a newer muster")

// record is what muster needs to know of a job and Batch has no field for. It and the types in it are the stored
// format, so no field of a public type reaches a stored job by itself. Text is kept as bytes, which JSON carries
// unchanged even if they are not UTF-8.
//
// A reader passes over keys that it does not know, so a field that may be ignored is simply added. A feature that must
// be understood is named in Needs, and its jobs get the next version, since the first release does not read Needs.
type record struct {
	Needs       []string `json:",omitempty"` // this release knows needsWorkBucket
	Fingerprint string
	Key         []byte        `json:",omitempty"`
	Name        []byte        `json:",omitempty"`
	Labels      []recordLabel `json:",omitempty"`
	Resources   recordRequest
	HasTasks    bool `json:",omitempty"` // Batch's tasks are the job's Tasks, not its nodes
	Resumable   bool `json:",omitempty"`
	Container   bool `json:",omitempty"`
	Supervised  bool `json:",omitempty"` // exit codes are those of supervise.sh

	Work  *recordWork `json:",omitempty"`
	Files bool        `json:",omitempty"` // it has Inputs or Outputs
}

type recordLabel struct{ Key, Value []byte }

// recordRequest can gain no field in version 1, because the first release refuses an unknown key here.
type recordRequest struct {
	Nodes, PPN, Ranks int             `json:",omitzero"`
	Memory, Disk      resources.Bytes `json:",omitzero"`
	GPU               recordGPU       `json:",omitzero"`
	Mode              string          `json:",omitzero"`
	Walltime          recordTime      `json:",omitzero"`
}

type recordGPU struct {
	Count      int    `json:",omitzero"`
	Type, Mode string `json:",omitzero"`
}

// recordTime is stored as text, such as "3h".
type recordTime time.Duration

func (t recordTime) MarshalText() ([]byte, error) {
	return []byte(timespan.Format(time.Duration(t))), nil
}

func (t *recordTime) UnmarshalText(text []byte) error {
	span, err := timespan.Parse(string(text))
	if err != nil {
		return err
	}
	*t = recordTime(span)
	return nil
}

func recordRequestOf(r resources.Request) recordRequest {
	return recordRequest{
		Nodes: r.Nodes, PPN: r.PPN, Ranks: r.Ranks, Memory: r.Memory, Disk: r.Disk, Mode: string(r.Mode),
		GPU: recordGPU{r.GPU.Count, r.GPU.Type, string(r.GPU.Mode)}, Walltime: recordTime(r.Walltime),
	}
}

func (r recordRequest) request() resources.Request {
	return resources.Request{
		Nodes: r.Nodes, PPN: r.PPN, Ranks: r.Ranks, Memory: r.Memory, Disk: r.Disk, Mode: resources.Mode(r.Mode),
		GPU:      resources.GPU{Count: r.GPU.Count, Type: r.GPU.Type, Mode: resources.Mode(r.GPU.Mode)},
		Walltime: time.Duration(r.Walltime),
	}
}

func (r record) encode() (string, error) {
	data, err := json.Marshal(r)
	version := recordVersion
	if r.Work != nil {
		version = workVersion
	}
	return version + "." + base64.RawURLEncoding.EncodeToString(data), err
}

func groupOf(job *batchpb.Job) *batchpb.TaskGroup {
	if groups := job.GetTaskGroups(); len(groups) > 0 {
		return groups[0]
	}
	return nil
}

// recordOf reads Needs before anything else, so that a later release may change the type of every other field.
func recordOf(job *batchpb.Job) (record, error) {
	var r record
	text := groupOf(job).GetTaskSpec().GetEnvironment().GetVariables()[recordVariable]
	version, payload, _ := strings.Cut(text, ".")
	if _, err := strconv.Atoi(version); err != nil {
		return r, fmt.Errorf("%s was not submitted by muster: delete it, or use another Key", job.GetName())
	}
	data, err := base64.RawURLEncoding.DecodeString(payload)
	var head struct{ Needs []string }
	_ = json.Unmarshal(data, &head) // Damage is reported below.
	usesWork := slices.Equal(head.Needs, []string{needsWorkBucket})
	if len(head.Needs) > 0 && !usesWork {
		return r, fmt.Errorf("%s uses %q, which this program does not know: %w", job.GetName(), head.Needs, errNeedsNewer)
	}
	if version != recordVersion && (version != workVersion || !usesWork) {
		return r, fmt.Errorf("%s has format version %s, and this program reads %s: use a newer muster", job.GetName(), version, recordVersion)
	}
	if err := errors.Join(err, json.Unmarshal(data, &r)); err != nil {
		return r, fmt.Errorf("%s has a damaged %s: %w", job.GetName(), recordVariable, err)
	}
	return r, nil
}

// status is the part of a status that never changes.
func (r record) status(id executor.ID) executor.Status {
	s := executor.Status{ID: id, Key: string(r.Key), Name: string(r.Name), Resources: r.Resources.request(), ExitCode: -1}
	if len(r.Labels) > 0 {
		s.Labels = make(map[string]string, len(r.Labels))
	}
	for _, label := range r.Labels {
		s.Labels[string(label.Key)] = string(label.Value)
	}
	return s
}

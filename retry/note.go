package retry

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/deepcopy"
	"github.com/muster/muster/internal/series"
	"github.com/muster/muster/resources"
)

// note is what a later Run must know of an attempt and cannot read in its status. It is stored, so its form is fixed.
type note struct {
	progress
	series.Link
	Asked resources.Request  `json:"asked"`          // by the caller
	Sent  *resources.Request `json:"sent,omitempty"` // to the executor, if that differs
}

// progress is what one attempt hands on to the next.
type progress struct {
	Failed   int           `json:"failed,omitempty"`   // attempts before this one, since the last fresh start
	Memory   int64         `json:"memory,omitempty"`   // the least to ask for, in bytes
	Walltime time.Duration `json:"walltime,omitempty"` // likewise, in nanoseconds
	Avoid    string        `json:"avoid,omitempty"`    // a list of the nodes that have failed
	AvoidAt  int           `json:"avoidAt,omitempty"`  // the index of the executor that has them
}

// key returns the Key of the attempt with that number.
func (w *work) key(number int) string { return series.Key(w.job.Key, number) }

// lastStatus returns nil before the first attempt.
func (w *work) lastStatus() *executor.Status {
	if last := w.last(); last != nil {
		return &last.Status
	}
	return nil
}

// draft returns the next attempt as it would be on one executor.
func (w *work) draft(at int, next step) (*attempt, error) {
	a, err := w.adapted(at, next.only)
	if err != nil {
		return nil, err
	}
	sent := a.Job.Resources
	sent.Memory = max(sent.Memory, resources.Bytes(next.Memory))
	sent.Walltime = max(sent.Walltime, next.Walltime)
	a.note = note{progress: next.progress, Link: series.LinkTo(at, w.lastStatus()), Asked: w.job.Resources}
	if !sameRequest(sent, a.note.Asked) {
		a.note.Sent = &sent
	}
	a.request(sent)
	if w.keyed {
		text, err := json.Marshal(a.note)
		if err != nil {
			return nil, err
		}
		a.label(string(text))
	}
	return a, nil
}

// rebuilt returns the attempt that has this status, as it was submitted if the caller's job is the same as then.
func (w *work) rebuilt(at int, s executor.Status, only []int) (*attempt, error) {
	a, err := w.adapted(at, only)
	if err != nil {
		return nil, err
	}
	text, noted := s.Labels[series.Label]
	if !noted { // the job was submitted directly
		a.note.Asked = w.job.Resources
		return a, nil
	}
	if err := json.Unmarshal([]byte(text), &a.note); err != nil {
		return nil, fmt.Errorf("%w: the label %s of job %s cannot be read: %w", executor.ErrConflict, series.Label, s.ID, err)
	}
	if !a.note.Continues(w.lastStatus()) {
		return nil, fmt.Errorf("%w: job %s is attempt %d of an earlier use of the Key: free the key with retry.Forget",
			executor.ErrConflict, s.ID, a.Number)
	}
	sent := a.note.Asked
	if a.note.Sent != nil {
		sent = *a.note.Sent
	}
	a.request(sent)
	a.label(text)
	return a, nil
}

func (w *work) adapted(at int, only []int) (*attempt, error) {
	number := len(w.attempts) + 1
	job := w.job
	if w.policy.Adapt != nil {
		job = w.policy.Adapt(at, deepcopy.Of(job))
	}
	if len(job.Tasks) != len(w.job.Tasks) {
		return nil, invalid("Policy.Adapt", fmt.Sprintf("turned %d tasks into %d", len(w.job.Tasks), len(job.Tasks)),
			"keep each task at its index")
	}
	job.Key, job.Only = w.key(number), only
	return &attempt{Attempt: Attempt{
		Number: number, Executor: at, Job: job, Status: executor.Status{ID: executor.IDFor(job.Key), ExitCode: -1},
	}}, nil
}

func (a *attempt) request(r resources.Request) {
	a.Job.Resources = r
	if a.note.Avoid != "" && a.note.AvoidAt == a.Executor {
		a.Job.AvoidNodes = append(slices.Clip(a.Job.AvoidNodes), a.note.Avoid)
	}
	if a.note.Walltime > 0 && a.Job.Pack.Walltime > 0 {
		a.Job.Pack.Walltime = max(a.Job.Pack.Walltime, r.Walltime) // an allocation must hold one task
	}
}

func (a *attempt) label(note string) {
	labels := map[string]string{}
	maps.Copy(labels, a.Job.Labels)
	labels[series.Label] = note
	a.Job.Labels = labels
}

func sameRequest(a, b resources.Request) bool {
	if len(a.Features)+len(b.Features) == 0 {
		a.Features, b.Features = nil, nil
	}
	return reflect.DeepEqual(a, b)
}

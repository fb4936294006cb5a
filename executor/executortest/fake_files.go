package executortest

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/staging"
	"github.com/muster/muster/internal/transfer"
)

// findInputs refuses an input that is neither on this machine nor an output of a parent. Where Fetch writes nothing, an
// output of any job will do.
func (s *scheduler) findInputs(checked executor.Job, parents []*job) error {
	if !staging.Uses(checked) {
		return nil
	}
	if s.output == nil {
		for _, j := range s.jobs {
			parents = append(parents, j)
		}
	}
	var made []staging.Parent
	for _, j := range parents {
		made = append(made, staging.Parent{Outputs: staging.OutputsIn(staging.Outputs(j.checked))})
	}
	_, err := staging.Resolve(checked, made)
	return err
}

// makeOutputs returns the Path of one that is missing, or "".
func (r *run) makeOutputs() (missing string) {
	output, given, checked := r.job.scheduler.output, r.job.submitted.Outputs, r.job.checked.Outputs
	if r.task >= 0 {
		given, checked = r.job.submitted.Tasks[r.task].Outputs, r.job.checked.Tasks[r.task].Outputs
	}
	if output == nil || r.status.Started.IsZero() {
		return ""
	}
	r.made = map[string][]byte{}
	for i, f := range given {
		if data := output(r.job.submitted, r.task, f); data != nil {
			r.made[checked[i].Path] = bytes.Clone(data)
		} else if !f.Optional && missing == "" {
			missing = f.Path
		}
	}
	return missing
}

func (b *backend) Fetch(_ context.Context, id string, outputs []*transfer.Output) error {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	add := func(name string, data []byte) {
		// Neither can fail for a buffer.
		_ = w.WriteHeader(&tar.Header{Name: name, Size: int64(len(data)), Mode: 0o644, ModTime: b.now})
		_, _ = w.Write(data)
	}
	err := b.call(func() error {
		for _, o := range outputs {
			j, runs, err := b.find(executor.ID(id))
			if err == nil && j.checked.Tasks != nil {
				_, runs, err = b.find(j.id.Task(o.Task))
			}
			if err != nil {
				return err
			}
			if data, made := runs[0].made[o.Path]; made {
				add(o.SumsName(), fmt.Appendf(nil, "%x  -\n", sha256.Sum256(data)))
				add(o.Name(), data)
			}
		}
		return w.Close()
	})
	if err != nil || b.output == nil {
		return err
	}
	return transfer.Receive(&archive, outputs)
}

package record

import (
	"context"
	"errors"
	"io/fs"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/internal/staging"
	"github.com/muster/muster/internal/summary"
)

// Summary returns that of a job or task.
func (s *Store) Summary(ctx context.Context, id executor.ID) (found summary.Summary, err error) {
	jobID, index := id.Split()
	var b readBatch
	err = s.WithJob(ctx, jobID, func(j *Job) error {
		found = summary.Summary{Command: j.Command, Dir: j.Native(0, nil).Dir, Allocation: j.Allocation}
		if number, _ := j.number(max(index, 0)); index >= 0 {
			b.add(host.Span{Path: j.Run.path(argumentsFile)}, func(c host.Content) { found.Arguments = summary.ArgumentsIn(c.Data, number) })
		}
		if j.Files {
			b.add(host.Span{Path: j.Run.path(outputsFile)}, func(c host.Content) { found.Outputs = staging.OutputsIn(c.Data) })
		}
		if j.FreshDir {
			found.Dir = staging.DirOf(j.Run.Work(), index, j.Tasks > 0)
		}
		return nil
	})
	if err == nil {
		err = b.run(ctx, s.host)
	}
	return found, err
}

// ParentsFiles returns the outputs of those jobs.
func (s *Store) ParentsFiles(ctx context.Context, jobsDir string, parents []Parent) (found []staging.Parent, err error) {
	var b readBatch
	var errs []error
	for _, p := range parents {
		run := RunOf(jobsDir, p.ID, p.Nonce)
		b.add(host.Span{Path: run.path(outputsFile)}, func(c host.Content) {
			if found = append(found, staging.Parent{Work: run.Work(), Outputs: staging.OutputsIn(c.Data)}); !errors.Is(c.Err, fs.ErrNotExist) {
				errs = append(errs, c.Err)
			}
		})
	}
	err = b.run(ctx, s.host)
	return found, errors.Join(append(errs, err)...)
}

// DepotDir returns the directory of the inputs that have been sent.
func (s *Store) DepotDir(ctx context.Context) (string, error) {
	jobsDir, err := s.jobsDir(ctx)
	return jobsDir + "/" + depotDir, err
}

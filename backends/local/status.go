package local

import (
	"context"
	"maps"
	"os"
	"slices"

	"github.com/muster/muster/backends/local/internal/record"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/staging"
	"github.com/muster/muster/internal/summary"
	"github.com/muster/muster/internal/tally"
)

// view calls use, under a lock, with a job of this executor or else one from the store.
func (b *backend) view(id executor.ID, use func(*record.Job, files)) error {
	b.mu.Lock()
	j, own := b.jobs[id]
	if own {
		use(j.Job, j.files)
	}
	b.mu.Unlock()
	switch {
	case own:
		return nil
	case b.store == nil:
		return executor.ErrNotFound
	}
	return b.store.View(id, func(j *record.Job) { use(j, b.storedFiles(id)) })
}

// viewUnit is view for the ID of a task, or for that of a job, whose unit is -1.
func (b *backend) viewUnit(id executor.ID, use func(j *record.Job, unit int, f files)) error {
	jobID, task := id.Split()
	found := false
	err := b.view(jobID, func(j *record.Job, f files) {
		var unit int
		if unit, found = j.Unit(task); found {
			use(j, unit, f)
		}
	})
	if err == nil && !found {
		return executor.ErrNotFound
	}
	return err
}

func (b *backend) Lookup(_ context.Context, id executor.ID) (s executor.Submission, err error) {
	err = b.view(id, func(j *record.Job, _ files) { s.Fingerprint = j.Fingerprint })
	return s, err
}

func (b *backend) Peek(ctx context.Context, ids []executor.ID) ([]executor.Report, error) {
	return b.Status(ctx, ids)
}

func (b *backend) Status(ctx context.Context, ids []executor.ID) ([]executor.Report, error) {
	reports := make([]executor.Report, len(ids))
	for jobID, positions := range byJob(ids) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		err := b.view(jobID, func(j *record.Job, _ files) {
			for _, i := range positions {
				_, task := ids[i].Split()
				if unit, ok := j.Unit(task); ok {
					reports[i].Status = j.Status(unit)
				} else {
					reports[i].Err = executor.ErrNotFound
				}
			}
		})
		if err != nil {
			for _, i := range positions {
				reports[i].Err = err
			}
		}
		b.addRunning(jobID, positions, reports)
	}
	return reports, nil
}

// addRunning adds to the reports about one job what its running processes have used, if this executor has them.
func (b *backend) addRunning(id executor.ID, positions []int, reports []executor.Report) {
	b.mu.Lock()
	defer b.mu.Unlock()
	j := b.jobs[id]
	for _, i := range positions {
		s := &reports[i].Status
		if j == nil || s.State != executor.Running {
			continue
		}
		runs := j.runs
		if _, task := s.ID.Split(); task >= 0 {
			unit, _ := j.Unit(task)
			runs = map[int]*run{unit: j.runs[unit]}
		}
		for _, r := range runs {
			if r != nil && r.tree != nil {
				used := r.tree.Usage()
				tally.AddRunning(s, used.CPUTime, used.PeakMemory)
			}
		}
	}
}

// argumentsName is that of the file with the tasks' arguments, which only a StateDir keeps.
const argumentsName = "arguments"

func (b *backend) Summary(_ context.Context, id executor.ID) (s summary.Summary, err error) {
	var own files
	var place int
	err = b.viewUnit(id, func(j *record.Job, unit int, f files) {
		s, own, place = summary.Summary{Command: j.Command, Dir: j.Dir}, f, unit
		if _, task := id.Split(); j.Dir == "" && j.Command != "" {
			s.Dir = staging.DirOf(f.named(workName), task, j.Tasks != nil)
		}
	})
	if err != nil {
		return s, err
	}
	// A list that would be empty is not there.
	list, _ := os.ReadFile(own.named(outputsName))
	if s.Outputs = staging.OutputsIn(list); place >= 0 {
		list, _ = os.ReadFile(own.named(argumentsName))
		s.Arguments = summary.ArgumentsIn(list, place)
	}
	return s, nil
}

// byJob groups the positions of the IDs, so that a job's record is read once for all its tasks.
func byJob(ids []executor.ID) map[executor.ID][]int {
	groups := map[executor.ID][]int{}
	for i, id := range ids {
		jobID, _ := id.Split()
		groups[jobID] = append(groups[jobID], i)
	}
	return groups
}

func (b *backend) List(_ context.Context, f executor.Filter) (ids []executor.ID, err error) {
	if f.TasksOf != "" {
		err := b.view(f.TasksOf, func(j *record.Job, _ files) {
			for _, task := range j.Tasks {
				ids = append(ids, j.ID.Task(task))
			}
		})
		return ids, err
	}
	if b.store != nil {
		if ids, err = b.store.IDs(); err != nil {
			return nil, err
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.AppendSeq(ids, maps.Keys(b.jobs)), nil
}

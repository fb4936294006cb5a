package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/summary"
)

// parseStaging reads "PLACE=PATH" for an input, or "PATH=PLACE" for an output. A name alone is both.
func parseStaging(output bool) func(string) (executor.File, error) {
	return func(text string) (executor.File, error) {
		var f executor.File
		if at := strings.Index(text, "="); output && at >= 0 {
			f.Path, f.Location = text[:at], text[at+1:]
		} else if at := strings.LastIndex(text, "="); at >= 0 {
			f.Location, f.Path = text[:at], text[at+1:]
		} else if f.Location, f.Path = text, filepath.ToSlash(text); !filepath.IsLocal(text) || strings.Contains(text, "://") {
			f.Path = path.Base(f.Path)
		}
		if f.Path == "" || f.Location == "" {
			return f, errors.New(`write a name, or two with "=" between them`)
		}
		return f, nil
	}
}

func appending(list *[]executor.File, placeholder string, output bool) parsedValue {
	return parsedValue{placeholder, func(text string) error {
		f, err := parseStaging(output)(text)
		*list = append(*list, f)
		return err
	}}
}

const (
	taskMark     = "{task}"
	argumentMark = "{arg}"
)

func namesTask(f executor.File) bool {
	return strings.Contains(f.Path+"/"+f.Location, taskMark) || strings.Contains(f.Path+"/"+f.Location, argumentMark)
}

// forTask fills in the task's index, and its last argument.
func forTask(f executor.File, index int, args []string) executor.File {
	marks := strings.NewReplacer(taskMark, strconv.Itoa(index), argumentMark, strings.Join(args[max(len(args)-1, 0):], ""))
	f.Path, f.Location = marks.Replace(f.Path), marks.Replace(f.Location)
	return f
}

// addFiles gives each file to the job, or to every task.
func addFiles(job *executor.Job, inputs, outputs []executor.File) error {
	if job.Tasks == nil {
		job.Inputs, job.Outputs = append(job.Inputs, inputs...), append(job.Outputs, outputs...)
		return nil
	}
	for _, f := range inputs {
		if !namesTask(f) {
			job.Inputs = append(job.Inputs, f)
			continue
		}
		for i, task := range job.Tasks {
			job.Tasks[i].Inputs = append(job.Tasks[i].Inputs, forTask(f, i, task.Args))
		}
	}
	for _, f := range outputs {
		if !namesTask(executor.File{Location: f.Location}) && len(job.Tasks) > 1 {
			return usagef("--stage-out: every task would write to %q: put %s or %s in it, as in out.txt=results/%[2]s.txt", f.Location, taskMark, argumentMark)
		}
		for i, task := range job.Tasks {
			job.Tasks[i].Outputs = append(job.Tasks[i].Outputs, forTask(f, i, task.Args))
		}
	}
	return nil
}

func (a *app) fetchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fetch JOB",
		Short: "Bring back the outputs of a job or task that has ended",
		Long: `Bring back the outputs of a job or task that has ended, also of one that failed.

They go under --to DIR, by default a directory named after the job's ID, and those of
task N under DIR/N. With --stage-out, only the outputs that it names are brought.

` + jobNaming,
		Example:           "  muster fetch JOB --to results\n  muster fetch JOB --stage-out 'out.txt=results/{task}.txt'",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeJobs,
	}
	var to string
	var named []executor.File
	cmd.Flags().Var(into(&to, "DIR", verbatim), "to", "the directory to put all outputs under")
	cmd.Flags().Var(appending(&named, "PATH[=PLACE]", true), "stage-out", "an output, and where to put it (repeatable)")
	cmd.MarkFlagsMutuallyExclusive("to", "stage-out")
	withSites := a.offerFallbacks(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return withSites(func(all sites) error {
			targets, err := all.resolve(cmd.Context(), args)
			if err != nil {
				return err
			}
			if id, _ := targets[0].id.Split(); to == "" {
				to = string(id)
			}
			return a.fetch(cmd.Context(), all, targets[0], to, named)
		})
	}
	return cmd
}

// fetch takes each task of retried work from the attempt that last ran it.
func (a *app) fetch(ctx context.Context, all sites, t target, to string, named []executor.File) error {
	runs, err := all.statuses(ctx, []target{t})
	if err == nil && total(runs[0].Tasks) > 0 {
		runs, err = collect(all.tasks(ctx, t, executor.Filter{}))
	}
	if err != nil {
		return err
	}
	byJob := map[executor.ID][]executor.ID{}
	for _, s := range runs {
		id, _ := s.ID.Split()
		byJob[id] = append(byJob[id], s.ID)
	}
	var errs []error
	for id, ids := range byJob {
		s := all[t.siteOf(id)]
		job, err := recordedJob(ctx, s, ids, to, named)
		if err == nil {
			err = executor.Fetch(ctx, s, job, ids...)
		}
		errs = append(errs, err)
	}
	if err = errors.Join(errs...); err == nil && named == nil {
		a.console.notef("the outputs are in %s", to)
	}
	return err
}

// recordedJob returns as much of a job as fetching those of its tasks needs. The record gives only the paths.
func recordedJob(ctx context.Context, s site, ids []executor.ID, to string, named []executor.File) (job executor.Job, err error) {
	id, last := ids[len(ids)-1].Split()
	recorded, err := summary.Of(ctx, s, id)
	if err != nil {
		return job, err
	} else if len(recorded.Outputs) == 0 {
		return job, fmt.Errorf("job %s has no outputs: it was given no --stage-out", id)
	}
	if last >= 0 {
		job.Tasks = make([]executor.Task, last+1)
	}
	used, wanted := make([]bool, len(named)), map[executor.ID]bool{}
	for _, id := range ids {
		wanted[id] = true
	}
	for _, o := range recorded.Outputs {
		f, list, below := executor.File{Path: o.Path, Optional: o.Optional}, &job.Outputs, filepath.FromSlash(o.Path)
		if (last >= 0 && !wanted[id.Task(o.Task)]) || (last < 0 && o.Task > 0) || strings.HasPrefix(o.Location, "gs://") {
			continue
		} else if last >= 0 {
			list, below = &job.Tasks[o.Task].Outputs, filepath.Join(strconv.Itoa(o.Task), below)
		}
		if named == nil {
			if f.Location = filepath.Join(to, below); !filepath.IsLocal(filepath.FromSlash(o.Path)) || leadsOut(to, below) {
				return job, fmt.Errorf("the output %q would be written outside %s: name it with --stage-out, or use another --to", o.Path, to)
			}
			*list = append(*list, f)
		}
		for i, n := range named {
			if n = forTask(n, o.Task, nil); path.Clean(n.Path) == o.Path {
				f.Location, used[i] = n.Location, true
				*list = append(*list, f)
			}
		}
	}
	if i := slices.Index(used, false); i >= 0 {
		return job, usagef("--stage-out: the job has no output %q", named[i].Path)
	}
	return job, nil
}

// leadsOut reports whether a path below a directory passes through a link, which an earlier fetch may have brought.
func leadsOut(dir, below string) bool {
	for ; below != "."; below = filepath.Dir(below) {
		if info, err := os.Lstat(filepath.Join(dir, below)); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			return true
		}
	}
	return false
}

package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

// The files in the pipeline's directory.
const (
	readings  = "readings.txt"
	stations  = "stations.txt" // a name on each line
	valid     = "valid.txt"    // the readings that are whole
	summaries = "summaries"    // a line for each station
	report    = "report.txt"
)

// pipeline makes the stages for one directory. No job has a Dir, so each runs in a fresh one with only its Inputs.
type pipeline struct{ dir string }

// file gives a job, under that path, a file or directory of the pipeline's.
func (p pipeline) file(path string, location ...string) executor.File {
	return executor.File{Path: path, Location: filepath.Join(p.dir, filepath.Join(location...))}
}

func (p pipeline) stage(name, script string) executor.Job {
	return executor.Job{
		Key: p.dir + "/" + name, Name: name, Script: "set -e; " + script, Env: map[string]string{"LC_ALL": "C"},
		Resources: resources.Request{Memory: 128 * resources.MiB, Walltime: 5 * time.Minute},
	}
}

func (p pipeline) survey() executor.Job {
	job := p.stage("survey", `awk '/^[a-z]+ [0-9]+$/' in >valid; cut -d ' ' -f 1 valid | sort -u >names`)
	job.Inputs = []executor.File{p.file("in", readings)}
	job.Outputs = []executor.File{p.file("valid", valid), p.file("names", stations)}
	return job
}

// summarize sleeps, so that there is time to try Ctrl-C.
func (p pipeline) summarize(names []string) executor.Job {
	job := p.stage("summarize", `sleep 1; awk -v name="$1" '$1 == name { n++; sum += $2 } END { print name, n, sum }' in >out`)
	job.Inputs = []executor.File{p.file("in", valid)} // Every task gets it, and it is sent at most once.
	for _, name := range names {
		job.Tasks = append(job.Tasks, executor.Task{Args: []string{name}, Outputs: []executor.File{p.file("out", summaries, name)}})
	}
	return job
}

func (p pipeline) merge() executor.Job {
	job := p.stage("merge", `awk '{ print; n += $2; sum += $3 } END { print "total", n, sum }' in/* >out`)
	job.Inputs, job.Outputs = []executor.File{p.file("in", summaries)}, []executor.File{p.file("out", report)}
	return job
}

// run takes the stages in turn, since the second cannot be described until the first one's outputs are here.
func run(ctx context.Context, ex executor.Executor, dir string, out io.Writer) error {
	p := pipeline{dir}
	survey, err := complete(ctx, ex, p.survey(), out)
	if err != nil {
		return err
	}
	names, err := os.ReadFile(filepath.Join(dir, stations))
	if err != nil {
		return err
	} else if len(names) == 0 {
		return fmt.Errorf("%s has no readings", readings)
	}
	summarize, err := complete(ctx, ex, p.summarize(strings.Fields(string(names))), out)
	if err != nil {
		return err
	}
	merge, err := complete(ctx, ex, p.merge(), out)
	if err != nil {
		return err
	}
	result, err := os.ReadFile(filepath.Join(dir, report))
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "\n%s\n", result)
	return printUsage(ctx, ex, out, survey, summarize, merge)
}

// complete runs a stage and fetches its outputs. Submitting a key again finds its job, so a second run repeats nothing
// that has succeeded or is still going. Unlike executor.Run, it cancels nothing when ctx ends.
func complete(ctx context.Context, ex executor.Executor, job executor.Job, out io.Writer) (executor.ID, error) {
	// Whatever keeps the status from being known will stop Submit too.
	if earlier, err := ex.Status(ctx, executor.IDFor(job.Key)); err == nil && earlier[0].Err() != nil {
		if err := ex.Forget(ctx, earlier[0].ID); err != nil {
			return "", err
		}
	}
	id, err := ex.Submit(ctx, job)
	if err != nil {
		return id, err
	}
	for s, err := range ex.Watch(ctx, id) {
		if err != nil {
			return id, err
		}
		if fmt.Fprintf(out, "%s: %s\n", s.Name, progress(s, len(job.Tasks))); s.Err() != nil {
			return id, s.Err()
		}
	}
	return id, executor.Fetch(ctx, ex, job, id)
}

func progress(s executor.Status, tasks int) string {
	switch {
	case s.Cause != "":
		return fmt.Sprintf("%s (%s)", s.State, s.Cause)
	case s.State == executor.Running && tasks > 0:
		return fmt.Sprintf("%d running, %d of %d done", s.Tasks.Running, s.Tasks.Succeeded, tasks)
	}
	return string(s.State)
}

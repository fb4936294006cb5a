// Package staging works out where each of a job's inputs comes from, and writes the shell that links them into the job's
// directory and keeps its outputs. Package transfer moves the bytes.
package staging

import (
	_ "embed"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/internal/transfer"
)

// Library is the shell that every job with files uses. It needs that of package launch.
//
//go:embed files.sh
var Library string

// Link is an input as the job's node gets it.
type Link struct {
	Path, Target string
	Optional     bool

	Field string // that asked for it
	Local bool   // Target is a path of the caller's machine
	Root  string // holds Target, and is what a container must see
}

// Layout is where a job's files are on its nodes.
type Layout struct {
	Work string // holds a directory for each task, in which its outputs are kept
	Dir  string // where the job runs; empty for those directories

	job    executor.Job
	shared []Link
	own    map[int][]Link // by task
}

// Uses reports whether a checked job has any files.
func Uses(job executor.Job) bool {
	for _, index := range job.Only {
		if task := job.Tasks[index]; len(task.Inputs)+len(task.Outputs) > 0 {
			return true
		}
	}
	return len(job.Inputs)+len(job.Outputs) > 0
}

// Links yields every input, so that a backend can put a copy in place of a Target.
func (l *Layout) Links() iter.Seq[*Link] {
	return func(yield func(*Link) bool) {
		for n := -1; n < len(l.job.Only); n++ {
			links := l.shared
			if n >= 0 {
				links = l.own[l.job.Only[n]]
			}
			for i := range links {
				if !yield(&links[i]) {
					return
				}
			}
		}
	}
}

// Roots returns what a container must see for the job's own inputs or, with an index, for a task's.
func (l *Layout) Roots(task int) (roots []string) {
	links, seen := l.shared, map[string]bool{}
	if task >= 0 {
		for _, link := range links {
			seen[link.Root] = true
		}
		links = l.own[task]
	}
	for _, link := range links {
		if !seen[link.Root] {
			seen[link.Root], roots = true, append(roots, link.Root)
		}
	}
	return roots
}

// Definitions returns the shell that describes the job to the [Library]. Its list is _m_job_files.
func (l *Layout) Definitions(packed bool) string {
	return fmt.Sprintf("_m_files_work=%s _m_files_dir=%s _m_files_many=%s\n_m_job_inputs() { :%s; }\n_m_job_files() { %s; }\n",
		shell.Quote(l.Work), shell.Quote(l.Dir), flag(packed), calls(l.shared, nil), l.List(-1))
}

// List returns the body of the list of a task's files, or with -1 of the job's.
func (l *Layout) List(task int) string {
	outputs := l.job.Outputs
	if task >= 0 {
		outputs = l.job.Tasks[task].Outputs
	}
	return "_m_files_of " + strconv.Itoa(max(task, 0)) + "; _m_job_inputs" + calls(l.own[task], outputs)
}

func calls(inputs []Link, outputs []executor.File) string {
	var b strings.Builder
	for _, link := range inputs {
		fmt.Fprintf(&b, "; _m_files_in %s %s %s", shell.Quote(link.Path), shell.Quote(link.Target), flag(link.Optional))
	}
	for _, f := range outputs {
		fmt.Fprintf(&b, "; _m_files_out %s %s %s", shell.Quote(f.Path), transfer.Tag(f.Path), flag(f.Optional))
	}
	return b.String()
}

func flag(set bool) string {
	if set {
		return "1"
	}
	return "''"
}

// Outputs returns a file that lists a checked job's outputs, or nil if it has none.
func Outputs(job executor.Job) (file []byte) {
	add := func(task int, files []executor.File) {
		for _, f := range files {
			file = fmt.Appendf(file, "%d %t %q %q\n", task, f.Optional, f.Path, f.Location)
		}
	}
	add(0, job.Outputs)
	for _, index := range job.Only {
		add(index, job.Tasks[index].Outputs)
	}
	return file
}

// OutputsIn reads such a file. Its Locations say which inputs are meant, and never where to write.
func OutputsIn(file []byte) (outputs []transfer.Output) {
	for line := range strings.Lines(string(file)) {
		var o transfer.Output
		if _, err := fmt.Sscanf(line, "%d %t %q %q", &o.Task, &o.Optional, &o.Path, &o.Location); err == nil && o.Task >= 0 {
			outputs = append(outputs, o)
		}
	}
	return outputs
}

// DirOf returns the fresh directory of a task, or of a job without tasks. For a job with tasks it returns what holds theirs.
func DirOf(work string, task int, hasTasks bool) string {
	if task < 0 && hasTasks {
		return work
	}
	return work + "/" + strconv.Itoa(max(task, 0))
}

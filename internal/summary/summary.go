// Package summary is what a backend keeps of a job's command, for people who want to know which job this was.
package summary

import (
	"bytes"
	"context"
	"strconv"
	"strings"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/reach"
	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/resources"
)

// Summary has no variable's value. What a backend does not have is empty.
type Summary struct {
	Command    string
	Dir        string
	Arguments  string            // a task's own
	Allocation resources.Request // what each allocation of a pack asked for
}

// Reader is a backend that keeps summaries.
type Reader interface {
	Summary(ctx context.Context, id executor.ID) (Summary, error)
}

// Of returns the summary of a job or task, which is empty if its backend keeps none.
func Of(ctx context.Context, ex executor.Executor, id executor.ID) (s Summary, err error) {
	_, err = ex.Status(reach.With(ctx, func(ctx context.Context, backend any, id string) (err error) {
		if r, ok := backend.(Reader); ok {
			s, err = r.Summary(ctx, executor.ID(id))
		}
		return err
	}), id)
	return s, err
}

const (
	longestCommand   = 1000
	longestArguments = 300
)

// Command returns the job's command as a shell would take it, or its script's first command.
func Command(job executor.Job) string {
	if job.Script == "" {
		return shorten(shell.Join(job.Command), longestCommand)
	}
	var first string
	for line := range strings.Lines(job.Script) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			if first != "" {
				first += " …"
				break
			}
			first = line
		}
	}
	return shorten("a script: "+first, longestCommand)
}

// Arguments returns a file with a line for each of the tasks to run, or nil if none of them has arguments.
func Arguments(job executor.Job) []byte {
	var file []byte
	for _, index := range job.Only {
		if args := job.Tasks[index].Args; len(args) > 0 {
			file = strconv.AppendQuote(file, shorten(shell.Join(args), longestArguments))
		}
		file = append(file, '\n')
	}
	if len(file) == len(job.Only) {
		return nil
	}
	return file
}

// ArgumentsIn returns those of the task with that place among those to run.
func ArgumentsIn(file []byte, place int) string {
	for line := range bytes.Lines(file) {
		if place--; place < 0 {
			text, _ := strconv.Unquote(string(bytes.TrimSpace(line)))
			return text
		}
	}
	return ""
}

func shorten(text string, most int) string {
	if len(text) > most {
		text = text[:most] + "…"
	}
	return strings.ToValidUTF8(text, "?")
}

package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

// maxTasks is the executor's limit, applied before a wrong file takes all the memory.
const maxTasks = 1_000_000

// parseTasks makes a task of each line that is not blank. Blanks at a line's end cannot be seen, so they do not count.
func parseTasks(text string, split bool) ([]executor.Task, error) {
	tasks := make([]executor.Task, 0, min(strings.Count(text, "\n")+1, maxTasks))
	number := 0
	for line := range strings.SplitSeq(text, "\n") {
		number++
		if line = strings.TrimRightFunc(line, unicode.IsSpace); line == "" {
			continue
		}
		if len(tasks) == maxTasks {
			return nil, fmt.Errorf("has more than %d tasks: split it", maxTasks)
		}
		args := []string{line}
		if split {
			var err error
			if args, err = splitWords(line); err != nil {
				return nil, &resources.Error{
					Kind: resources.ErrInvalid, Line: number, Field: "--split", Problem: err.Error(), Hint: "close it, or put it inside the other kind of quotes",
				}
			}
		}
		tasks = append(tasks, executor.Task{Args: args})
	}
	if len(tasks) == 0 {
		return nil, errors.New("has no tasks: write one on each line")
	}
	return tasks, nil
}

// splitWords splits at spaces and tabs that are not inside quotes. Nothing else is special, not even a backslash,
// which Windows paths are full of.
func splitWords(line string) ([]string, error) {
	var words []string
	for {
		if line = strings.TrimLeft(line, " \t"); line == "" {
			return words, nil
		}
		var word strings.Builder
		for line != "" && line[0] != ' ' && line[0] != '\t' {
			first, rest := line[:1], line[1:]
			if first == `"` || first == "'" {
				var closed bool
				if first, rest, closed = strings.Cut(rest, first); !closed {
					return nil, fmt.Errorf("a %s is never closed", line[:1])
				}
			}
			word.WriteString(first)
			line = rest
		}
		words = append(words, word.String())
	}
}

// parseIndices reads "0,5,10-19".
func parseIndices(list string) ([]int, error) {
	var indices []int
	for part := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(to)
		if firstErr != nil || lastErr != nil || first > last {
			return nil, fmt.Errorf("%q is no index or range: write them as in 0,5,10-19", part)
		}
		if last >= maxTasks || len(indices) > maxTasks {
			return nil, fmt.Errorf("a job has at most %d tasks", maxTasks)
		}
		for i := first; i <= last; i++ {
			indices = append(indices, i)
		}
	}
	return indices, nil
}

package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/muster/muster/executor"
)

// minuteLayout is one word, so that a table can be cut at its blanks.
const minuteLayout = "2006-01-02T15:04"

// tableWidth is 0 unless the output goes to a terminal.
func (a *app) tableWidth() int {
	fd, onScreen := terminal(a.stdout)
	if !onScreen {
		return 0
	}
	return terminalWidth(fd)
}

// printRecent leaves out the jobs that have ended, but for the latest.
func (a *app) printRecent(statuses []executor.Status) error {
	room := 20
	var shown []executor.Status
	for _, s := range slices.Backward(statuses) {
		if s.State.Done() {
			room--
		}
		if room >= 0 || !s.State.Done() {
			shown = append(shown, s)
		}
	}
	slices.Reverse(shown)
	err := a.printStatuses(shown)
	if room < 0 {
		fmt.Fprintf(a.stderr, "muster: --all shows %s that ended earlier\n", plural(-room, "job"))
	}
	return err
}

func (a *app) printStatuses(statuses []executor.Status) error {
	if len(statuses) == 0 {
		fmt.Fprintln(a.stderr, "muster: nothing to show")
		return nil
	}
	width := a.tableWidth()
	rows := [][]string{{"ID", "NATIVE", "NAME", "STATE", "QUEUE", "TIME", "KEY", "SUBMITTED", "DETAIL"}}
	for _, s := range statuses {
		id, submitted := string(s.ID), s.Submitted.Local().Format(minuteLayout)
		if width > 0 {
			// Every command takes the short form.
			job, _ := s.ID.Split()
			id, submitted = string(job[:8]+s.ID[len(job):]), nearby(s.Submitted)
		}
		rows = append(rows, []string{
			id, shorten(strings.Join(s.NativeIDs, ","), 12), shorten(s.Name, 24), string(s.State), s.Queue, runTime(s),
			keyEnd(s.Key, 40), submitted, shorten(statusDetail(s), 60),
		})
	}
	if dropEmptyColumns(rows); width > 0 {
		fitColumns(rows, width)
	}
	return a.printColumns(rows)
}

func statusDetail(s executor.Status) string {
	switch detail := reason(s); {
	case ended(s.Tasks)+s.Tasks.Running > 0:
		return describeCounts(s.Tasks)
	case !s.ExpectedStart.IsZero():
		return "expected " + nearby(s.ExpectedStart) + ", " + detail
	case detail == "" && s.State == executor.Running:
		return strings.TrimSpace(onNodes(s))
	default:
		return detail
	}
}

// nearby writes the time of a moment within half a day, and otherwise its date.
func nearby(t time.Time) string {
	if time.Since(t).Abs() < 12*time.Hour {
		return t.Local().Format("15:04")
	}
	return t.Local().Format("Jan 2")
}

// keyEnd shortens a key at its start, which keys tend to share.
func keyEnd(key string, width int) string {
	if runes := []rune(key); len(runes) > width {
		return "…" + string(runes[len(runes)-width+1:])
	}
	return key
}

// fitColumns narrows the columns of free text, and leaves out those that matter least until that is enough.
func fitColumns(rows [][]string, width int) {
	least := map[string]int{"NAME": 10, "KEY": 14, "DETAIL": 22}
	for _, dispensable := range []string{"QUEUE", "NATIVE", "NAME", "TIME", ""} {
		widths, over := make([]int, len(rows[0])), 2*(len(rows[0])-1)-width
		for i := range widths {
			for _, row := range rows {
				widths[i] = max(widths[i], utf8.RuneCountInString(row[i]))
			}
			over += widths[i]
		}
		for narrowed := true; over > 0 && narrowed; {
			narrowed = false
			for i, heading := range rows[0] {
				if limit, free := least[heading]; free && over > 0 && (widths[i] > limit || (dispensable == "" && widths[i] > len(heading))) {
					widths[i], over, narrowed = widths[i]-1, over-1, true
				}
			}
		}
		if over > 0 && dispensable != "" {
			dropColumn(rows, slices.Index(rows[0], dispensable))
			continue
		}
		for _, row := range rows[1:] {
			for i, heading := range rows[0] {
				if heading == "KEY" {
					row[i] = keyEnd(row[i], widths[i])
				}
				row[i] = shorten(row[i], widths[i])
			}
		}
		return
	}
}

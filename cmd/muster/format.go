package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

type table struct{ *tabwriter.Writer }

func (a *app) table() table { return table{tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)} }

func (t table) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = cmp.Or(printable(cell), "-")
	}
	fmt.Fprintln(t, strings.Join(cells, "\t"))
}

func dropEmptyColumns(rows [][]string) {
	for i := len(rows[0]) - 1; i >= 0; i-- {
		if !slices.ContainsFunc(rows[1:], func(row []string) bool { return row[i] != "" }) {
			dropColumn(rows, i)
		}
	}
}

// dropColumn does nothing for the column -1.
func dropColumn(rows [][]string, i int) {
	for r := range rows {
		if i >= 0 {
			rows[r] = slices.Delete(rows[r], i, i+1)
		}
	}
}

// printColumns writes a heading and rows, without the columns that no row fills.
func (a *app) printColumns(rows [][]string) error {
	dropEmptyColumns(rows)
	t := a.table()
	for _, row := range rows {
		t.row(row...)
	}
	return t.Flush()
}

// detail writes a named value, unless it is empty.
func (t table) detail(name, value string) {
	if value != "" {
		t.row(name+":", value)
	}
}

// printable keeps a name or a scheduler's message from breaking a table or steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r):
			return utf8.RuneError
		}
		return r
	}, text)
}

func printableLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = printable(line)
	}
	return strings.Join(lines, "\n")
}

func shorten(text string, width int) string {
	if runes := []rune(text); len(runes) > width {
		return string(runes[:max(width-1, 0)]) + "…"
	}
	return text
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// unlessZero prints a number that is zero where it is unknown.
func unlessZero(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}

// span writes a length of time in whole seconds, as in "3h" or "1m20s".
func span(d time.Duration) string {
	text := max(d, 0).Round(time.Second).String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// briefly is span with the fractions of a time that is short.
func briefly(d time.Duration) string {
	if d < 10*time.Second {
		return strconv.FormatFloat(float64(d.Round(10*time.Millisecond))/float64(time.Second), 'f', -1, 64) + "s"
	}
	return span(d)
}

func timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

// phrases is a list for people.
type phrases []string

func (p *phrases) add(applies bool, text string) {
	if applies {
		*p = append(*p, text)
	}
}

func (p *phrases) String() string { return strings.Join(*p, ", ") }

func describeResources(r resources.Request) string {
	parts := phrases{plural(max(r.PPN, 1), "core")}
	parts.add(r.Ranks > 1, plural(r.Ranks, "rank"))
	parts.add(r.Memory > 0, r.Memory.String()+" memory")
	parts.add(r.Disk > 0, r.Disk.String()+" disk")
	parts.add(r.GPU.Count > 0, plural(r.GPU.Count, strings.Join(strings.Fields(string(r.GPU.Mode)+" "+r.GPU.Type+" GPU"), " ")))
	if r.GPU.Memory > 0 {
		parts[len(parts)-1] += " of at least " + r.GPU.Memory.String()
	}
	if r.Nodes > 1 {
		parts[len(parts)-1] += " on each of " + plural(r.Nodes, "node")
	}
	parts.add(r.Mode != "", string(r.Mode))
	parts.add(len(r.Features) > 0, "with "+strings.Join(r.Features, " and "))
	parts.add(r.Walltime > 0, "for "+span(r.Walltime))
	return parts.String()
}

// reason says why a job waits or why it failed.
func reason(s executor.Status) string {
	cause := string(s.Cause)
	if s.Cause == executor.Exited {
		cause = fmt.Sprintf("exit code %d", s.ExitCode)
	}
	if s.Blocked {
		cause = "blocked by " + cause
	}
	if cause == "" || s.Message == "" {
		return cause + s.Message
	}
	return cause + ": " + s.Message
}

// outcome is the state with its reason.
func outcome(s executor.Status) string {
	if why := reason(s); why != "" {
		return fmt.Sprintf("%s (%s)", s.State, why)
	}
	return string(s.State)
}

func ended(c executor.Counts) int { return c.Succeeded + c.Failed + c.Canceled }
func total(c executor.Counts) int { return ended(c) + c.Pending + c.Running }

func describeCounts(c executor.Counts) string {
	if total(c) == 0 {
		return ""
	}
	text := fmt.Sprintf("%d/%d done", c.Succeeded+c.Failed, total(c))
	for _, part := range []struct {
		n     int
		state executor.State
	}{{c.Failed, executor.Failed}, {c.Canceled, executor.Canceled}, {c.Running, executor.Running}} {
		if part.n > 0 {
			text += fmt.Sprintf(", %d %s", part.n, part.state)
		}
	}
	return text
}

// runTime is empty for a job that never started.
func runTime(s executor.Status) string {
	switch {
	case s.Started.IsZero():
		return ""
	case s.Ended.IsZero():
		return span(time.Since(s.Started))
	}
	return span(s.Ended.Sub(s.Started))
}

// roughly writes a measured size for people, as in "1.5G", or nothing if it is unknown.
func roughly(b resources.Bytes) string {
	if b == 0 {
		return ""
	}
	size, unit := float64(b)/float64(resources.MiB), 0
	for ; size >= 1024 && unit < 2; unit++ {
		size /= 1024
	}
	return strings.TrimSuffix(strconv.FormatFloat(size, 'f', 1, 64), ".0") + "MGT"[unit:unit+1]
}

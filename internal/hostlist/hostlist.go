// Package hostlist reads and writes lists of nodes as Slurm and pdsh do: "c[01-03,07],g1".
package hostlist

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Most is how many names a list may stand for.
const Most = 100_000

var (
	item     = regexp.MustCompile(`(?:\[[^\]]*\]|[^,])+`)
	name     = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.-]*$`)
	span     = regexp.MustCompile(`^(\d{1,9})(?:-(\d{1,9}))?$`)
	numbered = regexp.MustCompile(`^(.*?)(\d{1,9})$`)
)

// Expand returns the names in the lists, each once and in order. It reports whether all could be read.
func Expand(lists ...string) (names []string, ok bool) {
	var open []string
	for _, list := range lists {
		items := item.FindAllString(list, -1)
		if open = append(open, items...); len(items) == 0 {
			return nil, false
		}
	}
	for len(open) > 0 {
		text := strings.TrimSpace(open[len(open)-1])
		open = open[:len(open)-1]
		before, rest, found := strings.Cut(text, "[")
		if !found {
			if names = append(names, text); !name.MatchString(text) || len(text) > 255 {
				return nil, false
			}
			continue
		}
		spans, after, closed := strings.Cut(rest, "]")
		for part := range strings.SplitSeq(spans, ",") {
			m := span.FindStringSubmatch(part)
			if m == nil || !closed || len(before)+len(after) > 255 {
				return nil, false
			}
			first, _ := strconv.Atoi(m[1])
			last, _ := strconv.Atoi(cmp.Or(m[2], m[1]))
			if last < first || len(names)+len(open)+last-first >= Most {
				return nil, false
			}
			for n := first; n <= last; n++ {
				open = append(open, fmt.Sprintf("%s%0*d%s", before, len(m[1]), n, after))
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), true
}

// Join writes names as one list, with ranges for those that count up.
func Join(names []string) string {
	sorted := slices.SortedFunc(slices.Values(names), func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
	sorted = slices.Compact(sorted)
	var items []string
	for len(sorted) > 0 {
		text, run := sorted[0], 1
		if m := numbered.FindStringSubmatch(text); m != nil {
			first, _ := strconv.Atoi(m[2])
			for run < len(sorted) && sorted[run] == fmt.Sprintf("%s%0*d", m[1], len(m[2]), first+run) {
				run++
			}
			if run > 1 {
				text = fmt.Sprintf("%s[%s-%0*d]", m[1], m[2], len(m[2]), first+run-1)
			}
		}
		items, sorted = append(items, text), sorted[run:]
	}
	return strings.Join(items, ",")
}

package executor

import (
	"errors"
	"fmt"
	"strings"

	"github.com/muster/muster/internal/refusal"
	"github.com/muster/muster/resources"
)

// problems collects what is wrong with a job, up to maxProblems, so that it can be fixed in one go.
type problems struct{ refusal.List }

func (p *problems) add(err error) {
	if !p.full() {
		p.Add(err)
	}
}

func (p *problems) invalid(field, problem, hint string) { p.add(refusal.Invalid(field, problem, hint)) }

func (p *problems) full() bool { return len(p.List) >= maxProblems }

// atMost reports whether n is within the limit, and complains if not.
func (p *problems) atMost(field string, n, limit int, unit, hint string) bool {
	if n > limit {
		p.invalid(field, fmt.Sprintf("%d %s is over the limit of %d", n, unit, limit), hint)
	}
	return n <= limit
}

// word checks text that must pass through a system call. It never quotes the text, which may be secret.
func (p *problems) word(field, text string, limit int) {
	if p.atMost(field, len(text), limit, "bytes", "put the data in a file and pass its path") && strings.Contains(text, "\x00") {
		p.invalid(field, "holds a NUL byte, which no program can be given", "remove it, or encode the data")
	}
}

// within takes over the problems of a part of the job, under that part's name.
func (p *problems) within(prefix string, part problems) {
	for _, err := range part.List {
		if e, ok := errors.AsType[*resources.Error](err); ok && !p.full() {
			e.Field = prefix + e.Field
			p.Add(e)
		}
	}
}

package batchtest

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	logtype "google.golang.org/genproto/googleapis/logging/type"
)

// maxFilter is Cloud Logging's limit. Batch documents none.
const maxFilter = 20000

// predicate tests an item, given the lookup of its fields.
type predicate func(field func(name string) (string, bool)) bool

var filterToken = regexp.MustCompile(`"[^"\\]*"|[<>]=?|[\w.-]+|\S`)

// filterParser reads comparisons joined by AND, OR, NOT and brackets. As in Google's filters, OR binds tighter than AND.
type filterParser struct {
	tokens []string
	fields []string
	bad    bool
}

// parseFilter accepts labels and the given fields.
func parseFilter(text string, fields ...string) (predicate, error) {
	p := &filterParser{tokens: filterToken.FindAllString(text, -1), fields: fields}
	if len(p.tokens) == 0 {
		return func(func(string) (string, bool)) bool { return true }, nil
	}
	matches := p.conjunction()
	if p.bad || len(p.tokens) > 0 || len(text) > maxFilter {
		return nil, invalid("invalid filter %q", text)
	}
	return matches, nil
}

func (p *filterParser) next() string {
	if len(p.tokens) == 0 {
		p.bad = true
		return ""
	}
	token := p.tokens[0]
	p.tokens = p.tokens[1:]
	return token
}

func (p *filterParser) accept(token string) bool {
	return len(p.tokens) > 0 && p.tokens[0] == token && p.next() == token
}

// series reads terms joined by an operator, whose result is decided by the first term that gives decisive.
func (p *filterParser) series(operator string, decisive bool, term func() predicate) predicate {
	terms := []predicate{term()}
	for p.accept(operator) {
		terms = append(terms, term())
	}
	return func(field func(string) (string, bool)) bool {
		return slices.ContainsFunc(terms, func(t predicate) bool { return t(field) == decisive }) == decisive
	}
}

func (p *filterParser) conjunction() predicate {
	return p.series("AND", false, func() predicate { return p.series("OR", true, p.comparison) })
}

func (p *filterParser) comparison() predicate {
	if p.accept("NOT") {
		inner := p.comparison()
		return func(field func(string) (string, bool)) bool { return !inner(field) }
	}
	if p.accept("(") {
		inner := p.conjunction()
		p.bad = !p.accept(")") || p.bad
		return inner
	}
	name, operator, want := p.next(), p.next(), strings.Trim(p.next(), `"`)
	if !strings.HasPrefix(name, "labels.") && !slices.Contains(p.fields, name) ||
		!slices.Contains([]string{"=", ":", "<", ">="}, operator) {
		p.bad = true
	}
	return func(field func(string) (string, bool)) bool {
		got, ok := field(name)
		switch operator {
		case ":":
			return ok && strings.Contains(got, want)
		case "<":
			return ok && compareField(name, got, want) < 0
		case ">=":
			return ok && compareField(name, got, want) >= 0
		}
		return ok && got == want
	}
}

func compareField(name, a, b string) int {
	if name == "severity" {
		return cmp.Compare(logtype.LogSeverity_value[a], logtype.LogSeverity_value[b])
	}
	first, _ := time.Parse(time.RFC3339Nano, a)
	second, _ := time.Parse(time.RFC3339Nano, b)
	return first.Compare(second)
}

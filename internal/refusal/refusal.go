// Package refusal builds the errors with which a request is refused. Each names the field, the problem and the fix.
package refusal

import (
	"errors"

	"github.com/muster/muster/resources"
)

// Invalid refuses what is wrong anywhere.
func Invalid(field, problem, hint string) error {
	return &resources.Error{Kind: resources.ErrInvalid, Field: field, Problem: problem, Hint: hint}
}

// Unsupported refuses what this backend cannot express.
func Unsupported(field, problem, hint string) error {
	return &resources.Error{Kind: resources.ErrUnsupported, Field: field, Problem: problem, Hint: hint}
}

// Unsatisfiable refuses what this site can never run.
func Unsatisfiable(field, problem, hint string) error {
	return &resources.Error{Kind: resources.ErrUnsatisfiable, Field: field, Problem: problem, Hint: hint}
}

// List collects refusals, so that all of them are reported at once. The zero value is empty.
type List []error

// Invalid adds an [Invalid] refusal.
func (l *List) Invalid(field, problem, hint string) { l.Add(Invalid(field, problem, hint)) }

// Unsupported adds an [Unsupported] refusal.
func (l *List) Unsupported(field, problem, hint string) { l.Add(Unsupported(field, problem, hint)) }

// Add adds an error, or each of those that it joins. It ignores nil.
func (l *List) Add(err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		*l = append(*l, joined.Unwrap()...)
	} else if err != nil {
		*l = append(*l, err)
	}
}

// Err joins the refusals. It is nil if there are none.
func (l List) Err() error { return errors.Join(l...) }

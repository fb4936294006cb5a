// Package qsubopt knows the options of qsub, for Torque and for PBS Pro, and the lists that their values hold.
package qsubopt

import (
	"errors"
	"strings"

	"github.com/muster/muster/internal/getopt"
	"github.com/muster/muster/internal/suggest"
	"github.com/muster/muster/resources"
)

// Dialect has the values of pbs.Dialect.
type Dialect string

// The dialects.
const (
	Torque Dialect = "torque"
	Pro    Dialect = "pbspro"
)

// Table returns the options of the dialect's qsub.
func Table(d Dialect) getopt.Table {
	withValue, without := "aAcCejJklmMNopPqrRSuvW", "fhIVXz"
	if d == Torque {
		withValue, without = "aAbcCdDeFijJkKlLmMNopPqrStTuvwW", "EfhInVxXz"
	}
	t := getopt.Table{Command: "qsub"}
	for _, letter := range []byte(withValue) {
		t.Defs = append(t.Defs, getopt.Def{Short: letter, Arity: getopt.Required})
	}
	for _, letter := range []byte(without) {
		t.Defs = append(t.Defs, getopt.Def{Short: letter})
	}
	return t
}

// Parse reads a list of qsub options, such as a job's native ones. Each comes back with its letter as Name, whether
// it was written "-lmem=1gb", "-l mem=1gb" or "-Vl mem=1gb". The errors are *resources.Error, whose Field is the
// option or empty.
func Parse(d Dialect, args []string) ([]getopt.Option, error) {
	options, errs := Table(d).Only(args)
	for _, o := range options {
		if o.Unknown {
			errs = append(errs, LongOption(o))
		}
	}
	return options, errors.Join(errs...)
}

// LongOption is the error for an option with two dashes.
func LongOption(o getopt.Option) error {
	return &resources.Error{Kind: resources.ErrInvalid, Field: o.Flag(), Line: o.Line,
		Problem: "qsub has no long options", Hint: `write one dash and a letter, as in "-l walltime=01:00:00"`}
}

// Setting is one name=value of a list.
type Setting struct {
	Name     string
	Value    string // as written, with any quotes
	HasValue bool
}

func (s Setting) String() string {
	if s.HasValue {
		return s.Name + "=" + s.Value
	}
	return s.Name
}

// Settings splits the value of -l or -v at its commas, except those in quotes or brackets. Its error never repeats
// a value, which for -v may be a secret.
func Settings(list string) ([]Setting, error) {
	items, balanced := getopt.SplitList(list, ',', getopt.QuotesAndBrackets)
	if !balanced {
		return nil, errors.New("a quote or bracket is not closed")
	}
	settings := make([]Setting, len(items))
	for i, item := range items {
		if settings[i] = setting(item); settings[i].Name == "" {
			return nil, errors.New("the list has an empty item, as after a stray comma or a space")
		}
	}
	return settings, nil
}

// Attributes splits the value of -W, where an item without "=" goes on with the value before it.
func Attributes(list string) ([]Setting, error) {
	items, err := Settings(list)
	var settings []Setting
	for _, item := range items {
		if last := len(settings) - 1; last >= 0 && !item.HasValue {
			settings[last].Value += "," + item.Name
		} else {
			settings = append(settings, item)
		}
	}
	return settings, err
}

// Chunks splits the value of nodes= or select= into its "+" parts, and those at their colons. A leading count or
// host name is a Setting with no value.
func Chunks(spec string) ([][]Setting, error) {
	parts, _ := getopt.SplitList(getopt.Unquote(spec), '+', getopt.Quotes)
	chunks := make([][]Setting, len(parts))
	for i, part := range parts {
		items, _ := getopt.SplitList(part, ':', getopt.Quotes)
		for _, item := range items {
			s := setting(item)
			if s.Name == "" {
				return nil, errors.New(suggest.Quote(spec) + ` has an empty part, as after a stray ":" or "+"`)
			}
			chunks[i] = append(chunks[i], s)
		}
	}
	return chunks, nil
}

func setting(item string) Setting {
	name, value, hasValue := strings.Cut(item, "=")
	return Setting{strings.TrimSpace(name), strings.TrimSpace(value), hasValue}
}

// Unquote removes one pair of quotes from around a value.
func Unquote(value string) string { return getopt.Unquote(value) }

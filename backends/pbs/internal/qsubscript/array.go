package qsubscript

import (
	"strconv"
	"strings"

	"github.com/muster/muster/internal/directive"
	"github.com/muster/muster/internal/getopt"
	"github.com/muster/muster/internal/suggest"
)

func (r *reader) array() {
	letter, variable, hint := "J", "PBS_ARRAY_INDEX", `write one range of two or more, like "0-99", "0-99:2" or "0-99%10"`
	if r.torque() {
		letter, variable, hint = "t", "PBS_ARRAYID", `write it like "0-99", "1,3,7" or "0-99%10"`
		if o, ok := r.last["J"]; ok && r.last["P"].Value == "" {
			r.Invalid(o, "is PBS Pro's option for an array", "Torque's is -t")
		}
	}
	o, ok := r.last[letter]
	if !ok {
		if r.throttle.Name != "" {
			r.Invalid(r.throttle, "max_run_subjobs needs an array", "add -J, or remove it")
		}
		return
	}
	if r.throttle.Name != "" {
		o.Value += "%" + r.throttle.Value
	}
	a, ok := directive.ReadArray(o, hint, &r.Problems)
	if !ok || !r.arrayInDialect(o, hint) {
		return
	}
	r.job.Tasks = a.Tasks(variable, nil)
	if a.Throttle > 0 {
		r.keep(o, "%"+strconv.Itoa(a.Throttle))
	}
}

// arrayInDialect refuses the forms that only the other dialect has.
func (r *reader) arrayInDialect(o getopt.Option, hint string) bool {
	first, rest, isRange := strings.Cut(o.Value, "-")
	last := rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789"))]
	switch {
	case r.torque() && strings.Contains(o.Value, ":"):
		r.Invalid(o, "Torque's arrays have no step", "list the indices, or multiply the index in the script")
	case r.torque():
		return true
	case strings.Contains(o.Value, ",") || !isRange || directive.Number(first) == directive.Number(last):
		r.Invalid(o, "PBS Pro refuses "+suggest.Quote(o.Value), hint)
	case r.last["r"].Value == "n":
		r.Invalid(r.last["r"], "PBS Pro refuses an array that cannot be run again", "remove it")
	default:
		return true
	}
	return false
}

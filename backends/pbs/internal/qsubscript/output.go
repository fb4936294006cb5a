package qsubscript

import (
	"regexp"

	"github.com/muster/muster/internal/getopt"
)

// varyingPath matches a path that is not simply a file's: one with a variable, an index or a host, or a directory's.
var varyingPath = regexp.MustCompile(`[$:]|^~|\^array_index\^|(^|/)\.{0,2}$`)

// output reads -o, -e and -j. They become Stdout and Stderr if they name the same files in every run.
func (r *reader) output() {
	stdout, stderr, join := r.last["o"], r.last["e"], r.last["j"]
	switch join.Value {
	case "oe":
		stderr = stdout
	case "eo":
		stdout = stderr
	default:
		join = getopt.Option{}
	}
	literal := r.job.Tasks == nil && (join.Name == "" || stdout.Value != "")
	for _, o := range []getopt.Option{stdout, stderr} {
		literal = literal && (o.Value == "" || !varyingPath.MatchString(o.Value))
	}
	if literal {
		r.job.Stdout, r.job.Stderr = stdout.Value, stderr.Value
		return
	}
	if join.Name != "" {
		stderr = join
	}
	for _, o := range []getopt.Option{stdout, stderr} {
		if o.Value != "" {
			r.keep(o, o.Value)
		}
	}
}

// Package qsubscript turns the directives of a Torque or PBS Pro script, or a qsub command line, into a job.
package qsubscript

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/backends/pbs/internal/qsubopt"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/directive"
	"github.com/muster/muster/internal/getopt"
	"github.com/muster/muster/internal/suggest"
	"github.com/muster/muster/resources"
)

var syntax = directive.Syntax{
	Command:       "qsub",
	Prefixes:      []string{"#PBS"},
	Indented:      true,
	Continued:     true,
	ColonComments: true,
}

// reader holds one script or command line on its way to a job.
type reader struct {
	directive.Problems
	dialect  qsubopt.Dialect
	table    getopt.Table
	options  []getopt.Option
	last     map[string]getopt.Option // of each letter: the one that counts
	limits   map[string]limit         // the items of every -l, by name
	unread   []string                 // the names of those that no field has taken yet, in order
	source   map[string]getopt.Option // what set each field of the request
	throttle getopt.Option            // from -W max_run_subjobs
	job      executor.Job
	native   []string

	reading    directive.Reading
	limitBytes int // the size of every -l so far
}

func newReader(d qsubopt.Dialect) *reader {
	r := &reader{dialect: d, table: qsubopt.Table(d),
		last: map[string]getopt.Option{}, limits: map[string]limit{}, source: map[string]getopt.Option{}}
	if d != qsubopt.Torque && d != qsubopt.Pro {
		r.Include(&resources.Error{Kind: resources.ErrInvalid, Field: "Dialect", Problem: suggest.Quote(string(d)) + " is not a dialect",
			Hint: suggest.Hint(string(d), []string{string(qsubopt.Torque), string(qsubopt.Pro)})})
	}
	return r
}

func (r *reader) torque() bool { return r.dialect == qsubopt.Torque }

// Script is pbs.ParseScript.
func Script(d qsubopt.Dialect, script string) (executor.Job, error) {
	r := newReader(d)
	script, _ = directive.Clean(script, &r.Problems)
	if r.Any() {
		return executor.Job{}, r.Err()
	}
	header := syntax.Read(script, &r.Problems)
	for _, words := range header.Directives {
		r.directive(words)
	}
	if line, ok := header.Comment("#SBATCH"); ok && len(header.Directives) == 0 {
		r.Invalid(directive.At(line.Number), "qsub ignores #SBATCH lines, and there is no #PBS line", "read the script as one for Slurm")
	}
	r.job.Script = withInterpreter(script, r.last["S"].Value)
	return r.finish()
}

// withInterpreter puts the script's interpreter on its first line, the only place where Job.Script looks for it.
func withInterpreter(script, shellOption string) string {
	if shell, _, _ := strings.Cut(shellOption, "@"); shell != "" && !strings.HasPrefix(script, "#!") {
		return "#!" + shell + "\n" + script
	}
	// Under PBS such a script works, as the login shell runs it.
	if trimmed := strings.TrimLeft(script, " \t\n"); strings.HasPrefix(trimmed, "#!/") || strings.HasPrefix(trimmed, "#! /") {
		return trimmed
	}
	return script
}

// Args is pbs.ParseArgs.
func Args(d qsubopt.Dialect, args []string) (executor.Job, error) { return newReader(d).args(args) }

// Again reads what a job has kept of its script's options.
func Again(job executor.Job) (reading directive.Reading, err error) {
	r := newReader(qsubopt.Dialect(job.Written.Scheduler))
	r.reading.Job, err = r.args(job.Written.Options)
	r.reading.Options = r.options
	return r.reading, err
}

// loose records an option that leaves it to the server how the job is spread over nodes.
func (r *reader) loose(o getopt.Option, problem, hint string) {
	r.Inexact(o, problem, hint)
	r.reading.LooseShape = true
}

func (r *reader) args(args []string) (executor.Job, error) {
	words, _ := directive.Arguments(args, &r.Problems)
	if r.Any() {
		return executor.Job{}, r.Err()
	}
	if len(words) > 0 && words[0].Text == "qsub" {
		words = words[1:]
	}
	if dashes := slices.IndexFunc(words, func(w getopt.Word) bool { return w.Text == "--" }); dashes >= 0 {
		for _, w := range words[dashes+1:] {
			r.job.Command = append(r.job.Command, w.Text)
		}
		words = words[:dashes]
	}
	if !directive.Typed(words, &r.Problems) {
		return executor.Job{}, r.Err()
	}
	// qsub takes options after the script's name too.
	for rest, sound := r.scan(words); len(rest) > 0 && sound; rest, sound = r.scan(rest[1:]) {
		if r.job.Command != nil || strings.Contains(rest[0].Text, "=") {
			r.stray(rest[0])
			break
		}
		r.job.Command = []string{rest[0].Text}
	}
	return r.finish()
}

func (r *reader) directive(words []getopt.Word) {
	if r.torque() && strings.HasPrefix(words[0].Text, "_") {
		return // a comment about a variable, "#PBS_O_WORKDIR is ...", which Torque skips
	}
	words, comment := directive.CutComment(words)
	if len(comment) > 0 {
		at := directive.At(comment[0].Line)
		const hint = "move the comment to a line of its own"
		if !r.torque() {
			r.Invalid(at, "PBS Pro refuses a comment after a directive", hint)
		} else if i := slices.IndexFunc(comment, func(w getopt.Word) bool { return getopt.IsOption(w.Text) }); i >= 0 {
			r.Invalid(at, fmt.Sprintf("Torque knows no comments after a directive, and would act on the %s in this one",
				suggest.Quote(comment[i].Text[:2])), hint)
		}
	}
	if rest, sound := r.scan(words); len(rest) > 0 && sound {
		r.stray(rest[0])
	}
}

// stray reports a word that is neither an option nor a value.
func (r *reader) stray(w getopt.Word) {
	name, _, hasValue := strings.Cut(w.Text, "=")
	shown, hint := suggest.Quote(name), "quote a value that has spaces, and leave none in a list"
	if o, ok := r.last["v"]; ok && o.Line == w.Line {
		shown = "a word" // it may be a piece of a secret
	} else if hasValue && name != "" {
		hint = "write -l before it, or join it to the list before it with a comma"
	}
	effect := "qsub refuses"
	if r.torque() && w.Line > 0 {
		effect = "Torque silently skips"
	}
	r.Invalid(directive.At(w.Line), effect+" "+shown+", which is neither an option nor a value", hint)
}

// scan adds the options at the start of words. If one is unsound, the words after it mean little.
func (r *reader) scan(words []getopt.Word) (rest []getopt.Word, sound bool) {
	options, rest, errs := r.table.Scan(words)
	if r.Full() || r.otherDialect(words) {
		return rest, false
	}
	r.Include(errs...)
	sound = len(errs) == 0
	for _, o := range options {
		if r.Full() || !r.plausible(o) || (o.Name == "l" && !r.addLimits(o)) {
			sound = false
			continue
		}
		r.options, r.last[o.Name] = append(r.options, o), o
	}
	return rest, sound
}

// otherDialect reports Torque's -t where PBS Pro wants -J, which is more than that there is no such option.
func (r *reader) otherDialect(words []getopt.Word) bool {
	if r.torque() || len(words) == 0 || words[0].Text != "-t" {
		return false
	}
	r.Invalid(getopt.Option{Name: "t", Line: words[0].Line}, "is Torque's option for an array", "PBS Pro's is -J")
	return true
}

func (r *reader) finish() (executor.Job, error) {
	r.job.Name = r.last["N"].Value
	r.job.Account = r.last["A"].Value
	r.job.Queue = r.last["q"].Value
	r.job.Dir = r.last["d"].Value
	r.job.Grace = directive.Duration("", "", "", r.last["K"].Value)
	r.passOn()
	r.environment()
	if r.job.Name != "" && directive.Mentions(r.job.Script, "PBS_JOBNAME") {
		directive.SetVariable(&r.job, "PBS_JOBNAME", r.job.Name) // the server knows the job by another name
	}
	r.array()
	r.output()
	r.request()
	if r.Any() {
		return executor.Job{}, r.Err()
	}
	if len(r.native) > 0 {
		r.job.Native = map[string][]string{string(r.dialect): r.native}
	}
	r.job.Written = r.Written(string(r.dialect), r.options)
	return r.job, nil
}

// passOn keeps the options that become no field of the job.
func (r *reader) passOn() {
	modelled := "AJNVejloqv"
	if r.torque() {
		modelled = "AEKNVdejlnoqtv"
	}
	for _, o := range r.options {
		switch {
		case o.Name == "W":
			r.attributes(o)
		case !strings.Contains(modelled, o.Name):
			r.keep(o, o.Value)
		}
	}
}

// keep adds an option to the native ones, with the given value.
func (r *reader) keep(o getopt.Option, value string) {
	o.Value = value
	r.native = append(r.native, o.Args()...)
}

package directive

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/getopt"
	"github.com/muster/muster/resources"
)

// maxProblems keeps a file that is no job script from producing a report as long as itself.
const maxProblems = 50

// Problems collects what is wrong with a script or a command line. The zero value is empty.
type Problems struct {
	list []*resources.Error
	// Exact makes a problem of what is inexact, for a job that its scheduler cannot be given as it was written.
	Exact   bool
	inexact string
}

// Inexact records that the option is valid, and that the model can hold only the least that it asks for.
func (p *Problems) Inexact(o getopt.Option, problem, hint string) {
	if p.Exact {
		p.Unsupported(o, problem, hint)
	} else if p.inexact == "" {
		p.inexact = fmt.Sprintf("%s: %s: %s", o.Flag(), problem, hint)
	}
}

// Written returns the options as a job keeps them.
func (p *Problems) Written(scheduler string, options []getopt.Option) executor.Written {
	w := executor.Written{Scheduler: scheduler, Inexact: p.inexact}
	for _, o := range options {
		w.Options = append(w.Options, o.Args()...)
	}
	return w
}

// Reading is a parsed job, and what its own backend needs to know beside it.
type Reading struct {
	executor.Job
	Options     []getopt.Option
	LooseShape  bool     // Resources has only a part of the job's nodes, cores or GPUs
	Cores, GPUs int      // in all, where the shape is loose and they are known
	Inherited   []string // the variables that are passed on by name
	Login       bool     // the job starts in the user's login environment, and not in the submitter's
}

// SameShape reports whether a request has the nodes, cores, ranks and GPUs that were read.
func (r Reading) SameShape(other resources.Request) bool {
	spec, _ := r.Resources.Validate()
	read := spec.Request()
	return read.Nodes == other.Nodes && read.PPN == other.PPN && read.Ranks == other.Ranks && read.GPU == other.GPU
}

// Invalid records that the scheduler would refuse the option, or not do what it says.
func (p *Problems) Invalid(o getopt.Option, problem, hint string) {
	p.option(resources.ErrInvalid, o, problem, hint)
}

// Unsupported records that the option is valid but has no meaning in the model.
func (p *Problems) Unsupported(o getopt.Option, problem, hint string) {
	p.option(resources.ErrUnsupported, o, problem, hint)
}

// At stands for a line in place of an option, for a problem that belongs to none.
func At(line int) getopt.Option { return getopt.Option{Line: line} }

func (p *Problems) option(kind error, o getopt.Option, problem, hint string) {
	e := &resources.Error{Kind: kind, Problem: problem, Hint: hint, Line: o.Line}
	if o.Name != "" {
		e.Field = o.Flag()
	}
	p.Include(e)
}

// Include records errors that are each a *resources.Error.
func (p *Problems) Include(errs ...error) {
	for _, err := range errs {
		if e, ok := errors.AsType[*resources.Error](err); ok && !p.Full() {
			p.list = append(p.list, e)
		}
	}
}

// Validate records what is wrong with a parsed request, each problem against the option that set its field.
func (p *Problems) Validate(r resources.Request, source func(field string) getopt.Option) {
	_, err := r.Validate()
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return
	}
	for _, err := range joined.Unwrap() {
		if e, ok := errors.AsType[*resources.Error](err); ok {
			// Validate's hints are for people who write Go.
			hint := e.Hint
			if strings.HasPrefix(e.Field, "GPU.Type") || e.Field == "Features" {
				hint = "check its spelling and the separators around it"
			}
			p.Invalid(source(e.Field), e.Field+" "+e.Problem, hint)
		}
	}
}

// Any reports whether there is a problem. What follows from several options is judged only if there is none.
func (p *Problems) Any() bool { return len(p.list) > 0 }

// Full reports whether further problems would be discarded, so that looking for them is wasted.
func (p *Problems) Full() bool { return len(p.list) >= maxProblems }

// Err joins the problems in the order of their lines.
func (p *Problems) Err() error {
	slices.SortStableFunc(p.list, func(a, b *resources.Error) int { return cmp.Compare(a.Line, b.Line) })
	errs := make([]error, len(p.list))
	for i, e := range p.list {
		errs[i] = e
	}
	return errors.Join(errs...)
}

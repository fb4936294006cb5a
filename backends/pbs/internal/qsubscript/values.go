package qsubscript

import (
	"regexp"
	"slices"
	"strings"

	"github.com/muster/muster/backends/pbs/internal/qsubopt"
	"github.com/muster/muster/internal/directive"
	"github.com/muster/muster/internal/getopt"
	"github.com/muster/muster/internal/suggest"
)

// form is the values that an option takes on each dialect.
type form struct {
	torque, pro *regexp.Regexp
	hint        string
}

func newForm(torque, pro, hint string) form {
	return form{regexp.MustCompile(`^(?:` + torque + `)$`), regexp.MustCompile(`^(?:` + pro + `)$`), hint}
}

func sameForm(pattern, hint string) form { return newForm(pattern, pattern, hint) }

var forms = map[string]form{
	"a": sameForm(`(\d\d){2,6}(\.\d\d)?`, "write [[[[CC]YY]MM]DD]hhmm[.SS]"),
	"j": sameForm(`oe|eo|n`, `write "oe", "eo" or "n"`),
	"k": newForm(`o|e|oe|eo|n`, `[oed]+|n`, `write "oe", "o", "e" or "n"`),
	"K": sameForm(`0*[1-9]\d{0,4}`, "write a number of seconds"),
	"m": newForm(`[abef]+|n|p`, `j?[abe][abej]*|n`, `write some of the letters "abe", or "n"`),
	"M": sameForm(`[^\s,]+(, ?[^\s,]+)*`, "write addresses, with commas between them"),
	"N": newForm(`[!-~]{1,256}`, `[A-Za-z0-9+_.-]{1,230}`, "use letters, digits and - _ . +"),
	"p": sameForm(`[-+]?0*(\d{1,3}|10[01]\d|102[0-3])|-1024`, "write a number from -1024 to 1023"),
	"q": sameForm(`[^\s,]*`, "name one queue"),
	"r": sameForm(`[yn]`, `write "y" or "n"`),
	"R": sameForm(`[oe]{1,2}`, `write "o", "e" or "oe"`),
	"S": sameForm(`/[^\s]+`, "write the shell's full path, such as /bin/bash"),
}

// plausible reports whether the option can be what was meant, taken by itself.
func (r *reader) plausible(o getopt.Option) bool {
	f, checked := forms[o.Name]
	pattern := f.pro
	if r.torque() {
		pattern = f.torque
	}
	switch {
	case o.Unknown:
		r.Include(qsubopt.LongOption(o))
	case !o.HasValue:
		return true
	case strings.HasPrefix(o.Value, "="):
		r.Invalid(o, `the value would start with "="`, "put a space between the option and its value")
	case len(o.Value) == 2 && o.Value[0] == '-' && o.Name != "p" && o.Name != "F":
		r.Invalid(o, "has no value, and would take the next option for it", "give it one")
	case r.unexpanded(o) && !syntax.Literal(o, &r.Problems):
	case checked && !pattern.MatchString(o.Value):
		r.Invalid(o, "qsub refuses "+suggest.Quote(o.Value), f.hint)
	case o.Name == "L":
		r.Unsupported(o, "places tasks on any number of nodes", "use -l nodes=N:ppn=C")
	case o.Name == "F":
		r.Unsupported(o, "a script has no arguments of its own", `set them in the script with "set --", or use Job.Tasks`)
	default:
		return true
	}
	return false
}

// unexpanded reports whether a shell variable in the value would quietly do harm. Torque expands those in -o and -e.
func (r *reader) unexpanded(o getopt.Option) bool {
	switch o.Name {
	case "A", "N", "d", "l", "q", "t", "J", "v", "w":
		return true
	case "e", "o":
		return !r.torque()
	}
	return false
}

var (
	knownAttributes = strings.Fields(`depend group_list stagein stageout umask block sandbox interactive job_radix
		fault_tolerant run_count max_run_subjobs tolerate_node_failures release_nodes_on_stageout`)
	dependency = regexp.MustCompile(`^(on:\d+|synccount:\d+|(syncwith|runone|(after|before)(start|ok|notok|any)?(array)?)(:\d[^\s:,$]*(\\:\d+)?)+)$`)
)

// attributes reads -W. Any attribute of a job may be set with it, so only a near miss is refused.
func (r *reader) attributes(o getopt.Option) {
	settings, err := qsubopt.Attributes(o.Value)
	if err != nil {
		r.Invalid(o, err.Error(), "write name=value")
	}
	for _, s := range settings {
		meant, slip := suggest.Slip(s.Name, knownAttributes)
		switch {
		case r.Full():
		case !s.HasValue && !r.torque():
			r.Invalid(o, suggest.Quote(s.Name)+" has no value", "write name=value")
		case slip && meant != s.Name:
			r.Invalid(o, "there is no attribute "+suggest.Quote(s.Name), suggest.Hint(s.Name, []string{meant}))
		case s.Name == "depend" && slices.ContainsFunc(strings.Split(s.Value, ","), func(d string) bool { return !dependency.MatchString(d) }):
			r.Invalid(o, "qsub refuses the dependency "+suggest.Quote(s.Value), `write a type and job numbers, as in "afterok:123:124"`)
		case s.Name == "max_run_subjobs" && !r.torque():
			r.throttle = getopt.Option{Name: o.Name, Value: s.Value, Line: o.Line}
		default:
			r.keep(o, s.String())
		}
	}
}

// environment reads -V and -v. Without them, a job has none of the submitter's variables.
func (r *reader) environment() {
	_, r.job.InheritEnv = r.last["V"]
	earlier := false
	for _, o := range r.options {
		if o.Name != "v" {
			continue
		}
		if earlier && !r.torque() {
			r.Invalid(o, "replaces the earlier -v, whose variables would be lost", "join the two lists with a comma")
		}
		earlier = true
		settings, err := qsubopt.Settings(o.Value)
		if err != nil {
			r.Invalid(o, err.Error(), "write NAME=value,NAME=value")
		}
		variables := make([]directive.Variable, len(settings))
		for i, s := range settings {
			variables[i] = directive.Variable{Name: s.Name, Value: getopt.Unquote(s.Value), HasValue: s.HasValue}
		}
		r.reading.Inherited = directive.Export(&r.job, o, variables, "-V", &r.Problems)
	}
}

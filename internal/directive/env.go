package directive

import (
	"slices"
	"strings"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/getopt"
	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/internal/suggest"
)

// alwaysPassed are the variables that a job gets from its submitter even without InheritEnv.
var alwaysPassed = []string{"PATH", "HOME", "USER", "LANG"}

// Variable is an item of a list of variables to export. Without a value, it asks for the submitter's.
type Variable struct {
	Name, Value string
	HasValue    bool
}

// Export adds the variables of option o to a job whose InheritEnv is settled. passAll is the option that would set
// that. It returns the names that are to be inherited. No message repeats a value, or what may be a piece of one.
func Export(job *executor.Job, o getopt.Option, variables []Variable, passAll string, p *Problems) (inherited []string) {
	afterValue := false
	for _, v := range variables {
		switch {
		case !shell.IsName(v.Name):
			p.Invalid(o, "an item of the list is not NAME or NAME=value", "set a value that holds a comma in the script itself")
		case v.HasValue:
			SetVariable(job, v.Name, v.Value)
			afterValue = true
		case job.InheritEnv:
		case slices.Contains(alwaysPassed, v.Name):
			inherited = append(inherited, v.Name)
		default:
			inherited = append(inherited, v.Name)
			name := suggest.Quote(v.Name)
			if afterValue {
				name = "a variable of the list"
			}
			p.Inexact(o, name+" has no value, and only its own scheduler passes on single variables", "write NAME=value, or use "+passAll)
		}
	}
	return inherited
}

// SetVariable adds to the job's Env.
func SetVariable(job *executor.Job, name, value string) {
	if job.Env == nil {
		job.Env = map[string]string{}
	}
	job.Env[name] = value
}

// Mentions reports whether a variable's or command's name stands in the script as a whole word.
func Mentions(script, name string) bool {
	inName := func(i int) bool { return i >= 0 && i < len(script) && shell.IsName("_"+script[i:i+1]) }
	for from := 0; ; {
		at := strings.Index(script[from:], name)
		if at < 0 {
			return false
		}
		from += at + len(name)
		if !inName(from-len(name)-1) && !inName(from) {
			return true
		}
	}
}

package pbs

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/muster/muster/backends/pbs/internal/qsubopt"
	"github.com/muster/muster/backends/pbs/internal/qsubscript"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster"
	"github.com/muster/muster/internal/directive"
)

var blocks = regexp.MustCompile(`(?i)^block=\w+$`)

// asWritten returns a parsed script's own options for its nodes, unless the caller has changed what they ask for. It
// takes out of the job's native options what the parser has made of them.
func (r *renderer) asWritten() (options []string, kept bool) {
	if r.job.Written.Scheduler != string(r.dialect) {
		if r.job.Written.Inexact != "" {
			r.refusals.unsupported("Resources", "the script was written for "+r.job.Written.Scheduler, r.job.Written.Inexact)
		}
		return nil, false
	}
	read, err := qsubscript.Again(r.job)
	if err != nil {
		r.refusals.invalid("Written", "is not what a parser has left: "+strings.ReplaceAll(err.Error(), "\n", "; "), "parse the script again, or clear it")
		return nil, false
	}
	r.describeScript(read)
	q, words := r.request, r.job.Native[string(r.dialect)]
	parsed := read.Native[string(r.dialect)]
	sites := min(r.siteNative, len(words))
	if !read.SameShape(q) || read.Resources.Memory != q.Memory || read.Resources.Mode != q.Mode || !slices.Equal(read.Resources.Features, q.Features) ||
		len(words) < sites+len(parsed) || !slices.Equal(words[sites:][:len(parsed)], parsed) || r.job.EachRank {
		if read.LooseShape {
			r.refusals.unsupported("Resources", "the script leaves its shape to the server, so only the script can change that", r.job.Written.Inexact)
		}
		return nil, false
	}
	rest := slices.Clone(words[:sites])
	others, _ := qsubopt.Parse(qsubopt.Dialect(r.dialect), parsed)
	for _, o := range others {
		// Submit never waits.
		if o.Name != "l" && o.Name != "w" && (o.Name != "W" || !blocks.MatchString(o.Value)) {
			rest = append(rest, o.Args()...)
		}
	}
	r.job.Native = map[string][]string{string(r.dialect): append(rest, words[sites+len(parsed):]...)}
	for _, o := range read.Options {
		switch {
		case o.Name == "l":
			settings, _ := qsubopt.Settings(o.Value)
			for _, s := range settings {
				if r.out.Script.InHome = r.out.Script.InHome && s.Name != "wd"; s.Name != "walltime" {
					options = append(options, "-l", s.String())
				}
			}
		case r.dialect == Torque && (o.Name == "n" || o.Name == "E" || o.Name == "w" || o.Name == "d" && o.Value == r.job.Dir):
			options, r.movesWorkDir = append(options, o.Args()...), r.movesWorkDir || o.Name == "w"
		}
	}
	return options, true
}

// setByServer are the variables that the server sets over those of -V.
var setByServer = map[Dialect][]string{
	Torque: {"HOME", "LOGNAME", "USER", "SHELL", "ENVIRONMENT"},
	Pro:    {"HOME", "LOGNAME", "USER", "SHELL", "ENVIRONMENT", "TMPDIR", "OMP_NUM_THREADS"},
}

func (r *renderer) describeScript(read directive.Reading) {
	indices := directive.Indices(r.job, map[Dialect]string{Torque: "PBS_ARRAYID", Pro: "PBS_ARRAY_INDEX"}[r.dialect])
	if r.dialect == Pro && (len(indices) < 2 || len(indices) > 2 && len(directive.Runs(indices)) > 1) {
		indices = nil
	}
	r.out.Script = &cluster.Script{
		Bare: !r.job.InheritEnv, Login: true, Inherited: read.Inherited, InHome: r.job.Image == "", Shell: r.job.Image == "",
		LooseShape: read.LooseShape, Indices: indices,
	}
	if r.job.Image == "" {
		r.out.Script.Yields = setByServer[r.dialect]
	}
}

// plainName is a name that every release of both families takes.
var plainName = regexp.MustCompile(`^[A-Za-z][\w.+-]{0,199}$`)

// nameOption gives a parsed script its own name. The nodes find a job's spares by a name that holds its mark.
func (r *renderer) nameOption() []string {
	name := cmp.Or(r.job.Name, "STDIN")
	if r.out.Script == nil || !plainName.MatchString(name) || r.job.Resume.Times > 0 || r.job.Pack != (executor.Pack{}) {
		return nil
	}
	return []string{"-N", name}
}

// indexList returns the value of -t or -J. Torque's has no steps, and PBS Pro's no commas.
func indexList(d Dialect, indices []int) string {
	if d == Pro && len(indices) == 2 {
		return directive.Run{First: indices[0], Last: indices[1], Step: indices[1] - indices[0]}.String()
	}
	var items []string
	for _, run := range directive.Runs(indices) {
		for ; d == Torque && run.Step > 1 && run.First < run.Last; run.First += run.Step {
			items = append(items, directive.Run{First: run.First, Last: run.First}.String())
		}
		items = append(items, run.String())
	}
	return strings.Join(items, ",")
}

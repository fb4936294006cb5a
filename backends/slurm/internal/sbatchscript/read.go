// Package sbatchscript turns the directives of a Slurm script, or a Slurm command line, into a job.
package sbatchscript

import (
	"slices"
	"strings"

	"github.com/muster/muster/backends/slurm/internal/release"
	"github.com/muster/muster/backends/slurm/internal/sbatchopt"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/directive"
	"github.com/muster/muster/internal/getopt"
	"github.com/muster/muster/internal/suggest"
)

var syntax = directive.Syntax{
	Command:       "sbatch",
	Prefixes:      []string{"#SBATCH", "#SLURM"},
	HashComments:  true,
	QuotedEscapes: true,
}

// reader holds one script or command line on its way to a job.
type reader struct {
	directive.Problems
	site    release.Release
	table   getopt.Table
	options []getopt.Option
	last    map[string]getopt.Option // of each name: the one that counts
	job     executor.Job
	native  []string
	reading directive.Reading
}

// Script is slurm.ParseScript.
func Script(site release.Release, script string) (executor.Job, error) {
	r := reader{site: site, table: sbatchopt.In(site, sbatchopt.Sbatch()), last: map[string]getopt.Option{}}
	script, ok := directive.Clean(script, &r.Problems)
	if !ok {
		return executor.Job{}, r.Err()
	}
	if !strings.HasPrefix(script, "#!") {
		r.Invalid(directive.At(1), "sbatch refuses a script that does not start with #!", "make #!/bin/bash its very first line")
	}
	header := syntax.Read(script, &r.Problems)
	for _, words := range header.Directives {
		if first := strings.ToLower(words[0].Text); first == "hetjob" || first == "packjob" {
			r.heterogeneous(words[0])
			return executor.Job{}, r.Err()
		}
		r.directive(words)
	}
	r.foreign(header)
	if o, ok := r.last["wrap"]; ok {
		r.Invalid(o, "sbatch takes either this or a script", "make it a line of the script")
	}
	r.job.Script = script
	return r.finish()
}

// Args is slurm.ParseArgs.
func Args(site release.Release, args []string) (executor.Job, error) {
	return (&reader{site: site, table: sbatchopt.Any(), last: map[string]getopt.Option{}}).args(args)
}

// Again reads what a job has kept of its script's options.
func Again(job executor.Job) (directive.Reading, error) {
	r := &reader{table: sbatchopt.Any(), last: map[string]getopt.Option{}, job: executor.Job{Script: job.Script}}
	var err error
	r.reading.Job, err = r.args(job.Written.Options)
	r.reading.Options = r.options
	return r.reading, err
}

func (r *reader) args(args []string) (executor.Job, error) {
	words, ok := directive.Arguments(args, &r.Problems)
	if !ok {
		return executor.Job{}, r.Err()
	}
	for _, table := range []getopt.Table{sbatchopt.Sbatch(), sbatchopt.Salloc(), sbatchopt.Srun()} {
		if len(args) > 0 && args[0] == table.Command {
			r.table, words = sbatchopt.In(r.site, table), words[1:]
			r.Exact = table.Command != "sbatch"
		}
	}
	_, rest, _ := r.table.Scan(words)
	if !directive.Typed(words[:min(len(words)-len(rest)+1, len(words))], &r.Problems) {
		return executor.Job{}, r.Err()
	}
	if len(rest) > 0 && rest[0].Text == ":" {
		r.heterogeneous(rest[0])
		return executor.Job{}, r.Err()
	}
	r.scan(words)
	r.command(rest)
	job, err := r.finish()
	job.EachRank = r.table.Command == "srun" && (job.Resources.Nodes > 1 || job.Resources.Ranks > 1)
	return job, err
}

func (r *reader) heterogeneous(w getopt.Word) {
	r.Unsupported(directive.At(w.Line), "a heterogeneous job has parts of different shapes", "submit each part as a job of its own")
}

func (r *reader) command(rest []getopt.Word) {
	if len(rest) > 0 && rest[0].Text == "--" {
		rest = rest[1:]
	}
	for _, w := range rest {
		r.job.Command = append(r.job.Command, w.Text)
	}
	if o, ok := r.last["wrap"]; ok {
		if len(rest) > 0 {
			r.Invalid(o, "sbatch takes either this or a script", "quote the whole command as one word")
		}
		r.job.Script = "#!/bin/sh\n" + o.Value + "\n"
	}
}

// directive reads one line. sbatch joins all lines first, so that an option with no value swallows the next.
func (r *reader) directive(words []getopt.Word) {
	rest, sound := r.scan(words)
	if len(rest) == 0 || !sound {
		return
	}
	stray := rest[0]
	name, _, _ := strings.Cut(stray.Text, "=")
	hint := `quote a value that has spaces, and put "#" before a comment`
	switch before := words[max(len(words)-len(rest)-1, 0)].Text; {
	case sbatchopt.Has(r.table, name):
		hint = "write --" + name
	case strings.HasSuffix(before, "=") || strings.HasSuffix(before, ","):
		hint = "remove the space before it"
	case len(words) > len(rest) && getopt.IsOption(before) && !strings.Contains(before, "="):
		hint = `if it is the value of ` + suggest.Quote(before) + `, join the two with "="`
	}
	// A stray word after --export may be a piece of a secret.
	shown := suggest.Quote(name)
	if o, ok := r.last["export"]; ok && o.Line == stray.Line {
		shown = "a word"
	}
	r.Invalid(directive.At(stray.Line), shown+" is neither an option nor a value", hint)
}

// scan adds the options at the start of words. If one is unsound, the words after it mean little.
func (r *reader) scan(words []getopt.Word) (rest []getopt.Word, sound bool) {
	options, rest, errs := r.table.Scan(words)
	if r.Full() || r.missingDash(words[:len(words)-len(rest)]) {
		return rest, false
	}
	r.Include(errs...)
	sound = len(errs) == 0
	for _, o := range sbatchopt.Canonical(options) {
		if r.Full() || !r.plausible(o) || !r.inRelease(o) {
			sound = false
			continue
		}
		if o.Name == "gres" {
			r.replaceGres(o)
		}
		r.options, r.last[o.Name] = append(r.options, o), o
	}
	return rest, sound
}

// missingDash reports "-partition=gpu", which sbatch reads as the partition "artition=gpu".
func (r *reader) missingDash(words []getopt.Word) bool {
	return slices.ContainsFunc(words, func(w getopt.Word) bool {
		name, _, _ := strings.Cut(w.Text, "=")
		if !strings.HasPrefix(name, "-") || !sbatchopt.Has(r.table, name[1:]) {
			return false
		}
		r.Invalid(directive.At(w.Line), r.table.Command+" reads "+name+" as the option "+name[:2]+" and more letters", "write -"+name)
		return true
	})
}

// foreign reports other kinds of directive that sbatch acts on. They are lost when the script is run as a command.
func (r *reader) foreign(header directive.Header) {
	_, ignored := r.last["ignore-pbs"]
	for _, prefix := range []string{"#PBS", "#BSUB"} {
		if line, ok := header.Comment(prefix); ok && !ignored {
			r.Unsupported(directive.At(line.Number), "sbatch would also translate the "+prefix+" lines",
				"rewrite them as #SBATCH, or add #SBATCH --ignore-pbs")
		}
	}
	for _, prefix := range []string{"#BB", "#DW", "#BB_LUA"} {
		if line, ok := header.Comment(prefix); ok {
			r.Unsupported(directive.At(line.Number), "burst buffer directives are not carried over", "move them to a file, and name it with --bbf")
		}
	}
}

func (r *reader) finish() (executor.Job, error) {
	r.job.Name = r.last["job-name"].Value
	r.job.Account = r.last["account"].Value
	r.job.Queue = strings.Trim(r.last["partition"].Value, ",")
	r.job.Dir = r.last["chdir"].Value
	r.releaseRules()
	r.passOn()
	r.environment()
	r.echo()
	r.array()
	r.output()
	r.request()
	if r.Any() {
		return executor.Job{}, r.Err()
	}
	if len(r.native) > 0 {
		r.job.Native = map[string][]string{"slurm": r.native}
	}
	if !r.Exact {
		r.job.Written = r.Written("slurm", slices.DeleteFunc(slices.Clone(r.options), func(o getopt.Option) bool { return o.Name == "wrap" }))
	}
	return r.job, nil
}

// modelled are the options that become fields of the job. What is left of one is kept where it is read.
var modelled = strings.Fields(`job-name account partition chdir wrap export array output error ignore-pbs
	nodes ntasks ntasks-per-node ntasks-per-gpu cpus-per-task cpus-per-gpu mincpus mem mem-per-cpu mem-per-gpu tmp time
	gres gpus gpus-per-node gpus-per-task gpus-per-socket tres-per-task exclusive constraint`)

// passOn keeps every other option, in order and with its repeats, which for some add up.
func (r *reader) passOn() {
	for _, o := range r.options {
		if o.Name == "mail-type" {
			o.Value = strings.ReplaceAll(o.Value, " ", "")
		}
		if !slices.Contains(modelled, o.Name) {
			r.keep(o)
		}
	}
}

func (r *reader) keep(o getopt.Option) { r.native = append(r.native, o.Args()...) }

package main

import (
	"regexp"
	"strings"

	"github.com/muster/muster/backends/pbs"
	"github.com/muster/muster/backends/slurm"
	"github.com/muster/muster/executor"
)

const slurmSyntax = "slurm"

// syntaxes are the schedulers whose options can be read, by their backends' names.
var syntaxes = []string{slurmSyntax, string(pbs.Torque), string(pbs.Pro)}

var (
	// These are loose, so that a malformed directive reaches the parser that can explain it.
	slurmDirective = regexp.MustCompile(`(?im)^\W*#[ !]*SBATCH\b`)
	pbsDirective   = regexp.MustCompile(`(?im)^\W*#[ !]*PBS\s+[^\w\s]`)
	// proOnly is what PBS Pro has and Torque lacks.
	proOnly = regexp.MustCompile(`\b(select|place|ngpus|mpiprocs|ompthreads|jobfs|storage|filesystems|vnode|(min|max|soft)_walltime)=|` +
		`\s-J\s*\d|\s-R\s|\s-k\s*\w*d|-l\s*wd\b|\b(sandbox|run_count|max_run_subjobs)=`)
	// proLikely is what Torque takes too, but as another user's name or as one core.
	proLikely = regexp.MustCompile(`\s-P\s|\bncpus=`)
	// torqueOnly is what Torque has and PBS Pro lacks.
	torqueOnly = regexp.MustCompile(`\b(gpus|procs|feature|naccesspolicy|advres|gres|qos)=|\s-[tdwLT]\s*[\w/$~.]|\s-n\b`)
)

// scriptSyntax says whose directives the script has, or "" if none's. The backend that it goes to settles any doubt.
func scriptSyntax(script, backend string) string {
	hasSlurm, hasPBS := slurmDirective.MatchString(script), pbsDirective.MatchString(script)
	if hasPBS && (!hasSlurm || isPBS(backend)) {
		var directives strings.Builder
		for line := range strings.Lines(script) {
			if pbsDirective.MatchString(line) {
				directives.WriteString(line)
			}
		}
		return pbsSyntax(directives.String(), backend)
	}
	if hasSlurm {
		return slurmSyntax
	}
	return ""
}

func isPBS(backend string) bool {
	return backend == "pbs" || backend == string(pbs.Torque) || backend == string(pbs.Pro)
}

func pbsSyntax(options, backend string) string {
	switch {
	case backend == string(pbs.Torque) || backend == string(pbs.Pro):
		return backend
	case proOnly.MatchString(options), proLikely.MatchString(options) && !torqueOnly.MatchString(options):
		return string(pbs.Pro)
	}
	return string(pbs.Torque)
}

func parseScript(syntax, script string) (executor.Job, error) {
	if isPBS(syntax) {
		return pbs.ParseScript(pbs.Dialect(syntax), script)
	}
	// A script with no directives may have misspelt ones.
	return slurm.ParseScript(script)
}

// parsePlain reads a list of commands, which needs no #! line since no scheduler's rules apply to it.
func parsePlain(text string) (executor.Job, error) {
	const head = "#!/bin/sh\n"
	job, err := slurm.ParseScript(head + text)
	if err == nil {
		job.Script = strings.TrimPrefix(job.Script, head)
		return job, nil
	}
	all := problemsOf(err)
	for i := range all {
		all[i].Line = max(all[i].Line-1, 0)
	}
	return job, all
}

func parseArgs(syntax string, args []string) (executor.Job, error) {
	if isPBS(syntax) {
		return pbs.ParseArgs(pbs.Dialect(syntax), args)
	}
	return slurm.ParseArgs(args)
}

// refusedBy returns what that release of Slurm would refuse in a source that some release takes.
func (src source) refusedBy(release string) (err error) {
	switch parser := (slurm.Parser{Release: release}); {
	case src.syntax != slurmSyntax:
	case src.args != nil:
		_, err = parser.ParseArgs(src.args)
	default:
		_, err = parser.ParseScript(src.text)
	}
	return inFile(src.file, err)
}

// savedForWindows reports what muster reads past and the scheduler's own command would not.
func (src source) savedForWindows() problems {
	if src.syntax == "" {
		return nil
	}
	submitter := "sbatch itself would refuse"
	if isPBS(src.syntax) {
		submitter = "qsub itself would refuse or misread"
	}
	var notes problems
	note := func(line int, what, hint string) {
		notes = append(notes, problem{File: src.file, Line: line, Kind: noteKind, Problem: submitter + " this file, which has " + what, Hint: hint})
	}
	if src.marked {
		note(1, "a byte-order mark", "save it as UTF-8 without one")
	}
	if before, _, found := strings.Cut(src.text, "\r\n"); found {
		note(1+strings.Count(before, "\n"), "CR LF line ends", "convert it with dos2unix")
	}
	return notes
}

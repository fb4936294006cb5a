package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

// A source is a job and where it came from.
type source struct {
	job    executor.Job
	file   string   // empty for a command line
	text   string   // of the file
	marked bool     // the file began with a byte-order mark
	syntax string   // whose directives or options it had; empty for none
	args   []string // of a submitter's command line

	// statesEnv says that the source itself decides on InheritEnv.
	statesEnv bool
	// flagged says that flags describe the job, or could have.
	flagged bool
}

// maxScript is a little more than the parsers take, so that they say what their limit is.
const maxScript = 8 * resources.MiB

func isJSON(name string) bool { return strings.EqualFold(filepath.Ext(name), ".json") }

// readSource reads a script, or a Job in a .json file, that is to go to the backend.
func (a *app) readSource(name, syntax, backend string) (source, error) {
	src := source{file: name}
	if isJSON(name) {
		text, err := a.readText(name)
		if err == nil {
			err = decodeJSON(text, &src.job)
		}
		src.statesEnv = true
		return src, inFile(name, err)
	}
	data, err := a.readFile(name, maxScript)
	if bytes.HasPrefix(data, []byte("\x7fELF")) || bytes.HasPrefix(data, []byte("\xcf\xfa\xed\xfe")) {
		err = errors.New("is a program, not a script: put -- before it")
	}
	if err != nil {
		return src, inFile(name, err)
	}
	if src.text, err = decode(data); err != nil {
		return src, inFile(name, err)
	}
	if strings.TrimSpace(src.text) == "" {
		return src, inFile(name, errors.New("is empty"))
	}
	src.marked = src.text != string(data)
	src.syntax = cmp.Or(syntax, scriptSyntax(lineEnds.Replace(src.text), backend))
	src.statesEnv = src.syntax != ""
	if src.syntax == "" && !strings.HasPrefix(strings.TrimSpace(src.text), "#!") {
		src.job, err = parsePlain(src.text)
	} else {
		src.job, err = parseScript(src.syntax, string(data))
	}
	if src.syntax == "" {
		src.job.Written = executor.Written{}
	}
	if src.job.Name == "" && name != "-" {
		src.job.Name = filepath.Base(name)
	}
	return src, inFile(name, err)
}

// submitters are the commands whose options "check" and "plan" read.
var submitters = []string{"sbatch", "salloc", "srun", "qsub"}

var interactive = map[string][]string{"qsub": {"-I", "-X", "-x"}, "srun": {"--pty", "--x11"}, "salloc": {"--x11"}}

func isSubmitter(command []string) bool {
	return len(command) > 0 && slices.Contains(submitters, filepath.Base(command[0]))
}

// submitterSource reads a command line such as "qsub -l nodes=1".
func submitterSource(command []string, syntax, backend string) (source, error) {
	command = append([]string{filepath.Base(command[0])}, command[1:]...)
	src := source{syntax: slurmSyntax, args: command, statesEnv: true}
	if command[0] == "qsub" {
		src.syntax = pbsSyntax(strings.Join(command, " "), cmp.Or(syntax, backend))
	}
	var err error
	src.job, err = parseArgs(src.syntax, command)
	// A session asks for resources as a job does.
	for name, options := range src.job.Native {
		src.job.Native[name] = slices.DeleteFunc(options, func(word string) bool { return slices.Contains(interactive[command[0]], word) })
	}
	if len(src.job.Command) == 0 && src.job.Script == "" {
		src.job.Command = []string{"true"}
	}
	return src, err
}

// splitAtDash returns the arguments before "--" and those after.
func splitAtDash(cmd *cobra.Command, args []string) (files, command []string) {
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		return args[:dash], args[dash:]
	}
	return args, nil
}

// source returns the job that the arguments and flags describe.
func (a *app) source(ctx context.Context, s site, f *jobFlags, files, command []string) (source, error) {
	var src source
	var err error
	switch {
	case len(files) > 0 && isMissing(files[0]):
		return src, usagef("there is no file %q: to run a command, put -- before it", files[0])
	case len(files) > 1:
		return src, usagef("give one FILE, and put -- before its arguments")
	case len(files) == 1:
		if src, err = a.readSource(files[0], f.syntax, s.backend(ctx)); err == nil && len(command) > 0 {
			err = inFile(src.file, addArguments(&src.job, command))
		}
	case len(command) > 0:
		src.job = executor.Job{Command: command, Name: filepath.Base(command[0])}
	case f.taskFile != "" && !f.split:
		src.job = executor.Job{Command: []string{"sh", "-c"}, Name: filepath.Base(f.taskFile)}
	default:
		return src, usagef("nothing to run: give a FILE, or -- and a command")
	}
	if err != nil {
		return src, err
	}
	return src, a.applyFlags(ctx, s, f, &src)
}

func isMissing(name string) bool {
	_, err := os.Stat(name)
	return name != "-" && errors.Is(err, fs.ErrNotExist)
}

func (a *app) applyFlags(ctx context.Context, s site, f *jobFlags, src *source) error {
	job := &src.job
	src.flagged = !isJSON(src.file)
	for _, edit := range f.edits {
		edit(job)
	}
	if err := src.supplySubmitDir(s, s.backend(ctx)); err != nil {
		return err
	}
	if len(f.natives) > 0 {
		if job.Native == nil {
			job.Native = map[string][]string{}
		}
		backend := s.backend(ctx)
		job.Native[backend] = append(job.Native[backend], f.natives...)
	}
	for _, names := range []struct {
		list       []string
		anyOutcome bool
	}{{f.after, false}, {f.afterAny, true}} {
		targets, err := sites{s}.resolve(ctx, names.list)
		if err != nil {
			return err
		}
		for _, t := range targets {
			id, err := a.parent(ctx, s, t)
			if err != nil {
				return err
			}
			job.After = append(job.After, executor.Dependency{ID: id, AnyOutcome: names.anyOutcome})
		}
	}
	job.InheritEnv = (job.InheritEnv || !src.statesEnv) && !f.cleanEnv && s.canInheritEnv(ctx, job.Image)
	if err := a.addTasks(f, job); err != nil {
		return err
	}
	return addFiles(job, f.inputs, f.outputs)
}

func (a *app) addTasks(f *jobFlags, job *executor.Job) error {
	switch {
	case f.taskFile == "" && f.split:
		return usagef("--split needs --tasks")
	case f.taskFile == "":
		return nil
	case job.Tasks != nil:
		return fmt.Errorf("the job has %d tasks already: leave out its array, or --tasks", len(job.Tasks))
	}
	text, err := a.readText(f.taskFile)
	if err == nil {
		job.Tasks, err = parseTasks(text, f.split)
	}
	return inFile(f.taskFile, err)
}

package main

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

// jobFlags are the flags that describe a job. Each is kept as an edit, so that only those given override a script.
type jobFlags struct {
	cmd   *cobra.Command
	edits []func(*executor.Job)

	syntax, taskFile string
	split, cleanEnv  bool
	natives          []string
	after, afterAny  []string
	inputs, outputs  []executor.File
}

// option declares a flag. spec is "long PLACEHOLDER" or "long,s PLACEHOLDER".
func option[T any](f *jobFlags, spec, usage string, parse func(string) (T, error), apply func(*executor.Job, T)) {
	names, placeholder, _ := strings.Cut(spec, " ")
	name, short, _ := strings.Cut(names, ",")
	flag := f.cmd.Flags().VarPF(parsedValue{placeholder, func(text string) error {
		value, err := parse(text)
		f.edits = append(f.edits, func(j *executor.Job) { apply(j, value) })
		return err
	}}, name, short, usage)
	if placeholder == "bool" {
		flag.NoOptDefVal = "true"
	}
}

// addResourceFlags declares what an allocation needs, with or without a job in it.
func addResourceFlags(cmd *cobra.Command) *jobFlags {
	f := &jobFlags{cmd: cmd}
	type job = executor.Job
	option(f, "nodes,N N", "number of nodes", count, func(j *job, n int) { j.Resources.Nodes = n })
	option(f, "cores,c N", "cores per node", count, func(j *job, n int) { j.Resources.PPN = n })
	option(f, "ranks N", "processes per node", count, func(j *job, n int) { j.Resources.Ranks = n })
	option(f, "memory,m SIZE", "memory per node, such as 4G", resources.ParseBytes, func(j *job, b resources.Bytes) { j.Resources.Memory = b })
	option(f, "disk SIZE", "scratch space per node", resources.ParseBytes, func(j *job, b resources.Bytes) { j.Resources.Disk = b })
	option(f, "gpus,g [MODEL:]N", "GPUs per node, such as 1, a100:2 or 'a100|h100:1'", parseGPUs, setGPUs)
	option(f, "gpu-memory SIZE", "any model with this much memory, such as 40G", resources.ParseBytes, func(j *job, b resources.Bytes) {
		j.Resources.GPU.Memory, j.Resources.GPU.Count = b, max(j.Resources.GPU.Count, 1)
	})
	option(f, "gpu-mode MODE", "shared or exclusive GPUs", mode, func(j *job, m resources.Mode) { j.Resources.GPU.Mode = m })
	option(f, "mode MODE", "shared or exclusive nodes", mode, func(j *job, m resources.Mode) { j.Resources.Mode = m })
	option(f, "time,t TIME", "walltime, such as 90m or 03:00:00", resources.ParseWalltime, func(j *job, d time.Duration) { j.Resources.Walltime = d })
	option(f, "feature NAME", "a label that every node must have (repeatable)", verbatim, func(j *job, label string) {
		if j.Resources.Features = append(j.Resources.Features, label); label == "" {
			j.Resources.Features = nil
		}
	})
	option(f, "avoid NODE", "never run on this node (repeatable)", named, func(j *job, s string) { j.AvoidNodes = append(j.AvoidNodes, s) })
	option(f, "queue,q NAME", "queue or partition", verbatim, func(j *job, s string) { j.Queue = s })
	option(f, "account,A NAME", "account to charge", verbatim, func(j *job, s string) { j.Account = s })
	option(f, "qos NAME", "quality of service", verbatim, func(j *job, s string) { j.QOS = s })
	cmd.Flags().Var(onto(&f.natives, "WORD"), "native", "a scheduler's own option: --native=--nice=10 (repeatable)")
	completeWith(cmd, "mode", "shared", "exclusive")
	completeWith(cmd, "gpu-mode", "shared", "exclusive")
	section(cmd, "Resources")
	return f
}

func addJobFlags(cmd *cobra.Command) *jobFlags {
	f := addResourceFlags(cmd)
	flags := cmd.Flags()
	type job = executor.Job
	option(f, "name NAME", "what status calls the job", verbatim, rename)
	option(f, "key KEY", "run at most once, however often this is repeated", verbatim, func(j *job, s string) { j.Key = s })
	option(f, "label NAME=VALUE", "a label to find the job by (repeatable)", parsePair, func(j *job, p pair) { j.Labels = p.into(j.Labels) })
	option(f, "env,e NAME[=VALUE]", "set a variable, or pass one on (repeatable)", parseVariable, func(j *job, p pair) { j.Env = p.into(j.Env) })
	flags.BoolVar(&f.cleanEnv, "clean-env", false, "do not pass the environment on")
	option(f, "dir DIR", "working directory", verbatim, func(j *job, s string) { j.Dir = s })
	option(f, "stdout FILE", "write the output to a file", verbatim, func(j *job, s string) { j.Stdout = s })
	option(f, "stderr FILE", "write the errors to a file", verbatim, func(j *job, s string) { j.Stderr = s })
	option(f, "each-rank bool", "start one copy for each rank", strconv.ParseBool, func(j *job, on bool) { j.EachRank = on })
	option(f, "image IMAGE", "run in a container", verbatim, func(j *job, s string) { j.Image = s })
	option(f, "mount FROM:TO[:ro]", "mount a path or a gs:// bucket (repeatable)", parseMount, func(j *job, m executor.Mount) { j.Mounts = append(j.Mounts, m) })
	flags.Var(onto(&f.after, "JOB"), "after", "start once that job has succeeded (repeatable)")
	flags.Var(onto(&f.afterAny, "JOB"), "after-any", "start once that job has ended (repeatable)")
	option(f, "grace TIME", "time between SIGTERM and SIGKILL", resources.ParseWalltime, func(j *job, d time.Duration) { j.Grace = d })
	f.addSyntax()
	section(cmd, "Job")

	flags.Var(appending(&f.inputs, "PLACE[=PATH]", false), "stage-in", "a file or directory that the job gets (repeatable)")
	flags.Var(appending(&f.outputs, "PATH[=PLACE]", true), "stage-out", "one that it makes, to bring back (repeatable)")
	section(cmd, "Files ({task} is a task's index, and {arg} its last argument)")

	flags.Var(into(&f.taskFile, "FILE", named), "tasks", "run once per line, with the line as the last argument")
	flags.BoolVar(&f.split, "split", false, "split each line into arguments, at blanks outside quotes")
	option(f, "only LIST", "run just these tasks, from 0, such as 0,5,10-19", parseIndices, func(j *job, only []int) { j.Only = only })
	option(f, "allocations N", "pack the tasks into this many allocations", count, func(j *job, n int) { j.Pack.Allocations = n })
	option(f, "slots N", "tasks running at once in each allocation", count, func(j *job, n int) { j.Pack.Slots = n })
	option(f, "allocation-time TIME", "walltime of one allocation", resources.ParseWalltime, func(j *job, d time.Duration) { j.Pack.Walltime = d })
	section(cmd, "Tasks (resources are then those of one task)")

	option(f, "resume N", "start again up to N times, after a time-out or exit 75", count, func(j *job, n int) { j.Resume.Times = n })
	option(f, "warn TIME", "send SIGUSR1 this long before each deadline", resources.ParseWalltime, func(j *job, d time.Duration) { j.Resume.Warn = d })
	section(cmd, "Resuming")
	return f
}

func (f *jobFlags) addSyntax() {
	f.cmd.Flags().Var(parsedValue{"NAME", func(name string) error {
		if f.syntax = name; !slices.Contains(syntaxes, name) {
			return errors.New("write slurm, torque or pbspro")
		}
		return nil
	}}, "syntax", "read directives as slurm, torque or pbspro (default: guess)")
	completeWith(f.cmd, "syntax", syntaxes...)
}

// setGPUs keeps a script's model when only the number is given.
func setGPUs(j *executor.Job, g resources.GPU) {
	if j.Resources.GPU.Count = g.Count; g.Count == 0 {
		j.Resources.GPU = g
	} else if g.Type != "" {
		j.Resources.GPU.Type = g.Type
	}
}

// rename also corrects the variable that a parser has set for a script that reads its own name.
func rename(j *executor.Job, name string) {
	for _, variable := range []string{"SLURM_JOB_NAME", "PBS_JOBNAME"} {
		if _, set := j.Env[variable]; set {
			j.Env[variable] = name
		}
	}
	j.Name = name
}

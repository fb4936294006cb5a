package main

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// schedulerFlags leads from the names that people know from sbatch and others to muster's.
var schedulerFlags = map[string]string{
	"p": "queue", "partition": "queue", "J": "name", "job-name": "name", "o": "stdout", "output": "stdout", "error": "stderr",
	"cpus": "cores", "cpus-per-task": "cores", "ppn": "cores", "n": "ranks", "ntasks": "ranks", "ntasks-per-node": "ranks",
	"mem-per-cpu": "memory", "tmp": "disk", "gpu": "gpus", "gres": "gpus", "gpus-per-node": "gpus", "walltime": "time",
	"C": "feature", "constraint": "feature", "exclusive": "mode", "chdir": "dir", "export": "env", "array": "tasks",
	"x": "avoid", "exclude": "avoid", "dependency": "after", "reservation": "native", "pack": "allocations", "j": "slots", "retry": "retries",
}

// explainFlag adds to the error of an unknown flag what may have been meant.
func explainFlag(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	typed := unknown.GetSpecifiedName()
	if run, _, _ := cmd.Root().Find([]string{"run"}); cmd.Name() == "submit" && run.Flags().Lookup(typed) != nil {
		return fmt.Errorf("--%s needs muster to stay and follow the job: use \"muster run\"", typed)
	}
	meant := cmd.Flags().Lookup(schedulerFlags[typed])
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if meant == nil && len(typed) > 2 && (strings.HasPrefix(flag.Name, typed) || typed == flag.Name+"s") {
			meant = flag
		}
	})
	var hints []string
	if meant != nil {
		hints = append(hints, fmt.Sprintf("Did you mean --%s?", meant.Name))
	}
	if strings.Contains(cmd.Use, " -- ") && (meant == nil || len(typed) == 1) {
		hints = append(hints, "If it belongs to a command, put -- before the command.")
	}
	if len(hints) == 0 {
		return err
	}
	return fmt.Errorf("%w\n%s", err, strings.Join(hints, " "))
}

// fieldFlags gives the flag that sets each field, since the library's errors name fields.
var fieldFlags = map[string]string{
	"Nodes": "nodes", "PPN": "cores", "Ranks": "ranks", "Memory": "memory", "Disk": "disk", "Mode": "mode", "Walltime": "time",
	"GPU": "gpus", "GPU.Count": "gpus", "GPU.Type": "gpus", "GPU.Mode": "gpu-mode", "GPU.Memory": "gpu-memory",
	"AvoidNodes": "avoid", "Inputs": "stage-in", "Outputs": "stage-out", "Features": "feature",
	"Queue": "queue", "Account": "account", "QOS": "qos", "Native": "native", "Name": "name", "Key": "key", "Labels": "label", "Env": "env",
	"Dir": "dir", "Stdout": "stdout", "Stderr": "stderr", "EachRank": "each-rank", "Image": "image", "Mounts": "mount",
	"Tasks": "tasks", "Only": "only", "Pack": "slots", "Pack.Allocations": "allocations", "Pack.Slots": "slots",
	"Pack.Walltime": "allocation-time", "After": "after", "Resume": "resume", "Resume.Times": "resume", "Resume.Warn": "warn",
	"Grace": "grace", "Policy.MaxMemory": "max-memory", "Policy.MaxWalltime": "max-time",
}

// fieldInText skips what is quoted, which is the user's own.
var fieldInText = regexp.MustCompile(`"(\\.|[^"\\])*"|[\w./=-]+`)

// inFlagTerms has the problem name flags where it names fields.
func (p problem) inFlagTerms() problem {
	field, _, _ := strings.Cut(p.Field, "[")
	if flag, ok := fieldFlags[field]; ok && field != "Tasks" || p.Field == "Tasks" {
		p.Field = "--" + flag
	}
	rename := func(word string) string {
		if flag, ok := fieldFlags[strings.TrimPrefix(strings.TrimPrefix(word, "Job."), "Resources.")]; ok && word != "GPU" && word != "QOS" {
			return "--" + flag
		}
		return word
	}
	p.Problem = fieldInText.ReplaceAllStringFunc(p.Problem, rename)
	p.Hint = fieldInText.ReplaceAllStringFunc(p.Hint, rename)
	return p
}

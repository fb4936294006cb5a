// Package container turns a job that has an Image into a plain job, whose command is a POSIX shell script that runs
// the original in Apptainer, Singularity, Podman or Docker. A backend runs that like any other.
//
// The script expects what every job has: muster's variables, CUDA_VISIBLE_DEVICES for the GPUs that it was granted,
// and signals sent to its whole process group. If the command never starts, the reason is in $MUSTER_FAULT_FILE.
package container

import (
	"embed"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/jobenv"
	"github.com/muster/muster/internal/launch"
	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/internal/staging"
	"github.com/muster/muster/resources"
)

//go:embed *.sh
var sources embed.FS

const (
	// The scripts travel in variables, which keeps them out of what ps shows and needs no file.
	outerVariable  = "MUSTER_CONTAINER"
	innerVariable  = "MUSTER_ENTER"
	mountsVariable = "MUSTER_TASK_MOUNTS"
	// carrier is put before the name of each of the job's variables, so that its PATH, HOME or DOCKER_HOST means
	// nothing until it is inside the container.
	carrier = "MUSTER_VAR_"

	ownDir     = "/.muster"
	scriptPath = ownDir + "/script"
)

// Place is what a backend knows of where a job will run. Its paths are absolute, and those of the job's nodes.
type Place struct {
	Runtime   string          // Site.ContainerRuntime
	Base      string          // the directory in which a relative Image or Source is found
	Script    string          // the file that holds the job's Script, if it has one
	Scratch   string          // a directory, created if need be, that the job's nodes share and that is removed with the job
	Grace     time.Duration   // between SIGTERM and SIGKILL
	Inherited []string        // NAME=value that the job inherits from its submitter
	Files     *staging.Layout // nil for a job that has none
}

// Wrap returns the plain job that runs a checked job in its Image, or the job itself if it has none. The result's Dir
// is Base, and its Stdout and Stderr are paths outside the container.
func Wrap(job executor.Job, at Place) executor.Job {
	if job.Image == "" {
		return job
	}
	command := job.Command
	if job.Script != "" {
		command = append(launch.Interpreter(job.Script), scriptPath)
	}
	env := inherited(at.Inherited)
	maps.Copy(env, job.Env)

	plain := job
	plain.Image, plain.Mounts, plain.Script, plain.Dir = "", nil, "", at.Base
	plain.Command = append([]string{"/bin/sh", "-c", `eval "$` + outerVariable + `"`, "muster-container"}, protectAll(command)...)
	plain.Stdout, _ = outside(job, job.Stdout)
	plain.Stderr, _ = outside(job, job.Stderr)
	plain.Env = carry(env, nil)
	dir := shell.Quote(protect(job.Dir))
	if at.Files != nil {
		// The links in the job's directory lead to the same paths inside as outside.
		job.Mounts = slices.Concat(job.Mounts, mirrored(at.Files.Roots(-1)))
		if job.Dir == "" {
			job.Dir, job.Mounts = at.Files.Work, append(job.Mounts, executor.Mount{Source: at.Files.Work, Target: at.Files.Work})
			dir = shell.Quote(protect(job.Dir)) + "/${" + carrier + jobenv.Task + ":-0}"
		}
	}
	plain.Env[outerVariable] = outerScript(job, at)
	plain.Env[innerVariable] = "_m_dir=" + dir + "\n" + source("enter.sh")
	plain.Tasks = slices.Clone(job.Tasks)
	for i, task := range plain.Tasks {
		plain.Tasks[i].Args = protectAll(task.Args)
		if len(task.Env) > 0 {
			plain.Tasks[i].Env = carry(task.Env, env)
		}
		if at.Files != nil && len(task.Inputs) > 0 {
			plain.Tasks[i].Env = carry(task.Env, env)
			plain.Tasks[i].Env[mountsVariable] = shell.Join(mountOptions(mirrored(at.Files.Roots(i)), ""))
		}
	}
	return plain
}

// carry renames the variables, and lists their names together with those of others.
func carry(env, others map[string]string) map[string]string {
	carried := make(map[string]string, len(env)+3)
	for name, value := range env {
		carried[carrier+name] = protect(value)
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(env)), maps.Keys(others))
	slices.Sort(names)
	carried[jobenv.EnvNames] = strings.Join(slices.Compact(names), " ")
	return carried
}

// inherited leaves out what describes the submitter's files, which the container does not have.
func inherited(entries []string) map[string]string {
	env := map[string]string{}
	for _, entry := range entries {
		switch name, value, _ := strings.Cut(entry, "="); {
		case name == "PATH", name == "HOME", name == "SHELL", name == "TMPDIR", strings.HasPrefix(name, "LD_"):
		case launch.Holds(name):
			env[name] = value
		}
	}
	return env
}

// Settings returns the entries of an environment that configure container runtimes, such as DOCKER_HOST. A job with
// an Image should be started with them; they do not enter the container.
func Settings(environ []string) []string {
	return slices.DeleteFunc(slices.Clone(environ), func(entry string) bool {
		return !slices.ContainsFunc([]string{"APPTAINER_", "SINGULARITY_", "DOCKER_", "CONTAINERS_", "REGISTRY_AUTH_FILE="},
			func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
	})
}

func outerScript(job executor.Job, at Place) string {
	var b strings.Builder
	set := func(name, value string) { fmt.Fprintf(&b, "_m_%s=%s\n", name, shell.Quote(value)) }
	setIf := func(name string, applies bool, value string) {
		if !applies {
			value = ""
		}
		set(name, value)
	}
	img, r := parseImage(job.Image), job.Resources
	set("runtimes", strings.Join(img.runtimes(at.Runtime), " "))
	setIf("file", img.isFile, absolute(at.Base, job.Image))
	set("uri", img.uri)
	set("reference", img.reference)
	setIf("entry_point", len(job.Command) == 0 && job.Script == "", "1")
	setIf("own_dir", !path.IsAbs(job.Dir), "1")
	setIf("shared", job.Tasks != nil || job.EachRank, "1")
	set("scratch", at.Scratch)
	set("grace", strconv.FormatInt(int64((at.Grace+time.Second-1)/time.Second), 10))

	copies := 1
	if job.EachRank {
		copies = r.Ranks
	}
	setIf("quota", r.Mode != resources.Exclusive, strconv.Itoa(r.PPN*cpuPeriod/copies))
	setIf("memory", r.Memory > 0, strconv.FormatInt(int64(r.Memory)/int64(copies), 10))

	mounts := mountOptions(job.Mounts, at.Base)
	if job.Script != "" {
		mounts = append(mounts, mountOptions([]executor.Mount{{Source: at.Script, Target: scriptPath, ReadOnly: true}}, "")...)
	}
	set("mounts", shell.Join(mounts))
	for _, name := range []string{"once.sh", "apptainer.sh", "engine.sh", "main.sh"} {
		b.WriteString(source(name))
	}
	return b.String()
}

// cpuPeriod is the kernel's default, in microseconds, of which a quota is a share.
const cpuPeriod = 100_000

func source(name string) string {
	text, err := sources.ReadFile(name)
	if err != nil {
		panic(err) // the names are constants, and the files are embedded
	}
	return string(text)
}

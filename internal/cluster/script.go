package cluster

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/muster/muster/internal/cluster/jobscript"
	"github.com/muster/muster/internal/cluster/record"
	"github.com/muster/muster/internal/container"
	"github.com/muster/muster/internal/directive"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/internal/jobenv"
	"github.com/muster/muster/internal/launch"
	"github.com/muster/muster/internal/shell"
)

// script returns what the nodes need to know of the job.
func (b *backend) script(d *draft, run record.Run, account host.Account) jobscript.Script {
	job, r := d.job, d.rendering
	environ, parsed := slices.Concat(account.Env, jobenv.Locators(b.opts.Env)), cmp.Or(r.Script, &Script{})
	passed := jobenv.Passed(environ, job.InheritEnv)
	var defaults []string
	if parsed.Bare {
		passed = slices.Concat(jobenv.Locators(environ), jobenv.Named(environ, parsed.Inherited))
		// Slurm passes its own variables on, whatever else it does.
		defaults = slices.DeleteFunc(jobenv.Settings(account.Env), func(entry string) bool { return !strings.HasPrefix(entry, "SLURM_") })
	} else if r.Script != nil && job.InheritEnv {
		yielding := jobenv.Named(passed, parsed.Yields)
		defaults = append(jobenv.Settings(account.Env), yielding...)
		passed = slices.DeleteFunc(passed, func(entry string) bool { return slices.Contains(yielding, entry) })
	}
	if job.Image != "" {
		at := container.Place{
			Runtime: b.opts.Site.ContainerRuntime, Base: account.Dir, Script: run.UserScript(), Scratch: run.ImageScratch(), Grace: d.Grace,
			Files: d.files,
		}
		if job.InheritEnv {
			at.Inherited = passed
		}
		job, passed = container.Wrap(job, at), slices.Concat(passed, container.Settings(account.Env))
	}
	own := slices.Concat(parsed.Env, launch.Entries(job.Env), jobenv.Fixed(string(d.ID), job.Resources))
	if parsed.LooseShape {
		own = slices.DeleteFunc(own, func(entry string) bool { return strings.HasPrefix(entry, jobenv.Nodes+"=") })
	}
	s := jobscript.Script{
		ID: d.ID, Nonce: d.Nonce, Kind: d.Kind, Units: d.UnitCount(), Shell: d.Shell, Tasks: job.Tasks, Only: job.Only,
		Parents: d.parents, KeepSpares: r.KeepSpares,
		Process: launch.Process{
			Passed:   passed,
			Defaults: defaults,
			Own:      own,
			Modules:  r.Script == nil && d.job.Image == "" && directive.Mentions(job.Script, "module"),
			Dir:      d.dir(account),
			Setup:    b.opts.Site.Setup,
		},
		Command: job.Command, Wrapped: d.job.Image != "", Nodes: job.Resources.Nodes, Ranks: job.Resources.Ranks,
		Indices: directive.Runs(d.Indices), OwnFiles: d.OwnFiles, Requeues: d.Requeues, LooseShape: parsed.LooseShape,
		AsksForGPU: len(d.GPUModels) > 1 || (d.Kind == jobscript.Pool && job.Resources.GPU.Count > 0), Files: d.files,
		Clock: d.clock, Grace: d.Grace, Warn: warning(d.clock, job.Resume.Warn), WarnsWithTerm: r.WarnsWithTerm, RecordGrace: b.opts.RecordGrace,
	}
	if !d.OwnFiles {
		s.Stdout, s.Stderr, s.Append = cmp.Or(r.Stdout, word(job.Stdout)), cmp.Or(r.Stderr, word(job.Stderr)), r.Append
	}
	switch {
	case parsed.Shell && job.Script != "" && !strings.HasPrefix(job.Script, "#!"):
		s.Command = []string{"/bin/sh", "-c", `exec "${SHELL:-/bin/sh}" "$0" "$@"`, run.UserScript()}
	case job.Script != "":
		s.Command = append(launch.Interpreter(job.Script), run.UserScript())
	}
	if d.job.Image != "" {
		s.Process.Dir = resolve(account.Dir, job.Dir)
	}
	if d.copies() > 1 {
		s.EachRank, s.Launcher, s.RelaysOutput = d.copies(), r.Launcher, r.LauncherRelaysOutput
	} else if job.EachRank {
		s.Process.Own = append(s.Process.Own, jobenv.Rank+"=0")
	}
	if d.Kind == jobscript.Pool {
		s.Process, s.Idle, s.Memory = launch.Process{}, d.idle, job.Resources.Memory
	}
	if d.Kind == jobscript.Pack {
		s.Slots, s.Chunks = job.Pack.Slots, chunks(d.Tasks, job.Pack.Allocations*job.Pack.Slots)
		s.GPUs, s.TaskWalltime = job.Resources.GPU.Count, job.Resources.Walltime
	}
	return s
}

// word returns a file's name as a shell word, or "" for none.
func word(name string) string {
	if name == "" {
		return ""
	}
	return shell.Quote(name)
}

// dir returns the directory in which the command starts.
func (d *draft) dir(account host.Account) string {
	if s := d.rendering.Script; s != nil && s.InHome && d.job.Dir == "" {
		return account.Home
	}
	return resolve(account.Dir, d.job.Dir)
}

// resultDirs returns the job's directory, and those of the output files that it names.
func (d *draft) resultDirs(account host.Account) []string {
	dirs := []string{resolve(account.Dir, d.job.Dir)}
	for _, file := range []string{d.job.Stdout, d.job.Stderr, fixedStart(d.rendering.Stdout), fixedStart(d.rendering.Stderr)} {
		if parent, _ := path.Split(file); parent != "" {
			dirs = append(dirs, resolve(dirs[0], parent))
		}
	}
	return slices.Compact(dirs)
}

// fixedStart returns the text of a shell word up to its first expansion.
func fixedStart(word string) string {
	var text strings.Builder
	for i, piece := range strings.Split(word, "'") {
		if end := strings.IndexAny(piece, `"$\`); i%2 == 0 && end >= 0 {
			return text.String() + piece[:end]
		}
		text.WriteString(piece)
	}
	return text.String()
}

// scriptEnv returns what the submitted script needs of the submitter's environment.
func (b *backend) scriptEnv(account host.Account) []string {
	return jobenv.ForScheduler(slices.Concat(account.Env, b.opts.Env))
}

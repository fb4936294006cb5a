package cluster

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/muster/muster/internal/cluster/jobscript"
	"github.com/muster/muster/internal/cluster/record"
	"github.com/muster/muster/internal/container"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/internal/jobenv"
	"github.com/muster/muster/internal/launch"
	"github.com/muster/muster/internal/shell"
)

// script returns what the nodes need to know of the job.
func (b *backend) script(d *draft, run record.Run, account host.Account) jobscript.Script {
	job, r := d.job, d.rendering
	passed := jobenv.Passed(slices.Concat(account.Env, jobenv.Locators(b.opts.Env)), job.InheritEnv)
	if job.Image != "" {
		at := container.Place{
			Runtime: b.opts.Site.ContainerRuntime, Base: account.Dir, Script: run.UserScript(), Scratch: run.ImageScratch(), Grace: d.Grace,
		}
		if job.InheritEnv {
			at.Inherited = passed
		}
		job, passed = container.Wrap(job, at), slices.Concat(passed, container.Settings(account.Env))
	}
	s := jobscript.Script{
		ID: d.ID, Nonce: d.Nonce, Kind: d.Kind, Units: d.UnitCount(), Shell: d.Shell, Tasks: job.Tasks, Only: job.Only,
		Parents: d.parents, KeepSpares: r.KeepSpares,
		Process: launch.Process{
			Passed: passed,
			Own:    append(launch.Entries(job.Env), jobenv.Fixed(string(d.ID), job.Resources)...),
			Dir:    resolve(account.Dir, job.Dir),
			Setup:  b.opts.Site.Setup,
		},
		Command: job.Command, Wrapped: d.job.Image != "", Nodes: job.Resources.Nodes, Ranks: job.Resources.Ranks,
		Stdout: cmp.Or(word(job.Stdout), r.Stdout), Stderr: cmp.Or(word(job.Stderr), r.Stderr), Append: r.Append,
		Clock: d.clock, Grace: d.Grace, Warn: warning(d.clock, job.Resume.Warn), WarnsWithTerm: r.WarnsWithTerm, RecordGrace: b.opts.RecordGrace,
	}
	if job.Script != "" {
		s.Command = append(launch.Interpreter(job.Script), run.UserScript())
	}
	if d.copies() > 1 {
		s.EachRank, s.Launcher, s.RelaysOutput = d.copies(), r.Launcher, r.LauncherRelaysOutput
	} else if job.EachRank {
		s.Process.Own = append(s.Process.Own, jobenv.Rank+"=0")
	}
	if d.Kind == jobscript.Pack {
		s.Slots, s.Chunk = job.Pack.Slots, chunkSize(d.Tasks, job.Pack.Allocations*job.Pack.Slots)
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

package cluster

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/muster/muster/internal/cluster/jobscript"
	"github.com/muster/muster/internal/container"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/internal/jobenv"
	"github.com/muster/muster/internal/launch"
	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/internal/strictjson"
)

// files returns all that is in a job's directory before it is submitted. records go into the run's directory too.
func (b *backend) files(ctx context.Context, d *draft, jobsDir string, records map[string]string) ([]host.File, error) {
	account, err := b.host.Account(ctx)
	if err != nil {
		return nil, outage(err)
	}
	encoded, err := strictjson.Encode(d.intent)
	if err != nil {
		return nil, err
	}
	run := b.script(d, jobsDir, account).Files()
	maps.Copy(run, records)
	basics := jobenv.ForScheduler(slices.Concat(account.Env, b.opts.Env))
	run[environFile] = strings.Join(basics, "\x00") + "\x00"
	// The submitted script reads this one, for a scheduler that cannot take the variables from a file.
	run[environFile+".sh"] = launch.Export(basics) + "\n"
	// Nothing creates a directory later, so that nothing brings back a job that has been forgotten.
	run[mail(".keep")] = ""
	if d.Kind == jobscript.Pack {
		run[claimsDir+"/.keep"] = ""
	}
	if d.job.Script != "" {
		run[scriptFile] = d.job.Script
	}
	files := []host.File{{Path: intentFile, Data: append(encoded, '\n')}}
	for _, name := range slices.Sorted(maps.Keys(run)) {
		files = append(files, host.File{Path: d.Nonce + "/" + name, Data: []byte(run[name])})
	}
	return files, nil
}

func (b *backend) script(d *draft, jobsDir string, account host.Account) jobscript.Script {
	job, r := d.job, d.rendering
	dir := runDir(jobsDir, d.ID, d.Nonce)
	passed := jobenv.Passed(slices.Concat(account.Env, jobenv.Locators(b.opts.Env)), job.InheritEnv)
	if job.Image != "" {
		at := container.Place{
			Runtime: b.opts.Site.ContainerRuntime, Base: account.Dir, Script: dir + "/" + scriptFile, Scratch: dir + "/image", Grace: d.Grace,
		}
		if job.InheritEnv {
			at.Inherited = passed
		}
		job, passed = container.Wrap(job, at), slices.Concat(passed, container.Settings(account.Env))
	}
	s := jobscript.Script{
		Kind: d.Kind, Units: d.unitCount(), Tag: d.Tag, Shell: d.Shell, Hooks: r.Hooks, KeepSpares: r.KeepSpares,
		Process: launch.Process{
			Passed: passed,
			Own:    append(launch.Entries(job.Env), jobenv.Fixed(string(d.ID), job.Resources)...),
			Dir:    resolve(account.Dir, job.Dir),
			Setup:  b.opts.Site.Setup,
		},
		Command: job.Command, Wrapped: d.job.Image != "", Nodes: job.Resources.Nodes, Ranks: job.Resources.Ranks,
		Stdout: cmp.Or(word(job.Stdout), r.Stdout), Stderr: cmp.Or(word(job.Stderr), r.Stderr), Append: r.Append,
		Walltime: d.clock.deadline, OwnClock: d.clock.own, Grace: d.Grace, Warn: d.clock.warning(job), RecordGrace: b.opts.RecordGrace,
	}
	if job.Script != "" {
		s.Command = append(launch.Interpreter(job.Script), dir+"/"+scriptFile)
	}
	for _, index := range job.Only {
		s.Tasks = append(s.Tasks, jobscript.Task{Index: index, Task: job.Tasks[index]})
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
	for _, p := range d.Parents {
		if !p.Ended {
			s.Parents = append(s.Parents, jobscript.Parent{ID: p.ID, Dir: runDir(jobsDir, p.ID, p.Nonce), AnyOutcome: p.AnyOutcome})
		}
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

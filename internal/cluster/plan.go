package cluster

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/record"
	"github.com/muster/muster/internal/container"
	"github.com/muster/muster/internal/jobenv"
	"github.com/muster/muster/internal/shell"
)

// submissionsShown keeps the plan of a thousand turns readable.
const submissionsShown = 3

func (b *backend) Plan(ctx context.Context, checked executor.CheckedJob) (executor.Plan, error) {
	d, err := b.draft(ctx, checked)
	if err != nil {
		return executor.Plan{}, err
	}
	return b.plan(ctx, d, d)
}

// plan describes a job, with the commands that would submit it or the allocation that it runs in.
func (b *backend) plan(ctx context.Context, d, submitted *draft) (executor.Plan, error) {
	jobsDir, err := b.site.jobsDir.Get(ctx)
	if err != nil {
		jobsDir = "STATEDIR"
		d.notes = append(d.notes, fmt.Sprintf("StateDir could not be worked out: %v", err))
	}
	if d.Files {
		if err := b.planFiles(ctx, d, jobsDir); err != nil {
			return executor.Plan{}, err
		}
	}
	submitted.Dirs = []string{cmp.Or(submitted.job.Dir, ".")}
	if account, err := b.host.Account(ctx); err == nil {
		submitted.Dirs = submitted.resultDirs(account)
	}
	return executor.Plan{
		Backend: submitted.rendering.Backend, Resources: d.Resources, Notes: d.notes,
		Native: b.document(submitted, record.NewJob(submitted.Intent, jobsDir)), Shell: b.interactive(d.rendering),
	}, nil
}

// interactive returns the command for a shell with the rendered resources, or nil.
func (b *backend) interactive(r Rendering) []string {
	if len(r.Shell) == 0 {
		return nil
	}
	return b.host.Interactive(append(b.locating(), r.Shell...))
}

// locating returns the start of a command that finds the scheduler as this executor does. The rest of Options.Env
// stays off it, since other users can read a command line.
func (b *backend) locating() []string {
	entries := jobenv.ForScheduler(b.opts.Env)
	if len(entries) == 0 {
		return nil
	}
	return append([]string{"env"}, entries...)
}

// document shows the submit commands, and the script that the first is given. Jobs that do not exist yet have
// made-up names in them.
func (b *backend) document(d *draft, j *record.Job) string {
	var text strings.Builder
	for p := range min(len(d.Submissions), submissionsShown) {
		s := submissionOf(j, p, nil)
		if behind := d.Submissions[p].Behind; behind > 0 {
			s.After = []Parent{{SubmissionID: fmt.Sprint("PART", p-behind), Array: j.IsArray(p - behind)}}
		} else {
			for _, dependency := range d.job.After {
				s.After = append(s.After, Parent{SubmissionID: string(dependency.ID)})
			}
		}
		text.WriteString(commandLine(b.dialect.Command(s)) + "\n")
	}
	if more := len(d.Submissions) - submissionsShown; more > 0 {
		fmt.Fprintf(&text, "# and %d more like these\n", more)
	}
	return text.String() + container.Describe(d.job) + "\n" + j.Native(0, nil).Script
}

// commandLine leaves options such as --mem=4M bare, as people write them.
func commandLine(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		if bare := strings.ReplaceAll(arg, "=", ""); i > 0 && shell.Quote(bare) == bare {
			words[i] = arg
		} else {
			words[i] = shell.Quote(arg)
		}
	}
	return strings.Join(words, " ")
}

package main

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/resources"
)

//go:embed doctor.sh
var doctorScript string

const (
	// lateFiles is how long the end of a job may take to show before record-grace is too short for comfort.
	lateFiles = 45 * time.Second
	// cleanUpPatience bounds the wait for the trial job to go.
	cleanUpPatience = time.Minute
)

// A finding is the answer to one of doctor's questions.
type finding struct {
	Check  string
	OK     bool
	Detail string
	Cure   string `json:",omitempty"` // the setting that cures a failure
}

// A doctor examines one site.
type doctor struct {
	site     site
	console  *console
	patience time.Duration
	findings []finding
}

func (a *app) doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "See whether jobs can run at a site, and what to set if not",
		Long: `Report the scheduler, your accounts and limits, and run one tiny job to see what works
on the nodes. Each failure names the setting that cures it, and makes the exit code 1.
The job is removed afterwards. Flags change what it asks for.`,
		Example:           "  muster --on slurm://me@login doctor\n  muster --on cedar doctor --queue debug",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	f := addResourceFlags(cmd)
	d := &doctor{patience: 10 * time.Minute}
	cmd.Flags().Var(into(&d.patience, "TIME", resources.ParseWalltime), "max-wait", "give the job up after this long (default 10m)")
	a.offerJSON(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, _, stop := interrupts(cmd.Context(), func(os.Signal) {})
		defer stop()
		a.surveys = true
		return a.withSite(func(s site) error {
			d.site, d.console = s, a.console
			job := executor.Job{Name: "muster-doctor", Resources: resources.Request{Walltime: 5 * time.Minute}, InheritEnv: s.canInheritEnv(ctx, "")}
			for _, edit := range f.edits {
				edit(&job)
			}
			if len(f.natives) > 0 {
				job.Native = map[string][]string{s.backend(ctx): f.natives}
			}
			if d.examineSite(ctx) {
				d.examineNodes(ctx, job)
			}
			return a.printFindings(d.findings)
		})
	}
	return cmd
}

func (d *doctor) pass(check, format string, args ...any) {
	d.findings = append(d.findings, finding{Check: check, OK: true, Detail: fmt.Sprintf(format, args...)})
}

func (d *doctor) fail(check, detail, cure string) {
	d.findings = append(d.findings, finding{Check: check, Detail: detail, Cure: cure})
}

// option returns the value of one of the site's URL's.
func (d *doctor) option(name string) string {
	_, query, _ := strings.Cut(d.site.url, "?")
	values, _ := url.ParseQuery(strings.ReplaceAll(query, ";", "%3B")) // The executor has accepted it.
	return values.Get(name)
}

// examineSite reports whether the scheduler answers.
func (d *doctor) examineSite(ctx context.Context) bool {
	inv, err := d.site.Inventory(ctx)
	if err != nil {
		d.fail("scheduler", problemsOf(err).Error(), "correct the url, or give the scheduler's commands their directory with env=PATH=...")
		return false
	}
	d.pass("scheduler", "%s, with %s", strings.TrimSpace(d.site.backend(ctx)+" "+inv.Release), plural(len(inv.Queues), "queue"))
	for _, row := range policyRows(inv) {
		d.pass(row[0], "%s", strings.TrimSuffix(row[1]+": "+row[2], ": "))
	}
	for _, q := range inv.Quotas {
		if q.Usage >= q.Limit && q.Usage > 0 {
			d.pass("quota", "%s in %s is used up: %d of %d", q.Metric, q.Scope, q.Usage, q.Limit)
		}
	}
	for _, note := range inv.Notes {
		d.pass("note", "%s", note)
	}
	return true
}

// cures gives the setting for each field that a refusal can name.
var cures = map[string]string{
	"Queue": "set queue=NAME", "Account": "set account=NAME", "QOS": "set qos=NAME", "Memory": "set whole-nodes if the site takes no --mem",
}

func (d *doctor) examineNodes(ctx context.Context, job executor.Job) {
	job.Script = strings.Replace(doctorScript, "\n", "\nset -- "+shell.Quote(d.option("container-runtime"))+"\n", 1)
	limited, release := context.WithTimeout(ctx, d.patience)
	defer release()
	id, err := d.site.Submit(limited, job)
	if id != "" {
		defer d.cleanUp(ctx, id)
	}
	if err != nil {
		cure := "set the account=, qos=, queue= or native= that the site asks for; on PBS Pro, no-select if it forbids select="
		if strings.Contains(err.Error(), "StateDir") {
			cure = "set state=DIR to a directory that you can write"
		}
		if cure = cmp.Or(cures[problemsOf(err)[0].Field], cure); d.site.scheme == batchBackend {
			cure = cmp.Or(problemsOf(err)[0].Hint, "check the project and the region in the url, and your roles there")
		}
		d.fail("submit", problemsOf(err).Error(), cure)
		return
	}
	p := progress{console: d.console, local: d.site.scheme == localBackend}
	for s, watchErr := range d.site.Watch(limited, id) {
		if err = watchErr; err != nil {
			break
		}
		if p.show(s); s.Blocked {
			break
		}
	}
	switch s := p.last; {
	case s.State == executor.Succeeded:
		d.readReport(ctx, s)
	case !s.State.Done() && d.site.scheme == batchBackend:
		d.fail("job", "it is still "+outcome(s)+failureOf(err), "free or raise its quota, set boot-disk-type= or zones=, or give a longer --max-wait")
	case !s.State.Done():
		d.fail("job", "it is still "+outcome(s)+failureOf(err), "set a queue=, account= or qos= under which it starts, or give a longer --max-wait")
	case strings.Contains(s.Message, "StateDir") || s.Cause == executor.Lost:
		d.fail("StateDir", outcome(s), "set state=DIR to a directory that the nodes share and can write, such as your scratch")
	case strings.Contains(s.Message, "Setup"):
		d.fail("Setup", outcome(s), "correct setup=: none of its lines may fail, exit or exec")
	default:
		d.fail("job", outcome(s), "try another queue=, or run muster from a directory that the nodes have")
	}
}

func failureOf(err error) string {
	if err == nil || errors.Is(err, context.DeadlineExceeded) {
		return ""
	}
	return ": " + err.Error()
}

func (d *doctor) readReport(ctx context.Context, s executor.Status) {
	late := time.Since(s.Ended)
	var output strings.Builder
	if err := copyLog(ctx, &output, d.site, s.ID, executor.LogOptions{}); err != nil {
		d.fail("output", err.Error(), "set state=DIR to a directory that is not purged, or on Google Batch allow the account to read logs")
		return
	}
	said := map[string]string{}
	for line := range strings.Lines(output.String()) {
		subject, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		said[subject] = rest
	}
	d.pass("job", "it waited %s, and ran on %s", span(s.Started.Sub(s.Submitted)), said["node"])
	if d.site.scheme != batchBackend {
		d.pass("StateDir", "the nodes can write it")
		if grace, _ := time.ParseDuration(d.option("record-grace")); late > cmp.Or(grace/2, lateFiles) {
			d.fail("files", "the job's end took "+span(late)+" to show here, by the node's clock", "set record-grace="+span(4*late))
		} else {
			d.pass("files", "the job's end showed here after %.1f s, by the node's clock", max(late, 0).Seconds())
		}
	}
	if d.option("setup") != "" {
		d.pass("Setup", "it ran to its end")
	}
	d.judge("module", said["module"], false, "source the site's module profile in setup=")
	d.judge("containers", said["runtime"], d.option("container-runtime") != "", "load a runtime in setup=, or name another in container-runtime=")
}

// judge takes the job's word on a program. One that is absent is a failure only if the site's settings rely on it.
func (d *doctor) judge(check, said string, needed bool, cure string) {
	switch {
	case strings.HasPrefix(said, "works"):
		d.pass(check, "%s", said)
	case said == "" && !needed:
		d.pass(check, "not on the node; if you need that, %s", cure)
	default:
		d.fail(check, cmp.Or(said, "not on the node"), cure)
	}
}

func (d *doctor) cleanUp(ctx context.Context, id executor.ID) {
	ctx, release := context.WithTimeout(context.WithoutCancel(ctx), cleanUpPatience)
	defer release()
	err := d.site.Cancel(ctx, id)
	if err == nil {
		_, _ = executor.Wait(ctx, d.site, id) // Forget says whether that mattered.
		err = d.site.Forget(ctx, id)
	}
	if err != nil && !errors.Is(err, executor.ErrNotFound) {
		d.fail("clean-up", err.Error(), fmt.Sprintf(`run "muster cancel %s", and then "muster forget %s"`, id, id))
	}
}

func (a *app) printFindings(findings []finding) (err error) {
	if a.json {
		err = a.printJSON(findings)
	} else {
		t := a.table()
		for _, f := range findings {
			if f.OK {
				t.row("ok", f.Check, f.Detail)
			} else {
				t.row("FAILED", f.Check, f.Detail)
				t.row(" ", "cure", f.Cure)
			}
		}
		err = t.Flush()
	}
	if err == nil && slices.ContainsFunc(findings, func(f finding) bool { return !f.OK }) {
		return exitCode(exitFailure)
	}
	return err
}

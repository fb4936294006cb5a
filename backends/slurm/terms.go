package slurm

import (
	"cmp"
	"context"
	"regexp"
	"slices"

	"github.com/muster/muster/backends/slurm/internal/sbatchopt"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/policy"
	"github.com/muster/muster/resources"
)

// harmless are the options that give a job no more than its Resources say.
var harmless = []string{"account", "qos", "mail-type", "mail-user", "output", "error", "open-mode", "comment", "hold", "nice", "begin", "dependency"}

func (d *dialect) Terms(job executor.Job) policy.Terms {
	job = d.settleNames(job)
	t := policy.Terms{Queue: job.Queue, Account: job.Account, QOS: job.QOS, Open: d.opts.WholeNodes}
	if w, err := readWritten(job, job.Resources); err == nil {
		t.Cores, t.GPUs, t.Open = w.Cores, w.GPUs, t.Open || job.Written.Inexact != ""
	}
	options, _ := sbatchopt.Parse(job.Native[backendName])
	for _, o := range slices.Backward(options) {
		switch t.Open = t.Open || !slices.Contains(harmless, o.Name); o.Name {
		case "account":
			t.Account = cmp.Or(t.Account, o.Value)
		case "qos":
			t.QOS = cmp.Or(t.QOS, o.Value)
		case "exclude":
			t.Exclude = cmp.Or(t.Exclude, o.Value)
		}
	}
	return t
}

// settleNames lets an account or a QOS in the job's own Native win over the Site's.
func (d *dialect) settleNames(job executor.Job) executor.Job {
	_, own := d.splitNative(job)
	options, _ := sbatchopt.Parse(own)
	for _, o := range options {
		if o.Name == "account" && job.Account == d.opts.Site.Account {
			job.Account = ""
		} else if o.Name == "qos" && job.QOS == d.opts.Site.QOS {
			job.QOS = ""
		}
	}
	return job
}

// splitNative undoes the core's joining of Site.Native and the job's own options.
func (d *dialect) splitNative(job executor.Job) (site, own []string) {
	words := job.Native[backendName]
	n := min(len(d.opts.Site.Native), len(words))
	return words[:n], words[n:]
}

var routedTo = regexp.MustCompile(`to start at .* in partition (\S+)`)

// Route runs the site's plugin, at the cost of a job number.
func (d *dialect) Route(ctx context.Context, options []string) (string, error) {
	out, err := d.session.Run(ctx, "", slices.Concat([]string{"sbatch", "--test-only"}, options, []string{"--wrap=true"})...)
	m := routedTo.FindStringSubmatch(out.Stderr + out.Stdout)
	if m == nil {
		return "", err
	}
	if inv := cmp.Or(d.given, d.discovered.Load()); inv != nil &&
		slices.ContainsFunc(inv.Queues, func(q resources.Queue) bool { return q.Default && q.Name == m[1] }) {
		return "", nil
	}
	return m[1], nil
}

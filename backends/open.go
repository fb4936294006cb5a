// Package backends builds an executor from a URL, so that where jobs run can be configuration.
//
// It links every backend, and with them Google's client libraries. A program that needs one backend imports that
// one instead, such as backends/slurm.
package backends

import (
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/muster/muster/backends/googlebatch"
	"github.com/muster/muster/backends/local"
	"github.com/muster/muster/backends/pbs"
	"github.com/muster/muster/backends/slurm"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/refusal"
	"github.com/muster/muster/internal/suggest"
)

// Options is what [Open] gives to whichever backend the URL names.
type Options struct {
	Site   executor.Site
	Logger *slog.Logger // hears of scheduler calls and retries; nil discards
	// Config names a TOML file of sites, which [Sites] describes. Open then also takes a site's name in place of a URL,
	// and "" for the file's default.
	Config string
}

// Open returns the executor that url describes, which must be closed. It contacts nothing.
//
//	local:                                   this machine
//	slurm:  torque:  pbspro:                 the cluster that this machine belongs to
//	pbs:                                     Torque or PBS Pro, whichever is installed
//	slurm://me@login  torque://login:2222    a cluster behind ssh
//	googlebatch://project/region             Google Batch, with Application Default Credentials
//
// With [Options.Config], url may also be the name of a site in that file.
//
// Options follow a question mark, as in "slurm:?queue=gpu&account=lab&state=/scratch/me", and win over opts. Each
// sets the field of the same meaning in [executor.Site] or in the backend's Options:
//
//	every backend   namespace, queue, account, qos, native and avoid (both repeatable), setup, container-runtime,
//	                gpu-names (MODEL:NAME,...), gpu-memory (MODEL:SIZE,...), pool (the most allocations),
//	                pool-cores, pool-memory, pool-gpus ([MODEL:]N), pool-time, pool-idle,
//	                check (false for no check against the site)
//	local           state, cores, memory, gpus (MODEL,...)
//	slurm and PBS   state, env (NAME=value, repeatable), poll, record-grace, timeout
//	slurm           whole-nodes, gpu-option
//	pbspro, pbs     gpu-resource, no-select
//	googlebatch     zones (ZONE,...), spot, machine-type, service-account, network, subnetwork, no-external-ip,
//	                boot-disk-type, boot-disk-size, boot-disk-image, no-gpu-drivers, quotas, poll, log-reads
//
// Sizes and times have units, as in "4G" and "30s". As in any URL, "+" is a space, and a literal "+", "&", "#" or
// "%" is written %2B, %26, %23 or %25.
//
// An unknown scheme or option, a repeated option and an unreadable value are each a *resources.Error of the kind
// [resources.ErrInvalid], and all are reported at once.
func Open(url string, opts Options) (executor.Executor, error) {
	var err error
	if opts.Config != "" && !strings.Contains(url, ":") {
		if url, err = urlOf(url, opts.Config); err != nil {
			return nil, err
		}
	}
	open, err := prepare(url, opts)
	if err != nil {
		return nil, err
	}
	return open()
}

type builder func() (executor.Executor, error)

// prepare reads a URL, and touches nothing.
func prepare(url string, opts Options) (builder, error) {
	a, err := parseAddress(url)
	if err != nil {
		return nil, err
	}
	return openers[a.scheme](a, opts)
}

var openers = map[string]func(address, Options) (builder, error){
	"local":            opener(localOptions, local.New),
	"slurm":            opener(slurmOptions, slurm.New),
	"pbs":              opener(pbsOptions, pbs.New),
	string(pbs.Torque): opener(pbsOptions, pbs.New),
	string(pbs.Pro):    opener(pbsOptions, pbs.New),
	"googlebatch":      opener(batchOptions, googlebatch.New),
}

func opener[O any](read func(address, Options) (O, error), build func(O) (executor.Executor, error)) func(address, Options) (builder, error) {
	return func(a address, opts Options) (builder, error) {
		o, err := read(a, opts)
		return func() (executor.Executor, error) { return build(o) }, err
	}
}

// An address is a URL in its parts, still escaped. net/url would take the colon of a project such as
// example.com:lab for a port, and would quote the whole URL, with any secret in it, in its errors.
type address struct {
	scheme string
	place  string // between the "//" and the options, without a final slash
	query  string
}

func parseAddress(url string) (address, error) {
	head, query, _ := strings.Cut(url, "?")
	scheme, rest, hasColon := strings.Cut(head, ":")
	scheme = strings.ToLower(scheme)
	place, hasSlashes := strings.CutPrefix(rest, "//")

	var schemes []string
	for _, name := range slices.Sorted(maps.Keys(openers)) {
		schemes = append(schemes, name+":")
	}
	switch {
	case url == "":
		return address{}, refusal.Invalid("URL", "is empty", "use "+suggest.List(schemes, "or"))
	case openers[scheme] == nil:
		return address{}, refusal.Invalid("URL", "unknown scheme "+suggest.Quote(scheme), suggest.Hint(scheme+":", schemes))
	case !hasColon:
		return address{}, refusal.Invalid("URL", "the scheme has no colon", "write "+suggest.Quote(scheme+":"))
	case strings.Contains(url, "#"):
		return address{}, refusal.Invalid("URL", `a "#" would end it`, "write %23")
	case strings.ContainsAny(rest, "=&"):
		return address{}, refusal.Invalid("URL", `options must follow a "?"`, `write them as in "slurm:?queue=gpu&account=lab"`)
	case rest != "" && !hasSlashes:
		return address{}, refusal.Invalid("URL", `what follows the scheme must start with "//" or "?"`,
			`write it as in "slurm://me@login", "googlebatch://project/region" or "local:?state=/tmp/jobs"`)
	}
	return address{scheme, strings.TrimSuffix(place, "/"), query}, nil
}

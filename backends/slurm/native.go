package slurm

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/backends/slurm/internal/release"
	"github.com/muster/muster/backends/slurm/internal/sbatchopt"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/getopt"
	"github.com/muster/muster/resources"
)

const nativeField = `Native["` + backendName + `"]`

// owners gives the field that says what each of these options would.
var owners = map[string]string{
	"nodes":           "Resources.Nodes",
	"ntasks":          "Resources.Ranks",
	"ntasks-per-node": "Resources.Ranks",
	"ntasks-per-gpu":  "Resources.Ranks",
	"cpus-per-task":   "Resources.PPN",
	"cpus-per-gpu":    "Resources.PPN",
	"mincpus":         "Resources.PPN",
	"overcommit":      "Resources.PPN",
	"tres-per-task":   "Resources.PPN and Resources.GPU",
	"gpus":            "Resources.GPU",
	"gpus-per-node":   "Resources.GPU",
	"gpus-per-socket": "Resources.GPU",
	"gpus-per-task":   "Resources.GPU",
	"tmp":             "Resources.Disk",
	"time":            "Resources.Walltime",
	"time-min":        "Resources.Walltime",
	"partition":       "Queue, which takes a list too",
	"job-name":        "Name",
	"chdir":           "Dir",
	"export":          "Env and InheritEnv",
	"wrap":            "Script",
	"clusters":        "SLURM_CLUSTERS in Options.Env",
}

// obstacles gives the reason why each of these options cannot be had.
var obstacles = map[string]string{
	"wait":      "Submit returns at once; use executor.Run",
	"test-only": "it submits nothing; Plan and \"muster check\" hold a job against the site's limits",
	"help":      "it submits nothing",
	"usage":     "it submits nothing",
	"version":   "it submits nothing",
	"external":  "it runs no script",
	"uid":       "jobs and their records belong to the submitting user",
	"input":     "a job's standard input is empty; redirect it in Script",
}

// nativeOptions is Job.Native, sorted into what sbatch is given as it stands and what muster works into its own.
type nativeOptions struct {
	passed     []getopt.Option
	gres       []string
	constraint string

	stdout, stderr string // shell words
	appends        bool
	files          []string // the options that those come from
	throttle       int

	notes []string
}

func (n nativeOptions) has(name string) bool {
	return slices.ContainsFunc(n.passed, func(o getopt.Option) bool { return o.Name == name })
}

var termWarning = regexp.MustCompile(`(?i)^--signal=(?:[RB]*:)?(?:15|(?:SIG)?TERM)(?:@|$)`)

func (n nativeOptions) warnsWithTerm() bool {
	return slices.ContainsFunc(n.words(), termWarning.MatchString)
}

func (n nativeOptions) requeues() bool {
	return slices.Index(n.words(), "--requeue") > slices.Index(n.words(), "--no-requeue")
}

func (n nativeOptions) sizesMemory() bool {
	return n.has("mem") || n.has("mem-per-cpu") || n.has("mem-per-gpu")
}

func (n nativeOptions) words() []string {
	var words []string
	for _, o := range n.passed {
		words = append(words, o.Args()...)
	}
	return words
}

// wordsFor leaves out the options that another command does not have.
func (n nativeOptions) wordsFor(site release.Release, command getopt.Table) []string {
	n.passed = slices.DeleteFunc(slices.Clone(n.passed), func(o getopt.Option) bool {
		return !o.Unknown && (!sbatchopt.Has(command, o.Name) || !site.Has(release.Option(command.Command, o.Name)))
	})
	return n.words()
}

// nativeReader checks the options against the job's fields.
type nativeReader struct {
	nativeOptions
	site    release.Release
	job     executor.Job
	request resources.Request
	errs    []error

	field        string // that the options come from
	contradicted bool
}

// readNative takes Site.Native and the job's own options. One of the site's gives way to whatever it contradicts.
func readNative(site release.Release, job executor.Job, request resources.Request, sites, own []string) (nativeOptions, error) {
	r := nativeReader{site: site, job: job, request: request}
	defaults, options := r.parse("Site.Native", sites), r.parse(nativeField, own)
	for _, o := range defaults {
		r.field, r.contradicted = "Site.Native", slices.ContainsFunc(options, func(own getopt.Option) bool { return rivals(own.Name, o.Name) })
		if without := r; !r.contradicted && r.take(o) {
			r = without
		}
	}
	r.field = nativeField
	for _, o := range options {
		r.take(o)
	}
	r.avoid(job.AvoidNodes)
	if r.stderr == "" && job.Stderr == "" {
		r.stderr = r.stdout // as in sbatch
	}
	if r.has("dependency") && !r.has("kill-on-invalid-dep") && job.Written.Scheduler == "" {
		// Or the job would wait for ever behind one that has failed.
		r.passed = append(r.passed, getopt.Option{Name: "kill-on-invalid-dep", Value: "yes", HasValue: true})
	}
	return r.nativeOptions, errors.Join(r.errs...)
}

func (r *nativeReader) parse(field string, words []string) []getopt.Option {
	options, errs := sbatchopt.Sbatch().Only(words)
	for _, err := range errs {
		r.errs = append(r.errs, &resources.Error{Kind: resources.ErrInvalid, Field: field, Problem: err.Error()})
	}
	return sbatchopt.Canonical(options)
}

// rivals reports whether two options say the same thing.
func rivals(a, b string) bool {
	sizes := func(name string) bool { return name == "mem" || strings.HasPrefix(name, "mem-per-") }
	return a == b || (sizes(a) && sizes(b))
}

// take reports whether the option contradicts a field.
func (r *nativeReader) take(o getopt.Option) bool {
	if r.read(o) {
		r.passed = append(r.passed, o)
	}
	return r.contradicted
}

// read reports whether the option goes to sbatch as it stands.
func (r *nativeReader) read(o getopt.Option) bool {
	switch problem, hint := r.site.Objection("sbatch", o.Name, o.Value); {
	case o.Unknown:
		r.note(o, "is not sbatch's own, so it is taken for a plugin's, which needs the job to inherit this program's environment")
		return true
	case owners[o.Name] != "":
		r.refuse(resources.ErrInvalid, o, "would override a field", "use "+owners[o.Name])
	case obstacles[o.Name] != "":
		r.refuse(resources.ErrUnsupported, o, "cannot be used", obstacles[o.Name])
	case problem != "":
		r.refuse(resources.ErrInvalid, o, problem, hint)
	case o.Name == "quiet":
		r.note(o, "was left out: it would hide the job's number from muster, which prints nothing anyway")
	case o.Name == "gres":
		r.readGres(o)
	case o.Name == "constraint":
		r.constraint = o.Value
	case o.Name == "array":
		r.readThrottle(o)
	case o.Name == "output", o.Name == "error", o.Name == "open-mode":
		r.readOutput(o)
	default:
		r.checkPlace(o)
		r.checkShape(o)
		return true
	}
	return false
}

func (r *nativeReader) checkPlace(o getopt.Option) {
	job := r.job
	switch o.Name {
	case "account":
		r.contradicts(o, "Account", job.Account != "" && job.Account != o.Value)
	case "qos":
		r.contradicts(o, "QOS", job.QOS != "" && job.QOS != o.Value)
	case "dependency":
		ordered := len(job.After) > 0 || job.Resume.Times > 0 || job.Tasks != nil
		if ordered && strings.Contains(o.Value, "?") {
			r.refuse(resources.ErrUnsupported, o, `has "?", which Slurm cannot combine with the order that After, Resume and Tasks need`, `use ","`)
		}
	case "hold":
		r.note(o, `keeps the job waiting until you run "scontrol release" with its native ID`)
	case "requeue":
		if job.Written.Scheduler == "" {
			r.note(o, "does not start the command again, as it starts at most once: use Resume or package retry")
		}
	}
}

func (r *nativeReader) checkShape(o getopt.Option) {
	switch o.Name {
	case "mem", "mem-per-cpu", "mem-per-gpu":
		r.contradicts(o, "Resources.Memory", r.request.Memory != 0)
	case "exclusive":
		r.contradicts(o, "Resources.Mode", r.request.Mode == resources.Shared && !o.HasValue || r.request.Mode == resources.Exclusive && o.HasValue)
	case "oversubscribe":
		r.contradicts(o, "Resources.Mode", r.request.Mode == resources.Exclusive)
	// The other two would put ranks in another order than MUSTER_HOSTFILE's.
	case "distribution":
		inOrder := strings.HasPrefix(o.Value, "block") || strings.HasPrefix(o.Value, "*")
		r.contradicts(o, "EachRank", r.job.EachRank && r.request.Nodes > 1 && !inOrder)
	case "batch":
		r.contradicts(o, "EachRank", r.job.EachRank && r.request.Nodes > 1)
	}
}

func (r *nativeReader) readGres(o getopt.Option) {
	for _, item := range listed(o.Value) {
		name, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(item, "gres:"), "gres/"), ":")
		if name == "gpu" || name == "help" || strings.EqualFold(name, "none") {
			r.refuse(resources.ErrInvalid, o, "would override a field", "use Resources.GPU; only other resources belong here")
			return
		}
		r.gres = append(r.gres, item)
	}
}

func (r *nativeReader) readThrottle(o getopt.Option) {
	limit, found := strings.CutPrefix(o.Value, "%")
	n, err := strconv.Atoi(limit)
	if !found || err != nil || n < 1 || r.job.Tasks == nil {
		r.refuse(resources.ErrInvalid, o, "would override a field", "use Tasks; beside them, --array=%N limits how many run at once")
		return
	}
	r.contradicts(o, "Pack", r.job.Pack.Allocations*r.job.Pack.Slots > n)
	r.throttle = n
}

func (r *nativeReader) readOutput(o getopt.Option) {
	r.files = append(slices.Clip(r.files), o.Args()...)
	switch o.Name {
	case "output":
		r.contradicts(o, "Stdout", r.job.Stdout != "")
		r.stdout = r.outputFile(o)
	case "error":
		r.contradicts(o, "Stderr", r.job.Stderr != "")
		r.stderr = r.outputFile(o)
	default:
		mode := strings.ToLower(o.Value)
		if r.appends = strings.HasPrefix(mode, "a"); !r.appends && !strings.HasPrefix(mode, "t") {
			r.refuse(resources.ErrInvalid, o, "is not a mode", "write append or truncate")
		}
	}
}

func (r *nativeReader) outputFile(o getopt.Option) string {
	word := outputWord(o.Value, r.job)
	discards := word == "/dev/null" || o.Value == "/dev/null"
	if r.job.Pack != (executor.Pack{}) && !discards && !namesTheTask(o.Value) {
		r.refuse(resources.ErrInvalid, o, "would give the tasks of a Pack, which share a job number, one file", "put %a in its name")
	}
	return word
}

func (r *nativeReader) contradicts(o getopt.Option, field string, does bool) {
	if does {
		r.contradicted = true
		r.refuse(resources.ErrInvalid, o, "contradicts "+field, "keep one")
	}
}

func (r *nativeReader) refuse(kind error, o getopt.Option, problem, hint string) {
	r.errs = append(r.errs, &resources.Error{Kind: kind, Field: r.field, Problem: o.Flag() + " " + problem, Hint: hint})
}

func (r *nativeReader) note(o getopt.Option, text string) {
	r.notes = append(r.notes, fmt.Sprintf("%s %s", o.Flag(), text))
}

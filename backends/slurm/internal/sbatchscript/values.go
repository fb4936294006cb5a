package sbatchscript

import (
	"regexp"
	"slices"
	"strings"

	"github.com/muster/muster/backends/slurm/internal/sbatchopt"
	"github.com/muster/muster/internal/getopt"
	"github.com/muster/muster/internal/suggest"
)

// form is the values that an option takes.
type form struct {
	pattern *regexp.Regexp
	hint    string
}

func newForm(pattern, hint string) form {
	return form{regexp.MustCompile(`^(?i:` + pattern + `)$`), hint}
}

func listOf(item, separators string) string {
	return `(?:` + item + `)(?:[` + separators + `](?:` + item + `))*`
}

var (
	positive = newForm(`\+?0*[1-9]\d*`, "write a whole number, 1 or more")
	natural  = newForm(`\+?\d+`, "write a whole number")
	size     = newForm(`\+?(\d+)(?:([KMGT])B?)?`, `write a whole number and K, M, G or T, as in "1536M" or "4G"`)
	length   = newForm(`(\d+)-(?:(\d+)(?::(\d+)(?::(\d+))?)?)?|(\d+):(\d+):(\d+)|(\d+)(?::(\d+))?|-1|INFINITE|UNLIMITED`,
		`write minutes, HH:MM:SS or D-HH:MM:SS, as in "90" or "1-12:00:00"`)
	gpuList = newForm(listOf(`(?:[^:,=\s]+[:=])?\d+|[a-z][^:,=\s]*`, ","), `write a number, or a model and a number, as in "a100:2"`)
	moment  = newForm(`now(?:\+\d+ ?(?:(?:second|minute|hour|day|week)s?)?)?|`+
		`(?:(?:today|tomorrow|midnight|noon|elevenses|fika|teatime|\d[\d:/.T-]*(?: ?[AP]M)?)[ T-]?)+`,
		`write a time such as "16:00", "now+2hours" or "2030-01-20T12:00:00"`)
)

// forms has the options whose values Slurm checks without asking the site.
var forms = map[string]form{
	"nodes":  newForm(`(\d+[KM]?)(?:-(\d+[KM]?))?|\d+(?:[-,:]\d+)+|-[1-9]\d*[KM]?`, "write a whole number"),
	"ntasks": positive, "ntasks-per-node": positive, "ntasks-per-gpu": positive, "ntasks-per-core": positive,
	"ntasks-per-socket": positive, "cpus-per-task": positive, "cpus-per-gpu": positive, "mincpus": positive,
	"core-spec": natural, "thread-spec": positive,
	"mem": size, "mem-per-cpu": size, "mem-per-gpu": size, "tmp": size,
	"time": length, "time-min": length, "begin": moment, "deadline": moment,
	"gpus": gpuList, "gpus-per-node": gpuList, "gpus-per-task": gpuList, "gpus-per-socket": gpuList,

	"sockets-per-node": extent, "cores-per-socket": extent, "threads-per-core": extent,
	"extra-node-info": newForm(`(?:\d+(?:-\d+)?|\*)?(?::(?:\d+(?:-\d+)?|\*)?){0,2}`, `write sockets:cores:threads, as in "2:8:1"`),

	"exclusive":           newForm(`exclusive|allocation|oversubscribe|user|mcs|topo`, `write --exclusive alone, or with "user", "mcs" or "topo"`),
	"open-mode":           newForm(`[at].*`, `write "append" or "truncate"`),
	"nice":                newForm(`[-+]?\d+`, "write a whole number"),
	"priority":            newForm(`\d+|TOP`, `write a whole number or "TOP"`),
	"kill-on-invalid-dep": newForm(`yes|no`, `write "yes" or "no"`),
	"wait-all-nodes":      newForm(`[01]`, "write 0 or 1"),
	"switches":            newForm(`\d+(?:@[\d:-]+)?`, `write a number and perhaps a time, as in "1@10:00"`),
	"hint":                newForm(listOf(`compute_bound|memory_bound|(?:no)?multithread`, ","), `write "compute_bound", "memory_bound", "multithread" or "nomultithread"`),
	"signal":              newForm(`[RB]{0,2}:?(?:\d+|(?:SIG)?(?:HUP|INT|QUIT|ABRT|KILL|ALRM|TERM|CHLD|USR[12]|PIPE|URG|CONT|STOP|TSTP|TTIN|TTOU|XCPU))(?:@\d{1,5})?`, `write a signal and seconds, as in "B:USR1@120"`),
	"distribution":        newForm(`plane(?:=\d+)?|`+listOf(`\*|block|f?cyclic|arbitrary|hostfile|(?:no)?pack`, ":,"), `write "block", "cyclic", "plane=N" or a pair such as "block:cyclic"`),
	"dependency":          newForm(`|`+listOf(`singleton|\d+|(?:after(?:any|burstbuffer|corr|notok|ok)?|expand)(?::\d+(?:_(?:\d+|\*))?(?:\+\d+)?)+`, ",?"), `write a type and job numbers, as in "afterok:123:124"`),
}

var extent = newForm(`\d+(?:-\d+)?|\*`, "write a whole number")

var mailTypes = strings.Fields(`BEGIN END FAIL ALL NONE REQUEUE INVALID_DEPEND STAGE_OUT ARRAY_TASKS
	TIME_LIMIT TIME_LIMIT_90 TIME_LIMIT_80 TIME_LIMIT_50`)

// pluginOptions are added to sbatch by widespread plugins: Pyxis, Shifter, uenv, AUKS and others.
var pluginOptions = regexp.MustCompile(`^((no-)?container-(image|mounts?|mount-home|workdir|name|save|remap-root|entrypoint|writable|readonly|env)|` +
	`image|volume|module|uenv|view|environment|auks|x11|gpu_cmode)$`)

// borrowed maps what people write, from habit with other schedulers, to Slurm's option.
var borrowed = map[string]string{
	"memory": "mem", "walltime": "time", "time-limit": "time", "timelimit": "time", "queue": "partition",
	"name": "job-name", "workdir": "chdir", "email": "mail-user", "project": "account", "tasks": "ntasks",
	"ncpus": "cpus-per-task", "ngpus": "gpus-per-node", "nnodes": "nodes",
}

// unexpanded are the options in which a shell variable would quietly do harm.
var unexpanded = strings.Fields("output error input chdir job-name account partition qos reservation nodelist exclude")

// plausible reports whether the option can be what was meant, taken by itself.
func (r *reader) plausible(o getopt.Option) bool {
	f, checked := forms[o.Name]
	switch {
	case o.Unknown:
		return r.fromPlugin(o)
	case o.Name == "help" || o.Name == "usage" || o.Name == "version":
		r.Invalid(o, "prints a text, and no job is submitted", "remove it")
	case !o.HasValue:
		return true
	case strings.HasPrefix(o.Value, "="):
		r.Invalid(o, `the value would start with "="`, "write "+o.Flag()+`=VALUE with no spaces; a one-letter option takes no "="`)
	case strings.HasPrefix(o.Value, "--") && o.Name != "comment" && o.Name != "extra":
		r.Invalid(o, "has no value, and would take the next option for it", "give it one")
	case o.Name == "partition" && o.Value == "":
		r.Invalid(o, "is empty", "name a partition, or remove it for the default one")
	case slices.Contains(unexpanded, o.Name):
		return syntax.Literal(o, &r.Problems) && r.oneWord(o)
	case o.Name == "mail-type":
		return r.mailType(o)
	case checked && !f.pattern.MatchString(o.Value):
		if syntax.Literal(o, &r.Problems) {
			r.Invalid(o, r.table.Command+" refuses "+suggest.Quote(o.Value), f.hint)
		}
	default:
		return true
	}
	return false
}

func (r *reader) fromPlugin(o getopt.Option) bool {
	if pluginOptions.MatchString(o.Name) {
		return true
	}
	hint := "if a plugin of the site adds it, give it in Job.Native"
	if name, ok := borrowed[o.Name]; ok {
		hint = suggest.Hint("--"+name, []string{"--" + name})
	} else if sbatchopt.Has(sbatchopt.Any(), o.Name) {
		hint = "it belongs to another of sbatch, salloc and srun"
	} else if _, ok := suggest.Closest(o.Flag(), r.table.LongNames()); ok {
		hint = suggest.Hint(o.Flag(), r.table.LongNames())
	}
	r.Invalid(o, r.table.Command+" has no such option", hint)
	return false
}

// oneWord refuses what can be no partition's or account's name.
func (r *reader) oneWord(o getopt.Option) bool {
	if (o.Name == "partition" || o.Name == "account") && strings.ContainsFunc(o.Value, func(c rune) bool { return c <= ' ' }) {
		r.Invalid(o, suggest.Quote(o.Value)+" holds white space", "remove it")
		return false
	}
	return true
}

// mailType refuses an unknown event, which sbatch skips in silence if another is known.
func (r *reader) mailType(o getopt.Option) bool {
	for event := range strings.SplitSeq(strings.Trim(o.Value, ", "), ",") {
		if event = strings.TrimSpace(event); !slices.Contains(mailTypes, strings.ToUpper(event)) {
			r.Invalid(o, suggest.Quote(event)+" is not an event", suggest.Hint(event, mailTypes))
			return false
		}
	}
	return true
}

package pbs

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/backends/pbs/internal/qsubopt"
	"github.com/muster/muster/internal/getopt"
	"github.com/muster/muster/internal/suggest"
	"github.com/muster/muster/resources"
)

// nativeOptions is Job.Native, sorted by where each part goes.
type nativeOptions struct {
	request   []string // options that an interactive job needs too
	batchOnly []string
	mail      string
	parts     []nodePart // one for all nodes, or one for each

	arrangement, sharing, grouping string // of place=
	stdout, stderr, join           string
}

// nodePart is what is added to the clause of nodes= or select= for a node.
type nodePart struct{ host, extra string }

// ownedOptions are the letters that a field stands for, or that would take the job out of muster's sight.
var ownedOptions = map[string]string{
	"N": "use Job.Name: the server's name for the job is how it is found again",
	"v": "use Job.Env", "V": "use Job.InheritEnv",
	"d": "use Job.Dir", "w": "use Job.Dir", "D": "use Job.Image", "F": "use Job.Command",
	"I": "Plan.Shell has the command for an interactive job", "X": "add it to Plan.Shell", "x": "add it to Plan.Shell",
	"z": "leave it out: the job's ID is needed", "C": "leave it out: the script has no directives",
	"u": "submit as that user: a job's records are private to its submitter",
	"L": "use Job.Resources",
}

// ownedAttributes is the same for -W, in lower case.
var ownedAttributes = map[string]string{
	"depend": "use Job.After", "block": "use executor.Wait", "interactive": ownedOptions["I"],
	"job_name": ownedOptions["N"], "variable_list": ownedOptions["v"], "user_list": ownedOptions["u"], "proxy_user": ownedOptions["u"],
	"output_path": "use Job.Stdout", "error_path": "use Job.Stderr", "account_name": "use Job.Account",
	"job_array_request": "use Job.Tasks", "array_indices_submitted": "use Job.Tasks", "resource_list": "use -l",
}

// torqueModelled and proModelled give the field that stands for a resource.
var (
	torqueModelled = map[string]string{
		"walltime": "Walltime", "mem": "Memory", "ppn": "PPN", "ncpus": "PPN", "procs": "PPN", "size": "Nodes",
		"nodect": "Nodes", "neednodes": "Nodes", "select": "Nodes", "feature": "Features",
	}
	proModelled = map[string]string{
		"walltime": "Walltime", "mem": "Memory", "ncpus": "PPN", "mpiprocs": "Ranks", "ngpus": "GPU.Count",
		"nodes": "Nodes", "nodect": "Nodes",
	}
	// proPerChunk are built-in resources that qsub refuses beside select=.
	proPerChunk = []string{"arch", "host", "ompthreads", "vmem", "vnode"}

	gpuCount = regexp.MustCompile(`(?i)gpus\s*=`)
	gpuWord  = regexp.MustCompile(`(?i)(^|[^a-z0-9_])n?gpus?($|[^a-z0-9_])`)
)

func (r *renderer) nativeField() string { return fmt.Sprintf("Native[%q]", r.dialect) }

func (r *renderer) contradicts(what, field string) {
	if r.yielding {
		r.note("%s of Site.Native is left out: %s stands for it", what, field)
		return
	}
	r.refusals.invalid(r.nativeField(), suggest.Quote(what)+" sets what "+field+" stands for", "use "+field+" alone")
}

func (r *renderer) readNative() {
	for _, other := range []Dialect{Torque, Pro} {
		if args := r.job.Native[string(other)]; other != r.dialect && len(args) > r.siteNative {
			r.note("Native[%q] does not apply to %s: %s", other, r.dialect, strings.Join(args[r.siteNative:], " "))
		}
	}
	words := r.job.Native[string(r.dialect)]
	sites := min(r.siteNative, len(words))
	// One of the site's gives way to a field that it contradicts, and qsub lets a later option win.
	for _, some := range [][]string{words[:sites], words[sites:]} {
		options, err := qsubopt.Parse(qsubopt.Dialect(r.dialect), some)
		if err != nil {
			r.refusals.invalid(r.nativeField(), strings.ReplaceAll(err.Error(), "\n", "; "), "")
			return
		}
		r.yielding = sites > 0 && !r.yielding
		for _, o := range options {
			r.nativeOption(o)
		}
	}
	r.outputFiles()
}

func (r *renderer) nativeOption(o getopt.Option) {
	n, text := &r.native, strings.Join(o.Args(), " ")
	hint, owned := ownedOptions[o.Name]
	if r.dialect == Torque && (o.Name == "P" || o.Name == "J") {
		hint, owned = ownedOptions["u"], true
	}
	if owned {
		r.refusals.unsupported(r.nativeField(), o.Flag()+" cannot be passed on", hint)
		return
	}
	switch o.Name {
	case "l", "W":
		r.nativeList(o)
	case "q":
		if o.Value != r.job.Queue {
			r.contradicts(text, "Job.Queue")
		}
	case "A":
		if r.job.Account == "" {
			n.request = append(n.request, o.Args()...)
		} else if o.Value != r.job.Account {
			r.contradicts(text, "Job.Account")
		}
	case "t", "J":
		if limit, ok := strings.CutPrefix(o.Value, "%"); ok {
			r.throttle(text, limit)
		} else {
			r.refusals.invalid(r.nativeField(), suggest.Quote(text)+" sets what Job.Tasks stands for",
				fmt.Sprintf(`to limit how many run at once, give only that, as in %q, "%%4"`, o.Flag()))
		}
	case "n":
		if r.request.Mode == resources.Shared {
			r.contradicts(text, "Resources.Mode")
		}
		n.request = append(n.request, "-n")
	case "o":
		n.stdout = o.Value
	case "e":
		n.stderr = o.Value
	case "j":
		n.join = o.Value
	case "m":
		n.mail = o.Value
	case "r":
		if o.Value != "n" {
			r.note("%s is not passed on: a command starts at most once; package retry starts it again", text)
		}
	case "k", "R":
		r.note("%s is not passed on: output goes straight to its file", text)
	case "P", "S", "p":
		n.request = append(n.request, o.Args()...)
	default:
		n.batchOnly = append(n.batchOnly, o.Args()...)
	}
}

func (r *renderer) throttle(text, limit string) {
	n, err := strconv.Atoi(limit)
	switch {
	case err != nil || n < 1:
		r.refusals.invalid(r.nativeField(), suggest.Quote(text)+" is no limit", "give a number above 0")
	case r.job.Tasks == nil:
		r.refusals.invalid(r.nativeField(), suggest.Quote(text)+" limits tasks, and the job has none", "leave it out")
	default:
		r.out.Throttle = n
	}
}

// nativeList passes on the settings of -l or -W one to an option, so that what is sent is what was checked.
func (r *renderer) nativeList(o getopt.Option) {
	split, accept := qsubopt.Settings, r.nativeResource
	if o.Name == "W" {
		split, accept = qsubopt.Attributes, r.nativeAttribute
	}
	settings, err := split(o.Value)
	if err != nil {
		r.refusals.invalid(r.nativeField(), o.Flag()+": "+err.Error(), "")
		return
	}
	for _, s := range settings {
		switch {
		case r.dialect == Torque && namesGPUs(s):
			r.refusals.invalid(r.nativeField(), "Torque accepts "+suggest.Quote(s.String())+" but grants GPUs only within the nodes= clause "+
				"that Resources renders", "use Resources.GPU")
		case hidesMore(s):
			r.refusals.invalid(r.nativeField(), "qsub would read more than one setting in "+suggest.Quote(s.String()), "give one to an option")
		case accept(s):
			r.native.request = append(r.native.request, o.Flag(), s.String())
		}
	}
}

// namesGPUs lets a host, a group and the like be called "gpu".
func namesGPUs(s qsubopt.Setting) bool {
	generic := slices.Contains([]string{"gres", "x", "other", "software"}, strings.ToLower(s.Name))
	return gpuCount.MatchString(s.String()) || gpuWord.MatchString(s.Name) || (generic && gpuWord.MatchString(s.Value))
}

// hidesMore finds a second setting behind brackets or stray quotes, which qsub does not take as grouping.
func hidesMore(s qsubopt.Setting) bool {
	_, after, found := strings.Cut(s.Value, ",")
	return !resourceName.MatchString(strings.ReplaceAll(s.Name, ".", "_")) ||
		(found && strings.Contains(after, "=") && qsubopt.Unquote(s.Value) == s.Value)
}

// nativeAttribute and nativeResource report whether the setting is to be passed on as it is.
func (r *renderer) nativeAttribute(s qsubopt.Setting) bool {
	name, _, _ := strings.Cut(strings.ToLower(s.Name), ".")
	if hint, owned := ownedAttributes[name]; owned {
		r.refusals.unsupported(r.nativeField(), "-W "+s.Name+" cannot be passed on", hint)
		return false
	}
	if name == "max_run_subjobs" {
		r.throttle("-W "+s.String(), s.Value)
		return false
	}
	return true
}

func (r *renderer) nativeResource(s qsubopt.Setting) bool {
	name, text := strings.ToLower(s.Name), "-l "+s.String()
	modelled, shape := torqueModelled, "nodes"
	if r.dialect == Pro {
		modelled, shape = proModelled, "select"
	}
	switch field, isModelled := modelled[name]; {
	case isModelled && name == "feature" && strings.ContainsAny(s.Value, "|!()"):
		r.note("%s is for Moab or Maui: Torque's own scheduler ignores it", text)
		return true
	case isModelled:
		r.contradicts(text, "Resources."+field)
	case name == shape:
		r.nativeParts(s)
	case name == "pmem" && r.request.Memory > 0 && r.dialect == Torque:
		r.contradicts(text, "Resources.Memory")
	case name == "naccesspolicy" && r.request.Mode != "":
		r.contradicts(text, "Resources.Mode")
	case r.dialect == Torque:
		return true
	case name == "place":
		r.nativePlace(s)
	case slices.Contains(proPerChunk, name) || s.Name == r.gpuResource:
		r.refusals.invalid(r.nativeField(), "qsub refuses "+suggest.Quote(text)+" beside a select statement",
			fmt.Sprintf(`write "-l", %q`, "select="+s.String()))
	default:
		return true
	}
	return false
}

// nativeParts reads a nodes= or select= that only adds to the rendered one.
func (r *renderer) nativeParts(s qsubopt.Setting) {
	chunks, err := qsubopt.Chunks(s.Value)
	if err != nil {
		r.refusals.invalid(r.nativeField(), err.Error(), "")
		return
	}
	parts := make([]nodePart, len(chunks))
	for i, chunk := range chunks {
		for k, word := range chunk {
			if field := r.chunkField(word, k == 0); field != "" {
				r.contradicts("-l "+s.String(), "Resources."+field)
				return
			}
			if word.HasValue {
				parts[i].extra += ":" + word.String()
			} else {
				parts[i].host = word.Name
			}
		}
	}
	earlier := r.native.parts
	switch forAll := len(parts) == 1 && parts[0].host == ""; {
	case !forAll && len(parts) != r.request.Nodes:
		r.refusals.invalid(r.nativeField(), fmt.Sprintf("%s describes %d nodes, and Resources.Nodes is %d", suggest.Quote(s.String()), len(parts), r.request.Nodes),
			"give one part for each node, or one without a host for all")
	case earlier != nil:
		r.refusals.invalid(r.nativeField(), s.Name+"= is given twice", "join the two with a colon")
	default:
		r.native.parts = parts
	}
}

// chunkField returns the field that stands for a word of nodes= or select=, if one does.
func (r *renderer) chunkField(word qsubopt.Setting, first bool) string {
	_, err := strconv.Atoi(word.Name)
	switch {
	case err == nil:
		return "Nodes"
	case !word.HasValue && (!first || r.dialect == Pro || !plainWord.MatchString(word.Name)):
		return "Features"
	case r.dialect == Torque:
		return torqueModelled[strings.ToLower(word.Name)]
	case word.Name == r.gpuResource && r.request.GPU.Type != "":
		return "GPU.Type"
	case slices.Contains(r.request.Features, word.Name):
		return "Features"
	}
	return proModelled[strings.ToLower(word.Name)]
}

func (r *renderer) nativePlace(s qsubopt.Setting) {
	n := &r.native
	for word := range strings.SplitSeq(qsubopt.Unquote(s.Value), ":") {
		switch {
		case word == "scatter":
		case word == "free", word == "pack", word == "vscatter":
			if n.arrangement = word; r.request.Nodes > 1 {
				r.note("with place=%s, several of the %d nodes may be one host", word, r.request.Nodes)
			}
		case word == "excl", word == "exclhost", word == "shared":
			if n.sharing = word; r.request.Mode != "" && (word == "shared") != (r.request.Mode == resources.Shared) {
				r.contradicts("-l "+s.String(), "Resources.Mode")
			}
		case strings.HasPrefix(word, "group="):
			n.grouping = word
		default:
			r.refusals.invalid(r.nativeField(), "place= has no "+suggest.Quote(word),
				suggest.Hint(word, []string{"free", "pack", "scatter", "vscatter", "excl", "exclhost", "shared", "group="}))
		}
	}
}

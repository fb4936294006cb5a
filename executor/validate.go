package executor

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/muster/muster/internal/hostlist"
	"github.com/muster/muster/internal/jobenv"
	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/internal/suggest"
	"github.com/muster/muster/resources"
)

const bucketScheme = "gs://"

// check turns a caller's job into one for the backend, or reports all that is wrong with it. It contacts nothing.
func (c *core) check(job Job) (CheckedJob, error) {
	request := job.Resources
	request.GPU.Type = siteGPUNames(c.site.GPUNames, request.GPU.Type)
	spec, err := request.Validate()

	var p problems
	p.Add(err)
	p.identity(job)
	p.tasks(job, p.process(job))
	p.nodeNames("AvoidNodes", job.AvoidNodes)
	p.paths(job)
	p.container(job)
	p.pack(job)
	p.dependencies(job)
	p.timing(job)
	p.native(job, c.caps.NativeKeys)
	p.unsupported(job, c.caps)
	here := sync.OnceValues(os.Getwd)
	p.files(job, c.caps, here)
	if err := p.Err(); err != nil {
		return CheckedJob{}, err
	}

	checked := CheckedJob{id: randomID(), job: job.clone(), spec: spec, fingerprint: fingerprint(job)}
	if job.Key != "" {
		checked.id = IDFor(job.Key)
	}
	checked.job.settle(spec, c.site, c.caps.NativeKeys)
	checked.job.settleFiles(here)
	c.choosePool(job, &checked)
	return checked, nil
}

// settle fills in the defaults that CheckedJob.Job promises.
func (j *Job) settle(spec resources.Spec, site Site, nativeKeys []string) {
	j.Resources = spec.Request()
	j.Queue, j.Account, j.QOS = cmp.Or(j.Queue, site.Queue), cmp.Or(j.Account, site.Account), cmp.Or(j.QOS, site.QOS)
	j.AvoidNodes, _ = hostlist.Expand(j.AvoidNodes...)
	if ours, _ := hostlist.Expand(site.AvoidNodes...); len(ours) > 0 {
		j.AvoidNodes = slices.Compact(slices.Sorted(slices.Values(append(j.AvoidNodes, ours...))))
	}
	maps.DeleteFunc(j.Native, func(name string, _ []string) bool { return !slices.Contains(nativeKeys, name) })
	if !slices.Contains(nativeKeys, j.Written.Scheduler) {
		j.Written = Written{}
	}
	if len(site.Native) > 0 {
		native := map[string][]string{}
		for _, key := range nativeKeys {
			native[key] = slices.Concat(site.Native, j.Native[key])
		}
		j.Native = native
	}
	if j.Tasks != nil && j.Only == nil {
		j.Only = make([]int, len(j.Tasks))
		for i := range j.Only {
			j.Only[i] = i
		}
	}
	slices.Sort(j.Only)
	if j.Pack != (Pack{}) {
		tasks := len(j.Only)
		j.Pack.Slots = min(max(j.Pack.Slots, 1), tasks)
		j.Pack.Allocations = min(max(j.Pack.Allocations, 1), (tasks+j.Pack.Slots-1)/j.Pack.Slots)
	}
}

func (p *problems) identity(job Job) {
	p.atMost("Key", len(job.Key), maxTextBytes, "bytes", "use a digest of it")
	p.atMost("Name", len(job.Name), maxTextBytes, "bytes", "shorten it")
	p.siteName("Queue", job.Queue)
	p.siteName("Account", job.Account)
	p.siteName("QOS", job.QOS)
	if !p.atMost("Labels", len(job.Labels), maxListLength, "labels", "use fewer") {
		return
	}
	size := 0
	for key, value := range job.Labels {
		if size += len(key) + len(value); key == "" {
			p.invalid("Labels", "a label has an empty key", "give it a key")
		}
	}
	p.atMost("Labels", size, maxExecBytes, "bytes", "keep the data elsewhere, and label the job with where")
}

// siteName checks a name that becomes the value of a scheduler's option.
func (p *problems) siteName(field, name string) {
	if p.atMost(field, len(name), maxPathBytes, "bytes", "use the site's name for it") &&
		(strings.ContainsFunc(name, unicode.IsControl) || name != strings.TrimSpace(name)) {
		p.invalid(field, fmt.Sprintf("%q has control characters, or space at an end", name), "remove them")
	}
}

func (p *problems) nodeNames(field string, lists []string) {
	if !p.atMost(field, len(lists), hostlist.Most, "names", "ask for the nodes that you want by a feature") {
		return
	}
	if _, ok := hostlist.Expand(lists...); !ok {
		p.invalid(field, fmt.Sprintf("%s is no list of up to %d nodes", suggest.Quote(strings.Join(lists, ",")), hostlist.Most),
			`write names such as "c01", or ranges such as "c[01-04]"`)
	}
}

// process checks the command and its variables, and returns their size.
func (p *problems) process(job Job) int {
	switch hasCommand := len(job.Command) > 0; {
	case hasCommand && job.Script != "":
		p.invalid("Script", "Command and Script are both set", "keep one of them")
	case !hasCommand && job.Script == "" && job.Image == "":
		p.invalid("Command", "there is nothing to run", "set Command or Script")
	case hasCommand && job.Command[0] == "":
		p.invalid("Command[0]", "is empty", "name the program to run")
	}
	p.script(job.Script)
	size := p.arguments("Command", job.Command) + p.variables(job.Env, job.Resources)
	p.atMost("Command", size, maxExecBytes, "bytes of arguments and variables", "put the data in a file and pass its path")
	return size
}

func (p *problems) arguments(field string, args []string) (size int) {
	for i, arg := range args {
		if size += len(arg) + wordOverhead; size > 2*maxExecBytes {
			break
		}
		if len(arg) > maxWordBytes || strings.Contains(arg, "\x00") {
			p.word(fmt.Sprintf("%s[%d]", field, i), arg, maxWordBytes)
		}
	}
	return size
}

func (p *problems) variables(env map[string]string, r resources.Request) (size int) {
	if _, picks := env[jobenv.VisibleDevices]; picks && r.GPU.Count > 0 {
		p.invalid(`Env["`+jobenv.VisibleDevices+`"]`, "could give the job other GPUs than those it is granted",
			"remove it: it is set for the job")
	}
	var bad []string
	for name, value := range env {
		if size += len(name) + 1 + len(value) + wordOverhead; size > 2*maxExecBytes {
			break
		}
		if !shell.IsName(name) || jobenv.Reserved(name) || len(name)+len(value) >= maxWordBytes || strings.Contains(value, "\x00") {
			bad = append(bad, name)
		}
	}
	slices.Sort(bad)
	for _, name := range bad {
		shown, _, hasValue := strings.Cut(name, "=") // what follows may be secret
		entry := fmt.Sprintf("Env[%.64q]", shown)
		switch {
		case hasValue:
			p.invalid(entry, `the name holds "="`, "put the value in the map's value")
		case !shell.IsName(name):
			p.invalid(entry, "is not a name that a shell passes on", "use letters, digits and '_', and no digit first")
		case jobenv.Reserved(name):
			p.invalid(entry, "muster sets this variable itself", "use another name")
		default:
			p.word(entry, name+"="+env[name], maxWordBytes)
		}
	}
	return size
}

func (p *problems) tasks(job Job, commandSize int) {
	if job.Tasks != nil && len(job.Tasks) == 0 {
		p.invalid("Tasks", "is empty", "submit nothing, or leave Tasks nil to run the command once")
	}
	if !p.atMost("Tasks", len(job.Tasks), maxTasks, "tasks", "split the work into several jobs") {
		return
	}
	total := 0
	for i, task := range job.Tasks {
		var own problems
		size := own.arguments("Args", task.Args) + own.variables(task.Env, job.Resources)
		if commandSize <= maxExecBytes {
			own.atMost("Args", commandSize+size, maxExecBytes, "bytes of arguments and variables", "pass a file's path instead")
		}
		if len(own.List) > 0 {
			p.within(fmt.Sprintf("Tasks[%d].", i), own)
		}
		if total += size; p.full() || !p.atMost("Tasks", total, maxTasksBytes, "bytes", "split the work into several jobs") {
			return
		}
	}
	p.only(job)
}

func (p *problems) only(job Job) {
	switch {
	case job.Only == nil:
		return
	case job.Tasks == nil:
		p.invalid("Only", "picks from Tasks, and there are none", "set Tasks, or remove Only")
		return
	case len(job.Only) == 0:
		p.invalid("Only", "is empty", "submit nothing, or leave Only nil to run every task")
	}
	seen := make([]bool, len(job.Tasks))
	for _, i := range job.Only {
		switch {
		case p.full():
			return
		case i < 0 || i >= len(seen):
			p.invalid("Only", fmt.Sprintf("there is no task %d", i), fmt.Sprintf("use indices from 0 to %d", len(seen)-1))
		case seen[i]:
			p.invalid("Only", fmt.Sprintf("task %d is named twice", i), "name each task once")
		default:
			seen[i] = true
		}
	}
}

func (p *problems) path(field, name string) {
	p.word(field, name, maxPathBytes)
	if name == "~" || strings.HasPrefix(name, "~/") {
		p.invalid(field, `starts with "~", which only a shell expands`,
			`write the home directory out, or "./~" for a file of that name`)
	}
}

func (p *problems) paths(job Job) {
	p.path("Dir", job.Dir)
	for _, output := range [...]struct{ field, path string }{{"Stdout", job.Stdout}, {"Stderr", job.Stderr}} {
		p.path(output.field, output.path)
		if output.path != "" && output.path != "/dev/null" && job.Tasks != nil {
			p.invalid(output.field, "every task would write to this one file",
				"leave it empty and read each task's output with Logs")
		}
	}
}

func (p *problems) container(job Job) {
	p.siteName("Image", job.Image)
	if strings.HasPrefix(job.Image, "-") {
		p.invalid("Image", fmt.Sprintf("%s would be read as an option", suggest.Quote(job.Image)),
			`put "./" before a file's name`)
	}
	if !p.atMost("Mounts", len(job.Mounts), maxListLength, "mounts", "mount a common parent") {
		return
	}
	targets := make(map[string]bool, len(job.Mounts))
	for i, m := range job.Mounts {
		field := fmt.Sprintf("Mounts[%d].", i)
		p.path(field+"Source", m.Source)
		p.word(field+"Target", m.Target, maxPathBytes)
		switch {
		case m.Source == "" || m.Source == bucketScheme || strings.HasPrefix(m.Source, bucketScheme+"/"):
			p.invalid(field+"Source", "names no path or bucket", "give a path, or gs://bucket/prefix")
		case !strings.HasPrefix(m.Source, bucketScheme) && job.Image == "":
			p.invalid(field+"Source", "a path can only be mounted in a container", "set Image, or use the path where it is")
		}
		target := path.Clean(m.Target)
		switch {
		case !path.IsAbs(target) || target == "/":
			p.invalid(field+"Target", fmt.Sprintf("%s is not an absolute path below /", suggest.Quote(m.Target)),
				"give a path such as /data")
		case targets[target]:
			p.invalid(field+"Target", fmt.Sprintf("two mounts have the target %s", suggest.Quote(target)),
				"give each mount its own")
		}
		targets[target] = true
	}
}

func (p *problems) pack(job Job) {
	pack := job.Pack
	if pack == (Pack{}) {
		return
	}
	if job.Tasks == nil {
		p.invalid("Pack", "packs Tasks, and there are none", "set Tasks, or remove Pack")
	}
	p.count("Pack.Allocations", pack.Allocations, maxPackSide)
	p.count("Pack.Slots", pack.Slots, maxPackSide)
	p.duration("Pack.Walltime", pack.Walltime, time.Second)
	if job.Resources.Nodes > 1 {
		p.invalid("Pack", fmt.Sprintf("takes single-node tasks, and these have %d nodes", job.Resources.Nodes),
			"remove Pack, so that each task is a job of its own")
	}
	if pack.Walltime >= time.Second && pack.Walltime < job.Resources.Walltime {
		p.invalid("Pack.Walltime", fmt.Sprintf("%v is less than one task's Walltime, %v", pack.Walltime, job.Resources.Walltime),
			"raise it, or leave it 0")
	}
}

func (p *problems) dependencies(job Job) {
	if !p.atMost("After", len(job.After), maxListLength, "dependencies", "make the parents tasks of one job") {
		return
	}
	for i, dep := range job.After {
		field := fmt.Sprintf("After[%d].ID", i)
		switch parent, task := dep.ID.Split(); {
		case !dep.ID.wellFormed():
			p.invalid(field, fmt.Sprintf("%.64q is not an ID", string(dep.ID)), "use an ID from Submit or IDFor")
		case task >= 0:
			p.invalid(field, fmt.Sprintf("%s is a task", dep.ID), "depend on its job, "+string(parent))
		case job.Key != "" && dep.ID == IDFor(job.Key):
			p.invalid(field, "the job would wait for itself", "remove it")
		}
	}
}

func (p *problems) timing(job Job) {
	p.duration("Grace", job.Grace, time.Millisecond)
	if job.Grace > maxGrace {
		p.invalid("Grace", fmt.Sprintf("%v is over the limit of %v", job.Grace, maxGrace),
			"give the command less time to clean up")
	}
	resume := job.Resume
	if resume == (Resume{}) {
		return
	}
	p.count("Resume.Times", resume.Times, maxResumes)
	p.duration("Resume.Warn", resume.Warn, time.Millisecond)
	switch walltime := job.Resources.Walltime; {
	case walltime == 0:
		p.invalid("Resume", "needs a Walltime", "set Resources.Walltime to the length of one turn")
	case resume.Warn >= walltime && walltime > 0:
		p.invalid("Resume.Warn", fmt.Sprintf("%v leaves nothing of the Walltime, %v", resume.Warn, walltime), "lower it")
	}
	if job.Tasks != nil {
		p.invalid("Resume", "cannot be used with Tasks", "submit each as a job, or retry the tasks that time out")
	}
}

func (p *problems) count(field string, n, limit int) {
	if n < 0 || n > limit {
		p.invalid(field, fmt.Sprintf("%d is out of range", n), fmt.Sprintf("use a number from 1 to %d", limit))
	}
}

// duration refuses what is negative, or so short that its unit was forgotten.
func (p *problems) duration(field string, d, least time.Duration) {
	switch {
	case d < 0:
		p.invalid(field, fmt.Sprintf("%v is negative", d), "use a positive time, or 0")
	case d > 0 && d < least:
		p.invalid(field, fmt.Sprintf("%v is less than %v", d, least),
			"a time.Duration counts nanoseconds: write 30*time.Second")
	}
}

func validateFilter(f Filter) error {
	if _, task := f.TasksOf.Split(); f.TasksOf != "" && (task >= 0 || !f.TasksOf.wellFormed()) {
		return &IDError{ID: f.TasksOf, Err: errMalformedID}
	}
	var p problems
	for _, s := range f.States {
		if s != Pending && s != Running && !s.Done() {
			p.invalid("Filter.States", fmt.Sprintf("%q is not a state", s),
				"use pending, running, succeeded, failed or canceled")
		}
	}
	return p.Err()
}

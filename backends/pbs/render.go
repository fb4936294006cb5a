package pbs

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster"
	"github.com/muster/muster/internal/placement"
	"github.com/muster/muster/internal/suggest"
	"github.com/muster/muster/resources"
)

var (
	//go:embed hooks.sh
	hooksScript string
	//go:embed ranks.sh
	ranksScript string
)

// usualGPUResource is assumed while the nodes cannot be listed. If the site has no such resource, qsub refuses the job.
const usualGPUResource = "gpu_model"

func (s *server) Render(ctx context.Context, job executor.Job, request resources.Request) (cluster.Rendering, error) {
	r := renderer{dialect: s.configured, job: job, request: request, gpuResource: s.gpuResource.get(), noSelect: s.noSelect, siteNative: len(s.siteNative)}
	if r.dialect == "" {
		var err error
		if r.dialect, err = s.dialect(ctx); err != nil {
			if r.dialect = Pro; job.Native[string(Torque)] != nil && job.Native[string(Pro)] == nil {
				r.dialect = Torque
			}
			r.note("rendered for %s because the client could not be asked (%v): set Options.Dialect", r.dialect, err)
		}
	}
	if r.dialect == Pro && request.GPU.Type != "" && r.gpuResource == "" {
		var err error
		if _, r.gpuResource, err = s.vnodes(ctx); err != nil {
			r.gpuResource = usualGPUResource
			r.note("the resource for a GPU's model is taken to be %s because the nodes could not be listed: set Options.GPUResource", r.gpuResource)
		}
	}
	if err := ctx.Err(); err != nil {
		return cluster.Rendering{}, err
	}
	return r.render()
}

// ChooseGPUs never can: a request of PBS's names one model.
func (*server) ChooseGPUs(job executor.Job, _ placement.Choice) (executor.Job, bool) {
	return job, false
}

// renderer translates one request. It is pure.
type renderer struct {
	dialect     Dialect
	gpuResource string
	noSelect    bool
	siteNative  int // how many of the native words are the site's
	job         executor.Job
	request     resources.Request

	native       nativeOptions
	movesWorkDir bool // the script has -w, so PBS_O_WORKDIR is not where it was submitted
	yielding     bool // the options that are being read are the site's
	out          cluster.Rendering
	refusals     refusals
}

func (r *renderer) note(format string, a ...any) {
	r.out.Notes = append(r.out.Notes, fmt.Sprintf(format, a...))
}

func (r *renderer) render() (cluster.Rendering, error) {
	r.round()
	options, written := r.asWritten()
	r.readNative()
	if r.request.Disk > 0 {
		r.refusals.unsupported("Disk", "PBS has no standard resource for scratch space", "ask for the site's own in Job.Native")
	}
	if len(r.job.AvoidNodes) > 0 {
		r.refusals.unsupported("AvoidNodes", "PBS cannot keep a job off a node", "ask for the nodes that you want by a feature, or by name in Job.Native")
	}
	switch {
	case written:
	case r.dialect == Torque:
		options = r.torqueNodes()
	case r.noSelect:
		options = r.proTotals()
	default:
		options = r.proSelect()
	}
	if t := int64(r.request.Walltime / time.Second); t > 0 {
		options = append(options, "-l", fmt.Sprintf("walltime=%02d:%02d:%02d", t/3600, t/60%60, t%60))
	}
	if r.job.Queue != "" {
		options = append(options, "-q", r.job.Queue)
	}
	if r.job.Account != "" {
		options = append(options, "-A", r.job.Account)
	}
	options = append(options, r.native.request...)
	if err := r.refusals.err(); err != nil {
		return cluster.Rendering{}, err
	}

	out := r.out
	out.Backend, out.Resources = string(r.dialect), r.request
	out.Shell = append([]string{"qsub", "-I"}, options...)
	out.Options = slices.Concat(options, r.nameOption(), r.native.batchOnly)
	if mail := r.native.mail; mail != "" || out.Script == nil {
		out.Options = slices.Insert(out.Options, len(options), "-m", cmp.Or(mail, "n"))
	}
	if written && r.dialect == Pro {
		out.Options = slices.Insert(out.Options, 0, foreground)
	}
	nodes := strconv.Itoa(r.request.Nodes)
	out.Launcher = []string{"/bin/sh", "-c", ranksScript, "ranks", nodes, strconv.Itoa(r.request.Ranks)}
	out.KeepSpares = r.dialect == Pro
	wide := map[Dialect]string{Torque: "-1", Pro: "-w"}[r.dialect]
	out.Hooks = fmt.Sprintf("_m_sched_wide=%s\n%s", wide, hooksScript)
	return out, nil
}

func (r *renderer) round() {
	if rest := r.request.Memory % resources.MiB; rest != 0 {
		r.request.Memory += resources.MiB - rest
		r.note("Memory is rounded up to %d MiB", r.request.Memory/resources.MiB)
	}
	if rest := r.request.Walltime % time.Second; rest != 0 {
		r.request.Walltime += time.Second - rest
		r.note("Walltime is rounded up to %v", r.request.Walltime)
	}
}

// sizeText always has a unit: a bare number would be bytes.
func sizeText(size resources.Bytes) string {
	if size%resources.GiB == 0 {
		return fmt.Sprintf("%dgb", size/resources.GiB)
	}
	return fmt.Sprintf("%dmb", size/resources.MiB)
}

var (
	plainWord = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_./@-]*$`)
	// torqueGPUModes are the words that Torque reads as a mode, not as a property.
	torqueGPUModes = []string{"default", "exclusive", "exclusive_process", "exclusive_thread", "prohibited", "reseterr", "shared"}
)

// torqueNodes keeps all that is per node in the nodes= clause, the only place where Torque honours it. The GPUs' mode
// must come straight after their count.
func (r *renderer) torqueNodes() []string {
	q := r.request
	each := ":ppn=" + strconv.Itoa(q.PPN)
	if q.GPU.Count > 0 {
		each += ":gpus=" + strconv.Itoa(q.GPU.Count)
		each += map[resources.Mode]string{resources.Shared: ":shared", resources.Exclusive: ":exclusive_process"}[q.GPU.Mode]
	}
	property := func(field, name string) {
		if !plainWord.MatchString(name) || slices.Contains(torqueGPUModes, name) {
			r.refusals.unsupported(field, "Torque would not read "+suggest.Quote(name)+" as a property of a node",
				"use one that pbsnodes -a lists; the GPUs' count and mode are GPU.Count and GPU.Mode")
		}
		each += ":" + name
	}
	if q.GPU.Type != "" {
		property("GPU.Type", q.GPU.Type)
	}
	for _, feature := range q.Features {
		if feature != q.GPU.Type {
			property("Features", feature)
		}
	}
	options := []string{"-l", "nodes=" + r.clauses(each)}
	if q.Memory > 0 {
		options = append(options, "-l", "mem="+sizeText(q.Memory*resources.Bytes(q.Nodes)))
		if q.Nodes > 1 {
			r.note("Torque's mem is the total over %d nodes", q.Nodes)
		}
	}
	if q.Mode == resources.Exclusive {
		// Torque's own scheduler honours the first, and Maui the second.
		options = append(options, "-n", "-l", "naccesspolicy=singlejob")
	}
	return options
}

// proSelect asks for one chunk to a node.
func (r *renderer) proSelect() []string {
	q := r.request
	each := fmt.Sprintf(":ncpus=%d:mpiprocs=%d", q.PPN, q.Ranks)
	if q.Memory > 0 {
		each += ":mem=" + sizeText(q.Memory)
	}
	if q.GPU.Count > 0 {
		each += ":ngpus=" + strconv.Itoa(q.GPU.Count)
	}
	if q.GPU.Mode != "" {
		r.note("GPU.Mode %s needs no option: PBS Pro gives each GPU to one job", q.GPU.Mode)
	}
	switch model := q.GPU.Type; {
	case model == "":
	case r.gpuResource == "":
		r.refusals.unsupported("GPU.Type", "no resource of the nodes is known to name a GPU's model",
			"set Options.GPUResource if the site has one, or else leave GPU.Type empty")
	case plainWord.MatchString(model):
		each += ":" + r.gpuResource + "=" + model
	case plainWord.MatchString(strings.ReplaceAll(model, " ", "_")):
		each += ":" + r.gpuResource + `="` + model + `"`
	default:
		r.refusals.unsupported("GPU.Type", suggest.Quote(model)+" cannot stand in a select statement", "use a name that pbsnodes -av lists")
	}
	for _, feature := range q.Features {
		if _, modelled := proModelled[strings.ToLower(feature)]; modelled || feature == r.gpuResource || !resourceName.MatchString(feature) {
			r.refusals.unsupported("Features", suggest.Quote(feature)+" cannot name a boolean resource",
				`ask for any other resource in Job.Native, as "-l", "select=name=value"`)
		}
		each += ":" + feature + "=true"
	}
	sharing := r.native.sharing
	if q.Mode == resources.Exclusive {
		sharing = cmp.Or(sharing, "excl")
	}
	place := slices.DeleteFunc([]string{cmp.Or(r.native.arrangement, "scatter"), sharing, r.native.grouping},
		func(word string) bool { return word == "" })
	return []string{"-l", "select=" + r.clauses(each), "-l", "place=" + strings.Join(place, ":")}
}

// proTotals leaves it to the site to cut the request into nodes.
func (r *renderer) proTotals() []string {
	q := r.request
	options := []string{"-l", "ncpus=" + strconv.Itoa(q.Nodes*q.PPN)}
	if q.Memory > 0 {
		options = append(options, "-l", "mem="+sizeText(q.Memory*resources.Bytes(q.Nodes)))
	}
	if q.GPU.Count > 0 {
		options = append(options, "-l", "ngpus="+strconv.Itoa(q.Nodes*q.GPU.Count))
	}
	for _, lack := range []struct {
		field string
		used  bool
	}{{"GPU.Type", q.GPU.Type != ""}, {"Features", len(q.Features) > 0}, {"Mode", q.Mode == resources.Exclusive}, {r.nativeField(), r.native.parts != nil}} {
		if lack.used {
			r.refusals.unsupported(lack.field, "cannot be asked for without select=", "leave it out, and choose such nodes by their queue")
		}
	}
	if q.Nodes > 1 {
		r.note("without select=, the site decides the number of nodes: it is %d only if PPN is all of a node's cores", q.Nodes)
	}
	return options
}

// clauses puts the count of nodes before what each needs, and what Job.Native adds after it.
func (r *renderer) clauses(each string) string {
	parts := r.native.parts
	if len(parts) <= 1 {
		var all nodePart
		if len(parts) == 1 {
			all = parts[0]
		}
		return cmp.Or(all.host, strconv.Itoa(r.request.Nodes)) + each + all.extra
	}
	clauses := make([]string, len(parts))
	for i, part := range parts {
		clauses[i] = cmp.Or(part.host, "1") + each + part.extra
	}
	return strings.Join(clauses, "+")
}

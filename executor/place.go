package executor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/internal/gpuname"
	"github.com/muster/muster/internal/hostlist"
	"github.com/muster/muster/internal/placement"
	"github.com/muster/muster/internal/refusal"
	"github.com/muster/muster/internal/suggest"
	"github.com/muster/muster/resources"
)

// fitAvoiding is fitModels without some nodes, which it takes out of the fitter's inventory. It returns those of their
// names that mean something to the site.
func (f *fitter) fitAvoiding(asked resources.Request, avoid []string) (fits []fitted, kept, notes []string, err error) {
	whole := *f
	var lacking []string
	if f.inv, kept, lacking = placement.Without(f.inv, avoid); len(lacking) > 0 {
		notes = append(notes, "AvoidNodes: the site has no "+suggest.Quote(hostlist.Join(lacking)))
	}
	excluded, _ := hostlist.Expand(f.terms.Exclude)
	f.inv, excluded, _ = placement.Without(f.inv, excluded)
	fits, more, err := f.fitModels(asked)
	if err != nil && len(kept)+len(excluded) > 0 {
		if _, _, plain := whole.fitModels(asked); plain != nil {
			return nil, nil, nil, plain
		}
		field := "AvoidNodes"
		if len(kept) == 0 {
			field = "Native"
		}
		err = refusal.Unsatisfiable(field, "too few nodes that can run the job are left without "+
			suggest.Quote(hostlist.Join(slices.Concat(kept, excluded))), "avoid fewer")
	}
	return fits, kept, append(notes, more...), err
}

// fitModels returns a fit for each acceptable GPU model with which the job can run, in order, or else the only fit.
func (f fitter) fitModels(asked resources.Request) (fits []fitted, notes []string, err error) {
	if !placement.Open(asked.GPU) {
		only, err := f.fit(asked)
		return []fitted{only}, nil, err
	}
	models, unknown := placement.Candidates(f.inv, asked.GPU)
	for _, model := range unknown {
		notes = append(notes, fmt.Sprintf("GPU model %q does not qualify, since its memory is not known: give it in Site.GPUMemory", model))
	}
	// The whole request comes last. It finds nodes that tell their GPUs' memory and no model, and it explains a refusal.
	var unseen []fitted
	for i, model := range append(models, asked.GPU.Type) {
		if i == len(models) && len(fits)+len(unseen) > 0 {
			break
		}
		one := asked
		one.GPU.Type = model
		var fit fitted
		if fit, err = f.fit(one); err != nil {
			continue
		}
		if fit.model = model; len(fit.queue.Nodes) > 0 {
			fits = append(fits, fit)
			continue
		}
		// Nothing is known of those nodes, so only the model's name can tell its memory.
		if one.GPU.Memory = 0; i < len(models) && gpuname.Memory(model, f.gpuMemory) >= asked.GPU.Memory {
			fit.spec, err = one.Validate()
			unseen = append(unseen, fit)
		} else {
			err = refusal.Unsatisfiable("GPU.Memory", "no model is known to have "+asked.GPU.Memory.String()+", and the site's are not known",
				"name models in GPU.Type, and give their memory in Site.GPUMemory")
		}
	}
	if fits = append(fits, unseen...); len(fits) == 0 {
		return nil, nil, err
	}
	return fits, notes, nil
}

// gpuChooser is a backend of muster's own that may be able to leave the choice among models to its scheduler.
type gpuChooser interface {
	// ChooseGPUs adds to the job what keeps it to the choice, or reports that it cannot.
	ChooseGPUs(Job, placement.Choice) (Job, bool)
}

// widen lets the job start on any of the models that fit, and reports whether it could.
func (f fitter) widen(chooser gpuChooser, job *CheckedJob, fits []fitted) bool {
	if len(fits) < 2 {
		return false
	}
	// Slurm refuses a list of queues where accounts differ by queue, and a site's plugin may.
	oneQueue := f.inv.Routes || slices.ContainsFunc(f.inv.Accounts, func(a resources.Account) bool { return a.Queue != "" })
	queue, names := fits[0].queue, []string{fits[0].queue.Name}
	var models []string
	for _, fit := range fits {
		if q := fit.queue; !slices.Contains(names, q.Name) {
			if oneQueue || len(q.Nodes) == 0 {
				continue
			}
			names, queue.Nodes = append(names, q.Name), slices.Concat(queue.Nodes, q.Nodes)
			queue.MaxWalltime = min(cmp.Or(queue.MaxWalltime, q.MaxWalltime), cmp.Or(q.MaxWalltime, queue.MaxWalltime))
		}
		models = append(models, fit.model)
	}
	request := job.spec.Request()
	choice, several := placement.Widen(queue.Nodes, request, models)
	request.GPU.Type, request.GPU.Memory = "", 0
	plain, _ := request.Validate()
	plain, _, err := f.inv.Fit(plain, queue.Name) // This puts the features in the site's words.
	if !several || err != nil || (queue.Name == "" && len(f.inv.Queues) > 1) {
		return false
	}
	request = plain.Request()
	request.GPU.Type = strings.Join(choice.Models, "|")
	spec, err := request.Validate()
	wide := job.job.clone()
	wide.Resources, queue.Name = request, strings.Join(names, ",")
	if !queue.Default || len(names) > 1 || wide.Queue != "" {
		wide.Queue = queue.Name
	}
	wide, ok := chooser.ChooseGPUs(wide, choice)
	if ok = ok && err == nil; ok {
		job.job, job.spec, job.queue = wide, spec, queue
	}
	return ok
}

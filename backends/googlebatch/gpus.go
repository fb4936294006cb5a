package googlebatch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/internal/gpuname"
	"github.com/muster/muster/internal/placement"
	"github.com/muster/muster/resources"
)

// chooseModel makes one model of a request that accepts several, since a job of Batch has one machine type. It takes
// the first that the catalogue, the region and the project's quotas allow.
func (d *draft) chooseModel(c catalogue) error {
	asked := d.request.GPU
	if !placement.Open(asked) {
		return nil
	}
	models, err := d.acceptableModels(c)
	if err != nil {
		return err
	}
	type option struct {
		model string
		vm    vm
	}
	var options []option
	var refusals []error
	for _, model := range models {
		d.request.GPU = resources.GPU{Count: asked.Count, Type: model, Mode: asked.Mode}
		if chosen, err := d.choose(c, 1); err != nil {
			refusals = append(refusals, fmt.Errorf("with %s: %w", model, err))
		} else {
			options = append(options, option{model, vm{chosen.machine, 1}})
		}
	}
	if len(options) == 0 {
		return errors.Join(refusals...)
	}
	if asked.Type == "" {
		slices.SortStableFunc(options, func(a, b option) int {
			return cmp.Or(cmp.Compare(a.vm.rank(), b.vm.rank()), cmp.Compare(a.vm.size(), b.vm.size()))
		})
	}
	// A list's order only breaks ties. With no list, usage is no reason for a GPU that may cost ten times as much.
	standing := func(o option) int {
		room, _ := d.room(o.vm)
		granted := d.granted(o.vm)
		return oneIf(granted) + oneIf(granted && asked.Type != "" && room >= d.request.Nodes)
	}
	best := slices.MaxFunc(options, func(a, b option) int { return cmp.Compare(standing(a), standing(b)) })
	d.request.GPU.Type = best.model
	d.note("GPU model %q was chosen: it is the first that will do", best.model)
	return nil
}

// acceptableModels returns those that the request lists, or else those of the catalogue, if they have the memory.
func (d *draft) acceptableModels(c catalogue) ([]string, error) {
	asked, models := d.request.GPU, gpuname.Split(d.request.GPU.Type)
	if name := d.settings.machineType; asked.Type == "" {
		// A type that is not listed has GPUs that nothing is known of, unless they are attached to it.
		attaches := !c.knows(d.wish(1)) && machine{name: name}.takesAccelerators()
		p := pool(c.machines).where(func(m machine) bool { return name == "" || m.name == name || (attaches && m.takesAccelerators()) })
		models = distinct(p, func(m machine) string { return m.gpu })
	}
	var acceptable, sizes []string
	for _, model := range models {
		switch size := gpuname.Memory(model, c.gpuMemory); {
		case size >= asked.Memory:
			acceptable = append(acceptable, model)
		case size == 0:
			d.note("GPU model %q does not qualify, since its memory is not known: give it in Site.GPUMemory", model)
			sizes = append(sizes, "that of "+model+" is not known")
		default:
			sizes = append(sizes, fmt.Sprintf("%s has %v", model, size))
		}
	}
	if len(acceptable) == 0 {
		return nil, unsatisfiable("GPU.Memory",
			fmt.Sprintf("no GPU is known to have %v (%s)", asked.Memory, cmp.Or(strings.Join(sizes, ", "), "the machine type has none that is known")),
			"ask for less, or name a model in GPU.Type and give its memory in Site.GPUMemory")
	}
	return acceptable, nil
}

package googlebatch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/batch/apiv1/batchpb"

	"github.com/muster/muster/internal/gpuname"
	"github.com/muster/muster/internal/suggest"
	"github.com/muster/muster/resources"
)

// memoryPerCore is what is looked for, and not insisted on, for a job that names no memory.
const memoryPerCore = 2 * resources.GiB

// wish is what one VM must be.
type wish struct {
	settings
	cores    int
	memory   resources.Bytes // 0: any
	gpu      resources.GPU
	diskType string
}

// pool is the machines still in question.
type pool []machine

func (p pool) where(keep func(machine) bool) pool {
	return slices.DeleteFunc(slices.Clone(p), func(m machine) bool { return !keep(m) })
}

// preferring narrows the pool unless that would empty it.
func (p pool) preferring(keep func(machine) bool) pool {
	if kept := p.where(keep); len(kept) > 0 {
		return kept
	}
	return p
}

// distinct returns the sorted values of a property, without the zero one.
func distinct[T cmp.Ordered](p pool, property func(machine) T) []T {
	var zero T
	var values []T
	for _, m := range p {
		if value := property(m); value != zero {
			values = append(values, value)
		}
	}
	slices.Sort(values)
	return slices.Compact(values)
}

func most[T cmp.Ordered](p pool, property func(machine) T) T {
	return slices.Max(distinct(p, property))
}

// knows reports whether the catalogue can judge the wish.
func (c catalogue) knows(w wish) bool {
	return w.machineType == "" || slices.ContainsFunc(c.machines, func(m machine) bool { return m.name == w.machineType })
}

// candidates returns the machines that grant the wish, or refuses it with the nearest one that can be granted.
func (c catalogue) candidates(w wish) (pool, error) {
	if !c.knows(w) {
		return c.guess(w)
	}
	p := pool(c.machines).where(func(m machine) bool { return w.machineType == "" || m.name == w.machineType })
	p = p.preferring(func(m machine) bool { return m.rank() != namedOnly })
	for _, narrow := range []func(pool) (pool, error){w.withGPUs, w.obtainable, w.largeEnough} {
		var err error
		if p, err = narrow(p); err != nil {
			if c.lenient {
				return c.guess(w)
			}
			return nil, err
		}
	}
	return p, nil
}

// best returns the smallest machine of the most ordinary series that leaves the guest system its share.
func (w wish) best(p pool) machine {
	p = p.preferring(func(m machine) bool { return m.usable() >= w.memory })
	for _, worst := range []rank{secondBest, ordinary} {
		p = p.preferring(func(m machine) bool { return m.rank() <= worst })
	}
	if w.memory == 0 {
		p = p.preferring(func(m machine) bool { return m.usable() >= resources.Bytes(w.cores)*memoryPerCore })
	}
	// E2 is the cheapest, and draws on the one quota that every project has.
	p = p.preferring(func(m machine) bool { return m.series() == "e2" })
	return slices.MinFunc(p, func(a, b machine) int { return cmp.Compare(a.size(), b.size()) })
}

// subject names the machines that the wish is about, in a refusal.
func (w wish) subject() string {
	subject := cmp.Or(w.machineType, "a machine")
	if w.gpu.Count > 0 {
		subject += fmt.Sprintf(" with %d × %s", w.gpu.Count, cmp.Or(w.gpu.Type, "GPU"))
	}
	return subject
}

func (w wish) orUnnamed(hint string) string {
	if w.machineType != "" {
		return hint + ", or leave MachineType empty"
	}
	return hint
}

func (w wish) withGPUs(p pool) (pool, error) {
	if w.gpu.Count == 0 {
		return p.preferring(func(m machine) bool { return m.gpus == 0 }), nil
	}
	models := distinct(p, func(m machine) string { return m.gpu })
	if len(models) == 0 {
		return nil, unsatisfiable("GPU", cmp.Or(w.machineType, "the catalogue")+" has no GPUs", w.orUnnamed("ask for none"))
	}
	meant := slices.DeleteFunc(slices.Clone(models), func(model string) bool { return w.gpu.Type != "" && !gpuname.Same(model, w.gpu.Type) })
	p = p.where(func(m machine) bool { return m.gpus > 0 && slices.Contains(meant, m.gpu) })
	if len(p) == 0 {
		problem := "no machine has " + suggest.Quote(w.gpu.Type)
		if w.machineType != "" {
			problem = w.machineType + " cannot have " + suggest.Quote(w.gpu.Type)
		}
		return nil, unsatisfiable("GPU.Type", problem, w.orUnnamed(modelHint(w.gpu.Type, models)))
	}
	exact := p.where(func(m machine) bool { return m.gpus == w.gpu.Count })
	if len(exact) == 0 {
		counts := distinct(p, func(m machine) int { return m.gpus })
		at, _ := slices.BinarySearch(counts, w.gpu.Count)
		return nil, unsatisfiable("GPU.Count",
			fmt.Sprintf("%s has %s × %s, not %d", cmp.Or(w.machineType, "a machine"), either(counts), cmp.Or(w.gpu.Type, "GPU"), w.gpu.Count),
			w.orUnnamed("ask for "+either(counts[max(at-1, 0):min(at+1, len(counts))])))
	}
	// More GPUs may come with the cores or the memory that these lack.
	_, err := w.largeEnough(exact)
	if refusal, ok := errors.AsType[*resources.Error](err); ok {
		larger := p.where(func(m machine) bool { return m.gpus > w.gpu.Count && m.cores >= w.cores && m.memory >= w.memory })
		if counts := distinct(larger, func(m machine) int { return m.gpus }); len(counts) > 0 {
			refusal.Hint += fmt.Sprintf(", or for %d GPUs", counts[0])
		}
		return nil, refusal
	}
	return exact, nil
}

func modelHint(asked string, models []string) string {
	related := slices.DeleteFunc(slices.Clone(models), func(model string) bool { return !gpuname.Related(model, asked) })
	if len(related) > 0 {
		return "did you mean " + suggest.List(related, "or") + "?"
	}
	short := make([]string, len(models))
	for i, model := range models {
		short[i] = strings.TrimPrefix(strings.TrimPrefix(model, "nvidia-"), "tesla-")
	}
	return "use one of " + strings.Join(short, ", ")
}

// either writes numbers as "1, 2 or 4".
func either(numbers []int) string {
	words := make([]string, len(numbers))
	for i, n := range numbers {
		words[i] = strconv.Itoa(n)
	}
	last := len(words) - 1
	return strings.TrimPrefix(strings.Join(words[:last], ", ")+" or "+words[last], " or ")
}

// obtainable keeps the machines that the documentation allows with the job's provisioning model, disks and CPU platform.
func (w wish) obtainable(p pool) (pool, error) {
	for _, rule := range []struct {
		allows  func(machine) bool
		refusal func(pool) error
	}{
		{func(m machine) bool { return !w.onDemand() || m.onDemand() }, func(p pool) error {
			return unsatisfiable("GPU", p[0].name+" is not offered on demand",
				"set Options.Spot, or the native option --provisioning-model=flex-start or --reservation")
		}},
		{func(m machine) bool { return w.model != batchpb.AllocationPolicy_FLEX_START || m.flexStarts() }, func(pool) error {
			return unsatisfiable(nativeField, "flex-start provides only machines with GPUs", "ask for a GPU, or use --provisioning-model=spot")
		}},
		{func(m machine) bool { return m.bootsFrom(w.diskType) }, func(p pool) error {
			return unsatisfiable("Options.BootDiskType", w.best(p).name+" cannot boot from "+w.diskType, "leave it empty")
		}},
		{w.onPlatform, w.platformRefusal},
		{func(m machine) bool { return w.localSSD == 0 || m.localSSDs(w.localSSD) > 0 }, w.localSSDRefusal},
	} {
		allowed := p.where(rule.allows)
		if len(allowed) == 0 {
			return nil, rule.refusal(p)
		}
		p = allowed
	}
	return p, nil
}

// onPlatform lets a platform that is newer than this release through, where the caller has named the machine for it.
func (w wish) onPlatform(m machine) bool {
	if w.cpuPlatform == "" || strings.EqualFold(w.cpuPlatform, "Automatic") {
		return true
	}
	s, known := m.traits()
	return s.takesPlatform(w.cpuPlatform) || (w.machineType != "" && (!known || (s.platforms != nil && !knownPlatform(w.cpuPlatform))))
}

func (w wish) platformRefusal(p pool) error {
	var platforms []string
	for _, m := range p {
		s, _ := m.traits()
		platforms = union(platforms, s.platforms)
	}
	hint := "remove it"
	if len(platforms) > 0 {
		hint = "use " + suggest.List(platforms, "or")
	}
	return unsatisfiable(nativeField, w.subject()+" cannot have --min-cpu-platform="+suggest.Quote(w.cpuPlatform), w.orUnnamed(hint))
}

func (w wish) localSSDRefusal(p pool) error {
	counts := distinct(p, func(m machine) int { return slices.Max(append([]int{0}, m.localSSDCounts()...)) })
	if len(counts) == 0 {
		return unsatisfiable(nativeField, w.subject()+" takes no local SSD", w.orUnnamed("remove --local-ssd"))
	}
	limit := resources.Bytes(slices.Max(counts)) * localSSDUnit
	return unsatisfiable(nativeField, fmt.Sprintf("%s takes at most %v of local SSD, not %v", w.subject(), limit, w.localSSD),
		w.orUnnamed(fmt.Sprintf("ask for --local-ssd=%v", limit)))
}

func (w wish) largeEnough(p pool) (pool, error) {
	wide := p.where(func(m machine) bool { return m.cores >= w.cores })
	if len(wide) == 0 {
		limit := most(p, func(m machine) int { return m.cores })
		return nil, unsatisfiable("PPN", fmt.Sprintf("%s has at most %d vCPUs, not %d", w.subject(), limit, w.cores),
			w.orUnnamed(fmt.Sprintf("ask for %d", limit)))
	}
	roomy := wide.where(func(m machine) bool { return m.memory >= w.memory })
	if len(roomy) == 0 {
		limit, subject := most(wide, func(m machine) resources.Bytes { return m.memory }), w.subject()
		if len(wide) < len(p) {
			subject += fmt.Sprintf(" that has %d vCPUs", w.cores)
		}
		return nil, unsatisfiable("Memory", fmt.Sprintf("%s has at most %v, not %v", subject, limit, w.memory),
			w.orUnnamed(fmt.Sprintf("ask for %v", limit)))
	}
	return roomy, nil
}

// guess describes a machine that the catalogue cannot judge, and refuses only what its name rules out.
func (c catalogue) guess(w wish) (pool, error) {
	m := machineNamed(w.machineType)
	m.gpu, m.gpus, m.unlisted = w.gpu.Type, w.gpu.Count, true
	if at := slices.IndexFunc(c.machines, func(known machine) bool { return gpuname.Same(known.gpu, m.gpu) }); at >= 0 {
		m.gpu = c.machines[at].gpu
	}
	switch {
	case m.gpus == 0 || m.hasBuiltInGPUs():
	case m.name != "" && !m.takesAccelerators() && !c.lenient:
		return nil, unsatisfiable("GPU", m.name+" has no GPUs", w.orUnnamed("ask for none"))
	case m.gpu == "":
		return nil, unsatisfiable("GPU.Type", "is needed to attach GPUs to a machine that is not in the catalogue",
			`name a model, such as "v100"`)
	case !c.lenient:
		// A custom N1 has the limits of the predefined ones.
		unnamed := w
		unnamed.machineType = ""
		if _, err := unnamed.withGPUs(pool(c.machines).where(machine.takesAccelerators)); err != nil {
			return nil, fmt.Errorf("on %s: %w", m.name, err)
		}
	}
	if c.lenient {
		return pool{m}, nil
	}
	return w.obtainable(pool{m})
}

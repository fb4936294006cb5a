package pbs

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/gpuname"
	"github.com/muster/muster/resources"
)

// machine is one execution host.
type machine struct {
	resources.NodeType
	gpus       int
	gpuMemory  resources.Bytes // of each
	models     []string        // the names that its GPUs answer to
	queue      string          // the only one that may use it
	queueLists []string
}

func (s *server) machines(ctx context.Context, d Dialect) ([]machine, error) {
	if d == Pro {
		vnodes, resource, err := s.vnodes(ctx)
		return proMachines(vnodes, resource), err
	}
	text, err := s.query(ctx, "pbsnodes", "-x")
	if err != nil {
		return nil, err
	}
	nodes, err := readXML(text, "name")
	if err != nil {
		return nil, fmt.Errorf("%w: pbsnodes: %w", executor.ErrUnavailable, err)
	}
	return torqueMachines(nodes), nil
}

func torqueMachines(nodes []entry) (machines []machine) {
	for _, n := range nodes {
		m := machine{gpus: n.number("gpus")}
		m.Name, m.Cores, m.Features = n.name, n.number("np"), commaList(n.attrs["properties"])
		// A node that is down has no status, so its memory is unknown.
		m.Memory = readSize(settingsOf(commaList(n.attrs["status"]))["physmem"])
		machines = append(machines, m)
	}
	return machines
}

const availablePrefix = "resources_available."

// vnodes lists PBS Pro's nodes, and returns the resource that names their GPU models, or "".
func (s *server) vnodes(ctx context.Context) (vnodes []entry, gpuResource string, err error) {
	text, err := s.query(ctx, "pbsnodes", "-av")
	if err != nil {
		return nil, "", err
	}
	vnodes = readText(text, "")
	gpuResource = cmp.Or(s.gpuResource.get(), findGPUResource(vnodes))
	s.gpuResource.set(gpuResource)
	return vnodes, gpuResource, nil
}

// modelResources matches, best first, the names that sites give to the resource for a GPU's model.
var modelResources = []*regexp.Regexp{
	regexp.MustCompile(`(?i)^gpu[_-]?model$`),
	regexp.MustCompile(`(?i)^gpu[_-]?type$`),
	regexp.MustCompile(`(?i)^(gpu|accelerator)[_-]?(model|type|name|kind)$`),
	regexp.MustCompile(`(?i)^gpu$`),
}

// notAModel matches counts, sizes and truth values.
var notAModel = regexp.MustCompile(`(?i)^(\d{1,2}|\d+[kmgt]?b|true|false|none|)$`)

func findGPUResource(vnodes []entry) string {
	names := map[string]bool{}
	for _, v := range vnodes {
		for key, value := range v.attrs {
			if name, ok := strings.CutPrefix(key, availablePrefix); ok && !names[name] && !notAModel.MatchString(value) {
				names[name] = true
			}
		}
	}
	sorted := slices.Sorted(maps.Keys(names))
	for _, pattern := range modelResources {
		if i := slices.IndexFunc(sorted, pattern.MatchString); i >= 0 {
			return sorted[i]
		}
	}
	return ""
}

// proMachines adds up the vnodes of each host, since a chunk may span them.
func proMachines(vnodes []entry, gpuResource string) (machines []machine) {
	index := map[string]int{}
	for _, v := range vnodes {
		name := cmp.Or(v.attrs[availablePrefix+"host"], v.name)
		if _, seen := index[name]; !seen {
			index[name] = len(machines)
			machines = append(machines, machine{NodeType: resources.NodeType{Name: name}})
		}
		m := &machines[index[name]]
		m.Cores += v.number(availablePrefix + "ncpus")
		m.Memory += v.size(availablePrefix + "mem")
		m.gpus += v.number(availablePrefix + "ngpus")
		m.queue = cmp.Or(m.queue, v.attrs["queue"])
		for key, value := range v.attrs {
			switch resource, ok := strings.CutPrefix(key, availablePrefix); {
			case !ok || strings.HasPrefix(value, "@"): // that is another vnode's
			case resource == gpuResource:
				m.models = append(m.models, commaList(value)...)
			case resource == "gpu_mem":
				m.gpuMemory = readSize(value)
			case strings.EqualFold(resource, "qlist"):
				m.queueLists = append(m.queueLists, commaList(value)...)
			case value == "True":
				m.Features = append(m.Features, resource)
			}
		}
	}
	return machines
}

// nodeTypes groups like machines, under the name of the first. GPUs that answer to several names count under each.
func nodeTypes(machines []machine) (types []resources.NodeType) {
	// A job asks by model, so a model has the least memory that any of its devices has.
	least := map[string]resources.Bytes{}
	for _, m := range machines {
		for _, model := range m.models {
			if size := gpuname.Nominal(model, m.gpuMemory); size > 0 {
				least[model] = min(cmp.Or(least[model], size), size)
			}
		}
	}
	index := map[string]int{}
	for _, m := range machines {
		models := []string{""}
		if m.gpus > 0 && m.models != nil {
			models = slices.Compact(slices.Sorted(slices.Values(m.models)))
		}
		for _, model := range models {
			t := m.NodeType
			t.Features = slices.Compact(slices.Sorted(slices.Values(t.Features)))
			// Like machines report sizes that differ by a few pages.
			key := fmt.Sprintf("%d %d %d %q %q", t.Cores, (t.Memory+resources.GiB-1)/resources.GiB, m.gpus, model, t.Features)
			if i, seen := index[key]; seen {
				types[i].Count++
				types[i].Names = append(types[i].Names, t.Name)
				types[i].Memory = max(types[i].Memory, t.Memory)
				continue
			}
			if t.Count, t.Names = 1, []string{t.Name}; m.gpus > 0 {
				t.GPUs = map[string]int{model: m.gpus}
			}
			if size := least[model]; size > 0 && model != "" {
				t.GPUMemory = map[string]resources.Bytes{model: size}
			}
			index[key] = len(types)
			types = append(types, t)
		}
	}
	return types
}

func commaList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' })
}

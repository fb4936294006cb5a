package gpuname

import (
	_ "embed"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

//go:embed memory.csv
var memoryTable string

// usualGigabytes is the memory that a chip's bare name stands for.
var usualGigabytes = func() map[string]int {
	sizes := map[string]int{}
	for line := range strings.Lines(memoryTable) {
		if fields := strings.Split(line, ","); line[0] != '#' {
			sizes[seriesPattern.ReplaceAllString(fields[0], "$1")], _ = strconv.Atoi(fields[1])
		}
	}
	return sizes
}()

var (
	sliceSize = regexp.MustCompile(`(\d+)gb`)
	// A bare size, such as "80gb", is more often the node's own memory.
	memoryFeature = regexp.MustCompile(`(?i)^(?:gpu[_-]?(?:mem(?:ory)?|ram)|vram)[:=_-]?(\d{1,3})(?:gi?b?)?$|^gpu[:=_-]?(\d{1,3})gi?b?$`)
)

// Split returns the models that a GPU.Type lists, or one empty name if it has none.
func Split(list string) []string {
	models := strings.Split(list, "|")
	for i, model := range models {
		if len(models) > 1 {
			models[i] = strings.TrimSpace(model)
		}
	}
	return models
}

// Memory returns the nominal memory of a model, in bytes, or 0 if that is not known. What the site has told counts
// first, then a size in the name, and then the table.
func Memory[B ~int64](name string, told map[string]B) B {
	if size, ok := told[name]; ok && name != "" {
		return size
	}
	for _, model := range slices.Sorted(maps.Keys(told)) {
		if Same(model, name) {
			return told[model]
		}
	}
	m := parse(name)
	if size := sliceSize.FindStringSubmatch(m.slice); size != nil {
		m.gigabytes, _ = strconv.Atoi(size[1])
	}
	return B(m.gigabytes) << 30
}

// MemoryOnNode is Memory for a node whose features may say more, as "gpu_mem:80GB" or "a100_80gb" beside an "a100" do.
// It then returns that feature too, since only asking for it keeps a job off the model's smaller devices.
func MemoryOnNode[B ~int64](name string, told map[string]B, features []string) (size B, feature string) {
	size = Memory(name, told)
	if parse(name).slice != "" {
		return size, ""
	}
	for _, feature := range features {
		if m := memoryFeature.FindStringSubmatch(feature); m != nil {
			gigabytes, _ := strconv.Atoi(m[1] + m[2])
			return B(gigabytes) << 30, feature
		}
		if Related(name, feature) && parse(feature).slice == "" && Memory(feature, told) > size {
			return Memory(feature, told), feature
		}
	}
	return size, ""
}

// OnNode returns what a node's GPUs are called: by their own names or, where those say too little, by a feature.
func OnNode(gpus map[string]int, features []string) []string {
	models := slices.DeleteFunc(slices.Sorted(maps.Keys(gpus)), func(model string) bool { return gpus[model] < 1 })
	if len(models) != 1 || Known(models[0]) || strings.ContainsAny(models[0], "0123456789") {
		return models
	}
	for _, feature := range features {
		if Known(feature) {
			return []string{feature}
		}
	}
	return models
}

package executor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster/muster/internal/gpuname"
	"github.com/muster/muster/resources"
)

func validateSite(site Site, caps Capabilities) error {
	var p problems
	p.siteName("Site.Queue", site.Queue)
	p.siteName("Site.Account", site.Account)
	p.siteName("Site.QOS", site.QOS)
	for _, option := range site.Native {
		p.word("Site.Native", option, maxTextBytes)
	}
	p.nodeNames("Site.AvoidNodes", site.AvoidNodes)
	for _, model := range slices.Sorted(maps.Keys(site.GPUMemory)) {
		if size := site.GPUMemory[model]; size < resources.MiB {
			p.invalid(fmt.Sprintf("Site.GPUMemory[%.64q]", model), fmt.Sprintf("%d bytes is too little", int64(size)), "write 80*resources.GiB")
		}
	}
	p.pool(site.Pool)
	p.word("Site.Setup", site.Setup, maxScriptBytes)
	p.atMost("Site.Namespace", len(site.Namespace), maxTextBytes, "bytes", "shorten it")
	runtimes := []string{"apptainer", "singularity", "podman", "docker"}
	if r := site.ContainerRuntime; r != "" && !slices.Contains(runtimes, r) {
		p.invalid("Site.ContainerRuntime", fmt.Sprintf("%q is unknown", r), "use one of "+strings.Join(runtimes, ", "))
	}
	p.need(site.Queue != "", caps.Queue, caps, "Site.Queue", "has no queues")
	p.need(site.Account != "", caps.Account, caps, "Site.Account", "has no accounts")
	p.need(site.QOS != "", caps.QOS, caps, "Site.QOS", "has no qualities of service")
	p.need(len(site.AvoidNodes) > 0, caps.AvoidNodes, caps, "Site.AvoidNodes", "cannot keep a job off a node")
	p.need(len(site.Native) > 0, caps.Native, caps, "Site.Native", "takes no native options")
	return p.Err()
}

// siteGPUNames applies Site.GPUNames, whose keys match in any spelling, to each of the models.
func siteGPUNames(names map[string]string, list string) string {
	if list == "" || len(names) == 0 {
		return list
	}
	models, keys := gpuname.Split(list), slices.Sorted(maps.Keys(names))
	for i, model := range models {
		if name, ok := names[model]; ok {
			models[i] = name
		} else if k := slices.IndexFunc(keys, func(key string) bool { return gpuname.Same(key, model) }); k >= 0 {
			models[i] = names[keys[k]]
		}
	}
	return strings.Join(models, "|")
}

package googlebatch

import (
	_ "embed"
	"encoding/csv"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/placement"
	"github.com/muster/muster/resources"
)

var (
	//go:embed machine-types.csv
	machineTypesCSV string
	//go:embed gpu-attach.csv
	gpuAttachCSV string
)

// machine is a machine type, with one legal choice of GPUs.
type machine struct {
	name   string
	cores  int
	memory resources.Bytes
	gpu    string
	gpus   int
	// unlisted says that the catalogue lacks it. Cores and memory are then the least that its name promises, or 0.
	unlisted bool
}

// catalogue is what jobs are fitted to.
type catalogue struct {
	machines  []machine
	limits    resources.Inventory        // those of Site.Inventory, without its nodes
	gpuMemory map[string]resources.Bytes // by model, where the Site tells
	lenient   bool                       // what fits no machine is left to the service
}

var builtInMachines = sync.OnceValue(func() []machine {
	var machines []machine
	attachments := embeddedRows(gpuAttachCSV)
	for _, row := range embeddedRows(machineTypesCSV) {
		m := machine{
			name: row[0], cores: mustAtoi(row[2]), memory: resources.Bytes(mustAtoi(row[3])) * resources.MiB, gpu: row[4], gpus: mustAtoi(row[5]),
		}
		machines = append(machines, m)
		for _, limit := range attachments {
			m.gpu, m.gpus = limit[0], mustAtoi(limit[1])
			if m.takesAccelerators() && m.cores <= mustAtoi(limit[2]) && m.memory <= resources.Bytes(mustAtoi(limit[3]))*resources.GiB {
				machines = append(machines, m)
			}
		}
	}
	return machines
})

func embeddedRows(text string) [][]string {
	rows, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	if err != nil {
		panic(err)
	}
	return rows[1:]
}

func mustAtoi(text string) int {
	n, err := strconv.Atoi(text)
	if err != nil {
		panic(err)
	}
	return n
}

// catalogueOf reads Site.Inventory, which may be nil, and Site.GPUMemory.
func catalogueOf(site executor.Site) (c catalogue, err error) {
	c.gpuMemory = map[string]resources.Bytes{}
	if maps.Copy(c.gpuMemory, site.GPUMemory); site.Inventory == nil {
		c.machines = builtInMachines()
		return c, nil
	}
	inv := placement.WithGPUMemory(*site.Inventory, site.GPUMemory)
	if len(inv.Queues) > 1 {
		return c, unsupported("Site.Inventory", "Google Batch has no queues", "list every machine type in a single one")
	}
	for _, queue := range inv.Queues {
		for i, node := range queue.Nodes {
			if !namePattern.MatchString(node.Name) || node.Cores < 1 || node.Memory < resources.MiB || len(node.GPUs) > 1 {
				return c, invalid(fmt.Sprintf("Site.Inventory.Queues[0].Nodes[%d]", i), "does not describe a machine type",
					"give its Name, Cores and Memory, and at most one model of GPU")
			}
			m := machine{name: node.Name, cores: node.Cores, memory: node.Memory}
			for model, count := range node.GPUs {
				m.gpu, m.gpus = model, count
			}
			c.machines = append(c.machines, m)
			maps.Copy(c.gpuMemory, node.GPUMemory)
		}
		queue.Nodes = nil
		c.limits.Queues = []resources.Queue{queue}
	}
	if len(c.machines) == 0 {
		c.machines, c.lenient = builtInMachines(), true
	}
	return c, nil
}

var (
	customName     = regexp.MustCompile(`^(?:\w+-)?custom-(\d{1,4})-(\d{1,8})(?:-ext)?$`)
	predefinedName = regexp.MustCompile(`^\w+-(highcpu|standard|highmem)-(\d{1,4})(?:-\w+)*$`)
	// leastMemory is what every series has for a vCPU, at the least, in the types of each class.
	leastMemory = map[string]resources.Bytes{"highcpu": leastMemoryPerCore, "standard": 3584 * resources.MiB, "highmem": 6656 * resources.MiB}
)

const leastMemoryPerCore = 896 * resources.MiB

// machineNamed looks a machine type up in the built-in catalogue, or else reads as much of its size as its name tells.
func machineNamed(name string) machine {
	if at := slices.IndexFunc(builtInMachines(), func(m machine) bool { return m.name == name }); at >= 0 {
		return builtInMachines()[at]
	}
	m := machine{name: name, unlisted: true}
	if parts := customName.FindStringSubmatch(name); parts != nil {
		m.cores, m.memory = mustAtoi(parts[1]), resources.Bytes(mustAtoi(parts[2]))*resources.MiB
	} else if parts := predefinedName.FindStringSubmatch(name); parts != nil {
		m.cores = mustAtoi(parts[2])
		m.memory = resources.Bytes(m.cores) * leastMemory[parts[1]]
	}
	return m
}

// usable is the memory that is left once the guest's kernel has had its share.
func (m machine) usable() resources.Bytes {
	overhead := min(max(m.memory/16, 256*resources.MiB), m.memory/2)
	return (m.memory - overhead) / resources.MiB * resources.MiB
}

// size stands for the price, in which a vCPU costs about as much as 8 GiB, and a GPU far more.
func (m machine) size() resources.Bytes {
	return m.memory + resources.Bytes(m.cores)*8*resources.GiB + resources.Bytes(m.gpus)*256*resources.GiB
}

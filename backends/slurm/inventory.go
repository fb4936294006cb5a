package slurm

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/backends/slurm/internal/release"
	"github.com/muster/muster/internal/timespan"
	"github.com/muster/muster/resources"
)

// settings is what scontrol shows of a partition or of the whole cluster.
type settings map[string]string

// readConfig reads lines of "Key = value".
func readConfig(output string) settings {
	config := settings{}
	for line := range strings.Lines(output) {
		if key, value, found := strings.Cut(line, " = "); found {
			config[strings.TrimSpace(key)] = strings.TrimSpace(value)
		}
	}
	return config
}

// readPartitions reads a line of "Key=value" words for each.
func readPartitions(output string) []settings {
	var partitions []settings
	for line := range strings.Lines(output) {
		if !strings.HasPrefix(line, "PartitionName=") {
			continue
		}
		partition := settings{}
		for word := range strings.FieldsSeq(line) {
			key, value, _ := strings.Cut(word, "=")
			partition[key] = value
		}
		partitions = append(partitions, partition)
	}
	return partitions
}

// number reads "4" or "30 sec". It is 0 for UNLIMITED and for what is not shown.
func (s settings) number(key string) int {
	digits, _, _ := strings.Cut(s[key], " ")
	n, _ := strconv.Atoi(digits)
	return max(n, 0)
}

func (s settings) mebibytes(key string) resources.Bytes {
	return resources.Bytes(s.number(key)) * resources.MiB
}

func (s settings) hasAccounting() bool {
	return strings.HasSuffix(s["AccountingStorageType"], "slurmdbd")
}

// capsExclusiveJobs reports whether MaxCPUsPerNode keeps a job from having a larger node to itself.
func (s settings) capsExclusiveJobs() bool {
	return strings.HasPrefix(s["SelectType"], "select/cons_") && release.Parse(s["SLURM_VERSION"]).Enforces(release.ExclusiveObeysMaxCPUs)
}

// nodeRow is one node of one partition.
type nodeRow struct {
	partition string
	hardware  string // all that the row says but the names
	node      resources.NodeType
}

func readNodes(output string) []nodeRow {
	var rows []nodeRow
	for line := range strings.Lines(output) {
		f := strings.Split(strings.TrimSpace(line), "|")
		if len(f) < 8 {
			continue
		}
		cores, err1 := strconv.Atoi(f[2])
		memory, err2 := strconv.Atoi(f[3])
		disk, err3 := strconv.Atoi(f[4])
		if errors.Join(err1, err2, err3) != nil {
			continue
		}
		rows = append(rows, nodeRow{partition: f[1], hardware: strings.Join(f[2:], "|"), node: resources.NodeType{
			Name:     f[0],
			Count:    1,
			Cores:    cores,
			Memory:   resources.Bytes(memory) * resources.MiB,
			Disk:     resources.Bytes(disk) * resources.MiB,
			NoDisk:   disk == 0,
			GPUs:     readGPUs(f[5]),
			Features: listed(f[6]),
		}})
	}
	return rows
}

// listItem keeps the commas that are in brackets.
var listItem = regexp.MustCompile(`(?:\([^)]*\)|[^,])+`)

func listed(list string) []string {
	if list == "(null)" {
		return nil
	}
	return listItem.FindAllString(list, -1)
}

// readGPUs picks the GPUs out of a list such as "gpu:a100:4(S:0,1),shard:a100:8". Those of no type come under "".
func readGPUs(gres string) map[string]int {
	var gpus map[string]int
	for _, item := range listed(gres) {
		item, _, _ = strings.Cut(item, "(")
		parts := slices.DeleteFunc(strings.Split(item, ":"), func(part string) bool { return part == "no_consume" })
		if len(parts) == 0 || parts[0] != "gpu" {
			continue
		}
		count := 1
		if n, err := strconv.Atoi(parts[len(parts)-1]); err == nil {
			count, parts = n, parts[:len(parts)-1]
		}
		if gpus == nil {
			gpus = map[string]int{}
		}
		gpus[strings.Join(parts[1:], ":")] += count
	}
	return gpus
}

// waiver is a quality of service that lifts some of a partition's limits.
type waiver struct {
	name    string
	flags   []string
	maxWall time.Duration
}

// readWaivers reads lines of "name|flags|walltime".
func readWaivers(output string) []waiver {
	var waivers []waiver
	for line := range strings.Lines(output) {
		if f := strings.Split(strings.TrimSpace(line), "|"); len(f) == 3 && strings.Contains(f[1], "Partition") {
			maxWall, _ := timespan.Parse(f[2])
			waivers = append(waivers, waiver{name: f[0], flags: listed(f[1]), maxWall: maxWall})
		}
	}
	return waivers
}

// survey is all that Slurm says about the site.
type survey struct {
	release    release.Release // of the commands
	config     settings
	partitions []settings
	nodes      []nodeRow
	waivers    []waiver // that the user may use
}

func (s survey) inventory() resources.Inventory {
	byPartition := map[string][]nodeRow{}
	for _, row := range s.nodes {
		byPartition[row.partition] = append(byPartition[row.partition], row)
	}
	inv := resources.Inventory{Release: s.release.String()}
	for _, partition := range s.partitions {
		inv.Queues = append(inv.Queues, s.queue(partition, byPartition[partition["PartitionName"]]))
	}
	return inv
}

func (s survey) queue(partition settings, rows []nodeRow) resources.Queue {
	q := resources.Queue{
		Name:    partition["PartitionName"],
		Default: partition["Default"] == "YES",
		MaxPPN:  partition.number("MaxCPUsPerNode"),
	}
	q.MaxWalltime, _ = timespan.Parse(partition["MaxTime"])
	for _, w := range s.lifting(partition, "PartitionTimeLimit") {
		if q.MaxWalltime != 0 && (w.maxWall == 0 || w.maxWall > q.MaxWalltime) {
			q.MaxWalltime = w.maxWall
		}
	}
	if len(s.lifting(partition, "PartitionMaxNodes")) == 0 {
		q.MaxNodes = partition.number("MaxNodes")
	}
	if least := partition.number("MinNodes"); least > 1 && len(s.lifting(partition, "PartitionMinNodes")) == 0 {
		q.MinNodes = least
	}
	perNode, perCPU := s.memoryLimits(partition)
	q.MaxMemory = perNode
	// Slurm may hide cloud nodes that are powered off, and nodes that are yet to come. What it hides could have
	// anything, so then nothing is known.
	if len(rows) < partition.number("TotalNodes") {
		return q
	}
	q.Nodes = groupNodes(rows)
	for i, n := range q.Nodes {
		q.Nodes[i].NoExclusive = q.MaxPPN > 0 && n.Cores > q.MaxPPN && s.config.capsExclusiveJobs()
		// Slurm adds CPUs to a job until its memory is within MaxMemPerCPU.
		if cpus := min(n.Cores, cmp.Or(q.MaxPPN, n.Cores)); perCPU > 0 {
			q.Nodes[i].Memory = min(n.Memory, perCPU*resources.Bytes(cpus))
		}
	}
	return q
}

// memoryLimits returns the partition's limit, else the cluster's. Slurm has one or the other kind.
func (s survey) memoryLimits(partition settings) (perNode, perCPU resources.Bytes) {
	for _, source := range []settings{partition, s.config} {
		if perNode, perCPU = source.mebibytes("MaxMemPerNode"), source.mebibytes("MaxMemPerCPU"); perNode+perCPU > 0 {
			break
		}
	}
	return perNode, perCPU
}

// lifting returns the waivers with that flag that a job in the partition could have.
func (s survey) lifting(partition settings, flag string) []waiver {
	allowed, denied := listed(cmp.Or(partition["AllowQos"], "ALL")), listed(partition["DenyQos"])
	return slices.DeleteFunc(slices.Clone(s.waivers), func(w waiver) bool {
		usable := (slices.Contains(allowed, "ALL") || slices.Contains(allowed, w.name)) && !slices.Contains(denied, w.name)
		return !usable || !slices.Contains(w.flags, flag)
	})
}

// groupNodes merges like nodes under the name of the first.
func groupNodes(rows []nodeRow) []resources.NodeType {
	var types []resources.NodeType
	index := map[string]int{}
	for _, row := range rows {
		if i, seen := index[row.hardware]; seen {
			types[i].Count++
			continue
		}
		index[row.hardware] = len(types)
		types = append(types, row.node)
	}
	return types
}

package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/backends/slurm/internal/release"
	"github.com/muster/muster/internal/policy"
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

// readSettings reads each line of "Key=value" words that has that start.
func readSettings(output, start string) (all []settings) {
	for line := range strings.Lines(output) {
		if !strings.HasPrefix(line, start) {
			continue
		}
		s := settings{}
		for word := range strings.FieldsSeq(line) {
			key, value, _ := strings.Cut(word, "=")
			s[key] = value
		}
		all = append(all, s)
	}
	return all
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

// routes reports whether a plugin sees each job before the controller takes it.
func (s settings) routes() bool {
	return len(listed(s["JobSubmitPlugins"]))+len(listed(s["CliFilterPlugins"])) > 0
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
			Names:    []string{f[0]},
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

// survey is all that Slurm says about the site.
type survey struct {
	release    release.Release // of the commands
	config     settings
	partitions []settings
	nodes      []nodeRow
	details    []settings // of each node
	hidesGPUs  bool       // the site may have GPUs that Slurm does not know of

	user        string // empty if it, or its groups, are not known
	groups      []string
	accounts    accounts
	accountsErr error
}

func (s survey) inventory() resources.Inventory {
	byPartition := map[string][]nodeRow{}
	details := map[string]settings{}
	for _, node := range s.details {
		details[node["NodeName"]] = node
	}
	for _, row := range s.nodes {
		row.reserve(details[row.node.Name], s.config)
		s.hidesGPUs = s.hidesGPUs && row.node.GPUs == nil
		byPartition[row.partition] = append(byPartition[row.partition], row)
	}
	inv := resources.Inventory{Release: s.release.String(), Routes: s.config.routes(), QOS: s.accounts.usable()}
	if s.accounts.enforces("associations") {
		inv.Accounts = s.accounts.own
	}
	if s.accountsErr != nil {
		inv.Notes = append(inv.Notes, fmt.Sprintf("the limits of accounts and QOS could not be read, and are not checked: %v", s.accountsErr))
	}
	for _, partition := range s.partitions {
		inv.Queues = append(inv.Queues, s.queue(partition, byPartition[partition["PartitionName"]]))
	}
	if s.grantsMore() {
		for i := range inv.QOS {
			inv.QOS[i].Limits = withoutLeast(inv.QOS[i].Limits)
		}
		for i := range inv.Queues {
			inv.Queues[i].Limits = withoutLeast(inv.Queues[i].Limits)
		}
	}
	return inv
}

// grantsMore reports whether a job may get more than it asks for: whole nodes, or all the threads of a core.
func (s survey) grantsMore() bool {
	return !strings.HasPrefix(s.config["SelectType"], "select/cons_") ||
		slices.ContainsFunc(s.partitions, func(p settings) bool { return p["OverSubscribe"] == "EXCLUSIVE" }) ||
		slices.ContainsFunc(s.details, func(n settings) bool { return n.number("ThreadsPerCore") > 1 })
}

func withoutLeast(limits []resources.Limit) []resources.Limit {
	return slices.DeleteFunc(slices.Clone(limits), func(l resources.Limit) bool { return l.Least && l.Of != policy.Nodes })
}

// reserve takes off what the node keeps for its system.
func (row *nodeRow) reserve(node, config settings) {
	cores := node.number("CoreSpecCount") * max(node.number("ThreadsPerCore"), 1)
	if effective := node.number("CPUEfctv"); effective > 0 {
		cores = node.number("CPUTot") - effective
	}
	if allowed := strings.ToLower(config["AllowSpecResourcesUsage"]); allowed == "yes" || allowed == "1" {
		cores = 0
	}
	row.node.Cores -= cores
	// A site that does not count memory leaves each node at Slurm's default of one mebibyte.
	if row.node.Memory -= node.mebibytes("MemSpecLimit"); row.node.Memory <= resources.MiB {
		row.node.Memory = 0
	}
	row.hardware += fmt.Sprint("|", row.node.Cores, "|", row.node.Memory)
}

func (s survey) queue(partition settings, rows []nodeRow) resources.Queue {
	q := resources.Queue{
		Name:    partition["PartitionName"],
		Default: partition["Default"] == "YES",
		MaxPPN:  partition.number("MaxCPUsPerNode"),
	}
	q.MaxWalltime, _ = timespan.Parse(partition["MaxTime"])
	q.MaxNodes = partition.number("MaxNodes")
	if least := partition.number("MinNodes"); least > 1 {
		q.MinNodes = least
	}
	s.restrict(&q, partition)
	// A limit that some QOS lifts is no longer one of the queue's for every job.
	liftable := func(l resources.Limit) bool {
		can := l.Amount > 0 && slices.ContainsFunc(s.accounts.usable(), func(qos resources.QOS) bool { return slices.Contains(qos.Lifts, l.Name) })
		if can {
			q.Limits = append(q.Limits, l)
		}
		return can
	}
	if liftable(resources.Limit{Name: "MaxTime", Of: policy.Minutes, Amount: int64(q.MaxWalltime / time.Minute)}) {
		q.MaxWalltime = 0
	}
	if liftable(resources.Limit{Name: "MaxNodes", Of: policy.Nodes, Amount: int64(q.MaxNodes)}) {
		q.MaxNodes = 0
	}
	if liftable(resources.Limit{Name: "MinNodes", Of: policy.Nodes, Amount: int64(q.MinNodes), Least: true}) {
		q.MinNodes = 0
	}
	perNode, perCPU := s.memoryLimits(partition)
	q.MaxMemory = perNode
	// Slurm may hide cloud nodes that are powered off, and nodes that are yet to come. What it hides could have
	// anything, so then nothing is known.
	if len(rows) < partition.number("TotalNodes") {
		return q
	}
	if s.hidesGPUs {
		for _, row := range rows {
			q.MaxPPN, q.MaxMemory = max(q.MaxPPN, row.node.Cores), max(q.MaxMemory, row.node.Memory)
		}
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

// groupNodes merges like nodes under the name of the first.
func groupNodes(rows []nodeRow) []resources.NodeType {
	var types []resources.NodeType
	index := map[string]int{}
	for _, row := range rows {
		if i, seen := index[row.hardware]; seen {
			types[i].Count++
			types[i].Names = append(types[i].Names, row.node.Name)
			continue
		}
		index[row.hardware] = len(types)
		types = append(types, row.node)
	}
	return types
}

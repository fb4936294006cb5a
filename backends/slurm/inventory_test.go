package slurm

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/muster/muster/resources"
)

func TestGres(t *testing.T) {
	for gres, want := range map[string]map[string]int{
		"(null)":                              nil,
		"gpumem:16G,nvme:1":                   nil,
		"gpu:4":                               {"": 4},
		"gpu":                                 {"": 1},
		"gpu:3090:2":                          {"3090": 2},
		"gpu:t4:no_consume:2":                 {"t4": 2},
		"gpu:gtx680:4,shard:gtx680:8":         {"gtx680": 4},
		"gpu:a100:2(S:0,2),gpu:a100:2(S:1,3)": {"a100": 4},
		"gpu:a100:3(S:0-1),gpu:1g.5gb:7(S:0),mps:4": {"a100": 3, "1g.5gb": 7},
	} {
		assert.Equal(t, want, readGPUs(gres), gres)
	}
}

func TestLikeNodesMergeAndLimitsApply(t *testing.T) {
	got := survey{
		config: readConfig("Configuration data as of 1798172883\nMaxMemPerNode           = 50000\n"),
		partitions: readSettings(`Welcome
PartitionName=a AllowQos=normal Default=YES MaxNodes=UNLIMITED MaxTime=2-00:00:00 MinNodes=0 MaxCPUsPerNode=UNLIMITED TotalNodes=3 MaxMemPerNode=UNLIMITED
PartitionName=b AllowQos=ALL Default=NO MaxNodes=4 MaxTime=01:00:00 MinNodes=2 MaxCPUsPerNode=4 MaxCPUsPerSocket=UNLIMITED TotalNodes=1 MaxMemPerCPU=2000
PartitionName=cloud DenyQos=long Default=NO MaxNodes=9 MaxTime=UNLIMITED MinNodes=1 TotalNodes=9
`, "PartitionName="),
		nodes: readNodes(`Welcome | to | the | cluster | of | the | year | 2026
c1|a|16|64000|0|(null)|(null)|
c2|a|16|64000|0|(null)|(null)|
g1|a|8|32000|10|gpu:2|intel,t4|
c1|b|16|64000|0|(null)|(null)|
c1|cloud|16|64000|0|(null)|(null)|
`),
		accounts: accounts{qos: []resources.QOS{{Name: "normal"}, {Name: "long", Lifts: []string{"MaxNodes"}}}},
	}.inventory()

	const mib = resources.MiB
	assert.Equal(t, []resources.Queue{
		{Name: "a", Default: true, DeniedQOS: []string{"long"}, MaxWalltime: 48 * time.Hour, MaxMemory: 50000 * mib, Nodes: []resources.NodeType{
			{Name: "c1", Count: 2, Cores: 16, Memory: 64000 * mib, NoDisk: true, Names: []string{"c1", "c2"}},
			{Name: "g1", Names: []string{"g1"}, Count: 1, Cores: 8, Memory: 32000 * mib, Disk: 10 * mib, GPUs: map[string]int{"": 2}, Features: []string{"intel", "t4"}},
		}},
		{Name: "b", MaxWalltime: time.Hour, Limits: []resources.Limit{{Name: "MaxNodes", Of: "nodes", Amount: 4}}, MinNodes: 2, MaxPPN: 4, Nodes: []resources.NodeType{
			{Name: "c1", Count: 1, Cores: 16, Memory: 8000 * mib, NoDisk: true, Names: []string{"c1"}},
		}},
		{Name: "cloud", DeniedQOS: []string{"long"}, Limits: []resources.Limit{{Name: "MaxNodes", Of: "nodes", Amount: 9}}, MaxMemory: 50000 * mib},
	}, got.Queues)
}

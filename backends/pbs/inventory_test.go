package pbs

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/resources"
)

func recordedSite(t *testing.T, d Dialect) (*server, *canned) {
	t.Helper()
	return cannedServer(t, d, map[string]host.Output{
		"qstat -B -f":  recorded(t, d, "version", "qstat -B -f"),
		"qstat -Q -f":  recorded(t, d, "queues", "qstat -Q -f"),
		"pbsnodes -x":  recorded(t, Torque, "nodes-offline", "pbsnodes -x"),
		"pbsnodes -av": recorded(t, Pro, "list-by-user", "pbsnodes -av"),
	})
}

func queueNamed(t *testing.T, inv resources.Inventory, name string) resources.Queue {
	t.Helper()
	for _, q := range inv.Queues {
		if q.Name == name {
			return q
		}
	}
	require.Failf(t, "no such queue", "%s is not in %+v", name, inv)
	return resources.Queue{}
}

func TestInventoryOfTheRealServers(t *testing.T) {
	inBothDialects(t, func(t *testing.T, d Dialect) {
		s, _ := recordedSite(t, d)
		inv, err := s.Inventory(t.Context())
		require.NoError(t, err)
		require.Len(t, inv.Queues, 4)
		assert.Equal(t, time.Hour, queueNamed(t, inv, "small").MaxWalltime)

		q := queueNamed(t, inv, map[Dialect]string{Torque: "batch", Pro: "workq"}[d])
		assert.True(t, q.Default)
		want := resources.NodeType{Name: "gpu2", Names: []string{"gpu2"}, Count: 1, Cores: 8, Memory: 16 * resources.GiB, GPUs: map[string]int{"gtxtitan": 4}}
		if d == Torque {
			want.Memory, want.GPUs, want.Features = 24681188*resources.KiB, map[string]int{"": 4}, []string{"docker", "gtxtitan"}
		}
		require.Len(t, q.Nodes, 2)
		assert.Equal(t, want, q.Nodes[1])

		check := func(model string) error {
			spec, err := resources.Request{PPN: 4, GPU: resources.GPU{Count: 4, Type: model}}.Validate()
			require.NoError(t, err)
			return inv.Check(spec, "")
		}
		require.NoError(t, check("gtxtitan"))
		requireRefusal(t, check("gtxtitans"), resources.ErrUnsatisfiable, "GPU.Type", `did you mean "gtxtitan"?`)
	})
}

func TestInventoryOfAServerThatIsDown(t *testing.T) {
	inBothDialects(t, func(t *testing.T, d Dialect) {
		for _, command := range []string{"qstat -B -f", "qstat -Q -f", map[Dialect]string{Torque: "pbsnodes -x", Pro: "pbsnodes -av"}[d]} {
			s, session := recordedSite(t, d)
			session.replies[command] = recorded(t, d, "server-down", "pbsnodes")
			_, err := s.Inventory(t.Context())
			assert.ErrorIs(t, err, executor.ErrUnavailable, command)
		}
	})
}

func TestVnodesAddUpAndBelongToQueues(t *testing.T) {
	vnode := func(name string, attrs ...string) entry { return entry{name, settingsOf(attrs)} }
	const has = availablePrefix
	machines := proMachines([]entry{
		vnode("a", has+"host=a", has+"ncpus=0", has+"gpu_type=a100", has+"ib=True", has+"nvme=False", "queue=gpu"),
		vnode("a[0]", has+"host=a", has+"ncpus=16", has+"mem=64gb", has+"ngpus=2", has+"gpu_type=@a"),
		vnode("a[1]", has+"host=a", has+"ncpus=16", has+"mem=64gb", has+"ngpus=2", has+"gpu_type=@a"),
		vnode("b", has+"ncpus=8", has+"mem=1048570kb", has+"Qlist=short,long"),
		vnode("c", has+"ncpus=8", has+"mem=1048572kb", has+"Qlist=long"),
	}, "gpu_type")
	nodesOf := func(q entry) []resources.NodeType { return describeQueue(Pro, entry{}, q, machines).Nodes }

	assert.Equal(t, []resources.NodeType{
		{Name: "a", Count: 1, Cores: 32, Memory: 128 * resources.GiB, GPUs: map[string]int{"a100": 4}, Features: []string{"ib"}, Names: []string{"a"}},
	}, nodesOf(vnode("gpu")))
	assert.Equal(t, []resources.NodeType{{Name: "b", Count: 2, Cores: 8, Memory: 1048572 * resources.KiB, Names: []string{"b", "c"}}}, nodesOf(vnode("workq")))
	assert.Equal(t, 1, nodesOf(vnode("short", "default_chunk.Qlist=short"))[0].Count)
	assert.Len(t, nodesOf(vnode("router", "queue_type=Route")), 2)
}

func TestLimits(t *testing.T) {
	limits := func(d Dialect, server, queues string) cluster.Limits {
		s, _ := cannedServer(t, d, map[string]host.Output{"qstat -B": {Stdout: "Server: head\n" + server}, "qstat -Q": {Stdout: queues}})
		got, err := s.Limits(t.Context())
		require.NoError(t, err)
		return got
	}
	for version, old := range map[string]bool{"19.1.3": true, "20.0.1": true, "2020.1.4": true, "22.05.11": false, "2022.1.1": false} {
		assert.Equal(t, old, limits(Pro, "    pbs_version = "+version+"\n", "").NoThrottle, version)
	}
	assert.Equal(t, cluster.Limits{}, limits(Torque, "", ""))
	assert.Equal(t, cluster.Limits{ArraySize: 1000}, limits(Torque, "    max_job_array_size = 1000\n    max_user_queuable = 50\n", ""))
	assert.Equal(t, cluster.Limits{ArraySize: 500},
		limits(Pro, "    max_array_size = 10000\n    max_queued = [u:PBS_GENERIC=2000]\n", "Queue: a\n    max_array_size = 500\n"))
}

func TestLimitsOfAQueueAndItsServer(t *testing.T) {
	who := identity{user: "me", groups: []string{"lab"}}
	srv := entry{attrs: map[string]string{"max_queued": "[u:PBS_GENERIC=2000],[u:me=3000]", "max_user_queuable": "50", "resources_max.ncpus": "8"}}
	q := entry{attrs: map[string]string{"max_run_res.mem": "[o:PBS_ALL=2gb]", "resources_max.ncpus": "16", "acl_group_enable": "True", "acl_groups": "staff"}}
	assert.Equal(t, []resources.Limit{
		{Name: "max_queued", Of: "queued jobs", Amount: 3000}, {Name: "resources_max.ncpus", Of: "cores", Amount: 16}, {Name: "max_run_res.mem", Of: "MiB", Amount: 2048},
	}, who.limitsOf(Pro, srv, q))
	assert.Equal(t, []resources.Limit{{Name: "max_user_queuable", Of: "queued jobs", Amount: 50}}, who.limitsOf(Torque, srv, q))
	assert.Equal(t, "it is for the groups staff", who.denial(q))
	q.attrs["acl_groups"] = "staff,lab"
	assert.Empty(t, who.denial(q))
}

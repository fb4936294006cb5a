package slurm_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/slurm"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

func TestTheChoiceAmongGPUs(t *testing.T) {
	node := func(names, model string, features ...string) resources.NodeType {
		all := strings.Fields(names)
		return resources.NodeType{Names: all, Count: len(all), GPUs: map[string]int{model: 4}, Features: features}
	}
	mixed := node("m1", "a100")
	mixed.GPUs["t4"] = 1
	inv := resources.Inventory{Queues: []resources.Queue{
		{Name: "types", Default: true, Nodes: []resources.NodeType{
			node("a1 a2", "a100"), node("h1 h2", "h100"), node("t1 t2", "t4"), node("x1", "x9"), mixed,
		}},
		{Name: "features", Nodes: []resources.NodeType{
			node("v1 v2", "", "v100"), node("w1 w2", "", "v100", "gpu_mem:32GB"), node("l1 l2", "", "l40s"),
		}},
	}}
	ex, err := slurm.New(slurm.Options{
		Site: executor.Site{Inventory: &inv}, StateDir: t.TempDir(), Env: []string{"PATH=" + t.TempDir(), "SLURM_CONF=" + os.DevNull},
	})
	require.NoError(t, err)
	defer ex.Close()
	const gib = resources.GiB
	for _, c := range []struct {
		queue  string
		nodes  int
		models string
		memory resources.Bytes
		want   string
	}{
		{"types", 1, "h100|a100", 0, "--gres=gpu:1 --partition=types --exclude=m1,t[1-2],x1 "},
		{"types", 1, "", 40 * gib, "--gres=gpu:1 --partition=types --exclude=m1,t[1-2],x1 "},
		{"types", 1, "", 40 * gib, `GPU model "x9" does not qualify, since its memory is not known`},
		{"types", 2, "b200|h100|a100", 0, "--gres=gpu:h100:1 "},
		{"types", 1, "a100|h100", 80 * gib, "--gres=gpu:h100:1 "},
		{"types", 1, "", 81 * gib, "GPU.Memory: no node has a GPU with 81G: ask for at most 80G"},
		{"types", 1, "b200|h200", 0, `GPU.Type: no node has "b200|h200"`},
		{"features", 2, "v100|l40s", 0, "--constraint=[v100|l40s] --partition=features --prefer=v100 "},
		{"features", 1, "v100", 32 * gib, "--constraint=v100&gpu_mem:32GB "},
		{"features", 1, "", 32 * gib, "--gres=gpu:1 --partition=features --exclude=v[1-2] "},
	} {
		plan, err := ex.Plan(t.Context(), executor.Job{Command: []string{"true"}, Queue: c.queue, Resources: resources.Request{
			Nodes: c.nodes, GPU: resources.GPU{Count: 1, Type: c.models, Memory: c.memory},
		}})
		said, _, _ := strings.Cut(strings.ReplaceAll(plan.Native, "'", ""), "\n")
		if said += strings.Join(plan.Notes, "\n"); err != nil {
			said = err.Error()
		}
		assert.Contains(t, said, c.want, "%+v", c)
	}
}

package slurm_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

// Each time, the model that is listed first is busy.
func TestAJobStartsOnWhicheverModelIsFree(t *testing.T) {
	t.Parallel()
	const hardware = " Sockets=2 ThreadsPerCore=1 CoresPerSocket=4 RealMemory=32000 "
	for name, conf := range map[string][]string{
		"features":   nil,
		"gres types": {"NodeName=g1" + hardware + "Gres=gpu:gtx680:4", "NodeName=g2" + hardware + "Gres=gpu:gtxtitan:4"},
		"two queues": {"PartitionName=gpu Nodes=g1", "PartitionName=titan Nodes=g2"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := ownRig(t, conf...)
			asking := func(gpu resources.GPU, script string) executor.ID {
				job := r.script(script)
				job.Resources.GPU = gpu
				return r.submit(job)
			}
			either := resources.GPU{Count: 1, Type: "h100|gtxtitan|gtx680"}
			if name == "features" {
				assert.Equal(t, "gtxtitan", r.ends(asking(either, ""), success).GPUType, "the order breaks a tie")
			}
			r.until(asking(resources.GPU{Count: 4, Type: "gtxtitan"}, "await go"), running)
			better := asking(resources.GPU{Count: 1, Memory: 3 * resources.GiB}, "")
			for _, gpu := range []resources.GPU{either, {Count: 1, Memory: 2 * resources.GiB}} {
				s := r.ends(asking(gpu, ""), success)
				assert.Equal(t, []string{"gtx680", "g1"}, []string{s.GPUType, s.Nodes[0]})
			}
			r.touch("go")
			assert.Equal(t, "gtxtitan", r.ends(better, success).GPUType)
		})
	}
}

func TestAvoidedNodes(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	r.opts.Site.AvoidNodes = []string{"gone"}
	job := native(r.script(""), "--exclude=g1")
	job.AvoidNodes = []string{"c1"}
	plan, err := r.ex().Plan(r.ctx(), job)
	require.NoError(t, err)
	assert.Contains(t, plan.Native, " --exclude=c1,g1 ")
	assert.Contains(t, plan.Notes, `AvoidNodes: the site has no "gone"`)
	assert.Equal(t, []string{"c2"}, r.ends(r.submit(job), success).Nodes)

	job.Queue, job.AvoidNodes = "cpu", []string{"c[1-2]"}
	_, err = r.ex().Submit(r.ctx(), job)
	require.ErrorIs(t, err, resources.ErrUnsatisfiable)
	assert.ErrorContains(t, err, "AvoidNodes: too few nodes")

	job.AvoidNodes = nil
	for option, want := range map[string]string{"--exclude=c1,c2": "Native: too few nodes", "--constraint=nosuch": `Native["slurm"]: `} {
		job.Native["slurm"] = []string{option}
		_, err = r.ex().Submit(r.ctx(), job)
		assert.ErrorContains(t, err, want)
	}
}

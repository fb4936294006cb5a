package slurm_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/slurmlab"
	"github.com/muster/muster/resources"
)

// These tests imitate, with a real submit plugin, the rules that large sites state in their documents.

// ruledBy returns a lab whose plugin runs those lines of Lua, in which refuse(TEXT) ends a job.
func ruledBy(rules string, conf ...string) slurmlab.Config {
	return slurmlab.Config{Conf: append(conf, "JobSubmitPlugins=lua"), Files: map[string]string{"job_submit.lua": `
function slurm_job_modify() return slurm.SUCCESS end
function refuse(text) slurm.log_user(text); return slurm.ERROR end
function slurm_job_submit(job, partitions, uid)
	local gpus = job.tres_per_node or job.tres_per_job
	` + rules + `
	return slurm.SUCCESS
end`}}
}

func (r *rig) withGPU(script string) executor.Job {
	job := r.script(script)
	job.Resources = resources.Request{GPU: resources.GPU{Count: 1}, Memory: resources.GiB, Walltime: 10 * time.Minute}
	return job
}

func TestSiteLikeTheAlliance(t *testing.T) {
	t.Parallel()
	r := rigOn(t, slurmlab.New(t, ruledBy(`
		if job.partition then return refuse("do not name a partition") end
		if job.work_dir == "/" then return refuse("submit from scratch") end
		job.partition = gpus and "gpu" or "other"`,
		"PartitionName=other Nodes=c[1-2]", "PartitionName=slow Nodes=g[1-2] MaxTime=5")))
	assert.Equal(t, "other", r.ends(r.submit(r.script("true")), success).Queue)
	one := r.withGPU("true")
	assert.Equal(t, "gpu", r.ends(r.submit(one), success).Queue)
	one.Resources.Walltime = time.Minute // Two queues fit now.
	assert.Equal(t, "gpu", r.ends(r.submit(one), success).Queue)
}

func TestSiteLikeTACC(t *testing.T) {
	t.Parallel()
	r := limitedRig(t, ruledBy(`if gpus or job.min_mem_per_node then return refuse("no --gres and no --mem") end`))
	r.enrol("MaxSubmitJobs=2")
	_, err := r.ex().Submit(r.ctx(), r.withGPU("true"))
	require.ErrorContains(t, err, "no --gres and no --mem")

	r.opts.WholeNodes = true
	r.restart()
	pack := r.withGPU(`echo $SLURM_JOB_PARTITION $CUDA_VISIBLE_DEVICES >>seen; until [ $(wc -l <seen) = 2 ]; do sleep 0.2; done`)
	pack.Tasks, pack.Pack = make([]executor.Task, 2), executor.Pack{Slots: 2}
	r.ends(r.submit(pack), success)
	assert.ElementsMatch(t, []string{"gpu 0", "gpu 1"}, r.lines("seen"))
}

func TestSiteLikePerlmutter(t *testing.T) {
	t.Parallel()
	r := limitedRig(t, ruledBy(`
		if not job.features or job.qos ~= "regular" or job.tres_per_node then return refuse("no supported policy") end
		job.partition = gpus and "gpu" or "cpu"`))
	r.enrol("qos=normal,regular", "add qos regular")
	r.opts.Site.QOS, r.opts.Site.Native, r.opts.GPUOption = "regular", []string{"-C", "intel", "--mem=500"}, "gpus"
	r.ends(r.submit(r.withGPU(`[ $SLURM_MEM_PER_NODE = 1024 ] && [ $SLURM_JOB_QOS = regular ] && [ -n "$CUDA_VISIBLE_DEVICES" ]`)), success)
	assert.Equal(t, []string{"c2"}, r.ends(r.submit(native(r.script("true"), "--constraint=amd")), success).Nodes, "the job's own option wins")
}

func TestSiteLikeLUMI(t *testing.T) {
	t.Parallel()
	r := limitedRig(t, ruledBy(`if not job.account then return refuse("name a project") end`))
	r.enrol("MaxSubmitJobs=0", "add account project", "add user ME account=project MaxSubmitJobs=1")
	job := r.script("true")
	job.Account, job.Tasks = "physics", make([]executor.Task, 3)
	_, err := r.ex().Submit(r.ctx(), job)
	require.ErrorIs(t, err, resources.ErrUnsatisfiable)
	require.ErrorContains(t, err, `use account "project"`)
	job.Account = "project"
	r.ends(r.submit(job), success)
}

func TestSiteLikeSherlock(t *testing.T) {
	t.Parallel()
	r := limitedRig(t, ruledBy("", "PartitionName=owner Nodes=g[1-2] AllowAccounts=smith MaxTime=7-0", "PartitionName=old Nodes=g[1-2] State=DOWN",
		"PartitionName=admin Nodes=g[1-2] Hidden=YES"))
	r.enrol("")
	job := r.withGPU("true")
	assert.Equal(t, "gpu", r.ends(r.submit(job), success).Queue, "the plugin routes nothing, so the only queue that fits is named")
	job.Resources.Walltime = 48 * time.Hour
	_, err := r.ex().Submit(r.ctx(), job)
	require.ErrorIs(t, err, resources.ErrUnsatisfiable)
	assert.NotContains(t, err.Error(), `use queue`)
}

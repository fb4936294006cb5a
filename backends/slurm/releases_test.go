package slurm_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

// The wrappers play 23.11, which Debian does not have. The complaint is as the real one makes it.
func TestReleaseThatRefusesExportFile(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	r.wrap("scontrol", `[ "$1" != --version ] || exec echo slurm 23.11.11; real "$@"`)
	r.wrap("sbatch", `for word; do case $word in --export-f*)
echo "sbatch: unrecognized option '$word'" >&2; echo 'Try "sbatch --help" for more information' >&2; exit 255
esac; done; real "$@"`)
	r.ends(r.submit(r.script("exit 3")), exited(3))
}

func TestJobScriptHasThePathAndNoMoreOfSbatchsEnvironment(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	calls := r.countCalls("srun")
	r.opts.Env = append(r.opts.Env, "FOR_SBATCH=1")
	job := r.script(`echo "<$FOR_SBATCH$SLURM_TIME_FORMAT$SLURM_BITSTR_LEN$SLURM_EXPORT_ENV>"`)
	job.EachRank, job.Resources = true, resources.Request{Nodes: 2}
	id := r.submit(job)
	r.ends(id, success)
	assert.Equal(t, "<>\n<>\n", r.logs(id))
	assert.Equal(t, 1, calls("srun"), "the job script found srun through the submitter's PATH")

	id = r.submit(executor.Job{Command: []string{"srun", "printenv", "OWN"}, Env: map[string]string{"OWN": "kept"}})
	r.ends(id, success)
	assert.Equal(t, "kept\n", r.logs(id))
}

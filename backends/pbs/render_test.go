package pbs

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/resources"
)

func rendering(t *testing.T, d Dialect, job executor.Job, native ...string) (cluster.Rendering, error) {
	t.Helper()
	spec, err := job.Resources.Validate()
	require.NoError(t, err)
	if native != nil {
		job.Native = map[string][]string{string(d): native}
	}
	r := renderer{dialect: d, job: job, request: spec.Request()}
	if d == Pro {
		r.gpuResource = "gpu_model"
	}
	return r.render()
}

// requested is the part of the options that an interactive job shares.
func requested(r cluster.Rendering) string { return strings.Join(r.Shell[2:], " ") }

func TestRendersEachField(t *testing.T) {
	type request = resources.Request
	for name, c := range map[string]struct {
		request     request
		torque, pro string
	}{
		"nothing": {request{}, "-l nodes=1:ppn=1", "-l select=1:ncpus=1:mpiprocs=1 -l place=scatter"},
		"cores are ppn on Torque, where ncpus gives one": {
			request{PPN: 8}, "-l nodes=1:ppn=8", "-l select=1:ncpus=8:mpiprocs=1 -l place=scatter"},
		"ranks": {request{Nodes: 3, PPN: 8, Ranks: 2}, "-l nodes=3:ppn=8", "-l select=3:ncpus=8:mpiprocs=2 -l place=scatter"},
		"shared GPUs of a model, and a feature": {
			request{PPN: 4, GPU: resources.GPU{Count: 4, Type: "gtxtitan", Mode: resources.Shared}, Features: []string{"docker"}},
			"-l nodes=1:ppn=4:gpus=4:shared:gtxtitan:docker",
			"-l select=1:ncpus=4:mpiprocs=1:ngpus=4:gpu_model=gtxtitan:docker=true -l place=scatter"},
		"exclusive GPUs on a shared node": {
			request{GPU: resources.GPU{Count: 1, Mode: resources.Exclusive}, Mode: resources.Shared},
			"-l nodes=1:ppn=1:gpus=1:exclusive_process", "-l select=1:ncpus=1:mpiprocs=1:ngpus=1 -l place=scatter"},
		"shared GPUs on an exclusive node": {
			request{GPU: resources.GPU{Count: 1, Mode: resources.Shared}, Mode: resources.Exclusive},
			"-l nodes=1:ppn=1:gpus=1:shared -n -l naccesspolicy=singlejob", "-l select=1:ncpus=1:mpiprocs=1:ngpus=1 -l place=scatter:excl"},
		"memory is a total on Torque": {
			request{Nodes: 3, Memory: 1536 * resources.MiB},
			"-l nodes=3:ppn=1 -l mem=4608mb", "-l select=3:ncpus=1:mpiprocs=1:mem=1536mb -l place=scatter"},
		"days are hours": {
			request{Memory: 4 * resources.GiB, Walltime: 100*time.Hour + 61*time.Second},
			"-l nodes=1:ppn=1 -l mem=4gb -l walltime=100:01:01", "-l select=1:ncpus=1:mpiprocs=1:mem=4gb -l place=scatter -l walltime=100:01:01"},
	} {
		t.Run(name, func(t *testing.T) {
			for d, want := range map[Dialect]string{Torque: c.torque, Pro: c.pro} {
				r, err := rendering(t, d, executor.Job{Resources: c.request, Queue: "gpu", Account: "a lab"})
				require.NoError(t, err)
				assert.Equal(t, "qsub -I "+want+" -q gpu -A a lab", strings.Join(r.Shell, " "))
				assert.Equal(t, append(r.Shell[2:], "-m", "n"), r.Options)
				assert.Equal(t, string(d), r.Backend)
				assert.Equal(t, d, renderedFor(r.Options))
			}
		})
	}
}

func TestRoundsUpAndSaysSo(t *testing.T) {
	inBothDialects(t, func(t *testing.T, d Dialect) {
		r, err := rendering(t, d, executor.Job{Resources: resources.Request{Memory: 24_000_000_000, Walltime: time.Minute + time.Millisecond}})
		require.NoError(t, err)
		assert.Contains(t, requested(r), "mem=22889mb")
		assert.Contains(t, requested(r), "walltime=00:01:01")
		assert.Equal(t, 22889*resources.MiB, r.Resources.Memory)
		assert.Equal(t, 61*time.Second, r.Resources.Walltime)
		assert.Len(t, r.Notes, 2)
	})
}

func TestRefusesWhatWouldBeMisread(t *testing.T) {
	feature := func(name string) executor.Job {
		return executor.Job{Resources: resources.Request{Features: []string{name}}}
	}
	for _, c := range []struct {
		d     Dialect
		job   executor.Job
		field string
	}{
		{Torque, executor.Job{Resources: resources.Request{Disk: resources.GiB}}, "Disk"},
		{Pro, executor.Job{Resources: resources.Request{Disk: resources.GiB}}, "Disk"},
		{Torque, feature("shared"), "Features"},
		{Torque, executor.Job{Resources: resources.Request{GPU: resources.GPU{Count: 1, Type: "exclusive"}}}, "GPU.Type"},
		{Pro, feature("ncpus"), "Features"},
		{Pro, feature("gpu_model"), "Features"},
		{Pro, feature("2tb"), "Features"},
	} {
		_, err := rendering(t, c.d, c.job)
		requireRefusal(t, err, resources.ErrUnsupported, c.field)
	}
}

// A site's own name for a model, or a feature, comes from outside and may hold anything.
func TestNamesCannotAddToTheRequest(t *testing.T) {
	inBothDialects(t, func(t *testing.T, d Dialect) {
		for _, name := range []string{"a,gpus=4", "a:ppn=9", "a+2", "a#excl", `a"`, "gpus=4", "a\nb"} {
			for field, request := range map[string]resources.Request{
				"GPU.Type": {Nodes: 1, PPN: 1, Ranks: 1, GPU: resources.GPU{Count: 1, Type: name}},
				"Features": {Nodes: 1, PPN: 1, Ranks: 1, Features: []string{name}},
			} {
				r := renderer{dialect: d, gpuResource: "gpu_model", request: request}
				_, err := r.render()
				requireRefusal(t, err, resources.ErrUnsupported, field)
			}
		}
	})
}

func TestTheResourceForAGPUModel(t *testing.T) {
	request := resources.Request{Nodes: 1, PPN: 1, Ranks: 1, GPU: resources.GPU{Count: 1, Type: "Tesla T4"}}
	render := func(option string, nodes host.Output) (cluster.Rendering, error) {
		s, _ := cannedServer(t, Pro, map[string]host.Output{"pbsnodes": nodes})
		s.gpuResource.set(option)
		return s.Render(t.Context(), executor.Job{}, request)
	}
	nodes := recorded(t, Pro, "list-by-user", "pbsnodes -av")
	renamed := func(name string) host.Output {
		return host.Output{Stdout: strings.ReplaceAll(nodes.Stdout, "gpu_model", name)}
	}

	for _, name := range []string{"gpu_model", "gpu_type", "GPUname", "accelerator_model", "gpu"} {
		r, err := render("", renamed(name))
		require.NoError(t, err)
		assert.Contains(t, requested(r), ":"+name+`="Tesla T4"`)
	}

	_, err := render("", renamed("card"))
	requireRefusal(t, err, resources.ErrUnsupported, "GPU.Type", "Options.GPUResource")

	r, err := render("card", renamed("card"))
	require.NoError(t, err)
	assert.Contains(t, requested(r), ":card=")

	r, err = render("", recorded(t, Pro, "server-down", "pbsnodes"))
	require.NoError(t, err)
	assert.Contains(t, strings.Join(r.Notes, "\n"), "taken to be gpu_model")
}

func TestCommand(t *testing.T) {
	parents := []cluster.Parent{{SubmissionID: "7"}, {SubmissionID: "8[]", Array: true}, {SubmissionID: "9"}}
	for _, c := range []struct {
		d     Dialect
		batch cluster.Submission
		want  string
	}{
		{Torque, cluster.Submission{Elements: 1}, "qsub -N tag -r n -j oe -o /dev/null"},
		{Pro, cluster.Submission{Elements: 1, Throttle: 1}, "qsub -f -N tag -r n -j oe -o /dev/null"},
		{Torque, cluster.Submission{Elements: 4, Indices: []int{0, 1, 2, 3}, Throttle: 2}, "qsub -N tag -t 0-3%2 -r n -j oe -o /dev/null"},
		{Pro, cluster.Submission{Elements: 4, Indices: []int{0, 1, 2, 3}, Throttle: 4}, "qsub -f -N tag -J 0-3 -r y -j oe -o /dev/null"},
		{Torque, cluster.Submission{Elements: 1, After: parents}, "qsub -N tag -r n -j oe -o /dev/null -W depend=afterany:7:9,afteranyarray:8[]"},
		{Pro, cluster.Submission{Elements: 1, After: parents}, "qsub -f -N tag -r n -j oe -o /dev/null -W depend=afterany:7:8[]:9"},
	} {
		r, err := rendering(t, c.d, executor.Job{})
		require.NoError(t, err)
		c.batch.Tag, c.batch.Options = "tag", r.Options
		assert.Equal(t, c.want+" "+requested(r)+" -m n", strings.Join(new(server).Command(c.batch), " "))
	}
}

package pbs

import (
	"math/rand/v2"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/testtool"
	"github.com/muster/muster/resources"
)

func TestNativeJoinsTheFields(t *testing.T) {
	job := executor.Job{Queue: "gpu", Resources: resources.Request{Nodes: 2, PPN: 4}}
	for _, c := range []struct {
		d            Dialect
		native, want string
	}{
		{Torque, "-lpvmem=2gb,file=1gb -q gpu -m abe -M me@lab -p 5 -A lab", "-l nodes=2:ppn=4 -q gpu -l pvmem=2gb -l file=1gb -p 5 -A lab -m abe -M me@lab"},
		{Torque, "-l feature=intel|amd", "-l nodes=2:ppn=4 -q gpu -l feature=intel|amd -m n"},
		{Torque, "-l nodes=a+b -W group_list=gpu", "-l nodes=a:ppn=4+b:ppn=4 -q gpu -W group_list=gpu -m n"},
		{Torque, "-l nodes=mics=1 -h -r y -k oe", "-l nodes=2:ppn=4:mics=1 -q gpu -m n -h"},
		{Pro, "-l select=ompthreads=4:scratch=1gb -l place=pack:group=rack -P p1",
			"-l select=2:ncpus=4:mpiprocs=1:ompthreads=4:scratch=1gb -l place=pack:group=rack -q gpu -P p1 -m n"},
		{Pro, "-l select=host=a+host=b,place=exclhost,storage=gdata/a+gdata/b",
			"-l select=1:ncpus=4:mpiprocs=1:host=a+1:ncpus=4:mpiprocs=1:host=b -l place=scatter:exclhost -q gpu -l storage=gdata/a+gdata/b -m n"},
	} {
		r, err := rendering(t, c.d, job, strings.Fields(c.native)...)
		require.NoError(t, err, c.native)
		assert.Equal(t, c.want, strings.Join(r.Options, " "))
	}
}

func TestNativeThatContradictsIsRefused(t *testing.T) {
	job := executor.Job{Queue: "cpu", Account: "lab", Stdout: "out", Resources: resources.Request{
		Nodes: 2, Memory: resources.GiB, Mode: resources.Shared, GPU: resources.GPU{Count: 1, Type: "t4"},
	}}
	both := map[string]string{
		"-N x": "Job.Name", "-v A=1": "Job.Env", "-V": "Job.InheritEnv", "-I": "Plan.Shell", "-q gpu": "Job.Queue", "-A x": "Job.Account",
		"-o x": "Job.Stdout", "-j x": `"oe"`, "-u other": "private", "-z": "ID is needed", "-W depend=afterok:1": "Job.After",
		"-W umask=022,Job_Name=x": "Job.Name", "-l walltime=10": "Resources.Walltime", "-l cput=1,MEM=1gb": "Resources.Memory",
		"-l ncpus=2": "Resources.PPN", "script.sh": "script.sh", "-p": "-p", "--version": "--version",
	}
	for d, own := range map[Dialect]map[string]string{
		Torque: {
			"-l nodes=2": "Resources.Nodes", "-l nodes=a:ppn=2+b": "Resources.PPN", "-l nodes=a:ib+b": "Resources.Features",
			"-l nodes=a": "describes 1 nodes", "-l pmem=1gb": "Resources.Memory", "-n": "Resources.Mode", "-t 0-3": "Job.Tasks",
			"-t %2": "has none", "-l naccesspolicy=shared": "Resources.Mode", "-l select=1": "Resources.Nodes", "-d /": "Job.Dir",
			"-L tasks=1": "Job.Resources", "-l feature=ib": "Resources.Features", "-P other": "private",
		},
		Pro: {
			"-l select=2": "Resources.Nodes", "-l select=ncpus=2": "Resources.PPN", "-l select=ngpus=2": "Resources.GPU.Count",
			"-l select=gpu_model=a100": "Resources.GPU.Type", "-l nodes=1": "Resources.Nodes", "-l place=excl": "Resources.Mode",
			"-l place=scater": `"scatter"`, "-l host=a": "select=host=a", "-J 0-3": "Job.Tasks", "-W block=true": "executor.Wait",
			"-l select=arch=a -l select=vmem=1gb": "twice",
		},
	} {
		for _, cases := range []map[string]string{both, own} {
			for args, words := range cases {
				_, err := rendering(t, d, job, strings.Fields(args)...)
				var refusal *resources.Error
				require.ErrorAs(t, err, &refusal, "%s %s", d, args)
				assert.Equal(t, `Native["`+string(d)+`"]`, refusal.Field)
				assert.ErrorContains(t, err, words, "%s %s", d, args)
			}
		}
	}
}

func TestNativeOfTheOtherDialectIsNoted(t *testing.T) {
	r, err := rendering(t, Pro, executor.Job{Native: map[string][]string{"torque": {"-n"}}})
	require.NoError(t, err)
	assert.NotContains(t, r.Options, "-n")
	assert.Equal(t, []string{`Native["torque"] does not apply to pbspro: -n`}, r.Notes)
}

func TestNativeLimitsRunningTasks(t *testing.T) {
	job := executor.Job{Tasks: make([]executor.Task, 9)}
	for args, d := range map[string]Dialect{"-t %3": Torque, "-J %3": Pro, "-W max_run_subjobs=3": Pro} {
		r, err := rendering(t, d, job, strings.Fields(args)...)
		require.NoError(t, err)
		assert.Equal(t, 3, r.Throttle)
		assert.NotContains(t, strings.Join(r.Options, " "), "3")
	}
}

func TestTorqueNeverGetsGPUsOutsideNodes(t *testing.T) {
	for _, args := range []string{
		"-l gpus=4:gtxtitan:docker:shared", "-lgpus=1", "-hl gpus=1", "-l cput=1,gpus=1", "-l GPUS=1", "-l gres=gpus:4", "-l ngpus=1",
		"-l nodes=gpus=1", "-W x=GRES:gpus:4", "-l other=(a,gpus=1)", "-l other='a,gpus=1'", "-W Resource_List.gpus=1",
	} {
		_, err := rendering(t, Torque, executor.Job{}, strings.Fields(args)...)
		assert.ErrorContains(t, err, "Resources.GPU", args)
	}

	ownClause := regexp.MustCompile(`^nodes=[\w.-]+:ppn=1:gpus=2`)
	pieces := []string{"gpus", "GPUs", "=", "=", "1", ",", ":", "+", " ", "\t", `"`, "'", "(", ")", `\`, "nodes=", "file=", "x=", "a", "gpus=1"}
	random, accepted := rand.New(rand.NewPCG(1, 2)), 0
	for range 5000 {
		var value strings.Builder
		for range 1 + random.IntN(6) {
			value.WriteString(pieces[random.IntN(len(pieces))])
		}
		job := executor.Job{Resources: resources.Request{GPU: resources.GPU{Count: 2}}}
		r, err := rendering(t, Torque, job, []string{"-l", "-W"}[random.IntN(2)], value.String())
		if err != nil {
			continue
		}
		accepted++
		require.Regexp(t, ownClause, r.Options[1])
		rest := ownClause.ReplaceAllString(r.Options[1], "") + strings.Join(r.Options[2:], " ")
		require.NotRegexp(t, `(?i)gpus\s*=`, rest, "from %q", value.String())
	}
	assert.Greater(t, accepted, 100)
}

func TestNativeOutputFiles(t *testing.T) {
	testtool.Require(t, "sh")
	expand := func(word string) string {
		cmd := exec.Command("sh", "-c", "printf %s "+word)
		cmd.Env = []string{"PBS_JOBID=12.head", "MUSTER_TASK=5", "PBS_ARRAYID=7", "PBS_ARRAY_INDEX=7"}
		out, err := cmd.Output()
		require.NoError(t, err)
		return string(out)
	}
	plain := executor.Job{Name: "my job"}
	tasks := executor.Job{Tasks: make([]executor.Task, 2)}
	parsed := executor.Job{Tasks: []executor.Task{{Env: map[string]string{"PBS_ARRAY_INDEX": "7"}}}}
	for _, c := range []struct {
		d              Dialect
		job            executor.Job
		native         []string
		stdout, stderr string
	}{
		{Torque, plain, []string{"-o", "head:/a b/$(x)`y`*", "-e", "$PBS_JOBNAME.${PBS_JOBID}"}, "/a b/$(x)`y`*", "my_job.12.head"},
		{Pro, plain, []string{"-o", "logs/", "-e", "/dev/null"}, "logs/my_job.o12", "/dev/null"},
		{Torque, tasks, []string{"-o", "out", "-j", "oe"}, "out-5", "out-5"},
		{Pro, tasks, []string{"-e", "err", "-j", "eo"}, "err.5", "err.5"},
		{Pro, parsed, []string{"-o", "^array_index^.out", "-e", "err"}, "7.out", "err.7"},
	} {
		r, err := rendering(t, c.d, c.job, c.native...)
		require.NoError(t, err)
		assert.Equal(t, []string{c.stdout, c.stderr}, []string{expand(r.Stdout), expand(r.Stderr)})
		assert.NotContains(t, r.Options, c.native[1])
	}
}

package slurm_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/slurm"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/testtool"
	"github.com/muster/muster/resources"
)

func probedHeader(rng *rand.Rand, number int) string {
	var options []string
	for _, choices := range [][]string{
		{"", "-n 5", "-N 1 --exclusive", "-N 2 -n 5", "-N 1-2 -n 3 -c 2", "--ntasks-per-node=2 -N 2", "-c 3", "-n 4 -O -N 1", "-n 17",
			"-p gpu --gpus=5 -n 2", "-p gpu --gres=gpu:gtx680:2", "-p gpu -N 1 -n 2 --gpus-per-task=1", "-p gpu --gpus-per-node=2 --cpus-per-gpu=2"},
		{"", "--mem=0", "--mem=1G", "--mem-per-cpu=300"},
		{"", "-t 10", "-t 1:30", "-t 20 --time-min=20"},
		{"", "", "--export=NONE", "--export=MINE", "--export=ALL,MINE=other", "--export=MINE=given"},
		{"", "", "", "--array=3-8:4", "--array=7", "--array=1,4%1"},
		{"", "", fmt.Sprintf("-o out%d.%%a", number), fmt.Sprintf("-o %%x-%d-%%a.log -e err%d.%%a --open-mode=append", number, number)},
		{"", "", "--requeue", "--dependency=singleton", "--signal=B:USR1@10", "--mail-type=END", "-C intel|amd", "--nice=5 --comment=note"},
	} {
		options = append(options, choices[rng.IntN(len(choices))])
	}
	// The one licence runs the jobs in turn, so each finds the cluster idle.
	return fmt.Sprintf("-L one -J name%d %s", number, strings.Join(options, " "))
}

// mayDiffer is what tells any two jobs apart, and the differences that docs/scripts.md lists.
var mayDiffer = regexp.MustCompile(`^(` +
	`job:(\w*Id|\w*Time|Priority|LastSchedEval|Scheduler|AllocNode:Sid|SLUID)|env:(SLURM_(JOB_?ID|ARRAY_JOB_ID|JOB_(START|END)_TIME|JOB_SLUID)|MUSTER_\w+)|` +
	`job:(Command|SubmitLine|Requeue)|env:(SHLVL|_|SLURM_TASK_PID))=|^job:[^=]*$|^job:-`)

var jobNumbers = regexp.MustCompile(`slurm-\d+`)

// filesOf returns the lines of each file that the jobs have left in a directory, less those that may differ.
func (r *rig) filesOf(dir string) map[string][]string {
	entries, err := os.ReadDir(filepath.Join(r.dir, dir))
	require.NoError(r.t, err)
	files := map[string][]string{}
	for _, e := range entries {
		name := jobNumbers.ReplaceAllString(e.Name(), "slurm-N")
		for _, line := range r.lines(dir + "/" + e.Name()) {
			if !mayDiffer.MatchString(line) {
				files[name] = append(files[name], jobNumbers.ReplaceAllString(strings.ReplaceAll(line, r.dir+"/"+dir, "DIR"), "slurm-N"))
			}
		}
		slices.Sort(files[name])
	}
	return files
}

// MUSTER_TEST_PROBES=200 makes it the long run.
func TestScriptsRunAsTheyDoUnderSbatch(t *testing.T) {
	t.Parallel()
	testtool.Require(t, "mpirun.mpich")
	probe, err := os.ReadFile("testdata/parse/probe.bash")
	require.NoError(t, err)
	count, err := strconv.Atoi(cmp.Or(os.Getenv("MUSTER_TEST_PROBES"), "16"))
	require.NoError(t, err)
	labs := max(count/50, 1)
	for lab := range labs {
		t.Run(fmt.Sprint(lab), func(t *testing.T) {
			t.Parallel()
			r, rng := ownRig(t, "Licenses=one:1"), rand.New(rand.NewPCG(5, uint64(lab)))
			var jobs []executor.Job
			var headers []string
			for number := range count / labs {
				headers = append(headers, probedHeader(rng, number))
				job, err := slurm.ParseScript("#!/bin/bash\n#SBATCH " + headers[number] + "\n" + strings.ReplaceAll(string(probe), "NUMBER", fmt.Sprint(number)))
				require.NoError(t, err, headers[number])
				jobs = append(jobs, job)
			}
			r.runBothWays(jobs)
			want, got := r.filesOf("sbatch"), r.filesOf("muster")
			assert.Greater(t, len(want), len(jobs))
			assert.Len(t, got, len(want))
			for name, lines := range want {
				missing := slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(got[name], line) })
				added := slices.DeleteFunc(got[name], func(line string) bool { return slices.Contains(lines, line) })
				number, _ := strconv.Atoi(regexp.MustCompile(`\d+`).FindString(name))
				if len(missing)+len(added) > 0 {
					t.Errorf("%s (%s)\nonly sbatch: %q\nonly muster: %q", name, headers[number], missing, added)
				}
			}
		})
	}
}

// runBothWays submits the jobs from two directories, with the same environment, and waits until all have run.
func (r *rig) runBothWays(jobs []executor.Job) {
	client := r.client(clientTask{Submit: jobs})
	client.Env = append(client.Env, "MINE=a b", "SRUN_DEBUG=0", "SLURM_MPI_TYPE=none", "BASH_FUNC_greet%%=() {  echo hello\n}")
	for _, dir := range []string{"sbatch", "muster"} {
		require.NoError(r.t, os.Mkdir(filepath.Join(r.dir, dir), 0o700))
	}
	for _, job := range jobs {
		cmd := r.lab.Command(r.ctx(), "sbatch")
		cmd.Dir, cmd.Env, cmd.Stdin = filepath.Join(r.dir, "sbatch"), client.Env, strings.NewReader(job.Script)
		out, err := cmd.CombinedOutput()
		require.NoError(r.t, err, "%s\n%s", job.Written.Options, out)
	}
	client.Dir = filepath.Join(r.dir, "muster")
	require.NoError(r.t, client.Run())
	require.Eventually(r.t, func() bool { return r.run("squeue", "-ah") == "" }, patience+time.Duration(len(jobs))*20*time.Second, time.Second)
	for s, err := range r.ex().List(r.ctx(), executor.Filter{}) {
		require.NoError(r.t, err)
		assert.Equal(r.t, executor.Succeeded, s.State, "%+v", s)
	}
}

func (r *rig) parsed(header, body string) executor.Job {
	r.t.Helper()
	job, err := slurm.ParseScript("#!/bin/bash\n#SBATCH " + header + "\n" + r.script(body).Script)
	require.NoError(r.t, err)
	job.Dir = r.dir
	return job
}

func TestEachRequeueIsATurn(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	id := r.submit(r.parsed("--requeue --open-mode=append", `echo turn ${SLURM_RESTART_COUNT:=0}
		case $SLURM_RESTART_COUNT in
		0) scontrol requeue $SLURM_JOB_ID; exit 0 ;;
		1) touch second; await never ;;
		esac`))
	number := r.number(id)
	hurry := func(restarts string) {
		r.eventually("it is requeued", func() bool { return r.run("squeue", "-hj", number, "-O", "State:|,RestartCnt:") == "PENDING|"+restarts })
		r.until(id, func(s executor.Status) bool { return s.State == executor.Pending && !s.Started.IsZero() })
		r.run("scontrol", "update", "JobId="+number, restartSoon)
	}
	hurry("1")
	r.awaitFile("second")
	r.run("scontrol", "requeue", number)
	hurry("2")
	assert.Equal(t, 2, r.ends(id, success).Resumes)
	assert.Regexp(t, `(?s)^turn 0\n.*turn 1\n.*DUE TO JOB REQUEUE.*turn 2\n$`, r.logs(id))
}

func TestParsedScriptsFilesAreItsOwn(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	id := r.submit(r.parsed("--array=1-3", `echo task $SLURM_ARRAY_TASK_ID; touch began$SLURM_ARRAY_TASK_ID
		case $SLURM_ARRAY_TASK_ID in
		1) await began2; scancel ${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID; await never ;;
		2) await go ;;
		3) mv slurm-${SLURM_ARRAY_JOB_ID}_3.out moved ;;
		esac`))
	assert.Equal(t, executor.Canceled, r.wait(id.Task(0)).State)
	r.touch("go")
	assert.Equal(t, executor.Counts{Succeeded: 2, Canceled: 1}, r.wait(id).Tasks)
	assert.Regexp(t, `(?s)^task 1\n.*CANCELLED`, r.logs(id.Task(0)))

	file := "slurm-" + r.wait(id.Task(1)).NativeIDs[0] + ".out"
	require.NoError(t, r.ex().Forget(r.ctx(), id))
	assert.Equal(t, []string{"task 2"}, r.lines(file))
}

func TestWhatTheCallerChangesWinsOverTheScript(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	job := r.parsed("-n 13 --mem-per-cpu=100 -t 10", "")
	job.Resources.Memory, job.Resources.Walltime = resources.GiB, time.Hour
	plan, err := r.ex().Plan(r.ctx(), job)
	require.NoError(t, err)
	assert.Contains(t, plan.Native, " --ntasks=13 --mem=1024M --time=0-01:00:00")

	job.Resources.Nodes = 2
	_, err = r.ex().Plan(r.ctx(), job)
	require.ErrorContains(t, err, "add --nodes or --ntasks-per-node")
	_, err = r.ex().Plan(r.ctx(), r.parsed("-n 33", ""))
	require.ErrorContains(t, err, "32 cores in all, not 33")
}

func TestScriptsMayNameThisClusterAndNoInput(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	for _, header := range []string{"--clusters=LAB --input=none", "-M north,lab -i /dev/null"} {
		id := r.submit(r.parsed(header, `echo "$SLURM_CLUSTER_NAME $(wc -c)"`))
		r.ends(id, success)
		assert.Equal(t, "lab 0\n", r.logs(id))
	}
	_, err := r.ex().Plan(r.ctx(), r.parsed("-M north", ""))
	require.ErrorIs(t, err, resources.ErrUnsatisfiable)
	require.ErrorContains(t, err, "SLURM_CLUSTERS")
	_, err = r.ex().Plan(r.ctx(), r.parsed("-i data.txt", ""))
	require.ErrorContains(t, err, "redirect it")
}

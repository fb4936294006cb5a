package pbs_test

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/pbs"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/pbslab"
)

// probedOptions has what each dialect may ask for. NUMBER stands for the header's.
var probedOptions = map[pbs.Dialect][][]string{
	pbs.Torque: {
		{"", "-l nodes=1", "-l nodes=1:ppn=2", "-l nodes=2:ppn=2", "-l procs=3", "-l nodes=1:ppn=2:gtx680+1:ppn=1:gtxtitan",
			"-l nodes=1:ppn=1:gpus=1"},
		{"", "-l mem=2gb", "-l pmem=1gb", "-l vmem=4gb"},
		{"", "", "", "", "-t 3-4", "-t 7", "-t 1,4%1"},
		{"", "", "-d RESULTS/sub", "-w RESULTS/sub", "-l file=1gb", "-l cput=600"},
	},
	pbs.Pro: {
		{"", "-l select=1", "-l select=2:mem=200mb -l place=pack", "-l select=1:ncpus=2:mpiprocs=2", "-l select=2:ncpus=2:ompthreads=1 -l place=scatter", "-l ncpus=2 -l mem=1gb",
			"-l select=1:ncpus=2+1:ncpus=1:mem=100mb -l place=scatter", "-l select=1:ncpus=1:ngpus=1", "-l select=1:ncpus=1 -l place=excl", "-l nodes=2:ppn=2"},
		{"", "", "", "", "-J 3-4", "-J 2-6:4", "-J 0-1%1"},
		{"", "", "-P project1", "-l cput=600", "-W umask=027"},
	},
}

func probedHeader(d pbs.Dialect, rng *rand.Rand) string {
	options := []string{"-N nameNUMBER"}
	for _, choices := range append(slices.Clone(probedOptions[d]),
		[]string{"", "-l walltime=10:00", "-l walltime=01:00:30"},
		[]string{"", "", "-V", "-v MINE", "-v MINE=given,OTHER=2", "-V -v OTHER=2"},
		[]string{"", "", "-j oe", "-j eo", "-o outNUMBER", "-o outNUMBER -e errNUMBER", "-j oe -o RESULTS/outNUMBER", "-o RESULTS/", "-o RESULTS -e RESULTS"},
		[]string{"", "", "-m n", "-p 5", "-A lab", "-S /bin/bash", "-r y"},
	) {
		options = append(options, choices[rng.IntN(len(choices))])
	}
	header := strings.Join(options, " ")
	if strings.Contains(header, "-J") {
		// Without the index, PBS Pro would keep only the last task's output.
		header = strings.NewReplacer("outNUMBER", "outNUMBER.^array_index^", "errNUMBER", "errNUMBER.^array_index^").Replace(header)
	}
	if strings.Contains(header, "-w ") {
		header = strings.NewReplacer("-o out", "-o RESULTS/out", "-e err", "-e RESULTS/err").Replace(header)
	}
	return header
}

var (
	// tellsApart is what differs between any two jobs.
	tellsApart = regexp.MustCompile(`^(job:([cemqs]time|start_time|eligible_time|session_id|substate|comment|exec_\w+|resources_used\.\w+|Walltime\.Remaining|estimated\.\w+)|` +
		`env:(PBS_(JOBCOOKIE|MOMPORT)|CUDA_VISIBLE_DEVICES=\d$))(=|$)`)
	// mayDiffer is the differences that docs/scripts.md lists.
	mayDiffer = regexp.MustCompile(`^(job:([sS]ubmit_arg\w+|Variable_List|Output_Path|Error_Path|Join_Path|Rerunable)|env:(MUSTER_\w+|SHLVL|_|OLDPWD))=`)
)

// takeFiles empties a directory, and returns the lines of each file, less those that may differ.
func (s *site) takeFiles(dir string) map[string][]string {
	entries, err := os.ReadDir(dir)
	require.NoError(s, err)
	files := map[string][]string{}
	for _, e := range entries {
		path := filepath.Join(dir, e.Name())
		if e.IsDir() {
			for name, lines := range s.takeFiles(path) {
				files[e.Name()+"/"+name] = lines
			}
			continue
		}
		text, err := os.ReadFile(path)
		require.NoError(s, err)
		info, err := e.Info()
		require.NoError(s, err)
		require.NoError(s, os.Remove(path))
		lines := slices.DeleteFunc(strings.Split(string(text), "\n"), func(line string) bool { return tellsApart.MatchString(line) || mayDiffer.MatchString(line) })
		name := outputNumber.ReplaceAllString(e.Name(), "${1}ID")
		if rest := strings.TrimLeft(name, "0123456789"); rest != name {
			// A file that is named after the job says whose it is.
			name = firstNumber.FindString(string(text)) + rest
		}
		files[name] = append(lines, "mode="+info.Mode().String())
	}
	return files
}

var (
	outputNumber = regexp.MustCompile(`(\.[oe])\d+`)
	firstNumber  = regexp.MustCompile(`\d+`)
	unfinished   = regexp.MustCompile(`job_state = [^CFX]`)
)

// runWithQsub returns when the server has delivered the scripts' output.
func (s *site) runWithQsub(scripts []string) {
	var ids []string
	for _, script := range scripts {
		cmd := exec.CommandContext(s.ctx(), "qsub")
		for _, option := range [][2]string{{"-q", s.opts.Site.Queue}, {"-A", s.opts.Site.Account}} {
			if option[1] != "" {
				cmd.Args = append(cmd.Args, option[:]...)
			}
		}
		cmd.Stdin = strings.NewReader(script)
		out, err := cmd.CombinedOutput()
		require.NoError(s, err, "%s\n%s", strings.Split(script, "\n")[1], out)
		ids = append(ids, strings.TrimSpace(string(out)))
	}
	for _, id := range ids {
		ended := func() bool {
			out, _ := s.command("qstat", "-f", "-t", id)
			return !unfinished.MatchString(out)
		}
		if !ended() {
			s.eventually(id+" has ended", ended)
		}
	}
}

func (s *site) runWithMuster(d pbs.Dialect, scripts []string) {
	var ids []executor.ID
	for _, script := range scripts {
		job, err := pbs.ParseScript(d, script)
		require.NoError(s, err, strings.Split(script, "\n")[1])
		id, err := s.ex.Submit(s.ctx(), job)
		require.NoError(s, err, strings.Split(script, "\n")[1])
		ids = append(ids, id)
	}
	for _, id := range ids {
		s.succeeds(id)
	}
}

// It needs two nodes and a GPU. On Torque it also needs the properties gtx680 and gtxtitan, and a scheduler that starts procs=.
// MUSTER_TEST_PROBES=200 makes it the long run.
func TestScriptsRunAsTheyDoUnderQsub(t *testing.T) {
	probe, err := os.ReadFile("testdata/parse/probe.bash")
	require.NoError(t, err)
	count, err := strconv.Atoi(cmp.Or(os.Getenv("MUSTER_TEST_PROBES"), "16"))
	require.NoError(t, err)
	if os.Getenv(realVariable) == "" {
		t.Skip("set " + realVariable + " to compare with a real server")
	}
	t.Setenv("MINE", "a b")
	t.Setenv("OMP_NUM_THREADS", "13")
	t.Setenv("LOGNAME", "another")
	t.Setenv("BASH_FUNC_greet%%", "() {  echo hello\n}")
	onRealServer(t, func(s *site) {
		results := filepath.Join(s.dir, "results")
		require.NoError(s, os.MkdirAll(filepath.Join(results, "sub"), 0o700))
		s.Chdir(results)
		d, rng := pbs.Torque, rand.New(rand.NewPCG(5, 5))
		if version, _ := s.command("qstat", "--version"); strings.Contains(version, "pbs_version") {
			d = pbs.Pro
		}
		var headers, scripts []string
		for number := range count {
			headers = append(headers, probedHeader(d, rng))
			scripts = append(scripts, strings.NewReplacer("NUMBER", fmt.Sprint(number), "RESULTS", results).Replace("#!/bin/bash\n#PBS "+headers[number]+"\n"+string(probe)))
		}
		s.runWithQsub(scripts)
		want := s.takeFiles(results)
		s.runWithMuster(d, scripts)
		got := s.takeFiles(results)

		assert.Greater(s, len(want), count)
		all := maps.Clone(want)
		maps.Copy(all, got)
		for _, name := range slices.Sorted(maps.Keys(all)) {
			missing := slices.DeleteFunc(slices.Clone(want[name]), func(line string) bool { return slices.Contains(got[name], line) })
			added := slices.DeleteFunc(got[name], func(line string) bool { return slices.Contains(want[name], line) })
			number, _ := strconv.Atoi(firstNumber.FindString(name))
			header := headers[min(number, count-1)]
			if strings.Contains(header, "-V") && slices.Contains(added, "env:PATH="+os.Getenv("PATH")) {
				// The submitter's variables win over the profile's, and most profiles set this one.
				isPath := func(line string) bool { return strings.HasPrefix(line, "env:PATH=") }
				missing, added = slices.DeleteFunc(missing, isPath), slices.DeleteFunc(added, isPath)
			}
			if len(missing)+len(added) > 0 {
				s.Errorf("%s (%s)\nonly qsub: %q\nonly muster: %q", name, header, missing, added)
			}
		}
	})
}

func TestParsedScriptsNeedNotBlock(t *testing.T) {
	t.Parallel()
	ex, err := pbs.New(pbs.Options{Env: pbslab.Start(t, pbslab.Options{Dialect: pbslab.Pro}).Env(), StateDir: t.TempDir()})
	require.NoError(t, err)
	defer ex.Close()
	job, err := pbs.ParseScript(pbs.Pro, qsubScript("-W block=true\n-W umask=027"))
	require.NoError(t, err)
	plan, err := ex.Plan(t.Context(), job)
	require.NoError(t, err)
	assert.Contains(t, plan.Native, "-W umask=027")
	assert.NotContains(t, plan.Native, "block=")
}

func TestTorquesWorkDirIsPassedOn(t *testing.T) {
	t.Parallel()
	ex, err := pbs.New(pbs.Options{Env: pbslab.Start(t, pbslab.Options{Dialect: pbslab.Torque}).Env(), StateDir: t.TempDir()})
	require.NoError(t, err)
	defer ex.Close()
	plan := func(header string) (executor.Plan, error) {
		job, err := pbs.ParseScript(pbs.Torque, qsubScript(header))
		require.NoError(t, err)
		return ex.Plan(t.Context(), job)
	}
	for _, header := range []string{"-w /tmp", "-d /tmp"} {
		got, err := plan(header)
		require.NoError(t, err)
		assert.Contains(t, got.Native, header)
	}
	_, err = plan("-w /tmp -o out")
	require.ErrorContains(t, err, "give its absolute path")
}

func TestParsedScriptsWriteIntoDirectories(t *testing.T) {
	onStandIns(t, pbslab.Options{}, func(s *site) {
		d, array, want := pbs.Torque, "-t 2,6", `^logs/fit\.[eo]\d+-[26]$`
		if s.lab.Dialect() == pbslab.Pro {
			d, array, want = pbs.Pro, "-J 2-6:4", `^logs/\d+\[[26]\]\.[\w.]+\.(ER|OU)$`
		}
		require.NoError(s, os.Mkdir(filepath.Join(s.dir, "logs"), 0o700))
		job, err := pbs.ParseScript(d, "#PBS -N fit -o logs -e logs/ "+array+"\necho ${PBS_JOBID%%.*}\n")
		require.NoError(s, err)
		job.Dir = s.dir
		assert.Regexp(s, `^\d+\[6\]\n$`, s.logs(s.runs(job).ID.Task(1)))
		files, err := fs.Glob(os.DirFS(s.dir), "logs/*")
		require.NoError(s, err)
		assert.Len(s, files, 4)
		for _, file := range files {
			assert.Regexp(s, want, file)
		}
	})
}

func TestTheServersVariablesWinOverInheritedOnes(t *testing.T) {
	t.Setenv("OMP_NUM_THREADS", "13")
	t.Setenv("MINE", "kept")
	s := &site{T: t, dir: t.TempDir(), patience: 2 * time.Minute, lab: pbslab.Start(t, pbslab.Options{Dialect: pbslab.Pro})}
	s.opts = pbs.Options{Env: s.lab.Env(), Poll: 200 * time.Millisecond}
	s.run(func(s *site) {
		job, err := pbs.ParseScript(pbs.Pro, "#PBS -V -l select=1:ncpus=2\necho $OMP_NUM_THREADS $MINE\n")
		require.NoError(s, err)
		job.Dir = s.dir
		assert.Equal(s, "2 kept\n", s.logs(s.runs(job).ID))
	})
}

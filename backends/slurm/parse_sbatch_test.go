package slurm_test

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/slurm"
	"github.com/muster/muster/backends/slurm/internal/release"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/testtool"
	"github.com/muster/muster/resources"
)

// sbatchScript returns a script with a directive for each line of header.
func sbatchScript(header string) string {
	return "#!/bin/sh\n#SBATCH " + strings.ReplaceAll(header, "\n", "\n#SBATCH ") + "\ntrue\n"
}

// sbatch submits a script to the real Slurm, and returns the job's number or the refusal.
func sbatch(r *rig, script string, args ...string) (string, error) {
	cmd := r.lab.Command(r.ctx(), "sbatch", append(args, "--parsable")...)
	var stderr strings.Builder
	cmd.Dir, cmd.Stdin, cmd.Stderr = r.dir, strings.NewReader(script), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", errors.New(stderr.String())
	}
	return strings.TrimSpace(string(out)), nil
}

// shownJob is the output of scontrol show job.
type shownJob string

func (s shownJob) field(key string) string {
	end := `\S*`
	if key == "JobName" || key == "Comment" {
		end = `.*`
	}
	if m := regexp.MustCompile(`(?m)(?:^| )` + regexp.QuoteMeta(key) + `=(` + end + `)`).FindStringSubmatch(string(s)); m != nil && m[1] != "(null)" {
		return m[1]
	}
	return ""
}

// number reads "2" or the "2-2" of a job that has not started.
func (s shownJob) number(key string) int {
	first, _, _ := strings.Cut(s.field(key), "-")
	n, _ := strconv.Atoi(first)
	return n
}

func (s shownJob) size(key string) resources.Bytes {
	b, _ := resources.ParseBytes(s.field(key))
	return b
}

// exclusive reads the field that 26.05 has for it. Older releases say so by OverSubscribe=NO, which 26.05 shows for any job.
func (s shownJob) exclusive() bool {
	if kind := s.field("Exclusive"); kind != "" {
		return kind == "NODE"
	}
	return s.field("OverSubscribe") == "NO"
}

// agreesWithHeld compares a parsed job with what Slurm made of the same script, as far as a held job shows it.
func agreesWithHeld(t *testing.T, job executor.Job, held shownJob, script string) {
	t.Helper()
	spec, err := job.Resources.Validate()
	require.NoError(t, err)
	r := spec.Request()
	walltime, _ := resources.ParseWalltime(held.field("TimeLimit"))
	assert.Equal(t, (cmp.Or(r.Walltime, 3*time.Hour) + time.Minute - 1).Truncate(time.Minute), walltime, script)
	assert.Equal(t, cmp.Or(job.Name, "sbatch"), held.field("JobName"), script)
	assert.Equal(t, cmp.Or(job.Queue, "cpu"), held.field("Partition"), script)
	assert.Equal(t, job.Account, held.field("Account"), script)
	assert.Equal(t, r.Disk, held.size("MinTmpDiskNode"), script)
	assert.Equal(t, r.Mode == resources.Exclusive, held.exclusive(), script)
	if len(r.Features) > 0 {
		assert.Equal(t, strings.Join(r.Features, "&"), strings.ReplaceAll(held.field("Features"), ",", "&"), script)
	}
	if job.Stdout != "" {
		assert.Equal(t, filepath.Base(job.Stdout), filepath.Base(held.field("StdOut")), script)
		// 26.05 shows no StdErr where it goes to StdOut.
		assert.Equal(t, filepath.Base(job.Stderr), filepath.Base(cmp.Or(held.field("StdErr"), held.field("StdOut"))), script)
	}
	if job.Tasks != nil {
		assert.NotEmpty(t, held.field("ArrayTaskId"), script)
	}
	assert.Equal(t, r.Nodes, held.number("NumNodes"), script)
	if strings.Contains(script, "-per-gpu") {
		return // Slurm works these out only when the job starts
	}
	assert.Equal(t, r.Nodes*r.Ranks, cmp.Or(held.number("NumTasks"), r.Nodes), script)
	assert.Equal(t, r.PPN, max(held.number("NumCPUs")/r.Nodes, held.number("MinCPUsNode")), script)
	if r.Memory > 0 {
		assert.Equal(t, r.Memory, held.size("MinMemoryNode")+held.size("MinMemoryCPU")*resources.Bytes(r.PPN), script)
	}
	if perNode := held.field("TresPerNode"); perNode != "" && r.GPU.Count > 0 {
		assert.Regexp(t, fmt.Sprintf(`gpu(:%s)?(:%d)?$`, r.GPU.Type, r.GPU.Count), perNode, script)
	}
}

// compareWithSbatch holds the parser to the real sbatch: it is invalid if sbatch refuses it, and otherwise only where
// sbatch is known to accept it and do something else.
func compareWithSbatch(r *rig, t *testing.T, script string, silentlyWrong bool) {
	t.Helper()
	job, err := slurm.Parser{Release: r.release().String()}.ParseScript(script)
	if err == nil {
		forAny, err := slurm.ParseScript(script)
		assert.NoError(t, err, script)
		assert.Equal(t, job, forAny, script)
	}
	number, refusal := sbatch(r, script, "--hold")
	switch {
	case silentlyWrong:
		assert.NoError(t, refusal, script)
		assert.ErrorIs(t, err, resources.ErrInvalid, script)
	case refusal != nil:
		assert.ErrorIs(t, err, resources.ErrInvalid, "%s%v", script, refusal)
	case err != nil:
		assert.NotErrorIs(t, err, resources.ErrInvalid, script)
	case job.Written.Inexact == "":
		agreesWithHeld(t, job, shownJob(r.run("scontrol", "show", "job", number)), script)
	}
}

func sbatchCases(t *testing.T, name string) []string {
	text, err := os.ReadFile(filepath.Join("testdata", "parse", name))
	require.NoError(t, err)
	return strings.Split(strings.ReplaceAll(strings.TrimSpace(string(text)), " ; ", "\x00"), "\n")
}

var releaseMark = regexp.MustCompile(`^\[(since|until) (\S+)\] `)

// inRelease takes a mark such as "[since 23.11]" off a case, and reports whether it holds in the lab's release.
func inRelease(r *rig, line string) (header string, holds bool) {
	m := releaseMark.FindStringSubmatch(line)
	if m == nil {
		return line, true
	}
	return line[len(m[0]):], (r.release() >= release.Parse(m[2])) == (m[1] == "since")
}

func TestParseScriptAgreesWithSbatch(t *testing.T) {
	t.Parallel()
	r := ownRig(t)
	each := func(name string, silentlyWrong bool) {
		for _, header := range sbatchCases(t, name) {
			header, holds := inRelease(r, header)
			compareWithSbatch(r, t, sbatchScript(strings.ReplaceAll(header, "\x00", "\n")), silentlyWrong && holds)
		}
	}
	each("edges.txt", false)
	each("silent.txt", true)
	for _, script := range []string{
		"#!/bin/sh\n #SBATCH --mem=1G\ntrue\n", "#!/bin/sh\n# SBATCH --mem=1G\ntrue\n", "#!/bin/sh\n#sbatch --mem=1G\ntrue\n",
		"#!/bin/sh\nset -e\n#SBATCH --mem=1G\ntrue\n", "#!/bin/sh\n\u00a0\n#SBATCH --mem=1G\ntrue\n",
	} {
		compareWithSbatch(r, t, script, true)
	}
	rounds, _ := strconv.Atoi(os.Getenv("MUSTER_TEST_HEADERS"))
	rng := rand.New(rand.NewPCG(9, 9))
	for range cmp.Or(rounds, testtool.Size(15, 60)) {
		script := sbatchScript(randomHeader(rng))
		_, err := slurm.ParseScript(script)
		require.NoError(t, err, script)
		compareWithSbatch(r, t, script, false)
	}
}

// randomHeader returns a request that fits the lab, in any of the spellings that sbatch takes.
func randomHeader(rng *rand.Rand) string {
	pick := func(choices ...string) string { return choices[rng.IntN(len(choices))] }
	var words []string
	add := func(value any, flags ...string) {
		flag, text := pick(flags...), fmt.Sprintf(pick(`%v`, `%v`, `"%v"`, `'%v'`), value)
		if len(flag) == 2 {
			words = append(words, flag+pick("", " ")+text)
		} else {
			words = append(words, flag+pick("=", " ", "\t")+text)
		}
	}
	maybe := func(value any, flags ...string) {
		if rng.IntN(3) > 0 {
			add(value, flags...)
		}
	}
	nodes, ranks := 1+rng.IntN(2), 1+rng.IntN(4)
	switch rng.IntN(3) {
	case 0:
		add(nodes, "-N", "--nodes")
		maybe(ranks, "--ntasks-per-node", "--tasks-per-node", "--ntasks-per-n")
	case 1:
		add(nodes, "-N", "--nodes")
		add(nodes*ranks, "-n", "--ntasks")
	default:
		add(nodes*ranks, "-n", "--ntasks")
		add(ranks, "--ntasks-per-node")
	}
	maybe(1+rng.IntN(2), "-c", "--cpus-per-task", "--cpus-per-t")
	maybe(pick("100", "1G", "2gb", "1500m", "1025K", "3000MB"), "--mem", "--mem-per-cpu", "--mem-per-c")
	a, b := 1+rng.IntN(99), rng.IntN(99)
	maybe(fmt.Sprintf(pick("%[2]d%[1]d", "%d:%d", "%d:%02d:07", "%d-%d", "0-%d:%d", "2-%d:%d:1"), a, b), "-t", "--time")
	maybe(pick("job", "a.b-c", "1"), "-J", "--job-name", "--job")
	maybe("lab", "-A", "--account", "--acco")
	maybe("out.txt", "-o", "--output", "--out")
	maybe("err.txt", "-e", "--error", "--err")
	maybe("intel", "-C", "--constraint", "--const")
	if rng.IntN(2) == 0 {
		add("gpu", "-p", "--partition", "--part")
		if count := 1 + rng.IntN(4); rng.IntN(2) == 0 {
			add(fmt.Sprint("gpu:", count), "--gres")
		} else {
			add(count, "--gpus-per-node")
		}
	}
	if rng.IntN(4) == 0 {
		words = append(words, pick("--exclusive", "--exclus"))
	}
	rng.Shuffle(len(words), func(i, j int) { words[i], words[j] = words[j], words[i] })
	header := words[0]
	for _, word := range words[1:] {
		header += pick(" ", "\n", "\n", "  # it's -N 9\n", "#note\n") + word
	}
	return header
}

// What Slurm grants is the only proof for the amounts that it works out when a job starts.
func TestParseScriptAgreesWithWhatSlurmGrants(t *testing.T) {
	t.Parallel()
	r := ownRig(t)
	var headers []string
	for _, line := range sbatchCases(t, "granted.txt") {
		header, granted := inRelease(r, line)
		if granted {
			headers = append(headers, header)
			continue
		}
		script := sbatchScript("-p gpu " + header)
		_, err := sbatch(r, script)
		assert.Error(t, err, header)
		_, err = slurm.Parser{Release: r.release().String()}.ParseScript(script)
		assert.ErrorIs(t, err, resources.ErrInvalid, header)
	}
	for i, header := range headers {
		script := strings.Replace(sbatchScript("-p gpu "+header), "true", `scontrol -d show job "$SLURM_JOB_ID" >$$ && mv $$ shown`+strconv.Itoa(i), 1)
		_, err := sbatch(r, script)
		require.NoError(t, err, header)
	}
	granted := regexp.MustCompile(`Nodes=(\S+) CPU_IDs=(\S+) Mem=(\d+) GRES=(?:gpu\S*?:(\d+)\()?`)
	for i, header := range headers {
		job, err := slurm.Parser{Release: r.release().String()}.ParseScript(sbatchScript(header))
		require.NoError(t, err, header)
		spec, err := job.Resources.Validate()
		require.NoError(t, err)
		want := spec.Request()

		name := "shown" + strconv.Itoa(i)
		r.awaitFile(name)
		shown := shownJob(strings.Join(r.lines(name), "\n"))
		assert.Equal(t, want.Nodes, shown.number("NumNodes"), header)
		assert.Equal(t, want.Nodes*want.PPN, shown.number("NumCPUs"), header)
		nodes := granted.FindAllStringSubmatch(string(shown), -1)
		require.NotEmpty(t, nodes, shown)
		for _, m := range nodes {
			assert.Equal(t, strconv.Itoa(want.GPU.Count), cmp.Or(m[4], "0"), header)
			if want.Memory > 0 {
				assert.Equal(t, fmt.Sprint(int64(want.Memory/resources.MiB)), m[3], header)
			}
		}
	}
}

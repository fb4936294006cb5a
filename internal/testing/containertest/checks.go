package containertest

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/loadtest"
	"github.com/muster/muster/resources"
)

var checks = map[string]func(*Trial){
	"Command": checkCommand, "EntryPoint": checkEntryPoint, "Script": checkScript, "Text": checkText,
	"Variables": checkVariables, "Mounts": checkMounts, "NotStarted": checkNotStarted, "Tasks": checkTasks,
	"Ranks": checkRanks, "Orphans": checkOrphans, "Cancel": checkCancel, "TimeOut": checkTimeOut, "Signal": checkSignal,
	"Usage": checkUsage, "Files": checkFiles,
}

func checkFiles(c *Trial) {
	here := TempDir(c.T)
	job := c.Shell(`cat shared own >out; ! echo 2>/dev/null >>own`)
	for _, name := range []string{"shared", "0", "1"} {
		require.NoError(c, os.WriteFile(filepath.Join(here, name), []byte(name), 0o600))
		job.Tasks = append(job.Tasks, executor.Task{
			Inputs:  []executor.File{{Path: "own", Location: filepath.Join(here, name)}},
			Outputs: []executor.File{{Path: "out", Location: filepath.Join(here, name+".out")}},
		})
	}
	job.Inputs = []executor.File{{Path: "shared", Location: filepath.Join(here, "shared")}}
	_, err := executor.Run(c.ctx, c.Executor, job)
	require.NoError(c, err)
	out, err := os.ReadFile(filepath.Join(here, "1.out"))
	require.NoError(c, err)
	assert.Equal(c, "shared1", string(out))
}

// The figures are the container's or unknown, and never those of a runtime's client.
func checkUsage(c *Trial) {
	job := loadtest.Job("")
	job.Image = c.Image
	s, err := executor.Run(c.ctx, c.Executor, job)
	require.NoError(c, err)
	if s.PeakMemory != 0 || s.CPUTime != 0 || !c.Engine {
		assert.InEpsilon(c, float64(loadtest.Held), float64(s.PeakMemory), 0.25, "the runtime's own is included")
		assert.Greater(c, s.CPUTime, loadtest.Time(c.T, c.Executor, s.ID)*9/10)
	}
}

var hostile = []string{
	"", "two  words", "lines\n\n", "cr\r\n", `it's "quoted"`, `back\slash\`, "$(echo no) `echo no` $HOME", "-n", "a,b=c:d", "*", "é 日本語",
	"\xff\\c\x01 1\n", `muster-escaped:\0101`, "\ufffd",
}

func checkCommand(c *Trial) {
	// The runtimes use these codes for their own failures.
	for _, code := range []int{127, 255} {
		job := c.Shell(`echo "$FROM_IMAGE in $PWD"; cat; echo oops >&2; exit ` + strconv.Itoa(code))
		s := c.Ends(c.Submit(job), executor.Failed, executor.Exited)
		assert.Equal(c, code, s.ExitCode)
		assert.Equal(c, "yes in /work\n", c.Logs(s.ID, false))
		assert.Contains(c, c.Logs(s.ID, true), "oops\n")
	}
}

func checkEntryPoint(c *Trial) {
	job := executor.Job{Image: c.Image, Tasks: []executor.Task{{}, {Args: []string{"a b", "$c"}}}}
	id := c.Ends(c.Submit(job), executor.Succeeded, "").ID
	assert.Equal(c, "[entry point]\n[default]\n", c.Logs(id.Task(0), false))
	assert.Equal(c, "[entry point]\n[a b]\n[$c]\n", c.Logs(id.Task(1), false))
}

func checkScript(c *Trial) {
	job := executor.Job{Image: c.Image, Script: "#!/bin/awk -f\nBEGIN { print \"awk\", ENVIRON[\"FROM_IMAGE\"] }"}
	assert.Equal(c, "awk yes\n", c.Output(job))
}

func checkText(c *Trial) {
	line, env := `printf '%s\000' "$@"`, map[string]string{}
	for i, text := range hostile {
		env["TEXT"+strconv.Itoa(i)] = text
		line += fmt.Sprintf(` "$TEXT%d"`, i)
	}
	job := c.Shell(line+" | od -An -v -tx1", hostile...)
	job.Env = env
	data, err := hex.DecodeString(strings.Join(strings.Fields(c.Output(job)), ""))
	require.NoError(c, err)
	assert.Equal(c, strings.Repeat(strings.Join(hostile, "\x00")+"\x00", 2), string(data))
}

// checkVariables sets those that would mislead the runtime if it saw them.
func checkVariables(c *Trial) {
	job := executor.Job{Image: c.Image, Command: []string{"/bin/sh", "-c", `/bin/env; echo "hosts=$(/bin/wc -l <"$MUSTER_HOSTFILE")"`}}
	job.Env = map[string]string{
		"PATH": "/nowhere", "HOME": "/nobody", "DOCKER_CONTEXT": "none", "APPTAINER_BIND": "/no/such", "FROM_IMAGE": "", "NAMES": "x",
	}
	job.Resources.Walltime = 5 * time.Minute
	id := c.Ends(c.Submit(job), executor.Succeeded, "").ID
	output := "\n" + c.Logs(id, false)
	for name, value := range job.Env {
		assert.Contains(c, output, "\n"+name+"="+value+"\n")
	}
	for _, line := range []string{"MUSTER_JOB_ID=" + string(id) + "\n", "MUSTER_PPN=1\n", "MUSTER_GPUS=0\n", "MUSTER_DEADLINE=", "hosts=1\n"} {
		assert.Contains(c, output, "\n"+line)
	}
	assert.NotContains(c, output, "MUSTER_VAR_")
}

func checkMounts(c *Trial) {
	const target = `/data, "it's" a=b:c`
	written, read := filepath.Join(c.TempDir(), `out, "it's" $(x):y=z`), c.TempDir()
	require.NoError(c, os.MkdirAll(filepath.Join(written, "in"), 0o700))
	require.NoError(c, os.WriteFile(filepath.Join(read, "input"), []byte("read\n"), 0o600))
	job := c.Shell(`cat in/input; echo written >made && id -u >user && ! touch in/new && [ ! -e "$1" ] && echo >/tmp/file && echo >~/file`, read)
	job.Mounts = []executor.Mount{{Source: read, Target: target + "/in", ReadOnly: true}, {Source: written, Target: target}}
	job.Dir, job.Stdout = target, "stdout"
	assert.Equal(c, "read\n", c.Output(job))
	for name, want := range map[string]string{"made": "written\n", "stdout": "read\n", "user": fmt.Sprintln(os.Getuid())} {
		data, err := os.ReadFile(filepath.Join(written, name))
		require.NoError(c, err)
		assert.Equal(c, want, string(data), name)
	}
}

func checkNotStarted(c *Trial) {
	noImage, noSource, noDir := c.Shell("true"), c.Shell("true"), c.Shell("true")
	noImage.Image, noSource.Mounts, noDir.Dir = c.Missing, []executor.Mount{{Source: "/no/such/source", Target: "/data"}}, "/no/such/dir"
	for culprit, id := range map[string]executor.ID{
		c.Missing: c.Submit(noImage), "/no/such/source": c.Submit(noSource), noDir.Dir: c.Submit(noDir),
		"no-such-command": c.Submit(executor.Job{Image: c.Image, Command: []string{"no-such-command"}}),
	} {
		assert.Contains(c, c.Ends(id, executor.Failed, executor.NotStarted).Message, culprit)
	}
}

func checkTasks(c *Trial) {
	for _, pack := range []executor.Pack{{}, {Slots: 2}} {
		job := c.Shell(`echo "$MUSTER_TASK $1 $WHOSE ${EXTRA-none}"; exit "$1"`)
		job.Env, job.Pack = map[string]string{"WHOSE": "job"}, pack
		job.Tasks = []executor.Task{
			{Args: []string{"0"}, Env: map[string]string{"WHOSE": "task", "EXTRA": "more"}}, {Args: []string{"3"}}, {Args: []string{"0"}},
		}
		s := c.Ends(c.Submit(job), executor.Failed, executor.Exited)
		assert.Equal(c, executor.Counts{Succeeded: 2, Failed: 1}, s.Tasks)
		for i, want := range []string{"0 0 task more\n", "1 3 job none\n", "2 0 job none\n"} {
			assert.Equal(c, want, c.Logs(s.ID.Task(i), false))
		}
	}
}

func checkRanks(c *Trial) {
	job := c.Shell(`echo "$MUSTER_RANK/$(wc -l <"$MUSTER_HOSTFILE")"`)
	job.EachRank, job.Resources.Ranks = true, 2
	assert.ElementsMatch(c, []string{"0/2", "1/2"}, strings.Fields(c.Output(job)))
}

// Stubborn returns a job that prints "ready", then a line for each SIGTERM, and has a child that ignores it. Each of
// its processes has the mark among its arguments.
func (c *Trial) Stubborn() (job executor.Job, mark string) {
	mark = rand.Text()
	job = c.Shell(`(trap '' TERM; sleep 3600; :) & trap 'echo term' TERM; echo ready; while :; do sleep 1 & wait $!; done`, mark)
	job.Grace = 2 * time.Second
	return job, mark
}

// SeesOnlyItsGPU runs one job with no GPU and one with a GPU of that model, while another holds the first.
func (c *Trial) SeesOnlyItsGPU(model string) {
	holder, _ := c.Stubborn()
	holder.Resources.GPU = resources.GPU{Count: 1, Type: model}
	c.Prints(c.Submit(holder), "ready\n")
	job := c.Shell(`echo "${CUDA_VISIBLE_DEVICES-none}"`)
	assert.Equal(c, "none\n", c.Output(job))
	job.Resources.GPU = holder.Resources.GPU
	assert.Equal(c, "1\n", c.Output(job))
}

// RunsTasks runs one job with that many tasks, which must all start in the image's own directory.
func (c *Trial) RunsTasks(count int) {
	job := c.Shell(`[ "$PWD" = /work ]`)
	job.Tasks = make([]executor.Task, count)
	c.Ends(c.Submit(job), executor.Succeeded, "")
}

func checkOrphans(c *Trial) {
	mark := rand.Text()
	assert.Equal(c, "done\n", c.Output(c.Shell(`(sleep 3600; :) & echo done`, mark)))
	c.Gone(mark)
}

func checkCancel(c *Trial) {
	job, mark := c.Stubborn()
	id := c.Submit(job)
	c.Prints(id, "ready\n")
	require.NotEmpty(c, Marked(mark))
	require.NoError(c, c.Executor.Cancel(c.ctx, id))
	c.Ends(id, executor.Canceled, "")
	assert.Contains(c, c.Logs(id, false), "term\n")
	c.Gone(mark)
}

func checkTimeOut(c *Trial) {
	job, mark := c.Stubborn()
	job.Resources.Walltime = 5 * time.Second
	c.Ends(c.Submit(job), executor.Failed, executor.TimedOut)
	c.Gone(mark)
}

func checkSignal(c *Trial) {
	for signal, code := range map[string]int{"INT": 7, "USR1": 128 + 10, "KILL": 128 + 9} {
		mark := rand.Text()
		// Apptainer gets the signal too. It passes that on, or dies of it if the container has ended first.
		id := c.Submit(c.Shell(`trap 'trap "" INT; sleep 2; exit 7' INT; echo ready; while :; do sleep 1 & wait $!; done`, mark))
		c.Prints(id, "ready\n")
		require.NoError(c, c.Executor.Signal(c.ctx, signal, id))
		assert.Equal(c, code, c.Ends(id, executor.Failed, executor.Exited).ExitCode, signal)
		c.Gone(mark)
	}
}

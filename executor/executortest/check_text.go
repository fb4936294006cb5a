package executortest

import (
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/executor"
)

// hostileTexts each mean something to a shell, a scheduler, a format or a file system.
var hostileTexts = []string{
	"", " ", "two  words", "\ttab", "trailing newlines\n\n", "cr lf\r\n", `'single'`, `"double"`, `it's`, `'\''`,
	`back\slash\`, `\n\c\0`, "$(echo substituted)", "`echo substituted`", "$HOME ${PATH} $$", "; exit 9 #", "a | b && c > d",
	"*", "~", "{a,b}", "!!", "-n", "--", "--help", "a=b", "a,b:c", "%j %A %s %%", "^array_index^", "{{.}}",
	"\n#SBATCH --no-such-option\n", "\n#PBS -Z\n", "\nEOF\n", `{"severity":"ERROR"}`, "\x01\x1b[0m\x7f", "é 日本語 🙂 \u202e",
}

// hostileFileName is the most of that which a file can be called.
const hostileFileName = "-a b='c' \"d\" $(e) `f` %j %% \\n *,:#é\n#PBS -Z"

// textChecks cover the promise that text stays text.
var textChecks = append([]check{
	{name: "Arguments", run: checkArguments},
	{name: "Variables", run: checkHostileVariables},
	{name: "Scripts", run: checkScripts},
	{name: "Paths", run: checkPaths},
	{name: "OutputFiles", run: checkOutputFiles, uses: []feature{useOutputFiles}},
	{name: "LongOutput", run: checkLongOutput},
	{name: "BinaryOutput", run: checkBinaryOutput},
	{name: "RunsOnce", run: checkRunsOnce},
	{name: "After/Order", run: checkAfterOrder, uses: []feature{useAfter}},
	{name: "Pack/Slots", run: checkSlots, uses: []feature{useTasks}},
}, bothLayouts(taskCheck{name: "Text", run: checkTaskText})...)

// dumped decodes the output of dump.sh.
func (c *checkContext) dumped(output string) []string {
	c.Helper()
	data, err := hex.DecodeString(strings.Join(strings.Fields(output), ""))
	c.ok(err, fmt.Sprintf("decoding the output %.200q", output))
	return strings.Split(strings.TrimSuffix(string(data), "\x00"), "\x00")
}

func textVariables(texts ...string) map[string]string {
	env := map[string]string{}
	for i, text := range texts {
		env["TEXT"+strconv.Itoa(i)] = text
	}
	return env
}

func checkArguments(c *checkContext) {
	args := append(slices.Clone(hostileTexts), strings.Repeat("long ", 4000))
	equal(c, "arguments", c.dumped(c.output(c.shell(script("dump"), args...))), args)
}

func checkHostileVariables(c *checkContext) {
	values := append(slices.Clone(hostileTexts), strings.Repeat("long ", 4000))
	equal(c, "variables", c.dumped(c.output(c.scripted("dump", textVariables(values...)))), values)
}

func checkTaskText(c *checkContext, pack executor.Pack) {
	job := c.scripted("dump", textVariables("the job's", "the job's too"))
	job.Pack = pack
	job.Tasks = []executor.Task{
		{Args: hostileTexts},
		{Env: textVariables(hostileTexts...)},
		{Args: []string{""}, Env: textVariables("the task's")},
		{},
	}
	appended := c.shell(script("dump"), "the job's")
	appended.Pack, appended.Tasks = pack, []executor.Task{{Args: hostileTexts}}
	id, appendedID := c.submit(job), c.submit(appended)

	c.succeeds(id)
	for i, want := range [][]string{
		append(slices.Clone(hostileTexts), "the job's", "the job's too"),
		hostileTexts,
		{"", "the task's", "the job's too"},
		{"the job's", "the job's too"},
	} {
		equal(c, fmt.Sprintf("arguments and variables of task %d", i), c.dumped(c.stdout(id.Task(i))), want)
	}
	c.succeeds(appendedID)
	equal(c, "arguments after Command's", c.dumped(c.stdout(appendedID.Task(0))), append([]string{"the job's"}, hostileTexts...))
}

func checkScripts(c *checkContext) {
	body := strings.Join(hostileTexts, "\n") + "\n"
	// No #! line, directives that would be refused, and no final newline.
	plain := c.submit(c.job(executor.Job{
		Script: "#SBATCH --no-such-option\n#PBS -Z\nod -An -v -tx1 <<'END OF TEXT'\n" + body + "END OF TEXT\nexit 0",
	}))
	interpreted := c.submit(c.job(executor.Job{Script: "#!/usr/bin/env cat\nnot shell (\n"}))
	withOption := c.submit(c.job(executor.Job{Script: "#!/bin/sh -e\n(exit 5)\nexit 0\n"}))

	c.succeeds(plain)
	equal(c, "text in a script", c.dumped(c.stdout(plain)), []string{body})
	c.succeeds(interpreted)
	equal(c, "output of another interpreter", c.stdout(interpreted), "#!/usr/bin/env cat\nnot shell (\n")
	c.exits(withOption, 5)
}

func (c *checkContext) hostileDir() string {
	c.Helper()
	dir := filepath.Join(c.sharedDir(), hostileFileName)
	c.ok(os.Mkdir(dir, 0o700), "making a directory")
	return dir
}

func checkPaths(c *checkContext) {
	dir := c.hostileDir()
	// A link, since a program just written may still be open in a child that another goroutine is starting.
	c.ok(os.Symlink("/bin/sh", filepath.Join(dir, "sh")), "making a link")
	for _, program := range []string{filepath.Join(dir, "sh"), "./sh"} {
		job := c.job(executor.Job{Command: []string{program, "-c", "echo here >>marker"}, Dir: dir})
		c.succeeds(c.submit(job))
	}
	equal(c, "what the jobs wrote in Dir", c.fileText(filepath.Join(dir, "marker")), "here\nhere\n")
}

func checkOutputFiles(c *checkContext) {
	dir := c.hostileDir()
	apart := c.shell("echo out; echo err >&2; echo out")
	apart.Dir, apart.Stdout, apart.Stderr = dir, hostileFileName, filepath.Join(dir, "%j.err")
	together := apart
	together.Stdout, together.Stderr = "both", "both"
	apartID, togetherID := c.submit(apart), c.submit(together)

	c.succeeds(apartID)
	equal(c, "the file Stdout", c.fileText(filepath.Join(dir, hostileFileName)), "out\nout\n")
	equal(c, "the file Stderr", c.fileText(apart.Stderr), "err\n")
	equal(c, "Logs of a job with a Stdout", c.stdout(apartID), "out\nout\n")
	c.succeeds(togetherID)
	equal(c, "the file that is both", c.fileText(filepath.Join(dir, "both")), "out\nerr\nout\n")
}

// checkLongOutput prints more than a pipe or a page of a log service holds.
func checkLongOutput(c *checkContext) {
	var want strings.Builder
	for i := range 2500 {
		fmt.Fprintf(&want, "%099d\n", i)
	}
	id := c.submit(c.job(executor.Job{Command: []string{"awk", `BEGIN { for (i = 0; i < 2500; i++) printf "%099d\n", i }`}}))
	if got := c.logs(id, executor.LogOptions{Follow: true}); got != want.String() {
		c.Fatalf("followed %d bytes of output that differ from the %d printed", len(got), want.Len())
	}
	c.succeeds(id)
}

func checkBinaryOutput(c *checkContext) {
	if c.suite.LineLogs {
		c.Skip("the backend keeps lines of text")
	}
	equal(c, "output", c.output(c.shell(`printf '\000\377\r\n\n\033no newline'`)), "\x00\xff\r\n\n\x1bno newline")
}

// checkRunsOnce counts runs where a second one could not overwrite the first.
func checkRunsOnce(c *checkContext) {
	file := filepath.Join(c.sharedDir(), "runs")
	job := c.shell(`echo ran >>"$1"`, file)
	c.succeeds(c.raceCopies(job))
	c.succeeds(c.raceCopies(job))
	// A duplicate still in the queue is ahead of this job.
	c.succeeds(c.submit(c.acting(act{})))
	equal(c, "runs", c.fileText(file), "ran\n")
}

// checkAfterOrder has a graph run with the executor that submitted it gone, where jobs outlive it.
func checkAfterOrder(c *checkContext) {
	file := filepath.Join(c.sharedDir(), "order")
	client := c.reopened()
	first := client.submit(c.shell(`sleep 1; echo first >>"$1"`, file))
	second := client.submitAfter(c.shell(`echo second >>"$1"`, file), success(first))
	third := client.submitAfter(c.shell(`echo third >>"$1"`, file), success(first), anyOutcome(second))
	if !c.suite.CloseEndsJobs {
		c.ok(client.ex.Close(), "Close")
	}
	c.succeeds(third)
	equal(c, "order", c.fileText(file), "first\nsecond\nthird\n")
}

// checkSlots has tasks that fail if they overlap, and that count their runs.
func checkSlots(c *checkContext) {
	job := c.shell(`mkdir lock && echo "$MUSTER_TASK" >>runs && sleep 0.1 && rmdir lock`)
	job.Dir, job.Tasks, job.Pack = c.sharedDir(), make([]executor.Task, 5), executor.Pack{Allocations: 1, Slots: 1}
	c.succeeds(c.submit(job))
	sameSet(c, "tasks that ran", strings.Fields(c.fileText(filepath.Join(job.Dir, "runs"))), "0", "1", "2", "3", "4")
}

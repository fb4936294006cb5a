package executortest

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

var fileChecks = []check{
	{name: "Files/RoundTrip", uses: []feature{useFiles}, run: checkRoundTrip},
	{name: "Files/Missing", uses: []feature{useFiles}, run: checkMissingFiles},
	{name: "Files/Tasks", uses: []feature{useFiles, useTasks}, run: func(c *checkContext) { checkTaskFiles(c, executor.Pack{}) }},
	{name: "Files/Pack", uses: []feature{useFiles, useTasks}, run: func(c *checkContext) { checkTaskFiles(c, executor.Pack{Slots: 2}) }},
	{name: "Files/After", uses: []feature{useFiles, useTasks, useAfter}, run: checkFilesBetweenJobs},
	{name: "Files/Dir", uses: []feature{useFiles}, run: checkFilesInADir},
	{name: "Files/TurnsAndRanks", uses: []feature{useFiles, useResume, useEachRank, useRanks}, run: checkFilesThroughTurns},
}

// awkwardName holds what a shell, tar or a list of sums might misread.
const awkwardName = "-a \"b\" 'c' $(d) *\\n é\n%s"

// put writes a file below a directory, and returns its path.
func (c *checkContext) put(dir, name, text string) string {
	c.Helper()
	path := filepath.Join(dir, name)
	c.ok(os.MkdirAll(filepath.Dir(path), 0o700), "making a directory")
	c.ok(os.WriteFile(path, []byte(text), 0o644), "writing a file")
	return path
}

func (c *checkContext) holds(path, want string) {
	c.Helper()
	data, err := os.ReadFile(path)
	c.ok(err, "reading an output")
	equal(c, "what "+strconv.Quote(path)+" holds", string(data), want)
}

func (c *checkContext) absent(path string) {
	c.Helper()
	_, err := os.Lstat(path)
	equal(c, "whether "+path+" is absent", errors.Is(err, fs.ErrNotExist), true)
}

func (c *checkContext) fetch(job executor.Job, ids ...executor.ID) {
	c.Helper()
	c.ok(executor.Fetch(c.ctx, struct{ executor.Executor }{c.ex}, job, ids...), "Fetch")
}

func checkRoundTrip(c *checkContext) {
	here := c.TempDir()
	c.put(here, "tree/deep/"+awkwardName, "\x00\xff bytes")
	c.ok(os.Chmod(c.put(here, "tree/tool", "#!/bin/sh\necho ran"), 0o755), "chmod")
	c.ok(os.Symlink("tool", filepath.Join(here, "tree/link")), "making a link")
	c.ok(os.Mkdir(filepath.Join(here, "tree/empty"), 0o700), "making a directory")
	c.put(here, "back/mine", "kept")
	// The directory has two entries, and one of those has two lines.
	job := c.shell(`set -e; [ "$(ls -A | wc -l)" -le 3 ]; [ -L in/tree/link ]; [ -x in/tree/tool ]; mkdir out; cp -RP in/tree/. out
		chmod -R u+w out; ln out/tool out/twin; sh out/link >"./$1.out"; ln -s "./$1" linked`, awkwardName)
	job.Inputs = []executor.File{
		{Path: "in/tree", Location: filepath.Join(here, "tree")}, {Path: awkwardName, Location: c.put(here, awkwardName, "single")},
		{Path: "none", Location: filepath.Join(here, "none"), Optional: true},
	}
	job.Outputs = []executor.File{
		{Path: "./out/", Location: filepath.Join(here, "back")}, {Path: awkwardName + ".out", Location: filepath.Join(here, "new/ran")},
		{Path: "linked", Location: filepath.Join(here, "linked")}, {Path: "never", Location: filepath.Join(here, "never"), Optional: true},
	}
	job.Key = "files"
	id := c.submit(job)
	c.succeeds(id)
	for range 2 {
		c.fetch(job, id)
	}
	for name, text := range map[string]string{
		"back/deep/" + awkwardName: "\x00\xff bytes", "back/mine": "kept", "back/twin": "#!/bin/sh\necho ran", "new/ran": "ran\n", "linked": "single",
	} {
		c.holds(filepath.Join(here, name), text)
	}
	link, _ := os.Readlink(filepath.Join(here, "back/link"))
	equal(c, "where the link leads", link, "tool")
	tool, err := os.Stat(filepath.Join(here, "back/tool"))
	c.ok(err, "stat")
	equal(c, "the owner's permissions", tool.Mode()&0o700, 0o700)
	_, err = os.ReadDir(filepath.Join(here, "back/empty"))
	c.ok(err, "reading the empty directory")
	c.absent(filepath.Join(here, "never"))

	c.ok(os.RemoveAll(filepath.Join(here, "tree")), "removing an input")
	equal(c, "the ID of the same key, whose input has gone", c.submit(job), id)
}

func checkMissingFiles(c *checkContext) {
	here := c.TempDir()
	job := c.shell("echo partial >one; exit $1", "0")
	job.Outputs = []executor.File{{Path: "one", Location: c.put(here, "one", "good")}, {Path: "two", Location: filepath.Join(here, "two")}}
	s := c.ends(c.submit(job), executor.Failed, executor.MissingOutput)
	equal(c, "exit code", s.ExitCode, 0)
	c.contains("the message", s.Message, "two")

	job.Command[len(job.Command)-1] = "3"
	s, err := executor.Run(c.ctx, c.ex, job)
	_, failed := errors.AsType[*executor.JobError](err)
	equal(c, "whether Run fails as the job did", failed && s.Cause == executor.Exited, true)
	c.holds(filepath.Join(here, "one"), "good")
	c.fetch(job, s.ID)
	c.holds(filepath.Join(here, "one"), "partial\n")

	job.Key, job.Inputs = "missing", []executor.File{{Path: "in", Location: filepath.Join(here, "no-such")}}
	_, err = c.ex.Submit(c.ctx, job)
	c.fails("Submit", err, resources.ErrInvalid, "Inputs[0]", "no-such")
	_, err = c.ex.Status(c.ctx, executor.IDFor(job.Key))
	c.fails("Status", err, executor.ErrNotFound)
}

// scatter returns a job whose tasks join a shared input with their own, but for task 2, which forgets to.
func (c *checkContext) scatter(here string, tasks int) executor.Job {
	job := c.shell(`[ "$MUSTER_TASK" = 2 ] || cat shared own >out`)
	job.Inputs = []executor.File{{Path: "shared", Location: c.put(here, "shared", "all ")}}
	for i := range tasks {
		name := strconv.Itoa(i)
		job.Tasks = append(job.Tasks, executor.Task{
			Inputs:  []executor.File{{Path: "own", Location: c.put(here, "in/"+name, name)}},
			Outputs: []executor.File{{Path: "out", Location: filepath.Join(here, "out", name)}},
		})
	}
	return job
}

func checkTaskFiles(c *checkContext, pack executor.Pack) {
	here := c.TempDir()
	job := c.scatter(here, 4)
	job.Pack, job.Only = pack, []int{1, 2, 3}
	id := c.submit(job)
	equal(c, "counts", c.ends(id, executor.Failed, executor.MissingOutput).Tasks, executor.Counts{Succeeded: 2, Failed: 1})
	c.fetch(job, id.Task(3))
	c.holds(filepath.Join(here, "out/3"), "all 3")
	c.absent(filepath.Join(here, "out/1"))
	c.fetch(job, id)
	c.holds(filepath.Join(here, "out/1"), "all 1")
}

func checkFilesBetweenJobs(c *checkContext) {
	here := c.TempDir()
	c.put(here, "out/0", "stale")
	c.put(here, "out/notes", " and notes")
	gather := c.shell("cat first all/* >sum")
	gather.After = []executor.Dependency{{ID: c.submit(c.scatter(here, 2))}}
	gather.Inputs = []executor.File{{Path: "first", Location: filepath.Join(here, "out/0")}, {Path: "all", Location: filepath.Join(here, "out")}}
	gather.Outputs = []executor.File{{Path: "sum", Location: filepath.Join(here, "sum")}}
	id := c.submit(gather)
	c.succeeds(id)
	c.fetch(gather, id)
	c.holds(filepath.Join(here, "sum"), "all 0all 0all 1 and notes")
	c.absent(filepath.Join(here, "out/1"))
}

func checkFilesInADir(c *checkContext) {
	here, dir := c.TempDir(), c.sharedDir()
	c.put(dir, "old", "from before")
	c.put(dir, "out/old", "from before")
	job := c.shell("cat in >out/new")
	job.Dir, job.Inputs = dir, []executor.File{{Path: "in", Location: c.put(here, "in", "first")}}
	job.Outputs = []executor.File{{Path: "out", Location: filepath.Join(here, "out")}, {Path: "old", Location: filepath.Join(here, "old")}}
	id := c.submit(job)
	c.contains("the message", c.ends(id, executor.Failed, executor.MissingOutput).Message, "old")
	c.put(dir, "out/new", "overwritten since")
	c.fetch(job, id)
	c.holds(filepath.Join(here, "out/new"), "first")
	c.absent(filepath.Join(here, "out/old"))
	c.absent(filepath.Join(here, "old"))

	job.Inputs[0].Path, job.Outputs = "old", nil
	c.contains("the message", c.ends(c.submit(job), executor.Failed, executor.NotStarted).Message, "would replace")
	c.holds(filepath.Join(dir, "old"), "from before")
}

func checkFilesThroughTurns(c *checkContext) {
	here := c.TempDir()
	turns, ranks := c.shell(`cat in >>out; [ "$MUSTER_RESUME" = 1 ] || exit 75`), c.shell(`cat in >"out$MUSTER_RANK"`)
	turns.Inputs, turns.Resume.Times = []executor.File{{Path: "in", Location: c.put(here, "in", "x")}}, 1
	turns.Outputs = []executor.File{{Path: "out", Location: filepath.Join(here, "turns")}}
	ranks.Inputs, ranks.EachRank, ranks.Resources.Ranks = turns.Inputs, true, 2
	ranks.Outputs = []executor.File{{Path: "out1", Location: filepath.Join(here, "ranks")}}
	for _, job := range []executor.Job{turns, ranks} {
		id := c.submit(job)
		c.succeeds(id)
		c.fetch(job, id)
	}
	c.holds(filepath.Join(here, "turns"), "xx")
	c.holds(filepath.Join(here, "ranks"), "x")
}

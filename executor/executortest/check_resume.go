package executortest

import (
	"strconv"
	"strings"

	"github.com/muster/muster/executor"
)

var resumeChecks = []check{
	{name: "Resume/Success", run: checkResumeSuccess, uses: []feature{useResume}},
	{name: "Resume/OutOfTurns", run: checkResumeOutOfTurns, uses: []feature{useResume}},
	{name: "Resume/Failure", run: checkResumeFailure, uses: []feature{useResume}},
	{name: "Resume/Cancel", run: checkResumeCancel, uses: []feature{useResume}},
}

func (c *checkContext) submitResuming(a act, times int) executor.ID {
	c.Helper()
	job := c.acting(a)
	job.Resume.Times = times
	return c.submit(job)
}

func checkResumeSuccess(c *checkContext) {
	id := c.submitResuming(act{out: "turn", turns: 2}, 4)
	equal(c, "output followed across the turns", c.logs(id, executor.LogOptions{Follow: true}), "turn\nturn\nturn\n")
	equal(c, "Resumes", c.succeeds(id).Resumes, 2)
	equal(c, "output from an offset", c.logs(id, executor.LogOptions{Offset: 7}), "rn\nturn\n")
	equal(c, "jobs listed", idsOf(c.list(executor.Filter{})), []executor.ID{id})
}

func checkResumeOutOfTurns(c *checkContext) {
	id := c.submitResuming(act{out: "turn", turns: 9}, 1)
	equal(c, "Resumes", c.ends(id, executor.Failed, executor.TimedOut).Resumes, 1)
	equal(c, "output", c.stdout(id), "turn\nturn\n")
}

func checkResumeFailure(c *checkContext) {
	id := c.submitResuming(act{out: "turn", turns: 1, exit: 3}, 3)
	equal(c, "Resumes", c.exits(id, 3).Resumes, 1)
	equal(c, "output", c.stdout(id), "turn\nturn\n")
}

func checkResumeCancel(c *checkContext) {
	id := c.submitResuming(act{out: "turn", turns: 1, hold: true}, 3)
	c.follow(id, "turn\nturn\n")
	c.cancel(id)
	equal(c, "Resumes", c.ends(id, executor.Canceled, "").Resumes, 1)
	equal(c, "output", c.stdout(id), "turn\nturn\n")
}

// checkResumeVariables has each turn told of a deadline of its own.
func checkResumeVariables(c *checkContext) {
	job := c.job(executor.Job{Script: script("variables") + `[ "$MUSTER_RESUME" = 1 ] || { sleep 1; echo next turn; exit 75; }`})
	job.Resume.Times = 1
	first, second, _ := strings.Cut(c.output(job), "next turn\n")
	turns := []map[string]string{parseVariables(first), parseVariables(second)}
	for i, env := range turns {
		c.hasVariables(env, map[string]string{"MUSTER_RESUME": strconv.Itoa(i)})
		c.hasDeadline(env, job.Resources.Walltime)
	}
	if turns[0]["MUSTER_DEADLINE"] == turns[1]["MUSTER_DEADLINE"] {
		c.Fatal("both turns have one MUSTER_DEADLINE")
	}
}

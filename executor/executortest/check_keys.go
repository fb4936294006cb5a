package executortest

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/muster/muster/executor"
)

// keyChecks cover what names a job, and what other executors make of it.
var keyChecks = []check{
	{name: "Keys", run: checkKeys},
	{name: "KeyRace", run: checkKeyRace},
	{name: "KeyRaceOfDifferentJobs", run: checkKeyRaceOfDifferentJobs},
	{name: "HostileNames", run: checkHostileNames},
	{name: "Namespaces", run: checkNamespaces},
	{name: "Restart", run: checkRestart},
	{name: "CancelFromElsewhere", run: checkCancelFromElsewhere},
	{name: "CancelReason", run: checkCancelReason},
}

func checkKeys(c *checkContext) {
	job := c.acting(act{out: "once", exit: 3})
	job.Key = "the key"
	id := c.submit(job)
	equal(c, "ID", id, executor.IDFor(job.Key))
	equal(c, "ID of a second Submit", c.submit(job), id)
	s := c.exits(id, 3)
	equal(c, "ID of a Submit after the end", c.submit(job), id)

	changed := job
	changed.Resources.Memory *= 2
	_, err := c.ex.Submit(c.ctx, changed)
	c.fails("Submit of the key with more memory", err, executor.ErrConflict, "Resources")
	changed = c.acting(act{out: "a-secret-value"})
	changed.Key = job.Key
	_, err = c.reopened().ex.Submit(c.ctx, changed)
	c.fails("Submit of the key with other variables", err, executor.ErrConflict, "Env")
	if strings.Contains(err.Error(), "a-secret-value") {
		c.Fatalf("the error shows a value of Env: %v", err)
	}
	c.unchanged(s)
	equal(c, "output", c.stdout(id), "once\n")

	job.Key = ""
	first, second := c.submit(job), c.submit(job)
	sameSet(c, "jobs listed after two more with no key", idsOf(c.list(executor.Filter{})), id, first, second)
}

// race submits the jobs at one moment, through four executors.
func (c *checkContext) race(jobs []executor.Job) []error {
	c.Helper()
	executors := []executor.Executor{c.ex, c.open(), c.open(), c.open()}
	errs := make([]error, len(jobs))
	start := make(chan struct{})
	var wg sync.WaitGroup
	for i, job := range jobs {
		wg.Go(func() {
			<-start
			id, err := executors[i%len(executors)].Submit(c.ctx, job)
			if err == nil && id != executor.IDFor(job.Key) {
				err = fmt.Errorf("got the ID %q, which is not the key's", id)
			}
			errs[i] = err
		})
	}
	close(start)
	wg.Wait()
	return errs
}

func (c *checkContext) raceCopies(job executor.Job) executor.ID {
	c.Helper()
	job.Key = "contested"
	c.ok(errors.Join(c.race([]executor.Job{job, job, job, job, job, job, job, job})...), "eight Submits at once")
	return executor.IDFor(job.Key)
}

func checkKeyRace(c *checkContext) {
	id := c.raceCopies(c.acting(act{out: "once"}))
	c.succeeds(id)
	equal(c, "output", c.stdout(id), "once\n")
	equal(c, "jobs listed", idsOf(c.list(executor.Filter{})), []executor.ID{id})
}

func checkKeyRaceOfDifferentJobs(c *checkContext) {
	var jobs []executor.Job
	for i := range 4 {
		job := c.acting(act{out: fmt.Sprint(i)})
		job.Key = "contested"
		jobs = append(jobs, job)
	}
	var winners []int
	for i, err := range c.race(jobs) {
		if err == nil {
			winners = append(winners, i)
		} else {
			c.fails("Submit that lost the race", err, executor.ErrConflict)
		}
	}
	equal(c, "number of Submits that won", len(winners), 1)
	id := executor.IDFor("contested")
	c.succeeds(id)
	equal(c, "output", c.stdout(id), fmt.Sprintln(winners[0]))
}

func checkHostileNames(c *checkContext) {
	texts := []string{strings.Join(hostileTexts, ""), "-1 ../../x", "\n#SBATCH --no-such-option\n#PBS -Z\n", "日本語"}
	var ids []executor.ID
	for _, text := range texts {
		job := c.acting(act{})
		job.Key, job.Name, job.Labels = text, text, map[string]string{"text": text, texts[1]: "", texts[3]: "A b"}
		ids = append(ids, c.submit(job))
	}
	other := c.reopened()
	for i, text := range texts {
		s := other.succeeds(ids[i])
		equal(c, "Key", s.Key, text)
		equal(c, "Name", s.Name, text)
		equal(c, "Labels", s.Labels, map[string]string{"text": text, texts[1]: "", texts[3]: "A b"})
		found := other.list(executor.Filter{Labels: map[string]string{"text": text}})
		equal(c, "jobs listed by the label", idsOf(found), ids[i:i+1])
	}
}

func checkNamespaces(c *checkContext) {
	// The two differ only in what a file name or a cloud label would lose.
	left := c.at(executor.Site{Namespace: c.site.Namespace + "/../A b'\n"})
	right := c.at(executor.Site{Namespace: c.site.Namespace + "/../a_b'\n"})
	job := c.acting(holding)
	job.Key = "shared"
	id := left.submit(job)

	_, err := right.ex.Status(c.ctx, id)
	c.fails("Status in another namespace", err, executor.ErrNotFound)
	c.fails("Cancel in another namespace", right.ex.Cancel(c.ctx, id), executor.ErrNotFound)
	equal(c, "jobs listed in another namespace", idsOf(right.list(executor.Filter{})), nil)
	left.ready(id)

	job = c.acting(act{out: "right"})
	job.Key = "shared"
	right.submit(job)
	left.cancel(id)
	left.ends(id, executor.Canceled, "")
	s := right.succeeds(id)
	c.ok(left.ex.Forget(c.ctx, id), "Forget")
	right.unchanged(s)
	equal(c, "output", right.stdout(id), "right\n")
}

func checkRestart(c *checkContext) {
	first := c.reopened()
	job := c.acting(act{out: "before", exit: 7})
	job.Key = "ended"
	ended := first.exits(first.submit(job), 7)
	live := first.submit(c.acting(holding))
	first.ready(live)
	c.ok(first.ex.Close(), "Close")

	second := c.reopened()
	second.unchanged(ended)
	equal(c, "output", second.stdout(ended.ID), "before\n")
	equal(c, "the key's ID", second.submit(job), ended.ID)
	second.unchanged(ended)
	sameSet(c, "jobs listed", idsOf(second.list(executor.Filter{})), ended.ID, live)
	if !c.suite.CloseEndsJobs {
		equal(c, "State of a job whose executor was closed", second.status(live).State, executor.Running)
		second.cancel(live)
	}
	second.ends(live, executor.Canceled, "")
}

func checkCancelFromElsewhere(c *checkContext) {
	id := c.submit(c.acting(holding))
	other := c.reopened()
	other.ready(id)
	other.cancel(id)
	other.ends(id, executor.Canceled, "")
	c.ends(id, executor.Canceled, "")
}

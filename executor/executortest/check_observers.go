package executortest

import (
	"context"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/executor"
)

// observerChecks cover the calls that only look.
var observerChecks = []check{
	{name: "Watch", run: checkWatch},
	{name: "ManyCallers", run: checkManyCallers},
	{name: "List", run: checkList},
	{name: "LogOffsets", run: checkLogOffsets},
	{name: "LogFollow", run: checkLogFollow},
}

func checkWatch(c *checkContext) {
	quick, held := c.submit(c.acting(act{exit: 2})), c.submit(c.acting(holding))
	last := map[executor.ID]executor.Status{}
	for s, err := range c.ex.Watch(c.ctx, quick, held) {
		c.ok(err, "Watch")
		c.coherent(s)
		if last[s.ID].State.Done() {
			c.Fatalf("Watch yielded %s after the final %s", describe(s), describe(last[s.ID]))
		}
		last[s.ID] = s
		if s.ID == held && s.State == executor.Running {
			c.cancel(held)
		}
	}
	equal(c, "number of jobs seen", len(last), 2)
	equal(c, "last State of the failing job", last[quick].State, executor.Failed)
	equal(c, "last State of the canceled job", last[held].State, executor.Canceled)

	yields := 0
	for _, err := range c.ex.Watch(c.ctx, quick) {
		c.ok(err, "Watch")
		yields++
	}
	equal(c, "yields for an ended job", yields, 1)
}

// checkManyCallers has each goroutine see its own job through on one executor, while others watch it too.
func checkManyCallers(c *checkContext) {
	var group errgroup.Group
	for i := range 8 {
		group.Go(func() error {
			id, err := c.ex.Submit(c.ctx, c.acting(act{out: fmt.Sprint(i), exit: i}))
			if err != nil {
				return err
			}
			for range 8 {
				group.Go(func() error {
					statuses, err := executor.Wait(c.ctx, c.ex, id)
					if err == nil && statuses[0].ExitCode != i {
						return fmt.Errorf("job %d ended %s", i, describe(statuses[0]))
					}
					return err
				})
			}
			out, err := c.read(id, executor.LogOptions{Follow: true})
			if err == nil && out != fmt.Sprintln(i) {
				return fmt.Errorf("job %d printed %q", i, out)
			}
			return err
		})
	}
	c.ok(group.Wait(), "concurrent calls")
}

func checkList(c *checkContext) {
	labelled := func(a act, labels map[string]string) executor.ID {
		job := c.acting(a)
		job.Labels = labels
		return c.submit(job)
	}
	good := labelled(act{}, map[string]string{"run": "A", "stage": "align"})
	bad := labelled(act{exit: 1}, map[string]string{"run": "A", "stage": "call"})
	c.succeeds(good)
	c.exits(bad, 1)
	live := labelled(holding, map[string]string{"run": "a"})

	all := c.list(executor.Filter{})
	sameSet(c, "all jobs", idsOf(all), good, bad, live)
	if !slices.IsSortedFunc(all, func(a, b executor.Status) int { return a.Submitted.Compare(b.Submitted) }) {
		c.Fatal("List is not oldest first")
	}
	for _, test := range []struct {
		filter executor.Filter
		want   []executor.ID
	}{
		{executor.Filter{Labels: map[string]string{"run": "A"}}, []executor.ID{good, bad}},
		{executor.Filter{Labels: map[string]string{"run": "A", "stage": "call"}}, []executor.ID{bad}},
		{executor.Filter{Labels: map[string]string{"stage": ""}}, nil},
		{executor.Filter{States: []executor.State{executor.Pending, executor.Running}}, []executor.ID{live}},
		{executor.Filter{Labels: map[string]string{"run": "A"}, States: []executor.State{executor.Succeeded}}, []executor.ID{good}},
	} {
		sameSet(c, fmt.Sprintf("jobs listed by %+v", test.filter), idsOf(c.list(test.filter)), test.want...)
	}
}

func checkLogOffsets(c *checkContext) {
	id := c.submit(c.acting(act{out: "01234\n6789", err: "abc"}))
	c.succeeds(id)
	for _, test := range []struct {
		opts executor.LogOptions
		want string
	}{
		{executor.LogOptions{Offset: 3}, "34\n6789\n"},
		{executor.LogOptions{Offset: 11}, ""},
		{executor.LogOptions{Offset: 1000}, ""},
		{executor.LogOptions{Offset: -3}, "89\n"},
		{executor.LogOptions{Offset: -1000}, "01234\n6789\n"},
		{executor.LogOptions{Offset: -3, Follow: true}, "89\n"},
		{executor.LogOptions{Offset: 1, Stderr: true, Follow: true}, "bc\n"},
	} {
		equal(c, fmt.Sprintf("Logs with %+v", test.opts), c.logs(id, test.opts), test.want)
	}
}

func checkLogFollow(c *checkContext) {
	id := c.submit(c.acting(holding))
	if early := c.stdout(id); early != "" && early != "ready\n" {
		c.Fatalf("the output of a new job is %q", early)
	}
	rest := c.follow(id, "ready\n")

	ctx, stop := context.WithCancel(c.ctx)
	defer stop()
	abandoned, err := c.ex.Logs(ctx, id, executor.LogOptions{Follow: true, Offset: 6})
	c.ok(err, "Logs with Follow")
	defer abandoned.Close()
	stop()
	_, err = io.ReadAll(abandoned)
	c.fails("reading after the context ended", err, context.Canceled)

	c.cancel(id)
	more, err := io.ReadAll(rest)
	c.ok(err, "following to the end")
	equal(c, "further output", string(more), "")
	equal(c, "State once the log has ended", c.status(id).State, executor.Canceled)
}

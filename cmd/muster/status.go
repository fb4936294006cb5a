package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/series"
)

var states = []string{
	string(executor.Pending), string(executor.Running), string(executor.Succeeded), string(executor.Failed), string(executor.Canceled),
}

// addFilterFlags declares the flags that choose among jobs.
func addFilterFlags(cmd *cobra.Command) *executor.Filter {
	filter := &executor.Filter{}
	cmd.Flags().Var(parsedValue{"STATES", func(list string) error {
		names, err := someOf(states)(list)
		for _, name := range names {
			filter.States = append(filter.States, executor.State(name))
		}
		return err
	}}, "state", "only jobs in these states, such as pending,running")
	cmd.Flags().Var(parsedValue{"NAME=VALUE", func(text string) error {
		p, err := parsePair(text)
		filter.Labels = p.into(filter.Labels)
		return err
	}}, "label", "only jobs with this label (repeatable)")
	completeWith(cmd, "state", states...)
	return filter
}

func selects(f executor.Filter) bool { return len(f.States)+len(f.Labels) > 0 }

type statusQuery struct {
	names       []string
	filter      executor.Filter
	tasks, wait bool
}

func (a *app) statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [JOB...]",
		Short: "Show jobs, and why they wait or failed",
		Long:  "Show all jobs, or some. One job is shown in full.\n\n" + jobNaming,
		Example: `  muster status --state pending,running
  muster status --tasks --state failed JOB
  muster status --wait --json JOB`,
		ValidArgsFunction: a.completeJobs,
	}
	var q statusQuery
	filter := addFilterFlags(cmd)
	cmd.Flags().BoolVar(&q.tasks, "tasks", false, "show the tasks of the job")
	cmd.Flags().BoolVar(&q.wait, "wait", false, "wait until all have ended, and fail unless all succeeded")
	a.offerJSON(cmd)
	withSites := a.offerFallbacks(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		q.names, q.filter, a.waits = args, *filter, q.wait
		switch {
		case q.tasks && len(args) != 1:
			return usagef("--tasks needs one JOB")
		case !q.tasks && len(args) > 0 && selects(q.filter):
			return usagef("give JOBs or a filter, not both")
		}
		return withSites(func(all sites) error { return a.status(cmd.Context(), all, q) })
	}
	return cmd
}

func (a *app) status(ctx context.Context, all sites, q statusQuery) error {
	statuses, err := q.run(ctx, all)
	if err != nil && len(statuses) == 0 {
		return err
	}
	var printErr error
	switch {
	case a.json:
		printErr = a.printJSON(forJSON(statuses))
	case len(q.names) == 1 && !q.tasks:
		printErr = a.printDetails(statuses[0])
	default:
		printErr = a.printStatuses(statuses)
	}
	if err = errors.Join(err, printErr); err == nil && q.wait && slices.ContainsFunc(statuses, func(s executor.Status) bool { return s.Err() != nil }) {
		return exitCode(exitFailure)
	}
	return err
}

// run returns the statuses that can be had, and the errors of the rest.
func (q statusQuery) run(ctx context.Context, all sites) (statuses []executor.Status, err error) {
	if len(q.names) == 0 {
		if statuses, err = all[0].list(ctx, q.filter); q.wait && len(statuses) > 0 {
			ended, waitErr := executor.Wait(ctx, all[0], idsOf(statuses)...)
			return ended, errors.Join(err, waitErr)
		}
		return statuses, err
	}
	targets, unresolved := all.resolve(ctx, q.names)
	if len(targets) == 0 {
		return nil, unresolved
	}
	if statuses, err = all.statuses(ctx, targets); q.wait && len(statuses) > 0 {
		known := map[executor.ID]bool{}
		for _, s := range statuses {
			known[s.ID] = true
		}
		var waitErr, againErr error
		targets, waitErr = all.wait(ctx, slices.DeleteFunc(targets, func(t target) bool { return !known[t.id] && !t.retried() }))
		if waitErr == nil {
			statuses, againErr = all.statuses(ctx, targets)
		}
		err = errors.Join(err, waitErr, againErr)
	}
	if q.tasks && err == nil {
		return all.tasks(ctx, targets[0], q.filter)
	}
	return statuses, errors.Join(unresolved, err)
}

func idsOf(statuses []executor.Status) []executor.ID {
	ids := make([]executor.ID, len(statuses))
	for i, s := range statuses {
		ids[i] = s.ID
	}
	return ids
}

func (a *app) printStatuses(statuses []executor.Status) error {
	if len(statuses) == 0 {
		fmt.Fprintln(a.stderr, "muster: nothing to show")
		return nil
	}
	rows := [][]string{{"ID", "NATIVE", "NAME", "STATE", "QUEUE", "TIME", "DETAIL"}}
	for _, s := range statuses {
		detail := reason(s)
		if ended(s.Tasks)+s.Tasks.Running > 0 {
			detail = describeCounts(s.Tasks)
		} else if detail == "" && s.State == executor.Running {
			detail = strings.TrimSpace(onNodes(s))
		}
		rows = append(rows, []string{
			a.tableID(s.ID), shorten(strings.Join(s.NativeIDs, ","), 12), shorten(s.Name, 24), string(s.State), s.Queue, runTime(s), shorten(detail, 60),
		})
	}
	return a.printColumns(rows)
}

// tableID leaves room on a terminal for what matters more. Every command takes the short form.
func (a *app) tableID(id executor.ID) string {
	const letters = 8
	if _, onScreen := terminal(a.stdout); !onScreen {
		return string(id)
	}
	job, _ := id.Split()
	return string(job[:letters] + id[len(job):])
}

func (a *app) printDetails(s executor.Status) error {
	t := a.table()
	t.detail("ID", string(s.ID))
	t.detail("Name", s.Name)
	t.detail("Key", s.Key)
	for _, name := range slices.Sorted(maps.Keys(s.Labels)) {
		if name != series.Label {
			t.detail("Label", name+"="+s.Labels[name])
		}
	}
	t.detail("State", outcome(s))
	if s.State.Done() && s.ExitCode >= 0 {
		t.detail("Exit code", fmt.Sprint(s.ExitCode))
	}
	t.detail("Tasks", describeCounts(s.Tasks))
	t.detail("Resumes", unlessZero(s.Resumes))
	t.detail("Native IDs", strings.Join(s.NativeIDs, " "))
	t.detail("Queue", s.Queue)
	t.detail("Resources", describeResources(s.Resources))
	t.detail("Nodes", strings.Join(s.Nodes, " "))
	t.detail("Machine type", s.MachineType)
	t.detail("Zone", s.Zone)
	t.detail("Submitted", timestamp(s.Submitted))
	t.detail("Started", timestamp(s.Started))
	t.detail("Ended", timestamp(s.Ended))
	t.detail("Run time", runTime(s))
	t.detail("Peak memory", roughly(s.PeakMemory))
	return t.Flush()
}

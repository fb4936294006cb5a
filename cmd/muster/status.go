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
	"github.com/muster/muster/internal/summary"
)

type statusQuery struct {
	names            []string
	filter           selection
	tasks, wait, all bool
}

func (a *app) statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [JOB...]",
		Short: "Show jobs, and why they wait or failed",
		Long:  "Show all jobs, or some. One job is shown in full.\n\n" + jobNaming,
		Example: `  muster status --state pending,running
  muster status --since 2h
  muster status --tasks --state failed JOB
  muster status --wait --json JOB`,
		ValidArgsFunction: a.completeJobs,
	}
	var q statusQuery
	filter := addSelectionFlags(cmd)
	cmd.Flags().BoolVar(&q.tasks, "tasks", false, "show the tasks of the job")
	cmd.Flags().BoolVar(&q.wait, "wait", false, "wait until all have ended, and fail unless all succeeded")
	cmd.Flags().BoolVar(&q.all, "all", false, "on a terminal, show the jobs that ended long ago too")
	a.offerJSON(cmd)
	withSites := a.offerFallbacks(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		q.names, q.filter, a.waits = args, *filter, q.wait
		switch {
		case q.tasks && len(args) != 1:
			return usagef("--tasks needs one JOB")
		case !q.tasks && len(args) > 0 && q.filter.narrows():
			return usagef("give JOBs or a filter, not both")
		}
		return withSites(func(all sites) error { return a.status(cmd.Context(), all, q) })
	}
	return cmd
}

func (a *app) status(ctx context.Context, all sites, q statusQuery) error {
	var failed bool
	found := func(yield func(executor.Status, error) bool) {
		for s, err := range q.run(ctx, all) {
			if failed = failed || (q.wait && s.Err() != nil); !yield(s, err) {
				return
			}
		}
	}
	var err error
	if a.json {
		err = a.printStatusesAsJSON(found)
	} else {
		err = a.printForPeople(ctx, all, q, found)
	}
	if err == nil && failed {
		return exitCode(exitFailure)
	}
	return err
}

func (a *app) printForPeople(ctx context.Context, all sites, q statusQuery, found listing) error {
	statuses, err := collect(found)
	if err != nil && len(statuses) == 0 {
		return err
	}
	var printErr error
	switch {
	case len(q.names) == 1 && !q.tasks:
		printErr = a.printDetails(statuses[0], all.summary(ctx, statuses[0].ID))
	case a.tableWidth() > 0 && len(q.names) == 0 && !q.filter.narrows() && !q.all && !q.wait:
		printErr = a.printRecent(statuses)
	default:
		printErr = a.printStatuses(statuses)
	}
	return errors.Join(err, printErr)
}

func (q statusQuery) run(ctx context.Context, all sites) listing {
	var statuses []executor.Status
	var err error
	if len(q.names) == 0 {
		if statuses, err = q.filter.at(ctx, all[0]); q.wait && len(statuses) > 0 {
			ended, waitErr := executor.Wait(ctx, all[0], idsOf(statuses)...)
			return listingOf(ended, errors.Join(err, waitErr))
		}
		return listingOf(statuses, err)
	}
	targets, unresolved := all.resolve(ctx, q.names)
	if len(targets) == 0 {
		return listingOf(nil, unresolved)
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
		return without(all.tasks(ctx, targets[0], q.filter.Filter), q.filter.rejects)
	}
	return listingOf(statuses, errors.Join(unresolved, err))
}

func idsOf(statuses []executor.Status) []executor.ID {
	ids := make([]executor.ID, len(statuses))
	for i, s := range statuses {
		ids[i] = s.ID
	}
	return ids
}

// summary is empty where it cannot be had, since the status is worth showing without it.
func (all sites) summary(ctx context.Context, id executor.ID) summary.Summary {
	for _, s := range all {
		if found, err := summary.Of(ctx, s, id); err == nil {
			return found
		}
	}
	return summary.Summary{}
}

func (a *app) printDetails(s executor.Status, job summary.Summary) error {
	t := a.table()
	t.detail("ID", string(s.ID))
	t.detail("Name", s.Name)
	t.detail("Key", s.Key)
	for _, name := range slices.Sorted(maps.Keys(s.Labels)) {
		if name != series.Label {
			t.detail("Label", name+"="+s.Labels[name])
		}
	}
	t.detail("Command", job.Command)
	t.detail("Arguments", job.Arguments)
	t.detail("Directory", job.Dir)
	t.detail("State", outcome(s))
	if s.State.Done() && s.ExitCode >= 0 {
		t.detail("Exit code", fmt.Sprint(s.ExitCode))
	}
	t.detail("Tasks", describeCounts(s.Tasks))
	t.detail("Resumes", unlessZero(s.Resumes))
	t.detail("Native IDs", strings.Join(s.NativeIDs, " "))
	t.detail("Queue", s.Queue)
	t.detail("Resources", describeResources(s.Resources))
	if job.Allocation.Nodes > 0 {
		t.detail("Each allocation", describeResources(job.Allocation))
	}
	t.detail("GPU model", s.GPUType)
	t.detail("Nodes", strings.Join(s.Nodes, " "))
	t.detail("Machine type", s.MachineType)
	t.detail("Zone", s.Zone)
	t.detail("Submitted", timestamp(s.Submitted))
	t.detail("Expected start", timestamp(s.ExpectedStart))
	t.detail("Started", timestamp(s.Started))
	t.detail("Ended", timestamp(s.Ended))
	t.detail("Run time", runTime(s))
	if s.CPUTime > 0 {
		t.detail("CPU time", briefly(s.CPUTime))
	}
	t.detail("Peak memory", roughly(s.PeakMemory))
	return t.Flush()
}

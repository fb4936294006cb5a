package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/retry"
)

func (a *app) cancelCommand() *cobra.Command {
	return a.controlCommand(&cobra.Command{
		Use:     "cancel {JOB... | --all | FILTER...}",
		Short:   "Ask jobs or tasks to end",
		Long:    "Ask jobs or tasks to end: SIGTERM, a grace period, SIGKILL. It does not wait.\n\n" + jobNaming,
		Example: "  muster cancel JOB JOB.17\n  muster cancel --state pending",
	}, "every job that has not ended", cancelNamed, liveJobs, site.Cancel)
}

func (a *app) signalCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "signal SIGNAL JOB...",
		Short:   "Send a signal to running jobs or tasks",
		Long:    "Send a signal, such as USR1, to the whole process group of running jobs or tasks.\n\n" + jobNaming,
		Example: "  muster signal USR1 JOB JOB.17",
		Args:    cobra.MinimumNArgs(2),
	}
	withSites := a.offerFallbacks(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return withSites(func(all sites) error {
			targets, err := all.resolve(cmd.Context(), args[1:])
			for at, s := range all {
				if ids := idsAt(at, targets); len(ids) > 0 {
					err = errors.Join(err, s.Signal(cmd.Context(), args[0], ids...))
				}
			}
			return err
		})
	}
	return cmd
}

func (a *app) forgetCommand() *cobra.Command {
	return a.controlCommand(&cobra.Command{
		Use:     "forget {JOB... | --all | FILTER...}",
		Short:   "Remove the records and logs of jobs that have ended",
		Long:    "Remove the records and logs of jobs that have ended, and free their keys.\n\n" + jobNaming,
		Example: "  muster forget JOB\n  muster forget --older-than 30d --dry-run",
	}, "every job that has ended", forgetNamed, endedJobs, site.Forget)
}

// controlCommand acts on the jobs that are named, or on those that a filter selects.
func (a *app) controlCommand(cmd *cobra.Command, allUsage string, named func(context.Context, sites, []string) error,
	choose func(context.Context, site, selection) ([]executor.Status, error), act func(site, context.Context, ...executor.ID) error,
) *cobra.Command {
	every := cmd.Flags().Bool("all", false, allUsage)
	dryRun := cmd.Flags().Bool("dry-run", false, "only list the jobs")
	filter := addSelectionFlags(cmd)
	withSites := a.offerFallbacks(cmd)
	cmd.ValidArgsFunction = a.completeJobs
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		if (len(args) > 0) == (*every || filter.narrows()) {
			return usagef("give either JOBs or one of --all, --state, --label, --name, --since and --older-than")
		}
		return withSites(func(all sites) error {
			switch {
			case len(args) > 0 && *dryRun:
				statuses, err := collect(statusQuery{names: args}.run(ctx, all))
				return errors.Join(err, a.printStatuses(statuses))
			case len(args) > 0:
				return named(ctx, all, args)
			}
			var errs []error
			for _, s := range all {
				jobs, err := choose(ctx, s, *filter)
				fmt.Fprintf(a.stderr, "muster: %s to %s\n", plural(len(jobs), "job"), cmd.Name())
				if !*dryRun {
					errs = append(errs, err, act(s, ctx, idsOf(jobs)...))
				} else if errs = append(errs, err); len(jobs) > 0 {
					errs = append(errs, a.printStatuses(jobs))
				}
			}
			return errors.Join(errs...)
		})
	}
	return cmd
}

func cancelNamed(ctx context.Context, all sites, names []string) error {
	targets, err := all.resolve(ctx, names)
	for at, s := range all {
		err = errors.Join(err, s.Cancel(ctx, idsAt(at, targets)...))
	}
	return err
}

func liveJobs(ctx context.Context, s site, f selection) ([]executor.Status, error) {
	jobs, err := f.at(ctx, s)
	return slices.DeleteFunc(jobs, func(s executor.Status) bool { return s.State.Done() }), err
}

// forgetNamed also takes a name that it cannot find for a key, which may have only later attempts or remains.
func forgetNamed(ctx context.Context, all sites, names []string) error {
	targets, err := all.resolve(ctx, names)
	var jobs []target
	found := map[string]bool{}
	for _, t := range targets {
		if found[t.name] = true; t.key == "" {
			jobs = append(jobs, t)
		} else {
			err = errors.Join(err, retry.Forget(ctx, t.key, all.executors()...))
		}
	}
	for _, name := range names {
		if !found[name] && name != "" {
			err = errors.Join(err, retry.Forget(ctx, name, all.executors()...))
		}
	}
	for at, s := range all {
		err = errors.Join(err, s.Forget(ctx, idsAt(at, jobs)...))
	}
	return err
}

func endedJobs(ctx context.Context, s site, f selection) ([]executor.Status, error) {
	every, err := s.list(ctx, executor.Filter{Labels: f.Labels})
	return wholeSeries(slices.DeleteFunc(slices.Clone(every), func(s executor.Status) bool { return !s.State.Done() || f.rejects(s) }), every), err
}

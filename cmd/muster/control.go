package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
	"github.com/muster/muster/retry"
)

func (a *app) logsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "logs JOB",
		Short:             "Print the output of a job or task",
		Long:              "Print the output of a job or task.\n\n" + jobNaming,
		Example:           "  muster logs -f JOB\n  muster logs --stderr --tail 4K JOB.17",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeJobs,
	}
	var opts executor.LogOptions
	var tail resources.Bytes
	cmd.Flags().BoolVarP(&opts.Follow, "follow", "f", false, "keep printing until the job ends")
	cmd.Flags().BoolVar(&opts.Stderr, "stderr", false, "print the standard error instead")
	cmd.Flags().Var(into(&tail, "SIZE", resources.ParseBytes), "tail", "start this far before the end, such as 4K")
	withSites := a.offerFallbacks(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		opts.Offset, a.waits = -int64(tail), opts.Follow
		return withSites(func(all sites) error {
			targets, err := all.resolve(cmd.Context(), args)
			if err != nil {
				return err
			}
			return copyLog(cmd.Context(), a.stdout, all[targets[0].at], targets[0].id, opts)
		})
	}
	return cmd
}

func copyLog(ctx context.Context, to io.Writer, ex executor.Executor, id executor.ID, opts executor.LogOptions) error {
	log, err := ex.Logs(ctx, id, opts)
	if err != nil {
		return err
	}
	defer log.Close()
	_, err = io.Copy(to, log)
	return err
}

func (a *app) cancelCommand() *cobra.Command {
	return a.controlCommand(&cobra.Command{
		Use:     "cancel {JOB... | --all | --state STATES | --label NAME=VALUE}",
		Short:   "Ask jobs or tasks to end",
		Long:    "Ask jobs or tasks to end: SIGTERM, a grace period, SIGKILL. It does not wait.\n\n" + jobNaming,
		Example: "  muster cancel JOB JOB.17\n  muster cancel --state pending",
	}, "every job that has not ended", cancelNamed, a.cancelSelected)
}

func (a *app) forgetCommand() *cobra.Command {
	return a.controlCommand(&cobra.Command{
		Use:     "forget {JOB... | --all | --state STATES | --label NAME=VALUE}",
		Short:   "Remove the records and logs of jobs that have ended",
		Long:    "Remove the records and logs of jobs that have ended, and free their keys.\n\n" + jobNaming,
		Example: "  muster forget JOB\n  muster forget --state succeeded",
	}, "every job that has ended", forgetNamed, a.forgetSelected)
}

// controlCommand acts on the jobs that are named, or on those that a filter selects.
func (a *app) controlCommand(cmd *cobra.Command, allUsage string,
	named func(context.Context, sites, []string) error, selected func(context.Context, site, executor.Filter) error,
) *cobra.Command {
	every := cmd.Flags().Bool("all", false, allUsage)
	filter := addFilterFlags(cmd)
	withSites := a.offerFallbacks(cmd)
	cmd.ValidArgsFunction = a.completeJobs
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if (len(args) > 0) == (*every || selects(*filter)) {
			return usagef("give either JOBs or one of --all, --state and --label")
		}
		return withSites(func(all sites) error {
			if len(args) > 0 {
				return named(cmd.Context(), all, args)
			}
			var errs []error
			for _, s := range all {
				errs = append(errs, selected(cmd.Context(), s, *filter))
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

func (a *app) cancelSelected(ctx context.Context, s site, f executor.Filter) error {
	jobs, err := s.list(ctx, f)
	jobs = slices.DeleteFunc(jobs, func(s executor.Status) bool { return s.State.Done() })
	fmt.Fprintf(a.stderr, "muster: %s to cancel\n", plural(len(jobs), "job"))
	return errors.Join(err, s.Cancel(ctx, idsOf(jobs)...))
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

func (a *app) forgetSelected(ctx context.Context, s site, f executor.Filter) error {
	every, err := s.list(ctx, executor.Filter{Labels: f.Labels})
	jobs := wholeSeries(slices.DeleteFunc(slices.Clone(every), func(s executor.Status) bool {
		return !s.State.Done() || (len(f.States) > 0 && !slices.Contains(f.States, s.State))
	}), every)
	fmt.Fprintf(a.stderr, "muster: %s to forget\n", plural(len(jobs), "job"))
	return errors.Join(err, s.Forget(ctx, idsOf(jobs)...))
}

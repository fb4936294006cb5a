package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

func (a *app) logsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "logs JOB",
		Short:             "Print the output of a job or task",
		Long:              "Print the output of a job, of a task, or of all of a job's tasks in turn.\n\n" + jobNaming,
		Example:           "  muster logs -f JOB\n  muster logs --stderr --tail 4K JOB.17\n  muster logs --failed --stderr JOB",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeJobs,
	}
	var opts executor.LogOptions
	var tail resources.Bytes
	cmd.Flags().BoolVarP(&opts.Follow, "follow", "f", false, "keep printing until the job ends")
	cmd.Flags().BoolVar(&opts.Stderr, "stderr", false, "print the standard error instead")
	cmd.Flags().Var(into(&tail, "SIZE", resources.ParseBytes), "tail", "start this far before the end, such as 4K")
	failed := cmd.Flags().Bool("failed", false, "print only the output of the tasks that failed")
	withSites := a.offerFallbacks(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		opts.Offset, a.waits = -int64(tail), opts.Follow
		return withSites(func(all sites) error {
			targets, err := all.resolve(cmd.Context(), args)
			if err != nil {
				return err
			}
			statuses, err := all.statuses(cmd.Context(), targets)
			switch t := targets[0]; {
			case err != nil || (total(statuses[0].Tasks) == 0 && (!*failed || statuses[0].State == executor.Failed)):
				// The output can be read while the scheduler is away.
				return copyLog(cmd.Context(), a.stdout, all[t.at], t.id, opts)
			case *failed:
				return a.printTaskLogs(cmd.Context(), all, t, []executor.State{executor.Failed}, opts)
			default:
				return a.printTaskLogs(cmd.Context(), all, t, nil, opts)
			}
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

// printTaskLogs prints the output of a job's tasks, one after another. A heading goes to standard error, so that the
// output alone can be kept.
func (a *app) printTaskLogs(ctx context.Context, all sites, t target, only []executor.State, opts executor.LogOptions) error {
	if opts.Follow && only != nil {
		waited, err := all.wait(ctx, []target{t})
		if t = waited[0]; err != nil {
			return err
		}
	}
	var err error
	for s, listErr := range all.tasks(ctx, t, executor.Filter{States: only}) {
		if listErr != nil {
			err = errors.Join(err, listErr)
			continue
		}
		if s.Started.IsZero() && s.State != executor.Failed && (s.State.Done() || !opts.Follow) {
			continue
		}
		job, index := s.ID.Split()
		log := headed{a.console.stream(false), func() { a.console.notef("task %d, %s", index, outcome(s)) }}
		if only != nil {
			log.head() // A failure is worth its heading even if it was silent.
		}
		if copyErr := copyLog(ctx, &log, all[t.siteOf(job)], s.ID, opts); copyErr != nil {
			err = errors.Join(err, fmt.Errorf("task %d: %w", index, copyErr))
		}
		if errors.Is(err, executor.ErrUnavailable) || ctx.Err() != nil {
			break
		}
	}
	return cmp.Or(err, ctx.Err())
}

// headed calls heading before the first write.
type headed struct {
	io.Writer
	heading func()
}

func (h *headed) Write(p []byte) (int, error) {
	h.head()
	return h.Writer.Write(p)
}

func (h *headed) head() {
	if h.heading != nil {
		h.heading()
		h.heading = nil
	}
}

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/reach"
	"github.com/muster/muster/internal/sizing"
	"github.com/muster/muster/resources"
)

func (a *app) usageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "usage {JOB... | FILTER...}",
		Short: "Show what jobs used, and what to ask for next time",
		Long: "Show what jobs asked for and what they used, and what to ask for next time.\n" +
			"Of the jobs that a filter selects, those that asked for the same are taken together.\n\n" + jobNaming,
		Example:           "  muster usage JOB\n  muster usage --label stage=align",
		ValidArgsFunction: a.completeJobs,
	}
	filter := addSelectionFlags(cmd)
	a.offerJSON(cmd)
	withSites := a.offerFallbacks(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if (len(args) > 0) == filter.narrows() {
			return usagef("give either JOBs or a filter, such as --label NAME=VALUE")
		}
		return withSites(func(all sites) error {
			reports, err := all.usage(cmd.Context(), args, *filter)
			switch {
			case a.json && (err == nil || len(reports) > 0):
				return errors.Join(err, a.printJSON(reports))
			case len(reports) == 0 && err == nil:
				fmt.Fprintln(a.stderr, "muster: nothing to show")
			}
			for i, r := range reports {
				if i > 0 {
					fmt.Fprintln(a.stdout)
				}
				err = errors.Join(err, a.printUsage(r))
			}
			return err
		})
	}
	return cmd
}

// usageReport is about one job, or about several that asked for the same.
type usageReport struct {
	Jobs []executor.ID
	sizing.Report
	Flags []string `json:",omitempty"` // to ask with next time

	title string
	runs  []executor.Status
}

func (all sites) usage(ctx context.Context, names []string, f selection) (reports []*usageReport, err error) {
	var targets []target
	var jobs []executor.Status
	if len(names) > 0 {
		targets, err = all.resolve(ctx, names)
	} else {
		jobs, err = f.at(ctx, all[0])
		measure(ctx, all[0], jobs)
		for _, job := range jobs {
			targets = append(targets, target{id: job.ID})
		}
	}
	reports, alike := []*usageReport{}, map[string]*usageReport{}
	for i, t := range targets {
		var runs []executor.Status
		var runsErr error
		if jobs != nil {
			runs = jobs[i : i+1]
		} else if runs, runsErr = all.statuses(ctx, targets[i:i+1]); len(runs) == 0 {
			err = errors.Join(err, runsErr)
			continue
		}
		job := runs[0]
		if total(job.Tasks) > 0 {
			runs, runsErr = collect(all.tasks(ctx, t, executor.Filter{}))
		}
		kind := t.name + "\x00" + describeResources(job.Resources)
		if alike[kind] == nil {
			alike[kind] = &usageReport{title: cmp.Or(job.Key, job.Name, string(job.ID))}
			reports = append(reports, alike[kind])
		}
		r := alike[kind]
		r.Jobs, r.runs, err = append(r.Jobs, job.ID), append(r.runs, runs...), errors.Join(err, runsErr)
	}
	for _, r := range reports {
		r.Report = sizing.Of(r.runs, time.Now())
		r.Flags = flagsFor(r.Next)
	}
	return reports, err
}

// sparingBackend reads what jobs have used for only a few in each poll, unless it is told that more are wanted.
type sparingBackend interface{ WantUsage(ids []executor.ID) }

// measure fills in the figures that a listing has left out. What cannot be read stays unknown, as the report then says.
func measure(ctx context.Context, ex executor.Executor, jobs []executor.Status) {
	var ids []executor.ID
	var places []int
	for i, s := range jobs {
		if s.State.Done() && !s.Started.IsZero() && total(s.Tasks) == 0 && s.CPUTime == 0 && s.PeakMemory == 0 {
			ids, places = append(ids, s.ID), append(places, i)
		}
	}
	if len(ids) == 0 {
		return
	}
	spares := false
	_, err := ex.Status(reach.With(ctx, func(_ context.Context, backend any, _ string) error {
		var b sparingBackend
		if b, spares = backend.(sparingBackend); spares {
			b.WantUsage(ids)
		}
		return nil
	}), ids[0])
	if err != nil || !spares {
		return
	}
	measured, _ := ex.Status(ctx, ids...)
	for i, s := range measured {
		jobs[places[i]].CPUTime, jobs[places[i]].PeakMemory = s.CPUTime, s.PeakMemory
	}
}

func flagsFor(next resources.Request) (flags []string) {
	if next.PPN > 0 {
		flags = append(flags, "--cores", strconv.Itoa(next.PPN))
	}
	if next.Memory > 0 {
		flags = append(flags, "--memory", next.Memory.String())
	}
	if next.Walltime > 0 {
		flags = append(flags, "--time", span(next.Walltime))
	}
	return flags
}

func (a *app) printUsage(r *usageReport) error {
	heading := phrases{printable(r.title)}
	if len(r.Jobs) > 1 {
		heading[0] = plural(len(r.Jobs), "job")
	}
	if r.Runs == 1 {
		heading = append(heading, outcome(r.runs[0]))
	}
	heading.add(r.Runs > 1, describeCounts(r.States))
	heading.add(r.CPUSeconds > 0, seconds(r.CPUSeconds)+" of CPU time")
	fmt.Fprintln(a.stdout, printable(heading.String()))

	rows := [][]string{{" ", "ASKED", "LEAST", "MEDIAN", "MOST", "SPREAD", "KNOWN"}}
	if r.Runs == 1 {
		rows[0][3] = "USED"
	}
	add := func(name string, asked float64, s sizing.Spread, show func(float64) string) {
		row := []string{name, "", "", "unknown", "", "", ""}
		if asked > 0 {
			row[1] = show(asked)
		}
		if s.Known > 0 {
			row[3] = show(s.Median)
		}
		if s.Known > 0 && r.Runs > 1 {
			row[2], row[4], row[5] = show(s.Least), show(s.Most), sparkline(s.Histogram)
		}
		if s.Known < r.Runs && r.Runs > 1 {
			row[6] = fmt.Sprintf("%d of %d", s.Known, r.Runs)
		}
		rows = append(rows, row)
	}
	add("Cores", float64(r.Asked.PPN), r.Cores, func(n float64) string { return strconv.FormatFloat(float64(int(n*100+0.5))/100, 'f', -1, 64) })
	add("Memory", float64(r.Asked.Memory), r.MemoryBytes, func(n float64) string { return roughly(resources.Bytes(n)) })
	add("Run time", r.Asked.Walltime.Seconds(), r.RunSeconds, seconds)
	add("Queue time", 0, r.QueueSeconds, seconds)
	if err := a.printColumns(rows); err != nil || len(r.Flags) == 0 {
		return err
	}
	_, err := fmt.Fprintln(a.stdout, "Next time:", strings.Join(r.Flags, " "))
	return err
}

func seconds(n float64) string { return briefly(time.Duration(n * float64(time.Second))) }

// sparkline draws a bar for each count. Only a count of none is a dot, so that a single outlier shows.
func sparkline(counts []int) string {
	bars := []rune("·▁▂▃▄▅▆▇█")
	var line []rune
	for _, n := range counts {
		most := slices.Max(counts)
		line = append(line, bars[(n*(len(bars)-1)+most-1)/most])
	}
	return string(line)
}

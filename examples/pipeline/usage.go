package main

import (
	"context"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/muster/muster/executor"
)

// printUsage sets what each stage used beside what it asked for. A job's status sums up the CPU time of its tasks, and
// has the largest of their peaks.
func printUsage(ctx context.Context, ex executor.Executor, out io.Writer, ids ...executor.ID) error {
	statuses, err := ex.Status(ctx, ids...)
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "STAGE\tTASKS\tQUEUED\tRAN\tCPU\tMEMORY")
	for _, s := range statuses {
		fmt.Fprintf(table, "%s\t%d\t%v\t%v\t%s\t%s of %v\n", s.Name, max(s.Tasks.Succeeded, 1), rounded(s.Started.Sub(s.Submitted)),
			rounded(s.Ended.Sub(s.Started)), figure(rounded(s.CPUTime)), figure(s.PeakMemory), s.Resources.Memory)
	}
	return table.Flush()
}

func rounded(d time.Duration) time.Duration { return d.Round(time.Millisecond) }

// figure shows a dash for 0, which means that it is unknown or was too little to measure.
func figure[T ~int64](value T) string {
	if value == 0 {
		return "-"
	}
	return fmt.Sprint(value)
}

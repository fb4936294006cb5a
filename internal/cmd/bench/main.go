// Bench measures muster beside the ways of running many tasks that it replaces, in the same run, and prints ratios.
// The Slurm rows run on a private cluster on loopback.
//
//	go run ./internal/cmd/bench                      # everything, in about an hour on two cores
//	go run ./internal/cmd/bench -rows xargs,local -shells dash
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
)

type settings struct {
	rows, shells []string
	tasks, jobs  int
	sizes        []int
	rounds       int
	poll         time.Duration
}

var rowNames = []string{"xargs", "sbatch", "arrays", "local", "scale", "pool", "busy"}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parse(args []string) (settings, error) {
	var s settings
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	rows := flags.String("rows", strings.Join(rowNames, ","), "what to measure")
	shells := flags.String("shells", "dash,bash", "the shells that muster's job script runs under")
	sizes := flags.String("sizes", "1536,15360,100000", "the numbers of tasks in the row scale; the first is the baseline")
	flags.IntVar(&s.tasks, "tasks", 1536, "tasks in the rows xargs, sbatch, arrays and pool")
	flags.IntVar(&s.jobs, "jobs", 2000, "jobs in the rows local and busy")
	flags.IntVar(&s.rounds, "rounds", 30, "interleaved runs of muster and of xargs, of which the mean counts")
	flags.DurationVar(&s.poll, "poll", 0, "slurm.Options.Poll; 0 is its default")
	if err := flags.Parse(args); err != nil {
		return s, err
	}
	s.rows, s.shells = strings.Split(*rows, ","), strings.Split(*shells, ",")
	for _, row := range s.rows {
		if !slices.Contains(rowNames, row) {
			return s, fmt.Errorf("-rows: %q is none of %s", row, strings.Join(rowNames, ", "))
		}
	}
	for size := range strings.SplitSeq(*sizes, ",") {
		n, err := strconv.Atoi(size)
		if err != nil {
			return s, fmt.Errorf("-sizes: %w", err)
		}
		s.sizes = append(s.sizes, n)
	}
	if min(s.jobs, s.rounds) < 1 || min(s.tasks, slices.Min(s.sizes)) < 2 || flags.NArg() > 0 {
		return s, errors.New("-jobs and -rounds must be at least 1, -tasks and -sizes at least 2, and there are no other arguments")
	}
	return s, nil
}

func (s settings) wants(rows ...string) bool {
	return slices.ContainsFunc(rows, func(row string) bool { return slices.Contains(s.rows, row) })
}

func run(ctx context.Context, args []string, out io.Writer) error {
	s, err := parse(args)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%s %s/%s, %d cores\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	for _, table := range []struct {
		rows    []string
		measure func(context.Context, settings, io.Writer) error
	}{
		{[]string{"local"}, compareLocal}, {[]string{"xargs", "sbatch", "arrays"}, compareOnSlurm}, {[]string{"scale"}, scale},
		{[]string{"pool"}, comparePool}, {[]string{"busy"}, busyPool},
	} {
		if !s.wants(table.rows...) {
			continue
		}
		if err := table.measure(ctx, s, out); err != nil {
			return err
		}
	}
	return nil
}

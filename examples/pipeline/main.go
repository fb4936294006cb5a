// Command pipeline turns a file of readings into a report, in three stages: survey the stations, summarize each one
// in a task of its own, and merge. Only the first stage knows how many tasks the second has. At the end it says what
// each stage used. The files stay in a directory of this machine, wherever the jobs run:
//
//	go run ./examples/pipeline
//	go run ./examples/pipeline -dir far -on slurm://me@cluster.example.org
//	go run ./examples/pipeline -dir cloud -on 'googlebatch://my-project/us-central1?work-bucket=my-bucket'
//
// Stop it with Ctrl-C and run it again, and it carries on. Elsewhere the stage runs on meanwhile; on this machine it
// starts over. A key covers the names of files and not their contents, so give another directory for other readings.
//
// Its unit tests, in pipeline_test.go, show how to use the fake.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/signal"
	"path/filepath"

	"github.com/muster/muster/backends"
	"github.com/muster/muster/backends/local"
	"github.com/muster/muster/executor"
)

func main() {
	cache, _ := os.UserCacheDir() // failing that, the working directory will do
	dir := flag.String("dir", filepath.Join(cache, "muster-examples", "pipeline"), "where the files are; "+readings+" is made up if it is missing")
	site := flag.String("on", "", "the URL of the place to run in; empty means this machine")
	flag.Parse()
	if err := runIn(*dir, *site); err != nil {
		log.Fatal(err)
	}
}

func runIn(dir, site string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	if err := makeUpReadings(dir); err != nil {
		return err
	}
	ex, err := open(dir, site)
	if err != nil {
		return err
	}
	defer ex.Close()

	fmt.Println("working in", dir)
	if err = run(ctx, ex, dir, os.Stdout); err != nil && ctx.Err() != nil {
		return fmt.Errorf("run it again to carry on: %w", context.Cause(ctx))
	}
	return err
}

func open(dir, site string) (executor.Executor, error) {
	if site != "" {
		return backends.Open(site, backends.Options{})
	}
	return local.New(local.Options{StateDir: filepath.Join(dir, "records")})
}

// makeUpReadings writes lines of a station and a value, unless the directory has some.
func makeUpReadings(dir string) error {
	if _, err := os.Stat(filepath.Join(dir, readings)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	stations := []string{"east", "north", "south", "west"}
	var lines []byte
	for n := 1; n <= 1000; n++ {
		lines = fmt.Appendln(lines, stations[n%len(stations)], n)
	}
	return os.WriteFile(filepath.Join(dir, readings), lines, 0o644)
}

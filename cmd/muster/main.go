// Muster checks, runs and follows jobs on Slurm, PBS, Google Batch or this machine. See "muster --help", and
// docs/command.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func main() {
	// A large heap here is one job's tasks, which stay, so the default would double it for nothing on a shared login node.
	debug.SetGCPercent(30)
	os.Exit(execute(context.Background(), os.Args[1:], &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, getenv: os.Getenv}))
}

// The exit codes that are muster's own.
const (
	exitFailure    = 1
	exitUsage      = 2
	exitNotRun     = 125 // "run" passes the job's code on, so it keeps its own out of the way, as timeout and docker do
	exitNotStarted = 127 // as a shell reports a missing command
)

// exitCode is the error of a command that has said all there is to say.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

// usageError is a mistake on the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// app is what every command shares.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	getenv         func(string) string

	on, inventoryFile string
	verbose, json     bool
	defaultSite       string // its URL

	console *console
	waits   bool // the command may last, so the user is to hear of outages
	surveys bool // the command is there to examine the site, so it reads a cloud's quotas unless told not to
}

func execute(ctx context.Context, args []string, a *app) int {
	a.console = newConsole(a.stdout, a.stderr)
	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...))
	parsed := false
	root.PersistentPreRunE = func(*cobra.Command, []string) error {
		parsed = true
		return a.findDefaultSite()
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	a.complain(err)
	code := exitFailure
	if _, usage := errors.AsType[usageError](err); usage || !parsed {
		fmt.Fprintf(a.stderr, "Try \"%s --help\".\n", cmd.CommandPath())
		code = exitUsage
	}
	if cmd.Name() == "run" {
		code = exitNotRun
	}
	return code
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "muster",
		Short: "Check, run and follow jobs on Slurm, PBS, Google Batch or this machine",
		Long: `Check, run and follow jobs on Slurm, PBS, Google Batch or this machine.

--on, or MUSTER_ON, says where:
  local:                                this machine (the default)
  slurm:  torque:  pbspro:  pbs:        the cluster that you are logged in to
  slurm://me@login?queue=gpu            a cluster behind ssh
  googlebatch://project/region          Google Batch
  NAME                                  a site of "muster sites"`,
		Example: `  muster check jobs/*.sbatch
  muster --on slurm: run --gpus 1 --time 3h -- python train.py
  muster --on torque: plan train.sbatch
  muster run --tasks wells.txt -- ./measure`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = build.Main.Version
	}
	root.SetFlagErrorFunc(explainFlag)
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)

	flags := root.PersistentFlags()
	flags.Var(into(&a.on, "SITE", named), "on", "a URL or a site's name (default: $MUSTER_ON, the default site, or local:)")
	flags.Var(into(&a.inventoryFile, "FILE", named), "inventory", `check jobs against a saved "muster inventory --json"`)
	flags.BoolVarP(&a.verbose, "verbose", "v", false, "log submits, outages and retries")

	addGroup(root, "Before a job", a.doctorCommand(), a.sitesCommand(), a.inventoryCommand(), a.checkCommand(), a.planCommand())
	addGroup(root, "Start a job", a.runCommand(), a.submitCommand(), a.shellCommand())
	addGroup(root, "Follow a job", a.statusCommand(), a.logsCommand(), a.fetchCommand(), a.usageCommand(), a.signalCommand(), a.cancelCommand(), a.forgetCommand())
	root.AddCommand(a.keeperCommand())
	for _, cmd := range append(root.Commands(), root) {
		for _, flag := range []string{"on", "fallback"} {
			_ = cmd.RegisterFlagCompletionFunc(flag, a.completeSites) // It fails where the command has no such flag.
		}
	}
	return root
}

func (a *app) offerJSON(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&a.json, "json", false, "print JSON, for programs")
}

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

func (a *app) checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check {FILE... | -- sbatch|salloc|srun|qsub OPTION...}",
		Short: "Find what is wrong with job scripts, before the scheduler does",
		Long: `Find what the scheduler would refuse, silently ignore or leave waiting for ever.

Each problem is printed as "file:line: message", and any makes the exit code 1.
Unless --on or MUSTER_ON says where, a script is checked for the scheduler that
it was written for: against --inventory, or the live site if there is one here.`,
		Example: `  muster check jobs/*.sbatch
  muster check --inventory cluster.json jobs/*.pbs
  muster check -- qsub -l gpus=4:gtxtitan:docker:shared`,
	}
	f := &jobFlags{cmd: cmd}
	f.addSyntax()
	a.offerJSON(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		files, command := splitAtDash(cmd, args)
		if !isSubmitter(command) {
			files, command = args, nil
		}
		if len(files)+len(command) == 0 {
			return usagef("nothing to check: give FILEs, or -- and an sbatch or qsub command")
		}
		c := checker{app: a, syntax: f.syntax, sites: map[string]site{}, found: problems{}}
		defer c.close()
		if err := c.checkAll(cmd.Context(), files, command); err != nil {
			return err
		}
		return c.report(len(files) + min(len(command), 1))
	}
	return cmd
}

type checker struct {
	*app
	syntax string
	sites  map[string]site // by URL
	found  problems
}

func (c *checker) site(ctx context.Context, where string) (site, error) {
	if s, ok := c.sites[where]; ok {
		return s, nil
	}
	s, err := c.open(where)
	if err == nil && s.inventory == nil && (s.scheme == slurmSyntax || isPBS(s.scheme)) {
		s, err = c.survey(ctx, s)
	}
	if err == nil {
		c.sites[where] = s
	}
	return s, err
}

// survey replaces a cluster's executor with one that has its inventory, so that a hundred bad scripts cost the
// scheduler one look. A cluster that was asked for and does not answer must not pass for a clean check.
func (c *checker) survey(ctx context.Context, s site) (site, error) {
	defer s.Close()
	inv, err := s.Inventory(ctx)
	if err != nil && c.chosenURL() != "" && (s.remote || !errors.Is(err, exec.ErrNotFound)) {
		return site{}, err
	}
	if err != nil {
		c.found = append(c.found, problem{
			Kind: noteKind, Problem: "no " + s.scheme + " cluster answers here, so queues and nodes are not checked", Hint: "give --inventory, or a login node in --on",
		})
	}
	return c.openWith(s.url, &inv)
}

func (c *checker) close() {
	for _, s := range c.sites {
		s.Close()
	}
}

// checkAll fails only if it cannot check at all.
func (c *checker) checkAll(ctx context.Context, files, command []string) error {
	var backend string
	if where := c.chosenURL(); where != "" {
		s, err := c.site(ctx, where)
		if err != nil {
			return err
		}
		backend = s.backend(ctx)
	}
	for _, name := range files {
		src, err := c.readSource(name, c.syntax, backend)
		c.found = append(c.found, src.savedForWindows()...)
		if err == nil && src.syntax == "" && !isJSON(name) {
			c.found = append(c.found, problem{File: name, Kind: noteKind, Problem: "has no #SBATCH or #PBS line"})
		}
		if err := c.check(ctx, src, err); err != nil {
			return err
		}
	}
	if len(command) == 0 {
		return nil
	}
	src, err := submitterSource(command, c.syntax, backend)
	src.file = command[0]
	if script := src.job.Command; err == nil && filepath.Base(src.file) != "srun" && filepath.Base(src.file) != "salloc" && len(script) > 0 && !isMissing(script[0]) {
		c.found = append(c.found, problem{File: src.file, Kind: noteKind, Problem: script[0] + " is not read", Hint: "check it by itself"})
	}
	return c.check(ctx, src, inFile(src.file, err))
}

func (c *checker) check(ctx context.Context, src source, parseErr error) error {
	if parseErr != nil {
		c.found = append(c.found, problemsOf(parseErr)...)
		return nil
	}
	c.found = append(c.found, src.switchedOff()...)
	// An inventory is a cluster's, whatever the job was written for.
	own := src.syntax
	if own == "" && c.inventoryFile != "" {
		own = slurmSyntax
	}
	s, err := c.site(ctx, cmp.Or(c.chosenURL(), cmp.Or(own, localBackend)+":"))
	if err != nil {
		return err
	}
	if s.inventory != nil && s.scheme == slurmSyntax {
		if err := src.refusedBy(s.inventory.Release); err != nil {
			c.found = append(c.found, problemsOf(err)...)
			return nil
		}
	}
	if err := src.supplySubmitDir(s, s.backend(ctx)); err != nil {
		return err
	}
	src.job.InheritEnv = src.job.InheritEnv && s.canInheritEnv(ctx, src.job.Image)
	plan, err := s.Plan(ctx, src.job)
	c.found = append(c.found, problemsOf(src.locate(err))...)
	if s.scheme == localBackend {
		plan.Notes = src.foreignOptions(localBackend) // its own are the same for every job
	}
	for _, note := range slices.Concat(plan.Notes, src.foreignWords(s.backend(ctx))) {
		// That the scheduler is not installed here is no news about the script.
		if !strings.Contains(note, exec.ErrNotFound.Error()) {
			c.found = append(c.found, problem{File: src.file, Kind: noteKind, Problem: note})
		}
	}
	return nil
}

func (c *checker) report(checked int) error {
	errs := 0
	for _, p := range c.found {
		if p.Kind != noteKind {
			errs++
		}
		if !c.json {
			fmt.Fprintln(c.stdout, printableLines(p.String()))
		}
	}
	if c.json {
		if err := c.printJSON(c.found); err != nil {
			return err
		}
	} else {
		fmt.Fprintf(c.stderr, "%s in %s\n", plural(errs, "problem"), plural(checked, "job"))
	}
	if errs > 0 {
		return exitCode(exitFailure)
	}
	return nil
}

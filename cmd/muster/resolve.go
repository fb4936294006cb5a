package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/series"
)

// shortestPrefix keeps a slip of the hand from naming a job.
const shortestPrefix = 4

const jobNaming = `A JOB is an ID or its first few letters, a --key, or the scheduler's own number.
A key stands for its work through all retries, and with --fallback at those sites too.
JOB.N is the job's task N, from 0.`

// sites are the chosen one, and then the fallbacks.
type sites []site

func (all sites) executors() []executor.Executor {
	on := make([]executor.Executor, len(all))
	for i, s := range all {
		on[i] = s
	}
	return on
}

// offerFallbacks adds --fallback to a command that follows jobs, and returns a withSite that opens those too.
func (a *app) offerFallbacks(cmd *cobra.Command) func(do func(sites) error) error {
	var urls []string
	cmd.Flags().Var(onto(&urls, "SITE"), "fallback", "where else a key's work may have gone (repeatable)")
	return func(do func(sites) error) error {
		return a.withSite(func(first site) error {
			all := sites{first}
			for _, where := range urls {
				s, err := a.open(where)
				if err != nil {
					return err
				}
				defer s.Close()
				all = append(all, s)
			}
			return do(all)
		})
	}
}

// A target is what a JOB stands for.
type target struct {
	name string      // the JOB
	id   executor.ID // for a key, the latest attempt, or the latest that has the task
	at   int         // the index of its site

	key      string           // if the JOB was the key of a whole job
	attempts []series.Attempt // of that key
}

// resolve turns what people call jobs into targets. Only a prefix or a scheduler's number costs a listing.
func (all sites) resolve(ctx context.Context, names []string) (targets []target, err error) {
	var jobs []executor.Status
	var listed bool
	var errs []error
	for _, name := range names {
		t, found := all.resolveExact(ctx, name)
		if !found && !listed {
			if jobs, err = all[0].list(ctx, executor.Filter{}); err != nil && len(jobs) == 0 {
				return targets, err
			}
			listed = true
		}
		if !found {
			if t.id, err = resolveAmong(jobs, name); err != nil {
				errs = append(errs, err)
				continue
			}
		}
		t.name = name
		targets = append(targets, t)
	}
	return targets, errors.Join(errs...)
}

// resolveExact finds a whole ID, a key, or a task of a key.
func (all sites) resolveExact(ctx context.Context, name string) (target, bool) {
	if isWholeID(name) {
		return target{id: executor.ID(name)}, true
	}
	if attempts := series.Walk(ctx, name, all.executors()); len(attempts) > 0 {
		last := attempts[len(attempts)-1]
		return target{id: last.Status.ID, at: last.Executor, key: name, attempts: attempts}, true
	}
	dot := strings.LastIndexByte(name, '.')
	_, task := executor.ID(name[max(dot, 0):]).Split()
	if task < 0 {
		return target{}, false
	}
	for i, a := range slices.Backward(series.Walk(ctx, name[:dot], all.executors())) {
		id := a.Status.ID.Task(task)
		if _, err := all[a.Executor].Status(ctx, id); i == 0 || !errors.Is(err, executor.ErrNotFound) {
			return target{id: id, at: a.Executor}, true
		}
	}
	return target{}, false
}

// idsAt returns the IDs of the targets at one site.
func idsAt(at int, targets []target) (ids []executor.ID) {
	for _, t := range targets {
		if t.at == at {
			ids = append(ids, t.id)
		}
	}
	return ids
}

func isWholeID(name string) bool {
	job, _ := executor.ID(name).Split()
	return len(job) == len(executor.IDFor("")) && strings.ContainsAny(name[:1], "kr") &&
		strings.Trim(string(job), "abcdefghijklmnopqrstuvwxyz234567") == ""
}

func resolveAmong(jobs []executor.Status, name string) (executor.ID, error) {
	found, task := matching(jobs, name), -1
	if len(found) == 0 {
		var job executor.ID
		job, task = executor.ID(name).Split()
		found = matching(jobs, string(job))
	}
	switch {
	case len(found) == 0:
		return "", fmt.Errorf(`%q: %w: "muster status" lists those at this --on`, name, executor.ErrNotFound)
	case len(found) > 1:
		return "", fmt.Errorf("%q could be %s or %s: give more of the ID", name, found[0], found[1])
	case task >= 0:
		return found[0].Task(task), nil
	}
	return found[0], nil
}

func matching(jobs []executor.Status, name string) []executor.ID {
	var ids []executor.ID
	for _, job := range jobs {
		native := slices.ContainsFunc(job.NativeIDs, func(id string) bool { return id == name || strings.HasPrefix(id, name+".") })
		if name != "" && (native || job.Key == name || (len(name) >= shortestPrefix && strings.HasPrefix(string(job.ID), name))) {
			ids = append(ids, job.ID)
		}
	}
	return ids
}

// list returns what it can, and the errors of the rest.
func (s site) list(ctx context.Context, f executor.Filter) ([]executor.Status, error) {
	return collect(s.List(ctx, f))
}

func (a *app) completeJobs(cmd *cobra.Command, _ []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Second)
	defer cancel()
	var choices []cobra.Completion
	// A shell that is completing has nowhere to show an error.
	_ = a.withSite(func(s site) error {
		jobs, err := s.list(ctx, executor.Filter{})
		for _, job := range jobs {
			if strings.HasPrefix(string(job.ID), prefix) {
				choices = append(choices, cobra.CompletionWithDesc(string(job.ID), printable(string(job.State)+" "+job.Name)))
			}
		}
		return err
	})
	return choices, cobra.ShellCompDirectiveNoFileComp
}

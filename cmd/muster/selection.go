package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

var states = []string{
	string(executor.Pending), string(executor.Running), string(executor.Succeeded), string(executor.Failed), string(executor.Canceled),
}

// A selection is what the flags say that choose among jobs.
type selection struct {
	executor.Filter
	name        string
	since       time.Time // of their submission
	endedBefore time.Time
}

func addSelectionFlags(cmd *cobra.Command) *selection {
	s, flags := &selection{}, cmd.Flags()
	flags.Var(parsedValue{"STATES", func(list string) error {
		names, err := someOf(states)(list)
		for _, name := range names {
			s.States = append(s.States, executor.State(name))
		}
		return err
	}}, "state", "only jobs in these states, such as pending,running")
	flags.Var(parsedValue{"NAME=VALUE", func(text string) error {
		p, err := parsePair(text)
		s.Labels = p.into(s.Labels)
		return err
	}}, "label", "only jobs with this label (repeatable)")
	flags.Var(into(&s.name, "NAME", named), "name", "only jobs with this name")
	flags.Var(into(&s.since, "WHEN", parseMoment), "since", "only jobs submitted since then, such as 2h, 3d or 2030-01-31")
	flags.Var(into(&s.endedBefore, "WHEN", parseMoment), "older-than", "only jobs that ended before then, such as 30d")
	completeWith(cmd, "state", states...)
	return s
}

// parseMoment reads a local date, or how long ago something was.
func parseMoment(text string) (time.Time, error) {
	for _, layout := range []string{time.DateOnly, time.DateTime, "2006-01-02 15:04", minuteLayout, time.RFC3339} {
		if moment, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return moment, nil
		}
	}
	ago, err := resources.ParseWalltime(text)
	if err != nil {
		return time.Time{}, errors.New("write how long ago, as in 90m or 30d, or a date, as in 2030-01-31")
	}
	return time.Now().Add(-ago), nil
}

func (s selection) narrows() bool {
	return len(s.States)+len(s.Labels)+len(s.name) > 0 || !s.since.IsZero() || !s.endedBefore.IsZero()
}

// rejects goes by all but the labels, which every listing applies.
func (s selection) rejects(job executor.Status) bool {
	return (len(s.States) > 0 && !slices.Contains(s.States, job.State)) || (s.name != "" && job.Name != s.name) ||
		job.Submitted.Before(s.since) || (!s.endedBefore.IsZero() && (!job.State.Done() || !job.Ended.Before(s.endedBefore)))
}

func (s selection) at(ctx context.Context, where site) ([]executor.Status, error) {
	jobs, err := where.list(ctx, s.Filter)
	return slices.DeleteFunc(jobs, s.rejects), err
}

package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
	"github.com/muster/muster/retry"
)

type retryFlags struct {
	cmd       *cobra.Command
	policy    retry.Policy
	retries   int
	causes    []string
	fallbacks []string
}

// retriable is every failure that another attempt might not meet. Who asks for retries expects them.
var retriable = []string{
	string(executor.Exited), string(executor.Preempted), string(executor.NodeFailure), string(executor.Lost),
	string(executor.Quota), string(executor.Capacity), string(executor.OutOfMemory), string(executor.TimedOut),
	string(executor.MissingOutput),
}

func addRetryFlags(cmd *cobra.Command) *retryFlags {
	r := &retryFlags{cmd: cmd}
	flags := cmd.Flags()
	flags.Var(into(&r.retries, "N", count), "retries", "run what failed again, up to N times")
	flags.Var(into(&r.causes, "CAUSES", someOf(retriable)), "retry-on", "retry only these: "+strings.Join(retriable, ", "))
	flags.Var(into(&r.policy.Backoff, "TIME", resources.ParseWalltime), "backoff", "pause before the first retry; it doubles")
	flags.Var(into(&r.policy.MaxMemory, "SIZE", resources.ParseBytes), "max-memory", "when memory runs out, retry with double, up to this")
	flags.Var(into(&r.policy.MaxWalltime, "TIME", resources.ParseWalltime), "max-time", "when time runs out, retry with double, up to this")
	flags.Var(onto(&r.fallbacks, "SITE"), "fallback", "where to run if those before cannot (repeatable)")
	flags.Var(into(&r.policy.MaxWait, "TIME", resources.ParseWalltime), "max-wait", "move to the next fallback after waiting this long")
	flags.BoolVar(&r.policy.AvoidFailedNodes, "avoid-failed-nodes", false, "retry on other nodes than one that has failed")
	flags.BoolVar(&r.policy.Again, "again", false, "with --key, run again what failed last time")
	flags.BoolVar(&r.policy.Continue, "continue", false, "with --key, run again what Ctrl-C or a crash interrupted")
	completeWith(cmd, "retry-on", retriable...)
	section(cmd, "Retries")
	return r
}

// wanted reports whether any of the flags was given.
func (r *retryFlags) wanted() bool {
	return r.retries > 0 || r.policy.Again || r.policy.Continue || len(r.fallbacks) > 0 || r.policy.MaxWait > 0 || r.policy.Backoff > 0 || r.impliesRetries()
}

func (r *retryFlags) impliesRetries() bool {
	return len(r.causes) > 0 || r.policy.AvoidFailedNodes || r.policy.MaxMemory > 0 || r.policy.MaxWalltime > 0 || len(r.fallbacks) > 0
}

func (r *retryFlags) policyFor(job executor.Job) (retry.Policy, error) {
	p, counted := r.policy, r.cmd.Flags().Changed("retries")
	switch {
	case p.MaxWait > 0 && len(r.fallbacks) == 0:
		return p, usagef("--max-wait needs a --fallback to move to")
	case p.Again && job.Key == "":
		return p, usagef("--again needs the --key of the earlier run")
	case p.Continue && job.Key == "":
		return p, usagef("--continue needs the --key of the earlier run")
	case p.Backoff > 0 && !counted && !r.impliesRetries():
		return p, usagef("--backoff needs --retries")
	}
	if counted || !r.impliesRetries() {
		p.Attempts = r.retries + 1
	}
	causes := r.causes
	if causes == nil && counted {
		causes = retriable
	}
	for _, cause := range causes {
		p.On = append(p.On, executor.Cause(cause))
	}
	return p, nil
}

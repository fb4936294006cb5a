package executortest

import (
	"context"
	"crypto/rand"
	"runtime/pprof"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/executor"
)

// Suite tells [Conformance] how to reach a backend and what to expect of it. Only Open must be set.
type Suite struct {
	// Open returns a new executor, which the suite closes. The suite sets the site's Namespace and Setup; Open may
	// add the rest. All the executors reach the same scheduler and the same records, as a program's successive runs
	// would, so start any server before calling Conformance. Open is called concurrently.
	Open func(site executor.Site) (executor.Executor, error)

	// Require says which features must work; only its booleans count. Any other must either work or be refused by
	// name with resources.ErrUnsupported, and then its checks are skipped.
	Require executor.Capabilities

	// Dir is a directory that both the test and its jobs can write. Empty means a temporary one.
	Dir string

	NoSharedFiles bool // jobs see none of the test's files, so the checks that need Dir are skipped
	NoTaskCancel  bool // Cancel may refuse the ID of a single task with resources.ErrUnsupported
	LineLogs      bool // output is kept as lines of text, not byte for byte
	PlanShowsEnv  bool // Plan.Native is the very document that the scheduler takes, values of Env included
	CloseEndsJobs bool // jobs belong to the executor that submitted them, as on the local backend
	LifeCycleOnly bool // leave out the second tier

	Parallel int           // checks running at once, whatever go test's -parallel; 0 means 12
	Timeout  time.Duration // for one check, time in the queue included; 0 means 2 minutes
}

// Conformance checks that a backend keeps the promises of package executor. Its subtests come in two tiers.
// LifeCycle covers states, keys, logs, tasks, dependencies and the like, and the [Fake] passes it too. Processes
// covers what real processes receive and do: hostile text, variables, signals, ranks, and what is left afterwards.
//
// It submits about 200 small jobs, which need a POSIX shell and its usual utilities, one core or two, 128 MiB and
// five minutes of walltime. No job waits for another to be running, so a scheduler of any size will do. Each check
// has a namespace of its own, and cancels and forgets its jobs. A goroutine that outlives Close fails the run, as
// does, on Linux, a process on this machine that outlives its job. While it runs, the process has three extra
// environment variables, with random names.
func Conformance(t *testing.T, s Suite) {
	t.Helper()
	if s.Open == nil {
		t.Fatal("executortest: Suite.Open is nil")
	}
	if s.Parallel <= 0 {
		s.Parallel = 12
	}
	if s.Timeout <= 0 {
		s.Timeout = 2 * time.Minute
	}
	r := &suiteRun{Suite: s, token: rand.Text()}
	r.setCanaries(t)

	// This one goes first and alone: it spares a broken backend a wall of time-outs, and it lets a connection that
	// the executors share start its goroutines before they would count as leaked.
	if !r.run(t, check{name: "LifeCycle/Success", run: checkSuccess}) {
		t.Fatal("the simplest job failed, so the other checks were not run")
	}

	checks := inTier("LifeCycle", jobChecks, placeChecks, keyChecks, observerChecks, taskChecks, afterChecks, resumeChecks)
	if !s.LifeCycleOnly {
		checks = append(inTier("Processes", endingChecks, supervisionChecks, rankChecks, textChecks, environmentChecks, usageChecks, fileChecks), checks...)
	}
	// t.Parallel would allow only as many checks as there are cores, though they do little but wait.
	var group errgroup.Group
	group.SetLimit(s.Parallel)
	for _, c := range checks {
		group.Go(func() error {
			pprof.Do(t.Context(), pprof.Labels(goroutineLabel, r.token), func(context.Context) { r.run(t, c) })
			return nil
		})
	}
	_ = group.Wait() // failures are reported through t
	checkNoGoroutines(t, r.token)
}

// suiteRun is one call of Conformance.
type suiteRun struct {
	Suite
	token string // tells this run's goroutines and variables from those of any other
}

// check is one subtest.
type check struct {
	name string
	uses []feature // what the backend may refuse, unless the Suite requires it
	run  func(*checkContext)
}

func inTier(tier string, groups ...[]check) []check {
	checks := slices.Concat(groups...)
	for i := range checks {
		checks[i].name = tier + "/" + checks[i].name
	}
	return checks
}

func (r *suiteRun) run(t *testing.T, c check) bool {
	return t.Run(c.name, func(t *testing.T) { c.run(newCheckContext(t, r, c.uses)) })
}

// feature is something that a backend need not have.
type feature struct {
	names    []string // a refusal names one of these
	required func(executor.Capabilities) bool
}

var (
	useInheritEnv  = feature{[]string{"InheritEnv"}, func(c executor.Capabilities) bool { return c.InheritEnv }}
	useOutputFiles = feature{[]string{"Stdout", "Stderr"}, func(c executor.Capabilities) bool { return c.OutputFiles }}
	useMultiNode   = feature{[]string{"Nodes"}, func(c executor.Capabilities) bool { return c.MultiNode }}
	useRanks       = feature{[]string{"Ranks", "PPN"}, func(c executor.Capabilities) bool { return c.Ranks }}
	useEachRank    = feature{[]string{"EachRank"}, func(c executor.Capabilities) bool { return c.EachRank }}
	useTasks       = feature{[]string{"Tasks", "Only", "Pack"}, func(c executor.Capabilities) bool { return c.Tasks }}
	useAfter       = feature{[]string{"After"}, func(c executor.Capabilities) bool { return c.After }}
	useResume      = feature{[]string{"Resume"}, func(c executor.Capabilities) bool { return c.Resume }}
	useGrace       = feature{[]string{"Grace"}, func(c executor.Capabilities) bool { return c.Grace }}
	useSignal      = feature{[]string{"Signal", "signal"}, func(c executor.Capabilities) bool { return c.Signal }}
	useAvoidNodes  = feature{[]string{"AvoidNodes"}, func(c executor.Capabilities) bool { return c.AvoidNodes }}
	useFiles       = feature{[]string{"Inputs", "Outputs"}, func(c executor.Capabilities) bool { return c.Files }}
	useSetup       = feature{[]string{"Setup"}, func(executor.Capabilities) bool { return false }}
)

// Package slurmtest gives a test a private, real Slurm on loopback.
//
// It needs Linux, a host name that resolves to loopback, and Slurm's and munge's programs (on Debian: slurmctld,
// slurmd, slurm-client and munge), but no root, no configuration and no running service. The cluster's hardware is
// fictional, and its jobs run unconfined on this machine as the current user:
//
//	partition      node  CPUs  memory     disk        GPUs          features
//	cpu (default)  c1    16    64000 MiB  100000 MiB                intel, ib
//	               c2    16    64000 MiB                            amd, ib
//	gpu            g1    8     32000 MiB              4 x gtx680    intel, gtx680
//	               g2    8     32000 MiB              4 x gtxtitan  intel, gtxtitan
//
// Both partitions allow 3 hours.
package slurmtest

import (
	"testing"

	"github.com/muster/muster/backends/slurm"
	"github.com/muster/muster/internal/testing/slurmlab"
)

// Start starts a cluster, which takes under a second, and returns the options that reach it and no other cluster,
// whatever the environment says. Options.Env points Slurm's own commands at it too.
//
// The cluster, its jobs and its files go when the test ends, or when the test binary dies. To that end each daemon
// runs under a copy of the binary, in which no test and no main function runs. Several clusters may run at once.
//
// Where none can run, Start skips the test with the reason, or fails it if MUSTER_REQUIRE_TOOLS=1.
func Start(t testing.TB) slurm.Options {
	t.Helper()
	return slurmlab.New(t, slurmlab.Config{}).Options()
}

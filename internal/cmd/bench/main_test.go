//go:build linux

package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/internal/testing/slurmlab"
	"github.com/muster/muster/internal/testing/testtool"
)

func TestEveryRowAtASmallSize(t *testing.T) {
	testtool.Require(t, "dash", "xargs")
	var out strings.Builder
	slurmlab.Check(t, run(t.Context(), strings.Fields("-tasks 5 -jobs 10 -sizes 4,16 -rounds 1 -shells dash -poll 250ms"), &out))
	for _, row := range []string{
		`muster, with a StateDir +[\d.]+ +[\d.]+`,
		`muster, dash( +[\d.]+){2} +[1-9]\d* +[1-9]\d*( +[\d.]+){3}`,
		`xargs( +[\d.]+){2} +[1-9]\d* +1 +1\.000 .*`,
		`sbatch( +[\d.]+){2} +[1-9]\d+ +5 .*`,
		`arrays( +[\d.]+){2} +[1-9]\d* +5 .*`,
		`muster, dash +16 .*`,
		`pool, dash, 50 jobs( +[\d.]+){4}`,
		`One job, .* at worst.`,
		`10 jobs of 1 to 4 cores .*`,
	} {
		assert.Regexp(t, "(?m)^"+row+"$", out.String())
	}
}

func TestLostAndRepeatedTasksAreCaught(t *testing.T) {
	trial := trial{dir: t.TempDir(), tasks: 3}
	for ran, want := range map[string]string{"0\n2\n": "task 1 ran 0 times", "2\n0\n1\n2\n": "task 2 ran 2 times"} {
		require.NoError(t, os.WriteFile(trial.path("ran"), []byte(ran), 0o600))
		assert.EqualError(t, trial.checkEachRanOnce(), want)
	}
}

func TestBadFlags(t *testing.T) {
	for _, args := range []string{"-rows xarg", "-sizes 1,x", "-rounds 0", "xargs"} {
		_, err := parse(strings.Fields(args))
		assert.Error(t, err, args)
	}
}

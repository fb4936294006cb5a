package pbs

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster"
	"github.com/muster/muster/internal/cluster/record"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/resources"
)

func batchFor(t *testing.T, d Dialect) cluster.Submission {
	t.Helper()
	r, err := rendering(t, d, executor.Job{})
	require.NoError(t, err)
	return cluster.Submission{Native: record.Native{Tag: "tag"}, Options: r.Options, Elements: 1}
}

func submitAnswered(t *testing.T, d Dialect, answer host.Output) (string, error) {
	t.Helper()
	s, _ := cannedServer(t, d, map[string]host.Output{"qsub": answer})
	return s.Submit(t.Context(), batchFor(t, d))
}

func TestSubmitFindsTheID(t *testing.T) {
	for stdout, want := range map[string]string{
		"6058223.head.example.org\n": "6058223", "12[].head\n": "12[]", "12\r\n": "12", "12.10.0.0.1\n": "12",
		"This job will cost 300 units\n12.head\nBalance:\n1500.25\n": "12",
		"Balance:\n1500\n12.head\n40\n":                              "12",
	} {
		id, err := submitAnswered(t, Torque, host.Output{Stdout: stdout, Stderr: "filter: 99\n"})
		require.NoError(t, err)
		assert.Equal(t, want, id, "%q", stdout)
	}
}

func TestAnUnclearSubmitMayHaveWorked(t *testing.T) {
	inBothDialects(t, func(t *testing.T, d Dialect) {
		full := allRecorded(t, d, "submit-queue-limit", "qsub")
		down := allRecorded(t, d, "server-down", "qsub")
		for _, answer := range []host.Output{
			down[1], full[len(full)-1], {}, {Stdout: "Welcome\n"}, {ExitCode: 137},
			{Stderr: "qsub: End of File\n", ExitCode: 1}, {Stderr: "*** stack smashing detected ***\n", ExitCode: 134},
			recorded(t, Torque, "submit-rejected", "qsub -W depend=afterok:99999"),
		} {
			_, err := submitAnswered(t, d, answer)
			assert.ErrorIs(t, err, executor.ErrUnavailable, "%+v", answer)
		}
	})
}

func TestARefusalNamesTheField(t *testing.T) {
	inBothDialects(t, func(t *testing.T, d Dialect) {
		for command, field := range map[string]string{
			"qsub -q nosuch": "Queue", "qsub -q off": "Queue", "qsub -q small": "Resources", "qsub -l foo=1": "Resources",
			map[Dialect]string{Torque: "qsub -t 0-200000", Pro: "qsub -J 0-10000"}[d]: "Tasks",
		} {
			answer := recorded(t, d, "submit-rejected", command)
			_, err := submitAnswered(t, d, answer)
			requireRefusal(t, err, resources.ErrUnsatisfiable, field, strings.TrimSpace(answer.Stderr))
		}
		for _, answer := range allRecorded(t, d, "submit-rejected", "qsub") {
			if answer.ExitCode != 0 && !strings.Contains(answer.Stderr, "Invalid Job Dependency") {
				_, err := submitAnswered(t, d, answer)
				require.ErrorAs(t, err, new(*resources.Error))
				assert.NotContains(t, err.Error(), "usage")
			}
		}
	})
}

func TestNothingIsSubmittedInTheWrongDialect(t *testing.T) {
	s, session := cannedServer(t, Torque, nil)
	_, err := s.Submit(t.Context(), batchFor(t, Pro))
	requireRefusal(t, err, resources.ErrInvalid, "Options.Dialect")
	assert.Equal(t, []string{"qstat --version"}, session.calls)

	s, session = cannedServer(t, Torque, nil)
	s.configured = Pro
	_, err = s.Submit(t.Context(), batchFor(t, Pro))
	requireRefusal(t, err, resources.ErrInvalid, "Options.Dialect", `belongs to "torque"`)
	assert.Equal(t, []string{"qstat --version"}, session.calls)
}

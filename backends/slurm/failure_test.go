package slurm

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/resources"
)

const submissionFailed = "sbatch: error: Batch job submission failed: "

func TestSubmissionAmongBanners(t *testing.T) {
	for stdout, want := range map[string]string{
		"1556425\n":       "1556425",
		"3969755;alpha\n": "3969755;alpha",
		"Your job will be billed 12 hours to 4711\nSubmitted batch job 1556425\n": "1556425",
		"Submitted batch job 3969755 on cluster alpha\n":                          "3969755;alpha",
		"Hours left:\n1200\nSubmitted batch job 17\nGoodbye 2\n":                  "17",
		"Maintenance on 2027-01-04\r\n17\r\n":                                     "17",
	} {
		id, err := readSubmission(host.Output{Stdout: stdout, Stderr: "sbatch: Warning: 99\n"})
		require.NoError(t, err, stdout)
		assert.Equal(t, want, id)
	}
	id, err := readSubmission(host.Output{Stdout: "Submitted batch job 5\n", Stderr: "billing: no such file\n", ExitCode: 1})
	require.NoError(t, err, "a wrapper may fail after the job is in")
	assert.Equal(t, "5", id)
}

func TestDoubtfulSubmissionsAreUnavailable(t *testing.T) {
	outputs := []host.Output{
		{},
		{Stdout: "Hours left:\n1200\n17\n"},
		{ExitCode: 137},
		{ExitCode: 1, Stderr: "sbatch: error: QOSMaxSubmitJobPerUserLimit\n" + submissionFailed + "Job violates accounting/QOS policy"},
	}
	for _, words := range []string{
		"Socket timed out on send/recv operation", "Unable to contact slurm controller (connect failure)",
		"Zero Bytes were transmitted or received", "Protocol authentication error", "Resource temporarily unavailable",
		"Slurm backup controller in standby mode", "Rate limit exceeded, please retry later", "Unexpected message received",
		"Unable to create job record, try again", "Connection reset by peer", "Invalid authentication credential",
		"MaxJobCount limit reached", "Connection rejected by handler", "Connection forced closed by quiesce timeout",
		"Connection timed out reading", "Authentication credential expired",
	} {
		outputs = append(outputs, host.Output{ExitCode: 1, Stderr: submissionFailed + words + "\n"})
	}
	for _, out := range outputs {
		_, err := readSubmission(out)
		assert.ErrorIs(t, err, executor.ErrUnavailable, "%+v", out)
	}
}

func TestRefusalsNameTheField(t *testing.T) {
	const noSuchNode = submissionFailed + "Requested node configuration is not available"
	for stderr, field := range map[string]string{
		noSuchNode: "Resources",
		"sbatch: error: CPU count per node can not be satisfied\n" + noSuchNode:                    "PPN",
		"sbatch: error: Memory specification can not be satisfied\n" + noSuchNode:                  "Memory",
		"sbatch: error: Temporary disk specification can not be satisfied\n" + noSuchNode:          "Disk",
		"sbatch: error: Invalid generic resource (gres) specification":                             "GPU",
		"sbatch: unrecognized option '--bogus'":                                                    nativeField,
		"If this fails, try again later\n" + submissionFailed + "Invalid feature specification":    "Features",
		submissionFailed + "Invalid account or account/partition combination specified":            "Account",
		submissionFailed + "Requested time limit is invalid (missing or exceeds some limit)":       "Walltime",
		submissionFailed + "Node count specification invalid":                                      "Nodes",
		submissionFailed + "Required partition not available (inactive or drain)":                  "Queue",
		"sbatch: error: This site wants a project code\n" + submissionFailed + "Unspecified error": "",
	} {
		_, err := readSubmission(host.Output{ExitCode: 1, Stdout: "1200\n", Stderr: stderr})
		var refusal *resources.Error
		require.ErrorAs(t, err, &refusal, stderr)
		assert.Equal(t, field, refusal.Field, stderr)
		assert.Contains(t, refusal.Problem, stderr[len(stderr)-15:])
	}
}

func TestBrokenClientIsNoRefusal(t *testing.T) {
	for _, out := range []host.Output{
		{ExitCode: 127, Stderr: "/opt/bin/sbatch: line 3: /usr/bin/sbatch: No such file or directory"},
		{ExitCode: 1, Stderr: "sbatch: fatal: Unable to process configuration file"},
		{ExitCode: 1, Stderr: submissionFailed + "Incompatible versions of client and server code"},
	} {
		_, err := readSubmission(out)
		assert.ErrorContains(t, err, out.Stderr[len(out.Stderr)-15:])
		assert.NotErrorIs(t, err, executor.ErrUnavailable)
		assert.NotErrorAs(t, err, new(*resources.Error))
	}
}

func TestCancelErrorsAreJudgedByTheirWords(t *testing.T) {
	const prefix = "scancel: error: Kill job error on job id 1: "
	assert.ErrorIs(t, commandError("scancel", host.Output{ExitCode: 140, Stderr: prefix + "Socket timed out on send/recv operation"}), executor.ErrUnavailable)
	denied := commandError("scancel", host.Output{ExitCode: 140, Stderr: prefix + "Access/permission denied"})
	assert.ErrorContains(t, denied, "permission denied")
	assert.NotErrorIs(t, denied, executor.ErrUnavailable)
}

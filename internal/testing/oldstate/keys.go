package oldstate

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/pbs"
	"github.com/muster/muster/backends/slurm"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
	"github.com/muster/muster/retry"
)

// Work is a call of retry.Run, and what came of it.
type Work struct {
	Job      executor.Job
	Policy   retry.Policy
	Attempts int
	State    executor.State
}

// unlessFirst is shell that goes on to what follows only in the key's first attempt.
func unlessFirst(key string) string {
	return "[ $MUSTER_JOB_ID != " + string(executor.IDFor(key)) + " ] || "
}

// Retried returns work whose attempts have each kind of label: plain, with a raised request, and with some tasks.
func Retried() []Work {
	onExit := retry.Policy{Attempts: 2, On: []executor.Cause{executor.Exited}}
	return []Work{
		{executor.Job{
			Key: "retried", Dir: "/", Labels: map[string]string{"sample": "7"},
			Script: "echo $MUSTER_JOB_ID; " + unlessFirst("retried") + "exit 1",
		}, onExit, 2, executor.Succeeded},
		{executor.Job{
			Key: "grown", Dir: "/", Script: unlessFirst("grown") + "exec sleep 600",
			Resources: resources.Request{Memory: 64 * resources.MiB, Walltime: 3 * time.Second},
		}, retry.Policy{MaxWalltime: time.Hour}, 2, executor.Succeeded},
		{executor.Job{
			Key: "retried pack", Dir: "/", Script: "echo task $MUSTER_TASK; " + unlessFirst("retried pack") + "exit $1",
			Tasks: exiting("0", "5", "0", "6"), Pack: executor.Pack{Slots: 2},
		}, onExit, 2, executor.Succeeded},
		{executor.Job{Key: "given up", Dir: "/", Command: []string{"false"}}, onExit, 2, executor.Failed},
	}
}

// The scripts that were parsed. What a parser makes of one is in the fingerprint of its key.
const (
	sbatchScript = `#!/bin/bash
#SBATCH --job-name=align --cpus-per-task=2
#SBATCH --mem=64M --time=5
#SBATCH --chdir=/
#SBATCH --comment=kept
echo aligned
`
	arrayScript = `#!/bin/sh
#SBATCH -a 3-7:2%2
#SBATCH -N 1 -n 1 --mem-per-cpu=32 -t 0-0:2 --export=NONE -D /
echo element $SLURM_ARRAY_TASK_ID
`
	torqueScript = `#!/bin/sh
#PBS -N call -d /
#PBS -l nodes=1:ppn=2,mem=64mb,walltime=00:05:00
#PBS -v WORD=called
echo $WORD
`
	proScript = `#!/bin/sh
#PBS -N merge
#PBS -l select=1:ncpus=2:mem=64mb -l walltime=5:00
echo merged
`
)

// Parsed returns what today's parsers make of the scripts, each under a key.
func Parsed(t testing.TB) (jobs []executor.Job) {
	t.Helper()
	for key, parse := range map[string]func() (executor.Job, error){
		"sbatch":       func() (executor.Job, error) { return slurm.ParseScript(sbatchScript) },
		"sbatch array": func() (executor.Job, error) { return slurm.ParseScript(arrayScript) },
		"torque":       func() (executor.Job, error) { return pbs.ParseScript(pbs.Torque, torqueScript) },
		"pbspro":       func() (executor.Job, error) { return pbs.ParseScript(pbs.Pro, proScript) },
	} {
		job, err := parse()
		require.NoError(t, err, key)
		job.Key = key
		jobs = append(jobs, job)
	}
	return jobs
}

// Command is a use of "muster run", and what came of it.
type Command struct {
	Args   []string // after "run"
	Stdout string   // its last line
	Code   int
}

// CommandFiles returns the files that [Commands] name, by their names.
func CommandFiles() map[string]string {
	return map[string]string{
		"align.sbatch": sbatchScript, "array.sbatch": arrayScript, "call.pbs": torqueScript, "plain.sh": "echo plain\n",
		"words.txt": "same\nsame\n",
	}
}

// Commands returns the uses of the command, which had the [CommandFiles] in its directory.
func Commands() []Command {
	return []Command{
		{[]string{"--key", "cli-sbatch", "align.sbatch"}, "aligned", 0},
		{[]string{"--key", "cli-flags", "--time", "3m", "--env", "A=b", "--label", "c=d", "align.sbatch", "--", "word"}, "aligned", 0},
		{[]string{"--key", "cli-array", "--only", "1", "array.sbatch"}, "element 5", 0},
		{[]string{"--key", "cli-torque", "call.pbs"}, "called", 0},
		{[]string{"--key", "cli-plain", "plain.sh"}, "plain", 0},
		{[]string{"--key", "cli-tasks", "--tasks", "words.txt", "--allocations", "1", "--", "echo"}, "same", 0},
		{[]string{"--key", "cli-failed", "--", "sh", "-c", "echo failed; exit 3"}, "failed", 3},
		{[]string{"--key", "cli-retried", "--retries", "1", "--", "sh", "-c", unlessFirst("cli-retried") + "exit 1; echo second"}, "second", 0},
	}
}

// CheckKeys uses an executor that was opened on format1-keys.zip.
func (k Kept) CheckKeys(t *testing.T, ex executor.Executor) {
	k.NothingRuns(t, ex, func() {
		for _, w := range Retried() {
			result, err := retry.Run(t.Context(), w.Job, w.Policy, ex)
			assert.Equal(t, w.State == executor.Succeeded, err == nil, "%s: %v", w.Job.Key, err)
			assert.Equal(t, w.State, result.Status.State, w.Job.Key)
			assert.Len(t, result.Attempts, w.Attempts, w.Job.Key)
		}
		for _, job := range Parsed(t) {
			submitAgain(t, ex, job)
		}
	})

	// Today's attempts follow on from the old ones.
	given := Retried()[3]
	given.Policy.Again = true
	result, err := retry.Run(t.Context(), given.Job, given.Policy, ex)
	require.ErrorAs(t, err, new(*executor.JobError))
	assert.Len(t, result.Attempts, 2*given.Attempts)
}

// NothingRuns checks that repeat makes no job, and leaves the kept ones as they were.
func (k Kept) NothingRuns(t *testing.T, ex executor.Executor, repeat func()) {
	k.Unchanged(t, ex)
	before := list(t, ex)
	repeat()
	assert.Equal(t, before, list(t, ex))
	k.Unchanged(t, ex)
}

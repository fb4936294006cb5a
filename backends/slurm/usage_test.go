package slurm_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/loadtest"
	"github.com/muster/muster/internal/testing/slurmlab"
	"github.com/muster/muster/internal/timespan"
)

func TestUsage(t *testing.T) {
	inEachShell(t, sharedRig, func(t *testing.T, r *rig) { loadtest.Check(t, r.ex()) })
}

func TestUsageAgreesWithSacct(t *testing.T) {
	t.Parallel()
	r := rigOn(t, slurmlab.New(t, slurmlab.Config{Accounting: true, Conf: []string{"JobAcctGatherType=jobacct_gather/linux", "JobAcctGatherFrequency=1"}}))
	s := r.ends(r.submit(loadtest.Job("")), success)
	var figures []string
	r.eventually("sacct has the step", func() bool {
		figures = strings.Split(r.run("sacct", "-nP", "--noconvert", "-j", s.NativeIDs[0]+".batch", "-o", "TotalCPU,MaxRSS,State"), "|")
		return figures[len(figures)-1] == "COMPLETED"
	})
	whole, fraction, _ := strings.Cut(figures[0], ".")
	cpuTime, syntaxErr := timespan.Parse("00:" + whole)
	require.Nil(t, syntaxErr)
	rest, _ := time.ParseDuration("0." + fraction + "s")
	peak, err := strconv.ParseFloat(figures[1], 64)
	require.NoError(t, err)
	// Slurm counts the job script's own shells too.
	assert.InDelta(t, (cpuTime + rest).Seconds(), s.CPUTime.Seconds(), 0.1*cpuTime.Seconds()+0.3)
	assert.InEpsilon(t, peak, float64(s.PeakMemory), 0.1)
}

// Without a control group, a step's processes are out of sight.
func TestUsageOfStepsIsUnknown(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	job := loadtest.Job("")
	job.Command = append([]string{"srun"}, job.Command...)
	s := r.ends(r.submit(job), success)
	assert.Zero(t, s.CPUTime)
	assert.Zero(t, s.PeakMemory)
}

func TestKernelCountsUsage(t *testing.T) {
	r := confinedRig(t)
	job := loadtest.Job("")
	job.Resources.Memory, job.Command = loadtest.Held*3/2, append([]string{"srun"}, job.Command...)
	s := r.ends(r.submit(job), success)
	// The group holds Slurm's own processes too, which are slow in an emulator.
	assert.Greater(t, s.CPUTime, loadtest.Time(t, r.ex(), s.ID))
	assert.Less(t, s.CPUTime, 2*s.Ended.Sub(s.Started))
	assert.InEpsilon(t, float64(loadtest.Held), float64(s.PeakMemory), 0.1)
	t.Logf("%v for a load of %v, and %v", s.CPUTime, loadtest.Time(t, r.ex(), s.ID), s.PeakMemory)
}

func TestExpectedStart(t *testing.T) {
	t.Parallel()
	r := ownRig(t)
	job := native(r.script("await never"), "--nodelist=c1", "--exclusive")
	job.Resources.Walltime = time.Hour
	ahead := r.until(r.submit(job), running)
	id := r.submit(job)
	s := r.until(id, func(s executor.Status) bool { return s.ExpectedStart.After(ahead.Started.Add(time.Minute)) })
	assert.WithinDuration(t, ahead.Started.Add(time.Hour), s.ExpectedStart, 5*time.Minute)

	r.run("scontrol", "hold", s.NativeIDs[0])
	assert.Zero(t, r.until(id, waitingFor(executor.Held)).ExpectedStart)
}

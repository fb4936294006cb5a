package slurm_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/slurmlab"
)

// quickTimeouts makes commands give up on a silent controller soon.
const quickTimeouts = "MessageTimeout=3"

// outage is a way to take the controller away and bring it back.
type outage struct {
	begin, end func(*slurmlab.Lab, context.Context) error
}

var outages = map[string]outage{
	"paused": {
		func(l *slurmlab.Lab, _ context.Context) error { return l.PauseController() },
		func(l *slurmlab.Lab, _ context.Context) error { return l.ResumeController() },
	},
	"restarted": {
		(*slurmlab.Lab).StopController,
		func(l *slurmlab.Lab, ctx context.Context) error { return l.StartController(ctx) },
	},
}

// inEachOutage gives the test a function that begins the outage and returns one that ends it.
func inEachOutage(t *testing.T, test func(t *testing.T, r *rig, begin func() (end func()))) {
	t.Parallel()
	for name, o := range outages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := ownRig(t, quickTimeouts)
			r.ends(r.submit(r.script("true")), success)
			test(t, r, func() func() {
				require.NoError(t, o.begin(r.lab, r.ctx()))
				return func() { require.NoError(t, o.end(r.lab, r.ctx())) }
			})
		})
	}
}

func TestSubmitInAnOutage(t *testing.T) {
	inEachOutage(t, func(t *testing.T, r *rig, begin func() func()) {
		repeated, withdrawn := r.counted("repeated", "exit 4"), r.counted("withdrawn", "")
		end := begin()
		errs := make(chan error)
		for _, job := range []executor.Job{repeated, withdrawn} {
			go func() {
				id, err := r.ex().Submit(r.ctx(), job)
				assert.Equal(t, executor.IDFor(job.Key), id)
				errs <- err
			}()
		}
		assert.ErrorIs(t, <-errs, executor.ErrUnavailable)
		assert.ErrorIs(t, <-errs, executor.ErrUnavailable)
		if err := r.ex().Cancel(r.ctx(), executor.IDFor("withdrawn")); err != nil {
			assert.ErrorIs(t, err, executor.ErrUnavailable)
		}
		end()

		r.ends(r.submit(repeated), exited(4))
		assert.Equal(t, executor.Canceled, r.wait(executor.IDFor("withdrawn")).State)
		r.settle()
		assert.Len(t, r.lines("repeated"), 1)
		assert.Empty(t, r.lines("withdrawn"), "a late arrival ran after Cancel")
	})
}

func TestPollInAnOutage(t *testing.T) {
	inEachOutage(t, func(t *testing.T, r *rig, begin func() func()) {
		during, after := r.submit(r.counted("during", "await go; exit 7")), r.submit(native(r.script("exit 8"), "--hold"))
		number := r.until(after, waitingFor(executor.Held)).NativeIDs[0]
		r.awaitFile("during")
		watched := make(chan []executor.Status)
		go func() {
			statuses, err := executor.Wait(r.ctx(), r.ex(), during, after)
			assert.NoError(t, err)
			watched <- statuses
		}()

		end := begin()
		r.touch("go")
		r.ends(during, exited(7)) // a record needs no controller
		for range 2 {             // which outlasts RecordGrace
			statuses, err := r.open().Status(r.ctx(), after)
			require.ErrorIs(t, err, executor.ErrUnavailable, "%+v", statuses)
		}
		end()

		r.run("scontrol", "release", number)
		statuses := <-watched
		require.Len(t, statuses, 2)
		assert.Equal(t, []int{7, 8}, []int{statuses[0].ExitCode, statuses[1].ExitCode})
	})
}

func TestCancelInAnOutage(t *testing.T) {
	inEachOutage(t, func(t *testing.T, r *rig, begin func() func()) {
		ids := []executor.ID{r.submit(r.counted("begun", "await never")), r.submit(native(r.counted("held", ""), "--hold"))}
		r.awaitFile("begun")
		end := begin()
		if err := r.ex().Cancel(r.ctx(), ids...); err != nil {
			assert.ErrorIs(t, err, executor.ErrUnavailable)
		}
		end()

		// Nobody asks twice.
		r.restart()
		for _, id := range ids {
			assert.Equal(t, executor.Canceled, r.wait(id).State)
		}
		r.settle()
		assert.Empty(t, r.lines("held"))
	})
}

func TestCrashLosesJobsAndReusesTheirNumbers(t *testing.T) {
	withAndWithoutAccounting(t, nil, func(t *testing.T, r *rig) {
		r.run("sbatch", "--hold", "--wrap=true") // a controller that has lost its state may skip the first number
		lost := native(r.counted("lost", ""), "--hold")
		ids := []executor.ID{r.submit(lost), r.submit(native(r.counted("canceled", ""), "--hold"))}
		var numbers []string
		for _, id := range ids {
			numbers = append(numbers, r.until(id, waitingFor(executor.Held)).NativeIDs[0])
		}
		// Slurm dates a job in whole seconds, and only a lab can lose its state and reuse a number within one.
		submitted := time.Now().Unix()
		r.eventually("the next second begins", func() bool { return time.Now().Unix() > submitted })
		if r.keepsAccounts() {
			r.eventually("the accounts hear of it", func() bool { return r.run("sacct", "-nj", numbers[0]) != "" })
		}
		require.NoError(t, r.lab.CrashController())
		require.NoError(t, r.lab.LoseJobs())
		// Without -i, 26.05 refuses to start for want of the usage that it had not saved yet.
		require.NoError(t, r.lab.StartController(r.ctx(), "-c", "-i"))
		stranger := func(script string) string { return r.run("sbatch", "--parsable", "-o/dev/null", "--wrap="+script) }
		if stranger("true") != numbers[0] {
			require.Equal(t, numbers[0], stranger("true"))
		}
		require.Equal(t, numbers[1], stranger("sleep 600"))

		require.NoError(t, r.ex().Cancel(r.ctx(), ids[1]))
		r.ends(ids[0], outcome{executor.Failed, executor.Lost, -1})
		assert.Equal(t, executor.Canceled, r.wait(ids[1]).State)
		r.eventually("the stranger runs on", func() bool { return r.nativeState(numbers[1]) == "RUNNING" })

		r.restart()
		r.ends(r.submit(lost), outcome{executor.Failed, executor.Lost, -1})
		assert.Empty(t, r.lines("lost"))
	})
}

func TestFullQueueIsAnOutage(t *testing.T) {
	t.Parallel()
	r := ownRig(t, "MaxJobCount=3", quickPurge)
	r.opts.Timeout = r.opts.RecordGrace // sbatch itself would try for two minutes
	for full := false; !full; {         // releases differ by one in how they count
		ctx, cancel := context.WithTimeout(t.Context(), r.opts.Timeout)
		_, err := r.lab.Run(ctx, "sbatch", "--job-name=filler", "--hold", "--wrap=true")
		cancel()
		full = err != nil && strings.Contains(err.Error(), "sleeping and retrying")
		require.True(t, err == nil || errors.Is(ctx.Err(), context.DeadlineExceeded), err)
	}
	job := r.counted("late", "")
	_, err := r.ex().Submit(r.ctx(), job)
	require.ErrorIs(t, err, executor.ErrUnavailable)

	r.run("scancel", "--name=filler")
	r.eventually("there is room", func() bool {
		_, err := r.ex().Submit(r.ctx(), job)
		return err == nil
	})
	r.ends(executor.IDFor("late"), success)
	assert.Len(t, r.lines("late"), 1)
}

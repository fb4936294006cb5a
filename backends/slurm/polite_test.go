package slurm_test

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/testtool"
)

func TestThousandWaitersCostWhatOneDoes(t *testing.T) {
	t.Parallel()
	crowd := ownRig(t)
	crowd.opts.Poll = time.Second
	ids := make([]executor.ID, testtool.Size(200, 1000))
	ex, job := crowd.open(), native(crowd.script("true"), "--hold")
	var submits errgroup.Group
	for i := range ids {
		submits.Go(func() (err error) {
			ids[i], err = ex.Submit(t.Context(), job)
			return err
		})
	}
	require.NoError(t, submits.Wait())

	loner := rigOn(t, crowd.lab)
	loner.opts.Poll = crowd.opts.Poll
	programs := []string{"squeue", "sacct", "scontrol", "sinfo", "scancel"}
	crowdCalls, lonerCalls := crowd.countCalls(programs...), loner.countCalls(programs...)
	began := time.Now()
	var watching, waiters sync.WaitGroup
	wait := func(ctx context.Context, ex executor.Executor, id executor.ID) {
		watching.Add(1)
		waiters.Go(func() {
			seen := sync.OnceFunc(watching.Done)
			var last executor.Status
			for s, err := range ex.Watch(ctx, id) {
				assert.NoError(t, err)
				last = s
				seen()
			}
			assert.Equal(t, executor.Canceled, last.State)
		})
	}
	// One waiter's polls alone take more than a minute.
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	defer cancel()
	for _, id := range ids {
		wait(ctx, crowd.ex(), id)
	}
	watching.Wait()
	before := crowdCalls("squeue")
	lonely := loner.submit(job)
	wait(ctx, loner.ex(), lonely)
	loner.eventually("one waiter has polled for a while", func() bool { return lonerCalls("squeue") >= 8 })
	many, one := crowdCalls("squeue")-before, lonerCalls("squeue")
	t.Logf("in the same time, 1000 waiters called squeue %d times and one waiter %d times", many, one)
	assert.LessOrEqual(t, many, one+1)
	assert.LessOrEqual(t, crowdCalls("squeue"), int(time.Since(began)/crowd.opts.Poll)+1)

	assert.NoError(t, crowd.ex().Cancel(ctx, ids...))
	assert.NoError(t, loner.ex().Cancel(ctx, lonely))
	waiters.Wait()
	crowd.settle()
	assert.LessOrEqual(t, crowdCalls("scancel"), 2)
	assert.Zero(t, crowdCalls("sacct")+crowdCalls("scontrol")+crowdCalls("sinfo"))

	idle := crowdCalls("squeue")
	loner.until(loner.submit(job), waitingFor(executor.Held))
	assert.Equal(t, idle, crowdCalls("squeue"), "an idle executor made a call")
}

// submitAtOnce returns the error of each Submit.
func (r *rig) submitAtOnce(ctx context.Context, count int) []error {
	ex, errs := r.ex(), make([]error, count)
	var all sync.WaitGroup
	for i := range errs {
		all.Go(func() { _, errs[i] = ex.Submit(ctx, r.script("true")) })
	}
	all.Wait()
	return errs
}

func TestSubmitsAreBounded(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	r.wrap("sbatch", `: >"$work/in.$$"; sleep 0.5; width() { echo $# >>"$work/widths"; }; width "$work"/in.*; rm "$work/in.$$"; real "$@"`)
	assert.Equal(t, make([]error, 20), r.submitAtOnce(r.ctx(), 20))
	widths := r.numbers("widths")
	assert.Len(t, widths, 20)
	assert.LessOrEqual(t, slices.Max(widths), 4.0)
	assert.Greater(t, slices.Max(widths), 1.0)
}

func TestSubmitsBackOff(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	r.wrap("sbatch", `echo x >>"$work/calls"; echo "sbatch: error: Batch job submission failed: Socket timed out on send/recv operation" >&2; exit 1`)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	assert.NotContains(t, r.submitAtOnce(ctx, 100), nil)
	// Four at a time, after pauses that double from a second, make four rounds.
	assert.LessOrEqual(t, len(r.lines("calls")), 20)
	assert.NotEmpty(t, r.lines("calls"))
}

// numbers returns those in a file in the rig's directory.
func (r *rig) numbers(name string) (numbers []float64) {
	r.t.Helper()
	for _, line := range r.lines(name) {
		n, err := strconv.ParseFloat(strings.TrimSpace(line), 64)
		require.NoError(r.t, err)
		numbers = append(numbers, n)
	}
	return numbers
}

// BenchmarkEndIsSeen measures the time from a job's last instruction until its waiter knows, at the default Poll.
// The baseline is sbatch --wait, with the same job at the same time.
func BenchmarkEndIsSeen(b *testing.B) {
	for _, seconds := range []string{"0", "12"} {
		b.Run("sleep="+seconds, func(b *testing.B) {
			r := ownRig(b)
			r.opts.Poll = 0
			script := func(stamp string) string { return "sleep " + seconds + "; date +%s.%N >" + stamp }
			lag := func(stamp string) float64 { return float64(time.Now().UnixNano())/1e9 - r.numbers(stamp)[0] }
			var ours, worst, baseline float64
			for b.Loop() {
				var other sync.WaitGroup
				other.Go(func() {
					r.run("sbatch", "--wait", "--chdir="+r.dir, "--output=/dev/null", "--wrap="+script("baseline"))
					baseline += lag("baseline")
				})
				r.ends(r.submit(r.script(script("ours"))), success)
				late := lag("ours")
				ours, worst = ours+late, max(worst, late)
				other.Wait()
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(ours/float64(b.N), "s-late")
			b.ReportMetric(worst, "s-late-at-worst")
			b.ReportMetric(baseline/float64(b.N), "s-late-baseline")
			b.ReportMetric(ours/baseline, "of-baseline")
		})
	}
}

func timed(do func()) float64 {
	began := time.Now()
	do()
	return time.Since(began).Seconds()
}

// BenchmarkSubmit compares the Submit of held jobs with a shell loop of sbatch, and with sbatch started directly, in turns.
func BenchmarkSubmit(b *testing.B) {
	const jobs = 100
	r := ownRig(b)
	job, args := native(executor.Job{Command: []string{"true"}}, "--hold"), []string{"--parsable", "--hold", "--output=/dev/null", "--wrap=true"}
	r.submit(job)
	var ours, loop, bare float64
	var keys int
	for b.Loop() {
		shell := exec.Command("bash", "-ec", fmt.Sprintf("for i in {1..%d}; do id=$(sbatch %s); done", jobs, strings.Join(args, " ")))
		shell.Env = r.lab.Env()
		loop += timed(func() { require.NoError(b, shell.Run()) })
		bare += timed(func() {
			for range jobs {
				r.run("sbatch", args...)
			}
		})
		ours += timed(func() {
			for range jobs {
				keys++
				job.Key = strconv.Itoa(keys)
				r.submit(job)
			}
		})
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ours*1000/float64(keys), "ms/submit")
	b.ReportMetric(ours/loop, "of-shell-loop")
	b.ReportMetric(ours/bare, "of-bare-sbatch")
}

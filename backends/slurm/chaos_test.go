package slurm_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/backoff"
	"github.com/muster/muster/internal/testing/nfslab"
)

// TestChaos submits and watches keyed jobs while, at random, the client is killed, the controller is paused or
// restarted, and jobs are suspended, renamed and requeued. MUSTER_CHAOS=SEED makes it the long run.
func TestChaos(t *testing.T) {
	t.Parallel()
	r := ownRig(t, "MessageTimeout=2", quickPurge)
	r.chaos(nil)
}

func TestChaosInAPool(t *testing.T) {
	t.Parallel()
	r := ownRig(t, "MessageTimeout=2", quickPurge)
	r.opts.Site.Pool = poolOf(2, 3)
	r.chaos(nil)
}

// chaos also breaks the disk from time to time, if it is given a way to.
func (r *rig) chaos(breakDisk func() (mend func())) {
	t := r.t
	seed, count, rounds := uint64(1), 30, 20
	if text := os.Getenv("MUSTER_CHAOS"); text != "" {
		var err error
		seed, err = strconv.ParseUint(text, 10, 64)
		require.NoError(t, err, "MUSTER_CHAOS")
		count, rounds = 200, 100
	}
	jobs, want := make([]executor.Job, count), map[string]outcome{}
	for i := range jobs {
		jobs[i] = r.counted(fmt.Sprint("job", i), fmt.Sprintf("sleep %d; exit %d", i%3, i%4))
		if r.opts.Site.Pool.Allocations > 0 {
			jobs[i] = pooled(jobs[i])
		}
		if want[jobs[i].Key] = exited(i % 4); i%4 == 0 {
			want[jobs[i].Key] = success
		}
	}

	ctx, calm := context.WithCancel(t.Context())
	var storm sync.WaitGroup
	var outages int
	storm.Go(func() { outages = r.troubleController(ctx, rand.New(rand.NewPCG(seed, 1))) })
	var meddled meddling
	storm.Go(func() { meddled = r.meddle(ctx, rand.New(rand.NewPCG(seed, 3)), breakDisk) })
	defer storm.Wait()
	defer calm()

	rng := rand.New(rand.NewPCG(seed, 2))
	var seen []executor.Status
	kills := 0
	for round := range rounds {
		// Each client has new work, so that the kills fall among submits to the last.
		share := jobs[:(round+1)*count/rounds]
		rng.Shuffle(len(share), func(i, j int) { share[i], share[j] = share[j], share[i] })
		life := time.Duration(rng.ExpFloat64() * float64(nfslab.Choose(700*time.Millisecond, 8*time.Second)))
		statuses, finished := r.watchInClient(share, life)
		if seen = append(seen, statuses...); !finished {
			kills++
		}
	}
	calm()
	storm.Wait()
	statuses, finished := r.watchInClient(jobs, patience)
	require.True(t, finished)
	seen = append(seen, statuses...)

	ended, cutShort := map[string]outcome{}, map[string]bool{}
	for _, s := range seen {
		before, wasFinal := ended[s.Key]
		switch {
		case wasFinal:
			assert.Equal(t, before, outcomeOf(s), "a final status has changed: %+v", s)
		case !s.State.Done():
		case s.Cause == executor.Preempted || s.Cause == executor.NodeFailure:
			ended[s.Key], cutShort[s.Key] = outcomeOf(s), true
			assert.True(t, meddled.requeued[s.NativeIDs[0]], "it was never requeued: %+v", s)
		default:
			ended[s.Key] = outcomeOf(s)
			assert.Equal(t, want[s.Key], outcomeOf(s), "%+v", s)
		}
	}
	r.settle()
	assert.Len(t, ended, count)
	for _, job := range jobs {
		if starts := len(r.lines(job.Key)); starts != 0 || !cutShort[job.Key] {
			assert.Equal(t, 1, starts, job.Key)
		}
	}
	accepted, err := strconv.Atoi(r.run("sbatch", "--parsable", "--hold", "--wrap=true"))
	require.NoError(t, err)
	t.Logf("seed %d: %d jobs, %d clients killed, %d outages, %v, %d statuses checked, %d submits reached Slurm",
		seed, count, kills, outages, meddled.counts, len(seen), accepted-1)
	assert.Positive(t, kills)
	assert.Positive(t, outages)
}

// troubleController goes on until ctx ends, and leaves the controller working.
func (r *rig) troubleController(ctx context.Context, rng *rand.Rand) (outages int) {
	upTo := func(limit time.Duration) error { return backoff.Sleep(ctx, time.Duration(rng.Int64N(int64(limit)))) }
	for ; upTo(4*time.Second) == nil; outages++ {
		if rng.IntN(6) == 0 {
			assert.NoError(r.t, r.lab.RestartController(r.ctx()))
			continue
		}
		assert.NoError(r.t, r.lab.PauseController())
		_ = upTo(4 * time.Second)
		assert.NoError(r.t, r.lab.ResumeController())
	}
	return outages
}

// meddling is what was done to the jobs.
type meddling struct {
	counts   map[string]int
	requeued map[string]bool // by number; the command may have had its effect although it failed
}

// meddle goes on until ctx ends, and leaves no job suspended and the disk working.
func (r *rig) meddle(ctx context.Context, rng *rand.Rand, breakDisk func() (mend func())) meddling {
	m := meddling{counts: map[string]int{}, requeued: map[string]bool{}}
	upTo := func(limit time.Duration) error { return backoff.Sleep(ctx, time.Duration(rng.Int64N(int64(limit)))) }
	control := func(args ...string) bool {
		_, err := r.lab.Run(r.ctx(), "scontrol", args...)
		return err == nil
	}
	for upTo(time.Second) == nil {
		out, _ := r.lab.Run(ctx, "squeue", "-ho", "%i")
		numbers := strings.Fields(out)
		if len(numbers) == 0 {
			continue
		}
		number, did := numbers[rng.IntN(len(numbers))], ""
		switch choice := rng.IntN(4); {
		case choice == 0 && control("update", "JobId="+number, "JobName=other"):
			did = "renamed"
		case choice == 1:
			if control("suspend", number) {
				did = "suspended"
				_ = upTo(5 * time.Second)
			}
			r.eventually("the job is resumed", func() bool {
				state := r.nativeState(number)
				return (state != "SUSPENDED" && !strings.Contains(state, " ")) || control("resume", number)
			})
		case choice == 2 && control("update", "JobId="+number, "Requeue=1"):
			if m.requeued[number] = true; control("requeue", number) {
				did = "requeued"
			}
		case choice == 3 && breakDisk != nil:
			mend := breakDisk()
			_ = upTo(2 * time.Second)
			mend()
			did = "disk full"
		}
		m.counts[did]++
	}
	delete(m.counts, "")
	return m
}

// watchInClient returns what a client saw of the jobs before it finished or, at the end of its life, was killed.
func (r *rig) watchInClient(jobs []executor.Job, life time.Duration) (seen []executor.Status, finished bool) {
	client := r.client(clientTask{Submit: jobs, Watch: true})
	var out bytes.Buffer
	client.Stdout = &out
	require.NoError(r.t, client.Start())
	killer := time.AfterFunc(life, func() { _ = client.Process.Kill() })
	err := client.Wait()
	if killer.Stop(); client.ProcessState.Exited() {
		require.NoError(r.t, err)
	}
	for line := range strings.Lines(out.String()) {
		var s executor.Status
		require.NoError(r.t, json.Unmarshal([]byte(line), &s))
		seen = append(seen, s)
	}
	return seen, err == nil
}

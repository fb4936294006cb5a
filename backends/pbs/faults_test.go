package pbs_test

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/pbslab"
	"github.com/muster/muster/resources"
)

func (s *site) pro() bool { return s.lab.Dialect() == pbslab.Pro }

func (s *site) awaitIdle() {
	s.eventually("the queue empties", func() bool { return len(s.lab.Live()) == 0 })
}

func TestASubmitWhoseAnswerIsLostMakesOneJob(t *testing.T) {
	onStandIns(t, pbslab.Options{}, func(s *site) {
		var lost atomic.Bool
		s.lab.Intercept(func(args []string, serve func() pbslab.Reply) pbslab.Reply {
			if r := serve(); args[0] != "qsub" || lost.Swap(true) {
				return r
			}
			return pbslab.Reply{Stderr: "qsub: End of File\n", Code: 1}
		})
		job := s.job(afterFile("go") + "echo ran")
		job.Key = "once"
		if _, err := s.ex.Submit(s.ctx(), job); err != nil {
			require.ErrorIs(s, err, executor.ErrUnavailable)
		}
		id := s.submit(job)
		assert.Equal(s, 1, s.lab.Calls("qsub"))
		s.letGo()
		s.succeeds(id)
		assert.Equal(s, "ran\n", s.logs(id))
	})
}

func TestAnOutageIsNoOutcome(t *testing.T) {
	onStandIns(t, pbslab.Options{}, func(s *site) {
		id := s.submit(held(s.job("true")))
		native := s.reaches(id, executor.Pending, executor.Held).NativeIDs
		s.lab.SetDown(true)
		var err error
		s.eventually("Status fails", func() bool {
			_, err = s.ex.Status(s.ctx(), id)
			return err != nil
		})
		require.ErrorIs(s, err, executor.ErrUnavailable)
		require.ErrorContains(s, err, "Connection refused")

		s.lab.SetDown(false)
		out, err := s.command(append([]string{"qrls"}, native...)...)
		require.NoError(s, err, out)
		s.succeeds(id)
	})
}

func TestAServerThatKeepsNoHistory(t *testing.T) {
	onStandIns(t, pbslab.Options{NoHistory: true}, func(s *site) {
		failed := s.submit(s.job("exit 3"))
		tasks := s.job("exit $MUSTER_TASK")
		tasks.Tasks = make([]executor.Task, 3)
		array := s.submit(tasks)
		vanished := s.submit(held(s.job("true")))
		native := s.nativeIDs(vanished)
		s.close()
		s.qdel(native...)
		s.awaitIdle()

		s.open()
		assert.Equal(s, 3, s.reaches(failed, executor.Failed, executor.Exited).ExitCode)
		assert.Equal(s, executor.Counts{Succeeded: 1, Failed: 2}, s.reaches(array, executor.Failed, executor.Exited).Tasks)
		s.reaches(vanished, executor.Failed, executor.Lost)
		s.reaches(s.submit(after(s.job("true"), false, failed)), executor.Failed, executor.Upstream)
		s.succeeds(s.submit(after(s.job("true"), true, failed, array, vanished)))
	})
}

func TestTheServersKillsHaveTheirCause(t *testing.T) {
	onStandIns(t, pbslab.Options{}, func(s *site) {
		causes := map[int]executor.Cause{-10: executor.OutOfMemory, -11: executor.TimedOut, -4: executor.NodeFailure}
		if s.pro() {
			causes = map[int]executor.Cause{-27: executor.OutOfMemory, -29: executor.TimedOut, -14: executor.NodeFailure}
		}
		for status, cause := range causes {
			id := s.submit(s.job("echo begun\n" + afterFile("never")))
			s.eventually("it begins", func() bool { return s.logs(id) != "" })
			require.True(s, s.lab.Kill(s.nativeIDs(id)[0], status))
			s.reaches(id, executor.Failed, cause)
		}
	})
}

func TestTasksAreSplitToFitTheArrayLimit(t *testing.T) {
	onStandIns(t, pbslab.Options{MaxArray: 3}, func(s *site) {
		job := s.job("echo $MUSTER_TASK")
		job.Tasks = make([]executor.Task, 7) // the last is left alone, and PBS Pro has no array of one
		id := s.submit(job)
		assert.Equal(s, 7, s.succeeds(id).Tasks.Succeeded)
		assert.Equal(s, 3, s.lab.Calls("qsub"))
		assert.Equal(s, "4\n", s.logs(id.Task(4)))
		assert.Equal(s, "6\n", s.logs(id.Task(6)))
	})
}

func TestPackedTasksCostTheServerNothingEach(t *testing.T) {
	onStandIns(t, pbslab.Options{}, func(s *site) {
		job := s.job("")
		job.Command, job.Tasks, job.Pack = []string{"true"}, make([]executor.Task, 200), executor.Pack{Allocations: 2, Slots: 2}
		job.Resources.Walltime = time.Minute
		assert.Equal(s, 200, s.succeeds(s.submit(job)).Tasks.Succeeded)
		assert.LessOrEqual(s, s.lab.Calls("qsub"), 2)
		assert.Zero(s, s.lab.Calls("pbsdsh"))
		s.awaitIdle()
	})
}

func TestStatusIsOneCallForAllJobs(t *testing.T) {
	onStandIns(t, pbslab.Options{}, func(s *site) {
		var ids []executor.ID
		for range 12 {
			ids = append(ids, s.submit(held(s.job("true"))))
		}
		s.close()
		s.open()
		var listings atomic.Int32
		s.lab.Intercept(func(args []string, serve func() pbslab.Reply) pbslab.Reply {
			if !slices.Contains(args, "--version") {
				listings.Add(1)
			}
			return serve()
		})
		statuses, err := s.ex.Status(s.ctx(), ids...)
		require.NoError(s, err)
		for _, st := range statuses {
			assert.Equal(s, executor.Held, st.Cause)
		}
		assert.EqualValues(s, 1, listings.Load())
	})
}

func TestAParentThatEndsDuringTheSubmit(t *testing.T) {
	onStandIns(t, pbslab.Options{NoHistory: true}, func(s *site) {
		parent := s.submit(s.job(afterFile("go")))
		s.reaches(parent, executor.Running, "")
		s.lab.Intercept(func(args []string, serve func() pbslab.Reply) pbslab.Reply {
			if args[0] == "qsub" {
				s.letGo()
				s.awaitIdle()
			}
			return serve()
		})
		s.succeeds(s.submit(after(s.job("true"), false, parent)))
	})
}

func TestParentsThatKeepEndingAreNoOutage(t *testing.T) {
	onStandIns(t, pbslab.Options{NoHistory: true}, func(s *site) {
		parents := make([]executor.ID, 6)
		for i := range parents {
			parents[i] = s.submit(s.job(afterFile(strconv.Itoa(i))))
		}
		var ended atomic.Int32
		s.lab.Intercept(func(args []string, serve func() pbslab.Reply) pbslab.Reply {
			if args[0] == "qsub" && int(ended.Load()) < len(parents) {
				n := int(ended.Add(1))
				assert.NoError(s, os.WriteFile(filepath.Join(s.dir, strconv.Itoa(n-1)), nil, 0o600))
				s.eventually("a parent ends", func() bool { return len(s.lab.Live()) == len(parents)-n })
			}
			return serve()
		})
		s.succeeds(s.submit(after(s.job("true"), false, parents...)))
		assert.EqualValues(s, len(parents), ended.Load())
	})
}

func TestAnyNameIsAcceptedAndARefusalFreesTheKey(t *testing.T) {
	onStandIns(t, pbslab.Options{}, func(s *site) {
		job := s.job("true")
		job.Key, job.Name, job.Queue = "key", ".command.run é/a,b", "off"
		_, err := s.ex.Submit(s.ctx(), job)
		require.ErrorIs(s, err, resources.ErrUnsatisfiable)
		require.ErrorContains(s, err, "Queue is not enabled")

		job.Queue = ""
		assert.Equal(s, job.Name, s.succeeds(s.submit(job)).Name)
	})
}

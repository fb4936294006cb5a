package googlebatch_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/batch/apiv1/batchpb"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/batchtest"
	"github.com/muster/muster/resources"
)

// burn uses a second of processor time, by the kernel's own count, however busy the machine is.
const burn = `sh -c 'while read -r _ _ _ _ _ _ _ _ _ _ _ _ _ u s _ </proc/$$/stat && [ $((u + s)) -lt 100 ]; do :; done'`

func TestCPUTimeCoversTasksTurnsAndRanks(t *testing.T) {
	l := newLab(t, withImages(t))
	near := func(seconds float64, s executor.Status) {
		t.Helper()
		t.Logf("%v for a load of %v s", s.CPUTime, seconds)
		require.InEpsilon(t, seconds, s.CPUTime.Seconds(), 0.1)
	}
	id := l.submit(contained(shell(burn + "; printf 'no newline'")))
	near(1, l.succeeds(id))
	require.Equal(t, "no newline\n", l.logs(id, executor.LogOptions{}), "the report is no part of the output")

	job := shell(burn + `; [ $MUSTER_TASK = 0 ] || { ` + burn + `; exit 3; }`)
	job.Tasks = make([]executor.Task, 2)
	id = l.submit(job)
	near(3, l.ends(id, executor.Failed, executor.Exited))
	near(1, l.status(id.Task(0)))
	near(2, l.status(id.Task(1)))

	job = shell(burn + `; [ $MUSTER_RESUME = 1 ] || exit 75`)
	job.Resources.Walltime, job.Resume.Times = time.Hour, 1
	near(2, l.succeeds(l.submit(job)))

	job = shell(burn)
	job.Resources, job.EachRank = resources.Request{Nodes: 2, Ranks: 2}, true
	near(4, l.succeeds(l.submit(job)))
}

func TestTheTimeOfAJobThatIsStoppedIsNotLost(t *testing.T) {
	needProcesses(t)
	l := newLab(t, batchtest.Config{})
	// The shell that has the time is the child of one that will not wait for it.
	id := l.submit(shell(`(` + burn + `; echo burnt; sleep 600; true); true`))
	r, err := l.ex.Logs(l.ctx, id, executor.LogOptions{Follow: true})
	require.NoError(t, err)
	defer r.Close()
	_, err = r.Read(make([]byte, 1))
	require.NoError(t, err)
	require.NoError(t, l.ex.Cancel(l.ctx, id))
	require.InEpsilon(t, 1, l.ends(id, executor.Canceled, "").CPUTime.Seconds(), 0.1)
}

func TestPeakMemoryIsThatOfAllItsProcesses(t *testing.T) {
	needProcesses(t)
	l := newLab(t, batchtest.Config{})
	// Each dd holds its block for as long as the pipe is not read.
	const load, loadSize = "dd if=/dev/zero bs=100M count=1 | sleep 6", 100 * resources.MiB
	s := l.succeeds(l.submit(shell(load + " & " + load + "; wait")))
	t.Logf("%d MiB for a load of %v", s.PeakMemory/resources.MiB, 2*loadSize)
	require.InEpsilon(t, float64(2*loadSize), float64(s.PeakMemory), 0.1)
}

func reported(texts ...string) *batchpb.TaskStatus {
	task := taskIn(batchpb.TaskStatus_SUCCEEDED, texts...)
	for _, event := range task.GetStatusEvents() {
		if strings.HasPrefix(event.GetDescription(), "muster-usage") {
			event.Type = "RUNNABLE_CUSTOM_EVENT"
		}
	}
	return task
}

func TestUsageIsReadFromEvents(t *testing.T) {
	l := newLab(t, fated(stuck))
	const ran = "from ASSIGNED to RUNNING"
	used := func(turn, ms, kib int) string {
		return fmt.Sprintf("muster-usage turn=%d cpu_ms=%d peak_kib=%d", turn, ms, kib)
	}
	figures := func(id executor.ID) string {
		s := l.status(id)
		return fmt.Sprint(s.CPUTime, " ", int64(s.PeakMemory/resources.KiB))
	}
	require.Equal(t, "3s 90", figures(l.stage(plain, begun(succeeded), reported(ran, used(0, 1000, 90), ran, used(1, 2000, 50)))))
	require.Equal(t, "1s 9", figures(l.stage(plain, begun(succeeded), reported(ran, used(0, 5000, 70), used(0, 1000, 9)))), "the job printed the first")
	require.Equal(t, "0s 50", figures(l.stage(plain, begun(succeeded), reported(ran, ran, used(1, 2000, 50)))), "one turn's time is not known")
	require.Equal(t, "0s 0", figures(l.stage(plain, begun(succeeded), reported(ran))))

	tasks := make([]*batchpb.TaskStatus, 501)
	for i := range tasks {
		tasks[i] = reported(ran, used(0, 1000, i))
	}
	id := l.stage(withTasks(500), begun(succeeded), tasks[:500]...)
	require.Equal(t, "8m20s 499", figures(id))
	require.Equal(t, map[string]int{"GetJob": 1}, l.callsFor(executor.Succeeded, id), "the tasks are read once")

	id = l.stage(withTasks(501), begun(succeeded), tasks...)
	require.Equal(t, "0s 0", figures(id), "a part is not given for the whole")
	l.list(executor.Filter{TasksOf: id})
	require.Equal(t, "8m21s 500", figures(id))
}

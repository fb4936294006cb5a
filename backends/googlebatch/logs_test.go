package googlebatch_test

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/batchtest"
)

func TestOldAndLongLogs(t *testing.T) {
	config := fated(stuck)
	config.EmptyPages = true
	l := newLab(t, config)
	id := l.stage(plain, begun(succeeded, moved(running, succeeded)))
	uid := l.stored(id).GetUid()
	var want strings.Builder
	for i := range 2500 {
		line := fmt.Sprint("line ", i/2) // equal lines at equal times are still two
		l.server.Log(uid, minute(2).Add(time.Duration(i/2)*time.Second), line)
		want.WriteString(line + "\n")
	}
	all := want.String()
	require.Equal(t, all, l.logs(id, executor.LogOptions{}), "they are far older than 24 hours")
	require.Equal(t, all[15_000:], l.logs(id, executor.LogOptions{Offset: 15_000}))
	require.Equal(t, all[len(all)-12_000:], l.logs(id, executor.LogOptions{Offset: -12_000}))
	require.Empty(t, l.logs(id, executor.LogOptions{Offset: 1 << 30}))
	require.Empty(t, l.logs(id, executor.LogOptions{Stderr: true}))

	l.server.Inject(batchtest.Fault{Method: "ListLogEntries", Times: 4, Err: errRateLimit})
	byNumber := l.reopened(func(o *options) { o.Project = batchtest.ProjectNumber })
	require.Equal(t, all, byNumber.logs(id, executor.LogOptions{}))
}

func TestFollowingMissesNoLateLine(t *testing.T) {
	l := newLab(t, fated(busy))
	id := l.submit(plain)
	l.running(id)
	uid, now := l.stored(id).GetUid(), time.Now()
	l.server.Log(uid, now, "first")
	r, err := l.ex.Logs(l.ctx, id, executor.LogOptions{Follow: true})
	require.NoError(t, err)
	defer r.Close()
	lines := bufio.NewReader(r)
	line, err := lines.ReadString('\n')
	require.NoError(t, err)
	require.Equal(t, "first\n", line)

	l.server.Inject(batchtest.Fault{Method: "ListLogEntries", Times: 4, Err: errBadGateway})
	l.server.Log(uid, now.Add(-5*time.Second), "written earlier, readable later")
	l.server.Log(uid, now.Add(time.Second), `{"b": "<1>", "a": 2}`)
	l.server.Release()
	rest, err := io.ReadAll(lines)
	require.NoError(t, err)
	require.Equal(t, "written earlier, readable later\n"+`{"a":2,"b":"<1>"}`+"\n", string(rest))
}

func TestTheLastLinesAreWaitedFor(t *testing.T) {
	needProcesses(t)
	l := newLab(t, batchtest.Config{LogDelay: 400 * time.Millisecond}, func(o *options) { o.Poll = 100 * time.Millisecond })
	require.Equal(t, "bye\n", l.output(shell("echo bye")))
}

func TestATasksOutputUnderEitherLabel(t *testing.T) {
	needProcesses(t)
	for _, long := range []bool{false, true} {
		t.Run(fmt.Sprint("long=", long), func(t *testing.T) {
			l := newLab(t, batchtest.Config{LongTaskIDs: long})
			job := shell(`echo out $MUSTER_TASK; echo err $MUSTER_TASK >&2`)
			job.Tasks = make([]executor.Task, 11)
			id := l.submit(job)
			l.succeeds(id)
			require.Equal(t, "out 1\n", l.logs(id.Task(1), executor.LogOptions{}), "and not that of task 10")
			require.Equal(t, "err 10\n", l.logs(id.Task(10), executor.LogOptions{Stderr: true}))
		})
	}
}

func TestLoggingHasAClientOfItsOwn(t *testing.T) {
	logging := batchtest.Start(t, batchtest.Config{})
	l := newLab(t, fated(succeeding), func(o *options) { o.LogClientOptions = logging.ClientOptions() })
	id := l.submit(plain)
	l.succeeds(id)
	logging.Log(l.stored(id).GetUid(), time.Now(), "elsewhere")
	require.Equal(t, "elsewhere\n", l.logs(id, executor.LogOptions{}))
}

func TestALinesOwnSeverity(t *testing.T) {
	needProcesses(t)
	l := newLab(t, batchtest.Config{})
	id := l.submit(shell(`echo '{"severity": "WARNING", "n": 1}'; echo '{"severity": "ERROR", "n": 2}'`))
	l.succeeds(id)
	require.Equal(t, `{"n":1,"severity":"WARNING"}`+"\n", l.logs(id, executor.LogOptions{}))
	require.Equal(t, `{"n":2}`+"\n", l.logs(id, executor.LogOptions{Stderr: true}), "nothing tells it from a line of standard error")
}

func TestALineThatArrivesLongAfterItWasWritten(t *testing.T) {
	l := newLab(t, fated(succeeding))
	id := l.submit(withTasks(3))
	l.succeeds(id)
	uid := l.stored(id).GetUid()
	l.server.LogTask(uid, 1, false, time.Now(), "prompt")
	require.Empty(t, l.logs(id.Task(0), executor.LogOptions{}))
	require.Equal(t, "prompt\n", l.logs(id.Task(1), executor.LogOptions{}))
	require.Empty(t, l.logs(id.Task(2), executor.LogOptions{}))
	l.server.LogTask(uid, 2, false, time.Now().Add(-10*time.Minute), "late")
	require.Equal(t, "late\n", l.logs(id.Task(2), executor.LogOptions{}))
	require.Equal(t, "prompt\n", l.logs(id.Task(1), executor.LogOptions{}), "and no line comes twice")
}

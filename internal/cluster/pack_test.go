package cluster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/jobscript"
	"github.com/muster/muster/internal/host"
)

// packOf returns a pack of one slot and two allocations, the first of which has begun.
func packOf(tasks int) *job {
	j := newJob(intent{Kind: jobscript.Pack, Tasks: tasks, Slots: 1, Parts: split(2, 1, Limits{})}, "/jobs")
	j.units[0].claim = stamp()
	return j
}

// show lets the pack read its one journal, and returns how many bytes it asked for.
func show(j *job, journal string) (read int) {
	var r reading
	j.pack.noticeJournals(map[int]bool{0: true}, &r)
	for i, span := range r.spans {
		read += len(journal[span.Offset:])
		r.uses[i](host.Content{Data: []byte(journal[span.Offset:])})
	}
	j.count()
	return read
}

const sampleJournal = `H 0 5
B 0 1000 0
E 0 1001 0 exited 1
B 1 1002 1
E 1 1003 -1 not-started 0 x: command not found
B 2 1004 1
E 2 1005 3 exited 1
      4 0.0.0.out
      0 0.0.0.err
     10 0.0.1.out
      2 0.0.1.err
     16 total
B 3 1006 0
`

func TestJournalReadsTheSameInAnyPieces(t *testing.T) {
	j := packOf(5)
	for n := range len(sampleJournal) + 1 {
		show(j, sampleJournal[:n]+"\x00\x00\n"[:n%4])
	}
	assert.Equal(t, executor.Counts{Pending: 1, Running: 1, Succeeded: 1, Failed: 2}, j.tally.Counts())
	s := j.pack.status(1, &view{})
	assert.Equal(t, executor.NotStarted, s.Cause)
	assert.Equal(t, "x: command not found", s.Message)

	archive := j.path("0.0.archive")
	assert.Equal(t, output{path: archive, at: 4, length: 10}, j.pack.output(2, "out"))
	assert.Equal(t, output{path: archive, at: 14, length: 2}, j.pack.output(2, "err"))
	assert.Equal(t, output{path: archive}, j.pack.output(1, "out"))
	assert.Equal(t, output{path: j.path("0.0.0.out"), length: -1, inRing: true}, j.pack.output(3, "out"))
}

func TestPollReadsOnlyWhatIsNew(t *testing.T) {
	j := packOf(5)
	show(j, sampleJournal)
	assert.Zero(t, show(j, sampleJournal))
	const news = "E 3 1007 0 exited 0\n"
	assert.Equal(t, len(news), show(j, sampleJournal+news))
}

func TestNothingCountsBeyondTheCut(t *testing.T) {
	j := packOf(5)
	j.units[0].verdict = ending(executor.Failed, executor.NodeFailure, "")
	j.units[0].verdict.cuts = map[int]int64{0: int64(len(sampleJournal))}
	show(j, sampleJournal+"E 3 1007 0 exited 0\n")
	assert.Equal(t, executor.NodeFailure, j.pack.status(3, &view{}).Cause)

	duties := j.pack.duties()
	require.Len(t, duties, 1)
	assert.Equal(t, "claims/free.4.5", duties[0].name)
	assert.False(t, j.done(), "the second allocation may yet take the last task")

	j.units[1].claim = ending(executor.Canceled, "", "")
	j.count()
	assert.True(t, j.done())
	assert.Equal(t, executor.NodeFailure, j.pack.status(4, &view{}).Cause)
}

func FuzzJournalKeepsTheCountsWhole(f *testing.F) {
	f.Add(sampleJournal)
	f.Add("H 0 9\nB 4 1 0\nX 4\nB 4 2 0\nE 4 3 143 interrupted 1\n-5 0.0.0.out\n")
	f.Fuzz(func(t *testing.T, journal string) {
		j := packOf(5)
		j.units[0].verdict, j.units[1].claim = ending(executor.Failed, executor.TimedOut, ""), ending(executor.Canceled, "", "")
		show(j, journal)
		c := j.tally.Counts()
		assert.Equal(t, 5, c.Succeeded+c.Failed+c.Canceled, "%+v", c)
	})
}

// BenchmarkIdlePoll shows that a poll with no news costs the same however many tasks have ended.
func BenchmarkIdlePoll(b *testing.B) {
	for _, tasks := range []int{1536, 100_000} {
		b.Run(fmt.Sprint(tasks), func(b *testing.B) {
			var journal strings.Builder
			for n := range tasks - 1 {
				fmt.Fprintf(&journal, "B %d 1 0\nE %d 2 0 exited 0\n", n, n)
			}
			j := packOf(tasks)
			show(j, journal.String())
			for b.Loop() {
				show(j, journal.String())
				j.status(&view{})
			}
		})
	}
}

package record

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/jobscript"
	"github.com/muster/muster/internal/host"
)

// packOf returns a pack of one slot and two allocations, the first of which has begun.
func packOf(format, tasks int) *Job {
	j := NewJob(Intent{Format: format, Kind: jobscript.Pack, Tasks: tasks, Slots: 1, Submissions: []Submission{{Elements: 2}}}, "/jobs")
	j.Units[0].Claim = Stamp(time.Now())
	return j
}

// show lets the pack read its one journal, and returns how many bytes it asked for.
func show(j *Job, journal string) (read int) {
	var r readBatch
	j.Pack.noticeJournals(map[int]bool{0: true}, &r)
	for i, span := range r.spans {
		read += len(journal[span.Offset:])
		r.uses[i](host.Content{Data: []byte(journal[span.Offset:]), Size: int64(len(journal))})
	}
	j.Count()
	return read
}

// sampleJournal is in format 1, whose output files are used again.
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
	j := packOf(1, 5)
	for n := range len(sampleJournal) + 1 {
		show(j, sampleJournal[:n]+"\x00\x00\n"[:n%4])
	}
	assert.Equal(t, executor.Counts{Pending: 1, Running: 1, Succeeded: 1, Failed: 2}, j.Tally.Counts())
	s := j.Pack.Recorded(1)
	assert.Equal(t, executor.NotStarted, s.Cause)
	assert.Equal(t, "x: command not found", s.Message)

	archive := j.Run.path("0.0.archive")
	assert.Equal(t, location{path: archive, extent: extent{4, 10}, written: true}, j.Pack.output(2, Stdout))
	assert.Equal(t, location{path: archive, extent: extent{14, 2}, written: true}, j.Pack.output(2, Stderr))
	assert.Equal(t, location{}, j.Pack.output(1, Stdout))
	assert.Equal(t, location{path: j.Run.path("0.0.0.out"), extent: extent{length: -1}, movable: true}, j.Pack.output(3, Stdout))
}

func TestPollReadsOnlyWhatIsNew(t *testing.T) {
	j := packOf(1, 5)
	show(j, sampleJournal)
	assert.Zero(t, show(j, sampleJournal))
	const news = "E 3 1007 0 exited 0\n"
	assert.Equal(t, len(news), show(j, sampleJournal+news))
}

func TestNothingCountsBeyondTheCut(t *testing.T) {
	j := packOf(1, 5)
	j.Units[0].Verdict = Verdict(time.Now(), executor.Failed, executor.NodeFailure, "")
	j.Units[0].Verdict.cuts = map[int]int64{0: int64(len(sampleJournal))}
	show(j, sampleJournal+"E 3 1007 0 exited 0\n")
	assert.Equal(t, executor.NodeFailure, j.Pack.Recorded(3).Cause)

	writes := j.Pack.PendingWrites(time.Now())
	require.Len(t, writes, 1)
	assert.Equal(t, "claims/free.4.5", writes[0].Name)
	assert.False(t, j.Done(), "the second allocation may yet take the last task")

	j.Units[1].Claim = Verdict(time.Now(), executor.Canceled, "", "")
	j.Count()
	assert.True(t, j.Done())
	assert.Equal(t, executor.NodeFailure, j.Pack.Recorded(4).Cause)
}

func FuzzJournalKeepsTheCountsWhole(f *testing.F) {
	f.Add(sampleJournal)
	f.Add("H 0 9\nB 4 1 0\nX 4\nB 4 2 0\nE 4 3 143 interrupted 1\n-5 0.0.0.out\n")
	f.Add("H 0 5\nB 0 1 0 0\nE 0 2 0 exited 3 a note\nA 0.err 0 9 .\nB 1 2 0 1\n")
	f.Fuzz(func(t *testing.T, journal string) {
		j := packOf(1+len(journal)%2, 5)
		j.Units[0].Verdict, j.Units[1].Claim = Verdict(time.Now(), executor.Failed, executor.TimedOut, ""), Verdict(time.Now(), executor.Canceled, "", "")
		show(j, journal)
		c := j.Tally.Counts()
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
			j := packOf(1, tasks)
			show(j, journal.String())
			for b.Loop() {
				show(j, journal.String())
				j.Done()
			}
		})
	}
}

func TestAHalfWrittenClaimDoesNotDateTheJob(t *testing.T) {
	submitted := time.Now().Add(-time.Minute)
	j := NewJob(Intent{Format: Format, Kind: jobscript.Array, Tasks: 1, Submitted: submitted, Submissions: []Submission{{Elements: 1}}}, "/jobs")
	claim := Stamp(submitted.Add(time.Second))
	j.Units[0].Claim = parse("")
	j.Count()
	j.Units[0].Claim, j.Units[0].Verdict = claim, Verdict(time.Now(), executor.Succeeded, "", "")
	j.Count()

	var s executor.Status
	j.Tally.Apply(&s, false)
	assert.Equal(t, claim.Time, s.Started)
}

// refusing is a host on which one file cannot be made.
type refusing struct {
	host.Host
	refused string
	made    []string
}

func (h *refusing) Create(_ context.Context, files []host.File) (errs []error, _ error) {
	for _, f := range files {
		if name := path.Base(f.Path); name == h.refused {
			errs = append(errs, fs.ErrPermission)
		} else {
			errs, h.made = append(errs, nil), append(h.made, name)
		}
	}
	return errs, nil
}

// A cancel that a client can see and a slot cannot would let a task run that is reported as never begun.
func TestTaskIsCanceledOnlyAfterItsAlert(t *testing.T) {
	j, h := packOf(Format, 5), &refusing{refused: "alert.2"}
	writes := []Write{j.RequestCancel(time.Now(), 1, ""), j.RequestCancel(time.Now(), 2, "")}
	require.NoError(t, (&Store{host: h}).change(t.Context(), writes))
	assert.Equal(t, []string{"alert.1", "cancel.1"}, h.made)
	require.NoError(t, writes[0].Err)
	require.ErrorIs(t, writes[1].Err, fs.ErrPermission)
}

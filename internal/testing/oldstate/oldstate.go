// Package oldstate checks that a StateDir of an earlier release still opens whole.
//
// Each is kept as a zip file, which that release's own code wrote and which is never changed. It has the directory
// "state", and "seen.json", which is what that release said of each job and task that had ended.
//
//	format1.zip         [Jobs]
//	format1-keys.zip    [Retried], [Parsed] and [Commands]
//	format1-queued.zip  [Queued], and in "queue.json" the calls of sbatch that had queued them
//	format2.zip         [Jobs] and [Pooled]; [Keep] wrote it
//
// The definitions of these jobs are as fixed as the files.
package oldstate

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

// Origin is where the directory was when it was written. Its scripts hold that path.
const Origin = "/tmp/muster-old"

// Jobs returns jobs of every kind, in the order of their submits.
func Jobs() []executor.Job {
	jobs := []executor.Job{
		{
			Key: "plain", Name: "100% \xff é", Labels: map[string]string{"sample": "a\nb"}, Env: map[string]string{"WORD": "out"},
			Script: "echo $WORD; echo err >&2; exit 3", Resources: resources.Request{PPN: 2, Memory: 64 * resources.MiB, Walltime: time.Minute},
		},
		{Key: "child", Command: []string{"true"}, After: []executor.Dependency{{ID: executor.IDFor("plain")}}},
		{Key: "array", Script: "echo task $MUSTER_TASK; exit $1", Tasks: exiting("0", "1", "2"), Only: []int{0, 2}},
		{Key: "pack", Script: "echo task $MUSTER_TASK; exit $1", Tasks: exiting("0", "0", "4", "0"), Pack: executor.Pack{Slots: 2}},
		{
			Key: "resume", Script: "echo turn $MUSTER_RESUME; [ $MUSTER_RESUME = 1 ] || exit 75",
			Resume: executor.Resume{Times: 2}, Resources: resources.Request{Walltime: time.Minute},
		},
		{Key: "canceled", Command: []string{"sleep", "3600"}},
	}
	for i := range jobs {
		jobs[i].Dir = "/"
	}
	return jobs
}

func exiting(codes ...string) (tasks []executor.Task) {
	for _, code := range codes {
		tasks = append(tasks, executor.Task{Args: []string{code}})
	}
	return tasks
}

// Kept is an unpacked zip file.
type Kept struct {
	StateDir string
	dir      string
	seen     []sighting
}

type sighting struct {
	ID             executor.ID
	Status         map[string]json.RawMessage // by field, so that one added since is not compared
	Stdout, Stderr string
}

// Unpack puts the zip file's contents in dir, as if they had been written there.
func Unpack(t testing.TB, file, dir string) Kept {
	t.Helper()
	archive, err := zip.OpenReader(file)
	require.NoError(t, err)
	defer archive.Close()
	require.NoError(t, fs.WalkDir(archive, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() {
			return os.MkdirAll(filepath.Join(dir, name), 0o700)
		}
		data, err := fs.ReadFile(archive, name)
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(dir, name), bytes.ReplaceAll(data, []byte(Origin), []byte(dir)), 0o600|info.Mode()&0o100)
	}))
	kept := Kept{StateDir: filepath.Join(dir, "state"), dir: dir}
	kept.read(t, "seen.json", &kept.seen)
	require.NotEmpty(t, kept.seen)
	return kept
}

func (k Kept) read(t testing.TB, name string, into any) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(k.dir, name))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, into))
}

// Unchanged checks that each job and task that had ended has the status and the output that it had then.
func (k Kept) Unchanged(t testing.TB, ex executor.Executor) {
	t.Helper()
	for _, then := range k.seen {
		now := look(t, ex, then.ID)
		for field, value := range then.Status {
			assert.JSONEq(t, string(value), string(now.Status[field]), "%s of %s", field, then.ID)
		}
		assert.Equal(t, []string{then.Stdout, then.Stderr}, []string{now.Stdout, now.Stderr}, "the output of %s", then.ID)
	}
}

// submitAgain checks that the job's key is taken by that very job.
func submitAgain(t testing.TB, ex executor.Executor, job executor.Job) {
	t.Helper()
	id, err := ex.Submit(t.Context(), job)
	require.NoError(t, err, job.Key)
	assert.Equal(t, executor.IDFor(job.Key), id)
	job.Name += "!"
	_, err = ex.Submit(t.Context(), job)
	require.ErrorIs(t, err, executor.ErrConflict)
	assert.ErrorContains(t, err, "Name")
}

// list returns every job, by its key.
func list(t testing.TB, ex executor.Executor) map[string]executor.Status {
	t.Helper()
	listed := map[string]executor.Status{}
	for s, err := range ex.List(t.Context(), executor.Filter{}) {
		require.NoError(t, err)
		listed[s.Key] = s
	}
	return listed
}

// Check uses an executor that was opened on format1.zip or format2.zip, and leaves it without [Jobs].
func (k Kept) Check(t *testing.T, ex executor.Executor) {
	require.Greater(t, len(k.seen), len(Jobs()))
	for _, job := range Jobs() {
		submitAgain(t, ex, job)
	}
	k.Unchanged(t, ex)
	listed := list(t, ex)
	assert.Equal(t, Jobs()[0].Name, listed["plain"].Name, "JSON cannot hold it")

	for parent, want := range map[string]executor.Cause{"resume": "", "pack": executor.Upstream} {
		child, _ := executor.Run(t.Context(), ex, executor.Job{Command: []string{"true"}, After: []executor.Dependency{{ID: listed[parent].ID}}})
		assert.True(t, child.State.Done(), "the child of %s", parent)
		assert.Equal(t, want, child.Cause, "the child of %s", parent)
	}
	for _, job := range Jobs() {
		require.Contains(t, listed, job.Key)
		require.NoError(t, ex.Forget(t.Context(), listed[job.Key].ID))
		_, err := ex.Status(t.Context(), listed[job.Key].ID)
		assert.ErrorIs(t, err, executor.ErrNotFound)
	}
}

func look(t testing.TB, ex executor.Executor, id executor.ID) sighting {
	statuses, err := ex.Status(t.Context(), id)
	require.NoError(t, err)
	s := statuses[0]
	s.Submitted, s.Started, s.Ended = s.Submitted.UTC(), s.Started.UTC(), s.Ended.UTC()
	encoded, err := json.Marshal(s)
	require.NoError(t, err)
	seen := sighting{ID: id}
	require.NoError(t, json.Unmarshal(encoded, &seen.Status))
	if s.Tasks == (executor.Counts{}) {
		seen.Stdout, seen.Stderr = output(t, ex, id, false), output(t, ex, id, true)
	}
	return seen
}

func output(t testing.TB, ex executor.Executor, id executor.ID, stderr bool) string {
	r, err := ex.Logs(t.Context(), id, executor.LogOptions{Stderr: stderr})
	require.NoError(t, err)
	defer r.Close()
	text, err := io.ReadAll(r)
	require.NoError(t, err)
	return string(text)
}

package oldstate

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

// Pool is that of the [Pooled] jobs.
func Pool() executor.Pool {
	return executor.Pool{Allocations: 1, Idle: time.Second, Resources: resources.Request{PPN: 2, Memory: resources.GiB, Walltime: time.Hour}}
}

// Pooled returns a job with an output and one with tasks, which had ended, and then one that had not been handed out.
func Pooled() []executor.Job {
	jobs := []executor.Job{
		{Key: "pooled", Script: "echo kept >out; echo made", Outputs: []executor.File{{Path: "out", Location: Origin + "/out"}}},
		{Key: "pooled tasks", Script: "echo task $MUSTER_TASK; exit $1", Tasks: exiting("0", "5"), Dir: "/"},
		{Key: "waiting", Script: "echo $WORD", Env: map[string]string{"WORD": "late"}, Dir: "/"},
	}
	for i := range jobs {
		jobs[i].Resources.Walltime = time.Minute
	}
	return jobs
}

// Keep writes the zip file of a new format: the directory [Origin], and what the executor says of those jobs.
func Keep(t testing.TB, file string, ex executor.Executor, ended []executor.Job) {
	var seen []sighting
	for _, job := range ended {
		id := executor.IDFor(job.Key)
		seen = append(seen, look(t, ex, id))
		if job.Tasks == nil {
			continue
		}
		for task, err := range ex.List(t.Context(), executor.Filter{TasksOf: id}) {
			require.NoError(t, err)
			seen = append(seen, look(t, ex, task.ID))
		}
	}
	require.NoError(t, ex.Close())
	text, err := json.Marshal(seen)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(Origin, "seen.json"), text, 0o600))
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	require.NoError(t, archive.AddFS(os.DirFS(Origin)))
	require.NoError(t, archive.Close())
	require.NoError(t, os.WriteFile(file, data.Bytes(), 0o600))
}

package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/googlebatch"
	"github.com/muster/muster/backends/slurm"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/internal/testing/batchtest"
	"github.com/muster/muster/internal/testing/slurmlab"
	"github.com/muster/muster/internal/testing/sshlab"
	"github.com/muster/muster/internal/testing/testtool"
)

func TestTheSameBytesEverywhere(t *testing.T) {
	const input = "oslo 3\nlima 20\noslo 4\nquito 13\nrome n/a\nlima 22\n"
	want := map[string]string{
		"readings.txt": input, "stations.txt": "lima\noslo\nquito\n",
		"valid.txt":      "oslo 3\nlima 20\noslo 4\nquito 13\nlima 22\n",
		"summaries/lima": "lima 2 42\n", "summaries/oslo": "oslo 2 7\n", "summaries/quito": "quito 1 13\n",
		"report.txt": "lima 2 42\noslo 2 7\nquito 1 13\ntotal 5 62\n",
	}
	for name, place := range map[string]func(t *testing.T, dir string) (executor.Executor, error){
		"on this machine":   func(t *testing.T, _ string) (executor.Executor, error) { return open(t.TempDir(), "") },
		"on Slurm over SSH": farCluster,
		"on Google Batch":   cloud,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			require.NoError(t, os.Chmod(dir, 0o700))
			require.NoError(t, os.WriteFile(filepath.Join(dir, readings), []byte(input), 0o644))
			ex, err := place(t, dir)
			require.NoError(t, err)
			defer ex.Close()
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
			defer cancel()
			var out strings.Builder
			require.NoError(t, run(ctx, ex, dir, &out))
			require.Equal(t, want, filesIn(t, dir))
			require.Regexp(t, `\nsurvey +1 .*\nsummarize +3 .*\nmerge +1 .*\n$`, out.String())
		})
	}
}

func filesIn(t *testing.T, dir string) map[string]string {
	files, tree := map[string]string{}, os.DirFS(dir)
	require.NoError(t, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(tree, name)
		files[name] = string(data)
		return err
	}))
	return files
}

// farCluster logs in as another user. Its Setup fails any job that could read the directory.
func farCluster(t *testing.T, dir string) (executor.Executor, error) {
	const nobody = 65534
	if os.Geteuid() != 0 {
		testtool.Lacks(t, errors.New("only root can log in as another user"))
	}
	testtool.Require(t, "setpriv")
	lab := slurmlab.New(t, slurmlab.Config{})
	require.NoError(t, filepath.WalkDir(lab.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && (entry.IsDir() || filepath.Ext(path) == ".conf") {
			return os.Chmod(path, 0o755)
		}
		return nil //nolint:nilerr // The daemons' own files come and go.
	}))
	home := filepath.Join(lab.Dir, "home")
	require.NoError(t, os.Mkdir(home, 0o700))
	require.NoError(t, os.Chown(home, nobody, nobody))
	login := sshlab.Start(t, sshlab.Options{Session: fmt.Sprintf(
		`cd %s && exec setpriv --reuid=%d --regid=%[2]d --clear-groups env HOME="$PWD" USER=nobody LOGNAME=nobody %s sh -c "$SSH_ORIGINAL_COMMAND"; exit`,
		shell.Quote(home), nobody, shell.Join(lab.Env()))})
	opts := lab.Options()
	opts.SSH, opts.Env, opts.StateDir = sshlab.Destination, login.Env(t), ""
	opts.Site.Setup = "if [ -r " + shell.Quote(filepath.Join(dir, readings)) + " ]; then exit 1; fi"
	return slurm.New(opts)
}

func cloud(t *testing.T, _ string) (executor.Executor, error) {
	batchtest.NeedMounts(t)
	server := batchtest.Start(t, batchtest.Config{})
	return googlebatch.New(googlebatch.Options{
		Project: batchtest.Project, Region: "us-central1", WorkBucket: "work", Poll: 50 * time.Millisecond,
		ClientOptions: server.ClientOptions(), StorageClientOptions: server.Storage("work").ClientOptions(),
	})
}

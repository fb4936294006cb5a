package slurm_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/shell"
)

// unseen is a job that has ended while no client looked.
type unseen struct {
	job     executor.Job
	id      executor.ID
	number  string
	records string // the directory in which its script writes
}

func (r *rig) runUnseen(key string) unseen {
	r.t.Helper()
	job := r.counted(key, fmt.Sprintf(`printf '%%s\n' "$SLURM_JOB_ID" "${MUSTER_HOSTFILE%%/*}" >%s.where; echo output; exit 3`, key))
	id := r.submit(job)
	r.eventually(key+" runs", func() bool { return len(r.lines(key+".where")) == 2 })
	where := r.lines(key + ".where")
	r.awaitNativeEnd(where[0])
	return unseen{job: job, id: id, number: where[0], records: where[1]}
}

// filesIn returns the paths of the files under dir, relative to it.
func filesIn(t testing.TB, dir string) (names []string) {
	t.Helper()
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			names = append(names, name)
		}
		return err
	}))
	return names
}

// onSharedAccountsAndWithout is withAndWithoutAccounting for a test that breaks no lab, and so needs no database of
// its own. conf is for the lab without accounts.
func onSharedAccountsAndWithout(t *testing.T, conf []string, test func(*testing.T, *rig)) {
	t.Parallel()
	t.Run("accounting", func(t *testing.T) {
		t.Parallel()
		test(t, accountingRig(t))
	})
	t.Run("plain", func(t *testing.T) {
		t.Parallel()
		test(t, ownRig(t, conf...))
	})
}

func TestStateDirInvisibleOnTheNode(t *testing.T) {
	onSharedAccountsAndWithout(t, nil, func(t *testing.T, r *rig) {
		// Slurm is given paths that lead nowhere: in the script alone, or for its own log too.
		hide := shell.Quote("s|" + r.opts.StateDir + "|/dev/null/state|")
		for _, output := range []string{"", "--output=/dev/null/state/log"} {
			r.wrap("sbatch", `for script; do :; done; sed -i `+hide+` "$script"
count=$#; for word; do [ $((count -= 1)) = 0 ] || set -- "$@" "$word"; shift; done; real "$@" `+output+` "$script"`)
			s := r.ends(r.submit(r.script("touch ran")), outcome{executor.Failed, executor.NotStarted, -1})
			assert.Contains(t, s.Message, "StateDir")
		}
		assert.NoFileExists(t, r.dir+"/ran")
	})
}

func TestEachRecordTruncated(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	names := filesIn(t, r.runUnseen("sample").records)
	require.Contains(t, names, "0.verdict")
	for i, name := range names {
		u := r.runUnseen(fmt.Sprint("job", i))
		path := filepath.Join(u.records, name)
		info, err := os.Stat(path)
		require.NoError(t, err)
		require.NoError(t, os.Truncate(path, info.Size()/2))

		r.restart()
		if statuses, err := executor.Wait(r.ctx(), r.ex(), u.id); err != nil {
			assert.ErrorContains(t, err, name, "the error must name the damaged file")
			assert.NotEqual(t, "0.verdict", name, "Slurm still knows the outcome")
		} else {
			assert.Equal(t, exited(3), outcomeOf(statuses[0]), name)
		}
		_, _ = r.ex().Submit(r.ctx(), u.job)
	}
	r.ends(r.submit(r.script("true")), success)
	for i, name := range names {
		assert.Len(t, r.lines(fmt.Sprint("job", i)), 1, name)
	}
}

func TestVerdictTruncatedAndJobPurged(t *testing.T) {
	onSharedAccountsAndWithout(t, []string{quickPurge}, func(t *testing.T, r *rig) {
		u := r.runUnseen("runs")
		require.NoError(t, os.Truncate(filepath.Join(u.records, "0.verdict"), 0))
		r.awaitPurge(u.number)
		want := outcome{executor.Failed, executor.Lost, -1}
		if r.keepsAccounts() {
			want = exited(3)
		}
		r.ends(u.id, want)
		r.restart()
		r.ends(r.submit(u.job), want)
		assert.Len(t, r.lines("runs"), 1)
	})
}

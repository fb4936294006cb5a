package pbs_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/pbs"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/pbslab"
	"github.com/muster/muster/internal/testing/testtool"
	"github.com/muster/muster/resources"
)

// realVariable opts in to tests on the server that this host's qsub reaches. It names a directory that the nodes share.
const realVariable = "MUSTER_TEST_PBS"

func TestMain(m *testing.M) {
	testtool.AtOnce(6)
	m.Run()
}

// site is one test's view of the stand-in or of a real server.
type site struct {
	*testing.T
	lab      *pbslab.Lab // nil on a real server
	opts     pbs.Options
	dir      string // jobs run here
	patience time.Duration
	ex       executor.Executor
}

// onStandIns runs the test in both dialects.
func onStandIns(t *testing.T, opts pbslab.Options, test func(*site)) {
	t.Helper()
	onDialects(t, []string{pbslab.Torque, pbslab.Pro}, opts, test)
}

func onDialects(t *testing.T, dialects []string, opts pbslab.Options, test func(*site)) {
	t.Helper()
	t.Parallel()
	for _, dialect := range dialects {
		t.Run(dialect, func(t *testing.T) {
			t.Parallel()
			s, opts := &site{T: t, dir: t.TempDir(), patience: 2 * time.Minute}, opts
			opts.Dialect = dialect
			s.lab = pbslab.Start(t, opts)
			s.opts = pbs.Options{Env: s.lab.Env(), Poll: 200 * time.Millisecond, RecordGrace: 2 * time.Second}
			s.run(test)
		})
	}
}

// everywhere adds the subtest "real" for those who opt in.
func everywhere(t *testing.T, test func(*site)) {
	t.Helper()
	onStandIns(t, pbslab.Options{}, test)
	onRealServer(t, test)
}

// dearly is everywhere for a test of code that the dialects share. Only a long run has it on both stand-ins.
func dearly(t *testing.T, test func(*site)) {
	t.Helper()
	if os.Getenv(realVariable) == "" {
		testtool.Dear(t)
	}
	onDialects(t, testtool.Size([]string{pbslab.Pro}, []string{pbslab.Torque, pbslab.Pro}), pbslab.Options{}, test)
	onRealServer(t, test)
}

func onRealServer(t *testing.T, test func(*site)) {
	t.Helper()
	shared := os.Getenv(realVariable)
	if shared == "" {
		return
	}
	t.Run("real", func(t *testing.T) {
		dir, err := os.MkdirTemp(shared, "muster-test-")
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
		s := &site{T: t, dir: dir, opts: pbs.Options{Poll: 2 * time.Second}}
		s.patience = time.Hour
		if deadline, ok := t.Deadline(); ok {
			s.patience = time.Until(deadline) / 4
		}
		s.opts.Site = executor.Site{Queue: os.Getenv(realVariable + "_QUEUE"), Account: os.Getenv(realVariable + "_ACCOUNT")}
		s.run(test)
	})
}

func (s *site) run(test func(*site)) {
	s.opts.StateDir, s.opts.Site.Namespace = filepath.Join(s.dir, "state"), rand.Text()
	s.open()
	defer s.leave()
	test(s)
}

// open starts a new client, as a restarted program would.
func (s *site) open() {
	var err error
	s.ex, err = pbs.New(s.opts)
	require.NoError(s, err)
}

func (s *site) close() { require.NoError(s, s.ex.Close()) }

// leave ends what a failed test has left in the queue.
func (s *site) leave() {
	s.close()
	s.open()
	defer s.close()
	for st, err := range s.ex.List(s.ctx(), executor.Filter{States: []executor.State{executor.Pending, executor.Running}}) {
		assert.NoError(s, cmp.Or(err, s.ex.Cancel(s.ctx(), st.ID)))
	}
}

func (s *site) ctx() context.Context {
	ctx, cancel := context.WithTimeout(s.Context(), s.patience)
	s.Cleanup(cancel)
	return ctx
}

// job runs the script in the site's directory.
func (s *site) job(script string) executor.Job {
	return executor.Job{Script: script, Dir: s.dir, Resources: resources.Request{Walltime: 5 * time.Minute}}
}

// afterFile makes a script wait for a file. That named "go" comes when the test calls letGo.
func afterFile(name string) string { return "until [ -e " + name + " ]; do sleep 0.2; done\n" }

func (s *site) letGo() {
	require.NoError(s, os.WriteFile(filepath.Join(s.dir, "go"), nil, 0o600))
}

func (s *site) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(s.dir, name))
	return string(text)
}

func (s *site) eventually(what string, holds func() bool) {
	s.Helper()
	require.Eventually(s, holds, s.patience, s.opts.Poll, what)
}

func held(job executor.Job) executor.Job {
	job.Native = map[string][]string{string(pbs.Torque): {"-h"}, string(pbs.Pro): {"-h"}}
	return job
}

func after(job executor.Job, anyOutcome bool, parents ...executor.ID) executor.Job {
	for _, id := range parents {
		job.After = append(job.After, executor.Dependency{ID: id, AnyOutcome: anyOutcome})
	}
	return job
}

func (s *site) submit(job executor.Job) executor.ID {
	s.Helper()
	id, err := s.ex.Submit(s.ctx(), job)
	if s.lab == nil && errors.Is(err, resources.ErrUnsatisfiable) {
		s.Skipf("this site cannot run the job: %v", err)
	}
	require.NoError(s, err)
	return id
}

// until returns the job's first status that passes, or else its last.
func (s *site) until(id executor.ID, passes func(executor.Status) bool) (st executor.Status) {
	s.Helper()
	for next, err := range s.ex.Watch(s.ctx(), id) {
		require.NoError(s, err, "the last status was %+v", st)
		if st = next; passes(st) {
			break
		}
	}
	return st
}

// reaches waits for the state and cause.
func (s *site) reaches(id executor.ID, state executor.State, cause executor.Cause) executor.Status {
	s.Helper()
	st := s.until(id, func(st executor.Status) bool { return st.State == state && st.Cause == cause })
	require.Equal(s, []any{state, cause}, []any{st.State, st.Cause}, "%+v", st)
	return st
}

func (s *site) succeeds(id executor.ID) executor.Status {
	s.Helper()
	return s.reaches(id, executor.Succeeded, "")
}

func (s *site) logs(id executor.ID) string {
	s.Helper()
	r, err := s.ex.Logs(s.ctx(), id, executor.LogOptions{})
	require.NoError(s, err)
	defer r.Close()
	text, err := io.ReadAll(r)
	require.NoError(s, err)
	return string(text)
}

// command runs one of the scheduler's commands, as the user might in another window.
func (s *site) command(args ...string) (string, error) {
	cmd := exec.CommandContext(s.ctx(), "env", args...)
	cmd.Env = append(os.Environ(), s.opts.Env...)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (s *site) qdel(ids ...string) {
	s.Helper()
	out, err := s.command(append([]string{"qdel"}, ids...)...)
	require.NoError(s, err, out)
}

package slurm_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/slurm"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/internal/testing/nfslab"
	"github.com/muster/muster/internal/testing/slurmlab"
	"github.com/muster/muster/internal/testing/testtool"
	"github.com/muster/muster/resources"
)

// patience is for anything that is bound to happen, on a loaded machine.
var patience = nfslab.Choose(3*time.Minute, 9*time.Minute)

const (
	tick = 200 * time.Millisecond

	quickPurge = "MinJobAge=2" // the controller forgets a job soon after its end
)

var (
	sharedLabs   [2]*slurmlab.Lab
	startPlain   = startOnce(&sharedLabs[0], slurmlab.Config{})
	startAudited = startOnce(&sharedLabs[1], slurmlab.Config{Accounting: true, Conf: []string{quickPurge}})
)

func startOnce(lab **slurmlab.Lab, config slurmlab.Config) func() error {
	return sync.OnceValue(func() (err error) {
		*lab, err = slurmlab.Start(context.Background(), config)
		return err
	})
}

func TestMain(m *testing.M) {
	beClientIfAsked()
	// Whatever misses its lab then fails, and cannot find a real cluster.
	_ = os.Setenv("SLURM_CONF", os.DevNull)
	testtool.AtOnce(12)
	m.Run()
	for _, lab := range sharedLabs {
		if lab != nil {
			_ = lab.Close()
		}
	}
}

// rig is one test's view of a lab: a StateDir and a working directory of its own.
type rig struct {
	t    testing.TB
	lab  *slurmlab.Lab
	opts slurm.Options // change it before the first use of ex
	dir  string        // the working directory of the jobs from script

	opened executor.Executor
}

// sharedRig is on a lab that other tests use at the same time: do not break it, nor fill it for long.
func sharedRig(t testing.TB) *rig {
	t.Helper()
	slurmlab.Check(t, startPlain())
	return rigOn(t, sharedLabs[0])
}

// accountingRig is on a shared lab that keeps accounts, and whose controller forgets a job soon after its end.
func accountingRig(t testing.TB) *rig {
	t.Helper()
	slurmlab.Check(t, startAudited())
	return rigOn(t, sharedLabs[1])
}

// ownRig is on a lab of the test's own, with these lines in its slurm.conf.
func ownRig(t testing.TB, conf ...string) *rig {
	t.Helper()
	return rigOn(t, slurmlab.New(t, slurmlab.Config{Conf: conf}))
}

// withAndWithoutAccounting runs the test in parallel on two labs of its own.
func withAndWithoutAccounting(t *testing.T, conf []string, test func(*testing.T, *rig)) {
	t.Parallel()
	for name, accounting := range map[string]bool{"accounting": true, "plain": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, rigOn(t, slurmlab.New(t, slurmlab.Config{Conf: conf, Accounting: accounting})))
		})
	}
}

// rigOn keeps its files in the lab, since a job may write to them after the test.
func rigOn(t testing.TB, lab *slurmlab.Lab) *rig {
	t.Helper()
	root, err := os.MkdirTemp(lab.Dir, "test")
	require.NoError(t, err)
	r := &rig{t: t, lab: lab, opts: lab.Options(), dir: filepath.Join(root, "work")}
	r.opts.StateDir = nfslab.Relocate(filepath.Join(root, "state"))
	require.NoError(t, os.Mkdir(r.dir, 0o700))
	t.Cleanup(func() {
		if t.Failed() {
			r.showEvidence()
		}
	})
	return r
}

// showEvidence logs the end of the controller's log and the first records, which go with the lab.
func (r *rig) showEvidence() {
	paths := []string{filepath.Join(r.lab.Dir, "log", "slurmctld.log")}
	for _, pattern := range []string{"*.claim", "*.verdict", "*.exit", "mail/stop.*", "*.journal", "stints", "*.err"} {
		records, _ := filepath.Glob(filepath.Join(r.opts.StateDir, "*", "*", "*", pattern))
		paths = append(paths, records[:min(len(records), 4)]...)
	}
	logs, _ := filepath.Glob(filepath.Join(r.opts.StateDir, "*", ".shared", "*.log*"))
	for _, path := range append(paths, logs[:min(len(logs), 4)]...) {
		text, _ := os.ReadFile(path)
		r.t.Logf("%s:\n%s", strings.TrimPrefix(path, r.lab.Dir), text[max(len(text)-2000, 0):])
	}
}

// ex is the rig's executor.
func (r *rig) ex() executor.Executor {
	if r.opened == nil {
		r.opened = r.open()
	}
	return r.opened
}

// open returns a further executor, which knows only what is in StateDir.
func (r *rig) open() executor.Executor {
	r.t.Helper()
	ex, err := slurm.New(r.opts)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { assert.NoError(r.t, ex.Close()) })
	return ex
}

// restart replaces the rig's executor, as if the program had been started again.
func (r *rig) restart() {
	r.t.Helper()
	require.NoError(r.t, r.ex().Close())
	r.opened = nil
}

func (r *rig) ctx() context.Context {
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	r.t.Cleanup(cancel)
	return ctx
}

// script is a job that runs shell in the rig's directory, where "await NAME" waits for a file from touch,
// and "await never" for a signal.
func (r *rig) script(text string) executor.Job {
	const await = `await() { [ "$1" != never ] || { sleep 600 & wait; }; until [ -e "$1" ]; do sleep 0.2; done; }` + "\n"
	return executor.Job{Script: await + text, Dir: r.dir}
}

func native(job executor.Job, options ...string) executor.Job {
	job.Native = map[string][]string{"slurm": options}
	return job
}

func needing(queue string, request resources.Request) executor.Job {
	return executor.Job{Command: []string{"true"}, Queue: queue, Resources: request}
}

// counted is a keyed job that adds a line to the file of that name at each start.
func (r *rig) counted(key, then string) executor.Job {
	job := r.script("echo started >>" + key + "\n" + then)
	job.Key = key
	return job
}

// timeOut has a running job reach its time limit. Slurm refuses an end that has passed by the time it hears of it.
func (r *rig) timeOut(number string) {
	r.t.Helper()
	lead := 1
	r.eventually("Slurm takes the new end", func() bool {
		lead++
		_, err := r.lab.Run(r.t.Context(), "scontrol", "update", "jobid="+number, "endtime=now+"+strconv.Itoa(lead))
		return err == nil
	})
}

// settle waits until Slurm has run or dropped every job, duplicates included.
func (r *rig) settle() {
	r.t.Helper()
	r.eventually("the queue empties", func() bool {
		out, err := r.lab.Run(r.t.Context(), "squeue", "-ah")
		return err == nil && out == ""
	})
}

func (r *rig) submit(job executor.Job) executor.ID {
	r.t.Helper()
	id, err := r.ex().Submit(r.ctx(), job)
	require.NoError(r.t, err)
	return id
}

// wait returns the final status.
func (r *rig) wait(id executor.ID) executor.Status {
	r.t.Helper()
	statuses, err := executor.Wait(r.ctx(), r.ex(), id)
	require.NoError(r.t, err)
	return statuses[0]
}

// until returns the first status that is so. A final one that is not fails the test.
func (r *rig) until(id executor.ID, is func(executor.Status) bool) executor.Status {
	r.t.Helper()
	var last executor.Status
	for s, err := range r.ex().Watch(r.ctx(), id) {
		require.NoError(r.t, err, "last seen: %+v", last)
		if last = s; is(s) {
			return s
		}
	}
	require.FailNow(r.t, "the job ended without the awaited status", "%+v", last)
	return last
}

func running(s executor.Status) bool { return s.State == executor.Running && len(s.NativeIDs) > 0 }

func waitingFor(cause executor.Cause) func(executor.Status) bool {
	return func(s executor.Status) bool { return s.State == executor.Pending && s.Cause == cause }
}

// outcome is the part of a final status that most tests are about.
type outcome struct {
	State    executor.State
	Cause    executor.Cause
	ExitCode int
}

func outcomeOf(s executor.Status) outcome { return outcome{s.State, s.Cause, s.ExitCode} }

var success = outcome{State: executor.Succeeded}

func exited(code int) outcome { return outcome{executor.Failed, executor.Exited, code} }

// ends waits for the job, and checks how it ended.
func (r *rig) ends(id executor.ID, want outcome) executor.Status {
	r.t.Helper()
	s := r.wait(id)
	assert.Equal(r.t, want, outcomeOf(s), "%+v", s)
	return s
}

func (r *rig) logs(id executor.ID) string {
	r.t.Helper()
	reader, err := r.ex().Logs(r.ctx(), id, executor.LogOptions{})
	require.NoError(r.t, err)
	defer reader.Close()
	text, err := io.ReadAll(reader)
	require.NoError(r.t, err)
	return string(text)
}

// run runs one of Slurm's commands, as an outsider would.
func (r *rig) run(program string, args ...string) string {
	r.t.Helper()
	out, err := r.lab.Run(r.ctx(), program, args...)
	require.NoError(r.t, err)
	return out
}

// restartSoon lifts the two minutes for which Slurm holds a requeued job. Slurm kills one that starts again in the very
// second in which its credential was revoked.
const restartSoon = "StartTime=now+2"

func (r *rig) touch(name string) {
	r.t.Helper()
	require.NoError(r.t, os.WriteFile(filepath.Join(r.dir, name), nil, 0o600))
}

// lines returns those of a file in the rig's directory, or none if it is missing.
func (r *rig) lines(name string) []string {
	text, _ := os.ReadFile(filepath.Join(r.dir, name))
	return strings.FieldsFunc(string(text), func(c rune) bool { return c == '\n' })
}

func (r *rig) eventually(what string, holds func() bool) {
	r.t.Helper()
	require.Eventually(r.t, holds, patience, tick, what)
}

func (r *rig) awaitFile(name string) {
	r.t.Helper()
	r.eventually(name+" appears", func() bool {
		_, err := os.Stat(filepath.Join(r.dir, name))
		return err == nil
	})
}

// nativeState is a job's state in Slurm's words, or "" once the controller has forgotten it.
func (r *rig) nativeState(number string) string {
	out, err := r.lab.Run(r.t.Context(), "squeue", "-ah", "--states=all", "-j", number, "-o", "%T")
	if err != nil && !strings.Contains(err.Error(), "Invalid job id") {
		return err.Error()
	}
	return out
}

// number is Slurm's for the job, or for its first array or allocation.
func (r *rig) number(id executor.ID) string {
	r.t.Helper()
	return r.until(id, func(s executor.Status) bool { return len(s.NativeIDs) > 0 }).NativeIDs[0]
}

// awaitNativeEnd asks Slurm alone, so that no client learns of the end.
func (r *rig) awaitNativeEnd(number string) {
	r.t.Helper()
	r.eventually("job "+number+" ends", func() bool { return slices.Contains([]string{"COMPLETED", "FAILED", ""}, r.nativeState(number)) })
}

func (r *rig) awaitPurge(number string) {
	r.t.Helper()
	r.eventually("Slurm forgets job "+number, func() bool { return r.nativeState(number) == "" })
}

func (r *rig) keepsAccounts() bool {
	return strings.Contains(r.run("scontrol", "show", "config"), "accounting_storage/slurmdbd")
}

// wrap puts a site's script in front of one of Slurm's commands, for the executors that are opened later. In it,
// real runs the true command and $work is the rig's directory. Wrapping again replaces the script at once.
func (r *rig) wrap(program, body string) {
	r.t.Helper()
	bin := filepath.Join(r.dir, "..", "bin")
	if os.Mkdir(bin, 0o700) == nil {
		r.opts.Env = append(slices.Clone(r.opts.Env), "PATH="+bin+":"+filepath.Dir(r.lab.Program(program))+":"+os.Getenv("PATH"))
	}
	script := fmt.Sprintf("#!/bin/sh\nwork=%s\nreal() { %s \"$@\"; }\n%s\n", shell.Quote(r.dir), r.lab.Program(program), body)
	// A file that this process has open for writing may be so in a child that another test forks, and cannot be run.
	write := r.lab.Command(r.ctx(), "", "-c", `cat >"$0.new" && chmod 700 "$0.new" && mv "$0.new" "$0"`, filepath.Join(bin, program))
	write.Path, write.Stdin = "/bin/sh", strings.NewReader(script)
	require.NoError(r.t, write.Run())
}

// countCalls wraps the programs, and returns a function that says how often one of them has been run.
func (r *rig) countCalls(programs ...string) func(program string) int {
	for _, program := range programs {
		r.wrap(program, `echo x >>"$work/`+program+`.calls"; real "$@"`)
	}
	return func(program string) int { return len(r.lines(program + ".calls")) }
}

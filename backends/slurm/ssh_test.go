//go:build unix

package slurm_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/slurm"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/executor/executortest"
	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/internal/testing/nfslab"
	"github.com/muster/muster/internal/testing/sshlab"
	"github.com/muster/muster/internal/testing/testtool"
)

// overSSH puts a login node between the rig and its lab. As at a real site, the sessions there know how to reach
// Slurm, and the client does not.
func overSSH(t *testing.T, r *rig, opts sshlab.Options, config ...string) *sshlab.Lab {
	t.Helper()
	opts.Session += "\necho Welcome; echo 'Disk quota: 97%' >&2\n" + exports(r.lab.Env())
	login := sshlab.Start(t, opts)
	r.opts.SSH, r.opts.Env, r.opts.StateDir = sshlab.Destination, login.Env(t, config...), nfslab.Dir()
	return login
}

func exports(env []string) string {
	var lines strings.Builder
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		fmt.Fprintf(&lines, "export %s=%s\n", name, shell.Quote(value))
	}
	return lines.String()
}

func TestSSHConformance(t *testing.T) {
	t.Parallel()
	r := ownRig(t)
	login := overSSH(t, r, sshlab.Options{})
	// What a job inherits over SSH is the login's environment, so the suite's variables go into the profile.
	writeProfile := sync.OnceValue(func() error {
		canaries := regexp.MustCompile(`(?m)^\w*CANARY_\w+=.*$`).FindAllString(strings.Join(os.Environ(), "\n"), -1)
		return os.WriteFile(filepath.Join(login.Home, ".profile"), []byte("printf 'Message of the day'\n"+exports(canaries)), 0o600)
	})
	executortest.Conformance(t, executortest.Suite{
		Open: func(site executor.Site) (executor.Executor, error) {
			if err := writeProfile(); err != nil {
				return nil, err
			}
			opts := r.opts
			opts.Site = site
			return slurm.New(opts)
		},
		Require: executor.Capabilities{
			InheritEnv: true, OutputFiles: true, MultiNode: true, Ranks: true, EachRank: true,
			Tasks: true, After: true, Resume: true, Grace: true, Signal: true, Files: true,
		},
		Dir:           nfslab.Dir(),
		LifeCycleOnly: !testtool.Long(),
		Timeout:       patience,
	})
}

func TestSSHLoginShells(t *testing.T) {
	t.Parallel()
	for _, loginShell := range []string{"bash", "tcsh", "fish"} {
		t.Run(loginShell, func(t *testing.T) {
			t.Parallel()
			r := sharedRig(t)
			banner := filepath.Join(r.dir, "banner")
			require.NoError(t, os.WriteFile(banner, []byte("Submitted batch job 1\n"), 0o600))
			login := overSSH(t, r, sshlab.Options{Shell: loginShell, Server: "Banner " + banner})

			const word = `it's $HOME! \`
			id := r.submit(executor.Job{Command: []string{"sh", "-c", `pwd; printf %s "$0"`, word}})
			r.ends(id, success)
			assert.Equal(t, login.Home+"\n"+word, r.logs(id))
			assert.DirExists(t, filepath.Join(login.Home, ".muster", "lab"), "the records are on the cluster")
			assert.Equal(t, 1, login.Connections())
		})
	}
}

func TestSSHRoundTripsDoNotGrowWithJobs(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	login := overSSH(t, r, sshlab.Options{})
	ssh, _ := testtool.Find("ssh")
	r.wrap("ssh", `tee -a "$work/sent" | `+shell.Quote(ssh)+` "$@"`)
	requests := func() int {
		// A release has no answer, and the last may be overtaken by Close.
		sent := strings.Join(r.lines("sent"), "\n")
		return len(regexp.MustCompile(`\bid=\d+; `).FindAllString(sent, -1)) - len(regexp.MustCompile(`\bid=\d+; release `).FindAllString(sent, -1))
	}
	var ids []executor.ID
	held := r.script("true")
	held.Native = map[string][]string{"slurm": {"--begin=now+1hour"}}
	// A restarted program knows nothing yet, so its first poll is the dearest.
	costOfAPoll := func(jobs int) int {
		for len(ids) < jobs {
			ids = append(ids, r.submit(held))
		}
		r.restart()
		before, connections := requests(), login.Connections()
		_, err := r.ex().Status(r.ctx(), ids...)
		require.NoError(t, err)
		r.restart()
		assert.Equal(t, connections+1, login.Connections())
		return requests() - before
	}
	few, many := costOfAPoll(2), costOfAPoll(16)
	t.Logf("%d requests for 2 jobs, %d for 16", few, many)
	assert.Positive(t, few)
	assert.LessOrEqual(t, many, few)
	require.NoError(t, r.ex().Cancel(r.ctx(), ids...))
}

func TestSSHPool(t *testing.T) {
	t.Parallel()
	r, here := sharedRig(t), t.TempDir()
	login := overSSH(t, r, sshlab.Options{})
	r.opts.Site.Pool = poolOf(1, 2)
	r.opts.Site.Pool.Idle = time.Minute
	require.NoError(t, os.WriteFile(here+"/0", []byte("start\n"), 0o600))
	var jobs []executor.Job
	var after []executor.Dependency
	for i := range 3 {
		job := pooled(executor.Job{
			Key: fmt.Sprint("link", i), Command: []string{"sh", "-c", fmt.Sprintf("{ cat in; echo %d; } | tee out", i)}, After: after,
			Inputs:  []executor.File{{Path: "in", Location: fmt.Sprint(here, "/", i)}},
			Outputs: []executor.File{{Path: "out", Location: fmt.Sprint(here, "/", i+1)}},
		})
		jobs, after = append(jobs, job), []executor.Dependency{{ID: r.submit(job)}}
	}
	last := r.ends(after[0].ID, success)
	assert.Equal(t, r.wait(executor.IDFor("link0")).NativeIDs, last.NativeIDs)
	require.NoError(t, executor.Fetch(r.ctx(), r.ex(), jobs[2]))
	text, err := os.ReadFile(here + "/3")
	require.NoError(t, err)
	assert.Equal(t, "start\n0\n1\n2\n", string(text))
	assert.Equal(t, string(text), r.logs(last.ID))
	assert.Equal(t, 2, login.Connections(), "one is for transfers")
	r.run("scancel", last.NativeIDs[0])
}

func TestSSHDroppedConnection(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	login := overSSH(t, r, sshlab.Options{})
	id := r.submit(r.script("echo before; await go; echo after; : >done; exit 3"))
	log, err := r.ex().Logs(r.ctx(), id, executor.LogOptions{Follow: true})
	require.NoError(t, err)
	defer log.Close()
	_, err = io.ReadFull(log, make([]byte, len("before\n")))
	require.NoError(t, err)

	login.Refuse(true)
	login.Drop()
	var following sync.WaitGroup
	following.Go(func() {
		rest, err := io.ReadAll(log)
		assert.NoError(t, err)
		assert.Equal(t, "after\n", string(rest))
	})
	following.Go(func() { r.ends(id, exited(3)) })
	defer following.Wait()
	defer login.Refuse(false)

	_, err = r.open().Status(r.ctx(), id)
	assert.ErrorIs(t, err, executor.ErrUnavailable, "an outage is no outcome")
	r.touch("go")
	r.awaitFile("done")
}

func TestSSHDropWhileSubmitting(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	login := overSSH(t, r, sshlab.Options{})
	// The first sbatch queues the job, and its answer never arrives.
	r.wrap("sbatch", `[ ! -e "$work/queued" ] || { real "$@"; exit; }; real "$@" >/dev/null; : >"$work/queued"; sleep 600`)
	var cutting sync.WaitGroup
	cutting.Go(func() {
		r.awaitFile("queued")
		login.Drop()
	})
	job := r.script("echo once >>runs")
	job.Key = "k"
	if _, err := r.ex().Submit(r.ctx(), job); err != nil {
		require.ErrorIs(t, err, executor.ErrUnavailable)
	}
	cutting.Wait()
	r.ends(r.submit(job), success)
	assert.Equal(t, []string{"once"}, r.lines("runs"))
}

func TestSSHRefusedLogins(t *testing.T) {
	t.Parallel()
	for setting, want := range map[string]string{
		"PubkeyAuthentication no":      "cannot log in without a prompt",
		"UserKnownHostsFile /dev/null": "key is unknown or has changed",
	} {
		t.Run(setting, func(t *testing.T) {
			t.Parallel()
			r := sharedRig(t)
			login := overSSH(t, r, sshlab.Options{Server: "PasswordAuthentication yes"}, setting)
			id, err := r.ex().Submit(r.ctx(), r.script("true"))
			assert.ErrorContains(t, err, want)
			assert.NotErrorIs(t, err, executor.ErrUnavailable)
			assert.Empty(t, id)
			assert.Equal(t, 1, login.Connections())
			_, err = executor.Wait(r.ctx(), r.ex(), executor.IDFor("k"))
			assert.ErrorContains(t, err, want, "waiting would not cure it")
		})
	}
}

func TestSSHShell(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	overSSH(t, r, sshlab.Options{})
	plan, err := r.ex().Plan(r.ctx(), r.script("true"))
	require.NoError(t, err)
	require.Equal(t, []string{"ssh", "-t"}, plan.Shell[:2])
	sshlab.RequireTerminals(t)

	// A second -t stands in for the terminal that this test lacks.
	session := exec.CommandContext(r.ctx(), "ssh", append([]string{"-t"}, plan.Shell[1:]...)...)
	session.Stdin = strings.NewReader(`test -t 0 && echo "job $SLURM_JOB_ID"; exit 9` + "\n")
	out, _ := session.CombinedOutput()
	assert.Regexp(t, `job \d+`, string(out))
	assert.Equal(t, 9, session.ProcessState.ExitCode())
}

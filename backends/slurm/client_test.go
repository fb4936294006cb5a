package slurm_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/backends/slurm"
	"github.com/muster/muster/executor"
)

// clientVariable makes the test binary a client, and names the file that holds its task.
const clientVariable = "MUSTER_TEST_CLIENT"

// clientTask is what a client process does, in this order.
type clientTask struct {
	Options slurm.Options
	Submit  []executor.Job // all at once, each until it is accepted
	Watch   bool           // print every status of those jobs as JSON, until they end
	Status  []executor.ID
	Forget  []executor.ID
}

// client prepares a process of its own that uses the rig's StateDir.
func (r *rig) client(task clientTask) *exec.Cmd {
	r.t.Helper()
	task.Options = r.opts
	file, err := os.CreateTemp(r.dir, "task")
	require.NoError(r.t, err)
	require.NoError(r.t, errors.Join(json.NewEncoder(file).Encode(task), file.Close()))
	self, err := os.Executable()
	require.NoError(r.t, err)
	cmd := exec.Command(self)
	cmd.Env = append(r.lab.Env(), clientVariable+"="+file.Name(), "HOME="+r.dir, "GORACE=atexit_sleep_ms=0")
	cmd.Stderr = os.Stderr
	return cmd
}

func beClientIfAsked() {
	file := os.Getenv(clientVariable)
	if file == "" {
		return
	}
	var task clientTask
	text, err := os.ReadFile(file)
	if err = errors.Join(err, json.Unmarshal(text, &task)); err == nil {
		err = task.do()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "client:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func (task clientTask) do() error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience) // so that none outlives a killed test for long
	defer cancel()
	ex, err := slurm.New(task.Options)
	if err != nil {
		return err
	}
	defer ex.Close()
	var g errgroup.Group
	for _, job := range task.Submit {
		g.Go(func() error { return task.see(ctx, ex, job) })
	}
	if err := g.Wait(); err != nil {
		return err
	}
	if _, err := ex.Status(ctx, task.Status...); err != nil {
		return err
	}
	return ex.Forget(ctx, task.Forget...)
}

func (task clientTask) see(ctx context.Context, ex executor.Executor, job executor.Job) error {
	id, err := ex.Submit(ctx, job)
	for (errors.Is(err, executor.ErrUnavailable) || errors.Is(err, syscall.ENOSPC)) && ctx.Err() == nil {
		id, err = ex.Submit(ctx, job)
	}
	if err != nil || !task.Watch {
		return err
	}
	for s, err := range ex.Watch(ctx, id) {
		if err == nil {
			err = json.NewEncoder(os.Stdout).Encode(s)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func TestEightProcessesSubmitOneKey(t *testing.T) {
	t.Parallel()
	r := ownRig(t)
	var jobs []executor.Job
	for i := range 3 {
		jobs = append(jobs, r.counted(fmt.Sprint("key", i), "exit 5"))
	}
	var clients errgroup.Group
	for range 8 {
		clients.Go(r.client(clientTask{Submit: jobs, Watch: true}).Run)
	}
	require.NoError(t, clients.Wait())
	r.settle()
	for _, job := range jobs {
		r.ends(executor.IDFor(job.Key), exited(5))
		assert.Len(t, r.lines(job.Key), 1)
	}
}

//go:build unix

package local_test

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/local"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/testtool"
	"github.com/muster/muster/resources"
)

const callerVariable = "MUSTER_TEST_CALLER"

func TestMain(m *testing.M) {
	if stateDir, ok := os.LookupEnv(callerVariable); ok {
		if err := beCaller(stateDir); err != nil {
			log.Fatal(err)
		}
		return
	}
	// If the tests were started in the background, their jobs would ignore SIGINT too.
	if signal.Ignored(os.Interrupt) {
		signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	}
	testtool.AtOnce(12)
	m.Run()
}

// reply is what a caller prints: first its inventory, then one for each job.
type reply struct {
	Inventory resources.Inventory
	ID        executor.ID
	Err       string
}

// beCaller submits the jobs on its standard input, and closes its executor at the end of that.
func beCaller(stateDir string) error {
	ex, err := local.New(local.Options{StateDir: stateDir, GPUs: []string{}})
	if err != nil {
		return err
	}
	defer ex.Close()
	ctx, in, out := context.Background(), json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	var r reply
	if r.Inventory, err = ex.Inventory(ctx); err != nil {
		return err
	}
	for out.Encode(r) == nil {
		var job executor.Job
		if in.Decode(&job) != nil {
			break
		}
		r = reply{}
		if r.ID, err = ex.Submit(ctx, job); err != nil {
			r.Err = err.Error()
		}
	}
	return nil
}

// caller is another process with an executor.
type caller struct {
	t         *testing.T
	cmd       *exec.Cmd
	in        io.WriteCloser
	out       *json.Decoder
	temp      string // its TMPDIR
	inventory resources.Inventory
}

func startCaller(t *testing.T, stateDir string, through ...string) *caller {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	args := slices.Concat(through, []string{self})
	c := &caller{t: t, cmd: exec.Command(args[0], args[1:]...), temp: t.TempDir()}
	c.cmd.Env = append(os.Environ(), callerVariable+"="+stateDir, "TMPDIR="+c.temp, "GORACE=atexit_sleep_ms=0")
	c.cmd.Stderr = os.Stderr
	c.in, err = c.cmd.StdinPipe()
	require.NoError(t, err)
	out, err := c.cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, c.cmd.Start())
	t.Cleanup(c.leave)
	c.out = json.NewDecoder(out)
	c.inventory = c.receive().Inventory
	return c
}

func (c *caller) send(job executor.Job) {
	c.t.Helper()
	require.NoError(c.t, json.NewEncoder(c.in).Encode(job))
}

func (c *caller) receive() (r reply) {
	c.t.Helper()
	require.NoError(c.t, c.out.Decode(&r))
	return r
}

func (c *caller) submit(job executor.Job) executor.ID {
	c.t.Helper()
	c.send(job)
	r := c.receive()
	require.Empty(c.t, r.Err)
	return r.ID
}

func (c *caller) leave() {
	_ = c.in.Close()
	_ = c.cmd.Wait()
}

func (c *caller) kill() {
	c.t.Helper()
	require.NoError(c.t, c.cmd.Process.Kill())
	_ = c.cmd.Wait()
}

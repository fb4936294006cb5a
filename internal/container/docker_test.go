//go:build linux

package container_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/container"
	"github.com/muster/muster/internal/launch"
	"github.com/muster/muster/internal/testing/containertest"
	"github.com/muster/muster/internal/testing/leftover"
	"github.com/muster/muster/internal/testing/testtool"
	"github.com/muster/muster/resources"
)

// standInNvidiaSMI answers --id=N --query-gpu=uuid.
func standInNvidiaSMI(t *testing.T) string {
	return containertest.Program(t, "nvidia-smi", `echo "GPU-of-${1#--id=}"`)
}

func TestDockerClient(t *testing.T) {
	t.Parallel()
	testtool.Require(t, "docker")
	a := containertest.NewApptainer(t)
	on := func(t *testing.T, e *engine) containertest.Subject {
		site := executor.Site{ContainerRuntime: "docker", Setup: e.setup() + standInNvidiaSMI(t)}
		return containertest.Subject{Executor: open(t, site), Image: dockerImage, Missing: "localhost/missing", Engine: true}
	}
	e := startEngine(t, a, "name=seccomp")
	subject := on(t, e)
	subject.Check(t)

	t.Run("Request", func(t *testing.T) {
		c := subject.Try(t)
		job := c.Shell("true")
		job.Resources = resources.Request{PPN: 3, Memory: resources.GiB, GPU: resources.GPU{Count: 2}}
		got := e.created(string(c.Ends(c.Submit(job), executor.Succeeded, "").ID))[0]
		assert.Equal(t, fmt.Sprintf("%d:%d", os.Getuid(), os.Getgid()), got.User)
		got.HostConfig.Mounts = nil
		assert.Equal(t, hostConfig{
			AutoRemove: true, NetworkMode: "host", IpcMode: "host", Memory: 1 << 30, MemorySwap: 1 << 30, CPUPeriod: 100_000, CPUQuota: 300_000,
			DeviceRequests: []struct{ DeviceIDs []string }{{[]string{"GPU-of-0", "GPU-of-1"}}},
		}, got.HostConfig)

		got = e.created(string(c.Ends(c.Submit(c.Shell("true")), executor.Succeeded, "").ID))[0]
		assert.Empty(t, got.HostConfig.DeviceRequests)
		assert.Contains(t, got.Env, "NVIDIA_VISIBLE_DEVICES=void")
	})

	t.Run("RootlessPullsOnce", func(t *testing.T) {
		e := startEngine(t, a, "name=rootless")
		c := on(t, e).Try(t)
		job := c.Shell("true")
		job.Tasks = make([]executor.Task, 4)
		requests := e.created(string(c.Ends(c.Submit(job), executor.Succeeded, "").ID))
		require.Len(t, requests, 4)
		assert.Equal(t, "0:0", requests[0].User)
		assert.Equal(t, 1, e.pulls)
	})

	// With no executor behind it, the script is all that there is of the job.
	for name, signal := range map[string]syscall.Signal{"ScriptKilled": syscall.SIGKILL, "ScriptFrozen": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := subject.Try(t)
			job, mark := c.Stubborn()
			job.Resources.PPN = 1
			deadline := time.Now().Add(time.Hour)
			if signal == syscall.SIGSTOP {
				deadline = time.Now().Add(3 * time.Second)
			}
			script := startAlone(t, job, e.setup(), deadline)
			require.NoError(t, syscall.Kill(-script, signal))
			require.Empty(t, leftover.After(time.Minute, func() []leftover.Process {
				return slices.DeleteFunc(containertest.Marked(mark), func(p leftover.Process) bool {
					group, err := syscall.Getpgid(p.PID)
					return err != nil || group == script
				})
			}))
		})
	}
}

// startAlone runs the job's script in a process group, which it returns once the command has printed a line.
func startAlone(t *testing.T, job executor.Job, setup string, deadline time.Time) int {
	t.Helper()
	dir := t.TempDir()
	plain := container.Wrap(job, container.Place{Runtime: "docker", Base: dir, Grace: time.Second})
	cmd := exec.Command("/bin/sh", append([]string{"-c", setup + `exec "$@"`, "sh"}, plain.Command...)...)
	cmd.Env = append(launch.Entries(plain.Env), "PATH="+os.Getenv("PATH"), "MUSTER_GPUS=0", "MUSTER_JOB_ID=alone", "MUSTER_HOSTFILE="+os.DevNull,
		"MUSTER_FAULT_FILE="+filepath.Join(dir, "fault"), "MUSTER_DEADLINE="+strconv.FormatInt(deadline.Unix(), 10))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
	})
	var line string
	_, err = fmt.Fscanln(stdout, &line)
	require.NoError(t, err)
	require.Equal(t, "ready", strings.TrimSpace(line))
	return cmd.Process.Pid
}

//go:build linux

package container_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/internal/testing/containertest"
	"github.com/muster/muster/internal/testing/testtool"
	"github.com/muster/muster/resources"
)

// inspected is part of what "podman inspect" says of a container.
type inspected struct {
	Path   string
	Args   []string
	Config struct {
		User, WorkingDir   string
		Env, CreateCommand []string
		OpenStdin          bool
		Timeout            int
	}
	HostConfig hostConfig
	Mounts     []inspectedMount
}

type inspectedMount struct {
	Source, Destination string
	RW                  bool
}

// creatingPodman returns a Site.Setup under which the real Podman, with storage of its own, creates each container
// that it is asked to run, and prints what it has made of it.
func creatingPodman(t *testing.T) string {
	t.Helper()
	testtool.Require(t, "podman")
	path, _ := testtool.Find("podman")
	dir, err := os.MkdirTemp("", "podman") // it limits the length of --runroot
	require.NoError(t, err)
	podman := []string{
		path, "--root", filepath.Join(dir, "root"), "--runroot", filepath.Join(dir, "run"), "--tmpdir", filepath.Join(dir, "tmp"),
		"--storage-driver", "vfs", "--cgroup-manager", "cgroupfs", "--events-backend", "none", "--network-config-dir", dir,
	}
	t.Cleanup(func() {
		_ = exec.Command(path, append(podman[1:], "rmi", "--all", "--force")...).Run()
		_ = exec.Command(path, append(podman[1:], "system", "migrate")...).Run() // ends a rootless one's pause process
		_ = os.RemoveAll(dir)
	})
	if out, err := exec.CommandContext(t.Context(), path, append(podman[1:], "images")...).CombinedOutput(); err != nil {
		testtool.Lacks(t, fmt.Errorf("podman does not work here: %w: %s", err, out))
	}
	return containertest.Program(t, "podman", fmt.Sprintf(`[ "$1" = run ] || exec %[1]s "$@"
shift
id=$(%[1]s create "$@") || exit
echo 'muster: started' >&2
exec %[1]s container inspect "$id"`, shell.Join(podman)))
}

func TestPodmanOptions(t *testing.T) {
	t.Parallel()
	site := executor.Site{ContainerRuntime: "podman", Setup: creatingPodman(t) + standInNvidiaSMI(t)}
	c := containertest.Subject{Executor: open(t, site), Image: containertest.Archive(t)}.Try(t)
	inspect := func(job executor.Job) inspected {
		var all []inspected
		require.NoError(t, json.Unmarshal([]byte(c.Output(job)), &all))
		return all[0]
	}
	source := filepath.Join(t.TempDir(), `a, "b":c`)
	require.NoError(t, os.Mkdir(source, 0o700))

	got := inspect(executor.Job{
		Image: c.Image, Env: map[string]string{"TOKEN": "two\nsecret lines"}, Grace: 10 * time.Second,
		Mounts:    []executor.Mount{{Source: source, Target: "/x,y", ReadOnly: true}},
		Resources: resources.Request{PPN: 2, Memory: resources.GiB, Walltime: time.Hour, GPU: resources.GPU{Count: 1}},
	})
	assert.Equal(t, "/bin/sh", got.Path)
	assert.Equal(t, []string{"/bin/printf", "[%s]\n", "entry point", "default"}, got.Args[len(got.Args)-4:])
	assert.Equal(t, fmt.Sprintf("%d:%d", os.Getuid(), os.Getgid()), got.Config.User)
	assert.Equal(t, "/work", got.Config.WorkingDir)
	assert.True(t, got.Config.OpenStdin)
	assert.InDelta(t, 3600, got.Config.Timeout, 120)
	assert.Contains(t, got.Config.Env, "MUSTER_VAR_TOKEN=two\nsecret lines")
	assert.NotContains(t, fmt.Sprint(got.Config.CreateCommand), "secret")
	assert.Contains(t, got.Config.CreateCommand, "nvidia.com/gpu=GPU-of-0")
	assert.Contains(t, got.Mounts, inspectedMount{Source: source, Destination: "/x,y"})
	got.HostConfig.IpcMode = "" // version 4.3 says "shareable" of a container that has the host's
	assert.Equal(t, hostConfig{
		AutoRemove: true, NetworkMode: "host", Memory: 1 << 30, MemorySwap: 1 << 30, CPUPeriod: 100_000, CPUQuota: 200_000,
	}, got.HostConfig)

	noSource, noImage := c.Shell("true"), c.Shell("true")
	noSource.Mounts, noImage.Image = []executor.Mount{{Source: "/no/such/source", Target: "/data"}}, "docker-archive:/no/such/image"
	assert.Contains(t, c.Ends(c.Submit(noSource), executor.Failed, executor.NotStarted).Message, "/no/such/source")
	assert.Contains(t, c.Ends(c.Submit(noImage), executor.Failed, executor.NotStarted).Message, "/no/such/image")
}

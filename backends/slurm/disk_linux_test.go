package slurm_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/nfslab"
	"github.com/muster/muster/internal/testing/slurmlab"
	"github.com/muster/muster/internal/testing/testtool"
)

// mayMount reports whether this process has mounts of its own. If not, it has run the test in one that has.
func mayMount(t *testing.T) bool {
	const variable = "MUSTER_TEST_OWN_MOUNTS"
	if os.Getenv(variable) != "" {
		return true
	}
	sharedRig(t) // skip here, where it shows
	again := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.v", "-test.run=^"+t.Name()+"$")
	again.Env = append(os.Environ(), variable+"=1")
	again.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		// As root, Slurm would set groups, which such a namespace forbids.
		UidMappings: []syscall.SysProcIDMap{{ContainerID: max(os.Getuid(), 1), HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: max(os.Getgid(), 1), HostID: os.Getgid(), Size: 1}},
		AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN},
	}
	out, err := again.CombinedOutput()
	if err != nil && !errors.As(err, new(*exec.ExitError)) {
		testtool.Lacks(t, fmt.Errorf("user namespaces are not available: %w", err))
	}
	require.NoError(t, err, "%s", out)
	require.Contains(t, string(out), "--- PASS: "+t.Name())
	return false
}

// diskFault breaks the file system at dir for the client and the nodes alike, and returns what mends it.
type diskFault func(t *testing.T, dir string) (mend func())

var diskFaults = map[string]diskFault{
	"no space left": func(t *testing.T, dir string) func() {
		// A job that ends removes some of its files, which must not make room.
		for _, name := range filesIn(t, dir) {
			require.NoError(t, os.Link(filepath.Join(dir, name), filepath.Join(dir, strings.ReplaceAll(name, "/", "-"))))
		}
		filler := filepath.Join(dir, "filler")
		require.ErrorIs(t, os.WriteFile(filler, make([]byte, 4<<20), 0o600), unix.ENOSPC)
		return func() { require.NoError(t, os.Remove(filler)) }
	},
	"read-only": func(t *testing.T, dir string) func() {
		require.NoError(t, unix.Mount(dir, dir, "", unix.MS_BIND, ""))
		require.NoError(t, unix.Mount("", dir, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY, ""))
		return func() { require.NoError(t, unix.Unmount(dir, unix.MNT_DETACH)) }
	},
}

func TestStateDirCannotBeWritten(t *testing.T) {
	t.Parallel()
	if !mayMount(t) {
		return
	}
	lab := slurmlab.New(t, slurmlab.Config{})
	for words, fault := range diskFaults {
		t.Run(words, func(t *testing.T) {
			t.Parallel()
			r := rigOn(t, lab)
			disk := r.opts.StateDir
			require.NoError(t, os.Mkdir(disk, 0o700))
			require.NoError(t, unix.Mount("tmpfs", disk, "tmpfs", 0, "size=2m,mode=700"))
			t.Cleanup(func() { assert.NoError(t, unix.Unmount(disk, unix.MNT_DETACH)) })
			r.meetDiskFault(words, func() func() { return fault(t, disk) })
		})
	}
}

// meetDiskFault has the fault strike one job before it is submitted, one before it starts two before they end,
// and one before it is canceled.
func (r *rig) meetDiskFault(words string, begin func() (mend func())) {
	want := map[executor.ID]outcome{
		r.submit(r.counted("succeeds", "await go")):        success,
		r.submit(r.counted("fails", "await go; exit 3")):   exited(3),
		r.submit(native(r.counted("waits", ""), "--hold")): {executor.Failed, executor.NotStarted, -1},
	}
	numbers := map[executor.ID]string{}
	for id := range want {
		numbers[id] = r.number(id)
	}
	canceled := r.submit(r.counted("canceled", "await never"))
	for _, name := range []string{"succeeds", "fails", "canceled"} {
		r.awaitFile(name)
	}

	mend := begin()
	late := r.counted("late", "")
	_, err := r.ex().Submit(r.ctx(), late)
	assert.ErrorContains(r.t, err, words)
	require.NoError(r.t, r.ex().Cancel(r.ctx(), canceled))
	assert.Equal(r.t, executor.Canceled, r.wait(canceled).State)
	r.touch("go")
	r.run("scontrol", "release", numbers[executor.IDFor("waits")])
	for id, number := range numbers {
		r.awaitNativeEnd(number)
		if statuses, err := r.open().Status(r.ctx(), id); err == nil && statuses[0].State.Done() {
			assert.Equal(r.t, want[id], outcomeOf(statuses[0]), "%+v", statuses[0])
		}
	}
	mend()

	r.restart()
	assert.Equal(r.t, executor.Canceled, r.wait(canceled).State)
	for id := range want {
		r.ends(id, want[id])
	}
	assert.Contains(r.t, r.wait(executor.IDFor("waits")).Message, "StateDir")
	assert.Empty(r.t, r.lines("waits"), "it ran without a claim")
	assert.Empty(r.t, r.lines("late"), "it ran without a record")
	r.ends(r.submit(late), success)
}

// In the guest it is the NFS server's disk that fills, so no other test may run there at the same time.
func TestChaosWithAFullDisk(t *testing.T) {
	t.Parallel()
	if nfslab.Dir() == "" && !mayMount(t) {
		return
	}
	r := ownRig(t, "MessageTimeout=2", quickPurge)
	disk := r.opts.StateDir
	require.NoError(t, os.MkdirAll(disk, 0o700))
	if nfslab.Dir() == "" {
		require.NoError(t, unix.Mount("tmpfs", disk, "tmpfs", 0, "size=16m,mode=700"))
		t.Cleanup(func() { assert.NoError(t, unix.Unmount(disk, unix.MNT_DETACH)) })
	}
	r.chaos(func() func() {
		filler, err := os.Create(filepath.Join(disk, "filler"))
		require.NoError(t, err)
		for at, size := int64(0), int64(1<<30); size >= 512; {
			if unix.Fallocate(int(filler.Fd()), 0, at, size) == nil {
				at += size
			} else {
				size /= 2
			}
		}
		return func() { assert.NoError(t, errors.Join(filler.Close(), os.Remove(filler.Name()))) }
	})
}

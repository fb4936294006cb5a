package slurm_test

import (
	"errors"
	"os/exec"
	"runtime"
	"syscall"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/testing/testtool"
)

// systemCall is the kernel's ptrace_syscall_info, as it is on entry.
type systemCall struct {
	Op     uint8
	_      [23]byte
	Number uint64
	Args   [6]uint64
}

// trace runs a client and shows visit each system call that one of its threads is about to make. If visit returns
// false, the client is killed there. It reports whether the client got to its end instead.
func trace(t testing.TB, cmd *exec.Cmd, visit func(systemCall) bool) (finished bool) {
	t.Helper()
	runtime.LockOSThread() // the tracer is a thread
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr = &syscall.SysProcAttr{Ptrace: true, Setpgid: true}
	err := cmd.Start()
	if errors.Is(err, syscall.EPERM) {
		testtool.Lacks(t, errors.New("this process may not trace its children"))
	}
	require.NoError(t, err)
	client := cmd.Process.Pid
	defer cmd.Process.Release() //nolint:errcheck // it only frees a descriptor

	killed := false
	for first := true; ; first = false {
		var status unix.WaitStatus
		thread, err := unix.Wait4(-client, &status, unix.WALL, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		require.NoError(t, err)
		if !status.Stopped() {
			if thread != client {
				continue
			}
			require.True(t, killed || status.ExitStatus() == 0, "the client failed")
			return !killed
		}
		if first {
			require.NoError(t, unix.PtraceSetOptions(client, unix.PTRACE_O_TRACECLONE|unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_EXITKILL))
		}
		deliver := 0
		switch signal := status.StopSignal(); signal {
		case unix.SIGTRAP | 0x80:
			if call := pendingCall(thread); !killed && call.Op == unix.PTRACE_SYSCALL_INFO_ENTRY && !visit(call) {
				killed = true
				require.NoError(t, unix.Kill(client, unix.SIGKILL))
			}
		case unix.SIGTRAP, unix.SIGSTOP: // tracing's own
		default:
			deliver = int(signal)
		}
		_ = unix.PtraceSyscall(thread, deliver) // it fails if the thread has just died
	}
}

func pendingCall(thread int) (call systemCall) {
	_, _, _ = unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(thread), unsafe.Sizeof(call), uintptr(unsafe.Pointer(&call)), 0, 0)
	return call
}

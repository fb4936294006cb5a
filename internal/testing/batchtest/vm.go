package batchtest

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"cloud.google.com/go/batch/apiv1/batchpb"
	logtype "google.golang.org/genproto/googleapis/logging/type"

	"github.com/muster/muster/internal/testing/leftover"
	"github.com/muster/muster/internal/testing/testtool"
)

const (
	hostsFile = "/etc/cloudbatch-taskgroup-hosts"
	// stopGrace is how long a runnable has after SIGTERM. The service's own figure is not documented.
	stopGrace = 15 * time.Second
	// exitDocker is what docker run exits with when it cannot pull the image.
	exitDocker = 125
)

//go:embed isolate.sh
var isolateScript string

var isolate = []string{"unshare", "--user", "--map-root-user", "--mount"}

var canIsolate = sync.OnceValue(func() bool {
	return exec.Command(isolate[0], append(isolate[1:], "mount", "-t", "tmpfs", "none", "/mnt")...).Run() == nil
})

// NeedMounts skips the test where the server cannot run jobs that have volumes or containers. It gives those a mount
// namespace of their own, and a container is a chroot inside it.
func NeedMounts(t testing.TB) {
	t.Helper()
	if !canIsolate() {
		testtool.Lacks(t, errors.New("unshare cannot create user and mount namespaces here"))
	}
}

// vm is where one attempt of a task runs: a directory, and every process that has it in its environment.
type vm struct {
	server         *Server
	job            *job
	index, attempt int
	dir            string
}

func (v *vm) marker() string { return "BATCHTEST_VM=" + v.dir }

func (v *vm) run(ctx context.Context, runnable *batchpb.Runnable) int {
	code, err := v.try(ctx, runnable)
	if err != nil {
		v.log(logtype.LogSeverity_ERROR, err.Error())
	}
	return code
}

func (v *vm) try(ctx context.Context, runnable *batchpb.Runnable) (code int, err error) {
	if v.dir, err = os.MkdirTemp(v.server.dir, "vm"); err != nil {
		return exitUnexplained, err
	}
	defer os.RemoveAll(v.dir)
	if err := v.provision(runnable); err != nil {
		return exitUnexplained, err
	}
	var sources []string
	for i, volume := range v.job.group().GetTaskSpec().GetVolumes() {
		source, unmount, err := v.server.mount(volume.GetGcs().GetRemotePath(), filepath.Join(v.dir, "volume"+strconv.Itoa(i)))
		if err != nil {
			return exitUnexplained, err
		}
		defer unmount()
		sources = append(sources, source)
	}
	args, ok := v.command(runnable, sources)
	if !ok {
		return exitDocker, fmt.Errorf("docker: Error response from daemon: manifest for %s not found",
			runnable.GetContainer().GetImageUri())
	}
	if size := v.server.configuration().Images[runnable.GetContainer().GetImageUri()].SizeGB; size > bootDiskGB(v.job.spec)-systemGB {
		return exitDocker, errors.New("docker: failed to register layer: no space left on device")
	}
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env = v.dir, v.environment(runnable)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = stopGrace
	return v.supervise(cmd)
}

func (v *vm) supervise(cmd *exec.Cmd) (int, error) {
	var readers sync.WaitGroup
	defer readers.Wait()
	defer killMarked(v.marker())
	for severity, stream := range map[logtype.LogSeverity]*io.Writer{
		logtype.LogSeverity_INFO: &cmd.Stdout, logtype.LogSeverity_ERROR: &cmd.Stderr,
	} {
		r, w, err := os.Pipe()
		if err != nil {
			return exitUnexplained, err
		}
		defer w.Close()
		*stream = w
		readers.Go(func() {
			defer r.Close()
			v.logLines(severity, r)
		})
	}
	if err := cmd.Run(); cmd.ProcessState == nil {
		return exitUnexplained, err
	}
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}

func (v *vm) logLines(severity logtype.LogSeverity, r io.Reader) {
	lines := bufio.NewReader(r)
	for {
		line, err := lines.ReadString('\n')
		if line != "" {
			v.log(severity, strings.TrimSuffix(line, "\n"))
		}
		if err != nil {
			return
		}
	}
}

// provision writes the VM's files. With a hosts file each VM gets a name of its own, and the file lists them in
// reverse, since nothing promises the order of the tasks.
func (v *vm) provision(runnable *batchpb.Runnable) error {
	files := map[string]string{"vmstat": "oom_kill 0\n"}
	if text := v.ownKernel(runnable.GetScript().GetText()); strings.HasPrefix(text, "#!") {
		files["script"] = text
	} else {
		files["script"] = "#!/bin/sh\n" + text
	}
	if v.job.group().GetRequireHostsFile() {
		for i := range taskCount(v.job.group()) {
			files["hosts"] = fmt.Sprintf("vm-%d\n", i) + files["hosts"]
		}
		files["bin/uname"] = fmt.Sprintf("#!/bin/sh\necho vm-%d\n", v.index)
		files["bin/hostname"] = files["bin/uname"]
	}
	var err error
	for _, dir := range []string{"bin", "device", "nvidia", "nvidia/bin", "nvidia/lib64"} {
		err = errors.Join(err, os.Mkdir(filepath.Join(v.dir, dir), 0o700))
	}
	files["nvidia/lib64/libcuda.so.1"], files["nvidia/bin/nvidia-smi"] = "", "#!/bin/sh\necho 'GPU 0: stand-in'\n"
	// A file that another goroutine's child has inherited for writing cannot be executed.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	for name, text := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(v.dir, name), []byte(text), 0o700))
	}
	return err
}

// ownKernel points a script at a count of memory kills that is the VM's, since this machine's counts other programs'.
func (v *vm) ownKernel(script string) string {
	return strings.ReplaceAll(script, "/proc/vmstat", filepath.Join(v.dir, "vmstat"))
}

// command returns what to execute, or false if there is no such image. Each volume has its directory in sources.
func (v *vm) command(runnable *batchpb.Runnable, sources []string) ([]string, bool) {
	var binds []string
	for i, volume := range v.job.group().GetTaskSpec().GetVolumes() {
		mode := "rw"
		if slices.Contains(volume.GetMountOptions(), "-o ro") {
			mode = "ro"
		}
		source := sources[i]
		if volume.GetDeviceName() != "" {
			source = filepath.Join(v.dir, "device")
		}
		binds = append(binds, source, volume.GetMountPath(), mode)
	}
	args := []string{filepath.Join(v.dir, "script")}
	if container := runnable.GetContainer(); container != nil {
		image, ok := v.server.configuration().Images[container.GetImageUri()]
		if !ok {
			return nil, false
		}
		for _, dir := range []string{"/dev", "/proc", v.dir} {
			binds = append(binds, dir, image.Root+dir, "rw")
		}
		for _, volume := range container.GetVolumes() {
			parts := append(strings.Split(volume, ":"), "rw")
			if parts[0] != hostsFile { // BATCH_HOSTS_FILE points into v.dir instead
				binds = append(binds, parts[0], image.Root+parts[1], parts[2])
			}
		}
		args = image.Entrypoint
		if instances := v.job.spec.GetAllocationPolicy().GetInstances(); len(instances) > 0 && instances[0].GetInstallGpuDrivers() {
			// The driver is mounted, and no variable names it. The image's own entry point is reported to be dropped.
			binds, args = append(binds, filepath.Join(v.dir, "nvidia"), image.Root+"/usr/local/nvidia", "rw"), nil
		}
		if container.GetEntrypoint() != "" {
			args = []string{container.GetEntrypoint()}
		}
		if len(args)+len(container.GetCommands()) == 0 {
			args = []string{"/no-command-specified"}
		}
		args = slices.Concat([]string{"chroot", image.Root}, args)
		for _, word := range container.GetCommands() {
			args = append(args, v.ownKernel(word))
		}
	}
	if len(binds) > 0 {
		args = slices.Concat(isolate, []string{"sh", "-c", isolateScript, "isolate"}, binds, []string{"--"}, args)
	}
	return args, true
}

// environment has no HOME, which the service does not promise. Nor does it say whether a task's own variables win over
// the task spec's, so here they lose.
func (v *vm) environment(runnable *batchpb.Runnable) []string {
	group := v.job.group()
	env := map[string]string{
		"PATH": filepath.Join(v.dir, "bin") + ":/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "TMPDIR": v.dir,
	}
	if own := group.GetTaskEnvironments(); len(own) > 0 {
		maps.Copy(env, own[v.index].GetVariables())
	}
	maps.Copy(env, group.GetTaskSpec().GetEnvironment().GetVariables())
	maps.Copy(env, runnable.GetEnvironment().GetVariables())
	env["BATCH_TASK_INDEX"] = strconv.Itoa(v.index)
	env["BATCH_TASK_COUNT"] = strconv.Itoa(taskCount(group))
	env["BATCH_TASK_RETRY_ATTEMPT"] = strconv.Itoa(v.attempt)
	if group.GetRequireHostsFile() {
		env["BATCH_HOSTS_FILE"] = filepath.Join(v.dir, "hosts")
	}
	list := []string{v.marker()}
	for name, value := range env {
		list = append(list, name+"="+value)
	}
	return list
}

// killMarked does to the VM's processes what deleting a VM does. It finds none where there is no /proc.
func killMarked(marker string) {
	for found := true; found; {
		found = false
		for _, marked := range leftover.Processes("environ", marker+"\x00") {
			if process, err := os.FindProcess(marked.PID); err == nil {
				found = process.Kill() == nil || found
				_ = process.Release()
			}
		}
	}
}

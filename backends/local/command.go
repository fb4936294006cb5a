package local

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/muster/muster/backends/local/internal/machine"
	"github.com/muster/muster/backends/local/internal/proc"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/jobenv"
	"github.com/muster/muster/internal/launch"
)

const (
	// defaultPath is searched for a job that has no PATH.
	defaultPath = "/usr/local/bin:/usr/bin:/bin"
	// maxFault is how much of the end of a failed start's output becomes the job's Message.
	maxFault = 2000
)

// command returns what to run, but for where its output goes.
func (r *run) command(w *workspace, now time.Time) (spec proc.Spec, err error) {
	job, task := &r.recipe.job, r.task()
	spec = proc.Spec{Args: job.Command, Dir: r.recipe.dirOf(r.index()), Memory: job.Resources.Memory, Grace: r.recipe.grace}
	if job.Script != "" {
		spec.Args = append(launch.Interpreter(job.Script), r.job.files.named(scriptName))
	}
	spec.Args = slices.Concat(spec.Args, task.Args)

	own := r.variables(task, now)
	if r.recipe.setup != "" || r.recipe.place != nil {
		if r.scratch, err = os.MkdirTemp(w.dir, "run."); err != nil {
			return spec, err
		}
	}
	if r.recipe.place != nil {
		own["TMPDIR"] = r.scratch // so that nothing is left after SIGKILL
	}
	env := slices.DeleteFunc(slices.Clone(r.recipe.passed), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		_, replaced := own[name]
		return replaced
	})
	if r.recipe.setup == "" {
		env = append(env, launch.Entries(own)...)
		spec.Path, err = r.recipe.findProgram(spec.Args[0], spec.Dir, env)
	} else {
		err = r.throughShell(w, &spec, launch.Entries(own))
	}

	for rank := range r.recipe.copies() {
		copyEnv := slices.Clip(env)
		if job.EachRank {
			copyEnv = append(copyEnv, jobenv.Rank+"="+strconv.Itoa(rank))
		}
		if r.scratch != "" {
			copyEnv = append(copyEnv, jobenv.FaultFile+"="+r.faultFile(rank))
			err = errors.Join(err, os.WriteFile(r.faultFile(rank), nil, 0o600))
		}
		spec.Envs = append(spec.Envs, copyEnv)
	}
	return spec, err
}

func (r *recipe) copies() int {
	if r.job.EachRank {
		return r.job.Resources.Ranks
	}
	return 1
}

// task is zero for a job that has none.
func (r *run) task() executor.Task {
	if r.job.Tasks == nil {
		return executor.Task{}
	}
	return r.recipe.job.Tasks[r.job.Tasks[r.unit]]
}

// variables returns those of the job, the task and muster.
func (r *run) variables(task executor.Task, now time.Time) map[string]string {
	job, h := &r.recipe.job, r.recipe.hardware
	env := map[string]string{jobenv.Hostfile: r.recipe.hostfile}
	for _, entry := range jobenv.Fixed(string(r.job.ID), job.Resources) {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	if r.job.Tasks != nil {
		env[jobenv.Task] = strconv.Itoa(r.job.Tasks[r.unit])
	}
	if r.recipe.walltime > 0 {
		env[jobenv.Deadline] = strconv.FormatInt(now.Add(r.recipe.walltime).Unix(), 10)
	}
	if job.Resume != (executor.Resume{}) {
		env[jobenv.Resume] = strconv.Itoa(r.turn)
	}
	if h.hidesGPUs {
		env[machine.VisibleDevices] = strings.Join(r.grant.deviceIDs(h.gpus), ",")
	}
	if len(r.grant.gpus) > 0 && h.gpus.Order != "" {
		env[machine.DeviceOrder] = h.gpus.Order
	}
	maps.Copy(env, job.Env)
	maps.Copy(env, task.Env)
	return env
}

// findProgram searches the job's PATH as a shell in the job's directory would.
func (r *recipe) findProgram(name, here string, env []string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	search := defaultPath
	for _, entry := range env {
		if value, ok := strings.CutPrefix(entry, "PATH="); ok {
			search = value
		}
	}
	for dir := range strings.SplitSeq(search, ":") {
		if dir == "" {
			dir = "."
		}
		if path, err := exec.LookPath(within(here, dir+"/"+name)); err == nil {
			return path, nil
		}
	}
	hint := ""
	if strings.Contains(name, " ") {
		hint = "; Command is not read by a shell: split it into words, or use Script"
	}
	return "", r.explain(fmt.Errorf("%s: command not found in PATH%s", name, hint))
}

// throughShell has a shell run Site.Setup and then become the command.
func (r *run) throughShell(w *workspace, spec *proc.Spec, own []string) error {
	script := filepath.Join(r.scratch, "launch.sh")
	process := launch.Process{Own: own, Dir: spec.Dir, Setup: r.recipe.setup}
	spec.Path, spec.Args = w.shell, append([]string{w.shell, script}, spec.Args...)
	return os.WriteFile(script, []byte(process.Script(r.recipe.walltime)), 0o600)
}

// preferredShell is bash, in which sites write their Setup, if there is one.
func preferredShell() string {
	if path, err := exec.LookPath("bash"); err == nil {
		return path
	}
	return "/bin/sh"
}

func (r *run) faultFile(rank int) string {
	return filepath.Join(r.scratch, "fault."+strconv.Itoa(rank))
}

// readFault returns what the shell has said of why it could not start the command, if anything.
func (r *run) readFault(rank int) string {
	if r.scratch == "" {
		return ""
	}
	f, err := os.Open(r.faultFile(rank))
	if err != nil {
		return ""
	}
	defer f.Close()
	_, _ = f.Seek(-maxFault, io.SeekEnd) // a shorter file is read from its start
	text, _ := io.ReadAll(f)
	return strings.TrimSpace(string(text))
}

func (r *run) removeScratch() {
	if r.scratch != "" {
		_ = os.RemoveAll(r.scratch)
	}
}

// explain says what a failure to start was really about. The kernel gives one code for a missing directory, program
// and interpreter.
func (r *recipe) explain(err error) error {
	if err == nil {
		return nil
	}
	if _, dirErr := os.Stat(r.dir + "/."); dirErr != nil {
		return fmt.Errorf("cannot enter the working directory %s: %w", r.dir, errors.Unwrap(dirErr))
	}
	failed, ok := errors.AsType[*fs.PathError](err)
	switch {
	case !ok || failed.Op != "run":
	case errors.Is(err, syscall.ENOEXEC):
		return fmt.Errorf("%w: a script needs a #! line, and a program must be built for this machine", err)
	case errors.Is(err, fs.ErrNotExist):
		if _, statErr := os.Stat(within(r.dir, failed.Path)); statErr == nil {
			return fmt.Errorf("%s: cannot be run; is its interpreter or loader missing?", failed.Path)
		}
	}
	return err
}

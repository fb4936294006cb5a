package googlebatch_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/batchtest"
	"github.com/muster/muster/resources"
)

const (
	image      = "registry.example/tools:1"
	shellless  = "registry.example/bare:1"
	needed     = "cat date mkfifo mktemp rm sleep uname" // in an image
	awkward    = "it's \"$HOME\" `id` \\ *\nsecond line"
	awkwardOut = awkward + "\n"
)

// withImages is a server that has two images made of busybox, of which one has no shell.
func withImages(t *testing.T) batchtest.Config {
	t.Helper()
	full, bare := batchtest.Busybox(t, strings.Fields("sh echo "+needed)...), batchtest.Busybox(t, "echo", "env")
	full.Entrypoint = []string{"/bin/echo", "the entry point"}
	bare.Entrypoint = full.Entrypoint
	return batchtest.Config{Images: map[string]batchtest.Image{image: full, shellless: bare}}
}

func contained(job executor.Job) executor.Job {
	job.Image = image
	return job
}

func TestAJobMeansTheSameInAContainer(t *testing.T) {
	l := newLab(t, withImages(t), func(o *options) { o.Site.Setup = "export FROM_SETUP=yes PLAIN=overridden" })
	const report = `printf '%s\n' "$1" "$AWKWARD" "$PLAIN $FROM_SETUP $PWD $MUSTER_MACHINE_TYPE $MUSTER_GPUS $MUSTER_TASK"; exit $2`
	for name, job := range map[string]executor.Job{
		"command":           {Command: []string{"sh", "-c", report, "sh"}},
		"script":            {Script: report},
		"contained command": {Command: []string{"sh", "-c", report, "sh"}, Image: image},
		"contained script":  {Script: "#!/bin/sh -u\n" + report, Image: "docker://" + image},
	} {
		l.run(name, func(l *lab) {
			// 125 and 127 are Docker's own codes too.
			codes := []string{"0", "3", "125", "127"}
			for _, code := range codes {
				job.Tasks = append(job.Tasks, executor.Task{Args: []string{awkward, code}})
			}
			job.Dir, job.Env, job.Resources.GPU = "/dev", map[string]string{"AWKWARD": awkward, "PLAIN": "a b"}, gpus(1, "l4")
			id := l.submit(job)
			require.Equal(l, executor.Counts{Succeeded: 1, Failed: 3}, l.ends(id, executor.Failed, executor.Exited).Tasks)
			require.Equal(l, awkwardOut+awkwardOut+"a b yes /dev g2-standard-4 1 1\n", l.logs(id.Task(1), executor.LogOptions{}))
			var got []int
			for _, s := range l.list(executor.Filter{TasksOf: id}) {
				got = append(got, s.ExitCode)
			}
			require.Equal(l, []int{0, 3, 125, 127}, got)
		})
	}
}

func TestAContainerThatCannotStart(t *testing.T) {
	l := newLab(t, withImages(t))
	for name, test := range map[string]struct {
		job           executor.Job
		message, logs string
	}{
		"no image":     {executor.Job{Image: "missing", Command: []string{"true"}}, "pull", "manifest for missing not found"},
		"no shell":     {executor.Job{Image: shellless, Command: []string{"echo"}}, "--no-shell", "/bin/sh"},
		"no command":   {executor.Job{Image: image, Command: []string{"python3"}}, "standard error", "python3: command not found"},
		"no directory": {executor.Job{Image: image, Command: []string{"echo"}, Dir: "/nowhere"}, "Dir", "/nowhere"},
	} {
		l.run(name, func(l *lab) {
			id := l.submit(test.job)
			require.Contains(l, l.ends(id, executor.Failed, executor.NotStarted).Message, test.message)
			require.Contains(l, l.logs(id, executor.LogOptions{Stderr: true}), test.logs)
		})
	}
}

func TestAnImageWithNoShell(t *testing.T) {
	l := newLab(t, withImages(t))
	require.Equal(t, "the entry point\n", l.output(executor.Job{Image: shellless}))

	job := executor.Job{Image: shellless, Command: []string{"/bin/env"}, Native: native("--no-shell"), Only: []int{1}}
	job.Env, job.Tasks = map[string]string{"A": "it's"}, []executor.Task{{}, {Env: map[string]string{"B": "$b"}}}
	id := l.submit(job)
	l.succeeds(id)
	require.Subset(t, strings.Split(l.logs(id.Task(1), executor.LogOptions{}), "\n"),
		[]string{"A=it's", "B=$b", "MUSTER_TASK=1", "MUSTER_JOB_ID=" + string(id)})
}

func TestAContainerKeepsItsOwnTime(t *testing.T) {
	l := newLab(t, withImages(t))
	job := contained(shell(`trap 'echo "warned in $MUSTER_RESUME"; exit 75' USR1; [ $MUSTER_RESUME = 1 ] || { sleep 60 & wait; }`))
	job.Resources.Walltime, job.Resume = time.Minute+3*time.Second, executor.Resume{Times: 3, Warn: time.Minute}
	id := l.submit(job)
	require.Equal(t, 1, l.succeeds(id).Resumes)
	require.Equal(t, "warned in 0\n", l.logs(id, executor.LogOptions{}))
}

func TestBucketsAreVisibleAtTheirTargets(t *testing.T) {
	l := newLab(t, withImages(t))
	require.NoError(t, os.MkdirAll(l.server.Bucket("inputs/plate/out"), 0o755))
	require.NoError(t, os.MkdirAll(l.server.Bucket("results"), 0o755))
	require.NoError(t, os.WriteFile(l.server.Bucket("inputs/plate/a.txt"), []byte("well A1\n"), 0o644))
	for _, job := range []executor.Job{{Name: "script"}, {Name: "container", Image: image}} {
		l.run(job.Name, func(l *lab) {
			job.Script = "cat a.txt >out/" + job.Name + "; cat a.txt; (echo >b.txt) 2>/dev/null || echo read-only"
			job.Dir, job.Mounts = "/mnt/in", []executor.Mount{
				{Source: "gs://results", Target: "/mnt/in/out/"},
				{Source: "gs://inputs/plate", Target: "/mnt/in", ReadOnly: true},
			}
			require.Equal(l, "well A1\nread-only\n", l.output(job))
			written, err := os.ReadFile(filepath.Join(l.server.Bucket("results"), job.Name))
			require.NoError(l, err)
			require.Equal(l, "well A1\n", string(written))

			_, rendered := l.plan(job)
			volume := specOf(rendered).GetVolumes()[0]
			require.Equal(l, "inputs/plate/", volume.GetGcs().GetRemotePath())
			require.Subset(l, volume.GetMountOptions(), []string{"-o allow_other", "--dir-mode=777"}, "an image's user need not be root")
		})
	}
}

func TestAVMsTasksMountABucketOnce(t *testing.T) {
	batchtest.NeedMounts(t)
	l := newLab(t, batchtest.Config{})
	job := executor.Job{Command: []string{"true"}, Mounts: []executor.Mount{{Source: "gs://bucket", Target: "/mnt/it's here"}}}
	_, rendered := l.plan(job)
	const vm = `mount -t tmpfs none /mnt && mkdir -p "$2" && mount -t tmpfs bucket "$2" && mount --make-shared "$2" || exit
		for task in 1 2 3 4 5 6; do sh -c "$1" >/dev/null & done; wait; grep -c ' /mnt/it' /proc/self/mountinfo`
	out, err := exec.CommandContext(l.ctx, "unshare", "--user", "--map-root-user", "--mount", "sh", "-c", vm, "vm",
		specOf(rendered).GetRunnables()[0].GetScript().GetText(), specOf(rendered).GetVolumes()[0].GetMountPath()).CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Equal(t, "1\n", string(out))
}

func TestSeveralNodes(t *testing.T) {
	l := newLab(t, withImages(t))
	job := shell(`echo "$(uname -n) ${MUSTER_RANK-once}" $(cat "$MUSTER_HOSTFILE")`)
	job.Resources = resources.Request{Nodes: 3, Ranks: 2}
	const hosts = " vm-2 vm-2 vm-1 vm-1 vm-0 vm-0"
	require.Equal(t, "vm-2 once"+hosts+"\n", l.output(job), "the first host is not the service's first task")

	job.EachRank = true
	lines := slices.Sorted(strings.Lines(strings.ReplaceAll(l.output(job), hosts, "")))
	require.Equal(t, "vm-0 4\nvm-0 5\nvm-1 2\nvm-1 3\nvm-2 0\nvm-2 1\n", strings.Join(lines, ""))

	job = contained(shell(`echo $MUSTER_RANK`))
	job.Resources, job.EachRank = resources.Request{Nodes: 2, Ranks: 2}, true
	require.Equal(t, []string{"0\n", "1\n", "2\n", "3\n"}, slices.Sorted(strings.Lines(l.output(job))))
	_, rendered := l.plan(job)
	require.True(t, groupOf(rendered).GetPermissiveSsh())
	require.Contains(t, specOf(rendered).GetRunnables()[1].GetContainer().GetOptions(), "--network=host")
}

func TestOneFailingNodeEndsTheJob(t *testing.T) {
	needProcesses(t)
	l := newLab(t, batchtest.Config{})
	for _, eachRank := range []bool{false, true} {
		job := shell(`[ "${MUSTER_RANK-1}" != 1 ] || exit 9; exec sleep 600`)
		job.Resources.Nodes, job.EachRank = 3, eachRank
		id := l.submit(job)
		require.Equal(t, 9, l.ends(id, executor.Failed, executor.Exited).ExitCode)
		require.Equal(t, 9, l.reopened().ends(id, executor.Failed, executor.Exited).ExitCode)
	}
}

func TestMustersOwnExitCodesAreNotMistaken(t *testing.T) {
	needProcesses(t)
	l := newLab(t, batchtest.Config{})
	id := l.submit(shell("exit 171"))
	require.Equal(t, 176, l.ends(id, executor.Failed, executor.Exited).ExitCode)
	require.Equal(t, "muster: the command exited with 171\n", l.logs(id, executor.LogOptions{Stderr: true}))
}

// The job's mount gives it a mount namespace, in which it can play the kernel's part.
func TestAKillForMemoryIsToldFromOthers(t *testing.T) {
	batchtest.NeedMounts(t)
	l := newLab(t, batchtest.Config{})
	require.NoError(t, os.MkdirAll(l.server.Bucket("bucket"), 0o755))
	job := shell(`echo oom_kill 123456789 >/mnt/vmstat && mount --bind /mnt/vmstat /proc/vmstat && kill -KILL $$`)
	job.Mounts = []executor.Mount{{Source: "gs://bucket", Target: "/mnt/bucket"}}
	require.Equal(t, 137, l.ends(l.submit(job), executor.Failed, executor.OutOfMemory).ExitCode)
	require.Equal(t, 137, l.ends(l.submit(shell(`kill -KILL $$`)), executor.Failed, executor.Exited).ExitCode)
}

// Here the script runs outside the server, with only the programs that an image is asked to have.
func TestTheScriptNeedsFewPrograms(t *testing.T) {
	needProcesses(t)
	l := newLab(t, batchtest.Config{})
	bin := t.TempDir()
	for program := range strings.FieldsSeq(needed) {
		path, err := exec.LookPath(program)
		require.NoError(t, err)
		require.NoError(t, os.Symlink(path, filepath.Join(bin, program)))
	}
	job := contained(executor.Job{Command: []string{"sleep", "600"}, Grace: time.Second})
	job.Resources.Walltime = time.Second
	_, rendered := l.plan(job)
	container := specOf(rendered).GetRunnables()[0].GetContainer()
	cmd := exec.CommandContext(l.ctx, container.GetEntrypoint(), container.GetCommands()...)
	cmd.Env = []string{"PATH=" + bin, "TMPDIR=" + t.TempDir()}
	out, err := cmd.CombinedOutput()
	require.EqualError(t, err, "exit status 171")
	require.Regexp(t, `^\[muster-usage\]\n.*cpu_ms=\d\d? .*\n$`, string(out), "nothing but the report, in which a sleep has used next to no time")
}

func TestTextThatIsNotUTF8Arrives(t *testing.T) {
	needProcesses(t)
	l := newLab(t, batchtest.Config{})
	const text = "a\xff\x01\n"
	job := executor.Job{
		Script: "for word in '" + text + `' "$1" "$A" "$B"; do printf %s "$word" | od -An -tx1; done`,
		Env:    map[string]string{"A": text}, Tasks: []executor.Task{{Args: []string{text}, Env: map[string]string{"B": text}}},
	}
	id := l.submit(job)
	l.succeeds(id)
	require.Equal(t, strings.Repeat(" 61 ff 01 0a\n", 4), l.logs(id.Task(0), executor.LogOptions{}))
}

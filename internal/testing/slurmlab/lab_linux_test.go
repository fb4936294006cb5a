package slurmlab_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/internal/testing/leftover"
	"github.com/muster/muster/internal/testing/slurmlab"
)

const patience, tick = time.Minute, 50 * time.Millisecond

func run(t *testing.T, lab *slurmlab.Lab, program string, args ...string) string {
	t.Helper()
	out, err := lab.Run(t.Context(), program, args...)
	require.NoError(t, err)
	return out
}

// startStray runs a job whose child leaves its session and drops its environment, and returns that child.
func startStray(t *testing.T, lab *slurmlab.Lab, node string) (pid int) {
	t.Helper()
	file := filepath.Join(lab.Dir, "stray-"+node)
	run(t, lab, "sbatch", "-w", node, "--wrap", `(env -i setsid sh -c 'cd /; echo $$ >`+file+`; exec sleep 600' &); sleep 600`)
	require.Eventually(t, func() bool {
		text, _ := os.ReadFile(file)
		pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
		return pid > 0
	}, patience, tick)
	return pid
}

func alive(pid int) bool { return syscall.Kill(pid, 0) == nil }

// processesOf lists the processes that have the lab's directory in their environment.
func processesOf(dir string) []leftover.Process { return leftover.Processes("environ", dir+"/") }

func TestCloseLeavesNothingAndSparesOtherLabs(t *testing.T) {
	t.Parallel()
	first, second := slurmlab.New(t, slurmlab.Config{}), slurmlab.New(t, slurmlab.Config{})
	doomed, spared := startStray(t, first, "c1"), startStray(t, second, "c1")
	require.NotEmpty(t, processesOf(first.Dir))

	require.NoError(t, first.Close())
	assert.False(t, alive(doomed))
	assert.Empty(t, processesOf(first.Dir))
	assert.NoDirExists(t, first.Dir)
	assert.True(t, alive(spared))
	assert.Equal(t, "RUNNING", run(t, second, "squeue", "-ho", "%T"))
}

// TestVictim is the process that TestKilledTestLeavesNothing kills.
func TestVictim(t *testing.T) {
	if os.Getenv("SLURMLAB_VICTIM") == "" {
		return
	}
	lab := slurmlab.New(t, slurmlab.Config{})
	pid := startStray(t, lab, "c1")
	require.NoError(t, lab.PauseController())
	fmt.Println(lab.Dir, pid)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func TestKilledTestLeavesNothing(t *testing.T) {
	t.Parallel()
	require.NoError(t, slurmlab.New(t, slurmlab.Config{}).Close())
	victim := exec.Command("/proc/self/exe", "-test.run=^TestVictim$")
	victim.Env = []string{"SLURMLAB_VICTIM=1", "PATH=" + os.Getenv("PATH")}
	victim.Dir = "/"
	victim.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if other, err := user.Lookup("bin"); err == nil && os.Getuid() == 0 {
		// That shows too that a lab needs no root. Newer releases refuse the name nobody.
		uid, _ := strconv.Atoi(other.Uid)
		gid, _ := strconv.Atoi(other.Gid)
		victim.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	_, err := victim.StdinPipe()
	require.NoError(t, err)
	out, err := victim.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, victim.Start())
	var dir string
	var stray int
	report := bufio.NewReader(out)
	if _, err := fmt.Fscanln(report, &dir, &stray); err != nil {
		rest, _ := io.ReadAll(report)
		t.Fatalf("the victim started no lab: %s", rest)
	}
	require.NotEmpty(t, processesOf(dir))

	require.NoError(t, syscall.Kill(-victim.Process.Pid, syscall.SIGKILL))
	require.Error(t, victim.Wait())
	require.Empty(t, leftover.After(patience, func() []leftover.Process { return processesOf(dir) }))
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.False(c, alive(stray))
		assert.NoDirExists(c, dir)
	}, patience, tick)
}

func TestFaults(t *testing.T) {
	t.Parallel()
	lab := slurmlab.New(t, slurmlab.Config{Conf: []string{"MessageTimeout=3"}})
	held := run(t, lab, "sbatch", "--parsable", "--hold", "--wrap", "true")

	require.NoError(t, lab.PauseController())
	_, err := lab.Run(t.Context(), "squeue")
	require.ErrorContains(t, err, "timed out")
	require.NoError(t, lab.ResumeController())

	require.NoError(t, lab.RestartController(t.Context()))
	assert.Equal(t, held, run(t, lab, "squeue", "-ho", "%i"))

	require.NoError(t, lab.CrashController())
	require.NoError(t, lab.StartController(t.Context(), "-c"))
	assert.Empty(t, run(t, lab, "squeue", "-ho", "%i"))

	first, second := startStray(t, lab, "c1"), startStray(t, lab, "c2")
	require.NoError(t, lab.CutOffNode("c2"))
	require.NoError(t, lab.KillNode("c1"))
	assert.False(t, alive(first))
	assert.True(t, alive(second))
}

func TestConfAndAccounting(t *testing.T) {
	t.Parallel()
	lab := slurmlab.New(t, slurmlab.Config{Accounting: true, Conf: []string{
		"killwait=7",
		"NodeName=off CPUs=2 State=DOWN",
		"PartitionName=gpu Nodes=g[1-2],off MaxTime=10",
	}})
	assert.Regexp(t, `KillWait += 7 sec`, run(t, lab, "scontrol", "show", "config"))
	assert.Equal(t, "10:00 3", run(t, lab, "sinfo", "-hp", "gpu", "-o", "%l %D"))

	job := run(t, lab, "sbatch", "--parsable", "--wrap", "exit 3")
	require.Eventually(t, func() bool {
		out, _ := lab.Run(t.Context(), "sacct", "-XnP", "-j", job, "-o", "State,ExitCode")
		return out == "FAILED|3:0"
	}, patience, 4*tick)
	require.NoError(t, lab.KillAccounting())
	_, err := lab.Run(t.Context(), "sacct")
	assert.ErrorContains(t, err, "Connection refused")
}

func TestBadConfFailsWithTheLog(t *testing.T) {
	t.Parallel()
	require.NoError(t, slurmlab.New(t, slurmlab.Config{}).Close())
	_, err := slurmlab.Start(t.Context(), slurmlab.Config{Conf: []string{"NoSuchSetting=1"}})
	assert.ErrorContains(t, err, "NoSuchSetting")
}

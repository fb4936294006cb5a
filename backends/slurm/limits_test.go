package slurm_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/slurmlab"
	"github.com/muster/muster/internal/testing/testtool"
	"github.com/muster/muster/resources"
)

// limitedRig is on a lab of its own that enforces accounts, QOS and their limits.
func limitedRig(t *testing.T, config slurmlab.Config) *rig {
	t.Helper()
	config.Accounting, config.Conf = true, append(config.Conf, "AccountingStorageEnforce=associations,limits,qos,safe")
	return rigOn(t, slurmlab.New(t, config))
}

// manage runs lines of sacctmgr, in which ME is the user.
func (r *rig) manage(name string, lines ...string) {
	r.t.Helper()
	for _, line := range lines {
		r.run("sacctmgr", strings.Fields("-i "+strings.ReplaceAll(line, "ME", name))...)
	}
}

// enrol gives the test's user an account with those settings, and waits until the controller has heard.
func (r *rig) enrol(settings string, before ...string) {
	r.t.Helper()
	me, err := user.Current()
	require.NoError(r.t, err)
	r.manage(me.Username, append(before, "add account physics", "add user ME account=physics "+settings, "modify user ME set DefaultAccount=physics")...)
	r.eventually("the controller hears of the account", func() bool {
		return strings.Contains(r.run("scontrol", "show", "assoc_mgr", "users="+me.Username, "flags=users"), "DefAccount=physics")
	})
}

// beOrdinary has the rig's executors, and the function that it returns, run Slurm's commands without privileges.
// Only root can become another user; anyone else is the lab's SlurmUser, to whom limits apply too.
func (r *rig) beOrdinary() (name string, run func(program string, args ...string) error) {
	me, err := user.Current()
	require.NoError(r.t, err)
	name, become := me.Username, ""
	if os.Geteuid() == 0 {
		// Newer releases keep the name nobody for a user who is unknown.
		name, become = "bin", "setpriv --reuid=bin --regid=bin --clear-groups"
		for _, path := range []string{"", "bin", "run", "slurm.conf", "gres.conf", "cgroup.conf"} {
			require.NoError(r.t, os.Chmod(filepath.Join(r.lab.Dir, path), 0o755))
		}
	}
	for _, program := range []string{"scontrol", "sacctmgr", "sinfo", "salloc"} {
		r.wrap(program, fmt.Sprintf(`exec %s %s "$@"`, become, r.lab.Program(program)))
	}
	r.wrap("id", fmt.Sprintf(`exec %s /usr/bin/id "$@"`, become))
	return name, func(program string, args ...string) error {
		cmd := r.lab.Command(r.t.Context(), program, args...)
		cmd.Path = filepath.Join(r.dir, "..", "bin", program)
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
		return nil
	}
}

func randomLimits(rng *rand.Rand, choices ...string) string {
	rng.Shuffle(len(choices), func(i, j int) { choices[i], choices[j] = choices[j], choices[i] })
	var chosen []string
	for _, choice := range choices[:1+rng.IntN(2)] {
		name, values, _ := strings.Cut(choice, "=")
		some := strings.Fields(values)
		chosen = append(chosen, name+"="+some[rng.IntN(len(some))])
	}
	return strings.Join(chosen, " ")
}

// An idle cluster starts at once whatever it can ever start, so salloc --immediate is the judge.
func TestRefusesExactlyWhatTheLimitsNeverStart(t *testing.T) {
	t.Parallel()
	r := limitedRig(t, slurmlab.Config{Conf: []string{
		"PartitionName=own Nodes=g[1-2] MaxTime=60", "PartitionName=listed Nodes=c[1-2]",
		"PartitionName=staff Nodes=c[1-2] AllowGroups=daemon",
	}})
	name, asUser := r.beOrdinary()
	rng := rand.New(rand.NewPCG(3, 4))
	const amounts = "cpu=2 cpu=8 cpu=16 node=1 gres/gpu=1 gres/gpu=4 mem=4000"
	common := []string{"MaxWall=30 90", "MaxTRESPerJob=" + amounts, "GrpTRES=" + amounts, "MaxTRESPerNode=cpu=2 cpu=8 mem=2000", "MaxTRESMins=cpu=120 cpu=600"}
	qos, accounts := []string{"", "normal"}, []string{""}
	for i := range 8 {
		qos = append(qos, fmt.Sprint("q", i))
		flags := []string{"", "Flags=DenyOnLimit", "Flags=OverPartQOS", "Flags=PartitionTimeLimit"}[i%4]
		r.manage(name, fmt.Sprint("add qos q", i, " ", flags, " ",
			randomLimits(rng, append(slices.Clone(common), "MaxTRESPU="+amounts, "MaxTRESPA="+amounts, "MinTRES=cpu=4 node=2")...)))
	}
	r.manage(name, "add qos partition MaxTRESPerJob=cpu=8 MaxWall=45", "add account top GrpTRES=cpu=24")
	for i := range 6 {
		accounts = append(accounts, fmt.Sprint("a", i))
		r.manage(name, fmt.Sprint("add account a", i, " parent=top ", randomLimits(rng, append(slices.Clone(common), "GrpTRESMins=cpu=500")...)),
			fmt.Sprint("add user ME account=a", i, " DefaultQOS=normal qos=", strings.Join(qos[1:len(qos)-i%2], ",")))
	}
	r.manage(name, "add account closed MaxSubmitJobs=0", "add user ME account=closed")
	accounts = append(accounts, "closed", "top")
	r.eventually("the controller hears of the accounts", func() bool {
		return strings.Contains(r.run("scontrol", "-o", "show", "assoc_mgr", "users="+name, "flags=assoc"), "Account=closed UserName="+name)
	})
	r.run("scontrol", "update", "partition=own", "qos=partition")
	// Newer controllers do not start with a partition that names a QOS which does not exist yet.
	r.run("scontrol", "update", "partition=listed", "AllowAccounts=a0,a1,a2", "DenyQos=q0,q1")

	inv, err := r.open().Inventory(r.ctx())
	require.NoError(t, err)
	require.Empty(t, inv.Notes)
	r.opts.Site.Inventory = &inv

	salloc := func(args ...string) error { return asUser("salloc", args...) }
	started, refused := r.agreeWithSalloc(salloc, testtool.Size(80, 400), func() executor.Job {
		request := resources.Request{
			Nodes: 1 + rng.IntN(3)/2, PPN: []int{1, 2, 2, 4, 8}[rng.IntN(5)], Memory: []resources.Bytes{1000, 2000, 3000}[rng.IntN(3)] * resources.MiB,
			Walltime: []time.Duration{10, 10, 30, 31, 60, 90, 200}[rng.IntN(7)] * time.Minute,
		}
		job := needing([]string{"cpu", "cpu", "gpu", "gpu", "own", "own", "listed", "staff"}[rng.IntN(8)], request)
		if job.Queue == "gpu" || job.Queue == "own" {
			job.Resources.GPU.Count = rng.IntN(3)
		}
		if rng.IntN(8) == 0 {
			job.Resources.Mode = resources.Exclusive
		}
		job.Account, job.QOS = accounts[rng.IntN(len(accounts))], qos[rng.IntN(len(qos))]
		return job
	})
	assert.Greater(t, min(started, refused), testtool.Size(10, 60))
}

func TestQualityOfService(t *testing.T) {
	t.Parallel()
	r := limitedRig(t, slurmlab.Config{})
	r.enrol("qos=normal,long", "add qos long Flags=PartitionTimeLimit MaxWall=10:00:00 MaxJobsPerUser=1", "add qos staff Flags=PartitionTimeLimit")

	job := r.script("await never")
	job.Resources.Walltime = 10 * time.Hour
	_, err := r.ex().Plan(r.ctx(), job)
	require.ErrorContains(t, err, `Walltime: queue "cpu" allows at most 180 minutes (MaxTime), not 600: use QOS "long", or ask for less`)
	r.until(r.submit(native(job, "--qos=long")), running)
	job.QOS = "long"
	s := r.until(r.submit(job), waitingFor(executor.Quota))
	assert.Equal(t, "QOSMaxJobsPerUserLimit", s.Message)
	assert.False(t, s.Blocked, "it starts when the other ends")

	job.Resources.Walltime = 11 * time.Hour
	_, err = r.ex().Submit(r.ctx(), job)
	require.ErrorContains(t, err, `Walltime: QOS "long" allows at most 600 minutes (MaxWall), not 660`)
	job.QOS = ""
	_, err = r.ex().Plan(r.ctx(), native(job, "-q", "staff", "-A", "chemistry"))
	require.ErrorContains(t, err, `Account: you have no account "chemistry": use "physics"`)
	require.ErrorContains(t, err, `QOS: you have no QOS "staff": use "normal" or "long"`)

	r.opts.Site.Inventory = &resources.Inventory{}
	r.restart()
	r.until(r.submit(job), func(s executor.Status) bool { return s.Blocked })
}

func TestUnreadableLimitsAreSaidToBe(t *testing.T) {
	t.Parallel()
	r := accountingRig(t)
	r.wrap("sacctmgr", `echo "Access/permission denied" >&2; exit 1`)
	plan, err := r.ex().Plan(r.ctx(), r.script("true"))
	require.NoError(t, err)
	assert.Contains(t, strings.Join(plan.Notes, "\n"), "the limits of accounts and QOS could not be read")
}

func TestWorkFitsTheLimitOnQueuedJobs(t *testing.T) {
	t.Parallel()
	r := limitedRig(t, slurmlab.Config{})
	r.enrol("MaxSubmitJobs=4 MaxWall=60")

	tasks := testtool.Size(1000, 10_000)
	sweep := executor.Job{Command: []string{"true"}, Tasks: make([]executor.Task, tasks), Resources: resources.Request{Walltime: 5 * time.Minute}}
	assert.Equal(t, executor.Counts{Succeeded: tasks}, r.ends(r.submit(sweep), success).Tasks)
	r.settle()

	turns := r.script(`[ "$MUSTER_RESUME" = 5 ] || exit 75`)
	turns.Resources.Walltime, turns.Resume.Times = time.Hour, 9
	assert.Equal(t, 5, r.ends(r.submit(turns), success).Resumes)
	r.settle()

	var held []executor.ID
	for range 4 {
		held = append(held, r.submit(native(r.script("true"), "--hold")))
	}
	late := r.counted("late", "")
	id, err := r.ex().Submit(r.ctx(), late)
	require.ErrorIs(t, err, executor.ErrQueueFull)
	assert.Empty(t, id)
	require.NoError(t, r.ex().Cancel(r.ctx(), held...))
	late.Name = "another job under the same key"
	_, err = executor.Run(r.ctx(), r.ex(), late)
	require.NoError(t, err)
}

func TestReservedCoresAndMemoryAreNotOffered(t *testing.T) {
	t.Parallel()
	r := ownRig(t, "NodeName=kept CPUs=32 Sockets=1 CoresPerSocket=32 RealMemory=60000 CoreSpecCount=4 MemSpecLimit=4000 State=DOWN", "PartitionName=kept Nodes=kept")
	_, err := r.ex().Plan(r.ctx(), needing("kept", resources.Request{PPN: 29}))
	require.ErrorContains(t, err, "at most 28")
	_, err = r.ex().Plan(r.ctx(), needing("kept", resources.Request{Memory: 56001 * resources.MiB}))
	require.ErrorContains(t, err, "at most 56000M")
}

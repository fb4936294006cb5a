package slurm_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/slurm"
	"github.com/muster/muster/backends/slurm/internal/release"
	"github.com/muster/muster/backends/slurm/internal/sbatchopt"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/getopt"
	"github.com/muster/muster/resources"
)

// release is the lab's.
func (r *rig) release() release.Release {
	r.t.Helper()
	found := release.FromVersion(r.run("sinfo", "--version"))
	require.NotEqual(r.t, release.Unknown, found)
	return found
}

// Each call is wrong on purpose, and how getopt complains shows whether the command has the option.
func TestTableHasTheOptionsOfThisRelease(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	site := r.release()
	for _, table := range []getopt.Table{sbatchopt.Sbatch(), sbatchopt.Salloc(), sbatchopt.Srun()} {
		for _, d := range table.Defs {
			if d.Long == "x11" {
				continue // It depends on how Slurm was built.
			}
			flag := "--" + d.Long
			args := map[getopt.Arity][]string{getopt.Required: {flag}, getopt.None: {flag + "=1"}, getopt.Optional: {flag, "--no-such"}}[d.Arity]
			_, err := r.lab.Run(r.ctx(), table.Command, args...)
			require.Error(t, err, "%s %s", table.Command, args)
			has := strings.Contains(err.Error(), ": option '"+flag+"' ") && !strings.Contains(err.Error(), "ambiguous") ||
				strings.Contains(err.Error(), "unrecognized option '--no-such'")
			assert.Equal(t, site.Has(release.Option(table.Command, d.Long)), has, "%s: %v", flag, err)
		}
	}
}

func TestUnevenCoresAreCheckedOnceRounded(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	r.wrap("scontrol", `[ "$1" != --version ] || exec echo slurm 24.11.5; real "$@"`)
	plan, err := r.ex().Plan(r.ctx(), needing("", resources.Request{PPN: 7, Ranks: 2}))
	require.NoError(t, err)
	assert.Equal(t, 8, plan.Resources.PPN)
	assert.Contains(t, plan.Native, "--ntasks-per-node=2 --cpus-per-task=4")
	assert.Contains(t, strings.Join(plan.Notes, "\n"), "PPN was rounded up from 7 to 8")

	_, err = r.ex().Submit(r.ctx(), needing("", resources.Request{PPN: 16, Ranks: 3}))
	require.ErrorIs(t, err, resources.ErrUnsatisfiable)
	assert.ErrorContains(t, err, "ask for 15")
}

func TestPlanGoesByASavedInventorysRelease(t *testing.T) {
	t.Parallel()
	for site, want := range map[string]string{"22.05": "--export-file=.* --mincpus=7", "": "--export=NIL .* --cpus-per-task=4", "31.05": "--export=NIL"} {
		ex, err := slurm.New(slurm.Options{
			StateDir: t.TempDir(), Env: []string{"PATH=" + t.TempDir()}, Site: executor.Site{Inventory: &resources.Inventory{Release: site}},
		})
		require.NoError(t, err)
		plan, err := ex.Plan(t.Context(), needing("", resources.Request{PPN: 7, Ranks: 2}))
		require.NoError(t, err)
		assert.Regexp(t, want, plan.Native)

		_, err = ex.Plan(t.Context(), native(needing("", resources.Request{}), "--segment=1"))
		assert.Equal(t, site == "22.05", errors.Is(err, resources.ErrInvalid), "%s: %v", site, err)
		require.NoError(t, ex.Close())
	}
}

func TestParserJudgesAsTheReleaseWould(t *testing.T) {
	for _, c := range []struct{ command, takes, refuses, words string }{
		{"sbatch --export-file=f", "24.05", "23.11", "--export-file: is not an option of sbatch in Slurm 23.11"},
		{"sbatch --segment=2", "24.05", "23.11", "it came with Slurm 24.05"},
		{"sbatch --power=level", "23.11", "31.05", "Slurm 24.05 dropped it"},
		{"sbatch --container-type=x", "26.05", "25.11", "it came with Slurm 26.05"},
		{"sbatch --get-user-env=L", "24.11", "25.05", `does not take "L"`},
		{"sbatch --requeue=expedite", "25.11", "25.05", `does not take "expedite"`},
		{"sbatch --exclusive=topo", "24.05", "23.11", `does not take "topo"`},
		{"sbatch -n1 --tres-per-task=cpu=2", "24.05", "23.11", `does not take "cpu=2"`},
		{"sbatch --ext=1", "22.05", "23.02", "is ambiguous"},
		{"sbatch -N3 --segment=2", "25.11", "26.05", "must divide --nodes"},
		{"sbatch --gres=gpu:2 --gpus-per-node=2", "25.11", "31.05", "cannot be used with --gres=gpu"},
		{"sbatch --ntasks-per-node=2 --gpus-per-task=1", "22.05", "23.02", "add --nodes"},
		{"salloc --get-user-env", "24.05", "24.11", "is not an option of salloc"},
		{"srun --uid=7", "22.05", "23.02", "is not an option of srun"},
	} {
		args := strings.Fields(c.command)
		for _, site := range []string{"", c.takes} {
			_, err := slurm.Parser{Release: site}.ParseArgs(args)
			assert.NoError(t, err, "%s in %q", c.command, site)
		}
		_, err := slurm.Parser{Release: c.refuses}.ParseArgs(args)
		assert.ErrorIs(t, err, resources.ErrInvalid, c.command)
		assert.ErrorContains(t, err, c.words, c.command)
	}
	_, err := slurm.Parser{Release: "new"}.ParseScript("#!/bin/sh\n")
	assert.ErrorContains(t, err, `Release: "new" is not a release of Slurm`)
}

// One program, unchanged for every release, does the three things that users come for.
func TestGPUJobRanksAndAPlateOfPackedTasks(t *testing.T) {
	t.Parallel()
	r := ownRig(t)
	gpus := r.script(`echo "$SLURMD_NODENAME $CUDA_VISIBLE_DEVICES"`)
	gpus.Resources.GPU = resources.GPU{Count: 2, Type: "gtxtitan"}
	ranks := r.script(`echo "$MUSTER_RANK $SLURMD_NODENAME"`)
	ranks.EachRank, ranks.Resources.Nodes = true, 2
	plate := executor.Job{
		Command: []string{"sh", "-c", `echo "$MUSTER_TASK" >>wells`}, Dir: r.dir,
		Tasks: make([]executor.Task, 1536), Pack: executor.Pack{Allocations: 2, Slots: 4},
	}
	ids := []executor.ID{r.submit(gpus), r.submit(ranks), r.submit(plate)}

	r.ends(ids[0], success)
	assert.Equal(t, "g2 0,1\n", r.logs(ids[0]))
	r.ends(ids[1], success)
	assert.ElementsMatch(t, []string{"0 c1", "1 c2"}, linesOf(r.logs(ids[1])))
	r.allSucceed(ids[2], 1536)
	wells := r.lines("wells")
	assert.Len(t, wells, 1536)
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(wells))), 1536)
}

func TestInvalidAccountBlocksOnlyWhereThereAreAccounts(t *testing.T) {
	t.Parallel()
	for r, want := range map[*rig]executor.Cause{sharedRig(t): executor.Queued, accountingRig(t): executor.Quota} {
		r.wrap("squeue", `real "$@" | sed s/JobHeldUser/InvalidAccount/`)
		id := r.submit(native(r.script("true"), "--hold"))
		statuses, err := r.ex().Status(r.ctx(), id)
		require.NoError(t, err)
		assert.Equal(t, want, statuses[0].Cause)
		assert.Equal(t, want == executor.Quota, statuses[0].Blocked)
		require.NoError(t, r.ex().Cancel(r.ctx(), id))
	}
}

const refuseExportFile = `for word; do case $word in --export-f*)
echo "sbatch: unrecognized option '$word'" >&2; echo 'Try "sbatch --help" for more information' >&2; exit 255
esac; done; real "$@"`

func TestOwnOptionThatSbatchRefusesIsNotBlamedOnTheJob(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	r.wrap("scontrol", `[ "$1" != --version ] || exec echo slurm 22.05.8; real "$@"`)
	r.wrap("sbatch", refuseExportFile)
	_, err := r.ex().Submit(r.ctx(), r.script("true"))
	assert.ErrorContains(t, err, "this sbatch does not take --export-file, which muster gives Slurm 22.05")
	assert.NotErrorAs(t, err, new(*resources.Error))
}

// The wrappers play 23.11, which Debian does not have. The complaint is as the real one makes it.
func TestReleaseThatRefusesExportFile(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	r.wrap("scontrol", `[ "$1" != --version ] || exec echo slurm 23.11.11; real "$@"`)
	r.wrap("sbatch", refuseExportFile)
	r.ends(r.submit(r.script("exit 3")), exited(3))
}

func TestJobScriptHasThePathAndNoMoreOfSbatchsEnvironment(t *testing.T) {
	t.Parallel()
	r := sharedRig(t)
	calls := r.countCalls("srun")
	r.opts.Env = append(r.opts.Env, "FOR_SBATCH=1")
	job := r.script(`echo "<$FOR_SBATCH$SLURM_TIME_FORMAT$SLURM_BITSTR_LEN$SLURM_EXPORT_ENV>"`)
	job.EachRank, job.Resources = true, resources.Request{Nodes: 2}
	id := r.submit(job)
	r.ends(id, success)
	assert.Equal(t, "<>\n<>\n", r.logs(id))
	assert.Equal(t, 1, calls("srun"), "the job script found srun through the submitter's PATH")

	id = r.submit(executor.Job{Command: []string{"srun", "printenv", "OWN"}, Env: map[string]string{"OWN": "kept"}})
	r.ends(id, success)
	assert.Equal(t, "kept\n", r.logs(id))
}

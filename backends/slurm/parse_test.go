package slurm_test

import (
	"encoding/binary"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/slurm"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/headercases"
	"github.com/muster/muster/resources"
)

func TestParseScriptReadsHeadersFromTheField(t *testing.T) {
	for _, c := range headercases.Of(t, "slurm") {
		t.Run(c.ID, func(t *testing.T) { c.Check(t, slurm.ParseScript) })
	}
}

func TestParseScriptReadsEachOption(t *testing.T) {
	for _, e := range headercases.Lines(t, "testdata/parse/options.txt") {
		job, err := slurm.ParseScript(sbatchScript(e.Input))
		assert.Equal(t, err == nil && !strings.Contains(e.Input, "--export=TOKEN"), job.InheritEnv, e.Title)
		job.InheritEnv = false
		e.Check(t, job, err)
	}
}

func TestParseScriptReadsWholeScripts(t *testing.T) {
	for _, e := range headercases.Examples(t, "testdata/parse/scripts.txt") {
		job, err := slurm.ParseScript(e.Input)
		if err == nil {
			assert.Equal(t, e.Input, job.Script, e.Title)
		}
		e.Check(t, job, err)
	}
}

func TestParseArgsReadsEachCommand(t *testing.T) {
	for _, e := range headercases.Lines(t, "testdata/parse/commands.txt") {
		job, err := slurm.ParseArgs(strings.Fields(e.Input))
		e.Check(t, job, err)
	}
	job, err := slurm.ParseArgs([]string{"--wrap", "echo $HOME | wc"})
	require.NoError(t, err)
	assert.Equal(t, "#!/bin/sh\necho $HOME | wc\n", job.Script)
}

func TestParseScriptReadsAFileHoweverItWasSaved(t *testing.T) {
	const clean = "#!/bin/sh\n#SBATCH -J été\n#SBATCH --mem=1G\ntrue\n"
	want, err := slurm.ParseScript(clean)
	require.NoError(t, err)
	windows := "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n")
	wide := func(order binary.ByteOrder) string {
		data, err := binary.Append(nil, order, utf16.Encode([]rune(windows)))
		require.NoError(t, err)
		return string(data)
	}
	for _, saved := range []string{
		windows, wide(binary.LittleEndian), wide(binary.BigEndian),
		strings.ReplaceAll(clean, "\n", "\r"), strings.ReplaceAll(clean, "\n", "\r\r\n"), strings.Replace(clean, "\n", "\r\n", 2),
	} {
		got, err := slurm.ParseScript(saved)
		require.NoError(t, err, "%q", saved)
		assert.Equal(t, want, got, "%q", saved)
	}
}

func TestParseScriptRepeatsNoExportedValue(t *testing.T) {
	for _, list := range []string{"A=hunter2,", "A=x,hunter2", "A=x hunter2", `"A='hunter2"`, "A=x,1hunter2=y", "A=$hunter2", "A=“hunter2”"} {
		_, err := slurm.ParseScript(sbatchScript("--export=" + list + "\n--mem=lots"))
		require.Error(t, err)
		assert.NotContains(t, err.Error(), "hunter2", list)
	}
}

func TestParseScriptRefusesHugeInput(t *testing.T) {
	for name, script := range headercases.Huge("#SBATCH", "--array=") {
		job, err := slurm.ParseScript(script)
		require.ErrorIs(t, err, resources.ErrInvalid, name)
		headercases.AssertWellFormed(t, job, err)
	}
	_, err := slurm.ParseArgs(make([]string, 1<<20))
	assert.ErrorContains(t, err, "over the limit")
}

func BenchmarkParseScript(b *testing.B) {
	scripts := headercases.Huge("#SBATCH", "--array=")
	scripts["usual"] = headercases.Examples(b, "testdata/parse/scripts.txt")[0].Input
	for name, script := range scripts {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, _ = slurm.ParseScript(script)
			}
		})
	}
}

func FuzzParseScript(f *testing.F) {
	for _, e := range headercases.Examples(f, "testdata/parse/scripts.txt") {
		f.Add(e.Input)
	}
	for _, e := range headercases.Lines(f, "testdata/parse/options.txt") {
		f.Add(sbatchScript(e.Input))
	}
	f.Fuzz(func(t *testing.T, script string) {
		job, err := slurm.ParseScript(script)
		headercases.AssertWellFormed(t, job, err)
	})
}

func FuzzParseArgs(f *testing.F) {
	for _, e := range headercases.Lines(f, "testdata/parse/commands.txt") {
		f.Add(e.Input)
	}
	f.Fuzz(func(t *testing.T, line string) {
		job, err := slurm.ParseArgs(strings.Split(line, " "))
		headercases.AssertWellFormed(t, job, err)
	})
}

func TestParseArgsReadsBackWhatPlanRenders(t *testing.T) {
	ex, err := slurm.New(slurm.Options{StateDir: t.TempDir(), Site: executor.Site{Inventory: &resources.Inventory{}}, Env: []string{"PATH=" + t.TempDir()}})
	require.NoError(t, err)
	defer ex.Close()
	rng := rand.New(rand.NewPCG(9, 1))
	for range 300 {
		job := executor.Job{Command: []string{"true"}, Resources: headercases.RandomRequest(rng), Queue: "q", Account: "lab"}
		job.Resources.Disk = resources.Bytes(rng.IntN(3)) * resources.GiB
		plan, err := ex.Plan(t.Context(), job)
		require.NoError(t, err)
		command, _, _ := strings.Cut(plan.Native, "\n")
		parsed, err := slurm.ParseArgs(strings.Fields(strings.ReplaceAll(command, "'", "")))
		require.NoError(t, err, command)
		spec, err := parsed.Resources.Validate()
		require.NoError(t, err)

		// Slurm needs no option for these.
		want := plan.Resources
		if want.GPU.Mode = ""; want.Mode == resources.Shared {
			want.Mode = ""
		}
		require.Equal(t, want, spec.Request(), command)
		require.Equal(t, []string{"q", "lab"}, []string{parsed.Queue, parsed.Account})
	}
}

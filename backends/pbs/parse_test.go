package pbs_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/pbs"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/headercases"
	"github.com/muster/muster/resources"
)

var parsedDialects = []pbs.Dialect{pbs.Torque, pbs.Pro}

// qsubScript returns a script with a directive for each line of header.
func qsubScript(header string) string {
	return "#!/bin/sh\n#PBS " + strings.ReplaceAll(header, "\n", "\n#PBS ") + "\ntrue\n"
}

func parseExamples(d pbs.Dialect, kind string) string {
	return "testdata/parse/" + string(d) + "-" + kind + ".txt"
}

func TestParseScriptReadsHeadersFromTheField(t *testing.T) {
	for _, d := range parsedDialects {
		for _, c := range headercases.Of(t, string(d)) {
			t.Run(c.ID, func(t *testing.T) {
				c.Check(t, func(script string) (executor.Job, error) { return pbs.ParseScript(d, script) })
			})
		}
	}
}

func TestParseScriptReadsEachOption(t *testing.T) {
	for _, d := range parsedDialects {
		for _, e := range headercases.Lines(t, parseExamples(d, "options")) {
			job, err := pbs.ParseScript(d, qsubScript(e.Input))
			e.Check(t, job, err)
		}
	}
}

func TestParseScriptReadsWholeScripts(t *testing.T) {
	for _, d := range parsedDialects {
		for _, e := range headercases.Examples(t, parseExamples(d, "scripts")) {
			job, err := pbs.ParseScript(d, e.Input)
			if err == nil {
				assert.Equal(t, e.Input, job.Script, e.Title)
			}
			e.Check(t, job, err)
		}
	}
}

func TestParseArgsReadsEachCommand(t *testing.T) {
	for _, d := range parsedDialects {
		for _, e := range headercases.Lines(t, parseExamples(d, "commands")) {
			job, err := pbs.ParseArgs(d, strings.Fields(e.Input))
			e.Check(t, job, err)
		}
	}
}

func TestParseScriptPutsTheInterpreterOnTheFirstLine(t *testing.T) {
	const script = "#PBS -S /bin/bash\ntrue\n"
	job, err := pbs.ParseScript(pbs.Torque, script)
	require.NoError(t, err)
	assert.Equal(t, "#!/bin/bash\n"+script, job.Script)

	job, err = pbs.ParseScript(pbs.Pro, "\n #!/bin/bash\ntrue\n")
	require.NoError(t, err)
	assert.Equal(t, "#!/bin/bash\ntrue\n", job.Script)
}

func TestParseNeedsADialect(t *testing.T) {
	_, err := pbs.ParseScript("", qsubScript("-V"))
	assert.EqualError(t, err, `Dialect: "" is not a dialect: use "torque" or "pbspro"`)
	_, err = pbs.ParseArgs("pbs", nil)
	assert.ErrorIs(t, err, resources.ErrInvalid)
}

func TestParseScriptRepeatsNoExportedValue(t *testing.T) {
	for _, d := range parsedDialects {
		for _, list := range []string{"A=hunter2,", "A=x,hunter2", "A=x hunter2", `"A='hunter2"`, "A=x,1hunter2=y", "A=$hunter2"} {
			_, err := pbs.ParseScript(d, qsubScript("-v "+list+"\n-l mem=lots"))
			require.Error(t, err)
			assert.NotContains(t, err.Error(), "hunter2", list)
		}
	}
}

func hugeScripts() map[string]string {
	scripts := headercases.Huge("#PBS", "-t ")
	scripts["continuation"] = "#PBS -A " + strings.Repeat("xxxxxxxx\\\n", 200_000)
	scripts["chunks"] = qsubScript("-l nodes=" + strings.Repeat("1:a+", 200_000) + "1")
	scripts["resources"] = qsubScript("-l " + strings.Repeat("a=1,", 15_000) + "mem=lots")
	return scripts
}

func TestParseScriptRefusesHugeInput(t *testing.T) {
	for name, script := range hugeScripts() {
		job, err := pbs.ParseScript(pbs.Torque, script)
		require.ErrorIs(t, err, resources.ErrInvalid, name)
		headercases.AssertWellFormed(t, job, err)
	}
}

func BenchmarkParseScript(b *testing.B) {
	scripts := hugeScripts()
	scripts["usual"] = headercases.Examples(b, parseExamples(pbs.Torque, "scripts"))[0].Input
	for name, script := range scripts {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, _ = pbs.ParseScript(pbs.Torque, script)
			}
		})
	}
}

func FuzzParseScript(f *testing.F) {
	for _, d := range parsedDialects {
		for _, e := range headercases.Examples(f, parseExamples(d, "scripts")) {
			f.Add(e.Input)
		}
		for _, e := range headercases.Lines(f, parseExamples(d, "options")) {
			f.Add(qsubScript(e.Input))
		}
	}
	f.Fuzz(func(t *testing.T, script string) {
		for _, d := range parsedDialects {
			job, err := pbs.ParseScript(d, script)
			headercases.AssertWellFormed(t, job, err)
		}
	})
}

func FuzzParseArgs(f *testing.F) {
	for _, d := range parsedDialects {
		for _, e := range headercases.Lines(f, parseExamples(d, "commands")) {
			f.Add(e.Input)
		}
	}
	f.Fuzz(func(t *testing.T, line string) {
		for _, d := range parsedDialects {
			job, err := pbs.ParseArgs(d, strings.Split(line, " "))
			headercases.AssertWellFormed(t, job, err)
		}
	})
}

// Plan.Shell is qsub -I with the options that a job gets.
func TestParseArgsReadsBackWhatPlanRenders(t *testing.T) {
	for d, gpuResource := range map[pbs.Dialect]string{pbs.Torque: "", pbs.Pro: "gpu_model"} {
		ex, err := pbs.New(pbs.Options{
			Dialect: d, GPUResource: gpuResource, StateDir: t.TempDir(), Env: []string{"PATH=" + t.TempDir()},
			Site: executor.Site{Inventory: &resources.Inventory{}},
		})
		require.NoError(t, err)
		defer ex.Close()
		rng := rand.New(rand.NewPCG(9, 1))
		for range 300 {
			job := executor.Job{Command: []string{"true"}, Resources: headercases.RandomRequest(rng), Queue: "q", Account: "lab"}
			plan, err := ex.Plan(t.Context(), job)
			require.NoError(t, err)
			parsed, err := pbs.ParseArgs(d, plan.Shell[slices.Index(plan.Shell, "qsub"):])
			require.NoError(t, err, plan.Shell)
			spec, err := parsed.Resources.Validate()
			require.NoError(t, err)

			// The servers need no option for these.
			want := plan.Resources
			if want.Mode == resources.Shared {
				want.Mode = ""
			}
			if d == pbs.Torque {
				want.Ranks = 1
			} else {
				want.GPU.Mode = ""
			}
			require.Equal(t, want, spec.Request(), plan.Shell)
			require.Equal(t, []string{"q", "lab"}, []string{parsed.Queue, parsed.Account})
			require.Equal(t, map[string][]string{string(d): {"-I"}}, parsed.Native)
		}
	}
}

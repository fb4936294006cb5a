package executortest

import (
	"math"
	"os/exec"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/testtool"
)

// actOut does on the fake what act.sh does on a machine.
func actOut() func(executor.Job, int) Outcome {
	turns := map[string]int{}
	return func(job executor.Job, task int) Outcome {
		env := job.Env
		if task >= 0 {
			env = job.Tasks[task].Env
		}
		number := func(name string) int {
			n, _ := strconv.Atoi(env[name])
			return n
		}
		o := Outcome{Stdout: asLine(env["ACT_OUT"]), Stderr: asLine(env["ACT_ERR"]), ExitCode: number("ACT_EXIT")}
		switch mark := job.Env[markVariable]; {
		case turns[mark] < number("ACT_TURNS"): // no check has two jobs that ask for turns
			turns[mark]++
			o.ExitCode = executor.ExitResume
		case env["ACT_HOLD"] == "true":
			o.Run = math.MaxInt64
		}
		return o
	}
}

func fakeSuite(t *testing.T) Suite {
	fake := New(t, Options{Outcome: actOut()})
	return Suite{
		Open: func(site executor.Site) (executor.Executor, error) {
			return connect(t, fake.scheduler, Options{Site: site}), nil
		},
		Require:       (&backend{}).Capabilities(),
		LifeCycleOnly: true,
	}
}

func TestFakeConformance(t *testing.T) {
	t.Parallel()
	Conformance(t, fakeSuite(t))
}

// A capability that is added later must be added to the fake, or it would refuse what a backend runs.
func TestTheFakeHasEveryCapability(t *testing.T) {
	for field, value := range reflect.ValueOf((&backend{}).Capabilities()).Fields() {
		if value.Kind() == reflect.Bool && field.Name != "PackAllocates" { // that one only adds refusals
			assert.True(t, value.Bool(), field.Name)
		}
	}
}

func TestUsersLinkNoTestLibrary(t *testing.T) {
	testtool.Require(t, "go")
	deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", ".").Output()
	require.NoError(t, err)
	modules := slices.Compact(slices.Sorted(strings.FieldsSeq(string(deps))))
	require.Equal(t, []string{"github.com/muster/muster", "golang.org/x/sync"}, modules)
}

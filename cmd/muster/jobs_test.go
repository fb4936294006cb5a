//go:build unix

package main

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
)

// gated is shell that waits for the user to write the file "go", or for the end of the test.
func (u *user) gated(then string) string {
	return fmt.Sprintf(`echo begun; until [ -e %q ] || [ ! -d %q ]; do sleep 0.1; done; %s`, u.path("go"), u.dir, then)
}

// lifeCycle follows submitted jobs as later commands see them.
func lifeCycle(u *user) {
	t := u.t
	first := u.submit("--key first --name prepare --label stage=one -- sh -c", u.gated("echo ended; echo grumble >&2"))
	assert.Equal(t, string(executor.IDFor("first")), first)
	u.fails(exitFailure, "Command differs", "submit --key first --name prepare --label stage=one -- true")
	second := u.submit("--after first -- sh -c", "exit 5")
	doomed := u.submit("--after first -- true")

	follower := u.start("logs -f first")
	follower.await("begun")
	assert.Regexp(t, `(?m)^ID +NATIVE +NAME +STATE .*\n`+first+` +\d\S* +prepare +running .*\n`+second+` .* sh +pending .* upstream`, u.ok("status"))
	assert.Equal(t, []executor.State{executor.Running}, statesOf(u.statuses("--label stage=one")))
	u.fails(exitFailure, "not possible", "forget first")
	u.ok("cancel", doomed[:8])

	u.write("go", "")
	assert.Equal(t, result{0, "begun\nended\n", ""}, follower.end())
	assert.Equal(t, []executor.State{executor.Succeeded, executor.Failed, executor.Canceled}, statesOf(u.statuses("--wait")))
	assert.Equal(t, exitFailure, u.muster("status --wait", second).code)
	assert.Regexp(t, `State: +failed \(exit code 5`, u.ok("status", second))
	assert.Contains(t, u.ok("status --wait", u.statuses("first")[0].NativeIDs[0]), "stage=one")
	assert.Equal(t, "grumble\n", u.ok("logs --stderr first"))
	assert.Equal(t, "ended\n", u.ok("logs --tail 6B first"))

	r := u.fails(exitFailure, `"nothing": no such job`, "status first nothing")
	assert.Contains(t, r.stdout, first, "what can be shown is")
	u.ok("forget --state failed,canceled")
	assert.Len(t, u.statuses(""), 1)
	u.ok("forget --all")
	assert.Equal(t, "[]\n", u.ok("status --json"))
}

func TestLifeCycle(t *testing.T) { lifeCycle(newUser(t)) }

func TestSubmitLeavesTheJobRunning(t *testing.T) {
	u := newUser(t)
	u.env = []string{"MINE=inherited"}
	r := u.start("submit -- sh -c", u.gated(`echo $MINE; ls`)).end()
	require.Zero(t, r.code, r.stderr)
	id := strings.TrimSpace(r.stdout)
	assert.False(t, u.statuses(id)[0].State.Done())
	u.write("go", "")
	assert.Equal(t, "begun\ninherited\ngo\nstate\n", u.ok("logs -f", id))

	u.fails(exitFailure, "muster: --cores: no node has 3 cores", "submit -c 3 -- true")
}

func TestTasksOfAJob(t *testing.T) {
	u := newUser(t)
	u.stdin = "echo zero\nexit 3\n" + u.gated("") + "\n"
	id := u.submit("--key plate --tasks -")
	assert.Equal(t, "zero\n", u.ok("logs -f plate.0"))
	u.ok("cancel plate.2")
	assert.Equal(t, executor.Counts{Succeeded: 1, Failed: 1, Canceled: 1}, u.statuses("--wait plate")[0].Tasks)
	assert.Regexp(t, `^ID .*\n`+id+`\.1 .* failed .* exit code 3\n$`, u.ok("status --tasks --state failed plate"))
	assert.Equal(t, "zero\nbegun\n", u.muster("logs plate").stdout)
}

func TestStatusJSON(t *testing.T) {
	u := newUser(t)
	u.muster("run --key k --label a=b --memory 1G -- no-such-program")
	text := u.ok("status --json k")
	assert.NotContains(t, text, "null")
	assert.NotContains(t, text, "Started")
	for _, part := range []string{`"Key": "k"`, `"a": "b"`, `"Memory": "1G"`, `"State": "failed"`, `"Cause": "not-started"`, `"Ended": "2`} {
		assert.Contains(t, text, part)
	}
	assert.JSONEq(t, fmt.Sprintf(`{"ID": %q}`, executor.IDFor("j")), u.ok("submit --json --key j -- true"))
	u.ok("status --wait j")
}

func TestNamesCannotSteerTheTerminal(t *testing.T) {
	u := newUser(t)
	u.ok("run --name", "a\tb\n\x1b[2Jc", "--", "true")
	table := u.ok("status")
	assert.Len(t, lines(table), 2)
	assert.Contains(t, table, "a b \ufffd[2Jc")
}

func TestResolve(t *testing.T) {
	t.Parallel()
	a, b := executor.ID("rabcd"+strings.Repeat("a", 20)), executor.ID("rabce"+strings.Repeat("a", 20))
	jobs := []executor.Status{
		{ID: a, Key: "v1.2", NativeIDs: []string{"17.head"}}, {ID: b, Key: "v1", NativeIDs: []string{"170"}},
	}
	for name, want := range map[string]executor.ID{
		string(a): a, "rabcd": a, "rabcd.3": a.Task(3), "17": a, "17.head": a, "170.0": b.Task(0), "v1.2": a, "v1.3": b.Task(3),
	} {
		got, err := resolveAmong(jobs, name)
		assert.NoError(t, err, name)
		assert.Equal(t, want, got, name)
	}
	for name, want := range map[string]string{"rabc": "could be", "r": "no such job", "": "no such job", "1": "no such job"} {
		_, err := resolveAmong(jobs, name)
		assert.ErrorContains(t, err, want, name)
	}
}

func TestCompletionAndHelp(t *testing.T) {
	u := newUser(t)
	u.ok("run --key k --name greet -- true")
	assert.Contains(t, u.ok("__complete logs k"), string(executor.IDFor("k"))+"\tsucceeded greet\n")
	assert.Contains(t, u.ok("__complete run --gpu-mode", ""), "shared\nexclusive\n")
	assert.NotContains(t, u.ok("__complete", ""), keeperCommandName)
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		assert.Contains(t, u.ok("completion", shell), "muster")
	}

	manual, err := os.ReadFile("../../docs/command.md")
	require.NoError(t, err)
	for _, name := range strings.Fields("check plan inventory run submit shell status logs fetch usage doctor signal cancel forget") {
		help := u.ok(name + " --help")
		assert.Contains(t, help, "Examples:\n  ", name)
		for _, line := range lines(help) {
			assert.LessOrEqual(t, len(line), 100, line)
			if flag := flagInHelp.FindStringSubmatch(line); flag != nil {
				assert.True(t, regexp.MustCompile(flag[1]+"[ =`]").Match(manual), "the manual lacks %s", flag[1])
			}
		}
	}
}

var flagInHelp = regexp.MustCompile(`^  (?:-\w, |    )(--[a-z-]+)`)

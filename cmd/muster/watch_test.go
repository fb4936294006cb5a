//go:build unix

package main

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/internal/testing/loadtest"
)

func TestWatchingASweep(t *testing.T) {
	u := newUser(t)
	u.stdin = "good one\nbad\nquiet\n"
	u.fails(1, "3/3 done, 1 failed", "run --key a-long-name-for-a-pipeline/stage-two/sweep --name sweeping-the-floor --label run=1 --tasks - -- sh -c",
		`[ "$0" = quiet ] || echo "$0"; [ "$0" != bad ]`)
	id := string(u.statuses("")[0].ID)

	assert.Regexp(t, `\nCommand: +sh -c '\[ .*\nArguments: +'good one'\nDirectory: +/`, u.ok("status", id+".0"))
	assert.Equal(t, result{0, "good one\nbad\n", "muster: task 0, succeeded\nmuster: task 1, failed (exit code 1)\n"}, u.muster("logs", id))
	assert.Equal(t, "bad\n", u.muster("logs --failed", id).stdout)

	u.fails(127, "not found", "run --name other -- no-such-command-with-a-rather-long-name")
	p, _ := u.inTerminal("stty cols 80; " + shell.Quote(u.self()) + " status")
	table := p.end().stdout
	assert.Regexp(t, `(?s)KEY +SUBMITTED.*two/sweep +\d\d:\d\d +3/3 done`, table)
	for _, line := range strings.Split(table, "\r\n") {
		assert.LessOrEqual(t, utf8.RuneCountInString(line), 80, line)
	}

	assert.Len(t, u.statuses("--since 1h --name other"), 1)
	assert.Empty(t, u.statuses("--since 2999-01-01"))
	assert.Contains(t, u.muster("forget --older-than 1h").stderr, "0 jobs to forget")
	assert.Contains(t, u.muster("forget --older-than 2999-01-01 --dry-run").stdout, id)
	assert.Contains(t, u.muster("forget --dry-run", id).stdout, id)
	assert.Contains(t, u.muster("forget --older-than 2999-01-01").stderr, "2 jobs to forget")
	assert.Empty(t, u.statuses(""))
}

func TestUsage(t *testing.T) {
	u := newUser(t)
	for range 2 {
		u.ok("run --label stage=a --memory 1G --time 1h -- sh -c", loadtest.Load)
	}
	var reports []usageReport
	require.NoError(t, json.Unmarshal([]byte(u.ok("usage --json --label stage=a")), &reports))
	require.Len(t, reports, 1)
	assert.Equal(t, executor.Counts{Succeeded: 2}, reports[0].States)
	if reports[0].MemoryBytes.Known > 0 {
		assert.Regexp(t, `(?s)^2 jobs, .*\nMemory +1G +30.*\nQueue time .*\nNext time: --cores 1 --memory 384M --time \dm\n$`, u.ok("usage --label stage=a"))
	}
	assert.Regexp(t, `ASKED +USED\n`, u.ok("usage", string(reports[0].Jobs[0])))
}

func TestSignalAndHints(t *testing.T) {
	u := newUser(t)
	p := u.start("run --key k -- sh -c", "trap 'exit 7' WINCH; echo ready; while sleep 0.1; do :; done")
	p.await("ready")
	u.ok("signal winch k")
	assert.Equal(t, 7, p.end().code)

	u.fails(exitUsage, `use "muster run"`, "submit --retries 2 -- true")
	assert.Contains(t, u.ok("--on local:?gpus=gtx680,gtxtitan plan --gpus gtxtitan -- true"), "1 gtxtitan GPU")
	assert.Contains(t, u.ok("--on local:?gpus=gtx680,gtxtitan plan --gpu-memory 3G -- true"), "1 gtxtitan GPU")
	assert.Equal(t, "0/2 done, 2 canceled", describeCounts(executor.Counts{Canceled: 2}))
}

//go:build linux

package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/slurm/slurmtest"
)

// tutorialStep is a block of commands, and the block after it that shows their output.
var tutorialStep = regexp.MustCompile("(?s)```sh\n(.*?)```\n\n```text\n(.*?)```")

// shownOutput matches what a page shows. There "..." is any text, or alone on a line any lines, and columns may widen.
func shownOutput(shown string) *regexp.Regexp {
	pattern := regexp.MustCompile(` +`).ReplaceAllString(regexp.QuoteMeta(shown), " +")
	pattern = regexp.MustCompile(`(?m)^(\\\.){3}\n`).ReplaceAllString(pattern, `(.*\n)?`)
	return regexp.MustCompile(`(?s)^` + strings.ReplaceAll(pattern, `\.\.\.`, ".*") + `$`)
}

func TestTutorial(t *testing.T) {
	u := newUser(t)
	cluster := slurmtest.Start(t)
	page, err := os.ReadFile("../../docs/tutorial.md")
	require.NoError(t, err)
	steps := tutorialStep.FindAllStringSubmatch(string(page), -1)
	require.NotEmpty(t, steps)
	require.Len(t, steps, strings.Count(string(page), "```sh\n"), "each block of commands shows its output")

	const divider = "=== end of step"
	script := "exec 2>&1; PATH=$HOME/bin:$PATH\n"
	for _, step := range steps {
		script += step[1] + "echo " + divider + "\n"
	}
	for _, dir := range []string{"bin", "work"} {
		require.NoError(t, os.Mkdir(u.path(dir), 0o700))
	}
	require.NoError(t, os.Symlink(u.self(), u.path("bin/muster")))
	p := u.process("sh", "-ec", script)
	// The page's "slurm:" is the private cluster, since nothing of this process's environment names another.
	p.Dir, p.Env = u.path("work"), append([]string{asMuster + "=1", "HOME=" + u.dir, "GORACE=atexit_sleep_ms=0"}, cluster.Env...)
	require.NoError(t, p.Start())
	r := p.end()
	require.Zero(t, r.code, r.stdout)

	outputs := strings.Split(r.stdout, divider+"\n")
	require.Len(t, outputs, len(steps)+1)
	for i, step := range steps {
		assert.Regexp(t, shownOutput(step[2]), outputs[i], step[1])
	}
}

package proc

import (
	"bufio"
	"io"
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/internal/testing/testtool"
)

func TestStrayIsKilledHoweverLongTheCallerWasStarved(t *testing.T) {
	testtool.Require(t, "setsid")
	s, err := NewSupervisor(Options{Token: "starved", Dir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	defer s.Close()
	output, pipe, err := os.Pipe()
	require.NoError(t, err)
	defer output.Close()
	tree, err := s.Start(Spec{
		Path: "/bin/sh", Args: []string{"sh", "-c", "trap '' TERM; setsid sh -c 'echo strayed; exec sleep 600' &"},
		Envs: [][]string{os.Environ()}, Stdout: pipe, Stderr: pipe,
	})
	require.NoError(t, err)
	require.NoError(t, pipe.Close())
	require.NoError(t, output.SetReadDeadline(time.Now().Add(2*time.Minute)))
	lines := bufio.NewReader(output)
	_, err = lines.ReadString('\n')
	require.NoError(t, err)

	// A caller that wakes long after the grace finds the time past, and the timer yet to fire.
	tree.await(0)
	tree.Stop(ByItself, time.Hour)
	longAgo := time.Now().Add(-time.Hour)
	tree.killAt = longAgo
	require.Eventually(t, func() bool { return tree.sweep(longAgo) }, 2*time.Minute, linger)
	s.release(tree)

	_, err = lines.ReadString('\n')
	assert.ErrorIs(t, err, io.EOF, "the stray still holds the pipe")
}

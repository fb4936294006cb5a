//go:build unix

package host

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOutputThatIsReadLateIsNotLost(t *testing.T) {
	out, in, err := os.Pipe()
	require.NoError(t, err)
	defer out.Close()
	defer in.Close()
	_, err = in.WriteString("slurm 22.05.8\n")
	require.NoError(t, err)
	require.NoError(t, out.SetReadDeadline(time.Now().Add(-time.Second)))

	c := &capture{in: in, out: out, text: make(chan string, 1)}
	c.read()
	assert.Equal(t, "slurm 22.05.8\n", <-c.text)
}

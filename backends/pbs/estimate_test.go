package pbs

import (
	"context"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/internal/host"
)

// zoned is a session whose date is the real one, in New York's zone.
type zoned struct{ *canned }

func (z zoned) Run(ctx context.Context, stdin string, args ...string) (host.Output, error) {
	if args[0] != "date" {
		return z.canned.Run(ctx, stdin, args...)
	}
	cmd := exec.CommandContext(ctx, "date", args[1:]...)
	cmd.Env, cmd.Stdin = []string{"TZ=EST5EDT,M3.2.0,M11.1.0"}, strings.NewReader(stdin)
	out, err := cmd.Output()
	return host.Output{Stdout: string(out)}, err
}

func TestEstimatesAreInTheZoneOfTheirDay(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it needs the date of a PBS client's system")
	}
	var jobs []entry
	for _, estimate := range []string{"Sat Mar  6 12:00:00 2027", "", "Mon Mar 15 12:00:00 2027"} {
		jobs = append(jobs, entry{"1.head", map[string]string{"job_state": "Q", "estimated.start_time": estimate}})
	}
	withoutDate, c := cannedServer(t, Pro, nil)
	rows := newServer(zoned{c}, Options{}).inZone(t.Context(), rowsOf(Pro, jobs))
	require.Len(t, rows, 3)
	assert.Equal(t, time.Date(2027, 3, 6, 17, 0, 0, 0, time.UTC), rows[0].ExpectedStart.UTC())
	assert.Zero(t, rows[1].ExpectedStart)
	assert.Equal(t, time.Date(2027, 3, 15, 16, 0, 0, 0, time.UTC), rows[2].ExpectedStart.UTC())

	assert.Zero(t, withoutDate.inZone(t.Context(), rowsOf(Pro, jobs))[0].ExpectedStart)
}

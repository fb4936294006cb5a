//go:build unix

package main

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends"
	"github.com/muster/muster/backends/slurm/slurmtest"
	"github.com/muster/muster/internal/testing/oldstate"
)

// The command makes of each script and flag the job that the released one made, or its key would be a conflict.
func TestFormat1KeysHold(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"local", "slurm"} {
		t.Run(backend, func(t *testing.T) {
			u := newUser(t)
			kept := oldstate.Unpack(t, "../../backends/"+backend+"/testdata/format1-keys.zip", t.TempDir())
			query := url.Values{"state": {kept.StateDir}, "cores": {"2"}}
			if backend == "slurm" {
				query = url.Values{"state": {kept.StateDir}, "env": slurmtest.Start(t).Env}
			}
			u.on = backend + ":?" + query.Encode()
			for name, text := range oldstate.CommandFiles() {
				u.write(name, text)
			}
			ex, err := backends.Open(u.on, backends.Options{})
			require.NoError(t, err)
			defer ex.Close()

			kept.NothingRuns(t, ex, func() {
				for _, c := range oldstate.Commands() {
					r := u.start("run", c.Args...).end()
					assert.Equal(t, c.Code, r.code, "%q: %+v", c.Args, r)
					assert.True(t, strings.HasSuffix(r.stdout, c.Stdout+"\n"), "%q: %+v", c.Args, r)
				}
			})
		})
	}
}

//go:build unix

package main

import (
	"net/url"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster/muster/internal/testing/pbslab"
)

func TestOnPBS(t *testing.T) {
	t.Parallel()
	for dialect, request := range map[string]string{pbslab.Torque: "nodes=1:ppn=2", pbslab.Pro: "select=1:ncpus=2"} {
		t.Run(dialect, func(t *testing.T) {
			u := newUser(t)
			lab := pbslab.Start(t, pbslab.Options{Dialect: dialect})
			u.on = "pbs:?" + url.Values{"env": lab.Env(), "poll": {"100ms"}, "state": {u.path("records")}}.Encode()
			lifeCycle(u)

			u.write("marker", "found\n")
			u.write("a.pbs", "#!/bin/sh\n#PBS -l "+request+"\n#PBS -j oe -o logs/\ncd $PBS_O_WORKDIR\ncat marker; echo $MUSTER_PPN >&2\n")
			assert.NoError(t, os.Mkdir(u.path("logs"), 0o700))
			r := u.start("run a.pbs").end()
			assert.Equal(t, result{0, "found\n2\n", r.stderr}, r)
			assert.NotContains(t, r.stderr, "found", "one file is shown once")
		})
	}
}

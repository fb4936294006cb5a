//go:build unix

package main

import (
	"encoding/json"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// failures runs doctor, checks that it leaves no job, and returns the cure of each check that failed.
func (u *user) failures(line string) map[string]string {
	u.t.Helper()
	r := u.muster("doctor --json " + line)
	var findings []finding
	require.NoError(u.t, json.Unmarshal([]byte(r.stdout), &findings), "%+v", r)
	cures := map[string]string{}
	for _, f := range findings {
		if !f.OK {
			cures[f.Check] = f.Cure
		}
	}
	assert.Equal(u.t, min(len(cures), 1), r.code)
	assert.Empty(u.t, u.statuses(""))
	return cures
}

func TestDoctor(t *testing.T) {
	u := newUser(t)
	u.on = "local:?gpus=&container-runtime=docker&setup=" + url.QueryEscape("PATH="+u.dir)
	assert.Contains(t, u.failures("")["containers"], "container-runtime=")
	u.on = "local:?gpus=&setup=false"
	assert.Contains(t, u.failures("")["Setup"], "setup=")
	u.on = "local:?gpus=&setup=" + url.QueryEscape("PATH="+u.dir)
	assert.Regexp(t, `ok +scheduler +local.*\n(.*\n)*ok +StateDir +the nodes can write it\n`, u.ok("doctor"))
}

func TestNamedSites(t *testing.T) {
	u := newUser(t)
	u.write("config.toml", `default = "small"
[sites.small]
url = "local:?gpus="
cores = 1
[sites.large]
url = "local:?gpus="
cores = 4
namespace = "large"
[sites.far]
url = "slurm://far.invalid"
env = ["TOKEN=secret"]
`)
	assert.Equal(t, "NAME    URL\nfar     slurm://far.invalid?env=TOKEN%3D...\nlarge   local:?gpus=&cores=4&namespace=large\nsmall*  local:?gpus=&cores=1\n", u.ok("sites"))
	assert.Equal(t, "ran\n", u.ok("run --on small --fallback large --cores 3 -- echo ran"))
	assert.Contains(t, u.ok("__complete run --fallback", ""), "large\n")
	u.fails(2, `did you mean "large"?`, "status --on larg")

	u.env = []string{"MUSTER_ON=", "MUSTER_CONFIG=" + u.path("config.toml")}
	assert.Contains(t, u.start("run --cores 2 -- true").end().stderr, "at most 1")

	u.write("config.toml", "[sites.a]\nurl = 'local:'\ncore = 1\n")
	u.fails(1, `config.toml:3: core: local has no option "core": did you mean "cores"?`, "status --on a")
}

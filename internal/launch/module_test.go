//go:build unix

package launch_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/internal/launch"
	sh "github.com/muster/muster/internal/shell"
	"github.com/muster/muster/internal/testing/testtool"
)

// .ci/install links the start-up files of Debian's Lmod and Environment Modules into PATH under these names.
func TestModuleLoadWorks(t *testing.T) {
	for _, system := range []string{"lmod.bash", "environment-modules.bash"} {
		t.Run(system, func(t *testing.T) {
			testtool.Require(t, "bash", system)
			start, _ := testtool.Find(system)
			dir := t.TempDir()
			require.NoError(t, os.Mkdir(filepath.Join(dir, "modules"), 0o755))
			require.NoError(t, os.WriteFile(filepath.Join(dir, "modules", "tool"), []byte("#%Module\nsetenv TOOL loaded\n"), 0o644)) // As root, Lmod sees only what all may read.
			// The guard is like that with which OpenHPC's profile skips jobs.
			profile := filepath.Join(dir, "profile")
			require.NoError(t, os.WriteFile(profile,
				[]byte(`[ -z "$SLURM_NODELIST" ] || return; . `+sh.Quote(start)+"; export MODULEPATH="+sh.Quote(dir+"/modules")), 0o600))
			bash := func(env []string, args ...string) string {
				cmd := exec.CommandContext(t.Context(), "bash", append([]string{"-c"}, args...)...)
				cmd.Env = append([]string{"PATH=/usr/bin:/bin", "HOME=" + dir, "MUSTER_FAULT_FILE=" + dir + "/fault"}, env...)
				out, err := cmd.Output()
				fault, _ := os.ReadFile(dir + "/fault")
				require.NoError(t, err, "%s", fault)
				return string(out)
			}
			login := strings.Split(bash(nil, `. "$0"; unset BASH_ENV; env -0`, profile), "\x00")

			const loads = "module load tool; "
			for name, c := range map[string]struct {
				launch.Process
				first string
			}{
				"the submitter's function":    {launch.Process{Passed: login}, loads},
				"in Setup, with the function": {launch.Process{Passed: login, Setup: loads}, ""},
				"in Setup, by the profile":    {launch.Process{Passed: []string{"BASH_ENV=" + profile}, Setup: loads}, ""},
				"in a script, by the profile": {launch.Process{Passed: []string{"BASH_ENV=" + profile}, Modules: true}, loads},
			} {
				got := bash([]string{"SLURM_NODELIST=c1"}, c.Script(0), "job", "bash", "-c", c.first+"echo $TOOL $SLURM_NODELIST")
				assert.Equal(t, "loaded c1\n", got, name)
			}
		})
	}
}

package backends_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/muster/muster/backends"
	"github.com/muster/muster/resources"
)

func configFile(t testing.TB, text string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "config.toml")
	require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	return file
}

const twoSites = `default = "here"

[sites.cedar]
url = "slurm://me@cedar.example.org?poll=5s"
setup = "module load a&b; x=1,queue=2"
native = ["--mail-type=FAIL", "--comment=a,account=b"]
whole-nodes = true
gpu-names = { a100 = "big", t4 = "small" }

[sites.here]
url = "local:"
cores = 3
gpus = []
`

func TestSitesAreReadAsAnyEditorSavesThem(t *testing.T) {
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(twoSites)
	require.NoError(t, err)
	for _, text := range []string{twoSites, "\ufeff" + strings.ReplaceAll(twoSites, "\n", "\r\n"), wide} {
		sites, err := backends.Sites(configFile(t, text))
		require.NoError(t, err)
		assert.Equal(t, []backends.Site{
			{Name: "cedar", URL: "slurm://me@cedar.example.org?poll=5s&gpu-names=a100%3Abig%2Ct4%3Asmall&native=--mail-type%3DFAIL" +
				"&native=--comment%3Da%2Caccount%3Db&setup=module+load+a%26b%3B+x%3D1%2Cqueue%3D2&whole-nodes=true"},
			{Name: "here", URL: "local:?cores=3&gpus=", Default: true},
		}, sites)
	}
}

func TestOpenTakesASitesName(t *testing.T) {
	opts := backends.Options{Config: configFile(t, twoSites)}
	for _, name := range []string{"here", ""} {
		ex, err := backends.Open(name, opts)
		require.NoError(t, err)
		inv, err := ex.Inventory(t.Context())
		require.NoError(t, err)
		assert.Equal(t, 3, inv.Queues[0].Nodes[0].Cores)
		require.NoError(t, ex.Close())
	}
	_, err := backends.Open("ceder", opts)
	assert.ErrorContains(t, err, `did you mean "cedar"?`)
}

func TestMistakesInSitesHaveALineAndAFix(t *testing.T) {
	const site = "[sites.a]\nurl = 'slurm:'\n"
	for text, want := range map[string]string{
		site + "acount = 'x'":            `line 3: acount: slurm has no option "acount": did you mean "account"?`,
		site + "\npoll = 5":              `line 4: poll: cannot read "5": write poll=TIME, such as 30s`,
		site + "queue = gpu":             `line 3: TOML: `,
		site + "default = 'a'":           `line 3: default: slurm has no option "default"`,
		"default = 'b'\n" + site:         `line 1: default: names no site of this file`,
		"account = 'x'\n" + site:         `line 1: account: does not belong here`,
		"\n[sites.a]\naccount = 'x'":     `line 2: sites.a: has no url`,
		"[sites.a]\nurl = 'slrum://x'":   `line 2: url: unknown scheme "slrum": did you mean "slurm:"?`,
		"[sites]\na = 'slurm:'":          `line 2: sites.a: is no site`,
		strings.Repeat("# a\n", 300_000): `is over the limit of 1M`,
	} {
		_, err := backends.Sites(configFile(t, text))
		require.ErrorIs(t, err, resources.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
	}
}

func TestNewOptionsSpoilNoOldURL(t *testing.T) {
	ex, err := backends.Open("slurm:?setup=a=1;qos=2;native=3;check=4", backends.Options{})
	require.NoError(t, err)
	assert.NoError(t, ex.Close())
}

func FuzzSites(f *testing.F) {
	f.Add(twoSites)
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := backends.Sites(configFile(t, text)); err != nil {
			assert.ErrorIs(t, err, resources.ErrInvalid)
		}
	})
}

package cluster

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/jobscript"
	"github.com/muster/muster/internal/strictjson"
)

func TestRecordReadsBackAndNoPartOfItDoes(t *testing.T) {
	written := ending(executor.Failed, executor.Exited, "two lines, one of them\nend\nstate succeeded")
	written.exitCode, written.peak, written.native, written.cuts = 3, 4096, "12_3;lab", map[int]int64{0: 7, 3: 0}
	text := string(written.bytes())

	read := parseRecord(text)
	read.seen = written.seen
	assert.Equal(t, written, read)
	for n := range len(text) {
		require.True(t, parseRecord(text[:n]).damaged, "%q", text[:n])
	}
}

func TestRecordAsTheScriptWritesIt(t *testing.T) {
	r := parseRecord("exit 143\ntime 5\nexit 9\nstate failed\ncause exited\nnews of a later release\n\ntime 7\nend\n")
	assert.True(t, r.final())
	assert.Equal(t, 9, r.exitCode)
	assert.Equal(t, time.UnixMilli(7), r.time)
	assert.True(t, parseRecord("state fine\nend\n").damaged)
}

func soundIntent() intent {
	return intent{
		Format: format, ID: executor.IDFor("key"), Nonce: "nonce", Key: "k\xff\n", Kind: jobscript.Array, Tasks: 3,
		Only: []int{1, 4, 9}, Parts: split(3, 1, Limits{ArraySize: 2}),
	}
}

func TestIntentIsReadWholeOrRefused(t *testing.T) {
	decode := func(in intent, cut int) (intent, error) {
		data, err := strictjson.Encode(in)
		require.NoError(t, err)
		return decodeIntent(data[:len(data)-cut], executor.IDFor("key"))
	}
	read, err := decode(soundIntent(), 0)
	require.NoError(t, err)
	assert.Equal(t, soundIntent(), read)

	_, err = decode(soundIntent(), 1)
	assert.ErrorIs(t, err, errDamaged)
	for name, spoil := range map[string]func(*intent){
		"another job's":      func(in *intent) { in.ID = executor.IDFor("other") },
		"a path as a nonce":  func(in *intent) { in.Nonce = "../other" },
		"no parts":           func(in *intent) { in.Parts = nil },
		"a gap in the parts": func(in *intent) { in.Parts[1].First++ },
		"too few indices":    func(in *intent) { in.Only = in.Only[:2] },
		"an unknown kind":    func(in *intent) { in.Kind = "other" },
	} {
		in := soundIntent()
		spoil(&in)
		_, err = decode(in, 0)
		assert.ErrorIs(t, err, errDamaged, name)
	}
	_, err = decodeIntent([]byte(`{"Format": 2, "Novelty": true}`), executor.IDFor("key"))
	assert.ErrorIs(t, err, errNewer)
}

// These are stored: in paths, and in the names by which jobs are found again.
func TestNames(t *testing.T) {
	assert.Equal(t, "default", namespaceDir(""))
	assert.Equal(t, "default-37a8eec1ce19687d132f", namespaceDir("default"))
	assert.NotEqual(t, strings.ToLower(namespaceDir("A")), strings.ToLower(namespaceDir("a")))
	for text, want := range map[string]string{
		"Train ResNet-50": "train-resnet-50-", "../$(x)\n": "x-", "2024 run": "run-", "日本語": "", "42": "",
		"a name that goes on and on": "a-name-that-goes-on-",
	} {
		assert.Equal(t, want, label(text))
	}
}

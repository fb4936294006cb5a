package record

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/jobscript"
)

func TestRecordReadsBackAndNoPartOfItDoes(t *testing.T) {
	written := Verdict(time.Now(), executor.Failed, executor.Exited, "two lines, one of them\nend\nstate succeeded")
	written.ExitCode, written.Peak, written.Native, written.cuts = 3, 4096, "12_3;lab", map[int]int64{0: 7, 3: 0}
	text := string(written.bytes())

	read := parse(text)
	read.Seen = written.Seen
	assert.Equal(t, written, read)
	for n := range len(text) {
		require.True(t, parse(text[:n]).Damaged, "%q", text[:n])
	}
}

func TestRecordAsTheScriptWritesIt(t *testing.T) {
	r := parse("exit 143\ntime 5\nexit 9\nstate failed\ncause exited\nnews of a later release\n\ntime 7\nend\n")
	assert.True(t, r.Final())
	assert.Equal(t, 9, r.ExitCode)
	assert.Equal(t, time.UnixMilli(7), r.Time)
	assert.True(t, parse("state fine\nend\n").Damaged)
}

func soundIntent() Intent {
	return Intent{
		Format: Format, ID: executor.IDFor("key"), Nonce: "nonce", Key: "k\xff\n", Kind: jobscript.Array, Tasks: 3,
		Only: []int{1, 4, 9}, Submissions: []Submission{{Elements: 2, Throttle: 1}, {First: 2, Elements: 1, Behind: 1}}, Submitted: time.UnixMilli(5),
		Parents: []Parent{{ID: "kx", Nonce: "n", AnyOutcome: true}},
	}
}

func TestIntentIsReadWholeOrRefused(t *testing.T) {
	decode := func(in Intent, cut int) (Intent, error) {
		data, err := in.encode()
		require.NoError(t, err)
		return decodeIntent(data[:len(data)-cut-1], executor.IDFor("key"))
	}
	read, err := decode(soundIntent(), 0)
	require.NoError(t, err)
	assert.Equal(t, soundIntent(), read)

	_, err = decode(soundIntent(), 1)
	assert.ErrorIs(t, err, ErrDamaged)
	for name, spoil := range map[string]func(*Intent){
		"another job's":            func(in *Intent) { in.ID = executor.IDFor("other") },
		"a path as a nonce":        func(in *Intent) { in.Nonce = "../other" },
		"no submissions":           func(in *Intent) { in.Submissions = nil },
		"a gap in the submissions": func(in *Intent) { in.Submissions[1].First++ },
		"too few indices":          func(in *Intent) { in.Only = in.Only[:2] },
		"an unknown kind":          func(in *Intent) { in.Kind = "other" },
	} {
		in := soundIntent()
		spoil(&in)
		_, err = decode(in, 0)
		assert.ErrorIs(t, err, ErrDamaged, name)
	}
	_, err = decodeIntent([]byte(`{"Format": 3, "Novelty": true}`), executor.IDFor("key"))
	assert.ErrorIs(t, err, ErrNewer)
}

func TestCompanionHoldsTheShortLines(t *testing.T) {
	written := Verdict(time.Now(), executor.Failed, executor.TimedOut, "too long for a name")
	written.ExitCode = 143
	read := parse(companions([]string{"0.claim", "0.verdict" + written.companionSuffix()})["0.verdict"])
	written.Message, written.Seen = "", read.Seen
	assert.Equal(t, written, read)
}

// Marks are in the scheduler's queue and accounts, so their forms are fixed.
func TestFindMark(t *testing.T) {
	id, other := executor.IDFor("key"), executor.IDFor("other")
	script, tag := "/state/default/"+string(id)+"/abcdefg234/12.job", "train-"+string(id)+"-abcdefg234-12"
	for _, texts := range [][]string{
		{script, "renamed"}, {script + " argument", ""}, {"(null)", tag}, {"-f -N " + tag + " -r n", "renamed"},
		{"sbatch --job-name=" + string(other) + "-zzzzzzzzzz-0 " + script}, {script, string(other) + "-zzzzzzzzzz-0"},
	} {
		mark, found := FindMark(texts...)
		assert.True(t, found, texts)
		assert.Equal(t, Mark{ID: id, Nonce: "abcdefg234", Submission: 12}, mark, texts)
	}
	_, found := FindMark("/home/me/0.job", string(id))
	assert.False(t, found)
}

package shell_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/internal/testing/testtool"
)

func TestAShellReadsBackEveryWord(t *testing.T) {
	words := []string{"", "''", `'\''`, "$(echo x) `echo x` $HOME", "~", "a=~", "{a,b}", "*", "-n", "\r\n", "é\xff"}
	for b := byte(1); b != 0; b++ {
		words = append(words, string([]byte{b}), string([]byte{'a', b, 'a'}))
	}
	for _, name := range []string{"sh", "bash"} {
		t.Run(name, func(t *testing.T) {
			program, err := testtool.Find(name)
			if err != nil {
				testtool.Lacks(t, err)
			}
			cmd := exec.CommandContext(t.Context(), program)
			cmd.Stdin = strings.NewReader(`printf '%s\0' ` + shell.Join(words))
			out, err := cmd.Output()
			require.NoError(t, err)
			assert.Equal(t, append(words, ""), strings.Split(string(out), "\x00"))
		})
	}
}

func TestOnlyWhatNeedsQuotesGetsThem(t *testing.T) {
	assert.Equal(t, `'A=b' /bin/run -v me@host:a,b 'two words' ''`, shell.Join([]string{"A=b", "/bin/run", "-v", "me@host:a,b", "two words", ""}))
}

func TestIsName(t *testing.T) {
	for name, want := range map[string]bool{"A": true, "_": true, "a_1": true, "": false, "1a": false, "a-b": false, "a b": false, "é": false, "a\n": false} {
		assert.Equal(t, want, shell.IsName(name), "%q", name)
	}
}

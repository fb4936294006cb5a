package directive_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster/muster/internal/directive"
)

func TestCleanDecodesOnlyUTF16(t *testing.T) {
	for script, want := range map[string]string{
		"\xff\xfea\x00\x3d\xd8\x00\xde\r\x00\n\x00": "a😀\n",
		"\xfe\xff\x00a\xd8\x3d\xde\x00\x00\n":       "a😀\n",
		"\xef\xbb\xbfa\xe9\n":                       "a\xe9\n", // Latin-1 stays as it is, with a mark or without
		"ab\xe9\n":                                  "ab\xe9\n",
		"a\n":                                       "a\n",
		"\xff\xfea\x00\n":                           "",
	} {
		got, ok := directive.Clean(script, new(directive.Problems))
		assert.Equal(t, want, got)
		assert.Equal(t, want != "", ok, "%q", script)
	}
}

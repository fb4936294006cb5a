package hostlist_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/internal/hostlist"
)

func TestExpandAndJoin(t *testing.T) {
	names, ok := hostlist.Expand("c[08-10,12], g1", "r[1-2]n[1-2].ib", "g1")
	require.True(t, ok)
	assert.Equal(t, []string{"c08", "c09", "c10", "c12", "g1", "r1n1.ib", "r1n2.ib", "r2n1.ib", "r2n2.ib"}, names)
	assert.Equal(t, "g1,c[08-10],c12", hostlist.Join(names[:5]))

	for _, bad := range []string{"", ",", "c[1", "c[2-1]", "c[a]", "-x", "a b", "/etc/hosts", "c[0-999999999]", "a[0-999]b[0-999]"} {
		_, ok := hostlist.Expand(bad)
		assert.False(t, ok, bad)
	}
}

func FuzzJoinUndoesExpand(f *testing.F) {
	f.Add("c[8-11],c08,g,n1234567890[1-3]")
	f.Fuzz(func(t *testing.T, list string) {
		if names, ok := hostlist.Expand(list); ok {
			again, _ := hostlist.Expand(hostlist.Join(names))
			assert.Equal(t, names, again)
		}
	})
}

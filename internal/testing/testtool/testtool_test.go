package testtool_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/internal/testing/testtool"
)

type recorder struct {
	testing.TB
	skipped, failed string
}

func (r *recorder) Skip(args ...any)                  { r.skipped = fmt.Sprint(args...) }
func (r *recorder) Fatalf(format string, args ...any) { r.failed = fmt.Sprintf(format, args...) }

func TestRequire(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)

	t.Setenv("MUSTER_REQUIRE_TOOLS", "")
	r := &recorder{TB: t}
	testtool.Require(r, self)
	assert.Empty(t, r.skipped+r.failed)

	testtool.Require(r, self, "no-such-program")
	assert.Contains(t, r.skipped, "no-such-program is not installed")
	assert.Empty(t, r.failed)

	t.Setenv("MUSTER_REQUIRE_TOOLS", "1")
	testtool.Require(r, "no-such-program")
	assert.Contains(t, r.failed, "no-such-program is not installed")
}

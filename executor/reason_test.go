package executor_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster/muster/executor"
)

func TestACancelReasonIsTextWithinTheLimit(t *testing.T) {
	assert.Empty(t, executor.CancelReason(t.Context()))
	const awkward = " two\nlines\x00 "
	full := strings.Repeat("x", 1024)
	for given, want := range map[string]string{
		"":             "",
		awkward:        awkward,
		"a\xffb":       "a\uFFFDb",
		full:           full,
		full + "y":     full,
		full[1:] + "é": full[1:],
	} {
		ctx := executor.WithCancelReason(executor.WithCancelReason(t.Context(), "an outer reason"), given)
		assert.Equal(t, want, executor.CancelReason(ctx))
	}
}

package round_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster/muster/internal/round"
)

func TestUp(t *testing.T) {
	for n, want := range map[int64]int64{0: 0, 1: 60, 60: 60, 61: 120, math.MaxInt64 - 1: math.MaxInt64 - 1} {
		assert.Equal(t, want, round.Up(n, 60), n)
	}
}

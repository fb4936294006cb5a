package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestShortTimesHaveTwoDecimalsAtMost(t *testing.T) {
	assert.Equal(t, "1.57s", briefly(1570*time.Millisecond))
	for d := time.Duration(0); d < 10*time.Second; d += 7 * time.Millisecond {
		assert.Regexp(t, `^\d+(\.\d\d?)?s$`, briefly(d))
	}
}

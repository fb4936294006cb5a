package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
)

func TestStatusesArePrintedAsJSONWhileTheyAreListed(t *testing.T) {
	const count = 1000
	var out bytes.Buffer
	var printedBeforeTheEnd int
	unreadable := errors.New("unreadable")
	err := (&app{stdout: &out}).printStatusesAsJSON(func(yield func(executor.Status, error) bool) {
		yield(executor.Status{}, unreadable)
		for n := range count {
			yield(executor.Status{ID: executor.IDFor("k").Task(n), State: executor.Pending}, nil)
		}
		printedBeforeTheEnd = out.Len()
	})
	require.ErrorIs(t, err, unreadable)
	assert.Greater(t, printedBeforeTheEnd, out.Len()*9/10)
	var statuses []executor.Status
	require.NoError(t, json.Unmarshal(out.Bytes(), &statuses))
	assert.Len(t, statuses, count)
}

func TestAFailedListingIsNotPrintedAsAnEmptyOne(t *testing.T) {
	for want, failure := range map[string]error{"[]\n": nil, "": executor.ErrUnavailable} {
		var out bytes.Buffer
		require.ErrorIs(t, (&app{stdout: &out}).printStatusesAsJSON(listingOf(nil, failure)), failure)
		assert.Equal(t, want, out.String())
	}
}

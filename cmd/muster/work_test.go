//go:build unix

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster/muster/executor"
)

func TestKeyNamesAllOfItsAttempts(t *testing.T) {
	u := newUser(t)
	flaky := `if [ -e "$0" ]; then echo second; else touch "$0"; echo first; exit 1; fi`
	u.ok("run --key work --retries 1 -- sh -c", flaky, u.path("tried"))
	assert.Equal(t, executor.Succeeded, u.statuses("work")[0].State)
	assert.Equal(t, "second\n", u.ok("logs work"))

	u.ok("forget work")
	assert.Empty(t, u.statuses(""))
	assert.Equal(t, 3, u.muster("run --key work --retries 1 -- sh -c", "exit 3").code)
}

func TestKeyIsFollowedToTheFallback(t *testing.T) {
	u := newUser(t)
	small, large := "--on local:?cores=1&state="+u.path("small"), " --fallback local:?cores=2&state="+u.path("large")
	u.ok("run " + small + large + " --key work --cores 2 -- echo elsewhere")
	u.fails(1, "work", "logs "+small+" work")
	assert.Equal(t, "elsewhere\n", u.ok("logs "+small+large+" work"))
	u.ok("forget " + small + large + " work")
	u.fails(1, "work", "status "+small+large+" work")
}

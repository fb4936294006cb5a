package executortest

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/executor"
)

// The suite has assertions of its own so that importing this package brings no test library with it.

func (c *checkContext) ok(err error, doing string) {
	c.Helper()
	if err != nil {
		c.Fatalf("%s: %v", doing, err)
	}
}

// fails checks that err is of that kind, and mentions each of the words.
func (c *checkContext) fails(call string, err, kind error, words ...string) {
	c.Helper()
	if !errors.Is(err, kind) {
		c.Fatalf("%s: got error %v, want %q", call, err, kind)
	}
	for _, word := range words {
		c.contains("the error of "+call, err.Error(), word)
	}
}

// failsFor checks that err is of that kind, and blames id.
func (c *checkContext) failsFor(id executor.ID, call string, err, kind error) {
	c.Helper()
	c.fails(call, err, kind)
	if blamed, ok := errors.AsType[*executor.IDError](err); !ok || blamed.ID != id {
		c.Fatalf("%s: got error %v, want an *IDError for %q", call, err, id)
	}
}

func (c *checkContext) contains(what, text, part string) {
	c.Helper()
	if !strings.Contains(text, part) {
		c.Fatalf("%s is %q, which lacks %q", what, text, part)
	}
}

func equal[T any](c *checkContext, what string, got, want T) {
	c.Helper()
	if !reflect.DeepEqual(got, want) {
		c.Fatalf("%s:\n got %.2000s\nwant %.2000s", what, fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
	}
}

func sameSet[T ~string](c *checkContext, what string, got []T, want ...T) {
	c.Helper()
	equal(c, what, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
}

// clockSlack allows for times kept in whole seconds, and for clocks that differ a little.
const clockSlack = 2 * time.Second

func (c *checkContext) inOrder(what string, earlier, later time.Time) {
	c.Helper()
	if earlier.IsZero() || later.IsZero() || later.Before(earlier.Add(-clockSlack)) {
		c.Fatalf("%s: got %v and %v, want both set and in that order", what, earlier, later)
	}
}

// coherent checks what must hold of every status, whenever it is seen.
func (c *checkContext) coherent(s executor.Status) {
	c.Helper()
	var fault string
	switch {
	case !s.State.Done() && s.State != executor.Pending && s.State != executor.Running:
		fault = "it has no known State"
	case (s.Cause != "") != (s.State == executor.Pending || s.State == executor.Failed):
		fault = "a Cause goes with Pending and Failed, always and only"
	case s.State.Done() == s.Ended.IsZero():
		fault = "Ended is set in the final states, always and only"
	case s.State == executor.Succeeded && s.ExitCode != 0:
		fault = "success has exit code 0"
	case s.Cause == executor.Exited && s.ExitCode <= 0:
		fault = "Exited needs an exit code above 0"
	case !s.State.Done() && s.ExitCode != -1:
		fault = "a live job's ExitCode is -1"
	case s.State.Done() && s.Tasks.Pending+s.Tasks.Running > 0:
		fault = "a job is final only when all its tasks are"
	default:
		return
	}
	c.Fatalf("the status of %s is %s, but %s", s.ID, describe(s), fault)
}

// unchanged checks that a final status has stayed as it was.
func (c *checkContext) unchanged(before executor.Status) {
	c.Helper()
	now := c.status(before.ID)
	equal(c, "the final status, read again", describe(now), describe(before))
	equal(c, "its Submitted, in Unix seconds", now.Submitted.Unix(), before.Submitted.Unix())
}

func describe(s executor.Status) string {
	return fmt.Sprintf("{%s %s, exit code %d, %d resumes, tasks %+v, ended %s, %q}",
		s.State, s.Cause, s.ExitCode, s.Resumes, s.Tasks, s.Ended.UTC().Format(time.DateTime), s.Message)
}

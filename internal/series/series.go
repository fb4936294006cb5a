// Package series finds the attempts that package retry has made under one key. The label, its form and the form of an
// attempt's key are stored with jobs, so they are fixed.
package series

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/executor"
)

// Label names the label that holds what a later Run must know of an attempt.
const Label = "muster.retry"

// Key returns the Key of the attempt with that number, from 1.
func Key(key string, number int) string {
	if number == 1 {
		return key
	}
	// The ID stands for the Key, which may be as long as a key can be.
	return fmt.Sprintf("%s/%s/%d", Label, executor.IDFor(key), number)
}

// First returns the ID of the first attempt of the series that a job belongs to.
func First(s executor.Status) executor.ID {
	if rest, later := strings.CutPrefix(s.Key, Label+"/"); later {
		id, _, _ := strings.Cut(rest, "/")
		return executor.ID(id)
	}
	return s.ID
}

// Link is the part of the label that places an attempt in its series.
type Link struct {
	Executor int `json:"executor,omitempty"` // its index in that Run's list
	// Follows is when the attempt before was submitted, in Unix seconds, and Fraction adds the nanoseconds.
	Follows  int64 `json:"follows,omitempty"`
	Fraction int   `json:"fraction,omitempty"`
}

// LinkTo returns the link of an attempt that is made on that executor after the given one, or nil for none.
func LinkTo(at int, before *executor.Status) Link {
	if before == nil {
		return Link{Executor: at}
	}
	return Link{Executor: at, Follows: before.Submitted.Unix(), Fraction: before.Submitted.Nanosecond()}
}

// LinkOf reads an attempt's link. It is zero if there is no label, or one that cannot be read.
func LinkOf(s executor.Status) (l Link) {
	_ = json.Unmarshal([]byte(s.Labels[Label]), &l)
	return l
}

// Continues reports whether the attempt came after the given one, and is not left from an earlier use of the key.
func (l Link) Continues(before *executor.Status) bool {
	now := LinkTo(l.Executor, before)
	if l.Follows != now.Follows || l.Fraction == 0 {
		return l.Follows == now.Follows
	}
	// A backend may store a time less exactly than it first reports it.
	return slices.ContainsFunc([]time.Duration{time.Nanosecond, time.Microsecond, time.Millisecond, time.Second}, func(unit time.Duration) bool {
		return l.Fraction-l.Fraction%int(unit) == now.Fraction
	})
}

// Attempt is a job of a series. If its status cannot be had, that has only an ID, and Err says why.
type Attempt struct {
	Executor int
	Status   executor.Status
	Err      error
}

// Walk returns a key's attempts from the first to the latest. Only the last can have an Err.
func Walk(ctx context.Context, key string, on []executor.Executor) (attempts []Attempt) {
	var before *executor.Status
	for before == nil || before.State.Done() {
		a, found := find(ctx, executor.IDFor(Key(key, len(attempts)+1)), on)
		_, labelled := a.Status.Labels[Label]
		if !found || (labelled && !LinkOf(a.Status).Continues(before)) {
			break
		}
		attempts, before = append(attempts, a), &a.Status
	}
	return attempts
}

// find prefers the executor that an attempt was given to, since several may see it.
func find(ctx context.Context, id executor.ID, on []executor.Executor) (best Attempt, found bool) {
	for at, ex := range on {
		a := Attempt{Executor: at, Status: executor.Status{ID: id, ExitCode: -1}}
		statuses, err := ex.Status(ctx, id)
		switch {
		case err == nil && LinkOf(statuses[0]).Executor == at:
			return Attempt{Executor: at, Status: statuses[0]}, true
		case err == nil && (!found || best.Err != nil):
			a.Status = statuses[0]
			best, found = a, true
		case err != nil && !found && (!errors.Is(err, executor.ErrNotFound) || errors.Is(err, fs.ErrNotExist)): // purged, but not free
			a.Err = err
			best, found = a, true
		}
	}
	return best, found
}

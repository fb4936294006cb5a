package main

import (
	"errors"
	"iter"

	"github.com/muster/muster/executor"
)

// A listing yields statuses one at a time, and an error in place of each that cannot be had.
type listing = iter.Seq2[executor.Status, error]

func listingOf(statuses []executor.Status, err error) listing {
	return func(yield func(executor.Status, error) bool) {
		for _, s := range statuses {
			if !yield(s, nil) {
				return
			}
		}
		if err != nil {
			yield(executor.Status{}, err)
		}
	}
}

// collect returns what it can, and the errors of the rest.
func collect(from listing) ([]executor.Status, error) {
	var statuses []executor.Status
	var errs []error
	for s, err := range from {
		if err != nil {
			errs = append(errs, err)
		} else {
			statuses = append(statuses, s)
		}
	}
	return statuses, errors.Join(errs...)
}

// without leaves out the statuses that reject chooses, and keeps every error.
func without(from listing, reject func(executor.Status) bool) listing {
	return func(yield func(executor.Status, error) bool) {
		for s, err := range from {
			if (err != nil || !reject(s)) && !yield(s, err) {
				return
			}
		}
	}
}

package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

// parsedValue is a flag that hands each use to a function.
type parsedValue struct {
	placeholder string // for the help
	set         func(string) error
}

func (v parsedValue) Set(text string) error { return v.set(text) }
func (v parsedValue) Type() string          { return v.placeholder }
func (parsedValue) String() string          { return "" }

// into is a flag that sets a variable.
func into[T any](variable *T, placeholder string, parse func(string) (T, error)) parsedValue {
	return parsedValue{placeholder, func(text string) (err error) {
		*variable, err = parse(text)
		return err
	}}
}

// onto is a flag that may be repeated.
func onto(list *[]string, placeholder string) parsedValue {
	return parsedValue{placeholder, func(text string) error {
		*list = append(*list, text)
		return nil
	}}
}

func verbatim(text string) (string, error) { return text, nil }

// named refuses what an unset shell variable leaves, which would otherwise mean that the flag was not given.
func named(text string) (string, error) {
	if text == "" {
		return "", errors.New("is empty")
	}
	return text, nil
}

func count(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 {
		return 0, errors.New("write a whole number")
	}
	return n, nil
}

// someOf reads a list with commas.
func someOf(choices []string) func(string) ([]string, error) {
	return func(text string) ([]string, error) {
		words := strings.Split(text, ",")
		for _, word := range words {
			if !slices.Contains(choices, word) {
				return nil, fmt.Errorf("write some of %s", strings.Join(choices, ","))
			}
		}
		return words, nil
	}
}

func mode(text string) (resources.Mode, error) {
	if m := resources.Mode(text); m == "" || m == resources.Shared || m == resources.Exclusive {
		return m, nil
	}
	return "", errors.New("write shared or exclusive")
}

func parseGPUs(text string) (resources.GPU, error) {
	colon := strings.LastIndex(text, ":")
	if colon < 0 && strings.ContainsFunc(text, unicode.IsLetter) {
		return resources.GPU{Count: 1, Type: text}, nil
	}
	n, err := count(text[colon+1:])
	if err != nil {
		return resources.GPU{}, errors.New("write a number, or a model and a number as in a100:2")
	}
	return resources.GPU{Count: n, Type: text[:max(colon, 0)]}, nil
}

type pair struct{ name, value string }

func (p pair) into(m map[string]string) map[string]string {
	if m == nil {
		m = map[string]string{}
	}
	m[p.name] = p.value
	return m
}

func parsePair(text string) (pair, error) {
	name, value, found := strings.Cut(text, "=")
	if !found {
		return pair{}, errors.New("write NAME=VALUE")
	}
	return pair{name, value}, nil
}

func parseVariable(text string) (pair, error) {
	if strings.Contains(text, "=") {
		return parsePair(text)
	}
	value, set := os.LookupEnv(text)
	if !set {
		return pair{}, fmt.Errorf("it is not set here: write %s=VALUE", text)
	}
	return pair{text, value}, nil
}

func parseMount(text string) (executor.Mount, error) {
	text, readOnly := strings.CutSuffix(strings.TrimSuffix(text, ":rw"), ":ro")
	colon := strings.LastIndex(text, ":")
	if colon <= 0 || strings.HasPrefix(text[colon:], "://") {
		return executor.Mount{}, errors.New("write SOURCE:TARGET, as in /data:/data:ro or gs://bucket:/mnt/bucket")
	}
	return executor.Mount{Source: text[:colon], Target: text[colon+1:], ReadOnly: readOnly}, nil
}

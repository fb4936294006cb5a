package executor

import (
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// keylessFingerprint stands in where there is no Key, and so nothing to compare with.
const keylessFingerprint = "Key=none"

// fingerprint digests each field of the job that is set, as "Field=digest" pairs in alphabetical order. Fingerprints
// are stored, so the encoding is fixed. It leaves out what is zero, so that new fields change no old fingerprint.
func fingerprint(job Job) string {
	if job.Key == "" {
		return keylessFingerprint
	}
	if job.Written.Inexact == "" {
		job.Written = Written{} // The other fields say all of it, as they did for the first release.
	}
	var pairs []string
	sum := sha256.New()
	w := bufio.NewWriter(sum)
	for _, field := range setFields(reflect.ValueOf(job)) {
		sum.Reset()
		encode(w, field.value)
		_ = w.Flush() // a hash takes everything
		pairs = append(pairs, field.name+"="+hex.EncodeToString(sum.Sum(nil)[:12]))
	}
	return strings.Join(pairs, ",")
}

type namedValue struct {
	name  string
	value reflect.Value
}

func setFields(v reflect.Value) []namedValue {
	var fields []namedValue
	for field, value := range v.Fields() {
		if !isUnset(value) {
			fields = append(fields, namedValue{field.Name, value})
		}
	}
	return sortedByName(fields)
}

func sortedByName(values []namedValue) []namedValue {
	slices.SortFunc(values, func(a, b namedValue) int { return strings.Compare(a.name, b.name) })
	return values
}

func isUnset(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Slice, reflect.Map:
		return v.Len() == 0
	case reflect.Struct:
		return len(setFields(v)) == 0
	default:
		return v.IsZero()
	}
}

// encode writes v so that no two values read the same, whatever bytes their strings hold.
func encode(w *bufio.Writer, v reflect.Value) {
	text := func(s string) { _, _ = w.WriteString(strconv.Itoa(len(s)) + ":" + s) }
	named := func(values []namedValue) {
		text(strconv.Itoa(len(values)))
		for _, nv := range values {
			text(nv.name)
			encode(w, nv.value)
		}
	}
	switch v.Kind() {
	case reflect.String:
		text(v.String())
	case reflect.Bool:
		text(strconv.FormatBool(v.Bool()))
	case reflect.Int, reflect.Int64:
		text(strconv.FormatInt(v.Int(), 10))
	case reflect.Slice:
		text(strconv.Itoa(v.Len()))
		for i := range v.Len() {
			encode(w, v.Index(i))
		}
	case reflect.Map:
		entries := make([]namedValue, 0, v.Len())
		for key, value := range v.Seq2() {
			entries = append(entries, namedValue{key.String(), value})
		}
		named(sortedByName(entries))
	case reflect.Struct:
		named(setFields(v))
	default:
		panic(fmt.Sprintf("executor: Job has a field of kind %s, which fingerprints do not cover", v.Kind()))
	}
}

// differingFields names the fields in which two fingerprints differ.
func differingFields(a, b string) string {
	as, bs := strings.Split(a, ","), strings.Split(b, ",")
	var names []string
	for _, pair := range slices.Concat(as, bs) {
		if name, _, _ := strings.Cut(pair, "="); !slices.Contains(as, pair) || !slices.Contains(bs, pair) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	if names = slices.Compact(names); len(names) > 1 {
		return "each of " + strings.Join(names[:len(names)-1], ", ") + " and " + names[len(names)-1]
	}
	return strings.Join(names, "")
}

package executor

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster/muster/internal/deepcopy"
)

// Job and Status are cloned by hand, since a million of each may be. These tests fail if a clone misses a new field.

func TestAClonedJobSharesNothing(t *testing.T)    { checkClone(t, Job.clone) }
func TestAClonedStatusSharesNothing(t *testing.T) { checkClone(t, Status.clone) }

func checkClone[T any](t *testing.T, clone func(T) T) {
	var original T
	overwrite(reflect.ValueOf(&original).Elem(), 1)
	want, got := deepcopy.Of(original), clone(original)
	overwrite(reflect.ValueOf(&original).Elem(), 2)
	assert.NotEqual(t, want, original)
	assert.Equal(t, want, got)
}

// overwrite gives every slice and map one element, and sets every string and integer in place.
func overwrite(v reflect.Value, n int64) {
	switch kind := v.Kind(); {
	case !v.CanSet():
	case kind == reflect.String:
		v.SetString(string(rune('a' + n)))
	case v.CanInt():
		v.SetInt(n)
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			overwrite(field, n)
		}
	case kind == reflect.Slice:
		if v.IsNil() {
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		}
		overwrite(v.Index(0), n)
	case kind == reflect.Map:
		if v.IsNil() {
			v.Set(reflect.MakeMap(v.Type()))
		}
		key, entry := reflect.Zero(v.Type().Key()), reflect.New(v.Type().Elem()).Elem()
		if old := v.MapIndex(key); old.IsValid() {
			entry.Set(old)
		}
		overwrite(entry, n)
		v.SetMapIndex(key, entry)
	}
}

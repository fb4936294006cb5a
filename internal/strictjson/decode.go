package strictjson

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/internal/suggest"
	"github.com/muster/muster/internal/timespan"
)

// maxProblems keeps a mistake that is repeated in every element of a long list from burying the rest.
const maxProblems = 20

// Decode reads data into the value that target points to. As with encoding/json, absent keys leave their fields
// alone. It joins one error per problem, each made by refuse from a path such as "GPU.Type" or "Tasks[3].Args".
// The errors never repeat a value that belongs in a string, which may be a secret.
func Decode(data []byte, target any, refuse func(field, problem, hint string) error) error {
	d := decoder{scanner: scanner{data: data}, refuse: refuse}
	return d.decode(target)
}

// DecodeStored is [Decode] for what muster itself has written. It passes over unknown keys, which a later release may
// have added.
func DecodeStored(data []byte, target any) error {
	d := decoder{scanner: scanner{data: data}, skipsUnknown: true, refuse: func(field, problem, _ string) error {
		return errors.New(strings.TrimPrefix(field+": "+problem, ": "))
	}}
	return d.decode(target)
}

type decoder struct {
	scanner
	refuse       func(field, problem, hint string) error
	skipsUnknown bool
	path         []string
	problems     []error
}

func (d *decoder) decode(target any) error {
	if !json.Valid(d.data) {
		return d.refuse("", "not valid JSON", json.Unmarshal(d.data, new(json.RawMessage)).Error())
	}
	d.value(reflect.ValueOf(target).Elem())
	return errors.Join(d.problems...)
}

func (d *decoder) fail(problem, hint string) {
	if len(d.problems) < maxProblems {
		d.problems = append(d.problems, d.refuse(strings.TrimPrefix(strings.Join(d.path, ""), "."), problem, hint))
	}
}

// under runs read with the path one step longer.
func (d *decoder) under(step string, read func()) {
	d.path = append(d.path, step)
	read()
	d.path = d.path[:len(d.path)-1]
}

// expect reports whether the next value starts with one of the given bytes, and otherwise refuses and skips it.
func (d *decoder) expect(starts, what string) bool {
	if strings.IndexByte(starts, d.peek()) >= 0 {
		return true
	}
	found := map[byte]string{'"': "a string", '[': "a list", '{': "an object", 't': "a boolean", 'f': "a boolean"}[d.peek()]
	if found == "" {
		found = "a number"
	}
	d.fail("cannot be "+found, "write "+what)
	d.skip()
	return false
}

func (d *decoder) value(v reflect.Value) {
	switch kind := v.Kind(); {
	case d.peek() == 'n':
		d.literal()
		if kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map {
			v.SetZero()
		}
	case kind == reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		d.value(v.Elem())
	case v.Type() == durationType:
		if d.expect(`"`, `a string with a unit, such as "90m"`) {
			d.duration(v)
		}
	case v.Addr().Type().Implements(unmarshalerType):
		d.textual(v)
	case kind == reflect.String:
		if d.expect(`"`, "a string, in quotes") {
			v.SetString(d.text())
		}
	case kind == reflect.Bool:
		if d.expect("tf", "true or false") {
			v.SetBool(d.literal() == "true")
		}
	case v.CanInt():
		if d.expect("-0123456789", "a whole number") {
			d.integer(v)
		}
	case kind == reflect.Slice:
		if d.expect("[", "a list, in [ ]") {
			d.list(v)
		}
	case kind == reflect.Map:
		if d.expect("{", "an object, in { }") {
			d.mapping(v)
		}
	case kind == reflect.Struct:
		if d.expect("{", "an object, in { }") {
			d.record(v)
		}
	default:
		d.fail(fmt.Sprintf("a %s cannot be read from JSON", v.Type()), "")
		d.skip()
	}
}

func (d *decoder) duration(v reflect.Value) {
	text := d.text()
	span, err := timespan.Parse(text)
	if err != nil {
		// A negative time must come back as it was written, for validation to judge.
		if span, _ = time.ParseDuration(text); span >= 0 {
			d.fail(err.Problem, err.Hint)
			return
		}
	}
	v.SetInt(int64(span))
}

func (d *decoder) textual(v reflect.Value) {
	what := "a string"
	if v.CanInt() {
		what = `a string with a unit, such as "4G"`
	}
	if !d.expect(`"`, what) {
		return
	}
	if err := v.Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText([]byte(d.text())); err != nil {
		message := err.Error()
		if at := strings.LastIndex(message, ": "); at >= 0 {
			d.fail(message[:at], message[at+2:])
		} else {
			d.fail(message, "")
		}
	}
}

func (d *decoder) integer(v reflect.Value) {
	text := d.literal()
	n, err := strconv.ParseInt(text, 10, v.Type().Bits())
	if err != nil {
		d.fail(suggest.Quote(text)+" is not a whole number, or is out of range", "write plain digits")
		return
	}
	v.SetInt(n)
}

func (d *decoder) list(v reflect.Value) {
	v.Set(reflect.MakeSlice(v.Type(), 0, 0))
	d.at++
	for i := 0; d.more(); i++ {
		v.Grow(1)
		v.SetLen(i + 1)
		d.under("["+strconv.Itoa(i)+"]", func() { d.value(v.Index(i)) })
	}
}

func (d *decoder) mapping(v reflect.Value) {
	if v.IsNil() {
		v.Set(reflect.MakeMap(v.Type()))
	}
	seen := map[string]bool{}
	for d.at++; d.more(); {
		key := d.text()
		element := reflect.New(v.Type().Elem()).Elem()
		d.under("["+suggest.Quote(key)+"]", func() { d.once(seen, key, element) })
		v.SetMapIndex(reflect.ValueOf(key).Convert(v.Type().Key()), element)
	}
}

func (d *decoder) record(v reflect.Value) {
	var names []string
	for field := range v.Type().Fields() {
		if field.IsExported() {
			names = append(names, field.Name)
		}
	}
	seen := map[string]bool{}
	for d.at++; d.more(); {
		key := d.text()
		i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, key) })
		if i >= 0 {
			d.under("."+names[i], func() { d.once(seen, names[i], v.FieldByName(names[i])) })
			continue
		}
		if !d.skipsUnknown && len(d.problems) < maxProblems {
			quoted := suggest.Quote(key)
			d.under("."+strings.ReplaceAll(quoted, `"`, ""), func() { d.fail("unknown key "+quoted, suggest.Hint(key, names)) })
		}
		d.skip()
	}
}

// once reads the value of a key, which must be new: encoding/json would silently keep the last.
func (d *decoder) once(seen map[string]bool, key string, v reflect.Value) {
	if seen[key] {
		d.fail("is given twice", "keep one")
	}
	seen[key] = true
	d.value(v)
}

package backends

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/internal/refusal"
	"github.com/muster/muster/internal/suggest"
	"github.com/muster/muster/resources"
)

// An option is one name that a URL's query may hold.
type option struct {
	name       string
	form       string                  // what a value looks like
	set        func(value string) bool // reports whether the value is readable
	repeatable bool
	secret     bool   // no error shows the value
	recent     bool   // it came after the first release, whose valid URLs may hold its name in a value
	alone      string // the value that the bare name stands for, if any
}

// otherWords are what schedulers, or the Options, call the same things.
var otherWords = map[string]string{"partition": "queue", "statedir": "state", "cpus": "cores", "mem": "memory", "preemptible": "spot"}

// apply sets the options that the query holds.
func (a address) apply(common []option, own ...option) error {
	options := slices.Concat(common, own)
	var errs []error
	seen := map[string]bool{}
	for pair := range strings.SplitSeq(a.query, "&") {
		if pair == "" {
			continue
		}
		name, escaped, hasValue := strings.Cut(pair, "=")
		i := slices.IndexFunc(options, func(o option) bool { return o.name == name })
		switch {
		case i < 0:
			errs = append(errs, a.unknown(name, options))
		case seen[name] && !options[i].repeatable:
			errs = append(errs, refusal.Invalid("URL option "+name, "is given twice", "give it once"))
		case !options[i].repeatsVerbatim() && slices.ContainsFunc(options, func(next option) bool { return !next.recent && next.hidesIn(escaped) }):
			errs = append(errs, refusal.Invalid("URL option "+name, "runs into the next option", `separate options with "&", or write "=" as %3D`))
		default:
			errs = append(errs, options[i].read(escaped, hasValue))
		}
		seen[name] = true
	}
	return errors.Join(errs...)
}

func (a address) unknown(name string, options []option) error {
	var names []string
	for _, o := range options {
		names = append(names, o.name)
	}
	hint := "it has " + strings.Join(names, ", ")
	meant, ok := suggest.Closest(name, names)
	if word := otherWords[strings.ToLower(name)]; slices.Contains(names, word) {
		meant, ok = word, true
	}
	if ok {
		hint = fmt.Sprintf("did you mean %q?", meant)
	}
	return refusal.Invalid("URL", fmt.Sprintf("%s has no option %s", a.scheme, suggest.Quote(name)), hint)
}

func (o option) read(escaped string, hasValue bool) error {
	field, hint := "URL option "+o.name, "write "+o.name+"="+o.form
	if !hasValue {
		if escaped = o.alone; escaped == "" {
			return refusal.Invalid(field, "has no value", hint)
		}
	}
	value, err := url.QueryUnescape(escaped)
	switch {
	case err != nil:
		return refusal.Invalid(field, `has a "%" that starts no escape`, "write %25")
	case o.set(value):
		return nil
	case o.secret:
		return refusal.Invalid(field, "cannot be read", hint)
	}
	return refusal.Invalid(field, "cannot read "+suggest.Quote(value), hint)
}

// hidesIn catches "queue=gpu,account=lab", which would otherwise name a queue.
func (o option) hidesIn(value string) bool {
	return slices.ContainsFunc([]string{",", ";", "?"}, func(wrong string) bool { return strings.Contains(value, wrong+o.name+"=") })
}

// repeatsVerbatim reports whether the values are another program's words, which may look like options of a URL.
func (o option) repeatsVerbatim() bool { return o.recent && o.repeatable }

func recent(options ...option) []option {
	for i := range options {
		options[i].recent = true
	}
	return options
}

// words adds to a copy, since the list is the caller's.
func words(name string, field *[]string) option {
	return option{name: name, form: "WORD", repeatable: true, set: func(value string) bool {
		*field = append(slices.Clip(*field), value)
		return value != ""
	}}
}

// checking turns the check against the site off, by an inventory that knows nothing.
func checking(name string, field **resources.Inventory) option {
	return option{name: name, form: "true or " + name + "=false", alone: "true", set: func(value string) bool {
		on, err := strconv.ParseBool(value)
		if !on {
			*field = &resources.Inventory{}
		}
		return err == nil
	}}
}

func parsed[T any](name, form string, field *T, parse func(string) (T, error)) option {
	return option{name: name, form: form, set: func(value string) bool {
		var err error
		*field, err = parse(value)
		return err == nil
	}}
}

func text(name string, field *string) option {
	return option{name: name, form: "TEXT", set: func(value string) bool { *field = value; return true }}
}

func count(name string, field *int) option {
	return parsed(name, "N, a whole number", field, strconv.Atoi)
}

func size(name string, field *resources.Bytes) option {
	return parsed(name, "SIZE, such as 64G", field, resources.ParseBytes)
}

func duration(name string, field *time.Duration) option {
	return parsed(name, "TIME, such as 30s", field, time.ParseDuration)
}

func walltime(name string, field *time.Duration) option {
	return parsed(name, "TIME, such as 2h or 02:00:00", field, resources.ParseWalltime)
}

func gpus(name string, field *resources.GPU) option {
	return parsed(name, "N or MODEL:N", field, func(value string) (gpu resources.GPU, err error) {
		colon := strings.LastIndex(value, ":")
		gpu.Type = value[:max(colon, 0)]
		gpu.Count, err = strconv.Atoi(value[colon+1:])
		return gpu, err
	})
}

func toggle(name string, field *bool) option {
	o := parsed(name, "true or "+name+"=false", field, strconv.ParseBool)
	o.alone = "true"
	return o
}

// list makes an empty value an empty list that is not nil, which for GPUs means none.
func list(name string, field *[]string) option {
	return option{name: name, form: "A,B,C", set: func(value string) bool {
		if *field = []string{}; value != "" {
			*field = strings.Split(value, ",")
		}
		return !slices.Contains(*field, "")
	}}
}

func renames(name string, field *map[string]string) option {
	return byModel(name, "MODEL:NAME,MODEL:NAME", field, func(text string) (string, error) { return text, nil })
}

func modelSizes(name string, field *map[string]resources.Bytes) option {
	return byModel(name, "MODEL:SIZE,MODEL:SIZE", field, resources.ParseBytes)
}

// byModel adds to a copy, since the map is the caller's.
func byModel[T any](name, form string, field *map[string]T, parse func(string) (T, error)) option {
	return option{name: name, form: form, set: func(value string) bool {
		values := map[string]T{}
		maps.Copy(values, *field)
		for pair := range strings.SplitSeq(value, ",") {
			model, text, _ := strings.Cut(pair, ":")
			var err error
			if values[model], err = parse(text); model == "" || text == "" || err != nil {
				return false
			}
		}
		*field = values
		return true
	}}
}

func variable(name string, field *[]string) option {
	return option{name: name, form: "NAME=value", repeatable: true, secret: true, set: func(value string) bool {
		*field = append(*field, value)
		return strings.Index(value, "=") > 0
	}}
}

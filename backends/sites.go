package backends

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/muster/muster/internal/refusal"
	"github.com/muster/muster/internal/suggest"
	"github.com/muster/muster/resources"
)

// maxConfig is far above what a file of sites holds.
const maxConfig = resources.MiB

// Site is a place to run jobs that has a name.
type Site struct {
	Name    string
	URL     string // with all of the site's options, as [Open] takes it
	Default bool   // the file names it as its default
}

// Sites reads a TOML file of sites, and returns them in order of name. The keys of a site are the options of its URL:
//
//	default = "cedar"
//
//	[sites.cedar]
//	url = "slurm://me@cedar.example.org"
//	account = "physics"
//	native = ["--mail-type=FAIL"]
//
// Each mistake is a *resources.Error with its line, and all are reported at once.
func Sites(file string) ([]Site, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(transform.NewReader(io.LimitReader(f, int64(maxConfig)+1), unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, err
	}
	var r sitesReader
	var sites []Site
	if len(text) > int(maxConfig) {
		r.errs.Invalid("", fmt.Sprintf("is over the limit of %v", maxConfig), "name the file that holds the sites")
	} else {
		sites = r.read(string(text))
	}
	if len(r.errs) > 0 {
		return nil, r.errs.Err()
	}
	return sites, nil
}

func urlOf(name, file string) (string, error) {
	sites, err := Sites(file)
	if err != nil {
		return "", fmt.Errorf("%s: %w", file, err)
	}
	var names []string
	for _, s := range sites {
		if names = append(names, s.Name); s.Name == name || (name == "" && s.Default) {
			return s.URL, nil
		}
	}
	if name == "" {
		return "", refusal.Invalid("URL", "is empty, and "+file+" has no default", "give a URL, or a site's name")
	}
	return "", refusal.Invalid("URL", file+" has no site "+suggest.Quote(name), suggest.Hint(name, names))
}

type sitesReader struct {
	meta toml.MetaData
	errs refusal.List
}

var siteName = regexp.MustCompile(`^[^:?\s]+$`)

func (r *sitesReader) read(text string) (sites []Site) {
	var top map[string]toml.Primitive
	var err error
	if r.meta, err = toml.Decode(text, &top); err != nil {
		syntax, _ := errors.AsType[toml.ParseError](err)
		r.errs.Add(&resources.Error{Kind: resources.ErrInvalid, Line: syntax.Position.Line, Field: "TOML", Problem: syntax.Message,
			Hint: `write each setting as in account = "physics"`})
		return nil
	}
	var tables map[string]toml.Primitive
	for _, key := range slices.Sorted(maps.Keys(top)) {
		if key != "default" && (key != "sites" || !r.table(top[key], &tables)) {
			r.refuse(top[key], key, "does not belong here", `write default = "NAME", and put a site's keys below [sites.NAME]`)
		}
	}
	names := slices.Sorted(maps.Keys(tables))
	var chosen string
	if value, set := top["default"]; set && (r.meta.PrimitiveDecode(value, &chosen) != nil || !slices.Contains(names, chosen)) {
		r.refuse(value, "default", "names no site of this file", suggest.Hint(chosen, names))
	}
	for _, name := range names {
		var keys map[string]toml.Primitive
		if !r.table(tables[name], &keys) || !siteName.MatchString(name) {
			r.refuse(tables[name], "sites."+name, "is no site", `write [sites.NAME], with no space, ":" or "?" in the name`)
			continue
		}
		sites = append(sites, Site{Name: name, URL: r.site(name, tables[name], keys), Default: name == chosen})
	}
	return sites
}

// table reports whether the value is one.
func (r *sitesReader) table(value toml.Primitive, keys *map[string]toml.Primitive) bool {
	var plain any
	_ = r.meta.PrimitiveDecode(value, &plain)
	_, is := plain.(map[string]any)
	return is && r.meta.PrimitiveDecode(value, keys) == nil
}

// site returns the URL that the keys make. Each is tried as it is added, so that a mistake has its own line.
func (r *sitesReader) site(name string, table toml.Primitive, keys map[string]toml.Primitive) (whole string) {
	value, set := keys["url"]
	if !set || r.meta.PrimitiveDecode(value, &whole) != nil {
		r.refuse(table, "sites."+name, "has no url", `add one, such as url = "slurm://me@login"`)
		return ""
	}
	if !r.accepts(whole, value, "url") {
		return ""
	}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		var plain any
		if _ = r.meta.PrimitiveDecode(keys[key], &plain); key == "url" {
			continue
		}
		longer := whole
		for _, text := range valuesOf(key, plain) {
			separator := map[bool]string{false: "?", true: "&"}[strings.Contains(longer, "?")]
			longer += separator + url.QueryEscape(key) + "=" + url.QueryEscape(text)
		}
		if r.accepts(longer, keys[key], key) {
			whole = longer
		}
	}
	return whole
}

// valuesOf returns a key's value as a URL would have it: once, or once for each item.
func valuesOf(key string, value any) (texts []string) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			texts = append(texts, fmt.Sprint(item))
		}
	case map[string]any:
		joint := map[bool]string{false: "=", true: ":"}[key == "gpu-names"]
		for _, name := range slices.Sorted(maps.Keys(value)) {
			texts = append(texts, fmt.Sprint(name, joint, value[name]))
		}
	default:
		return []string{fmt.Sprint(value)}
	}
	if slices.Contains(commaLists, key) {
		return []string{strings.Join(texts, ",")}
	}
	return texts
}

// commaLists are the options that take all their items in one value.
var commaLists = []string{"gpus", "zones", "gpu-names", "gpu-memory", "queue"}

func (r *sitesReader) accepts(url string, value toml.Primitive, key string) bool {
	_, err := prepare(url, Options{})
	if e, ok := errors.AsType[*resources.Error](err); ok {
		r.refuse(value, key, e.Problem, e.Hint)
	}
	return err == nil
}

// unreadable fails to take any value, since the reader tells a value's line only in an error.
type unreadable struct{}

func (*unreadable) UnmarshalTOML(any) error { return errors.ErrUnsupported }

func (r *sitesReader) refuse(value toml.Primitive, key, problem, hint string) {
	at, _ := errors.AsType[toml.ParseError](r.meta.PrimitiveDecode(value, &unreadable{}))
	r.errs.Add(&resources.Error{Kind: resources.ErrInvalid, Line: at.Position.Line, Field: key, Problem: problem, Hint: hint})
}

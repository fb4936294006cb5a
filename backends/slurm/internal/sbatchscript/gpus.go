package sbatchscript

import (
	"regexp"
	"slices"
	"strings"

	"github.com/muster/muster/internal/directive"
	"github.com/muster/muster/internal/getopt"
	"github.com/muster/muster/internal/suggest"
)

// amount is a number that an option states. Its zero value is one that no option does.
type amount struct {
	n    int
	from getopt.Option
}

// gpuRequest is every way in which the options count GPUs.
type gpuRequest struct {
	perNode, perTask, perSocket, total amount
	model                              string
	modelFrom                          getopt.Option
}

// gresPattern matches name[:type][:count], after an optional "gres:" or "gres/".
var gresPattern = regexp.MustCompile(`^(?:gres[:/])?([A-Za-z][^:=\s]*)(?:[:=](\d+[kKmMgGtTpP]?[bB]?)|:([^:=\s]*[A-Za-z][^:=\s]*|\d{3,})(?:[:=](\d+[kKmMgGtTpP]?[bB]?))?)?$`)

type gresItem struct{ text, name, model, count string }

// gresItems splits a list of generic resources. An item that is malformed has no name.
func gresItems(list string) []gresItem {
	var items []gresItem
	for text := range strings.SplitSeq(list, ",") {
		if m := gresPattern.FindStringSubmatch(text); m != nil {
			items = append(items, gresItem{text, m[1], m[3], m[2] + m[4]})
		} else if text != "" {
			items = append(items, gresItem{text: text})
		}
	}
	if len(items) == 1 && strings.EqualFold(items[0].text, "none") {
		return nil
	}
	return items
}

// replaceGres refuses a second --gres that looks meant to add to the first, which it replaces.
func (r *reader) replaceGres(o getopt.Option) {
	kept := map[string]bool{}
	for _, item := range gresItems(o.Value) {
		kept[item.name] = true
	}
	for _, item := range gresItems(r.last["gres"].Value) {
		if len(kept) > 0 && !kept[item.name] {
			r.Invalid(o, "replaces an earlier --gres, so "+suggest.Quote(item.text)+" would be lost", "join the two with a comma")
			return
		}
	}
}

func (r *reader) gpuRequest() gpuRequest {
	var g gpuRequest
	if o, ok := r.last["gres"]; ok {
		r.generic(&g, &g.perNode, o)
	}
	if o, ok := r.last["tres-per-task"]; ok {
		r.generic(&g, &g.perTask, o)
	}
	for _, option := range []struct {
		name string
		into *amount
	}{{"gpus-per-node", &g.perNode}, {"gpus-per-task", &g.perTask}, {"gpus-per-socket", &g.perSocket}, {"gpus", &g.total}} {
		if o, ok := r.last[option.name]; ok {
			r.gpuItems(&g, option.into, o, gresItems("gpu:"+strings.ReplaceAll(o.Value, ",", ",gpu:")))
		}
	}
	return g
}

// generic reads --gres or --tres-per-task, and keeps what the model lacks.
func (r *reader) generic(g *gpuRequest, into *amount, o getopt.Option) {
	var gpus []gresItem
	var others []string
	for _, item := range gresItems(o.Value) {
		switch name := strings.ToLower(item.name); {
		case item.name == "":
			r.Invalid(o, suggest.Quote(item.text)+" is not name[:type][:count]", `write it like "gpu:2" or "gpu:a100:2"`)
		case item.name == "gpu":
			gpus = append(gpus, item)
		case slices.Contains([]string{"gpu", "gpus", "gup", "ngpus"}, name):
			r.Invalid(o, "Slurm has no resource "+suggest.Quote(item.name), `did you mean "gpu"?`)
		case item.name == "cpu" && o.Name == "tres-per-task":
			r.cpusPerTask(o, item.count)
		default:
			others = append(others, item.text)
		}
	}
	r.gpuItems(g, into, o, gpus)
	if o.Value = strings.Join(others, ","); o.Value != "" {
		r.keep(o)
	}
}

func (r *reader) cpusPerTask(o getopt.Option, count string) {
	switch given, ok := r.last["cpus-per-task"]; {
	case !positive.pattern.MatchString(count):
		r.Invalid(o, "cpu has no count", `write it like "cpu=4"`)
	case ok && directive.Number(given.Value) != directive.Number(count):
		r.Invalid(o, "contradicts --cpus-per-task", "keep one of them")
	default:
		o.Value = count
		r.last["cpus-per-task"] = o
	}
}

func (r *reader) gpuItems(g *gpuRequest, into *amount, o getopt.Option, items []gresItem) {
	if len(items) > 1 {
		r.loose(o, "asks for more than one kind of GPU", "ask for one model")
		items = items[:1]
	}
	for _, item := range items {
		n := 1
		if item.count != "" {
			n = directive.Number(item.count)
		}
		switch {
		case item.name == "" || (item.count != "" && !natural.pattern.MatchString(item.count)):
			r.Invalid(o, suggest.Quote(o.Value)+" is not a number of GPUs", gpuList.hint)
		case into.n != 0 && into.n != n:
			r.Invalid(o, "contradicts "+into.from.Flag(), "keep one of them")
		case item.model != "" && g.model != "" && item.model != g.model:
			r.Invalid(o, "names another model than "+g.modelFrom.Flag(), "keep one of them")
		case n > 0:
			*into = amount{n, o}
			if item.model != "" {
				g.model, g.modelFrom = item.model, o
			}
		}
	}
}

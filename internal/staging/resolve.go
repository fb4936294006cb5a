package staging

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/refusal"
	"github.com/muster/muster/internal/transfer"
)

// Parent is a job in After.
type Parent struct {
	Work    string // as its Layout has it
	Outputs []transfer.Output
}

// resolver finds inputs among the outputs of parents, and otherwise on this machine.
type resolver struct {
	made    map[string]Link            // by Location
	within  map[string]map[string]bool // the names in each directory that lead to one of those
	refused refusal.List
}

// Resolve returns the layout of a checked job, less its Work and Dir. It refuses an input that is missing, and reads none.
func Resolve(job executor.Job, parents []Parent) (*Layout, error) {
	r := resolver{made: map[string]Link{}, within: map[string]map[string]bool{}}
	for _, p := range parents {
		for _, o := range p.Outputs {
			r.made[o.Location] = Link{Target: p.Work + "/" + o.Name(), Root: p.Work, Optional: o.Optional}
			for name, dir := o.Location, filepath.Dir(o.Location); dir != name; name, dir = dir, filepath.Dir(dir) {
				if r.within[dir] == nil {
					r.within[dir] = map[string]bool{}
				}
				r.within[dir][filepath.Base(name)] = true
			}
		}
	}
	l := &Layout{job: job, shared: r.resolveAll("", job.Inputs), own: map[int][]Link{}}
	for _, index := range job.Only {
		if inputs := job.Tasks[index].Inputs; len(inputs) > 0 {
			l.own[index] = r.resolveAll(fmt.Sprintf("Tasks[%d].", index), inputs)
		}
	}
	return l, r.refused.Err()
}

func (r *resolver) resolveAll(prefix string, inputs []executor.File) (links []Link) {
	for i, f := range inputs {
		links = r.resolve(links, Link{Path: f.Path, Target: f.Location, Optional: f.Optional, Field: fmt.Sprintf("%sInputs[%d]", prefix, i)}, false)
	}
	return links
}

// resolve adds what an input, whose Target is still its Location, stands for. part says that it is one of a directory.
func (r *resolver) resolve(links []Link, in Link, part bool) []Link {
	location := in.Target
	if strings.HasPrefix(location, "gs://") {
		return append(links, in)
	}
	for dir, name := location, ""; dir != name; dir, name = filepath.Dir(dir), dir {
		if made, found := r.made[dir]; found {
			in.Target, in.Root = made.Target+filepath.ToSlash(location[len(dir):]), made.Root
			in.Optional = in.Optional || (part && made.Optional)
			return append(links, in)
		}
	}
	if names := maps.Clone(r.within[location]); names != nil {
		// The job gets the directory as it will be once those outputs are fetched.
		here, _ := os.ReadDir(location)
		for _, e := range here {
			names[e.Name()] = true
		}
		for _, name := range slices.Sorted(maps.Keys(names)) {
			inner := in
			inner.Path, inner.Target = path.Join(in.Path, name), filepath.Join(location, name)
			links = r.resolve(links, inner, true)
		}
		return links
	}
	info, err := os.Stat(location)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && (in.Optional || part):
	case len(r.refused) >= 100:
	case missing:
		r.refused.Invalid(in.Field, location+" does not exist", "make it first, mark it Optional, or put the job that makes it in After")
	case err != nil:
		r.refused.Invalid(in.Field, err.Error(), "make it readable")
	case !info.Mode().IsRegular() && !info.IsDir():
		r.refused.Invalid(in.Field, location+" is neither a file nor a directory", "save its data in a file")
	default:
		in.Local, in.Root = true, location
		links = append(links, in)
	}
	return links
}

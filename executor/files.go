package executor

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/muster/muster/internal/suggest"
)

// callersDir returns the working directory, of which one call needs one reading.
type callersDir func() (string, error)

// settled returns the file with a clean Path and an absolute Location.
func (f File) settled(here callersDir) File {
	f.Path, f.Location = path.Clean(f.Path), cmp.Or(f.Location, f.Path)
	switch dir, _ := here(); {
	case strings.HasPrefix(f.Location, bucketScheme):
		f.Location = strings.TrimRight(f.Location, "/")
	case filepath.IsAbs(f.Location):
		f.Location = filepath.Clean(f.Location)
	default:
		f.Location = filepath.Join(dir, f.Location)
	}
	return f
}

// settleFiles changes the slices of a job that has been cloned.
func (j *Job) settleFiles(here callersDir) {
	settle := func(lists ...[]File) {
		for _, files := range lists {
			for i, f := range files {
				files[i] = f.settled(here)
			}
		}
	}
	settle(j.Inputs, j.Outputs)
	for _, task := range j.Tasks {
		settle(task.Inputs, task.Outputs)
	}
}

// fileChecker holds a job's files against each other.
type fileChecker struct {
	*problems
	caps      Capabilities
	here      callersDir
	locations map[string]string // the field of the output that has each
}

func (p *problems) files(job Job, caps Capabilities, here callersDir) {
	count := len(job.Inputs) + len(job.Outputs)
	for _, task := range job.Tasks {
		count += len(task.Inputs) + len(task.Outputs)
	}
	if count == 0 || !p.atMost("Inputs", count, maxFiles, "inputs and outputs", "name their directories instead") {
		return
	}
	if len(job.Outputs) > 0 && job.Tasks != nil {
		p.invalid("Outputs", "every task would have these same ones", "put them on the tasks, each with a Location of its own")
	}
	c, shared := fileChecker{p, caps, here, map[string]string{}}, takenPaths{}
	c.check("Inputs", job.Inputs, false, shared, nil)
	c.check("Outputs", job.Outputs, true, shared, nil)
	for i, task := range job.Tasks {
		if len(task.Inputs)+len(task.Outputs) > 0 && !p.full() {
			own := takenPaths{}
			c.check(fmt.Sprintf("Tasks[%d].Inputs", i), task.Inputs, false, own, shared)
			c.check(fmt.Sprintf("Tasks[%d].Outputs", i), task.Outputs, true, own, shared)
		}
	}
}

// takenPaths has the Path of each file, and with a slash after it each directory above one.
type takenPaths map[string]string

func (t takenPaths) overlap(name string) string {
	other := t[name+"/"]
	for ; name != "." && other == ""; name = path.Dir(name) {
		other = t[name]
	}
	return other
}

func (t takenPaths) add(name string) {
	t[name] = name
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		t[dir+"/"] = name
	}
}

var otherScheme = regexp.MustCompile(`^[a-z][a-z0-9+]+://`)

func (c fileChecker) check(list string, files []File, outputs bool, taken, shared takenPaths) {
	if len(files) > 0 && !c.caps.Files {
		c.need(true, false, c.caps, list, "moves no files")
		return
	}
	for i, f := range files {
		if c.full() {
			return
		}
		field, before := fmt.Sprintf("%s[%d].", list, i), len(c.List)
		c.word(field+"Path", f.Path, maxPathBytes)
		c.path(field+"Location", cmp.Or(f.Location, f.Path))
		switch name, bucket := path.Clean(f.Path), strings.HasPrefix(f.Location, bucketScheme); {
		case len(c.List) > before:
		case name == "." || name == ".." || path.IsAbs(name) || strings.HasPrefix(name, "../"):
			c.invalid(field+"Path", suggest.Quote(f.Path)+" is not inside the job's directory", `give a name such as "data.txt", and put the place outside in Location`)
		case cmp.Or(taken.overlap(name), shared.overlap(name)) != "":
			c.invalid(field+"Path", fmt.Sprintf("%s overlaps %s, which is an input or an output too", suggest.Quote(f.Path),
				suggest.Quote(cmp.Or(taken.overlap(name), shared.overlap(name)))), "give each a Path of its own")
		case bucket && !c.caps.BucketFiles:
			c.need(true, false, c.caps, field+"Location", "cannot reach a gs:// bucket")
		case bucket && !strings.Contains(strings.Trim(f.Location[len(bucketScheme):], "/"), "/"):
			c.invalid(field+"Location", "names no object or prefix", "write gs://bucket/name")
		case !bucket && otherScheme.MatchString(f.Location):
			c.invalid(field+"Location", suggest.Quote(f.Location)+" is a URL", "give a path of this machine, or have the command fetch it")
		default:
			taken.add(name)
			c.checkLocation(field+"Location", f.settled(c.here).Location, outputs)
		}
	}
}

func (c fileChecker) checkLocation(field, location string, output bool) {
	if _, err := c.here(); err != nil && !filepath.IsAbs(location) && !strings.HasPrefix(location, bucketScheme) {
		c.invalid(field, "is relative, and this process's directory is gone", "give an absolute path")
	}
	if other := c.locations[location]; output && other != "" {
		c.invalid(field, fmt.Sprintf("%s is also that of %s", suggest.Quote(location), other), "give each output a Location of its own")
	} else if output {
		c.locations[location] = strings.TrimSuffix(field, ".Location")
	}
}

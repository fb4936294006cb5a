package googlebatch

import (
	"fmt"
	"iter"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/batch/apiv1/batchpb"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/staging"
	"github.com/muster/muster/internal/suggest"
)

// Where a VM, and a container on it, has the parts of buckets that muster itself uses.
const (
	workMount     = "/mnt/disks/muster-work"
	contentsMount = "/mnt/disks/muster-inputs"
)

// filesAllowance is added to the service's time limit, since copying is no part of the Walltime.
const filesAllowance = 2 * time.Hour

func inBucket(f executor.File) bool { return strings.HasPrefix(f.Location, "gs://") }

// namedFile is an input or an output, with its field.
type namedFile struct {
	executor.File
	field  string
	output bool
}

// files yields those of the job, and of the tasks that are to run.
func (d *draft) files() iter.Seq[namedFile] {
	return func(yield func(namedFile) bool) {
		all := func(field string, files []executor.File, output bool) bool {
			for i, f := range files {
				if !yield(namedFile{f, fmt.Sprintf("%s[%d]", field, i), output}) {
					return false
				}
			}
			return true
		}
		more := all("Inputs", d.job.Inputs, false) && all("Outputs", d.job.Outputs, true)
		for _, index := range d.job.Only {
			task, field := d.job.Tasks[index], fmt.Sprintf("Tasks[%d].", index)
			more = more && all(field+"Inputs", task.Inputs, false) && all(field+"Outputs", task.Outputs, true)
		}
	}
}

func (d *draft) checkFiles() {
	if d.hasFiles = staging.Uses(d.job); !d.hasFiles {
		return
	}
	before := len(d.problems)
	for f := range d.files() {
		list := f.field[:strings.LastIndex(f.field, "[")]
		switch name, object := splitBucket(f.Location); {
		case !d.supervised():
			d.refuse(needsShell(list))
		case d.work == nil:
			d.refuse(unsupported(list, "on Google Batch, files go through a bucket, and none is named", "set Options.WorkBucket, or work-bucket in the URL"))
		case d.request.Nodes > 1:
			d.refuse(unsupported(list, "the Nodes of a job of Google Batch share no directory", "give them a bucket in Mounts instead"))
		case !inBucket(f.File):
			d.sendsInputs = d.sendsInputs || !f.output
		case !bucketPattern.MatchString(name):
			d.refuse(invalid(f.field+".Location", suggest.Quote(name)+" is not the name of a bucket", "write gs://bucket/name"))
		case "/"+object != path.Clean("/"+object):
			d.refuse(invalid(f.field+".Location", suggest.Quote(object)+" is not a file or directory of a bucket", `remove "//", "." and ".."`))
		case !slices.Contains(d.fileMounts, fileMount(f.File, f.output)):
			d.fileMounts = append(d.fileMounts, fileMount(f.File, f.output))
		}
		if len(d.problems) > before {
			return // Once is enough.
		}
	}
}

// fileMount is the volume through which a job reads or writes a gs:// Location, less its Target.
func fileMount(f executor.File, output bool) executor.Mount {
	name, _ := splitBucket(f.Location)
	return executor.Mount{Source: "gs://" + name, ReadOnly: !output}
}

func fileMountPoint(i int) string { return "/mnt/disks/muster-bucket-" + strconv.Itoa(i) }

// mounted returns where the job has a gs:// Location.
func (d *draft) mounted(f executor.File, output bool) string {
	_, object := splitBucket(f.Location)
	return fileMountPoint(slices.Index(d.fileMounts, fileMount(f, output))) + "/" + object
}

// ownMounts are muster's own, each of which is at its Target on the VM and in a container alike.
func (d *draft) ownMounts() []executor.Mount {
	if d.work == nil {
		return nil
	}
	mounts := []executor.Mount{{Source: "gs://" + d.work.Bucket + "/" + d.work.dirOf(d.id), Target: workMount}}
	if d.sendsInputs {
		mounts = append(mounts, executor.Mount{Source: "gs://" + d.work.Bucket + "/" + d.work.contents(), Target: contentsMount, ReadOnly: true})
	}
	for i, m := range d.fileMounts {
		m.Target = fileMountPoint(i)
		mounts = append(mounts, m)
	}
	return mounts
}

// localInputs returns the paths of this machine that the job needs, each once. It refuses one that is missing.
func (d *draft) localInputs() (inputs []staging.Link, err error) {
	if !d.hasFiles {
		return nil, nil
	}
	layout, err := staging.Resolve(d.job, nil)
	seen := map[string]bool{}
	for link := range layout.Links() {
		if link.Local && !seen[link.Target] {
			seen[link.Target], inputs = true, append(inputs, *link)
		}
	}
	return inputs, err
}

// problemIn returns what the job's script has said was wrong with its files. See stage.sh.
func problemIn(events []*batchpb.StatusEvent) (problem string) {
	for _, event := range oldestFirst(events) {
		if _, text, found := strings.Cut(event.GetDescription(), "muster-problem <"); found {
			problem, _, _ = strings.Cut(text, ">")
		}
	}
	return problem
}

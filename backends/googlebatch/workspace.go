package googlebatch

import (
	"context"
	"encoding/json"
	"io"
	"path"
	"strings"
	"time"

	"google.golang.org/api/storage/v1"

	"github.com/muster/muster/executor"
)

// plannedRun stands for the run in a Plan, which must be the same each time.
const plannedRun = "plan"

// recordWork is where a job keeps its files and its output. Each Submit has a Run of its own, so that it can neither
// harm a job that has the key already nor inherit from one that had it.
type recordWork struct{ Bucket, Root, Run string }

// workFor gives each project, region and namespace a root of its own, since their jobs may have the same IDs.
func (b *backend) workFor(run string) *recordWork {
	if b.opts.WorkBucket == "" {
		return nil
	}
	name, prefix := splitBucket(b.opts.WorkBucket)
	return &recordWork{name, path.Join(prefix, "muster", digest(b.names.parent+"/"+b.names.namespace, 16)), run}
}

func (w recordWork) runsOf(id executor.ID) string { return w.Root + "/jobs/" + string(id) + "/" }

// dirOf is what the job's VMs mount. Its names are flat, since gcsfuse makes an object of each directory.
func (w recordWork) dirOf(id executor.ID) string { return w.runsOf(id) + w.Run + "/" }

func (w recordWork) contents() string { return w.Root + "/inputs/" }

func (w recordWork) usersOf(content string) string { return w.Root + "/users/" + content + "/" }

// workspace is one run's part of a bucket.
type workspace struct {
	recordWork
	bucket
	id executor.ID
}

func (b *backend) workspace(id executor.ID, work *recordWork) workspace {
	return workspace{*work, bucket{b.storage, work.Bucket}, id}
}

func (w workspace) dir() string { return w.dirOf(w.id) }

// manifest is written before anything else of a run and removed last, so whatever is cut short can be cleaned up. It
// lies beside the run's directory, out of the job's reach.
type manifest struct {
	Contents  []string `json:",omitempty"`
	Outputs   []byte   `json:",omitempty"` // as package staging lists them
	Arguments []byte   `json:",omitempty"` // as package summary does
}

const manifestSuffix = ".json"

func (w workspace) manifestName() string { return w.runsOf(w.id) + w.Run + manifestSuffix }

func (w workspace) begin(ctx context.Context, m manifest) error {
	data, err := json.Marshal(m)
	if err == nil {
		err = w.put(ctx, w.manifestName(), data)
	}
	if err == nil {
		err = w.put(ctx, w.dir(), nil) // What a VM mounts should exist.
	}
	return err
}

// manifest is empty for a run that has been removed.
func (w workspace) manifest(ctx context.Context) (m manifest, err error) {
	body, err := w.open(ctx, w.manifestName(), 0)
	if isAbsent(err) {
		return m, nil
	} else if err != nil {
		return m, err
	}
	defer body.Close()
	data, err := io.ReadAll(body)
	if err == nil {
		err = json.Unmarshal(data, &m)
	}
	return m, err
}

// discard removes the run, and the inputs of which it was the last user.
func (w workspace) discard(ctx context.Context) error {
	m, err := w.manifest(ctx)
	if err == nil {
		err = untilError(ctx, m.Contents, w.release)
	}
	if err != nil {
		return err
	}
	objects, err := w.list(ctx, w.dir(), 0)
	if err == nil {
		err = untilError(ctx, objects, func(ctx context.Context, o *storage.Object) error { return w.remove(ctx, o.Name, nil) })
	}
	if err != nil {
		return err
	}
	return w.remove(ctx, w.manifestName(), nil)
}

// discardAll also removes what submissions of the same key have left that were cut short before the job ended.
func (w workspace) discardAll(ctx context.Context, ended time.Time) error {
	if err := w.discard(ctx); err != nil && !isAbsent(err) {
		return err
	}
	left, err := w.list(ctx, w.runsOf(w.id), 0)
	if isAbsent(err) {
		return nil // The bucket itself has gone.
	}
	for _, o := range left {
		run, isManifest := strings.CutSuffix(strings.TrimPrefix(o.Name, w.runsOf(w.id)), manifestSuffix)
		if err == nil && isManifest && !strings.Contains(run, "/") && createdAt(o).Before(ended) {
			w.Run = run
			err = w.discard(ctx)
		}
	}
	return err
}

// abandon discards the run of a Submit that has made no job, although its context may have ended.
func (b *backend) abandon(ctx context.Context, d *draft) {
	const patience = 10 * time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	if err := b.workspace(d.id, d.work).discard(ctx); err != nil && !isAbsent(err) {
		b.opts.Logger.WarnContext(ctx, "the files of a job that was not submitted stay in WorkBucket", "id", d.id, "error", err)
	}
}

package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"

	"github.com/muster/muster/backends/local/internal/record"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/container"
	"github.com/muster/muster/internal/launch"
	"github.com/muster/muster/internal/staging"
	"github.com/muster/muster/internal/transfer"
)

const (
	workName    = "work"    // the directory in which a job's outputs are kept
	outputsName = "outputs" // their list
)

// resolveFiles finds the job's inputs, each of which is linked where it is.
func (b *backend) resolveFiles(job executor.Job) (*staging.Layout, error) {
	var parents []staging.Parent
	for _, dependency := range job.After {
		var own files
		if err := b.view(dependency.ID, func(_ *record.Job, f files) { own = f }); err != nil {
			return nil, err
		}
		list, err := os.ReadFile(own.named(outputsName))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		parents = append(parents, staging.Parent{Work: own.named(workName), Outputs: staging.OutputsIn(list)})
	}
	return staging.Resolve(job, parents)
}

// layOut puts the job's files among its own, once those have their place.
func (r *recipe) layOut(f files) {
	if r.files.Work, r.files.Dir = f.named(workName), r.dir; r.place != nil {
		r.files.Dir, r.place.Files = container.FilesDir(r.job, r.dir), r.files
	}
	if r.job.Dir == "" {
		r.files.Dir = ""
		r.stdout, r.stderr = within(r.dirOf(-1), r.job.Stdout), within(r.dirOf(-1), r.job.Stderr)
	}
}

// dirOf returns where a task, or with -1 the job, runs.
func (r *recipe) dirOf(task int) string {
	if r.files == nil || r.files.Dir != "" {
		return r.dir
	}
	return staging.DirOf(r.files.Work, task, false)
}

// stage runs a step of the shell that clusters use too, and returns what is wrong.
func (r *run) stage(step string) string {
	files := r.recipe.files
	if files == nil {
		return ""
	}
	cmd := exec.Command("/bin/sh") //nolint:noctx // The outputs of a job that was canceled are kept too.
	cmd.Env = []string{"MUSTER_FAULT_FILE=/dev/stdout"}
	cmd.Stdin = strings.NewReader(fmt.Sprintf("%s%s%s_m_list() { %s; }\n%s _m_list </dev/null; printf %%s \"${_m_missing-}\"; exit\n",
		launch.Library(), staging.Library, files.Definitions(false), files.List(r.index()), step))
	said, err := cmd.Output()
	if len(said) == 0 && err != nil {
		return "its files could not be seen to: " + err.Error()
	}
	return strings.ToValidUTF8(strings.TrimSpace(string(said)), "?")
}

// index is that of the run's task, or -1.
func (r *run) index() int {
	if r.job.Tasks == nil {
		return -1
	}
	return r.job.Tasks[r.unit]
}

func (b *backend) Fetch(ctx context.Context, id string, outputs []*transfer.Output) error {
	var work string
	if err := b.view(executor.ID(id), func(_ *record.Job, f files) { work = f.named(workName) }); err != nil {
		return err
	}
	return transfer.FetchLocal(ctx, work, outputs)
}

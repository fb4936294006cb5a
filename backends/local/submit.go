package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/muster/muster/backends/local/internal/proc"
	"github.com/muster/muster/backends/local/internal/record"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/internal/refusal"
	"github.com/muster/muster/internal/staging"
	"github.com/muster/muster/internal/summary"
)

func (b *backend) Submit(ctx context.Context, checked executor.CheckedJob) error {
	r, err := b.prepare(ctx, checked)
	if err != nil {
		return err
	}
	if !proc.Runs {
		return refusal.Unsupported("Job", "the local backend cannot run jobs on "+runtime.GOOS,
			"run this program under WSL, or use another backend")
	}
	after := checked.Job().After
	states, err := b.parentStates(after)
	if err != nil {
		return err
	}
	if staging.Uses(r.job) {
		if r.files, err = b.resolveFiles(r.job); err != nil {
			return err
		}
	}
	w, err := b.open(r.hardware)
	if err != nil {
		return err
	}
	if r.hostfile, err = w.hostfile(b.hostname, r.job.Resources.Ranks); err != nil {
		return err
	}
	j := b.newJob(ctx, checked, r, slices.ContainsFunc(states, func(s executor.State) bool { return !s.Done() }))

	b.publishing.RLock()
	defer b.publishing.RUnlock()
	if err := b.publish(ctx, j, after); errors.Is(err, fs.ErrExist) {
		return b.compareWithEarlier(ctx, checked)
	} else if err != nil {
		return err
	}
	if r.place != nil {
		r.contain(j.files)
		j.extraFiles = append(j.extraFiles, imageDirName)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.jobs[j.ID] = j
	b.link(j, after, states)
	b.admit()
	select {
	case w.busy <- struct{}{}:
	default:
	}
	return nil
}

func (b *backend) newJob(ctx context.Context, checked executor.CheckedJob, r *recipe, waits bool) *job {
	spec, w := r.job, b.workspace
	serial := w.serial.Add(1)
	own, dir := w.temporaryFiles(serial), r.dir
	if b.store != nil {
		own = b.storedFiles(checked.ID())
	}
	if r.files != nil {
		if r.layOut(own); r.files.Dir == "" {
			dir = ""
		}
	}
	return &job{
		Job: record.NewJob(record.Header{
			ID: checked.ID(), Nonce: w.token + "-" + strconv.FormatInt(serial, 10), Owner: w.token, Host: b.hostname,
			Fingerprint: checked.Fingerprint(), Key: spec.Key, Name: spec.Name, Labels: spec.Labels,
			Resources: spec.Resources, Submitted: time.Now(), Stdout: r.stdout, Stderr: r.stderr, Tasks: spec.Only, Waits: waits,
			Command: summary.Command(spec), Dir: dir,
		}),
		serial: serial, recipe: r, files: own, caller: context.WithoutCancel(ctx),
		need: r.need, limit: spec.Pack.Allocations * spec.Pack.Slots,
	}
}

// publish writes the job's files and, with a store, claims its ID. Without one, the core has seen to it that the ID
// is free: submits of one key take turns, and each looks the key up first.
func (b *backend) publish(ctx context.Context, j *job, after []executor.Dependency) (err error) {
	var own []host.File
	if script := j.recipe.job.Script; script != "" {
		own = append(own, host.File{Path: scriptName, Data: []byte(script), Mode: 0o700})
	}
	if j.recipe.files != nil {
		own = append(own, host.File{Path: workName, Mode: fs.ModeDir}, host.File{Path: outputsName, Data: staging.Outputs(j.recipe.job), Mode: 0o600})
	}
	if b.store == nil {
		for _, f := range own {
			if j.extraFiles = append(j.extraFiles, f.Path); f.Mode.IsDir() {
				err = os.Mkdir(j.files.named(f.Path), 0o700)
			} else {
				err = os.WriteFile(j.files.named(f.Path), f.Data, f.Mode)
			}
			if err != nil {
				return errors.Join(err, j.removeTemporary())
			}
		}
		return nil
	}
	if arguments := summary.Arguments(j.recipe.job); arguments != nil {
		own = append(own, host.File{Path: argumentsName, Data: arguments})
	}
	for i, dep := range after {
		if err := b.store.Depend(dep.ID, j.Header); err != nil {
			return fmt.Errorf("After[%d].ID: %w", i, err)
		}
	}
	if j.journal, err = b.store.Create(ctx, j.Header, own); err != nil {
		return fmt.Errorf("StateDir: %w", err)
	}
	return nil
}

// compareWithEarlier is for a submit that another process has beaten to the key.
func (b *backend) compareWithEarlier(ctx context.Context, checked executor.CheckedJob) error {
	earlier, err := b.Lookup(ctx, checked.ID())
	switch {
	case errors.Is(err, executor.ErrNotFound):
		return fmt.Errorf("%w: another process is forgetting the job with this key", executor.ErrUnavailable)
	case err == nil && earlier.Fingerprint != checked.Fingerprint():
		return executor.ErrConflict
	}
	return err
}

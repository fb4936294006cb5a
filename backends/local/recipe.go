package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/muster/muster/backends/local/internal/machine"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/container"
	"github.com/muster/muster/internal/jobenv"
	"github.com/muster/muster/internal/launch"
	"github.com/muster/muster/internal/placement"
	"github.com/muster/muster/internal/refusal"
	"github.com/muster/muster/internal/staging"
	"github.com/muster/muster/resources"
)

// recipe is all that it takes to start a job's units. It is fixed at Submit, so a later change of the process's
// directory or environment does not reach a job that waits.
type recipe struct {
	job      executor.Job
	hardware *hardware
	need     need
	setup    string
	place    *container.Place // nil without an Image
	files    *staging.Layout  // nil without inputs or outputs

	dir             string // absolute
	stdout, stderr  string // absolute, if the job names them
	walltime, grace time.Duration
	passed          []string // of the submitter's environment
	hostfile        string
}

// prepare refuses what this machine can never run, whatever Site.Inventory says of it.
func (b *backend) prepare(ctx context.Context, checked executor.CheckedJob) (*recipe, error) {
	h, err := b.hardware.Get(ctx)
	if err != nil {
		return nil, err
	}
	job := checked.Job()
	r := &recipe{
		job: job, hardware: h, need: newNeed(job.Resources, h), setup: b.site.Setup,
		walltime: cmp.Or(job.Resources.Walltime, job.Pack.Walltime), grace: cmp.Or(job.Grace, launch.DefaultGrace),
		passed: jobenv.Passed(os.Environ(), job.InheritEnv),
	}
	errs := []error{b.checkFits(r, checked.Spec()), r.checkDeviceOrder(), container.Check(job, b.site)}
	if r.setup != "" || job.Image != "" {
		errs = append(errs, launch.Check(job))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	if job.Image != "" {
		r.place = &container.Place{Runtime: b.site.ContainerRuntime, Grace: r.grace}
		if job.InheritEnv {
			r.place.Inherited = r.passed
		}
		// The runtime is the user's own, as configured. What it is started with does not enter the container.
		r.passed = jobenv.Passed(os.Environ(), true)
		job = container.Wrap(job, container.Place{})
	}
	if r.dir = job.Dir; !filepath.IsAbs(r.dir) {
		here, err := os.Getwd()
		if err != nil {
			return nil, fmt.Errorf("cannot resolve Dir: %w", err)
		}
		r.dir = cmp.Or(within(here, job.Dir), here)
	}
	r.stdout, r.stderr = within(r.dir, job.Stdout), within(r.dir, job.Stderr)
	return r, nil
}

// contain makes the job a plain one that starts its container, now that its files have their place.
func (r *recipe) contain(f files) {
	r.place.Base, r.place.Script, r.place.Scratch = r.dir, f.named(scriptName), f.named(imageDirName)
	r.job = container.Wrap(r.job, *r.place)
}

// within makes a path absolute, unless it is empty. It keeps "..", whose meaning depends on links.
func within(dir, path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	if !os.IsPathSeparator(dir[len(dir)-1]) {
		dir += string(filepath.Separator)
	}
	return dir + path
}

func (b *backend) checkFits(r *recipe, spec resources.Spec) error {
	if _, avoided, _ := placement.Without(r.hardware.inventory(b.hostname), r.job.AvoidNodes); len(avoided) > 0 {
		return refusal.Unsatisfiable("AvoidNodes", "names this machine, which is the only one", "leave it out")
	}
	all := newPool(r.hardware)
	if _, whole := all.portion(r.need); whole && r.job.Resources.PPN <= all.cores {
		return nil
	}
	if err := r.hardware.inventory(b.hostname).Check(spec, ""); err != nil {
		return err
	}
	return refusal.Unsatisfiable("Resources", "this machine does not have them",
		"compare Site.Inventory with Options.Cores, Memory and GPUs")
}

// checkDeviceOrder refuses a job that asks for GPUs and then renumbers them.
func (r *recipe) checkDeviceOrder() error {
	if r.job.Resources.GPU.Count == 0 {
		return nil
	}
	for task := -1; task < len(r.job.Tasks); task++ {
		env, field := r.job.Env, "Env"
		if task >= 0 {
			env = r.job.Tasks[task].Env
		}
		if order, renumbers := env[machine.DeviceOrder]; !renumbers || order == r.hardware.gpus.Order {
			continue
		}
		if task >= 0 {
			field = fmt.Sprintf("Tasks[%d].Env", task)
		}
		return refusal.Invalid(fmt.Sprintf("%s[%q]", field, machine.DeviceOrder), "could give the job other GPUs than those set aside for it",
			"remove it: muster sets this variable")
	}
	return nil
}

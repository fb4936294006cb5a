package slurm

import (
	"context"
	"errors"
	"os/exec"
	"time"

	"github.com/muster/muster/backends/slurm/internal/release"
	"github.com/muster/muster/internal/lazy"
)

// keepVersion lets a long-lived program notice an upgrade.
var keepVersion = lazy.Keep{Value: 10 * time.Minute, Failure: 5 * time.Second}

// askVersion returns the release of the site's commands, which is Unknown if they are missing or do not say. It does
// not ask sbatch, since a site's wrapper for that may take any call for a submission.
func (d *dialect) askVersion(ctx context.Context) (release.Release, error) {
	out, err := d.ask(ctx, "scontrol", "--version")
	if errors.Is(err, exec.ErrNotFound) {
		return release.Unknown, nil
	}
	return release.FromVersion(out), err
}

// release asks for the site's release unless it has done so lately, and returns the known one.
func (d *dialect) release(ctx context.Context) release.Release {
	_, _ = d.version.Get(ctx)
	return d.knownRelease()
}

// knownRelease is the release that was last found, or else that of Site.Inventory.
func (d *dialect) knownRelease() release.Release {
	found, _ := d.version.Last()
	if found == release.Unknown && d.given != nil {
		return release.Parse(d.given.Release)
	}
	return found
}

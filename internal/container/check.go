package container

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/refusal"
	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/internal/staging"
	"github.com/muster/muster/internal/suggest"
)

// maxMountBytes keeps the script, which holds the mounts, within what Linux allows one variable.
const maxMountBytes = 64 << 10

// Check refuses what no runtime at the site could do as the job asks. A job with no Image passes.
func Check(job executor.Job, site executor.Site) error {
	if job.Image == "" {
		return nil
	}
	var refused refusal.List
	switch runtime, able := site.ContainerRuntime, parseImage(job.Image).runsOn; {
	case runtime == "" || slices.Contains(able, runtime):
	case slices.Contains(allRuntimes, runtime):
		refused.Unsupported("Image", fmt.Sprintf("%s cannot run %q", runtime, job.Image),
			"name an image in a registry, or use "+suggest.List(able, "or"))
	default:
		refused.Invalid("Site.ContainerRuntime", fmt.Sprintf("%q is unknown", runtime), "use "+suggest.List(allRuntimes, "or"))
	}

	for i, m := range job.Mounts {
		field := fmt.Sprintf("Mounts[%d]", i)
		switch {
		case strings.HasPrefix(m.Source, "gs://"):
			refused.Unsupported(field+".Source", "only Google Batch mounts a gs:// bucket", "copy the data to a directory, and mount that")
		case strings.Contains(m.Source+" "+m.Target, "\r\n"), !utf8.ValidString(m.Source + " " + m.Target):
			refused.Unsupported(field, "the runtimes cannot take a path that has CR LF or is not UTF-8", "mount a link to it")
		case strings.HasPrefix(path.Clean(m.Target)+"/", ownDir+"/"):
			refused.Invalid(field+".Target", ownDir+" holds muster's own files", "use another directory")
		}
	}
	if size := len(shell.Quote(shell.Join(mountOptions(job.Mounts, "/")))); size > maxMountBytes {
		refused.Unsupported("Mounts", fmt.Sprintf("they take %d bytes of options, and the limit is %d", size, maxMountBytes), "mount a common parent")
	}

	if _, ok := outside(job, "."); !ok && staging.Uses(job) {
		refused.Invalid("Dir", "is not in a writable mount, so Inputs and Outputs cannot be there", "leave it empty, or mount it")
	}
	for _, output := range [...]struct{ field, name string }{{"Stdout", job.Stdout}, {"Stderr", job.Stderr}} {
		if _, ok := outside(job, output.name); !ok {
			refused.Invalid(output.field, fmt.Sprintf("%q is relative to Dir, which in the container is not in a writable mount", output.name),
				"give an absolute path outside the container")
		}
	}
	return refused.Err()
}

// Notes returns what a Plan should say of the job's container.
func Notes(job executor.Job) (notes []string) {
	if job.Image == "" {
		return nil
	}
	notes = append(notes, "the container runtime, the image, its /bin/sh and the mounts' sources are not checked until the job starts")
	if job.InheritEnv {
		notes = append(notes, "the container does not inherit PATH, HOME, SHELL, TMPDIR or LD_*, which name files outside it")
	}
	if job.EachRank && job.Resources.Ranks > 1 {
		notes = append(notes, "each rank has a container; under Podman and Docker, with an equal share of the node's cores and memory")
	}
	return notes
}

// Describe returns lines of comment that tell a Plan's reader which container the command runs in, if any.
func Describe(job executor.Job) string {
	if job.Image == "" {
		return ""
	}
	var b strings.Builder
	fmt.Fprintf(&b, "# in the image %q\n", job.Image)
	for _, m := range job.Mounts {
		access := "read-write"
		if m.ReadOnly {
			access = "read-only"
		}
		fmt.Fprintf(&b, "#   with %q at %q, %s\n", m.Source, m.Target, access)
	}
	if job.Dir != "" {
		fmt.Fprintf(&b, "#   in the directory %q\n", job.Dir)
	}
	return b.String()
}

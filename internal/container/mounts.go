package container

import (
	"path"
	"slices"
	"strings"

	"github.com/muster/muster/executor"
)

// mountOptions are the same for every runtime: a line of CSV for each mount.
func mountOptions(mounts []executor.Mount, base string) (options []string) {
	field := func(text string) string { return `"` + strings.ReplaceAll(text, `"`, `""`) + `"` }
	// A mount hides those below it that came earlier, and Apptainer does not sort them.
	for _, m := range outermostFirst(mounts) {
		option := "type=bind," + field("source="+absolute(base, m.Source)) + "," + field("destination="+path.Clean(m.Target))
		if m.ReadOnly {
			option += ",readonly"
		}
		options = append(options, "--mount", option)
	}
	return options
}

func outermostFirst(mounts []executor.Mount) []executor.Mount {
	return slices.SortedStableFunc(slices.Values(mounts), func(a, b executor.Mount) int {
		return len(path.Clean(a.Target)) - len(path.Clean(b.Target))
	})
}

func absolute(base, name string) string {
	if path.IsAbs(name) {
		return name
	}
	return path.Join(base, name)
}

// outside returns the path on the node of a file that the job names for its output. One that is relative to Dir, a
// directory of the container, has such a path only if it lies in a mount.
func outside(job executor.Job, name string) (string, bool) {
	if name == "" || path.IsAbs(name) || job.Dir == "" {
		return name, true
	}
	inside := path.Join(job.Dir, name)
	for _, m := range slices.Backward(outermostFirst(job.Mounts)) {
		if rest, ok := strings.CutPrefix(inside+"/", path.Clean(m.Target)+"/"); ok {
			return path.Join(m.Source, rest), !m.ReadOnly
		}
	}
	return "", false
}

// mirrored mounts paths read-only where they are.
func mirrored(paths []string) (mounts []executor.Mount) {
	for _, p := range paths {
		mounts = append(mounts, executor.Mount{Source: p, Target: p, ReadOnly: true})
	}
	return mounts
}

// FilesDir returns the job's Dir as its node has it, which is empty for a fresh one. A relative one starts from base.
func FilesDir(job executor.Job, base string) string {
	dir := job.Dir
	if job.Image != "" && dir != "" {
		dir, _ = outside(job, ".")
	}
	if dir == "" || path.IsAbs(dir) {
		return dir
	}
	return base + "/" + dir
}

package googlebatch

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/batch/apiv1/batchpb"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/suggest"
)

var bucketPattern = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{1,220}[a-z0-9]$`)

func splitBucket(source string) (bucket, prefix string) {
	bucket, prefix, _ = strings.Cut(strings.TrimPrefix(source, "gs://"), "/")
	return bucket, strings.TrimSuffix(prefix, "/")
}

func (d *draft) checkMounts() {
	for i, m := range d.job.Mounts {
		field := fmt.Sprintf("Mounts[%d].", i)
		switch bucket, prefix := splitBucket(m.Source); {
		case !bucketPattern.MatchString(bucket):
			d.refuse(invalid(field+"Source", suggest.Quote(bucket)+" is not the name of a bucket", "write gs://bucket/prefix"))
		case prefix != "" && !plainWord.MatchString(prefix):
			d.refuse(unsupported(field+"Source", "Google Batch may misread the prefix "+suggest.Quote(prefix),
				"mount a parent of it, or "+plainWordHint))
		case prefix != "" && "/"+prefix != path.Clean("/"+prefix):
			d.refuse(invalid(field+"Source", suggest.Quote(prefix)+" is not a directory of a bucket", `remove "//", "." and ".."`))
		}
		if d.job.Image != "" && (!plainWord.MatchString(m.Target) || strings.Contains(m.Target, ":")) {
			d.refuse(unsupported(field+"Target", "Docker on Google Batch may misread "+suggest.Quote(m.Target), plainWordHint))
		}
	}
}

// mountPoint is where the service mounts a bucket on the VM. Elsewhere, the container system's disk is read-only.
func mountPoint(i int) string { return "/mnt/disks/muster-" + strconv.Itoa(i) }

// mounts returns the job's mounts with each after those that it lies inside.
func (d *draft) mounts() []executor.Mount {
	mounts := slices.Clone(d.job.Mounts)
	for i := range mounts {
		mounts[i].Target = path.Clean(mounts[i].Target)
	}
	slices.SortFunc(mounts, func(a, b executor.Mount) int { return strings.Compare(a.Target, b.Target) })
	return mounts
}

func access(m executor.Mount) string {
	if m.ReadOnly {
		return "ro"
	}
	return "rw"
}

func bucketVolume(m executor.Mount, at string) *batchpb.Volume {
	remote, prefix := splitBucket(m.Source)
	if prefix != "" {
		remote += "/" + prefix + "/"
	}
	return &batchpb.Volume{
		Source:    &batchpb.Volume_Gcs{Gcs: &batchpb.GCS{RemotePath: remote}},
		MountPath: at,
		// By default gcsfuse hides every directory that has no object of its own, and admits only root, which an
		// image's user may not be. The service refuses options that are joined by commas.
		MountOptions: []string{"-o " + access(m), "--implicit-dirs", "-o allow_other", "--file-mode=777", "--dir-mode=777"},
	}
}

func (d *draft) volumes() (volumes []*batchpb.Volume) {
	for i, m := range d.mounts() {
		volumes = append(volumes, bucketVolume(m, mountPoint(i)))
	}
	for _, m := range d.ownMounts() {
		volumes = append(volumes, bucketVolume(m, m.Target))
	}
	if d.settings.localSSD > 0 {
		volumes = append(volumes, &batchpb.Volume{Source: &batchpb.Volume_DeviceName{DeviceName: localSSDDevice}, MountPath: localSSDPath})
	}
	return volumes
}

// containerVolumes lists every mount, since the service adds none once there is one.
func (d *draft) containerVolumes() (volumes []string) {
	for i, m := range d.mounts() {
		volumes = append(volumes, mountPoint(i)+":"+m.Target+":"+access(m))
	}
	for _, m := range d.ownMounts() {
		volumes = append(volumes, m.Target+":"+m.Target+":"+access(m))
	}
	if d.settings.localSSD > 0 {
		volumes = append(volumes, localSSDPath+":"+localSSDPath+":rw")
	}
	if d.request.Nodes > 1 {
		const hostsFile = "/etc/cloudbatch-taskgroup-hosts"
		volumes = append(volumes, hostsFile+":"+hostsFile+":ro")
	}
	return volumes
}

// systemDirs are on every VM, as it boots.
var systemDirs = []string{"/", "/dev", "/dev/shm", "/etc", "/home", "/mnt", "/mnt/disks", "/opt", "/root", "/run", "/srv", "/tmp", "/usr", "/var", "/var/tmp"}

// describeDir warns of a Dir that is most likely the submitter's own. A VM is new, and has only its image and its mounts.
func (d *draft) describeDir() {
	dir := path.Clean(d.job.Dir)
	within := func(parent string) bool { return strings.HasPrefix(dir+"/", strings.TrimSuffix(parent, "/")+"/") }
	mounted := slices.ContainsFunc(d.mounts(), func(m executor.Mount) bool { return within(m.Target) || strings.HasPrefix(m.Target, dir+"/") })
	switch {
	case !path.IsAbs(dir) || mounted || slices.Contains(systemDirs, dir) || (d.settings.localSSD > 0 && dir == localSSDPath):
	case d.job.Image == "" && !d.customImage():
		d.note("Dir %s is in no mount, and a new VM is unlikely to have it, so the job would not start: mount a bucket there, or leave Dir empty", suggest.Quote(dir))
	case d.job.Image == "" || within("/home") || within("/Users") || within("/scratch"):
		d.note("Dir %s is in no mount, so the image must have it: a VM has none of the submitter's files", suggest.Quote(dir))
	}
}

package googlebatch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"cloud.google.com/go/batch/apiv1/batchpb"

	"github.com/muster/muster/resources"
)

// The service's figures for a VM's disks. Its gigabytes are powers of two.
const (
	minBootDisk    = 30 * resources.GiB
	maxBootDisk    = 10_000 * resources.GiB
	systemBootDisk = 10 * resources.GiB // what the service adds to the tasks' own
	localSSDUnit   = 375 * resources.GiB
)

const (
	// imageRoom is added for an unpacked image and a GPU's driver, which the service takes out of the tasks' own space.
	imageRoom      = 30 * resources.GiB
	localSSDDevice = "local-ssd"
	localSSDPath   = "/mnt/disks/local-ssd"
)

// imageRoom is 0 where Options.BootDiskSize says what the system and the image need.
func (d *draft) imageRoom(m machine) resources.Bytes {
	image, gpu, disk := d.job.Image != "", m.hasGPUs(), d.request.Disk > 0
	if d.opts.BootDiskSize == 0 && ((image && gpu) || (disk && (image || gpu))) {
		return imageRoom
	}
	return 0
}

// diskRoom is the most Disk that each of a VM's tasks can have.
func (d *draft) diskRoom(v vm) resources.Bytes {
	return (maxBootDisk - cmp.Or(d.opts.BootDiskSize, systemBootDisk) - d.imageRoom(v.machine)) / resources.Bytes(v.tasks)
}

func (d *draft) bootDiskGB(v vm) int64 {
	tasks := min(d.request.Disk, maxBootDisk) * resources.Bytes(v.tasks)
	size := max(cmp.Or(d.opts.BootDiskSize, systemBootDisk)+tasks, minBootDisk) + d.imageRoom(v.machine)
	return int64(roundUp(size, resources.GiB) / resources.GiB)
}

// sizesBootDisk reports whether muster names the size, where the service would otherwise work it out from Disk.
func (d *draft) sizesBootDisk() bool { return d.opts.BootDiskSize != 0 || d.imageRoom(d.machine) != 0 }

// bootDiskType is empty for the service's default.
func (d *draft) bootDiskType(m machine) string {
	if d.opts.BootDiskType == "" && m.needsHyperdisk() {
		return hyperdiskBalanced
	}
	return d.opts.BootDiskType
}

func (d *draft) bootDisk() *batchpb.AllocationPolicy_Disk {
	disk := &batchpb.AllocationPolicy_Disk{Type: d.bootDiskType(d.machine)}
	if d.sizesBootDisk() {
		disk.SizeGb = d.bootDiskGB(d.vm())
	}
	if image := d.opts.BootDiskImage; image != "" {
		disk.DataSource = &batchpb.AllocationPolicy_Disk_Image{Image: image}
	}
	if disk.Type == "" && disk.SizeGb == 0 && disk.DataSource == nil {
		return nil
	}
	return disk
}

func (d *draft) checkDisks() error {
	if room := d.diskRoom(d.vm()); d.request.Disk > room {
		return unsatisfiable("Disk", fmt.Sprintf("a boot disk holds at most %v", maxBootDisk),
			fmt.Sprintf("ask for at most %v, or mount a bucket", room/resources.GiB*resources.GiB))
	}
	if room := d.imageRoom(d.machine); room > 0 {
		what := "the image"
		if d.job.Image == "" {
			what = "the GPU's driver"
		}
		d.note("the boot disk has %d GB, of which %d are room for %s; BootDiskSize changes that", d.bootDiskGB(d.vm()), room/resources.GiB, what)
	}
	if size := d.localSSDGB(d.machine); size > 0 {
		d.note("each VM has %d GB of local SSD at %s", size, localSSDPath)
		if d.machine.localSSDCounts() == nil {
			d.note("not checked: whether %s comes with exactly that much local SSD", cmp.Or(d.machine.name, "the machine"))
		}
	}
	return nil
}

// localSSDCounts lists the numbers of local SSDs that the machine may have. Nil means that they are not known.
func (m machine) localSSDCounts() []int {
	s, known := m.traits()
	switch {
	case !known || m.cores == 0 || (m.hasBuiltInGPUs() && m.gpus == 0) || m.series() == "g4" || strings.HasSuffix(m.name, "-lssd"):
		return nil
	case strings.HasPrefix(m.name, "a2-ultragpu-"):
		return []int{m.gpus}
	case strings.HasPrefix(m.name, "a3-ultragpu-") || m.series() == "a4":
		return []int{4 * m.gpus}
	case m.series() == "a3":
		return []int{2 * m.gpus}
	case m.name == "m1-megamem-96":
		return []int{1, 2, 3, 4, 5, 6, 7, 8}
	}
	counts := []int{}
	for _, step := range s.localSSD {
		if m.cores >= step.cores {
			counts = step.counts
		}
	}
	return counts
}

// localSSDs is the fewest disks that hold that much, or 0 if the machine cannot have so many.
func (m machine) localSSDs(size resources.Bytes) int {
	least, counts := int(roundUp(size, localSSDUnit)/localSSDUnit), m.localSSDCounts()
	if counts == nil || least == 0 {
		return least
	}
	if at, _ := slices.BinarySearch(counts, least); at < len(counts) {
		return counts[at]
	}
	return 0
}

func (d *draft) localSSDGB(m machine) int64 {
	return int64(m.localSSDs(d.settings.localSSD)) * int64(localSSDUnit/resources.GiB)
}

func (d *draft) attachedDisks() []*batchpb.AllocationPolicy_AttachedDisk {
	if d.settings.localSSD == 0 {
		return nil
	}
	disk := &batchpb.AllocationPolicy_Disk{Type: "local-ssd", SizeGb: d.localSSDGB(d.machine)}
	return []*batchpb.AllocationPolicy_AttachedDisk{{
		DeviceName: localSSDDevice, Attached: &batchpb.AllocationPolicy_AttachedDisk_NewDisk{NewDisk: disk},
	}}
}

package host

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// ownDisks are the file systems that belong to one machine, unless it exports them.
var ownDisks = []uint32{
	unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.RAMFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC,
	unix.F2FS_SUPER_MAGIC, unix.SQUASHFS_MAGIC, unix.MSDOS_SUPER_MAGIC, 0x2fc12fc1, // ZFS
}

// SeenByNodes reports whether a cluster's nodes have a path of this machine: if it is on a network file system, or on
// the same disk as a directory that they are known to share.
func SeenByNodes(path, shared string) bool {
	var system unix.Statfs_t
	if unix.Statfs(path, &system) == nil && !slices.Contains(ownDisks, uint32(system.Type)) {
		return true
	}
	return device(path) == device(shared)
}

// device returns that of a path, or of the nearest directory above it that exists.
func device(path string) uint64 {
	info, err := os.Stat(path)
	if err != nil && path != filepath.Dir(path) {
		return device(filepath.Dir(path))
	} else if err != nil {
		return 0
	}
	return uint64(info.Sys().(*syscall.Stat_t).Dev) //nolint:unconvert // It has 32 bits on some platforms.
}

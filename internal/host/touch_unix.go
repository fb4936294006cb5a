//go:build unix

package host

import "golang.org/x/sys/unix"

// touch names no time, so that a file server uses its own clock, as it does for a write.
func touch(path string) error { return unix.Utimes(path, nil) }

package batchtest

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// readClosed reads a file unless someone has it open for writing, in which case the kernel grants no lease on it.
func readClosed(name string) (data []byte, closed bool) {
	f, err := os.Open(name)
	if err != nil {
		return nil, false
	}
	defer f.Close()
	if _, err := unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_RDLCK); errors.Is(err, unix.EAGAIN) {
		return nil, false
	}
	defer func() { _, _ = unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_UNLCK) }()
	data, err = io.ReadAll(f)
	return data, err == nil
}
